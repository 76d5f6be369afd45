"""The problem of a structure written in Python."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Tables
from pslearn._losses import Formula
from pslearn._training._user_risk import Example, UserRisk
from pslearn.structures._checked import Checked

_WORK_PER_EXAMPLE = 2e6  # a few NumPy calls take as long as this many compiled multiply-adds
_WORK_PER_SCORE = 2000
_PROBES = 64


def _squared_norm(structure: Checked, examples: Sequence[Example]) -> float:
    """The size of a part's features, probed by the gradient of one state against another."""
    rng, norms = np.random.default_rng(0), []
    for i in np.linspace(0, len(examples) - 1, _PROBES).astype(int) if examples else ():
        exists = structure.scores(examples[i].x, np.zeros(structure.n_weights)) > -np.inf
        part = rng.choice(np.flatnonzero(examples[i].codes))
        if exists[part].sum() > 1:
            residual = np.zeros(exists.shape)
            residual[part, rng.choice(np.flatnonzero(exists[part]), 2, replace=False)] = 1, -1
            norms.append(np.sum(structure.unary_gradient(examples[i].x, residual) ** 2) / 2)
    return float(np.mean(norms)) if any(norms) else 1.0


@dataclass(frozen=True, eq=False)
class UserProblem:
    """See ``Problem``."""

    structure: Checked
    examples: Sequence[Example]
    tables: Tables
    squared_norm: float
    has_pairwise = True

    @classmethod
    def of(
        cls,
        structure: Checked,
        X: Sequence[Any],
        codes: Sequence[NDArray[np.int32]],
        tables: Tables,
        sample_weight: NDArray | None = None,
    ) -> Self:
        """The problem of the examples that count, with their weights scaled to a mean of 1."""
        weights = np.ones(len(X)) if sample_weight is None else sample_weight
        kept = [i for i in range(len(X)) if weights[i] > 0 and codes[i].any()]
        mean = weights[kept].mean() if kept else 1.0
        examples = [Example(X[i], codes[i], float(weights[i] / mean)) for i in kept]
        return cls(structure, examples, tables, _squared_norm(structure, examples))

    @cached_property
    def counts(self) -> NDArray[np.int64]:
        codes = np.concatenate([np.empty(0, np.int32), *(e.codes for e in self.examples)])
        return np.bincount(codes, minlength=len(self.tables.cost))

    @property
    def n_examples(self) -> int:
        return len(self.examples)

    @property
    def n_weights(self) -> int:
        return self.structure.n_weights

    @property
    def work(self) -> float:
        n_scores = self.counts.sum() * self.tables.cost.shape[1]
        per_example = _WORK_PER_EXAMPLE + 50 * self.n_weights
        return float(self.n_examples * per_example + _WORK_PER_SCORE * n_scores)

    @property
    def has_marginals(self) -> bool:
        return self.structure.has_marginals

    def risk(self, loss: Formula) -> UserRisk:
        convex = loss.is_convex(self.counts)
        return UserRisk(self.structure, self.examples, loss, convex, self.squared_norm)

    def errors(self, w: NDArray) -> NDArray[np.float64]:
        structure, cost = self.structure, self.tables.cost
        return np.array(
            [
                e.weight * cost[e.codes, structure.argmax(e.x, structure.scores(e.x, w), w)].sum()
                for e in self.examples
            ]
        )

    def chances(self, w: NDArray, temperature: float) -> tuple[NDArray[np.int32], NDArray]:
        """The labelled parts' codes, and their class marginals, or else their scores' softmax."""
        n_classes, found = len(self.tables.task_cost), []
        for e in self.examples:
            unary = self.structure.scores(e.x, w) / temperature
            unary[:, n_classes:] = -np.inf
            if self.has_marginals:
                chances = self.structure.marginals(e.x, unary, w / temperature)[1]
            else:
                chances = np.exp(unary - unary.max(axis=1, keepdims=True))
            chances = chances[e.codes != 0, :n_classes] / chances[e.codes != 0].sum(axis=1)[:, None]
            found.append(np.pad(chances, [(0, 0), (0, n_classes - chances.shape[1])]))
        return np.concatenate([e.codes[e.codes != 0] for e in self.examples]), np.concatenate(found)

    def log_loss(self, w: NDArray, temperature: float) -> float:
        total, evidence = 0.0, self.tables.evidence
        for e in self.examples if self.has_marginals else ():
            unary = self.structure.scores(e.x, w)
            unary[:, evidence.shape[1] :] = -np.inf
            known, width = e.codes != 0, min(unary.shape[1], evidence.shape[1])
            chances = self.structure.marginals(e.x, unary / temperature, w / temperature)[1]
            seen = np.sum(chances[known, :width] * np.exp(evidence[e.codes[known], :width]), axis=1)
            total -= e.weight * np.log(seen + 1e-6).sum()
        return float(total)

    def adjust_start(self, w: NDArray, offsets: NDArray[np.float64] | None) -> None:
        """Nothing is known of what these weights mean, so the start stays as it is."""

    def split(self, held: NDArray[np.int64]) -> tuple[Self, Self]:
        return self.sample(np.delete(np.arange(self.n_examples), held)), self.sample(held)

    def sample(self, positions: NDArray[np.int64]) -> Self:
        return replace(self, examples=[self.examples[i] for i in positions])
