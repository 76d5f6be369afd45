from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from pslearn._data import Packed, Rows, offsets_of
from pslearn._losses import loss_named
from pslearn._predictors import CompiledPredictor
from pslearn._scorers import Hidden, Reweighted, hidden_inputs
from pslearn._training import Problem
from pslearn.annotation import Codebook, Noisy
from pslearn.solvers import ElasticNet
from pslearn.structures import CompiledChain

N_STATES = 3
LOSSES = [
    ("likelihood", "softmax"),
    ("additive", "softmax"),
    ("additive", "square"),
    ("additive", "hinge"),
    ("hinge", "softmax"),
    ("ramp", "softmax"),
]


def problem_of(n_dense, n_sparse, lengths=(3, 1, 150, 4), n_units=11, scorer=None):
    """One example is longer than the kernel's block."""
    rng, n = np.random.default_rng(0), sum(lengths)
    named = sparse.csr_array(rng.normal(size=(n, n_sparse)) * (rng.random((n, n_sparse)) < 0.3))
    dense = rng.normal(1, 2, (n, n_dense)).astype(np.float32)
    indptr, indices = named.indptr.astype(np.int64), named.indices.astype(np.int32)
    rows = Rows(indptr, indices, named.data.astype(np.float32), dense, n_sparse)
    book = Codebook(None, Noisy(0.2))
    labels = [0, 1, 2] + [
        None if rng.random() < 0.3 else int(rng.integers(3)) for _ in range(n - 3)
    ]
    codes = book.encode(labels, None, "row")
    data = Packed(rows, offsets_of(np.array(lengths)), codes, rng.uniform(0.5, 2, len(lengths)))
    scorer = scorer or Hidden.for_features(n_units, [rows], 0)
    predictor = CompiledPredictor(CompiledChain(N_STATES), n_dense + n_sparse, scorer=scorer)
    return Problem.of(predictor, data, book.tables(np.bincount(codes))), data


def random_weights(predictor, size=0.3):
    rng, w = np.random.default_rng(1), np.zeros(predictor.shape)
    w[: predictor.n_state_rows, :N_STATES] = rng.normal(0, size, (predictor.n_state_rows, N_STATES))
    inner = predictor.scorer.inner_weights(predictor.split(w)[1])
    inner[:] = rng.normal(0, size, inner.shape)
    return w.ravel()


@pytest.fixture(autouse=True)
def few_slots(monkeypatch):
    monkeypatch.setattr(hidden_inputs, "MOST_SLOTS", 4)
    monkeypatch.setattr(hidden_inputs, "_MOST_COMMON", 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_dense", "n_sparse"), [(5, 0), (0, 6), (3, 6)])
def test_scores_are_those_of_the_network(n_dense, n_sparse, dtype, vector_path):
    problem, data = problem_of(n_dense, n_sparse)
    predictor, rows = problem.predictor, data.rows
    scorer, w = predictor.scorer, random_weights(predictor)
    weights, first = predictor.split(w)[1], 1 + n_dense + n_sparse
    named = sparse.csr_array((rows.values, rows.indices, rows.indptr), (len(rows), n_sparse))
    named, ones = named.toarray(), np.ones((len(rows), 1))
    fed = np.argsort(scorer.slots)[(scorer.slots < 0).sum() :]
    inputs, n_common = np.hstack([ones, rows.dense, named[:, fed]]), min(n_sparse, 2)
    standard = inputs[:, 1 : 1 + n_dense + n_common]
    standard[:] = (standard - scorer.centre) * scorer.scale
    np.testing.assert_allclose(standard.mean(axis=0), 0, atol=1e-5)
    units = np.maximum(inputs @ scorer.inner_weights(weights), 0)
    plain = np.hstack([ones, rows.dense, named]) @ weights[:first] + units @ weights[first:][:11]
    assert len(fed) == min(n_sparse, 4) and 0.2 < (units > 0).mean() < 0.8
    found = predictor.scores(data, w.astype(dtype))
    np.testing.assert_allclose(found, plain[:, :N_STATES], atol=2e-5)


@pytest.mark.parametrize("names", LOSSES)
@pytest.mark.parametrize("kind", ["hidden", "reweighted"])
def test_gradients_agree_with_finite_differences(kind, names):
    problem, _ = problem_of(3, 6) if kind == "hidden" else problem_of(3, 0, scorer=Reweighted())
    risk = problem.risk(loss_named(*names).formula(problem.tables))
    w = random_weights(problem.predictor)
    gradient, differences = risk.value_and_grad(w)[1], np.zeros_like(w)
    for j in np.flatnonzero(w):
        step = 1e-7 * (np.arange(len(w)) == j)
        differences[j] = (
            risk.value_and_grad(w + step)[0] - risk.value_and_grad(w - step)[0]
        ) / 2e-7
    assert np.abs(gradient).max() > 0.1
    np.testing.assert_allclose(gradient, differences, atol=2e-5)


@pytest.mark.parametrize("names", [LOSSES[0], LOSSES[2], LOSSES[4]])
@pytest.mark.parametrize("length", [90, 150], ids=["one block", "two"])
def test_a_step_moves_every_row_against_its_gradient(names, length, vector_path):
    problem, data = problem_of(3, 6, lengths=(length,))
    predictor, formula = problem.predictor, loss_named(*names).formula(problem.tables)
    risk, w = problem.risk(formula), random_weights(predictor).astype(np.float32)
    value, gradient = risk.value_and_grad(w)
    state = risk.sgd_state(w)
    stepper = risk.loss.step_rule.stepper(state, ElasticNet(1e-12), risk.loss)
    data = replace(data, sample_weight=None)
    (total,) = stepper.run(data, [data.everything], 0.0)
    stepper.finish()
    assert total == pytest.approx(value, rel=1e-4)

    def rows_of(flat):
        inner = predictor.scorer.inner_weights(predictor.split(flat)[1])
        return [*flat.reshape(predictor.shape)[: predictor.n_state_rows], *inner]

    for moved, slope in zip(rows_of(state.weights.ravel() - w), rows_of(gradient), strict=True):
        if np.abs(slope).max() < 1e-4:
            assert np.abs(moved).max() < 1e-5
        else:
            assert moved @ slope < -0.999 * np.linalg.norm(moved) * np.linalg.norm(slope)


@pytest.mark.parametrize("kind", ["hidden", "reweighted"])
def test_steps_come_near_the_minimum_that_scipy_finds(kind):
    from scipy.optimize import minimize

    scorer = None if kind == "hidden" else Reweighted()
    problem, _ = problem_of(3, 2 * (kind == "hidden"), (4,) * 40, 4, scorer)
    risk, penalty = problem.risk(loss_named(*LOSSES[0]).formula(problem.tables)), ElasticNet(0.05)
    state, rng = risk.sgd_state(None), np.random.default_rng(0)

    def objective(w):
        value, gradient = risk.value_and_grad(w)
        return value + penalty.value(w), gradient + penalty.alpha * w

    begun = objective(state.weights.ravel().astype(float))[0]
    state.update_sum = np.zeros_like(state.weights)
    for _ in range(150):
        risk.epoch(state, penalty, rng, lambda: False)
    w = state.average().astype(float)
    least = minimize(objective, w, jac=True, method="L-BFGS-B").fun
    assert objective(w)[0] - least < 0.1 * (begun - least)


def test_the_commonest_features_get_the_slots_and_keep_them():
    slots = hidden_inputs.grown_slots(np.empty(0, np.int32), np.array([1, 0, 9]))
    assert slots.tolist() == [1, -1, 0]
    grown = hidden_inputs.grown_slots(slots, np.array([0, 2, 0, 1, 5]))
    assert grown.tolist() == [1, 3, 0, -1, 2]
