"""What is written reads back, or the writer says what was lost."""

import gzip
import io
import json
import warnings
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pslearn.annotation import Not
from pslearn.io import (
    FORMATS,
    FormatError,
    FormatWarning,
    ReadOptions,
    Source,
    choose_format,
    read_sequences,
    spans_to_tags,
    write_sequences,
    writing,
)

pytestmark = pytest.mark.filterwarnings("error::pslearn.io.FormatWarning")

SPACY = pytest.param("spacy", marks=pytest.mark.skipif(not find_spec("spacy"), reason="no spaCy"))
WRITTEN = ["conll", "doccano", "prodigy", "label-studio", "json", SPACY]
WORDS = ["Ada", "left", "New", "York"]
TAGS = ["B-PER", "O", "B-LOC", "I-LOC"]
AWKWARD = [
    *"#_|,;\"'/=\\[{😀北é\xa0\u2028\x1b1O",
    "word",
    "New York",
    "-DOCSTART-",
    "# a = b",
    "a\tb",
]
WORD = st.sampled_from([*AWKWARD, *WORDS]) | st.text("ab#=/|:,\"'", min_size=1, max_size=3)
META = st.dictionaries(
    st.sampled_from(["id", "source", "two words", "é=", "meta"]),
    st.integers(0, 9) | st.text('a1 \n"[', min_size=1) | st.just({"k": [1, None]}),
    max_size=2,
)


@st.composite
def sequences(draw, partial=()):
    words = draw(st.lists(WORD, min_size=1, max_size=5))
    cuts = sorted(draw(st.lists(st.integers(0, len(words)), max_size=4)))
    pairs = zip(cuts[::2], cuts[1::2], strict=False)
    spans = [(a, b, draw(st.sampled_from(["X", "Y-Z"]))) for a, b in pairs if a < b]
    labels = [
        draw(st.sampled_from([tag, tag, *partial])) for tag in spans_to_tags(spans, len(words))
    ]
    text = "".join(draw(st.sampled_from([" ", " ", "  ", "\r\n"])) + word for word in words)
    return words, labels, text[draw(st.integers(0, 1)) :], draw(META)


def written(format, X, y, **more):
    file = io.BytesIO()
    with warnings.catch_warnings(record=True, action="always") as caught:
        write_sequences(file, X, y, format=format, **more)
    file.seek(0)
    return file, [str(each.message) for each in caught if each.category is FormatWarning]


def records(file):
    with Source(file) as source:
        return list(FORMATS[choose_format(source, ReadOptions())].read(source, ReadOptions()))


@pytest.mark.parametrize("format", WRITTEN)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(sequences(), min_size=1, max_size=3))
def test_words_labels_texts_and_metadata_read_back(format, data):
    X, y, texts, metadata = map(list, zip(*data, strict=True))
    file, losses = written(format, X, y, texts=texts, metadata=metadata)
    found = [(r.items, r.labels, r.text or " ".join(r.items), r.meta or {}) for r in records(file)]
    assert (found, losses) == (data, [])


@pytest.mark.parametrize("format", WRITTEN)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(sequences([None, None, {"O", "B-X"}, Not("B-X")]), min_size=1, max_size=3))
def test_partial_labels_read_back_or_are_reported(format, data):
    X, y, _, _ = map(list, zip(*data, strict=True))
    file, losses = written(format, X, y)
    found = records(file)
    assert [record.items for record in found] == X
    assert ([record.labels for record in found] == y) == (not losses)


@pytest.mark.parametrize("format", WRITTEN)
@pytest.mark.parametrize(
    ("labels", "holding"),
    [
        (["B-PER", "O", None, None], "conll label-studio json spacy"),
        (["B-PER", None, None, None], "conll label-studio json prodigy"),
        ([None] * 4, "conll label-studio json spacy prodigy doccano"),
        (["B-PER", Not("B-LOC"), None, None], "json prodigy"),
        (["B-PER", "O", {"B-LOC", "B-ORG"}, "O"], "conll json"),
        ([{"a": tag, "b": "O"} for tag in TAGS], "json prodigy label-studio"),
        (["NOUN", "VERB", "NOUN", "NOUN"], "conll json spacy"),
        ([{"O": 0.5, "B-X": 0.5}, *"OOO"], "json"),
    ],
)
def test_each_format_holds_what_the_manual_says(format, labels, holding):
    file, losses = written(format, [WORDS] * 2, [labels] * 2)
    is_held = format in holding.split()
    assert ([record.labels for record in records(file)] == [labels] * 2) == is_held
    assert bool(losses) != is_held and all("sequence 0" in loss for loss in losses)


@pytest.mark.parametrize("word", ["#", "#tag", "##ing"])
@pytest.mark.parametrize("label", [None, "NOUN", "O", {"O", "B-X"}])
def test_a_column_file_in_which_every_word_begins_with_a_hash_reads_back(word, label):
    file, _ = written("conll", [[word, word]], [[label, label]])
    assert [(r.items, r.labels) for r in records(file)] == [([word, word], [label, label])]


def test_the_tools_get_their_own_keys():
    def first(format):
        return json.loads(written(format, [WORDS], [TAGS], metadata=[{"id": 7}])[0].read())

    text, spans = "Ada left New York", [[0, 3, "PER"], [9, 17, "LOC"]]
    assert first("doccano") == {"id": 7, "text": text, "label": spans}
    task = first("prodigy")
    assert [(s["token_start"], s["token_end"]) for s in task["spans"]] == [(0, 0), (2, 3)]
    assert task["tokens"][3] == {"text": "York", "start": 13, "end": 17, "id": 3, "ws": False}
    [task] = first("label-studio")
    assert (task["data"]["id"], task["data"]["text"], list(task)) == (
        7,
        text,
        ["data", "annotations"],
    )
    value = task["annotations"][0]["result"][1]["value"]
    assert value == {"start": 9, "end": 17, "text": "New York", "labels": ["LOC"]}


def test_spacy_itself_reads_the_docbin():
    spacy = pytest.importorskip("spacy")
    text = "Ada  left New\nYork"
    file, _ = written("spacy", [WORDS], [["S-PER", None, *TAGS[2:]]], texts=[text])
    [document] = spacy.tokens.DocBin().from_bytes(file.read()).get_docs(spacy.vocab.Vocab())
    assert (document.text, document[2].text, document[2].ent_iob) == (text, "left", 0)
    assert [(e.text, e.label_) for e in document.ents] == [("Ada", "PER"), ("New\nYork", "LOC")]


def test_a_plain_conll_file_has_nothing_but_columns(tmp_path):
    write_sequences(tmp_path / "a.gz", [np.array(WORDS[:2])], np.array([TAGS[:2]]))
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()) == b"Ada\tB-PER\nleft\tO\n\n"


def test_in_a_file_for_a_spreadsheet_no_cell_is_a_formula(tmp_path):
    words = ["=1+1", "@SUM(A1)", "-2+3", '"=1"', "-", "-5"]
    write_sequences(tmp_path / "a.tsv", [words], [["O"] * 6])
    cells = [line.split("\t")[0] for line in (tmp_path / "a.tsv").read_text().splitlines()]
    assert cells[1:7] == [*(f"'{word}" for word in words[:4]), "-", "-5"]
    assert read_sequences(tmp_path / "a.tsv")[0] == [words]


@pytest.mark.parametrize(
    ("X", "y", "more", "message"),
    [
        ([WORDS], [TAGS[1:]], {}, "sequence 0 has 4 items and 3 labels"),
        ([WORDS], [], {}, "1 sequences, and y has 0"),
        (WORDS, None, {}, "list for each sequence"),
        ([WORDS], [TAGS], {"texts": ["Bob"]}, "do not lie in its text"),
        ([WORDS], [TAGS], {"format": "brat"}, "cannot write"),
        ([WORDS, [{"w": 1}]], None, {}, "sequence 1.*format='json'"),
        ([["a"]], [[True]], {"format": "json"}, "True would not read back"),
        ([["a"]], [[{0.5, 1}]], {"format": "json"}, "0.5 would not read back"),
        ([["a"]], [[{"ann": ("B", "X")}]], {"format": "json"}, "would not read back"),
        ([[7]], [["O"]], {"format": "json"}, "words or features"),
    ],
)
def test_bad_input_leaves_the_earlier_file(tmp_path, X, y, more, message):
    (tmp_path / "out").write_text("earlier")
    with pytest.raises((ValueError, FormatError), match=message):
        write_sequences(tmp_path / "out", X, y, **more)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("format", WRITTEN[:5])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".conllu", ".arff", ".xlsx", ".ann"])
@pytest.mark.parametrize("metadata", [None, [{"id": 1}, {"id": 2}]])
def test_a_file_reads_back_whatever_its_name(tmp_path, format, suffix, metadata):
    X, y = [["[", "Ada", ",", "left"], ["Bob"]], [["O", "B-PER", "O", "O"], ["B-PER"]]
    write_sequences(tmp_path / f"a{suffix}", X, y, format, metadata=metadata)
    assert read_sequences(tmp_path / f"a{suffix}") == (X, y)


@pytest.mark.parametrize("labels", [["B-PER", None, "O"], ["O", None, "I-PER"]])
def test_a_span_with_an_unknown_end_is_no_finished_entity_for_spacy(labels):
    pytest.importorskip("spacy")
    file, [loss] = written("spacy", [WORDS[:3]], [labels])
    assert "may go on" in loss
    assert records(file)[0].labels == [label if label == "O" else None for label in labels]


def test_every_line_for_doccano_has_the_same_keys_and_counts_as_its_page_does():
    X = [["Jean-Luc", "won"], ["😀", "Ada"], ["Rain"]]
    y = [["B-PER", "O"], ["O", "B-PER"], [None]]
    file, _ = written("doccano", X, y, metadata=[{"page": 3}, {"tags": ["a"]}, {"page": None}])
    lines = list(map(json.loads, file.getvalue().splitlines()))
    assert len({frozenset(line) for line in lines}) == 1
    assert [key for line in lines for key in line if line[key] is None] == ["label"]
    assert lines[1]["label"] == [[3, 6, "PER"]] and file.getvalue().isascii()
    assert [(r.items, r.labels) for r in records(file)] == list(zip(X, y, strict=True))


def test_label_studio_is_not_told_who_its_members_are():
    y = [[{7: tag, "ann": "O"} for tag in TAGS]]
    file, _ = written("label-studio", [WORDS], y)
    assert b"completed_by" not in file.getvalue()
    assert read_sequences(file)[1] == y


def test_every_task_gets_the_names_of_its_project(tmp_path):
    value = {"start": 0, "end": 3, "labels": ["PER"]}
    result = [{"from_name": "ner", "to_name": "txt", "value": value}]
    tasks = [{"data": {"body": "Ada"}, "annotations": [{"result": r}]} for r in ([], result)]
    with writing(tmp_path / "a.json", "label-studio", True, predicted=True) as writer:
        for record in records(io.StringIO(json.dumps(tasks))):
            writer.add(record._replace(labels=["B-PER"], marked=None))
    config = '<View><Labels name="ner" toName="txt"/><Text name="txt" value="$body"/></View>'
    (tmp_path / "config.xml").write_text(config)
    file, _ = written("label-studio", [["Ada"]], [["B-PER"]], label_config=tmp_path / "config.xml")
    for task in json.loads((tmp_path / "a.json").read_text()) + json.load(file):
        [region] = (task.get("predictions") or task["annotations"])[0]["result"]
        assert (region["from_name"], region["to_name"], *task["data"]) == ("ner", "txt", "body")


def test_prodigys_hashes_follow_the_texts():
    def hashes(*texts):
        file, _ = written("prodigy", [[t] for t in texts], [[{"ann": "O"}]] * len(texts))
        return [json.loads(line)["_input_hash"] for line in file]

    assert len({*hashes("a", "b", "a"), *hashes("c")}) == 4
    assert hashes("a", "b") == hashes("b", "a")[::-1]
