"""The state of SGD on a stream of small batches, each of which changes few of its rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pslearn._core.joining import add_scaled_rows
from pslearn._data import aligned_zeros
from pslearn.solvers._sgd_state import SGDState

Rows = NDArray[np.int64]  # sorted and distinct


@dataclass(frozen=True, eq=False)
class PatchedState:
    """An averaging `SGDState`, kept as an earlier one and the rows that have changed since.

    Nothing is written in place, so the models of earlier batches stay as they were. The L2 penalty
    shrinks a row only when it is next read. For that, a *mark* has three running sums over the
    batches: of the penalty, and of it times the average's mass and times the steps' damping.
    """

    base: SGDState
    n_rows: int  # any beyond those of the base began at zero
    rows: Rows
    changed: SGDState  # those rows, and the counters
    marks: NDArray[np.float64]  # (rows, 3): when each last changed. The base's mark is zero.
    now: NDArray[np.float64]
    n_copied: int = 0  # rows, over all the batches since the base

    @classmethod
    def of(cls, state: SGDState) -> Self:
        none = np.empty(0, np.int64)
        return cls(
            state, len(state.weights), none, _take(state, none), np.empty((0, 3)), np.zeros(3)
        )

    def take(self, rows: Rows) -> SGDState:
        """A new state of just these rows, as they are now."""
        at = np.searchsorted(self.rows, rows)
        is_changed = at < len(self.rows)
        is_changed[is_changed] = self.rows[at[is_changed]] == rows[is_changed]
        state, marks = _take(self.base, rows, self.changed), np.zeros((len(rows), 3))
        _put(state, is_changed, _take(self.changed, at[is_changed]))
        marks[is_changed] = self.marks[at[is_changed]]
        _shrink(state, self.now - marks)
        return state

    def put(self, rows: Rows, state: SGDState, alpha: float, n_rows: int) -> Self:
        """The state in which ``take(rows)`` has gone on to ``state``, under this L2 penalty."""
        penalty = alpha * (state.n_steps - self.changed.n_steps)
        now = self.now + penalty * np.array([1, state.average_mass, alpha * state.n_steps / 2])
        joined = np.union1d(self.rows, rows)
        earlier, latest = np.searchsorted(joined, self.rows), np.searchsorted(joined, rows)
        changed, marks = _zeros(state, len(joined)), np.empty((len(joined), 3))
        _put(changed, earlier, self.changed)
        _put(changed, latest, state)
        marks[earlier], marks[latest] = self.marks, now
        n_copied = self.n_copied + len(joined)
        return type(self)(self.base, n_rows, joined, changed, marks, now, n_copied)

    def whole(self) -> SGDState:
        """A new state of all the rows."""
        state = _zeros(self.changed, self.n_rows)
        _put(state, slice(len(self.base.weights)), self.base)
        _shrink(state, self.now[None])
        _put(state, self.rows, self.take(self.rows))
        return state

    def average(self) -> NDArray:
        """The same as ``whole().average()``, with fewer sweeps."""
        base, mass = self.base, self.changed.average_mass
        assert base.update_sum is not None
        share, when = _shrinkage(base, self.now[None])
        out = aligned_zeros((self.n_rows, base.weights.shape[1]), base.weights.dtype)
        old = np.multiply(base.update_sum, np.float32(-1 / mass), out=out[: len(base.weights)])
        add_scaled_rows(old, [base.weights], 0, (1 + share * (1 - when / mass)).astype(np.float32))
        out[self.rows] = self.take(self.rows).average().reshape(len(self.rows), out.shape[1])
        return out.ravel()


def _zeros(like: SGDState, n_rows: int) -> SGDState:
    """Rows that have had no step, with the counters of ``like``."""
    weights, update_sum = (aligned_zeros((n_rows, like.weights.shape[1]), np.float32) for _ in "ab")
    accumulators = SGDState.at(weights, like.learning_rate, like.initial_accumulator).accumulators
    return replace(like, weights=weights, accumulators=accumulators, update_sum=update_sum)


def _arrays(state: SGDState) -> list[NDArray]:
    assert state.update_sum is not None
    return [state.weights, state.accumulators, state.update_sum]


def _take(state: SGDState, rows: Rows, counters: SGDState | None = None) -> SGDState:
    taken, known = _zeros(counters or state, len(rows)), rows[rows < len(state.weights)]
    for out, array in zip(_arrays(taken), _arrays(state), strict=True):
        out[: len(known)] = array[known]
    return taken


def _put(state: SGDState, rows: NDArray | slice, other: SGDState) -> None:
    for out, array in zip(_arrays(state), _arrays(other), strict=True):
        out[rows] = array


def _shrinkage(state: SGDState, owed: NDArray[np.float64]) -> tuple[NDArray, NDArray]:
    """Each row's relative change since a mark, and the average's mass at the time, on average."""
    penalty = owed[:, 0]
    mass, damping = (owed[:, 1:] / np.maximum(penalty, 1e-300)[:, None]).T.astype(np.float32)
    slowness = np.sqrt(state.accumulators[:, 0]) / np.float32(state.learning_rate) + damping
    return np.expm1(-penalty.astype(np.float32) / slowness), mass


def _shrink(state: SGDState, owed: NDArray[np.float64]) -> None:
    assert state.update_sum is not None
    share, mass = _shrinkage(state, owed)
    add_scaled_rows(state.update_sum, [state.weights], 0, share * mass)
    add_scaled_rows(state.weights, [], 1, share)
