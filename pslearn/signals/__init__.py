"""From a raw signal to rows of features, and between intervals and a label for each row.

A *frame* is one row of features. Frame ``i`` stands at the time ``i / rate``, or at ``times[i]``.
An interval holds the frames from its start up to, but without, its end.
"""

from pslearn.signals._interval_table import Interval, IntervalTable, interval_table
from pslearn.signals._intervals import (
    intervals_from_labels,
    intervals_on,
    labels_from_intervals,
    labels_on,
)
from pslearn.signals._recording import Recording, read_recording
from pslearn.signals._timeline import Timeline
from pslearn.signals._windows import WindowPlan, WindowStream, window_features

__all__ = [
    "Interval",
    "WindowStream",
    "intervals_from_labels",
    "labels_from_intervals",
    "window_features",
]
