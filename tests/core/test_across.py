"""The kernels with many small problems to a vector, against those that take one at a time."""

from dataclasses import replace

import numpy as np
import pytest

from pslearn._core import across, passes
from pslearn._core.chain import ChainOracle, IndependentOracle
from pslearn._core.multilabel import MultiLabelEvaluator
from pslearn._data import LabelTable, Packed, Rows, Tables, offsets_of, padded
from pslearn._losses import Additive, Hinge, Likelihood, Ramp, evaluators
from pslearn._predictors import CompiledPredictor
from pslearn._training import Problem
from pslearn.solvers import ElasticNet
from pslearn.structures import CompiledIndependent, MultiLabel


def random_chains(rng, dtype):
    k, lengths = (
        rng.integers(2, 14),
        rng.integers(0, rng.choice([3, 12, 40]), rng.choice([70, 400])),
    )
    unary, pairwise = rng.normal(0, 2, (lengths.sum(), k)), rng.normal(0, 2, (k + 2, k))
    if rng.random() < 0.5:  # ties
        unary, pairwise = unary.round(), pairwise.round()
    for table in unary, pairwise:
        table[:, :-1][rng.random((len(table), k - 1)) < rng.choice([0, 0.3])] = -np.inf
    return unary.astype(dtype), offsets_of(lengths), padded(pairwise, dtype), k


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_chains_side_by_side_get_the_labels_that_they_get_alone(dtype, vector_path):
    rng, n_taken = np.random.default_rng(0), 0
    for _ in range(150):
        unary, offsets, pairwise, k = random_chains(rng, dtype)
        table, examples = padded(unary, dtype, -np.inf), np.arange(len(offsets) - 1)
        alone = passes.decode(
            ChainOracle(k, dtype), passes.Batch(offsets), examples, table, pairwise
        )
        for scores in unary, table:
            if (found := across.viterbi(scores, offsets, pairwise, k)) is not None:
                np.testing.assert_array_equal(found, alone)
                n_taken += 1
    assert n_taken > 100 or vector_path in ("plain", "baseline")


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_chains_with_a_fault_are_left_to_the_oracle(fault, vector_path):
    rng = np.random.default_rng(0)
    for _ in range(50):
        unary, offsets, pairwise, k = random_chains(rng, np.float32)
        unary[rng.integers(len(unary)), slice(None) if fault < 0 else rng.integers(k)] = fault
        assert across.viterbi(unary, offsets, pairwise, k) is None


FORMULAS = [
    Likelihood().formula,
    Hinge().formula,
    Additive().formula,
    Ramp().formula,
    lambda tables: Ramp().formula(tables, 2.0, 0.3),
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(("dtype", "tol"), [(np.float32, 2e-5), (np.float64, 1e-11)])
def test_labels_side_by_side_have_the_loss_of_their_parts(formula, dtype, tol, vector_path):
    rng = np.random.default_rng(0)
    virtual = np.array([[0, 0], [1, 0], [0, 1], [1.4, -0.4]])
    evidence = np.array([[0, 0], [0, -np.inf], [-np.inf, 0], [0, -0.7]])
    cost = np.array([[0, 1], [3, 0]], float)
    loss = formula(Tables(cost, virtual, virtual, virtual[:, 0], evidence).with_task_cost(cost))
    for n_labels, default in zip([1, 7, 16, 33, 70, 24], [0, 1, 3, 0, 2, 3], strict=True):
        codes = np.where(
            rng.random((9, n_labels)) < 0.5, default, rng.integers(4, size=(9, n_labels))
        )
        rows, labels = np.nonzero(codes != default)
        entries = labels.astype(np.int32), codes[rows, labels].astype(np.int32)
        y = LabelTable(np.searchsorted(rows, np.arange(10)), *entries, default, n_labels)
        data = Packed(
            Rows.from_dense(np.empty((9, 0))), np.arange(10), np.ones(9, np.int32), rng.random(9), y
        )
        prior = rng.normal(size=n_labels)
        unary = padded(rng.normal(size=codes.shape) * rng.choice([1, 30], (9, 1)), dtype, -np.inf)
        (inner,) = evaluators(loss, [IndependentOracle(2, dtype)])
        general = MultiLabelEvaluator(inner, prior, y.indptr, y.labels, y.codes, default)
        (quick,) = MultiLabel(n_labels, tuple(prior)).evaluators(data, loss, dtype, 1)
        assert isinstance(quick, across.BinaryEvaluator)
        found = []
        for evaluator in general, quick:
            residual, norms, none = np.zeros_like(unary), np.empty(9, np.float32), unary[:0]
            arguments = (
                data.batch,
                data.everything,
                unary,
                none,
                residual,
                norms,
                none.astype(float),
            )
            found.append((passes.evaluate(evaluator, *arguments), residual, norms))
        for expected, result, slack in zip(*found, [100 * tol, tol, 1e-4], strict=True):
            np.testing.assert_allclose(result, expected, slack, slack)


@pytest.mark.parametrize("l1", [0, 0.01])
def test_a_step_on_one_wide_part_is_the_step_on_any_example(l1, vector_path):
    rng, n, k = np.random.default_rng(0), 40, 70
    indices, values = rng.integers(6, size=5 * n, dtype=np.int32), rng.random(5 * n, np.float32)
    rows = Rows(5 * np.arange(n + 1), indices, values, rng.random((n, 2), np.float32), 6)
    alone = Packed(rows, np.arange(n + 1), rng.integers(1, k + 1, n, np.int32), rng.random(n))
    # A second part without a label changes nothing, but takes the general path.
    codes = np.column_stack([alone.codes, 0 * alone.codes]).ravel()
    pairs = replace(
        alone, rows=rows.take(np.arange(n).repeat(2)), offsets=2 * alone.offsets, codes=codes
    )
    found = []
    for data in alone, pairs:
        predictor = CompiledPredictor(CompiledIndependent(k), 8)
        problem = Problem.of(predictor, data, Tables.exact(1 - np.eye(k)))
        risk = problem.risk(Additive().formula(problem.tables))
        state = risk.sgd_state(None)
        state.update_sum = np.zeros_like(state.weights)
        risk.epoch(state, ElasticNet(1e-9, l1), np.random.default_rng(0), lambda: False)
        found.append(state.average())
    assert np.abs(found[0]).max() > 0.1
    np.testing.assert_allclose(*found, atol=1e-4)
