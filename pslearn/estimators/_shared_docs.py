"""The text of the parameters and attributes that all estimators share."""

from typing import Any

# The numpydoc text of the shared parameters and attributes, for `document`.
_SHARED = {
    "shared_parameters": """\
loss : {"ramp", "additive", "hinge", "likelihood"}
        The ramp and the additive loss are consistent: with unlimited data and unrestricted scores,
        their minimisers are the best predictors. The additive loss has no pairwise scores.
    surrogate : {"softmax", "square", "hinge"}, default "softmax"
        The per-part loss of ``loss="additive"``.
    solver : {"auto", "sgd", "bmrm", "lbfgs"}, default "auto"
        "auto" is averaged stochastic descent, and then L-BFGS for a smooth loss on few features.
        "bmrm" certifies a gap, inside CCCP where the loss is not convex.
    alpha : float or "auto", default "auto"
        Training minimises ``alpha / 2 * |w|^2`` plus the mean loss of the labelled examples.
        "auto" chooses it by trial fits on a sample, judged on held-out examples.
    l1_ratio : float, default 0
        The share of the penalty that is L1, from 0 to 1, which sets weights to exactly zero:
        ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2)``. Not with ``solver="bmrm"``.
    max_iter : int, optional
        The most epochs or iterations in each stage. By default it follows from the solver.
    tol : float, optional
        The relative gain of the last iterations, or BMRM's relative gap, at which a stage ends.
    cost : array of shape (n_classes, n_decisions) or dict of dicts, optional
        ``cost[true][decided]``; by default 1 for every error.
    reject_cost : float, optional
        Allows the decision "reject" at this cost.
    reject_label : label, optional
        What ``predict`` returns for a reject; None by default.
    class_weight : dict or "balanced", optional
        Multiplies the cost of errors on each true class.
    annotation : channel from :mod:`pslearn.annotation`, optional
        How the labels arose from the true ones. By default they are right where they are given.
    missing_label : label or list of labels, optional
        Values that mean "no label", beside None, NaN, ``pandas.NA`` and masked entries.
    early_stopping : bool, default False
        Hold out a tenth of the examples and stop each stage when their partial loss stops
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
    "hidden_parameter": """\
hidden : int or "auto", optional
        The number of units in a hidden layer, whose scores are added to the linear ones. It is
        trained with the pairwise weights, for a number of epochs that follows from the data.
        "auto" has 64 units if they clearly beat linear scores on held-out labels, or none.""",
    "estimator_parameter": """\
estimator : scikit-learn classifier with ``predict_proba``, optional
        It gives each part's scores, in place of linear ones. Copies of it are fitted several
        times, and the last is ``estimator_``. It needs all the data at once, in memory.""",
    "shared_attributes": """\
classes_ : ndarray of shape (n_classes,)
    history_ : list of dict
        ``stage``, ``iteration``, ``objective``, ``gap`` and ``time`` of every iteration. The last
        record describes the fitted weights.
    stage_ : str
        The stage that gave the weights: "ramp", say, or "likelihood start" if the ramp did worse.
    selection_ : str
        In words: what the trial fits on a sample chose, and what they left out.
    trials_ : list of dict
        For each ``candidate`` of each ``choice``: its ``stage``, ``schedule`` and ``alpha``; its
        mean cost (``held_back_loss``) and ``log_loss`` on held-out labels; its ``z_score``, the
        standard errors by which it trails the best; whether it was ``chosen``; and a ``verdict``.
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
    """Fill ``{shared_parameters}`` and the like in a class's docstring."""
    # From Python 3.13 the compiler takes the indentation off a docstring.
    flush = "\nParameters" in (cls.__doc__ or "")
    for name, text in _SHARED.items():
        text = text.replace("\n    ", "\n") if flush else text
        cls.__doc__ = (cls.__doc__ or "").replace(f"{{{name}}}", text)
    return cls
