"""The bundle method for regularised risk minimisation."""

from numpy.typing import ArrayLike

from pslearn.solvers._dual_ascent import cutting_search
from pslearn.solvers._level import MAX_BYTES
from pslearn.solvers._monitor import Monitor, best_validated
from pslearn.solvers._result import Result, warn_if_short
from pslearn.solvers._risk import Risk, check_settings, feasible_start


def bmrm(
    risk: Risk,
    alpha: float,
    start: ArrayLike | None = None,
    *,
    tol: float = 1e-3,
    max_iter: int = 1000,
    max_bytes: int = MAX_BYTES,
    monitor: Monitor | None = None,
    warn: bool = True,
) -> Result:
    """Minimise ``alpha / 2 * |w|^2 + risk(w)`` for a convex risk, with a certified gap.

    Each subgradient gives a plane below the risk. The planes' maximum is a model whose minimum
    bounds the objective from below, and which guides the next step (a level method).

    Parameters
    ----------
    risk : Risk
        Convex, and not necessarily smooth.
    alpha : float
        The strength of the regulariser, above zero.
    start : array-like of shape (n_weights,), optional
        Zeros by default. The result's objective is never above the start's.
    tol : float
        Stop when the gap is at most ``tol * |objective|``.
    max_iter : int
        The most calls of ``risk.value_and_grad``.
    max_bytes : int
        The memory for planes. Past it they are merged, which slows progress and keeps the gap
        valid. Three planes are kept whatever their size.
    monitor : Monitor, optional
        History, callback, time limit, progress bar and early stopping.
    warn : bool
        Whether to issue a ``ConvergenceWarning`` on stopping short of ``tol``.

    Returns
    -------
    Result
        Its ``gap`` is None if ``risk.exact`` is false. ``tol`` then applies to an estimate.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.solvers import bmrm
    >>> class Distance:
    ...     n_weights = 2
    ...     def value_and_grad(self, w):
    ...         return np.abs(w - [1, 5]).sum(), np.sign(w - [1, 5])
    >>> bmrm(Distance(), alpha=0.5, tol=1e-8).weights.round(2)
    array([1., 2.])
    """
    check_settings(alpha, tol, max_iter)
    if not getattr(risk, "convex", True):
        raise ValueError("bmrm needs a convex risk, and risk.convex is false: use cccp or lbfgs")
    monitor = monitor or Monitor()
    with monitor.stage("bmrm", max_iter):
        search = cutting_search(risk, alpha, feasible_start(risk, start), max_bytes)
        for n_iter in range(1, max_iter + 1):
            improved = n_iter == 1 or search.step()
            monitor.record(search.weights if improved else None, search.objective, search.gap)
            if reason := search.verdict(tol) or monitor.reason:
                break
        reason = reason or "max_iter"
        result = Result(
            search.weights, search.objective, search.gap, reason == "converged", n_iter, reason
        )
        result = best_validated(monitor, result)
    if warn:
        warn_if_short(result, "BMRM")
    return result
