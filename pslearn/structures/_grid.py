"""Pixels joined to their four or eight neighbours. The data's geometry is a ``Grids``."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.graph import GraphOracle
from pslearn._core.grid import PottsOracle
from pslearn.data._packed import Packed
from pslearn.structures._compiled import CompiledStructure
from pslearn.structures._graph import Loopy

_START_COUPLING = 1.0


@dataclass(frozen=True)
class Cut(CompiledStructure):
    """Two states. Neighbours that differ pay their edge's features times non-negative weights."""

    n_edge_features: int = 1  # the constant one included

    has_marginals: ClassVar[bool] = False

    @property
    def n_pairwise_rows(self) -> int:
        return self.n_edge_features

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return np.arange(self.n_edge_features, dtype=np.int64) * self.stride

    def oracle(self, data: Packed, dtype: DTypeLike) -> PottsOracle:
        grids = data.geometry
        return PottsOracle(self.n_states, grids.shapes, grids.edge_features, grids.diagonals, dtype)

    def work_per_part(self, data: Packed) -> int:
        n_cuts = 1 if self.n_states <= 2 else 3 * self.n_states
        return self.stride * (64 + data.rows.n_dense) + 800 * n_cuts * (1 + data.geometry.diagonals)

    def complete_start(self, data: Packed, w: NDArray) -> None:
        w[self.nonnegative[1:]] = _START_COUPLING


@dataclass(frozen=True)
class Expansion(Cut):
    """The same with more states, where alpha-expansion is approximate."""

    exact: ClassVar[bool] = False


@dataclass(frozen=True)
class Directional(Loopy):
    """A table of pair scores for each direction and edge feature, solved by TRW-S."""

    def oracle(self, data: Packed, dtype: DTypeLike) -> GraphOracle:
        return GraphOracle(data.geometry.graphs, self.n_states, dtype)

    def work_per_part(self, data: Packed) -> int:
        messages = 40 * (1 + data.geometry.diagonals)
        return self.stride * (64 + data.rows.n_dense + messages * (16 + self.n_states))


def potts_grid(n_states: int, n_features: int, n_edge_features: int) -> Cut:
    return (Cut if n_states <= 2 else Expansion)(n_states, n_features, n_edge_features)
