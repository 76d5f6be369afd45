"""The beam oracle, against a slow twin and against the exact oracle."""

import numpy as np
import pytest
from scipy.special import softmax
from slow_chain import kernel_arguments, random_chain

from pslearn._core import passes
from pslearn._core.beam import BeamOracle
from pslearn._core.chain import ChainOracle
from pslearn._core.evaluator import Evaluator

pytestmark = pytest.mark.usefixtures("vector_path")


def decode(oracle, unary, pairwise):
    return passes.decode(oracle, *kernel_arguments(oracle, [unary], pairwise)).tolist()


def evaluate(evaluator, unary, pairwise):
    """The value of F, the marginals and the expected pairwise counts."""
    codes, k = np.ones(len(unary), np.int32), unary.shape[1]
    batch, examples, scores, rows = kernel_arguments(evaluator.oracle, [unary], pairwise, codes)
    counts, norms = np.zeros(rows.shape), np.empty(len(unary), np.float32)
    out = np.empty_like(scores)
    (value,) = passes.evaluate(evaluator, batch, examples, scores, rows, out, norms, counts)
    assert not out[:, k:].any() and not counts[:, k:].any()
    return value, out[:, :k], counts[:, :k]


def with_ends(unary, pairwise):
    scores = unary.copy()
    scores[0] += pairwise[-2]
    scores[-1] += pairwise[-1]
    return scores


def slow_beam(unary, pairwise, width):
    first, *rest = with_ends(unary, pairwise)
    paths = [(score, [k]) for k, score in enumerate(first)]
    for row in rest:
        kept = sorted(paths, key=lambda path: -path[0])[:width]
        paths = [
            max((score + pairwise[path[-1], k] + own, [*path, k]) for score, path in kept)
            for k, own in enumerate(row)
        ]
    return max(paths)[1]


def slow_marginals(unary, pairwise, width):
    """Labels outside the beam keep their forward probabilities, and those inside share the rest."""
    local, steps = np.exp(with_ends(unary, pairwise)), np.exp(pairwise[:-2])
    forward, beams = [local[0] / local[0].sum()], []
    for row in local[1:]:
        beams.append(np.argsort(-forward[-1])[:width])
        reached = forward[-1][beams[-1]] @ steps[beams[-1]] * row
        forward.append(reached / reached.sum())
    backward = np.ones_like(local)
    for t, kept in reversed(list(enumerate(beams))):
        onward = steps[kept] @ (local[t + 1] * backward[t + 1])
        backward[t, kept] = onward / np.average(onward, weights=forward[t][kept])
    return np.array(forward) * backward


@pytest.mark.parametrize(("n", "k", "width"), [(1, 5, 2), (6, 9, 1), (7, 32, 3), (5, 70, 6)])
def test_a_narrow_beam_matches_its_slow_twin(n, k, width):
    unary, pairwise = random_chain(np.random.default_rng(k), n, k, np.float32)
    oracle = BeamOracle(k, width)
    assert decode(oracle, unary, pairwise) == slow_beam(unary, pairwise, width)
    marginals = evaluate(Evaluator(oracle, (None, 1.0)), unary, pairwise)[1]
    np.testing.assert_allclose(marginals, slow_marginals(unary, pairwise, width), atol=1e-5)
    np.testing.assert_allclose(marginals.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("tau", [1.0, 0.5])
def test_a_beam_with_room_for_every_label_is_exact_but_for_negligible_ones(tau):
    rng, k = np.random.default_rng(0), 16
    beam, exact = BeamOracle(k, k), ChainOracle(k, np.float32)
    ours, theirs = Evaluator(beam, (None, tau)), Evaluator(exact, (None, tau))
    for _ in range(4):  # what one example leaves in the gradient must not reach the next
        unary, pairwise = random_chain(rng, 6, k, np.float32, forbid=0.3)
        assert decode(beam, unary, pairwise) == decode(exact, unary, pairwise)
        both = evaluate(ours, unary, pairwise), evaluate(theirs, unary, pairwise)
        for found, expected in zip(*both, strict=True):
            np.testing.assert_allclose(found, expected, atol=0.01)


def test_the_exact_search_takes_over_at_a_dead_end():
    unary = np.array([[5.0, 4.0, 0.0], [-np.inf, -np.inf, 0.0]])
    pairwise = np.zeros((5, 3))
    pairwise[:2, 2] = -np.inf
    oracle = BeamOracle(3, 2)
    assert decode(oracle, unary, pairwise) == [2, 2]
    _, marginals, counts = evaluate(Evaluator(oracle, (None, 1.0)), unary, pairwise)
    assert marginals[:, 2] == pytest.approx(1) and counts[2, 2] == pytest.approx(1)
    pairwise[2, 2] = -np.inf
    with pytest.raises(passes.NoPathError):
        decode(oracle, unary, pairwise)


def test_with_equal_transitions_any_beam_gives_the_exact_marginals():
    unary = np.random.default_rng(0).normal(size=(4, 40))
    marginals = evaluate(Evaluator(BeamOracle(40, 2), (None, 1.0)), unary, np.zeros((42, 40)))[1]
    np.testing.assert_allclose(marginals, softmax(unary, axis=1), atol=1e-5)
