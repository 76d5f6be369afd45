"""What a solver returns, and the warning when it stops short."""

from dataclasses import dataclass

from pslearn._common import param, warn, wording
from pslearn.solvers._risk import Vector

_REMEDIES = {
    "max_iter": wording(
        "reached max_iter. Raise max_iter, tol or alpha",
        "reached --max-iter. Raise that or --alpha",
    ),
    "max_time": "ran out of time. Raise " + param("max_time", python="max_time"),
    "ill_conditioned": "creeps on these correlated features. Use "
    + param("solver", "auto")
    + " or 'lbfgs'",
    "stalled": "can make no more progress at this precision. Raise tol or alpha",
    "not_convex": "met a plane above the risk. Check that it is convex and its gradient is right",
}


@dataclass(frozen=True)
class Result:
    """The outcome of a solver.

    Attributes
    ----------
    weights : ndarray of shape (n_weights,)
    objective : float
        ``alpha / 2 * |weights|^2 + risk(weights)``.
    gap : float or None
        A proven limit on how far ``objective`` is above the minimum; None where there is no
        proof. From :func:`cccp` it concerns the last convex step only.
    converged : bool
        Whether the tolerance was met.
    n_iter : int
    reason : str
        ``"converged"``, ``"max_iter"``, ``"max_time"``, ``"stalled"``, ``"callback"``,
        ``"early_stopping"``, or ``"not_convex"`` if the risk's values contradict its gradients.
    """

    weights: Vector
    objective: float
    gap: float | None
    converged: bool
    n_iter: int
    reason: str


def warn_if_short(result: Result, solver: str) -> None:
    """Warn unless the solver converged, or stopped because a callback or validation said so."""
    if result.reason not in _REMEDIES:
        return
    from sklearn.exceptions import ConvergenceWarning

    gap = "" if result.gap is None else f", gap {result.gap:.3g}"
    warn(
        f"{solver} has not converged after {result.n_iter} iterations "
        f"(objective {result.objective:.6g}{gap}): it " + _REMEDIES[result.reason] + ".",
        ConvergenceWarning,
    )
