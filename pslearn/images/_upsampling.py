"""Bring a coarse grid of vectors to pixel size, and keep the image's edges.

This is joint bilateral upsampling (Kopf and others, 2007): a pixel takes a mean of the cells around
it, weighted by how near they are and how like it they look.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from pslearn.images._classifiers import Scorer
from pslearn.images._picture import Floats
from pslearn.images._strokes import Places

_AROUND = np.arange(-1, 2, dtype=np.int32)  # the cells that count, along each axis
_SPREAD = 0.8  # cells
_SHARPNESS = 2.0  # what a cell loses in log weight for the usual difference between two cells
_PIXELS = 1 << 14  # at once


class Upsampled:
    """The features of a (..., channels) ``guide``, from an (h, w, width) grid for each slice."""

    def __init__(self, grids: Sequence[Floats], guide: Floats) -> None:
        self._guide, self._grid_shape = guide, grids[0].shape[:2]
        self.width = grids[0].shape[-1]
        self._cells = np.concatenate(grids).reshape(-1, self.width)
        means = guide
        for axis, n_cells in zip((-3, -2), self._grid_shape, strict=True):
            starts = np.arange(n_cells) * guide.shape[axis] // n_cells
            sizes = np.maximum(np.diff(starts, append=guide.shape[axis]), 1).astype(np.float32)
            means = np.add.reduceat(means, starts, axis) / sizes.reshape(-1, *[1] * (-1 - axis))
        self._means = means.reshape(len(self._cells), -1)
        steps = np.concatenate([(np.diff(means, axis=a) ** 2).sum(-1) for a in (-3, -2)], axis=None)
        self._sharpness = np.float32(_SHARPNESS / steps.mean() if steps.any() else 0)

    def at(self, places: Places) -> Floats:
        *depth, rows, columns = places
        (height, width), n_pixels = self._grid_shape, len(rows)
        down, vertical = _nearby(rows, self._guide.shape[-3], height)
        across, horizontal = _nearby(columns, self._guide.shape[-2], width)
        if depth:
            down += height * depth[0][:, None]
        cells = (width * down[:, :, None] + across[:, None]).reshape(n_pixels, -1)
        costs = (vertical[:, :, None] + horizontal[:, None]).reshape(cells.shape)
        difference = self._means.take(cells, axis=0) - self._guide[places][:, None]
        costs += self._sharpness * np.einsum("pnc,pnc->pn", difference, difference)
        # The floor keeps out denormal numbers, which are slow.
        weights = np.exp(np.maximum(costs.min(axis=1, keepdims=True) - costs, -30))
        weights /= weights.sum(axis=1, keepdims=True)
        entries = weights.ravel(), cells.ravel(), np.arange(0, cells.size + 1, cells.shape[1])
        return np.asarray(sparse.csr_array(entries, (n_pixels, len(self._cells))) @ self._cells)

    def batches(self) -> Iterator[tuple[slice, Floats]]:
        """Every pixel's features, by runs of pixel numbers."""
        shape = self._guide.shape[:-1]
        for start in range(0, math.prod(shape), _PIXELS):
            stop = min(start + _PIXELS, math.prod(shape))
            yield slice(start, stop), self.at(np.unravel_index(np.arange(start, stop), shape))

    def map(self, score: Scorer, n_labels: int) -> Floats:
        scores = np.empty((*self._guide.shape[:-1], n_labels), np.float32)
        for run, features in self.batches():
            scores.reshape(-1, n_labels)[run] = score(features)
        return scores


def _nearby(index: np.ndarray, n_pixels: int, n_cells: int) -> tuple[np.ndarray, Floats]:
    """Along one axis: the cells around these pixels, and what their distances cost."""
    place = (np.arange(n_pixels)[:, None] + 0.5) * (n_cells / n_pixels) - 0.5
    cells = np.rint(place).astype(np.int32) + _AROUND
    costs = (((cells - place) / _SPREAD) ** 2 / 2).astype(np.float32)
    return cells.clip(0, n_cells - 1).take(index, axis=0), costs.take(index, axis=0)
