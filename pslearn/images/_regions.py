"""Grow regions that look like their strokes, lie near them, end on edges and stay joined."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.special import softmax

from pslearn._data import pixel_pairs
from pslearn.images._canvas import Canvas, Labels, components, enlarge, shrink
from pslearn.images._picture import Flags, Floats
from pslearn.images._strokes import Strokes

# Strokes lie inside regions, so holding some out cannot say how to weigh the evidence at a
# boundary. These weights stand beside log-likelihoods, and hold for a picture of any size.
_FALL_OFF = 3.0  # a label's prior falls as this power of the distance from its strokes
_FAR = 1e-4  # the share of the nearness below which all labels are equally far
_CROSSING = 1.0  # what a path pays for the picture's side; leaving a label's look costs 1
_COUPLING = 0.16  # for each pixel of the picture's side
_FLOOR = 0.005  # the share of its coupling that an edge keeps at any contrast
_SMOOTHING = 0.7  # pixels; without it, paths would pay for noise

_COARSE_PIXELS = 1 << 17
_BAND = 3  # blocks around a coarse boundary within which the next finer cut may move it


def grow_regions(canvas: Canvas, scores: Floats, strokes: Strokes) -> Labels:
    labels, *_ = _cut(canvas, scores, strokes.seeds, strokes.allowed)
    return _rejoined(canvas, labels, strokes.marked)


def _cut(
    canvas: Canvas, scores: Floats, seeds: Flags, allowed: Flags
) -> tuple[Labels, Floats, float]:
    """The labels, the prior and the coupling. A large picture is solved at half its size first.

    That settles the regions' shapes. Only a band of fixed width is then left open, under the same
    coupling, so no flow has far to go and the time is linear in the pixels.
    """
    if canvas.valid.size <= _COARSE_PIXELS:
        prior, coupling = _nearness(canvas, scores, seeds), _COUPLING * canvas.side
    else:
        (coarse, block), shape = canvas.halved(), canvas.valid.shape
        seeds = shrink(seeds, block)
        open_to = seeds | ~seeds.any(axis=-1, keepdims=True)
        rough, prior, coupling = _cut(coarse, shrink(scores, block), seeds, open_to)
        taken = seeds | (rough[..., None] == np.arange(scores.shape[-1])) & coarse.valid[..., None]
        nearby = ndimage.maximum_filter(taken, (_BAND,) * len(shape) + (1,))
        nearby, prior = enlarge(nearby, block, shape) & allowed, enlarge(prior, block, shape)
        allowed = np.where(nearby.any(axis=-1, keepdims=True), nearby, allowed)
    weights = canvas.contrasts(canvas.guide)
    for weight, inside in zip(weights, canvas.joined, strict=True):
        weight[...] = (np.exp(-weight) + _FLOOR) * inside
    return canvas.cut(scores + prior, allowed, coupling, weights), prior, coupling


def _nearness(canvas: Canvas, scores: Floats, seeds: Flags) -> Floats:
    """A log prior from the cheapest path to each label's strokes (Bai and Sapiro, 2007)."""
    size, n_labels = canvas.valid.size, scores.shape[-1]
    widths = [*(_SMOOTHING / step for step in canvas.spacing), 0]
    probabilities = ndimage.gaussian_filter(softmax(scores, axis=-1), widths).reshape(size, -1)
    contrasts = canvas.contrasts(ndimage.gaussian_filter(canvas.guide, widths))
    steps = [length + np.sqrt(c) for length, c in zip(canvas.lengths, contrasts, strict=True)]
    joined = np.concatenate(canvas.joined, axis=None)
    first, second = pixel_pairs(canvas.valid.shape, diagonals=True)[joined].T
    lengths = _CROSSING / canvas.side * np.concatenate(steps, axis=None)[joined]
    distances = np.full((size, n_labels), np.inf)
    for k in range(n_labels):
        if len(starts := np.flatnonzero(seeds[..., k])):
            costs = np.abs(probabilities[first, k] - probabilities[second, k]) + lengths
            graph = sparse.csr_array((costs, (first, second)), shape=(size, size))
            distances[:, k] = dijkstra(graph, directed=False, indices=starts, min_only=True)
    nearness = 1 / (distances + 1e-9)
    total = nearness.sum(axis=1, keepdims=True)
    nearness /= np.where(total > 0, total, 1)  # no path leads to an island without a stroke
    return (_FALL_OFF * np.log(nearness + _FAR)).astype(np.float32).reshape(scores.shape)


def _rejoined(canvas: Canvas, labels: Labels, marked: Flags) -> Labels:
    """Give each region that holds no stroke to the regions around it that do.

    The background, which has most of the picture's border, may also show through holes.
    """
    border = [labels.take([0, -1], axis) for axis in range(labels.ndim)[-2:]]
    background = np.bincount(np.concatenate(border, axis=None)).argmax()
    adrift = np.zeros(labels.shape, bool)
    for k in np.setdiff1d(range(labels.max() + 1), background):
        region_of, n_regions = components((labels == k) & canvas.valid)
        is_adrift = np.bincount(region_of[marked], minlength=n_regions + 1) == 0
        is_adrift[0] = False
        adrift |= is_adrift[region_of]
    if not adrift.any():
        return labels
    numbers = np.arange(labels.size, dtype=np.int32).reshape(labels.shape)
    used = [(a | b) & own for (a, b), own in zip(canvas.ends(adrift), canvas.joined, strict=True)]
    pairs = [(a[own], b[own]) for (a, b), own in zip(canvas.ends(numbers), used, strict=True)]
    pixels, ends = np.unique(np.hstack(pairs).ravel(), return_inverse=True)
    lengths = np.repeat(canvas.lengths, [len(first) for first, _ in pairs])
    if len(rim := np.flatnonzero(~adrift.flat[pixels])):
        edges = ends.reshape(2, -1).astype(np.int32)  # older SciPy searches no wider indices
        graph = sparse.csr_array((lengths, tuple(edges)), shape=(len(pixels),) * 2)
        nearest = dijkstra(graph, False, rim, return_predecessors=True, min_only=True)[2]
        labels.flat[pixels[nearest >= 0]] = labels.flat[pixels[nearest[nearest >= 0]]]
    return labels
