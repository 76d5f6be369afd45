"""Parts in a row, with a score for each pair of neighbouring states."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core import across
from pslearn._core.automaton import AutomatonEvaluator, AutomatonOracle
from pslearn._core.beam import BeamOracle
from pslearn._core.chain import ChainOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.oracle import Oracle
from pslearn._data import Examples, Packed, offsets_of
from pslearn._losses import Formula, evaluators
from pslearn._storage import require
from pslearn.structures._base import CompiledStructure

_LONG = 128  # items; sequences are cut if most items are in longer ones
_ROWS_PER_MEMBER = 4  # a label in the beam costs about as much as this many in the exact search
_WORK_PER_EDGE = 64  # multiply-adds that take as long as one edge of an automaton


@dataclass(frozen=True)
class CompiledChain(CompiledStructure):
    """A first-order chain. Its pairwise rows are the from-to transitions, starts and ends.

    With a ``beam``, stochastic steps and best paths go on from only so many labels of each part.
    Batch solvers need true gradients and bounds, so their float64 passes are exact.
    """

    beam: int | None = field(default=None, kw_only=True)

    has_runs = True

    def __post_init__(self) -> None:
        require(self.beam is None or 0 < self.beam < self.n_states, "the beam")

    @property
    def n_pairwise_rows(self) -> int:
        return self.n_states + 2 + self.n_length_rows

    @property
    def n_pairwise_blocks(self) -> int:
        return 1

    @property
    def takes_float32(self) -> bool:
        return self.beam is None

    @property
    def tie_order(self) -> list[int] | None:
        """The states in the order in which they win ties, unless that is their own."""
        return None

    def without_beam(self) -> Self:
        return replace(self, beam=None) if self.beam else self

    def in_windows(self, data: Packed, examples: Examples) -> tuple[Packed, Examples] | None:
        lengths = data.lengths[examples]
        if 2 * lengths[lengths > _LONG].sum() <= lengths.sum():
            return None
        return data.in_windows(examples)

    def oracle(self, data: Packed | None, dtype: DTypeLike) -> Oracle:
        if data is not None and data.allowed is not None:
            return AutomatonOracle(self.n_states, dtype, data.allowed.trellis(data.batch))
        if self.beam and np.dtype(dtype) == np.float32:
            return BeamOracle(self.n_states, self.beam)
        return ChainOracle(self.n_states, dtype)

    def argmax(
        self, oracle: Oracle, data: Packed, examples: Examples, unary: NDArray, pairwise: NDArray
    ) -> NDArray[np.int32]:
        if type(oracle) is ChainOracle:
            offsets = offsets_of(data.lengths[examples])
            if (found := across.viterbi(unary, offsets, pairwise, self.n_states)) is not None:
                return found
        return super().argmax(oracle, data, examples, unary, pairwise)

    def work_per_part(self, data: Packed) -> int:
        spared = self.n_states - min(_ROWS_PER_MEMBER * (self.beam or self.n_states), self.n_states)
        automata = filter(None, [data.constraints, data.allowed])
        n_edges = sum(own.mean_edges for own in automata if own.neighbours is None)
        return super().work_per_part(data) - spared * self.stride + int(_WORK_PER_EDGE * n_edges)

    def evaluators(self, data: Packed, loss: Formula, dtype: DTypeLike, n: int) -> list[Evaluator]:
        minus = loss.minus
        if data.constraints is not None and minus and minus.is_evidence and not loss.independent:
            allowed = data.allowed.trellis(data.batch) if data.allowed else None
            given = data.constraints.trellis(data.batch)
            automata = [AutomatonOracle(self.n_states, dtype, allowed, given) for _ in range(n)]
            return evaluators(loss, automata, AutomatonEvaluator)
        return super().evaluators(data, loss, dtype, n)


@dataclass(frozen=True)
class RankedChain(CompiledChain):
    """Ties go to the state that is first in ``order``, as in the CRFsuite model that it came from.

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

    def argmax(
        self, oracle: Oracle, data: Packed, examples: Examples, unary: NDArray, pairwise: NDArray
    ) -> NDArray[np.int32]:
        k = self.n_states
        columns = np.array([*self.order, *range(k, self.stride)], np.int32)
        ranked = pairwise.take([*self.order, k, k + 1], axis=0).take(columns, axis=1)
        return columns[super().argmax(oracle, data, examples, unary.take(columns, axis=1), ranked)]
