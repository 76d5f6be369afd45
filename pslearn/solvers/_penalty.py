"""The penalty on the weights."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Penalty:
    """``alpha / 2 * |w|^2``. A subclass may add to that."""

    alpha: float

    quadratic: ClassVar[bool] = True  # whether that term is all of it

    def value(self, w: NDArray) -> float:
        return self.alpha / 2 * float(np.einsum("i,i->", w, w, dtype=np.float64))
