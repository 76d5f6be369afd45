"""The geometry of a batch of images, and cutting large ones into tiles."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from pslearn._core.graph import Graphs, distinct_rows
from pslearn._data.packed import Packed, offsets_of
from pslearn._data.rows import Rows
from pslearn._data.tables import MISSING
from pslearn._lattice import edge_shapes, pixel_pairs


@dataclass(frozen=True, eq=False)
class Grids:
    """Each example's size, and the features of its edges in the order of ``_lattice``."""

    shapes: NDArray[np.int64]  # (examples, 2)
    edge_features: NDArray[np.float32]  # (edges, features)
    diagonals: bool

    @classmethod
    def empty(cls, shapes: NDArray[np.int64], n_features: int, diagonals: bool) -> "Grids":
        """Grids whose edge features are to be filled in through `edges_of`."""
        n_edges = int(_edge_counts(shapes, diagonals).sum())
        return cls(shapes, np.empty((n_edges, n_features), np.float32), diagonals)

    @cached_property
    def edge_offsets(self) -> NDArray[np.int64]:
        return offsets_of(_edge_counts(self.shapes, self.diagonals).sum(axis=1))

    def edges_of(self, example: int) -> list[NDArray[np.float32]]:
        """For each direction, a (rows, columns, features) view of the example's edge features."""
        views, start = [], int(self.edge_offsets[example])
        height, width = self.shapes[example].tolist()
        for rows, columns in edge_shapes((height, width), self.diagonals):
            block = self.edge_features[start : start + rows * columns]
            views.append(block.reshape(rows, columns, block.shape[1]))
            start += rows * columns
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
        pairs = [pixel_pairs((h, w), self.diagonals) for h, w in self.shapes.tolist()]
        return Graphs(
            offsets_of(self.shapes.prod(axis=1)),
            self.edge_offsets,
            np.concatenate([np.empty((0, 2), np.int32), *pairs]),
            features.reshape(len(used), n_directions * n_features),
            kinds.astype(np.int32),
        )


def _edge_counts(shapes: NDArray[np.int64], diagonals: bool) -> NDArray[np.int64]:
    """(examples, directions)"""
    sizes = [edge_shapes((height, width), diagonals) for height, width in shapes.tolist()]
    return np.array(sizes, np.int64).reshape(len(shapes), 2 + 2 * diagonals, 2).prod(axis=2)


def labelled_tiles(data: Packed, largest: int, side: int) -> Packed:
    """Cut images of over ``largest`` pixels into tiles of about ``side`` squared.

    Edges between tiles are dropped, and so are the tiles and images with no label.
    """
    assert data.codes is not None
    grids: Grids = data.geometry
    if not (data.lengths > largest).any():
        return data
    windows, parts = [], []
    for example, (height, width) in enumerate(grids.shapes.tolist()):
        pixels = np.arange(*data.offsets[example : example + 2]).reshape(height, width)
        down = across = 1
        if pixels.size > largest:
            down = -(-height // max(side, side * side // width))
            across = -(-width // max(side, side * side // height))
        for (top, bottom), (left, right) in product(_spans(height, down), _spans(width, across)):
            inside = pixels[top:bottom, left:right].ravel()
            if (data.codes[inside] != MISSING).any():
                windows.append((example, top, left, bottom - top, right - left))
                parts.append(inside)
    places = np.array(windows, np.int64).reshape(-1, 5)
    tiles = Grids.empty(places[:, 3:].copy(), grids.edge_features.shape[1], grids.diagonals)
    for tile, (example, top, left, _, _) in enumerate(windows):
        for part, whole in zip(tiles.edges_of(tile), grids.edges_of(example), strict=True):
            part[:] = whole[top : top + part.shape[0], left : left + part.shape[1]]
    kept = np.concatenate([np.empty(0, np.int64), *parts])
    return Packed(
        Rows.from_dense(data.rows.dense[kept]),
        offsets_of(tiles.shapes.prod(axis=1)),
        data.codes[kept],
        None if data.sample_weight is None else data.sample_weight[places[:, 0]],
        tiles,
    )


def _spans(length: int, n: int) -> list[tuple[int, int]]:
    return list(pairwise(length * k // n for k in range(n + 1)))
