"""The edges of a pixel grid, in the one order that the package uses.

Vertical edges come first, then horizontal ones and, with eight neighbours, those that run down to
the right and down to the left. Each group goes row by row, and an edge's first end is its upper or
its left one.
"""

import numpy as np
from numpy.typing import NDArray


def edge_ends(pixels: np.ndarray, diagonals: bool) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each direction, two views of an (H, W, ...) array: the edges' first and second ends."""
    ends = [(pixels[:-1], pixels[1:]), (pixels[:, :-1], pixels[:, 1:])]
    if diagonals:
        ends += [(pixels[:-1, :-1], pixels[1:, 1:]), (pixels[:-1, 1:], pixels[1:, :-1])]
    return ends


def edge_shapes(height: int, width: int, diagonals: bool) -> list[tuple[int, int]]:
    """For each direction, the rows and columns of its edges."""
    above, beside = max(height - 1, 0), max(width - 1, 0)
    return [(above, width), (height, beside)] + [(above, beside)] * (2 * diagonals)


def pixel_pairs(height: int, width: int, diagonals: bool) -> NDArray[np.int32]:
    """(E, 2): the ends of every edge, with pixels numbered row by row."""
    numbers = np.arange(height * width, dtype=np.int32).reshape(height, width)
    return np.concatenate(
        [np.stack(e, axis=2).reshape(-1, 2) for e in edge_ends(numbers, diagonals)]
    )
