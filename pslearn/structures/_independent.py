"""Parts with no scores between them."""

from dataclasses import dataclass

from numpy.typing import DTypeLike

from pslearn._core.chain import IndependentOracle
from pslearn._data import Packed
from pslearn.structures._compiled import CompiledStructure


@dataclass(frozen=True)
class CompiledIndependent(CompiledStructure):
    """Each part takes its own best state."""

    def oracle(self, data: Packed, dtype: DTypeLike) -> IndependentOracle:
        return IndependentOracle(self.n_states, dtype)
