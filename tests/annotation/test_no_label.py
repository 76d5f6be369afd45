"""Other tools' spellings of "no label" never become classes in silence."""

import pickle
import unicodedata
import warnings

import numpy as np
import pytest

from pslearn import SequenceTagger, WeakLabelClassifier, datasets, metrics
from pslearn.active import suspects
from pslearn.annotation import Crowd, MissingAtRandom, Not, Rules
from pslearn.crfsuite import CRF

TAGS = ["O", "B-PER", "I-PER"]


def fitted(y, **params):
    """A classifier that has one feature for each row."""
    return WeakLabelClassifier(alpha=0.01, **params).fit(np.eye(len(y)), y)


@pytest.mark.parametrize(
    ("spelling", "classes"),
    [
        *((each, TAGS) for each in (-100, -1, 255, "-100", "-1", "", " ", "\xa0", "-", "_", "?")),
        (-100, [0, 1]),
        (-100, list(range(150))),
        (-100.0, [0.0, 1.0]),
        ("-100", ["0", "1"]),
        ("?", [0, 1]),
        ("?", ["0", "1"]),
        (-1, ["cat", "dog"]),
    ],
)
def test_what_can_be_no_class_is_missing(spelling, classes):
    y = [spelling, *classes, spelling]
    model = fitted(y)
    assert model.classes_.tolist() == sorted(classes)
    for each in (model, pickle.loads(pickle.dumps(model))):
        X = np.eye(len(y))
        assert each.score(X, y) == 1 == metrics.accuracy(y, each.predict(X, pinned=y))


@pytest.mark.parametrize(
    ("spelling", "others"),
    [
        *((each, ["cat", "dog"]) for each in ("", " ", "-", "_", "?")),
        ("?", ["a", "b"]),
        ("_", ["NN", "VBZ", "DT", ","]),
        ("_", ["B-PER", "I-PER"]),
        (-1, [0, 1, 2]),
        ("-1", ["1", "2"]),
        (255, [0, 1]),
        (-1, [0, 1, -1, -1]),
    ],
)
def test_what_looks_like_a_gap_is_refused_until_the_user_says(spelling, others):
    y = [spelling, *others]
    with pytest.raises(ValueError, match=r"missing_label=.*missing_label=\[\]"):
        fitted(y)
    assert spelling not in fitted(y, missing_label=spelling).classes_.tolist()
    assert spelling in fitted(y, missing_label=[]).classes_.tolist()
    declared = WeakLabelClassifier().partial_fit(np.eye(len(y)), y, classes=sorted(set(y)))
    assert spelling in declared.classes_.tolist()


@pytest.mark.parametrize(
    "y",
    [
        [-1, -1, -1, 1],
        [-2, -1, 0, 1],
        [-100, 0, 100],
        [0, 255, 255],
        [0, 128, 255],
        list(range(256)),
        ["+", "-"],
        ["O", ",", ".", "?", ""],
        [*"abcdefghijklm", " ", "-"],
        ["_", "_", "Case=Nom"],
    ],
)
def test_otherwise_it_is_a_class(y):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing_label")
        assert fitted(y).classes_.tolist() == sorted(set(y))


def test_a_scale_from_minus_one_to_one_is_kept_with_a_warning():
    with pytest.warns(UserWarning, match="missing_label=-1"):
        assert fitted([-1, 0, 1]).classes_.tolist() == [-1, 0, 1]


def test_a_rejection_in_y_pred_is_no_missing_label():
    assert metrics.accuracy(TAGS, ["O", "B-PER", "?"]) == pytest.approx(2 / 3)


def test_rules_abstain_with_minus_one():
    votes = np.array([[0, -1, -1], [-1, 1, -1], [0, 0, -1], [-1, -1, -1], [1, 1, -1]] * 5)
    assert Rules().merge(votes)[0] == Rules().merge(votes, -1)[0]
    assert Rules().fit(votes).classes_ == [0, 1]
    told = fitted(votes, annotation=Rules(), missing_label=-1)
    np.testing.assert_array_equal(fitted(votes, annotation=Rules()).coef_, told.coef_)


@pytest.mark.parametrize("blank", ["", " ", "?", "-"])
def test_a_blank_vote_abstains(blank):
    votes = [{"ann": "cat", "bo": blank}, {"ann": blank, "bo": "dog"}, {"ann": blank}]
    assert Crowd().merge(votes)[0] == ["cat", "dog", None]


def test_a_stream_that_begins_with_only_a_spelling_does_not_learn_it(tmp_path):
    examples = [(["w"] * 40_000, ["-"] * 40_000), (["Ada", "left"], ["B-PER", "O"])]
    corpus = SequenceTagger().encode(examples, tmp_path)
    assert SequenceTagger(alpha=0.1).fit(corpus).classes_.tolist() == ["B-PER", "O"]


@pytest.mark.parametrize("columns", [["task", "worker", "label"], ["item", "who", "said"], None])
@pytest.mark.parametrize("spell", [str, int])
def test_a_table_with_one_vote_in_each_row_is_refused_with_the_way_to_reshape_it(columns, spell):
    pd = pytest.importorskip("pandas")
    rows = [(spell(task), spell(who), spell(task % 2)) for task in range(20) for who in range(3)]
    table = pd.DataFrame(rows, columns=columns)
    with pytest.raises(ValueError, match="pivot"):
        Crowd().merge(table)
    with pytest.raises(ValueError, match="pivot"):
        fitted(table, annotation=Crowd())
    wide = table.pivot(index=table.columns[0], columns=table.columns[1], values=table.columns[2])
    assert Crowd().merge(wide)[0] == [spell(int(task) % 2) for task in wide.index]


def test_voters_with_many_classes_are_no_ids():
    truth = np.arange(40)
    votes = np.column_stack([truth, np.where(truth % 3, truth + 50, truth), truth])
    assert Crowd().merge(votes)[0] == truth.tolist()


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_two_unicode_forms_are_one_class_in_the_form_first_seen(forms):
    first, second = (unicodedata.normalize(form, "arrêt") for form in forms)
    y = [first, second, {second, first}, Not(second), {second: 0.9, "go": 0.1}, "go"]
    model = fitted(y)
    assert model.classes_.tolist() == [first, "go"]
    assert model.predict(np.eye(6)).tolist() == [first] * 3 + ["go", first, "go"]
    assert model.score(np.eye(6)[:1], [second]) == 1
    assert Crowd().merge([{"ann": first, "bo": second}, {"ann": "go"}])[0] == [first, "go"]


@pytest.fixture(scope="module")
def text():
    return tuple(map(list, zip(*datasets.generate_text(2000, random_state=0), strict=True)))


@pytest.mark.parametrize("n_outside", [0, 1, 5])
def test_labels_on_entities_only_are_refused(text, n_outside, tmp_path):
    X, y = text
    marks = [[None if tag == "O" else tag for tag in tags] for tags in y]
    for i in range(n_outside):
        marks[i][y[i].index("O")] = "O"
    corpus = SequenceTagger().encode(zip(X, marks, strict=True), tmp_path)
    for data in ((X, marks), (corpus,)):
        with pytest.raises(ValueError, match=r"Only entities.*Unmarked"):
            SequenceTagger().fit(*data)
    SequenceTagger(annotation=MissingAtRandom(0.2), alpha=0.1).fit(X, marks)


def test_fields_without_an_outside_may_be_labelled_in_part():
    X, y = [list("abcde")] * 30, [["B-X", "I-X", "I-X", "B-Y", "I-Y"]] * 30
    begun = [*y[1:], ["B-X", "I-X", "I-X", None, None]]
    for partial in (datasets.hide_labels(y, 0.5), y[:10] + [None] * 20, begun):
        assert SequenceTagger(alpha=0.01).fit(X, partial).predict(X[:1]) == y[:1]


def test_one_class_is_predicted_but_beside_missing_labels_is_refused():
    assert fitted(["spam", "spam"]).predict([[0, 0]]).tolist() == ["spam"]
    with pytest.raises(ValueError, match="Unmarked"):
        fitted(["spam", None])
    stream = WeakLabelClassifier().partial_fit(np.eye(2), ["spam", None])
    assert len(stream.partial_fit(np.eye(2), ["spam", "ham"]).classes_) == 2


@pytest.mark.parametrize("algorithm", ["lbfgs", "ap"])
def test_a_crf_takes_every_label_as_a_class(algorithm):
    X, y = [[{"w": "a"}, {"w": "b"}]] * 5, [["_", "NN"]] * 5
    assert CRF(algorithm).fit(X, y).predict_single(X[0]) == y[0]


def test_suspects_takes_a_crf():
    X = [[{"w": w} for w in ["Mara", "left", city]] for city in ["Rome", "Lima", "Oslo"] * 10]
    y = [["B-PER", "O", "B-LOC"] for _ in X]
    y[7][2] = "B-PER"
    assert suspects(CRF(), X, y, 1) == [(7, 2)]


@pytest.mark.parametrize("votes", [[[-1, 1], [1, 1]], [[-1, 0], [1, 2]]])
def test_merge_asks_as_fit_does(votes):
    channel = Rules() if len(np.unique(votes)) == 2 else Crowd()
    for call in (channel.merge, channel.fit):
        with pytest.raises(ValueError, match="missing_label=-1"):
            call(np.array(votes))
