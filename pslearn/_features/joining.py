"""Find out which form sequences come in, and join them into one list of items or one matrix."""

import reprlib
from collections.abc import Mapping, Set
from dataclasses import dataclass
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import offsets_of
from pslearn._features.matrix_encoder import as_csr, as_matrix, is_sparse
from pslearn._features.table_columns import is_frame, joined_frames

KINDS = {
    "words": "words",
    "columns": "columns of strings for the templates",
    "features": "lists or dicts of features",
    "matrix": "rows of numbers",
}


@dataclass(frozen=True)
class JoinedItems:
    """All the items of some sequences."""

    kind: str | None  # a key of KINDS, or None when there is nothing to tell it by
    items: Any  # a list, or a matrix
    offsets: NDArray[np.int64]
    first: int  # the number of the first sequence, in a stream

    def place(self, item: int) -> str:
        sequence = int(np.searchsorted(self.offsets, item, side="right")) - 1
        return f"sequence {self.first + sequence}, position {item - self.offsets[sequence]}"


def shown(value: Any) -> str:
    """A value for an error message: short, and with control characters escaped."""
    return f"{reprlib.repr(value)} ({type(value).__name__})"


def join_frames(X: Any, lengths: Any, first: int = 0) -> JoinedItems | None:
    """The sequences as one data frame, if they are data frames."""
    if is_frame(X) and lengths is not None:
        return JoinedItems("matrix", X, _offsets(lengths, len(X)), first)
    if not (isinstance(X, list | tuple) and X and is_frame(X[0]) and all(map(is_frame, X))):
        return None
    offsets = np.cumsum([0, *map(len, X)], dtype=np.int64)
    return JoinedItems(
        "matrix" if offsets[-1] else None, joined_frames(X, "sequence", first), offsets, first
    )


def join(X: Any, lengths: Any, has_templates: bool, first: int = 0) -> JoinedItems:
    if lengths is not None:
        items = _sequence(X, "X")
        count = len(items) if isinstance(items, list | tuple) else items.shape[0]
        offsets = _offsets(lengths, count)
        kind = _kind([items], has_templates)
        return JoinedItems(
            kind, as_matrix(items) if kind == "matrix" else list(items), offsets, first
        )

    if _is_matrix(X) and len(X.shape) == 2:
        raise ValueError(
            f"X is one matrix of shape {X.shape}. Pass lengths= to cut it into sequences, or pass "
            "a list with one matrix for each sequence."
        )
    if not _is_ordered(X) or hasattr(X, "columns"):
        raise ValueError(f"X must be a list of sequences, got {shown(X)}.")
    sequences = [
        s if type(s) is list or _is_plain_matrix(s) else _sequence(s, f"Sequence {i}")
        for i, s in enumerate(X, first)
    ]
    kind = _kind(sequences, has_templates)
    if kind == "matrix":
        return _stack(sequences, first)
    if not set(map(type, sequences)) <= {list, tuple}:
        for i, sequence in enumerate(sequences, first):
            if not isinstance(sequence, list | tuple) and sequence.shape[0]:
                raise ValueError(
                    f"Sequence {i} holds numbers, but earlier ones hold {KINDS[kind or 'words']}. "
                    "Give all in one form; to combine them, put an array in each item's dict."
                )
        sequences = [s if isinstance(s, list | tuple) else [] for s in sequences]
    offsets = np.zeros(len(sequences) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, sequences), np.int64, len(sequences)), out=offsets[1:])
    return JoinedItems(kind, list(chain.from_iterable(sequences)), offsets, first)


def _is_ordered(value: Any) -> bool:
    if isinstance(value, str | bytes | Mapping | Set) or getattr(value, "ndim", 1) == 0:
        return False
    return hasattr(value, "__iter__") or hasattr(value, "__getitem__")


def _is_plain_matrix(value: Any) -> bool:
    """The usual case, which needs no conversion."""
    return type(value) is np.ndarray and value.ndim == 2 and value.dtype.kind in "biuf"


def _is_matrix(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc"
    return is_sparse(value) or (
        hasattr(value, "__array__")
        and len(getattr(value, "shape", ())) >= 2
        and np.asarray(value).dtype.kind in "biufc"
    )


def _sequence(value: Any, name: str) -> Any:
    """One sequence as a list or tuple of items, or as a matrix."""
    if isinstance(value, list | tuple):
        return value
    if _is_matrix(value):
        return [] if value.shape == (0,) else as_matrix(value, name)
    if not _is_ordered(value):
        advice, other_call = "Give a list of items", ""
        if isinstance(value, str):
            other_call = " To tag raw text, call predict_spans."
            advice = "Split the text into words, or write list(text) if each letter is an item"
        raise ValueError(
            f"{name} is {shown(value)}, not a sequence of items. {advice}; X is a list of such "
            f"lists, even for one sequence.{other_call}"
        )
    if isinstance(value, np.ndarray) or hasattr(value, "columns"):
        return np.asarray(value).tolist()
    return list(value)


def _kind(sequences: list[Any], has_templates: bool) -> str | None:
    """Told by the first item that shows it. The readers refuse later items of another kind."""
    kind = None
    for sequence in sequences:
        if not isinstance(sequence, list | tuple):
            if sequence.shape[0]:
                return "matrix"
            continue
        for item in sequence:
            if isinstance(item, list | tuple) and not item:
                kind = "columns" if has_templates else "features"
                continue
            if _is_matrix(item) or (isinstance(item, list | tuple) and _is_number(item[0])):
                return "matrix"
            return "columns" if has_templates else "words" if isinstance(item, str) else "features"
    return kind


def _is_number(value: Any) -> bool:
    return isinstance(value, Number | np.bool_)


def _stack(sequences: list[Any], first: int) -> JoinedItems:
    matrices: list[Any] = []
    offsets = [0]
    for i, sequence in enumerate(sequences, first):
        if isinstance(sequence, list | tuple) and sequence:
            sequence = _from_rows(sequence, i)
        length = len(sequence) if isinstance(sequence, list | tuple) else sequence.shape[0]
        offsets.append(offsets[-1] + length)
        if not length:
            continue
        if matrices and sequence.shape[1] != matrices[0].shape[1]:
            raise ValueError(
                f"Sequence {i} has {sequence.shape[1]} features, but earlier ones have "
                f"{matrices[0].shape[1]}. Give every sequence the same columns."
            )
        if not isinstance(sequence, np.ndarray):
            sequence = as_csr(sequence, f"Sequence {i}")
        matrices.append(sequence)
    if len(matrices) == 1:
        stacked = matrices[0]
    elif all(isinstance(matrix, np.ndarray) for matrix in matrices):
        stacked = np.concatenate(matrices)
    else:
        from scipy import sparse

        stacked = sparse.vstack([sparse.csr_array(m, dtype=np.float64) for m in matrices], "csr")
    return JoinedItems("matrix", stacked, np.array(offsets, np.int64), first)


def _from_rows(rows: Any, index: int) -> Any:
    if all(map(is_sparse, rows)) and all(row.shape == (1, rows[0].shape[-1]) for row in rows):
        from scipy import sparse

        return as_matrix(sparse.vstack(rows), f"Sequence {index}")
    if any(isinstance(row, str | Mapping | Set) for row in rows):
        raise ValueError(
            f"Sequence {index} is {shown(rows)}, but X began with rows of numbers. Give all items "
            "in one form; to combine them, put an array in each item's dict."
        )
    return as_matrix(rows, f"Sequence {index}")


def _offsets(lengths: Any, count: int) -> NDArray[np.int64]:
    array = np.asarray(list(lengths) if _is_ordered(lengths) else lengths)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"lengths must be a list of integers, got {shown(lengths)}.")
    if (bad := np.flatnonzero((array < 0) | (array > count))).size:
        raise ValueError(
            f"lengths[{bad[0]}] is {array[bad[0]]}. It must lie between 0 and the {count} rows "
            "of X."
        )
    offsets = offsets_of(array)
    if offsets[-1] != count:
        raise ValueError(f"lengths add up to {offsets[-1]}, but X has {count} rows.")
    return offsets
