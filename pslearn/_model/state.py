"""A model's fields as they are stored, and the checks that they fit each other.

A checksum only shows that a file is as it was written, and kernels will index with these sizes.
"""

from typing import Any

import numpy as np

from pslearn._data import aligned_zeros
from pslearn._storage import WeightRows, require
from pslearn.structures import CompiledStructure, Given

_RULES = ("argmax", "additive", "marginals", "projection")


def stored_fields(model: Any) -> dict[str, Any]:
    """The weights go without their padding. A `Given` makes its structure anew."""
    structure = model.structure
    if isinstance(model.encoder, Given):
        return vars(model) | {"structure": None, "weights": model.encoder.from_batch(model.weights)}
    weights = model.weights.reshape(structure.shape)[: structure.n_state_rows, : structure.n_states]
    inner = structure.scorer.inner_weights(structure.split(model.weights)[1])
    return vars(model) | {"weights": weights} | ({"inner weights": inner} if inner.size else {})


def restored_fields(state: dict[str, Any]) -> dict[str, Any]:
    encoder, structure, stored = state["encoder"], state["structure"], state["weights"]
    if isinstance(encoder, Given):
        require(_is_finite(stored, (encoder.structure.n_weights,)), "the weights")
        _check_labels(state, encoder.n_states, hasattr(encoder.structure, "cost"))
        return state | {"structure": encoder.batch, "weights": encoder.to_batch(stored)}
    require(isinstance(structure, CompiledStructure), "the structure")
    require(encoder.n_dense + encoder.n_sparse == structure.n_features, "the features")
    scorer, n_classes = structure.scorer, len(state["codebook"].classes)
    require(scorer.fits(encoder.n_dense, encoder.n_sparse, n_classes), "the scorer")
    require(_is_finite(stored, (structure.n_state_rows, structure.n_states)), "the weights")
    # A multi-label structure's columns hold all of its labels; the decisions are those of one.
    _check_labels(state, getattr(structure, "n_decisions", structure.n_states), False)
    counts, descent = state["counts"], state.get("descent")
    require(counts.dtype.kind == "i" and counts.shape == (state["codebook"].n_codes,), "the counts")
    require((counts >= 0).all() and state["rule"] != "additive", "the counts or the rule")
    if descent is not None and descent.lag is not None:
        require(descent.weights.shape == descent.lag.shape == structure.shape, "the descent")
    if isinstance(stored, WeightRows) and stored.whole.shape == structure.shape:
        weights = stored.whole
    else:
        weights = aligned_zeros(structure.shape, np.float32)
        weights[: len(stored), : structure.n_states] = stored
    fields = state | {"weights": weights.ravel()}
    if (inner := scorer.inner_weights(structure.split(weights)[1])).size:
        require(_is_finite(fields["inner weights"], inner.shape), "the inner weights")
        inner[:] = fields.pop("inner weights")
    return fields


def _check_labels(state: dict[str, Any], n_states: int, own_costs: bool) -> None:
    classes, decisions = state["codebook"].classes.tolist(), state["decisions"]
    require(decisions.ndim == 1 and 0 < len(classes) <= n_states <= len(decisions), "the decisions")
    require(decisions[: len(classes)].tolist() == classes, "the decisions")
    require(state["rule"] in _RULES, "the decision rule")
    require(0 < state["temperature"] < np.inf, "the temperature")
    for cost in (state["task_cost"], state["score_cost"]):
        shape = len(classes), len(decisions)
        require(_is_finite(cost, shape) or (own_costs and cost is None), "the costs")


def _is_finite(array: Any, shape: tuple[int, ...]) -> bool:
    if not (isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.shape == shape):
        return False
    if isinstance(array, WeightRows):
        array = array.whole  # whose rows need not be looked at one by one
    return bool(np.isfinite([array.min(initial=0), array.max(initial=0)]).all())
