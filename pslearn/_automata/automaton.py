"""A deterministic automaton over labels, the same at every position."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Automaton:
    """It starts in state 0, and every state lies on the way to an accepting one."""

    steps: NDArray[np.int32]  # (states, labels): the next state, or -1
    accepting: Mask

    @classmethod
    def of_order(cls, labels: Sequence[int], background: int | None, n_labels: int) -> "Automaton":
        """Runs of these labels in turn, with or without runs of the background around them."""
        order = np.array(labels, np.int64)
        repeats = np.append(False, order[1:] == order[:-1])[: len(order)]
        if background is None:
            order = order[~repeats]
            inside = np.arange(1, len(order) + 1)
            steps = np.full((len(order) + 1, n_labels), -1, np.int32)
            steps[inside - 1, order] = steps[inside, order] = inside
            return cls(steps, np.arange(len(steps)) == len(order))
        inside = np.arange(1, 2 * len(order), 2)  # the even states are the gaps
        steps = np.full((2 * len(order) + 1, n_labels), -1, np.int32)
        steps[:, background] = (np.arange(len(steps)) + 1) // 2 * 2
        steps[inside - 1, order] = steps[inside, order] = inside
        direct = np.flatnonzero(~repeats)[1:]
        steps[inside[direct] - 2, order[direct]] = inside[direct]
        return cls(steps, np.arange(len(steps)) >= len(steps) - 2)

    @cached_property
    def edges(self) -> NDArray[np.int32]:
        """(source, label, target) rows."""
        sources, labels = np.nonzero(self.steps >= 0)
        return np.column_stack([sources, labels, self.steps[sources, labels]]).astype(np.int32)

    @cached_property
    def neighbours(self) -> Mask:
        """A chain's pairwise rows: what may follow what, what may start and what may end."""
        _, labels, targets = self.edges.T
        onward = np.column_stack([self.steps >= 0, self.accepting])
        mask = np.zeros((self.steps.shape[1], onward.shape[1]), bool)
        np.logical_or.at(mask, labels, onward[targets])
        return np.vstack([mask[:, :-1], self.steps[0] >= 0, mask[:, -1]])

    @cached_property
    def is_local(self) -> bool:
        """Whether `neighbours` says it all, so that a plain chain can obey it."""
        _, labels, targets = self.edges.T
        same_steps = ((self.steps[targets] >= 0) == self.neighbours[labels]).all()
        return bool(same_steps and (self.accepting[targets] == self.neighbours[-1, labels]).all())

    @cached_property
    def endless(self) -> Mask:
        """The states from which a labelling can go on for ever."""
        n_onward = (self.steps >= 0).sum(axis=1)
        sources: list[list[int]] = [[] for _ in self.steps]
        for source, _, target in self.edges.tolist():
            sources[target].append(source)
        finite = np.flatnonzero(n_onward == 0).tolist()
        for state in finite:
            for source in sources[state]:
                n_onward[source] -= 1
                if not n_onward[source]:
                    finite.append(source)
        return n_onward > 0

    def within(self, neighbours: Mask) -> "Automaton | None":
        """The part of the language that also obeys these pairwise rows; None if nothing does."""
        n_labels = self.steps.shape[1]
        nodes, rows = [(0, n_labels)], []  # a state, with the label that led to it
        numbers = {nodes[0]: 0}
        for state, last in nodes:
            rows.append(np.full(n_labels, -1, np.int32))
            for label in np.flatnonzero(neighbours[last] & (self.steps[state] >= 0)).tolist():
                node = int(self.steps[state, label]), label
                if node not in numbers:
                    numbers[node] = len(nodes)
                    nodes.append(node)
                rows[-1][label] = numbers[node]
        states, lasts = np.array(nodes).T
        accepting = self.accepting[states] & np.append(neighbours[-1], True)[lasts]
        return _trimmed(np.array(rows), accepting)

    def follow(self, labels: Sequence[int], state: int = 0) -> int:
        """The state after these labels, or -1."""
        for label in labels:
            if state >= 0:
                state = int(self.steps[state, label])
        return state


def _trimmed(steps: NDArray[np.int32], accepting: Mask) -> Automaton | None:
    sources: list[list[int]] = [[] for _ in steps]
    for source, _, target in Automaton(steps, accepting).edges.tolist():
        sources[target].append(source)
    useful, found = accepting.copy(), np.flatnonzero(accepting).tolist()
    for state in found:
        for source in sources[state]:
            if not useful[source]:
                useful[source] = True
                found.append(source)
    if not useful[0]:
        return None
    numbers = np.append(np.where(useful, np.cumsum(useful) - 1, -1), -1).astype(np.int32)
    return Automaton(numbers[steps[useful]], accepting[useful])
