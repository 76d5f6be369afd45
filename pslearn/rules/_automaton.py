"""Find the longest listed phrase that starts at each word, in one pass (Aho and Corasick, 1975).

The phrases are stored backwards and the text is read from its end, so the longest phrase that ends
at a state is the longest that starts at that word. States are numbered by depth, from 0 for the
root, so all edges fit in one sorted array.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np


class Automaton:
    def __init__(self, phrases: Iterable[Sequence[str]]) -> None:
        self._ids: dict[str, int] = {}
        words: list[int] = []
        sizes = []
        for phrase in phrases:
            words += [self._ids.setdefault(word, len(self._ids)) for word in phrase]
            sizes.append(len(phrase))
        edges, lengths, levels = self._trie(np.array(words, np.int64), np.array(sizes, np.int64))
        fallback = self._fallbacks(edges, lengths, levels)
        # Indexing a memoryview gives Python integers, several times quicker than an array does.
        self._edges, self._fallback, self._longest = edges.data, fallback.data, lengths.data

    def _trie(
        self, words: np.ndarray, sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """Edge i, ``state * words + word``, leads to state i + 1. Also the length of the phrase
        that ends at each state, and the first state of each depth."""
        ends, states = np.cumsum(sizes), np.zeros(len(sizes), np.int64)
        edges, lengths, levels = [np.zeros(0, np.int64)], [np.zeros(1, np.int32)], [1]
        for depth in range(1, sizes.max(initial=0) + 1):
            deep = sizes >= depth
            ends, sizes, states = ends[deep], sizes[deep], states[deep]
            new, which = np.unique(
                states * len(self._ids) + words[ends - depth], return_inverse=True
            )
            edges.append(new)
            lengths.append(np.zeros(len(new), np.int32))
            lengths[-1][which[sizes == depth]] = depth
            states = levels[-1] + which
            levels.append(levels[-1] + len(new))
        return np.concatenate(edges), np.concatenate(lengths), levels

    def _fallbacks(self, edges: np.ndarray, lengths: np.ndarray, levels: list[int]) -> np.ndarray:
        """Each state's longest proper suffix that is a state. `lengths` inherits along them."""
        fallback, n_words = np.zeros(len(lengths), np.int64), len(self._ids)
        for first, stop in pairwise(levels[1:]):
            states = np.arange(first, stop)
            tried, words = np.divmod(edges[states - 1], n_words)
            while len(states):
                tried = fallback[tried]
                wanted = tried * n_words + words
                at = np.minimum(np.searchsorted(edges, wanted), len(edges) - 1)
                found = edges[at] == wanted
                fallback[states[found]] = at[found] + 1
                left = ~found & (tried > 0)
                states, tried, words = states[left], tried[left], words[left]
            own = lengths[first:stop]
            own[own == 0] = lengths[fallback[first:stop]][own == 0]
        return fallback

    def matches(self, words: Sequence[str]) -> list[tuple[int, int]]:
        """Disjoint (start, end) pairs: from the left, each the longest that starts there."""
        edges, ids, starts, state = self._edges, self._ids, [], 0
        for position in range(len(words) - 1, -1, -1):
            word = ids.get(words[position])
            if word is None:
                state = 0
                continue
            while True:
                wanted = state * len(ids) + word
                at = bisect_left(edges, wanted)
                if at < len(edges) and edges[at] == wanted:
                    state = at + 1
                    break
                if not state:
                    break
                state = self._fallback[state]
            if length := self._longest[state]:
                starts.append((position, position + length))
        found: list[tuple[int, int]] = []
        for start, end in reversed(starts):
            if not found or start >= found[-1][1]:
                found.append((start, end))
        return found
