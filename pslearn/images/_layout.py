"""Two signs that labels are scattered over a picture, and are not a few regions.

Both are heuristics. Held-out pixels cannot decide this: they lie beside other pixels of their
stroke, so regions reach them even where they miss all that has no stroke.
"""

import math

import numpy as np
from scipy.special import softmax

from pslearn.images._canvas import Labels, components
from pslearn.images._looks import Look
from pslearn.images._picture import Flags, Floats

_SURE = 0.75  # the probability at which a pixel plainly looks like a label
_CELLS = 5  # along each axis
_EVEN = 0.78  # of a label's pixels could stay in their cells if all were spread evenly
_MOST = 1 << 16  # pixels that are looked at


def look_scattered(scores: Floats, valid: Flags) -> bool:
    """Whether what plainly looks like each label is found all over the picture."""
    pixels = np.flatnonzero(valid)
    if len(pixels) > _MOST:
        pixels = np.random.default_rng(0).choice(pixels, _MOST)
    places, grid = np.unravel_index(pixels, valid.shape), (_CELLS,) * valid.ndim
    cells = np.ravel_multi_index(tuple(np.stack(places) * _CELLS // np.c_[list(valid.shape)]), grid)
    areas = np.bincount(cells, minlength=math.prod(grid)) / len(cells)
    for sure in (softmax(scores[places], axis=1) > _SURE).T:
        shares = np.bincount(cells[sure], minlength=len(areas)) / max(sure.sum(), 1)
        if np.minimum(shares, areas).sum() < _EVEN:
            return False
    return True


def leave_strokes_alone(regions: Labels, look: Look) -> bool:
    """Whether many strokes have a region to themselves, as those on separate cells do.

    The other strokes would have missed such a one, so this holds out each without another cut.
    """
    n_lone = n_strokes = n_mistaken = 0.0
    for k, seeds in enumerate(np.moveaxis(look.strokes.seeds, -1, 0)):
        stroke_of, drawn = components(seeds)
        if drawn > 1:
            firsts = np.unique(stroke_of[seeds], return_index=True)[1]
            region_of = components(regions == k)[0][seeds][firsts]
            if lone := int(np.count_nonzero(np.bincount(region_of) == 1)):
                n_lone, n_strokes = n_lone + lone, n_strokes + drawn
                n_mistaken += drawn * look.errors[k]
    # Two standard deviations of the difference between two counts of n are at most √(2n).
    return bool(n_lone - n_mistaken > np.sqrt(2 * n_strokes))
