"""The compiled passes and the NumPy risk share no arithmetic, so each checks the other."""

from dataclasses import replace

import numpy as np
import pytest
from slow_structures import BUILT_IN, Ring, built_in

from pslearn._losses import Additive, Hinge, Likelihood, Ramp, loss_named
from pslearn._predictors import CompiledPredictor, Inputs, PythonPredictor, UserStructure
from pslearn._training import Problem
from pslearn.annotation import Noisy
from pslearn.annotation._codebook import Codebook
from pslearn.structures import PythonOracle

LOSSES = {
    "ramp": lambda tables: Ramp().formula(tables, 1.7),
    "smoothed ramp": lambda tables: Ramp().formula(tables, 1.7, 0.6),
    "hinge": Hinge().formula,
    "likelihood": Likelihood().formula,
    "softmax": Additive().formula,
    "square": lambda tables: loss_named("additive", "square").formula(tables),
    "additive hinge": lambda tables: loss_named("additive", "hinge").formula(tables),
}


def labelled(rng, lengths, annotation=None):
    said = [0, 1, 2, None] if annotation else [0, 1, 2, None, {0, 1}]
    y = [[0, *(said[i] for i in rng.integers(len(said), size=n - 1))] for n in lengths]
    book = Codebook(annotation=annotation, classes=3)
    codes = book.encode(y, lengths)
    tables = book.tables(np.bincount(codes), cost=rng.uniform(0.5, 2, (3, 3)) * (1 - np.eye(3)))
    return codes, tables


def twins(name, rng, annotation=None):
    structure, X = built_in(name, rng)
    data, weights = structure._pack(X), rng.uniform(0.5, 2, len(X))
    stacked, tables = labelled(rng, data.lengths, annotation)
    data = replace(data, codes=stacked, sample_weight=weights)
    inputs = Inputs(X, [np.ones((n, 3), bool) for n in data.lengths])
    return (
        structure,
        Problem.of(CompiledPredictor(structure._compiled, structure.n_features), data, tables),
        Problem.of(
            PythonPredictor(PythonOracle(structure, 3)), replace(data, geometry=inputs), tables
        ),
    )


def random_weights(structure, rng):
    w = rng.normal(size=structure.n_weights)
    w[structure.nonnegative] = np.abs(w[structure.nonnegative])
    return w


@pytest.mark.parametrize("annotation", [None, Noisy(0.2)])
@pytest.mark.parametrize("name", BUILT_IN)
def test_compiled_risks_and_their_majorisers_equal_the_numpy_ones(name, annotation):
    rng = np.random.default_rng(0)
    structure, compiled, plain = twins(name, rng, annotation)
    for loss in (make(plain.tables) for make in LOSSES.values()):
        if loss.plus.tau > 0 and not structure.has_marginals:
            continue
        at, w = random_weights(structure, rng), random_weights(structure, rng)
        fast, slow = compiled.risk(loss), plain.risk(loss)
        assert (fast.exact, fast.convex) == (slow.exact, slow.convex)
        for a, b in [
            (fast, slow),
            (fast.majorize(structure._padded(at).ravel()), slow.majorize(at)),
        ]:
            (value, gradient), expected = (
                a.value_and_grad(structure._padded(w).ravel()),
                b.value_and_grad(w),
            )
            assert value == pytest.approx(expected[0], abs=1e-8), loss
            np.testing.assert_allclose(structure._unpadded(gradient), expected[1], atol=1e-8)


@pytest.mark.parametrize("name", ["Chain", "Tree"])
def test_both_problems_judge_weights_alike(name):
    rng = np.random.default_rng(1)
    structure, compiled, plain = twins(name, rng)
    w = random_weights(structure, rng)
    np.testing.assert_allclose(compiled.errors(structure._padded(w).ravel()), plain.errors(w))
    assert compiled.log_losses(structure._padded(w).ravel(), 1.3) == pytest.approx(
        plain.log_losses(w, 1.3)
    )


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_match_finite_differences_where_parts_differ_in_states(loss):
    rng = np.random.default_rng(2)
    X, ring = [rng.normal(size=(4, 2)) for _ in range(4)], Ring(n_states=4, ragged=True)
    book = Codebook(classes=4)
    codes = book.encode([[0, 3, None, {1, 3}], [2, None, {0, 3}, 1]] * 2, [4] * 4)
    given = UserStructure(ring)
    data = replace(given.pack(X), codes=codes)
    problem = Problem.of(given.predictor, data, book.tables())
    risk, w = problem.risk(LOSSES[loss](problem.tables)), random_weights(ring, rng)
    steps = 1e-6 * np.eye(len(w))
    slopes = [(risk.value_and_grad(w + h)[0] - risk.value_and_grad(w - h)[0]) / 2e-6 for h in steps]
    gradient = risk.value_and_grad(w)[1]
    assert np.abs(gradient).max() > 0.01
    np.testing.assert_allclose(gradient, slopes, atol=1e-6)
