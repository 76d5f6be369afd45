"""The compiled risks, their majorisers and their stochastic epochs."""

import numpy as np
import pytest
from scipy.optimize import minimize

from pslearn._data.packed import Packed, offsets_of
from pslearn._data.rows import Rows
from pslearn._losses import Additive, Hinge, Likelihood, Ramp, loss_named
from pslearn._predictors import CompiledPredictor
from pslearn._training import Problem
from pslearn.annotation._codebook import Codebook
from pslearn.solvers import ElasticNet
from pslearn.solvers._sgd import sgd
from pslearn.structures._chain import CompiledChain

LOSSES = {
    "ramp": Ramp().formula,
    "smoothed ramp": lambda tables: Ramp().formula(tables, 2, 0.5),
    "hinge": Hinge().formula,
    "likelihood": Likelihood().formula,
    "softmax": Additive().formula,
    "square": lambda tables: loss_named("additive", "square").formula(tables),
    "additive hinge": lambda tables: loss_named("additive", "hinge").formula(tables),
}


def problem(n=40, labels=(0, 1, 2, None, frozenset({0, 2})), n_threads=1, n_sparse=30):
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 7, n)
    n_parts = lengths.sum()
    indptr = offsets_of(rng.integers(0, 5, n_parts))
    rows = Rows(
        indptr,
        rng.integers(n_sparse, size=indptr[-1]).astype(np.int32),
        rng.normal(size=indptr[-1]).astype(np.float32),
        rng.normal(size=(n_parts, 2)).astype(np.float32),
        n_sparse,
    )
    book = Codebook()
    codes = book.encode([labels[k] for k in rng.integers(len(labels), size=n_parts)])
    data = Packed(rows, offsets_of(lengths), codes, rng.uniform(0.5, 2, n))
    return Problem.of(
        CompiledPredictor(CompiledChain(3), 2 + n_sparse), data, book.tables(), n_threads
    )


def random_weights(predictor, seed):
    w = np.zeros(predictor.shape)
    w[:, :3] = np.random.default_rng(seed).normal(size=(len(w), 3))
    return w.ravel()


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_equal_finite_differences(loss, vector_path):
    task = problem()
    risk, w = task.risk(LOSSES[loss](task.tables)), random_weights(task.predictor, 1)
    gradient = risk.value_and_grad(w)[1]
    for seed in (2, 3):
        step = 1e-7 * random_weights(task.predictor, seed)
        change = (risk.value_and_grad(w + step)[0] - risk.value_and_grad(w - step)[0]) / 2
        assert change == pytest.approx(gradient @ step, rel=1e-5)


@pytest.mark.parametrize("loss", ["ramp", "smoothed ramp", "hinge", "likelihood"])
def test_a_majoriser_touches_the_risk_and_lies_above_it(loss):
    task = problem()
    risk, w = task.risk(LOSSES[loss](task.tables)), random_weights(task.predictor, 1)
    assert not risk.convex
    above = risk.majorize(w)
    assert above.value_and_grad(w)[0] == pytest.approx(risk.value_and_grad(w)[0])
    for seed in range(2, 8):
        other = random_weights(task.predictor, seed)
        assert above.value_and_grad(other)[0] > risk.value_and_grad(other)[0]


@pytest.mark.parametrize("loss", ["ramp", "likelihood", "softmax"])
@pytest.mark.parametrize("wave_entries", [1, 1 << 13, 1 << 30])
def test_a_batch_pass_is_the_same_for_any_number_of_threads(loss, wave_entries, monkeypatch):
    monkeypatch.setattr("pslearn._predictors.compiled._TABLE_ENTRIES", 1 << 10)
    monkeypatch.setattr("pslearn._predictors.compiled._WAVE_ENTRIES", wave_entries)
    results = []
    for n_threads in (1, 2, 6):
        task = problem(9000, n_threads=n_threads)
        w = random_weights(task.predictor, 1)
        results.append(task.risk(LOSSES[loss](task.tables)).value_and_grad(w))
    for value, gradient in results[1:]:
        assert value == results[0][0]
        np.testing.assert_array_equal(gradient, results[0][1])


@pytest.mark.parametrize("alpha", [1e-3, 0.1, 10])
@pytest.mark.parametrize("loss", ["likelihood", "softmax", "square"])
def test_sgd_reaches_the_optimum_that_scipy_finds(loss, alpha, vector_path):
    task = problem(100, labels=(0, 1, 2))
    risk = task.risk(LOSSES[loss](task.tables))

    def objective(w):
        value, gradient = risk.value_and_grad(w)
        return value + alpha / 2 * w @ w, gradient + alpha * w

    best = minimize(objective, np.zeros(task.predictor.n_weights), jac=True, method="L-BFGS-B").fun
    result = sgd(
        risk,
        ElasticNet(alpha),
        risk.sgd_state(None),
        rng=np.random.default_rng(0),
        tol=0,
        max_iter=100,
    )
    assert objective(result.weights.astype(np.float64))[0] == pytest.approx(best, rel=2e-3)


def test_the_lazy_average_is_the_weighted_mean_of_the_iterates():
    task = problem(12, labels=(0, 1, 2))
    loss, rng = Likelihood().formula(task.tables), np.random.default_rng(0)
    descent = task.risk(loss).sgd_state(None)
    descent.update_sum = np.zeros_like(descent.weights)
    iterates = []
    for position in range(task.n_examples):
        task.split(np.array([position]))[1].risk(loss).epoch(
            descent, ElasticNet(1e-9), rng, lambda: False
        )
        iterates.append(descent.weights.flatten())
    expected = np.average(iterates, axis=0, weights=np.arange(1, len(iterates) + 1))
    np.testing.assert_allclose(descent.average(), expected, atol=1e-5)


def test_a_sample_is_the_same_problem_with_fewer_features():
    task = problem(n_sparse=500)
    positions = np.arange(0, task.n_examples, 3)
    sample, view = task.sample(positions), task.split(positions)[1]
    assert sample.predictor.n_weights < task.predictor.n_weights / 2
    loss = Likelihood().formula(task.tables)
    (value, gradient), (expected, whole) = (
        p.risk(loss).value_and_grad(np.zeros(p.predictor.n_weights)) for p in (sample, view)
    )
    assert value == pytest.approx(expected)
    np.testing.assert_allclose(gradient[gradient != 0], whole[whole != 0])
