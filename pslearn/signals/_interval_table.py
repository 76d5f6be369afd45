"""Find the starts, ends and labels in rows, dicts, a data frame or a file."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from pslearn._common import wording
from pslearn.annotation import is_blank, is_container, show
from pslearn.io import table_rows
from pslearn.signals._times import is_time

# In order of preference, as `plain_name` spells them.
_STARTS = ("start", "begin", "onset", "from", "tmin")
_ENDS = ("end", "stop", "offset", "finish", "to", "tmax", "duration")
LABEL_NAMES = (
    *("label", "class", "activity", "behavior", "behaviour", "state", "stage", "event"),
    *("annotation", "trialtype", "description", "name", "text"),
)
_FILLERS = ("time", "date", "datetime", "timestamp", "at", "in", "s", "sec", "secs", "seconds")
_THREE_COLUMNS = "Give a start, an end and a label. A click ends where it starts."


class Interval(NamedTuple):
    """A stretch of a recording with one label. ``pandas.DataFrame`` takes a list of them."""

    start: float | datetime | timedelta
    end: float | datetime | timedelta
    label: Any
    confidence: float | None = None


@dataclass(frozen=True)
class IntervalTable:
    """The three columns as they were given. ``ends`` are durations if ``duration`` names them."""

    starts: list[Any]
    ends: list[Any]
    labels: list[Any]
    duration: str | None = None
    name: str = "intervals"
    lines: list[int] | None = None

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"

    def describe(self, row: int) -> str:
        start, end = (
            f"{time:.15g}" if isinstance(time, float) else time
            for time in (self.starts[row], self.ends[row])
        )
        link = "for" if self.duration else "to"
        return f"{self.place(row)} ({start} {link} {end}, {show(self.labels[row])})"


def interval_table(
    intervals: Any, columns: Sequence[str] | None, encoding: str | None = None
) -> IntervalTable:
    if columns is not None and (isinstance(columns, str) or len(columns) != 3):
        raise ValueError(f"columns must name the start, end and label, got {show(columns)}.")
    if isinstance(intervals, str | os.PathLike):
        table = _from_file(intervals, columns, encoding)
    elif hasattr(intervals, "columns") or isinstance(intervals, Mapping):
        names = _chosen(list(getattr(intervals, "columns", intervals)), columns, "intervals")
        rows = list(zip(*(intervals[name] for name in names), strict=True))
        table = IntervalTable(*_transposed(rows), _duration(names))
    elif is_container(type(intervals)):
        table = _from_rows(list(intervals), columns)
    else:
        raise ValueError(f"intervals must be rows of (start, end, label), got {show(intervals)}.")
    for row, label in enumerate(table.labels):
        if is_blank(label) or (isinstance(label, str) and not label.strip()):
            raise ValueError(
                f"In {table.name}, {table.place(row)} has no label. Give it one, or drop the row."
            )
    return table


def plain_name(name: Any) -> str:
    """A column's name without its case, its punctuation, and words such as "time" or "(s)"."""
    words = re.findall(r"[^\W_]+", str(name).casefold())
    return "".join(word for word in words if word not in _FILLERS).removesuffix("time")


def _from_rows(rows: list[Any], columns: Sequence[str] | None) -> IntervalTable:
    names: list[Any] = []
    for number, row in enumerate(rows):
        if isinstance(row, Mapping):
            if not (names and all(name in row for name in names)):
                names = _chosen(list(row), names or columns, f"row {number} of intervals")
            rows[number] = [row[name] for name in names]
        elif isinstance(row, Interval):
            rows[number] = row[:3]
        elif isinstance(row, str) or not hasattr(row, "__len__") or len(row) != 3:
            raise ValueError(f"In intervals, row {number} is {show(row)}. {_THREE_COLUMNS}")
    return IntervalTable(*_transposed(rows), _duration(names))


def _from_file(
    path: str | os.PathLike[str], columns: Sequence[str] | None, encoding: str | None
) -> IntervalTable:
    name, rows = os.fspath(path), []
    for line, cells in table_rows(path, encoding=encoding):
        cells = [cell.strip() for cell in cells]
        if len(cells) == 1 and _is_data(spaced := cells[0].split(None, 2) or [""]):
            cells = spaced if len(spaced) == 3 and is_time(spaced[1]) else cells  # a .lab file
        # Under a label that has a range of frequencies, Audacity writes that range after a \.
        if any(cells) and cells[0] != "\\":
            rows.append((line, cells))
    # Any rows above the first that could be an interval are a title, and then the header.
    top = next((i for i, (_, cells) in enumerate(rows) if _is_data(cells)), len(rows))
    headers = [cells for _, cells in rows[:top] if sum(map(bool, cells)) > 1]
    places, duration = [0, 1, 2], None
    if headers:
        header = next((each for each in headers if _found(each, columns)), headers[-1])
        names = _chosen(header, columns, name)
        places, duration = [header.index(each) for each in names], _duration(names)
        below = 1 + next(i for i, (_, cells) in enumerate(rows) if cells is header)
        has_units = top == below + 1 and not re.search(r"\d", "".join(rows[below][1]))
        top = below + has_units
    elif columns is not None or (rows and top == len(rows)):
        raise ValueError(f"{name} has no header that names the start, the end and the label.")
    width = len(header) if headers else 3
    body = [(line, cells) for line, cells in rows[top:] if not headers or cells != header]
    if body and not headers and all(len(cells) == 2 for _, cells in body):
        raise ValueError(f"{name} has two columns. {_THREE_COLUMNS}")
    for line, cells in body:
        if any(cells[width:]):
            remedy = "Put a cell that holds the separator in quotes"
            raise ValueError(
                f"In {name}, line {line} has more than {width} cells. "
                f"{remedy if headers else 'Add a header that names the start, end and label'}."
            )
    picked = [[cells[i] if i < len(cells) else "" for i in places] for _, cells in body]
    starts, ends, labels = _transposed(picked)
    labels = [unicodedata.normalize("NFC", label) for label in labels]
    return IntervalTable(starts, ends, labels, duration, name, [line for line, _ in body])


def _is_data(cells: list[str]) -> bool:
    return sum(map(is_time, cells)) > 1 or (is_time(cells[0]) and any(cells[1:]))


def _transposed(rows: list[Any]) -> tuple[list[Any], list[Any], list[Any]]:
    starts, ends, labels = map(list, zip(*rows, strict=True)) if rows else ([], [], [])
    return starts, ends, [x.item() if isinstance(x, np.generic) else x for x in labels]


def _found(present: list[Any], columns: Sequence[str] | None) -> list[Any] | None:
    if columns is not None:
        return list(columns) if all(name in present for name in columns) else None
    plain = {plain_name(name): name for name in reversed(present)}
    plain |= {name: name for name in present if name in ("start", "end", "label")}
    starts, ends, labels = (
        [plain[name] for name in names if name in plain] for names in (_STARTS, _ENDS, LABEL_NAMES)
    )
    others = [name for name in present if name not in (*starts, *ends, "")]
    labels = labels[:1] if "label" in plain else labels or others
    return [starts[0], ends[0], *labels] if starts and ends and len(labels) == 1 else None


def _chosen(present: list[Any], columns: Sequence[str] | None, place: str) -> list[Any]:
    if (names := _found(present, columns)) is None:
        raise ValueError(
            f"The columns of {place} are {show(present)}. Say which of them hold the start, the "
            "end and the label, with " + wording("columns=", "--interval-columns") + ". For "
            "clicks, name their time twice."
        )
    return names


def _duration(names: list[Any]) -> str | None:
    return str(names[1]) if names and re.match("dur|length", plain_name(names[1])) else None
