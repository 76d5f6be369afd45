"""The backend for shards, of which only a few are loaded at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Shard, concatenate, offsets_of
from pslearn._training.backend import Backend, Expired, Piece
from pslearn._training.in_memory import InMemory
from pslearn._training.lanes import Progress, descend
from pslearn.solvers import Descent, Penalty

# Stochastic steps alternate between several shards, since a stream is seldom shuffled.
_SHARDS_AT_ONCE = 8  # for each thread
_TURNS = 32
_GATHERED_PARTS = 1 << 19  # held-back examples are copied into memory up to this size


@dataclass(frozen=True, eq=False)
class Choice:
    """Which of a shard's labelled examples a problem has."""

    n_examples: int
    positions: NDArray[np.int64] | None = None  # those that it has; None for all
    left_out: NDArray[np.int64] | None = None

    def of(self, labelled: NDArray[np.int64]) -> NDArray[np.int64]:
        if self.positions is not None:
            return labelled[self.positions]
        return labelled if self.left_out is None else np.delete(labelled, self.left_out)

    def split(self, held: NDArray[np.int64]) -> tuple["Choice", "Choice"]:
        """The rest, and the examples at ``held`` among this choice's."""
        before = np.empty(0, np.int64) if self.left_out is None else self.left_out
        if self.positions is not None:
            rest = Choice(self.n_examples - len(held), np.delete(self.positions, held))
            return rest, Choice(len(held), self.positions[held])
        held = self.of(np.arange(self.n_examples + len(before)))[held]
        rest = Choice(self.n_examples - len(held), None, np.union1d(before, held))
        return rest, Choice(len(held), held)


@dataclass(frozen=True, eq=False)
class OnShards:
    """See `Backend`. Sample weights are used as the shards have them."""

    shards: Sequence[Shard]
    choices: Sequence[Choice]

    @classmethod
    def of(cls, shards: Sequence[Shard]) -> "OnShards":
        return cls(shards, [Choice(len(shard.load().labelled())) for shard in shards])

    @property
    def n_examples(self) -> int:
        return sum(choice.n_examples for choice in self.choices)

    def pieces(self, order: Any = None) -> Iterator[Piece]:
        for i in range(len(self.shards)) if order is None else order:
            if self.choices[i].n_examples:
                data = self.shards[i].load()
                yield Piece(data, self.choices[i].of(data.labelled()))

    def split(self, held: NDArray[np.int64], n_parts: float) -> tuple[Backend, Backend]:
        rest, apart = self._split_choices(held)
        if n_parts > _GATHERED_PARTS:
            return replace(self, choices=rest), OnShards(self.shards, apart)
        data, examples = self.gather(held)
        return replace(self, choices=rest), InMemory(data, examples)

    def whole(self) -> Piece | None:
        return None

    def gather(self, positions: NDArray[np.int64]) -> Piece:
        chosen = OnShards(self.shards, self._split_choices(positions)[1])
        data = concatenate([data.take(examples) for data, examples in chosen.pieces()])
        return Piece(data, data.everything)

    def _split_choices(self, held: NDArray[np.int64]) -> tuple[Sequence[Choice], Sequence[Choice]]:
        starts = offsets_of(np.array([choice.n_examples for choice in self.choices]))
        cuts = np.searchsorted(held, starts)
        pairs = [
            choice.split(held[cuts[i] : cuts[i + 1]] - starts[i])
            for i, choice in enumerate(self.choices)
        ]
        return [rest for rest, _ in pairs], [apart for _, apart in pairs]

    def fingerprint(self) -> list[Any]:
        return [value for shard in self.shards for value in shard.fingerprint()]

    def anchor(self, risk: Any, w: NDArray) -> NDArray:
        """The weights, to decode again in each pass: a state for every part might not fit."""
        return w.copy()

    def add_gradient(self, risk: Any, w: NDArray, gradient: NDArray | None) -> float:
        total = 0.0
        for piece in self.pieces():
            frozen = None if risk.anchor is None else risk.subtracted_argmax(piece, risk.anchor)
            total += risk.add_piece(piece, w, gradient, frozen)
        return total

    def epoch(
        self,
        risk: Any,
        descent: Descent,
        penalty: Penalty,
        rng: np.random.Generator,
        expired: Expired,
    ) -> float:
        return self.descend(risk, descent, penalty, rng, expired).objective

    def descend(
        self,
        risk: Any,
        descent: Descent,
        penalty: Penalty,
        rng: np.random.Generator,
        expired: Expired,
    ) -> Progress:
        order = rng.permutation(np.flatnonzero([choice.n_examples for choice in self.choices]))
        n_threads = risk.problem.n_threads if descent.may_fork else 1
        n_turns, progress = max(_TURNS // n_threads, 1), Progress()
        for group in np.array_split(order, -(-len(order) // (_SHARDS_AT_ONCE * n_threads))):
            pieces = list(self.pieces(group))
            turns = [np.array_split(rng.permutation(piece.examples), n_turns) for piece in pieces]
            runs = [
                Piece(piece.data, own[turn])
                for turn in range(n_turns)
                for piece, own in zip(pieces, turns, strict=True)
                if len(own[turn])
            ]
            progress = progress.then(descend(risk, descent, penalty, runs, expired))
            del pieces, runs
            if expired():
                break
        return progress
