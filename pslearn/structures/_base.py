"""What the engine asks of a structure: an oracle over score tables, and its pairwise weights."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core import passes
from pslearn._core.chain import IndependentOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.oracle import Oracle, padded_width
from pslearn._data import Examples, Packed
from pslearn._losses import Formula, evaluators


class BaseStructure:
    """What a structure can do. Compiled ones say so here, and `PythonOracle` does for a user's."""

    n_states: int
    exact: bool = True  # whether the oracle always finds the best labelling
    has_marginals: bool = True
    # Whether the data's codes are the labels, one for each part. Only then can one state for each
    # part stand in for an argmax.
    has_part_codes: ClassVar[bool] = True
    ragged: ClassVar[bool] = False  # whether a part may lack states, which then score -inf
    has_runs: ClassVar[bool] = False  # whether the parts are in a row, as constraints need
    n_length_rows: ClassVar[int] = 0  # its last pairwise rows, which score the lengths of runs

    @property
    def has_pairwise(self) -> bool:
        raise NotImplementedError

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        """The indices of the weights that must not be negative."""
        return self.couplings

    @property
    def couplings(self) -> NDArray[np.int64]:
        """The indices of the weights that only reward neighbours for agreeing, a constant first."""
        return np.empty(0, np.int64)

    @property
    def takes_float32(self) -> bool:
        """Whether float32 scores get the same search as float64 ones."""
        return False

    def without_beam(self) -> Self:
        """The same structure, with no search that it cuts short for speed alone."""
        return self

    def in_windows(self, data: Packed, examples: Examples) -> tuple[Packed, Examples] | None:
        """The examples cut into short ones, if they are long and may be cut.

        Stochastic steps and trial fits need many examples, and lose little at the cuts.
        """
        return None


@dataclass(frozen=True)
class CompiledStructure(BaseStructure):
    """A structure whose oracle runs in ``_core``. A subclass supplies `oracle`.

    Its score tables and its pairwise rows have ``stride`` columns, of which those from
    ``n_states`` on are padding.
    """

    n_states: int

    def oracle(self, data: Packed, dtype: DTypeLike) -> Oracle:
        """A new oracle for ``data``, for one thread."""
        raise NotImplementedError

    @property
    def stride(self) -> int:
        return padded_width(self.n_states)

    @property
    def n_pairwise_rows(self) -> int:
        return 0

    @property
    def n_pairwise_blocks(self) -> int:
        """How many from-to tables of ``n_states`` rows the pairwise rows begin with."""
        return 0

    @property
    def has_pairwise(self) -> bool:
        return self.n_pairwise_rows > 0

    @property
    def takes_float32(self) -> bool:
        return True

    def work_per_part(self, data: Packed) -> int:
        """Roughly the multiply-adds that the oracle and the loss spend on one part."""
        return self.stride * (64 + self.n_pairwise_rows)

    def argmax(
        self, oracle: Oracle, data: Packed, examples: Examples, unary: NDArray, pairwise: NDArray
    ) -> NDArray[np.int32]:
        """The best states of these examples, whose scores are stacked in ``unary``."""
        return passes.decode(oracle, data.batch, examples, unary, pairwise)

    def evaluators(self, data: Packed, loss: Formula, dtype: DTypeLike, n: int) -> list[Evaluator]:
        """The loss over ``n`` new oracles, one for each thread."""
        if loss.independent:
            rows = self.n_pairwise_rows
            return evaluators(
                loss, [IndependentOracle(self.n_states, dtype, rows) for _ in range(n)]
            )
        return evaluators(loss, [self.oracle(data, dtype) for _ in range(n)])

    def copy_pairwise(self, old: NDArray, states: NDArray, new: NDArray) -> None:
        """Copy an earlier model's pairwise rows, whose state k is now ``states[k]``, to ``new``."""
        n_blocks = self.n_pairwise_blocks
        blocks = np.arange(n_blocks)[:, None] * self.n_states + states
        places = np.concatenate([blocks.ravel(), np.arange(n_blocks * self.n_states, len(new))])
        places = places[: len(old)]  # either model may have single rows that the other lacks
        new[np.ix_(places, states)] = old[: len(places), : len(states)]


@dataclass(frozen=True)
class CompiledIndependent(CompiledStructure):
    """Each part takes its own best state."""

    def oracle(self, data: Packed, dtype: DTypeLike) -> IndependentOracle:
        return IndependentOracle(self.n_states, dtype)
