"""Training from name lists, patterns and columns of votes."""

from pathlib import Path

import pytest

import pslearn
from pslearn.cli import main
from tests.named_text import NAMES, named_text

X, Y = named_text(60, 0)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text("\n".join(" ".join(words) for words in X))
    Path("places.txt").write_text("\r\n\r\n".join(NAMES["LOC"][::2]), "utf-16")
    Path("patterns.txt").write_text("# people\n\nPER\t(met|asked) (?P<span>[A-Z]\\w+( Vane)?)\n")


def columns(path, *tags):
    sentences = zip(X, *tags, strict=False)
    blocks = ("\n".join(map(" ".join, zip(*own, strict=True))) for own in sentences)
    Path(path).write_text("\n\n".join(blocks))


def run(line, capsys):
    status = main(line.split())
    return status, *capsys.readouterr()


@pytest.mark.parametrize("more", ["", "true.conll"])
def test_raw_text_and_rules_give_a_model_that_tags(more, capsys):
    columns("true.conll", Y[:40])
    flags = "--names LOC=places.txt --patterns patterns.txt"
    status, _, said = run(f"train text.txt {more} -o model {flags}", capsys)
    assert status == 0, said
    assert "patterns.txt:3" in said
    assert ("checked" in said) == bool(more)
    Path("new.txt").write_text(f"we met Zed Vane in {NAMES['LOC'][0]}.")
    tags = run("tag model new.txt", capsys)[1].split()[1::2]
    assert tags == ["O", "O", "B-PER", "I-PER", "O", "B-LOC", "O"]
    assert run("evaluate model true.conll", capsys)[0] == run("inspect model", capsys)[0] == 0


def test_a_rules_o_abstains_and_the_default_crowd_warns(capsys):
    by_type = [[[t if kind in t else "O" for t in tags] for tags in Y] for kind in NAMES]
    columns("votes.conll", *by_type, by_type[1])
    assert run("train votes.conll -o model --label-column 1: --annotation rules", capsys)[0] == 0
    assert pslearn.load("model").predict(X) == Y
    assert "--annotation rules" in run("train votes.conll -o model --label-column 1:", capsys)[2]


@pytest.mark.parametrize(
    ("flags", "content", "message"),
    [
        ("--names places.txt", "", "TYPE=FILE"),
        ("--names X=bad", "\n", "bad is empty"),
        ("--names X=bad", "Ada\t3", "tabs"),
        ("--patterns bad", "X a\nX (", "line 2"),
        ("--patterns bad", r"\d+ years", "line 1: write a type"),
        ("--names X=bad -o bad", "Ada", "overwrite"),
        ("--names X=bad --annotation crowd", "Ada", "taken as true"),
    ],
)
def test_faults_are_named(flags, content, message, capsys):
    Path("bad").write_text(content)
    status, _, said = run(f"train text.txt -o model {flags}", capsys)
    assert status != 0
    assert message in said
