"""What a solver asks of a problem."""

import math
from numbers import Integral, Real
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._data import nonnegative_indices

Vector = NDArray[np.float64]


@runtime_checkable
class Risk(Protocol):
    """The data term of the objective ``alpha / 2 * |w|^2 + risk(w)``.

    Only ``n_weights`` and ``value_and_grad`` are required. Solvers also read these, if present:

    ``convex`` : bool, default True
        :func:`bmrm` refuses a risk that is not convex.
    ``smooth`` : bool, default False
        Whether the gradient is continuous. :func:`lbfgs` expects it to be.
    ``exact`` : bool, default True
        False if values and gradients come from an approximate oracle. No gap is reported then.
    ``nonnegative`` : array of int, default empty
        The indices of weights that must not be negative.
    ``precondition(vector)`` : ndarray
        The vector times an approximation of the objective's inverse Hessian, at any scale, for
        :func:`lbfgs`. That matrix must be fixed, symmetric and positive definite. Do not change
        the vector.
    ``takes_float32`` : bool, default False
        True if ``value_and_grad`` also accepts float32 weights. :func:`lbfgs` then searches a
        large model in single precision, and finishes in double.
    ``majorize(w)`` : Risk
        A convex risk that is nowhere below this one and equals it at ``w``, for :func:`cccp`.
    ``affine_majorizers`` : bool, default False
        True if any two results of ``majorize`` differ by an affine function, as when a concave
        term is replaced by its tangent. :func:`cccp` then keeps its cutting planes between steps,
        and needs each majoriser to stay usable after the next one is made.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.solvers import Risk
    >>> class Distance:
    ...     n_weights = 3
    ...     def value_and_grad(self, w):
    ...         return np.abs(w - 1).sum(), np.sign(w - 1)
    >>> isinstance(Distance(), Risk)
    True
    """

    @property
    def n_weights(self) -> int:
        """The length of the weight vector."""

    def value_and_grad(self, w: Vector, /) -> tuple[float, Vector]:
        """The mean loss at ``w``, without the regulariser, and a subgradient there.

        ``w`` is float64 of shape (n_weights,). It belongs to the solver: do not change it, and
        copy it to keep it. The gradient is a new float64 array of the same shape.
        """


def evaluate(risk: Risk, w: Vector) -> tuple[float, Vector]:
    """``risk.value_and_grad(w)``, checked, with a gradient that compiled code can read."""
    value, gradient = risk.value_and_grad(w)
    gradient = np.ascontiguousarray(gradient, dtype=w.dtype)
    if gradient.shape != w.shape:
        raise ValueError(
            f"value_and_grad returned a gradient of shape {gradient.shape}; "
            f"return one of shape (n_weights,) = {w.shape}"
        )
    if not math.isfinite(value):
        raise ValueError(f"the risk is {value}; it must be finite: check the data and its scale")
    return float(value), gradient


def check_settings(alpha: float, tol: float, max_iter: int) -> None:
    """Refuse settings that no solver can use."""
    if not (isinstance(alpha, Real) and 0 < alpha < math.inf):
        raise ValueError(f"alpha must be a positive, finite number, got {alpha!r}")
    if not (isinstance(tol, Real) and tol >= 0):
        raise ValueError(f"tol must be a number, zero or more, got {tol!r}")
    if not (isinstance(max_iter, Integral) and max_iter >= 1):
        raise ValueError(f"max_iter must be an integer, 1 or more, got {max_iter!r}")


def feasible_start(risk: Risk, start: ArrayLike | None) -> Vector:
    """A new float64 vector to start from: zeros, or ``start`` with its sign constraints met."""
    if not (isinstance(risk.n_weights, Integral) and risk.n_weights >= 1):
        raise ValueError(f"risk.n_weights must be an integer, 1 or more, got {risk.n_weights!r}")
    w = np.zeros(risk.n_weights) if start is None else np.array(start, dtype=np.float64)
    if w.shape != (risk.n_weights,):
        raise ValueError(f"start has shape {w.shape}; give one of shape ({risk.n_weights},)")
    if start is not None and not np.isfinite(w).all():
        at = int(np.flatnonzero(~np.isfinite(w))[0])
        raise ValueError(f"start[{at}] is {w[at]}; give finite weights, or None to start at zero")
    signed = nonnegative_indices(risk)
    w[signed] = np.maximum(w[signed], 0.0)
    return w
