"""The chain and independent oracles, on every vector path and in both float widths."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from slow_chain import (
    DTYPES,
    enumerated,
    kernel_arguments,
    path_scores,
    random_chain,
    recursed,
    tolerance,
)

from pslearn._core import passes
from pslearn._core.chain import ChainOracle, IndependentOracle
from pslearn._core.evaluator import Evaluator

pytestmark = [pytest.mark.usefixtures("vector_path"), pytest.mark.parametrize("dtype", DTYPES)]

SMALL = [(1, 1), (5, 1), (1, 4), (2, 2), (8, 2), (5, 3), (4, 5), (3, 8), (3, 9), (2, 17), (2, 131)]
# Both sides of each multiple of 8 take every width of block, and rows of several blocks.
WIDTHS = [*range(1, 10), *(k + d for k in range(16, 137, 8) for d in (0, 1)), 260]


def decode(oracle, sequences, pairwise):
    return passes.decode(oracle, *kernel_arguments(oracle, sequences, pairwise))


def marginalize(oracle, sequences, pairwise, tau=1.0):
    batch, examples, unary, rows = kernel_arguments(oracle, sequences, pairwise)
    out = np.full_like(unary, np.nan)
    values = passes.marginalize(oracle, batch, examples, unary, rows, tau, out)
    assert not out[:, oracle.n_states :].any()
    return values, out[:, : oracle.n_states]


def expected_counts(oracle, unary, pairwise, tau):
    """The pairwise gradient of F, which only a loss asks for."""
    codes = np.ones(len(unary), np.int32)
    batch, examples, scores, rows = kernel_arguments(oracle, [unary], pairwise, codes)
    counts, norms = np.zeros(rows.shape), np.empty(len(unary), np.float32)
    loss = Evaluator(oracle, (None, tau))
    passes.evaluate(loss, batch, examples, scores, rows, np.empty_like(scores), norms, counts)
    assert not counts[:, oracle.n_states :].any()
    return counts[:, : oracle.n_states]


def assert_posterior(twin, unary, pairwise, tau, dtype, slack=1.0):
    oracle = ChainOracle(unary.shape[1], dtype)
    (value,), marginals = marginalize(oracle, [unary], pairwise, tau)
    expected = twin(unary, pairwise, tau)
    found = value, marginals, expected_counts(oracle, unary, pairwise, tau)
    limit = slack * tolerance(dtype)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=limit, atol=limit)
    assert not marginals[np.isneginf(unary)].any()
    assert not found[2][np.isneginf(pairwise)].any()


@pytest.mark.parametrize("forbid", [0, 0.3, 0.9])
def test_viterbi_finds_the_best_of_all_labellings(dtype, forbid):
    rng = np.random.default_rng(0)
    for n, k in SMALL:
        unary, pairwise = random_chain(rng, n, k, dtype, forbid=forbid)
        labels = decode(ChainOracle(k, dtype), [unary], pairwise)
        assert labels.tolist() == enumerated(unary, pairwise, 0)[1].argmax(axis=1).tolist()


@pytest.mark.parametrize("forbid", [0, 0.3, 0.9])
@pytest.mark.parametrize("tau", [1, 0.3, 4])
def test_marginals_sum_over_all_labellings(dtype, forbid, tau):
    rng = np.random.default_rng(1)
    for n, k in SMALL:
        assert_posterior(enumerated, *random_chain(rng, n, k, dtype, forbid=forbid), tau, dtype)


def test_every_row_width_agrees_with_the_textbook_recursions(dtype):
    rng = np.random.default_rng(2)
    for k in WIDTHS:
        unary, pairwise = random_chain(rng, 5, k, dtype, forbid=0.2 * (k % 2))
        labels = decode(ChainOracle(k, dtype), [unary], pairwise)
        assert labels.tolist() == recursed(unary, pairwise, 0)[1].argmax(axis=1).tolist()
        assert_posterior(recursed, unary, pairwise, 1, dtype)


def test_ties_go_to_the_lowest_label_from_the_end(dtype):
    rng = np.random.default_rng(3)
    for n, k in SMALL:
        unary, pairwise = (rng.integers(2, size=(rows, k)).astype(float) for rows in (n, k + 2))
        oracle = ChainOracle(k, dtype)
        best = enumerated(unary, pairwise, 0)[1].argmax(axis=1)
        assert decode(oracle, [unary], pairwise).tolist() == best.tolist()
        assert not decode(oracle, [0 * unary], 0 * pairwise).any()


@pytest.mark.parametrize("scale", [8, 30, 300, 3000])
@pytest.mark.parametrize("forbid", [0, 0.4])
def test_marginals_survive_scores_whose_exponentials_underflow(dtype, scale, forbid):
    rng = np.random.default_rng(4)
    for n, k in [(7, 2), (40, 3), (30, 9), (6, 40), (3, 133)]:
        unary, pairwise = random_chain(rng, n, k, dtype, scale, forbid)
        # Rounding errors grow with the scores themselves.
        assert_posterior(recursed, unary, pairwise, 1, dtype, slack=scale / 8)


@pytest.mark.parametrize("gap", [20, 40, 45, 90, 340, 350, 800, 1e5])
def test_a_path_that_looks_hopeless_can_win_later(dtype, gap):
    # No switching: the label that starts `gap` behind ends level with the other.
    unary = np.array([[0, -gap], [0, 0], [0, 0], [-gap, 0]], float)
    pairwise = np.array([[0, -np.inf], [-np.inf, 0], [0, 0], [0, 0]])
    assert_posterior(enumerated, unary, pairwise, 1, dtype)
    # The evidence forces a transition whose factor underflows.
    unary = np.array([[0, -np.inf], [0, 0], [-np.inf, 0]])
    pairwise = np.array([[0, -gap], [0, 0], [0, 0], [0, 0]], float)
    assert_posterior(enumerated, unary, pairwise, 1, dtype)


def test_a_tiny_temperature_gives_the_best_path(dtype):
    unary, pairwise = random_chain(np.random.default_rng(5), 20, 6, dtype)
    best, path, _ = recursed(unary, pairwise, 0)
    (value,), marginals = marginalize(ChainOracle(6, dtype), [unary], pairwise, 1e-6)
    assert value == pytest.approx(best, rel=tolerance(dtype))
    np.testing.assert_allclose(marginals, path, atol=1e-6)


def test_expected_counts_cross_the_blocks_of_a_long_sequence(dtype):
    rng = np.random.default_rng(6)
    for n in (128, 129, 130, 300):
        assert_posterior(recursed, *random_chain(rng, n, 4, dtype), 1, dtype)


def test_one_oracle_serves_new_lengths_weights_and_temperatures(dtype):
    rng = np.random.default_rng(7)
    oracle = ChainOracle(5, dtype)
    for tau in (1, 1, 0.5):
        pairwise = random_chain(rng, 0, 5, dtype)[1]
        sequences = [random_chain(rng, n, 5, dtype)[0] for n in (0, 2, 40, 0, 1, 9, 0)]
        filled = [unary for unary in sequences if len(unary)]
        paths = np.concatenate([recursed(unary, pairwise, 0)[1] for unary in filled])
        assert decode(oracle, sequences, pairwise).tolist() == paths.argmax(axis=1).tolist()
        values = marginalize(oracle, sequences, pairwise, tau)[0]
        expected = [recursed(u, pairwise, tau)[0] if len(u) else 0 for u in sequences]
        np.testing.assert_allclose(values, expected, rtol=tolerance(dtype), atol=tolerance(dtype))


@pytest.mark.parametrize("blocked", ["part", "transitions", "start", "end", "together"])
@pytest.mark.parametrize("call", [decode, marginalize])
def test_a_sequence_with_no_path_is_named(dtype, blocked, call):
    unary, pairwise = np.zeros((3, 2)), np.zeros((4, 2))
    if blocked == "part":
        unary[1] = -np.inf
    elif blocked == "together":
        unary[0, 1] = unary[2, 0] = pairwise[0, 1] = -np.inf
    else:
        pairwise[{"transitions": slice(2), "start": 2, "end": 3}[blocked]] = -np.inf
    with pytest.raises(passes.NoPathError, match="example 1 "):
        call(ChainOracle(2, dtype), [np.zeros((0, 2)), unary], pairwise)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_scores_that_are_no_numbers_never_lead_outside_the_labels(dtype, bad):
    rng = np.random.default_rng(8)
    outcomes = []
    for k in (1, 3, 8, 11, 70):
        for table in (0, 0, 0, 1, 1, 1):
            tables = random_chain(rng, 4, k)
            tables[table].flat[rng.integers(tables[table].size)] = bad
            for oracle in ChainOracle(k, dtype), IndependentOracle(k, dtype):
                try:
                    outcomes.append(decode(oracle, tables[:1], tables[1]).max() < k)
                except passes.NoPathError:
                    outcomes.append(True)
    assert all(outcomes)


def test_a_very_long_chain_loses_no_precision(dtype):
    # A forced label every 50 items cuts the chain into pieces that can be solved one by one.
    rng = np.random.default_rng(9)
    piece, pairwise = random_chain(rng, 50, 5, np.float32)
    piece = (piece + 20).astype(np.float32).astype(float)
    piece[-1, 1:] = -np.inf
    pairwise[-2], pairwise[-1] = pairwise[0], 0
    repeats = 6000
    unary, oracle = np.tile(piece, (repeats, 1)), ChainOracle(5, dtype)
    labels = decode(oracle, [unary], pairwise).reshape(repeats, -1)
    assert (labels == recursed(piece, pairwise, 0)[1].argmax(axis=1)).all()
    (value,), marginals = marginalize(oracle, [unary], pairwise)
    expected = recursed(piece, pairwise, 1)
    assert value == pytest.approx(repeats * expected[0], rel=tolerance(dtype) / 100)
    assert np.abs(marginals.reshape(repeats, 50, 5) - expected[1]).max() < tolerance(dtype)


def test_a_very_long_unbroken_chain_agrees_with_double_precision(dtype):
    unary, pairwise = random_chain(np.random.default_rng(10), 200_000, 4, np.float32)
    oracles = ChainOracle(4, dtype), ChainOracle(4, np.float64)
    ours, exact = (path_scores(unary, pairwise, decode(o, [unary], pairwise)) for o in oracles)
    assert exact - ours < 1e-4
    ours, exact = (marginalize(o, [unary], pairwise)[1] for o in oracles)
    assert np.abs(ours - exact).max() < tolerance(dtype)
    assert np.abs(ours.sum(axis=1) - 1).max() < tolerance(dtype)


@pytest.mark.parametrize("scale", [1, 500])
def test_independent_parts_take_their_own_argmax_and_softmax(dtype, scale):
    rng = np.random.default_rng(11)
    for k in WIDTHS:
        unary, pairwise = random_chain(rng, 7, k, dtype, scale, forbid=0.3)
        oracle = IndependentOracle(k, dtype)
        for scores in unary, np.sign(unary):  # the second has ties
            assert decode(oracle, [scores], pairwise).tolist() == scores.argmax(axis=1).tolist()
        (value,), marginals = marginalize(oracle, [unary], pairwise, 0.5)
        expected = 0.5 * logsumexp(2 * unary, axis=1).sum()
        assert value == pytest.approx(expected, rel=tolerance(dtype), abs=tolerance(dtype))
        np.testing.assert_allclose(marginals, softmax(2 * unary, axis=1), atol=tolerance(dtype))


@pytest.mark.parametrize("call", [decode, marginalize])
def test_an_independent_part_with_no_label_is_refused(dtype, call):
    with pytest.raises(passes.NoPathError):
        call(
            IndependentOracle(2, dtype), [np.array([[0, 1], [-np.inf, -np.inf]])], np.zeros((4, 2))
        )
