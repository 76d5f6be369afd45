"""Read a matrix of 0, 1 and missing entries, dense or sparse, without making it dense."""

from collections.abc import Callable, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MISSING, LabelTable, offsets_of
from pslearn.annotation._labels import is_blank, show

NO, YES = 1, 2  # the codes beside MISSING
_CHUNK = 1 << 16
_Where = Callable[[int], tuple[Any, Any]]  # the row and column of an entry


def read_indicators(y: Any, mask: Any = None, missing: Set[Any] = frozenset()) -> LabelTable:
    """``y`` as codes. Entries where ``mask`` is zero, or that are in ``missing``, are missing."""
    from scipy import sparse

    y = _matrix(y, "y")
    if mask is not None:
        mask = _matrix(mask, "mask")
        if mask.shape != y.shape:
            raise ValueError(f"mask has shape {mask.shape}, but y has {y.shape}. They must match.")
        if not _is_boolean(mask):
            raise ValueError("mask must hold 1 or True where y is known, and 0 or False elsewhere.")
        mask = sparse.csr_array(mask != 0)
        rows, columns = mask.nonzero()
        values = y[rows, columns] if len(rows) else np.empty(0)
        codes = _codes(np.asanyarray(values).ravel(), missing, lambda i: (rows[i], columns[i]))
        return _table(mask.indptr, columns, codes, MISSING, y.shape[1])
    if sparse.issparse(y):
        codes = _codes(
            y.data, missing, lambda i: (np.searchsorted(y.indptr, i, "right") - 1, y.indices[i])
        )
        return _table(y.indptr, y.indices, codes, MISSING if 0 in missing else NO, y.shape[1])
    return _from_dense(y, missing)


def _matrix(given: Any, name: str) -> Any:
    """A 2-D array, or a CSR copy whose entries are distinct."""
    from scipy import sparse

    try:
        if sparse.issparse(given):
            given = given.copy()
            if hasattr(given, "check_format"):
                given.check_format(full_check=True)  # SciPy's own loops trust the indices
            given = sparse.csr_array(given)
            given.sum_duplicates()
        elif not np.ma.isMaskedArray(given):
            array = np.asarray(given)
            # One "?" would turn a list's numbers into text.
            given = np.asarray(given, dtype=object) if array.dtype.kind in "US" else array
    except ValueError as error:
        raise ValueError(f"{name} is not a matrix with one column per label: {error}") from None
    if given.ndim != 2 or not given.shape[1]:
        raise ValueError(
            f"{name} has shape {given.shape}, but must be (examples, labels), of 0, 1 and NaN. For "
            "lists of tags, use sklearn's MultiLabelBinarizer; for one class per row, "
            "WeakLabelClassifier."
        )
    return given


def _is_boolean(mask: Any) -> bool:
    values = mask if isinstance(mask, np.ndarray) else mask.data
    return values.dtype.kind == "b" or (
        values.dtype.kind in "iuf" and bool(((values == 0) | (values == 1)).all())
    )


def _from_dense(y: NDArray, missing: Set[Any]) -> LabelTable:
    n_labels = y.shape[1]
    step = max(_CHUNK // n_labels, 1)

    def chunk(start: int) -> NDArray[np.int32]:
        values = y[start : start + step].ravel()
        return _codes(values, missing, lambda i: divmod(start * n_labels + i, n_labels))

    starts = range(0, len(y), step)
    counts = sum((np.bincount(chunk(start), minlength=3) for start in starts), np.zeros(3))
    default = NO if counts[NO] > counts[MISSING] else MISSING
    lengths, labels, codes = ([np.empty(0, np.int32)] for _ in range(3))
    for start in starts:
        table = chunk(start).reshape(-1, n_labels)
        kept = table != default
        lengths.append(kept.sum(axis=1))
        labels.append(np.nonzero(kept)[1].astype(np.int32))
        codes.append(table[kept])
    indptr = offsets_of(np.concatenate(lengths))
    return LabelTable(indptr, np.concatenate(labels), np.concatenate(codes), default, n_labels)


def _table(
    indptr: NDArray, labels: NDArray, codes: NDArray, default: int, n_labels: int
) -> LabelTable:
    kept = codes != default
    indptr = np.searchsorted(np.flatnonzero(kept), indptr).astype(np.int64)
    return LabelTable(indptr, labels[kept].astype(np.int32), codes[kept], default, n_labels)


def _codes(values: NDArray, missing: Set[Any], where: _Where) -> NDArray[np.int32]:
    masked, values = np.ma.getmask(values), np.ma.getdata(values)
    if values.dtype.kind in "biuf":
        codes = np.full(len(values), -1, np.int32)
        codes[values == 0], codes[values == 1] = NO, YES
        numbers = [value for value in missing if not isinstance(value, str | bytes)]
        codes[(values != values) | np.isin(values, numbers)] = MISSING
    else:
        meanings = {0: NO, 1: YES} | dict.fromkeys(missing, MISSING)
        codes = np.array([_code(value, meanings) for value in values.tolist()], np.int32)
    codes[masked] = MISSING
    if (codes < 0).any():
        at = np.argmax(codes < 0)
        row, column = where(int(at))
        raise ValueError(
            f"y has {show(values[at])} in row {row}, column {column}. Entries must be 0, 1, or NaN "
            "where unknown. If this value means unknown, give it as missing_label."
        )
    return codes


def _code(value: Any, meanings: dict[Any, int]) -> int:
    try:
        return MISSING if is_blank(value) else meanings.get(value, -1)
    except TypeError:
        return -1
