"""Find the columns whose few largest values would swamp the rest, and draw those values in.

Within a threshold of its centre a value stays as it is. Beyond, it grows as a logarithm, so order
is kept and any cut-off can still be learned.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

FEWEST_VALUES = 32  # to tell the bulk from its outliers
_SAMPLED = 4096
# In units of the median distance from the centre. Bursts in motion signals reach about a hundred,
# and are signal.
_HEAVY_PEAK, _HEAVY_TAIL, _BULK = 256.0, 64.0, 8.0
_LONE_PEAK = 16.0  # times the distance that 99% of the values keep within
_BEND = 8.0  # from here the logarithm is drawn in again, so that even 1e300 stays near the bulk


def sampled(values: NDArray) -> NDArray:
    return values[:: max(len(values) // _SAMPLED, 1)]


def threshold_of(sample: NDArray, centre: float, peak: float) -> float:
    """How far from ``centre`` values are left alone, given the furthest one; inf for all."""
    with np.errstate(over="ignore"):
        distances = np.abs(np.asarray(sample, np.float64) - centre)
    distances = np.sort(distances[(distances > 0) & np.isfinite(distances)])
    if len(distances) < FEWEST_VALUES:
        return np.inf
    unit, most = distances[len(distances) // 2], distances[int(0.99 * (len(distances) - 1))]
    if peak / _HEAVY_PEAK <= unit and peak / _LONE_PEAK <= most:
        return np.inf
    return float(_BULK * unit if most / _HEAVY_TAIL > unit else max(_BULK * unit, 2 * most))


def could_be_heavy(peak: NDArray, typical: NDArray) -> NDArray[np.bool_]:
    """A quick test, where ``typical`` is about the median distance or less."""
    return peak / _LONE_PEAK > typical


def log_compress(values: NDArray, centre: NDArray, threshold: NDArray) -> NDArray[np.float64]:
    return _mapped(values, centre, threshold, _inward)


def log_expand(values: NDArray, centre: NDArray, threshold: NDArray) -> NDArray[np.float64]:
    """The inverse of `log_compress`."""
    return _mapped(values, centre, threshold, _outward)


def _inward(excess: NDArray) -> NDArray:
    return _BEND * np.log1p(np.log1p(excess) / _BEND)


def _outward(excess: NDArray) -> NDArray:
    return np.expm1(_BEND * np.expm1(excess / _BEND))


def _mapped(values: NDArray, centre: NDArray, threshold: NDArray, tail: Callable) -> NDArray:
    out = np.array(values, np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        beyond = np.abs(out - centre) > threshold
        centre, threshold = (np.broadcast_to(a, out.shape)[beyond] for a in (centre, threshold))
        offset, unit = out[beyond] - centre, threshold / _BULK
        excess = tail((abs(offset) - threshold) / unit)
        out[beyond] = centre + np.sign(offset) * (threshold + unit * excess)
    return out
