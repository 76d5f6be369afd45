"""A sharded problem whose passes run on a cluster."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MemoryShard, Shard, aligned_zeros
from pslearn._losses import Formula
from pslearn._training._epoch import Expired, Progress
from pslearn._training._packed import PackedProblem
from pslearn._training._sharded import Choice, ShardedProblem, ShardedRisk
from pslearn.distributed._cluster import Cluster, live_workers
from pslearn.solvers import Descent, Moves, fork, join_counters, join_rows

_SHARDS_PER_LANE = 4  # with fewer, lanes differ too much in size, so the examples are dealt anew


@dataclass(frozen=True, eq=False)
class ClusterProblem(ShardedProblem):
    """Trial fits and checks on held-back examples are small, and stay with the client."""

    cluster: Cluster = field(kw_only=True)

    def risk(self, loss: Formula) -> "ClusterRisk":
        return ClusterRisk(self, loss, loss.is_convex(self.counts))


def spread(problem: PackedProblem | ShardedProblem, client: Any) -> ClusterProblem:
    """``problem`` with one lane of shards for each of the client's workers."""
    n_lanes = len(live_workers(client))
    if isinstance(problem, PackedProblem):
        problem = _dealt(problem, [problem], n_lanes)
    elif len(problem.shards) < _SHARDS_PER_LANE * n_lanes and len(problem.shards) % n_lanes:
        problem = _dealt(problem, list(problem.pieces()), n_lanes)
    state = {f.name: getattr(problem, f.name) for f in fields(problem)}
    return ClusterProblem(**state, cluster=Cluster(client, problem.shards, n_lanes))


def _dealt(problem: Any, pieces: list[PackedProblem], n_lanes: int) -> ShardedProblem:
    n_cuts = min(n_lanes, -(-2 * _SHARDS_PER_LANE * n_lanes // max(len(pieces), 1)))
    shards = [
        _Slice(MemoryShard(piece.data), examples)
        for piece in pieces
        for examples in np.array_split(piece.examples, n_cuts)
    ]
    return ShardedProblem.of(problem.structure, problem.tables, shards, problem.n_threads)


@dataclass(frozen=True, eq=False)
class _Slice:
    """Some examples of a shard. Only they travel to a worker."""

    shard: Shard
    examples: NDArray[np.int64]

    def load(self) -> Any:
        return self.shard.load().take(self.examples)

    def fingerprint(self) -> list[Any]:
        return MemoryShard(self.load()).fingerprint()

    def __reduce__(self) -> tuple:
        return MemoryShard, (self.load(),)


@dataclass(frozen=True, eq=False)
class ClusterRisk(ShardedRisk):
    problem: ClusterProblem

    def total(self, w: NDArray, gradient: NDArray) -> float:
        summed: _Total = self._sum(_total, (_Sparse.of(w),))
        summed.gradient.add_to(gradient)
        return summed.value

    def descend(
        self, descent: Descent, alpha: float, rng: np.random.Generator, expired: Expired
    ) -> Progress:
        """Each lane makes a whole pass from the same weights, and then they are mixed."""
        # Forks start their own lag, and need only know whether there is one.
        sent = replace(descent, lag=None if descent.lag is None else np.empty(0))
        summed: _Epoch = self._sum(_epoch, (sent, alpha, int(rng.integers(2**63))))
        squared_norm = join_rows(descent, [summed.moves], self.nonnegative)
        join_counters(descent, [summed.moves])
        return Progress(summed.total, summed.moves.n_steps, squared_norm)

    def _sum(self, function: Any, arguments: tuple) -> Any:
        p = self.problem
        empty = ShardedProblem(
            p.structure, p.tables, (), (), p.counts, p.work_per_part, p.squared_norm, p.n_threads
        )
        choices = [[p.choices[i] for i in lane] for lane in p.cluster.lanes]
        busy = [lane for lane, own in enumerate(choices) if any(c.n_examples for c in own)]
        call = _Call(ShardedRisk(empty, self.loss, self.convex, self.anchor), choices, arguments)
        return p.cluster.sum(function, call, busy)


@dataclass(frozen=True, eq=False)
class _Call:
    """All that the lanes need for one pass, beside the shards that they hold."""

    without_shards: ShardedRisk
    choices: list[list[Choice]]  # by lane
    arguments: tuple

    def risk(self, lane: int, shards: list[Shard]) -> ShardedRisk:
        risk = self.without_shards
        problem = replace(risk.problem, shards=shards, choices=self.choices[lane])
        return replace(risk, problem=problem)


@dataclass(frozen=True, eq=False)
class _Sparse:
    """An array without its zeros: padding, unseen features, and all that a max-oracle got right."""

    size: int
    present: NDArray[np.uint8]  # one bit per entry
    values: NDArray

    @classmethod
    def of(cls, array: NDArray) -> "_Sparse":
        present = array.ravel() != 0
        return cls(array.size, np.packbits(present), array.ravel()[present])

    def add_to(self, array: NDArray) -> NDArray:
        array[np.unpackbits(self.present, count=self.size).view(bool)] += self.values
        return array

    def dense(self) -> NDArray:
        return self.add_to(aligned_zeros((self.size,), self.values.dtype))


@dataclass(frozen=True, eq=False)
class _Total:
    value: float
    gradient: _Sparse

    def __add__(self, other: "_Total") -> "_Total":
        gradient = _Sparse.of(other.gradient.add_to(self.gradient.dense()))
        return _Total(self.value + other.value, gradient)


@dataclass(frozen=True, eq=False)
class _Epoch:
    total: float
    moves: Moves

    def __add__(self, other: "_Epoch") -> "_Epoch":
        return _Epoch(self.total + other.total, self.moves + other.moves)


def _total(lane: int, shards: list[Shard], call: _Call) -> _Total:
    risk, (w,) = call.risk(lane, shards), call.arguments
    gradient = aligned_zeros((risk.n_weights,), np.float64)
    value = risk.total(w.dense(), gradient)
    return _Total(value, _Sparse.of(gradient))


def _epoch(lane: int, shards: list[Shard], call: _Call) -> _Epoch:
    descent, alpha, seed = call.arguments
    forked = fork(descent, aligned_zeros(descent.weights.shape, descent.weights.dtype))
    rng = np.random.default_rng([seed, lane])
    progress = call.risk(lane, shards).descend(forked, alpha, rng, lambda: False)
    return _Epoch(progress.total, Moves.of(forked, descent, alpha))
