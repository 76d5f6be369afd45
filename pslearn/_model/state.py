"""A model's fields as they are stored, and the checks that they fit each other.

A checksum only shows that a file is as it was written, and kernels will index with these sizes.
"""

from typing import Any

import numpy as np

from pslearn._data import aligned_zeros
from pslearn._predictors import CompiledPredictor, UserStructure
from pslearn._storage import WeightRows, require

_RULES = ("argmax", "additive", "marginals", "projection")


def stored_fields(model: Any) -> dict[str, Any]:
    """The weights go without their padding. A `UserStructure` makes its predictor anew."""
    predictor, structure = model.predictor, model.structure
    fields = vars(model) | {"extras": model.extras.stored(), "sgd_state": model.whole_sgd_state()}
    if isinstance(model.encoder, UserStructure):
        return fields | {"predictor": None, "weights": model.encoder.from_predictor(model.weights)}
    weights = model.weights.reshape(predictor.shape)[: predictor.n_state_rows, : structure.n_states]
    inner = predictor.scorer.inner_weights(predictor.split(model.weights)[1])
    return fields | {"weights": weights} | ({"inner weights": inner} if inner.size else {})


def restored_fields(state: dict[str, Any]) -> dict[str, Any]:
    encoder, predictor, stored = state["encoder"], state["predictor"], state["weights"]
    if isinstance(encoder, UserStructure):
        require(_is_finite(stored, (encoder.structure.n_weights,)), "the weights")
        _check_labels(state, encoder.n_states, hasattr(encoder.structure, "cost"))
        return state | {"predictor": encoder.predictor, "weights": encoder.to_predictor(stored)}
    require(isinstance(predictor, CompiledPredictor), "the structure")
    structure = predictor.structure
    require(encoder.n_dense + encoder.n_sparse == predictor.n_features, "the features")
    scorer, n_classes = predictor.scorer, len(state["codebook"].classes)
    require(scorer.fits(encoder.n_dense, encoder.n_sparse, n_classes), "the scorer")
    require(_is_finite(stored, (predictor.n_state_rows, structure.n_states)), "the weights")
    # A multi-label structure's columns hold all of its labels; the decisions are those of one.
    _check_labels(state, getattr(structure, "n_decisions", structure.n_states), False)
    counts, sgd_state = state["counts"], state.get("sgd_state")
    require(counts.dtype.kind == "i" and counts.shape == (state["codebook"].n_codes,), "the counts")
    require((counts >= 0).all() and state["rule"] != "additive", "the counts or the rule")
    if sgd_state is not None and sgd_state.update_sum is not None:
        require(
            sgd_state.weights.shape == sgd_state.update_sum.shape == predictor.shape,
            "the state of SGD",
        )
    if isinstance(stored, WeightRows) and stored.whole.shape == predictor.shape:
        weights = stored.whole
    else:
        weights = aligned_zeros(predictor.shape, np.float32)
        weights[: len(stored), : structure.n_states] = stored
    fields = state | {"weights": weights.ravel()}
    if (inner := scorer.inner_weights(predictor.split(weights)[1])).size:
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
