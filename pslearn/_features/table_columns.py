"""The columns of a pandas data frame, by name, as a matrix of numbers."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._storage import require

_WIDEST_DENSE = 256  # with more categories the matrix is sparse
_UNKNOWN = {
    "",
    "?",
    "-",
    "--",
    ".",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "nan",
    "null",
    "none",
    "missing",
    "unknown",
}
_WITH_COMMA = re.compile(r"[-+]?[0-9][0-9.]*,[0-9][0-9.,]*")
# Text of which this share is numbers, and so many different ones, was meant to be numbers.
_MOSTLY, _MANY = 0.9, 20


def is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")  # if it is not loaded, nobody holds one
    return pandas is not None and isinstance(value, pandas.DataFrame)


def joined_frames(frames: Sequence[Any], unit: str, first: int = 0) -> Any:
    """One frame from one for each example. Their columns may differ in order only."""
    filled = {i: frame for i, frame in enumerate(frames, first) if len(frame)}
    names = set(next(iter(filled.values()), frames[0]).columns)
    for i, frame in filled.items():
        if different := names ^ set(frame.columns):
            raise ValueError(
                f"In {unit} {i}, the columns {sorted(map(str, different))} are missing or extra. "
                f"Give every {unit} the same columns."
            )
    return sys.modules["pandas"].concat(list(filled.values()) or frames[:1], ignore_index=True)


@dataclass(frozen=True)
class _Column:
    name: str
    categories: tuple[str, ...] | None  # None for numbers
    fill: float  # stands in for an unknown number
    has_unknown: bool  # whether "unknown" is a feature of its own, which comes last

    @property
    def features(self) -> list[str]:
        own = (
            [self.name]
            if self.categories is None
            else [f"{self.name}={c}" for c in self.categories]
        )
        return own + [f"{self.name} is unknown"] * self.has_unknown


class TableColumns:
    """A number stays one feature, and each category of a text becomes one."""

    def __init__(self, columns: Sequence[_Column]) -> None:
        self._columns = tuple(columns)
        self.n_inputs = len(self._columns)
        self.features = [name for column in self._columns for name in column.features]
        self.is_plain = self.features == [column.name for column in self._columns]

    @classmethod
    def of(cls, frame: Any) -> "TableColumns":
        columns = []
        for name, series in _by_name(frame).items():
            numbers = _numbers(name, series)
            unknown = series.isna().to_numpy() if numbers is None else np.isnan(numbers)
            if numbers is None:
                _refuse_stray_text(name, series)
                categories = tuple(sorted(set(map(_text, series[~unknown].unique()))))
                columns.append(_Column(name, categories, 0.0, bool(unknown.any())))
            else:
                known = numbers[np.isfinite(numbers)]
                fill = float(np.quantile(known, 0.5, method="lower")) if len(known) else 0.0
                columns.append(_Column(name, None, fill, bool(unknown.any())))
        return cls(columns)

    def matrix(self, frame: Any, place: Callable[[int], str]) -> Any:
        """Categories that training did not see have no feature."""
        if self.is_plain and (numbers := self._as_they_are(frame)) is not None:
            return numbers
        given = _by_name(frame)
        self._check_names(given)
        rows, columns, values, first = [], [], [], 0
        everyone = np.arange(len(frame))
        for column in self._columns:
            series = given[column.name]
            found: list[tuple[NDArray, Any, Any]]  # rows, columns and values
            if column.categories is None:
                numbers = _numbers(column.name, series)
                if numbers is None or np.isinf(numbers).any():
                    raise _not_numbers(column.name, series, place)
                unknown = np.isnan(numbers)
                found = [(everyone, first, np.where(unknown, column.fill, numbers))]
            else:
                codes, seen = series.factorize()
                unknown = codes < 0
                index = {category: k for k, category in enumerate(column.categories)}
                at = np.array([*(index.get(_text(value), -1) for value in seen), -1])[codes]
                found = [(everyone[at >= 0], first + at[at >= 0], 1.0)]
            first += len(column.features)
            found += [(everyone[unknown], first - 1, 1.0)] * column.has_unknown
            for own, where, value in found:
                rows.append(own)
                columns.append(where)
                values.append(value)
        return _assembled(rows, columns, values, (len(frame), first), self.n_inputs)

    def _as_they_are(self, frame: Any) -> NDArray[np.float64] | None:
        """Finite numbers in the order of training need no pass for each column."""
        are_numbers = all(isinstance(own, np.dtype) and own.kind in "biuf" for own in frame.dtypes)
        if not are_numbers or list(map(str, frame.columns)) != self.features:
            return None
        numbers = frame.to_numpy(np.float64)
        return numbers if np.isfinite(numbers).all() else None

    def _check_names(self, given: dict[str, Any]) -> None:
        names = {column.name for column in self._columns}
        if names != given.keys():
            raise ValueError(
                f"X lacks the columns {sorted(names - given.keys())} and has the new ones "
                f"{sorted(given.keys() - names)}. Give it the same columns as in training."
            )

    def state(self) -> list[Any]:
        return [[c.name, c.categories, c.fill, c.has_unknown] for c in self._columns]

    @classmethod
    def from_state(cls, state: Any) -> "TableColumns":
        columns = []
        for name, categories, fill, has_unknown in state:
            texts = [name, *(categories or ())]
            require(all(isinstance(t, str) for t in texts) and np.isfinite(fill), "the columns")
            categories = None if categories is None else tuple(categories)
            columns.append(_Column(name, categories, float(fill), bool(has_unknown)))
        return cls(columns)


def _by_name(frame: Any) -> dict[str, Any]:
    columns = {str(name): series for name, series in frame.items()}
    if len(columns) != frame.shape[1]:
        twice = sorted(
            {str(name) for name in frame.columns[frame.columns.astype(str).duplicated()]}
        )
        raise ValueError(f"X has several columns named {twice}. Give each a name of its own.")
    return columns


def _text(value: Any) -> str:
    """A whole number is one category, whether or not a NaN beside it has made it a float."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def _numbers(name: str, series: Any) -> NDArray[np.float64] | None:
    """The values with NaN for unknown ones, or None if they are categories."""
    if series.dtype.kind in "mMc":
        raise ValueError(
            f"The column {name!r} has values of type {series.dtype}. Features must be real numbers "
            "or categories: take the year, the weekday or a duration in seconds."
        )
    if series.dtype.name == "category":
        return None
    try:
        return series.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError, OverflowError):
        codes, values = series.factorize()
    try:
        return np.array([*(np.nan if _is_unknown(v) else float(v) for v in values), np.nan])[codes]
    except (TypeError, ValueError, OverflowError):
        return None


def _is_unknown(value: Any) -> bool:
    return isinstance(value, str) and value.strip().casefold() in _UNKNOWN


def _is_number(value: Any) -> bool:
    try:
        return bool(np.isfinite(float(value)))
    except (TypeError, ValueError, OverflowError):
        return False


def _refuse_stray_text(name: str, series: Any) -> None:
    """One slip would otherwise make a category of every number."""
    counts = series.value_counts(sort=False)
    counts = counts[[not _is_unknown(value) for value in counts.index]]
    is_numeric = [_is_number(v) or bool(_WITH_COMMA.fullmatch(str(v))) for v in counts.index]
    if series.dtype.name == "category" or sum(is_numeric) < _MANY:
        return
    if counts[is_numeric].sum() >= _MOSTLY * counts.sum():
        raise ValueError(
            f"{_not_numbers(name, series, 'row {}'.format)} If it holds categories, convert it "
            "with astype('category')."
        )


def _not_numbers(name: str, series: Any, place: Callable[[int], str]) -> ValueError:
    fine = np.array([_is_number(value) or _is_unknown(value) for value in series])
    row = int(np.argmax(~fine & series.notna().to_numpy()))
    return ValueError(
        f"In {place(row)}, the column {name!r} holds {series.iloc[row]!r:.60} ({series.dtype}). It "
        "must hold finite numbers, with NaN and not infinity where one is unknown."
    )


def _assembled(
    rows: list, columns: list, values: list, shape: tuple[int, int], n_inputs: int
) -> Any:
    if shape[1] <= max(_WIDEST_DENSE, 2 * n_inputs):
        matrix = np.zeros(shape)
        for own, where, value in zip(rows, columns, values, strict=True):
            matrix[own, where] = value
        return matrix
    from scipy import sparse

    spread = [
        np.concatenate([np.broadcast_to(a, own.shape) for a, own in zip(part, rows, strict=True)])
        for part in (values, rows, columns)
    ]
    return sparse.csr_array((spread[0], (spread[1], spread[2])), shape)
