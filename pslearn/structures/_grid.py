"""Pixels joined to their 4 or 8 neighbours, or voxels to their 6. The geometry is a ``Grids``."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.graph import GraphOracle
from pslearn._core.grid import PottsOracle
from pslearn._data import Packed
from pslearn.structures._compiled import CompiledStructure
from pslearn.structures._graph import Loopy

_START_COUPLINGS = (0.0, 0.3, 1.0, 3.0, 10.0, 30.0)  # beside scores that are log-probabilities


@dataclass(frozen=True)
class Cut(CompiledStructure):
    """Two states. Neighbours that differ pay their edge's features times non-negative weights."""

    n_edge_features: int = 1  # the constant one included

    has_marginals = False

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
        return self.stride * (16 + data.rows.n_dense) + 100 * n_cuts * data.geometry.n_directions

    def complete_start(
        self, w: NDArray, shares: NDArray, errors: Callable[[NDArray], NDArray]
    ) -> None:
        """Take the best of a few ways to couple the pixels, by their errors.

        Each pixel's scores hold the classes' prior, so a coupled region counts it many times, and
        rare classes vanish: two of the ways take it out. The last couples by the constant alone,
        for images whose contrast is mostly noise.
        """
        if self.n_states == 1:
            return
        level = w.copy()
        self.split(level)[1][0, : len(shares)] -= np.log(shares * len(shares))
        constant, others = self.nonnegative[:1], self.nonnegative[1:]
        ways = [(w, others if len(others) else constant), (level, others), (level, constant)]
        found = [_best_coupling(start, places, errors) for start, places in ways if len(places)]
        w[:] = min(found, key=lambda pair: pair[0])[1]

    def carry(self, old: NDArray, n_old_pairwise: int, states: NDArray, new: NDArray) -> None:
        super().carry(old, n_old_pairwise, states, new)
        new[:n_old_pairwise] = 0
        new[:n_old_pairwise, 0] = old[:n_old_pairwise, 0]  # couplings belong to no state


def _best_coupling(
    w: NDArray, places: NDArray[np.int64], errors: Callable[[NDArray], NDArray]
) -> tuple[float, NDArray]:
    """The least loss with one value at these places of ``w``, and those weights.

    Scribbles that the pixels' own scores get right tie many values. The middle one is taken.
    """
    trial, losses = w.copy(), []
    for coupling in _START_COUPLINGS:
        trial[places] = coupling
        losses.append(float(errors(trial).sum()))
        if losses[-1] > 1.1 * min(losses) + 2:
            break
    tied = np.flatnonzero(np.equal(losses, min(losses)))
    trial[places] = _START_COUPLINGS[tied[len(tied) // 2]]
    return min(losses), trial


@dataclass(frozen=True)
class Expansion(Cut):
    """The same with more states, where alpha-expansion is approximate."""

    exact = False


@dataclass(frozen=True)
class Directional(Loopy):
    """A table of pair scores for each direction and edge feature, solved by TRW-S."""

    def oracle(self, data: Packed, dtype: DTypeLike) -> GraphOracle:
        return GraphOracle(data.geometry.graphs, self.n_states, dtype)

    def work_per_part(self, data: Packed) -> int:
        messages = 20 * data.geometry.n_directions
        return self.stride * (64 + data.rows.n_dense + messages * (16 + self.n_states))


def potts_grid(n_states: int, n_features: int, n_edge_features: int) -> Cut:
    return (Cut if n_states <= 2 else Expansion)(n_states, n_features, n_edge_features)
