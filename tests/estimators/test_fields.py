"""Records in, records out."""

import datetime
import pickle

import numpy as np
import pytest

import pslearn
from pslearn import SequenceTagger, runtime
from pslearn.annotation import Fields
from pslearn.layout import Page

SHOPS = ["ALPHA MART", "Blue Door Cafe", "CORNER SHOP", "Delta Foods Ltd", "EAST END"]


def receipts(n, seed=0):
    """The total is printed twice in a third of them, and only its place on the page tells it."""
    rng, pages, records = np.random.default_rng(seed), [], []
    for _ in range(n):
        shop, date = SHOPS[rng.integers(5)], f"{rng.integers(1, 29)}/{rng.integers(1, 13)}/18"
        total, item, cash = (f"{amount:.2f}" for amount in rng.uniform(1, 99, 3))
        rows = [[shop], [f"DATE:{date}"], ["Tea", item], ["TOTAL", f"RM{total}"]]
        rows.append(["CASH", total if rng.random() < 1 / 3 else cash])
        lines = [
            (text, (100 * c, 20 * r, 100 * c + 70, 20 * r + 12))
            for r, row in enumerate(rows)
            for c, text in enumerate(row)
        ]
        texts, boxes = zip(*(lines[k] for k in rng.permutation(len(lines))), strict=True)
        pages.append(Page.from_lines(texts, boxes))
        records.append({"shop": shop, "date": date, "total": total})
    return pages, records


@pytest.fixture(scope="module")
def extractor():
    pages, records = receipts(40)
    return SequenceTagger().fit(pages, list(map(Fields, records)))


def test_records_teach_an_extractor_that_every_loader_serves(extractor, tmp_path):
    pages, records = receipts(15, 1)
    extractor.save(path := tmp_path / "model")
    for model in (
        extractor,
        pslearn.load(path),
        runtime.load(path),
        pickle.loads(pickle.dumps(extractor)),
    ):
        assert model.predict_fields(pages) == records
    assert extractor.score(pages, list(map(Fields, records))) == 1
    wrong = Fields(records[0] | {"total": "Tea"})
    assert extractor.score(pages[:1], [wrong]) == pytest.approx(2 / 3)


def test_details_give_the_place_in_the_page_as_it_was_given(extractor):
    (page,), (record,) = receipts(1, 2)
    for name, value in extractor.predict_fields([page], details=True)[0].items():
        words = [word for start, end in value.spans for word in page[start:end]]
        assert " ".join(words) == value.text == record[name]
        assert 0.5 < value.confidence <= 1


def test_the_order_of_a_page_s_words_changes_nothing_but_the_order_of_the_labels():
    pages = [Page(page.words, page.boxes) for page in receipts(12)[0]]
    y = [["B-N" if word[0].isdigit() else "O" for word in page] for page in pages]
    turns = [np.random.default_rng(k).permutation(len(page)) for k, page in enumerate(pages)]
    mixed = [
        Page([page[i] for i in turn], page.boxes[turn])
        for page, turn in zip(pages, turns, strict=True)
    ]
    mixed_y = [[own[i] for i in turn] for own, turn in zip(y, turns, strict=True)]
    first, second = SequenceTagger().fit(pages, y), SequenceTagger().fit(mixed, mixed_y)
    assert first.predict(mixed) == mixed_y and second.score(pages, y) == 1
    assert first.predict_nbest(mixed[:1], 1)[0][0][0] == mixed_y[0]
    expected = first.predict_marginals(pages)[0][turns[0]]
    np.testing.assert_array_equal(second.predict_marginals(mixed)[0], expected)
    pins = ["B-N", *[None] * (len(mixed[0]) - 1)]
    assert first.predict(mixed[:1], pinned=[pins])[0] == ["B-N", *mixed_y[0][1:]]


def test_pages_and_records_train_from_a_corpus(tmp_path):
    pages, records = receipts(40)
    corpus = SequenceTagger().encode(zip(pages, map(Fields, records), strict=True), tmp_path)
    pages, records = receipts(10, 1)
    assert SequenceTagger().fit(corpus).predict_fields(pages) == records


def marked(text, record):
    """The words that a pinned record marks."""
    tagger = SequenceTagger().fit(["a b"], [Fields({"x": "a b"})])
    words = [text[start:end] for start, end in tagger.tokenize(text)]
    labels = tagger.predict([text], pinned=[Fields({"x": record})])[0]
    return " ".join(word for word, label in zip(words, labels, strict=True) if label != "O")


@pytest.mark.parametrize(
    "text, value, found",
    [
        ("at ALPHA  MART now", "Alpha Mart", "ALPHA MART"),
        ("no . 53 , Main St now", "No.53, Main St", "no . 53 , Main St"),
        ("at TAMAN PERINOUSTRIAN now", "Taman Perindustrian", "TAMAN PERINOUSTRIAN"),
        ("pay 33.9O or 33.92", "33.90", "33.9 O"),
        ("pay 19.00, 9.000 or RM9.00", "9.00", "9.00"),
        ("pay 1.234,50 now", 1234.5, "1.234,50"),
        ("1 0.50 is not 10.50", "10.50", "10.50"),
        ("mixed, diced game pie", "mixed game", "mixed game"),
        ("2 leeks, trimmed, sliced", "trimmed sliced", "trimmed sliced"),
        ("住在北京市海淀区", "北京市", "北 京 市"),
    ],
)
def test_a_value_is_found_however_it_is_written(text, value, found):
    assert marked(text, value) == found


@pytest.mark.parametrize(
    "value",
    [
        *(datetime.date(2024, 3, 5), datetime.datetime(2024, 3, 5, 9, 30)),
        *(np.datetime64("2024-03-05"), np.datetime64("2024-03-05T09:30", "ns")),
        *("2024-03-05", "2024-03-05 00:00:00"),
    ],
)
@pytest.mark.parametrize(
    "written",
    [
        "2024-03-05",
        "5/3/24",
        "03/05/2024",
        "05.03.2024",
        "05-MAR-24",
        "March 5, 2024",
        "5 Mar 2024",
    ],
)
def test_a_database_s_date_is_found_as_the_page_writes_it(value, written):
    found = marked(f"due 15/3/24 , paid {written} , sent 5/3/25", value)
    assert found.replace(" ", "") == written.replace(" ", "")


@pytest.mark.parametrize("value", [datetime.date(2024, 3, 5), "2024-03-05"])
def test_the_iso_form_of_a_date_wins_over_those_that_may_mean_something_else(value):
    assert marked("ref 5.3.24 , issued 2024-03-05 , due 3/5/2024", value) == "2024-03-05"


def test_a_code_that_only_looks_like_a_date_is_a_text():
    assert marked("part 2024-77-05 sent", "2024-77-05") == "2024-77-05"


@pytest.mark.parametrize("X", [[["Ada", "ran"]], [Page(["Ada"], [(0, 0, 1, 1)])]])
def test_a_bare_record_is_told_of_fields(X):
    with pytest.raises(ValueError, match=r"or Fields\("):
        SequenceTagger().fit(X, [{"PER": "Ada"}])


def test_a_value_that_is_not_found_is_reported_and_never_taught_as_outside():
    X = [f"pay {amount}.50 now" for amount in range(40)]
    y = [Fields({"total": f"{amount + 1000 * (amount > 3)}.50"}) for amount in range(40)]
    with pytest.warns(UserWarning, match=r"36 of 40 values .* '1004.50' in sequence 4"):
        tagger = SequenceTagger().fit(X, y)
    assert tagger.predict([["pay", "20.50", "now"]]) == [["O", "B-total", "O"]]
    with pytest.raises(ValueError, match="Check that X and y are in the same order"):
        SequenceTagger().fit(X[5:], y[5:])


@pytest.mark.parametrize("n_whole", [0, 200])
def test_punctuation_that_the_records_leave_out_is_left_out(n_whole):
    X = [f"{n} leeks, trimmed, sliced" for n in range(15)]
    X += [f"{n} leeks, thinly cut" for n in range(n_whole)]
    y = [Fields({"how": "trimmed sliced"})] * 15 + [Fields({"how": "thinly cut"})] * n_whole
    found = SequenceTagger().fit(X, y).predict_fields(["9 leeks, trimmed, sliced"])
    assert found == [{"how": "trimmed sliced"}]


def test_a_field_gets_a_list_only_if_it_had_several_values():
    X = ["Ada met Bo in Rome", "Bo saw Cy in Oslo", "Cy slept", "Ada slept in Rome"] * 3
    records = [{"who": ["Ada", "Bo"], "at": "Rome"}, {"who": ["Bo", "Cy"], "at": "Oslo"}]
    records += [{"who": "Cy", "at": ""}, {"who": "Ada", "at": None}]
    tagger = SequenceTagger().fit(X, [Fields(record) for record in records * 3])
    first, second = tagger.predict_fields(["Cy met Ada in Oslo in Rome", "Bo slept"])
    assert first["who"] == ["Cy", "Ada"] and first["at"] in ("Oslo", "Rome")
    assert second == {"who": ["Bo"]}
    assert tagger.predict_fields(["Bo slept"], details=True)[0]["who"][0].spans == [(0, 2)]


@pytest.mark.parametrize("tags", [["B-x", "E-x", "O"], ["x", "x", "O"], ["B-x", "I-x", "O"]])
def test_records_are_spelled_as_the_other_labels_are(tags):
    X = [["a", "b", "c"], ["d", "e", "c"]]
    tagger = SequenceTagger().fit(X * 3, [tags, Fields({"x": "d e"})] * 3)
    assert tagger.predict(X) == [tags, tags]
    assert tagger.predict_fields(X) == [{"x": "a b"}, {"x": "d e"}]


def test_many_interleaved_values_are_marked_everywhere_and_said_to_be():
    words = list("abcdefghijkl")
    with pytest.warns(UserWarning, match="In 1 sequences, over 6 values"):
        SequenceTagger().fit([[*words, "-", *words]], [Fields({"x": words})])


@pytest.mark.parametrize("as_given", [list, " ".join], ids=["words", "texts"])
def test_a_model_s_answers_serve_as_weak_labels(as_given):
    X = [[name, verb] for name in ("Ada", "Bo", "Cy", "Di") for verb in ("ran", "sang", "ate")]
    answers = [Fields({"PER": [words[0], *["Zed"] * (k == 0)]}) for k, words in enumerate(X)]
    with pytest.warns(UserWarning, match="1 of 13 values"):
        weak = list(map(as_given, X)), answers
        tagger = SequenceTagger().fit(X[:4], [["B-PER", "O"]] * 4, weak=weak)
    assert tagger.annotation_.scores_["weak"]["PER"]["support"] == 4
    assert tagger.predict([["Di", "ran"]]) == [["B-PER", "O"]]


@pytest.mark.parametrize(
    "words, boxes, message",
    [
        ("a b", [], "takes a list of words"),
        (["a", 1], [(0, 0, 1, 1)] * 2, "word 1 is 1"),
        (["a"], [(0, 0, 1)], r"shape \(1, 3\)"),
        (["a"], [(50, 50, 10, 10)], "not the width and height"),
    ],
)
def test_a_bad_page_is_refused(words, boxes, message):
    with pytest.raises(ValueError, match=message):
        Page(words, boxes)


def test_an_empty_page_has_no_fields(extractor):
    assert extractor.predict_fields([Page([], []), Page.from_lines([" "], [(0, 0, 1, 1)])]) == [
        {},
        {},
    ]


def test_a_model_of_pages_asks_for_boxes(extractor):
    with pytest.raises(ValueError, match="sequence 0 has no boxes"):
        extractor.predict_fields(["TOTAL 9.00"])
    for predict in extractor.predict, extractor.predict_fields:
        with pytest.raises(ValueError, match=r"one Page|must be a list of"):
            predict(receipts(1)[0][0])


def test_a_tagger_of_words_says_how_to_tag_raw_text():
    with pytest.raises(ValueError, match="call predict_spans"):
        SequenceTagger().fit([["Ada", "ran"]], [["B-PER", "O"]]).predict(["Ada ran"])
