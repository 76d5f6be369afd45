import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from pslearn import GridSegmenter
from pslearn.images import pixel_features, segment
from pslearn.images._texture import Texture
from pslearn.metrics import dice

pytestmark = pytest.mark.filterwarnings("error")


def disc(side=64):
    """Its mask, and a stroke inside and two outside."""
    y, x = np.mgrid[:side, :side] * (64 / side)
    truth = (np.hypot(y - 32, x - 28) < 18).astype(int)
    drawn = ((abs(y - 32) < 1) & (abs(x - 28) < 11)) | (abs(y - 4) < 1) | (abs(x - 59) < 1)
    return truth, np.where(drawn, truth, -1)


def bands_with_one_signal(n_bands, band):
    truth, scribbles = disc(48)
    image = np.random.default_rng(0).normal(1000, 30, (*truth.shape, n_bands))
    image[..., band] += 120 * truth
    return image.astype(np.uint16), scribbles, truth


@pytest.mark.parametrize(("n_bands", "band"), [(2, 1), (4, 3), (5, 4), (200, 137)])
def test_every_band_is_used(n_bands, band):
    image, scribbles, truth = bands_with_one_signal(n_bands, band)
    assert (segment(image, scribbles, texture=False) == truth).mean() > 0.98
    X = [pixel_features(image)]
    dense = np.where(np.random.default_rng(0).random(truth.shape) < 0.5, truth, -1)
    model = GridSegmenter("additive", alpha=10.0, missing_label=-1).fit(X, [dense])
    assert model.score(X, [truth]) > 0.95


@pytest.mark.parametrize("n_bands", [2, 4])
def test_alpha_is_dropped_where_the_caller_or_pillow_says_so(n_bands):
    pillow = pytest.importorskip("PIL.Image")
    image, scribbles, _ = bands_with_one_signal(n_bands, 0)
    image = (image // 8).astype(np.uint8)
    for call in (pixel_features, lambda *a, **k: segment(*a, scribbles, texture=False, **k)):
        expected = call(image[..., :-1])
        np.testing.assert_array_equal(call(image, bands="photo"), expected)
        np.testing.assert_array_equal(call(pillow.fromarray(image)), expected)


@pytest.mark.parametrize("n_bands", [2, 4])
def test_a_model_fitted_without_alpha_names_the_argument_that_drops_it(n_bands):
    image, _, truth = bands_with_one_signal(n_bands, 0)
    model = GridSegmenter("additive", alpha=1).fit([pixel_features(image, bands="photo")], [truth])
    with pytest.raises(ValueError, match="bands='photo'"):
        model.predict([pixel_features(image)])


def test_markers_whose_zero_is_unlabelled_are_refused_beside_a_strip_of_minus_one():
    truth, scribbles = disc()
    markers = scribbles + 1
    markers[:, :2] = -1
    with pytest.raises(ValueError, match=r"missing_label=\[0, -1\]"):
        segment(truth, markers)
    np.testing.assert_array_equal(segment(truth, markers, missing_label=[0, -1]), truth + 1)
    assert (segment(truth, markers, missing_label=[-1]) == 0).mean() > 0.8


def test_a_background_that_fills_all_but_a_box_is_a_class():
    truth = np.zeros((80, 80), int)
    truth[32:48, 28:38], truth[32:48, 42:52] = 1, 2
    scribbles = np.zeros_like(truth)
    scribbles[26:54, 24:56] = -1
    scribbles[34:46, 33], scribbles[34:46, 47] = 1, 2
    np.testing.assert_array_equal(segment(truth, scribbles), truth)


@pytest.mark.parametrize("n_bands", [1, 3, 6])
def test_what_lies_under_a_mask_changes_nothing(n_bands):
    truth, scribbles = disc(48)
    image = truth[..., None] + np.random.default_rng(0).normal(0, 0.2, (*truth.shape, n_bands))
    void = np.zeros(truth.shape, bool)
    void[20:30, :18] = True
    with_nan, masked = image.copy(), np.ma.array(image, copy=True)
    with_nan[void, 0], masked.data[void], masked[void, -1] = np.nan, 1e9, np.ma.masked
    found = segment(with_nan, scribbles, texture=False)
    np.testing.assert_array_equal(found.mask, void)
    assert (found == truth).mean() > 0.98
    assert segment(masked, np.where(void, 7, scribbles), texture=False).tolist() == found.tolist()
    features = pixel_features(with_nan)
    np.testing.assert_array_equal(np.isnan(features).any(axis=2), void)
    np.testing.assert_array_equal(pixel_features(masked), features)


def test_no_label_crosses_a_gap_in_the_data_and_an_island_goes_by_its_colour():
    row = np.array([[5, 5, 5, 5, 5, 5, np.nan, 5, 5, 5, 5, 5, 5, 5, 5, 9, np.nan, 9]])
    marks = np.full(row.shape, -1)
    marks[0, 5], marks[0, 14], marks[0, 15] = 0, 1, 2
    assert segment(row, marks).tolist() == [[0] * 6 + [None] + [1] * 8 + [2, None, 2]]


def two_textures(side=96):
    truth, scribbles = disc(side)
    noise = np.random.default_rng(0).normal(size=truth.shape)
    along, across = gaussian_filter(noise, (0.5, 2)), gaussian_filter(noise, (2, 0.5))
    return np.where(truth, along, across), scribbles, truth


@pytest.mark.parametrize("tint", [[1], [1, 0.6, 0.3]])
def test_regions_of_one_colour_are_told_apart_by_texture(tint):
    image, scribbles, truth = two_textures()
    image = (image[..., None] + 2) * tint
    assert (segment(image, scribbles) == truth).mean() > 0.96
    assert (segment(image, scribbles, texture=False) == truth).mean() < 0.9


@pytest.mark.parametrize("pooled", [False, True])
def test_texture_is_the_same_at_single_pixels_as_in_the_whole(pooled):
    channels = np.random.default_rng(0).normal(0, 25, (2, 300, 45, 1)).astype(np.float32)
    places = tuple(np.random.default_rng(1).integers(size, size=30) for size in (2, 300, 45))
    places[1][:4] = 254, 255, 256, 257
    texture = Texture(channels, (2, 1, 1), pooled)
    alone = np.concatenate([texture.at(tuple(np.c_[at])) for at in np.transpose(places)])
    whole = texture.map(lambda features: features, alone.shape[1])
    for found in (alone, texture.at(places)):
        np.testing.assert_allclose(found, whole[places], atol=0.01)


def test_a_thin_ring_is_a_region_beside_things_that_look_like_it():
    y, x = np.mgrid[:100, :100]
    radius = np.hypot(y - 50, x - 50)
    truth = np.digitize(-radius, [-22, -16])
    image = np.array([0.1, 0.4, 0.9])[truth] + np.random.default_rng(0).normal(0, 0.05, y.shape)
    image[:12] += 0.8
    image[85:] += 0.3
    drawn = np.isin(np.rint(radius), (8, 19, 28))
    assert dice([truth], [segment(image, np.where(drawn, truth, -1))]) > 0.97


def test_heart_scans_are_segmented_better_than_by_the_random_walker(data_dir):
    walker = pytest.importorskip("skimage.segmentation").random_walker
    with np.load(data_dir / "acdc-scribbles" / "acdc.npz") as scans:
        X, y, drawn = (scans[key][3:80:10] for key in ("X", "y", "scribbles"))
    ours = [segment(image, own) for image, own in zip(X, drawn, strict=True)]
    theirs = [walker(a / 255, b + 1, 1000, "bf") - 1 for a, b in zip(X, drawn, strict=True)]
    assert dice(y, ours, background=0) > dice(y, theirs, background=0)


def test_strokes_on_two_thin_lines_find_all_of_them():
    y, x = np.mgrid[:160, :160]
    truth = (y % 20 < 3).astype(int)
    image = truth + np.random.default_rng(0).normal(0, 0.2, truth.shape)
    scribbles = np.where(np.isin(y, (21, 31, 41, 51)) & (x < 60), truth, -1)
    found = segment(image, scribbles)
    assert (found == truth).mean() > 0.98
    np.testing.assert_array_equal(found, segment(image, scribbles, layout="details"))
    assert (found != segment(image, scribbles, layout="regions")).any()


def test_strokes_on_several_blobs_find_the_rest():
    y, x = np.mgrid[:120, :120]
    truth = (np.hypot(y % 30 - 15, x % 30 - 15) < 8).astype(int)
    image = truth + np.random.default_rng(0).normal(0, 0.25, truth.shape)
    scribbles = np.where(y % 60 == 29, 0, -1)
    for i, j in [(0, 0), (0, 90), (30, 60), (60, 0), (90, 30), (90, 90)]:
        scribbles[i + 14 : i + 17, j + 12 : j + 18] = 1
    assert (segment(image, scribbles) == truth).mean() > 0.97
    assert (segment(image, scribbles, layout="regions") == truth).mean() < 0.9


def test_a_micrograph_is_segmented_at_least_as_well_as_by_a_forest(data_dir):
    feature = pytest.importorskip("skimage.feature")
    from sklearn.ensemble import RandomForestClassifier

    with np.load(next((data_dir / "membranes").glob("*.npz"))) as membranes:
        image, truth = membranes["X"][8], membranes["y"][8] == 1
    drawn = np.zeros(truth.shape, bool)
    drawn[32::64] = True
    features = feature.multiscale_basic_features(image / 255, sigma_min=0.5, sigma_max=8)
    forest = RandomForestClassifier(30, random_state=0).fit(features[drawn], truth[drawn])
    theirs = forest.predict(features.reshape(truth.size, -1)).reshape(truth.shape)
    ours = segment(image, np.ma.array(truth, mask=~drawn))
    assert (ours & truth).sum() / (ours | truth).sum() > (theirs & truth).sum() / (
        theirs | truth
    ).sum()


def ball(shape, spacing):
    """A noisy ball, its mask, and strokes in one slice."""
    z, y, x = ((np.arange(n) - n // 2) * step for n, step in zip(shape, spacing, strict=True))
    truth = (z[:, None, None] ** 2 + y[:, None] ** 2 + x**2 < 12**2).astype(int)
    scribbles = np.full(shape, -1)
    scribbles[shape[0] // 2, 19:22, 13:28], scribbles[shape[0] // 2, [2, -3]] = 1, 0
    return truth + np.random.default_rng(0).normal(0, 0.3, shape), scribbles, truth


@pytest.mark.parametrize(
    ("depth", "spacing"), [(32, (1, 1, 1)), (11, (3, 1, 1)), (91, (1, 1, 1)), (91, (3, 1, 1))]
)
def test_strokes_in_one_slice_spread_through_a_volume(depth, spacing):
    volume, scribbles, truth = ball((depth, 40, 40), spacing)
    found = segment(volume, scribbles, spacing=spacing, texture=False)
    assert (found & truth).sum() / (found | truth).sum() > 0.93


@pytest.mark.parametrize("shape", [(1, 1, 6), (1, 6, 1), (6, 1, 1)])
@pytest.mark.parametrize("options", [{}, {"bands": "all"}, {"layout": "details"}])
def test_a_volume_may_be_one_line_with_a_click_at_each_end(shape, options):
    line, marks = np.reshape([0, 0, 0, 0, 9, 9], shape), np.reshape([5, -1, -1, -1, -1, 7], shape)
    assert segment(line, marks, **options).ravel().tolist() == [5, 5, 5, 5, 7, 7]


def test_the_features_of_a_volume_follow_its_spacing():
    z = np.arange(41.0)[:, None, None] + np.zeros((41, 3, 3))
    fine, thick = np.sin(z / 6), np.sin(z / 6)[::2]
    expected = pixel_features(fine[..., None])[20, 1, 1, -4:]
    np.testing.assert_allclose(
        pixel_features(thick, spacing=(2, 1, 1))[10, 1, 1, -4:], expected, atol=0.02
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": "some"}, "bands must be"),
        ({"bands": "photo"}, "at most 4"),
        ({"layout": "cells"}, "layout must be"),
        ({"texture": "yes"}, "texture must be"),
        ({"spacing": (1, 1, 1)}, "each of the 2 axes"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        segment(np.zeros((3, 3, 5)), np.eye(3) - 1, **options)
