"""Parts in a row, with a score for each pair of neighbouring states."""

from dataclasses import dataclass

from numpy.typing import DTypeLike

from pslearn._core.chain import ChainOracle
from pslearn._data import Packed
from pslearn.structures._compiled import CompiledStructure


@dataclass(frozen=True)
class CompiledChain(CompiledStructure):
    """A first-order chain. Its pairwise rows are the from-to transitions, starts and ends."""

    @property
    def n_pairwise_rows(self) -> int:
        return self.n_states + 2

    @property
    def n_pairwise_blocks(self) -> int:
        return 1

    def oracle(self, data: Packed, dtype: DTypeLike) -> ChainOracle:
        return ChainOracle(self.n_states, dtype)
