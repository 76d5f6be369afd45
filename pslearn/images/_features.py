"""Features with which a linear score can tell the regions of a photograph apart."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from pslearn.images._colour import Floats, Palette, blur, lab_colours

_N_FEATURES = 32
_NEAR, _FAR = 0.012, 0.05  # radii, as shares of the image's size
# Couplings follow the contrast of all features. Plain colour marks boundaries best, so the other
# features that jump from pixel to pixel are kept small.
_QUIET = 0.25


def pixel_features(image: ArrayLike) -> Floats:
    """Describe each pixel of a plain image, for `GridSegmenter`.

    The features are colour and its products, smoothed colour, texture, position, and how common
    the pixel's colour is at the image's border and in its middle. Distances are measured in shares
    of the image's size, so a model serves images of any resolution.

    Parameters
    ----------
    image : (H, W) or (H, W, 3) array
        Grey or RGB; an alpha channel is ignored. uint8 and uint16 span their type's range. Other
        types are read as 0 to 1 or 0 to 255 where they fit, and else span their own range.

    Returns
    -------
    features : (H, W, 32) float32 array

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.images import pixel_features
    >>> pixel_features(np.zeros((48, 64, 3), np.uint8)).shape
    (48, 64, 32)
    """
    lab = lab_colours(image)
    planes = np.empty((*lab.shape[:2], _N_FEATURES), np.float32)
    for index, plane in zip(range(_N_FEATURES), _planes(lab), strict=True):
        planes[..., index] = plane
    return planes


def _planes(lab: Floats) -> Iterator[np.ndarray]:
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
    border, middle = (palette.log_density(part) for part in (outwards > 0.85, outwards < 0.5))
    yield from (_QUIET / 3 * (density + 7) for density in (border, middle))
    central = np.tanh((middle - border) / 2)
    yield from (_QUIET * central, blur(central, near), blur(central, far))
