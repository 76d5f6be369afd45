"""The mean loss of a structure written in Python, through its public protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import Formula, Term
from pslearn._training._risk import LessTangent
from pslearn.solvers import Descent, Risk, Vector, nonnegative_indices
from pslearn.structures._checked import Checked

# Each weight has its own step, at first _RATE / sqrt(_CAUTION * |features|^2).
_RATE = 2.0
_CAUTION = 2.0


@dataclass(frozen=True, eq=False)
class Example:
    x: Any
    codes: NDArray[np.int32]
    weight: float = 1.0


def augmented(unary: NDArray, table: NDArray | None, codes: NDArray) -> NDArray:
    return unary if table is None else unary + table[codes, : unary.shape[1]]


def _per_part(surrogate: str, unary: NDArray, targets: NDArray) -> tuple[float, NDArray]:
    """A surrogate's value and its gradient in the scores, over the states that each part has."""
    exists = unary > -np.inf
    scores, targets = np.where(exists, unary, 0.0), np.where(exists, targets, 0.0)
    mass = targets.sum(axis=1, keepdims=True)
    if surrogate == "square":
        value = np.sum(scores * (mass * scores - 2 * targets)) + mass.sum()
        return value, 2 * (mass * scores - targets)
    if surrogate == "softmax":
        top = unary.max(axis=1, keepdims=True)
        odds = np.exp(unary - top)
        total = odds.sum(axis=1, keepdims=True)
        return np.sum(targets * (top + np.log(total) - scores)), mass / total * odds - targets
    n_states = exists.sum(axis=1, keepdims=True)
    margins = 1 + scores - scores.sum(axis=1, keepdims=True) / n_states
    pulls = np.where(margins > 0, targets, 0.0)
    return np.sum(pulls * margins), pulls - exists * pulls.sum(axis=1, keepdims=True) / n_states


@dataclass(frozen=True, eq=False)
class UserRisk:
    """A ``Risk`` with majorisers and stochastic epochs: the twin of ``PackedRisk``."""

    structure: Checked
    examples: Sequence[Example]
    loss: Formula
    convex: bool
    squared_norm: float
    frozen: Sequence[NDArray] | None = None  # stands in for the subtracted term's argmax

    affine_majorizers = True

    @property
    def n_weights(self) -> int:
        return self.structure.n_weights

    @property
    def exact(self) -> bool:
        return self.structure.exact or self.loss.surrogate is not None

    @property
    def smooth(self) -> bool:
        return self.loss.smooth

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return nonnegative_indices(self.structure.given)  # type: ignore[arg-type]

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        total, gradient = 0.0, np.zeros(self.n_weights)
        for i in range(len(self.examples)):
            value, slope = self._of_example(i, w)
            total += value
            gradient += slope
        return total / len(self.examples), gradient / len(self.examples)

    def _of_example(self, i: int, w: Vector) -> tuple[float, Vector]:
        example, loss = self.examples[i], self.loss
        unary = self.structure.scores(example.x, w)
        pairwise: Vector | float = 0.0
        if loss.surrogate is not None:
            assert loss.plus.table is not None
            targets = loss.plus.table[example.codes, : unary.shape[1]]
            value, residual = _per_part(loss.surrogate, unary, targets)
        elif loss.plus.tau == 0:
            value, residual, pairwise = self._compare_paths(i, unary, w)
        else:
            value, residual, pairwise = self._soft_maximum(example, loss.plus, unary, w)
            if loss.minus is not None:
                less = self._soft_maximum(example, loss.minus, unary, w)
                value, residual, pairwise = value - less[0], residual - less[1], pairwise - less[2]
        gradient = np.zeros(self.n_weights)
        if residual.any():
            gradient += self.structure.unary_gradient(example.x, residual)
        return example.weight * float(value), example.weight * (gradient + pairwise)

    def _soft_maximum(
        self, example: Example, term: Term, unary: NDArray, w: Vector
    ) -> tuple[float, NDArray, Vector]:
        # Scores are linear, so a temperature is a scale on the tables and the weights.
        table = augmented(unary, term.table, example.codes) / term.tau
        log_z, chances, pairwise = self.structure.marginals(example.x, table, w / term.tau)
        return term.tau * log_z, chances, pairwise

    def _subtracted(self, example: Example, unary: NDArray, w: Vector) -> NDArray:
        assert self.loss.minus is not None
        table = augmented(unary, self.loss.minus.table, example.codes)
        return self.structure.argmax(example.x, table, w)

    def _compare_paths(self, i: int, unary: NDArray, w: Vector) -> tuple[float, NDArray, Vector]:
        """The loss as a difference between two labellings, taken only where they differ."""
        example, structure, parts = self.examples[i], self.structure, np.arange(len(unary))
        assert self.loss.minus is not None
        plus = structure.argmax(example.x, augmented(unary, self.loss.plus.table, example.codes), w)
        minus = self._subtracted(example, unary, w) if self.frozen is None else self.frozen[i]

        def added(term: Term, labels: NDArray) -> float:
            return 0.0 if term.table is None else term.table[example.codes, labels].sum()

        value, residual = added(self.loss.plus, minus), np.zeros(unary.shape)
        pairwise = np.zeros(self.n_weights)
        if (plus != minus).any():
            change = structure.pairwise_gradient(example.x, plus)
            change -= structure.pairwise_gradient(example.x, minus)
            lead = np.sum(unary[parts, plus] - unary[parts, minus]) + w @ change
            lead += added(self.loss.plus, plus)
            if lead >= value:  # an approximate argmax can be worse than the labelling at hand
                value, pairwise = lead, change
                residual[parts, plus] += 1
                residual[parts, minus] -= 1
        return value - added(self.loss.minus, minus), residual, pairwise

    def majorize(self, w: Vector) -> Risk:
        """The convex risk in which the subtracted term gives way to its tangent at ``w``."""
        minus = self.loss.minus
        if self.convex or minus is None:
            return self
        if minus.tau > 0:
            kept, dropped = (
                replace(self, loss=Formula(term), convex=True) for term in (self.loss.plus, minus)
            )
            return LessTangent(kept, dropped, w)
        frozen = [self._subtracted(e, self.structure.scores(e.x, w), w) for e in self.examples]
        return replace(self, convex=True, frozen=frozen)

    def descent(self, start: NDArray | None) -> Descent:
        weights = np.zeros((self.n_weights, 1))
        if start is not None:
            weights[:, 0] = start
        rate = _RATE * self.loss.margin / np.sqrt(self.squared_norm)
        return Descent.at(weights, float(rate), _CAUTION * self.loss.pull**2)

    def epoch(
        self, descent: Descent, alpha: float, rng: np.random.Generator, expired: Callable[[], bool]
    ) -> float:
        w, squares, signed = descent.weights[:, 0], descent.rows[:, 0], self.nonnegative
        values = []
        for i in rng.permutation(len(self.examples)):
            value, gradient = self._of_example(i, w)
            values.append(value)
            squares += gradient**2
            stiffness = np.sqrt(squares) / descent.rate + alpha * descent.n_steps / 2
            moved = (stiffness * w - gradient) / (stiffness + alpha)
            moved[signed] = np.maximum(moved[signed], 0)
            descent.n_steps += 1
            if descent.lag is not None:
                descent.lag[:, 0] += descent.clock * (moved - w)
                descent.n_averaged += 1
                descent.clock += descent.n_averaged
            w[:] = moved
            if expired():
                break
        return float(np.mean(values) + alpha / 2 * w @ w)
