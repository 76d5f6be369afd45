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

from pslearn._core.joining import add_scaled_rows
from pslearn._data import aligned_zeros
from pslearn.solvers._penalty import ElasticNet
from pslearn.solvers._sgd_state import CumulativeL1, SGDState

# A part's other features move its scores too. Chosen on chunking, entity and handwriting data.
_COUPLING = 4.0


def fork(state: SGDState, spare: SGDState | None = None) -> SGDState:
    """A copy of ``state`` whose sum of updates begins at zero. It may reuse an earlier fork's
    arrays, since new memory is slow to touch."""
    shape, dtype = state.weights.shape, state.weights.dtype
    weights, update_sum = aligned_zeros(shape, dtype) if spare is None else spare.weights, None
    np.copyto(weights, state.weights)
    if state.update_sum is not None and spare is not None and spare.update_sum is not None:
        update_sum = spare.update_sum
        update_sum.fill(0)
    elif state.update_sum is not None:
        update_sum = aligned_zeros(shape, dtype)
    forked = replace(
        state, weights=weights, accumulators=state.accumulators.copy(), update_sum=update_sum
    )
    forked.cumulative_l1 = deepcopy(state.cumulative_l1)
    return forked


@dataclass(frozen=True, eq=False)
class Moves:
    """Sums over some forks of one state."""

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
        rows = _exposed(origin, squares, squares - origin.accumulators[:, 0], n_steps, alpha)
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


def _exposed(
    origin: SGDState, squares: NDArray, gained: NDArray, n_steps: int, alpha: float
) -> NDArray[np.float32]:
    """`Moves.rows` of a fork whose accumulators came to ``squares``."""
    damping = alpha * (origin.n_steps + n_steps) / 2
    slowness = np.sqrt(squares) / np.float32(origin.learning_rate) + damping
    exposure = (gained * np.float32(_COUPLING) + alpha * n_steps) / slowness
    return np.array([gained, exposure, -np.expm1(-exposure)], np.float32)


@dataclass(frozen=True, eq=False)
class SparseMoves:
    """`Moves` to send between machines. They add up in any grouping.

    A row that had no gradient in a fork has only shrunk under the L2 penalty, which the origin can
    work out. So these hold just the other rows, less what that shrinking would have done to them.
    """

    forks: list[tuple[int, int, float]]  # the steps that each took, its n_averaged and its mass
    changed: NDArray[np.int64]
    excess: NDArray[np.float32]  # for each of those: `Moves.rows`, the weights, any update_sum
    n_columns: int  # of the weights, less their padding
    cumulative_l1: CumulativeL1 | None

    @classmethod
    def of(cls, forked: SGDState, origin: SGDState, alpha: float, n_columns: int) -> "SparseMoves":
        own = forked.n_steps - origin.n_steps, forked.n_averaged, forked.average_mass
        moved = forked.accumulators[:, 0] != origin.accumulators[:, 0]
        if forked.cumulative_l1 is not None:
            moved |= origin.weights.any(axis=1)
        changed = np.flatnonzero(moved)
        before, after = origin.accumulators[changed, 0], forked.accumulators[changed, 0]
        idle, kept, summed = _idle(origin, before, own, alpha)
        start = origin.weights[changed, :n_columns]
        blocks = [(_exposed(origin, after, after - before, own[0], alpha) - idle).T]
        blocks.append(forked.weights[changed, :n_columns] - kept[:, None] * start)
        if forked.update_sum is not None:
            blocks.append(forked.update_sum[changed, :n_columns] - summed[:, None] * start)
        return cls([own], changed, np.hstack(blocks), n_columns, forked.cumulative_l1)

    def __add__(self, other: "SparseMoves") -> "SparseMoves":
        both = np.sort(np.concatenate([self.changed, other.changed]), kind="stable")  # a merge
        changed = both[np.diff(both, prepend=-1) > 0]
        excess = np.zeros((len(changed), self.excess.shape[1]), np.float32)
        excess[np.searchsorted(changed, self.changed)] = self.excess
        excess[np.searchsorted(changed, other.changed)] += other.excess
        l1 = (
            self.cumulative_l1
            and other.cumulative_l1
            and self.cumulative_l1.plus(other.cumulative_l1)
        )
        return SparseMoves(self.forks + other.forks, changed, excess, self.n_columns, l1)

    def dense(self, origin: SGDState, alpha: float) -> Moves:
        idle = [_idle(origin, origin.accumulators[:, 0], own, alpha) for own in self.forks]
        rows, kept, summed = (np.sum(parts, axis=0) for parts in zip(*idle, strict=True))
        k, changed, update_sum = self.n_columns, self.changed, None
        rows[:, changed] += self.excess[:, :3].T
        weights = kept[:, None] * origin.weights
        weights[changed, :k] += self.excess[:, 3 : 3 + k]
        if origin.update_sum is not None:
            update_sum = summed[:, None] * origin.weights
            update_sum[changed, :k] += self.excess[:, 3 + k :]
        steps, averaged, masses = zip(*self.forks, strict=True)
        counters = sum(steps), max(averaged), max(masses)
        return Moves(len(steps), weights, update_sum, rows, *counters, self.cumulative_l1)


def _idle(
    origin: SGDState, squares: NDArray, fork: tuple[int, int, float], alpha: float
) -> tuple[NDArray, NDArray, NDArray]:
    """For rows that had no gradient: `Moves.rows`, and what their weights and sum of updates have
    become, as multiples of their first weights."""
    rows = _exposed(origin, squares, np.zeros_like(squares), fork[0], alpha)
    return rows, 1 - rows[2], rows[2] * np.float32(-fork[2])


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

    rows = slice(first, last)
    weights = [m.weights[rows] for m in moves]
    squared_norm: float = add_scaled_rows(state.weights[rows], weights, -count, factors)
    if state.update_sum is not None:
        sums = [m.update_sum[rows] for m in moves if m.update_sum is not None]
        add_scaled_rows(state.update_sum[rows], sums, 0, factors)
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
