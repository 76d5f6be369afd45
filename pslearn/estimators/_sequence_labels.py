"""Bring a tagger's y in line with the items that it reads, and score it on constraints."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._features import Encoder, are_letters, first_of
from pslearn._model import Tagging
from pslearn._text import Field
from pslearn.annotation import (
    Constraint,
    Contains,
    Fields,
    LocatedFields,
    Order,
    SplitLabels,
    has_constraints,
    labels_meant,
)
from pslearn.metrics import edit_distance


def expect(encoder: Encoder, X: Any, y: Any) -> None:
    """Tell a new encoder what X is. Only the labels can say how a string is meant."""
    strings = None
    if isinstance(first_of(X), str) and y is not None:
        entries = (own._parts()[0] for own in y if isinstance(own, Constraint))
        if has_constraints(y) and any(isinstance(c, Fields) for own in entries for c in own):
            strings = "text"
        elif are_letters(X, y):
            strings = "letters"
    encoder.expect(X, strings)


def score_constraints(
    tagging: Tagging, X: Any, split: SplitLabels, lengths: Any
) -> NDArray[np.float64]:
    """Two rows: the errors of each sequence, and how many things its constraints say.

    Each segment of an order is one such thing, and so is a stretch, and a value that was found.
    """
    totals, classes = np.zeros((2, len(split.labels))), tagging.classes_.tolist()
    if split.orders or split.stretches:
        query = tagging.query(X, None, lengths)
        with tagging.explained(query):
            states = tagging.model.values(tagging.decide(query))
        predicted = replace(query.data, order=None).cut(states)
        if len(predicted) != len(split.labels):
            raise ValueError(f"X has {len(predicted)} sequences, but y has {len(split.labels)}.")
        for i, orders in split.orders.items():
            totals[:, i] += np.sum([_order_errors(order, predicted[i]) for order in orders], axis=0)
        for i, stretches in split.stretches.items():
            totals[:, i] += sum(_lacks(s, predicted[i], classes) for s in stretches), len(stretches)
    if split.records:
        found = tagging.field_values(X, lengths)[1]
        for i, record in split.records.items():
            totals[:, i] += _record_errors(record, found[i])
    return totals


def _order_errors(order: Order, predicted: list[Any]) -> tuple[int, int]:
    runs = [label for label, _ in groupby(predicted) if label != order.background]
    said = order.labels if order.background is not None else [x for x, _ in groupby(order.labels)]
    numbers: dict[Any, int] = {}
    a, b = (np.array([numbers.setdefault(x, len(numbers)) for x in own]) for own in (said, runs))
    size = max(len(a), len(b), 1)
    return edit_distance(a, b), size


def _lacks(stretch: Contains, predicted: list[Any], classes: Sequence[Any]) -> bool:
    return set(labels_meant(stretch._labels(), classes)).isdisjoint(
        predicted[stretch.start : stretch.end]
    )


def _record_errors(record: LocatedFields, found: dict[Any, list[Field]]) -> tuple[int, int]:
    """A wrong value in place of the right one is one error. An open field is not judged."""
    n_errors = size = 0
    for name in {*record.given, *found} - record.open_fields:
        wanted = [set(value.places) for value in record.values if value.field == name]
        spans = {span for value in found.get(name, ()) for span in value.spans}
        n_right = sum(not places.isdisjoint(spans) for places in wanted)
        n_wrong = len(spans.difference(*wanted))
        n = max(len(wanted), n_right + n_wrong)
        n_errors, size = n_errors + n - n_right, size + n
    return n_errors, size
