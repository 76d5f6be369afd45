"""From a record and its words to the labellings that agree with it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pslearn._text import Finder, Offsets, comparable
from pslearn.annotation._constraints import ISO_DATE, Fields

OUTSIDE = "O"
MAX_OPEN = 6  # values whose places interleave; each doubles the automaton's states

Tags = Callable[[str, int], Sequence[str]]  # a field's tags for a value of so many words
Edges = list[tuple[int, Any, int]]  # (source, label, target)


class Value(NamedTuple):
    field: str
    places: Offsets
    required: bool = True  # False if other values need all of its places


@dataclass(frozen=True)
class LocatedFields:
    """A `Fields` whose values have been looked for. A value in pieces counts once for each."""

    n_words: int
    values: list[Value]
    open_fields: frozenset[str]  # those with a value that is unknown or was not found
    given: list[str]  # the field of each value that was looked for
    missed: list[tuple[str, str]]  # the field and text of each that was not found
    scattered: list[str]  # the field of each that was found in pieces
    crowded: bool  # whether some values were marked at all their places, to spare states

    @classmethod
    def of(cls, records: Iterable[Fields], words: Sequence[str]) -> "LocatedFields":
        finder, seen = Finder(words), set()
        found: list[tuple[Value, str]] = []
        unknown, given, missed, scattered = set(), [], [], []
        for record in records:
            for field in record.values:
                for spellings in record._spellings(field):
                    if not spellings:
                        unknown.add(field)
                    elif (key := (field, comparable(spellings[0]))) not in seen:
                        seen.add(key)
                        given.append(field)
                        pieces, whole = finder.find(_unambiguous(spellings, finder))
                        distinct = dict.fromkeys(map(tuple, pieces))
                        found += [(Value(field, list(at)), spellings[0]) for at in distinct]
                        scattered += [field] * (len(pieces) > 1)
                        missed += [(field, spellings[0])] * (not whole)
        values, crowded = _settled([value for value, _ in found], len(words))
        lost = [
            (value.field, text)
            for value, (_, text) in zip(values, found, strict=False)
            if not value.required
        ]
        missed = list(dict.fromkeys(missed + lost))
        open_fields = frozenset(unknown | {field for field, _ in missed})
        return cls(len(words), values, open_fields, given, missed, scattered, crowded)

    @property
    def fields(self) -> set[str]:
        return {*self.given, *self.open_fields}

    def other_labels(self, tags: Tags) -> frozenset[str]:
        """Those that a word may have outside the values' places."""
        spelled = (tag for field in self.open_fields for n in (1, 3) for tag in tags(field, n))
        return frozenset([OUTSIDE, *spelled])

    def marked(self, tags: Tags, others: Any) -> list[Any]:
        """The labels with every place marked, as far as the places leave room for one another."""
        labels: list[Any] = [None] * self.n_words
        for field, places, _ in sorted(self.values, key=_priority):
            for start, end in places:
                if not any(labels[start:end]):
                    labels[start:end] = tags(field, end - start)
        return [label or others for label in labels]

    def layers(self, tags: Tags, others: Sequence[frozenset[Any]]) -> list[Edges]:
        """The edges at each word. ``others`` has the labels of a word that no place covers.

        A state is the set of ways to read the labels so far. A way is the rest of the tags of the
        place that it is in, and the values that have been marked and have places yet to come.
        """
        length = len(others)
        opening: list[list[tuple[Sequence[str], int]]] = [[] for _ in range(length)]
        closing = [0] * length
        for k, (field, places, required) in enumerate(self.values):
            for start, end in places:
                opening[start].append((tuple(tags(field, end - start)), required << k))
            closing[max(start for start, _ in places)] |= required << k
        states: dict[frozenset[tuple[Sequence[str], int]], int] = {frozenset([((), 0)]): 0}
        layers = []
        for t in range(length):
            choices, due = [((label,), 0) for label in others[t]] + opening[t], closing[t]
            edges: Edges = []
            sources, states = states, {}
            for ways, source in sources.items():
                onward: dict[Any, set[tuple[Sequence[str], int]]] = {}
                for rest, marked in ways:
                    for labels, mark in [(rest, 0)] if rest else choices:
                        if (marked | mark) & due == due:
                            way = labels[1:], (marked | mark) & ~due
                            onward.setdefault(labels[0], set()).add(way)
                for label in sorted(onward, key=str):
                    target = states.setdefault(frozenset(onward[label]), len(states))
                    edges.append((source, label, target))
            layers.append(edges)
        alive = set(states.values())
        for t in reversed(range(length)):
            layers[t] = [edge for edge in layers[t] if edge[2] in alive]
            alive = {source for source, _, _ in layers[t]}
        return layers


def _unambiguous(spellings: tuple[str, ...], finder: Finder) -> tuple[str, ...]:
    """Any other form of a date may be another day or a code, so the ISO form wins if it occurs."""
    is_iso = ISO_DATE.fullmatch(spellings[0]) and finder.exact(spellings[0])
    return spellings[:1] if is_iso else spellings


def _settled(values: list[Value], length: int) -> tuple[list[Value], bool]:
    """The values, such that some labelling marks all the required ones, with few enough states."""
    taken, settled = np.zeros(length, bool), list(values)
    turns = sorted(range(len(values)), key=lambda k: _priority(values[k]))
    chosen: dict[int, tuple[int, int]] = {}
    for k in turns:
        for start, end in values[k].places:
            if not taken[start:end].any():
                taken[start:end], chosen[k] = True, (start, end)
                break
        else:
            settled[k] = values[k]._replace(required=False)
    n_open, crowded = np.zeros(length, int), False
    for k in chosen:
        field, places, _ = values[k]
        stretch = n_open[min(places)[0] : max(places)[0]]
        if stretch.max(initial=0) < MAX_OPEN:
            stretch += 1
            continue
        crowded, settled[k] = True, Value(field, [chosen[k]])
        for start, end in places:
            if not taken[start:end].any():
                taken[start:end] = True
                settled.append(Value(field, [(start, end)]))
    return settled, crowded


def _priority(value: Value) -> tuple[int, int]:
    """The value with the least choice takes its place first, and then the longest."""
    start, end = value.places[0]
    return len(value.places), start - end
