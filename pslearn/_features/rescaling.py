"""Settle the scaling of a stream anew, once all of it has been seen.

A stream is scaled by its first batch, which may say nothing of a feature that appears later.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Rows
from pslearn._features.scaling import Scaling, fit_dense, fit_entries

_SAMPLED_ROWS = 1 << 15  # over all pieces
_LARGEST_ENTRIES = 64  # of each piece, since a sample would miss an outlier
_FEWEST_VALUES = 32  # of a sparse feature; fewer say no more than the first batch did
_TOLERATED = 2.0  # factor between two scales, and distance between two centres


def revised(old: Scaling, pieces: Iterable[Rows], n_pieces: int, is_dense: bool) -> Scaling | None:
    """A scaling for the dense or the sparse columns of these rows; None if ``old`` will do."""
    samples = [_sample(rows, _SAMPLED_ROWS // n_pieces + 1, is_dense) for rows in pieces]
    if is_dense:
        values = np.concatenate([rows.dense for rows in samples])
        columns = np.arange(values.shape[1])
        new = fit_dense(old.restored(values, columns))
    else:
        indices = np.concatenate([rows.indices for rows in samples])
        values = old.restored(np.concatenate([_values(rows) for rows in samples]), indices)
        # A centred feature has an entry in every row, and stays as it is.
        usable = (values != 0) & (old.at(indices)[1] == 0)
        indices, values = indices[usable], values[usable]
        columns = np.flatnonzero(np.bincount(indices) >= _FEWEST_VALUES)
        new = fit_entries(indices, values, sum(map(len, samples)), centre=False)
    (scale, shift), (old_scale, old_shift) = new.at(columns), old.at(columns)
    changed = (scale > _TOLERATED * old_scale) | (old_scale > _TOLERATED * scale)
    changed |= np.abs(shift - old_shift) * scale > _TOLERATED
    changed |= np.isfinite(new.tails_at(columns)[1]) != np.isfinite(old.tails_at(columns)[1])
    return old.updated(new, columns[changed]) if changed.any() else None


def converted(rows: Rows, old: Scaling, new: Scaling, is_dense: bool) -> Rows:
    columns = np.arange(rows.n_dense) if is_dense else rows.indices
    raw = old.restored(rows.dense if is_dense else _values(rows), columns)
    values = new.applied(raw, columns).astype(np.float32)
    return replace(rows, dense=values) if is_dense else replace(rows, values=values)


def _values(rows: Rows) -> NDArray[np.float32]:
    return np.ones(len(rows.indices), np.float32) if rows.values is None else rows.values


def _sample(rows: Rows, size: int, is_dense: bool) -> Rows:
    picked = [np.arange(0, len(rows), max(len(rows) // size, 1))]
    if is_dense and len(rows):
        picked += [rows.dense.argmax(axis=0), rows.dense.argmin(axis=0)]
    elif rows.values is not None and len(rows.values) > _LARGEST_ENTRIES:
        largest = np.argpartition(np.abs(rows.values), -_LARGEST_ENTRIES)[-_LARGEST_ENTRIES:]
        picked.append(np.searchsorted(rows.indptr, largest, side="right") - 1)
    return rows.take(np.unique(np.concatenate(picked)))
