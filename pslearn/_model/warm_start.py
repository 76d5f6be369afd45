"""Lay a fitted model's weights out for more classes and features."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pslearn._model.fitted import Model
from pslearn._predictors import CompiledPredictor
from pslearn.solvers import SGDState


def warm_weights(
    model: Model, predictor: CompiledPredictor, decisions: NDArray, matrix: NDArray | None = None
) -> NDArray[np.float32]:
    """The model's weights, or a ``matrix`` like them, laid out for more classes and features."""
    before, new = model.compiled, np.zeros(predictor.shape, np.float32)
    old_pairwise, old_rows = before.split(model.weights if matrix is None else matrix)
    pairwise, rows = predictor.split(new)
    states = _new_states(model, predictor, decisions)
    predictor.structure.copy_pairwise(old_pairwise, states, pairwise)
    k, n_linear = len(states), 1 + before.n_features
    columns = slice(k) if np.array_equal(states, np.arange(k)) else states
    rows[:n_linear, columns] = old_rows[:n_linear, :k]
    # A hidden layer's outputs follow the linear rows, which may have grown. So may its inputs.
    outputs = old_rows[n_linear : before.scorer.n_state_rows(before.n_features), :k]
    rows[1 + predictor.n_features :][: len(outputs), columns] = outputs
    inputs = before.scorer.inner_weights(old_rows)
    predictor.scorer.inner_weights(rows)[: len(inputs)] = inputs
    return new


def _new_states(model: Model, predictor: CompiledPredictor, decisions: NDArray) -> NDArray:
    """The column that each of the model's states now has."""
    n_old = model.structure.n_states
    place = {value: k for k, value in enumerate(decisions[: predictor.structure.n_states].tolist())}
    known = model.decisions[:n_old].tolist()
    if not set(known) <= place.keys():
        raise ValueError(
            "The fitted model has decisions that the present cost, reject_cost and loss do "
            "not, so training cannot go on from it. Call fit with warm_start=False."
        )
    if not predictor.structure.has_part_codes:
        return np.arange(n_old)  # the columns are labels, and new ones come after the old
    return np.array([place[value] for value in known])


def warm_sgd_state(
    model: Model, fresh: SGDState, predictor: CompiledPredictor, decisions: NDArray
) -> SGDState:
    """A copy of the model's state for more classes and features; ``fresh`` is at zero."""
    old = model.whole_sgd_state()
    iterate = None if old is None or old.update_sum is None else old.weights
    fresh.weights[:] = warm_weights(model, predictor, decisions, iterate)
    if old is None:
        return fresh
    update_sum = old.update_sum
    if update_sum is not None:
        update_sum = warm_weights(model, predictor, decisions, update_sum)
    # Pairwise rows move when a class arrives, and then start again with full steps.
    before, now = model.compiled.structure.n_pairwise_rows, predictor.structure.n_pairwise_rows
    rows, old_rows = fresh.accumulators, old.accumulators
    if model.structure.n_states == predictor.structure.n_states:
        rows[: min(before, now)] = old_rows[: min(before, now)]
    rows[now : now + len(old_rows) - before] = old_rows[before:]
    return replace(old, weights=fresh.weights, accumulators=rows, update_sum=update_sum)
