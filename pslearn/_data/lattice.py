"""The edges of an image or a volume, in the one order that the package uses.

There is a group of edges for each axis, in the order of the axes. With eight neighbours, those that
run down to the right and down to the left follow. Each group goes slice by slice and row by row,
and an edge's first end is the pixel that comes first in that order.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# How the first and the second ends of edges are cut from an axis, by their step along it.
_ENDS = {
    0: (slice(None), slice(None)),
    1: (slice(None, -1), slice(1, None)),
    -1: (slice(1, None), slice(None, -1)),
}


def edge_steps(n_axes: int, diagonals: bool) -> list[tuple[int, ...]]:
    """For each direction, the way from an edge's first end to its second."""
    if n_axes == 3:
        return [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
    return [(1, 0), (0, 1), (1, 1), (1, -1)] if diagonals else [(1, 0), (0, 1)]


def edge_ends(
    pixels: np.ndarray, diagonals: bool, n_axes: int = 2
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each direction, views of the edges' first and second ends. Further axes are kept."""
    return [
        (pixels[tuple(_ENDS[s][0] for s in step)], pixels[tuple(_ENDS[s][1] for s in step)])
        for step in edge_steps(n_axes, diagonals)
    ]


def edge_shapes(shape: Sequence[int], diagonals: bool) -> list[tuple[int, ...]]:
    """For each direction, the shape of its edges."""
    return [
        tuple(max(size - abs(s), 0) for size, s in zip(shape, step, strict=True))
        for step in edge_steps(len(shape), diagonals)
    ]


def edge_lengths(spacing: Sequence[float], diagonals: bool) -> list[float]:
    """For each direction, the distance between neighbours, in units of the shortest one.

    Couplings are divided by it, since a boundary of a given size crosses more of the long edges.
    """
    return [
        math.hypot(*(s * size for s, size in zip(step, spacing, strict=True))) / min(spacing)
        for step in edge_steps(len(spacing), diagonals)
    ]


def pixel_pairs(shape: Sequence[int], diagonals: bool) -> NDArray[np.int32]:
    """(E, 2): the ends of every edge, with pixels numbered in the order of their array."""
    numbers = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    ends = edge_ends(numbers, diagonals, len(shape))
    return np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in ends])


def checked_spacing(spacing: Any, n_axes: int) -> tuple[float, ...]:
    """A pixel's size along each axis. None means that they are equal."""
    if spacing is None:
        return (1.0,) * n_axes
    sizes = np.asarray(spacing)
    usable = sizes.shape == (n_axes,) and sizes.dtype.kind in "iuf"
    if not (usable and np.isfinite(sizes).all() and (sizes > 0).all()):
        axes = "a volume (depth, height, width)" if n_axes == 3 else "an image (height, width)"
        raise ValueError(
            f"spacing is {spacing!r}; give a positive size for each of the {n_axes} axes of {axes}"
        )
    return tuple(sizes.astype(float).tolist())


def show_shape(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))
