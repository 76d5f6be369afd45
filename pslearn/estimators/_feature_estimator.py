"""What the estimators that encode X as feature rows add to the engine."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._model import carried_descent, pruned
from pslearn._training import as_read, first_loss, train_more
from pslearn.estimators._base import Estimator


class FeatureEstimator(Estimator):
    """Weights by feature, pruning, and learning from a stream."""

    @property
    def coef_(self) -> NDArray[np.float64]:
        """The (n_classes, n_features) weights in the units of X, and a row per other decision."""
        return self._fitted().linear_weights()[0]

    @property
    def intercept_(self) -> NDArray[np.float64]:
        """The constant score of each row of ``coef_``."""
        return self._fitted().linear_weights()[1]

    def prune(self, tolerance: float = 3e-4) -> Self:
        """Drop the weakest weights of sparse features, so that ``save`` writes a small file.

        The weights that go hold at most ``tolerance`` of the sum of squares of them all. Named
        features that lose every weight are forgotten. Dense features are left as they are.
        """
        self._model = pruned(self._fitted(), tolerance)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any, **layout: Any) -> Self:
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
        prepared = self._prepare(settings, old, X, y, sample_weight, classes, **layout)
        problem = as_read(prepared.problem, self._labels(prepared), settings, monitor, rng)
        if old is not None and not problem.n_examples:
            return self
        descent = problem.risk(first_loss(problem, settings).formula(problem.tables)).descent(None)
        if old is not None:
            decisions = self._decisions(prepared.codebook)
            descent = carried_descent(old, descent, problem.structure, decisions)
        rng = np.random.default_rng([int(rng.integers(2**63)), descent.n_steps])
        alpha = None if settings.tunes_alpha else float(settings.alpha)
        trained = train_more(problem, settings, monitor, rng, descent, alpha)
        if old is not None:
            trained = replace(trained, history=self.history_ + trained.history)
        return self._adopt(prepared, settings, trained)
