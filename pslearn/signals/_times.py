"""Read a column of times exactly: numbers, durations, datetimes, or any of them as text."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from math import isfinite
from numbers import Integral
from typing import Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from pslearn.annotation import show

SECOND = 10**9
EPOCH = datetime(1970, 1, 1)

# A "clock" is hh:mm:ss, which may count from the start of a recording or from midnight.
Kind = Literal["number", "duration", "clock", "datetime"]
_Time = tuple[Kind, float, tzinfo | None]

_CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d+))?(?:\s*([ap])\.?m\.?)?"
_DURATION = re.compile(rf"(?:(\d+) days?,? )?{_CLOCK}", re.IGNORECASE)
_DATED = re.compile(rf"(.+?)(?:,?[ T]+({_CLOCK})\s*(Z|UTC|[-+]\d\d:?\d\d)?)?", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d{1,9})?")
_TYPESET = str.maketrans("−", "-", "\xa0\u202f")
_POINT_GROUPED = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+,\d+")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")


@dataclass(frozen=True)
class Times:
    """Numbers as they were given, or else nanoseconds. With a ``zone``, those count in UTC."""

    kind: Kind
    values: NDArray[Any]
    zone: tzinfo | None = None


def readings(column: Any, place: Callable[[int], str]) -> list[Times]:
    """The one way to read a column, or two where its spelling is ambiguous.

    01/02/2024 has the day or the month first, 01:30 ends in seconds or minutes, and the comma of
    1,250 marks decimals or thousands. ``place`` names an entry for an error.
    """
    if (typed := _typed(column)) is not None:
        return [typed]
    values, failures = list(column), []
    if (typed := _typed(_as_array(values))) is not None:
        return [typed]
    found: list[list[_Time]] = []
    for swapped in (False, True)[: 1 + any(isinstance(value, str) for value in values)]:
        read: list[_Time] = []
        with suppress(TypeError, ValueError, OverflowError):
            for value in values:
                read.append(_time(value, swapped))
        if len(read) < len(values):
            failures.append(len(read))
        elif not found or read != found[0]:
            found.append(read)
    if not found:
        raise ValueError(
            f"{place(max(failures))} has {show(values[max(failures)])} where a time should be. "
            "Write a finite number, hh:mm:ss, or a date and time such as 2024-03-01 14:30:00."
        )
    return [_gathered(read, values, place) for read in found]


def is_time(text: str) -> bool:
    for swapped in (False, True):
        with suppress(ValueError, OverflowError):
            return bool(_time(text, swapped))
    return False


def number(text: str, swapped: bool = False) -> float:
    """A lone comma marks the decimals, or if ``swapped`` the thousands."""
    text = text.translate(_TYPESET)
    if _POINT_GROUPED.fullmatch(text):
        text = text.replace(".", "")
    elif _GROUPED.fullmatch(text) and (swapped or not is_doubtful(text)):
        text = text.replace(",", "")
    elif swapped and "," in text:
        raise ValueError(text)
    text = text.replace(",", ".")
    return int(text) if text.lstrip("-").isdecimal() and len(text) < 20 else float(text)


def is_doubtful(text: str) -> bool:
    """Whether this is a number such as 1,250."""
    return text.count(",") == 1 and "." not in text and bool(_GROUPED.fullmatch(text))


def _as_array(values: list[Any]) -> NDArray[Any] | None:
    """NumPy reads the commonest columns, of plain numbers or ISO datetimes, ten times as fast."""
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return np.array(values)
    if kinds == {str}:
        for kind in (int, float):
            with suppress(ValueError):
                return np.array(list(map(kind, values)))
        with suppress(ValueError):
            return np.array(values, "datetime64") if all(map(_ISO.fullmatch, values)) else None
    return None


def _typed(column: Any) -> Times | None:
    """An array of numbers or of NumPy's times needs no look at each entry, unless one is blank."""
    if not hasattr(column, "dtype"):
        return None
    zone = getattr(column.dtype, "tz", None)
    if name := getattr(column.dtype, "time_zone", None):  # Polars
        zone = ZoneInfo(name)
    values = np.asarray(column, "datetime64[ns]" if zone else None)
    if values.ndim != 1 or values.dtype.kind not in "iufmM" or not np.isfinite(values).all():
        return None
    if values.dtype.kind in "iuf":
        return Times("number", values if values.dtype.kind == "f" else values.astype(np.int64))
    exact = values.astype(f"{values.dtype.kind}8[ns]")
    if not np.array_equal(exact.astype(values.dtype), values):
        raise ValueError("Times must lie between the years 1678 and 2261.")
    return Times("datetime" if values.dtype.kind == "M" else "duration", exact.view(np.int64), zone)


def _gathered(read: list[_Time], values: list[Any], place: Callable[[int], str]) -> Times:
    if not read:
        return Times("number", np.empty(0))
    kind, _, zone = read[0]
    for i, (other, _, other_zone) in enumerate(read):
        if other != kind or (zone is None) != (other_zone is None):
            what = "are different kinds of time" if other != kind else "do not both have a zone"
            raise ValueError(
                f"{place(i)} has {show(values[i])}, but {show(values[0])} comes before it, and "
                f"they {what}. Write all in the same way."
            )
    return Times(kind, np.array([value for _, value, _ in read]), zone)


def _time(value: Any, swapped: bool) -> _Time:
    if isinstance(value, str):
        return _spelled(value.strip(), swapped)
    if value != value:  # NaN and NaT
        raise ValueError(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        exact = int(value.astype(f"{value.dtype.kind}8[ns]").astype(np.int64))
        return "datetime" if value.dtype.kind == "M" else "duration", exact, None
    if isinstance(value, timedelta):
        return "duration", _nanoseconds(value), None
    if isinstance(value, datetime):
        since = value - (EPOCH if value.tzinfo is None else EPOCH.replace(tzinfo=UTC))
        return "datetime", _nanoseconds(since), value.tzinfo
    if isinstance(value, date | time):
        return _spelled(value.isoformat(), swapped)
    if not isfinite(value):
        raise ValueError(value)
    return "number", int(value) if isinstance(value, Integral) else float(value), None


def _nanoseconds(span: timedelta) -> int:
    whole = (span.days * 86_400 + span.seconds) * SECOND + span.microseconds * 1000
    return int(np.int64(whole + getattr(span, "nanoseconds", 0)))


def _spelled(text: str, swapped: bool) -> _Time:
    if ":" not in text:
        with suppress(ValueError):
            return _time(number(text, swapped), swapped)
    if text[4:5] == "-":
        with suppress(ValueError):
            return _time(datetime.fromisoformat(text), swapped)
    if found := _DURATION.fullmatch(text):
        days, *clock = found.groups()
        exact = int(days or 0) * 86_400 * SECOND + _on_clock(clock, ends_in_minutes=swapped)
        return "duration" if days else "clock", int(np.int64(exact)), None
    if not (found := _DATED.fullmatch(text)):
        raise ValueError(text)
    day, has_clock, *clock, offset = found.groups()
    zone = datetime.strptime(offset.upper().replace("UTC", "Z"), "%z").tzinfo if offset else None
    _, midnight, _ = _time(_day(day, month_first=swapped).replace(tzinfo=zone), swapped)
    return "datetime", midnight + (_on_clock(clock, ends_in_minutes=True) if has_clock else 0), zone


def _on_clock(parts: list[Any], ends_in_minutes: bool) -> int:
    hours, minutes, seconds, decimals, half = parts
    if seconds is None and (decimals or not (ends_in_minutes or half)):
        hours, minutes, seconds = 0, hours, minutes
    hours = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    whole = (hours * 60 + int(minutes)) * 60 + int(seconds or 0)
    return whole * SECOND + int((decimals or "").ljust(9, "0")[:9])


@lru_cache(64)
def _day(text: str, month_first: bool) -> datetime:
    short = "%m %d" if month_first and "." not in text else "%d %m"
    for form in (*_PLAIN_DATES, f"{short} %Y", f"{short} %y"):
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/., ]+", " ", text), form)
    raise ValueError(text)
