import numpy as np
import pytest
import slow_runs
from scipy.special import logsumexp

from pslearn._core import passes
from pslearn._core.chain import ChainOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.oracle import padded_width
from pslearn._core.semimarkov import RunOracle

FIRST = np.zeros(1, np.int64)


def pad(table, dtype, fill=0.0):
    out = np.full((len(table), padded_width(table.shape[1])), fill, dtype)
    out[:, : table.shape[1]] = table
    return out


def random_case(rng, n, n_states, n_rows, scale=1.0, forbidden=0.0):
    """Unary and pairwise scores that float32 holds exactly."""
    shapes = (n, n_states), (n_states + 2 + n_rows, n_states)
    unary, pairwise = (np.round(64 * scale * rng.normal(size=s)) / 64 for s in shapes)
    for table in unary, pairwise:
        table[rng.random(table.shape) < forbidden] = -np.inf
    return unary, pairwise


class Compiled:
    """One sequence whose every part has a code of its own."""

    def __init__(self, unary, pairwise, dtype=np.float64):
        n, self.k = unary.shape
        self.sizes = self.k, len(pairwise) - self.k - 2, dtype
        self.batch = passes.Batch(np.array([0, n]), np.arange(1, n + 1, dtype=np.int32))
        self.unary, self.pairwise = pad(unary, dtype, -np.inf), pad(pairwise, dtype)
        self.oracle = RunOracle(*self.sizes)

    def argmax(self):
        return passes.decode(self.oracle, self.batch, FIRST, self.unary, self.pairwise)

    def marginals(self, tau=1.0):
        out = np.full_like(self.unary, np.nan)
        arguments = self.oracle, self.batch, FIRST, self.unary, self.pairwise
        (value,) = passes.marginalize(*arguments, tau, out)
        assert not out[:, self.k :].any()
        return value, out[:, : self.k]

    def loss(self, tau):
        """tau log Z, and its two gradients."""
        evaluator = Evaluator(RunOracle(*self.sizes), (None, tau))
        residual, norms = np.zeros_like(self.unary), np.zeros(len(self.unary), np.float32)
        gradient = np.zeros(self.pairwise.shape)
        (value,) = passes.evaluate(
            evaluator, self.batch, FIRST, self.unary, self.pairwise, residual, norms, gradient
        )
        return value, residual[:, : self.k], gradient[:, : self.k]


@pytest.fixture(scope="module")
def small_cases():
    rng, cases = np.random.default_rng(0), []
    for n, n_states in [(1, 1), (4, 1), (1, 3), (2, 3), (3, 5), (5, 3), (8, 2)]:
        for n_rows, scale, forbidden, tau in [
            (0, 1, 0.1, 1),
            (1, 1, 0, 0.5),
            (2, 1, 0.1, 1),
            (14, 1, 0, 2),
            (3, 2000, 0.1, 1),
        ]:
            case = random_case(rng, n, n_states, n_rows, scale, forbidden)
            cases.append((case, tau, slow_runs.enumerated(*case, tau)))
    return cases


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_oracle_and_the_losses_agree_with_enumeration(vector_path, small_cases, dtype):
    close = {"atol": 1e-5 if dtype == np.float32 else 1e-9}
    for case, tau, expected in small_cases:
        compiled = Compiled(*case, dtype)
        if expected is None:
            for call in compiled.argmax, compiled.marginals:
                with pytest.raises(passes.NoPathError):
                    call()
            continue
        best, log_z, marginals, counts = expected
        assert slow_runs.score(compiled.argmax(), *case) == best
        np.testing.assert_allclose(compiled.marginals(tau)[0], log_z, **close)
        np.testing.assert_allclose(compiled.marginals(tau)[1], marginals, **close)
        value, residual, gradient = compiled.loss(tau)
        np.testing.assert_allclose(value, log_z, **close)
        np.testing.assert_allclose(residual, marginals, **close)
        np.testing.assert_allclose(gradient, counts, **close)


@pytest.mark.parametrize(("n_states", "n_rows"), [(3, 14), (11, 5), (19, 7)])
def test_long_runs_agree_with_the_recursion_over_all_lengths(vector_path, n_states, n_rows):
    rng = np.random.default_rng(n_states)
    unary, pairwise = case = random_case(rng, 200, n_states, n_rows)
    unary[rng.random(unary.shape) < 0.01] = -np.inf
    pairwise[:n_states] -= 6 * (1 - np.eye(n_states))
    np.fill_diagonal(pairwise, 0)
    compiled = Compiled(*case)
    assert slow_runs.score(compiled.argmax(), *case) == slow_runs.total(*case, np.max)
    assert compiled.marginals()[0] == pytest.approx(slow_runs.total(*case, logsumexp))

    _, residual, gradient = compiled.loss(1.0)
    along = [1e-6 * rng.normal(size=table.shape) for table in (unary, pairwise)]
    above = Compiled(unary + along[0], pairwise + along[1]).loss(1.0)[0]
    below = Compiled(unary - along[0], pairwise - along[1]).loss(1.0)[0]
    slope = (residual * along[0]).sum() + (gradient * along[1]).sum()
    assert (above - below) / 2 == pytest.approx(slope, rel=1e-5)


def test_a_run_that_falls_far_behind_is_not_lost(vector_path):
    # The second state cannot follow the first, and the last part needs it, 10^5 nats late.
    unary, pairwise = np.tile([0.0, -10.0], (10_000, 1)), np.zeros((18, 2))
    pairwise[0, 1], unary[-1, 0] = -np.inf, -np.inf
    compiled = Compiled(unary, pairwise)
    value, marginals = compiled.marginals()
    assert value == pytest.approx(-100_000)
    np.testing.assert_allclose(marginals[:, 1], 1)
    assert compiled.argmax().all()


def test_with_no_length_scores_it_is_a_chain_on_a_hundred_thousand_parts():
    unary, pairwise = random_case(np.random.default_rng(0), 100_000, 3, 14, scale=3)
    pairwise[5:] = 0
    compiled = Compiled(unary, pairwise)
    value, marginals = compiled.marginals()
    compiled.oracle = ChainOracle(3, np.float64)
    assert value == pytest.approx(compiled.marginals()[0], rel=1e-12)
    np.testing.assert_allclose(marginals, compiled.marginals()[1], atol=1e-9)


def test_ties_go_to_one_run_of_the_lowest_state(vector_path):
    assert not Compiled(np.zeros((40, 3)), np.zeros((9, 3))).argmax().any()


def test_a_vast_finite_score_leaves_the_others_their_digits(vector_path):
    unary, _ = case = random_case(np.random.default_rng(0), 50, 3, 4)
    unary[3, 1] = -np.inf
    expected = Compiled(*case)
    unary[3, 1] = -1e30
    np.testing.assert_array_equal(Compiled(*case).argmax(), expected.argmax())
    np.testing.assert_allclose(Compiled(*case).marginals()[1], expected.marginals()[1], atol=1e-9)


@pytest.mark.parametrize("score", [np.inf, np.nan])
def test_scores_that_overflowed_leave_no_path(vector_path, score):
    unary, pairwise = random_case(np.random.default_rng(0), 9, 3, 4)
    unary[4] = score
    for call in Compiled.argmax, Compiled.marginals:
        with pytest.raises(passes.NoPathError):
            call(Compiled(unary, pairwise))
