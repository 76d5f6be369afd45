"""Why a tagger gave each item of one sequence its label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pslearn._data import Packed, Rows
from pslearn._model import Model, Query

# Copies of one row that are scored at once, which bounds the memory for wide embeddings.
_COPIES = 256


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
    names = model.decisions.tolist()
    paths = _BestPaths(model.scores(query), query.pairwise)
    chances = model.probabilities(query)
    found = []
    for at, label in enumerate(decided.tolist()):
        item = sequence[at] if isinstance(sequence, list | tuple) else None
        chance = float(chances[at, label]) if label < model.n_classes else 0.0
        rival = paths.rival(at, label)
        if rival is None:
            found.append(Explanation(at, item, names[label], chance, None, 0.0, [], [], 0.0))
            continue
        margin = float(paths.best[at, label] - paths.best[at, rival])
        features = _feature_effects(model, query.data.rows, at, [label, rival], n)
        steps = paths.step_effects(at, label, rival, names)
        rest = margin - sum(effect for _, effect in features + steps)
        found.append(
            Explanation(at, item, names[label], chance, names[rival], margin, features, steps, rest)
        )
    return found


class _BestPaths:
    """The best path through each state of each item, by Viterbi from both ends."""

    def __init__(self, unary: NDArray, pairwise: NDArray) -> None:
        length, k = unary.shape
        self._steps = pairwise[:k, :k].astype(np.float64)
        self._starts, self._ends = pairwise[-2:, :k].astype(np.float64)
        # The best scores up to an item and from it on, each with the item's own.
        self._up_to, self._on_from = unary.astype(np.float64), unary.astype(np.float64)
        self._up_to[0] += self._starts
        self._on_from[-1] += self._ends
        for at in range(1, length):
            self._up_to[at] += (self._up_to[at - 1][:, None] + self._steps).max(axis=0)
            self._on_from[-at - 1] += (self._steps + self._on_from[-at]).max(axis=1)
        self.best = self._up_to + self._on_from - unary

    def rival(self, at: int, label: int) -> int | None:
        if label >= self.best.shape[1]:  # A reject that was decided from the probabilities.
            return None
        others = self.best[at].copy()
        others[label] = -np.inf
        return int(others.argmax()) if np.isfinite(others.max()) else None

    def step_effects(self, at: int, label: int, rival: int, names: list) -> list[tuple[str, float]]:
        pairs = zip(self._around(at, label, names), self._around(at, rival, names), strict=True)
        return [(f"{a} against {b}", float(x - y)) for (a, x), (b, y) in pairs]

    def _around(self, at: int, state: int, names: list) -> list[tuple[str, float]]:
        """The step into this state and the step out of it, on its best path."""
        before, into, after, out = "start", self._starts[state], "end", self._ends[state]
        if at > 0:
            k = (self._up_to[at - 1] + self._steps[:, state]).argmax()
            before, into = names[k], self._steps[k, state]
        if at + 1 < len(self.best):
            k = (self._steps[state] + self._on_from[at + 1]).argmax()
            after, out = names[k], self._steps[state, k]
        return [(f"{before} → {names[state]}", into), (f"{names[state]} → {after}", out)]


def _feature_effects(
    model: Model, rows: Rows, at: int, states: list[int], n: int
) -> list[tuple[str, float]]:
    """What the first state's lead over the second loses without each feature of one item.

    For linear scores that is the feature's value times the difference of its two weights.
    """
    held = slice(rows.indptr[at], rows.indptr[at + 1])
    ids, index = np.unique(rows.indices[held], return_inverse=True)
    sums = np.bincount(index, None if rows.values is None else rows.values[held], len(ids))
    values = np.concatenate([rows.dense[at], sums]).astype(np.float32)
    active = np.flatnonzero(values)
    effects = np.zeros(len(active))
    for first in range(0, len(active), _COPIES):
        dropped = active[first : first + _COPIES]
        copies = np.tile(values, (1 + len(dropped), 1))
        copies[np.arange(1, len(copies)), dropped] = 0
        leads = _scores(model, rows, ids, copies)[:, states].astype(np.float64) @ [1, -1]
        effects[first : first + _COPIES] = leads[0] - leads[1:]
    largest = np.argsort(-np.abs(effects), kind="stable")[:n]
    columns = np.concatenate([np.arange(rows.n_dense), rows.n_dense + ids])[active[largest]]
    return list(zip(model.encoder.names(columns), effects[largest].tolist(), strict=True))


def _scores(model: Model, like: Rows, ids: NDArray, table: NDArray[np.float32]) -> NDArray:
    """The scores of rows that hold the dense features, and then the sparse ones ``ids``."""
    named = sparse.csr_array(table[:, like.n_dense :])
    dense = np.ascontiguousarray(table[:, : like.n_dense])
    rows = Rows(named.indptr.astype(np.int64), ids[named.indices], named.data, dense, like.n_sparse)
    return model.scores(Query(Packed(rows, np.array([0, len(table)], np.int64))))
