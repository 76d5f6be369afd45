"""The backend whose passes run on a cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MemoryShard, Packed, Shard, Subset, aligned_zeros
from pslearn._training import BatchLoss, Expired, Members, OnShards, Problem, Progress
from pslearn.distributed._cluster import Cluster, live_workers
from pslearn.solvers import (
    ElasticNet,
    SGDState,
    SparseMoves,
    fork,
    join_counters,
    join_penalty,
    join_rows,
)

_SHARDS_PER_GROUP = 4  # with fewer, groups differ too much in size, so the examples are dealt anew


@dataclass(frozen=True, eq=False)
class OnCluster(OnShards):
    """Trial fits and checks on held-out examples are small, and stay with the client."""

    cluster: Cluster

    def relabelled(self, function: Callable[[Packed], Packed]) -> "OnCluster":
        """The client relabels. The workers get the new shards when a pass first needs them."""
        return _on_cluster(
            super().relabelled(function), self.cluster.client, len(self.cluster.groups)
        )

    def add_gradient(self, loss: BatchLoss, w: NDArray, gradient: NDArray | None) -> float:
        if gradient is None:
            return self._sum(loss, _value, (_Sparse.of(w),))
        summed: _Total = self._sum(loss, _total, (_Sparse.of(w.astype(np.float64, copy=False)),))
        summed.gradient.add_to(gradient)
        return summed.value

    def descend(
        self,
        loss: BatchLoss,
        state: SGDState,
        penalty: ElasticNet,
        rng: np.random.Generator,
        expired: Expired,
    ) -> Progress:
        """Each group makes a whole pass from the same weights, and then they are mixed."""
        if not loss.step_rule.joins:
            return super().descend(loss, state, penalty, rng, expired)
        sent = _SentState.of(state, loss.predictor.structure.n_states)
        summed: _Epoch = self._sum(loss, _epoch, (sent, penalty, int(rng.integers(2**63))))
        moves = [summed.moves.dense(state, penalty.alpha)]
        squared_norm = join_rows(state, moves, loss.nonnegative)
        join_counters(state, moves)
        penalised = join_penalty(state, moves, penalty, squared_norm)
        return Progress(summed.total, moves[0].n_steps, penalised)

    def _sum(self, loss: BatchLoss, function: Any, arguments: tuple) -> Any:
        members = [[self.members[i] for i in group] for group in self.cluster.groups]
        busy = [group for group, own in enumerate(members) if any(m.n_examples for m in own)]
        return self.cluster.sum(function, _Call(loss, members, arguments), busy)


def spread(problem: Problem, client: Any) -> Problem:
    """``problem`` with one group of shards for each of the client's workers."""
    n_groups, backend = len(live_workers(client)), problem.backend
    if not isinstance(backend, OnShards) or (
        len(backend.shards) < _SHARDS_PER_GROUP * n_groups and len(backend.shards) % n_groups
    ):
        backend = _dealt(list(backend.batches(with_unlabelled=True)), n_groups)
    return replace(problem, backend=_on_cluster(backend, client, n_groups))


def _on_cluster(backend: OnShards, client: Any, n_groups: int) -> OnCluster:
    return OnCluster(backend.shards, backend.members, Cluster(client, backend.shards, n_groups))


def _dealt(batches: list[Subset], n_groups: int) -> OnShards:
    n_cuts = min(n_groups, -(-2 * _SHARDS_PER_GROUP * n_groups // max(len(batches), 1)))
    shards = [
        _Slice(MemoryShard(batch.data), examples)
        for batch in batches
        for examples in np.array_split(batch.examples, n_cuts)
    ]
    return OnShards.of(shards)


@dataclass(frozen=True, eq=False)
class _Slice:
    """Some examples of a shard. Only they travel to a worker."""

    shard: Shard
    examples: NDArray[np.int64]

    def load(self) -> Packed:
        return self.shard.load().take(self.examples)

    def fingerprint(self) -> list[Any]:
        return MemoryShard(self.load()).fingerprint()

    def __reduce__(self) -> tuple:
        return MemoryShard, (self.load(),)


@dataclass(frozen=True, eq=False)
class _Call:
    """All that the groups need for one pass, beside the shards that they hold."""

    loss: BatchLoss
    members: Sequence[Sequence[Members]]  # by group
    arguments: tuple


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
class _SentState:
    """An `SGDState` without its padding, or the rows that no step has met."""

    small: SGDState  # forks start their own sum of updates, and need only know whether there is one
    rows: NDArray[np.int64]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, state: SGDState, n_columns: int) -> "_SentState":
        is_met = state.accumulators[:, 0] != np.float32(state.initial_accumulator)
        rows = np.flatnonzero(is_met | (np.einsum("ij,ij->i", state.weights, state.weights) > 0))
        small = replace(
            state,
            weights=state.weights[rows, :n_columns],
            accumulators=state.accumulators[rows, 0],
            update_sum=None if state.update_sum is None else np.empty(0),
        )
        return cls(small, rows, state.weights.shape)

    def whole(self) -> SGDState:
        small, weights = self.small, aligned_zeros(self.shape, np.float32)
        accumulators = SGDState.at(weights, 0, small.initial_accumulator).accumulators
        weights[self.rows, : small.weights.shape[1]] = small.weights
        accumulators[self.rows, 0] = small.accumulators
        return replace(small, weights=weights, accumulators=accumulators)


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
    moves: SparseMoves

    def __add__(self, other: "_Epoch") -> "_Epoch":
        return _Epoch(self.total + other.total, self.moves + other.moves)


def _value(group: int, shards: list[Shard], call: _Call) -> float:
    backend, (w,) = OnShards(shards, call.members[group]), call.arguments
    return backend.add_gradient(call.loss, w.dense(), None)


def _total(group: int, shards: list[Shard], call: _Call) -> _Total:
    backend, (w,) = OnShards(shards, call.members[group]), call.arguments
    gradient = aligned_zeros((w.size,), np.float64)
    value = backend.add_gradient(call.loss, w.dense(), gradient)
    return _Total(value, _Sparse.of(gradient))


def _epoch(group: int, shards: list[Shard], call: _Call) -> _Epoch:
    sent, penalty, seed = call.arguments
    state, n_columns = sent.whole(), call.loss.predictor.structure.n_states
    forked = fork(state)
    rng = np.random.default_rng([seed, group])
    backend = OnShards(shards, call.members[group])
    progress = backend.descend(call.loss, forked, penalty, rng, lambda: False)
    return _Epoch(progress.total, SparseMoves.of(forked, state, penalty.alpha, n_columns))
