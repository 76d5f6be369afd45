"""Making a fitted model small by dropping its weakest weights."""

from dataclasses import replace
from numbers import Real

import numpy as np

from pslearn._data import aligned_zeros
from pslearn._model.fitted import Model


def pruned(model: Model, tolerance: float) -> Model:
    """Zero the smallest sparse weights that together hold `tolerance` of their sum of squares."""
    if not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
        raise ValueError(f"tolerance is a share from 0 to below 1, such as 1e-3, not {tolerance!r}")
    encoder, predictor = model.encoder, model.compiled
    if not predictor.scorer.linear:
        raise ValueError(
            "Only linear scores can be pruned, and not those of hidden= or estimator=."
        )
    matrix = model.weights.reshape(predictor.shape)
    first = len(matrix) - encoder.n_sparse
    sparse = matrix[first:]
    sizes = np.sort(np.abs(sparse[sparse != 0]))
    if not len(sizes):
        return model
    squares = np.cumsum(np.square(sizes), dtype=np.float64)
    least = sizes[np.searchsorted(squares, tolerance * squares[-1], side="right")]
    strong = np.abs(sparse) >= least
    rows = np.arange(len(sparse))
    # Only names are dropped: a column of the user's matrix or of a hash table keeps its place.
    if getattr(encoder, "kind", "matrix") != "matrix" and not encoder.hash_size:
        rows = np.flatnonzero(strong.any(axis=1))
        encoder = encoder.subset(rows)
        predictor = replace(predictor, n_features=encoder.n_dense + len(rows))
    weights = aligned_zeros(predictor.shape, np.float32)
    weights[:first] = matrix[:first]
    np.copyto(weights[first:], sparse[rows], where=strong[rows])
    return replace(
        model, encoder=encoder, predictor=predictor, weights=weights.ravel(), sgd_state=None
    )
