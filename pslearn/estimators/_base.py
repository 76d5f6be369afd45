"""What every estimator does with its shared parameters and with the outcome of training."""

from dataclasses import fields
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from pslearn._archive import PathLike
from pslearn._data import Tables
from pslearn._training._channels import stand_in
from pslearn._training._recipe import Trained
from pslearn._training._settings import Settings
from pslearn.annotation import Codebook
from pslearn.estimators import _stored
from pslearn.solvers import Monitor

# The numpydoc text of the shared parameters and attributes, for `document`.
_SHARED = {
    "shared_parameters": """\
loss : {"ramp", "additive", "hinge", "likelihood"}
        The ramp and the additive loss are consistent: with unlimited data and unrestricted scores,
        their minimisers are the best predictors. The additive loss has no pairwise scores.
    surrogate : {"softmax", "square", "hinge"}, default "softmax"
        The per-part loss of ``loss="additive"``.
    solver : {"auto", "sgd", "bmrm", "lbfgs"}, default "auto"
        "auto" is averaged stochastic descent, or L-BFGS for a smooth loss on under 32 examples.
        "bmrm" certifies a gap, inside CCCP where the loss is not convex.
    alpha : float or "auto", default "auto"
        Training minimises ``alpha / 2 * |w|^2`` plus the mean loss of the labelled examples.
        "auto" chooses it by trial fits on a sample, judged on held-back examples.
    max_iter : int, optional
        The most epochs or iterations in each stage. By default it follows from the solver.
    tol : float, optional
        The relative gain of an epoch or iteration, or BMRM's relative gap, at which a stage ends.
    cost : array of shape (n_classes, n_decisions) or dict of dicts, optional
        ``cost[true][decided]``; by default 1 for every error.
    reject_cost : float, optional
        Allows the decision "reject" at this cost.
    reject_label : label, optional
        What ``predict`` returns for a reject; None by default.
    class_weight : dict or "balanced", optional
        Multiplies the cost of errors on each true class. Under ``loss="hinge"`` a cost only
        widens margins, and need not move a decision.
    annotation : channel from :mod:`pslearn.annotation`, optional
        How the labels arose from the true ones. By default they are right where they are given.
    missing_label : label or list of labels, optional
        Values that mean "no label", beside None, NaN, ``pandas.NA`` and masked entries.
    early_stopping : bool, default False
        Hold back a tenth of the examples and stop each stage when their partial loss stops
        falling. Passing ``validation`` to ``fit`` does the same with your own examples.
    n_iter_no_change : int, default 5
        The patience of early stopping.
    max_time : float, optional
        Seconds after which training stops with a warning and keeps what it has.
    callback : callable, optional
        Called with each new record of ``history_``. A true result stops training.
    warm_start : bool, default False
        Start from the fitted model. New labels and features are added to it.
    n_jobs : int, optional
        Threads; -1 for all cores.
    random_state : int, numpy.random.Generator or None, default 0
    verbose : int, default 0
        If true, show a progress bar for each stage on standard error.""",
    "shared_attributes": """\
classes_ : ndarray of shape (n_classes,)
    history_ : list of dict
        ``stage``, ``iteration``, ``objective``, ``gap`` and ``time`` of every iteration. The last
        record describes the fitted weights.
    stage_ : str
        The stage that gave the weights: "ramp", say, or "likelihood start" if the ramp did worse.
    converged_ : bool
    n_iter_ : int
        Iterations in all stages.
    alpha_, cost_scale_ : float
        The last stage's ``alpha``, and the factor on the cost in the ramp.
    temperature_ : float
        Scores are divided by it to give probabilities.
    annotation_ : channel or None
        ``annotation``, with what it learned from the data.""",
}


def document(cls: type) -> Any:
    """Fill ``{shared_parameters}`` and ``{shared_attributes}`` in a class's docstring."""
    # From Python 3.13 the compiler takes the indentation off a docstring.
    flush = "\nParameters" in (cls.__doc__ or "")
    for name, text in _SHARED.items():
        text = text.replace("\n    ", "\n") if flush else text
        cls.__doc__ = (cls.__doc__ or "").replace(f"{{{name}}}", text)
    return cls


class Estimator(BaseEstimator):
    """A subclass's ``__init__`` takes the shared parameters and calls ``_keep(locals())``."""

    loss: str
    surrogate: str
    solver: str
    alpha: float | str
    max_iter: int | None
    tol: float | None
    cost: Any
    reject_cost: float | None
    reject_label: Any
    class_weight: Any
    annotation: Any
    missing_label: Any
    max_time: float | None
    callback: Any
    warm_start: bool
    n_jobs: int | None
    random_state: Any
    verbose: int

    classes_: NDArray
    history_: list[dict[str, Any]]
    stage_: str
    converged_: bool
    n_iter_: int
    alpha_: float
    cost_scale_: float
    temperature_: float
    annotation_: Any

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, which :func:`pslearn.load` reads.

        If writing fails, an earlier file at ``path`` stays whole. ``callback``, and a
        ``random_state`` that is not an integer, are saved as None.
        """
        check_is_fitted(self)
        _stored.write(self, path)

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _settings(self) -> Settings:
        return Settings(**{field.name: getattr(self, field.name) for field in fields(Settings)})

    def _monitor(self) -> Monitor:
        return Monitor(self.callback, self.max_time, self.verbose)

    def _rng(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31))
        if isinstance(seed, np.random.Generator | None):
            return np.random.default_rng(seed)
        if not isinstance(seed, Integral) or int(seed) < 0:
            raise ValueError(
                f"random_state must be None, an integer from 0 or a NumPy generator, got {seed!r}"
            )
        return np.random.default_rng(int(seed))

    def _tables(self, codebook: Codebook, counts: NDArray[np.int64]) -> Tables:
        codebook.check(counts)
        return self._tables_for(codebook, counts, stand_in(codebook))

    def _tables_for(self, codebook: Codebook, counts: NDArray[np.int64], channel: Any) -> Tables:
        return codebook.tables(
            counts, self.cost, self.reject_cost, self.class_weight, self.reject_label, channel
        )

    def _outcome(self, trained: Trained, codebook: Codebook) -> dict[str, Any]:
        """The fitted attributes. Set them all at once, so a failed fit leaves the old model."""
        return {
            "classes_": codebook.classes,
            "history_": trained.history,
            "stage_": trained.stage,
            "converged_": trained.converged,
            "n_iter_": len({(r["stage"], r["iteration"], r["objective"]) for r in trained.history}),
            "alpha_": trained.alpha,
            "cost_scale_": trained.cost_scale,
            "temperature_": trained.temperature,
            "annotation_": codebook.fitted_annotation,
        }


def checked_weights(sample_weight: Any, n_examples: int, unit: str) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    try:
        weights = np.array(sample_weight, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"sample_weight must hold one number per {unit}.") from None
    if weights.shape != (n_examples,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one number per {unit}, {n_examples}."
        )
    for at in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ValueError(
            f"sample_weight is {weights[at]} for {unit} {at}; weights must be finite and >= 0."
        )
    return weights
