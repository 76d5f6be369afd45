"""The backend for shards, of which only a few are loaded at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed, Shard, Spool, Subset, offsets_of
from pslearn._training.backend import Backend, Expired, Positions
from pslearn._training.batch_loss import BatchLoss
from pslearn._training.workers import Progress, descend
from pslearn.solvers import ElasticNet, SGDState

# Stochastic steps alternate between several shards, since a stream is seldom shuffled.
_SHARDS_AT_ONCE = 8  # for each thread
_TURNS = 32


@dataclass(frozen=True, eq=False)
class Members:
    """Which of a shard's examples a problem has, and how many of those are labelled or not."""

    n_examples: int
    n_unlabelled: int
    only: Examples | None = None  # None for all, less those left out
    left_out: Examples | None = None

    def among(self, examples: Examples) -> Examples:
        if self.only is not None:
            return np.intersect1d(examples, self.only, assume_unique=True)
        if self.left_out is None:
            return examples
        return np.setdiff1d(examples, self.left_out, assume_unique=True)

    def counted(self, data: Packed) -> "Members":
        labelled, unlabelled = self.among(data.labelled()), self.among(data.unlabelled())
        return replace(self, n_examples=len(labelled), n_unlabelled=len(unlabelled))

    def without(self, labelled: Examples) -> "Members":
        rest = replace(self, n_examples=self.n_examples - len(labelled))
        if self.only is not None:
            return replace(rest, only=np.setdiff1d(self.only, labelled))
        before = labelled if self.left_out is None else self.left_out
        return replace(rest, left_out=np.union1d(before, labelled))


@dataclass(frozen=True, eq=False)
class OnShards:
    """See `Backend`. Sample weights are used as the shards have them."""

    shards: Sequence[Shard]
    members: Sequence[Members]

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> "OnShards":
        return cls(shards, [Members(0, 0).counted(shard.load()) for shard in shards])

    @property
    def n_examples(self) -> int:
        return sum(own.n_examples for own in self.members)

    @property
    def n_unlabelled(self) -> int:
        return sum(own.n_unlabelled for own in self.members)

    def batches(self, with_unlabelled: bool = False) -> Iterator[Subset]:
        for i, own in enumerate(self.members):
            if with_unlabelled and own.n_unlabelled:
                data, labelled = self._batch(i)
                yield Subset(data, np.union1d(labelled, own.among(data.unlabelled())))
            elif own.n_examples:
                yield self._batch(i)

    def _batch(self, i: int) -> Subset:
        data = self.shards[i].load()
        return Subset(data, self.members[i].among(data.labelled()))

    def select(self, labelled: Positions, unlabelled: Positions) -> Iterator[Subset]:
        firsts = _by_shard(labelled, [own.n_examples for own in self.members])
        seconds = _by_shard(unlabelled, [own.n_unlabelled for own in self.members])
        for i, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
            if len(first) or len(second):
                data, examples = self._batch(i)
                others = self.members[i].among(data.unlabelled())[second]
                yield Subset(data, np.union1d(examples[first], others))

    def split(self, held: Positions) -> tuple[Backend, Backend]:
        by_shard = _by_shard(held, [own.n_examples for own in self.members])
        apart = [
            self._batch(i).examples[own] if len(own) else own for i, own in enumerate(by_shard)
        ]
        rest = [own.without(examples) for own, examples in zip(self.members, apart, strict=True)]
        others = [Members(len(examples), 0, examples) for examples in apart]
        return replace(self, members=rest), OnShards(self.shards, others)

    def relabelled(self, function: Callable[[Packed], Packed]) -> "OnShards":
        spool, shards, members, total_weight = Spool(), [], [], 0.0
        for shard, own in zip(self.shards, self.members, strict=True):
            if own.n_examples or own.n_unlabelled:
                changed, data = spool.changed(shard, function)
                shards.append(changed)
                members.append(own.counted(data))
                total_weight += data.weights_of(own.among(data.labelled())).sum()
        scale = sum(own.n_examples for own in members) / total_weight if total_weight else 1.0
        return OnShards([replace(shard, weight_scale=scale) for shard in shards], members)

    def whole(self) -> Subset | None:
        return None

    def fingerprint(self) -> list[Any]:
        return [value for shard in self.shards for value in shard.fingerprint()]

    def anchor(self, loss: BatchLoss, w: NDArray) -> NDArray:
        """The weights, to decode again in each pass: a state for every part might not fit."""
        return w.copy()

    def add_gradient(self, loss: BatchLoss, w: NDArray, gradient: NDArray | None) -> float:
        total, anchor = 0.0, loss.anchor
        for data, examples in self.batches():
            frozen = None if anchor is None else loss.subtracted_argmax(data, examples, anchor)
            total += loss.add_gradient(data, examples, w, gradient, frozen)
        return total

    def epoch(
        self,
        loss: BatchLoss,
        state: SGDState,
        penalty: ElasticNet,
        rng: np.random.Generator,
        expired: Expired,
    ) -> float:
        return self.descend(loss, state, penalty, rng, expired).objective

    def descend(
        self,
        loss: BatchLoss,
        state: SGDState,
        penalty: ElasticNet,
        rng: np.random.Generator,
        expired: Expired,
    ) -> Progress:
        order = rng.permutation(np.flatnonzero([own.n_examples for own in self.members]))
        n_threads = loss.n_threads if state.may_fork else 1
        n_turns, progress = max(_TURNS // n_threads, 1), Progress()
        for group in np.array_split(order, -(-len(order) // (_SHARDS_AT_ONCE * n_threads))):
            batches = [self._batch(i) for i in group]
            turns = [np.array_split(rng.permutation(batch.examples), n_turns) for batch in batches]
            runs = [
                Subset(batch.data, own[turn])
                for turn in range(n_turns)
                for batch, own in zip(batches, turns, strict=True)
                if len(own[turn])
            ]
            progress = progress.then(descend(loss, state, penalty, runs, expired))
            del batches, runs
            if expired():
                break
        return progress


def _by_shard(positions: Positions, counts: list[int]) -> list[Positions]:
    """Positions among all the examples, as positions among each shard's ``counts``."""
    starts = offsets_of(np.array(counts, np.int64))
    cuts = np.searchsorted(positions, starts)
    return [positions[cuts[i] : cuts[i + 1]] - starts[i] for i in range(len(counts))]
