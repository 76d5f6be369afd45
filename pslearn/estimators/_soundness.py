"""Checks that the parts of a loaded model fit each other, before a kernel indexes with them.

A checksum only shows that a file is as it was written, not that pslearn wrote it.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from pslearn import _schemes
from pslearn._model import Model
from pslearn.annotation import Codebook
from pslearn.structures import CompiledStructure

_RULES = ("argmax", "additive", "marginals", "projection")
_EXTRAS = {"SequenceTagger": ("scheme", "neighbours"), "MultiLabelClassifier": ("sparse_output",)}


def check_structure(structure: Any) -> None:
    _require(isinstance(structure, CompiledStructure), "structure")
    for field in fields(structure):
        value = getattr(structure, field.name)
        is_count = isinstance(value, int) and 0 <= value < 1 << 31
        _require(is_count or field.type not in (int, bool), field.name)
    _require(structure.n_states > 0, "n_states")


def check_estimator(estimator: Any) -> None:
    _require(isinstance(estimator.classes_, np.ndarray), "classes")
    _require(_is_positive(estimator.temperature_), "temperature")
    history = estimator.history_
    _require(isinstance(history, list) and all(isinstance(r, dict) for r in history), "history")
    if hasattr(estimator, "structure"):
        model = estimator._model
        _check_labels(model, model.encoder.n_states)
        _require(_is_finite(estimator.coef_, (model.encoder.structure.n_weights,)), "weights")
    else:
        model = vars(estimator)["_model"]
        _check_model(model)
        _require(set(_EXTRAS.get(type(estimator).__name__, ())) <= model.extras.keys(), "details")


def _check_model(model: Model) -> None:
    encoder, structure = model.encoder, model.structure
    # A multi-label structure's columns hold all of its labels; the decisions are those of one.
    _check_labels(model, getattr(structure, "n_decisions", structure.n_states))
    _require(encoder.n_dense + encoder.n_sparse == structure.n_features, "features")
    _require(_is_finite(model.weights, (structure.n_weights,)), "weights")
    _require(_is_positive(model.temperature), "temperature")
    _require(model.task_cost is not None, "costs")
    counts = model.counts
    _require(counts.dtype.kind == "i" and counts.shape == (model.codebook.n_codes,), "counts")
    _require(isinstance(model.extras, dict), "details")
    _require(model.extras.get("scheme") in (None, *_schemes.SCHEMES), "scheme")


def _check_labels(model: Any, n_states: Any) -> None:
    _require(isinstance(model.codebook, Codebook), "labels")
    n_classes, n_decisions = len(model.codebook.classes), len(model.decisions)
    _require(model.decisions.ndim == 1 and isinstance(n_states, int), "decisions")
    _require(0 < n_classes <= n_states <= n_decisions, "decisions")
    _require(model.rule in _RULES, "decision rule")
    if model.task_cost is not None:
        for cost in (model.task_cost, model.score_cost):
            _require(_is_finite(cost, (n_classes, n_decisions)), "costs")


def _is_finite(array: Any, shape: tuple[int, ...]) -> bool:
    if not (isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.shape == shape):
        return False
    return bool(np.isfinite([array.min(initial=0), array.max(initial=0)]).all())


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < np.inf


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"the stored {what} and the rest of the model do not fit together")
