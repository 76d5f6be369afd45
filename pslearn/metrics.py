"""Scores of predictions against labels that may be partial.

``y_true`` takes every form that ``fit`` takes. ``y_pred`` is what ``predict`` returned.
All scores are fractions.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Set, Sized
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn import _schemes
from pslearn.annotation import Codebook, Not, in_order, is_container, show

__all__ = [
    "Report",
    "Scores",
    "accuracy",
    "calibration_error",
    "class_report",
    "scorer",
    "span_f1",
    "span_precision",
    "span_recall",
    "span_report",
]


class Scores(NamedTuple):
    """Precision, recall and F1, each 0 where it is undefined, and the number of true cases."""

    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Report:
    """Scores by class or by span type. Printing it gives a table.

    Attributes
    ----------
    classes : dict of Scores
    micro : Scores
        Over all cases together.
    macro : Scores
        The unweighted mean over the classes.
    """

    classes: dict[Any, Scores]
    micro: Scores
    macro: Scores

    def __str__(self) -> str:
        names = [str(name) if str(name).isprintable() else repr(name) for name in self.classes]
        names += ["micro average", "macro average"]
        width = max(map(len, names))
        lines = [f"{'':{width}}  precision     recall         f1    support"]
        for name, s in zip(names, [*self.classes.values(), self.micro, self.macro], strict=True):
            lines.append(
                f"{name:{width}}{s.precision:11.4f}{s.recall:11.4f}{s.f1:11.4f}{s.support:11d}"
            )
        return "\n".join([*lines[:-2], "", *lines[-2:]])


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
    pairs = _count_pairs(*_aligned(y_true, y_pred, missing_label))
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
    right, true, predicted = Counter[Any](), Counter[Any](), Counter[Any]()
    for said, decided, n in _count_pairs(*_aligned(y_true, y_pred, missing_label)):
        if _is_exact(said):
            true[said] += n
            right[said] += n * (said == decided)
            if decided is not None:
                predicted[decided] += n
    return _report(right, true, predicted)


def span_report(y_true: Any, y_pred: Any, *, missing_label: Any = None) -> Report:
    """Precision, recall and F1 of each span type, for IOB1, IOB2, BIOES or BILOU tags.

    With full labels these are the scores of the CoNLL scorer and of seqeval's default mode.

    With partial labels, a span, true or predicted, counts only if ``y_true`` has an exact tag at
    every position that decides it. Those are its own positions, the next one in IOB2, and both
    neighbours in IOB1. Whether a predicted span counts does not depend on whether it is right.
    Short spans count more often than long ones, so compare only scores on the same labels.

    Parameters
    ----------
    y_true, y_pred : one list of tags per sequence
    missing_label : label or list of labels, optional

    Examples
    --------
    >>> y_true = [["B-PER", "I-PER", "O", "B-LOC"], ["B-LOC", None]]
    >>> print(span_report(y_true, [["B-PER", "O", "O", "B-LOC"], ["B-LOC", "O"]]))
                   precision     recall         f1    support
    LOC               1.0000     1.0000     1.0000          1
    PER               0.0000     0.0000     0.0000          1
    <BLANKLINE>
    micro average     0.5000     0.5000     0.5000          2
    macro average     0.5000     0.5000     0.5000          2
    """
    truth, prediction = _aligned(y_true, y_pred, missing_label)
    if truth.lengths is None or truth.lengths.ndim != 1:
        raise ValueError("Span scores need one list of tags per sequence, as in [['B-PER', 'O']].")
    exact = [label if _is_exact(label) else None for label in truth.labels]
    named = [label for label in exact + prediction.labels if label is not None]
    if not _schemes.look_like_tags(named):
        raise ValueError(
            f"The labels {show(in_order(set(named)))} are no span tags such as 'B-PER' and 'O'. "
            "Use accuracy or class_report."
        )
    true_tags = truth.sequences(exact)
    scheme = _schemes.scheme_of(true_tags)
    right, true, predicted = Counter[str](), Counter[str](), Counter[str]()
    for tags, guesses in zip(true_tags, prediction.sequences(prediction.labels), strict=True):
        gold, found = set(_schemes.to_spans(tags)), set(_schemes.to_spans(guesses))
        if None in tags:
            gold = {s for s in gold if _is_decided(s, tags, scheme) and _is_whole(s, tags)}
            found = {s for s in found if _is_decided(s, tags, scheme)}
        for counter, spans in ((right, gold & found), (true, gold), (predicted, found)):
            counter.update(kind for _, _, kind in spans)
    return _report(right, true, predicted)


def span_precision(y_true: Any, y_pred: Any, *, missing_label: Any = None) -> float:
    """The share of predicted spans that are right. See `span_report`."""
    return span_report(y_true, y_pred, missing_label=missing_label).micro.precision


def span_recall(y_true: Any, y_pred: Any, *, missing_label: Any = None) -> float:
    """The share of true spans that are found. See `span_report`."""
    return span_report(y_true, y_pred, missing_label=missing_label).micro.recall


def span_f1(y_true: Any, y_pred: Any, *, missing_label: Any = None) -> float:
    """The F1 of all spans together. See `span_report`.

    Examples
    --------
    >>> span_f1([["B-PER", "O", "B-LOC"]], [["B-PER", "O", "B-ORG"]])
    0.5
    """
    return span_report(y_true, y_pred, missing_label=missing_label).micro.f1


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
    truth = _read_truth(y_true, lengths, len(table), missing_label, "probabilities")
    counted = np.array([_is_exact(label) for label in truth.labels])[truth.codes]
    if not counted.any():
        raise ValueError("y_true has no exact label, so there is nothing to calibrate against.")
    columns = np.array([column.get(y, -1) if _is_exact(y) else -1 for y in truth.labels])
    confidence = table.max(axis=1)[counted]
    right = (table.argmax(axis=1) == columns[truth.codes])[counted]
    bins = np.minimum((confidence * n_bins).astype(np.intp), n_bins - 1)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))


def scorer(name: str) -> Callable[[Any, Any, Any], float]:
    """A ``scoring`` for ``GridSearchCV`` and its kin, which uses the estimator's ``missing_label``.

    Parameters
    ----------
    name : {"accuracy", "span_precision", "span_recall", "span_f1", "neg_calibration_error"}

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


_OF_PREDICTIONS = {f.__name__: f for f in (accuracy, span_precision, span_recall, span_f1)}


def _score(name: str, estimator: Any, X: Any, y: Any) -> float:
    final = estimator[-1] if hasattr(estimator, "steps") else estimator
    missing_label = getattr(final, "missing_label", None)
    if name in _OF_PREDICTIONS:
        return _OF_PREDICTIONS[name](y, estimator.predict(X), missing_label=missing_label)
    predict = getattr(estimator, "predict_marginals", None) or estimator.predict_proba
    return -calibration_error(y, predict(X), final.classes_, missing_label=missing_label)


@dataclass(frozen=True)
class _Coded:
    """Part i has the label ``labels[codes[i]]``, and code 0 is None."""

    codes: NDArray[np.int32]
    labels: list[Any]
    lengths: NDArray[np.int64] | None  # or shapes; None if each example is one part

    def sequences(self, labels: list[Any]) -> list[list[Any]]:
        assert self.lengths is not None
        flat = [labels[code] for code in self.codes.tolist()]
        return [flat[a:b] for a, b in pairwise([0, *np.cumsum(self.lengths).tolist()])]


def _encode(y: Any, lengths: NDArray[np.int64] | None, missing_label: Any, name: str) -> _Coded:
    book = Codebook(missing_label)
    try:
        codes = book.encode(y, lengths)
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from None
    return _Coded(codes, [book.label(code) for code in range(book.n_codes)], lengths)


def _listed(values: Any, name: str) -> Any:
    if not is_container(type(values)) or getattr(values, "ndim", 1) == 0:
        raise ValueError(f"{name} must be a list or an array, but it is {show(values)}.")
    if hasattr(values, "toarray"):
        return values.toarray()
    if isinstance(values, np.ndarray):
        return values
    if hasattr(values, "__array__"):
        return np.asarray(values)
    return [list(v) if is_container(type(v)) and not isinstance(v, Sized) else v for v in values]


def _shapes(shapes: list[tuple[int, ...]], name: str) -> NDArray[np.int64]:
    """Each example's length, or its shape where it has several axes."""
    for i, shape in enumerate(shapes):
        if len(shape) != len(shapes[0]) or not shape:
            raise ValueError(
                f"{name} has shape {shape} in example {i} but {shapes[0]} in the first."
            )
    array = np.array(shapes, np.int64)
    return array[:, 0] if array.shape[1] == 1 else array


def _aligned(y_true: Any, y_pred: Any, missing_label: Any) -> tuple[_Coded, _Coded]:
    y_pred, lengths = _listed(y_pred, "y_pred"), None
    if len(y_pred) and is_container(type(y_pred[0])):
        shapes = [(len(p),) if isinstance(p, list | tuple) else np.shape(p) for p in y_pred]
        lengths = _shapes(shapes, "y_pred")
    prediction = _encode(y_pred, lengths, None, "y_pred")
    for label in prediction.labels[1:]:
        if not _is_exact(label):
            raise ValueError(f"y_pred holds {show(label)}. Partial labels belong in y_true.")
    return _read_truth(y_true, lengths, len(y_pred), missing_label, "y_pred"), prediction


def _read_truth(
    y_true: Any, lengths: NDArray[np.int64] | None, n_rows: int, missing_label: Any, other: str
) -> _Coded:
    y_true = _listed(y_true, "y_true")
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


def _stacked(probabilities: Any, n_classes: int) -> tuple[NDArray, NDArray[np.int64] | None]:
    examples, lengths = _listed(probabilities, "probabilities"), None
    nested = len(examples) > 0 and np.ndim(examples[0]) > 1
    arrays = [np.asarray(p, np.float64) for p in (examples if nested else [examples])]
    for array in arrays:
        if array.ndim < 2 or array.shape[-1] != n_classes:
            raise ValueError(
                f"probabilities has shape {array.shape}, but there are {n_classes} classes. "
                "Give one column per class."
            )
    if nested:
        lengths = _shapes([array.shape[:-1] for array in arrays], "probabilities")
    table = np.concatenate([array.reshape(-1, n_classes) for array in arrays])
    for value in table[~((table >= 0) & (table <= 1 + 1e-6))][:1]:
        raise ValueError(f"probabilities holds {value}, which is not between 0 and 1.")
    return table, lengths


def _holds_parts(labels: Any) -> bool:
    return is_container(type(labels))


def _count_pairs(truth: _Coded, prediction: _Coded) -> list[tuple[Any, Any, int]]:
    width = len(prediction.labels)
    joint = truth.codes.astype(np.int64) * width + prediction.codes
    pairs, counts = np.unique(joint, return_counts=True)
    return [
        (truth.labels[pair // width], prediction.labels[pair % width], n)
        for pair, n in zip(pairs.tolist(), counts.tolist(), strict=True)
    ]


def _is_exact(label: Any) -> bool:
    return label is not None and not isinstance(label, Set | Mapping | Not)


def _credit(said: Any, decided: Any) -> float:
    if decided is None:
        return 0
    if isinstance(said, Not):
        return decided not in said._excluded
    if isinstance(said, Mapping):
        return float(said.get(decided, 0))
    return decided in said if isinstance(said, Set) else bool(decided == said)


def _is_decided(span: _schemes.Span, tags: list[Any], scheme: str | None) -> bool:
    before = scheme not in ("IOB2", "BIOES", "BILOU")
    after = scheme not in ("BIOES", "BILOU")
    return None not in tags[max(span[0] - before, 0) : span[1] + after]


def _is_whole(span: _schemes.Span, tags: list[Any]) -> bool:
    """False for the visible end of a span whose other end is not labelled."""
    start, end, _ = span
    cut_left = start > 0 and tags[start - 1] is None and _schemes.split_tag(tags[start])[0] in "IE"
    cut_right = (
        end < len(tags) and tags[end] is None and _schemes.split_tag(tags[end - 1])[0] in "BI"
    )
    return not (cut_left or cut_right)


def _report(right: Counter[Any], true: Counter[Any], predicted: Counter[Any]) -> Report:
    def scores(hits: int, n_true: int, n_predicted: int) -> Scores:
        f1 = 2 * hits / max(n_true + n_predicted, 1)
        return Scores(hits / max(n_predicted, 1), hits / max(n_true, 1), f1, n_true)

    names = in_order(true.keys() | predicted.keys())
    classes = {name: scores(right[name], true[name], predicted[name]) for name in names}
    means = [sum(s[i] for s in classes.values()) / max(len(classes), 1) for i in range(3)]
    micro = scores(right.total(), true.total(), predicted.total())
    return Report(classes, micro, Scores(means[0], means[1], means[2], micro.support))
