"""How sure it is that one model does better than another on the same examples."""

import math

import numpy as np
from numpy.typing import NDArray

# A gain of this share of the loss counts as noise, however steady it is over the examples.
_NEGLIGIBLE_SHARE = 0.005


def lead(losses: NDArray[np.float64], others: NDArray[np.float64]) -> float:
    """How far ``losses`` lie below ``others``, in standard errors."""
    gains = others - losses
    if not gains.any():
        return 0.0
    return float(gains.sum() / math.hypot(np.linalg.norm(gains), _NEGLIGIBLE_SHARE * others.sum()))
