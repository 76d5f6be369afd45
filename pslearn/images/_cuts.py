"""From each pixel's own scores to labels: as a few whole regions, or as fine detail."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.special import softmax

from pslearn._data import edge_ends, edge_lengths, pixel_pairs
from pslearn.images._picture import Flags, Floats
from pslearn.inference import grid_argmax, volume_argmax

# Scribbles lie inside regions, so they say nothing of how to weigh the evidence at a boundary.
# These weights are therefore fixed. Those that depend on length hold for a side of _SIDE pixels.
_SIDE = 200
_APPEARANCE = 0.3
_DISTANCE = 5.0
_COUPLING = 10.0
_STEP = 0.004  # what a path pays for a pixel, beside 1 for crossing from one label's colours
_FLOOR = 0.02  # the share of its coupling that an edge keeps at any contrast
_DETAIL_COUPLING = 0.2  # beside log-probabilities: it removes specks, and keeps thin lines
# An image has eight neighbours and a volume six. A flat boundary costs the same in both.
_WITHOUT_DIAGONALS = 1 + math.sqrt(2)

_COARSE_PIXELS = 1 << 17

Block = tuple[int, ...]  # pixels along each axis


@dataclass(frozen=True, eq=False)
class Canvas:
    """Where boundaries are cheap: between pixels of unlike ``guide``, and where data ends."""

    guide: Floats  # (..., channels)
    valid: Flags
    spacing: tuple[float, ...]  # the smallest is 1

    @property
    def side(self) -> float:
        """That of a square or cube of the same size."""
        return float(self.valid.size * math.prod(self.spacing)) ** (1 / self.valid.ndim)

    def ends(self, array: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return edge_ends(array, True, self.valid.ndim)

    def block_for(self, n_pixels: int) -> Block:
        """The smallest blocks of about equal sides of which there are at most ``n_pixels``."""
        block, side = (1,) * self.valid.ndim, 1
        while self.valid.size > n_pixels * math.prod(block):
            side += 1
            sizes = zip(self.spacing, self.valid.shape, strict=True)
            block = tuple(min(max(int(side / step), 1), length) for step, length in sizes)
        return block

    def in_blocks(self, block: Block) -> "Canvas":
        sizes = [step * n for step, n in zip(self.spacing, block, strict=True)]
        spacing = tuple(size / min(sizes) for size in sizes)
        return Canvas(shrink(self.guide, block), shrink(self.valid, block) > 0, spacing)


def cut_regions(canvas: Canvas, scores: Floats, seeds: Flags, allowed: Flags) -> NDArray[np.int32]:
    """Labels that look like their seeds, lie near them, and change on the guide's edges."""
    block = canvas.block_for(_COARSE_PIXELS)
    if max(block) == 1:
        return _cut(canvas, _APPEARANCE * scores + _nearness(canvas, scores, seeds), allowed)

    # A large image is solved in blocks first, and then only near the boundaries between blocks.
    coarse, shape = canvas.in_blocks(block), canvas.valid.shape
    coarse_scores, coarse_seeds = shrink(scores, block), shrink(seeds, block) > 0
    nearness = _nearness(coarse, coarse_scores, coarse_seeds)
    open_to = coarse_seeds | ~coarse_seeds.any(axis=-1, keepdims=True)
    rough = _cut(coarse, _APPEARANCE * coarse_scores + nearness, open_to)
    taken = (rough[..., None] == np.arange(scores.shape[-1])) & coarse.valid[..., None]
    nearby = ndimage.maximum_filter(taken, (5,) * len(shape) + (1,))
    nearby = _enlarge(nearby, block, shape) & allowed
    allowed = np.where(nearby.any(axis=-1, keepdims=True), nearby, allowed)
    return _cut(canvas, _APPEARANCE * scores + _enlarge(nearness, block, shape), allowed)


def cut_details(canvas: Canvas, scores: Floats, allowed: Flags) -> NDArray[np.int32]:
    """The labels that the pixels look like, wherever they lie, lightly smoothed."""
    joined = [first & second for first, second in canvas.ends(canvas.valid)]
    return _best_labels(canvas, scores, allowed, _DETAIL_COUPLING, joined)


def _nearness(canvas: Canvas, scores: Floats, seeds: Flags) -> Floats:
    """Scores from the cheapest path to each label's scribbles (Bai and Sapiro, 2007)."""
    valid, n_labels = canvas.valid, scores.shape[-1]
    widths = [1 / step for step in canvas.spacing]
    chances = ndimage.gaussian_filter(softmax(scores, axis=-1), (*widths, 0)).reshape(-1, n_labels)
    first, second = pixel_pairs(valid.shape, diagonals=True).T
    counts = [ends[0].size for ends in canvas.ends(valid)]
    steps = _STEP * _SIDE / canvas.side * np.repeat(edge_lengths(canvas.spacing, True), counts)
    if not valid.all():
        joined = valid.ravel()[first] & valid.ravel()[second]
        first, second, steps = first[joined], second[joined], steps[joined]
    distances = np.full((valid.size, n_labels), np.inf)
    for k in range(n_labels):
        if len(starts := np.flatnonzero(seeds[..., k])):
            costs = np.abs(chances[first, k] - chances[second, k]) + steps
            graph = sparse.csr_array((costs, (first, second)), shape=(valid.size,) * 2)
            distances[:, k] = dijkstra(graph, directed=False, indices=starts, min_only=True)
    closeness = 1 / (distances + 1e-9)
    total = closeness.sum(axis=1, keepdims=True)
    closeness /= np.where(total > 0, total, 1)  # no path leads to an island without a scribble
    return (_DISTANCE * closeness).astype(np.float32).reshape(scores.shape)


def _cut(canvas: Canvas, unary: Floats, allowed: Flags) -> NDArray[np.int32]:
    joined = [first & second for first, second in canvas.ends(canvas.valid)]
    weights, total = [], 0.0
    for (first, second), inside in zip(canvas.ends(canvas.guide), joined, strict=True):
        difference = first - second
        weights.append(np.einsum("...c,...c->...", difference, difference))
        total += weights[-1].sum(dtype=np.float64, where=inside)
    typical = total / max(sum(np.count_nonzero(inside) for inside in joined), 1)
    for weight, inside in zip(weights, joined, strict=True):
        weight[...] = (np.exp(weight / np.float32(-2 * typical or -1)) + _FLOOR) * inside
    return _best_labels(canvas, unary, allowed, _COUPLING * canvas.side / _SIDE, weights)


def _best_labels(
    canvas: Canvas, unary: Floats, allowed: Flags, coupling: float, weights: list[np.ndarray]
) -> NDArray[np.int32]:
    unary = np.where(allowed, unary, np.float32(-np.inf))
    if canvas.valid.ndim == 3:
        coupling *= _WITHOUT_DIAGONALS
    lengths = edge_lengths(canvas.spacing, diagonals=True)
    edges = [np.float32(coupling / n) * weight for weight, n in zip(weights, lengths, strict=True)]
    if canvas.valid.ndim == 3:
        return volume_argmax(unary, edges[0], edges[1], edges[2])
    return grid_argmax(unary, edges[0], edges[1], diagonals=(edges[2], edges[3]))


def shrink(planes: np.ndarray, block: Block) -> Floats:
    """The mean of each block of pixels."""
    for axis, size in enumerate(block):
        starts = np.arange(0, planes.shape[axis], size)
        sizes = np.diff(starts, append=planes.shape[axis]).astype(np.float32)
        sums = np.add.reduceat(planes, starts, axis, dtype=np.float32)
        planes = sums / sizes.reshape(-1, *[1] * (planes.ndim - 1 - axis))
    return planes


def _enlarge(planes: np.ndarray, block: Block, shape: tuple[int, ...]) -> np.ndarray:
    for axis, (size, length) in enumerate(zip(block, shape, strict=True)):
        planes = planes.take(np.arange(length) // size, axis)
    return planes
