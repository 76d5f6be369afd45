"""What the estimators that encode X as feature rows add to the engine."""

from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import NDArray

from pslearn._model import Model, pruned
from pslearn._predictors import Predictor
from pslearn._scorers import SklearnScorer
from pslearn._training import (
    Options,
    Problem,
    Settings,
    Trained,
    fit_batch,
    fit_with_classifier,
    relabelled,
)
from pslearn.annotation import Relabeller
from pslearn.estimators._base import Estimator, FitInput, Prepared, TrainArguments
from pslearn.estimators._batch_step import ModelSoFar, stepped
from pslearn.estimators._scorer_choice import check_scorer, scorer_options, sklearn_scorer
from pslearn.solvers import Monitor, SGDState


class FeatureEstimator(Estimator):
    """Weights by feature, other scorers, pruning, and learning from a stream."""

    hidden: int | str | None

    @property
    def coef_(self) -> NDArray[np.float64]:
        """The (n_classes, n_features) weights in the units of X, and a row per other decision."""
        return self._fitted().linear_weights()[0]

    @property
    def intercept_(self) -> NDArray[np.float64]:
        """The constant score of each row of ``coef_``."""
        return self._fitted().linear_weights()[1]

    @property
    def estimator_(self) -> Any:
        """The fitted copy of ``estimator``. Its classes are places in ``classes_``."""
        scorer = self._fitted().predictor.scorer
        if not isinstance(scorer, SklearnScorer):
            raise AttributeError("estimator_ is set only by a fit with estimator=")
        return scorer.classifier

    def prune(self, tolerance: float = 5e-3) -> Self:
        """Drop the weakest weights of sparse features, so that ``save`` writes a small file.

        The weights that go hold at most ``tolerance`` of the sum of squares of them all. Named
        features that lose every weight are forgotten. Dense features are left as they are.
        """
        self._model = pruned(self._fitted(), tolerance)
        return self

    @property
    def _classifier(self) -> Any:
        """The parameter ``estimator``, which not every subclass has."""
        return getattr(self, "estimator", None)

    def _check_scorer(self, settings: Settings, old: Model | None) -> None:
        check_scorer(self.hidden, self._classifier, settings, old)

    def _predictors(
        self,
        prepared: Prepared,
        settings: Settings,
        old: Model | None,
        rng: np.random.Generator,
        is_stream: bool = False,
    ) -> dict[str, Predictor]:
        return scorer_options(prepared.problem, self.hidden, old, settings, rng, is_stream)

    def _train(
        self,
        prepared: Prepared,
        options: Options,
        settings: Settings,
        monitor: Monitor,
        rng: np.random.Generator,
        **arguments: Unpack[TrainArguments],
    ) -> Trained:
        if self._classifier is None:
            return super()._train(prepared, options, settings, monitor, rng, **arguments)
        if arguments["checkpoint"] is not None or arguments["spread"] is not None:
            raise ValueError(
                "A scikit-learn estimator needs all the data in memory, and cannot resume from a "
                "checkpoint or run on a cluster. Use hidden= in its place."
            )
        n_classes = len(prepared.codebook.classes)
        template = sklearn_scorer(self._classifier, prepared.encoder, n_classes, settings)
        return fit_with_classifier(
            template, prepared.problem, options, settings, monitor, rng, arguments["validation"]
        )

    def _stream_relabeller(self, options: Options, old: Model | None) -> Relabeller | None:
        """The one for a batch of a stream, which has no trials."""
        return options.relabellers[0]

    def _partial_fit(self, given: FitInput) -> Self:
        settings, monitor, rng = self._settings(), self._monitor(), self._rng()
        if not settings.first_choice.stochastic:
            raise ValueError(
                f"partial_fit takes stochastic steps, so solver must be 'auto' or 'sgd', not "
                f"{settings.solver!r}. With a batch solver, use warm_start=True and fit."
            )
        old = getattr(self, "_model", None)
        if old is None and self._codebook(None, None).stand_in() is not None:
            raise ValueError(
                f"{self.annotation!r} learns from a whole data set, which partial_fit does not "
                "see. Call fit first, or give the channel a number in place of 'auto'."
            )
        self._check_scorer(settings, old)
        if self._classifier is not None:
            raise ValueError(
                "A scikit-learn estimator needs all the data at once. Call fit, or use hidden= in "
                "its place."
            )
        prepared = self._prepare(replace(given, is_stream=True), settings, old)
        predictors = self._predictors(prepared, settings, old, rng, is_stream=True)
        problem = prepared.problem.under(next(iter(predictors.values())))
        options = self._options(prepared, predictors, None)
        if relabeller := self._stream_relabeller(options, old):
            if old is not None:
                relabeller = relabeller.continued(ModelSoFar(old, relabeller.unique.classes))
            problem = relabelled(problem, relabeller, options, {})
        if old is not None and not problem.n_examples:
            return self
        alpha, seed = None if settings.tunes_alpha else float(settings.alpha), rng.integers(2**63)

        def step(batch: Problem, state: SGDState) -> Trained:
            order = np.random.default_rng([int(seed), state.n_steps])
            return fit_batch(batch, settings, monitor, order, state, alpha)

        trained = stepped(old, problem, settings, self._decisions(prepared.codebook), step)
        trained = replace(trained, relabeller=relabeller)
        if old is not None:
            trained = replace(trained, history=self.history_ + trained.history)
        return self._adopt(prepared, settings, trained)
