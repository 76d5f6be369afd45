"""Character spans, as annotation tools store them, turned into one tag a token."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from pslearn.io._record import Offsets
from pslearn.io._source import Source

MAX_OVERLAP = 100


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


def to_tags(
    annotation: Annotation, text: str, offsets: Offsets, source: Source, line: int
) -> list[Any]:
    """Return IOB2 tags. A token in several spans gets the set of its tags as candidates."""
    starts, ends = [start for start, _ in offsets], [end for _, end in offsets]
    found: dict[int, set[str | None]] = {}
    budget = MAX_OVERLAP * len(text)
    for start, end, label, quote in _in_characters(annotation, text, starts, ends, source, line):
        if not 0 <= start <= end <= len(text):
            raise source.error(
                line,
                f"the span {start} to {end} does not fit a text of {len(text)} characters; "
                "export the text and its spans together",
            )
        budget -= end - start
        if budget < 0:
            raise source.error(line, f"the spans overlap over the limit of {MAX_OVERLAP} deep")
        covered = text[start:end]
        if quote is not None and _squeezed(quote) != _squeezed(covered):
            kind = "a span's offsets and its own text disagree; the offsets are used"
            source.note(line, kind, (covered, quote))
        start += len(covered) - len(covered.lstrip())
        end -= len(covered) - len(covered.rstrip())
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        if start >= end or first >= stop:
            source.note(line, "a span covers no token and is left out", covered)
            continue
        if starts[first] < start or ends[stop - 1] > end:
            whole = text[starts[first] : ends[stop - 1]]
            source.note(line, "a span cuts a token and is widened to cover it", (covered, whole))
        overlaps = False
        for place in range(first, stop):
            tags = found.setdefault(place, set())
            tags.add(label and f"{'B' if place == first else 'I'}-{label}")
            overlaps |= len(tags) - (None in tags) > 1
        if overlaps:
            kind = "a span overlaps another; the shared tokens get both tags as candidates"
            source.note(line, kind, covered)
    result: list[Any] = ["O" if annotation.complete else None] * len(offsets)
    for place, tags in found.items():
        tags.discard(None)
        result[place] = tags if len(tags) > 1 else next(iter(tags), None)
    return result


def _squeezed(text: str) -> str:
    return "".join(text.replace("\\n", " ").split())


def _in_characters(
    annotation: Annotation, text: str, starts: list[int], ends: list[int], source: Source, line: int
) -> list[Span]:
    """Undo the two ways in which browsers miscount, where that makes the spans fit better."""
    spans = list(dict.fromkeys(annotation.spans))
    if not spans or ("\r\n" not in text and max(text, default="") <= "\uffff"):
        return spans
    edges = {*starts, *ends}

    def fit(candidates: list[Span]) -> int:
        return sum(
            (start in edges)
            + (end in edges)
            + 3 * bool(quote and text.startswith(quote, start))
            - 9 * (end > len(text))
            for start, end, _, quote in candidates
        )

    countings = {
        "UTF-16 units": [1 + (character > "\uffff") for character in text],
        "CR LF as one character": [int(text[i : i + 2] != "\r\n") for i in range(len(text))],
    }
    best, counted = spans, None
    for name, widths in countings.items():
        positions = [0, *accumulate(widths)]
        moved = [
            span._replace(
                start=bisect_left(positions, span.start), end=bisect_left(positions, span.end)
            )
            for span in spans
            if span.start >= 0
        ]
        if len(moved) == len(spans) and fit(moved) > fit(best):
            best, counted = moved, name
    if counted:
        source.note(line, f"offsets count {counted} and are corrected", text)
    return best
