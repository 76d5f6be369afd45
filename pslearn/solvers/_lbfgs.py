"""Limited-memory BFGS, for smooth risks."""

from numpy.typing import ArrayLike

from pslearn.solvers._monitor import Monitor, best_validated
from pslearn.solvers._penalty import ElasticNet, mixed_penalty
from pslearn.solvers._quasi_newton import QuasiNewtonSearch
from pslearn.solvers._result import Result, warn_if_short
from pslearn.solvers._risk import Risk, check_settings, feasible_start

_TOL = 1e-3
_MAX_ITER = 1000


def lbfgs(
    risk: Risk,
    alpha: float,
    start: ArrayLike | None = None,
    *,
    l1_ratio: float = 0.0,
    tol: float = _TOL,
    max_iter: int = _MAX_ITER,
    monitor: Monitor | None = None,
    warn: bool = True,
) -> Result:
    """Minimise ``alpha / 2 * |w|^2 + risk(w)`` for a smooth risk, with limited-memory BFGS.

    Parameters
    ----------
    risk : Risk
        With a continuous gradient. If it is not convex, the result is a local solution. Its
        ``precondition``, if it has one, is the first guess at the inverse Hessian.
    alpha, start, monitor, warn
        As in :func:`bmrm`.
    l1_ratio : float
        The share of the penalty that is L1, from 0 to 1. The penalty is then
        ``alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2)``, which sets weights to zero.
    tol : float
        Stop when the gap is at most ``tol * |objective|``. The gap comes from
        ``|gradient|^2 / (2 * alpha)``, which is far too wide at a small ``alpha``. So also stop
        when the last third of the iterations, and at least ten, gained no more than that.
    max_iter : int
        The most iterations. One may evaluate the risk more than once.

    Returns
    -------
    Result
        Its ``gap`` is None unless the risk is convex and exact, and ``l1_ratio`` is below 1.

    Examples
    --------
    >>> from pslearn.solvers import lbfgs
    >>> class Square:
    ...     n_weights, smooth = 2, True
    ...     def value_and_grad(self, w):
    ...         return ((w - [2, 4]) ** 2).sum() / 2, w - [2, 4]
    >>> lbfgs(Square(), alpha=1.0, tol=1e-9).weights.round(2)
    array([1., 2.])
    """
    check_settings(alpha, tol, max_iter)
    penalty = mixed_penalty(alpha, l1_ratio)
    result = penalised_lbfgs(risk, penalty, start, monitor or Monitor(), tol, max_iter)
    if warn:
        warn_if_short(result, "L-BFGS")
    return result


def penalised_lbfgs(
    risk: Risk,
    penalty: ElasticNet,
    start: ArrayLike | None,
    monitor: Monitor,
    tol: float = _TOL,
    max_iter: int = _MAX_ITER,
) -> Result:
    """The same with no checks and no warning."""
    with monitor.stage("lbfgs", max_iter):
        search = QuasiNewtonSearch(risk, penalty, feasible_start(risk, start))
        for n_iter in range(1, max_iter + 1):
            if n_iter > 1 or search.verdict(tol) is None:
                search.step()
            if search.verdict(tol) or n_iter == max_iter:
                search.widen()
            monitor.record(search.point.weights, search.point.objective, search.gap)
            if reason := search.verdict(tol) or monitor.reason:
                break
        reason = reason or "max_iter"
        search.widen()
        point = search.point
        result = Result(
            point.weights, point.objective, search.gap, reason == "converged", n_iter, reason
        )
        return best_validated(monitor, result)
