"""Stochastic steps on one thread or several. Threads share no weights, so a run is repeatable."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from pslearn._common import thread_map
from pslearn._data import aligned_zeros
from pslearn._training.backend import Expired, Piece
from pslearn._training.memory import total_memory
from pslearn.solvers import Descent, Moves, Penalty, fork, join_counters, join_penalty, join_rows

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
    risk: Any, descent: Descent, penalty: Penalty, runs: Sequence[Piece], expired: Expired
) -> Progress:
    """One step of a `MeanLoss` for each example of ``runs``, in their order.

    Long examples get a step for each of their pieces, in random order.
    """
    n_examples = sum(len(run.examples) for run in runs)
    rng = np.random.default_rng(descent.n_steps)
    runs = [_in_pieces(risk, run, rng) for run in runs]
    share = n_examples / sum(len(run.examples) for run in runs)  # of an example in a step
    progress = _descend(risk, descent, penalty.scaled(share), runs, expired)
    return Progress(progress.total, progress.n_seen * share, progress.penalty / share)


def _in_pieces(risk: Any, run: Piece, rng: np.random.Generator) -> Piece:
    structure = risk.problem.structure
    if risk.formula.surrogate and structure.scorer.steps_by_parts and structure.has_part_codes:
        pieces = run.data.labelled_parts(run.examples)
    else:
        pieces = structure.in_pieces(run.data, run.examples)
    return run if pieces is None else Piece(pieces[0], rng.permutation(pieces[1]))


def _descend(
    risk: Any, descent: Descent, penalty: Penalty, runs: Sequence[Piece], expired: Expired
) -> Progress:
    n_lanes, n_rounds = _plan(risk, descent, runs)
    n_in_pass = sum(len(order) for _, order in runs)
    if n_lanes == 1:
        return _lane(risk, descent, penalty, runs, expired, n_in_pass)
    # Every lane gets a like share of every run.
    pieces = [np.array_split(order, n_lanes) for _, order in runs]
    lanes = [
        [Piece(run.data, own[k]) for run, own in zip(runs, pieces, strict=True)]
        for k in range(n_lanes)
    ]
    copies = [aligned_zeros(descent.weights.shape, descent.weights.dtype) for _ in lanes]
    progress, abandoned = Progress(), Event()

    def work(turn: int, k: int) -> tuple[Progress, Moves]:
        forked = fork(descent, copies[k])
        share = _share(lanes[k], turn, n_rounds)
        try:
            done = _lane(
                risk, forked, penalty, share, lambda: abandoned.is_set() or expired(), n_in_pass
            )
        except BaseException:
            abandoned.set()
            raise
        return done, Moves.of(forked, descent, penalty.alpha)

    with thread_map(n_lanes) as each:
        try:
            for turn in range(n_rounds):
                done, moves = zip(*each(partial(work, turn), range(n_lanes)), strict=True)
                join = partial(join_rows, descent, moves, risk.nonnegative, of=n_lanes)
                squared_norm = sum(each(join, range(n_lanes)))
                join_counters(descent, moves)
                penalised = join_penalty(descent, moves, penalty, squared_norm)
                total, n_seen = sum(d.total for d in done), sum(d.n_seen for d in done)
                progress = progress.then(Progress(total, n_seen, penalised))
                del moves, join
                if expired():
                    break
        finally:
            abandoned.set()  # after Ctrl-C, the pool waits for its threads
    return progress


def _lane(
    risk: Any,
    descent: Descent,
    penalty: Penalty,
    runs: Sequence[Piece],
    expired: Expired,
    n_in_pass: int,
) -> Progress:
    structure, formula = risk.problem.structure, risk.formula
    stepper = structure.stepper(descent, penalty)
    skip = np.clip((_LONG_PASS / max(n_in_pass, 1)) ** 2, _LEAST_SKIP, 1)
    total, n_seen = 0.0, 0
    for data, order in runs:
        evaluator = structure.evaluator(data, formula)
        for chunk in data.chunks(order, _WORK_PER_CALL // structure.work_per_part(data)):
            total += stepper.run(evaluator, data, chunk, _NEGLIGIBLE * skip * formula.pull)
            n_seen += len(chunk)
            if expired():
                return Progress(total, n_seen, stepper.finish())
    return Progress(total, n_seen, stepper.finish())


def _share(runs: Sequence[Piece], turn: int, n_turns: int) -> list[Piece]:
    """One of ``n_turns`` consecutive parts of the steps."""
    n = sum(len(order) for _, order in runs)
    start, stop = n * turn // n_turns, n * (turn + 1) // n_turns
    share = []
    for data, order in runs:
        share.append(Piece(data, order[max(start, 0) : max(stop, 0)]))
        start, stop = start - len(order), stop - len(order)
    return [run for run in share if len(run[1])] or share[:1]


def _plan(risk: Any, descent: Descent, runs: Sequence[Piece]) -> tuple[int, int]:
    """How many threads pay, and how often they can afford to join their weights."""
    n_threads, structure = risk.problem.n_threads, risk.problem.structure
    if n_threads == 1 or not descent.may_fork:
        return 1, 1
    work = sum(
        int(data.lengths[order].sum()) * structure.work_per_part(data) for data, order in runs
    )
    n_shares = min(
        work // max(_WORK_PER_WEIGHT * descent.weights.size, _LEAST_WORK),
        sum(len(order) for _, order in runs) // _FEWEST_STEPS,
    )
    room = total_memory() / 4 / (2 * descent.weights.nbytes)
    n_lanes = int(max(1, min(n_threads, n_shares, room)))
    return n_lanes, int(np.clip(n_shares // (4 * n_lanes), 1, _MOST_ROUNDS))
