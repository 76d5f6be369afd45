"""Made-up files in the shapes that tools export, each with its right reading in expected.json."""

import json
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import pslearn.io
from pslearn.annotation import Not
from pslearn.cli import main
from pslearn.io import FormatError, read_sequences

FOLDER = Path(__file__).parent / "cases"
CASES = json.loads((FOLDER / "expected.json").read_text("utf-8"))
NEEDS = {".xlsx": "openpyxl", ".parquet": "pyarrow", ".spacy": "spacy", ".png": "PIL"}
# What the error, or else each warning in turn, must say. Other files draw no warning.
SAYS = {
    "space-in-token.conll": ["line 3: 'Port Ansel'"],
    "utf16-offsets.jsonl": ["UTF-16.*2 times"],
    "doccano-imported-entities.jsonl": ["'entities' are not read"],
    "doccano-imported-labels.jsonl": ["'labels' are not read"],
    "label-studio-min-imported-entities.json": ["'entities' are not read"],
    "label-studio-plain.json": ["'lable'.*'label'"],
    "prodigy-plain.jsonl": ["'span'.*'spans'"],
    "label-studio-rejected-review.json": ["reviewer rejected", "missing labels"],
    "argilla-1.jsonl": ["missing labels.*line 2"],
    "prodigy-choice-view.jsonl": ["line 2: 'choice'", "missing labels"],
    "prodigy-one-annotator-two-datasets.jsonl": ["one annotator.*people-w1.*others-w1"],
    "span-past-the-end.jsonl": ["past its text.*line 2"],
    "label-studio-emoji-and-crlf.json": ["UTF-16.*CR LF.*corrected"],
    "label-studio-shifted-span.json": ["moved.*line 2.*'Dunmere'"],
    "label-studio-text-by-url.json": ["address of its text"],
    "label-studio-hypertext.json": ["hypertextlabels are not read"],
}
STALE = "line 1: 'labels' and 'spans' disagree.*label_column"


def label(spelled):
    match spelled:
        case {"not": excluded}:
            return Not(excluded)
        case {"votes": votes}:
            return votes
    return spelled


def cases(kind):
    chosen = [case for case in CASES if kind(case["call"])]
    return pytest.mark.parametrize("case", chosen, ids=[case["file"] for case in chosen])


def path_of(case):
    path = FOLDER / case["file"]
    pytest.importorskip(NEEDS.get(path.suffix, "json"))
    return path


@cases(lambda call: isinstance(call, dict) and "reader" not in call)
def test_sequences(case):
    expected, says = case["expected"], SAYS.get(case["file"], [])
    if "error" in expected or "hypertext" in case["file"]:
        with pytest.raises(FormatError, match=says[0] if says else STALE):
            read_sequences(path_of(case), **case["call"])
        return
    path = path_of(case)
    with warnings.catch_warnings(record=True, action="always") as caught:
        X, y = read_sequences(path, **case["call"])
    assert expected["tokens"] == X
    assert y == [list(map(label, labels)) for labels in expected["labels"]]
    messages = [str(each.message) for each in caught if each.category is pslearn.io.FormatWarning]
    assert len(messages) == len(says) and all(map(re.search, says, messages)), messages


@cases(lambda call: isinstance(call, dict) and "reader" in call)
def test_tables_and_masks(case):
    result = getattr(pslearn.io, case["call"]["reader"])(path_of(case))
    expected = case["expected"]
    if "mask" in expected:
        assert result.tolist() == expected["mask"]
    else:
        assert result[0].tolist() == expected["X"]
        is_list = isinstance(result[1], list)
        np.testing.assert_equal(
            result[1], expected["y"] if is_list else np.array(expected["y"], float)
        )


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = shutil.copytree(FOLDER, tmp_path_factory.mktemp("cases") / "files")
    assert main(["train", str(folder / "training-set.conll"), "-o", str(folder / "model.psl")]) == 0
    return folder


@pytest.fixture
def command(trained, monkeypatch, capsys):
    def run(file, status=0):
        [case] = [case for case in CASES if case["file"] == file]
        capsys.readouterr()
        assert main(case["call"].split("&& ")[-1].split()[1:]) == status
        return case["expected"], *capsys.readouterr()

    monkeypatch.chdir(trained)
    return run


@pytest.mark.parametrize(
    ("file", "says"), [("label-in-the-middle.txt", "^$"), ("stray-inside-tag.conll", "line 4")]
)
def test_kept_labels(command, file, says):
    expected, out, err = command(file)
    blocks = [block.split() for block in out.strip().split("\n\n")]
    assert [block[::2] for block in blocks] == expected["tokens"]
    assert [block[1::2] for block in blocks] == expected["labels"]
    assert re.search(says, err)


def test_minus_100_is_not_scored(command):
    expected, out, err = command("minus-100.jsonl")
    assert expected["output"].items() <= json.loads(out).items()
    assert "-100" in err and "--missing-label" in err


def test_no_cell_is_a_formula(command):
    cells = re.split("[\t\n]", command("formula-token.conll")[1])
    assert "'=1+1" in cells and not any(cell.startswith("=") for cell in cells)


def test_advice_names_a_flag(command):
    err = command("two-annotators.jsonl", status=1)[2]
    assert "--annotation crowd" in err and "()" not in err
