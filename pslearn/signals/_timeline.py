"""When the frames of a recording begin, and where other times fall among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from math import inf
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._common import wording
from pslearn.annotation import is_container, show
from pslearn.signals._times import EPOCH, SECOND, Times, readings

_ROUNDING = 1e-4  # of a frame: times that are nearer than this differ by rounding alone
_DAY = 86_400 * SECOND
RATE = wording("rate or times", "--rate or --time-column")


def check_rate(rate: Any) -> None:
    if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < inf):
        raise ValueError(f"rate must be a positive number, got {show(rate)}.")


@dataclass(frozen=True)
class Timeline:
    """``edges`` has the time of each frame, and of the end of the last."""

    edges: Times
    counts_frames: bool = False

    @classmethod
    def of(cls, n_frames: Any, rate: Any, times: Any) -> Self:
        check_rate(rate)
        if times is None:
            if not isinstance(n_frames, Integral) or n_frames < 0:
                raise ValueError(f"n_frames must be the number of frames, got {show(n_frames)}.")
            counted = np.arange(int(n_frames) + 1)
            return cls(
                Times("number", counted if rate is None else counted / float(rate)), rate is None
            )
        if rate is not None:
            raise ValueError("Give rate or times, not both.")
        read = times if isinstance(times, Times) else rising(times, "Entry {} of times".format)
        values = read.values
        if len(values) < 2:
            raise ValueError("times must hold a time for each of two or more frames.")
        if n_frames is not None and n_frames != len(values):
            raise ValueError(f"There are {n_frames} frames, but times has {len(values)} entries.")
        return cls(replace(read, values=np.append(values, values[-1] + (values[-1] - values[-2]))))

    @property
    def offsets(self) -> NDArray[np.float64]:
        """The edges from the first on. Subtracting before rounding keeps Unix times exact."""
        return _less(self.edges.values, self.edges.values[0])

    def at(self, edge: int) -> float | datetime | timedelta:
        value, zone = self.edges.values[edge].item(), self.edges.zone
        if self.edges.kind == "number":
            return value  # type: ignore[no-any-return]
        since = timedelta(microseconds=value // 1000)
        if self.edges.kind != "datetime":
            return since
        return (EPOCH + since).replace(tzinfo=UTC).astimezone(zone) if zone else EPOCH + since

    def placed(self, times: Times) -> list[NDArray[np.float64]]:
        """Each way to put these times on the scale of ``offsets``."""
        own, origin, values = self.edges, self.edges.values[0], times.values
        if self.counts_frames and times.kind != "number":
            raise ValueError("The intervals are times, and not frames. Give " + RATE + ".")
        if times.kind == "datetime" and own.kind != "datetime":
            raise ValueError(
                "The intervals are dates and times, but the frames have none. Give the date and "
                "time of each frame " + wording("as times.", "in a --time-column.")
            )
        if own.kind == "number":
            return [_less(values if times.kind == "number" else values / SECOND, origin)]
        if own.kind != "datetime":
            return [_less(values * float(SECOND) if times.kind == "number" else values, origin)]
        if times.kind == "number":
            raise ValueError(
                "The frames have dates and times, but the intervals are numbers of an unknown "
                "unit. Write them as datetimes or hh:mm:ss. For seconds from the start, give "
                + wording("rate in place of times.", "--time-column none and --rate.")
            )
        if times.kind == "datetime":
            if (own.zone is None) != (times.zone is None):
                has, lacks = ("frames", "intervals") if own.zone else ("intervals", "frames")
                raise ValueError(
                    f"The {has} have a time zone and the {lacks} have none, so they cannot be "
                    "compared. Give both a zone, or neither."
                )
            return [_less(values, origin)]
        elapsed = values.astype(np.float64)
        return [elapsed] if times.kind == "duration" else [elapsed, *self._times_of_day(values)]

    def slack(self, times: Times) -> float:
        """How far apart an edge and one of these times can be, and still be the same."""
        step = float(np.diff(self.offsets).min()) if len(self.edges.values) > 1 else 0.0
        in_nanoseconds = self.edges.kind != "number"
        errors = [_ROUNDING * step, 1000.0 * in_nanoseconds]  # Python's times end at microseconds.
        for column in (self.edges, times):
            if column.values.dtype.kind == "f" and len(column.values):
                last_digit = float(np.spacing(np.abs(column.values).max()))
                errors.append(2 * last_digit * (SECOND if in_nanoseconds else 1))
        return min(max(errors), step / 4)

    def _times_of_day(self, values: NDArray[np.int64]) -> list[NDArray[np.float64]]:
        """On the wall clock, counted from the first day and, if it has one, from the next."""
        first, last = self.at(0), self.at(-1)
        assert isinstance(first, datetime) and isinstance(last, datetime)
        midnight = first.replace(hour=0, minute=0, second=0, microsecond=0)
        days = [values]
        if last.date() > first.date():
            began = (first - midnight) // timedelta(microseconds=1) * 1000
            days += [values + _DAY, values + _DAY * (values < began)]
        moments = (
            [midnight + timedelta(microseconds=v // 1000) for v in day.tolist()] for day in days
        )
        return [self.placed(readings(each, str)[0])[0] for each in moments]


def rising(column: Any, place: Callable[[int], str]) -> Times:
    """The times of consecutive frames or samples."""
    if not is_container(type(column)):
        raise ValueError(f"times must hold a time for each frame, got {show(column)}.")
    found = readings(column, place)
    risen = [times for times in found if (np.diff(times.values) > 0).all()]
    if not risen:
        at, given = int((np.diff(found[0].values) > 0).argmin()), list(column)
        raise ValueError(
            f"{place(at + 1)} is {given[at + 1]}, after {given[at]}, but times must rise. Sort "
            "the rows, and drop those that repeat a time."
        )
    if len(risen) == 1:
        return risen[0]
    # With day and month the wrong way round, the recording would jump a month at each midnight.
    spans = [np.ptp(times.values) for times in risen]
    if risen[0].kind != "datetime" or spans[0] == spans[1]:
        raise ValueError(
            f"{place(0)} is {next(iter(column))}, and the times can be read in two ways. Write "
            "dates as 2024-03-01, times as hh:mm:ss, and numbers with a decimal point."
        )
    return risen[int(np.argmin(spans))]


def _less(values: NDArray[Any], origin: Any) -> NDArray[np.float64]:
    if values.dtype.kind == "f":
        return values.astype(np.float64) - float(origin)
    return (values - origin).astype(np.float64)
