import pickle

import numpy as np
import pytest
from scipy.ndimage import binary_dilation, gaussian_filter
from sklearn.base import clone
from slow_grid import all_labellings, potts_scores

import pslearn
from pslearn import GridSegmenter, load
from pslearn._data import edge_shapes
from pslearn._features import PixelEncoder, Tile
from pslearn.estimators import FitInput, _tiles
from pslearn.images import pixel_features
from pslearn.metrics import iou


def blobs(n, shape, n_labels=2, seed=0, noise=0.8):
    rng, widths = np.random.default_rng(seed), (3,) * len(shape) + (0,)
    y = [gaussian_filter(rng.normal(size=(*shape, n_labels)), widths).argmax(-1) for _ in range(n)]
    return [np.eye(n_labels)[t] + rng.normal(0, noise, (*shape, n_labels)) for t in y], y


def some(y, keep=0.2):
    rng = np.random.default_rng(1)
    return [np.ma.array(t, mask=rng.random(t.shape) > keep) for t in y]


@pytest.mark.parametrize(
    ("n_labels", "options"),
    [(2, {}), (3, {"neighbours": 6}), (2, {"pairwise": "directional", "loss": "hinge"})],
)
def test_couplings_through_a_volume_beat_lone_voxels(n_labels, options):
    (X, y), unseen = blobs(5, (6, 8, 9), n_labels), blobs(4, (7, 9, 8), n_labels, seed=5)
    alone = GridSegmenter("additive", alpha=0.1).fit(X, some(y))
    model = GridSegmenter(alpha=0.1, **options).fit(X, some(y))
    assert model.score(*unseen) > alone.score(*unseen) + 0.05
    assert model.predict_marginals(unseen[0])[0].shape == (7, 9, 8, n_labels)


def test_predictions_are_the_best_under_the_published_weights_and_the_spacing():
    X, y = blobs(8, (5, 6, 6))
    rng = np.random.default_rng(0)
    X = [(x, *(rng.random((*s, 1)) for s in edge_shapes(x.shape[:3], False))) for x in X]
    model = GridSegmenter(spacing=(0.4, 0.1, 0.2), alpha=0.01).fit(X, y)
    (constant, weight), labellings, smoothed = model.pairwise_, all_labellings(12, 2), 0
    for voxels, depth, vertical, horizontal in X:
        edges = depth[:1, :2, :3], vertical[:2, :1, :3], horizontal[:2, :2, :2]
        couplings = [constant / n + weight * e for n, e in zip((4, 1, 2), edges, strict=True)]
        unary = voxels[:2, :2, :3] @ model.coef_.T + model.intercept_
        best = labellings[potts_scores(unary, couplings, labellings).argmax()]
        assert model.predict([(voxels[:2, :2, :3], *edges)])[0].ravel().tolist() == best.tolist()
        smoothed += (best != unary.argmax(-1).ravel()).any()
    assert smoothed


def test_a_grey_volume_is_known_by_its_mask_and_survives_storage(tmp_path):
    X, y = blobs(2, (4, 5, 6))
    grey, options = [x[..., 1] - x[..., 0] for x in X], {"spacing": (3, 1, 1), "alpha": 0.1}
    model = GridSegmenter(**options).fit(grey, y)
    model.save(tmp_path / "model")
    stacked = clone(model).fit(np.array(grey)[..., None], np.array(y))
    for twin in (stacked, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict_marginals(grey), model.predict_marginals(grey))
    with pytest.raises(ValueError, match="warm_start=False"):
        model.set_params(warm_start=True, spacing=None).fit(grey, y)


VOLUME, MASK = np.arange(48.0).reshape(2, 3, 4, 2), np.arange(24).reshape(2, 3, 4) % 2


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([VOLUME], [MASK[0]], {}, r"volume 0 has shape \(2, 3, 4\).*\(3, 4\)"),
        ([VOLUME, VOLUME[0, 0]], [MASK] * 2, {}, r"Volume 1.*\(depth, height, width, features\)"),
        ([pixel_features(MASK, bands="all")], [MASK], {}, r"volume\[..., None\]"),
        ([VOLUME], [MASK], {"neighbours": 8}, "4 or 6 for volumes"),
        ([VOLUME], [MASK], {"spacing": (1, 1)}, "each of the 3 axes"),
        ([(VOLUME, VOLUME[1:])], [MASK], {}, "depth, vertical, horizontal"),
        ([np.where(VOLUME == 47, np.inf, 0)], [MASK], {}, r"volume 0, pixel \(1, 2, 3\)"),
        ([VOLUME * np.nan], [MASK], {}, "no label"),
    ],
)
def test_bad_input_is_explained(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        GridSegmenter(**options).fit(X, y)


@pytest.mark.parametrize("options", [{}, {"neighbours": 8}, {"pairwise": "directional"}])
def test_a_border_with_no_data_is_as_good_as_cut_off(options):
    X, y = blobs(3, (9, 10))
    model = GridSegmenter("hinge", alpha=1, **options).fit(X, y)
    alone = GridSegmenter("additive", alpha=1, solver="lbfgs").fit(X, y)
    with_nan = [np.pad(x, [(0, 3), (0, 0), (0, 0)], constant_values=np.nan) for x in X]
    masked = [np.ma.array(np.nan_to_num(x, nan=1e9), mask=np.isnan(x)) for x in with_nan]
    labels = [np.pad(t, [(0, 3), (0, 0)], constant_values=9) for t in y]
    for padded in (with_nan, masked):
        twin = clone(alone).fit(padded, labels)
        assert twin.classes_.tolist() == [0, 1]
        np.testing.assert_allclose(twin.coef_, alone.coef_, atol=0.01)
        assert model.score(padded, labels) == model.score(X, y)
        found, probabilities = model.predict(padded)[0], model.predict_marginals(padded)[0]
        assert found.tolist() == model.predict(X)[0].tolist() + [[None] * 10] * 3
        np.testing.assert_allclose(probabilities[:9], model.predict_marginals(X)[0], atol=0.01)
        assert probabilities.mask[9:].all()
    assert type(model.predict([X[0], with_nan[0]])[0]) is np.ndarray


def strokes(width):
    mask = np.zeros((60, 60), np.uint8)
    mask[10 : 10 + width, 5:55], mask[40 : 40 + width, 5:55] = 1, 2
    return mask


@pytest.mark.parametrize("mask", [strokes(1), strokes(6), np.stack([strokes(6), strokes(0)])])
def test_strokes_on_zero_are_refused_and_work_with_missing_label(mask):
    X = [(np.arange(60)[:, None] > 30) + np.zeros(mask.shape)]
    with pytest.raises(ValueError, match="missing_label=0"):
        GridSegmenter("additive", alpha=1).fit(X, [mask])
    model = GridSegmenter("additive", alpha=1, missing_label=0).fit(X, [mask])
    np.testing.assert_array_equal(model.predict(X)[0], X[0] + 1)


@pytest.mark.parametrize("gap", [-1, 255])
@pytest.mark.parametrize("width", [1, 25])
@pytest.mark.parametrize("dtype", [np.int16, float])
def test_a_gap_is_never_learned_as_a_class_however_little_it_covers(gap, width, dtype):
    truth = (np.arange(60) >= 30) + np.zeros((20, 60), dtype)
    mask = np.where(abs(np.arange(60) - 29.5) < width, gap, truth)
    with pytest.raises(ValueError, match=f"missing_label={gap}"):
        GridSegmenter("additive", alpha=1).fit([truth], [mask])
    model = GridSegmenter("additive", alpha=1, missing_label=gap).fit([truth], [mask])
    np.testing.assert_array_equal(model.predict([truth])[0], truth)


@pytest.mark.filterwarnings("error")
def test_a_background_of_zero_is_a_class():
    y, x = np.mgrid[:60, :60]
    objects = (np.hypot(y - 15, x - 15) < 9) + 2 * ((abs(y - 40) < 6) & (abs(x - 40) < 10))
    for mask, options in [(objects, {}), (strokes(2) % 2, {}), (strokes(2), {"missing_label": []})]:
        GridSegmenter("additive", alpha=1, **options).fit([mask], [mask])


@pytest.mark.parametrize(
    ("shape", "spacing"), [((500, 600), (1, 1)), ((1, 100_000), (1, 1)), ((50, 90, 80), (4, 1, 1))]
)
@pytest.mark.parametrize("share", [1e-5, 1e-3, 0.5])
def test_tiles_hold_each_label_once_and_little_else(shape, spacing, share):
    labelled = np.random.default_rng(0).random(shape) < share
    labelled[..., shape[-1] // 2] = True
    covered = np.zeros(shape, int)
    for tile in _tiles.labelled_tiles([labelled], spacing):
        covered[tile.window] += 1
        assert covered[tile.window].size <= 24**3
    assert covered.max() == covered[labelled].min() == 1
    near = labelled
    for axis, margin in enumerate((1, 2, 2) if len(shape) == 3 else (4, 4)):
        near = binary_dilation(near, np.ones(1 + 2 * margin * np.eye(len(shape), dtype=int)[axis]))
    assert covered.sum() <= max(2 * near.sum(), 2**16)


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize(
    ("shape", "diagonals"), [((40, 50), False), ((40, 50), True), ((9, 12, 14), False)]
)
def test_a_tile_has_the_pixels_and_inner_edges_of_its_image(shape, diagonals, own):
    rng = np.random.default_rng(0)
    pixels = rng.normal(size=(*shape, 3))
    pixels[..., :6, :] *= 3  # the mean contrast must be the whole image's, and not the tile's
    edges = [rng.random((*s, 2)) for s in edge_shapes(shape, diagonals)]
    X = [(pixels, *edges) if own else pixels]
    encoder = PixelEncoder(diagonals, False, (2.0, 1.0, 1.0)[-len(shape) :])
    window = (slice(2, 7), slice(3, 12), slice(7, 11))[-len(shape) :]
    tile = encoder.fit_transform(encoder.read(X), [Tile(0, window)])
    whole = encoder.transform(X)
    expected = whole.rows.dense.reshape(pixels.shape)[window]
    np.testing.assert_array_equal(tile.rows.dense, expected.reshape(-1, 3))
    for found, full in zip(tile.geometry.edges_of(0), whole.geometry.edges_of(0), strict=True):
        inside = tuple(
            slice(w.start, w.start + n) for w, n in zip(window, found.shape, strict=False)
        )
        np.testing.assert_allclose(found, full[inside], atol=0 if own else 0.03)


def test_tiles_learn_couplings_and_leave_far_pixels_out(monkeypatch):
    monkeypatch.setattr(_tiles, "_AFFORDABLE", 0)
    (image,), (truth,) = blobs(1, (200, 150))
    rows = np.ma.array(truth, mask=np.arange(200)[:, None] % 50 != 25 + 0 * truth)
    model = GridSegmenter(alpha=0.1).fit([image], [rows])
    assert model.score([image], [truth]) > 0.88  # a pixel alone is right at 0.81
    far = np.pad(image, [(0, 5000), (0, 0), (0, 0)], "wrap")
    labels = np.ma.vstack([rows, np.ma.masked_all((5000, 150), int)])
    prepared = model._prepare(FitInput([far], [labels]), model._settings(), None)
    assert prepared.problem.summary.class_mass.tolist() == np.bincount(rows.compressed()).tolist()
    assert prepared.problem.summary.n_parts < truth.size


@pytest.mark.parametrize("loss", ["ramp", "additive"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_feature_that_hardly_varies_along_the_strokes_does_not_decide_elsewhere(loss, axis):
    across, along = np.meshgrid(*[np.linspace(-1, 1, 400)] * 2, indexing="xy" if axis else "ij")
    truth = np.hypot(across, along) < 0.5
    grey = truth + 0.3 * np.random.default_rng(0).normal(size=truth.shape)
    X = [np.stack([grey, across**2, across**2 * (1 - along**2)], axis=-1)]
    strokes = np.where(np.abs(across) < 0.01, truth, -1)
    assert GridSegmenter(loss, missing_label=-1).fit(X, [strokes]).score(X, [truth]) > 0.9


@pytest.mark.parametrize("across", [True, False])
def test_couplings_do_not_wear_thin_lines_away(across):
    y, x = np.mgrid[:120, :120]
    truth = ((x + y // 3) % 24 < 2).astype(int)
    X = [truth + np.random.default_rng(seed).normal(0, 0.4, truth.shape) for seed in (0, 1)]
    drawn = y % 10 == 0 if across else (y < 60) & ((x + y // 3) % 12 == 0)
    alone, coupled = (
        GridSegmenter(loss, missing_label=-1).fit(X[:1], [np.where(drawn, truth, -1)])
        for loss in ("additive", "ramp")
    )
    scores = [iou([truth], model.predict(X[1:]), background=0) for model in (alone, coupled)]
    assert scores[1] > scores[0] + 0.03


def test_strokes_that_the_scores_get_right_still_give_couplings_that_clean_the_rest():
    y, x = np.mgrid[:80, :80]
    truth = (np.hypot(y - 40, x - 40) < 22).astype(int)
    scribbles = np.where((y == 40) & (abs(x - 40) < 15) | (y == 5), truth, -1)
    image = truth + np.random.default_rng(0).normal(0, np.where(scribbles < 0, 0.25, 0.05))
    alone, coupled = (
        GridSegmenter(loss, missing_label=-1).fit([image], [scribbles]).score([image], [truth])
        for loss in ("additive", "ramp")
    )
    assert 1 - coupled < (1 - alone) / 2


def test_a_bad_value_under_a_stroke_is_named_by_its_place():
    image, scribbles = np.zeros((300, 300)), np.full((300, 300), -1)
    scribbles[10, 5:50], scribbles[200, 100:150], image[200, 120] = 0, 1, np.inf
    with pytest.raises(ValueError, match=r"pixel \(200, 120\)"):
        GridSegmenter(missing_label=-1).fit([image], [scribbles])


@pytest.mark.parametrize(
    "options",
    [{"neighbours": 8}, {"class_weight": "balanced"}, {"l1_ratio": 0.5}, {"early_stopping": True}],
)
def test_a_fit_to_scribbles_takes_weights_validation_and_a_warm_start(options, tmp_path):
    y, x = np.mgrid[:30, :40]
    truth = (np.hypot(y - 15, x - 20) < 10).astype(int)
    X = list(truth + np.random.default_rng(0).normal(0, 0.4, (5, *truth.shape)))
    masks = [np.where(y % 10 == 5, truth, -1)] * 4 + [np.where(y % 10 == 5, 1 - truth, -1)]
    model = GridSegmenter(missing_label=-1, warm_start=True, **options)
    model.fit(X, masks, [1, 2, 1, 1, 0])
    assert model.score(X[4:], [truth]) > 0.96
    model.fit(X[:4], masks[:4], validation=(X[4:], [truth])).save(tmp_path / "model.psl")
    assert pslearn.load(tmp_path / "model.psl").score(X[4:], [truth]) > 0.96
