import numpy as np
import pytest
from scipy.special import softmax
from slow_grid import all_labellings, forbid_some, potts_scores, random_volume, scipy_cut

from pslearn.inference import grid_argmax, volume_argmax, volume_loss, volume_marginals

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SMALL = [(1, 1, 1), (7, 1, 1), (1, 3, 3), (3, 1, 3), (3, 3, 1), (2, 2, 3), (3, 2, 2)]


@both_types
@pytest.mark.parametrize("shape", SMALL)
def test_two_labels_give_the_best_labelling_with_ties_going_to_zero(dtype, shape):
    rng, labellings = np.random.default_rng(0), all_labellings(np.prod(shape), 2)
    for trial in range(12):
        unary, couplings = random_volume(rng, shape, 2, dtype)
        forbid_some(rng, unary, 0.3 * (trial % 2))
        scores = potts_scores(unary, couplings, labellings)
        labels, score, gap = volume_argmax(unary, *couplings, return_gap=True)
        assert labels.ravel().tolist() == labellings[scores == scores.max()].min(0).tolist()
        assert (score, gap) == (scores.max(), 0)


@both_types
@pytest.mark.parametrize(("spread", "strength"), [(20, 5), (10, 6), (2, 6)])
def test_larger_cuts_equal_scipys_max_flow(dtype, spread, strength):
    rng = np.random.default_rng(1)
    for shape in [(11, 17, 13), (40, 3, 20)]:
        unary, couplings = random_volume(rng, shape, 2, dtype, spread, strength)
        forbid_some(rng, unary, 0.05)
        expected = scipy_cut(unary, couplings)
        assert 0 < expected.mean() < 1
        np.testing.assert_array_equal(volume_argmax(unary, *couplings), expected)


@both_types
@pytest.mark.parametrize("shape", [(2, 2, 3), (3, 2, 2), (2, 6, 1)])
def test_no_expansion_move_improves_on_many_labels(dtype, shape):
    rng, moves = np.random.default_rng(2), all_labellings(12, 2).astype(bool)
    for trial in range(8):
        unary, couplings = random_volume(rng, shape, 4, dtype)
        forbid_some(rng, unary, 0.3 * (trial % 2))
        labels = volume_argmax(unary, *couplings).ravel()
        for alpha in range(4):
            scores = potts_scores(unary, couplings, np.where(moves, alpha, labels))
            assert -np.inf < scores[0] == scores.max()


def test_the_best_score_lies_within_the_gap():
    rng, labellings, gaps = np.random.default_rng(3), all_labellings(8, 3), []
    for _ in range(40):
        unary, couplings = random_volume(rng, (2, 2, 2), 3, strength=4)
        labels, score, gap = volume_argmax(unary, *couplings, return_gap=True)
        assert score == potts_scores(unary, couplings, labels.reshape(1, -1))[0]
        assert score <= potts_scores(unary, couplings, labellings).max() <= score + gap + 1e-9
        gaps.append(gap)
    assert np.mean(np.equal(gaps, 0)) > 0.5


def test_uncoupled_slices_are_cut_like_images():
    unary, (_, vertical, horizontal) = random_volume(np.random.default_rng(4), (4, 9, 7), 2)
    np.testing.assert_array_equal(
        volume_argmax(unary, 0, vertical, horizontal), grid_argmax(unary, vertical, horizontal)
    )


def test_spacing_in_any_unit_weakens_the_long_edges():
    unary, (depth, vertical, horizontal) = random_volume(np.random.default_rng(5), (5, 6, 7), 2)
    expected = scipy_cut(4 * unary, [depth, 4 * vertical, 2 * horizontal])
    assert (expected != volume_argmax(unary, depth, vertical, horizontal)).any()
    for spacing in [(4, 1, 2), (0.5, 0.125, 0.25)]:
        found = volume_argmax(unary, depth, vertical, horizontal, spacing=spacing)
        np.testing.assert_array_equal(found, expected)


def test_a_batch_is_solved_volume_by_volume():
    rng = np.random.default_rng(6)
    volumes = [random_volume(rng, (2, 3, 4), 3) for _ in range(3)]
    unary, depth = np.stack([v[0] for v in volumes]), np.stack([v[1][0] for v in volumes])
    for function in (volume_argmax, volume_marginals):
        expected = [function(u, d, 1, 2) for u, d in zip(unary, depth, strict=True)]
        np.testing.assert_array_equal(function(unary, depth, 1, 2), expected)


@pytest.mark.parametrize("shape", [(0, 2, 3), (2, 0, 3), (2, 3, 0)])
def test_an_empty_volume_has_no_labels(shape):
    labels, score, gap = volume_argmax(np.zeros((*shape, 3)), 1, 1, 1, return_gap=True)
    assert (labels.shape, score, gap) == (shape, 0, 0)
    assert volume_marginals(np.zeros((*shape, 3)), 1, 1, 1).shape == (*shape, 3)


@both_types
def test_marginals_are_exact_on_a_tree_that_runs_along_every_axis(dtype):
    unary, couplings = random_volume(np.random.default_rng(7), (2, 2, 2), 3, dtype)
    couplings[0][0, 0, 0] = couplings[0][0, 1] = couplings[1][:, 0, 1] = 0
    labellings = all_labellings(8, 3)
    probabilities = softmax(potts_scores(unary, couplings, labellings) / 1.5)
    expected = np.einsum("n,npk->pk", probabilities, np.eye(3)[labellings]).reshape(unary.shape)
    found = volume_marginals(unary, *couplings, temperature=1.5)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "ramp"])
def test_a_loss_equals_enumeration_and_its_gradient_finite_differences(loss):
    rng, spacing, labellings = np.random.default_rng(8), (2, 1, 1), all_labellings(12, 2)
    unary, couplings = random_volume(rng, (2, 2, 3), 2, spread=1, strength=0)
    arrays = [array + 0.4 * rng.random(array.shape) for array in (unary, *couplings)]
    labels = rng.choice([0, 1, -100], (2, 2, 3))
    value, gradients = volume_loss(*arrays, labels, spacing=spacing, loss=loss)
    scores = potts_scores(arrays[0], [arrays[1] / 2, *arrays[2:]], labellings)
    errors = ((labellings != labels.ravel()) & (labels.ravel() >= 0)).sum(axis=1)
    subtracted = scores[errors == 0] if loss == "hinge" else scores
    assert value == pytest.approx((scores + errors).max() - subtracted.max())
    for index, name in enumerate(["unary", "depth", "vertical", "horizontal"]):
        step, moved = 1e-6 * rng.random(arrays[index].shape), list(arrays)
        moved[index] = arrays[index] + step
        rise = volume_loss(*moved, labels, spacing=spacing, loss=loss)[0] - value
        assert gradients[name].any()
        assert rise == pytest.approx((gradients[name] * step).sum(), abs=1e-11)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"unary": np.zeros((3, 4, 2))}, r"give \(depth, height, width, labels\)"),
        ({"unary": np.broadcast_to(0.0, (2**10,) * 3 + (2,))}, "tiles"),
        ({"unary": np.full((2, 3, 4, 2), np.nan)}, r"unary\[0, 0, 0, 0\] is nan"),
        ({"depth": np.zeros((2, 3, 4))}, r"depth has shape \(2, 3, 4\).*needs \(1, 3, 4\)"),
        ({"horizontal": -1}, r"horizontal\[0, 0, 0\] is -1"),
        ({"spacing": (1, 1)}, "each of the 3 axes"),
        ({"spacing": (1, 0, 1)}, "positive"),
        ({"spacing": (1, np.nan, 1)}, "positive"),
        ({"spacing": "abc"}, "positive"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    usual = {"unary": np.zeros((2, 3, 4, 2)), "depth": 1, "vertical": 1, "horizontal": 1}
    with pytest.raises(ValueError, match=message):
        volume_argmax(**usual | arguments)
