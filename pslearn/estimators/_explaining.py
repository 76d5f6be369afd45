"""Why a tagger gave each item of one sequence its label."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pslearn._core.explaining import best_prefixes, largest_in_rows
from pslearn._data import Packed, Rows
from pslearn._model import Model, Query

Effects = list[tuple[str, float]]
States = NDArray[np.intp]

# Entries of the feature rows that are worked on at once, which bounds the memory.
_ENTRIES = 1 << 20


@dataclass(frozen=True)
class Explanation:
    """What decided one item's label. Printing it gives a small table.

    It compares the best path through ``label`` with the best path through any other label. An
    *effect* is a difference of scores between the two, and a positive one speaks for ``label``.

    Attributes
    ----------
    position : int
    item : the word, or whatever X holds there
    label : as from ``predict``
    probability : float
    rival : label or None
        The label of the second path; None if there is no other.
    margin : float
        The sum of the effects in ``features`` and ``transitions``, and of ``rest``.
    features : list of (name, effect)
        The item's features with the largest effects of either sign.
    transitions : list of (name, effect)
        The steps into the item and out of it.
    rest : float
        The other features, the intercept, and the other items at which the paths differ.
    """

    position: int
    item: Any
    label: Any
    probability: float
    rival: Any
    margin: float
    features: list[tuple[str, float]]
    transitions: list[tuple[str, float]]
    rest: float

    def __str__(self) -> str:
        item = repr(self.item) if isinstance(self.item, str) else f"item {self.position}"
        lines = [f"{item} is {self.label} ({self.probability:.0%})"]
        if self.rival is not None:
            lines[0] += f", ahead of {self.rival} by {self.margin:.2f}"
            effects = [*self.features, *self.transitions, ("all else", self.rest)]
            lines += [f"{effect:+8.2f}  {name}" for name, effect in effects]
        return "\n".join(line if line.isprintable() else ascii(line)[1:-1] for line in lines)


def explain(
    model: Model, query: Query, decided: NDArray[np.integer], sequence: Any, n: int
) -> list[Explanation]:
    """``query`` holds the one sequence, and ``decided`` its states."""
    if not len(decided):
        return []
    assert query.pairwise is not None
    names, everywhere = model.decisions.tolist(), np.arange(len(decided))
    paths = _BestPaths(model.scores(query), query.pairwise)
    states, rivals = paths.contests(decided)
    margins = np.zeros(len(decided))
    contested = np.flatnonzero(states != rivals)
    margins[contested] = paths.best[contested, states[contested]]
    margins[contested] -= paths.best[contested, rivals[contested]]
    probabilities = model.probabilities(query)[everywhere, np.minimum(decided, model.n_classes - 1)]
    probabilities[decided >= model.n_classes] = 0
    features, explained = _strongest_features(model, query.data.rows, states, rivals, n)
    steps, by_steps = paths.step_effects(states, rivals, names)
    items = sequence if isinstance(sequence, list | tuple) else [None] * len(decided)
    columns = decided, probabilities, rivals, margins, margins - explained - by_steps
    found = []
    for at, (label, probability, rival, margin, rest) in enumerate(
        zip(*(column.tolist() for column in columns), strict=True)
    ):
        own = at, items[at], names[label], probability
        if rival == label or label >= paths.n_states:
            found.append(Explanation(*own, None, 0.0, [], [], 0.0))
        else:
            found.append(Explanation(*own, names[rival], margin, features[at], steps[at], rest))
    return found


class _BestPaths:
    """The best path through each state of each item, by Viterbi from both ends."""

    def __init__(self, unary: NDArray, pairwise: NDArray) -> None:
        self.n_states = k = unary.shape[1]
        self._steps = np.array(pairwise[:k, :k], np.float64, order="C")
        self._starts, self._ends = np.array(pairwise[-2:, :k], np.float64, order="C")
        unary = np.array(unary, np.float64, order="C")
        # The best scores up to an item and from it on, each with the item's own.
        self._up_to = best_prefixes(unary, self._steps, self._starts)
        self._on_from = best_prefixes(unary[::-1].copy(), self._steps.T.copy(), self._ends)[::-1]
        self.best = self._up_to + self._on_from - np.where(np.isfinite(unary), unary, 0)

    def contests(self, decided: NDArray[np.integer]) -> tuple[States, States]:
        """Each item's state and its rival, which are equal if it has no rival.

        Nor has a reject that was decided from the probabilities, and is no state.
        """
        everywhere, is_state = np.arange(len(decided)), decided < self.n_states
        states, others = np.where(is_state, decided, 0).astype(np.intp), self.best.copy()
        others[everywhere, states] = -np.inf
        rivals = others.argmax(axis=1)
        return states, np.where(is_state & np.isfinite(others[everywhere, rivals]), rivals, states)

    def step_effects(
        self, states: States, rivals: States, names: list[Any]
    ) -> tuple[list[Effects], NDArray[np.float64]]:
        """For each item, the effects of the steps into it and out of it; and their sum."""
        (own, own_scores), (other, other_scores) = self._around(states), self._around(rivals)
        with np.errstate(invalid="ignore"):  # where there is no rival
            effects = own_scores - other_scores
        texts = [*map(str, names), "start", "end"]
        found = [
            [
                (f"{texts[a]} → {texts[b]} against {texts[x]} → {texts[y]}", into),
                (f"{texts[b]} → {texts[c]} against {texts[y]} → {texts[z]}", out),
            ]
            for a, b, c, x, y, z, into, out in zip(
                *own.tolist(), *other.tolist(), *effects.tolist(), strict=True
            )
        ]
        return found, effects.sum(axis=0)

    def _around(self, states: States) -> tuple[States, NDArray[np.float64]]:
        """On each state's best path: the states before, at and after it, and the two steps' scores.

        The start is -2, and the end -1.
        """
        before = (self._up_to[:-1] + self._steps.T[states[1:]]).argmax(axis=1)
        after = (self._steps[states[:-1]] + self._on_from[1:]).argmax(axis=1)
        into = np.append(self._starts[states[0]], self._steps[before, states[1:]])
        out = np.append(self._steps[states[:-1], after], self._ends[states[-1]])
        path = np.append(-2, before), states, np.append(after, -1)
        return np.array(path), np.array([into, out])


def _strongest_features(
    model: Model, rows: Rows, states: States, rivals: States, n: int
) -> tuple[list[Effects], NDArray[np.float64]]:
    """For each item, the ``n`` features with the largest effects; and the sum of those."""
    counts, columns, effects = [], [], []
    step = max(_ENTRIES // (rows.n_dense + len(rows.indices) // len(states) + 1), 1)
    for first in range(0, len(states), step):
        own = slice(first, first + step)
        table = _as_matrix(rows, own)
        every = _effects(model, rows, table, states[own], rivals[own])
        starts, places = largest_in_rows(table.indptr.astype(np.int64), every, min(n, _ENTRIES))
        counts.append(np.diff(starts))
        columns.append(table.indices[places])
        effects.append(every[places])
    sizes, strongest = np.concatenate(counts), np.concatenate(effects)
    distinct, which = np.unique(np.concatenate(columns), return_inverse=True)
    names = np.array(model.encoder.names(distinct), object)[which].tolist()
    pairs = list(zip(names, strongest.tolist(), strict=True))
    sums = np.bincount(np.repeat(np.arange(len(sizes)), sizes), strongest, len(sizes))
    return [pairs[a:b] for a, b in pairwise([0, *sizes.cumsum().tolist()])], sums.astype(np.float64)


def _as_matrix(rows: Rows, items: slice) -> sparse.csr_array:
    """The dense features and then the sparse ones, with one entry for each that is not zero."""
    indptr = rows.indptr[items.start : items.stop + 1]
    held = slice(indptr[0], indptr[-1])
    values = np.ones(held.stop - held.start) if rows.values is None else rows.values[held]
    parts = values.astype(np.float32), rows.indices[held].copy(), indptr - indptr[0]
    table = sparse.csr_array(parts, shape=(len(indptr) - 1, rows.n_sparse))
    if rows.n_dense:
        table = sparse.hstack([sparse.csr_array(rows.dense[items]), table], format="csr")
    table.sum_duplicates()
    table.eliminate_zeros()
    return table


def _effects(
    model: Model, like: Rows, table: sparse.csr_array, states: States, rivals: States
) -> NDArray[np.float64]:
    """For each entry, what its item's state loses of its lead over the rival without it."""
    sizes = np.diff(table.indptr)
    items = np.repeat(np.arange(len(sizes)), sizes)
    if model.predictor.scorer.linear:
        weights, features = model.linear_rows()[1:], table.indices
        own = weights[features, states[items]].astype(np.float64)
        return table.data * (own - weights[features, rivals[items]])

    def leads(rows: sparse.csr_array, of: States) -> NDArray[np.float64]:
        scores, each = _scores(model, like, rows).astype(np.float64), np.arange(len(of))
        return scores[each, states[of]] - scores[each, rivals[of]]

    effects = leads(table, np.arange(len(sizes)))[items]
    step = max(_ENTRIES // max(sizes.max(), like.n_dense, 1), 1)
    for first in range(0, len(items), step):
        of = items[first : first + step]
        copies = table[of]
        copies.data[copies.indptr[:-1] + np.arange(first, first + len(of)) - table.indptr[of]] = 0
        copies.eliminate_zeros()
        effects[first : first + step] -= leads(copies, of)
    return effects


def _scores(model: Model, like: Rows, table: sparse.csr_array) -> NDArray:
    named, dense = table[:, like.n_dense :], table[:, : like.n_dense].toarray()
    indptr, indices = named.indptr.astype(np.int64), named.indices.astype(np.int32)
    rows = Rows(indptr, indices, named.data, dense, like.n_sparse)
    return model.scores(Query(Packed(rows, np.array([0, len(dense)], np.int64))))
