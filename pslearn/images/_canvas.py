"""The grid on which labels are cut: its edges, their contrast, and a coarser copy of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pslearn._data import edge_ends, edge_lengths
from pslearn.images._picture import Flags, Floats
from pslearn.inference import grid_argmax, volume_argmax

# An image has eight neighbours and a volume six. A flat boundary costs the same in both.
_WITHOUT_DIAGONALS = 1 + math.sqrt(2)

Block = tuple[int, ...]  # pixels along each axis
Labels = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Canvas:
    """Boundaries are cheap between pixels of unlike ``guide``, and free where the data ends."""

    guide: Floats  # (..., channels)
    valid: Flags
    spacing: tuple[float, ...]  # the smallest is 1

    @property
    def side(self) -> float:
        """That of a square or cube of the same size."""
        return float(self.valid.size * math.prod(self.spacing)) ** (1 / self.valid.ndim)

    @property
    def lengths(self) -> list[float]:
        return edge_lengths(self.spacing, diagonals=True)

    def ends(self, array: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return edge_ends(array, True, self.valid.ndim)

    @cached_property
    def joined(self) -> list[Flags]:
        """For each direction, the edges whose two ends hold data."""
        return [first & second for first, second in self.ends(self.valid)]

    def contrasts(self, channels: Floats) -> list[Floats]:
        """For each direction, the edges' squared differences, in units of their mean."""
        found, total = [], 0.0
        for (first, second), inside in zip(self.ends(channels), self.joined, strict=True):
            difference = first - second
            found.append(np.einsum("...c,...c->...", difference, difference))
            total += found[-1].sum(dtype=np.float64, where=inside)
        if total:
            for contrast in found:
                contrast *= np.float32(sum(map(np.count_nonzero, self.joined)) / total)
        return found

    def cut(
        self, scores: Floats, allowed: Flags, coupling: float, weights: Sequence[np.ndarray]
    ) -> Labels:
        """The best labels, if neighbours that differ pay ``coupling`` times their edge's weight."""
        unary = np.where(allowed, scores, np.float32(-np.inf))
        if self.valid.ndim == 3:
            coupling *= _WITHOUT_DIAGONALS
        edges = [np.float32(coupling / n) * w for w, n in zip(weights, self.lengths, strict=True)]
        if self.valid.ndim == 3:
            return volume_argmax(unary, edges[0], edges[1], edges[2])
        return grid_argmax(unary, edges[0], edges[1], diagonals=(edges[2], edges[3]))

    def halved(self) -> tuple["Canvas", Block]:
        """A canvas of blocks, which have two pixels along each axis on which pixels are short."""
        steps = list(zip(self.spacing, self.valid.shape, strict=True))
        shortest = min(step for step, length in steps if length > 1)
        block = tuple(2 if length > 1 and step < 2 * shortest else 1 for step, length in steps)
        sizes = [step * n for step, n in zip(self.spacing, block, strict=True)]
        spacing = tuple(size / min(sizes) for size in sizes)
        return Canvas(shrink(self.guide, block), shrink(self.valid, block), spacing), block


def components(flags: Flags) -> tuple[NDArray[np.int32], int]:
    """Number the sets of flagged pixels that a canvas's edges join, from 1; and count them."""
    structure = ndimage.generate_binary_structure(flags.ndim, 2 if flags.ndim == 2 else 1)
    return ndimage.label(flags, structure)


def shrink(planes: np.ndarray, block: Block) -> np.ndarray:
    """The mean of each block of one or two pixels a side; of flags, whether any is set."""
    for axis in np.flatnonzero(np.equal(block, 2)).tolist():
        starts = np.arange(0, planes.shape[axis], 2)
        first, second = (planes.take(at, axis, mode="clip") for at in (starts, starts + 1))
        planes = first | second if planes.dtype == bool else (first + second) / 2
    return planes


def enlarge(planes: np.ndarray, block: Block, shape: tuple[int, ...]) -> np.ndarray:
    for axis, (size, length) in enumerate(zip(block, shape, strict=True)):
        planes = planes.take(np.arange(length) // size, axis)
    return planes
