"""Refuse features that a built-in structure, which takes them as they are, cannot learn from."""

import numpy as np

from pslearn._data import Rows

_WIDEST_RATIO, _LARGEST_VALUE = 100, 1000


def refuse_badly_scaled(rows: Rows) -> None:
    """A column's size is the root mean square of its non-zero values; the bias has the size 1."""
    values = np.ones(len(rows.indices)) if rows.values is None else rows.values.astype(np.float64)
    squares = np.append(
        np.einsum("ij,ij->j", rows.dense, rows.dense, dtype=np.float64),
        np.bincount(rows.indices, values**2, rows.n_sparse),
    )
    counts = np.append(
        np.count_nonzero(rows.dense, axis=0), np.bincount(rows.indices, values != 0, rows.n_sparse)
    )
    if not len(sizes := np.sqrt(squares[counts > 0] / counts[counts > 0])):
        return
    peak = max(np.abs(own).max(initial=0) for own in (rows.dense, values))
    # A few tiny columns among many only go unused.
    small, large = min(np.quantile(sizes, 0.1, method="lower"), 1), max(sizes.max(), 1)
    if peak > _LARGEST_VALUE or large > _WIDEST_RATIO * small:
        raise ValueError(
            f"The features have sizes from {sizes.min():.3g} to {sizes.max():.3g}, and the largest "
            f"value is {peak:.3g}. StructuredModel takes them as they are, and needs them of order "
            "1. Standardise them and clip outliers; or use SequenceTagger, GridSegmenter or "
            "GraphLabeler, which do so. To train on them as they are, give alpha a number."
        )
