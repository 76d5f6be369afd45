"""Many yes-or-no labels on one row of features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.chain import IndependentOracle
from pslearn._core.evaluator import Evaluator
from pslearn._core.multilabel import MultiLabelEvaluator
from pslearn._core.oracle import Oracle
from pslearn._data import MISSING, Examples, Packed, Tables
from pslearn._losses import Formula, evaluators
from pslearn.structures._batch import LEAST_CHANCE
from pslearn.structures._compiled import CompiledStructure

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

    can_freeze = False  # that would take a state for each example and label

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
        oracles: list[Oracle] = [IndependentOracle(self.n_decisions, dtype) for _ in range(n)]
        return [
            MultiLabelEvaluator(inner, self._prior, y.indptr, y.labels, y.codes, y.default)
            for inner in evaluators(loss, oracles)
        ]

    def carry(self, old: NDArray, n_old_pairwise: int, states: NDArray, new: NDArray) -> None:
        """New labels come after the old ones."""
        new[: len(old), : old.shape[1]] = old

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

    def chances(self, unary: NDArray, temperature: float) -> NDArray:
        """Each label's chance of "yes", (examples, labels)."""
        return 1 / (
            1 + np.exp(np.minimum(self.margins(unary) * (-1 / temperature), _LARGEST_POWER))
        )

    def shift_scores(self, w: NDArray, offsets: NDArray[np.float64]) -> None:
        self.split(w)[1][0, self.yes] += offsets[1] - offsets[0]

    def compact(self, data: Packed, examples: Examples) -> tuple[Self, Packed]:
        data = replace(data.compact(examples), geometry=data.geometry.take(examples))
        return replace(self, n_features=data.rows.n_dense + data.rows.n_sparse), data

    def count_codes(self, data: Packed, examples: Examples, n_codes: int) -> NDArray[np.int64]:
        return data.geometry.take(examples).counts(n_codes)

    def errors(
        self, data: Packed, examples: Examples, w: NDArray, cost: NDArray, n_threads: int
    ) -> NDArray[np.float64]:
        return self.totals(
            data, examples, w, lambda codes, u: cost[codes, self.decide(u)], n_threads
        )

    def log_losses(
        self, data: Packed, examples: Examples, w: NDArray, tables: Tables, temperature: float
    ) -> NDArray[np.float64]:
        no, yes = np.exp(tables.evidence.T).astype(w.dtype)

        def losses(codes: NDArray, unary: NDArray) -> NDArray:
            seen = no[codes] + (yes - no)[codes] * self.chances(unary, temperature)
            return -np.log(seen + LEAST_CHANCE) * (codes != MISSING)

        return self.totals(data, examples, w, losses, 1)

    def totals(
        self,
        data: Packed,
        examples: Examples,
        w: NDArray,
        losses: Callable[[NDArray, NDArray], NDArray],
        n_threads: int,
    ) -> NDArray[np.float64]:
        """Each example's sum of ``losses(codes, unary)``, taken a chunk at a time."""

        def total(oracle: Oracle, chunk: Examples, unary: NDArray) -> NDArray:
            return losses(data.geometry.take(chunk).dense(), unary).sum(axis=1, dtype=np.float64)

        return np.concatenate(self.map_scores(total, data, w, examples, n_threads=n_threads))
