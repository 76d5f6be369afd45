"""What the parameters ``hidden`` and ``estimator`` mean, and what they do not go with."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from pslearn._common import is_a
from pslearn._model import Model
from pslearn._predictors import CompiledPredictor
from pslearn._scorers import Hidden, SklearnScorer
from pslearn._training import Problem, Settings, check_memory


def check_scorer(hidden: Any, estimator: Any, settings: Settings, old: Model | None) -> None:
    """Before any work. ``old`` is the model that training is to go on from."""
    if not (hidden is None or (is_a(Integral, hidden) and hidden >= 1)):
        raise ValueError(
            f"hidden must be None or the number of units in the one hidden layer, got {hidden!r}."
        )
    if hidden is not None and estimator is not None:
        raise ValueError("hidden and estimator each give the scores. Set one of them.")
    if (hidden is not None or estimator is not None) and settings.l1_ratio:
        raise ValueError(
            "l1_ratio selects the features of linear scores, so it does not go with hidden or "
            "estimator. Leave it at 0."
        )
    if hidden is not None:
        settings.check_scorer(Hidden.convex)
    if estimator is not None:
        _check_classifier(estimator)
    if old is None:
        return
    if estimator is not None or isinstance(old.predictor.scorer, SklearnScorer):
        raise ValueError(
            "A scikit-learn estimator is fitted anew each time, so training cannot go on from an "
            "earlier model. Call fit on all the data, with warm_start=False."
        )
    if (before := getattr(old.predictor.scorer, "n_units", None)) != hidden:
        raise ValueError(
            f"The fitted model has hidden={before}, so training cannot go on from it with "
            f"hidden={hidden}. Call fit with warm_start=False."
        )


def _check_classifier(estimator: Any) -> None:
    is_instance = not isinstance(estimator, type) and hasattr(estimator, "__sklearn_tags__")
    if not (is_instance and is_classifier(estimator)):
        raise ValueError(
            "estimator must be a scikit-learn classifier, such as RandomForestClassifier(), got "
            f"{estimator!r:.80}."
        )
    if not hasattr(estimator, "predict_proba"):
        raise ValueError(
            f"The estimator {type(estimator).__name__} gives no probabilities. Wrap it in "
            "sklearn.calibration.CalibratedClassifierCV."
        )


def with_hidden_layer(
    problem: Problem,
    n_units: int,
    old: Model | None,
    settings: Settings,
    seed: int,
    is_stream: bool,
) -> Problem:
    if old is None and not problem.n_examples:
        return problem  # which training refuses
    predictor = problem.predictor
    assert isinstance(predictor, CompiledPredictor)
    batches = (batch.data.rows for batch in problem.batches())
    if old is None:
        scorer = Hidden.for_features(int(n_units), batches, seed, is_stream)
    else:
        assert isinstance(old.predictor.scorer, Hidden)
        scorer = old.predictor.scorer.grown(batches, predictor.n_features)
    predictor = replace(predictor, scorer=scorer)
    sizes = predictor.n_weights, predictor.structure.n_states, predictor.n_features
    check_memory(*sizes, settings.first_choice, f", with hidden={n_units},")
    return Problem.on(predictor, problem.tables, problem.backend, problem.n_threads)


def sklearn_scorer(
    estimator: Any, encoder: Any, n_classes: int, settings: Settings
) -> SklearnScorer:
    """The scorer before its classifier is fitted."""
    scale, shift = np.asarray(encoder.scale, np.float64), np.asarray(encoder.shift, np.float64)
    return SklearnScorer(estimator, n_classes, scale, shift, settings.target.link != "projection")
