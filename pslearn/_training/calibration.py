"""The temperature that turns scores into probabilities."""

import math

import numpy as np
from numpy.typing import NDArray

from pslearn._training.problem import Problem

_STEP = 0.7  # of the walk over the logarithm of the temperature
_FURTHEST = 4.0
_LEAST_GAIN = 2.0  # in log loss; a smaller one is what chance gives a fitted parameter


def fit_temperature(fits: list[tuple[Problem, NDArray]]) -> tuple[float, NDArray[np.float64]]:
    """The temperature at which marginals best predict held-back labels, with each example's
    log loss near it. The temperature stays 1 if that does about as well."""
    found: dict[int, NDArray[np.float64]] = {}

    def total(k: int) -> float:
        if k not in found:
            temperature = math.exp(k * _STEP)
            found[k] = np.concatenate([held.log_losses(w, temperature) for held, w in fits])
        return float(found[k].sum())

    # Far from its valley the loss is flat, so walk downhill from 1.
    k, way = 0, -1 if total(-1) < total(0) else 1
    while abs(k) * _STEP < _FURTHEST and total(k + way) < total(k):
        k += way
    before, lowest, after = total(k - 1), total(k), total(k + 1)
    bend = before - 2 * lowest + after
    # The parabola through the three places the minimum, and each example's loss there.
    at = float(np.clip((before - after) / (2 * bend), -0.5, 0.5)) if bend > 0 else 0.0
    losses = at * (at - 1) / 2 * found[k - 1] + (1 - at**2) * found[k]
    losses += at * (at + 1) / 2 * found[k + 1]
    gains = losses.sum() < total(0) - _LEAST_GAIN
    return math.exp((k + at) * _STEP) if gains else 1.0, losses
