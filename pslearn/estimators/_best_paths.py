"""The several best paths of each sequence, with their probabilities."""

from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pslearn._core import nbest, passes
from pslearn._core.chain import ChainOracle
from pslearn._core.oracle import Oracle
from pslearn._data import Examples, Packed
from pslearn._model import Model, Query

Paths = list[tuple[list[Any], float]]


def best_paths(model: Model, query: Query, n: int) -> list[Paths]:
    """Up to ``n`` pairs (labels, probability) for each sequence, by an exact search."""
    data, tau = query.data, model.temperature

    def paths(oracle: Oracle, chunk: Examples, unary: NDArray) -> list[Paths]:
        assert query.pairwise is not None
        arguments = cast(ChainOracle, oracle), data.batch, chunk, unary, query.pairwise
        labels, scores = nbest.nbest(*arguments, n)
        totals = passes.marginalize(*arguments, tau, np.empty_like(unary))
        shares = np.exp(np.minimum(scores - totals[:, None], 0) / tau).tolist()
        ends = np.cumsum(data.lengths[chunk]).tolist()
        return [
            [
                (model.values(labels[k, start:stop][_as_given(data, chunk[i])]), shares[i][k])
                for k in range(np.isfinite(scores[i]).sum())
            ]
            for i, (start, stop) in enumerate(pairwise([0, *ends]))
        ]

    found = model.compiled.with_structure(model.structure.without_beam()).map_scores(
        paths, data, model.weights, table=model.pin_table(query), n_threads=query.n_threads
    )
    return [sequence for chunk in found for sequence in chunk]


def _as_given(data: Packed, example: int) -> NDArray[np.intp] | slice:
    own = slice(*data.offsets[example : example + 2])
    return slice(None) if data.order is None else np.argsort(data.order[own])
