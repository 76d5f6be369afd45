import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support
from sklearn.model_selection import GridSearchCV

import pslearn
from pslearn import metrics
from pslearn._text.schemes import SCHEMES, convert
from pslearn.annotation import Not
from pslearn.datasets import generate_text, hide_labels


@pytest.mark.parametrize(
    ("said", "credit"),
    [("a", 1), ("b", 0), ({"a", "b"}, 1), ({"b", "c"}, 0), (Not("a"), 0), (Not("b"), 1)],
)
def test_accuracy_credits_what_the_label_allows(said, credit):
    assert metrics.accuracy([[said, None]], [["a", "a"]]) == credit
    assert metrics.accuracy([said], [None]) == 0


def test_a_soft_label_gives_its_probability():
    assert metrics.accuracy([{"a": 0.25, "b": 0.75}], ["a"]) == 0.25


@pytest.mark.parametrize("blank", [None, float("nan"), pd.NA, np.ma.masked, "?"])
def test_every_kind_of_missing_label_is_left_out(blank):
    y_true, y_pred = [["B-X", "O", blank], [], [blank]], [["B-X", "O", "B-X"], [], ["B-X"]]
    assert metrics.accuracy(y_true, y_pred, missing_label="?") == 1
    assert metrics.span_f1(y_true, y_pred, missing_label="?") == 1
    assert list(metrics.class_report(y_true, y_pred, missing_label="?").classes) == ["B-X", "O"]


@pytest.mark.parametrize(
    ("y_true", "y_pred"),
    [
        (np.array([1, 0, np.nan]), np.array([1, 1, 1])),
        (pd.Series([1, 0, None], index=[5, 6, 7]), pd.Series([1, 1, 1], index=[7, 8, 9])),
        (np.array([[1, np.nan], [np.nan, 0]]), np.ones((2, 2), int)),
        ([np.ma.masked_equal([[1, 9, 9], [9, 9, 0]], 9)], [np.ones((2, 3), np.uint8)]),
        ([[1, 0], None], [(1, 1), (1,)]),
        ([1, None, 0], [[1], [1, 1]]),
    ],
)
def test_rows_sequences_and_images_are_scored_alike(y_true, y_pred):
    assert metrics.accuracy(y_true, y_pred) == 0.5


def test_generators_are_read_once():
    assert metrics.accuracy((iter(s) for s in ["ab", "c"]), (iter(s) for s in ["ab", "d"])) == 2 / 3


def test_class_report_agrees_with_scikit_learn_on_the_known_parts():
    y, predicted = np.random.default_rng(0).integers(4, size=(2, 300))
    partial = hide_labels(y, 0.5)
    known = [label is not None for label in partial]
    report = metrics.class_report(partial, predicted)
    expected = precision_recall_fscore_support(y[known], predicted[known], average=None)
    assert pytest.approx(np.array(expected)) == np.array(list(report.classes.values())).T
    assert report.macro.f1 == pytest.approx(expected[2].mean())


def test_a_report_prints_control_characters_escaped():
    assert "\x1b" not in str(metrics.class_report(["\x1b[2J"], ["\x1b[2J"]))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_hiding_labels_does_not_bias_span_scores(scheme):
    y = [tags for _, tags in generate_text(30_000)]
    swap = {"B-PER": "B-LOC", "I-PER": "I-LOC"}
    predicted = [convert([swap.get(tag, tag) for tag in tags], scheme) for tags in y]
    y = [convert(tags, scheme) for tags in y]
    partial = hide_labels(y, 0.6)
    perfect = metrics.span_report(partial, y).micro
    assert perfect.f1 == 1
    assert 300 < perfect.support < metrics.span_report(y, y).micro.support
    assert metrics.span_report(partial, predicted).micro[:3] == pytest.approx([2 / 3] * 3, abs=0.05)


def test_the_visible_end_of_a_longer_span_is_not_a_span():
    report = metrics.span_report([["B-X", "O", None, "I-X", "O"]], [["B-X", "O", "O", "B-X", "O"]])
    assert report.micro == (0.5, 1, pytest.approx(2 / 3), 1)


def test_calibration_error_tells_true_probabilities_from_overconfident_ones():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([1, 1, 1], 20_000)
    y = (rng.random((20_000, 1)) > probabilities.cumsum(axis=1)).sum(axis=1)
    assert metrics.calibration_error(y, probabilities, range(3)) < 0.015
    sure = np.eye(3)[probabilities.argmax(axis=1)]
    error = 1 - metrics.accuracy(y, sure.argmax(axis=1))
    for shape in [(-1,), (100, -1), (10, 20, -1)]:
        table = sure.reshape(*y.reshape(shape).shape, 3)
        assert metrics.calibration_error(y.reshape(shape), table, range(3)) == pytest.approx(error)


def test_scorers_drive_a_grid_search_on_partial_labels():
    X, y = zip(*generate_text(3000, keep=0.7), strict=True)
    y = [[tag or "?" for tag in tags] for tags in y]
    names = ["accuracy", "span_f1", "neg_calibration_error"]
    search = GridSearchCV(
        pslearn.SequenceTagger("likelihood", missing_label="?"),
        {"alpha": [1e3, 1e-3]},
        scoring={name: pickle.loads(pickle.dumps(metrics.scorer(name))) for name in names},
        refit="span_f1",
        cv=2,
        error_score="raise",
    ).fit(X, y)
    assert search.best_params_ == {"alpha": 1e-3}
    assert search.cv_results_["mean_test_accuracy"][1] > 0.85
    assert -0.2 < search.cv_results_["mean_test_neg_calibration_error"][1] < 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.accuracy([1, 2], [1]), "2 examples, but y_pred has 1"),
        (lambda: metrics.accuracy([[1], [1, 2]], [[1, 2], [1]]), "Sequence 0 has 1 labels"),
        (lambda: metrics.accuracy([None], [1]), "no label anywhere"),
        (lambda: metrics.accuracy([], []), "no label anywhere"),
        (lambda: metrics.accuracy([1], [{1, 2}]), "belong in y_true"),
        (lambda: metrics.accuracy("ab", "ab"), "must be a list"),
        (lambda: metrics.accuracy([[1], [2]], [[1], 2]), "in example 1"),
        (lambda: metrics.span_f1(["B-X"], ["B-X"]), "one list of tags per sequence"),
        (lambda: metrics.span_f1([["NN", "VB"]], [["NN", "VB"]]), "no span tags"),
        (lambda: metrics.calibration_error([0], [[0.5, 0.5]], [0]), "one column per class"),
        (lambda: metrics.calibration_error([0], [[np.nan, 1]], [0, 1]), "holds nan"),
        (lambda: metrics.scorer("f1"), "no scorer"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_label_is_the_same_in_either_unicode_form():
    assert metrics.accuracy(["arr\u00eat", "marche"], ["arre\u0302t", "marche"]) == 1
