"""What a file's offsets count. Browsers count UTF-16 units, and CR LF as one character.

One text may fit its tokens under either way of counting, so the whole file decides.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import NamedTuple

from pslearn._text import Offsets, Span
from pslearn.io._standoff import Region, fits


class Counting(NamedTuple):
    """`uneven` finds what is not counted as Python counts it."""

    name: str
    uneven: re.Pattern[str] | None = None


CHARACTERS = Counting("characters")
_BOTH = re.compile("[\U00010000-\U0010ffff]|\r\n")
_WIDE = re.compile("[\U00010000-\U0010ffff]")
UTF16 = Counting("UTF-16 units", _WIDE)
# Among equals the first wins.
COUNTINGS = (
    CHARACTERS,
    UTF16,
    Counting("CR LF as one character", re.compile("\r\n")),
    Counting("UTF-16 units, with CR LF as one character,", _BOTH),
)
# Evidence for a counting: an end on a token's edge is worth 1, or 2 on the right side of it.
_QUOTE_FITS, _PAST_THE_END = 6, -6


def depends_on_counting(spans: list[Region], text: str) -> bool:
    if not spans or (text.isascii() and "\r" not in text):
        return False
    first = _BOTH.search(text)
    return first is not None and any(span.end > first.start() for span in spans)


def recounted(spans: list[Region], text: str, counting: Counting) -> list[Region]:
    """The spans in characters, if their offsets were counted this way."""
    if counting.uneven is None:
        return spans
    counted, shifts = [], [0]  # After each uneven piece: its count, and characters minus that.
    for found in counting.uneven.finditer(text):
        shifts.append(shifts[-1] + (1 if found[0] == "\r\n" else -1))
        counted.append(found.end() - shifts[-1])
    return [
        span._replace(
            start=span.start + shifts[bisect_right(counted, span.start)],
            end=span.end + shifts[bisect_right(counted, span.end)],
        )
        for span in spans
    ]


def in_utf16(spans: list[Span], text: str) -> list[Span]:
    wide = [found.start() for found in _WIDE.finditer(text)]
    return [
        Span(a + bisect_left(wide, a), b + bisect_left(wide, b), label) for a, b, label in spans
    ]


class CountingEvidence:
    """The evidence for each counting, over the texts of a file."""

    def __init__(self) -> None:
        self._scores: Counter[Counting] = Counter()
        self._moves: set[Counting] = set()

    def add(self, spans: list[Region], text: str, offsets: Offsets) -> None:
        starts, ends = {start for start, _ in offsets}, {end for _, end in offsets}
        for counting in COUNTINGS:
            moved = recounted(spans, text, counting)
            if moved != spans:
                self._moves.add(counting)
            for span in moved:
                self._scores[counting] += (
                    (2 if span.start in starts else span.start in ends)
                    + (2 if span.end in ends else span.end in starts)
                    + _QUOTE_FITS * (span.quote is not None and fits(span, text))
                    + _PAST_THE_END * (span.end > len(text))
                )

    def best(self) -> Counting:
        return max(COUNTINGS, key=self._scores.__getitem__)

    def rival(self) -> Counting | None:
        """Another counting that would move spans and fits as well as plain characters do."""
        if self.best() is not CHARACTERS:
            return None
        tied = (each for each in COUNTINGS if self._scores[each] == self._scores[CHARACTERS])
        return next((each for each in tied if each in self._moves), None)


def recounted_by_quote(spans: list[Region], text: str, counting: Counting) -> list[Region]:
    """Recount the spans. One whose own text shows another counting, as an import's may, gets it."""
    result = recounted(spans, text, counting)
    if all(fits(span, text) for span in result):
        return result
    readings = zip(result, *(recounted(spans, text, each) for each in COUNTINGS), strict=True)
    return [next((span for span in each if fits(span, text)), each[0]) for each in readings]
