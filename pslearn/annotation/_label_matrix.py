"""Labels given as a matrix with a row for each part: votes, probabilities or candidates."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn.annotation._channel import Channel
from pslearn.annotation._labels import NOT, SET, VOTES, Not, show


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
    absent = np.isin(rows, list(missing)) | (rows != rows)
    if channel is not None and VOTES in channel.kinds:
        return _votes(rows, absent, channel), where, inverse
    if rows.shape[1] != len(classes):
        raise ValueError(
            f"labels has {rows.shape[1]} entries for each part, but a candidate mask or a "
            f"distribution needs one for each of the {len(classes)} classes"
        )
    kinds, blank = () if channel is None else channel.kinds, absent.all(axis=1)
    read: Callable[[NDArray], Any] = _distribution
    if rows.dtype.kind != "f" or SET in kinds:
        odd = ((rows != 0) & (rows != 1)) & ~blank[:, None]
        if odd.any():
            at = tuple(np.argwhere(odd)[0])
            raise ValueError(
                f"the candidate mask at {place(int(where[at[0]]))} holds {rows[at]}; give 0 or 1. "
                "Votes need annotation=Crowd()"
            )
        read = _excluded if kinds == (NOT,) else _candidates
        # A mask of all classes says nothing, unless it is one of the channel's weak labels.
        if len(classes) > 1 and not (channel is not None and channel._produces_all_classes):
            blank |= rows.all(axis=1)
    labels = [None if skip else read(row) for row, skip in zip(rows, blank, strict=True)]
    return labels, where, inverse


def _votes(rows: NDArray, absent: NDArray[np.bool_], channel: Channel) -> list[Any]:
    names = channel.voters(rows.shape[1])
    if len(names) != rows.shape[1] or rows.dtype == bool:
        raise ValueError(
            f"labels has {rows.shape[1]} entries of type {rows.dtype} for each part; give "
            f"a class index from each annotator or source, in the order {show(names)}"
        )
    return [
        {names[who]: row[who] for who in np.flatnonzero(~skipped)}
        for row, skipped in zip(rows.tolist(), absent, strict=True)
    ]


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


def _distribution(row: NDArray) -> dict[int, float]:
    support = np.flatnonzero(row)
    return dict(zip(support.tolist(), row[support].tolist(), strict=True))


def _candidates(row: NDArray) -> set[int]:
    return set(np.flatnonzero(row).tolist())


def _excluded(row: NDArray) -> Not:
    return Not(_candidates(row == 0))
