"""Features with which a linear score can tell the regions of an image or a volume apart."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from pslearn._common import is_a
from pslearn.encoders import ImageEncoder
from pslearn.images._colour import Palette, blur, lab_colours
from pslearn.images._encoded import check_encoder, shared_features
from pslearn.images._levels import checked_range, conventional_range, levels
from pslearn.images._picture import Flags, Floats, Picture, read_picture

_N_FEATURES = 32
_NEAR, _FAR = 0.012, 0.05  # radii, as shares of the image's size
# Couplings follow the contrast of all features. Plain colour marks boundaries best, so the other
# features that jump from pixel to pixel are kept small.
_QUIET = 0.25

_WIDTHS = (1.0, 2.0, 4.0)  # of the filters on bands and volumes, in pixels
_MOST_FILTERED = 8  # bands; of more, only their mean goes through every filter


def pixel_features(
    image: ArrayLike,
    *,
    bands: str = "auto",
    spacing: ArrayLike | None = None,
    value_range: tuple[float, float] | None = None,
    encoder: ImageEncoder | None = None,
    n_components: int = 64,
) -> Floats:
    """Describe each pixel of an image or a volume, for `GridSegmenter`.

    A photograph gets 32 features: colour and its products, smoothed colour, texture, position, and
    how common the pixel's colour is at the image's border and in its middle. Distances are measured
    in shares of the image's size, so a model serves images of any resolution.

    A volume, and an image whose every band is used, gets 13 for each band, in the band's own units:
    its value and, at widths of 1, 2 and 4 pixels, its smoothed value, slope, curvature and
    roughness. Of more than eight bands, each gives its value and one smoothed value, and their mean
    gives the 13.

    Parameters
    ----------
    image : (H, W), (H, W, bands) or (Z, H, W, bands) array
        A grey (Z, H, W) volume needs ``spacing`` or a last axis of one band, or it is taken for an
        image with W bands.
    bands : {"auto", "photo", "all"}
        As in `segment`.
    spacing : floats, optional
        A pixel's size along each axis, in any unit. The features of a photograph ignore it.
    value_range : (black, white), optional
        The values that span a photograph, or any image for an encoder; give the same for all images
        of a model. By default uint8 and uint16 span their type, and other types 0 to 1 or 0 to 255.
        Values that do not plainly fit one of those are an error.
    encoder : ImageEncoder, optional
        A pretrained model, whose vectors follow the other features. A volume is encoded by slices.
    n_components : int, default 64
        The most dimensions to keep of those vectors. They are reduced alike for every image.

    Returns
    -------
    features : (H, W, D) or (Z, H, W, D) float32 array
        NaN at the pixels that hold no data: those that are NaN or masked in a band.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.images import pixel_features
    >>> pixel_features(np.zeros((48, 64, 3), np.uint8)).shape
    (48, 64, 32)
    >>> pixel_features(np.zeros((10, 48, 64)), spacing=(3, 1, 1)).shape
    (10, 48, 64, 13)
    """
    is_volume = np.ndim(image) > 3 or (spacing is not None and np.shape(spacing) == (3,))
    picture = read_picture(image, 3 if is_volume else 2, bands, spacing)
    check_encoder(encoder)
    if not (is_a(Integral, n_components) and n_components > 0):
        raise ValueError(f"n_components must be a positive integer, got {n_components!r}")
    given = None if value_range is None else checked_range(value_range)
    if picture.is_photo and not is_volume:
        lab = lab_colours(levels(picture.pixels, *(given or conventional_range(picture.pixels))))
        n_features, planes = _N_FEATURES, _planes(lab, picture.valid)
    else:
        n_bands, n_responses = picture.pixels.shape[-1], 1 + 4 * len(_WIDTHS)
        few = n_bands <= _MOST_FILTERED
        n_features = n_bands * n_responses if few else 2 * n_bands + n_responses
        planes = _band_planes(picture)
    if encoder is None:
        features = np.empty((*picture.shape, n_features), np.float32)
    else:
        span = given or conventional_range(picture.pixels)
        encoded = shared_features(encoder, picture, span, n_components)
        features = np.empty((*picture.shape, n_features + encoded.width), np.float32)
        for run, vectors in encoded.batches():
            features.reshape(picture.valid.size, -1)[run, n_features:] = vectors
    for index, plane in zip(range(n_features), planes, strict=True):
        features[..., index] = plane
    features[~picture.valid] = np.nan
    return features


def _band_planes(picture: Picture) -> Iterator[np.ndarray]:
    bands = (band.astype(np.float32) for band in np.moveaxis(picture.pixels, -1, 0))
    if picture.pixels.shape[-1] <= _MOST_FILTERED:
        for band in bands:
            yield from _responses(band, picture.spacing)
        return
    for band in bands:
        yield band
        yield ndimage.gaussian_filter(band, [_WIDTHS[1] / step for step in picture.spacing])
    yield from _responses(picture.pixels.mean(axis=-1, dtype=np.float32), picture.spacing)


def _responses(band: Floats, spacing: tuple[float, ...]) -> Iterator[np.ndarray]:
    yield band
    finer = band
    for width in _WIDTHS:
        sigmas = [width / step for step in spacing]
        smooth = ndimage.gaussian_filter(band, sigmas)
        squared_slope, curvature = np.zeros_like(smooth), np.zeros_like(smooth)
        for axis, step in enumerate(spacing):
            squared_slope += (ndimage.correlate1d(smooth, [-0.5, 0, 0.5], axis) / step) ** 2
            curvature += ndimage.correlate1d(smooth, [1, -2, 1], axis) / step**2
        roughness = ndimage.gaussian_filter(np.abs(finer - smooth), [2 * s for s in sigmas])
        # Times the width, so that responses at all widths are of like size.
        yield from (smooth, width * np.sqrt(squared_slope), width**2 * curvature, roughness)
        finer = smooth


def _planes(lab: Floats, valid: Flags) -> Iterator[np.ndarray]:
    height, width, _ = lab.shape
    near, far = (share * np.sqrt(height * width) for share in (_NEAR, _FAR))
    colour: list[np.ndarray] = [(lab[..., 0] - 50) / 25, lab[..., 1] / 15, lab[..., 2] / 15]
    yield from colour
    yield from (
        _QUIET / 2 * first * second for first, second in combinations_with_replacement(colour, 2)
    )
    yield _QUIET * np.hypot(colour[1], colour[2])
    yield from (blur(plane, radius) for plane in colour for radius in (near, far))

    for axis in (0, 1):
        slope = np.abs(ndimage.sobel(colour[0], axis))
        yield from (np.log(np.abs(blur(slope, radius)) + 0.1) / 2 for radius in (near, far))

    y = ((2 * np.arange(height, dtype=np.float32) + 1) / height - 1)[:, None]
    x = (2 * np.arange(width, dtype=np.float32) + 1) / width - 1
    yield from (x, y, x * x, y * y, x * y, x**4, y**4)

    palette, outwards = Palette(lab), np.maximum(np.abs(x), np.abs(y))
    border, middle = (
        palette.log_density(palette.bins[part & valid])[palette.bins]
        for part in (outwards > 0.85, outwards < 0.5)
    )
    yield from (_QUIET / 3 * (density + 7) for density in (border, middle))
    central = np.tanh((middle - border) / 2)
    yield from (_QUIET * central, blur(central, near), blur(central, far))
