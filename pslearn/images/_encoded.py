"""A pretrained encoder's vectors as features of pixels, with fewer dimensions."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import ndimage

from pslearn.encoders import ImageEncoder
from pslearn.images._levels import levels
from pslearn.images._picture import Floats, Picture
from pslearn.images._upsampling import Upsampled

Range = tuple[float | np.ndarray, float | np.ndarray]  # black and white, perhaps for each band

_OWN_COMPONENTS = 6  # a few strokes cannot weigh more
_SAMPLE = 1 << 14  # cells from which an image's own components are found
# Stored models depend on the reference images, so these and the way that they are drawn are fixed.
_N_REFERENCES, _REFERENCE_SIDE, _N_SHAPES = 6, 144, 40


def check_encoder(encoder: object) -> None:
    if not isinstance(encoder, ImageEncoder | None):
        raise ValueError(
            f"encoder is {encoder!r}; give a pslearn.encoders.ImageEncoder, such as "
            "ImageEncoder('facebook/dinov2-small')"
        )


def shared_features(
    encoder: ImageEncoder, picture: Picture, span: Range, n_components: int
) -> Upsampled:
    """Features that mean the same in every image."""
    n_bands = picture.pixels.shape[-1]
    basis = _shared_basis(encoder, 3 if n_bands == 1 else n_bands, n_components)
    grids = [grid @ basis for grid in _grids(encoder, picture, span)]
    groups = np.array_split(picture.pixels, min(n_bands, 3), axis=-1)
    guide = levels(np.stack([group.mean(-1, np.float32) for group in groups], axis=-1), *span)
    return Upsampled(grids, guide)


def own_features(encoder: ImageEncoder, picture: Picture, span: Range, guide: Floats) -> Upsampled:
    """The principal components of this picture, which serve no other."""
    grids = list(_grids(encoder, picture, span))
    step = len(grids) * grids[0][..., 0].size // _SAMPLE + 1
    sample = np.concatenate([grid.reshape(-1, grid.shape[-1])[::step] for grid in grids])
    sample -= sample.mean(axis=0)
    basis = np.linalg.eigh(sample.T @ sample)[1][:, -_OWN_COMPONENTS:]
    return Upsampled([grid @ basis for grid in grids], guide)


def _grids(encoder: ImageEncoder, picture: Picture, span: Range) -> Iterator[Floats]:
    slices = picture.pixels if len(picture.shape) == 3 else picture.pixels[None]
    return encoder.stream(levels(one, *span).clip(0, 1) for one in slices)


@lru_cache(maxsize=4)
def _shared_basis(encoder: ImageEncoder, n_bands: int, n_components: int) -> Floats:
    """(width, components): the directions in which vectors vary most on some generated images.

    Principal components would swap and flip with the rounding of another machine, and a stored
    model would misread them. So fixed random directions are bent towards them by two steps of
    power iteration, and then made orthonormal by the least change: both are smooth in the vectors.
    """
    rng = np.random.RandomState(0)  # unlike the newer generators, its numbers never change
    images = [_reference(rng, n_bands, is_grey=k % 2 == 0) for k in range(_N_REFERENCES)]
    vectors = np.concatenate([grid.reshape(-1, grid.shape[-1]) for grid in encoder.stream(images)])
    if vectors.shape[1] <= n_components:
        return np.eye(vectors.shape[1], dtype=np.float32)
    covariance = np.cov(vectors.T)
    bent = covariance @ (covariance @ rng.normal(size=(len(covariance), n_components)))
    left, _, right = np.linalg.svd(bent, full_matrices=False)
    return np.asarray(left @ right, np.float32)


def _reference(rng: np.random.RandomState, n_bands: int, is_grey: bool) -> np.ndarray:
    """Blobs of all sizes that hide one another, as things in pictures do."""
    side = _REFERENCE_SIDE
    image, places = np.zeros((side, side, n_bands)), np.indices((side, side))
    for radius in np.sort(side * rng.uniform(0.03, 0.7, _N_SHAPES) ** 2 + 3)[::-1]:
        warp = ndimage.gaussian_filter(rng.normal(0, 150, places.shape), (0, 10, 10))
        distance = np.hypot(*(places + warp - rng.uniform(0, side, (2, 1, 1))))
        image[distance < radius] = rng.uniform(size=1 if is_grey else n_bands)
    image += rng.normal(0, 0.05, (side, side, 1))
    return np.asarray(ndimage.gaussian_filter(image, (0.7, 0.7, 0)).clip(0, 1))
