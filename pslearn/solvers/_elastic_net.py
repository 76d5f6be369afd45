"""The elastic net, whose L1 term sets weights to exactly zero."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._common import is_a
from pslearn._core.shrink import Shrinker
from pslearn.solvers._penalty import Account, Penalty


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """``alpha / 2 * |w|^2 + l1 * |w|_1``, where ``alpha`` may be zero."""

    l1_strength: float

    quadratic = False

    @property
    def l1(self) -> float:
        return self.l1_strength

    def scaled(self, factor: float) -> Self:
        return replace(self, alpha=self.alpha * factor, l1_strength=self.l1 * factor)

    def value(self, w: NDArray) -> float:
        return super().value(w) + self.l1 * float(np.abs(w).sum(dtype=np.float64))

    def shrinker(self, descent: Any) -> Shrinker:
        if descent.account is None:
            descent.account = Account(np.zeros(descent.weights.shape, descent.weights.dtype), 0.0)
        return Shrinker(descent, self.alpha, self.l1)


def mixed_penalty(alpha: float, l1_ratio: float) -> Penalty:
    """``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2)``, as in scikit-learn."""
    if not (is_a(Real, l1_ratio) and 0 <= l1_ratio <= 1):
        raise ValueError(f"l1_ratio must be a number from 0 to 1, got {l1_ratio!r}")
    if l1_ratio == 0:
        return Penalty(alpha)
    return ElasticNet(alpha * (1 - float(l1_ratio)), alpha * float(l1_ratio))
