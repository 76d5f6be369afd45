"""The contract that every structure must meet, checked against enumeration."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from pslearn.solvers import nonnegative_indices
from pslearn.structures import Structure, check_members, has_marginals

_MOST_LABELLINGS = 20_000
_TOLERANCE = 1e-5  # of the largest score, so that float32 features pass
# Training starts at zero, and an annealed ramp multiplies the scores by a hundred or more.
_WEIGHT_SCALES = (0.0, 0.3, 1.0, 1.0, 3.0, 300.0)


def check_structure(structure: Structure, X: Iterable[Any], *, random_state: int = 0) -> None:
    """Compare a structure with the enumeration of every labelling, at random weights.

    The scores must be linear and agree with their gradients. ``argmax`` must find the best
    labelling, also under added costs and with states ruled out; if the structure is not
    ``exact``, it must respect the states ruled out and beat the average labelling. ``marginals``,
    if present, must be exact. No method may change its arguments.

    Parameters
    ----------
    structure : Structure
    X : iterable
        A few small inputs, each with at most 20,000 labellings.
    random_state : int, default 0

    Raises
    ------
    AssertionError
        Names the input, the method and what was expected.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.structures import Chain
    >>> from pslearn.testing import check_structure
    >>> check_structure(Chain(n_states=3, n_features=2), [np.ones((4, 2))])
    """
    try:
        check_members(structure)
        signed = nonnegative_indices(structure)  # type: ignore[arg-type]
    except ValueError as error:
        raise AssertionError(str(error)) from None
    inputs = list(X)
    if not inputs:
        raise ValueError("X is empty; give at least one small input")
    rng = np.random.default_rng(random_state)
    for i, x in enumerate(inputs):
        case = _Enumeration(structure, x, f"X[{i}]")
        for scale in _WEIGHT_SCALES:
            w = scale * rng.normal(size=structure.n_weights)
            w[signed] = np.abs(w[signed])
            for what, unary in _tables(case.check_scores(w, rng), scale, rng):
                case.check_argmax(unary, w, what)
                if has_marginals(structure):
                    case.check_marginals(unary, w, what)


def _tables(
    unary: NDArray, scale: float, rng: np.random.Generator
) -> Iterator[tuple[str, NDArray]]:
    """The kinds of table that the losses hand to a structure."""
    yield "its own scores", unary
    yield "added costs", unary + 3 * (scale or 1) * rng.random(unary.shape)
    kept = np.argmax(np.where(np.isfinite(unary), rng.random(unary.shape), -1), axis=1)
    others = np.arange(unary.shape[1]) != kept[:, None]
    yield "candidate sets", np.where(others & (rng.random(unary.shape) < 0.5), -np.inf, unary)
    yield (
        "some parts pinned",
        np.where(others & (rng.random((len(unary), 1)) < 0.5), -np.inf, unary),
    )
    yield "all parts pinned", np.where(others, -np.inf, unary)


class _Enumeration:
    """Every labelling of one input, and its pairwise gradient."""

    def __init__(self, structure: Structure, x: Any, place: str) -> None:
        self.structure, self.x, self.place = structure, x, place
        unary = np.asarray(self.call("scores", np.zeros(structure.n_weights)))
        self.require(unary.ndim == 2, f"scores must be (n_parts, n_states), got {unary.shape}")
        self.allowed = unary != -np.inf
        self.require(self.allowed.any(axis=1).all(), "scores leaves a part with no state")
        self.require(not unary[self.allowed].any(), "scores must be 0 or -inf at w = 0")
        states = [np.flatnonzero(row) for row in self.allowed]
        count = math.prod(map(len, states))
        if count > _MOST_LABELLINGS:
            raise ValueError(
                f"{place} has more than {_MOST_LABELLINGS} labellings, too many to enumerate; "
                "give an input with fewer parts or states"
            )
        self.parts = np.arange(len(unary))
        self.labellings = np.array(list(itertools.product(*states)), np.intp).reshape(count, -1)
        self.pairwise = np.array([self.vector("pairwise_gradient", t) for t in self.labellings])

    def require(self, holds: Any, message: str) -> None:
        if not holds:
            raise AssertionError(f"{type(self.structure).__name__} on {self.place}: {message}")

    def require_close(self, got: Any, expected: Any, slack: float, what: str) -> None:
        shape = np.shape(expected)
        self.require(np.shape(got) == shape, f"{what} has shape {np.shape(got)}, not {shape}")
        error = np.abs(got - expected).max(initial=0)
        self.require(error <= slack, f"{what} is off by {error:.3g}")

    def call(self, method: str, *arrays: NDArray) -> Any:
        copies = [array.copy() for array in arrays]
        result = getattr(self.structure, method)(self.x, *copies)
        self.require(all(map(np.array_equal, arrays, copies)), f"{method} changed an argument")
        return result

    def vector(self, method: str, argument: NDArray) -> NDArray:
        result, n = np.array(self.call(method, argument), float), self.structure.n_weights
        self.require(result.shape == (n,), f"{method} has shape {result.shape}, not ({n},)")
        self.require(np.isfinite(result).all(), f"{method} is not finite")
        return result

    def totals(self, unary: NDArray, w: NDArray) -> tuple[NDArray, float]:
        """The score of every labelling, and how far rounding may move one."""
        totals = unary[self.parts, self.labellings].sum(axis=1) + self.pairwise @ w
        return totals, _TOLERANCE * (1 + np.abs(totals[np.isfinite(totals)]).max())

    def check_scores(self, w: NDArray, rng: np.random.Generator) -> NDArray:
        unary, allowed = np.array(self.call("scores", w), float), self.allowed
        self.require(
            np.array_equal(unary != -np.inf, allowed) and np.isfinite(unary[allowed]).all(),
            "scores must be finite, except for -inf at the same states whatever the weights",
        )
        residual = np.where(allowed, rng.normal(size=unary.shape), 0.0)
        terms = residual[allowed] * unary[allowed]
        self.require_close(
            w @ self.vector("unary_gradient", residual),
            terms.sum(),
            _TOLERANCE * (1 + np.abs(terms).sum()),
            "w @ unary_gradient(x, residual), which must be sum(residual * scores(x, w)),",
        )
        return unary

    def check_argmax(self, unary: NDArray, w: NDArray, what: str) -> None:
        labels = np.asarray(self.call("argmax", unary, w))
        self.require(
            labels.shape == self.parts.shape and (labels.dtype.kind in "iu" or not labels.size),
            f"argmax must return {len(self.parts)} integers, got {labels.shape} of {labels.dtype}",
        )
        totals, slack = self.totals(unary, w)
        found = totals[(self.labellings == labels).all(axis=1)].max(initial=-np.inf)
        said = f"with {what}, argmax gave {labels.tolist()}, which scores {found:.6g}"
        self.require(found > -np.inf, f"{said}: a state that is ruled out or does not exist")
        if self.structure.exact:
            best = self.labellings[totals.argmax()].tolist()
            self.require(
                found >= totals.max() - slack, f"{said}, but {best} scores {totals.max():.6g}"
            )
        average = totals[np.isfinite(totals)].mean()
        self.require(found >= average - slack, f"{said}, below the average of {average:.6g}")

    def check_marginals(self, unary: NDArray, w: NDArray, what: str) -> None:
        result = self.call("marginals", unary, w)
        self.require(
            isinstance(result, tuple) and len(result) == 3,
            "marginals must return (log_z, probabilities, expected pairwise gradient)",
        )
        totals, slack = self.totals(unary, w)
        log_z = logsumexp(totals)
        probabilities, expected = np.exp(totals - log_z), np.zeros(unary.shape)
        np.add.at(expected, (self.parts, self.labellings), probabilities[:, None])
        gradient, size = probabilities @ self.pairwise, 1 + np.abs(self.pairwise).max()
        self.require_close(result[0], log_z, slack, f"with {what}, log_z of marginals")
        self.require_close(result[1], expected, slack, f"with {what}, the table of marginals")
        self.require_close(
            result[2], gradient, slack * size, f"with {what}, the gradient of marginals"
        )
