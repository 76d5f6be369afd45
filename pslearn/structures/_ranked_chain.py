"""A chain that breaks ties as the CRFsuite model that it came from does."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pslearn._core import passes
from pslearn._core.oracle import Oracle
from pslearn._data import Examples, Packed
from pslearn._storage import require
from pslearn.structures._chain import CompiledChain


@dataclass(frozen=True)
class RankedChain(CompiledChain):
    """Ties go to the state that is first in ``order``.

    Without a bias they are common: an item that has no known feature scores 0 for every label.
    """

    order: list[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        sound = len(self.order) == self.n_states
        require(sound and sorted(self.order) == list(range(self.n_states)), "the labels' order")

    @property
    def tie_order(self) -> list[int]:
        return self.order

    def decode(
        self,
        data: Packed,
        w: NDArray,
        examples: Examples | None = None,
        *,
        table: NDArray | None = None,
        pairwise: NDArray | None = None,
        n_threads: int = 1,
    ) -> NDArray[np.int32]:
        k = self.n_states
        columns = np.array([*self.order, *range(k, self.stride)], np.int32)
        scores = self.split(w)[0] if pairwise is None else pairwise
        ranked = scores.take([*self.order, k, k + 1], axis=0).take(columns, axis=1)

        def best(oracle: Oracle, chunk: Examples, unary: NDArray) -> NDArray:
            return passes.decode(oracle, data.batch, chunk, unary.take(columns, axis=1), ranked)

        found = self.map_scores(best, data, w, examples, table, n_threads)
        return columns[np.concatenate([np.empty(0, np.int32), *found])]
