"""The problem of many yes-or-no labels. No step holds a whole examples-by-labels table."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from pslearn._data import MISSING, LabelTable, Tables
from pslearn._losses import Formula
from pslearn._training._packed import PackedProblem
from pslearn._training._risk import LessTangent, PackedRisk
from pslearn._training._settings import Settings
from pslearn.solvers import Risk, Vector
from pslearn.structures._multilabel import MultiLabel


def prior_scores(y: LabelTable, tables: Tables, settings: Settings) -> NDArray[np.float64]:
    """About the best constant score of "yes" for each label, on the scale of the loss."""
    n_listed = np.bincount(y.labels, minlength=y.n_labels)
    no, yes = (
        np.maximum(
            np.bincount(y.labels, mass[y.codes], y.n_labels)
            + (len(y) - n_listed) * mass[y.default],
            0,
        )
        for mass in tables.virtual.T
    )
    # One more positive at the rate of all labels together steadies those that are seldom known.
    pooled = (yes.sum() + 1) / (yes.sum() + no.sum() + 2)
    log_odds = np.log((yes + 1) / (no + (1 - pooled) / pooled))
    if settings.per_part == "square":
        return np.tanh(log_odds / 2)
    return np.clip(log_odds, -1, 1) if "hinge" in (settings.loss, settings.per_part) else log_odds


@dataclass(frozen=True, eq=False)
class MultiLabelRisk(PackedRisk):
    def majorize(self, w: Vector) -> Risk:
        """Subtract a tangent, where frozen decisions would need one entry per example and label."""
        if self.convex or self.loss.minus is None:
            return self
        kept, dropped = (
            replace(self, loss=Formula(term), convex=True)
            for term in (self.loss.plus, self.loss.minus)
        )
        return LessTangent(kept, dropped, w)


@dataclass(frozen=True, eq=False)
class MultiLabelProblem(PackedProblem):
    """``data.geometry`` has the codes; ``data.codes`` only says which examples have any."""

    structure: MultiLabel

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        return self.data.geometry.take(self.examples).counts(len(self.tables.cost))

    @property
    def weight_known(self) -> float:
        """The number of known entries, each counted with its example's weight."""
        return float(self.data.geometry.n_known[self.examples] @ self._weights)

    def risk(self, loss: Formula) -> PackedRisk:
        risk = super().risk(loss)
        return MultiLabelRisk(**{field.name: getattr(risk, field.name) for field in fields(risk)})

    def errors(self, w: NDArray) -> NDArray[np.float64]:
        cost, decide = self.tables.cost, self.structure.decide
        return self.totals(w, lambda codes, unary: cost[codes, decide(unary)])

    def log_loss(self, w: NDArray, temperature: float) -> float:
        no, yes = np.exp(self.tables.evidence.T).astype(w.dtype)

        def losses(codes: NDArray, unary: NDArray) -> NDArray:
            chance = expit(self.structure.margins(unary) * (1 / temperature))
            seen = no[codes] + (yes - no)[codes] * chance
            # The floor keeps one impossible label from deciding the temperature.
            return -np.log(seen + 1e-6) * (codes != MISSING)

        return float(self.totals(w, losses).sum())

    def totals(self, w: NDArray, losses: Callable[[NDArray, NDArray], NDArray]) -> NDArray:
        """Each example's weighted sum of ``losses(codes, unary)``, taken a chunk at a time."""
        found = self.structure.map_scores(
            lambda _, chunk, unary: losses(self.data.geometry.take(chunk).dense(), unary).sum(
                axis=1, dtype=np.float64
            ),
            self.data,
            w,
            self.examples,
            n_threads=self.n_threads,
        )
        return np.concatenate(found) * self._weights

    def adjust_start(self, w: NDArray, offsets: NDArray[np.float64] | None) -> None:
        if offsets is not None:
            self.structure.split(w)[1][0, self.structure.yes] += offsets[1] - offsets[0]

    def sample(self, positions: NDArray[np.int64]) -> Self:
        examples = self.examples[positions]
        data = replace(self.data.compact(examples), geometry=self.data.geometry.take(examples))
        structure = replace(self.structure, n_features=data.rows.n_dense + data.rows.n_sparse)
        return replace(self, structure=structure, data=data, examples=data.everything, n_threads=1)
