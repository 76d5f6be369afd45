"""Labels given as a matrix with a row for each part: votes, probabilities or candidates."""

from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import wording
from pslearn.annotation._channel import Channel
from pslearn.annotation._labels import CROWD, NOT, SET, VOTES, Not, is_blank, show
from pslearn.annotation._no_label import is_spelling

_ID_COLUMNS = ("task", "task_id", "worker", "worker_id", "annotator", "annotator_id")
_FEWEST_IDS, _LOOKED_AT = 5, 1000  # distinct values, and rows


def as_label_matrix(y: Any, lists: bool) -> Any:
    """`y` as an array or data frame, if it is a table of plain values; else None.

    With `lists`, a list of equally long lists counts as a table.
    """
    if hasattr(y, "toarray"):
        return y.toarray()
    rows = y if lists and isinstance(y, list | tuple) else []
    if rows and all(isinstance(r, list | tuple | np.ndarray) and len(r) == len(y[0]) for r in rows):
        plain = np.array(y, dtype=object)
        y = np.array(y) if all(isinstance(v, Real | np.bool_) for v in plain.flat) else plain
    if len(getattr(y, "shape", ())) != 2:
        return None
    cells = np.asarray(y)
    nested = cells.dtype == object and any(isinstance(v, Mapping) for v in cells.flat)
    return None if nested else y


def holds_probabilities(matrix: Any) -> bool:
    """As opposed to candidates, which are all 0 or 1."""
    cells = np.asarray(matrix)
    return cells.dtype.kind == "f" and not np.isin(cells, (0, 1)).all()


def rows_as_labels(matrix: Any, channel: Channel | None, missing: Collection[Any]) -> list[Any]:
    """One label for each row. A data frame's columns name the voters or the classes."""
    names = list(matrix.columns) if hasattr(matrix, "columns") else None
    cells = np.where(matrix.mask, np.nan, matrix) if np.ma.is_masked(matrix) else np.asarray(matrix)
    if channel is not None and VOTES in channel.kinds:
        if names is not None:  # column by column, so that whole numbers stay whole
            cells = matrix.astype(object).to_numpy()
        _refuse_ids(cells, names, missing)
        if cells.dtype.kind not in "biuf":
            names = names or _voters(cells, channel)
            return [dict(zip(names, map(_whole, row), strict=True)) for row in cells.tolist()]
    elif cells.dtype.kind not in "biuf":
        raise ValueError(
            f"y has shape {cells.shape} and does not hold numbers, but there should be one label "
            "per row. If each column is an annotator, pass " + CROWD + "."
        )
    elif cells.dtype.kind == "f" and np.isin(cells, (0, 1)).all():
        cells = cells.astype(bool)
    columns = names or range(cells.shape[1])
    labels, _, inverse = read_matrix(cells, channel, columns, missing, "row {}".format)
    return [labels[i] for i in inverse.tolist()]


def _refuse_ids(cells: NDArray, names: list[Any] | None, missing: Collection[Any]) -> None:
    """A column of ids has many values of its own, never abstains, and agrees with no voter."""
    ids = [name for name in names or () if str(name).casefold() in _ID_COLUMNS]
    cells = cells[:: len(cells) // _LOOKED_AT + 1]
    for j in range(cells.shape[1] if cells.shape[1] > 1 and not ids else 0):
        column = cells[:, j].tolist()
        if any(isinstance(value, Collection) and not isinstance(value, str) for value in column):
            continue
        own = set(column)
        if len(own) < _FEWEST_IDS or any(
            is_blank(v) or is_spelling(v) or v in missing for v in own
        ):
            continue
        rows = np.delete(cells, j, axis=1).tolist()
        votes = [[v for v in row if isinstance(v, str | Real)] for row in rows]
        n_agreeing = sum(value in row for value, row in zip(column, votes, strict=True))
        if 2 * len(own.difference(*votes)) > len(own) and 4 * n_agreeing < len(column):
            ids.append(names[j] if names else j)
    if ids:
        raise ValueError(
            f"y needs a row for each example and a column for each voter, but the columns "
            f"{show(ids)} hold ids. Drop them; or if each row is one vote, reshape the table with "
            "y.pivot(index='task', columns='worker', values='label'), and put its rows in the "
            "order of the examples."
        )


def read_matrix(
    matrix: NDArray,
    channel: Channel | None,
    classes: Sequence[Any],
    missing: Collection[Any],
    place: Callable[[int], str],
) -> tuple[list[Any], NDArray[np.intp], NDArray[np.intp]]:
    """The distinct rows as labels, where each first occurs, and each row's index among them."""
    where, inverse = _distinct_rows(matrix)
    rows = matrix[where]
    absent = np.isin(rows, [value for value in missing if not isinstance(value, str | bytes)]) | (
        rows != rows
    )
    if channel is not None and VOTES in channel.kinds:
        return _votes(rows, absent, channel), where, inverse
    if rows.shape[1] != len(classes):
        raise ValueError(
            f"labels has {rows.shape[1]} entries for each part, but a candidate mask or a "
            f"distribution needs one for each of the {len(classes)} classes"
        )
    kinds, blank = () if channel is None else channel.kinds, absent.all(axis=1)
    read: Callable[[NDArray, Sequence[Any]], Any] = _distribution
    if rows.dtype.kind != "f" or SET in kinds:
        odd = ((rows != 0) & (rows != 1)) & ~blank[:, None]
        if odd.any():
            at = tuple(np.argwhere(odd)[0])
            raise ValueError(
                f"the candidate mask at {place(int(where[at[0]]))} holds {rows[at]}; give 0 or 1. "
                "Votes need " + CROWD + wording(" or Rules()")
            )
        read = _excluded if kinds == (NOT,) else _candidates
        # A mask of all classes says nothing, unless it is one of the channel's weak labels.
        if len(classes) > 1 and not (channel is not None and channel._produces_all_classes):
            blank |= rows.all(axis=1)
    labels = [None if skip else read(row, classes) for row, skip in zip(rows, blank, strict=True)]
    return labels, where, inverse


def _votes(rows: NDArray, absent: NDArray[np.bool_], channel: Channel) -> list[Any]:
    names = _voters(rows, channel)
    return [
        {names[who]: _whole(row[who]) for who in np.flatnonzero(~skipped)}
        for row, skipped in zip(rows.tolist(), absent, strict=True)
    ]


def _voters(rows: NDArray, channel: Channel) -> list[Any]:
    names = channel.voters(rows.shape[1])
    if len(names) != rows.shape[1] or rows.dtype == bool:
        raise ValueError(
            f"labels has {rows.shape[1]} entries of type {rows.dtype} for each part; give "
            f"a class index from each annotator or source, in the order {show(names)}"
        )
    return names


def _whole(vote: Any) -> Any:
    """NaN for a voter who abstains is what made the others' votes floats."""
    return int(vote) if isinstance(vote, float) and vote.is_integer() else vote


def _distinct_rows(table: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each distinct row first occurs, and each row's index among those."""
    if table.dtype.kind not in "biuf" or not table.shape[1] or np.ma.is_masked(table):
        raise ValueError(
            f"labels has rows of {table.shape[1]} values of type {table.dtype}; give numbers, "
            "none of them masked"
        )
    table = np.ascontiguousarray(np.packbits(table, axis=1) if table.dtype == bool else table)
    rows = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    return np.unique(rows, return_index=True, return_inverse=True)[1:]


def _distribution(row: NDArray, classes: Sequence[Any]) -> dict[Any, float]:
    return {classes[k]: float(row[k]) for k in np.flatnonzero(row).tolist()}


def _candidates(row: NDArray, classes: Sequence[Any]) -> set[Any]:
    return {classes[k] for k in np.flatnonzero(row).tolist()}


def _excluded(row: NDArray, classes: Sequence[Any]) -> Not:
    return Not(_candidates(row == 0, classes))
