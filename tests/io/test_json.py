import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pslearn.io import FormatError, FormatWarning, read_sequences, tokenize

pytestmark = pytest.mark.filterwarnings("error::pslearn.io.FormatWarning")

TEXT = "Ada left New York."
WORDS = ["Ada", "left", "New", "York", "."]
TAGS = ["B-PER", "O", "B-LOC", "I-LOC", "O"]
SPANS = [[0, 3, "PER"], [9, 17, "LOC"]]


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def read(*records, **options):
    text = records[0] if isinstance(records[0], str) else lines(*records)
    return read_sequences(io.BytesIO(text.encode()), **options)


def named(spans, start="start", end="end", **more):
    return [{start: span[0], end: span[1], "label": span[2], **more} for span in spans]


def studio(spans, who=1, **more):
    values = [{"start": s, "end": e, "text": TEXT[s:e], "labels": [kind]} for s, e, kind in spans]
    results = [{"type": "labels", "from_name": "ner", "value": value} for value in values]
    return {"completed_by": who, "result": results, "was_cancelled": False, **more}


def prodigy(spans, answer="accept", **more):
    return {"text": TEXT, "spans": named(spans), "answer": answer, **more}


SAME = {
    "tokens and labels": {"tokens": WORDS, "labels": TAGS},
    "tokens, text and tags": {"text": TEXT, "tokens": WORDS, "ner_tags": TAGS, "pos_tags": WORDS},
    "doccano": {"id": 1, "text": TEXT, "label": SPANS, "Comments": []},
    "doccano with data": {"data": TEXT, "label": SPANS},
    "doccano with relations": {
        "text": TEXT,
        "entities": named(SPANS, "start_offset", "end_offset"),
    },
    "old doccano": {
        "text": TEXT,
        "annotations": named(SPANS, "start_offset", "end_offset", user=1),
    },
    "Prodigy": prodigy(SPANS, tokens=[{"start": s, "end": e} for s, e in tokenize(TEXT)]),
    "Label Studio": {
        "data": {"body": TEXT},
        "annotations": [studio(SPANS), studio([], 2, was_cancelled=True)],
        "predictions": [studio([[4, 8, "ORG"]])],
    },
    "old Label Studio": {"data": {"text": TEXT, "url": ""}, "completions": [studio(SPANS)]},
    "JSON-MIN": {"text": TEXT, "annotator": 1, "x": [r["value"] for r in studio(SPANS)["result"]]},
    "spaCy": [TEXT, {"entities": SPANS}],
    "spaces at the edges": {"text": TEXT, "label": [[0, 4, "PER"], [8, 17, "LOC"]]},
    "a span given twice": {"text": TEXT, "label": SPANS * 2},
}


@pytest.mark.parametrize("layout", ["lines", "list", "indented"])
@pytest.mark.parametrize("name", SAME)
def test_every_tool_gives_the_same_tags(name, layout):
    records = [SAME[name]] * 2
    text = json.dumps(records, indent=2 if layout == "indented" else None)
    assert read(lines(*records) if layout == "lines" else text) == ([WORDS] * 2, [TAGS] * 2)


def test_partial_labels_of_tokens_are_kept():
    tags = [None, ["B-X", "O"], {"ann": "O", "bob": None}, {"O": 0.75, "B-X": 0.25}, "?"]
    expected = [None, {"B-X", "O"}, {"ann": "O"}, {"O": 0.75, "B-X": 0.25}, None]
    assert read({"tokens": WORDS, "labels": tags}, missing_label="?")[1] == [expected]


@pytest.mark.parametrize("names", [["O", "B-X"], {0: "O", 1: "B-X"}, {"O": 0, "B-X": 1}])
def test_numbered_labels_take_their_names(names):
    record = {"tokens": ["a", "b", "c"], "tags": [1, 0, -100]}
    assert read(record, label_names=names, missing_label=-100)[1] == [["B-X", "O", None]]
    with pytest.raises(FormatError, match="-100 is not in label_names"):
        read(record, label_names=names)


@pytest.mark.parametrize(
    "record",
    [
        prodigy(SPANS, "ignore"),
        prodigy(SPANS, "reject"),
        {"text": TEXT},
        {"data": {"text": TEXT}, "annotations": []},
        {"data": {"text": TEXT}, "annotations": [studio(SPANS, was_cancelled=True)]},
    ],
)
def test_a_skipped_task_is_missing_not_outside(record):
    with pytest.warns(FormatWarning, match="skipped.*line 1"):
        assert read(record) == ([WORDS], [[None] * 5])


@pytest.mark.parametrize(
    "record",
    [
        prodigy([]),
        {"text": TEXT, "answer": "accept"},
        {"text": TEXT, "label": []},
        {"data": {"text": TEXT}, "annotations": [studio([])]},
    ],
)
def test_a_finished_task_without_spans_is_all_outside(record):
    assert read(record)[1] == [["O"] * 5]


def test_yes_or_no_answers_are_joined_and_leave_the_rest_missing():
    records = [prodigy([span], _view_id="ner") for span in SPANS]
    assert read(*records)[1] == [["B-PER", None, "B-LOC", "I-LOC", None]]


@pytest.mark.parametrize(
    "records",
    [
        [{"data": {"text": TEXT}, "annotations": [studio(SPANS), studio([[0, 3, "ORG"]], 2)]}],
        [prodigy(SPANS, _annotator_id=1), prodigy([[0, 3, "ORG"]], _annotator_id=2)],
        [{"text": TEXT, "annotations": named(SPANS, user=1) + named([[0, 3, "ORG"]], user=2)}],
    ],
)
def test_several_annotators_stay_several(records, tmp_path):
    (tmp_path / "export").write_text(lines(*records))
    words, [labels] = read_sequences(tmp_path / "export")
    assert labels[:3] == [{1: "B-PER", 2: "B-ORG"}, {1: "O", 2: "O"}, {1: "B-LOC", 2: "O"}]
    assert read(*records) == (words, [labels])


def test_a_span_that_cuts_a_token_is_widened_and_counted():
    with pytest.warns(FormatWarning, match="cuts a token.*2 times.*line 1.*'da', 'Ada'"):
        assert read({"text": TEXT, "label": [[1, 3, "PER"], [9, 15, "LOC"]]})[1] == [TAGS]


def test_spans_that_cross_become_candidates_and_are_counted():
    with pytest.warns(FormatWarning, match="overlaps.*candidates"):
        [labels] = read({"text": TEXT, "label": [*SPANS, [13, 18, "ORG"], [0, 3, "X"]]})[1]
    assert labels == [{"B-PER", "B-X"}, "O", "B-LOC", {"I-LOC", "B-ORG"}, "I-ORG"]


def test_a_span_of_white_space_is_counted():
    with pytest.warns(FormatWarning, match="covers no token"):
        read({"text": TEXT, "label": [[3, 4, "X"]]})


@pytest.mark.parametrize(("text", "start"), [("😀 😀 Ada left", 6), ("a\r\nb\r\nAda left", 4)])
def test_offsets_that_a_browser_miscounted_are_corrected(text, start):
    expected = [["O", "O", "B-PER", "O"]]
    with pytest.warns(FormatWarning, match="corrected"):
        assert read({"text": text, "label": [[start, start + 3, "PER"]]})[1] == expected
    start = text.index("Ada")
    assert read({"text": text, "label": [[start, start + 3, "PER"]]})[1] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines({"tokens": WORDS, "labels": TAGS[1:]}), "5 tokens and 4 labels"),
        (lines({"tokens": WORDS, "gold": TAGS}), "label_column=.*gold"),
        (lines({"tokens": ["a"], "labels": [True]}), "True is no label"),
        (lines({"text": TEXT, "label": [[9, 99, "X"]]}), "does not fit"),
        (lines({"text": TEXT, "label": ["sport"]}), "no span"),
        (lines({"body": TEXT}), "columns=.*body"),
        ('{"text": "a", "label": [], "label": [[0, 1, "X"]]}', "twice"),
        ('{"text": "a", "label": [[0, 1', "not valid JSON"),
        ('{"x": ' + "[" * 101 + "]" * 101 + "}", "limit of 100"),
        ('{"x": ' + "[" * 100_000, "limit of 100"),
        (lines({"text": "a", "label": [[0, 1, f"X{i}"] for i in range(101)]}), "limit of 100"),
    ],
    ids=range(11),
)
def test_a_bad_record_is_an_error_with_its_line(text, message):
    with pytest.raises(FormatError, match=f"line 2: .*{message}"):
        read(lines(SAME["doccano"]) + text)


@pytest.mark.parametrize("twice", ['"answer": "reject", "answer"', '"end": 0, "end"'])
def test_a_repeated_key_is_found_among_records_of_many_tokens(twice):
    tokens = [{"text": ":", "start": i, "end": i + 1} for i in range(30)]
    line = lines({"text": ":" * 30, "tokens": tokens, "answer": "accept"})
    with pytest.raises(FormatError, match=r"line 3.*twice"):
        read(line * 2 + line.replace(twice.split()[-1], twice, 1))


@pytest.mark.parametrize("above", ["// exported today", "```json"])
def test_a_line_that_is_no_json_is_named(above):
    with pytest.raises(FormatError, match=f"line 1: this is not valid JSON.*{above}"):
        read(f"{above}\n" + lines(SAME["tokens and labels"]))


def test_a_list_cut_short_is_an_error():
    with pytest.raises(FormatError, match="no closing"):
        read(json.dumps([SAME["doccano"]] * 2)[:-1])


def test_the_limit_is_on_a_record_and_not_on_a_list_in_one_line():
    assert len(read(json.dumps([{"tokens": ["x" * 2**20], "labels": ["O"]}] * 17))[0]) == 17
    with pytest.raises(FormatError, match="limit of 16,777,216"):
        read({"tokens": ["x" * (2**24 + 2**18)]})


def test_the_users_tokenizer_is_used_and_checked():
    record = {"text": "ab", "label": [[1, 2, "X"]]}
    assert read(record, tokenizer=lambda text: [(0, 1), (1, 2)]) == ([["a", "b"]], [["O", "B-X"]])
    with pytest.raises(ValueError, match="pairs"):
        read(record, tokenizer=str.split)


@pytest.mark.parametrize(
    "spaced",
    [
        "the U.S. paid $ 1,000.50 ...",
        "Ma\u0301laga हिन्दी مرحبا",
        "👨\u200d🎨 👍🏽 🇪🇸",
        "see https://example.org/a?b=1 , a.b@example.org",
    ],
)
def test_the_tokenizer_keeps_these_whole(spaced):
    assert [spaced[start:end] for start, end in tokenize(spaced)] == spaced.split()


def test_scripts_without_spaces_have_a_token_a_character():
    assert tokenize("北京abc大学") == [(0, 1), (1, 2), (2, 5), (5, 6), (6, 7)]


@given(st.text() | st.text("aU.s'1,@-\u0301\u200d 北"))
def test_tokens_cover_all_but_white_space(text):
    text = text.replace("\u200b", "").replace("\ufeff", "")
    assert "".join(text[start:end] for start, end in tokenize(text)) == "".join(text.split())
