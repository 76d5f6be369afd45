"""Stochastic steps on one thread or several. Threads share no weights, so a run is repeatable."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event

import numpy as np

from pslearn._common import thread_map, total_memory
from pslearn._data import Examples, Packed, Subset
from pslearn._training.backend import Expired
from pslearn._training.batch_loss import BatchLoss
from pslearn.solvers import (
    ElasticNet,
    Moves,
    SGDState,
    fork,
    join_counters,
    join_penalty,
    join_rows,
)

_NEGLIGIBLE = 0.01  # a stochastic step skips the parts whose residual is smaller
# Pairwise rows do see those residuals, so over a long pass they would drift far off.
_LONG_PASS = 15_000  # examples; from here on, less is skipped
_LEAST_SKIP = 0.03
_WORK_PER_CALL = 1 << 28  # Ctrl-C and the clock are heard between calls
# A thread gets a copy of the weights only if it then does this much before they are joined again.
_WORK_PER_WEIGHT = 64
_LEAST_WORK = 1 << 26
_FEWEST_STEPS = 64
_MOST_ROUNDS = 16


@dataclass(frozen=True)
class Progress:
    total: float = 0.0  # of the losses met on the way
    n_seen: float = 0  # examples
    penalty: float = 0.0  # of the latest weights

    def then(self, later: "Progress") -> "Progress":
        return Progress(self.total + later.total, self.n_seen + later.n_seen, later.penalty)

    @property
    def objective(self) -> float:
        return self.total / (self.n_seen or 1) + self.penalty


def descend(
    loss: BatchLoss, state: SGDState, penalty: ElasticNet, runs: Sequence[Subset], expired: Expired
) -> Progress:
    """One step of a loss for each example of ``runs``, in their order.

    Long examples get a step for each of their windows, in random order.
    """
    n_examples = sum(len(run.examples) for run in runs)
    rng = np.random.default_rng(state.n_steps)
    runs = [_in_windows(loss, run, rng) for run in runs]
    share = n_examples / sum(len(run.examples) for run in runs)  # of an example in a step
    progress = _descend(loss, state, penalty.scaled(share), runs, expired)
    return Progress(progress.total, progress.n_seen * share, progress.penalty / share)


def _in_windows(loss: BatchLoss, run: Subset, rng: np.random.Generator) -> Subset:
    if loss.steps_by_parts:
        windows: tuple[Packed, Examples] | None = run.data.labelled_parts(run.examples)
    else:
        windows = loss.predictor.structure.in_windows(run.data, run.examples)
    return run if windows is None else Subset(windows[0], rng.permutation(windows[1]))


def _descend(
    loss: BatchLoss, state: SGDState, penalty: ElasticNet, runs: Sequence[Subset], expired: Expired
) -> Progress:
    n_workers, n_rounds = _plan(loss, state, runs)
    n_in_pass = sum(len(order) for _, order in runs)
    if n_workers == 1:
        return _work_through(loss, state, penalty, runs, expired, n_in_pass)
    # Every worker gets a like share of every run.
    splits = [np.array_split(order, n_workers) for _, order in runs]
    queues = [
        [Subset(run.data, own[k]) for run, own in zip(runs, splits, strict=True)]
        for k in range(n_workers)
    ]
    progress, abandoned = Progress(), Event()

    def work(turn: int, k: int) -> tuple[Progress, Moves]:
        forked = state.spare_forks[k] = fork(state, state.spare_forks.get(k))
        share = _share(queues[k], turn, n_rounds)
        try:
            done = _work_through(
                loss, forked, penalty, share, lambda: abandoned.is_set() or expired(), n_in_pass
            )
        except BaseException:
            abandoned.set()
            raise
        return done, Moves.of(forked, state, penalty.alpha)

    with thread_map(n_workers) as each:
        try:
            for turn in range(n_rounds):
                done, moves = zip(*each(partial(work, turn), range(n_workers)), strict=True)
                join = partial(join_rows, state, moves, loss.nonnegative, of=n_workers)
                squared_norm = sum(each(join, range(n_workers)))
                join_counters(state, moves)
                penalised = join_penalty(state, moves, penalty, squared_norm)
                total, n_seen = sum(d.total for d in done), sum(d.n_seen for d in done)
                progress = progress.then(Progress(total, n_seen, penalised))
                del moves, join
                if expired():
                    break
        finally:
            abandoned.set()  # after Ctrl-C, the pool waits for its threads
    return progress


def _work_through(
    loss: BatchLoss,
    state: SGDState,
    penalty: ElasticNet,
    runs: Sequence[Subset],
    expired: Expired,
    n_in_pass: int,
) -> Progress:
    stepper = loss.step_rule.stepper(state, penalty, loss)
    skip = np.clip((_LONG_PASS / max(n_in_pass, 1)) ** 2, _LEAST_SKIP, 1)
    total, n_seen = 0.0, 0
    for data, order in runs:
        chunks = data.chunks(order, _WORK_PER_CALL // loss.predictor.work_per_part(data))
        losses = stepper.run(data, chunks, _NEGLIGIBLE * skip * loss.formula.gradient_scale)
        for chunk, value in zip(chunks, losses, strict=True):
            total += value
            n_seen += len(chunk)
            if expired():
                return Progress(total, n_seen, stepper.finish())
    return Progress(total, n_seen, stepper.finish())


def _share(runs: Sequence[Subset], turn: int, n_turns: int) -> list[Subset]:
    """One of ``n_turns`` consecutive parts of the steps."""
    n = sum(len(order) for _, order in runs)
    start, stop = n * turn // n_turns, n * (turn + 1) // n_turns
    share = []
    for data, order in runs:
        share.append(Subset(data, order[max(start, 0) : max(stop, 0)]))
        start, stop = start - len(order), stop - len(order)
    return [run for run in share if len(run[1])] or share[:1]


def _plan(loss: BatchLoss, state: SGDState, runs: Sequence[Subset]) -> tuple[int, int]:
    """How many threads pay, and how often they can afford to join their weights."""
    n_threads, predictor = loss.n_threads, loss.predictor
    if n_threads == 1 or not state.may_fork:
        return 1, 1
    work = sum(
        int(data.lengths[order].sum()) * predictor.work_per_part(data) for data, order in runs
    )
    n_shares = min(
        work // max(_WORK_PER_WEIGHT * state.weights.size, _LEAST_WORK),
        sum(len(order) for _, order in runs) // _FEWEST_STEPS,
    )
    room = total_memory() / 4 / (2 * state.weights.nbytes)
    n_workers = int(max(1, min(n_threads, n_shares, room)))
    return n_workers, int(np.clip(n_shares // (4 * n_workers), 1, _MOST_ROUNDS))
