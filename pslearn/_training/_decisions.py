"""From weights to class probabilities."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed, padded
from pslearn.structures._compiled import CompiledStructure


def class_marginals(
    structure: CompiledStructure,
    data: Packed,
    w: NDArray,
    n_classes: int,
    temperature: float,
    examples: Examples | None = None,
    *,
    table: NDArray | None = None,
    pairwise: NDArray | None = None,
    n_threads: int = 1,
) -> NDArray:
    """(parts, n_classes) marginals, with the decisions that are not labels ruled out."""
    if structure.n_states > n_classes:
        if table is None:
            data = replace(data, codes=np.zeros(data.offsets[-1], np.int32))
            table = padded(np.zeros((1, structure.n_states)), w.dtype)
        table = table.copy()
        table[:, n_classes:] = -np.inf
    marginals = structure.posterior(
        data,
        w,
        examples,
        temperature=temperature,
        table=table,
        pairwise=pairwise,
        n_threads=n_threads,
    )
    return marginals[:, :n_classes]


def onto_simplex(scores: NDArray) -> NDArray[np.float64]:
    """The nearest probability vector to each row. A score of -inf gets probability 0."""
    ranked = -np.sort(-scores.astype(np.float64), axis=1)
    levels = (np.cumsum(ranked, axis=1) - 1) / np.arange(1, scores.shape[1] + 1)
    return np.maximum(scores - levels.max(axis=1, keepdims=True), 0)
