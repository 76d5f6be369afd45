"""Scores that judge each part alone."""

from collections import Counter
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from pslearn.annotation import Not, is_exact
from pslearn.metrics._coded_labels import Coded, aligned
from pslearn.metrics._reports import Report, report_of


def accuracy(y_true: Any, y_pred: Any, *, missing_label: Any = None) -> float:
    """The share of labelled parts that are predicted rightly.

    A prediction is right if it is among the candidates, or is not ruled out by ``Not``. A soft
    label gives it its probability, and a reject is wrong. Labels are taken at face value: under
    an annotation channel, use the estimator's ``score``.

    Parameters
    ----------
    y_true, y_pred : one label per row, one list per sequence, or one (H, W) array per image
    missing_label : label or list of labels, optional
        Values of ``y_true`` that mean "no label", beside None, NaN and masked entries.

    Examples
    --------
    >>> accuracy([["a", None, {"a", "b"}], ["c", "c"]], [["a", "a", "b"], ["c", "a"]])
    0.75
    """
    pairs = _count_pairs(*aligned(y_true, y_pred, missing_label))
    right = sum(n * _credit(said, decided) for said, decided, n in pairs if said is not None)
    return right / sum(n for said, _, n in pairs if said is not None)


def class_report(y_true: Any, y_pred: Any, *, missing_label: Any = None) -> Report:
    """Precision, recall and F1 of each class, on the parts whose class is known exactly.

    The arguments are those of `accuracy`. A reject lowers recall and leaves precision alone.

    Examples
    --------
    >>> class_report(["a", "a", None, "b"], ["a", "b", "b", "b"]).classes["b"]
    Scores(precision=0.5, recall=1.0, f1=0.6666666666666666, support=1)
    """
    return report_of_parts(*aligned(y_true, y_pred, missing_label))


def report_of_parts(truth: Coded, prediction: Coded) -> Report:
    right, true, predicted = Counter[Any](), Counter[Any](), Counter[Any]()
    for said, decided, n in _count_pairs(truth, prediction):
        if is_exact(said):
            true[said] += n
            right[said] += n * (said == decided)
            if decided is not None:
                predicted[decided] += n
    return report_of(right, true, predicted)


def _count_pairs(truth: Coded, prediction: Coded) -> list[tuple[Any, Any, int]]:
    width = len(prediction.labels)
    joint = truth.codes.astype(np.int64) * width + prediction.codes
    pairs, counts = np.unique(joint, return_counts=True)
    return [
        (truth.labels[pair // width], prediction.labels[pair % width], n)
        for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)
    ]


def _credit(said: Any, decided: Any) -> float:
    if decided is None:
        return 0
    if isinstance(said, Not):
        return decided not in said._excluded
    if isinstance(said, Mapping):
        return float(said.get(decided, 0))
    return decided in said if isinstance(said, Set) else bool(decided == said)
