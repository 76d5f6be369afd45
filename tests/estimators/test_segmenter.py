import pickle

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from scipy.optimize import minimize
from sklearn.model_selection import cross_val_score
from slow_grid import all_labellings, grid_edges, potts_scores

from pslearn import GridSegmenter, load
from pslearn.annotation import Noisy, Not
from pslearn.metrics import calibration_error


def blobs(n, n_labels=2, seed=0, noise=0.7, size=14):
    """Images of different sizes with smooth regions, whose pixels alone are unreliable."""
    rng = np.random.default_rng(seed)
    shapes = rng.integers(size, size + 6, (n, 2))
    y = [gaussian_filter(rng.normal(size=(*s, n_labels)), (4, 4, 0)).argmax(2) for s in shapes]
    return [np.eye(n_labels)[t] + rng.normal(0, noise, (*t.shape, n_labels)) for t in y], y


def hidden(y, keep=0.2):
    rng = np.random.default_rng(1)
    return [np.where(rng.random(t.shape) < keep, t, np.nan) for t in y]


def with_edges(image, n_features=2, neighbours=4, seed=0):
    rng, (height, width) = np.random.default_rng(seed), image.shape[:2]
    shapes = [(height - 1, width), (height, width - 1)] + [(height - 1, width - 1)] * 2
    return (image, *(rng.random((*shape, n_features)) for shape in shapes[: neighbours // 2]))


@pytest.fixture(scope="module")
def fitted():
    X, y = blobs(16)
    return GridSegmenter().fit(X, hidden(y))


@pytest.mark.parametrize(
    ("n_labels", "options"),
    [
        (2, {}),
        (2, {"neighbours": 8}),
        (2, {"loss": "hinge"}),
        (2, {"solver": "bmrm", "alpha": 0.01}),
        (2, {"pairwise": "directional", "loss": "hinge", "alpha": 0.1}),
        (3, {"alpha": 0.01}),
    ],
)
def test_couplings_learned_from_few_labels_beat_lone_pixels(n_labels, options):
    (X, y), unseen = blobs(12, n_labels), blobs(10, n_labels, seed=5)
    alone = GridSegmenter("additive", alpha=0.01).fit(X, hidden(y))
    model = GridSegmenter(**options).fit(X, hidden(y))
    assert not alone.pairwise_.any()
    assert model.score(*unseen) > alone.score(*unseen) + 0.05
    assert model.exact_ == (n_labels == 2 and "pairwise" not in options)


def test_one_scribbled_image_is_enough():
    truth = np.tri(24, dtype=int)
    image = truth + np.random.default_rng(0).normal(0, 0.45, truth.shape)
    scribbles = np.full(truth.shape, -1)
    scribbles[18:20, :15], scribbles[4:6, 9:] = 1, 0
    model = GridSegmenter(missing_label=-1).fit([image], [scribbles])
    assert model.score([image], [truth]) > 0.97 > ((image > 0.5) == truth).mean() + 0.03


@pytest.mark.parametrize("seed", range(4))
def test_couplings_do_not_wipe_out_the_rarer_class_of_one_noisy_image(seed):
    rng = np.random.default_rng(seed)
    field = gaussian_filter(rng.normal(size=(50, 50)), 4)
    truth = (field > np.quantile(field, 0.75)).astype(int)
    image = truth + rng.normal(0, 0.8, truth.shape)
    assert GridSegmenter().fit([image], hidden([truth], 0.08)).score([image], [truth]) > 0.88


@pytest.mark.parametrize("neighbours", [4, 8])
def test_predictions_are_the_best_under_the_published_weights(neighbours):
    X, y = blobs(6, size=8)
    X = [with_edges(100 * x + 900, 2, neighbours, seed) for seed, x in enumerate(X)]
    X = [(x, *(50 * e for e in edges)) for x, *edges in X]
    model = GridSegmenter(neighbours=neighbours, alpha=0.01).fit(X, y)
    labellings, smoothed = all_labellings(12, 2), 0
    for image, *edges in X:
        crop = image[:3, :4], *(e[: 3 - (d != 1), : 4 - (d > 0)] for d, e in enumerate(edges))
        constant, *weights = model.pairwise_
        couplings = [constant / 2 ** (d // 2 / 2) + e @ weights for d, e in enumerate(crop[1:])]
        unary = crop[0] @ model.coef_.T + model.intercept_
        best = labellings[potts_scores(unary, couplings, labellings).argmax()]
        assert model.predict([crop])[0].ravel().tolist() == best.tolist()
        smoothed += (best != unary.argmax(2).ravel()).any()
    assert smoothed


def test_directional_scores_learn_an_order_that_no_pixel_shows():
    # Labels count 0, 1, 2 to the right, and only the first pixel of a row is shown.
    rng = np.random.default_rng(0)
    y = [(np.arange(5) + rng.integers(3)) % 3 + np.zeros((3, 1), int) for _ in range(12)]
    X = [np.eye(3)[t] * (np.arange(5) == 0)[:, None] for t in y]
    model = GridSegmenter(pairwise="directional", alpha=0.01).fit(X, y)
    assert model.score(X, y) == 1
    down, right = model.pairwise_.sum(axis=1)
    assert down.argmax(axis=1).tolist() == [0, 1, 2]
    assert right.argmax(axis=1).tolist() == [1, 2, 0]


def test_bmrm_brackets_the_optimum_when_the_sign_constraint_binds():
    # The second edge feature marks unlike neighbours, so its free weight would be negative.
    rng, alpha = np.random.default_rng(0), 0.05
    y = [rng.integers(2, size=(2, 3)) for _ in range(5)]
    X = []
    for t in y:
        unlike = [np.diff(t, axis=axis) != 0 for axis in (0, 1)]
        edges = [np.dstack([~u & (rng.random(u.shape) < 0.5), u]) for u in unlike]
        X.append((t[..., None] + rng.normal(0, 0.8, (2, 3, 1)), *edges))
    labellings, pairs = all_labellings(6, 2), grid_edges(2, 3, False)
    margins, costs = [], []
    for (image, *edges), t in zip(X, y, strict=True):
        pixel = np.c_[np.ones(6), image.ravel()]
        edge = np.c_[np.ones(7), np.concatenate([e.reshape(-1, 2) for e in edges])]
        cut = labellings[:, pairs[:, 0]] != labellings[:, pairs[:, 1]]
        counts = np.c_[-(cut @ edge), (1 - labellings) @ pixel, labellings @ pixel]
        costs.append((labellings != t.ravel()).sum(axis=1))
        margins.append(counts - counts[costs[-1] == 0])
    rows = np.c_[-np.concatenate(margins), np.eye(5).repeat(64, axis=0)]

    def optimum(lowest):
        return minimize(
            lambda v: alpha / 2 * v[:7] @ v[:7] + v[7:].mean(),
            np.r_[np.zeros(7), np.full(5, 6.0)],
            bounds=[(lowest, None)] * 3 + [(None, None)] * 9,
            constraints={"type": "ineq", "fun": lambda v: rows @ v - np.concatenate(costs)},
            method="SLSQP",
            options={"ftol": 1e-10, "maxiter": 500},
        )

    expected = optimum(0)
    assert optimum(None).fun < 0.5 * expected.fun
    model = GridSegmenter("hinge", solver="bmrm", alpha=alpha, tol=1e-6).fit(X, y)
    for record in model.history_:
        assert (
            record["objective"] - record["gap"] - 1e-5 <= expected.fun <= record["objective"] + 1e-5
        )
    assert model.history_[-1]["gap"] < 1e-5
    np.testing.assert_allclose(model.pairwise_, expected.x[:3], atol=0.02)


@pytest.mark.parametrize(("n_labels", "pairwise"), [(3, "potts"), (2, "directional")])
def test_no_gap_is_claimed_with_an_approximate_oracle(n_labels, pairwise):
    X, y = blobs(3, n_labels, size=6)
    model = GridSegmenter("hinge", solver="bmrm", alpha=1, pairwise=pairwise).fit(X, y)
    assert [record["gap"] for record in model.history_] == [None] * len(model.history_)


def test_cccp_never_rises_with_exact_cuts():
    X, y = blobs(6, size=8)
    model = GridSegmenter(solver="bmrm", alpha=0.1).fit(X, hidden(y, 0.5))
    objectives = [record["objective"] for record in model.history_ if record["stage"] == "ramp"]
    assert objectives[-1] < objectives[0]
    assert model.stage_ == "ramp"
    assert (np.diff(objectives) <= 1e-9).all()


def test_confidence_is_close_to_the_chance_of_being_right(fitted):
    X, y = blobs(20, seed=3)
    probabilities = fitted.predict_marginals(X)
    assert [c.shape for c in probabilities] == [(*t.shape, 2) for t in y]
    assert calibration_error(y, probabilities, fitted.classes_) < 0.05
    for labels, c in zip(fitted.predict(X, decoding="posterior"), probabilities, strict=True):
        np.testing.assert_array_equal(labels, c.argmax(axis=2))


def test_pinned_pixels_hold_and_pull_their_neighbours(fitted):
    image = np.zeros((9, 9, 2)) + [0.55, 0.45]  # noqa: RUF005
    (free,) = fitted.predict([image])
    other = 1 - free[0, 0]
    pins = np.full((9, 9), None)
    pins[::2] = other
    assert (fitted.predict([image], pinned=[pins])[0] == other).all()
    assert (fitted.predict_marginals([image], pinned=[pins])[0][::2, :, other] == 1).all()


@pytest.mark.parametrize("pairwise", ["potts", "directional"])
@pytest.mark.parametrize("neighbours", [4, 8])
def test_thin_empty_and_unlabelled_images_are_fine(pairwise, neighbours):
    row = np.array([[0, 0, 0, 1, 1, 1]])
    X = [row, row.T, row[:, :1], np.empty((0, 4)), np.ones((3, 3))]
    y = [row, row.T, row[:, :1], np.empty((0, 4)), np.full((3, 3), None)]
    model = GridSegmenter(pairwise=pairwise, neighbours=neighbours).fit(X, y)
    for found, expected in zip(model.predict(X), [*y[:4], np.ones((3, 3))], strict=True):
        np.testing.assert_array_equal(found, expected)
    assert [c.shape for c in model.predict_marginals(X)] == [(*x.shape, 2) for x in X]
    assert model.predict([]) == []


def test_one_class_is_always_predicted():
    X, y = blobs(2)
    model = GridSegmenter().fit(X, [np.full(t.shape, "sky") for t in y])
    assert (model.predict(X)[0] == "sky").all()


def test_names_candidates_and_denials_are_labels():
    X, y = blobs(6, 3, noise=0.3, size=8)
    names = np.array(["a", "b", "c"])
    vague = np.array([{"a", "b"}, Not("c"), "c", "a", None, {"b", "c"}, None, "b", Not("a")])
    rng = np.random.default_rng(0)
    weak = [vague[t + 3 * rng.integers(3, size=t.shape)] for t in y]
    assert GridSegmenter(alpha=0.01).fit(X, weak).score(X, [names[t] for t in y]) > 0.93


def test_a_noisy_channel_is_undone():
    X, y = blobs(12)
    rng = np.random.default_rng(0)
    flipped = [t ^ (rng.random(t.shape) < 0.25) for t in y]
    model = GridSegmenter(annotation=Noisy(0.25), alpha=0.01).fit(X, flipped)
    assert np.mean([(p == t).mean() for p, t in zip(model.predict(X), y, strict=True)]) > 0.9


def test_rejected_pixels_are_the_doubtful_ones():
    X, y = blobs(8)
    model = GridSegmenter(reject_cost=0.15, reject_label=9, alpha=0.01).fit(X, y)
    found, truth = (np.concatenate([a.ravel() for a in group]) for group in (model.predict(X), y))
    answered = found != 9
    assert 0.3 < answered.mean() < 1
    assert (found == truth)[answered].mean() > 0.9


def test_warm_start_keeps_the_couplings_when_a_class_arrives():
    X, y = blobs(4)
    model = GridSegmenter(warm_start=True, alpha=0.01).fit(X, [t + 1 for t in y])
    before = model.pairwise_
    model.set_params(callback=lambda record: True).fit(X, [t * 2 for t in y])
    assert model.classes_.tolist() == [0, 1, 2]
    assert before.any()
    np.testing.assert_allclose(model.pairwise_, before, rtol=0.2)
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(neighbours=8).fit(X, y)


@pytest.mark.parametrize("pairwise", ["potts", "directional"])
@pytest.mark.parametrize("own_edges", [False, True])
def test_a_stored_model_predicts_the_same(tmp_path, pairwise, own_edges):
    X, y = blobs(2, 3, size=6)
    X = [with_edges(x, neighbours=8) for x in X] if own_edges else X
    model = GridSegmenter(pairwise=pairwise, neighbours=8, tol=0.5).fit(X, y)
    model.save(tmp_path / "model")
    for twin in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict_marginals(X)[0], model.predict_marginals(X)[0])
        np.testing.assert_array_equal(twin.predict(X)[1], model.predict(X)[1])


def test_threads_change_nothing_in_a_batch_fit():
    X, y = blobs(3, size=70)
    one, two = (
        GridSegmenter("hinge", solver="bmrm", alpha=100, tol=0.05, n_jobs=n).fit(X, y)
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one.coef_, two.coef_)
    np.testing.assert_array_equal(one.predict(X)[2], two.predict(X)[2])


def test_cross_validation_needs_no_full_masks():
    X, y = blobs(6)
    assert cross_val_score(GridSegmenter(alpha=0.01), X, hidden(y), cv=2).min() > 0.8


IMAGE, MASK = np.arange(24.0).reshape(3, 4, 2), np.tri(3, 4, dtype=int)
DOWN, RIGHT = np.ones((2, 4, 1)), np.ones((3, 3, 1))


def spoiled(array, place, value):
    array = array.copy()
    array[place] = value
    return array


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([IMAGE], [MASK.T], {}, r"image 0 has shape \(3, 4\).*\(4, 3\)"),
        ([IMAGE, IMAGE], [MASK], {}, "2 images"),
        ([IMAGE], [MASK * np.nan], {}, "no label"),
        (IMAGE, MASK, {}, r"For one image give \[X\]"),
        ([], [], {}, "no pixels"),
        (None, [MASK], {}, "list of images"),
        (["a.png"], [MASK], {}, "Image 0: expected real numbers"),
        ([IMAGE, IMAGE[..., 0]], [MASK] * 2, {}, "Image 1 has 1 features"),
        ([IMAGE, spoiled(IMAGE, (2, 1, 1), np.inf)], [MASK] * 2, {}, r"image 1, pixel \(2, 1\)"),
        ([(IMAGE, RIGHT, DOWN)], [MASK], {}, r"vertical.*Give \(2, 4, 1\)"),
        ([(IMAGE, DOWN, RIGHT)], [MASK], {"neighbours": 8}, "down-left"),
        ([(IMAGE, DOWN, RIGHT), IMAGE], [MASK] * 2, {}, "Image 1 has no edge features"),
        ([(IMAGE, DOWN, spoiled(RIGHT, (1, 2), -3))], [MASK], {}, r"horizontal edge \(1, 2\).*-3"),
        ([(IMAGE, spoiled(DOWN, (1, 3), np.inf), RIGHT)], [MASK], {}, r"edge \(1, 3\).*inf"),
        ([(IMAGE, spoiled(DOWN, (0, 3), np.nan), RIGHT)], [MASK], {}, r"edge \(0, 3\).*NaN"),
        ([IMAGE], [MASK], {"neighbours": 6}, "4 or 8"),
        ([IMAGE], [MASK], {"pairwise": "full"}, "pairwise must be"),
        ([IMAGE], [MASK], {"loss": "likelihood"}, "exact marginals"),
    ],
)
def test_bad_input_is_explained(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        GridSegmenter(**options).fit(X, y)


def test_prediction_needs_the_features_of_training(fitted):
    with pytest.raises(ValueError, match="3 features a pixel, but the training data has 2"):
        fitted.predict([np.zeros((4, 4, 3))])
    with pytest.raises(ValueError, match="edge features of its own"):
        fitted.predict([(IMAGE, DOWN, RIGHT)])
