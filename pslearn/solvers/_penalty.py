"""The penalty on the weights."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._core.shrink import Shrinker


@dataclass(eq=False)
class Account:
    """The pull that an L1 term has put on each weight so far, and the most that it may have."""

    paid: NDArray
    allowance: float

    def plus(self, other: "Account", times: float = 1.0) -> "Account":
        return Account(self.paid + times * other.paid, self.allowance + times * other.allowance)


@dataclass(frozen=True)
class Penalty:
    """``alpha / 2 * |w|^2``. A subclass may add to that."""

    alpha: float

    quadratic: ClassVar[bool] = True  # whether that term is all of it

    @property
    def l1(self) -> float:
        """The strength of the term ``|w|_1``."""
        return 0.0

    def shrinker(self, descent: Any) -> Shrinker | None:
        """What applies that term to a `Descent`, from its present step on."""
        return None

    def scaled(self, factor: float) -> Self:
        return replace(self, alpha=self.alpha * factor)

    def value(self, w: NDArray) -> float:
        return self.alpha / 2 * float(np.einsum("i,i->", w, w, dtype=np.float64))
