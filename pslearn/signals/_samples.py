"""A raw signal as an array with a row for each tick of its clock."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.annotation import show
from pslearn.signals._timeline import rising
from pslearn.signals._times import SECOND, Times

_LARGEST = float(np.finfo(np.float32).max)
# Past this many ticks for each sample there is no regular signal, and filling it would be slow.
_MOST_TICKS = 64
_RATE_TOLERANCE = 1.25  # Times that were rounded to milliseconds can be this far off.


def as_samples(samples: Any) -> NDArray[np.float64]:
    """A column for each channel, and NaN for what is missing."""
    if hasattr(samples, "iloc"):
        table = samples.to_frame() if samples.ndim == 1 else samples
        for name, dtype in table.dtypes.items():
            if dtype.kind not in "biuf":
                remedy = f"set_index({name!r})" if dtype.kind in "mM" else "drop or convert it"
                raise ValueError(f"The column {name!r} holds {dtype}, not numbers: {remedy}.")
        samples = table.to_numpy(np.float64, na_value=np.nan)
    try:
        given = np.asanyarray(samples)
        if given.dtype.kind not in "biufO" or given.ndim not in (1, 2) or 0 in given.shape[1:]:
            raise ValueError(f"it holds {given.dtype} in the shape {given.shape}")
        values = np.ascontiguousarray(np.ma.filled(given.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(
            "samples must be the numbers of one recording, with a row for each sample and a "
            f"column for each channel, but {error}."
        ) from None
    values = values[:, None] if values.ndim == 1 else values
    if (is_huge := (values > _LARGEST) | (values < -_LARGEST)).any():
        row, channel = np.argwhere(is_huge)[0]
        raise ValueError(
            f"Sample {row} has {show(values[row, channel])} in channel {channel}. Give finite "
            "values under 3e38, and NaN for one that is missing."
        )
    return values


def index_times(samples: Any) -> Times | None:
    if not hasattr(samples, "iloc"):
        return None
    index = samples.index
    index = index.to_timestamp() if hasattr(index, "to_timestamp") else index  # of periods
    return rising(index, "Entry {} of the index".format) if index.dtype.kind in "mM" else None


def usual_step(times: Times) -> float:
    """In seconds, or in the unit of times that are numbers."""
    return float(np.median(np.diff(times.values))) / (1 if times.kind == "number" else SECOND)


def is_same_rate(one: float, other: float) -> bool:
    return 1 / _RATE_TOLERANCE <= one / other <= _RATE_TOLERANCE


def with_gaps(
    values: NDArray[np.float64], times: Times, rate: float | None, widest: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The samples with NaN for each tick that their times skip, and their places among those."""
    if len(values) < 2:
        return values, np.arange(len(values), dtype=np.int64)
    if rate is not None and not is_same_rate(rate, 1 / usual_step(times)):
        raise ValueError(
            f"rate is {rate:g}, but the times show {1 / usual_step(times):.4g} samples a second. "
            "Leave out one of the two."
        )
    steps = np.diff(times.values)
    ticks = np.rint(steps / np.median(steps)).clip(1, widest + 1)  # No window sees further.
    if ticks.sum() > _MOST_TICKS * len(values):
        raise ValueError(
            f"The times skip over {_MOST_TICKS} samples for each that they have. Cut the "
            "recording at its gaps, or resample it to a regular rate."
        )
    places = np.concatenate([[0], np.cumsum(ticks)]).astype(np.int64)
    if places[-1] == len(values) - 1:
        return values, places
    filled = np.full((places[-1] + 1, values.shape[1]), np.nan)
    filled[places] = values
    return filled, places
