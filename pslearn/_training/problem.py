"""The examples of a fit, with their targets: all that its recipe sees."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Subset, Tables, aligned_zeros, concatenate
from pslearn._losses import Formula
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._training.backend import Backend, Positions
from pslearn._training.batch_loss import BatchLoss
from pslearn._training.in_memory import InMemory
from pslearn._training.mean_loss import MeanLoss
from pslearn._training.summary import Summary
from pslearn._training.whitening import MOST_WHITENED, Moments
from pslearn.structures import BaseStructure

_FEWEST_THINNED = 500  # examples; the labels of one tend to fail together
_GATHERED_PARTS = 1 << 19  # held-out examples are copied into memory up to this size
_NONE = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Problem:
    """Examples with no weight are left out. Those with no label stay, but passes skip them.

    Change its tables or its labels only through the methods, which keep ``summary`` true.
    """

    predictor: Predictor
    tables: Tables  # of the batches that have none of their own, and the task's cost for all
    backend: Backend
    summary: Summary
    work_per_part: float
    squared_norm: float  # the mean of a part's features, bias included
    n_threads: int = 1
    features: NDArray[np.bool_] | None = None  # in a sample, which of all the sparse ones it has

    @classmethod
    def on(
        cls, predictor: Predictor, tables: Tables, backend: Backend, n_threads: int = 1
    ) -> "Problem":
        """Reads each batch once."""
        summary, n_rows, work, squares = _no_labels(tables), 0, 0.0, 0.0
        for data, examples in backend.batches():
            size = int(data.lengths[examples].sum())
            summary = summary.plus(_summary(predictor, tables, Subset(data, examples)))
            n_rows += size
            work += size * predictor.work_per_part(data)
            squares += size * predictor.squared_norm(data, examples)
        work, squares = work / max(summary.n_parts, 1), squares / max(n_rows, 1)
        return cls(predictor, tables, backend, summary, work, squares or 1, n_threads)

    @classmethod
    def of(
        cls, predictor: Predictor, data: Packed, tables: Tables, n_threads: int = 1
    ) -> "Problem":
        """The problem of data in memory."""
        return cls.on(predictor, tables, InMemory.of(data), n_threads)

    @property
    def structure(self) -> BaseStructure:
        return self.predictor.structure

    @property
    def n_examples(self) -> int:
        """Those that have a label."""
        return self.backend.n_examples

    @property
    def n_labelled(self) -> int:
        """The parts that have one."""
        return self.summary.n_labelled

    @property
    def work(self) -> float:
        """Roughly the multiply-adds of one pass."""
        return self.summary.n_parts * self.work_per_part

    @cached_property
    def n_steps(self) -> int:
        """The stochastic steps of an epoch. The first batch stands for all."""
        for data, examples in self.backend.batches():
            _, windows = self.structure.in_windows(data, examples) or (data, examples)
            return self.n_examples * len(windows) // len(examples)
        return 0

    @property
    def has_few_features(self) -> bool:
        """Whether the scores are convex in the weights, and all the features can be whitened.

        So few are as a rule dense and correlated, and SGD would need thousands of epochs. Among
        many sparse features most are nearly independent, and a few epochs are enough.
        """
        predictor = self.predictor
        is_few = isinstance(predictor, CompiledPredictor) and predictor.n_features <= MOST_WHITENED
        return is_few and predictor.scorer.convex

    @property
    def has_long_grammar(self) -> bool:
        """Whether a grammar says more than which label may follow which."""
        allowed = next((data.allowed for data, _ in self.batches()), None)
        return allowed is not None and allowed.neighbours is None

    @cached_property
    def _moments(self) -> Moments:
        return Moments(next(self.backend.batches()).data.rows)  # the first batch stands for all

    def batches(self, with_unlabelled: bool = False) -> Iterator[Subset]:
        return self.backend.batches(with_unlabelled)

    def tables_of(self, data: Packed) -> Tables:
        """What the codes of one of its batches index."""
        return data.tables_or(self.tables)

    def risk(self, formula: Formula) -> MeanLoss:
        """``formula`` is a loss's, over ``tables``."""
        return MeanLoss(
            BatchLoss(self.predictor, self.tables, formula, self.n_threads),
            self.backend,
            self.summary,
            self.work,
            self.n_steps,
            self.squared_norm,
            self.has_few_features,
            moments=lambda: self._moments,
        )

    def errors(
        self, w: NDArray, cost: Callable[[Tables], NDArray] = lambda tables: tables.cost
    ) -> NDArray[np.float64]:
        """Each example's weighted partial loss for the argmax at ``w``, less the cost's offsets."""
        found = [
            self.predictor.errors(data, examples, w, cost(self.tables_of(data)), self.n_threads)
            * data.weights_of(examples)
            for data, examples in self.batches()
        ]
        return np.concatenate(found)

    def partial_loss(self, w: NDArray) -> float:
        """The mean cost of a labelled part."""
        return float(self.errors(w).sum() + self.summary.cost_offset) / self.n_labelled

    @property
    def constant_loss(self) -> float:
        """The partial loss of the best answer that ignores the features."""
        return float(self.summary.constant_costs.min() + self.summary.cost_offset) / self.n_labelled

    def log_losses(self, w: NDArray, temperature: float) -> NDArray[np.float64]:
        """Each example's weighted sum of -log P(label) over its labelled parts."""
        found = [
            self.predictor.log_losses(data, examples, w, self.tables_of(data), temperature)
            * data.weights_of(examples)
            for data, examples in self.batches()
        ]
        return np.concatenate(found)

    def under(self, predictor: Predictor) -> "Problem":
        """The same examples for another predictor of their features."""
        if predictor is self.predictor:
            return self
        return Problem.on(predictor, self.tables, self.backend, self.n_threads)

    def with_tables(self, tables: Tables) -> "Problem":
        """The same codes with another meaning. A batch's own tables take just the task's cost."""
        return replace(self, tables=tables)._within(self.backend)

    def relabelled(
        self, function: Callable[[Packed], Packed], tables: Tables | None = None
    ) -> "Problem":
        """The problem whose batches are ``function`` of these, with any new shared ``tables``.

        It is called once for each batch, now and in this process. It sees every example, and may
        change codes, tables, sample weights and feature values. Examples that were held out, or had
        no weight, stay out whatever it gives them. Arrays that it passes on cost no space.
        """
        backend = self.backend.relabelled(partial(_checked_relabelling, function))
        problem = Problem.on(self.predictor, tables or self.tables, backend, self.n_threads)
        return replace(problem, features=self.features)

    def in_windows(self) -> "Problem":
        """The same with long examples cut up, for a problem in memory."""
        windows = self.structure.in_windows(*next(self.batches()))
        return self if windows is None else self._within(InMemory(*windows))

    def split(self, held: Positions) -> tuple["Problem", "Problem"]:
        """All the other examples, and the labelled ones at ``held``. Weights fit both."""
        rest, apart = self.backend.split(held)
        is_small = self.summary.n_parts * len(held) <= _GATHERED_PARTS * self.n_examples
        if is_small and len(held) and apart.whole() is None:
            data = concatenate([data.take(own) for data, own in apart.batches()], self.tables)
            apart = InMemory(data, data.everything)
        other = self._within(apart)
        return replace(self, backend=rest, summary=self.summary.plus(other.summary, -1)), other

    def thinned(self, n_labels: int) -> "Problem":
        """Evenly spaced examples with about so many labels or more, for the same weights."""
        step = min(self.n_labelled // n_labels, self.n_examples // _FEWEST_THINNED)
        return self if step < 2 else self.split(np.arange(0, self.n_examples, step))[1]

    def sample(self, labelled: Positions, unlabelled: Positions = _NONE) -> "Problem":
        """These examples, in memory. It may have fewer features: see `weights_from`."""
        predictor, copies = self.predictor, []
        for data, examples in self.backend.select(labelled, unlabelled):
            if (copy := predictor.take(data, examples)) is None:
                own = InMemory.of(data, examples)
                return replace(self._within(replace(own, data=data)), n_threads=1)
            copies.append(copy)
        data = copies[0] if len(copies) == 1 else concatenate(copies, self.tables)
        used, features = np.zeros(data.rows.n_sparse, bool), self.features
        used[data.rows.indices] = True
        if isinstance(predictor, CompiledPredictor) and (found := predictor.restricted(used)):
            predictor, kept = found
            data, features = replace(data, rows=data.rows.with_features(kept)), kept
            if self.features is not None:
                features = self.features.copy()
                features[self.features] = kept
        backend = InMemory(data, data.labelled(), data.unlabelled())
        return replace(Problem.on(predictor, self.tables, backend), features=features)

    def weights_from(self, other: "Problem", w: NDArray) -> NDArray:
        """Weights of ``other`` as this problem's, where either is a sample of the other or both are
        of a third. Features that ``other`` lacks get zeros."""
        mine, theirs = self.features, other.features
        if mine is theirs:
            return w
        own, given = self.predictor, other.predictor
        assert isinstance(own, CompiledPredictor) and isinstance(given, CompiledPredictor)
        mine = np.ones_like(theirs) if mine is None else mine
        theirs = np.ones_like(mine) if theirs is None else theirs
        weights = aligned_zeros(own.shape, w.dtype)
        weights[own.rows_of(theirs[mine])] = w.reshape(given.shape)[given.rows_of(mine[theirs])]
        return weights.ravel()

    def _within(self, backend: Backend) -> "Problem":
        summary = _no_labels(self.tables)
        for batch in backend.batches():
            summary = summary.plus(_summary(self.predictor, self.tables, batch))
        return replace(self, backend=backend, summary=summary)


def _no_labels(tables: Tables) -> Summary:
    return Summary(0, 0, 0, 0, np.zeros(tables.virtual.shape[1]), np.zeros(tables.cost.shape[1]), 0)


def _summary(predictor: Predictor, shared: Tables, batch: Subset) -> Summary:
    tables = batch.data.tables_or(shared)
    return Summary.of(tables, predictor.count_codes(*batch, len(tables.cost)))


def _checked_relabelling(function: Callable[[Packed], Packed], data: Packed) -> Packed:
    new = function(data)
    widths = [(own.rows.n_dense, own.rows.n_sparse, len(own.rows)) for own in (data, new)]
    if new.codes is None or widths[0] != widths[1] or not np.array_equal(new.offsets, data.offsets):
        raise ValueError("Relabelling must give codes, and keep the examples and their features.")
    if data.sample_weight is None or data.sample_weight.all():
        return new
    return replace(new, sample_weight=new.weights_of(new.everything) * (data.sample_weight > 0))
