"""Stochastic steps on one thread or several. Threads share no weights, so a run is repeatable."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import TYPE_CHECKING

import numpy as np

from pslearn._core.epoch import Stepper
from pslearn._data import Examples, aligned_zeros
from pslearn._threads import thread_map
from pslearn._training._memory import total_memory
from pslearn.solvers import Descent, Moves, fork, join_counters, join_rows

if TYPE_CHECKING:
    from pslearn._training._risk import PackedRisk

Run = tuple["PackedRisk", Examples]  # examples in the order of their steps
Expired = Callable[[], bool]

# A thread gets a copy of the weights only if it then does this much before they are joined again.
_WORK_PER_WEIGHT = 64
_LEAST_WORK = 1 << 26
_FEWEST_STEPS = 64
_MOST_ROUNDS = 16


@dataclass(frozen=True)
class Progress:
    total: float = 0.0  # of the losses met on the way
    n_seen: int = 0
    squared_norm: float = 0.0  # of the latest weights

    def then(self, later: "Progress") -> "Progress":
        return Progress(self.total + later.total, self.n_seen + later.n_seen, later.squared_norm)

    def objective(self, alpha: float) -> float:
        return self.total / max(self.n_seen, 1) + alpha / 2 * self.squared_norm


def descend(
    descent: Descent, alpha: float, runs: Sequence[Run], n_threads: int, expired: Expired
) -> Progress:
    """One step for each example of ``runs``, whose risks have the same weights."""
    n_lanes, n_rounds = _plan(descent, runs, n_threads)
    n_in_pass = sum(len(order) for _, order in runs)
    if n_lanes == 1:
        return _lane(descent, alpha, runs, expired, n_in_pass)
    # Every lane gets a like share of every run.
    pieces = [np.array_split(order, n_lanes) for _, order in runs]
    lanes = [
        [(risk, own[k]) for (risk, _), own in zip(runs, pieces, strict=True)]
        for k in range(n_lanes)
    ]
    copies = [aligned_zeros(descent.weights.shape, descent.weights.dtype) for _ in lanes]
    progress, abandoned = Progress(), Event()

    def work(turn: int, k: int) -> tuple[Progress, Moves]:
        forked = fork(descent, copies[k])
        share = _share(lanes[k], turn, n_rounds)
        try:
            done = _lane(forked, alpha, share, lambda: abandoned.is_set() or expired(), n_in_pass)
        except BaseException:
            abandoned.set()
            raise
        return done, Moves.of(forked, descent, alpha)

    with thread_map(n_lanes) as each:
        try:
            for turn in range(n_rounds):
                done, moves = zip(*each(partial(work, turn), range(n_lanes)), strict=True)
                join = partial(join_rows, descent, moves, runs[0][0].nonnegative, of=n_lanes)
                squared_norm = sum(each(join, range(n_lanes)))
                join_counters(descent, moves)
                total, n_seen = sum(d.total for d in done), sum(d.n_seen for d in done)
                progress = progress.then(Progress(total, n_seen, squared_norm))
                del moves, join
                if expired():
                    break
        finally:
            abandoned.set()  # after Ctrl-C, the pool waits for its threads
    return progress


def _lane(
    descent: Descent, alpha: float, runs: Sequence[Run], expired: Expired, n_in_pass: int
) -> Progress:
    stepper = Stepper(descent, alpha, runs[0][0].nonnegative)
    total, n_seen = 0.0, 0
    for risk, order in runs:
        loss, count = risk.steps(stepper, order, expired, n_in_pass)
        total, n_seen = total + loss, n_seen + count
        if expired():
            break
    return Progress(total, n_seen, stepper.finish())


def _share(runs: Sequence[Run], turn: int, n_turns: int) -> list[Run]:
    """One of ``n_turns`` consecutive parts of the steps."""
    n = sum(len(order) for _, order in runs)
    start, stop = n * turn // n_turns, n * (turn + 1) // n_turns
    share = []
    for risk, order in runs:
        share.append((risk, order[max(start, 0) : max(stop, 0)]))
        start, stop = start - len(order), stop - len(order)
    return [run for run in share if len(run[1])] or share[:1]


def _plan(descent: Descent, runs: Sequence[Run], n_threads: int) -> tuple[int, int]:
    """How many threads pay, and how often they can afford to join their weights."""
    if n_threads == 1 or not descent.may_fork:
        return 1, 1
    work = sum(
        int(risk.data.lengths[order].sum()) * risk.structure.work_per_part(risk.data)
        for risk, order in runs
    )
    n_shares = min(
        work // max(_WORK_PER_WEIGHT * descent.weights.size, _LEAST_WORK),
        sum(len(order) for _, order in runs) // _FEWEST_STEPS,
    )
    room = total_memory() / 4 / (2 * descent.weights.nbytes)
    n_lanes = int(max(1, min(n_threads, n_shares, room)))
    return n_lanes, int(np.clip(n_shares // (4 * n_lanes), 1, _MOST_ROUNDS))
