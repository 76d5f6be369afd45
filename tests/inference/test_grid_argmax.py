import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import softmax
from slow_grid import all_labellings, forbid_some, potts_scores, random_grid, scipy_cut

from pslearn._core.grid import Potts
from pslearn.inference import grid_argmax

every_kernel = pytest.mark.parametrize(
    ("dtype", "diagonals"), list(itertools.product([np.float32, np.float64], [False, True]))
)


def solve(unary, couplings, **options):
    return grid_argmax(unary, *couplings[:2], diagonals=couplings[2:] or None, **options)


@every_kernel
@pytest.mark.parametrize("shape", [(1, 1), (1, 8), (8, 1), (2, 2), (3, 4), (5, 2)])
def test_two_labels_give_the_best_labelling_with_ties_going_to_zero(dtype, diagonals, shape):
    rng = np.random.default_rng(0)
    labellings = all_labellings(shape[0] * shape[1], 2)
    for trial in range(15):
        unary, couplings = random_grid(rng, *shape, 2, diagonals, dtype)
        forbid_some(rng, unary, 0.3 * (trial % 2))
        scores = potts_scores(unary, couplings, labellings)
        labels, score, gap = solve(unary, couplings, return_gap=True)
        assert labels.ravel().tolist() == labellings[scores == scores.max()].min(0).tolist()
        assert (score, gap) == (scores.max(), 0)


@every_kernel
@pytest.mark.parametrize(("spread", "strength"), [(20, 5), (10, 10), (2, 30), (0, 50)])
def test_larger_cuts_equal_scipys_max_flow(dtype, diagonals, spread, strength):
    rng = np.random.default_rng(1)
    for shape in [(37, 53), (60, 9)]:
        unary, couplings = random_grid(rng, *shape, 2, diagonals, dtype, spread, strength)
        forbid_some(rng, unary, 0.05)
        expected = scipy_cut(unary, couplings)
        assert 0 < expected.mean() < 1
        np.testing.assert_array_equal(solve(unary, couplings), expected)


@every_kernel
def test_no_expansion_move_improves_on_many_labels(dtype, diagonals):
    rng = np.random.default_rng(2)
    moves = all_labellings(12, 2).astype(bool)
    for trial in range(12):
        unary, couplings = random_grid(rng, 3, 4, 4, diagonals, dtype)
        forbid_some(rng, unary, 0.3 * (trial % 2))
        labels = solve(unary, couplings).ravel()
        score = potts_scores(unary, couplings, labels[None])[0]
        assert np.isfinite(score)
        for alpha in range(4):
            assert potts_scores(unary, couplings, np.where(moves, alpha, labels)).max() == score


@every_kernel
def test_the_best_score_lies_within_the_gap(dtype, diagonals):
    rng = np.random.default_rng(3)
    labellings = all_labellings(8, 3)
    gaps = []
    for trial in range(60):
        unary, couplings = random_grid(rng, 2, 4, 3, diagonals, dtype, strength=4)
        forbid_some(rng, unary, 0.6 * (trial % 2))
        labels, score, gap = solve(unary, couplings, return_gap=True)
        assert score == potts_scores(unary, couplings, labels.reshape(1, -1))[0]
        assert score <= potts_scores(unary, couplings, labellings).max() <= score + gap + 1e-9
        gaps.append(gap)
    assert np.mean(np.equal(gaps, 0)) > 0.5


def test_a_frustrated_loop_is_not_called_exact():
    # Three pixels that all touch, each barred from a different label: the relaxation is loose.
    unary = np.zeros((2, 2, 3))
    unary[0, 0, 0] = unary[0, 1, 1] = unary[1, 0, 2] = -np.inf
    _, score, gap = grid_argmax(unary, [[1, 0]], [[1], [0]], diagonals=(0, 1), return_gap=True)
    assert score == -2
    assert gap == pytest.approx(0.5, abs=0.01)


@every_kernel
def test_expansion_comes_close_to_its_bound_on_real_numbers(dtype, diagonals):
    rng = np.random.default_rng(4)
    unary = rng.normal(size=(30, 40, 5)).astype(dtype)
    couplings = [0.1 * coupling for coupling in random_grid(rng, 30, 40, 5, diagonals, dtype)[1]]
    _, score, gap = solve(unary, couplings, return_gap=True)
    assert score > potts_scores(unary, couplings, unary.argmax(2).reshape(1, -1))[0]
    assert 0 <= gap < 0.01 * abs(score)


@pytest.mark.parametrize("n_labels", [1, 2, 5])
def test_equal_scores_give_label_zero(n_labels):
    assert not grid_argmax(np.ones((4, 5, n_labels)), 1, 1).any()


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0)])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_an_empty_grid_has_no_labels(shape, n_labels):
    labels, score, gap = grid_argmax(np.zeros((*shape, n_labels)), 1, 1, return_gap=True)
    assert (labels.shape, score, gap) == (shape, 0, 0)


@pytest.mark.parametrize("scale", [1e-30, 1e28])
def test_the_scale_of_float32_scores_does_not_matter(scale):
    unary, couplings = random_grid(np.random.default_rng(5), 9, 9, 2, True, np.float32, 9, 2)
    scale = np.float32(2 ** np.round(np.log2(scale)))
    np.testing.assert_array_equal(
        solve(unary * scale, [c * scale for c in couplings]), solve(unary, couplings)
    )


def test_any_layout_and_type_is_read_alike_and_left_unchanged():
    unary, couplings = random_grid(np.random.default_rng(6), 6, 7, 3, False)
    expected = solve(unary, couplings)
    frozen = unary.copy()
    frozen.flags.writeable = False
    forms = [frozen, np.asfortranarray(unary), unary.astype(">f8"), unary.astype(np.int8)]
    for form in [*forms, unary.astype(np.float16), unary.tolist(), unary.repeat(2, 1)[:, ::2]]:
        np.testing.assert_array_equal(solve(form, couplings), expected)
        np.testing.assert_array_equal(form, unary)


def test_threads_do_not_disturb_each_other():
    rng = np.random.default_rng(7)
    grids = [random_grid(rng, 40, 40, 3, False) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda grid: solve(*grid), grids))
    np.testing.assert_array_equal(found, [solve(*grid) for grid in grids])


@pytest.mark.parametrize(
    ("array", "place", "value", "message"),
    [
        (0, (1, 2, 0), np.nan, r"unary\[1, 2, 0\] is nan"),
        (0, (2, 0, 1), np.inf, r"unary\[2, 0, 1\] is inf"),
        (0, (2, 3), -np.inf, r"every label of pixel \(2, 3\)"),
        (1, (1, 3), -0.5, r"vertical\[1, 3\] is -0.5"),
        (2, (2, 2), np.nan, r"horizontal\[2, 2\] is nan"),
        (3, (0, 1), np.inf, r"diagonals\[0\]\[0, 1\] is inf"),
        (4, (1, 2), -1, r"diagonals\[1\]\[1, 2\] is -1"),
    ],
)
@pytest.mark.parametrize(("n_labels", "dtype"), [(2, np.float32), (3, np.float64)])
def test_a_bad_value_is_named_with_its_place(array, place, value, message, n_labels, dtype):
    unary, couplings = random_grid(np.random.default_rng(8), 3, 4, n_labels, True, dtype)
    [unary, *couplings][array][place] = value
    with pytest.raises(ValueError, match=message):
        solve(unary, couplings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"unary": np.zeros((3, 4))}, r"unary has shape \(3, 4\)"),
        ({"unary": np.zeros((3, 4, 0))}, "at least one label"),
        ({"unary": np.zeros((3, 4, 2), complex)}, "real numbers"),
        ({"unary": np.broadcast_to(0.0, (2**15, 2**15, 2))}, "tiles"),
        ({"vertical": np.zeros((3, 3))}, r"vertical has shape \(3, 3\).*needs \(2, 4\)"),
        ({"horizontal": np.zeros(3)}, r"horizontal has shape \(3,\)"),
        ({"horizontal": None}, "real numbers"),
        ({"diagonals": 1.0}, "a pair"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        grid_argmax(**{"unary": np.zeros((3, 4, 2)), "vertical": 1, "horizontal": 1, **arguments})


def exact_marginals(unary, couplings, tau):
    labellings = all_labellings(unary[..., 0].size, unary.shape[2])
    probabilities = softmax(potts_scores(unary, couplings, labellings) / tau)
    return np.einsum("n,npk->pk", probabilities, np.eye(unary.shape[2])[labellings]).reshape(
        unary.shape
    )


@every_kernel
@pytest.mark.parametrize("shape", [(1, 1), (1, 6), (6, 1)])
def test_marginals_are_exact_on_one_row_or_column(dtype, diagonals, shape):
    rng = np.random.default_rng(9)
    unary, couplings = random_grid(rng, *shape, 3, diagonals, dtype)
    forbid_some(rng, unary, 0.3)
    found = Potts(unary, *couplings).marginals(1.5)
    np.testing.assert_allclose(found, exact_marginals(unary, couplings, 1.5), atol=1e-6)


@every_kernel
def test_marginals_on_loops_are_far_closer_than_the_pixels_own(dtype, diagonals):
    unary, couplings = random_grid(np.random.default_rng(10), 3, 4, 2, diagonals, dtype)
    expected = exact_marginals(unary, couplings, 3)
    error = np.abs(Potts(unary, *couplings).marginals(3) - expected).mean()
    assert error < np.abs(softmax(unary / 3, axis=2) - expected).mean() / 3


@every_kernel
def test_marginals_stay_finite_under_huge_scores(dtype, diagonals):
    rng = np.random.default_rng(11)
    unary, couplings = random_grid(rng, 8, 8, 3, diagonals, dtype)
    forbid_some(rng, unary, 0.8)
    found = Potts(unary, *couplings).marginals(1e-6)
    np.testing.assert_allclose(found.sum(2), 1, atol=1e-6)
    assert not found[np.isneginf(unary)].any()
