"""Filter responses that tell textures apart, computed a patch at a time to bound their memory."""

from functools import cached_property
from itertools import product

import numpy as np
from scipy import ndimage

from pslearn.images._classifiers import Scorer
from pslearn.images._colour import blur
from pslearn.images._picture import Floats
from pslearn.images._strokes import Places

# In pixels. Wider filters recognise the places that were scribbled on, and not their texture.
_WIDTHS = (0.5, 1.0, 2.0, 4.0)
_POOLING = 3  # the radius over which the strength of a response is averaged
_QUIET = 0.01  # weaker responses count as none; a channel's range is about 100
_THROUGH_SLICES = (1.0, 2.0)  # widths of the smoothing along all three axes of a volume
_RIM = 18  # pixels around a patch that its filters read
_PATCH = 256


class Texture:
    """Features of (..., channels) pixels. In a volume, texture is measured within slices.

    They are the smoothed values, slopes and curvatures at each pixel or, if ``pooled``, how strong
    those are around it. The first find thin structures, and the second tell regions apart.
    """

    def __init__(self, channels: Floats, spacing: tuple[float, ...], pooled: bool) -> None:
        self._channels, self._spacing, self._pooled = channels, spacing, pooled

    def at(self, places: Places) -> Floats:
        *depth, rows, columns = places
        corners = np.stack([*depth, rows - rows % _PATCH, columns - columns % _PATCH], axis=1)
        distinct, patch_of = np.unique(corners, axis=0, return_inverse=True)
        order, found = [], []
        for patch, (*z, _, _) in enumerate(distinct.tolist()):
            inside = np.flatnonzero(patch_of.ravel() == patch)
            y, x = rows[inside], columns[inside]
            box = self._features(tuple(z), slice(y.min(), y.max() + 1), slice(x.min(), x.max() + 1))
            order.append(inside)
            found.append(box[y - y.min(), x - x.min()])
        return np.concatenate(found)[np.argsort(np.concatenate(order))]

    def map(self, score: Scorer, n_labels: int) -> Floats:
        *depth, height, width, _ = self._channels.shape
        scores = np.empty((*depth, height, width, n_labels), np.float32)
        tops, lefts = range(0, height, _PATCH), range(0, width, _PATCH)
        for z, top, left in product(np.ndindex(*depth), tops, lefts):
            rows, columns = slice(top, top + _PATCH), slice(left, left + _PATCH)
            scores[z][rows, columns] = score(self._features(z, rows, columns))
        return scores

    @cached_property
    def _through_slices(self) -> list[Floats]:
        return [
            ndimage.gaussian_filter(self._channels, [width / step for step in self._spacing] + [0])
            for width in (_THROUGH_SLICES if len(self._spacing) == 3 else ())
        ]

    def _features(self, z: tuple[int, ...], rows: slice, columns: slice) -> Floats:
        picture = self._channels[z]
        height, width, _ = picture[rows, columns].shape
        above, before = min(rows.start, _RIM), min(columns.start, _RIM)
        window = picture[rows.start - above : rows.stop + _RIM]
        window = window[:, columns.start - before : columns.stop + _RIM]
        # A slope needs two pixels.
        window = np.pad(window, [(0, int(n < 2)) for n in window.shape[:2]] + [(0, 0)], "edge")
        parts = [
            self._responses(plane)[above : above + height, before : before + width]
            for plane in np.moveaxis(window, -1, 0)
        ]
        return np.dstack(parts + [smoothed[z][rows, columns] for smoothed in self._through_slices])

    def _responses(self, plane: Floats) -> Floats:
        smoothed = [ndimage.gaussian_filter(plane, width, mode="nearest") for width in _WIDTHS]
        if not self._pooled:
            return np.dstack(smoothed + [found for one in smoothed for found in _changes(one)])
        changes = [found for one in smoothed[:-1] for found in _changes(one)]
        strength = blur(np.abs(np.dstack([*changes, *np.gradient(smoothed[0])])), _POOLING)
        return np.dstack([np.log(strength + _QUIET), *smoothed[1:]])


def _changes(plane: Floats) -> list[Floats]:
    """The slope, and the two principal curvatures."""
    down, right = np.gradient(plane)
    (down_down, mixed), right_right = np.gradient(down), np.gradient(right, axis=1)
    mean, half_gap = (down_down + right_right) / 2, (down_down - right_right) / 2
    spread = np.sqrt(half_gap**2 + mixed**2)
    return [np.sqrt(down**2 + right**2), mean + spread, mean - spread]
