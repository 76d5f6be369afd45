"""The weights that CRFsuite would give a model, and the likelihood as a function of them alone.

CRFsuite has no bias and no scores for a sequence's ends. It has a weight for an attribute and a
label, or for two labels, only if they occur together. Where a label is partial, every label that it
allows counts as occurring.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pslearn._data import Packed, Rows, Tables, aligned_zeros
from pslearn._losses import loss_named
from pslearn._predictors import CompiledPredictor
from pslearn._training import Problem
from pslearn.crfsuite._options import TrainerOptions

_CURVATURE = 0.1  # of the likelihood in one label's score: about p (1 - p) early in training


class FreeRisk:
    """The summed loss of the examples. A `Risk` whose weights are those at ``free``."""

    smooth = True

    def __init__(
        self,
        chain: CompiledPredictor,
        data: Packed,
        tables: Tables,
        free: NDArray[np.int64],
        c2: float,
    ) -> None:
        problem = Problem.of(chain, data, tables)
        self._risk = problem.risk(loss_named("likelihood", "softmax").formula(tables))
        self._free, self._n_examples = free, problem.n_examples
        self._all = aligned_zeros((chain.n_weights,), np.float64)
        self._steps = _step_sizes(data, chain.structure.n_states, c2)[
            free // chain.structure.stride
        ]
        self.n_weights, self.convex = len(free), self._risk.convex
        self.last_gradient = np.zeros(len(free))

    def spread(self, w: NDArray) -> NDArray[np.float64]:
        """All the chain's weights, until the next call."""
        self._all[self._free] = w
        return self._all

    def value_and_grad(self, w: NDArray) -> tuple[float, NDArray[np.float64]]:
        value, gradient = self._risk.value_and_grad(self.spread(w))
        self.last_gradient = gradient[self._free] * self._n_examples
        return value * self._n_examples, self.last_gradient.copy()

    def precondition(self, vector: NDArray) -> NDArray:
        return (vector * self._steps).astype(vector.dtype, copy=False)


def free_weights(
    data: Packed,
    zeros: Rows | None,
    allowed: NDArray[np.bool_],
    stride: int,
    options: TrainerOptions,
) -> NDArray[np.int64]:
    """Their places among the chain's weights.

    ``allowed`` has a row of classes for each code. ``zeros`` holds the attributes that items name
    with a value of 0, which CRFsuite counts as occurring.
    """
    n_classes, n_attributes = allowed.shape[1], data.rows.n_sparse
    labels = sparse.csr_array(allowed.astype(np.float64))[data.codes]
    states = np.zeros((n_attributes, n_classes), bool)
    if options.all_possible_states and not options.min_freq:
        states[:] = True
    else:
        totals = (abs(_matrix(data.rows)).T @ labels).tocoo()
        states[totals.row, totals.col] = totals.data >= options.min_freq
        if zeros is not None and not options.min_freq:
            states[(_matrix(zeros).T @ labels).nonzero()] = True

    later = np.delete(np.arange(len(data.rows) + 1), data.offsets)
    pairs = (labels[later - 1].T @ labels[later]).toarray()
    transitions = (pairs >= options.min_freq) & ((pairs > 0) | options.all_possible_transitions)

    rows, columns = np.nonzero(np.vstack([transitions, np.zeros((3, n_classes), bool), states]))
    return rows * stride + columns


def zero_valued(item: Any) -> list[str]:
    """The names that an item gives the value 0 or False."""
    names = []
    if isinstance(item, Mapping):
        for name, value in item.items():
            if type(value) is str:
                continue
            if isinstance(value, dict):
                names += [f"{name}:{inner}" for inner in zero_valued(value)]
            elif np.isscalar(value) and value == 0:
                names.append(name)
    return names


def _matrix(rows: Rows) -> Any:
    values = np.ones(len(rows.indices), np.float32) if rows.values is None else rows.values
    shape = len(rows), rows.n_sparse
    return sparse.csr_array((values, rows.indices, rows.indptr), shape, copy=True)


def _step_sizes(data: Packed, n_classes: int, c2: float) -> NDArray[np.float64]:
    """A preconditioner for each row of weights. It changes the way to the optimum, not its place.

    A feature's unit is divided out in full. Its frequency counts only by its root, since frequent
    features overlap, and where they cancel the penalty alone curves the objective.
    """
    rows = data.rows
    counts = np.bincount(rows.indices, minlength=rows.n_sparse)
    squares = counts
    if rows.values is not None:
        squares = np.bincount(rows.indices, np.square(rows.values, dtype=float), rows.n_sparse)
    units = np.maximum(squares / np.maximum(counts, 1), 1)
    squares = np.concatenate([np.full(n_classes + 3, len(rows) / n_classes), squares])
    units = np.concatenate([np.ones(n_classes + 3), units])
    return (units * (2 * c2 + _CURVATURE * np.maximum(squares, 1))) ** -0.5
