"""How well predicted masks overlap the true ones."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np

from pslearn._common import check_choice
from pslearn.annotation import show
from pslearn.metrics._coded_labels import aligned, listed
from pslearn.metrics._part_scores import report_of_parts

Average = Literal["macro"]


@overload
def dice(
    y_true: Any,
    y_pred: Any,
    *,
    average: Average = ...,
    background: Any = ...,
    missing_label: Any = ...,
) -> float: ...
@overload
def dice(
    y_true: Any, y_pred: Any, *, average: None, background: Any = ..., missing_label: Any = ...
) -> dict[Any, float]: ...
def dice(
    y_true: Any,
    y_pred: Any,
    *,
    average: Average | None = "macro",
    background: Any = None,
    missing_label: Any = None,
) -> float | dict[Any, float]:
    """For each class, twice the overlap of its true and predicted pixels over their two counts.

    Counts are added over the masks. Only pixels with one exact true label count, and not those
    that are masked in ``y_pred``. A class that is neither true nor predicted has no score.

    Parameters
    ----------
    y_true, y_pred : a mask of an image or a volume, or a list of them
    average : "macro" or None
        The mean over the classes, or a dict from each class to its score.
    background : label, optional
        A class to leave out, as is usual for organs and objects.
    missing_label : label or list of labels, optional
        Values of ``y_true`` that mean "no label", beside None, NaN and masked entries.

    Examples
    --------
    >>> truth, found = np.array([[0, 1, 1, 2]]), np.array([[0, 0, 1, 2]])
    >>> dice(truth, found, average=None, background=0)
    {1: 0.6666666666666666, 2: 1.0}
    """
    return _overlap(y_true, y_pred, average, background, missing_label, lambda f1: f1)


@overload
def iou(
    y_true: Any,
    y_pred: Any,
    *,
    average: Average = ...,
    background: Any = ...,
    missing_label: Any = ...,
) -> float: ...
@overload
def iou(
    y_true: Any, y_pred: Any, *, average: None, background: Any = ..., missing_label: Any = ...
) -> dict[Any, float]: ...
def iou(
    y_true: Any,
    y_pred: Any,
    *,
    average: Average | None = "macro",
    background: Any = None,
    missing_label: Any = None,
) -> float | dict[Any, float]:
    """For each class, the intersection of its true and predicted pixels over their union.

    The arguments, and the pixels that count, are those of `dice`.

    Examples
    --------
    >>> iou(np.array([[0, 1, 1, 2]]), np.array([[0, 0, 1, 2]]), background=0)
    0.75
    """
    return _overlap(y_true, y_pred, average, background, missing_label, lambda f1: f1 / (2 - f1))


def _overlap(
    y_true: Any,
    y_pred: Any,
    average: Average | None,
    background: Any,
    missing_label: Any,
    of_f1: Callable[[float], float],
) -> float | dict[Any, float]:
    check_choice("average", average, ("macro", None))
    y_pred = listed(y_pred, "y_pred")
    truth, prediction = aligned(y_true, y_pred, missing_label)
    if not prediction.codes.all():
        void = np.concatenate([np.ma.getmaskarray(mask) for mask in y_pred], axis=None)
        truth = replace(truth, codes=np.where(void, np.int32(0), truth.codes))
    classes = report_of_parts(truth, prediction).classes
    scores = {name: of_f1(own.f1) for name, own in classes.items() if name != background}
    if average is None:
        return scores
    if not scores:
        raise ValueError(
            f"No labelled pixel has a class other than background={show(background)}, so there "
            "is no mean. Score these masks together with others, or pass average=None."
        )
    return sum(scores.values()) / len(scores)
