"""Join stochastic descents that set out from one point, each on its own examples.

Averaging them would shrink the update of a rare row that only one has touched. Adding them would
overshoot on a common row, which each has already moved all the way. So let a descent take a row
the share ``1 - exp(-x)`` of its way, where the exposure x is step size times curvature, summed over
the steps. One descent over all the examples would have gone ``1 - exp(-sum(x))``, and the row's
summed updates are scaled to match. Squared gradients stand in for the curvature of the loss.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from pslearn.solvers._penalty import Account, Penalty
from pslearn.solvers._sgd import Descent

# A part's other features move its scores too. Chosen on chunking, entity and handwriting data.
_COUPLING = 4.0
_CHUNK = 1 << 15  # weights that are joined in one go, within the cache


def fork(descent: Descent, weights: NDArray) -> Descent:
    """A descent that goes on from ``descent`` in the array ``weights``, with a lag of its own."""
    np.copyto(weights, descent.weights)
    lag = None if descent.lag is None else np.zeros(weights.shape, weights.dtype)
    forked = replace(descent, weights=weights, rows=descent.rows.copy(), lag=lag)
    forked.account = deepcopy(descent.account)
    return forked


@dataclass(frozen=True, eq=False)
class Moves:
    """Sums over some forks of one descent. They add up in any grouping."""

    count: int
    weights: NDArray
    lag: NDArray | None
    rows: NDArray[np.float32]  # (3, n_rows): squares gained, exposure, share of the way
    n_steps: int
    # Forks run side by side, so the average's time is that of the longest.
    n_averaged: int
    clock: float
    account: Account | None

    @classmethod
    def of(cls, forked: Descent, origin: Descent, alpha: float) -> "Moves":
        n_steps, squares = forked.n_steps - origin.n_steps, forked.rows[:, 0]
        gained = squares - origin.rows[:, 0]
        slowness = np.sqrt(squares) / np.float32(forked.rate) + alpha * forked.n_steps / 2
        exposure = (gained * np.float32(_COUPLING) + alpha * n_steps) / slowness
        rows = np.array([gained, exposure, -np.expm1(-exposure)], np.float32)
        averaged, clock = forked.n_averaged, forked.clock
        return cls(1, forked.weights, forked.lag, rows, n_steps, averaged, clock, forked.account)

    def __add__(self, other: "Moves") -> "Moves":
        return Moves(
            self.count + other.count,
            self.weights + other.weights,
            None if self.lag is None or other.lag is None else self.lag + other.lag,
            self.rows + other.rows,
            self.n_steps + other.n_steps,
            max(self.n_averaged, other.n_averaged),
            max(self.clock, other.clock),
            self.account and other.account and self.account.plus(other.account),
        )


def join_rows(
    descent: Descent, moves: Sequence[Moves], nonnegative: NDArray, share: int = 0, of: int = 1
) -> float:
    """Join one of several shares of the rows into ``descent``. Returns their squared norm."""
    n_rows, width = descent.weights.shape
    first, last = n_rows * share // of, n_rows * (share + 1) // of
    count = sum(m.count for m in moves)
    gained, exposure, way = sum(m.rows[:, first:last] for m in moves)  # type: ignore[misc]
    descent.rows[first:last, 0] += gained
    factors = np.divide(-np.expm1(-exposure), way, out=np.ones_like(way), where=way > 0)
    signed = nonnegative[(nonnegative >= first * width) & (nonnegative < last * width)]
    factors[signed // width - first] = 1 / count  # a mean keeps the signs

    step, squared_norm = max(_CHUNK // width, 1), 0.0
    for start in range(first, last, step):
        rows = slice(start, min(start + step, last))
        factor = np.repeat(factors[start - first :][:step], width).reshape(-1, width)
        weights = descent.weights[rows]
        change = weights * -count
        for m in moves:
            change += m.weights[rows]
        change *= factor
        weights += change
        squared_norm += float(np.vdot(weights, weights))
        if descent.lag is not None:
            change = sum(m.lag[rows] for m in moves if m.lag is not None)
            descent.lag[rows] += change * factor
    flat = descent.weights.reshape(-1)
    flat[signed] = np.maximum(flat[signed], 0)  # against rounding
    return squared_norm


def join_counters(descent: Descent, moves: Sequence[Moves]) -> None:
    descent.n_steps += sum(m.n_steps for m in moves)
    descent.n_averaged = max(m.n_averaged for m in moves)
    descent.clock = max(m.clock for m in moves)


def join_penalty(
    descent: Descent, moves: Sequence[Moves], penalty: Penalty, squared_norm: float
) -> float:
    """After the rows and the counters. Returns the penalty of the joined weights.

    Whether an L1 term holds a weight at zero depends on the gradients of all the forks together.
    """
    accounts = [m.account for m in moves if m.account is not None]
    if accounts and descent.account is not None:  # each fork began with a copy of it
        accounts.append(descent.account.plus(descent.account, -sum(m.count for m in moves)))
    descent.account = reduce(Account.plus, accounts) if accounts else None
    shrinker = penalty.shrinker(descent)
    return penalty.alpha / 2 * squared_norm if shrinker is None else shrinker.finish()
