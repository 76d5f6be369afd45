"""Scores of the segments of recordings, after Lea and others (2017)."""

from collections.abc import Iterator
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.annotation import is_exact, missing_values, show
from pslearn.metrics._coded_labels import aligned

Frames = NDArray[np.intp]

_NO_SEGMENT = -1  # the class of the background, and of a frame that was rejected


def segment_f1(
    y_true: Any,
    y_pred: Any,
    overlap: float = 0.5,
    *,
    background: Any = None,
    missing_label: Any = None,
) -> float:
    """The F1 of segments, which are runs of frames with one label.

    Each predicted segment is paired with the true segment of its label that it overlaps most,
    measured as shared frames over frames in either. It is right if that reaches ``overlap``, and
    no earlier segment has claimed the true one. Counts are added over all recordings. So a border
    that is a little off costs nothing, while a segment that is broken in pieces costs much.

    Frames with no exact label in ``y_true`` are cut out of both sides first.

    Parameters
    ----------
    y_true, y_pred : one list of labels per recording, or the labels of one recording
    overlap : float in (0, 1], default 0.5
    background : label or list of labels, optional
        Labels whose runs do not count as segments.
    missing_label : label or list of labels, optional

    Examples
    --------
    >>> segment_f1([list("aaaabbbb")], [list("aaabbbbb")])
    1.0
    >>> segment_f1([list("aaaabbbb")], [list("abaabbbb")])  # 2 of 4 are right, and both are found
    0.6666666666666666
    """
    if not isinstance(overlap, Real) or not 0 < float(overlap) <= 1:
        raise ValueError(f"overlap must be a share in (0, 1], such as 0.5, got {show(overlap)}.")
    n_right = n_segments = 0
    for truth, prediction in _recordings(y_true, y_pred, background, missing_label):
        n_right += _count_found(truth, prediction, overlap)
        n_segments += len(_order(truth)) + len(_order(prediction))
    return 2 * n_right / max(n_segments, 1)


def edit_score(
    y_true: Any, y_pred: Any, *, background: Any = None, missing_label: Any = None
) -> float:
    """How well the order of the segments is predicted, whatever their borders.

    For one recording it is 1 - d / n, where d counts the segments to insert, delete or relabel,
    and n those of the side that has more. The result is the mean over the recordings.
    The arguments are those of `segment_f1`.

    Examples
    --------
    >>> edit_score([list("aaaabbbb")], [list("abaabbbb")])
    0.5
    """
    scores = []
    for truth, prediction in _recordings(y_true, y_pred, background, missing_label):
        shorter, longer = sorted([_order(truth), _order(prediction)], key=len)
        scores.append(1 - edit_distance(shorter, longer) / max(len(longer), 1))
    return float(np.mean(scores))


def _recordings(
    y_true: Any, y_pred: Any, background: Any, missing_label: Any
) -> Iterator[tuple[Frames, Frames]]:
    """The true and predicted class numbers of each recording's exactly labelled frames."""
    truth, prediction = aligned(y_true, y_pred, missing_label)
    lengths = [len(truth.codes)] if truth.lengths is None else truth.lengths
    if np.ndim(lengths) != 1:
        raise ValueError("Segment scores need one list of labels per recording, not images.")
    known = np.array([is_exact(label) for label in truth.labels])[truth.codes]
    if not known.any():
        raise ValueError("y_true has no exact label, so it has no segments.")
    ignored = missing_values(background) or ()
    numbers: dict[Any, int] = {}

    def number(label: Any) -> int:
        if not is_exact(label) or label in ignored:
            return _NO_SEGMENT
        return numbers.setdefault(label, len(numbers))

    true = np.array([number(label) for label in truth.labels])[truth.codes]
    predicted = np.array([number(label) for label in prediction.labels])[prediction.codes]
    for start, stop in pairwise([0, *np.cumsum(lengths)]):
        kept = known[start:stop]
        if kept.any():
            yield true[start:stop][kept], predicted[start:stop][kept]


def _begins(frames: Frames) -> NDArray[np.bool_]:
    return np.append(True, frames[1:] != frames[:-1])


def _order(frames: Frames) -> Frames:
    """The class of each segment."""
    return frames[_begins(frames) & (frames != _NO_SEGMENT)]


def _count_found(truth: Frames, prediction: Frames, overlap: float) -> int:
    """How many true segments are the best partner of a predicted one, and overlap it enough."""
    true_begins, predicted_begins = _begins(truth), _begins(prediction)
    true_run, predicted_run = np.cumsum(true_begins), np.cumsum(predicted_begins)
    # Between two borders of either side lies all that one true and one predicted run share.
    starts = np.flatnonzero(true_begins | predicted_begins)
    shared = np.diff(starts, append=len(truth))
    true, predicted = true_run[starts], predicted_run[starts]
    either = np.bincount(true_run)[true] + np.bincount(predicted_run)[predicted] - shared
    share = shared / either
    alike = (truth[starts] == prediction[starts]) & (truth[starts] != _NO_SEGMENT)
    pairs = np.flatnonzero(alike & (share >= overlap))
    best_first = pairs[np.argsort(-share[pairs], kind="stable")]
    _, best = np.unique(predicted[best_first], return_index=True)
    return len(np.unique(true[best_first[best]]))


def edit_distance(shorter: Frames, longer: Frames) -> int:
    """Levenshtein's distance, a row of its table at a time."""
    columns = np.arange(len(longer) + 1)
    row = columns
    for label in shorter:
        without_insertion = row + 1
        np.minimum(without_insertion[1:], row[:-1] + (longer != label), out=without_insertion[1:])
        row = np.minimum.accumulate(without_insertion - columns) + columns
    return int(row[-1])
