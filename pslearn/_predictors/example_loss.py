"""One example's loss and gradient, through the public protocol of a structure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import Formula, Term, surrogate_loss
from pslearn.structures import PythonOracle

Vector = NDArray[np.float64]


def augmented(unary: NDArray, table: NDArray | None, codes: Any) -> NDArray:
    return unary if table is None else unary + table[codes, : unary.shape[1]]


@dataclass(frozen=True, eq=False)
class ExampleLoss:
    """The twin of the compiled `Evaluator`."""

    structure: PythonOracle
    formula: Formula
    x: Any
    codes: NDArray[np.int32]
    frozen: NDArray[np.int32] | None = None  # stands in for the subtracted term's argmax

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        formula, unary = self.formula, self.structure.scores(self.x, w)
        pairwise: Vector | float = 0.0
        if formula.surrogate is not None:
            assert formula.plus.table is not None
            targets = formula.plus.table[self.codes, : unary.shape[1]]
            value, residual = surrogate_loss(formula.surrogate, unary, targets)
        elif formula.plus.tau == 0:
            value, residual, pairwise = self._compare_paths(unary, w)
        else:
            value, residual, pairwise = self._soft_maximum(formula.plus, unary, w)
            if formula.minus is not None:
                less = self._soft_maximum(formula.minus, unary, w)
                value, residual, pairwise = value - less[0], residual - less[1], pairwise - less[2]
        gradient = np.zeros(len(w))
        if residual.any():
            gradient += self.structure.unary_gradient(self.x, residual)
        return float(value), gradient + pairwise

    def _soft_maximum(self, term: Term, unary: NDArray, w: Vector) -> tuple[float, NDArray, Vector]:
        # Scores are linear, so a temperature is a scale on the tables and the weights.
        table = augmented(unary, term.table, self.codes) / term.tau
        if self.formula.independent:
            log_z = np.logaddexp.reduce(table, axis=1, keepdims=True)
            return term.tau * log_z.sum(), np.exp(table - log_z), np.zeros(len(w))
        total, marginals, pairwise = self.structure.marginals(self.x, table, w / term.tau)
        return term.tau * total, marginals, pairwise

    def _argmax(self, term: Term, unary: NDArray, w: Vector) -> NDArray:
        return self.structure.argmax(self.x, augmented(unary, term.table, self.codes), w)

    def _compare_paths(self, unary: NDArray, w: Vector) -> tuple[float, NDArray, Vector]:
        """The loss as a difference between two labellings, taken only where they differ."""
        formula, parts = self.formula, np.arange(len(unary))
        assert formula.minus is not None
        plus = self._argmax(formula.plus, unary, w)
        minus = self._argmax(formula.minus, unary, w) if self.frozen is None else self.frozen

        def added(term: Term, labels: NDArray) -> float:
            return 0.0 if term.table is None else term.table[self.codes, labels].sum()

        value, residual = added(formula.plus, minus), np.zeros(unary.shape)
        pairwise = np.zeros(len(w))
        if (plus != minus).any():
            change = self.structure.pairwise_gradient(self.x, plus)
            change -= self.structure.pairwise_gradient(self.x, minus.astype(np.intp))
            margin = np.sum(unary[parts, plus] - unary[parts, minus]) + w @ change
            margin += added(formula.plus, plus)
            if margin >= value:  # an approximate argmax can be worse than the labelling at hand
                value, pairwise = margin, change
                residual[parts, plus] += 1
                residual[parts, minus] -= 1
        return value - added(formula.minus, minus), residual, pairwise
