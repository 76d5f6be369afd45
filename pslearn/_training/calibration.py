"""The temperature that turns scores into probabilities."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

_STEP = 0.25  # in the logarithm of the temperature; over two of them the loss is near a parabola
_LONGEST_STRIDE = 2
_FURTHEST = 4.0
_SHARPENING_PRICE = 2.0  # in log loss, for dividing the temperature by e
_LEAST_GAIN = 2.0  # in log loss; a smaller one is what chance gives a fitted parameter


def fit_temperature(
    log_losses: Callable[[float], NDArray[np.float64]], near: float = 1.0
) -> tuple[float, NDArray[np.float64]]:
    """The temperature at which the held-out ``log_losses`` are least, with their values
    there. The temperature stays 1 if that does about as well."""
    found: dict[int, NDArray[np.float64]] = {}

    def total(k: int) -> float:
        if k not in found:
            found[k] = log_losses(math.exp(k * _STEP))
        # On a few labels that are all predicted rightly, sharper would be better without end.
        return float(found[k].sum()) + _SHARPENING_PRICE * (min(k, 0) * _STEP) ** 2

    # Far from its valley the loss is flat, so walk downhill, in longer strides while that pays.
    k = round(math.log(near) / _STEP)
    way, stride = 1 if total(k + 1) < total(k) else -1, 1
    while stride:
        if abs(k + way * stride) * _STEP <= _FURTHEST and total(k + way * stride) < total(k):
            k, stride = k + way * stride, min(stride + 1, _LONGEST_STRIDE)
        else:
            stride -= 1
    k = min(k, k - way, key=total)
    before, lowest, after = total(k - 1), total(k), total(k + 1)
    bend = before - 2 * lowest + after
    # The parabola through the three places the minimum, and each example's loss there.
    at = float(np.clip((before - after) / (2 * bend), -0.5, 0.5)) if bend > 0 else 0.0
    losses = at * (at - 1) / 2 * found[k - 1] + (1 - at**2) * found[k]
    losses += at * (at + 1) / 2 * found[k + 1]
    gains = abs(k) > _LONGEST_STRIDE or losses.sum() < total(0) - _LEAST_GAIN
    return math.exp((k + at) * _STEP) if gains else 1.0, losses
