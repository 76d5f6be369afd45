"""A batch of examples, packed into flat arrays."""

import gc
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._automata import Constraints
from pslearn._core.passes import Batch, Features
from pslearn._data.probabilities import Probabilities
from pslearn._data.rows import Rows, offsets_of, ranges_of
from pslearn._data.tables import MISSING, Tables

Examples = NDArray[np.int64]

_WINDOW = 32  # parts: about a sentence, for which the stochastic step sizes were chosen


def with_unit_mean(weights: NDArray[np.float64], examples: Examples) -> NDArray[np.float64]:
    weights = weights / weights[examples].max()
    return weights / weights[examples].mean()


@dataclass(frozen=True, eq=False)
class Packed:
    """Example i has the parts ``offsets[i]:offsets[i + 1]``."""

    rows: Rows
    offsets: NDArray[np.int64]
    # One for each part. Only a batch that is just to be predicted goes without.
    codes: NDArray[np.int32] = None  # type: ignore[assignment]
    sample_weight: NDArray[np.float64] | None = None  # one per example
    geometry: Any = None  # whatever else the structure's oracle needs: shapes, edges
    tables: Tables | None = None  # what the codes index, in place of the problem's shared tables
    # What the labels say of whole examples. It goes with the evidence, in a subtracted term.
    constraints: Constraints | None = None
    allowed: Constraints | None = None  # by a grammar, in every term and every prediction
    probabilities: Probabilities | None = None  # as read, before `with_dense_rows`
    order: NDArray[np.intp] | None = None  # each part's place as given, if it was read out of turn

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __reduce__(self) -> tuple:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def features(self) -> Features:
        rows = self.rows
        return Features(rows.indptr, rows.indices, rows.values, rows.dense, rows.n_sparse)

    @cached_property
    def batch(self) -> Batch:
        return Batch(self.offsets, self.codes, self.sample_weight)

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.offsets)

    @property
    def everything(self) -> Examples:
        return np.arange(len(self), dtype=np.int64)

    def parts(self, examples: Examples) -> NDArray[np.int64]:
        """The parts of these examples, stacked in their order."""
        return ranges_of(self.offsets, examples)[0]

    def codes_of(self, examples: Examples) -> NDArray[np.int32]:
        """The codes of the parts of these sorted examples, stacked."""
        assert self.codes is not None
        if len(examples) == len(self):
            return self.codes
        chosen = np.zeros(len(self), bool)
        chosen[examples] = True
        return self.codes[np.repeat(chosen, self.lengths)]

    def weights_of(self, examples: Examples) -> NDArray[np.float64]:
        given = self.sample_weight
        return np.ones(len(examples)) if given is None else given[examples]

    def labelled(self) -> Examples:
        """The examples that have a label and a weight."""
        assert self.codes is not None
        filled = np.flatnonzero(self.lengths).astype(np.int64)
        examples = filled[np.maximum.reduceat(self.codes, self.offsets[filled]) != MISSING]
        return examples[self.weights_of(examples) > 0]

    def unlabelled(self) -> Examples:
        """The examples that have parts and a weight, but no label."""
        counted = (self.lengths > 0) & (self.weights_of(self.everything) > 0)
        counted[self.labelled()] = False
        return np.flatnonzero(counted).astype(np.int64)

    def tables_or(self, shared: Tables) -> Tables:
        """What the codes index. The task's cost is always that of ``shared``."""
        own = self.tables or shared
        if own is shared or np.array_equal(own.task_cost, shared.task_cost):
            return own
        return own.with_task_cost(shared.task_cost)

    def with_dense_rows(self, shared: Tables) -> "Packed":
        """The batch in which any `probabilities` have become rows of its own tables."""
        if self.probabilities is None or self.codes is None:
            return self
        codes, tables = self.probabilities.tables(self.codes, shared, np.float32)
        return replace(self, codes=codes, tables=tables, probabilities=None)

    def without_labels(self) -> "Packed":
        return replace(
            self, codes=np.zeros(self.offsets[-1], np.int32), tables=None, constraints=None
        )

    def reconciled(self, tables: Tables) -> tuple["Packed", Examples]:
        """With `constraints` under `allowed`, less the grammar of the examples that break it."""
        if self.allowed is None or self.codes is None:
            return self, np.empty(0, np.int64)
        allowed, constraints, broken = self.allowed.reconciled(
            self.constraints, self.offsets, self.codes, tables.evidence
        )
        return replace(self, constraints=constraints, allowed=allowed), broken

    def divisible(self) -> NDArray[np.bool_]:
        """For each example, whether its automata let it be cut apart."""
        automata = filter(None, [self.constraints, self.allowed])
        return np.all([self.lengths >= 0, *(own.can_cut(self.offsets) for own in automata)], axis=0)

    def conditioned(self) -> "Packed":
        """The batch in which only the labellings that agree with `constraints` are allowed."""
        if self.constraints is None:
            return self
        allowed = self.constraints.or_else(self.allowed) if self.allowed else self.constraints
        return replace(self, constraints=None, allowed=allowed)

    def cut(self, stacked: Any) -> list[Any]:
        """One slice of a list or array for each example, in the order that was given."""
        if self.order is not None:
            back = np.argsort(self.order)
            stacked = (
                stacked[back] if isinstance(stacked, np.ndarray) else [stacked[i] for i in back]
            )
        # Each new list would count towards a collection of the caller's whole heap.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return [stacked[start:stop] for start, stop in pairwise(self.offsets.tolist())]
        finally:
            if collecting:
                gc.enable()

    def chunks(self, examples: Examples, n_parts: int) -> list[Examples]:
        """``examples`` cut into runs of about ``n_parts`` parts."""
        lengths = self.lengths[examples]
        bins = (np.cumsum(lengths) - lengths) // max(n_parts, 1)
        cuts = [0, *(np.flatnonzero(np.diff(bins)) + 1).tolist(), len(examples)]
        return [examples[start:stop] for start, stop in pairwise(cuts) if stop > start]

    def in_windows(self, examples: Examples) -> tuple["Packed", Examples]:
        """The same parts in short examples, and the labelled ones that ``examples`` became."""
        windows, labelled, owners = self._windows
        return windows, labelled[np.isin(owners, examples)]

    @cached_property
    def _windows(self) -> tuple["Packed", Examples, Examples]:
        n_windows = np.maximum(-(-self.lengths // _WINDOW), 1)
        n_windows[~self.divisible()] = 1
        owners = np.repeat(self.everything, n_windows)
        ranks = np.arange(len(owners)) - offsets_of(n_windows)[owners]
        starts = self.offsets[owners] + ranks * self.lengths[owners] // n_windows[owners]
        weights = None if self.sample_weight is None else self.sample_weight[owners]
        windows = replace(self, offsets=np.append(starts, self.offsets[-1]), sample_weight=weights)
        labelled = windows.labelled()
        return windows, labelled, owners[labelled]

    def labelled_parts(self, examples: Examples) -> tuple["Packed", Examples]:
        """The data with each part as an example, and the labelled parts of these examples.

        The geometry stays as it is, so this suits only a loss that never asks an oracle.
        """
        weights = self.sample_weight
        weights = None if weights is None else np.repeat(weights, self.lengths)
        apart = replace(self, offsets=np.arange(self.offsets[-1] + 1), sample_weight=weights)
        return apart, self.parts(examples)[self.codes_of(examples) != MISSING]

    def take(self, examples: Examples) -> "Packed":
        """A copy of these examples, without geometry."""
        parts, offsets = ranges_of(self.offsets, examples)
        codes, tables = None if self.codes is None else self.codes[parts], self.tables
        if codes is not None and tables is not None:
            used, codes = np.unique(np.append(MISSING, codes), return_inverse=True)
            codes, tables = codes[1:].astype(np.int32), tables.take(used)
        weights = None if self.sample_weight is None else self.sample_weight[examples]
        constraints, allowed = (own and own.take(parts) for own in (self.constraints, self.allowed))
        rows = self.rows.take(parts)
        return Packed(rows, offsets, codes, weights, None, tables, constraints, allowed)


class Subset(NamedTuple):
    """A batch in memory, and the examples of it that count."""

    data: Packed
    examples: Examples
