"""pslearn train and tag for recordings: tables of samples, and tables of intervals."""

import csv
import io
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from itertools import groupby
from statistics import median
from typing import TYPE_CHECKING, Any

from pslearn import signals
from pslearn._common import as_cell, as_json
from pslearn._model import Tagging
from pslearn._storage import replacing

if TYPE_CHECKING:
    from pslearn.estimators import SequenceTagger

_SIGNAL_FLAGS = ("rate", "hop", "widths", "background", "time_column", "interval_columns")
_TEXT_FLAGS = (
    *("names", "patterns", "encoder", "templates", "min_count", "hash_size", "format"),
    *("label_column", "sentence_column", "candidates", "label_names", "validation", "weak"),
    *("uncertain", "keep_labels", "to"),
)
# The widest windows, of 16 hops on each side, then span about one of the shortest segments.
_FRAMES_IN_A_SEGMENT = 32


@dataclass(frozen=True)
class _Recipe:
    """How samples become frames. The model file keeps it under the note "signal"."""

    channels: list[int | str]
    time_column: int | str | None
    rate: float
    hop: int
    widths: list[int]
    background: str | None

    def frames(self, recording: signals.Recording) -> tuple[Any, signals.Timeline]:
        rate = recording.rate(self.rate)
        plan = signals.WindowPlan.of(rate, self.hop, self.widths, causal=False)
        timeline = recording.timeline(rate, self.hop)
        return plan.features(recording.values, recording.times, rate), timeline


def check_flags(arguments: Namespace) -> None:
    if arguments.intervals:
        _refuse(arguments, _TEXT_FLAGS, "does not go with --intervals")
    else:
        _refuse(arguments, _SIGNAL_FLAGS, "is for recordings; give their labels with --intervals")


def train(
    tagger: "SequenceTagger", arguments: Namespace, report: Callable[[str], None]
) -> dict[str, Any]:
    """Fit the tagger, and return the notes for its file."""
    if len(arguments.intervals) != len(arguments.files):
        raise ValueError(
            f"there are {len(arguments.files)} tables of samples and {len(arguments.intervals)} of "
            "intervals; give --intervals one for each, in the same order"
        )
    names = arguments.interval_columns and [
        n.strip() for n in arguments.interval_columns.split(",")
    ]
    tables = [signals.interval_table(p, names, arguments.encoding) for p in arguments.intervals]
    first = _read(arguments.files[0], arguments, _listed(arguments.columns))
    recordings = [first, *(_read(path, arguments, first.channels) for path in arguments.files[1:])]
    rate = first.rate(arguments.rate)
    hop = arguments.hop or _hop(
        [_labels(r.timeline(rate, 1), table) for r, table in zip(recordings, tables, strict=True)]
    )
    widths = list(signals.WindowPlan.of(rate, hop, _listed(arguments.widths), False).widths)
    recipe = _Recipe(first.channels, arguments.time_column, rate, hop, widths, arguments.background)
    X, y = [], []
    for recording, table in zip(recordings, tables, strict=True):
        features, timeline = recipe.frames(recording)
        X.append(features)
        y.append(_labels(timeline, table, recipe.background))
    for line in _summary(recipe, recordings, Counter(label for each in y for label in each)):
        report(line)
    tagger.fit(X, y, checkpoint=arguments.checkpoint)
    return {"signal": asdict(recipe)}


def tag(model: Tagging, notes: dict[str, Any], arguments: Namespace) -> None:
    _refuse(arguments, _TEXT_FLAGS, "is not for a model of recordings")
    recipe = _Recipe(**notes["signal"])
    if arguments.time_column is None:
        arguments.time_column = recipe.time_column
    channels = _listed(arguments.columns) or recipe.channels
    if len(channels) != len(recipe.channels):
        raise ValueError(f"--columns needs one for each of the model's channels, {recipe.channels}")
    features, timeline = recipe.frames(_read(arguments.file, arguments, channels))
    (labels,), (marginals,) = model.predict([features]), model.predict_marginals([features])
    found = signals.intervals_on(timeline, labels, marginals, model.classes_, recipe.background)
    rows = [(_shown(s), _shown(e), label, round(sure or 0, 4)) for s, e, label, sure in found]
    text = io.StringIO()
    if arguments.json:
        text.writelines(as_json(signals.Interval(*row)._asdict()) + "\n" for row in rows)
    else:
        cells = [(start, end, as_cell(label), sure) for start, end, label, sure in rows]
        csv.writer(text, lineterminator="\n").writerows([signals.Interval._fields, *cells])
    if arguments.output in (None, "-"):
        sys.stdout.write(text.getvalue())
    else:
        with replacing(arguments.output) as file:
            file.write(text.getvalue().encode())


def _read(path: str, arguments: Namespace, channels: list[Any] | None) -> signals.Recording:
    file = sys.stdin.buffer if path == "-" else path
    reading = {"encoding": arguments.encoding, "delimiter": arguments.delimiter}
    return signals.read_recording(
        file, channels, arguments.time_column, arguments.header, **reading
    )


def _labels(
    timeline: signals.Timeline, table: signals.IntervalTable, background: str | None = None
) -> list[Any]:
    labels = signals.labels_on(timeline, table)
    last = next((i for i in reversed(range(len(labels))) if labels[i] is not None), None)
    if last is not None and len(table.labels) > 1 and 1000 * last <= len(labels):
        raise ValueError(
            f"all of {table.name} lies in the first thousandth of its recording; give the "
            "intervals in the unit of the samples' times"
        )
    return [background if label is None else label for label in labels]


def _hop(y: list[list[Any]]) -> int:
    """From the usual length of the shortest class. A stamp counts up to the next label."""
    lengths = defaultdict(list)
    for labels in y:
        runs = [(label, len(list(run))) for label, run in groupby(labels)]
        for (label, length), (after, gap) in zip(runs, [*runs[1:], (None, 0)], strict=False):
            if label is not None:
                lengths[label].append(length + gap * (length == 1 and after is None))
    shortest = min((median(each) for each in lengths.values()), default=0)
    return max(int(shortest) // _FRAMES_IN_A_SEGMENT, 1)


def _summary(recipe: _Recipe, recordings: list[signals.Recording], counts: Counter) -> list[str]:
    clock, total = recordings[0].time_column, counts.total()
    lines = [
        f"{sum(len(each.values) for each in recordings):,} samples at a rate of {recipe.rate:.4g}"
        + ("" if clock is None else f", timed by the column {clock}"),
        f"  channels: {', '.join(map(str, recipe.channels))}",
        f"  {total:,} frames, one for every {recipe.hop} samples; windows of "
        f"{', '.join(map(str, recipe.widths))} samples",
        "  labels: " + ", ".join(f"{k} {n:,}" for k, n in counts.most_common() if k is not None),
    ]
    if counts[None]:
        lines.append(
            f"  {counts[None] / total:.0%} of the frames lie in no interval, and count as not "
            "known; if they hold none of these labels, name them with --background"
        )
    return lines


def _shown(time: float | datetime | timedelta) -> Any:
    if isinstance(time, datetime | timedelta):
        return str(time)
    return float(f"{time:.15g}") if isinstance(time, float) and abs(time) < 1e6 else time


def _listed(columns: Any) -> list[Any] | None:
    if isinstance(columns, slice):
        raise ValueError("list the columns or widths one by one, as in 1,2,3")
    return columns if columns is None or isinstance(columns, list) else [columns]


def _refuse(arguments: Namespace, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if (
            getattr(arguments, name, None) not in (None, [])
            and getattr(arguments, name) is not False
        ):
            raise ValueError(f"--{name.replace('_', '-')} {reason}")
