import numpy as np
import pytest
from tiny_models import write_vit

from pslearn import GridSegmenter
from pslearn.encoders import ImageEncoder
from pslearn.images import pixel_features, segment
from pslearn.images._upsampling import Upsampled
from pslearn.metrics import iou


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    pytest.importorskip("transformers")
    return ImageEncoder(write_vit(tmp_path_factory.mktemp("vit")), size=64, progress=False)


def disc(seed, n_bands=1):
    y, x = np.mgrid[:40, :56]
    truth = (np.hypot(y - 20, x - 24 - seed) < 12).astype(int)
    noise = np.random.default_rng(seed).normal(0, 0.05, (*truth.shape, n_bands))
    return 0.3 + 0.4 * truth[..., None] + noise, np.where(y % 16 == 4, truth, -1), truth


def test_an_edge_inside_a_cell_stays_sharp():
    guide = (np.arange(80) >= 42)[:, None] + np.zeros((16, 80, 1), np.float32)
    cells = guide.reshape(2, 8, 10, 8, 1).mean(axis=(1, 3))
    found = Upsampled([cells], guide).map(lambda features: features, 1)
    assert np.abs(found - guide).max() < 0.26  # the mixed cell holds 0.75


def test_on_a_flat_image_cells_lie_evenly_over_their_own_slice():
    centres = np.moveaxis(np.indices((6, 10), np.float32), 0, -1)
    upsampled = Upsampled([centres, centres + 50], np.zeros((2, 30, 50, 1), np.float32))
    found = upsampled.at((np.array([0, 1]), np.array([12, 22]), np.array([7, 37])))
    np.testing.assert_allclose(found, [[2, 1], [54, 57]], atol=1e-4)


@pytest.mark.parametrize("n_bands", [1, 3, 5])
def test_a_model_on_encoded_features_serves_other_images(encoder, n_bands):
    images, strokes, truth = zip(*(disc(seed, n_bands) for seed in range(3)), strict=True)
    X = [pixel_features(image, encoder=encoder, n_components=8) for image in images]
    np.testing.assert_array_equal(X[0][..., :-8], pixel_features(images[0]))
    X = [features[..., -8:] for features in X]
    model = GridSegmenter("additive", alpha=1e-3, missing_label=-1).fit(X[:2], strokes[:2])
    assert iou(truth[2:], model.predict(X[2:])) > 0.75
    assert iou(truth[0], segment(images[0], strokes[0], encoder=encoder)) > 0.98


def test_a_picture_has_the_same_vectors_however_it_is_given(encoder):
    grey = (255 * disc(0)[0][..., 0]).astype(np.uint8)

    def vectors(image, **options):
        return pixel_features(image, encoder=encoder, n_components=8, **options)[..., -8:]

    expected = vectors(grey)
    for found in [
        vectors(np.dstack([grey] * 3)),
        vectors(grey * 4.0, value_range=(0, 1020)),
        vectors(np.stack([grey, grey])[..., None])[1],
    ]:
        np.testing.assert_allclose(found, expected, atol=0.05 * expected.std())


@pytest.mark.parametrize("shape", [(1, 1), (2, 90), (150, 70)])
def test_any_size_is_encoded_and_no_data_stays_so(encoder, shape):
    image = np.random.default_rng(0).random(shape)
    image[1:2, :3] = np.nan
    features = pixel_features(image, encoder=encoder)
    np.testing.assert_array_equal(~np.isfinite(features).all(axis=-1), np.isnan(image))


def test_bad_encoders_and_ranges_are_explained(encoder):
    image, strokes, _ = disc(0)
    with pytest.raises(ValueError, match="ImageEncoder"):
        segment(image, strokes, encoder="facebook/dinov2-small")
    with pytest.raises(ValueError, match="n_components"):
        pixel_features(image, encoder=encoder, n_components=0)
    with pytest.raises(ValueError, match="value_range"):
        pixel_features(3000 * image, bands="all", encoder=encoder)
