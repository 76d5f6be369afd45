import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logsumexp

from pslearn import MultiLabelClassifier
from pslearn._losses import Additive, Hinge, Likelihood, Ramp, loss_named
from pslearn.annotation import Noisy, Unmarked
from pslearn.estimators import FitInput

pytestmark = pytest.mark.filterwarnings("error")


def tagged(n, seed=0, known=1.0, n_labels=5):
    """Features, labels with NaN where hidden, and each label's true chance."""
    weights = np.random.default_rng(9).normal(size=(4, n_labels)) * 1.5
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    probabilities = expit(X @ weights - 1)
    y = (rng.random(probabilities.shape) < probabilities).astype(float)
    return X, np.where(rng.random(y.shape) < known, y, np.nan), probabilities


def slow_loss(loss, scores, code):
    """One label's loss, from the scores of its decisions."""

    def term(part):
        total = scores + (0 if part.table is None else part.table[code])
        return part.tau * logsumexp(total / part.tau) if part.tau else total.max()

    if loss.surrogate is None:
        return term(loss.plus) - term(loss.minus)
    targets, centred = loss.plus.table[code], scores - scores.mean()
    if loss.surrogate == "softmax":
        return targets @ (logsumexp(scores) - scores)
    if loss.surrogate == "hinge":
        return targets @ np.maximum(1 + centred, 0)
    return targets @ ((centred + 1 / len(scores) - np.eye(len(scores))) ** 2).sum(axis=1)


LOSSES = {
    "ramp": Ramp().formula,
    "smoothed": lambda tables: Ramp().formula(tables, 2.0, 0.5),
    "hinge": Hinge().formula,
    "softmax": Additive().formula,
    "additive hinge": lambda tables: loss_named("additive", "hinge").formula(tables),
    "likelihood": Likelihood().formula,
    "square": lambda tables: loss_named("additive", "square").formula(tables),
}


def problem_of(known, **settings):
    X, y, _ = tagged(12, known=known, n_labels=9)
    model = MultiLabelClassifier("ramp", **settings)
    problem = model._prepare(FitInput(X, y, np.arange(1, 13)), model._settings(), None).problem
    w = np.random.default_rng(1).normal(size=problem.predictor.shape)
    w[:, problem.structure.n_states :] = 0
    return problem, w.ravel()


@pytest.mark.parametrize("known", [0.3, 0.9])  # the table's default is missing, then 0
@pytest.mark.parametrize(
    ("name", "reject_cost"),
    [(name, None) for name in LOSSES] + [(n, 0.3) for n in list(LOSSES)[:5]],
)
def test_risk_is_the_sum_over_known_entries_and_has_its_gradient(name, reject_cost, known):
    problem, w = problem_of(known, reject_cost=reject_cost)
    loss, structure, data = LOSSES[name](problem.tables), problem.structure, problem.backend.data
    scores = problem.predictor.unary(data, data.everything, w)[:, : structure.n_states].reshape(
        12, 9, -1
    )
    scores[:, :, 0] += structure.prior
    codes, risk = data.geometry.dense(), problem.risk(loss)
    total = sum(
        data.sample_weight[i] * slow_loss(loss, np.r_[0, scores[i, k]], codes[i, k])
        for i, k in np.argwhere(codes)
    )
    value, gradient = risk.value_and_grad(w)
    assert value == pytest.approx(total / problem.n_examples)
    step = 1e-7 * np.random.default_rng(2).normal(size=len(w))
    assert risk.value_and_grad(w + step)[0] - risk.value_and_grad(w - step)[0] == pytest.approx(
        2 * gradient @ step, rel=1e-4
    )


@pytest.mark.parametrize("name", ["ramp", "smoothed", "hinge"])
def test_a_majoriser_touches_and_lies_above(name):
    problem, w = problem_of(0.5, annotation=Noisy(0.2))
    risk = problem.risk(LOSSES[name](problem.tables))
    upper = risk.majorize(w)
    assert upper.value_and_grad(w)[0] == pytest.approx(risk.value_and_grad(w)[0])
    for other in np.random.default_rng(3).normal(size=(5, len(w))):
        assert upper.value_and_grad(other)[0] > risk.value_and_grad(other)[0]


def test_every_spelling_of_y_gives_the_same_model():
    X, y, _ = tagged(60, known=0.4)
    known, filled = ~np.isnan(y), np.nan_to_num(y)
    spellings = [
        {"y": np.where(known, y, None).tolist()},
        {"y": np.ma.array(np.where(known, filled, 7).astype(int), mask=~known)},
        {"y": pd.DataFrame(y).astype("Int64")},
        {"y": sparse.csc_matrix(y)},
        {"y": sparse.csr_matrix(np.where(known, y, 1)), "mask": sparse.coo_array(known)},
        {"y": sparse.lil_array(filled), "mask": known},
        {"y": filled > 0, "mask": known.astype(int).tolist()},
        {"y": np.where(known, y, -1), "missing_label": -1},
        {"y": [[v if v == v else "?" for v in row] for row in y.tolist()], "missing_label": "?"},
    ]
    expected = MultiLabelClassifier(alpha=0.01).fit(X, y).decision_function(X)
    for spelling in spellings:
        model = MultiLabelClassifier(alpha=0.01, missing_label=spelling.pop("missing_label", None))
        assert model.fit(X, **spelling).decision_function(X) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"solver": "sgd"},
        {"loss": "ramp"},
        {"loss": "ramp", "solver": "bmrm", "tol": 0.01},
        {"loss": "hinge", "solver": "bmrm"},
        {"loss": "additive", "surrogate": "square"},
        {"loss": "additive", "surrogate": "hinge"},
    ],
    ids=str,
)
def test_missing_entries_leave_it_near_the_best_rule(settings):
    X, y, _ = tagged(1000, known=0.3)
    X_new, _, probabilities = tagged(1000, 1)
    model = MultiLabelClassifier(**settings).fit(X, y)
    assert np.mean(model.predict(X_new) == (probabilities > 0.5)) > 0.93
    assert np.abs(model.predict_proba(X_new) - probabilities).mean() < 0.12


def test_unmarked_recovers_the_probabilities_that_face_value_halves():
    X, y, probabilities = tagged(3000)
    marked = sparse.csr_array(y * (np.random.default_rng(5).random(y.shape) < 0.5))
    channel = Unmarked(0.5)
    model = MultiLabelClassifier(annotation=channel).fit(X, marked)
    with pytest.warns(UserWarning, match="than one constant answer"):  # no chance reaches a half
        naive = MultiLabelClassifier().fit(X, marked)
    assert np.abs(model.predict_proba(X) - probabilities).mean() < 0.03
    assert np.abs(naive.predict_proba(X) - probabilities).mean() > 0.15
    assert model.score(X, marked) == pytest.approx(np.mean(model.predict(X) == y), abs=0.02)
    assert sparse.issparse(model.predict(X))
    assert channel == Unmarked(0.5)


def test_the_recall_can_be_chosen_on_true_labels():
    X, y, probabilities = tagged(1500)
    marked = y * (np.random.default_rng(5).random(y.shape) < 0.5)
    model = MultiLabelClassifier(annotation=Unmarked("auto"))
    model.fit(X, marked, validation=tagged(500, 1)[:2])
    assert 0.3 <= model.annotation_.recall_ <= 0.7
    assert np.mean(model.predict(X) == (probabilities > 0.5)) > 0.9


def test_score_is_the_weighted_accuracy_of_the_known_entries():
    X, y, _ = tagged(100, known=0.5)
    model, weights = MultiLabelClassifier().fit(X, y), np.arange(100.0)
    right, known = (model.predict(X) == y).sum(axis=1), (~np.isnan(y)).sum(axis=1)
    assert model.score(X, y, weights) == pytest.approx(right @ weights / (known @ weights))


@pytest.mark.parametrize("loss", ["likelihood", "ramp", "additive"])
def test_costs_move_the_threshold_and_rejects_fall_between(loss):
    X, y, probabilities = tagged(1500)
    keen = MultiLabelClassifier(loss, class_weight={1: 4}).fit(X, y).predict(X)
    assert np.mean(keen == (probabilities > 0.2)) > 0.95
    decided = MultiLabelClassifier(loss, reject_cost=0.2).fit(X, y).predict(X)
    assert np.isnan(decided[np.abs(probabilities - 0.5) < 0.1]).mean() > 0.8
    assert np.mean(decided[probabilities > 0.97] == 1) > 0.95


def test_training_goes_on_with_further_labels():
    X, y, probabilities = tagged(1000)
    model = MultiLabelClassifier().partial_fit(X, y[:, :2])
    first = model.decision_function(X)
    model.partial_fit(X, np.c_[y[:, :2] * np.nan, y[:, 2:]])
    assert np.mean((model.decision_function(X)[:, :2] > 0) == (first > 0)) > 0.97
    assert np.mean(model.predict(X) == (probabilities > 0.5)) > 0.93
    with pytest.raises(ValueError, match="has 5 labels"):
        model.partial_fit(X, y[:, :2])


def test_labels_that_are_never_known_or_constant_are_fine():
    X, y, _ = tagged(50)
    y[:, 0], y[:, 1], y[:, 2] = np.nan, 0, 1
    probabilities = MultiLabelClassifier().fit(X, y).predict_proba(X)
    assert np.ptp(probabilities[:, 0]) == 0
    assert probabilities[:, 1].max() < 0.1 < 0.9 < probabilities[:, 2].min()


def test_threads_change_nothing_in_a_batch_solver():
    X, y, _ = tagged(300, known=0.5, n_labels=500)
    one, two = (MultiLabelClassifier(solver="lbfgs", alpha=0.1, n_jobs=n).fit(X, y) for n in (1, 2))
    assert np.array_equal(one.coef_, two.coef_)


def test_a_thousand_labels_need_no_table_of_examples_by_labels():
    n, rng = 6000, np.random.default_rng(0)
    y = sparse.csr_array((np.ones(n), rng.integers(1000, size=n), np.arange(n + 1)), (n, 1000))
    X = rng.normal(size=(n, 2))
    model = MultiLabelClassifier(annotation=Unmarked(0.5), alpha=0.01, max_iter=1, tol=0)
    tracemalloc.start()
    try:
        with pytest.warns(UserWarning, match="max_iter"):
            model.fit(X, y).score(X, y)
        assert model.predict(X).shape == (n, 1000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < n * 1000 / 2


def test_positives_alone_are_refused():
    with pytest.raises(ValueError, match="Unmarked"):
        MultiLabelClassifier().fit(np.eye(2), [[1, np.nan], [np.nan, 1]])
    MultiLabelClassifier().partial_fit(np.eye(2), [[1, np.nan], [np.nan, 1]])  # more may come


@pytest.mark.parametrize(
    ("y", "mask", "message"),
    [
        ([[0, 1], [1, -1]], None, "-1 in row 1, column 1.*missing_label"),
        ([[0, 0.5], [1, 1]], None, "0.5 in row 0, column 1"),
        ([[0, "yes"], [1, {1}]], None, "'yes' in row 0, column 1"),
        (sparse.csr_array([[0, 0], [0, 2]]), None, "2 in row 1, column 1"),
        ([[0, 1], [2, 1]], np.ones((2, 2)), "2 in row 1, column 0"),
        ([0, 1], None, "WeakLabelClassifier"),
        ([[0, 1], [1]], None, "one column per label"),
        ([[0, 1]], None, "X has 2 rows but y has 1"),
        (np.eye(2), np.ones((2, 3)), "mask has shape"),
        (np.eye(2), np.full((2, 2), np.nan), "mask must hold"),
        (np.eye(2), np.zeros((2, 2)), "no label anywhere"),
    ],
)
def test_bad_labels_are_explained(y, mask, message):
    with pytest.raises(ValueError, match=message):
        MultiLabelClassifier().fit(np.eye(2), y, mask=mask)
