import pickle

import numpy as np
import pytest
from tiny_models import write_model, write_vit

from pslearn.encoders import ImageEncoder, _image_network, _vector_cache

RNG = np.random.default_rng(0)
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
PATCHES = SIZES | {"intermediate_size": 16, "image_size": 32, "patch_size": 8}


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return write_vit(tmp_path_factory.mktemp("vit"))


@pytest.fixture
def tiles(monkeypatch):
    """The tiles that a network is run on, starting from an empty cache in memory."""
    seen, encode = [], _image_network.ImageNetwork.encode
    monkeypatch.setattr(
        _image_network.ImageNetwork, "encode", lambda self, t: seen.append(t) or encode(self, t)
    )
    _vector_cache._in_memory.cache_clear()
    return seen


def test_the_cells_are_the_models_own_patches(vit):
    import torch
    from transformers import AutoModel

    image = RNG.integers(0, 256, (48, 64, 3), np.uint8)
    pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        output = AutoModel.from_pretrained(vit)(torch.tensor(pixels).permute(2, 0, 1)[None].float())
    patches = output.last_hidden_state[0, 1:].reshape(6, 8, 16).numpy()
    np.testing.assert_allclose(ImageEncoder(vit, size=64)([image])[0], patches, atol=3e-3)


@pytest.mark.parametrize(
    ("kind", "settings", "stride"),
    [
        ("dinov2_with_registers", SIZES | {"image_size": 32, "patch_size": 8}, 8),
        ("vit", PATCHES, 8),
        ("clip", {"vision_config": PATCHES, "text_config": SIZES | {"vocab_size": 9}}, 8),
        ("resnet", {"embedding_size": 8, "hidden_sizes": [8, 16, 16], "depths": [1, 1, 1]}, 8),
    ],
)
@pytest.mark.parametrize("shape", [(30, 17), (150, 203)])
def test_a_spot_shows_in_the_cell_that_covers_it(tmp_path, kind, settings, stride, shape):
    encoder = ImageEncoder(write_model(tmp_path, kind, **settings), size=64)
    plain = np.full(shape, 0.5)
    marked, spot = plain.copy(), np.array([0.8, 0.6]) * shape
    half = max(shape) // 50 + 1
    marked[tuple(slice(int(at) - half, int(at) + half) for at in spot)] = 1
    before, after = encoder([plain, marked])
    assert max(before.shape[:2]) == -(-max(*shape, 64) // stride)
    change = np.linalg.norm(after - before, axis=2)
    cell = np.array(np.unravel_index(change.argmax(), change.shape))
    assert np.abs(cell + 0.5 - spot / shape * change.shape).max() <= 1.5


def test_a_large_image_goes_in_small_tiles_that_join_exactly(vit, tiles):
    encoder, image = ImageEncoder(vit, size=64), RNG.random((160, 112, 3))
    (corner,) = encoder([image[-64:, -64:]])
    tiles.clear()
    (whole,) = encoder([image])
    assert whole.shape == (20, 14, 16) and {tile.shape for tile in tiles} == {(3, 64, 64)}
    np.testing.assert_allclose(whole[-7:, -7:], corner[1:, 1:], atol=3e-3)


def test_grey_colour_bands_and_slices_agree(vit):
    encoder, bands = ImageEncoder(vit, size=64), RNG.random((20, 20, 4), np.float32)
    last = bands[..., 3]
    colour, grey, single = encoder([bands[..., :3], np.dstack([last] * 3), last[..., None]])
    np.testing.assert_allclose(single, grey, atol=3e-3)
    np.testing.assert_allclose(encoder([bands])[0], np.dstack([colour, grey]), atol=3e-3)
    np.testing.assert_array_equal(encoder(np.moveaxis(bands, 2, 0))[3], single)
    many, twelve = encoder([np.repeat(bands, 30, axis=2), np.repeat(bands, 3, axis=2)])
    np.testing.assert_allclose(many, twelve, atol=3e-3)
    gaps, filled = (encoder([np.where(last < 0.1, value, last)]) for value in (np.nan, 0.5))
    np.testing.assert_array_equal(gaps, filled)


def test_a_tile_is_encoded_once_and_the_encoder_is_a_value(vit, tiles, tmp_path):
    encoder, image = ImageEncoder(vit, size=64, cache=tmp_path), RNG.random((9, 9))
    first = encoder([image])
    tiles.clear()
    np.testing.assert_array_equal(list(pickle.loads(pickle.dumps(encoder)).stream([image])), first)
    assert not tiles
    assert ImageEncoder._from_state(encoder._state()) == ImageEncoder(str(vit), size=64)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((20, 20, 3)), r"give \[image\]"),
        (np.zeros((20, 20)), r"give \[image\]"),
        ([np.zeros((3, 20, 20))], "bands seem to come first"),
        ([np.zeros((9, 9)), np.full((9, 9), 255.0)], "Image 1 holds float64 values from 255"),
        ([np.full((9, 9), 4095, np.uint16)], "uint16 values"),
        (["photo.png"], "Give numbers"),
    ],
)
def test_what_would_be_misread_is_refused(vit, images, message):
    with pytest.raises(ValueError, match=message):
        ImageEncoder(vit, size=64)(images)


def test_a_model_without_a_grid_is_refused(bert, tmp_path):
    with pytest.raises(ValueError, match="no image model"):
        ImageEncoder(bert)([np.zeros((9, 9))])
    shuffling = write_model(tmp_path, "vit_mae", **PATCHES, mask_ratio=0.0)
    with pytest.raises(ValueError, match="at random"):
        ImageEncoder(shuffling)([np.zeros((9, 9))])
