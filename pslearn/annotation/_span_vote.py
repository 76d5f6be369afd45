"""A vote among spans. A vote token by token splices two readings into one that nobody gave."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from pslearn._data import ranges_of
from pslearn._text import continues, split_tag

Span = tuple[int, int, Any]

# A span inside a longer one of its type supports that one by this share of its votes: lists often
# hold the head of a name alone. From 0.25 to 0.75, three published rule sets gave like results.
_NESTED_SUPPORT = 0.5


def settle(votes: Mapping[Span, float]) -> dict[Span, float]:
    """The disjoint spans that win, each with its share of the votes that overlap it.

    Ties go to the longer span, and then to the earlier one in `votes`. The share counts half a vote
    for and half a vote against, so that one rule alone is not taken as certain.
    """
    support, against = dict(votes), dict.fromkeys(votes, 0.0)
    rivals: dict[Span, list[Span]] = {}
    for one, other in overlapping(list(votes)):
        for span, rival in (one, other), (other, one):
            rivals.setdefault(span, []).append(rival)
            if span[2] == rival[2] and span[0] <= rival[0] and rival[1] <= span[1]:
                support[span] += _NESTED_SUPPORT * votes[rival]
            else:
                against[span] += votes[rival]
    winners: dict[Span, float] = {}
    for span in sorted(votes, key=lambda span: (-round(support[span], 9), span[0] - span[1])):
        if not any(rival in winners for rival in rivals.get(span, ())):
            winners[span] = (support[span] + 0.5) / (support[span] + against[span] + 1)
    return winners


def overlapping(spans: list[Span]) -> Iterator[tuple[Span, Span]]:
    """Each pair of spans that share a token, once."""
    spans = sorted(spans, key=lambda span: span[0])
    for i, span in enumerate(spans):
        j = i + 1
        while j < len(spans) and spans[j][0] < span[1]:
            yield span, spans[j]
            j += 1


def joins(classes: list[Any]) -> np.ndarray:
    """``[a, b]`` says whether class b continues a span whose last tag is class a."""
    tags = [split_tag(value) for value in classes]
    return np.array([[continues(a, b) for b in tags] for a in tags], dtype=bool)


def vote_on_tags(
    voters: np.ndarray,
    parts: np.ndarray,
    tags: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    classes: list[Any],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`settle` for votes on single parts, which are sorted by voter and then by part.

    Gives the parts of the spans that win, their tags as the first voter wrote them, and the shares.
    """
    is_first = np.zeros(offsets[-1] + 1, bool)
    is_first[offsets] = True
    opens = is_first[parts]
    opens[:1] = True
    opens[1:] |= (np.diff(voters) > 0) | (np.diff(parts) > 1) | ~joins(classes)[tags[:-1], tags[1:]]
    edges = np.append(np.flatnonzero(opens), len(parts))
    types = [f"{kind}-{role == 'O'}" for role, kind in map(split_tag, classes)]
    kinds = np.unique(types, return_inverse=True)[1][tags[edges[:-1]]]
    spans = np.column_stack([parts[edges[:-1]], parts[edges[1:] - 1] + 1, kinds])

    order = np.lexsort(spans.T[::-1])
    is_new = np.diff(spans[order], axis=0, prepend=-1).any(axis=1)
    first, votes = order[is_new], np.bincount(np.cumsum(is_new) - 1, weights[edges[order]])
    shares = _settled_by_group(spans[first], votes, first)
    won, cuts = ranges_of(edges, first[shares > 0])
    return parts[won], tags[won], np.repeat(shares[shares > 0], np.diff(cuts))


def _settled_by_group(spans: np.ndarray, votes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The shares of distinct spans that are sorted by their starts, or 0 for those that lose.

    Groups of overlapping spans come in few patterns, so each pattern is settled once.
    """
    opens = spans[:, 0] >= np.maximum.accumulate(np.append(0, spans[:, 1]))[:-1]
    groups, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    table = np.column_stack([spans[:, :2] - spans[firsts[groups], :1], spans[:, 2], votes])
    order = np.lexsort((ranks, groups))

    @cache
    def shares_of(pattern: bytes) -> bytes:
        rows: list[Any] = np.frombuffer(pattern).reshape(-1, 4).tolist()
        winners = settle(own := {(start, end, kind): n for start, end, kind, n in rows})
        return np.array([winners.get(span, 0.0) for span in own]).tobytes()

    patterns, cuts = table[order].tobytes(), 4 * table.itemsize * np.append(firsts, len(table))
    shares = b"".join([shares_of(patterns[a:b]) for a, b in pairwise(cuts.tolist())])
    return np.frombuffer(shares)[np.argsort(order)]
