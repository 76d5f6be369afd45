"""The geometry of a batch of images or volumes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pslearn._core.graph import Graphs, distinct_rows
from pslearn._data.lattice import edge_shapes, edge_steps, pixel_pairs
from pslearn._data.packed import offsets_of


@dataclass(frozen=True, eq=False)
class Grids:
    """Each example's size, and the features of its edges in the order of ``_lattice``."""

    shapes: NDArray[np.int64]  # (examples, 2 or 3)
    edge_features: NDArray[np.float32]  # (edges, features)
    diagonals: bool
    void: NDArray[np.bool_] | None = None  # if some pixels hold no data, which ones, stacked

    @classmethod
    def empty(cls, shapes: NDArray[np.int64], n_features: int, diagonals: bool) -> "Grids":
        """Grids whose edge features are to be filled in through `edges_of`."""
        n_edges = int(_edge_counts(shapes, diagonals).sum())
        return cls(shapes, np.empty((n_edges, n_features), np.float32), diagonals)

    @property
    def n_directions(self) -> int:
        return len(edge_steps(self.shapes.shape[1], self.diagonals))

    @cached_property
    def edge_offsets(self) -> NDArray[np.int64]:
        return offsets_of(_edge_counts(self.shapes, self.diagonals).sum(axis=1))

    def edges_of(self, example: int) -> list[NDArray[np.float32]]:
        """For each direction, a (..., features) view of the example's edge features."""
        views, start = [], int(self.edge_offsets[example])
        for shape in edge_shapes(self.shapes[example].tolist(), self.diagonals):
            block = self.edge_features[start : start + math.prod(shape)]
            views.append(block.reshape(*shape, block.shape[1]))
            start += len(block)
        return views

    @cached_property
    def graphs(self) -> Graphs:
        """The same as edge lists, in which each direction has its own copy of the features."""
        counts = _edge_counts(self.shapes, self.diagonals)
        n_directions, n_features = counts.shape[1], self.edge_features.shape[1]
        direction = np.tile(np.arange(n_directions), len(counts)).repeat(counts.ravel())
        rows, row_of = distinct_rows(self.edge_features)
        used, kinds = np.unique(row_of * np.int64(n_directions) + direction, return_inverse=True)
        features = np.zeros((len(used), n_directions, n_features), np.float32)
        features[np.arange(len(used)), used % n_directions] = rows[used // n_directions]
        pairs = [pixel_pairs(shape, self.diagonals) for shape in self.shapes.tolist()]
        return Graphs(
            offsets_of(self.shapes.prod(axis=1)),
            self.edge_offsets,
            np.concatenate([np.empty((0, 2), np.int32), *pairs]),
            features.reshape(len(used), n_directions * n_features),
            kinds.astype(np.int32),
        )


def _edge_counts(shapes: NDArray[np.int64], diagonals: bool) -> NDArray[np.int64]:
    """(examples, directions)"""
    steps = np.abs(edge_steps(shapes.shape[1], diagonals))
    return np.maximum(shapes[:, None] - steps, 0).prod(axis=2)
