"""From a y that holds `Order`, `Contains` or `Fields` to codes, and the examples' automata."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._automata import FREE, Automaton, ConstraintBuilder, Constraints
from pslearn._data import offsets_of
from pslearn._text import from_spans, look_like_tags, split_tag
from pslearn.annotation._codebook import Codebook, Codes
from pslearn.annotation._constraint_counts import ConstraintCounts, FieldCounts
from pslearn.annotation._constraints import Constraint, Contains, Fields, Order
from pslearn.annotation._labels import ANY_CLASS, show
from pslearn.annotation._layout import is_container
from pslearn.annotation._records import OUTSIDE, Edges, LocatedFields, Tags

Words = Callable[[int], Sequence[str]]  # those of an example


def has_constraints(y: Any) -> bool:
    if isinstance(y, Constraint):
        raise ValueError(f"y is {show(y)}. Give a list, with one entry for each sequence.")
    if getattr(getattr(y, "dtype", None), "kind", "O") != "O" or not hasattr(y, "__len__"):
        return False
    return getattr(y, "ndim", 1) == 1 and any(issubclass(t, Constraint) for t in set(map(type, y)))


@dataclass(frozen=True, eq=False)
class SplitLabels:
    """A y, parted into the labels of single items and what speaks of whole sequences."""

    first: int  # the number of the first sequence, in messages
    labels: list[Any]  # a list or None for each sequence
    orders: dict[int, list[Order]]
    stretches: dict[int, list[Contains]]
    records: dict[int, LocatedFields]

    @classmethod
    def of(cls, y: Any, words: Words | None, first: int = 0) -> "SplitLabels":
        split = cls(first, list(y), {}, {}, {})
        for i, entry in enumerate(split.labels):
            if not isinstance(entry, Constraint):
                continue
            constraints, split.labels[i] = entry._parts()
            for constraint in constraints:
                if isinstance(constraint, Order):
                    split.orders.setdefault(i, []).append(constraint)
                elif isinstance(constraint, Contains):
                    split.stretches.setdefault(i, []).append(constraint)
            if records := [record for record in constraints if isinstance(record, Fields)]:
                if words is None:
                    raise ValueError(
                        f"The label of sequence {first + i} is a Fields, whose values are looked "
                        "for among words. Give X as a text, a list of words or a Page for each "
                        "entry of y."
                    )
                split.records[i] = LocatedFields.of(records, words(i))
        return split

    @property
    def constrained(self) -> list[int]:
        return sorted({*self.orders, *self.stretches, *self.records})

    def counts(self, lengths: NDArray[np.int64] | None = None) -> ConstraintCounts:
        records = list(self.records.values())
        missed = [(i, name, text) for i, own in self.records.items() for name, text in own.missed]
        fields = FieldCounts.of_records(records)
        plain = [own for i, own in enumerate(self.labels) if i not in self.records]
        if records and (plain := [own for own in plain if is_container(type(own))]):
            column: dict[str, int] = {}
            labels = [x if isinstance(x, str) else None for own in plain for x in own]
            known = np.array(
                [-1 if x is None else column.setdefault(x, len(column)) for x in labels]
            )
            offsets = np.cumsum([0, *map(len, plain)])
            fields += FieldCounts.of_labels(known.astype(np.intp), offsets, list(column))
        return ConstraintCounts(
            fields,
            0 if lengths is None else int(lengths[list(self.orders)].sum()),
            sum(max(own[0]._n_segments(), 1) for own in self.orders.values()),
            len(self.stretches),
            self._n_located(),
            sum(len(record.given) for record in records),
            dict(Counter(name for _, name, _ in missed)),
            "".join(f"{show(text)} in sequence {self.first + i}" for i, _, text in missed[:1]),
            sum(record.crowded for record in records),
        )

    def _n_located(self) -> int:
        """The sequences whose own labels show an item of a class that a stretch names."""
        named = [*{x for own in self.stretches.values() for one in own for x in one._labels()}]
        lists = [own for own in self.labels if is_container(type(own))] if named else []
        exact = [{x for x in own if isinstance(x, str | Number)} for own in lists]
        meant = labels_meant(named, list(set().union(*exact)))
        return sum(not own.isdisjoint(meant) for own in exact)

    def n_single_labels(self, codebook: Codebook) -> NDArray[np.int64]:
        """For each sequence, how many of its items have a label of their own."""
        book = Codebook(codebook.missing)
        lists: list[Any] = [own if is_container(type(own)) else [] for own in self.labels]
        return np.array(
            [np.count_nonzero(book.encode([own], [len(own)])) if len(own) else 0 for own in lists]
        )

    def as_lists(self, classes: list[Any], scheme: str | None, others: Any = OUTSIDE) -> list[Any]:
        """For a channel, which reads single labels: each value is marked at all of its places.

        ``others`` is the label of the other words, where a value is unknown or was not found.
        """
        if self.orders or self.stretches:
            raise ValueError(
                f"Sequence {self.first + min({*self.orders, *self.stretches})} has an Order or a "
                "Contains. Those say what is true, so they do not go with annotation= or weak=."
            )
        given = (x for own in self.labels if is_container(type(own)) for x in own)
        tags = self._tags([*classes, *{x for x in given if isinstance(x, str)}], scheme)
        lists = list(self.labels)
        for i, record in self.records.items():
            marked = record.marked(tags, others if record.open_fields else OUTSIDE)
            if lists[i] is None or len(lists[i]) == len(marked):
                own = lists[i] or marked
                lists[i] = [b if a is None else a for a, b in zip(own, marked, strict=True)]
        return lists

    def encode(
        self,
        codebook: Codebook,
        lengths: NDArray[np.int64],
        scheme: str | None = None,
        spare: bool = False,
    ) -> tuple[Codes, Constraints | None]:
        """The book gains their classes, which the automata read in its order.

        With ``spare`` they read one more label, which stands for any class that is yet to come.
        """
        if codebook.annotation is not None:
            raise ValueError("An Order or a Contains says what is true, so it takes no annotation.")
        if len(self.labels) != len(lengths):
            raise ValueError(
                f"X has {len(lengths)} sequences, but y has labels for {len(self.labels)}."
            )
        codes = codebook.encode(self.labels, lengths, first=self.first)
        tags = self._tags(codebook.classes.tolist(), scheme)
        self._declare(codebook, tags)
        column = {label: k for k, label in enumerate(codebook.classes.tolist())}
        column |= {None: len(column)} if spare else {}
        offsets = offsets_of(lengths)
        builder, switches = ConstraintBuilder(), np.full(len(codes), FREE, np.int32)
        implied: list[Any] = [None] * len(codes)
        stretch_layers = cache(partial(_stretch_layers, builder, column))
        for i in self.constrained:
            own, n = slice(*offsets[i : i + 2]), int(lengths[i])
            automata = [self._order(i, n, o, builder, column) for o in self.orders.get(i, ())]
            automata += [self._stretch(i, n, c, stretch_layers) for c in self.stretches.get(i, ())]
            implied[own] = [ANY_CLASS] * n
            if i in self.records:
                layers = _record_layers(self.records[i], tags, codes[own] > 0, frozenset(column))
                implied[own] = [_label_of(edges) for edges in layers]
                if codes[own].any() or any(target for edges in layers for _, _, target in edges):
                    rows = [[(a, column[x], b) for a, x, b in edges] for edges in layers]
                    automata.append(np.array([builder.layer(row) for row in rows], np.int32))
            if automata and n:
                switches[own] = reduce(builder.product, automata)
        for part in np.flatnonzero(codes).tolist():
            implied[part] = None
        codes = codes + codebook.encode(implied)
        if (switches == FREE).all():
            return codes, None
        constraints = builder.build(switches)
        self._check(constraints, offsets, codes, codebook, len(column))
        return codes, constraints

    def _tags(self, classes: list[Any], scheme: str | None) -> Tags:
        """Records are spelled as the other labels are."""
        fields = {field for record in self.records.values() for field in record.fields}
        if fields & set(classes) and not look_like_tags(classes):
            return lambda field, length: [field] * length
        if scheme is None:
            closing = [tag[0] for tag in classes if split_tag(tag)[0] in "ES" and len(tag) > 1]
            scheme = "BILOU" if {"L", "U"} & set(closing) else "BIOES" if closing else "IOB2"
        return cache(lambda field, length: from_spans([(0, length, field)], length, scheme))

    def _declare(self, codebook: Codebook, tags: Tags) -> None:
        named: dict[Any, int] = {}  # with a sequence that names it
        for i, orders in self.orders.items():
            named |= {x: i for order in orders for x in (*order.labels, order.background)}
        for i, record in self.records.items():
            named |= dict.fromkeys(record.other_labels(tags), i)
            for field, places, _ in record.values:
                named |= {tag: i for start, end in places for tag in tags(field, end - start)}
        types = {split_tag(label)[1] for label in (*codebook.classes.tolist(), *named)} - {""}
        for i, stretches in self.stretches.items():
            named |= {x: i for stretch in stretches for x in stretch._labels() if x not in types}
        named.pop(None, None)
        for label, i in named.items():
            if codebook._closed and label not in codebook.classes.tolist():
                problem = f"is not among the classes {show(codebook.classes.tolist())}"
            elif label in codebook.missing:
                problem = "means that a label is missing"
            else:
                continue
            raise ValueError(f"Sequence {self.first + i} names {show(label)}, which {problem}.")
        if named:
            codebook.add_classes(list(named))

    def _order(
        self, i: int, n: int, order: Order, builder: ConstraintBuilder, column: dict[Any, int]
    ) -> NDArray[np.int32]:
        labels = [column[label] for label in order.labels]
        n_repeats = int((np.diff(labels) == 0).sum())
        needed = len(labels) + (-n_repeats if order.background is None else n_repeats)
        if needed > n:
            raise ValueError(
                f"The Order of sequence {self.first + i} needs at least {needed} items, but the "
                f"sequence has {n}."
            )
        background = None if order.background is None else column[order.background]
        automaton = Automaton.of_order(labels, background, len(column))
        return builder.unrolled(automaton, n)

    def _stretch(
        self, i: int, n: int, stretch: Contains, layers_for: Callable[[tuple], NDArray[np.int32]]
    ) -> NDArray[np.int32]:
        if stretch.start >= n:
            raise ValueError(f"Sequence {self.first + i} has {n} items, too few for {stretch}.")
        start, end = stretch.start, min(stretch.end or n, n)
        layers = layers_for(tuple(stretch._labels()))
        switches = np.full(n, layers[-1])
        switches[start:end] = layers[3]
        switches[start], switches[end - 1] = layers[2], layers[int(end - start > 1)]
        return switches

    def _check(
        self,
        constraints: Constraints,
        offsets: NDArray[np.int64],
        codes: Codes,
        codebook: Codebook,
        n_labels: int,
    ) -> None:
        likelihood = codebook.unique_labels().at_face_value().likelihood
        allows = np.ones((len(likelihood) + 1, n_labels), bool)
        allows[1:, : likelihood.shape[1]] = likelihood > 0
        dead_ends = constraints.dead_ends(offsets, codes, allows)
        if len(stuck := np.flatnonzero(dead_ends >= 0)):
            raise ValueError(
                f"The labels of sequence {self.first + stuck[0]} contradict one another: no "
                f"labelling agrees with them all as far as position {dead_ends[stuck[0]]}."
            )


def labels_meant(stretch_labels: Sequence[Any], classes: Sequence[Any]) -> list[Any]:
    """The classes that a `Contains` names, by themselves or by their type."""
    types = set(stretch_labels) - {*classes, ""}
    return [x for x in classes if x in stretch_labels or split_tag(x)[1] in types]


def _stretch_layers(
    builder: ConstraintBuilder, column: dict[Any, int], labels: tuple[Any, ...]
) -> NDArray[np.int32]:
    """For a stretch's only item, its last, its first, its others, and for the items outside it.

    State 1 has seen the label. The stretch ends in state 0, so that stretches can be joined freely.
    """
    wanted = {column[label] for label in labels_meant(labels, list(column))}
    every = range(len(column))
    only, opening = [(0, k, 0) for k in wanted], [(0, k, int(k in wanted)) for k in every]
    layers = only, only + [(1, k, 0) for k in every], opening, opening + [(1, k, 1) for k in every]
    outside = [(0, k, 0) for k in every]
    return np.array([builder.layer(edges) for edges in (*layers, outside)], np.int32)


def _record_layers(
    record: LocatedFields, tags: Tags, labelled: NDArray[np.bool_], classes: frozenset[Any]
) -> list[Edges]:
    """A word with a label of its own need not be ``O``."""
    others = record.other_labels(tags)
    return record.layers(tags, [classes if own else others for own in labelled.tolist()])


def _label_of(edges: Edges) -> Any:
    labels = frozenset(label for _, label, _ in edges)
    return edges[0][1] if len(labels) == 1 else labels
