"""The metrics in the form that scikit-learn's searches take."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pslearn.annotation import show
from pslearn.metrics._calibration_error import calibration_error
from pslearn.metrics._overlap_scores import dice, iou
from pslearn.metrics._part_scores import accuracy
from pslearn.metrics._segment_scores import edit_score, segment_f1
from pslearn.metrics._span_scores import span_f1, span_precision, span_recall

_OF_PREDICTIONS: dict[str, Callable[..., float]] = {
    f.__name__: f
    for f in (accuracy, span_precision, span_recall, span_f1, segment_f1, edit_score, dice, iou)
}


def scorer(name: str) -> Callable[[Any, Any, Any], float]:
    """A ``scoring`` for ``GridSearchCV`` and its kin, which uses the estimator's ``missing_label``.

    Parameters
    ----------
    name : str
        "accuracy", "span_precision", "span_recall", "span_f1", "segment_f1", "edit_score", "dice",
        "iou" or "neg_calibration_error".

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from pslearn import SequenceTagger
    >>> search = GridSearchCV(SequenceTagger(), {"alpha": [1e-4, 1e-2]}, scoring=scorer("span_f1"))
    """
    names = [*_OF_PREDICTIONS, "neg_calibration_error"]
    if name not in names:
        raise ValueError(f"There is no scorer {show(name)}. Use one of {', '.join(names)}.")
    return partial(_score, name)


def _score(name: str, estimator: Any, X: Any, y: Any) -> float:
    final = estimator[-1] if hasattr(estimator, "steps") else estimator
    missing_label = getattr(final, "missing_label", None)
    if name in _OF_PREDICTIONS:
        return _OF_PREDICTIONS[name](y, estimator.predict(X), missing_label=missing_label)
    predict = getattr(estimator, "predict_marginals", None) or estimator.predict_proba
    return -calibration_error(y, predict(X), final.classes_, missing_label=missing_label)
