"""Dense and sparse matrices as rows: checked, scaled, and in the quicker layout."""

import sys
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Rows, offsets_of
from pslearn._features.scaling import (
    LARGEST,
    Scaling,
    describe_unusable,
    first_unusable,
    fit_dense,
    fit_entries,
    increasing_ids,
    rescale,
    row_chunks,
)
from pslearn._features.table_columns import TableColumns, is_frame

Place = Callable[[int], str]  # names a row in an error message

MAX_WIDTH = 2**31 - 1
_SPARSE_BELOW = 0.3  # share of non-zeros
_SPARSE_FROM_WIDTH = 32


def is_sparse(matrix: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it is not loaded, nobody holds one
    return sparse is not None and sparse.issparse(matrix)


def as_matrix(X: Any, name: str = "X") -> Any:
    """``X`` as a 2-D array or sparse matrix of real numbers, without a copy where it is one."""
    if not is_sparse(X):
        try:
            if np.ma.is_masked(X):
                X = X.astype(np.float64).filled(np.nan)
            X = np.asarray(X)
            if X.dtype == object:
                X = X.astype(np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(
                f"{name} must be a matrix of numbers, with rows of one length: {error}"
            ) from error
    if X.dtype.kind not in "biuf":
        raise ValueError(f"{name} has values of type {X.dtype}. Features must be real numbers.")
    if X.ndim != 2:
        raise ValueError(
            f"{name} has shape {X.shape}, but must be 2-D: (items, features). Reshape your data, "
            "with reshape(-1, 1) if there is one feature."
        )
    if X.shape[1] > MAX_WIDTH:
        raise ValueError(
            f"{name} has {X.shape[1]:,} columns, and the limit is {MAX_WIDTH:,}. Drop the unused "
            "ones, or hash them into fewer."
        )
    return X


def _row(index: int) -> str:
    return f"row {index}"


class MatrixEncoder:
    """Turns a matrix into `Rows`. The first ``fit_transform`` fixes width, layout and scaling.

    Column ``j`` of the rows holds ``(x - shift[j]) * scale[j]``, whichever form later input has.

    Parameters
    ----------
    dense : bool
        Always give dense rows. Otherwise a sparse or mostly zero matrix gives sparse rows.
    centre : bool
        Give the columns of dense rows a mean of zero.
    """

    def __init__(self, dense: bool = False, centre: bool = False) -> None:
        self.dense = dense
        self.centre = centre
        self.width: int | None = None
        self._is_sparse = False
        self.scaling = Scaling()
        self.table: TableColumns | None = None  # if the first X was a data frame
        self._kept: NDArray[np.int64] | None = None

    @property
    def n_dense(self) -> int:
        return 0 if self._is_sparse else self.width or 0

    @property
    def n_sparse(self) -> int:
        return (self.width or 0) - self.n_dense if self._kept is None else len(self._kept)

    @property
    def scale(self) -> NDArray[np.float64]:
        return self.scaling.at(self._sources())[0]

    @property
    def shift(self) -> NDArray[np.float64]:
        return self.scaling.at(self._sources())[1]

    @property
    def n_inputs(self) -> int | None:
        """The columns of X, before categories are spread over features."""
        return self.width if self.table is None else self.table.n_inputs

    def names(self, columns: Any) -> list[str]:
        sources = columns if self._kept is None else self._kept[columns]
        return [f"x{j}" if self.table is None else self.table.features[j] for j in sources]

    def identity(self) -> bytes:
        """Bytes that differ if the columns do."""
        return repr((self.width, self._kept is None or self._kept.tolist())).encode()

    def fit_transform(self, X: Any, place: Place = _row) -> Rows:
        if self.width is not None:
            return self.transform(X, place)
        table = TableColumns.of(X) if is_frame(X) else None
        X = _checked(X if table is None else table.matrix(X, place), place)
        n_rows, width = X.shape
        if is_sparse(X):
            self.scaling = fit_entries(X.indices, X.data, n_rows)
            self._is_sparse = not self.dense
        else:
            self.scaling = fit_dense(X)
            self._is_sparse = (
                not self.dense
                and width >= _SPARSE_FROM_WIDTH
                and np.count_nonzero(X) < _SPARSE_BELOW * X.size
            )
        self.width, self.table = width, table
        if self.centre and not self._is_sparse and n_rows:
            mean = self._encode(X, place).dense.mean(axis=0, dtype=np.float64)
            self.scaling = self.scaling.shifted(self._sources(), mean)
        return self._encode(X, place)

    def transform(self, X: Any, place: Place = _row) -> Rows:
        if self.table is not None and is_frame(X):
            X = self.table.matrix(X, place)
        elif self.table is not None and not self.table.is_plain:
            raise ValueError(
                "The model was fitted on a data frame with categories or unknown values. Give it "
                "a data frame with the same columns."
            )
        X = _checked(X, place)
        if X.shape[1] != self.width:
            raise ValueError(
                f"X has {X.shape[1]} features, but the model was fitted with {self.width}. "
                "Give it the same columns as in training."
            )
        return self._encode(X, place)

    def copy(self) -> "MatrixEncoder":
        return copy(self)  # its arrays are never written to

    def subset(self, sparse_ids: Any) -> "MatrixEncoder":
        """An encoder with only these sparse columns (increasing), numbered anew."""
        ids, other = increasing_ids(sparse_ids, self.n_sparse), self.copy()
        if self._is_sparse:
            other._kept = ids if self._kept is None else self._kept[ids]
        return other

    def _sources(self) -> NDArray[np.int64]:
        return np.arange(self.width or 0) if self._kept is None else self._kept

    def _encode(self, X: Any, place: Place) -> Rows:
        if not self._is_sparse:
            return Rows.from_dense(self._dense(X.toarray() if is_sparse(X) else X, place))
        n_rows = X.shape[0]
        entries = (X.indptr, X.indices, X.data) if is_sparse(X) else _entries(X)
        indptr, indices, raw = self._with_centred_zeros(*entries)
        values = None
        if len(self.scaling.columns) or not (raw == 1).all():
            scaled = self.scaling.applied(raw, indices)
            if (at := first_unusable(scaled)) is not None:
                raise _refusal(place, _row_of(indptr, at), indices[at], raw[at])
            values = scaled.astype(np.float32)
        rows = Rows(
            np.ascontiguousarray(indptr, np.int64),
            np.ascontiguousarray(indices, np.int32),
            values,
            np.empty((n_rows, 0), np.float32),
            X.shape[1],
        )
        return rows if self._kept is None else select_columns(rows, self._kept)

    def _dense(self, X: NDArray, place: Place) -> NDArray[np.float32]:
        if not len(self.scaling.columns) and first_unusable(X) is None:
            return np.require(X, np.float32, ["C", "A"])
        scale, shift = self.scale, self.shift
        dense = np.empty(X.shape, np.float32)
        for start, chunk in row_chunks(X):
            scaled = rescale(self.scaling.log_compress(chunk, self._sources()), scale, shift)
            if (at := first_unusable(scaled, LARGEST)) is not None:
                row, column = divmod(at, X.shape[1])
                raise _refusal(place, start + row, column, chunk[row, column])
            dense[start : start + len(chunk)] = scaled
        return dense

    def _with_centred_zeros(
        self, indptr: NDArray, indices: NDArray, values: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """A zero in a centred column is no longer zero, so it needs an entry."""
        centred = self.scaling.centred
        if not len(centred):
            return indptr, indices, values
        found = np.flatnonzero(np.isin(indices, centred))
        absent = np.ones((len(indptr) - 1, len(centred)), bool)
        absent[_row_of(indptr, found), np.searchsorted(centred, indices[found])] = False
        rows, columns = np.nonzero(absent)
        return (
            indptr + offsets_of(absent.sum(axis=1)),
            np.insert(indices, indptr[rows], centred[columns]),
            np.insert(values, indptr[rows], 0),
        )

    def _state(self) -> dict[str, Any]:
        return {
            "dense": self.dense,
            "width": self.width,
            "is_sparse": bool(self._is_sparse),
            "scaling": self.scaling._state(),
            "kept": self._kept,
            "table": self.table and self.table.state(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "MatrixEncoder":
        encoder = cls(bool(state["dense"]))
        encoder.width = width = state["width"]
        if width is not None and (type(width) is not int or not 0 <= width <= MAX_WIDTH):
            raise ValueError(f"{width!r} is no number of columns")
        encoder._is_sparse = bool(state["is_sparse"])
        encoder.scaling = Scaling._from_state(state["scaling"], width or 0)
        if state.get("table") is not None:
            encoder.table = TableColumns.from_state(state["table"])
            if len(encoder.table.features) != width:
                raise ValueError("the columns of the data frame do not match the features")
        if state["kept"] is not None:
            encoder._kept = increasing_ids(state["kept"], encoder.n_sparse)
            if not encoder._is_sparse:
                raise ValueError("dense columns cannot have been pruned")
        return encoder


def select_columns(rows: Rows, kept: NDArray) -> Rows:
    """``rows`` with only the sparse columns ``kept`` (increasing), numbered anew."""
    if rows.n_sparse <= 4 * len(rows.indices):
        new_ids = np.full(rows.n_sparse, -1, np.int32)
        new_ids[kept] = np.arange(len(kept))
        return renumber(rows, new_ids[rows.indices], len(kept))
    where = np.searchsorted(kept, rows.indices)
    found = where < len(kept)
    found[found] = kept[where[found]] == rows.indices[found]
    return renumber(rows, np.where(found, where, -1).astype(np.int32), len(kept))


def renumber(rows: Rows, indices: NDArray[np.int32], n_sparse: int) -> Rows:
    """``rows`` with new ``indices``, less the entries that these mark as -1."""
    keep = indices >= 0
    indptr = rows.indptr - np.searchsorted(np.flatnonzero(~keep), rows.indptr)
    values = None if rows.values is None else rows.values[keep]
    return Rows(indptr, indices[keep], values, rows.dense, n_sparse)


def as_csr(X: Any, name: str = "X") -> Any:
    """A float64 copy of a sparse matrix, in which each entry is non-zero and occurs once."""
    try:
        X = X.astype(np.float64)
        if hasattr(X, "check_format"):
            X.check_format(full_check=True)  # SciPy's own loops trust the indices
        X = X.tocsr()
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix ({error}). Build it anew.") from None
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def _checked(X: Any, place: Place) -> Any:
    X, finite = as_matrix(X), sys.float_info.max
    if is_sparse(X):
        X = as_csr(X)
        if (at := first_unusable(X.data, finite)) is not None:
            raise _refusal(place, _row_of(X.indptr, at), X.indices[at], X.data[at])
    elif X.dtype.kind == "f" and (at := first_unusable(X, finite)) is not None:
        row, column = divmod(at, X.shape[1])
        raise _refusal(place, row, column, X[row, column])
    return X


def _entries(X: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The three arrays of a dense matrix's CSR form."""
    indptr = np.zeros(len(X) + 1, np.int64)
    indices, values = [np.empty(0, np.int32)], [np.empty(0, X.dtype)]
    for start, chunk in row_chunks(X):
        flat = np.flatnonzero(chunk != 0)
        ends = np.searchsorted(flat, np.arange(1, len(chunk) + 1) * X.shape[1])
        indptr[start + 1 : start + 1 + len(chunk)] = indptr[start] + ends
        values.append(chunk.ravel().take(flat))
        flat = flat.astype(np.int32)
        indices.append(flat - flat // X.shape[1] * X.shape[1])  # NumPy's % is much slower
    return indptr, np.concatenate(indices), np.concatenate(values)


def _row_of(indptr: NDArray, at: Any) -> Any:
    return np.searchsorted(indptr, at, side="right") - 1


def _refusal(place: Place, row: int, column: int, value: float) -> ValueError:
    return ValueError(f"In {place(int(row))}, feature {column} {describe_unusable(float(value))}")
