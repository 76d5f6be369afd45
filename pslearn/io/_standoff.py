"""Between character spans, as annotation tools store them, and one tag a token."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from pslearn._core.standoff import in_characters
from pslearn._text import Offsets, Span, from_spans, to_spans
from pslearn.annotation import Not
from pslearn.io._diagnostics import Diagnostics, show
from pslearn.io._record import Annotation, Record
from pslearn.io._text import text_of

MAX_OVERLAP = 100
OVERLAP = "a span overlaps another; the shared tokens get both tags as candidates"
_OVERSHOOT = 2  # An end may lie this far past the text: a line end that was stripped later.
_MAX_PLACES = 100  # Occurrences of a shifted span's text that are looked at.
# The search for shifted spans reads their text this many times over, or this far around each.
_PASSES, _REACH = 100, 1000
_END = itemgetter(1)


class Region(NamedTuple):
    """A span as a file states it, before its offsets have been held against the text."""

    start: int
    end: int
    label: str | None
    quote: str | None = None  # The text that the tool says it covers.


def fits(region: Region, text: str) -> bool:
    """Whether the region's own text, if it has one, is what its offsets cover."""
    covered = text[region.start : region.end]
    return region.quote in (None, covered) or _without_spaces(
        region.quote or ""
    ) == _without_spaces(covered)


def placed(regions: list[Region], text: str, file: Diagnostics, line: int) -> list[Span]:
    """The spans, once each, inside the text and where their own text says that they are."""
    found = []
    budget = MAX_OVERLAP * len(text)
    reach = max(_REACH, _PASSES * len(text) // max(len(regions), 1))
    for region in dict.fromkeys(regions):
        is_there = region.quote is None or fits(region, text)
        for start, end, label, _ in (
            [region] if is_there else _moved(region, text, reach, file, line)
        ):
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
    annotation: Annotation[Span],
    text: str,
    offsets: Offsets,
    file: Diagnostics | None = None,
    line: int = 0,
) -> list[Any]:
    """Return IOB2 tags. A token in several spans gets the set of its tags as candidates."""
    tags: list[Any] = ["O" if annotation.complete else None] * len(offsets)
    if not annotation.spans and not annotation.rejected:
        return tags
    file = file or Diagnostics("")
    spans = in_tokens(annotation.spans, text, offsets, file, line)
    for start, end, label in spans:
        if label is None:
            tags[start:end] = [None] * (end - start)
    reach = 0  # The end of the spans so far.
    for start, end, label in spans:
        if label is None:
            continue
        own: list[Any] = [f"B-{label}", *[f"I-{label}"] * (end - start - 1)]
        if start < reach:
            file.note(line, OVERLAP, text[offsets[start][0] : offsets[end - 1][1]])
            for i, other in enumerate(tags[start : min(reach, end)]):
                both = {own[i], *(other if isinstance(other, set) else [other])}
                own[i] = both if len(both) > 1 else own[i]
        tags[start:end], reach = own, max(reach, end)
    ruled_out: dict[int, set[str]] = {}
    for start, end, label in in_tokens(annotation.rejected, text, offsets, file, line):
        if end - start > 1 or label is None:
            kind = "a rejected span of several tokens rules out no single tag, and is left out"
            file.note(line, kind, text[offsets[start][0] : offsets[end - 1][1]])
        elif tags[start] is None:
            ruled_out.setdefault(start, set()).add(f"B-{label}")
    for place, excluded in ruled_out.items():
        tags[place] = Not(excluded)
    return tags


def in_tokens(
    spans: list[Span], text: str, offsets: Offsets, file: Diagnostics, line: int
) -> list[Span]:
    """The spans by the tokens that they touch, once each, and each before those inside it."""
    found = []
    for start, end, label in spans:
        covered = text[start:end]
        first, stop = bisect_right(offsets, start, key=_END), bisect_left(offsets, (end,))
        if first >= stop or offsets[first][0] != start or offsets[stop - 1][1] != end:
            start += len(covered) - len(covered.lstrip())
            end -= len(covered) - len(covered.rstrip())
            first, stop = bisect_right(offsets, start, key=_END), bisect_left(offsets, (end,))
            if start >= end or first >= stop:
                file.note(line, "a span covers no token and is left out", covered)
                continue
            left, right = offsets[first][0], offsets[stop - 1][1]
            if left < start or right > end:
                kind = "a span cuts a token and is widened to cover it"
                file.note(line, kind, (covered, text[left:right]))
        found.append(Span(first, stop, label))
    return sorted(dict.fromkeys(found), key=lambda span: (span[0], -span[1]))


def with_spans(record: Record, nested: list[Span]) -> Record:
    """The record with further spans of tokens, beside those that its plain tags mark."""
    if not nested or not set(map(type, record.labels)) <= {str, type(None)}:
        return record
    unknown = [Span(i, i + 1, None) for i, label in enumerate(record.labels) if label is None]
    spans = in_characters([*to_spans(record.labels), *nested, *unknown], text_of(record)[1], Span)
    return record._replace(marked={None: Annotation(sorted(spans, key=itemgetter(0)))})


def with_nested(record: Record, given: object, file: Diagnostics) -> Record:
    """Add the triples of tokens in which our writers keep nested spans."""
    spans, size = [], len(record.items)
    for each in given if isinstance(given, list) else [given]:
        match each:
            case [int(start), int(end), str(label)] if 0 <= start < end <= size:
                spans.append(Span(start, end, label))
            case _:
                raise file.error(record.line, f"{show(each)} is no span of {size} tokens")
    return with_spans(record, spans)


def layers(record: Record) -> tuple[list[Any], list[Span]]:
    """The labels of the outer layer of spans, and the spans of tokens that overlap it.

    Of spans that cross, the first is in the layer. Of several annotators, each gets an outer layer,
    and the further spans are those that most of them gave.
    """
    marked = record.marked or {}
    if not any(overlap(each.spans) for each in marked.values()):
        return record.labels, []
    text, offsets = text_of(record)
    tags: dict[object, list[str]] = {}
    votes: Counter[Span] = Counter()
    for name, annotation in marked.items():
        known = [span for span in annotation.spans if span.label is not None]
        outer: list[Span] = []
        for span in in_tokens(known, text, offsets, Diagnostics(""), 0):
            if outer and span.start < outer[-1].end:
                votes[span] += 1
            else:
                outer.append(span)
        tags[name] = from_spans(outer, len(offsets))

    def flat(label: object, name: object, place: int) -> object:
        if isinstance(label, dict):
            return {who: flat(vote, who, place) for who, vote in label.items()}
        return tags[name][place] if isinstance(label, str | set) else label

    if {set, dict}.isdisjoint(map(type, record.labels)):  # They are one layer already.
        return record.labels, sorted({*outer, *votes}.difference(to_spans(record.labels)))
    labels = [flat(label, next(iter(marked)), i) for i, label in enumerate(record.labels)]
    return labels, [span for span, count in votes.items() if 2 * count > len(marked)]


def overlap(spans: list[Span]) -> bool:
    """Whether any two spans with a label share a character."""
    known = sorted(span[:2] for span in spans if span.label is not None)
    return any(after[0] < before[1] for before, after in pairwise(known))


def _moved(region: Region, text: str, reach: int, file: Diagnostics, line: int) -> list[Region]:
    """Where a region lies whose offsets and own text disagree."""
    start, end, label, quote = region
    quote = (quote or "").strip()
    example = (text[start:end], quote)
    for room in (len(quote) - 1, reach):  # First the places that its offsets touch.
        starts = list(islice(_occurrences(quote, text, start - room, end + room), _MAX_PLACES))
        if len(starts) == 1:
            file.note(line, "a span's offsets miss its own text, and it is moved there", example)
            return [Region(starts[0], starts[0] + len(quote), label)]
    if starts:
        kind = "a span's offsets miss its own text, which occurs several times; those are missing"
        file.note(line, kind, example)
        return [Region(start, start + len(quote), None) for start in starts]
    if reach < len(text):
        raise file.error(
            line,
            f"the text of the span {start} to {end} is not within the limit of {reach:,} "
            "characters around it; export the text and its spans together",
        )
    file.note(line, "a span's offsets and its own text disagree; the offsets are used", example)
    return [region]


def _occurrences(quote: str, text: str, first: int, stop: int) -> Iterator[int]:
    """Where the quote stands, other than inside a longer word of the Latin alphabet."""
    first, stop = (min(max(place, 0), len(text)) for place in (first, stop))
    start = text.find(quote, first, stop) if quote else -1
    while start >= 0:
        end = start + len(quote)
        edges = text[max(start - 1, 0) : start + 1], text[end - 1 : end + 1]
        if not any(len(edge) == 2 and edge.isascii() and edge.isalnum() for edge in edges):
            yield start
        start = text.find(quote, end, stop)


def _without_spaces(text: str) -> str:
    return "".join(text.replace("\\n", " ").replace("\\r", " ").split())
