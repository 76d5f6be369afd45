"""Flatten `y`, however it is nested, and check it against the examples' sizes."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pslearn.annotation._labels import is_blank, show

Flat = list[Any] | np.ndarray  # an array is numeric and may be masked


class Layout:
    """How a flat run of parts divides into examples.

    `lengths` holds the number of parts of each example, or one shape per row. Without it, each
    example is one part.
    """

    def __init__(self, lengths: ArrayLike | None, unit: str, first: int = 0) -> None:
        self.unit, self.first = unit, first
        self.shapes: np.ndarray | None = None
        self.lengths = None if lengths is None else np.asarray(lengths, dtype=np.int64)
        if self.lengths is not None and self.lengths.ndim == 2:
            self.shapes, self.lengths = self.lengths, self.lengths.prod(axis=1)
        self._ends = None if self.lengths is None else np.cumsum(self.lengths)

    def offsets(self, n_parts: int) -> np.ndarray:
        """Where each example starts, and where the last one ends."""
        return np.arange(n_parts + 1) if self._ends is None else np.append(0, self._ends)

    def place(self, part: int) -> str:
        """Where this part is, in the user's terms."""
        if self._ends is None:
            return f"row {self.first + part}"
        example = int(np.searchsorted(self._ends, part, side="right"))
        position: Any = int(part - (self._ends[example - 1] if example else 0))
        if self.shapes is not None:
            position = tuple(map(int, np.unravel_index(position, self.shapes[example])))
        return f"{self.unit} {self.first + example}, position {position}"

    def flatten(self, y: Any) -> Flat:
        """One label per part."""
        if not is_container(type(y)):
            raise ValueError(f"y must be a list or array of labels, but it is {show(y)}.")
        y = _materialise(y)
        if isinstance(y, np.ndarray) and y.ndim == 0:
            raise ValueError(f"y must be a list or array of labels, but it is {show(y.item())}.")
        if self.lengths is None:
            if isinstance(y, np.ndarray) and y.size != len(y):
                raise ValueError(f"y has shape {y.shape}, but there should be one label per row.")
            return _flat(y)
        n_examples, n_parts = len(self.lengths), int(self.lengths.sum())
        if isinstance(y, np.ndarray) and (y.dtype != object or y.ndim > 1):
            nested = y.ndim > 1 and not (y.size == len(y) == n_parts)
        else:
            nested = any(map(is_container, set(map(type, y))))
        if not nested and len(y) == n_parts:
            return _flat(y)
        if len(y) != n_examples:
            found = f"labels for {len(y)}" if nested else f"{len(y)} labels for {n_parts} parts"
            raise ValueError(
                f"X has {n_examples} {self.unit}s, but y has {found}. Give one list of labels per "
                f"{self.unit}, with None where a label is missing."
            )
        if self.shapes is None and set(map(type, y)) <= {list, tuple}:
            examples = y
        else:
            examples = [self._example(i, labels) for i, labels in enumerate(y)]
        sizes = np.fromiter(map(len, examples), np.int64, n_examples)
        if (sizes != self.lengths).any():
            i = np.argmax(sizes != self.lengths)
            raise ValueError(
                f"{self.unit} {self.first + i} has {self.lengths[i]} parts in X but {sizes[i]} "
                "labels in y. Give one label per part, with None where it is missing."
            )
        return _join([labels for labels in examples if len(labels)])

    def _example(self, i: int, labels: Any) -> Flat:
        assert self.lengths is not None
        name = f"{self.unit} {self.first + i}"
        if is_blank(labels):
            return np.ma.array(np.zeros(self.lengths[i], dtype=bool), mask=True)
        if not is_container(type(labels)):
            is_record = isinstance(labels, Mapping) and self.unit.lower() == "sequence"
            raise ValueError(
                f"The labels of {name} are {show(labels)}. Give a list with one label per part"
                + (", or Fields(...) for values without their places." if is_record else ".")
            )
        labels = _materialise(labels)
        if self.shapes is not None:
            if not isinstance(labels, np.ndarray):
                labels = np.array(labels, dtype=object)
            if labels.shape != (shape := tuple(self.shapes[i].tolist())):
                raise ValueError(
                    f"{name} has shape {shape} in X, but its labels have shape {labels.shape}."
                )
        elif getattr(labels, "ndim", 1) > 1 and labels.size != self.lengths[i]:
            raise ValueError(
                f"{name} has {self.lengths[i]} parts in X, but its labels have shape "
                f"{labels.shape}. Give one label, or one row of probabilities, for each part."
            )
        return _flat(labels)


def _is_container(kind: type) -> bool:
    """Whether values of this type hold several labels, as opposed to being one."""
    if issubclass(kind, str | bytes | Set | Mapping | np.generic | type(np.ma.masked)):
        return False
    return issubclass(kind, Iterable) or _is_array(kind)


is_container: Callable[[type], bool] = lru_cache(_is_container)


def _is_array(kind: type) -> bool:
    return hasattr(kind, "__array__") or hasattr(kind, "__array_interface__")  # Pillow's images


def _materialise(labels: Any) -> Any:
    if isinstance(labels, list | tuple | np.ma.MaskedArray):
        return labels
    if hasattr(labels, "toarray"):
        raise ValueError("y is a sparse matrix. Give one label per part, in a list or an array.")
    return np.asarray(labels) if _is_array(type(labels)) else list(labels)


def _flat(labels: Any) -> Flat:
    if not isinstance(labels, np.ndarray):
        return labels if isinstance(labels, list) else list(labels)
    return labels.ravel() if labels.dtype.kind in "biuf" else labels.ravel().tolist()


def _join(examples: Sequence[Any]) -> Flat:
    if len(examples) == 1:
        return _flat(examples[0])
    kinds = set(map(type, examples))
    arrays = [issubclass(kind, np.ndarray) for kind in kinds]
    if examples and all(arrays):
        masked = any(issubclass(kind, np.ma.MaskedArray) for kind in kinds)
        return np.ma.concatenate(examples) if masked else np.concatenate(examples)
    if any(arrays):
        examples = [e.tolist() if isinstance(e, np.ndarray) else e for e in examples]
    return list(chain.from_iterable(examples))


def distinct(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a numeric array, and each entry's index into them from 1.

    Masked entries and NaN get index 0. Whole floats beside NaN come back as integers, since
    NaN is what forced them to be floats.
    """
    values = np.ma.getdata(labels)
    blank = np.ma.getmask(labels)
    dtype = values.dtype
    if dtype.kind == "f":
        blank = blank | np.isnan(values)
    known = ~blank if np.any(blank) else None
    present = values if known is None else values[known]
    if dtype.kind == "f" and len(present) and float(np.abs(present).max()) < 2.0**53:
        whole = present.astype(np.int64)
        if np.array_equal(whole, present):
            present = whole
            dtype = whole.dtype if np.isnan(values).any() else dtype
    low, high = 0, np.inf
    if len(present) and present.dtype.kind != "f":
        low, high = int(present.min()), int(present.max())
    if high - low < 1 << 16 and high < 1 << 62:
        shifted = present.astype(np.intp)
        shifted -= low
        occurs = np.bincount(shifted) > 0
        found = np.flatnonzero(occurs) + low
        index = np.cumsum(occurs, dtype=np.int32)[shifted]
    else:
        found, inverse = np.unique(present, return_inverse=True)
        index = inverse.astype(np.int32) + 1
    if known is not None:
        spread = np.zeros(len(values), dtype=np.int32)
        spread[known] = index
        index = spread
    return found.astype(dtype), index
