"""The labellings that a model may give: those that its tagging scheme and its grammar allow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._automata.automaton import Automaton, Mask
from pslearn._automata.constraints import Constraints
from pslearn._automata.grammar import compile_grammar
from pslearn._text import schemes


@dataclass(frozen=True, eq=False)
class Language:
    """What concerns neighbours alone is a mask, which a plain chain obeys at full speed."""

    neighbours: Mask  # as a chain's pairwise rows
    automaton: Automaton | None = None  # if there is a grammar

    @classmethod
    def of(
        cls, labels: Sequence[Any], scheme: str | None = None, grammar: str | None = None
    ) -> "Language":
        neighbours = np.ones((len(labels) + 2, len(labels)), bool)
        if scheme is not None:
            neighbours = np.vstack(schemes.allowed_transitions(labels, scheme))
        if grammar is None:
            return cls(neighbours)
        automaton: Automaton | None = compile_grammar(grammar, labels)
        if automaton is not None and scheme is not None:
            automaton = automaton.within(neighbours)
        if automaton is None:
            raise ValueError(
                f"No labelling matches both the grammar and the {scheme} scheme. Change the "
                "grammar, or set scheme=None."
            )
        return cls(automaton.neighbours, automaton)

    @property
    def is_local(self) -> bool:
        return self.automaton is None or self.automaton.is_local

    def transition_mask(self, n_states: int) -> NDArray[np.float32]:
        """What to add to a chain's pairwise rows. A further state, such as a reject, is free."""
        k = self.neighbours.shape[1]
        if n_states > k and self.automaton is not None:
            raise ValueError(
                "A grammar speaks of labels, so it does not go with a decision that is none, such "
                "as a reject. Drop one of them."
            )
        table = np.zeros((n_states + 2, n_states), np.float32)
        table[[*range(k), -2, -1], :k] = np.where(self.neighbours, 0, -np.inf)
        return table

    def constraints(self, offsets: NDArray[np.int64]) -> Constraints | None:
        """The grammar, for each example of a batch."""
        if self.automaton is None:
            return None
        constraints = Constraints.of(self.automaton, offsets)
        return replace(constraints, neighbours=self.neighbours[:-2] if self.is_local else None)

    def check_lengths(self, lengths: NDArray[np.int64]) -> None:
        """Refuse the first sequence that is too short or too long for any labelling to match."""
        if self.automaton is None:
            return
        distinct = np.unique(lengths)
        offsets = np.append(0, np.cumsum(distinct))
        anything = np.ones((1, self.neighbours.shape[1]), bool)
        dead_ends = Constraints.of(self.automaton, offsets).dead_ends(
            offsets, np.zeros(offsets[-1], np.int32), anything
        )
        fails = np.where(distinct > 0, dead_ends >= 0, not self.automaton.accepting[0])
        if len(found := np.flatnonzero(np.isin(lengths, distinct[fails]))):
            raise ValueError(
                f"Sequence {found[0]} has {lengths[found[0]]} items, and no labelling of that "
                "length matches the grammar."
            )
