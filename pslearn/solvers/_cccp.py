"""The concave-convex procedure: descend through a sequence of convex upper bounds."""

from typing import Any

from numpy.typing import ArrayLike

from pslearn.solvers._dual_ascent import cutting_search
from pslearn.solvers._level import MAX_BYTES
from pslearn.solvers._monitor import Monitor, best_validated
from pslearn.solvers._result import Result, warn_if_short
from pslearn.solvers._risk import Risk, Vector, check_settings, feasible_start, nonnegative_indices

_MIN_PLANES = 10  # per convex step, since a new majoriser costs about three passes
_WINDOW = 5  # steps over which the gain is measured


class _Step:
    """The majoriser of a risk at ``w``, under the risk's own constraints."""

    def __init__(self, risk: Any, w: Vector) -> None:
        self.majorizer = risk.majorize(w)
        self.n_weights = risk.n_weights
        self.nonnegative = nonnegative_indices(risk)
        self.exact = getattr(risk, "exact", True) and getattr(self.majorizer, "exact", True)

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        return self.majorizer.value_and_grad(w)

    def example_planes(self, alpha: float, max_bytes: int) -> Any:
        offer = getattr(self.majorizer, "example_planes", None)
        return offer and offer(alpha, max_bytes)


def cccp(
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
    """Lower ``alpha / 2 * |w|^2 + risk(w)`` for a risk that has convex majorisers.

    Each step replaces the risk by ``risk.majorize(w)`` and lowers that as :func:`bmrm` does. With
    an exact oracle the objective never rises. The result is a local solution, so the start matters.

    Parameters
    ----------
    risk : Risk
        With a ``majorize`` method.
    alpha, start, max_bytes, monitor, warn
        As in :func:`bmrm`. Within a step, the history holds the majoriser's objective, which is
        at least the true one. The result holds the true one.
    tol : float
        Stop when five steps together gain less than ``tol * |objective|``, or when the gap
        proves that the next one cannot gain that much.
    max_iter : int
        The most cutting-plane iterations, over all steps together.

    Returns
    -------
    Result
        Its ``gap`` concerns the majoriser at ``weights``, not the global minimum.

    Examples
    --------
    The risk ``-|w|`` lies below its tangent, and has a local solution on each side of zero.

    >>> import numpy as np
    >>> from types import SimpleNamespace
    >>> from pslearn.solvers import cccp
    >>> class Peak:
    ...     n_weights, convex = 1, False
    ...     def value_and_grad(self, w):
    ...         return -abs(w[0]), -np.sign(w)
    ...     def majorize(self, at):
    ...         slope = -np.sign(at)
    ...         return SimpleNamespace(n_weights=1, value_and_grad=lambda w: (slope @ w, +slope))
    >>> cccp(Peak(), alpha=0.5, start=[-0.1], tol=1e-8).weights.round(2)
    array([-2.])
    """
    check_settings(alpha, tol, max_iter)
    if not hasattr(risk, "majorize"):
        raise ValueError("cccp needs a risk with a majorize method; for a convex risk use bmrm")
    monitor = monitor or Monitor()
    with monitor.stage("cccp", max_iter):
        weights = feasible_start(risk, start)
        search = cutting_search(_Step(risk, weights), alpha, weights, max_bytes)
        del weights  # the search may have made its own copy
        keeps_planes = getattr(risk, "affine_majorizers", False)
        turn = search.shift if keeps_planes else search.restart
        touched = [search.objective]  # the true objective where each step began
        n_planes, moved = 0, False  # in this step
        for n_iter in range(1, max_iter + 1):
            moved |= n_iter > 1 and search.step()
            n_planes += 1
            # Solving a step finely is wasted, since the next one moves the target. But if the
            # planes are then thrown away, go on until the gap left is no more than the gain so far.
            is_due = n_planes >= _MIN_PLANES and (
                keeps_planes or search.spread <= touched[-1] - search.objective
            )
            ending = n_iter == max_iter or monitor.expired or search.verdict(tol) is not None
            if turned := moved and (is_due or ending):
                turn(_Step(risk, search.weights))
                touched.append(search.objective)
                n_planes, moved = 0, False
            fresh = search.weights if turned or n_iter == 1 else None
            monitor.record(fresh, search.objective, search.gap)
            flat = len(touched) > _WINDOW and (
                touched[-1 - _WINDOW] - touched[-1] < tol * abs(touched[-1])
            )
            if reason := search.verdict(tol) or ("converged" if flat else monitor.reason):
                break
        reason = reason or "max_iter"
        if moved:  # stopped from outside in the middle of a step
            turn(_Step(risk, search.weights))
        result = Result(
            search.weights, search.objective, search.gap, reason == "converged", n_iter, reason
        )
        result = best_validated(monitor, result)
    if warn:
        warn_if_short(result, "CCCP")
    return result
