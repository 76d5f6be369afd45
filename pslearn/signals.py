"""Move between a table of (start, end, label) and a label for each frame of a recording.

Frame ``i`` stands at the time ``i / rate``, or at ``times[i]``. An interval holds the frames from
its start up to, but without, its end.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._common import warn
from pslearn.annotation import is_blank, is_container, show

__all__ = ["Interval", "intervals_from_labels", "labels_from_intervals"]

_ROUNDING = 1e-4  # of a frame: times that are nearer than this differ by rounding alone


class Interval(NamedTuple):
    """A stretch of a recording with one label. ``pandas.DataFrame`` takes a list of them."""

    start: float
    end: float
    label: Any
    confidence: float | None = None


class _Row(NamedTuple):
    start: float
    end: float
    number: int
    label: Any

    def __str__(self) -> str:
        return f"row {self.number} ({self.start:.10g} to {self.end:.10g}, {show(self.label)})"


def labels_from_intervals(
    intervals: Any,
    n_frames: int | None = None,
    *,
    rate: float | None = None,
    times: ArrayLike | None = None,
    background: Any = None,
    columns: Sequence[str] = ("start", "end", "label"),
) -> list[Any]:
    """A label for each frame of one recording, and None where no interval covers it.

    Parameters
    ----------
    intervals : rows of (start, end, label), a data frame, or dicts
        In any order. A row whose end equals its start is a stamp: it labels the one frame in
        which it falls.
    n_frames : int
        The length of the recording. Leave it out if you give ``times``.
    rate : float, optional
        Frames for each unit of the table, such as 50 for seconds at 50 Hz. Without it or
        ``times``, the table counts frames from 0.
    times : (n_frames,) array, optional
        The time of each frame in the table's unit, such as the middle of its window.
    background : label, optional
        The label of the gaps, if they are known to hold none of the other classes.
    columns : three names
        Of the start, end and label in a data frame or in dicts.

    Raises
    ------
    ValueError
        For a row that is reversed, overlaps another or lies outside the recording. Rows are
        counted from 0.

    Examples
    --------
    >>> labels_from_intervals([(0, 1, "sit"), (1.5, 2.5, "walk")], 6, rate=2)
    ['sit', 'sit', None, 'walk', 'walk', None]
    """
    edges = _edges(n_frames, rate, times)
    rows = sorted(_read(row, i, columns) for i, row in enumerate(_rows(intervals, columns)))
    slack = _ROUNDING * min(np.diff(edges).tolist(), default=0)
    _check(rows, edges, slack, in_frames=rate is None and times is None)
    labels = [background] * (len(edges) - 1)
    lost, latest, taken = [], None, 0  # `latest` labelled the frames up to `taken`
    for row in rows:
        if row.start == row.end:
            stop = int(np.searchsorted(edges[1:-1], row.start + slack)) + 1
            first = stop - 1
        else:
            first, stop = np.searchsorted(edges[:-1], [row.start - slack, row.end - slack]).tolist()
        if first == stop:
            lost.append(row)
            continue
        if latest is not None and first < taken and latest.label != row.label:
            raise ValueError(
                f"In intervals, {latest} and {row} fall on frame {first}. Move or drop one, or "
                "use shorter frames."
            )
        labels[first:stop] = [row.label] * (stop - first)
        latest, taken = row, stop
    if lost:
        warn(
            f"{len(lost)} of the {len(rows)} intervals lie between two frames and label none, "
            f"first {lost[0]}. Check rate, or use shorter frames."
        )
    return labels


def intervals_from_labels(
    labels: Iterable[Any],
    marginals: ArrayLike | None = None,
    classes: Iterable[Any] | None = None,
    *,
    rate: float | None = None,
    times: ArrayLike | None = None,
    background: Any = None,
) -> list[Interval]:
    """The runs of one recording's labels, as intervals. Missing labels give none.

    Parameters
    ----------
    labels : a label for each frame, such as one entry of ``predict``
    marginals : (n_frames, n_classes) array, optional
        The same entry of ``predict_marginals``. An interval's ``confidence`` is then the mean
        probability of its label over its frames: the share of them that is expected to be right.
    classes : list of labels
        With ``marginals``, the estimator's ``classes_``.
    rate, times : as in `labels_from_intervals`
    background : label, optional
        Its runs are left out.

    Examples
    --------
    >>> marginals = [[1, 0], [0.5, 0.5], [0, 1]]
    >>> intervals_from_labels(["sit", "sit", "walk"], marginals, ["sit", "walk"], rate=2)[0]
    Interval(start=0.0, end=1.0, label='sit', confidence=0.75)
    """
    if not is_container(type(labels)):
        raise ValueError(f"labels must hold a label for each frame, but it is {show(labels)}.")
    frames = labels.tolist() if hasattr(labels, "tolist") else list(labels)
    if frames and is_container(type(frames[0])):
        raise ValueError("labels holds several recordings. Pass one, such as predict(X)[0].")
    edges = _edges(len(frames), rate, times)
    chances = _chances_by_class(marginals, classes, len(frames))
    intervals, stop = [], 0
    for label, run in groupby(None if is_blank(label) else label for label in frames):
        first, stop = stop, stop + len(list(run))
        if label is None or label == background:
            continue
        known = chances and label in chances  # a reject is no class
        confidence = float(chances[label][first:stop].mean()) if known else None
        intervals.append(Interval(edges[first].item(), edges[stop].item(), label, confidence))
    return intervals


def _edges(n_frames: Any, rate: Any, times: ArrayLike | None) -> NDArray:
    """The time of each frame, and of the end of the last."""
    if times is None:
        if not isinstance(n_frames, Integral) or n_frames < 0:
            raise ValueError(f"n_frames must be the number of frames, got {show(n_frames)}.")
        if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) < inf):
            raise ValueError(f"rate must be a positive number of frames, got {show(rate)}.")
        counted = np.arange(int(n_frames) + 1)
        return counted if rate is None else counted / float(rate)
    if rate is not None:
        raise ValueError("Give rate or times, not both.")
    given = np.asarray(times)
    if given.dtype.kind not in "iuf" or given.ndim != 1 or len(given) < 2:
        raise ValueError(
            f"times must hold a number for each of two or more frames, such as seconds from the "
            f"start. It holds {given.dtype} in the shape {given.shape}."
        )
    if n_frames is not None and n_frames != len(given):
        raise ValueError(f"There are {n_frames} frames, but times has {len(given)} entries.")
    given = given.astype(np.float64)
    steps = np.diff(given)
    rises = np.isfinite(steps) & (steps > 0)
    if not rises.all():
        at = int(rises.argmin())
        raise ValueError(f"times must rise, but frame {at} has {given[at]}, then {given[at + 1]}.")
    return np.append(given, given[-1] + steps[-1])


def _rows(intervals: Any, columns: Sequence[str]) -> Iterator[Any]:
    if isinstance(columns, str) or len(columns) != 3:
        raise ValueError(f"columns must name the start, end and label, got {show(columns)}.")
    if hasattr(intervals, "columns") or isinstance(intervals, Mapping):
        return zip(*_named(intervals, columns, "intervals"), strict=True)
    if not is_container(type(intervals)):
        raise ValueError(f"intervals must be rows of (start, end, label), got {show(intervals)}.")
    return iter(intervals)


def _named(table: Any, columns: Sequence[str], place: str) -> list[Any]:
    present = list(getattr(table, "columns", table))
    absent = [name for name in columns if name not in present]
    if absent:
        raise ValueError(
            f"There is no column {show(absent[0])} in {place}, only {show(present)}. Name those "
            "of the start, end and label with columns=."
        )
    return [table[name] for name in columns]


def _read(row: Any, number: int, columns: Sequence[str]) -> _Row:
    if isinstance(row, Mapping):
        row = _named(row, columns, f"row {number} of intervals")
    try:
        start, end, label = row[:3] if isinstance(row, Interval) else row
        start, end = _time(start), _time(end)
    except (TypeError, ValueError):
        raise ValueError(
            f"In intervals, row {number} is {show(row)}. Give a start and an end, both finite "
            "numbers, and a label."
        ) from None
    if is_blank(label) or (isinstance(label, str) and not label.strip()):
        raise ValueError(f"In intervals, row {number} has no label. Give it one, or drop the row.")
    return _Row(start, end, number, label.item() if isinstance(label, np.generic) else label)


def _time(value: Any) -> float:
    if isinstance(value, np.datetime64 | np.timedelta64) or not isfinite(float(value)):
        raise ValueError(value)
    return float(value)


def _check(rows: list[_Row], edges: NDArray, slack: float, in_frames: bool) -> None:
    """Refuse sorted rows that cannot be meant, and warn of those that are cut short."""
    extent = f"the recording, which runs from {edges[0]:.10g} to {edges[-1]:.10g}"
    for row in rows:
        if row.end < row.start:
            raise ValueError(
                f"In intervals, {row} ends before it starts. If that column holds durations, add "
                "the start to it."
            )
        if in_frames and not (row.start.is_integer() and row.end.is_integer()):
            raise ValueError(
                f"In intervals, {row} does not count whole frames. For seconds, give rate or times."
            )
        if row.start >= edges[-1] or row.end < edges[0] - slack:
            raise ValueError(f"In intervals, {row} lies outside {extent}. Check the unit and rate.")
    for before, after in pairwise(rows):
        if after.start < before.end - slack:
            raise ValueError(
                f"In intervals, {after} overlaps {before}. A frame has one label, so cut one of "
                "them. If the table holds several recordings, pass one at a time."
            )
    # Windows seldom reach the very end of a signal, so a frame too many is no sign of a mistake.
    if rows and rows[-1].end > edges[-1] + np.diff(edges).max() + slack:
        warn(f"In intervals, {rows[-1]} goes on past {extent}. Check the unit and rate.")


def _chances_by_class(
    marginals: ArrayLike | None, classes: Iterable[Any] | None, n_frames: int
) -> dict[Any, NDArray]:
    if marginals is None:
        return {}
    if classes is None:
        raise ValueError("With marginals, give classes too: the estimator's classes_.")
    names, table = list(classes), np.asarray(marginals, np.float64)
    if table.shape != (n_frames, len(names)):
        raise ValueError(
            f"marginals has shape {table.shape}, but there are {n_frames} frames and {len(names)} "
            "classes. Pass those of one recording."
        )
    return dict(zip(names, table.T, strict=True))
