"""Which cells there are, and how they are measured and judged."""

import os
import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks import data
from benchmarks.robustness.changes import CHANGES
from benchmarks.robustness.fits import drawn
from benchmarks.robustness.labels import LABELS
from benchmarks.robustness.sets import SETS

MEAN_ALLOWED, SINGLE_ALLOWED = 1, 3  # points under the alternative
LABELS_PER_SET, CHANGES_PER_LABELS = 2, 3
# Run for every kind of label that a set gets: they cost no fit, or are its own reason to exist.
ALWAYS = (
    "constant",
    "logistic",
    "vote",
    "fit-on-vote",
    "random-walker",
    "annotation",
    "beam",
    "score",
)


class Cell(NamedTuple):
    set: str
    labels: str
    change: str


# Cells that have failed by far in some release, or that the turns would pass over.
WATCHED = [
    Cell("lost", "true", "weak-rows"),
    Cell("occupancy", "stamps", "logistic"),
    Cell("occupancy", "true", "durations"),
    Cell("english", "name-lists", "more-on-hits"),
    Cell("english", "name-lists", "more-on-entities"),
    Cell("english", "name-lists", "more-as-not"),
    Cell("english", "true", "training-names"),
    Cell("english", "true", "max-time-rules"),
    Cell("english", "unmarked", "repeated"),
    Cell("english", "records", "constant"),
    Cell("generated-rows", "wrong", "repeated"),
    Cell("rare-class", "votes", "constant"),
    Cell("handwriting", "true", "reject"),
    Cell("generated-frames", "missing", "max-time-forest"),
]


class Outcome(NamedTuple):
    cell: Cell
    ours: list[float]  # by seed; a fit that fails gets 0
    plain: list[float]
    note: str  # an error or a refusal
    seconds: float

    @property
    def leads(self) -> list[float]:
        return [ours - plain for ours, plain in zip(self.ours, self.plain, strict=True)]

    @property
    def lead(self) -> float:
        return fmean(self.leads)

    @property
    def holds(self) -> bool:
        return self.lead >= -MEAN_ALLOWED and min(self.leads) >= -SINGLE_ALLOWED


def suits(needs: str, traits: set[str]) -> bool:
    return all((n.removeprefix("no-") in traits) != n.startswith("no-") for n in needs.split())


def every_cell() -> list[Cell]:
    return [
        Cell(name, labels, change)
        for name, source in SETS.items()
        for labels, kind in LABELS.items()
        if suits(kind.needs, source.traits)
        for change, own in CHANGES.items()
        if suits(own.needs, source.traits | set(kind.gives.split()))
    ]


def usual_cells() -> list[Cell]:
    """A part of them, in which the sets take turns with the labels and the changes.

    Each set gets its real labels, and then the kinds that its estimator has had least often.
    """
    chosen, uses = set(WATCHED), Counter()

    def rarest(names, n, *context):
        found = sorted(names, key=lambda k: uses[k] + sum(uses[k, c] for c in context) * 3)[:n]
        uses.update([*found, *((k, c) for k in found for c in context)])
        return found

    for name, cells in groupby(every_cell(), lambda cell: cell.set):
        options = {k: [c.change for c in own] for k, own in groupby(cells, lambda c: c.labels)}
        kind = SETS[name].kind
        fixed = [labels for labels in options if labels.startswith("real-") or labels == "stamps"]
        rest = [labels for labels in options if labels not in fixed]
        for labels in fixed + rarest(rest, LABELS_PER_SET - len(fixed), kind):
            others = [change for change in options[labels] if change not in ALWAYS]
            changes = {*ALWAYS, *rarest(others, CHANGES_PER_LABELS, kind, labels)}
            chosen.update(Cell(name, labels, change) for change in changes)
    return [cell for cell in every_cell() if cell in chosen]


def is_present(name: str) -> bool:
    folder = SETS[name].folder
    return folder is None or ("PSLEARN_DATA" in os.environ and data.path(folder).exists())


def measured(cells: Iterable[Cell], seeds: Iterable[int], scale: float = 1.0) -> Iterator[Outcome]:
    """Neighbouring cells with the same set and labels share the unchanged fits."""
    seeds = list(seeds)
    for name, of_set in groupby(cells, lambda cell: cell.set):
        pool = SETS[name].load()
        true = [drawn(SETS[name], pool, seed, scale) for seed in seeds]
        for labels, own in groupby(of_set, lambda cell: cell.labels):
            make = LABELS[labels].make
            fits = [make(fit, _rng(s, labels)) for s, fit in zip(seeds, true, strict=True)]
            for cell in own:
                start = time.process_time()
                runs = [_compared(cell, fit, s) for s, fit in zip(seeds, fits, strict=True)]
                ours, plain, notes = map(list, zip(*runs, strict=True))
                yield Outcome(cell, ours, plain, max(notes), time.process_time() - start)


def _rng(seed: int, name: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def _compared(cell: Cell, fit, seed: int) -> tuple[float, float, str]:
    change = CHANGES[cell.change]
    try:
        plain = fit.points
        try:
            return (*map(float, change.compare(fit, _rng(seed, cell.change))), "")
        except ValueError as error:
            if change.may_refuse is None or not suits(change.may_refuse, SETS[cell.set].traits):
                raise
            return plain, plain, f"refused: {error}"
    except Exception as error:
        return 0.0, 100.0, f"failed: {error!r}"
