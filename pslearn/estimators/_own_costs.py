"""Codes and tables for a structure that prices its own states: one row per labelled part."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pslearn._data import Packed, Tables
from pslearn._predictors import UserStructure
from pslearn.annotation import MAX_TABLE_ENTRIES, is_blank, is_container
from pslearn.structures import PythonOracle


def _is_missing(label: Any) -> bool:
    if isinstance(label, np.ndarray) and label.dtype.kind == "f" and label.size:
        return bool(np.ma.filled(np.isnan(label), True).all())
    return is_blank(label)


def _labelled(examples: Packed, y: Any) -> list[tuple[int, int, Any]]:
    """(example, part, label) of every label."""
    y = list(y) if is_container(type(y)) else []
    if len(y) != len(examples):
        raise ValueError(
            f"X has {len(examples)} examples, but y has labels for {len(y)}. Give one list of "
            "labels per example, with None where a label is missing."
        )
    found = []
    for i, (labels, n_parts) in enumerate(zip(y, examples.lengths, strict=True)):
        if is_blank(labels):
            continue
        labels = list(labels) if is_container(type(labels)) else []
        if len(labels) != n_parts:
            raise ValueError(
                f"example {i} has {n_parts} parts in X but {len(labels)} labels in y. Give one "
                "label per part, with None where it is missing."
            )
        found += [(i, part, label) for part, label in enumerate(labels) if not _is_missing(label)]
    return found


def own_cost_tables(given: UserStructure, examples: Packed, y: Any) -> tuple[Packed, Tables]:
    """A part's cheapest states stand for its label wherever a loss needs a true state."""
    labelled, n_states = _labelled(examples, y), given.n_states
    if not labelled:
        raise ValueError("y has no label anywhere: every one is missing. Label some parts.")
    structure = PythonOracle(given.structure)
    if len(labelled) * n_states > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"{len(labelled):,} labelled parts with {n_states:,} states make more than "
            f"{MAX_TABLE_ENTRIES:,} costs. Use fewer examples, or fewer states."
        )
    codes = np.zeros(examples.lengths.sum(), np.int32)
    by_example = examples.cut(codes)
    cost, offset = np.zeros((1 + len(labelled), n_states)), np.zeros(1 + len(labelled))
    cheapest = np.zeros(cost.shape, bool)
    for code, (i, part, label) in enumerate(labelled, 1):
        exists = examples.geometry.exists[i][part]
        try:
            row = structure.cost(examples.geometry.X[i], part, label, exists)
        except ValueError as error:
            raise ValueError(f"At example {i}, position {part}: {error}") from error
        states = np.flatnonzero(exists)
        by_example[i][part], offset[code] = code, row.min()
        cost[code, states] = row - row.min()
        cost[code, : len(exists)][~exists] = cost[code, len(exists) :] = np.ptp(row)
        cheapest[code, states] = row == row.min()
    virtual = cheapest / np.maximum(cheapest.sum(axis=1, keepdims=True), 1)
    cheapest[0] = True
    # The recipe reads only the costs' size from the task cost: this is that size off the diagonal,
    # as a view, since there may be many states.
    band = np.full(2 * n_states - 1, cost.max(axis=1).sum() / max(len(labelled), 1))
    band[n_states - 1] = 0
    task_cost = sliding_window_view(band, n_states)[::-1]
    tables = Tables(task_cost, virtual, cost, offset, np.where(cheapest, 0.0, -np.inf))
    return replace(examples, codes=codes), tables
