"""Each tool's schema, and what only a whole file can say."""

import io
import json

import pytest

from pslearn.annotation import Not
from pslearn.io import FormatError, FormatWarning, iter_sequences, read_sequences

pytestmark = pytest.mark.filterwarnings("error::pslearn.io.FormatWarning")

TEXT, WORDS, TAGS = "Ada left Paris", ["Ada", "left", "Paris"], ["B-PER", "O", "B-LOC"]
SPANS = [[0, 3, "PER"], [9, 14, "LOC"]]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(*records, **options):
    return read_sequences(io.StringIO(lines(*records)), **options)


def objects(spans, start="start", end="end"):
    return [{start: a, end: b, "label": label} for a, b, label in spans]


def regions(spans, text=TEXT):
    return [{"start": a, "end": b, "text": text[a:b], "labels": [label]} for a, b, label in spans]


def task(values, data=None, **more):
    results = [{"from_name": "label", "value": value} for value in values]
    return {"data": data or {"text": TEXT}, "annotations": [{"result": results, **more}]}


def answer(spans, view="ner_manual", verdict="accept", **more):
    asked = {"text": TEXT, "_input_hash": 1, "_view_id": view, "answer": verdict}
    return asked | {"spans": objects(spans), **more}


RELATIONS = {"entities": objects(SPANS, "start_offset", "end_offset"), "relations": []}
SAME = {
    "doccano with relations": {"id": 1, "text": TEXT, "label": [], **RELATIONS, "Comments": []},
    "doccano with intents": {"id": 1, "text": TEXT, "cats": ["news"], "entities": SPANS},
    "doccano with stale tokens": {"id": 1, "text": TEXT, "tokens": ["x"], "label": SPANS},
    "a topic beside spans": {"text": TEXT, "label": "news", "entities": SPANS},
    "tags of a text": {"text": TEXT, "labels": TAGS},
    "tags and spans that agree": {"text": TEXT, "tokens": WORDS, "labels": TAGS, "spans": SPANS},
    "Argilla's tuples": {
        "text": TEXT,
        "annotation": [[k, a, b] for a, b, k in SPANS],
        "prediction": [],
    },
    "spaCy's document": {"text": TEXT, "ents": objects(SPANS), "sents": [{"start": 0, "end": 14}]},
    "spaCy's span group": [TEXT, {"spans": {"sc": SPANS}}],
    "token spans, end left out": {"tokens": WORDS, "spans": [[0, 1, "PER"], [2, 3, "LOC"]]},
    "token spans, end included": {"tokens": WORDS, "ner": [[0, 0, "PER"], [2, 2, "LOC"]]},
    "a review that was put right": task(
        regions(SPANS), reviews=[{"id": 2, "accepted": True}, {"id": 1, "accepted": False}]
    ),
    "a title called text": task(regions(SPANS), {"text": "A long headline", "body": TEXT}),
    "wrapped": {"version": 1, "data": [{"text": TEXT, "label": SPANS}]},
    "wrapped, with null": {"classes": [], "annotations": [None, [TEXT, {"entities": SPANS}]]},
    "columns of texts": {"id": [1], "text": [TEXT], "label": [SPANS]},
}


@pytest.mark.parametrize("name", SAME)
def test_every_schema_gives_the_same_tags(name):
    assert read(SAME[name]) == ([WORDS], [TAGS])


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_data_frames(orient):
    frame = pytest.importorskip("pandas").DataFrame({"tokens": [WORDS] * 11, "tags": [TAGS] * 11})
    assert read_sequences(io.StringIO(frame.to_json(orient=orient))) == ([WORDS] * 11, [TAGS] * 11)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": TEXT, "label": SPANS, "entities": SPANS[:1]}, "disagree.*label_column="),
        ({"text": TEXT, "guesses": objects(SPANS)}, "label_column=.*guesses"),
        ({"tokens": WORDS, "spans": [[0, 1, "PER"]]}, "format=.*spert.*gliner"),
        (answer(SPANS[:1], label=SPANS, Comments=[]), "doccano and of prodigy.*format="),
    ],
)
def test_two_readings_are_an_error(record, message):
    with pytest.raises(FormatError, match=f"line 1.*{message}"):
        read(record)


def test_naming_the_tool_settles_it():
    record = {"tokens": WORDS, "spans": [[0, 1, "X"]]}
    assert read(record, format="spert")[1] == [["B-X", "O", "O"]]
    assert read(record, format="gliner")[1] == [["B-X", "I-X", "O"]]


@pytest.mark.parametrize("padding", [0, 12])
def test_a_later_record_shows_how_the_first_counts(padding, tmp_path):
    text = lines(
        {"text": "🎈🎈🎈🎈 Ivo met us", "label": [[9, 12, "PER"]]},
        *[{"text": "x" * 100_000, "label": []}] * padding,  # So long that it is read twice.
        {"text": "🎉 Mira left", "label": [[3, 7, "PER"]]},
    )
    (tmp_path / "export").write_text(text)
    for file in (tmp_path / "export", io.StringIO(text)):
        with pytest.warns(FormatWarning, match="UTF-16.*2 times"):
            first, *_, last = (tags for _, tags in iter_sequences(file))
        assert (first.index("B-PER"), last.index("B-PER")) == (4, 1)


def test_a_file_that_fits_two_countings_says_so():
    with pytest.warns(FormatWarning, match="could also count UTF-16"):
        read({"text": "🎈🎈🎈🎈 Ivo met us", "label": [[9, 12, "PER"]]})


def test_a_shifted_span_whose_text_occurs_twice_is_not_guessed():
    value = {"start": 4, "end": 7, "text": "Ada", "labels": ["PER"]}
    with pytest.warns(FormatWarning, match="several times"):
        assert read(task([value], {"text": "Ada met Ada"}))[1] == [[None, "O", None]]


def test_the_text_is_found_by_a_later_tasks_spans():
    data = {"body": TEXT, "source": "news"}
    assert read(task([], data), task(regions(SPANS), data)) == ([WORDS] * 2, [["O"] * 3, TAGS])


def test_regions_that_were_imported_are_no_annotation():
    flat = {"text": TEXT, "old": regions([[4, 8, "X"]]), "id": 1, "ner": regions(SPANS)}
    with pytest.warns(FormatWarning, match="'old' are not read"):
        assert read(flat | {"annotator": 1, "annotation_id": 1})[1] == [TAGS]


def test_prodigys_passes_join_without_a_session():
    assert read(answer(SPANS[:1]), answer(SPANS[1:]), answer(SPANS, verdict="ignore"))[1] == [TAGS]


def test_rejections_add_up_and_a_long_one_is_reported():
    spans = [[0, 3, "LOC"], [0, 3, "ORG"], [4, 14, "X"]]
    with pytest.warns(FormatWarning, match="several tokens.*left Paris"):
        _, y = read(*(answer([span], "ner", "reject") for span in spans))
    assert y == [[Not({"B-LOC", "B-ORG"}), None, None]]


def test_sessions_that_give_the_same_labels_stay_apart():
    names = ["ner-anna-maria", "ner-eva-maria"]
    with pytest.warns(FormatWarning, match="perhaps one annotator"):
        _, y = read(*(answer(SPANS, _session_id=name) for name in names))
    assert y[0][0] == dict.fromkeys(names, "B-PER")


def test_the_last_record_with_an_id_replaces_the_others():
    def revision(key, *labels):
        return {"pslearn_id": key, "text": TEXT, "tokens": WORDS, "labels": labels}

    records = revision(1, "O", None, None), revision(2, *TAGS), revision(1, {"not": "O"}, None, "O")
    assert read(*records)[1] == [[Not("O"), None, "O"], TAGS]


def test_records_come_before_the_file_ends():
    class Endless:
        def read(self, size):
            return lines(SAME["doccano with intents"]) * 500

    assert next(iter_sequences(Endless())) == (WORDS, TAGS)


@pytest.mark.parametrize(
    "spans",
    [
        [{"start": 0, "end": 1, "entity_type": "PER"}],
        [{"type": "PER", "offset": [0, 3]}],
        [["PER", 0, 3]],
        {"gold": [{"begin": 0, "stop": 3, "kind": "PER"}]},
    ],
)
@pytest.mark.parametrize("words", [{"text": TEXT}, {"tokens": WORDS}])
def test_spans_under_an_unknown_key_are_not_taken_for_no_labels(words, spans):
    with pytest.raises(FormatError, match=r"label_column=.*mentions"):
        read(words | {"mentions": spans})


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("wrap", [lambda pairs: {"annotations": pairs}, list])
def test_a_bad_record_is_placed_even_if_it_shares_its_line(wrap, indent):
    pairs = [[TEXT, {"entities": SPANS}]] * 5 + [[TEXT, {"entities": [[4, "PER"]]}]]
    with pytest.raises(FormatError, match=r"record 6|line 87"):
        read_sequences(io.StringIO(json.dumps(wrap(pairs), indent=indent)))


def test_shifted_spans_are_sought_near_their_offsets():
    def shifted(by):
        text = " " * by + " ".join(f"N{i:04}" for i in range(3000))
        spans = [(6 * i, 6 * i + 5, f"N{i:04}") for i in range(3000)]
        spans = [{"start": a, "end": b, "text": quote, "label": "X"} for a, b, quote in spans]
        return read({"text": text, "spans": spans})[1]

    with pytest.warns(FormatWarning, match="moved.*3,000 times"):
        assert shifted(500) == [["B-X"] * 3000]
    with pytest.raises(FormatError, match="limit of 1,000 characters"):
        shifted(5000)


def test_the_rows_of_a_flat_export_get_the_names_that_our_writer_kept():
    own = {"text": TEXT, "pslearn": {"id": 70, "annotators": ["ann", "bob"]}, "id": 3}
    rows = [{"annotator": 1, "annotation_id": 10}, {"annotator": 1, "annotation_id": 9}]
    _, y = read(own | rows[0], own | {"label": regions(SPANS)} | rows[1])
    assert y == [[{"ann": tag, "bob": "O"} for tag in TAGS]]
