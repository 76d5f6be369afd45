"""The cutting-plane iteration that BMRM and CCCP share."""

import math

import numpy as np

from pslearn.solvers._bundle import Bundle, Proposal
from pslearn.solvers._risk import Risk, Vector, evaluate, nonnegative_indices

MAX_BYTES = 512 * 2**20

_DEPTHS = (0.02, 0.7)  # the range of the level's depth, as a share of the gap
_SHARE = 0.3  # of the way to the projection that a step goes, unless the model is proving exact
PATIENCE = 100  # iterations in which neither bound moves before the search counts as stalled


def check_bytes(max_bytes: int) -> None:
    if not (isinstance(max_bytes, int | float | np.integer) and max_bytes > 0):
        raise ValueError(f"max_bytes must be a positive number, got {max_bytes!r}")


def is_within(tol: float, gap: float, objective: float, first_size: float) -> bool:
    """The first objective's size ends a search whose minimum is zero."""
    return gap <= tol * max(abs(objective), 1e-9 * first_size)


class LevelSearch:
    """Minimises a regularised convex risk with the level method, one plane at a time.

    Plain BMRM jumps to the minimiser of its model, which is far from anything seen when alpha is
    small, and forgets its start. Here the model's minimum is only the lower bound. A step picks a
    level between that and the best objective so far, projects the last point onto the set where
    the model is below the level, and goes part of the way there. The short step averages the
    projections, which keeps the planes near the optimum, where they tighten both bounds.
    """

    objective: float  # at `weights`
    _last_objective: float  # at the bundle's point
    _lower: float
    _n_still: int

    def __init__(self, risk: Risk, alpha: float, start: Vector, max_bytes: int) -> None:
        self.weights = start  # the best so far; overwritten in place
        self.contradicted = False  # an exact risk gave a plane that is not below it
        self._alpha = alpha
        self._max_bytes = max_bytes
        self._depth = 0.5
        self._share = _SHARE
        self._mu = alpha
        self.restart(risk)
        self._first_size = abs(self.objective)

    @property
    def gap(self) -> float | None:
        """The certified distance to the minimum, if the risk allows one."""
        return self.spread if self._exact and not self.contradicted else None

    @property
    def spread(self) -> float:
        """The best objective less the model's minimum: the gap, or an estimate of it."""
        return max(self.objective - self._lower, 0.0)

    def verdict(self, tol: float) -> str | None:
        """Why no further step is called for, or None."""
        if self.contradicted:
            return "not_convex"
        if is_within(tol, self.spread, self.objective, self._first_size):
            return "converged"
        return "stalled" if self._n_still >= PATIENCE else None

    def restart(self, risk: Risk) -> None:
        """Turn to another risk, from the best weights, with no planes."""
        signed = nonnegative_indices(risk)
        self._bundle = Bundle(self.weights.copy(), self._alpha, signed, self._max_bytes)
        self._begin(risk, *evaluate(risk, self.weights))

    def shift(self, risk: Risk) -> None:
        """Turn to a risk that differs from the present one by an affine function."""
        old_value, old_slope = evaluate(self._risk, self.weights)
        value, slope = evaluate(risk, self.weights)
        change = slope - old_slope
        self._bundle.shift(value - old_value - float(change @ self.weights), change)
        self._begin(risk, value, slope)

    def step(self) -> bool:
        """Evaluate the risk at one new point. Return whether it is the best so far."""
        bundle, best, lower = self._bundle, self.objective, self._lower
        # The first bounds are far too low. Most risks are not negative, so aim no lower than zero.
        drop = self._depth * min(self.spread, max(abs(best), 1e-4 * self._first_size) or math.inf)
        proposal = self._project(best - drop, drop)
        bundle.move(proposal, self._share)
        value, slope = evaluate(self._risk, bundle.point)
        offset = value - float(slope @ bundle.point)
        bundle.add(offset, slope)
        self._check_best(offset, float(slope @ self.weights))
        objective = value + bundle.penalty

        predicted = self._share * (self._last_objective - proposal.objective)
        trusted = self._last_objective - objective >= 0.9 * predicted
        self._share = min(1.5 * self._share, 1.0) if trusted else _SHARE
        self._last_objective = objective
        if improved := objective < self.objective:
            np.copyto(self.weights, bundle.point)
            self.objective, self._penalty = objective, bundle.penalty
            self._depth = min(1.3 * self._depth, _DEPTHS[1])
        elif objective > best + 0.5 * drop:
            self._depth = max(0.8 * self._depth, _DEPTHS[0])
        self._lower = max(lower, bundle.lower_bound(1e-3 * min(self.spread, abs(best))))
        self._n_still = 0 if improved or self._lower > lower else self._n_still + 1
        return improved

    def _begin(self, risk: Risk, value: float, slope: Vector) -> None:
        self._risk = risk
        self._exact = getattr(risk, "exact", True)
        self._penalty = self._alpha / 2 * float(self.weights @ self.weights)
        self.objective = self._last_objective = value + self._penalty
        self._bundle.add(value - float(slope @ self.weights), slope)
        self._lower = self._bundle.lower_bound(1e-9 * abs(self.objective))
        self._n_still = 0

    def _check_best(self, offset: float, product: float) -> None:
        """Hold a new plane against the value that the risk reported at the best weights."""
        excess = offset + product + self._penalty - self.objective
        if not self._exact:
            self.objective += max(excess, 0.0)  # the oracle had missed this labelling
        elif excess > 1e-4 * (abs(offset) + abs(product) + abs(self.objective)):
            self.contradicted = True  # by more than single precision explains

    def _project(self, level: float, drop: float) -> Proposal:
        """Find the proximal ``mu`` under which the model's minimiser lies near the level.

        The model's value there rises with ``mu``, which seldom changes much between steps.
        """
        weak, strong, factor = 0.0, math.inf, 1.5
        for _ in range(25):
            proposal = self._bundle.propose(self._mu, 1e-3 * drop)
            if abs(proposal.objective - level) <= 0.15 * drop:
                break
            if proposal.objective > level:
                strong = self._mu
            else:
                weak = self._mu
            if strong < 1.01 * weak or strong < 1e-6 * self._alpha:
                break
            if weak and strong < math.inf:
                self._mu = math.sqrt(weak * strong)
            else:
                self._mu = weak * factor if weak else strong / factor
                factor = min(factor**2, 1e3)
        self._mu = proposal.mu
        return proposal
