"""Read a table with a row for each sample: its channels, and perhaps a column of times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import param
from pslearn.annotation import show
from pslearn.io import table_rows
from pslearn.signals._interval_table import LABEL_NAMES, plain_name
from pslearn.signals._samples import as_samples, is_same_rate, usual_step
from pslearn.signals._timeline import Timeline, check_rate, rising
from pslearn.signals._times import Times, is_doubtful, is_time, number

Column = int | str
_Row = tuple[int, list[str]]

_BLANKS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"])
_TIME_NAMES = ("", "t", "elapsed", "ms", "us", "ns", "millis", "unix", "utc")  # by `plain_name`
_TOP_ROWS, _CHUNK_ROWS = 100, 20_000


@dataclass(frozen=True)
class Recording:
    name: str
    channels: list[Column]
    values: NDArray[np.float64]
    times: Times | None
    time_column: Column | None

    def rate(self, stated: float | None) -> float:
        """Samples in a second, or in the unit of a time column of numbers."""
        check_rate(stated)
        if self.times is None and stated is None:
            raise ValueError(
                f"{self.name} has no column of times. Name it with "
                + param("time_column")
                + ", or "
                "give the samples in a second as " + param("rate") + " (1, if the intervals "
                "count samples)."
            )
        found = float(stated or 0) if self.times is None else 1 / usual_step(self.times)
        if stated is not None and not is_same_rate(stated, found):
            raise ValueError(
                f"By its times, {self.name} has a rate of {found:.4g}, and not {stated:.4g}. All "
                "the recordings of a model need one rate, and one unit of time."
            )
        return found

    def timeline(self, rate: float, hop: int) -> Timeline:
        if self.times is None:
            return Timeline.of(-(-len(self.values) // hop), rate / hop, None)
        return Timeline.of(None, None, replace(self.times, values=self.times.values[::hop]))


def read_recording(
    file: str | IO[bytes],
    channels: Sequence[Column] | None = None,
    time_column: Column | None = None,
    header: bool | None = None,
    **reading: Any,
) -> Recording:
    """Without ``channels``, every column of numbers is one, but times, labels and a row count."""
    name = str(getattr(file, "name", file))
    stripped = ((n, list(map(str.strip, cells))) for n, cells in table_rows(file, **reading))
    rows: Iterator[_Row] = ((line, cells) for line, cells in stripped if any(cells))
    names, top = _split_header(name, list(islice(rows, _TOP_ROWS)), header)
    clock = _time_place(name, names, top[0][1], time_column)
    if channels is None:
        places = [i for i in range(len(names)) if i != clock and _is_channel(names, i, top)]
    else:
        places = [_place(name, names, channel) for channel in channels]
    if not places:
        raise ValueError(f"{name} has no column of samples.")
    numbers = _Numbers(name, names, places)
    blocks, lines, clocks = [], [], []
    rows = ((line, cells) for line, cells in chain(top, rows) if cells != names)
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        blocks.append(numbers.read(chunk))
        if clock is not None:
            lines += [line for line, _ in chunk]
            clocks += [cells[clock] for _, cells in chunk]
    numbers.finish()
    values, times = as_samples(np.vstack(blocks)), None
    if len(values) < 2:
        raise ValueError(f"{name} has only one sample. Give a row for each.")
    if clock is not None:
        times = rising(clocks, lambda row: f"In {name}, the time on line {lines[row]}")
    keys = [key or place for place, key in enumerate(names)]
    return Recording(
        name, [keys[i] for i in places], values, times, None if clock is None else keys[clock]
    )


def _split_header(name: str, top: list[_Row], header: bool | None) -> tuple[list[str], list[_Row]]:
    """The columns' names, which are empty without a header, and the rows below any title."""
    start = next((i for i, (_, cells) in enumerate(top) if _is_data(cells)), len(top))
    if start == len(top):
        raise ValueError(f"{name} does not begin with rows of numbers, one for each sample.")
    width = max(max(i for i, cell in enumerate(cells) if cell) for _, cells in top[start:]) + 1
    headers = [cells for _, cells in top[:start] if sum(map(bool, cells)) >= max(width - 1, 1)]
    first = top[start][1]
    is_numbered = width > 1 and first in (list(map(str, range(width))), _pandas_header(width))
    if header is not False and not headers and (header or is_numbered):
        return first, top[start + 1 :]
    if not headers:
        return [""] * max(width, len(first)), top[start:]
    names = max(reversed(headers) if width == 1 else headers, key=lambda c: sum(map(bool, c)))
    return [""] * (width - len(names)) + names, top[start:]  # R leaves its row names unnamed.


def _pandas_header(width: int) -> list[str]:
    return ["", *map(str, range(width - 1))]


def _is_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.casefold() not in _BLANKS]
    return bool(filled) and 2 * sum(map(is_time, filled)) >= len(filled) + (not is_time(filled[0]))


def _time_place(name: str, names: list[str], first: list[str], given: Column | None) -> int | None:
    named = [i for i, key in enumerate(names) if key and plain_name(key) in _TIME_NAMES]
    dated = [i for i, cell in enumerate(first) if is_time(cell) and _number(cell) is None]
    found = dated or named
    if given is not None:
        return None if given == "none" else _place(name, names, given)
    if len(found) > 1:
        raise ValueError(
            f"In {name}, the columns {[names[i] or i for i in found]} all hold times. Choose one "
            "that rises with " + param("time_column") + "."
        )
    return found[0] if found else None


def _is_channel(names: list[str], place: int, top: list[_Row]) -> bool:
    cells = [row[place] for _, row in top if place < len(row) and row[place]]
    if names[place] and plain_name(names[place]) in (*_TIME_NAMES, *LABEL_NAMES):
        return False
    if not cells:
        return bool(names[place])
    counts = len(cells) > 2 and cells[0].isdecimal() and place == 0
    if counts and cells == [str(int(cells[0]) + i) for i in range(len(cells))]:
        return len(names) == 1
    return any(_number(cell) is not None for cell in cells)


def _place(name: str, names: list[str], column: Column) -> int:
    if isinstance(column, int) and str(column) not in names and 0 <= column < len(names):
        return column
    folded = [key.casefold() for key in names]
    for keys, key in [(names, str(column)), (folded, str(column).casefold())]:
        if keys.count(key) == 1:
            return keys.index(key)
    have = f"the columns {show(names)}" if any(names) else f"{len(names)} columns and no header"
    raise ValueError(f"{name} must have one column {column!r}, but it has {have}.")


def _number(cell: str) -> float | None:
    try:
        return np.nan if cell.casefold() in _BLANKS else number(cell)
    except ValueError:
        return None


@dataclass
class _Numbers:
    """Turns cells into numbers. A comma is decimal, once a cell shows that it is no thousands'."""

    name: str
    names: list[str]
    places: list[int]
    doubtful: tuple[int, str] | None = None
    has_decimal_commas: bool = False

    def read(self, rows: list[_Row]) -> NDArray[np.float64]:
        width = len(self.names)
        for line, cells in rows:
            if len(cells) != width and (len(cells) < width or any(cells[width:])):
                raise ValueError(
                    f"In {self.name}, line {line} has {len(cells)} cells, but the table has "
                    f"{width}. Leave a cell empty where a sample is missing."
                )
        return np.column_stack([self._column(rows, place) for place in self.places])

    def finish(self) -> None:
        if self.doubtful and not self.has_decimal_commas:
            line, cell = self.doubtful
            raise ValueError(
                f"In {self.name}, the comma of {cell} on line {line} may mark decimals or "
                "thousands. Save the numbers with a decimal point, and with no other mark."
            )

    def _column(self, rows: list[_Row], place: int) -> NDArray[np.float64]:
        try:
            return np.array([float(cells[place]) for _, cells in rows])
        except ValueError:
            return np.array([self._cell(line, cells[place], place) for line, cells in rows])

    def _cell(self, line: int, cell: str, place: int) -> float:
        if (value := _number(cell)) is None:
            raise ValueError(
                f"In {self.name}, line {line} has {show(cell)} in the column "
                f"{self.names[place] or place!r}, which is no number. Correct it, or list the "
                "channels with " + param("columns") + "."
            )
        if "," in cell and not self.has_decimal_commas:
            if is_doubtful(cell):
                self.doubtful = self.doubtful or (line, cell)
            else:
                self.has_decimal_commas = cell.count(",") == 1 and "." not in cell.split(",")[1]
        return value
