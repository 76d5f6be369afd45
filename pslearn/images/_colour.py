"""Turn grey or RGB values into CIELAB colours, and count how often colours occur."""

import numpy as np
from scipy import ndimage

from pslearn.images._picture import Floats

# Linear sRGB to XYZ, each row scaled so that white is (1, 1, 1).
_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_XYZ /= _XYZ.sum(axis=1, keepdims=True)
_OPPONENTS = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]], np.float32)
_BIN = np.array([6, 4, 4], np.float32)  # lightness varies with shade, so its bins are wider


def lab_colours(levels: Floats) -> Floats:
    """Lightness and two colour axes for one or three bands, in which black is 0 and white is 1."""
    linear = np.where(levels > 0.04045, (np.abs(levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    xyz = linear @ _XYZ.T.astype(np.float32) if linear.shape[-1] == 3 else linear.repeat(3, axis=-1)
    lab = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz * (841 / 108) + 4 / 29) @ _OPPONENTS.T
    lab[..., 0] -= 16
    if np.ptp(lab[..., 1:]) < 0.01:  # grey: rounding must not pass for colour
        lab[..., 1:] = 0
    return lab


class Palette:
    """An image's colours in bins, for estimating the density of colours in a region of it."""

    def __init__(self, lab: Floats) -> None:
        axes = tuple(range(lab.ndim - 1))
        bins = np.rint((lab - lab.min(axis=axes)) / _BIN).astype(np.int32)
        self._shape = tuple(bins.max(axis=axes) + 1)
        self.bins = (bins[..., 0] * self._shape[1] + bins[..., 1]) * self._shape[2] + bins[..., 2]

    def log_density(self, examples: np.ndarray) -> Floats:
        """For each bin, the log of how common its colour is among these pixels' bins."""
        counts = np.bincount(examples, minlength=np.prod(self._shape))
        shares = (counts / max(counts.sum(), 1)).reshape(self._shape)
        near, far = (ndimage.gaussian_filter(shares, s, mode="constant") for s in (0.8, 2.5))
        return np.log(0.7 * near + 0.3 * far + 1e-6).astype(np.float32).ravel()


def blur(planes: Floats, radius: float) -> Floats:
    """Smooth the first two axes with two box filters, whose cost does not grow with `radius`."""
    size = [2 * max(round(radius), 1) + 1] * 2 + [1] * (planes.ndim - 2)
    return ndimage.uniform_filter(ndimage.uniform_filter(planes, size), size)
