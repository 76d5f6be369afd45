"""Take the labels that are probabilities out of y, as one matrix.

They come as an array or data frame for a sequence, as one for all the parts, or as dicts.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._common import message_of
from pslearn._data import MISSING, Probabilities
from pslearn.annotation._labels import SUM_TOLERANCE, LabelError, parse, show
from pslearn.annotation._layout import Flat, Layout, is_container

_MOST_ENTRIES = 1 << 28  # parts x classes, of dicts; their tables then take 3 GiB
Names = Callable[[int], list[Any]]  # the classes of an array's columns, given their number


class Block(NamedTuple):
    parts: NDArray[np.int64]
    rows: NDArray[np.float64]
    names: list[Any]  # of the columns


class Split(NamedTuple):
    """``labels`` has None for the parts in ``blocks``, and after all parts, the blocks' names."""

    labels: Flat
    blocks: list[Block]

    def joined(self, codes: NDArray[np.int32]) -> tuple[NDArray[np.int32], Probabilities | None]:
        """Given the codes of ``labels``: those of the parts, and the probabilities."""
        pieces, end = [], len(codes)
        for parts, rows, names in reversed(self.blocks):
            columns, end = codes[end - len(names) : end], end - len(names)
            if not columns.all():
                name = show(names[np.argmax(columns == MISSING)])
                raise ValueError(f"y gives a probability to {name}, which means no label. Drop it.")
            codes[parts] = columns[rows.argmax(axis=1)]
            pieces.append(Probabilities(parts, rows, columns))
        if len(pieces) == 1:
            return codes[:end], pieces[0]
        return codes[:end], Probabilities.concatenate(pieces, [0] * len(pieces))


def split(y: Any, layout: Layout, names: Names, missing: Collection[Any]) -> Split:
    labels, blocks = _without_arrays(y, layout, names, missing)
    if isinstance(labels, list) and any(issubclass(k, Mapping) for k in set(map(type, labels))):
        labels = list(labels)
        blocks.append(_take_dicts(labels, layout))
    if not blocks:
        return Split(labels, [])
    labels = labels if isinstance(labels, list) else labels.tolist()
    return Split([*labels, *chain.from_iterable(block.names for block in blocks)], blocks)


def with_dicts(y: Any, layout: Layout, names: Names, missing: Collection[Any]) -> Flat:
    """One label for each part, where each needs a code: the rows of arrays become dicts."""
    labels, blocks = _without_arrays(y, layout, names, missing)
    if not blocks:
        return labels
    labels = list(labels) if isinstance(labels, list) else labels.tolist()
    for parts, rows, columns in blocks:
        for part, row in zip(parts.tolist(), rows.tolist(), strict=True):
            labels[part] = dict(zip(columns, row, strict=True))
    return labels


def _without_arrays(
    y: Any, layout: Layout, names: Names, missing: Collection[Any]
) -> tuple[Flat, list[Block]]:
    if layout.shapes is not None or not is_container(type(y)):
        return layout.flatten(y), []
    y, lengths = list(y) if isinstance(y, Iterator) else y, layout.lengths
    found: dict[int, Any] = {}  # by their first part
    if len(getattr(y, "shape", ())) == 2:
        if _has_rows(y, y.shape[0] if lengths is None else int(lengths.sum())):
            found, y = {0: y}, [None] * len(y)
    elif (
        lengths is not None
        and hasattr(y, "__len__")
        and getattr(y, "ndim", 1) > 0
        and len(y) == len(lengths)
    ):
        y = y if isinstance(y, list | tuple) or getattr(y, "ndim", 1) == 1 else list(y)
        at = [i for i, pair in enumerate(zip(y, lengths.tolist(), strict=True)) if _has_rows(*pair)]
        if at:
            y, starts = list(y), layout.offsets(0).tolist()
            for i in at:
                found[starts[i]], y[i] = y[i], [None] * int(lengths[i])
    by_names: dict[tuple[Any, ...], dict[int, Any]] = {}
    for start, table in found.items():
        width = np.shape(table[0] if isinstance(table, list | tuple) else table)[-1]
        by_names.setdefault((width, *getattr(table, "columns", ())), {})[start] = table
    blocks = [
        _block(tables, list(own) or _named(names, width, layout, min(tables)), layout, missing)
        for (width, *own), tables in by_names.items()
    ]
    return layout.flatten(y), [block for block in blocks if len(block.parts)]


def _has_rows(labels: Any, length: int) -> bool:
    """Whether this has a row of several numbers for each of so many parts."""
    if isinstance(labels, list | tuple):
        row: Any = labels[0] if labels else None
        is_row = isinstance(row, list | tuple | np.ndarray) and getattr(row, "ndim", 1) == 1
        is_row = is_row and len(row) >= 2
        return is_row and len(labels) == length and isinstance(row[0], float | np.floating)
    shape: tuple[int, ...] = getattr(labels, "shape", ())
    if len(shape) != 2 or shape[0] != length or shape[1] < 2 or hasattr(labels, "toarray"):
        return False
    return np.asarray(labels).dtype.kind in "biuf"


def _named(names: Names, width: int, layout: Layout, part: int) -> list[Any]:
    if len(found := names(width)) != width:
        raise ValueError(
            f"y has {width} probabilities at {layout.place(part)}, but the classes are "
            f"{show(found)}. Give a column for each, in that order."
        )
    return found


def _block(
    tables: dict[int, Any], names: list[Any], layout: Layout, missing: Collection[Any]
) -> Block:
    """A row that is all NaN, masked or `missing_label` is left out."""
    arrays = []
    for start, table in tables.items():
        try:
            table = (
                np.ma.filled(table.astype(float), np.nan) if np.ma.isMaskedArray(table) else table
            )
            arrays.append(np.asarray(table, np.float64))
        except (TypeError, ValueError):
            raise ValueError(
                f"The probabilities from {layout.place(start)} on are not {len(names)} numbers for "
                "each part. Write a row of NaN for no label."
            ) from None
    rows, sizes = np.concatenate(arrays), np.array([len(array) for array in arrays])
    parts = np.repeat(list(tables) - np.cumsum(sizes) + sizes, sizes) + np.arange(len(rows))
    blanks: list[Any] = [value for value in missing if isinstance(value, Real)]
    if (is_blank := (np.isnan(rows) | np.isin(rows, blanks)).all(axis=1)).any():
        parts, rows = parts[~is_blank], rows[~is_blank]
    return _normalised(Block(parts, rows, names), layout)


def _take_dicts(labels: list[Any], layout: Layout) -> Block:
    parts = [i for i, label in enumerate(labels) if isinstance(label, Mapping)]
    dicts = [labels[i] for i in parts]
    keys, values = list(chain.from_iterable(dicts)), [p for own in dicts for p in own.values()]
    column = {name: k for k, name in enumerate(dict.fromkeys(keys))}
    if not column or not all(issubclass(kind, Real) for kind in set(map(type, values))):
        for part in parts:
            _refuse(labels[part], layout.place(part))
    if len(parts) * len(column) > _MOST_ENTRIES:
        raise ValueError(
            f"y has {len(parts):,} dicts over {len(column):,} classes, and the limit is "
            f"{_MOST_ENTRIES:,} probabilities. Merge rare classes, or train on batches or a Corpus."
        )
    rows, sizes = np.zeros((len(parts), len(column))), list(map(len, dicts))
    rows[np.repeat(np.arange(len(parts)), sizes), [column[key] for key in keys]] = values
    for part in parts:
        labels[part] = None
    return _normalised(Block(np.array(parts), rows, list(column)), layout)


def _normalised(block: Block, layout: Layout) -> Block:
    totals = block.rows.sum(axis=1)
    is_sound = (np.abs(totals - 1) <= SUM_TOLERANCE) & (block.rows >= 0).all(axis=1)
    for i in np.flatnonzero(~is_sound):
        label = {name: p for name, p in zip(block.names, block.rows[i].tolist(), strict=True) if p}
        _refuse(label, layout.place(int(block.parts[i])))
    return block._replace(rows=block.rows / totals[:, None])


def _refuse(label: Mapping[Any, Any], place: str) -> None:
    """Raise what is wrong with this dict, if anything."""
    try:
        parse(label)
    except LabelError as error:
        raise ValueError(f"The label {show(label)} at {place} " + message_of(error)) from None
