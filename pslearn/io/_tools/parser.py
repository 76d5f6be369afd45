"""What the schemas of all tools share: a record's text, tokens, spans, labels and annotator."""

import contextlib
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from pslearn._core.standoff import are_strings, joined, plain_regions
from pslearn._text import Offsets, are_offsets, locate
from pslearn.annotation import Not
from pslearn.io._diagnostics import FormatError, Place, show
from pslearn.io._labels import LabelParser
from pslearn.io._record import Annotation, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._standoff import Region

TOKEN_KEYS = ("tokens", "str_words", "words", "tokenized_text", "sentence", "token", "text")
TAG_KEYS = ("labels", "tags", "ner_tags", "ner", "label", "tag", "ner_labels")
_LOOK_AHEAD = 1000


@dataclass(slots=True)
class AnnotatedText:
    """A text and what each annotator, None if not named, said of it."""

    line: int
    text: str
    offsets: Offsets | None = None
    annotations: dict[Any, Annotation[Region]] = field(default_factory=dict)
    meta: Mapping[str, Any] | None = None
    controls: Mapping[str, str] | None = None
    # The file may hold other annotators, in this record or, if `scattered`, in others.
    shared: bool = False
    scattered: bool = False
    # The tool's own id of the text. With one, an annotator's later record adds to their first.
    identity: Any = None
    # Whether annotators are named by a data set, a hyphen and their own name.
    sessions: bool = False
    # What the spans count: "characters", or what the whole file shows, "unsure characters" (as
    # browsers count) or "unsure tokens" (with the end included or not).
    unit: str = "unsure characters"

    def spans(self) -> list[Region]:
        return [span for each in self.annotations.values() for span in each.spans + each.rejected]


class RecordParser:
    """Reads the parts of the records of one file. Iterating gives each record, and sets `line`."""

    def __init__(
        self, source: Source, options: ReadOptions, objects: Iterable[tuple[int, Any]]
    ) -> None:
        self.source, self.options, self.line = source, options, 0
        self.labels = LabelParser(source, options)
        # What a schema has settled for the whole file.
        self.settled: dict[str, Any] = {}
        self._objects = iter(objects)
        self._ahead: deque[tuple[int, Any]] = deque()
        self._span_labels: dict[object, str] = {}
        self._offered: dict[str, None] = {}
        for name in ("columns", "label_column"):
            if not isinstance(getattr(options, name), str | None):
                raise source.error(None, "records have keys, and no numbered columns", name)
        self.text_key: Any = options.columns
        self.label_key: Any = options.label_column

    def __iter__(self) -> Iterator[Any]:
        number = 0
        while pair := self._ahead.popleft() if self._ahead else next(self._objects, None):
            (line, value), number = pair, number + 1
            self.line = Place.of(line, number) if line == self.line and type(line) is int else line
            if value is not None:  # The NER Annotator for spaCy writes null for a skipped text.
                yield value

    def upcoming(self) -> Iterator[Any]:
        """The next records, which are not used up."""
        yield from [value for _, value in self._ahead]
        while len(self._ahead) < _LOOK_AHEAD and (pair := next(self._objects, None)):
            self._ahead.append(pair)
            yield pair[1]

    def offer(self, keys: Iterable[str]) -> None:
        """Say what `label_column` could name in this record."""
        if self.label_key is not None and self.label_key not in self._offered:
            self._offered.update(dict.fromkeys(keys))

    def offer_lists(self, record: dict[str, Any], but: str | None = None) -> None:
        self.offer(key for key, value in record.items() if isinstance(value, list) and key != but)

    def finish(self) -> None:
        if self._offered and self.label_key not in self._offered and self.options.labelled:
            message = f"no record has labels under {show(self.label_key)}"
            raise self.source.error(None, message, "label_column", self._offered)
        self.labels.finish()

    def task(
        self, record: dict[str, Any], keys: Collection[str], used: Collection[Any]
    ) -> AnnotatedText:
        """The text under one of `keys`, with its tokens. All but the `used` keys are metadata."""
        key = next((k for k in (self.text_key, *keys) if isinstance(record.get(k), str)), None)
        if key is None:
            raise self.lacks(record, "a text", "columns")
        token_key = self.token_key(record)
        taken = {key, token_key, *used}
        meta = {k: v for k, v in record.items() if k not in taken and v != ""}
        offsets = None if token_key is None else self._offsets(record[token_key], record[key])
        return AnnotatedText(self.line, record[key], offsets, meta=meta)

    def token_key(self, record: dict[str, Any]) -> str | None:
        for key in (self.text_key,) if self.text_key else TOKEN_KEYS:
            if type(record.get(key)) is list:
                return str(key)
        return None

    def token_task(self, record: dict[str, Any], used: Collection[Any]) -> AnnotatedText:
        """A task whose text is its tokens, with spaces between them."""
        key = self.token_key(record)
        if key is None:
            raise self.lacks(record, "a list of tokens", "columns")
        for word in record[key]:
            self.expect(word, str, "a token")
        text, offsets = joined(record[key])
        meta = {k: v for k, v in record.items() if k not in used and k != key}
        return AnnotatedText(self.line, text, offsets, meta=meta, unit="characters")

    def tagged(self, tokens: list[Any], tags: Any, text: str | None = None) -> Record:
        """A record of tokens with a label each, or with none if `tags` is None."""
        if not are_strings(tokens):
            for token in tokens:
                self.expect(token, str | list | dict, "a token (a string, or features)")
        if "" in tokens:
            self.note("an empty token is kept as the word ''")
        if tags is None or not self.options.labelled:
            return Record(tokens, [None] * len(tokens), self.line, text)
        self.expect(tags, list, "the labels")
        if len(tags) != len(tokens):
            raise self.error(
                f"there are {len(tokens)} tokens and {len(tags)} labels in {show(tokens)}; write "
                "null for a label that is not known"
            )
        if are_strings(tags) or set(map(type, tags)) <= {str, int}:
            return Record(tokens, self.labels(tags, self.line), self.line, text)
        return Record(tokens, [self.label(tag, True) for tag in tags], self.line, text)

    def label(self, tag: object, outer: bool = False) -> Any:
        match _whole(tag):
            case None | str() | int() as cell if not isinstance(cell, bool):
                return self.labels([cell], self.line)[0]
            case list(cells) if all(type(each) in (str, int) for each in cells):
                labels = [x if type(x) is set else {x} for x in self.labels(cells, self.line)]
                return None if {None} in labels else set().union(*labels)
            case {"not": str() | int() | list() as cells, **rest} if not rest:
                excluded = self.label(cells)
                return None if excluded in (None, set()) else Not(excluded)
            case dict(votes) if outer:
                if any(type(value) is float and 0 < value <= 1 for value in votes.values()):
                    return votes  # Probabilities.
                votes = {name: self.label(value) for name, value in votes.items()}
                return {name: label for name, label in votes.items() if label is not None} or None
        raise self.error(
            f"{show(tag)} is no label. Give a string, an integer, null, a list of candidates, or "
            "an object from annotator to label"
        )

    def spans(self, spans: Any) -> list[Region]:
        """Read a list of ``[start, end, label]``, or of objects with such keys."""
        self.expect(spans, list, "the spans")
        if (found := plain_regions(spans, self._span_labels, Region)) is not None:
            return found
        found = []
        for span in spans:
            start = end = labels = quote = None
            if isinstance(span, list) and len(span) == 3:
                start, end, labels = span
            elif isinstance(span, dict):
                start = span.get("start", span.get("start_offset"))
                end = span.get("end", span.get("end_offset"))
                labels = span.get("label", span.get("labels", span.get("type")))
                quote = span.get("text")
            found += self.span(start, end, labels, quote, span)
        return found

    def span(self, start: Any, end: Any, labels: Any, quote: Any, whole: Any) -> list[Region]:
        """One span for each of the labels. Without any, what lies there is not known."""
        labels = labels if isinstance(labels, list) else [labels]
        start, end = _whole(start), _whole(end)
        if not (type(start) is type(end) is int and all(type(x) in (str, int) for x in labels)):
            raise self.error(
                f"{show(whole)} is no span, with a start, an end and a label", "label_column"
            )
        quote = quote if isinstance(quote, str) else None
        self.labels.span_types.update(labels)
        if len(labels) == 1 and type(name := self.labels.one(labels[0], self.line)) is str:
            self._span_labels[labels[0]] = name
            return [Region(start, end, name, quote)]
        return [
            Region(start, end, None if name is None else str(name), quote)
            for each in [self.labels.one(label, self.line) for label in labels] or [None]
            for name in (sorted(each, key=str) if type(each) is set else [each])
        ]

    def in_tokens(self, spans: list[Region], task: AnnotatedText, inclusive: bool) -> list[Region]:
        """Spans whose positions count the task's tokens, in characters."""
        offsets, found = task.offsets or [], []
        for start, end, label, _ in spans:
            last = end if inclusive else end - 1
            if not 0 <= start <= last < len(offsets):
                message = (
                    f"the span {start} to {end} does not fit {len(offsets)} tokens, with its end "
                )
                raise self.source.error(
                    task.line, message + ("left out", "included")[inclusive], "format"
                )
            found.append(Region(offsets[start][0], offsets[last][1], label))
        return found

    def note_unread(self, meta: Mapping[str, Any] | None) -> None:
        for key, value in (meta or {}).items():
            if type(value) in (list, dict) and self.label_key is None and may_be_spans(value):
                self.note(f"the spans under {show(key)} are not read", option="label_column")

    def annotator(self, name: Any) -> Any:
        name = _whole(name.get("id", name.get("email")) if isinstance(name, dict) else name)
        self.expect(name, str | int | None, "an annotator")
        return None if name == "" else name

    def expect(self, value: Any, kind: Any, what: str) -> None:
        if not isinstance(value, kind):
            raise self.error(f"{what} cannot be {show(value)}; check the export's format")

    def lacks(self, keys: Iterable[str], what: str, option: str) -> FormatError:
        return self.error(f"the record does not have {what} under a known key", option, keys)

    def error(self, message: str, option: str = "", choices: Iterable[str] = ()) -> FormatError:
        return self.source.error(self.line, message, option, choices)

    def note(self, kind: str, example: object = None, option: str = "") -> None:
        self.source.note(self.line, kind, example, option)

    def _offsets(self, tokens: list[Any], text: str) -> Offsets:
        """The offsets that the tokens state, if those fit, and else those of their words."""
        words = tokens
        if set(map(type, tokens[:1])) == {dict}:
            with contextlib.suppress(KeyError, TypeError):
                own = list(map(itemgetter("start", "end"), tokens))
                # If they were counted in another way, that has shifted the last token at least.
                last = tokens[-1].get("text")
                if are_offsets(own, len(text)) and last in (None, text[slice(*own[-1])]):
                    return own
                words = list(map(itemgetter("text"), tokens))
        if are_strings(words):
            spaced, offsets = joined(words)
            if (found := offsets if spaced == text else locate(words, text)) is not None:
                return found
        raise self.error(f"the tokens {show(tokens)} do not lie in the text in order")


def _whole(value: Any) -> Any:
    """In a column that has a gap, pandas writes 9 as 9.0, and the gap as NaN."""
    if type(value) is float and (value.is_integer() or value != value):
        return int(value) if value == value else None
    return value


def may_be_spans(value: object) -> bool:
    """Whether a value has entries with a label and two numbers, whatever their keys are called."""
    if isinstance(value, dict):
        return any(type(each) is list and may_be_spans(each) for each in value.values())
    entry = value[0] if isinstance(value, list) and value else None
    parts = entry.values() if isinstance(entry, dict) else entry if isinstance(entry, list) else ()
    kinds = [type(x) for part in parts for x in (part if isinstance(part, list) else [part])]
    return is_span_list(value) or (str in kinds and kinds.count(int) >= 2)


def is_span_list(value: Any) -> bool:
    match value:
        case [[int() | float(), int() | float(), str()] | [int(), int(), int()], *_] | [
            {"start_offset": _},
            *_,
        ]:
            return True
        case [{"start": _, "end": _} as span, *_]:
            return not span.keys().isdisjoint(["label", "labels", "type", "taxonomy"])
    return False
