"""Carry a fitted model's weights over to more classes and features."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pslearn._model.fitted import Model
from pslearn.solvers import Descent
from pslearn.structures import CompiledStructure


def carried(
    model: Model, structure: CompiledStructure, decisions: NDArray, matrix: NDArray | None = None
) -> NDArray[np.float32]:
    """The model's weights, or a ``matrix`` like them, laid out for more classes and features."""
    old = model.weights.reshape(model.structure.shape) if matrix is None else matrix
    place = {value: k for k, value in enumerate(decisions[: structure.n_states].tolist())}
    known = model.decisions[: model.structure.n_states].tolist()
    if not set(known) <= place.keys():
        raise ValueError(
            "The fitted model has decisions that the present cost, reject_cost and loss do "
            "not, so training cannot go on from it. Call fit with warm_start=False."
        )
    new = np.zeros(structure.shape, np.float32)
    states = np.array([place[value] for value in known])
    before, now = model.structure.n_pairwise_rows, structure.n_pairwise_rows
    n_linear = before + 1 + model.structure.n_features
    structure.carry(old[:n_linear], before, states, new)
    # A hidden layer's outputs follow the linear rows, which may have grown. So may its inputs.
    if len(outputs := old[n_linear : model.structure.n_state_rows]):
        spare = np.zeros((now + len(outputs), structure.stride), np.float32)
        structure.carry(np.vstack([old[:before], outputs]), before, states, spare)
        new[structure.n_state_rows - len(outputs) : structure.n_state_rows] = spare[now:]
        inputs = model.structure.scorer.inner_weights(old[before:])
        structure.scorer.inner_weights(new[now:])[: len(inputs)] = inputs
    return new


def carried_descent(
    model: Model, fresh: Descent, structure: CompiledStructure, decisions: NDArray
) -> Descent:
    """A copy of the model's descent for more classes and features; ``fresh`` is at zero."""
    old = model.descent
    iterate = None if old is None or old.lag is None else old.weights
    fresh.weights[:] = carried(model, structure, decisions, iterate)
    if old is None:
        return fresh
    lag = None if old.lag is None else carried(model, structure, decisions, old.lag)
    # Pairwise rows move when a class arrives, and then start again with full steps.
    before, now = model.structure.n_pairwise_rows, structure.n_pairwise_rows
    if model.structure.n_states == structure.n_states:
        fresh.rows[: min(before, now)] = old.rows[: min(before, now)]
    fresh.rows[now : now + len(old.rows) - before] = old.rows[before:]
    return replace(old, weights=fresh.weights, rows=fresh.rows, lag=lag)
