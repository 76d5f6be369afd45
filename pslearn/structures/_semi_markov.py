"""A chain that also scores how long each segment lasts."""

from dataclasses import dataclass

from numpy.typing import DTypeLike

from pslearn._core.evaluator import Evaluator
from pslearn._core.oracle import Oracle
from pslearn._core.semimarkov import RunOracle
from pslearn._data import Examples, Packed
from pslearn._losses import Formula
from pslearn.structures._base import CompiledStructure
from pslearn.structures._builtin import BuiltIn
from pslearn.structures._chain import CompiledChain

_WORK_PER_LENGTH_ROW = 32  # multiply-adds that take as long as one bin of one state


@dataclass(frozen=True)
class CompiledSemiMarkov(CompiledChain):
    """Length row b scores the runs of at most 2^b parts.

    A run thus earns a sum of rows. So the penalty keeps neighbouring bins alike, a bin that
    training never met takes after the next longer one, and at zero this is the plain chain.
    """

    n_length_rows = 13  # up to 4,096 parts; stored models depend on it

    def oracle(self, data: Packed | None, dtype: DTypeLike) -> Oracle:
        return RunOracle(self.n_states, self.n_length_rows, dtype)

    def evaluators(self, data: Packed, loss: Formula, dtype: DTypeLike, n: int) -> list[Evaluator]:
        """Its oracle follows no automaton, so it goes by the parts' own evidence."""
        return CompiledStructure.evaluators(self, data, loss, dtype, n)

    def in_windows(self, data: Packed, examples: Examples) -> None:
        """A cut would hide the length of the run that it falls in."""

    def work_per_part(self, data: Packed) -> int:
        return super().work_per_part(data) + self.stride * self.n_length_rows * _WORK_PER_LENGTH_ROW


@dataclass(frozen=True)
class SemiMarkov(BuiltIn):
    """A :class:`Chain` that also scores the length of each segment, a run of one state.

    Each state has a score for the lengths 1, 2, 3 to 4, 5 to 8, and so on up to 4,096. Beyond
    that, the chain's score for staying takes over. The first and last segments get no such score,
    since the ends of the sequence may have cut them short. All answers are exact, and take time
    and memory in proportion to the number of parts.

    Parameters
    ----------
    n_states, n_features : int

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.structures import SemiMarkov
    >>> from pslearn.testing import check_structure
    >>> check_structure(SemiMarkov(n_states=2, n_features=1), [np.ones((6, 1))])
    """

    @property
    def _compiled(self) -> CompiledStructure:
        return CompiledSemiMarkov(self.n_states)
