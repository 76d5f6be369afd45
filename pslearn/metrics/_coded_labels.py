"""Read true and predicted labels into codes, part for part."""

from collections.abc import Sized
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from pslearn.annotation import Codebook, is_container, is_exact, show


@dataclass(frozen=True)
class Coded:
    """Part i has the label ``labels[codes[i]]``, and code 0 is None."""

    codes: NDArray[np.int32]
    labels: list[Any]
    lengths: NDArray[np.int64] | None  # or shapes; None if each example is one part

    def sequences(self, labels: list[Any]) -> list[list[Any]]:
        assert self.lengths is not None
        flat = [labels[code] for code in self.codes.tolist()]
        return [flat[a:b] for a, b in pairwise([0, *np.cumsum(self.lengths).tolist()])]


def aligned(y_true: Any, y_pred: Any, missing_label: Any) -> tuple[Coded, Coded]:
    y_pred, lengths = listed(y_pred, "y_pred"), None
    if len(y_pred) and is_container(type(y_pred[0])):
        shapes = [(len(p),) if isinstance(p, list | tuple) else np.shape(p) for p in y_pred]
        lengths = shapes_of(shapes, "y_pred")
    prediction = _encode(y_pred, lengths, [], "y_pred")
    for label in prediction.labels[1:]:
        if not is_exact(label):
            raise ValueError(f"y_pred holds {show(label)}. Partial labels belong in y_true.")
    truth = read_truth(y_true, lengths, len(y_pred), missing_label, "y_pred")
    # A label is the same in either Unicode form.
    spelled = {normalize("NFC", label): label for label in truth.labels if isinstance(label, str)}
    prediction.labels[:] = [
        spelled.get(normalize("NFC", label), label) if isinstance(label, str) else label
        for label in prediction.labels
    ]
    return truth, prediction


def read_truth(
    y_true: Any, lengths: NDArray[np.int64] | None, n_rows: int, missing_label: Any, other: str
) -> Coded:
    y_true = listed(y_true, "y_true")
    n_examples = n_rows if lengths is None else len(lengths)
    if len(y_true) != n_examples and (lengths is None or any(map(_holds_parts, y_true))):
        raise ValueError(f"y_true has {len(y_true)} examples, but {other} has {n_examples}.")
    if lengths is not None and lengths.ndim == 1:
        for i, (labels, length) in enumerate(zip(y_true, lengths.tolist(), strict=False)):
            if _holds_parts(labels) and len(labels) != length:
                raise ValueError(
                    f"Sequence {i} has {len(labels)} labels in y_true but {length} in {other}. "
                    "Put None where a label is missing."
                )
    truth = _encode(y_true, lengths, missing_label, "y_true")
    if not truth.codes.any():
        raise ValueError("y_true has no label anywhere, so there is nothing to score.")
    return truth


def listed(values: Any, name: str) -> Any:
    if not is_container(type(values)) or getattr(values, "ndim", 1) == 0:
        raise ValueError(f"{name} must be a list or an array, but it is {show(values)}.")
    if hasattr(values, "toarray"):
        return values.toarray()
    if isinstance(values, np.ndarray):
        return values
    if hasattr(values, "__array__"):
        return np.asarray(values)
    return [list(v) if is_container(type(v)) and not isinstance(v, Sized) else v for v in values]


def shapes_of(shapes: list[tuple[int, ...]], name: str) -> NDArray[np.int64]:
    """Each example's length, or its shape where it has several axes."""
    for i, shape in enumerate(shapes):
        if len(shape) != len(shapes[0]) or not shape:
            raise ValueError(
                f"{name} has shape {shape} in example {i} but {shapes[0]} in the first."
            )
    array = np.array(shapes, np.int64)
    return array[:, 0] if array.shape[1] == 1 else array


def _encode(y: Any, lengths: NDArray[np.int64] | None, missing_label: Any, name: str) -> Coded:
    book = Codebook(missing_label)
    try:
        codes = book.encode(y, lengths)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
    return Coded(codes, [book.label(code) for code in range(book.n_codes)], lengths)


def _holds_parts(labels: Any) -> bool:
    return is_container(type(labels))
