"""Each loss's value and gradient in the score tables, on every vector path."""

import numpy as np
import pytest
from slow_chain import (
    DTYPES,
    additive_loss,
    enumerated,
    finite_differences,
    kernel_arguments,
    random_chain,
    recursed,
    structured_loss,
    tolerance,
)

from pslearn._core import passes
from pslearn._core.chain import ChainOracle, IndependentOracle
from pslearn._data.tables import Tables
from pslearn._losses import Ramp, evaluators, loss_named

pytestmark = pytest.mark.usefixtures("vector_path")

STRUCTURED = ["ramp", "smoothed ramp", "hinge", "likelihood"]
SURROGATES = ["softmax", "square", "additive hinge"]


def random_tables(rng, k):
    """Code 0 is missing, 1 to k are exact labels, then come two sets and two noisy labels."""
    sets = (rng.random((2, k)) < 0.5) | np.eye(k, dtype=bool)[rng.integers(k, size=2)]
    probabilities = np.vstack([np.eye(k), sets, rng.uniform(0.05, 1, (2, k))])
    virtual = probabilities / probabilities.sum(axis=1, keepdims=True)
    virtual[-1] = 1.5 * virtual[-1] - 0.5 / k
    task_cost = rng.uniform(0.5, 2, (k, k)) * (1 - np.eye(k))
    cost = virtual @ task_cost
    with np.errstate(divide="ignore"):
        evidence = np.log(probabilities / probabilities.max(axis=1, keepdims=True))
    rows = virtual, cost - cost.min(axis=1, keepdims=True), cost.min(axis=1), evidence
    return Tables(task_cost, *(np.insert(table, 0, 0, axis=0) for table in rows))


def random_codes(rng, n, k, kind):
    exact = rng.integers(1, k + 1, n)
    weak = rng.choice([0, 0, k + 1, k + 2, k + 3, k + 4], n)
    return (exact if kind == "full" else np.where(rng.random(n) < 0.3, exact, weak)).astype("i4")


def make_loss(name, tables):
    if name in SURROGATES:
        return loss_named("additive", name.split()[-1]).formula(tables)
    if name == "smoothed ramp":
        return Ramp().formula(tables, 0.5, 0.7)
    return loss_named(name).formula(tables)


def slow_loss(twin, name, tables, codes, unary, pairwise):
    cost, evidence = tables.cost[codes], tables.evidence[codes]
    plus, minus, tau = {
        "ramp": (cost, 0, 0),
        "smoothed ramp": (0.5 * cost, 0, 0.7),
        "hinge": (cost, evidence, 0),
        "likelihood": (0, evidence, 1),
    }[name]
    return structured_loss(twin, unary, pairwise, plus, minus, tau)


def evaluate(loss, oracle, sequences, pairwise, codes, sample_weight=None, frozen=None):
    """Values, and the gradients for unary and pairwise."""
    batch, examples, unary, rows = kernel_arguments(
        oracle, sequences, pairwise, codes, sample_weight
    )
    residual, gradient = np.full_like(unary, np.nan), np.zeros(rows.shape)
    norms = np.full(len(unary), np.nan, np.float32)
    (evaluator,) = evaluators(loss, [oracle])
    values = passes.evaluate(
        evaluator, batch, examples, unary, rows, residual, norms, gradient, frozen
    )
    residual[norms == 0] = 0
    np.testing.assert_allclose(norms, np.square(residual).sum(axis=1), rtol=1e-5, atol=1e-30)
    k = oracle.n_states
    assert not residual[:, k:].any() and not gradient[:, k:].any()
    return values, residual[:, :k], gradient[:, :k]


def assert_close(found, expected, dtype, slack=1.0):
    limit = slack * tolerance(dtype)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=limit, atol=limit)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["full", "weak"])
@pytest.mark.parametrize("name", STRUCTURED)
def test_structured_losses_match_their_definition(name, kind, dtype):
    rng = np.random.default_rng(0)
    cases = [(1, 1), (3, 1), (1, 3), (6, 2), (4, 3), (4, 4), (3, 9), (9, 16), (6, 45), (3, 133)]
    for n, k in cases:
        tables, codes = random_tables(rng, k), random_codes(rng, n, k, kind)
        unary, pairwise = random_chain(rng, n, k, dtype)
        found = evaluate(make_loss(name, tables), ChainOracle(k, dtype), [unary], pairwise, codes)
        twin = enumerated if k < 10 else recursed
        assert_close(found, slow_loss(twin, name, tables, codes, unary, pairwise), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["full", "weak"])
@pytest.mark.parametrize("name", STRUCTURED)
def test_forbidden_scores_give_the_right_loss_or_no_path(name, kind, dtype):
    rng = np.random.default_rng(1)
    refused = 0
    for trial in range(16):
        scale = 200 if trial % 4 == 0 else 1
        tables, codes = random_tables(rng, 3), random_codes(rng, 4, 3, kind)
        unary, pairwise = random_chain(rng, 4, 3, dtype, scale, forbid=0.25)
        arguments = make_loss(name, tables), ChainOracle(3, dtype), [unary], pairwise, codes
        if "ramp" not in name and recursed(unary + tables.evidence[codes], pairwise, 0)[0] < -1e9:
            refused += 1
            with pytest.raises(passes.NoPathError):
                evaluate(*arguments)
        else:
            expected = slow_loss(enumerated, name, tables, codes, unary, pairwise)
            assert_close(evaluate(*arguments), expected, dtype, slack=scale**0.5)
    assert "ramp" in name or 0 < refused < 16


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", SURROGATES)
def test_additive_losses_match_their_definition(name, dtype):
    rng = np.random.default_rng(2)
    for k in (1, 2, 3, 8, 9, 16, 45, 133):
        tables, codes = random_tables(rng, k), random_codes(rng, 12, k, "weak")
        unary, pairwise = random_chain(rng, 12, k, dtype, scale=3)
        loss, known = make_loss(name, tables), codes != 0
        found = evaluate(loss, ChainOracle(k, dtype), [unary], pairwise, codes)
        rows = unary[known], tables.cost[codes[known]], tables.virtual[codes[known]]
        assert_close(found[:1], [additive_loss(loss.surrogate, *rows)], dtype)
        assert not found[1][~known].any() and not found[2].any()
        exact = evaluate(loss, IndependentOracle(k, np.float64), [unary], pairwise, codes)
        assert_close(found[:2], exact[:2], dtype)


@pytest.mark.parametrize("oracle_type", [ChainOracle, IndependentOracle])
@pytest.mark.parametrize("name", STRUCTURED + SURROGATES)
def test_gradients_match_finite_differences(name, oracle_type):
    rng = np.random.default_rng(3)
    oracle, loss = oracle_type(3, np.float64), make_loss(name, random_tables(rng, 3))
    codes = np.concatenate([random_codes(rng, 3, 3, kind) for kind in ("weak", "full")])
    unary, pairwise = random_chain(rng, 6, 3, scale=0.2)
    pairwise = pairwise[: oracle.n_pairwise_rows]

    def run():
        return evaluate(loss, oracle, np.split(unary, 2), pairwise, codes, np.array([0.5, 2]))

    assert run()[1].any()
    for array, gradient in zip((unary, pairwise), run()[1:], strict=True):
        expected = finite_differences(lambda: run()[0].sum(), array)
        np.testing.assert_allclose(gradient, expected, atol=1e-7)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", STRUCTURED)
def test_independent_parts_are_a_chain_without_pairwise_scores(name, dtype):
    rng = np.random.default_rng(4)
    for k in (2, 9, 70):
        tables, codes = random_tables(rng, k), random_codes(rng, 6, k, "weak")
        unary, zeros = random_chain(rng, 6, k, dtype)[0], np.zeros((k + 2, k))
        found = evaluate(
            make_loss(name, tables), IndependentOracle(k, dtype), [unary], zeros, codes
        )
        assert_close(found[:2], slow_loss(recursed, name, tables, codes, unary, zeros)[:2], dtype)


@pytest.mark.parametrize("name", STRUCTURED + SURROGATES)
def test_a_batch_is_the_weighted_sum_of_its_examples(name):
    rng = np.random.default_rng(5)
    oracle, loss = ChainOracle(4, np.float64), make_loss(name, random_tables(rng, 4))
    pairwise, lengths = random_chain(rng, 0, 4)[1], [5, 0, 3, 4, 30, 1]
    weights = np.array([2, 1, 1, 0, 0.5, 3])
    sequences = [rng.normal(size=(n, 4)) for n in lengths]
    codes = [random_codes(rng, n, 4, "weak") for n in lengths]
    codes[2][:] = 0
    found = evaluate(loss, oracle, sequences, pairwise, np.concatenate(codes), weights)
    alone = [
        [weight * part for part in evaluate(loss, oracle, [unary], pairwise, own)]
        for unary, own, weight in zip(sequences, codes, weights, strict=True)
    ]
    values, residuals, gradients = zip(*alone, strict=True)
    assert_close(found, [np.concatenate(values), np.vstack(residuals), sum(gradients)], np.float64)
    assert not found[0][1:4].any() and not found[1][5:12].any()


@pytest.mark.parametrize("name", ["ramp", "hinge"])
def test_a_frozen_labelling_gives_a_bound_that_touches_at_the_argmax(name):
    rng = np.random.default_rng(6)
    tables, codes = random_tables(rng, 3), random_codes(rng, 6, 3, "weak")
    loss, oracle = make_loss(name, tables), ChainOracle(3, np.float64)
    unary, pairwise = random_chain(rng, 6, 3)
    subtracted = unary + (tables.evidence[codes] if name == "hinge" else 0)
    frozen = recursed(subtracted, pairwise, 0)[1].argmax(axis=1).astype(np.int32)
    excess = []
    for step in (0, 0.3, 1, 3):
        moved = [unary + step * rng.normal(size=unary.shape)]
        bound = evaluate(loss, oracle, moved, pairwise, codes, frozen=frozen)[0]
        excess.append((bound - evaluate(loss, oracle, moved, pairwise, codes)[0]).item())
    assert excess[0] == pytest.approx(0, abs=1e-12) and min(excess) > -1e-12 and max(excess) > 0.1


@pytest.mark.parametrize("name", STRUCTURED)
def test_a_small_loss_on_a_long_float32_chain_is_not_lost_in_the_totals(name):
    rng = np.random.default_rng(7)
    tables, (unary, pairwise) = random_tables(rng, 4), random_chain(rng, 50_000, 4, np.float32)
    unary = (unary + 10).astype(np.float32)
    codes = np.zeros(len(unary), np.int32)
    codes[[5, 20_000, 20_001, 49_999]] = 1, 2, 3, 4
    found, exact = (
        evaluate(make_loss(name, tables), ChainOracle(4, dtype), [unary], pairwise, codes)
        for dtype in DTYPES
    )
    assert exact[0] > 0.1
    assert_close(found, exact, np.float32, slack=10)
