"""Move between a table of (start, end, label) and a label for each frame of a recording."""

from collections.abc import Iterable, Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._common import warn
from pslearn.annotation import is_blank, is_container, show
from pslearn.signals._interval_table import Interval, IntervalTable, interval_table, plain_name
from pslearn.signals._timeline import RATE, Timeline
from pslearn.signals._times import SECOND, readings


class _Placed(NamedTuple):
    """The rows of a table on the scale of a timeline's offsets."""

    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    slack: float


def labels_from_intervals(
    intervals: Any,
    n_frames: int | None = None,
    *,
    rate: float | None = None,
    times: ArrayLike | None = None,
    background: Any = None,
    columns: Sequence[str] | None = None,
    encoding: str | None = None,
) -> list[Any]:
    """A label for each frame of one recording, and None where no interval covers it.

    Parameters
    ----------
    intervals : rows of (start, end, label), a data frame, dicts, or a path
        In any order. The file may be CSV, Excel, Parquet or an Audacity label track. Times are
        numbers, datetimes, timedeltas, or text such as ``00:01:30.5``. A row whose end equals its
        start is a stamp: it labels the one frame in which it falls.
    n_frames : int
        The length of the recording. Leave it out if you give ``times``.
    rate : float, optional
        Frames for each unit of the table, such as 50 for seconds at 50 Hz. Without it or
        ``times``, the table counts frames from 0.
    times : (n_frames,) array, optional
        The time of each frame: datetimes, timedeltas, or numbers in the table's unit. Where one
        side has numbers and the other durations, the numbers count seconds.
    background : label, optional
        The label of the gaps, if they are known to hold none of the other classes.
    columns : three names, optional
        Of the start, the end and the label, if they are none of the usual ones. A name such as
        "duration" in second place stands for durations.
    encoding : str, optional
        Of a file that is not UTF-8.

    Raises
    ------
    ValueError
        For a row that is reversed, overlaps another or lies outside the recording. Rows are
        counted from 0, and the lines of a file from 1.

    Examples
    --------
    >>> labels_from_intervals([(0, 1, "sit"), (1.5, 2.5, "walk")], 6, rate=2)
    ['sit', 'sit', None, 'walk', 'walk', None]
    >>> labels_from_intervals([{"onset": "00:01:00", "duration": 90, "label": "run"}], 4, rate=1/60)
    [None, 'run', 'run', None]
    """
    table = interval_table(intervals, columns, encoding)
    return labels_on(Timeline.of(n_frames, rate, times), table, background)


def labels_on(timeline: Timeline, table: IntervalTable, background: Any = None) -> list[Any]:
    edges = timeline.offsets
    labels = [background] * (len(edges) - 1)
    if not table.labels:
        return labels
    starts, ends, slack = placed = _placed(table, timeline)
    order = np.lexsort((ends, starts))
    _check_overlaps(table, placed, order)
    firsts, stops = np.searchsorted(edges[:-1], [starts - slack, ends - slack])
    stamps = starts == ends
    firsts[stamps] = np.searchsorted(edges[1:-1], starts[stamps] + slack, side="right")
    stops[stamps] = firsts[stamps] + 1
    kept = order[(firsts < stops)[order]]
    latest, taken = 0, 0  # The row `latest` labelled the frames up to `taken`.
    for row, first, stop in np.column_stack([kept, firsts[kept], stops[kept]]).tolist():
        if first < taken and table.labels[latest] != table.labels[row]:
            raise ValueError(
                f"In {table.name}, {table.describe(latest)} and {table.describe(row)} fall on "
                f"frame {first}. Move or drop one, or use shorter frames."
            )
        labels[first:stop] = [table.labels[row]] * (stop - first)
        latest, taken = row, stop
    if lost := np.flatnonzero(firsts == stops).tolist():
        message = (
            f"In {table.name}, {len(lost)} of the {len(order)} rows lie between two frames and "
            f"label none, first {table.describe(lost[0])}. Check rate, or use shorter frames."
        )
        if not len(kept):
            raise ValueError(message)
        warn(message)
    # Windows seldom reach the very end of a signal, so a frame too many is no sign of a mistake.
    if ends[order[-1]] > edges[-1] + np.diff(edges).max() + slack:
        warn(
            f"In {table.name}, {table.describe(order[-1])} goes on past {_extent(timeline)}. "
            "Check the unit and rate."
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
        With datetimes or timedeltas as ``times``, the intervals have those too.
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
    timeline = Timeline.of(len(frames), rate, times)
    return intervals_on(timeline, frames, marginals, classes, background)


def intervals_on(
    timeline: Timeline,
    frames: list[Any],
    marginals: ArrayLike | None,
    classes: Iterable[Any] | None,
    background: Any,
) -> list[Interval]:
    by_class = _marginals_by_class(marginals, classes, len(frames))
    intervals, stop = [], 0
    if not set(map(type, frames)) <= {int, str, type(None)}:
        frames = [None if is_blank(label) else label for label in frames]
    for label, run in groupby(frames):
        first, stop = stop, stop + len(list(run))
        if is_blank(label) or label == background:
            continue
        known = by_class and label in by_class  # a reject is no class
        confidence = float(by_class[label][first:stop].mean()) if known else None
        intervals.append(Interval(timeline.at(first), timeline.at(stop), label, confidence))
    return intervals


def _placed(table: IntervalTable, timeline: Timeline) -> _Placed:
    """Of the ways to read the table's times, the one that suits the recording."""
    ways, edges = _ways(table, timeline), timeline.offsets
    faults = [_fault(table, timeline, way) for way in ways]
    fitting = [way for way, fault in zip(ways, faults, strict=True) if fault is None]
    if not fitting:
        raise ValueError(faults[0])
    fitting = [way for way in fitting if way.ends.max() <= edges[-1] + way.slack] or fitting
    for other in fitting[1:]:
        differs = (other.starts != fitting[0].starts) | (other.ends != fitting[0].ends)
        if differs.any():
            raise ValueError(
                f"In {table.name}, {table.describe(int(differs.argmax()))} can be read in two "
                "ways, and both lie in the recording. Write whole dates and times, as in "
                "2024-03-01 14:30:00, or hh:mm:ss for a recording without dates, or numbers with "
                "a decimal point."
            )
    return fitting[0]


def _ways(table: IntervalTable, timeline: Timeline) -> list[_Placed]:
    n_rows = len(table.labels)

    def place(entry: int) -> str:
        return f"In {table.name}, {table.place(entry % n_rows)}"

    if table.duration is None:
        return [
            _Placed(both[:n_rows], both[n_rows:], timeline.slack(times))
            for times in readings(table.starts + table.ends, place)
            for both in timeline.placed(times)
        ]
    ways = []
    for times, lengths in product(readings(table.starts, place), readings(table.ends, place)):
        has_unit = lengths.kind != "number"
        is_unclear = not has_unit and times.kind != "number"
        if lengths.kind == "datetime" or (is_unclear and plain_name(table.duration) != "duration"):
            raise ValueError(
                f"In {table.name}, the unit of the column {table.duration!r} is not known. Write "
                "hh:mm:ss there, or seconds under the name 'duration'."
            )
        unit = (1 if timeline.edges.kind == "number" else SECOND) / (SECOND if has_unit else 1)
        for starts in timeline.placed(times):
            ways.append(_Placed(starts, starts + lengths.values * unit, timeline.slack(times)))
    return ways


def _fault(table: IntervalTable, timeline: Timeline, placed: _Placed) -> str | None:
    starts, ends, slack = placed
    is_split = timeline.counts_frames & ((starts % 1 != 0) | (ends % 1 != 0))
    is_outside = (starts >= timeline.offsets[-1]) | (ends < -slack)
    for rows, fault in [
        (ends < starts, "ends before it starts. If that column holds durations, name it so"),
        (is_split, "does not count whole frames. For seconds, give " + RATE),
        (is_outside, f"lies outside {_extent(timeline)}. Check the unit and rate"),
    ]:
        if rows.any():
            return f"In {table.name}, {table.describe(int(rows.argmax()))} " + fault + "."
    return None


def _check_overlaps(table: IntervalTable, placed: _Placed, order: NDArray[np.intp]) -> None:
    overlaps = placed.starts[order[1:]] < placed.ends[order[:-1]] - placed.slack
    if overlaps.any():
        before, after = order[overlaps.argmax() :][:2]
        raise ValueError(
            f"In {table.name}, {table.describe(after)} overlaps {table.describe(before)}. A frame "
            "has one label, so cut one of them. If the table holds several recordings, pass one "
            "at a time."
        )


def _extent(timeline: Timeline) -> str:
    first, last = (
        f"{time:.15g}" if isinstance(time, float) else time for time in map(timeline.at, (0, -1))
    )
    return f"the recording, which runs from {first} to {last}"


def _marginals_by_class(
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
