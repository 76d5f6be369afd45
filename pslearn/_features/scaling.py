"""Bring badly scaled features to order 1, and leave the others exactly as they are.

One step size and one penalty serve all weights, so they suit only features of like size. Factors
are powers of two, which lose no precision. Outliers and heavy tails are drawn in first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._features.tails import (
    FEWEST_VALUES,
    could_be_heavy,
    log_compress,
    log_expand,
    sampled,
    threshold_of,
)

ORDINARY = (0.05, 4.0)  # root mean square of a column's non-zero values
FAR_FROM_ZERO = 4.0  # mean over standard deviation
EMBEDDING_NORM = 4.0  # about the norm of a token's 0/1 features
LARGEST = 1e15  # after scaling; its square is a float32
_ALIKE = 3.0  # the factor within which two sizes are alike
_CHUNK = 1 << 16
_STORED = ("scale", "shift", "centre", "reach")  # files call the threshold "reach"
_IDENTITY = (1.0, 0.0, 0.0, np.inf)  # scale, shift, centre, threshold


@dataclass(frozen=True)
class Scaling:
    """A value ``x`` in one of ``columns`` becomes ``(log_compress(x) - shift) * scale``."""

    columns: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # sorted
    # A row for each: its scale and shift, then the centre and threshold of `log_compress`.
    table: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 4)))

    @classmethod
    def of(cls, columns: NDArray, table: NDArray) -> "Scaling":
        changed = (table != _IDENTITY).any(axis=1)
        return cls(columns[changed].astype(np.int64), table[changed])

    @cached_property
    def _with_identity(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        return np.append(self.columns, -1), np.vstack([self.table, _IDENTITY]).T.copy()

    @cached_property
    def _has_tails(self) -> bool:
        return bool(np.isfinite(self.table[:, 3]).any())

    def _at(self, columns: NDArray, first: int, last: int) -> NDArray[np.float64]:
        known, table = self._with_identity
        where = np.searchsorted(self.columns, columns)
        where[known[where] != columns] = len(self.columns)
        return table[first:last].take(where, axis=1)

    def at(self, columns: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The scale and shift of each of ``columns``."""
        scale, shift = self._at(columns, 0, 2)
        return scale, shift

    def tails_at(self, columns: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        centre, threshold = self._at(columns, 2, 4)
        return centre, threshold

    @property
    def centred(self) -> NDArray[np.int64]:
        return self.columns[self.table[:, 1] != 0]

    def log_compress(self, values: NDArray, columns: NDArray) -> NDArray:
        """``values`` of these ``columns``, with their tails drawn in."""
        if not self._has_tails:
            return values
        return log_compress(values, *self.tails_at(columns))

    def applied(self, values: NDArray, columns: NDArray) -> NDArray[np.float64]:
        return rescale(self.log_compress(values, columns), *self.at(columns))

    def restored(self, values: NDArray, columns: NDArray) -> NDArray[np.float64]:
        """The inverse of `applied`."""
        scale, shift = self.at(columns)
        return log_expand(values / scale + shift, *self.tails_at(columns))

    def shifted(self, columns: NDArray, means: NDArray) -> "Scaling":
        """The scaling after which these columns' scaled ``means`` are zero."""
        table = self._at(columns, 0, 4).T
        table[:, 1] += means / table[:, 0]
        return Scaling.of(columns, table)

    def updated(self, other: "Scaling", columns: NDArray) -> "Scaling":
        """With ``other``'s treatment of ``columns``."""
        every = np.union1d(self.columns, columns)
        table = np.where(np.isin(every, columns), other._at(every, 0, 4), self._at(every, 0, 4))
        return Scaling.of(every, table.T)

    def subset(self, kept: NDArray) -> "Scaling":
        """For the columns ``kept``, numbered anew."""
        return Scaling.of(np.arange(len(kept)), self._at(kept, 0, 4).T)

    def _state(self) -> dict[str, Any]:
        return {"columns": self.columns} | dict(zip(_STORED, self.table.T.copy(), strict=True))

    @classmethod
    def _from_state(cls, state: dict[str, Any], width: int) -> "Scaling":
        if not isinstance(state, dict):
            raise ValueError("the scales are missing")
        columns = increasing_ids(state["columns"], width)
        state = {"centre": np.zeros(len(columns)), "reach": np.full(len(columns), np.inf)} | state
        scale, shift, centre, threshold = arrays = [np.array(state[k], np.float64) for k in _STORED]
        if any(array.shape != columns.shape for array in arrays):
            raise ValueError("the scales do not match their columns")
        is_positive = (np.minimum(scale, threshold) > 0).all()
        if not (np.isfinite([scale, shift, centre]).all() and is_positive):
            raise ValueError("scales must be positive and finite, and shifts finite")
        return cls(columns, np.column_stack(arrays))


def increasing_ids(ids: Any, limit: int) -> NDArray[np.int64]:
    """``ids`` as an array, checked to rise strictly within [0, limit)."""
    ids = np.asarray(ids)
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise ValueError("feature ids must be a 1-D array of integers")
    ids = ids.astype(np.int64)
    if ids.size and (ids[0] < 0 or ids[-1] >= limit or (ids[1:] <= ids[:-1]).any()):
        raise ValueError(f"feature ids must increase and lie in [0, {limit})")
    return ids


def rescale(values: NDArray, scale: NDArray | float, shift: NDArray | float) -> NDArray[np.float64]:
    """Scaled in double precision. The caller checks the result with `first_unusable`."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = np.multiply(values, scale, dtype=np.float64, casting="unsafe")
        if np.any(shift):
            result -= shift * scale
    return result


def first_unusable(values: NDArray, limit: float = LARGEST) -> int | None:
    """The flat index of the first value that is NaN or larger than ``limit``."""
    if not values.size or -limit <= float(values.min()) <= float(values.max()) <= limit:
        return None
    return int(np.argmin(np.abs(values) <= np.float64(limit)))


def describe_unusable(value: float) -> str:
    if np.isfinite(value):
        return f"is {value:g}, vastly larger than the values seen in training. Check its unit."
    name = "NaN" if np.isnan(value) else f"{value} (infinity)"
    return f"is {name}. Features must be finite: fill in or drop such values."


def row_chunks(matrix: NDArray) -> Iterator[tuple[int, NDArray]]:
    """Runs of rows that fit the cache, each with the index of its first row."""
    step = max(_CHUNK // max(matrix.shape[1], 1), 1)
    for start in range(0, len(matrix), step):
        yield start, matrix[start : start + step]


def fit_dense(matrix: NDArray) -> Scaling:
    """The scaling of a finite matrix's columns."""
    n_rows, width = matrix.shape
    if all(((chunk == 0) | (chunk == 1)).all() for _, chunk in row_chunks(matrix)):
        return Scaling()
    centre, threshold = _dense_tails(matrix)

    def chunks() -> Iterator[NDArray]:
        for _, chunk in row_chunks(matrix):
            yield chunk if np.isinf(threshold).all() else log_compress(chunk, centre, threshold)

    peak, count = np.zeros(width), np.zeros(width, np.int64)
    for chunk in chunks():
        by_column = np.abs(chunk.T, dtype=np.float64, casting="unsafe", order="C")
        np.maximum(peak, by_column.max(axis=1), out=peak)
        count += np.count_nonzero(by_column, axis=1)
    # In units of the peak, squares cannot overflow. About the first row, they do not cancel.
    unit = _inverse_power(peak)
    pivot = rescale(next(chunks())[0], unit, 0.0)
    total, squares = np.zeros(width), np.zeros(width)
    for chunk in chunks():
        centred = rescale(chunk, unit, 0.0)
        centred -= pivot
        total += np.einsum("ij->j", centred)
        squares += np.einsum("ij,ij->j", centred, centred)
    mean = pivot + total / n_rows
    variance = np.maximum(squares / n_rows - (total / n_rows) ** 2, 0)
    scale, shift = _choose(unit, count, mean, variance, n_rows)
    return Scaling.of(np.arange(width), np.column_stack([scale, shift, centre, threshold]))


def _dense_tails(matrix: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    sample = sampled(matrix).astype(np.float64)
    centre, threshold = (
        np.quantile(sample, 0.5, axis=0, method="lower"),
        np.full(sample.shape[1], np.inf),
    )
    with np.errstate(over="ignore"):
        peak = np.maximum(matrix.max(axis=0) - centre, centre - matrix.min(axis=0))
        typical = np.quantile(np.abs(sample - centre), 0.5, axis=0, method="lower")
    for j in np.flatnonzero(could_be_heavy(peak, typical)):
        values = sample[:, j] if typical[j] else sampled(matrix[matrix[:, j] != centre[j], j])
        threshold[j] = threshold_of(values, centre[j], peak[j])
    if (rare := np.count_nonzero(sample, axis=0) < len(sample)).any():
        # An absent value stays zero.
        threshold[rare] = np.maximum(threshold[rare], np.abs(centre[rare]))
    return np.where(np.isinf(threshold), 0.0, centre), threshold


def fit_entries(
    columns: NDArray,
    values: NDArray,
    n_rows: int,
    centre: bool = True,
    zero_is_absent: bool = False,
) -> Scaling:
    """The same for the finite, non-zero entries of a sparse matrix."""
    if (values == 1).all():
        return Scaling()
    if columns.max() < 2 * len(columns):
        used = np.bincount(columns) > 0
        ids, columns = np.flatnonzero(used), (np.cumsum(used) - 1)[columns]
    else:
        ids, columns = np.unique(columns, return_inverse=True)
    count, peak = np.bincount(columns), np.zeros(len(ids))
    np.maximum.at(peak, columns, np.abs(values))
    threshold = _entry_thresholds(columns, values, count, peak)
    if np.isfinite(threshold).any():
        values, peak = (
            log_compress(values, np.zeros(1), threshold[columns]),
            log_compress(peak, np.zeros(1), threshold),
        )
    unit = _inverse_power(peak)
    values = values * unit[columns]
    rows = np.maximum(count, n_rows)
    mean = np.bincount(columns, values) / rows
    squares = np.bincount(columns, (values - mean[columns]) ** 2) + (rows - count) * mean**2
    scale, shift = _choose(
        unit, count, mean, squares / rows, n_rows if centre else -1, rows, zero_is_absent
    )
    return Scaling.of(ids, np.column_stack([scale, shift, np.zeros(len(ids)), threshold]))


def _entry_thresholds(columns: NDArray, values: NDArray, count: NDArray, peak: NDArray) -> NDArray:
    """Sparse values are measured from zero, which must stay where it is."""
    threshold, least = np.full(len(count), np.inf), np.full(len(count), np.inf)
    np.minimum.at(least, columns, np.abs(values))
    suspects = could_be_heavy(peak, least) & (count >= FEWEST_VALUES)
    entries = np.flatnonzero(suspects[columns])
    ordered = values[entries[np.argsort(columns[entries], kind="stable")]]
    groups = np.split(ordered, np.cumsum(count[suspects]))
    for j, own in zip(np.flatnonzero(suspects), groups, strict=False):
        threshold[j] = threshold_of(sampled(own), 0.0, peak[j])
    return threshold


def fit_embedding(vectors: NDArray) -> float:
    """One factor for a finite block, so that angles and ratios of distances stay as they are."""
    unit = _inverse_power(max(float(vectors.max()), -float(vectors.min())))
    squares = sum(float((rescale(chunk, unit, 0.0) ** 2).sum()) for _, chunk in row_chunks(vectors))
    # A short vector must not be stretched beyond what its values would get as plain columns.
    target = min(EMBEDDING_NORM, vectors.shape[1] ** 0.5)
    return float(_inverse_power(np.sqrt(squares / len(vectors)) / target / unit))


def _inverse_power(size: Any) -> Any:
    """The power of two nearest to ``1 / size``, and 1 for a size of 0."""
    exponent = np.round(np.log2(np.where(size > 0, size, 1.0)))
    return np.exp2(-np.clip(exponent, -1022, 1022))


def _choose(
    unit: NDArray,
    count: NDArray,
    mean: NDArray,
    variance: NDArray,
    n_rows: int,
    rows: NDArray | None = None,
    zero_is_absent: bool = False,
) -> tuple[NDArray, NDArray]:
    """The scales and shifts. ``mean`` and ``variance`` are of ``column * unit`` over ``rows`` rows,
    zeros included. Where ``zero_is_absent``, it will not be shifted, so must be no likely value."""
    share = np.maximum(count, 1) / (n_rows if rows is None else rows)
    size, spread = np.sqrt((variance + mean**2) / share) / unit, np.sqrt(variance)
    # A constant, give or take rounding, has no spread. A few values can lie close by chance.
    is_measured = (count == n_rows) & (spread > 1e-12 * np.abs(mean))
    is_measured &= (n_rows >= 8) | ~_is_ordinary(size)
    far = is_measured & (np.abs(mean) > FAR_FROM_ZERO * spread)
    scale = np.where(_is_ordinary(size), 1.0, _inverse_power(size))
    graded = (count > 0) & (np.abs(size - 1) > 1e-9)
    apart = np.zeros_like(graded)
    centred_size = np.where(is_measured, spread / unit, size)
    if graded.any():
        # Columns of like size (pixels, an embedding) share one fate, even across a threshold.
        typical = np.quantile(size[graded], 0.5, method="lower")
        alike = graded & (size / _ALIKE <= typical) & (size >= typical / _ALIKE)
        apart = graded & ~alike
        scale[alike] = common = 1.0 if _is_ordinary(typical) else _inverse_power(typical)
        if alike.sum() > apart.sum():
            # The table has one unit, so its columns keep their order of size, as principal
            # components must. None may vanish, or outweigh all of the like ones together.
            bounds = typical / _ALIKE, typical * max(_ALIKE, np.sqrt(alike.sum()))
            own = centred_size[apart]
            scale[apart] = _inverse_power(own / (common * np.clip(own, *bounds)))
        else:
            scale[apart & is_measured] = _inverse_power(centred_size[apart & is_measured])
    scale[far] = _inverse_power(centred_size[far])
    return scale, np.where(far | (apart & is_measured & (not zero_is_absent)), mean / unit, 0.0)


def _is_ordinary(size: Any) -> Any:
    return (size >= ORDINARY[0]) & (size <= ORDINARY[1])
