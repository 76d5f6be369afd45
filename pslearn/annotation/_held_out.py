"""Tables for held-out labels, which may name classes that training never saw."""

from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MISSING, Tables
from pslearn.annotation._channel import Channel, classes_in
from pslearn.annotation._costs import build_tables
from pslearn.annotation._labels import NOT, SET, SOFT, VOTES, Key, set_key
from pslearn.annotation._layout import Layout
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels


def held_out_tables(
    unique: UniqueLabels,
    codes: NDArray[np.int32],
    layout: Layout,
    channel: Channel | None,
    task_cost: np.ndarray | None,
) -> tuple[NDArray[np.int32], Tables]:
    """The codes, new ones if the channel reads whole examples, and their tables."""
    known = [_restrict(key, channel, unique.column.keys()) for key in unique.keys]
    kept = np.flatnonzero([key is not None for key, _ in known])
    keys = [key for key, _ in known if key is not None]
    usable = UniqueLabels(keys, unique.classes, lambda row: unique.place(kept[row]))
    matrix = 1 - np.eye(len(unique.classes)) if task_cost is None else task_cost
    lost = np.array([share for _, share in known])
    if channel is None:
        return codes, _with_unseen(usable.at_face_value(), kept, lost, matrix)
    among_usable = np.zeros(len(unique.keys) + 1, np.int32)
    among_usable[kept + 1] = np.arange(1, len(kept) + 1)
    read = channel.read_examples(usable, among_usable[codes], layout.offsets(len(codes)))
    if read is None:
        return codes, _with_unseen(channel.rows(usable), kept, lost, matrix)
    n_rows = len(read.rows.virtual)
    is_unseen = (codes != MISSING) & (among_usable[codes] == MISSING)
    lost = np.append(np.zeros(n_rows), 1.0)
    tables = _with_unseen(read.rows, np.arange(n_rows), lost, matrix)
    return np.where(is_unseen, n_rows + 1, read.codes).astype(np.int32), tables


def _restrict(key: Key, channel: Channel | None, classes: Set[Any]) -> tuple[Key | None, float]:
    """What is left of a label among `classes`, and the weight that it put on other classes."""
    if all(value in classes for value in classes_in(channel, key)):
        return key, 0.0
    kind, payload = key
    if kind == NOT and channel is None:
        return (NOT, frozenset(payload & classes)), 0.0
    if kind == SET and payload & classes:
        return set_key(payload & classes), 0.0
    if kind == SOFT and (mass := sum(p for value, p in payload if value in classes)):
        return (SOFT, tuple((v, p / mass) for v, p in payload if v in classes)), 1 - mass
    if kind == VOTES:
        votes = tuple(
            vote
            for vote in payload
            if all(value in classes for value in classes_in(channel, (VOTES, (vote,))))
        )
        if votes:
            return (VOTES, votes), 1 - len(votes) / len(payload)
    return None, 1.0


def _with_unseen(
    found: LabelRows, kept: np.ndarray, lost: np.ndarray, matrix: np.ndarray
) -> Tables:
    """Tables with `found` at the rows `kept`. `lost` is each row's weight on unknown classes."""
    shape = len(lost), len(matrix)
    rows = LabelRows(np.zeros(shape), np.ones(shape), np.zeros(len(lost), dtype=bool))
    for table, part in zip(rows, found, strict=True):
        if table is not None and part is not None:
            table[kept] = part
    return build_tables(rows, matrix, lost)
