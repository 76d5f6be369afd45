"""The automaton that finds listed phrases in one pass over a text (Aho and Corasick, 1975).

The phrases are stored backwards and the text is read from its end, so the longest phrase that ends
at a state is the longest that starts at that piece. States are numbered by depth, from 0 for the
root, so all edges fit in one sorted array.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pslearn._core.phrases import Matcher

Table = NDArray[np.int64]


def matcher_of(phrases: Iterable[Sequence[str]]) -> Matcher:
    ids: dict[str, int] = {}
    pieces: list[int] = []
    sizes = []
    for phrase in phrases:
        pieces += [ids.setdefault(piece, len(ids)) for piece in phrase]
        sizes.append(len(phrase))
    edges, depth, levels = _trie(np.array(pieces, np.int64), np.array(sizes, np.int64), len(ids))
    return Matcher(ids, edges, *_fallbacks(edges, depth, levels, len(ids)), depth)


def _trie(pieces: Table, sizes: Table, n_ids: int) -> tuple[Table, Table, list[int]]:
    """The edges, the length of any phrase that ends at each state, and each depth's first state."""
    ends, states = np.cumsum(sizes), np.zeros(len(sizes), np.int64)
    edges, lengths, levels = [np.zeros(0, np.int64)], [np.zeros(1, np.int64)], [1]
    for depth in range(1, sizes.max(initial=0) + 1):
        deep = sizes >= depth
        ends, sizes, states = ends[deep], sizes[deep], states[deep]
        new, which = np.unique(states * n_ids + pieces[ends - depth], return_inverse=True)
        edges.append(new)
        lengths.append(np.zeros(len(new), np.int64))
        lengths[-1][which[sizes == depth]] = depth
        states = levels[-1] + which
        levels.append(levels[-1] + len(new))
    return np.concatenate(edges), np.concatenate(lengths), levels


def _fallbacks(edges: Table, lengths: Table, levels: list[int], n_ids: int) -> tuple[Table, Table]:
    """Each state's longest proper suffix that is a state, and longest suffix that is a phrase."""
    fallback = np.zeros(len(lengths), np.int64)
    output = np.where(lengths > 0, np.arange(len(lengths), dtype=np.int64), 0)
    for first, stop in pairwise(levels[1:]):
        states = np.arange(first, stop)
        tried, pieces = np.divmod(edges[states - 1], n_ids)
        while len(states):
            tried = fallback[tried]
            wanted = tried * n_ids + pieces
            at = np.minimum(np.searchsorted(edges, wanted), len(edges) - 1)
            found = edges[at] == wanted
            fallback[states[found]] = at[found] + 1
            left = ~found & (tried > 0)
            states, tried, pieces = states[left], tried[left], pieces[left]
        own = output[first:stop]
        own[own == 0] = output[fallback[first:stop]][own == 0]
    return fallback, output
