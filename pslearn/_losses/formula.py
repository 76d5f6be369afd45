"""The one formula behind every loss.

With F(a, tau) = tau log sum_t exp((s(t) + sum_v a[z_v, t_v]) / tau), and the maximum at tau = 0,
a structured loss is F(plus) - F(minus). An additive loss applies a surrogate to each part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pslearn._core.evaluator import Evaluator
from pslearn._core.oracle import Oracle
from pslearn._data import MISSING, Tables, padded


@dataclass(frozen=True, eq=False)
class Term:
    table: NDArray[np.floating] | None  # (codes, states); None adds nothing
    tau: float = 0.0

    def compiled(self, dtype: DTypeLike) -> tuple[NDArray | None, float]:
        if self.table is not None and np.dtype(dtype) not in self._padded:
            self._padded[np.dtype(dtype)] = padded(self.table, dtype)
        return self._padded.get(np.dtype(dtype)), self.tau

    @property
    def is_evidence(self) -> bool:
        """Of a subtracted term: whether the labels restrict it, and so do a batch's constraints."""
        return self.table is not None

    def forced(self) -> NDArray[np.int32] | None:
        """For each code, the one state that it allows, or -1."""
        return self._forced

    # A table may have a row for each part, so what is made from it is made once.
    @cached_property
    def _padded(self) -> dict[np.dtype, NDArray]:
        return {}

    @cached_property
    def _forced(self) -> NDArray[np.int32] | None:
        if self.table is None:
            return None
        allowed = np.isfinite(self.table)
        return np.where(allowed.sum(axis=1) == 1, allowed.argmax(axis=1), -1).astype(np.int32)


@dataclass(frozen=True, eq=False)
class Formula:
    """With a ``surrogate``, the table of ``plus`` holds that surrogate's target rows."""

    plus: Term
    minus: Term | None = None
    surrogate: str | None = None
    independent: bool = False  # whether the terms ignore the pairwise scores
    # Orders of magnitude, from which the stochastic solver takes its steps.
    margin: float = 1.0  # of the scores, with log-probabilities at 1
    gradient_scale: float = 1.0  # of one labelled part's gradient
    # How `Loss.formula` made the terms, so that a batch with tables of its own can have them too.
    source: Callable[[Tables], "Formula"] | None = field(default=None, repr=False)

    @property
    def smooth(self) -> bool:
        return self.plus.tau > 0 if self.surrogate is None else self.surrogate != "hinge"

    @property
    def is_log_sum_exp(self) -> bool:
        """Whether it is made of soft or hard maxima of the scores, and terms linear in them."""
        return self.surrogate in (None, "softmax")

    def is_convex(self, exact: bool) -> bool:
        """Whether the subtracted term is linear. ``exact`` labels leave each part one class."""
        return self.minus is None or (exact and self.minus.table is not None)

    def on(self, tables: Tables) -> "Formula":
        """The same loss, with its terms' rows from other tables."""
        assert self.source is not None
        other = self.source(tables)
        return replace(self, plus=other.plus, minus=self.minus and other.minus)


def cost_unit(tables: Tables) -> float:
    """The typical spread of a class's costs: 1 for the Hamming loss.

    The mean is harmonic, since the dearest classes tend to be the rarest.
    """
    spreads = np.ptp(tables.task_cost, axis=1)
    return float(1 / np.mean(1 / spreads[spreads > 0])) if spreads.any() else 1.0


def is_hamming(task_cost: NDArray[np.float64]) -> bool:
    """Whether all errors cost the same, and every decision is a class."""
    return np.array_equal(task_cost, task_cost.max() * (1 - np.eye(len(task_cost))))


def widened(evidence: NDArray[np.floating], n_states: int) -> NDArray[np.float64]:
    """Evidence over all decisions: a label rules out those that are not classes."""
    table = np.full((len(evidence), n_states), -np.inf, np.result_type(evidence, np.float32))
    table[:, : evidence.shape[1]] = evidence
    table[MISSING] = 0
    return table


def evaluators(
    loss: Formula, oracles: Sequence[Oracle], kind: type[Evaluator] = Evaluator
) -> list[Evaluator]:
    """The compiled form of ``loss`` over each of these like oracles, sharing its tables."""
    dtype = np.float64 if oracles[0].wide else np.float32
    plus = loss.plus.compiled(dtype)
    minus = loss.minus.compiled(dtype) if loss.minus else None
    forced = loss.minus.forced() if loss.minus else None
    return [kind(oracle, plus, minus, loss.surrogate, forced) for oracle in oracles]
