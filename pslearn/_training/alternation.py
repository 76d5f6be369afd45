"""Train a scikit-learn classifier as the scorer, though it takes no gradient.

The classifier is fitted to each labelled part's probabilities of being of each class, and those
are inferred anew from its scores, the part's label and the pairwise weights. A classifier is far
too sure of the parts that it was fitted to, so all that follows from its scores uses cross-fitted
ones: each fold of the parts is scored by a copy that never saw it. This is a heuristic.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from pslearn._data import Packed, Rows
from pslearn._predictors import CompiledPredictor
from pslearn._scorers import GAIN, Reweighted, SklearnScorer
from pslearn._training.fitting import Trained, check_problem, fit
from pslearn._training.folds import Folds
from pslearn._training.in_memory import InMemory
from pslearn._training.options import Options
from pslearn._training.problem import Problem
from pslearn._training.relabelling import HelperTrainer
from pslearn._training.settings import Settings
from pslearn.annotation import LabelRows, Relabeller, Targets
from pslearn.solvers import Monitor

# Cross-fitted scores that only set the gain and the pairwise weights can do with fewer folds than
# those that correct labels, which gain from classifiers that have seen more.
_PLAIN_FOLDS, _CORRECTING_FOLDS = 3, 5
_MOST_ROUNDS = 3  # of cross-fitting; further ones gained nothing on wrong or candidate labels
_SETTLED = 0.01  # the share of the labels' mass that may still move when the rounds stop
_LEAST_SHARE = 0.3  # of a part's largest probability, for another class to be a target too
_LEAST_GAIN = 0.1  # below it the cross-fitted scores said nothing, as on a handful of examples


def fit_with_classifier(
    template: SklearnScorer,
    problem: Problem,
    options: Options,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
    validation: Problem | None,
) -> Trained:
    """As `fit`. The trained predictor has the fitted classifier as its scorer."""
    check_problem(problem, settings)
    if (whole := problem.backend.whole()) is None:
        raise ValueError(
            "A scikit-learn estimator needs all the data in memory, and not in a Corpus or on a "
            "cluster. Pass lists, or use hidden= in its place."
        )
    data, examples = whole
    parts, relabeller = data.parts(examples), options.relabellers[0]
    weights = np.repeat(data.weights_of(examples), data.lengths[examples])
    teacher = _Teacher(template, data.rows, parts, weights, int(rng.integers(2**31)))
    if settings.tunes_alpha:
        settings = replace(settings, alpha=cast(float, Reweighted.strength) / problem.n_examples)

    given = _as_given(problem, data, relabeller)
    targets = _thinned(np.vstack([0 * given.rows.likelihood[:1], given.rows.likelihood]))
    targets = targets[given.codes[parts]]
    is_plain = relabeller is None and np.isin(targets, (0, 1)).all()
    n_folds = _PLAIN_FOLDS if is_plain else _CORRECTING_FOLDS
    folds = Folds.of(data, given.codes > 0, n_folds, rng, cuts=False).of_part[parts]
    probabilities = teacher.cross_fitted(targets, np.maximum(folds, 0), monitor)
    for _ in range(0 if is_plain else _MOST_ROUNDS - 1):
        scores = replace(template, logarithmic=True).scores_of(probabilities)
        inferred = _inferred(_on_scores(problem, scores), relabeller, monitor, rng)[parts]
        inferred[~targets.any(axis=1)] = 0
        if monitor.expired or np.abs(inferred - targets).sum() / 2 < _SETTLED * targets.sum():
            break
        targets = inferred
        probabilities = teacher.cross_fitted(targets, np.maximum(folds, 0), monitor)

    has_scores = not monitor.expired
    scorer = teacher.fitted(targets, np.arange(len(parts)))
    if validation is not None:
        held, kept = next(validation.batches())
        validation = _on_scores(validation, scorer.given_scores(held, held.parts(kept)))
    inner = _on_scores(problem, template.scores_of(probabilities))
    options = replace(options, predictors={"": inner.predictor})
    trained = fit(inner, options, settings, monitor, rng, validation=validation)
    predictor = cast(CompiledPredictor, trained.problem.predictor)
    rows = predictor.split(trained.weights)[1]
    if not has_scores:
        trained.weights[:] = 0
    elif 1 + rows[GAIN, 0] < _LEAST_GAIN:
        rows[:, : template.n_classes] = 0
    predictor = replace(predictor, n_features=len(template.scale), scorer=scorer)
    return replace(trained, predictor=predictor, sgd_state=None)


@dataclass(frozen=True, eq=False)
class _Teacher:
    """Fits clones to ``targets``: each part's probabilities, or zeros for no label."""

    template: SklearnScorer
    rows: Rows
    parts: NDArray[np.int64]
    weights: NDArray[np.float64]  # of each part
    seed: int

    def cross_fitted(
        self, targets: NDArray, folds: NDArray[np.intp], monitor: Monitor
    ) -> NDArray[np.float32]:
        probabilities = np.zeros(targets.shape, np.float32)
        for fold in np.unique(folds):
            if monitor.expired:
                break
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the last fit gives those that matter
                scorer = self.fitted(targets, np.flatnonzero(folds != fold))
            probabilities[folds == fold] = scorer.probabilities(
                self.rows, self.parts[folds == fold]
            )
        return probabilities

    def fitted(self, targets: NDArray, chosen: NDArray[np.int64]) -> SklearnScorer:
        """A part that may be of several classes is given once for each, with its probability as its
        weight. A classifier that takes no weights gets the likeliest."""
        classifier, targets = self._fresh(), targets[chosen]
        if keyword := _weight_keyword(classifier):
            at, classes = np.nonzero(targets)
            weights = targets[at, classes] * self.weights[chosen[at]]
        else:
            at = np.flatnonzero(targets.any(axis=1))
            tie_breaks = np.random.default_rng(self.seed).uniform(1, 1.001, targets[at].shape)
            classes, weights = (targets[at] * tie_breaks).argmax(axis=1), self.weights[chosen[at]]
        options = {} if np.allclose(weights, 1) else {keyword: weights}
        if options and not keyword:
            name = type(classifier).__name__
            raise ValueError(f"The estimator {name} takes no sample_weight. Leave it out of fit.")
        if len(np.unique(classes)) < 2:  # which most classifiers refuse
            known = classes[:1] if len(classes) else np.arange(self.template.n_classes)
            X = np.zeros((len(known), len(self.template.scale)))
            return replace(self.template, classifier=DummyClassifier().fit(X, known))
        X = self.template.matrix(self.rows, self.parts[chosen[at]])
        classifier.fit(X, classes, **options)
        return replace(self.template, classifier=classifier)

    def _fresh(self) -> Any:
        classifier = clone(self.template.classifier)
        unseeded = {
            name: self.seed
            for name, value in classifier.get_params().items()
            if name.split("__")[-1] == "random_state" and value is None
        }
        return classifier.set_params(**unseeded)


def _weight_keyword(classifier: Any) -> str:
    """The name under which ``fit`` takes weights, or ""."""
    if isinstance(classifier, Pipeline):
        name, last = classifier.steps[-1]
        return f"{name}__{inner}" if (inner := _weight_keyword(last)) else ""
    return "sample_weight" if has_fit_parameter(classifier, "sample_weight") else ""


def _as_given(problem: Problem, data: Packed, relabeller: Relabeller | None) -> Targets:
    if relabeller is not None:
        return relabeller.targets(data)
    tables = problem.tables_of(data)
    return Targets(data.codes, LabelRows(tables.virtual[1:], np.exp(tables.evidence[1:])))


def _inferred(
    problem: Problem, relabeller: Relabeller | None, monitor: Monitor, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Each part's probabilities given the scores and all labels of its example."""
    data = next(problem.batches()).data
    trainer = HelperTrainer(problem.predictor, len(problem.tables.task_cost), monitor, rng)
    targets = _as_given(
        problem, data, relabeller and relabeller.prefit(data, trainer).fit(data, trainer)
    )
    return _thinned(trainer.fit(data, targets).predict_proba(data, targets))


def _thinned(probabilities: NDArray) -> NDArray[np.float32]:
    """Without the unlikely classes, each of which would cost the classifier a row."""
    kept = np.where(
        probabilities >= _LEAST_SHARE * probabilities.max(axis=1, keepdims=True), probabilities, 0
    )
    return (kept / np.maximum(kept.sum(axis=1, keepdims=True), 1e-30)).astype(np.float32)


def _on_scores(problem: Problem, scores: NDArray[np.float32]) -> Problem:
    """The same labels, with these scores of its examples' parts in place of the features."""
    data, examples = next(problem.batches())
    dense = np.zeros((len(data.rows), scores.shape[1]), np.float32)
    dense[data.parts(examples)] = scores
    predictor = cast(CompiledPredictor, problem.predictor)
    predictor = replace(predictor, n_features=scores.shape[1], scorer=Reweighted())
    backend = InMemory(replace(data, rows=Rows.from_dense(dense)), examples)
    return Problem.on(predictor, problem.tables, backend, problem.n_threads)
