"""Parts joined by a list of edges, with a table of pair scores for each edge feature."""

from dataclasses import dataclass

from numpy.typing import DTypeLike

from pslearn._core.graph import GraphOracle
from pslearn._data import Packed
from pslearn.structures._base import CompiledStructure


@dataclass(frozen=True)
class Forest(CompiledStructure):
    """Graphs without loops. The data's geometry is a ``Graphs``."""

    n_edge_features: int = 1  # the constant one included
    directed: bool = True

    @property
    def n_pairwise_blocks(self) -> int:
        return self.n_edge_features

    @property
    def n_pairwise_rows(self) -> int:
        return self.n_edge_features * self.n_states

    def oracle(self, data: Packed, dtype: DTypeLike) -> GraphOracle:
        return GraphOracle(data.geometry, self.n_states, dtype, symmetric=not self.directed)

    def work_per_part(self, data: Packed) -> int:
        n_parts = max(len(data.rows), 1)
        # Two messages per edge and sweep; TRW-S takes about ten sweeps.
        messages = 2 * len(data.geometry.edges) * (1 if data.geometry.exact else 10) // n_parts
        step = self.n_pairwise_rows * len(data) // n_parts
        return self.stride * (64 + step + (1 + messages) * (16 + self.n_states))


@dataclass(frozen=True)
class Loopy(Forest):
    """Any graphs. Those with loops get approximate labellings and confidence."""

    exact = False
    has_marginals = False
