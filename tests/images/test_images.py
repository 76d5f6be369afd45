import numpy as np
import pytest
from scipy import ndimage

from pslearn.annotation import Not
from pslearn.images import pixel_features, segment
from pslearn.images._colour import lab_colours


def scene(noise=0.1):
    """A red disc and a blue bar on green, their true labels, and one stroke in each region."""
    y, x = np.mgrid[:60, :80]
    truth = np.where(np.hypot(y - 30, x - 22) < 15, 1, np.where((abs(x - 60) < 7) & (y > 9), 2, 0))
    colours = np.array([[0.3, 0.6, 0.3], [0.7, 0.3, 0.3], [0.3, 0.3, 0.7]])
    image = colours[truth] + np.random.default_rng(0).normal(0, noise, (60, 80, 3))
    scribbles = np.full((60, 80), -1)
    scribbles[4, 5:40], scribbles[30, 14:30], scribbles[20:45, 60] = 0, 1, 2
    return image.clip(0, 1), scribbles, truth


def test_colours_agree_with_scikit_image():
    colour = pytest.importorskip("skimage.color")
    image = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    np.testing.assert_allclose(
        lab_colours(image / np.float32(255)), colour.rgb2lab(image), atol=0.05
    )


def test_every_spelling_of_a_picture_has_the_same_features():
    grey = np.random.default_rng(0).integers(0, 256, (9, 12), np.uint8)
    rgb = np.dstack([grey] * 3)
    forms = [
        grey[..., None],
        rgb,
        np.dstack([rgb, 255 - grey]),
        rgb / 255,
        rgb.astype(int).tolist(),
    ]
    for form in [*forms, grey.astype(np.uint16) * 257]:
        np.testing.assert_allclose(
            pixel_features(form, bands="photo"), pixel_features(grey), atol=1e-3
        )


def colour_of(image, **options):
    """The features that depend on a pixel's own colour alone, but for the first row's."""
    return pixel_features(image, **options)[1:, :, :10]


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("stray", [-1000, -0.01, 1.01, 3, 200, 1e9])
def test_one_pixel_does_not_change_what_a_grey_means(white, stray):
    image = white * scene()[0]
    changed = image.copy()
    changed[0, 0] = white * stray
    np.testing.assert_array_equal(colour_of(changed), colour_of(image))
    assert np.isfinite(pixel_features(changed)).all()


@pytest.mark.parametrize("scale", np.geomspace(1e-6, 1e6, 25))
def test_a_grey_means_the_same_in_dark_and_bright_images_or_the_range_is_asked_for(scale):
    noise = np.random.default_rng(0).uniform(0.9, 1, (20, 20))
    images = [scale * level * noise for level in (0.2, 0.5, 1)]
    for image in images:
        image[5, 5] = 0.2 * scale
    accepted = []
    for image in images:
        try:
            accepted.append(colour_of(image)[4, 5])
        except ValueError as error:
            assert "value_range" in str(error)
        given = colour_of(image, value_range=(0, scale))
        np.testing.assert_allclose(given, colour_of(image / scale), atol=1e-4)
    assert all(np.array_equal(found, accepted[0]) for found in accepted)


@pytest.mark.parametrize("value_range", [1, (1, 1), (0, np.inf), (0, 1, 2), "ab"])
def test_a_bad_range_is_explained(value_range):
    with pytest.raises(ValueError, match="value_range must be two numbers"):
        pixel_features(np.eye(3), value_range=value_range)


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (2, 2, 3)])
def test_tiny_and_flat_images_have_finite_features(shape):
    for image in [np.full(shape, 100.0), np.random.default_rng(0).random(shape)]:
        features = pixel_features(image)
        assert features.shape == (*shape[:2], 32)
        assert np.isfinite(features).all()


def test_strokes_spread_to_their_regions_through_noise():
    image, scribbles, truth = scene()
    assert (segment(image, scribbles) == truth).mean() > 0.99


def test_one_click_a_region_is_enough_for_a_clean_image():
    image, _, truth = scene(noise=0.01)
    clicks = np.full(truth.shape, -1)
    clicks[3, 3], clicks[30, 22], clicks[30, 60] = 0, 1, 2
    np.testing.assert_array_equal(segment(image, clicks), truth)


@pytest.mark.parametrize("zoom", [1, 11])
def test_scribbles_are_kept_and_boundaries_are_fine_at_any_size(zoom):
    image, scribbles, truth = (a.repeat(zoom, 0).repeat(zoom, 1)[1:] for a in scene(noise=0.02))
    scribbles[4 * zoom, 6] = truth[4 * zoom, 6] = 2  # against its colour
    np.testing.assert_array_equal(segment(image, scribbles), truth)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(50, 60), (9, 24, 24)])
def test_every_region_of_an_object_holds_a_stroke(seed, shape):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=shape), 2)
    looks = np.digitize(field, np.quantile(field, [1 / 3, 2 / 3]))
    scribbles = np.where(rng.random(shape) < 0.005, looks, -1)
    scribbles[..., [0, -1], :] = scribbles[..., [0, -1]] = 0
    mask = segment(looks, scribbles, layout="regions")
    neighbours = np.ones((3, 3)) if len(shape) == 2 else None
    for k in (1, 2):
        region_of, n_regions = ndimage.label(mask == k, neighbours)
        assert set(region_of[scribbles == k]) == set(range(1, n_regions + 1))


def test_the_background_shows_through_a_hole_that_has_no_stroke():
    y, x = np.mgrid[:60, :60]
    radius = np.rint(np.hypot(y - 30, x - 30))
    truth = ((radius > 11) & (radius < 20)).astype(int)
    scribbles = np.where((radius == 16) & (x < 30) | (y == 2), truth, -1)
    np.testing.assert_array_equal(segment(truth, scribbles), truth)


def test_scribbles_may_be_names_sets_and_denials():
    image, scribbles, truth = scene(noise=0.02)
    names = np.array(["grass", "ball", "post", None])
    drawn = names[scribbles]
    drawn[55, 5], drawn[55, 40] = {"ball", "post"}, Not("grass")
    mask = segment(image, drawn)
    assert mask[55, 5] != "grass"
    assert mask[55, 40] != "grass"
    assert (mask == names[truth]).mean() > 0.99


def test_the_range_of_an_image_does_not_matter():
    image, scribbles, _ = scene()
    np.testing.assert_array_equal(segment(image * 4096 - 900, scribbles), segment(image, scribbles))


def test_a_hot_pixel_does_not_matter():
    image, scribbles, truth = scene()
    image[0, 0] = 1e6
    assert (segment(image, scribbles) == truth).mean() > 0.99


def test_one_row_one_label_and_a_flat_image_have_answers():
    row, marks = np.array([[0, 0, 0, 0, 9, 9]]), np.array([[5, -1, -1, -1, -1, 7]])
    assert segment(row, marks).tolist() == [[5, 5, 5, 5, 7, 7]]
    assert segment(row.T, marks.T).ravel().tolist() == [5, 5, 5, 5, 7, 7]
    assert segment(row * 0, marks).tolist() == [[5, 5, 5, 7, 7, 7]]
    assert segment(row, np.minimum(marks, 5)).tolist() == [[5] * 6]
    assert segment([[3]], [[4]]).tolist() == [[4]]


@pytest.mark.parametrize(
    ("image", "scribbles", "message"),
    [
        (np.eye(3), np.full((3, 4), 1), r"shape \(3, 3\).*shape \(3, 4\)"),
        (np.eye(3), np.full((3, 3), -1), "no pixel is scribbled"),
        (np.eye(3), np.diag([1, 0, 2]), "pass missing_label=0"),
        (np.eye(9), np.arange(81).reshape(9, 9) - 1, "80 labels"),
        (np.diag([1, np.inf, 1]), np.eye(3), r"pixel \(1, 1\) of the image is inf"),
        (np.zeros((3, 3, 7, 2)), np.eye(3), r"shape \(3, 3, 7, 2\)"),
        (np.zeros((0, 3)), np.eye(3), r"shape \(0, 3, 1\)"),
        (np.full((3, 3), np.nan), np.eye(3), "no pixel is scribbled"),
        ("photo.png", np.eye(3), "array of numbers"),
    ],
)
def test_bad_input_is_explained(image, scribbles, message):
    with pytest.raises(ValueError, match=message):
        segment(image, scribbles)
