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

from pslearn.solvers._penalty import ElasticNet
from pslearn.solvers._sgd_state import CumulativeL1, SGDState

# A part's other features move its scores too. Chosen on chunking, entity and handwriting data.
_COUPLING = 4.0
_CHUNK = 1 << 15  # weights that are joined in one go, within the cache


def fork(state: SGDState, weights: NDArray) -> SGDState:
    """A state that goes on from ``state`` in the array ``weights``, with its own sum of updates."""
    np.copyto(weights, state.weights)
    update_sum = None if state.update_sum is None else np.zeros(weights.shape, weights.dtype)
    forked = replace(
        state, weights=weights, accumulators=state.accumulators.copy(), update_sum=update_sum
    )
    forked.cumulative_l1 = deepcopy(state.cumulative_l1)
    return forked


@dataclass(frozen=True, eq=False)
class Moves:
    """Sums over some forks of one state. They add up in any grouping."""

    count: int
    weights: NDArray
    update_sum: NDArray | None
    rows: NDArray[np.float32]  # (3, n_rows): squares gained, exposure, share of the way
    n_steps: int
    # Forks run side by side, so the average's time is that of the longest.
    n_averaged: int
    average_mass: float
    cumulative_l1: CumulativeL1 | None

    @classmethod
    def of(cls, forked: SGDState, origin: SGDState, alpha: float) -> "Moves":
        n_steps, squares = forked.n_steps - origin.n_steps, forked.accumulators[:, 0]
        gained = squares - origin.accumulators[:, 0]
        slowness = np.sqrt(squares) / np.float32(forked.learning_rate) + alpha * forked.n_steps / 2
        exposure = (gained * np.float32(_COUPLING) + alpha * n_steps) / slowness
        rows = np.array([gained, exposure, -np.expm1(-exposure)], np.float32)
        averaged, average_mass = forked.n_averaged, forked.average_mass
        return cls(
            1,
            forked.weights,
            forked.update_sum,
            rows,
            n_steps,
            averaged,
            average_mass,
            forked.cumulative_l1,
        )

    def __add__(self, other: "Moves") -> "Moves":
        return Moves(
            self.count + other.count,
            self.weights + other.weights,
            None
            if self.update_sum is None or other.update_sum is None
            else self.update_sum + other.update_sum,
            self.rows + other.rows,
            self.n_steps + other.n_steps,
            max(self.n_averaged, other.n_averaged),
            max(self.average_mass, other.average_mass),
            self.cumulative_l1
            and other.cumulative_l1
            and self.cumulative_l1.plus(other.cumulative_l1),
        )


def join_rows(
    state: SGDState, moves: Sequence[Moves], nonnegative: NDArray, share: int = 0, of: int = 1
) -> float:
    """Join one of several shares of the rows into ``state``. Returns their squared norm."""
    n_rows, width = state.weights.shape
    first, last = n_rows * share // of, n_rows * (share + 1) // of
    count = sum(m.count for m in moves)
    gained, exposure, way = sum(m.rows[:, first:last] for m in moves)  # type: ignore[misc]
    state.accumulators[first:last, 0] += gained
    factors = np.divide(-np.expm1(-exposure), way, out=np.ones_like(way), where=way > 0)
    signed = nonnegative[(nonnegative >= first * width) & (nonnegative < last * width)]
    factors[signed // width - first] = 1 / count  # a mean keeps the signs

    step, squared_norm = max(_CHUNK // width, 1), 0.0
    for start in range(first, last, step):
        rows = slice(start, min(start + step, last))
        factor = np.repeat(factors[start - first :][:step], width).reshape(-1, width)
        weights = state.weights[rows]
        change = weights * -count
        for m in moves:
            change += m.weights[rows]
        change *= factor
        weights += change
        squared_norm += float(np.vdot(weights, weights))
        if state.update_sum is not None:
            change = sum(m.update_sum[rows] for m in moves if m.update_sum is not None)
            state.update_sum[rows] += change * factor
    flat = state.weights.reshape(-1)
    flat[signed] = np.maximum(flat[signed], 0)  # against rounding
    return squared_norm


def join_counters(state: SGDState, moves: Sequence[Moves]) -> None:
    state.n_steps += sum(m.n_steps for m in moves)
    state.n_averaged = max(m.n_averaged for m in moves)
    state.average_mass = max(m.average_mass for m in moves)


def join_penalty(
    state: SGDState, moves: Sequence[Moves], penalty: ElasticNet, squared_norm: float
) -> float:
    """After the rows and the counters. Returns the penalty of the joined weights.

    Whether an L1 term holds a weight at zero depends on the gradients of all the forks together.
    """
    totals = [m.cumulative_l1 for m in moves if m.cumulative_l1 is not None]
    if totals and state.cumulative_l1 is not None:  # each fork began with a copy of it
        totals.append(state.cumulative_l1.plus(state.cumulative_l1, -sum(m.count for m in moves)))
    state.cumulative_l1 = reduce(CumulativeL1.plus, totals) if totals else None
    shrinker = state.shrinker(penalty)
    return penalty.alpha / 2 * squared_norm if shrinker is None else shrinker.finish()
