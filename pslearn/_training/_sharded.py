"""The problem of a built-in structure on shards, of which only a few are loaded at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Shard, Tables, aligned_zeros, concatenate, offsets_of
from pslearn._losses import Formula
from pslearn._training._epoch import Expired, Progress, descend
from pslearn._training._packed import PackedProblem, labelled_examples
from pslearn._training._problem import Problem
from pslearn._training._risk import LessTangent, PackedRisk, new_descent
from pslearn.solvers import Descent, Risk, Vector
from pslearn.structures._compiled import CompiledStructure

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
class ShardedProblem:
    """See ``Problem``. Sample weights are used as the shards have them."""

    structure: CompiledStructure
    tables: Tables
    shards: Sequence[Shard]
    choices: Sequence[Choice]
    counts: NDArray[np.int64]
    work_per_part: float
    squared_norm: float
    n_threads: int = 1

    @classmethod
    def of(
        cls, structure: CompiledStructure, tables: Tables, shards: Sequence[Shard], n_threads: int
    ) -> Self:
        """Reads each shard once."""
        choices, counts = [], np.zeros(len(tables.cost), np.int64)
        work = squares = 0.0
        for shard in shards:
            data = shard.load()
            piece = PackedProblem(structure, data, tables, labelled_examples(data))
            choices.append(Choice(piece.n_examples))
            counts += piece.counts
            work += piece.work
            squares += piece.squared_norm * len(piece.codes)
        n_parts = max(int(counts.sum()), 1)
        means = work / n_parts, squares / n_parts
        return cls(structure, tables, shards, choices, counts, *means, n_threads)

    @property
    def n_examples(self) -> int:
        return sum(choice.n_examples for choice in self.choices)

    @property
    def n_weights(self) -> int:
        return self.structure.n_weights

    @property
    def work(self) -> float:
        return float(self.counts.sum() * self.work_per_part)

    @property
    def has_marginals(self) -> bool:
        return self.structure.has_marginals

    @property
    def has_pairwise(self) -> bool:
        return self.structure.n_pairwise_rows > 0

    def pieces(self, order: Any = None) -> Iterator[PackedProblem]:
        """The problem of each shard that has examples, loaded in turn."""
        for i in range(len(self.shards)) if order is None else order:
            if self.choices[i].n_examples:
                data = self.shards[i].load()
                examples = self.choices[i].of(labelled_examples(data))
                yield PackedProblem(self.structure, data, self.tables, examples, self.n_threads)

    def risk(self, loss: Formula) -> "ShardedRisk":
        return ShardedRisk(self, loss, loss.is_convex(self.counts))

    def errors(self, w: NDArray) -> NDArray[np.float64]:
        return np.concatenate([piece.errors(w) for piece in self.pieces()])

    def log_loss(self, w: NDArray, temperature: float) -> float:
        return sum(piece.log_loss(w, temperature) for piece in self.pieces())

    def adjust_start(self, w: NDArray, offsets: NDArray[np.float64] | None) -> None:
        next(self.pieces()).adjust_start(w, offsets)

    def split(self, held: NDArray[np.int64]) -> tuple[Self, Problem]:
        rest, apart = self._split_choices(held)
        # A plain ShardedProblem, since a subclass may keep its shards elsewhere.
        other: Any = ShardedProblem(
            self.structure, self.tables, self.shards, apart, self.counts, self.work_per_part,
            self.squared_norm, self.n_threads,
        )  # fmt: skip
        if len(held) / self.n_examples * self.counts.sum() <= _GATHERED_PARTS:
            other = other._gathered()
        else:
            other = replace(other, counts=sum(piece.counts for piece in other.pieces()))
        return replace(self, choices=rest, counts=self.counts - other.counts), other

    def sample(self, positions: NDArray[np.int64]) -> Problem:
        return replace(self, choices=self._split_choices(positions)[1])._gathered().compact()

    def _split_choices(self, held: NDArray[np.int64]) -> tuple[Sequence[Choice], Sequence[Choice]]:
        starts = offsets_of(np.array([choice.n_examples for choice in self.choices]))
        cuts = np.searchsorted(held, starts)
        pairs = [
            choice.split(held[cuts[i] : cuts[i + 1]] - starts[i])
            for i, choice in enumerate(self.choices)
        ]
        return [rest for rest, _ in pairs], [apart for _, apart in pairs]

    def _gathered(self) -> PackedProblem:
        data = concatenate([piece.data.take(piece.examples) for piece in self.pieces()])
        return PackedProblem(self.structure, data, self.tables, data.everything, self.n_threads)


@dataclass(frozen=True, eq=False)
class ShardedRisk:
    """A ``Risk`` with majorisers and stochastic epochs, whose memory does not grow with shards."""

    problem: ShardedProblem
    loss: Formula
    convex: bool
    anchor: Vector | None = None  # where the subtracted term's argmax is taken

    affine_majorizers = True

    @property
    def n_weights(self) -> int:
        return self.problem.n_weights

    @property
    def exact(self) -> bool:
        return self.problem.structure.exact or self.loss.surrogate is not None

    @property
    def smooth(self) -> bool:
        return self.loss.smooth

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return self.problem.structure.nonnegative

    def value_and_grad(self, w: Vector) -> tuple[float, Vector]:
        gradient = aligned_zeros((self.n_weights,), np.float64)
        total = self.total(np.ascontiguousarray(w, np.float64), gradient)
        gradient *= 1 / self.problem.n_examples
        return total / self.problem.n_examples, gradient

    def total(self, w: NDArray, gradient: NDArray) -> float:
        """The sum of the weighted losses. Its gradient is added to ``gradient``."""
        return sum(risk.total(w, gradient) for risk in self._risks())

    def majorize(self, w: Vector) -> Risk:
        """Keeps ``w`` and decodes again in each pass, since labels for every part might not fit."""
        if self.convex or self.loss.minus is None:
            return self
        if self.loss.minus.tau == 0:
            return replace(self, convex=True, anchor=w.copy())
        kept, dropped = (
            replace(self, loss=Formula(term), convex=True)
            for term in (self.loss.plus, self.loss.minus)
        )
        return LessTangent(kept, dropped, w)

    def descent(self, start: NDArray | None) -> Descent:
        return new_descent(self.problem.structure, self.loss, self.problem.squared_norm, start)

    def epoch(
        self, descent: Descent, alpha: float, rng: np.random.Generator, expired: Expired
    ) -> float:
        return self.descend(descent, alpha, rng, expired).objective(alpha)

    def descend(
        self, descent: Descent, alpha: float, rng: np.random.Generator, expired: Expired
    ) -> Progress:
        order = rng.permutation(np.flatnonzero([c.n_examples for c in self.problem.choices]))
        n_threads = self.problem.n_threads if descent.may_fork else 1
        n_turns, progress = max(_TURNS // n_threads, 1), Progress()
        for group in np.array_split(order, -(-len(order) // (_SHARDS_AT_ONCE * n_threads))):
            risks = list(self._risks(group))
            turns = [np.array_split(rng.permutation(risk.examples), n_turns) for risk in risks]
            runs = [
                (risk, own[turn])
                for turn in range(n_turns)
                for risk, own in zip(risks, turns, strict=True)
                if len(own[turn])
            ]
            progress = progress.then(descend(descent, alpha, runs, n_threads, expired))
            del risks, runs
            if expired():
                break
        return progress

    def _risks(self, order: Any = None) -> Iterator[PackedRisk]:
        for p in self.problem.pieces(order):
            risk = PackedRisk(p.structure, p.data, p.examples, self.loss, self.convex, p.n_threads)
            yield risk if self.anchor is None else risk.frozen_at(self.anchor)
