"""What all writers share: taking records one at a time, and reporting what cannot be held."""

import io
from collections.abc import Mapping
from itertools import islice
from operator import itemgetter
from typing import IO, Any

from pslearn._common import wording
from pslearn._core.standoff import are_strings, in_characters, plain_tags, words_at
from pslearn._text import Offsets, Span, schemes, tokenize
from pslearn.annotation import Not
from pslearn.io._diagnostics import Diagnostics, show
from pslearn.io._record import Annotation, Record
from pslearn.io._standoff import layers, overlap, to_tags
from pslearn.io._text import word_of

_BARE = "SPAN"  # The type of a span whose tags are B and I alone.
_PARTIAL = (set, frozenset, dict, Not)


class Writer:
    """Writes records in one format. A format fills in `write`, and perhaps `start` and `finish`.

    `span_tags` says whether the labels are tags such as B-PER, and `predicted` whether a model
    gave them. `controls` overrides the names by which the tool knows the text and its labels.
    """

    is_binary = False

    def __init__(
        self,
        file: IO[Any],
        name: str,
        span_tags: bool,
        predicted: bool = False,
        controls: Mapping[str, str] | None = None,
    ) -> None:
        self.file, self.span_tags, self.predicted = file, span_tags, predicted
        self.for_spreadsheet = name.lower().endswith((".tsv", ".csv"))
        self.losses = Diagnostics(name, "sequence")
        self.count, self.controls = 0, controls
        self._is_text = isinstance(file, io.TextIOBase) or hasattr(file, "encoding")
        self.start()

    def start(self) -> None:
        pass

    def write(self, record: Record) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        pass

    def add(self, record: Record) -> None:
        self.write(record)
        self.count += 1

    def close(self) -> None:
        self.finish()
        self.losses.warn()

    def print(self, line: str) -> None:
        self.file.write(f"{line}\n" if self._is_text else f"{line}\n".encode())

    def lose(self, kind: str, example: Any = None) -> None:
        self.losses.note(self.count, kind, example)

    def words(self, record: Record) -> list[str]:
        """The record's words. They are its own list of items if those are all words."""
        if are_strings(record.items):
            return record.items
        for item in (item for item in record.items if not isinstance(item, str | tuple)):
            raise self.losses.error(
                self.count,
                f"{show(item)} is no word; only "
                + wording("format='json'", "--to json")
                + " holds features",
            )
        return list(map(word_of, record.items))

    def layers(self, record: Record) -> tuple[list[Any], list[Span]]:
        """One layer of labels and the spans that overlap it, for a format of tags."""
        if record.marked is None:
            return record.labels, []
        if dict not in map(type, record.labels):
            return layers(record)
        if any(overlap(each.spans) for each in record.marked.values()):
            self.lose("of several annotators, only the outer spans are written")
        return layers(record)[0], []

    def with_meta(
        self, fields: dict[str, Any], record: Record, reserved: Any = ()
    ) -> dict[str, Any]:
        """The record's metadata beside the format's own fields, but for keys that it uses."""
        meta = {}
        for key, value in (record.meta or {}).items():
            if key in fields or key in reserved:
                self.lose("metadata under a key that the format uses is left out", key)
            else:
                meta[key] = value
        return meta

    def own_tokens(self, text: str, offsets: Offsets) -> dict[str, Any]:
        """A field for tokens that `tokenize` would not give back, in a format that has none."""
        return {} if tokenize(text) == offsets else {"tokens": words_at(text, offsets)}

    def marked(self, record: Record, text: str, offsets: Offsets) -> Mapping[Any, Annotation[Span]]:
        """Each annotator's spans: the file's own if it had them, and else those of the labels."""
        if self.words(record) is not record.items and any(
            isinstance(item, tuple) and len(item) > 1 for item in record.items
        ):
            self.lose("only the first column of each item is written")
        if record.marked is not None:
            return record.marked
        if are_strings(record.labels) and self.span_tags:
            spans = in_characters(schemes.to_spans(record.labels), offsets, Span)
            plain = plain_tags([(*span, None) for span in spans], text, offsets, Span)
            if plain and plain[1] == record.labels:  # They read back as they are.
                return {None: Annotation(spans)}
        return {
            name: self._annotation(labels, text, offsets)
            for name, labels in by_annotator(record.labels).items()
        }

    def _annotation(self, labels: list[Any], text: str, offsets: Offsets) -> Annotation[Span]:
        """Spans for the labels that are known, and spans without a label for the others."""
        known = [None if isinstance(x, _PARTIAL) else x for x in labels]
        if self.span_tags:
            spans = [Span(a, b, kind or _BARE) for a, b, kind in schemes.to_spans(known)]
        else:
            spans = [Span(i, i + 1, str(x)) for i, x in enumerate(known) if x is not None]
        spans += [Span(i, i + 1, None) for i, label in enumerate(known) if label is None]
        annotation = Annotation(in_characters(sorted(spans, key=itemgetter(0)), offsets, Span))
        for (start, end), label in zip(offsets, labels, strict=True):
            if isinstance(label, Not) and self.span_tags:
                excluded = label.label if isinstance(label.label, frozenset) else [label.label]
                parts = sorted(map(schemes.split_tag, excluded))
                annotation.rejected += [Span(start, end, k) for role, k in parts if role == "B"]
        pairs = zip(labels, to_tags(annotation, text, offsets), strict=True)
        for label, kept in islice((pair for pair in pairs if pair[0] != pair[1]), 1):
            if isinstance(label, _PARTIAL):
                self.lose("spans cannot hold this partial label, and it is left out", label)
            else:
                self.lose("a label is written as a span, and reads back in IOB2", (label, kept))
        return annotation


def is_crowd(label: Any) -> bool:
    """Whether a label is a dict from annotator to label, and not from class to probability."""
    return isinstance(label, dict) and not any(isinstance(vote, float) for vote in label.values())


def by_annotator(labels: list[Any]) -> dict[Any, list[Any]]:
    """Each annotator's own sequence, under None if not named. Without labels there is none."""
    names = dict.fromkeys(name for label in labels if is_crowd(label) for name in label)
    sequences = {name: [x.get(name) if is_crowd(x) else None for x in labels] for name in names}
    if not labels or any(label is not None and not is_crowd(label) for label in labels):
        sequences[None] = [None if is_crowd(label) else label for label in labels]
    return sequences


def agreed(label: Any, writer: Writer) -> Any:
    """A label, a set of candidates or None, for a format with one column of labels."""
    if is_crowd(label):
        writer.lose("annotators are merged, and their labels become candidates", label)
        given = [agreed(vote, writer) for vote in label.values()]
        label = set().union(*(x if isinstance(x, set) else [x] for x in given)) - {None}
    elif isinstance(label, dict | Not):
        writer.lose("this partial label cannot be held, and is written as missing", label)
        return None
    if isinstance(label, set | frozenset):
        return set(label) if len(label) > 1 else next(iter(label), None)
    return label


def as_objects(spans: list[Span], text: str) -> list[dict[str, Any]]:
    return [{"start": a, "end": b, "text": text[a:b], "label": label} for a, b, label in spans]
