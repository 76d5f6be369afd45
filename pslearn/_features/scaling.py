"""Bring badly scaled features to order 1, and leave the others exactly as they are.

One step size and one penalty serve all weights, so they suit only features of like size. Factors
are powers of two, which lose no precision.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

ORDINARY = (0.05, 4.0)  # root mean square of a column's non-zero values
FAR_FROM_ZERO = 4.0  # mean over standard deviation
EMBEDDING_NORM = 4.0  # about the norm of a token's 0/1 features
LARGEST = 1e15  # after scaling; its square is a float32
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Scaling:
    """A value ``x`` in ``columns[i]`` becomes ``(x - shift[i]) * scale[i]``."""

    columns: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))  # sorted
    scale: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    shift: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    def at(self, columns: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The scale and shift of each of ``columns``."""
        if not len(self.columns):
            return np.ones(len(columns)), np.zeros(len(columns))
        where = np.minimum(np.searchsorted(self.columns, columns), len(self.columns) - 1)
        found = self.columns[where] == columns
        return np.where(found, self.scale[where], 1.0), np.where(found, self.shift[where], 0.0)

    def extended(self, later: "Scaling") -> "Scaling":
        return Scaling(
            np.concatenate([self.columns, later.columns]),
            np.concatenate([self.scale, later.scale]),
            np.concatenate([self.shift, later.shift]),
        )

    def subset(self, kept: NDArray) -> "Scaling":
        """For the columns ``kept``, numbered anew."""
        return _without_identities(np.arange(len(kept)), *self.at(kept))

    def _state(self) -> dict[str, Any]:
        return {"columns": self.columns, "scale": self.scale, "shift": self.shift}

    @classmethod
    def _from_state(cls, state: dict[str, Any], width: int) -> "Scaling":
        columns = increasing_ids(state["columns"], width)
        scale, shift = (np.array(state[name], np.float64) for name in ("scale", "shift"))
        if not columns.shape == scale.shape == shift.shape:
            raise ValueError("the scales do not match their columns")
        if not (np.isfinite(scale).all() and np.isfinite(shift).all() and (scale > 0).all()):
            raise ValueError("scales must be positive and finite, and shifts finite")
        return cls(columns, scale, shift)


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
    peak, count = np.zeros(width), np.zeros(width, np.int64)
    for _, chunk in row_chunks(matrix):
        by_column = np.abs(chunk.T, dtype=np.float64, casting="unsafe", order="C")
        np.maximum(peak, by_column.max(axis=1), out=peak)
        count += np.count_nonzero(by_column, axis=1)
    # In units of the peak, squares cannot overflow. About the first row, they do not cancel.
    unit = _inverse_power(peak)
    pivot = rescale(matrix[0], unit, 0.0)
    total, squares = np.zeros(width), np.zeros(width)
    for _, chunk in row_chunks(matrix):
        centred = rescale(chunk, unit, 0.0)
        centred -= pivot
        total += np.einsum("ij->j", centred)
        squares += np.einsum("ij,ij->j", centred, centred)
    mean = pivot + total / n_rows
    variance = np.maximum(squares / n_rows - (total / n_rows) ** 2, 0)
    return _choose(np.arange(width), unit, count, mean, variance, n_rows)


def fit_entries(columns: NDArray, values: NDArray, n_rows: int, centre: bool = True) -> Scaling:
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
    unit = _inverse_power(peak)
    values = values * unit[columns]
    rows = np.maximum(count, n_rows)
    mean = np.bincount(columns, values) / rows
    squares = np.bincount(columns, (values - mean[columns]) ** 2) + (rows - count) * mean**2
    return _choose(ids, unit, count, mean, squares / rows, n_rows if centre else -1, rows)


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
    columns: NDArray,
    unit: NDArray,
    count: NDArray,
    mean: NDArray,
    variance: NDArray,
    n_rows: int,
    rows: NDArray | None = None,
) -> Scaling:
    """``mean`` and ``variance`` are of ``column * unit`` over ``rows`` rows, zeros included."""
    share = np.maximum(count, 1) / (n_rows if rows is None else rows)
    size = np.sqrt((variance + mean**2) / share) / unit
    scale = np.where(_is_ordinary(size), 1.0, _inverse_power(size))

    # Columns of like size (pixels, an embedding) share one fate, even across a threshold.
    graded = (count > 0) & (np.abs(size - 1) > 1e-9)
    if graded.any():
        typical = np.quantile(size[graded], 0.5, method="lower")
        alike = graded & (size / 3 <= typical) & (size >= typical / 3)
        scale[alike] = 1.0 if _is_ordinary(typical) else _inverse_power(typical)

    spread = np.sqrt(variance)
    far = (count == n_rows) & (np.abs(mean) > FAR_FROM_ZERO * spread)
    far &= spread > 1e-12 * np.abs(mean)  # a constant, give or take rounding, has no spread
    if n_rows < 8:  # a few values can lie close together by chance
        far &= ~_is_ordinary(size)
    scale[far] = _inverse_power(spread[far] / unit[far])
    return _without_identities(columns, scale, np.where(far, mean / unit, 0.0))


def _is_ordinary(size: Any) -> Any:
    return (size >= ORDINARY[0]) & (size <= ORDINARY[1])


def _without_identities(columns: NDArray, scale: NDArray, shift: NDArray) -> Scaling:
    changed = (scale != 1) | (shift != 0)
    return Scaling(columns[changed].astype(np.int64), scale[changed], shift[changed])
