"""Pixels joined to their 4 or 8 neighbours, or voxels to their 6. The geometry is a ``Grids``."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.graph import GraphOracle
from pslearn._core.grid import PottsOracle
from pslearn._data import Packed
from pslearn.structures._base import CompiledStructure
from pslearn.structures._graph import Loopy


@dataclass(frozen=True)
class Cut(CompiledStructure):
    """Two states. Neighbours that differ pay their edge's features times non-negative weights."""

    n_edge_features: int = 1  # the constant one included

    has_marginals = False

    @property
    def n_pairwise_rows(self) -> int:
        return self.n_edge_features

    @property
    def couplings(self) -> NDArray[np.int64]:
        return np.arange(self.n_edge_features, dtype=np.int64) * self.stride

    def oracle(self, data: Packed, dtype: DTypeLike) -> PottsOracle:
        grids = data.geometry
        return PottsOracle(self.n_states, grids.shapes, grids.edge_features, grids.diagonals, dtype)

    def work_per_part(self, data: Packed) -> int:
        n_cuts = 1 if self.n_states <= 2 else 3 * self.n_states
        return 16 * self.stride + 100 * n_cuts * data.geometry.n_directions

    def copy_pairwise(self, old: NDArray, states: NDArray, new: NDArray) -> None:
        new[: len(old), 0] = old[:, 0]  # couplings belong to no state


@dataclass(frozen=True)
class Expansion(Cut):
    """The same with more states, where alpha-expansion is approximate."""

    exact = False


@dataclass(frozen=True)
class Uncoupled(Cut):
    """For training on pixels that lie apart. Its weights are laid out as those of a cut."""

    @property
    def has_pairwise(self) -> bool:
        return False

    def work_per_part(self, data: Packed) -> int:
        return 16 * self.stride


@dataclass(frozen=True)
class Directional(Loopy):
    """A table of pair scores for each direction and edge feature, solved by TRW-S."""

    def oracle(self, data: Packed, dtype: DTypeLike) -> GraphOracle:
        return GraphOracle(data.geometry.graphs, self.n_states, dtype)

    def work_per_part(self, data: Packed) -> int:
        messages = 20 * data.geometry.n_directions
        return self.stride * (64 + messages * (16 + self.n_states))


def potts_grid(n_states: int, n_edge_features: int) -> Cut:
    return (Cut if n_states <= 2 else Expansion)(n_states, n_edge_features)
