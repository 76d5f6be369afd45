"""What the parameters ``hidden`` and ``estimator`` mean, and what they do not go with."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from pslearn._common import is_a
from pslearn._data import Rows
from pslearn._features import FeatureEncoder
from pslearn._model import Model
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._scorers import Hidden, SklearnScorer
from pslearn._training import Problem, Settings, check_memory

_AUTO_UNITS = 64


def check_scorer(hidden: Any, estimator: Any, settings: Settings, old: Model | None) -> None:
    """Before any work. ``old`` is the model that training is to go on from."""
    if not (
        hidden is None
        or (isinstance(hidden, str) and hidden == "auto")
        or (is_a(Integral, hidden) and hidden >= 1)
    ):
        raise ValueError(
            f"hidden must be None, 'auto' or the number of hidden units, got {hidden!r}."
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
    if (before := getattr(old.predictor.scorer, "n_units", None)) != hidden != "auto":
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


def scorer_options(
    problem: Problem,
    hidden: int | str | None,
    old: Model | None,
    settings: Settings,
    rng: np.random.Generator,
    is_stream: bool,
    unlabelled: Sequence[Rows] = (),  # further rows by which to scale the inputs of a new layer
) -> dict[str, Predictor]:
    """The predictors to choose from. With no trials to come, "auto" changes nothing."""
    predictor = problem.predictor
    assert isinstance(predictor, CompiledPredictor)
    options: dict[str, Predictor] = {"linear scores": predictor}
    batches, before = (batch.data.rows for batch in problem.batches()), old and old.predictor.scorer
    if isinstance(before, Hidden):
        options, scorer = {}, before.grown(batches, predictor.n_features)
    elif (
        hidden is None
        or old is not None
        or not problem.n_examples
        or (hidden == "auto" and is_stream)
    ):
        return options
    else:
        options, n_units = (options, _AUTO_UNITS) if hidden == "auto" else ({}, int(hidden))
        scorer = Hidden.for_features(
            n_units, chain(batches, unlabelled), int(rng.integers(2**31)), is_stream
        )
    predictor = replace(predictor, scorer=scorer)
    sizes = predictor.n_weights, predictor.structure.n_states, predictor.n_features
    check_memory(*sizes, settings.first_choice, f", with hidden={scorer.n_units},")
    return options | {f"a hidden layer of {scorer.n_units} units": predictor}


def sklearn_scorer(
    estimator: Any, encoder: FeatureEncoder, n_classes: int, settings: Settings
) -> SklearnScorer:
    """The scorer before its classifier is fitted."""
    scale, shift = np.asarray(encoder.scale, np.float64), np.asarray(encoder.shift, np.float64)
    return SklearnScorer(estimator, n_classes, scale, shift, settings.target.link != "projection")
