"""The backend whose passes run on a cluster."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MemoryShard, Shard, aligned_zeros
from pslearn._training import Choice, Expired, MeanLoss, OnShards, Problem, Progress
from pslearn.distributed._cluster import Cluster, live_workers
from pslearn.solvers import Descent, Moves, Penalty, fork, join_counters, join_penalty, join_rows

_SHARDS_PER_LANE = 4  # with fewer, lanes differ too much in size, so the examples are dealt anew


@dataclass(frozen=True, eq=False)
class OnCluster(OnShards):
    """Trial fits and checks on held-back examples are small, and stay with the client."""

    cluster: Cluster

    def add_gradient(self, risk: MeanLoss, w: NDArray, gradient: NDArray | None) -> float:
        summed: _Total = self._sum(risk, _total, (_Sparse.of(w.astype(np.float64, copy=False)),))
        if gradient is not None:
            summed.gradient.add_to(gradient)
        return summed.value

    def descend(
        self,
        risk: MeanLoss,
        descent: Descent,
        penalty: Penalty,
        rng: np.random.Generator,
        expired: Expired,
    ) -> Progress:
        """Each lane makes a whole pass from the same weights, and then they are mixed."""
        # Forks start their own lag, and need only know whether there is one.
        sent = replace(descent, lag=None if descent.lag is None else np.empty(0))
        summed: _Epoch = self._sum(risk, _epoch, (sent, penalty, int(rng.integers(2**63))))
        squared_norm = join_rows(descent, [summed.moves], risk.nonnegative)
        join_counters(descent, [summed.moves])
        penalised = join_penalty(descent, [summed.moves], penalty, squared_norm)
        return Progress(summed.total, summed.moves.n_steps, penalised)

    def _sum(self, risk: MeanLoss, function: Any, arguments: tuple) -> Any:
        choices = [[self.choices[i] for i in lane] for lane in self.cluster.lanes]
        busy = [lane for lane, own in enumerate(choices) if any(c.n_examples for c in own)]
        bare = replace(risk, problem=replace(risk.problem, backend=OnShards((), ())))
        return self.cluster.sum(function, _Call(bare, choices, arguments), busy)


def spread(problem: Problem, client: Any) -> Problem:
    """``problem`` with one lane of shards for each of the client's workers."""
    n_lanes, backend = len(live_workers(client)), problem.backend
    if not isinstance(backend, OnShards) or (
        len(backend.shards) < _SHARDS_PER_LANE * n_lanes and len(backend.shards) % n_lanes
    ):
        backend = _dealt(list(backend.pieces()), n_lanes)
    cluster = Cluster(client, backend.shards, n_lanes)
    return replace(problem, backend=OnCluster(backend.shards, backend.choices, cluster))


def _dealt(pieces: list[Any], n_lanes: int) -> OnShards:
    n_cuts = min(n_lanes, -(-2 * _SHARDS_PER_LANE * n_lanes // max(len(pieces), 1)))
    shards = [
        _Slice(MemoryShard(piece.data), examples)
        for piece in pieces
        for examples in np.array_split(piece.examples, n_cuts)
    ]
    return OnShards.of(shards)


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
class _Call:
    """All that the lanes need for one pass, beside the shards that they hold."""

    without_shards: MeanLoss
    choices: list[list[Choice]]  # by lane
    arguments: tuple

    def risk(self, lane: int, shards: list[Shard]) -> MeanLoss:
        risk = self.without_shards
        problem = replace(risk.problem, backend=OnShards(shards, self.choices[lane]))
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
    value = risk.problem.backend.add_gradient(risk, w.dense(), gradient)
    return _Total(value, _Sparse.of(gradient))


def _epoch(lane: int, shards: list[Shard], call: _Call) -> _Epoch:
    descent, penalty, seed = call.arguments
    forked = fork(descent, aligned_zeros(descent.weights.shape, descent.weights.dtype))
    rng = np.random.default_rng([seed, lane])
    risk: Any = call.risk(lane, shards)
    progress = risk.problem.backend.descend(risk, forked, penalty, rng, lambda: False)
    return _Epoch(progress.total, Moves.of(forked, descent, penalty.alpha))
