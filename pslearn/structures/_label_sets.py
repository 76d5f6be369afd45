"""Many yes-or-no labels on one row of features."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.across import BinaryEvaluator
from pslearn._core.chain import IndependentOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.multilabel import MultiLabelEvaluator
from pslearn._core.oracle import Oracle
from pslearn._data import MISSING, Packed
from pslearn._losses import Formula, evaluators
from pslearn.structures._base import CompiledStructure

_LARGEST_POWER = 80  # of e, within float32


@dataclass(frozen=True)
class MultiLabel(CompiledStructure):
    """Each example is one part, whose score columns hold all of its labels.

    A label has ``n_decisions - 1`` adjacent columns: the scores of "yes" and of any further
    decisions, less the score of "no". The data's geometry is a ``LabelTable``, and its
    codes only say which examples have any label. No step holds all examples' labels in one table.

    Each label's ``prior`` is a fixed part of its score of "yes". It spares the bias, which is
    penalised, from explaining that a label is rare, which common features would otherwise share in.
    """

    prior: tuple[float, ...]

    has_part_codes: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not self.prior or self.n_states % len(self.prior) or not np.isfinite(self._prior).all():
            raise ValueError("every label needs a finite prior and the same number of columns")

    @property
    def n_labels(self) -> int:
        return len(self.prior)

    @property
    def n_decisions(self) -> int:
        return self.n_states // self.n_labels + 1

    @property
    def yes(self) -> slice:
        """The columns of "yes"."""
        return slice(0, self.n_states, self.n_decisions - 1)

    @cached_property
    def _prior(self) -> NDArray[np.float64]:
        return np.array(self.prior, np.float64)

    def oracle(self, data: Packed, dtype: DTypeLike) -> Oracle:
        """One that decides nothing: labels are read off the scores, by ``decide``."""
        return Oracle(self.n_states, 0, dtype)

    def evaluators(self, data: Packed, loss: Formula, dtype: DTypeLike, n: int) -> list[Evaluator]:
        y = data.geometry
        if self.n_decisions == 2 and loss.is_log_sum_exp:
            arguments = *_binary_loss(loss), self._prior.astype(dtype), y.indptr, y.labels, y.codes
            return [BinaryEvaluator(*arguments, y.default) for _ in range(n)]
        oracles: list[Oracle] = [IndependentOracle(self.n_decisions, dtype) for _ in range(n)]
        return [
            MultiLabelEvaluator(inner, self._prior, y.indptr, y.labels, y.codes, y.default)
            for inner in evaluators(loss, oracles)
        ]

    def margins(self, unary: NDArray) -> NDArray:
        """Each label's score of "yes" over "no", (examples, labels)."""
        return unary[:, self.yes] + self._prior.astype(unary.dtype)

    def decide(self, unary: NDArray) -> NDArray[np.integer]:
        """Each label's best decision, (examples, labels)."""
        if self.n_decisions == 2:
            return (self.margins(unary) > 0).view(np.int8)
        scores = unary[:, : self.n_states].copy()
        scores[:, self.yes] = self.margins(unary)
        scores = scores.reshape(len(unary), self.n_labels, self.n_decisions - 1)
        return np.where(scores.max(axis=2) > 0, scores.argmax(axis=2) + 1, 0)

    def probabilities(self, unary: NDArray, temperature: float) -> NDArray:
        """Each label's probability of "yes", (examples, labels)."""
        return 1 / (
            1 + np.exp(np.minimum(self.margins(unary) * (-1 / temperature), _LARGEST_POWER))
        )


def _binary_loss(loss: Formula) -> tuple[NDArray[np.float64], list[float]]:
    """A loss between "no" and "yes" as a function of one score; see `BinaryEvaluator`."""
    terms = [(sign, term) for sign, term in ((1, loss.plus), (-1, loss.minus)) if term]
    n_codes = next(len(term.table) for _, term in terms if term.table is not None)
    by_code, taus = np.zeros((n_codes, 6)), list[float]()
    if loss.surrogate is not None:
        assert loss.plus.table is not None
        by_code[:, 0], by_code[:, 1] = -loss.plus.table[:, 1], loss.plus.table.sum(axis=1)
        return by_code, [1.0]
    for sign, term in terms:
        no, yes = np.zeros((2, n_codes)) if term.table is None else term.table.T
        is_open = np.isfinite(no) & np.isfinite(yes)
        by_code[:, 0] += sign * np.isinf(no)
        by_code[:, 5] += sign * np.where(np.isinf(no), yes, no)
        if is_open[1:].any() or not taus:
            by_code[is_open, 1 + 2 * len(taus)] = sign
            by_code[is_open, 2 + 2 * len(taus)] = yes[is_open] - no[is_open]
            taus.append(term.tau)
    by_code[MISSING] = 0
    return by_code, taus
