"""The penalty on the weights."""

from dataclasses import dataclass
from numbers import Real
from typing import final

import numpy as np
from numpy.typing import NDArray

from pslearn._common import is_a
from pslearn.solvers._risk import Risk, Vector, nonnegative_indices


@dataclass(frozen=True)
class Penalty:
    """Any convex function of the weights that curves at least as ``alpha / 2 * |w|^2`` does.

    Batch solvers need only its value and gradient, and L-BFGS needs that to be continuous.
    """

    alpha: float

    def value(self, w: NDArray) -> float:
        raise NotImplementedError

    def gradient(self, w: NDArray) -> NDArray:
        raise NotImplementedError

    def split(self, risk: Risk) -> tuple[Risk, "ElasticNet"]:
        """The same objective as a risk and an elastic net, which is all that the searches take."""
        return _PenalisedRisk(risk, self), ElasticNet(self.alpha)


@final
@dataclass(frozen=True)
class ElasticNet(Penalty):
    """``alpha / 2 * |w|^2 + l1 * |w|_1``. With an L1 term, ``alpha`` may be zero."""

    l1: float = 0.0

    def __init_subclass__(cls) -> None:
        raise TypeError(
            "The solvers compute an ElasticNet themselves, so subclass Penalty instead."
        )

    def value(self, w: NDArray) -> float:
        value = self.alpha / 2 * float(np.einsum("i,i->", w, w, dtype=np.float64))
        return value + self.l1 * float(np.abs(w).sum(dtype=np.float64)) if self.l1 else value

    def gradient(self, w: NDArray) -> NDArray:
        return self.alpha * w + self.l1 * np.sign(w)

    def split(self, risk: Risk) -> tuple[Risk, "ElasticNet"]:
        return risk, self

    def scaled(self, factor: float) -> "ElasticNet":
        return ElasticNet(self.alpha * factor, self.l1 * factor)


def mixed_penalty(alpha: float, l1_ratio: float) -> ElasticNet:
    """``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2)``, as in scikit-learn."""
    if not (is_a(Real, l1_ratio) and 0 <= l1_ratio <= 1):
        raise ValueError(f"l1_ratio must be a number from 0 to 1, got {l1_ratio!r}")
    return ElasticNet(alpha * (1 - float(l1_ratio)), alpha * float(l1_ratio))


class _PenalisedRisk:
    """A risk, plus what a penalty has beyond its L2 term."""

    def __init__(self, risk: Risk, penalty: Penalty) -> None:
        self._risk, self._penalty = risk, penalty
        self.n_weights, self.nonnegative = risk.n_weights, nonnegative_indices(risk)
        for name in ("convex", "smooth", "exact", "precondition", "affine_majorizers"):
            if hasattr(risk, name):
                setattr(self, name, getattr(risk, name))

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        (value, gradient), penalty = self._risk.value_and_grad(w), self._penalty
        value += penalty.value(w) - penalty.alpha / 2 * float(w @ w)
        return value, gradient + penalty.gradient(w) - penalty.alpha * w

    def majorize(self, w: Vector) -> Risk:
        return _PenalisedRisk(self._risk.majorize(w), self._penalty)  # type: ignore[attr-defined]
