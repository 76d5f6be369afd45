"""Character spans, as annotation tools store them, turned into one tag a token."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from pslearn._text import Offsets
from pslearn.annotation import Not
from pslearn.io._diagnostics import Diagnostics

MAX_OVERLAP = 100
_OVERSHOOT = 2  # An end may lie this far past the text: a line end that was stripped later.
_MAX_PLACES = 100  # Occurrences of a shifted span's text that are looked at.


class Span(NamedTuple):
    start: int
    end: int
    label: str | None  # None: what lies here is not known.
    quote: str | None = None  # The text that the tool says it covers.


@dataclass
class Annotation:
    """One annotator's spans. If it is `complete`, the tokens outside them are O."""

    spans: list[Span] = field(default_factory=list)
    complete: bool = True
    rejected: list[Span] = field(default_factory=list)

    def add(self, other: "Annotation") -> None:
        self.spans += other.spans
        self.rejected += other.rejected
        self.complete |= other.complete


def fits(span: Span, text: str) -> bool:
    """Whether the span's own text, if it has one, is what its offsets cover."""
    covered = text[span.start : span.end]
    return span.quote in (None, covered) or _squeezed(span.quote or "") == _squeezed(covered)


def placed(spans: list[Span], text: str, file: Diagnostics, line: int) -> list[Span]:
    """The spans, once each, inside the text and where their own text says that they are."""
    found = []
    budget = MAX_OVERLAP * len(text)
    for span in dict.fromkeys(spans):
        for each in [span] if fits(span, text) else _moved(span, text, file, line):
            start, end, label, _ = each
            if 0 <= start < len(text) < end <= len(text) + _OVERSHOOT:
                file.note(line, "a span ends past its text and is cut there", text[start:])
                end = len(text)
            if not 0 <= start <= end <= len(text):
                raise file.error(
                    line,
                    f"the span {start} to {end} does not fit a text of {len(text)} characters; "
                    "export the text and its spans together",
                )
            budget -= end - start
            if budget < 0:
                raise file.error(line, f"the spans overlap over the limit of {MAX_OVERLAP} deep")
            found.append(Span(start, end, label))
    return found


def to_tags(
    annotation: Annotation, text: str, offsets: Offsets, file: Diagnostics, line: int
) -> list[Any]:
    """Return IOB2 tags. A token in several spans gets the set of its tags as candidates."""
    result: list[Any] = ["O" if annotation.complete else None] * len(offsets)
    if not annotation.spans and not annotation.rejected:
        return result
    found: dict[int, set[str | None]] = {}
    for span, tokens in _covered(annotation.spans, text, offsets, file, line):
        overlaps = False
        for place in tokens:
            tags = found.setdefault(place, set())
            tags.add(span.label and f"{'B' if place == tokens[0] else 'I'}-{span.label}")
            overlaps |= len(tags) - (None in tags) > 1
        if overlaps:
            kind = "a span overlaps another; the shared tokens get both tags as candidates"
            file.note(line, kind, text[span.start : span.end])
    for place, tags in found.items():
        tags.discard(None)
        result[place] = tags if len(tags) > 1 else next(iter(tags), None)
    ruled_out: dict[int, set[str]] = {}
    for span, tokens in _covered(annotation.rejected, text, offsets, file, line):
        if len(tokens) == 1 and span.label:
            ruled_out.setdefault(tokens[0], set()).add(f"B-{span.label}")
        else:
            kind = "a rejected span of several tokens rules out no single tag, and is left out"
            file.note(line, kind, text[span.start : span.end])
    for place, excluded in ruled_out.items():
        if result[place] is None:
            result[place] = Not(excluded)
    return result


def _covered(
    spans: list[Span], text: str, offsets: Offsets, file: Diagnostics, line: int
) -> Iterator[tuple[Span, range]]:
    """Yield each span with the tokens that it touches."""
    for span in spans:
        covered = text[span.start : span.end]
        start, end = span.start, span.end
        first = bisect_right(offsets, start, key=itemgetter(1))
        stop = bisect_left(offsets, (end,))
        if first < stop and (offsets[first][0], offsets[stop - 1][1]) == (start, end):
            yield span, range(first, stop)
            continue
        start += len(covered) - len(covered.lstrip())
        end -= len(covered) - len(covered.rstrip())
        first = bisect_right(offsets, start, key=itemgetter(1))
        stop = bisect_left(offsets, (end,))
        if start >= end or first >= stop:
            file.note(line, "a span covers no token and is left out", covered)
            continue
        left, right = offsets[first][0], offsets[stop - 1][1]
        if left < start or right > end:
            kind = "a span cuts a token and is widened to cover it"
            file.note(line, kind, (covered, text[left:right]))
        yield span, range(first, stop)


def _moved(span: Span, text: str, file: Diagnostics, line: int) -> list[Span]:
    """Where a span lies whose offsets and own text disagree."""
    quote = (span.quote or "").strip()
    starts = list(islice(_occurrences(quote, text), _MAX_PLACES))
    near = [start for start in starts if start < span.end and span.start < start + len(quote)]
    example = (text[span.start : span.end], quote)
    if not starts:
        file.note(line, "a span's offsets and its own text disagree; the offsets are used", example)
        return [span]
    if len(near or starts) == 1:
        file.note(line, "a span's offsets miss its own text, and it is moved there", example)
        start = (near or starts)[0]
        return [Span(start, start + len(quote), span.label)]
    kind = "a span's offsets miss its own text, which occurs several times; those are left missing"
    file.note(line, kind, example)
    return [Span(start, start + len(quote), None) for start in starts]


def _occurrences(quote: str, text: str) -> Iterator[int]:
    """Where the quote stands, other than inside a longer word of the Latin alphabet."""
    start = text.find(quote) if quote else -1
    while start >= 0:
        end = start + len(quote)
        edges = text[max(start - 1, 0) : start + 1], text[end - 1 : end + 1]
        if not any(len(edge) == 2 and edge.isascii() and edge.isalnum() for edge in edges):
            yield start
        start = text.find(quote, end)


def _squeezed(text: str) -> str:
    return "".join(text.replace("\\n", " ").replace("\\r", " ").split())
