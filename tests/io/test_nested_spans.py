"""Spans inside spans: one layer is trained on, and all are converted and scored."""

import io
import json
import re
from importlib.util import find_spec

import pytest

from pslearn.cli import main
from pslearn.io import FormatWarning, read_sequences

TEXT, OUTER = "Bank of Oslo hired Ada", ["B-ORG", "I-ORG", "I-ORG", "O", "B-PER"]
SPANS = [[0, 12, "ORG"], [8, 12, "LOC"], [19, 22, "PER"]]
INNER, CHUNKS = ["O", "O", "B-LOC", "O", "O"], ["B-NP", "I-NP", "I-NP", "B-VP", "B-NP"]


def columns(*layers, separator="\t"):
    return "".join(separator.join(row) + "\n" for row in zip(TEXT.split(), *layers, strict=True))


FILES = {
    "a.tsv": columns(OUTER, INNER) + "\n",
    "a.jsonl": json.dumps({"text": TEXT, "label": SPANS}) + "\n",
    "a.json": json.dumps(
        {"tokens": TEXT.split(), "spans": [[0, 3, "ORG"], [2, 3, "LOC"], [4, 5, "PER"]]}
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        columns(OUTER, INNER),
        columns(INNER, OUTER),
        columns(["NN"] * 5, OUTER, INNER, ["O"] * 5, separator=" "),
        columns(["NN"] * 5, CHUNKS, OUTER),
        columns(CHUNKS, OUTER, INNER),
        "token,level1,ner,level2\n" + columns(["x"] * 5, OUTER, INNER, separator=","),
        "word,pos,outer,inner\n" + columns(["NN"] * 5, OUTER, INNER, separator=","),
    ],
)
def test_of_columns_the_outer_layer_is_read(text):
    assert read_sequences(io.StringIO(text))[1] == [OUTER]


def test_a_second_opinion_is_no_inner_layer():
    guessed = ["O", "O", "O", "O", "B-PER"]
    with pytest.warns(FormatWarning, match="several columns"):
        assert read_sequences(io.StringIO(columns(OUTER, guessed)))[1] == [guessed]


def test_spans_read_in_python_keep_both_layers_as_candidates():
    with pytest.warns(FormatWarning, match="candidates.*2 times.*'Oslo'"):
        _, y = read_sequences(io.StringIO(FILES["a.jsonl"] * 2))
    assert y == [[*OUTER[:2], {"I-ORG", "B-LOC"}, *OUTER[3:]]] * 2


@pytest.mark.parametrize("to", ["conll", "json", "doccano", "prodigy", "label-studio", "spacy"])
@pytest.mark.parametrize("name", [*FILES, "crossing"])
def test_every_span_survives_convert(tmp_path, name, to):
    if to == "spacy" and not find_spec("spacy"):
        pytest.skip("no spaCy")
    spans = sorted(SPANS + [[5, 18, "X"], [19, 22, "Y"]] * (name == "crossing"))
    (tmp_path / name).write_text(FILES.get(name) or json.dumps({"text": TEXT, "label": spans}))
    assert main(["convert", str(tmp_path / name), str(tmp_path / "b"), "--to", to]) == 0
    assert main(["convert", str(tmp_path / "b"), str(tmp_path / "c"), "--to", "doccano"]) == 0
    assert sorted(json.loads((tmp_path / "c").read_text())["label"]) == spans


@pytest.mark.parametrize("name", FILES)
def test_training_names_its_layer_and_every_span_is_scored(tmp_path, capsys, name):
    file, model = str(tmp_path / name), str(tmp_path / "m.psl")
    (tmp_path / name).write_text(FILES[name] * 6)
    assert main(["train", file, "-o", model]) == 0
    assert re.search("outer layer.*6 times.*'Oslo'", capsys.readouterr().err)
    assert main(["evaluate", model, file, "--json"]) == 0
    out, err = capsys.readouterr()
    scores = json.loads(out)
    assert (scores["precision"], scores["recall"], err) == (1, 12 / 18, "")
