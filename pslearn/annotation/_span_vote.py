"""A vote among spans. A vote token by token splices two readings into one that nobody gave."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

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


def span_starts(
    parts: np.ndarray, tags: np.ndarray, offsets: np.ndarray, joined: np.ndarray
) -> np.ndarray:
    """The places in `parts`, which rise and have these class indices, where a span opens."""
    opens = np.ones(len(parts), dtype=bool)
    opens[1:] = (np.diff(parts) > 1) | ~joined[tags[:-1], tags[1:]]
    opens |= offsets[np.searchsorted(offsets, parts)] == parts
    return np.flatnonzero(opens)
