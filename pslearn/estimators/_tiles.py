"""Choose the parts of images and volumes that are worth training on: those near a label."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pslearn._data import MISSING, edge_ends
from pslearn._features import Tile, Window

Flags = NDArray[np.bool_]

# By the number of axes. On noisy images, twice this margin gained a point of accuracy at most.
_LEAST_MARGIN = {2: 4, 3: 2}  # pixels of context on each side of a label
_LARGEST_TILE = {2: 64**2, 3: 24**3}  # small, so that trials and steps have many examples

_LARGEST_WHOLE = 128**2  # pixels
# So many pixels train quickly, and are spent on wider margins. Only those show that a coupling is
# strong enough to wipe out a whole object.
_AFFORDABLE = 1 << 16
_DENSE = 0.25  # of the tiles' pixels; with so many labels, cutting them all is in proportion

_BLOCK_SIDE = {2: 256, 3: 40}
_BLOCK_PIXELS, _MOST_BLOCK_PIXELS = 1 << 17, 1 << 19  # the second, while the labels are few
_FEW_LABELS = 2000
_STROKE_LINKS = 0.25  # like neighbours for each label; points have fewer
_TOUCHING = 0.002  # of the outline of strokes, other strokes touch less than this


def labelled_tiles(labelled: Sequence[Flags], spacing: Sequence[float]) -> list[Tile]:
    """Disjoint boxes that hold every label of these masks. Small images stay whole."""
    if sum(mask.size for mask in labelled) <= _AFFORDABLE:
        return [Tile.whole(index, mask.shape) for index, mask in enumerate(labelled)]
    margin = _LEAST_MARGIN[len(spacing)]
    tiles, longest = _tiles(labelled, margin, spacing), max(max(m.shape) for m in labelled)
    while _size(tiles) <= _AFFORDABLE and margin < longest:
        margin *= 2
        wider = _tiles(labelled, margin, spacing)
        if _size(wider) > _AFFORDABLE:
            break
        tiles = wider
    return tiles


def are_sparse(n_labelled: int, tiles: list[Tile]) -> bool:
    return n_labelled < _DENSE * _size(tiles)


def sampled_blocks(masks: Sequence[NDArray[np.int32]]) -> list[Tile]:
    """A bounded sample of large boxes, in which to try couplings: those with the most classes."""
    ranked = []
    for index, mask in enumerate(masks):
        side = _BLOCK_SIDE[mask.ndim]
        cuts = [np.linspace(0, n, math.ceil(n / side) + 1).astype(int).tolist() for n in mask.shape]
        for window in product(*([slice(*pair) for pair in pairwise(own)] for own in cuts)):
            codes = mask[window][mask[window] != MISSING]
            if len(codes):
                ranked.append(
                    (np.count_nonzero(np.bincount(codes)), len(codes), Tile(index, window))
                )
    shuffled = [ranked[k] for k in np.random.default_rng(0).permutation(len(ranked))]
    blocks, n_labels, n_pixels = [], 0, 0
    for _, n, block in sorted(shuffled, key=lambda entry: -entry[0]):
        n_pixels += math.prod(block.shape)
        if n_pixels > (_MOST_BLOCK_PIXELS if n_labels < _FEW_LABELS else _BLOCK_PIXELS):
            break
        blocks.append(block)
        n_labels += n
    return blocks


def lie_inside_regions(masks: Sequence[NDArray[np.int32]]) -> bool:
    """Whether the labels are strokes that avoid boundaries. Points and lines across do not."""
    like = unlike = outline = 0
    for mask in masks:
        for first, second in edge_ends(mask, False, mask.ndim):
            both = (first != MISSING) & (second != MISSING)
            like += int(np.count_nonzero(both & (first == second)))
            unlike += int(np.count_nonzero(both & (first != second)))
            outline += int(np.count_nonzero(~both & (first != second)))
    n_labels = sum(np.count_nonzero(mask != MISSING) for mask in masks)
    return bool(like >= _STROKE_LINKS * n_labels and unlike < _TOUCHING * outline)


def _size(tiles: list[Tile]) -> int:
    return sum(math.prod(tile.shape) for tile in tiles)


def _tiles(labelled: Sequence[Flags], margin: int, spacing: Sequence[float]) -> list[Tile]:
    margins = [math.ceil(margin * min(spacing) / step) for step in spacing]
    tiles = []
    for index, mask in enumerate(labelled):
        if not mask.any():
            continue
        whole = Tile.whole(index, mask.shape)
        if mask.size <= _LARGEST_WHOLE:
            tiles.append(whole)
        else:
            tiles += [Tile(index, window) for window in _windows(mask, whole.window, margins)]
    return tiles


def _is_mostly_near(mask: Flags, margins: list[int]) -> bool:
    sides = [2 * min(margin, n - 1) + 1 for margin, n in zip(margins, mask.shape, strict=True)]
    n_labels = int(np.count_nonzero(mask))
    if 2 * n_labels >= mask.size or 2 * n_labels * math.prod(sides) < mask.size:
        return 2 * n_labels >= mask.size
    return 2 * int(np.count_nonzero(ndimage.maximum_filter(mask, sides))) >= mask.size


def _windows(mask: Flags, box: Window, margins: list[int]) -> Iterator[Window]:
    """Crop a box to its labels and their margins, and halve it until it is small and full."""
    cuts = list(box)
    for axis, margin in enumerate(margins):
        marked = np.flatnonzero(_profile(mask[tuple(cuts)], axis))
        if not len(marked):
            return
        start, stop = box[axis].start, box[axis].stop
        first, last = start + int(marked[0]), start + int(marked[-1])
        cuts[axis] = slice(max(first - margin, start), min(last + 1 + margin, stop))
    inside = mask[tuple(cuts)]
    if inside.size <= _LARGEST_TILE[mask.ndim] and _is_mostly_near(inside, margins):
        yield tuple(cuts)
        return
    axis, at = _best_split(inside, margins)
    start, stop = cuts[axis].start, cuts[axis].stop
    for half in (slice(start, start + at), slice(start + at, stop)):
        cuts[axis] = half
        yield from _windows(mask, tuple(cuts), margins)


def _profile(mask: Flags, axis: int) -> Flags:
    """Which places along an axis have a label."""
    return np.asarray(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))


def _best_split(mask: Flags, margins: list[int]) -> tuple[int, int]:
    """An axis and a place: in a gap that costs no label its margin, or else halfway."""
    lengths = np.array(mask.shape) / margins
    for axis in np.argsort(-lengths).tolist():
        marked = np.flatnonzero(_profile(mask, axis))
        gaps = np.flatnonzero(np.diff(marked) > 2 * margins[axis])
        if len(gaps):
            gap = gaps[len(gaps) // 2]
            return axis, int(marked[gap] + marked[gap + 1] + 1) // 2
    axis = int(np.where(np.array(mask.shape) > 1, lengths, 0).argmax())
    return axis, mask.shape[axis] // 2
