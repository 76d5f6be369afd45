"""No command overwrites an input, under any name."""

import os
import sys
from pathlib import Path

import pytest

from pslearn.cli import main

FILES = {
    "a.conll": "Ada B-PER\nleft O\n\nBo B-PER\nran O\n",
    "b.conll": "Cy B-PER\nwon O\n",
    "d.txt": "Ada left\n",
    "d.ann": "T1\tPER 0 3\tAda\n",
    "seq.in": "Ada left\nBo ran\n",
    "seq.out": "B-PER O\nB-PER O\n",
    "names.txt": "Ada\n",
    "patterns.txt": "PER Bo\n",
    "templates.txt": "word[0]\n",
    "tags.json": '["O", "B-PER"]',
    "vectors.txt": "ada 1 0\nbo 0 1\n",
    "labels.xml": "<labels/>",
    "bert/config.json": "{}",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outputs")
    (folder / "bert").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    os.link(folder / "a.conll", folder / "hard")
    if os.name != "nt":
        (folder / "soft").symlink_to("a.conll")
    paths = [str(folder / name) for name in ("a.conll", "m.psl", "vectors.txt")]
    assert main(["train", paths[0], "-o", paths[1], "--encoder", paths[2], "-q"]) == 0
    return folder


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(command, capsys):
    before = contents()
    status = main(command.split())
    return status == 1 and "overwrite an input" in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize(
    "command",
    [
        "convert a.conll ./bert/../a.conll --to json",
        "convert a.conll hard --to json",
        pytest.param(
            "convert soft a.conll --to json",
            marks=pytest.mark.skipif(os.name == "nt", reason="links need a privilege there"),
        ),
        "convert d.ann d.txt --to conll",
        "convert d.txt d.ann --to conll",
        "convert a.conll tags.json --to json --label-names tags.json",
        "tag m.psl seq.in --to conll -o seq.out",
        "tag m.psl a.conll --to conll -o m.psl",
        "tag m.psl a.conll --to conll -o vectors.txt",
        "train a.conll d.ann -o d.txt",
        "train a.conll --validation seq.out -o seq.in",
        "train a.conll --names PER=names.txt -o names.txt",
        "train a.conll --patterns patterns.txt -o patterns.txt",
        "train a.conll --templates templates.txt -o templates.txt",
        "train a.conll --labels labels.xml -o labels.xml",
        "train a.conll --encoder vectors:vectors.txt -o vectors.txt",
        "train a.conll --encoder bert -o bert/config.json",
        "label d.txt --labels PER -o d.ann",
        "label a.conll --labels PER -o new.jsonl --save-model hard",
        "label a.conll --start-from m.psl -o m.jsonl",
    ],
)
def test_an_output_that_is_an_input_is_refused(command, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    assert refused(command, capsys)


@pytest.mark.parametrize(
    "command", ["tag m.psl --to conll -o hard", "convert - a.conll --to json", "train - -o a.conll"]
)
def test_standard_input_is_an_input(command, folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    with open("a.conll") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert refused(command, capsys)


def test_standard_output_may_be_any_file_but_an_input(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    with open("a.conll", "a") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        assert refused("tag m.psl a.conll", capsys)
        assert refused("convert a.conll - --to json", capsys)
    with open("report", "w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        assert main(["inspect", "m.psl"]) == 0


def test_an_earlier_output_is_replaced(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for _ in range(2):
        assert main(["convert", "b.conll", "b.txt", "--to", "conll"]) == 0
