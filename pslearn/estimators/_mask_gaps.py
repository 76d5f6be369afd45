"""Refuse masks in which a class is more likely another tool's way to write "not labelled"."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from pslearn._data import MISSING, edge_ends
from pslearn.annotation import Codebook
from pslearn.estimators._masks import Codes

_STROKES_COVER = 0.25  # at most
_PENCIL = 2.0  # pixels; anything thinner counts as drawn
_LONG = 1.35  # a square has 1, a disc 1.13, and a line six times as long as it is wide 1.43
_LOOKED_AT = 1 << 22  # pixels, in whole masks


def refuse_gap_as_class(codebook: Codebook, masks: Sequence[Codes]) -> None:
    """Raise if -1 or 255 stands beside classes that are numbered, or 0 around strokes."""
    classes = codebook.classes.tolist()
    if len(classes) < 3 or not all(isinstance(label, int | float) for label in classes):
        return  # two classes are often written as -1 and 1, or as 0 and 255
    counts = np.sum([np.bincount(m.ravel(), minlength=codebook.n_codes) for m in masks], axis=0)
    commonest = int(counts[1:].argmax()) + 1
    codebook.refuse_outlier()
    if (
        codebook.label(commonest) == 0
        and counts[commonest] >= (1 - _STROKES_COVER) * counts[1:].sum()
        and _surrounds_strokes(masks, commonest)
    ):
        raise codebook.gap_error(0, "surrounds the others, which look like strokes")


def _surrounds_strokes(masks: Sequence[Codes], background: int) -> bool:
    """Whether the other labels border mostly on it, and are very thin or long for their width."""
    area = boundary = shared = n_regions = n_seen = 0
    for mask in masks:
        around = mask == background
        marked = ~around & (mask != MISSING)
        if n_seen < _LOOKED_AT and marked.any():
            n_seen += mask.size
            area += int(np.count_nonzero(marked))
            n_regions += ndimage.label(marked)[1]
            ends = (edge_ends(flags, False, mask.ndim) for flags in (marked, around))
            for (first, second), (before, after) in zip(*ends, strict=True):
                boundary += int(np.count_nonzero(first != second))
                shared += int(np.count_nonzero((first & after) | (before & second)))
    if 2 * shared <= boundary:
        return False
    n_axes, thickness = masks[0].ndim, 2 * area / boundary
    extent = (area / n_regions) ** (1 / n_axes)
    return bool(thickness <= _PENCIL or extent >= _LONG * n_axes * thickness)
