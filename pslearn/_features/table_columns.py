"""The columns of a pandas data frame, by name, as a matrix of numbers."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._storage import require

_WIDEST_DENSE = 256  # with more categories the matrix is sparse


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
            unknown, numbers = series.isna().to_numpy(), _numbers(name, series)
            if numbers is None:
                categories = tuple(sorted(set(map(_text, series[~unknown].unique()))))
                columns.append(_Column(name, categories, 0.0, bool(unknown.any())))
            else:
                known = numbers[np.isfinite(numbers)]
                fill = float(np.quantile(known, 0.5, method="lower")) if len(known) else 0.0
                columns.append(_Column(name, None, fill, bool(unknown.any())))
        return cls(columns)

    def matrix(self, frame: Any, place: Callable[[int], str]) -> Any:
        """Categories that training did not see have no feature."""
        given = _by_name(frame)
        self._check_names(given)
        rows, columns, values, first = [], [], [], 0
        everyone = np.arange(len(frame))
        for column in self._columns:
            series = given[column.name]
            unknown = series.isna().to_numpy()
            found: list[tuple[NDArray, Any, Any]]  # rows, columns and values
            if column.categories is None:
                numbers = _numbers(column.name, series)
                if numbers is None or np.isinf(numbers).any():
                    raise _not_numbers(column.name, series, place)
                found = [(everyone, first, np.where(unknown, column.fill, numbers))]
            else:
                codes, seen = series.factorize()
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
        return None


def _not_numbers(name: str, series: Any, place: Callable[[int], str]) -> ValueError:
    numbers = sys.modules["pandas"].to_numeric(series.astype(object), errors="coerce")
    row = int(np.argmax(~np.isfinite(numbers.to_numpy(float)) & series.notna().to_numpy()))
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
