"""Planes for each example: their bounds against enumeration, and against planes for the mean."""

from itertools import product

import numpy as np
import pytest
from large_examples import problem_of, text
from small_risks import MeanOfMaxima, Ramp, objective, slack_minimum

from pslearn import GraphLabeler, SequenceTagger, WeakLabelClassifier
from pslearn._losses import Hinge
from pslearn._losses import Ramp as RampLoss
from pslearn._training import example_planes
from pslearn.solvers import Monitor, bmrm, cccp

N, LENGTH, K = 10, 3, 3
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, LENGTH, 2)).astype(np.float32)
Y = (X[..., 0] + _rng.normal(size=(N, LENGTH))).clip(-1, 1).round().astype(int) + 1
PATHS = np.array(list(product(range(K), repeat=LENGTH)))


@pytest.fixture
def always(monkeypatch):
    """Data of a test's size would get planes for the mean."""
    monkeypatch.setattr(example_planes, "_FEWEST_SPARSE_WEIGHTS", 0)
    monkeypatch.setattr(example_planes, "_FEWEST_EXAMPLES", 0)


def joint(x, path):
    states = np.eye(K)[path]
    blocks = states[:-1].T @ states[1:], states[[0, -1]], states.sum(axis=0), x.T @ states
    return np.concatenate([block.ravel() for block in blocks])


def small_problem(known, weights=None):
    """The compiled problem, and the same hinge with every labelling written out."""
    problem = problem_of(SequenceTagger(), list(X), np.where(known, Y, None).tolist(), weights)
    rows = problem.backend.data.rows.dense.reshape(X.shape)
    slopes = [[joint(x, t) - joint(x, y) for t in PATHS] for x, y in zip(rows, Y, strict=True)]
    costs = ((Y[:, None] != PATHS) & known[:, None]).sum(axis=2)
    scale = np.ones(N) if weights is None else weights / weights.mean()
    return problem, MeanOfMaxima(np.array(slopes) * scale[:, None, None], costs * scale[:, None])


def unpadded(problem, w):
    return w.reshape(problem.predictor.shape)[:, :K].ravel()


@pytest.mark.parametrize("weights", [None, np.linspace(0.2, 3, N)], ids=["plain", "weighted"])
@pytest.mark.parametrize(("alpha", "most"), [(1, 128), (0.01, 128), (0.3, 4)])
def test_every_bound_brackets_the_minimum_that_slsqp_finds(
    alpha, most, weights, always, monkeypatch
):
    monkeypatch.setattr(example_planes, "_MOST_PLANES", most)
    problem, slow = small_problem(np.ones(Y.shape, bool), weights)
    risk, monitor = problem.risk(Hinge().formula(problem.tables)), Monitor()
    assert risk.example_planes(alpha, 2**20) is not None
    result = bmrm(risk, alpha, tol=1e-7, max_iter=2000, monitor=monitor, warn=False)
    minimum = slack_minimum(slow, alpha)
    assert result.objective == pytest.approx(minimum, rel=1e-6 if most > 4 else 0.02)
    assert result.objective == pytest.approx(
        objective(slow, alpha, unpadded(problem, result.weights))
    )
    assert max(r["objective"] - r["gap"] for r in monitor.history) <= minimum + 1e-9


@pytest.mark.parametrize("stop_at", [1, 12, 25, 1000])
def test_cccp_never_rises_and_bounds_its_last_step(stop_at, always):
    known = np.random.default_rng(1).random(Y.shape) < 0.7
    known[:, 0] = True
    problem, slow = small_problem(known)
    risk, monitor = problem.risk(RampLoss().formula(problem.tables)), Monitor()
    start = np.zeros(problem.predictor.shape)
    start[:, :K] = np.random.default_rng(2).normal(size=(len(start), K))
    result = cccp(
        risk, 0.05, start.ravel(), tol=1e-6, max_iter=stop_at, monitor=monitor, warn=False
    )
    w = unpadded(problem, result.weights)
    assert np.diff([np.inf, *(record["objective"] for record in monitor.history)]).max() <= 1e-12
    assert result.objective == pytest.approx(objective(Ramp(slow), 0.05, w))
    minimum = slack_minimum(Ramp(slow).majorize(w), 0.05)
    assert result.objective - result.gap <= minimum + 1e-9
    assert result.converged == (stop_at == 1000)


def other_structures():
    rng = np.random.default_rng(0)
    labels = rng.integers(8, size=(12, 4))  # as many states as a row has columns
    rows = np.eye(8)[labels] + 0.5 * rng.normal(size=(12, 4, 8))
    named = [[{f"f{j}": v for j, v in enumerate(row) if v > 0.3} for row in x] for x in rows]
    star = np.array([[0, 1], [0, 2], [0, 3]])
    return {
        "valued features": (SequenceTagger, {}, named, labels.tolist()),
        "durations": (SequenceTagger, {"durations": True}, named, labels.tolist()),
        "trees": (GraphLabeler, {}, [(x, star) for x in rows], labels.tolist()),
        "rows": (WeakLabelClassifier, {}, rows.reshape(-1, 8), labels.ravel()),
    }


@pytest.mark.parametrize("name", other_structures())
def test_both_kinds_of_plane_bracket_one_minimum(name, request):
    kind, extra, *data = other_structures()[name]
    estimator = kind("hinge", solver="bmrm", alpha=0.3, tol=1e-4, **extra)
    mean = estimator.fit(*data).history_[-1]
    request.getfixturevalue("always")
    own = estimator.fit(*data).history_[-1]
    assert own["objective"] != mean["objective"]
    bounds = [record["objective"] - record["gap"] for record in (own, mean)]
    assert max(bounds) <= min(own["objective"], mean["objective"])


def test_sparse_text_needs_far_fewer_passes_than_with_planes_for_the_mean():
    problem = problem_of(SequenceTagger(), *text(1500, keep=1))
    risk = problem.risk(Hinge().formula(problem.tables))
    own = bmrm(risk, 0.02, tol=0.01)
    mean = bmrm(risk, 0.02, tol=0.01, max_bytes=200_000, max_iter=3 * own.n_iter, warn=False)
    assert own.converged
    assert not mean.converged


@pytest.mark.parametrize("alpha", [1e-18, 1e6])
def test_no_false_bound_at_an_extreme_alpha(alpha, always):
    problem, slow = small_problem(np.ones(Y.shape, bool))
    result = bmrm(problem.risk(Hinge().formula(problem.tables)), alpha, max_iter=100, warn=False)
    assert result.objective - result.gap <= slack_minimum(slow, alpha) + 1e-9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("loss", "keep"), [("hinge", 1), ("ramp", 0.5)])
def test_the_result_depends_on_neither_threads_nor_a_checkpoint(loss, keep, tmp_path):
    X, y = text(10_000, keep)
    settings = {"solver": "bmrm", "alpha": 0.003, "max_iter": 14, "hash_size": 9000}
    fits = [
        SequenceTagger(loss, **settings).fit(X, y),
        SequenceTagger(loss, n_jobs=3, **settings).fit(X, y),
        *(SequenceTagger(loss, **settings).fit(X, y, checkpoint=tmp_path) for _ in range(2)),
    ]
    assert len({tagger.coef_.tobytes() for tagger in fits}) == 1
