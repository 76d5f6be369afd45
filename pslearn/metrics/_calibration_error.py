"""How far stated probabilities are from the shares that turn out right."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.annotation import is_exact, show
from pslearn.metrics._coded_labels import listed, read_truth, shapes_of


def calibration_error(
    y_true: Any,
    probabilities: Any,
    classes: Iterable[Any],
    *,
    n_bins: int = 15,
    missing_label: Any = None,
) -> float:
    """The expected calibration error of the likeliest class, on exactly labelled parts.

    Parts go into bins of equal width by their highest probability. The error is the distance
    between a bin's mean probability and its accuracy, averaged over the parts.

    Parameters
    ----------
    y_true : as in `accuracy`
    probabilities : array of shape (n, n_classes), or one (..., n_classes) array per example
    classes : sequence of n_classes labels
        What the columns stand for: the estimator's ``classes_``.
    n_bins : int, default 15
    missing_label : label or list of labels, optional

    Examples
    --------
    >>> calibration_error(["a", "b", None], [[0.75, 0.25]] * 3, ["a", "b"])
    0.25
    """
    if not isinstance(n_bins, Integral) or not 1 <= n_bins <= 10**6:
        raise ValueError(f"n_bins must be an integer from 1 to a million, got {show(n_bins)}.")
    column = {label: k for k, label in enumerate(classes)}
    table, lengths = _stacked(probabilities, len(column))
    truth = read_truth(y_true, lengths, len(table), missing_label, "probabilities")
    counted = np.array([is_exact(label) for label in truth.labels])[truth.codes]
    if not counted.any():
        raise ValueError("y_true has no exact label, so there is nothing to calibrate against.")
    columns = np.array([column.get(y, -1) if is_exact(y) else -1 for y in truth.labels])
    confidence = table.max(axis=1)[counted]
    right = (table.argmax(axis=1) == columns[truth.codes])[counted]
    bins = np.minimum((confidence * n_bins).astype(np.intp), n_bins - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))


def _stacked(probabilities: Any, n_classes: int) -> tuple[NDArray, NDArray[np.int64] | None]:
    examples, lengths = listed(probabilities, "probabilities"), None
    nested = len(examples) > 0 and np.ndim(examples[0]) > 1
    arrays = [np.asarray(p, np.float64) for p in (examples if nested else [examples])]
    for array in arrays:
        if array.ndim < 2 or array.shape[-1] != n_classes:
            raise ValueError(
                f"probabilities has shape {array.shape}, but there are {n_classes} classes. "
                "Give one column per class."
            )
    if nested:
        lengths = shapes_of([array.shape[:-1] for array in arrays], "probabilities")
    table = np.concatenate([array.reshape(-1, n_classes) for array in arrays])
    outside = table[~((table >= 0) & (table <= 1 + 1e-6))]
    if outside.size:
        raise ValueError(f"probabilities holds {outside[0]}, which is not between 0 and 1.")
    return table, lengths
