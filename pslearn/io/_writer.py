"""What all writers share: taking records one at a time, and reporting what cannot be held."""

import io
from collections.abc import Mapping
from typing import IO, Any

from pslearn._text import Offsets, schemes, tokenize
from pslearn.annotation import Not
from pslearn.io._diagnostics import Diagnostics, show
from pslearn.io._record import Record
from pslearn.io._standoff import Annotation, Span, to_tags
from pslearn.io._text import word_of

_BARE = "SPAN"  # The type of a span whose tags are B and I alone.


class Writer:
    """Writes records in one format. A format fills in `write`, and perhaps `start` and `finish`.

    `span_tags` says whether the labels are tags such as B-PER, and `predicted` whether a model
    gave them.
    """

    is_binary = False

    def __init__(self, file: IO[Any], name: str, span_tags: bool, predicted: bool = False) -> None:
        self.file, self.span_tags, self.predicted = file, span_tags, predicted
        self.for_spreadsheet = name.lower().endswith((".tsv", ".csv"))
        self.losses = Diagnostics(name, "sequence")
        self.count = 0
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
        for item in record.items:
            if not isinstance(item, str | tuple):
                raise self.losses.error(
                    self.count, f"{show(item)} is no word; only format=json holds features"
                )
        return list(map(word_of, record.items))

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
        return {} if tokenize(text) == offsets else {"tokens": [text[a:b] for a, b in offsets]}

    def marked(self, record: Record, text: str, offsets: Offsets) -> Mapping[Any, Annotation]:
        """Each annotator's spans: the file's own if it had them, and else those of the labels."""
        self.words(record)
        if any(isinstance(item, tuple) and len(item) > 1 for item in record.items):
            self.lose("only the first column of each item is written")
        if record.marked is not None:
            return record.marked
        return {
            name: self.annotation(labels, text, offsets)
            for name, labels in by_annotator(record.labels).items()
        }

    def annotation(self, labels: list[Any], text: str, offsets: Offsets) -> Annotation:
        """Spans for the labels that are known, and spans without a label for the others."""
        known = [None if isinstance(x, set | frozenset | dict | Not) else x for x in labels]
        if self.span_tags:
            found = schemes.to_spans(known)
        else:
            found = [(i, i + 1, str(label)) for i, label in enumerate(known) if label is not None]
        spans = [Span(offsets[a][0], offsets[b - 1][1], kind or _BARE) for a, b, kind in found]
        annotation = Annotation(spans)
        for (start, end), label, plain in zip(offsets, labels, known, strict=True):
            if plain is None:
                annotation.spans.append(Span(start, end, None))
            if isinstance(label, Not) and self.span_tags:
                excluded = label.label if isinstance(label.label, frozenset) else [label.label]
                parts = sorted(map(schemes.split_tag, excluded))
                annotation.rejected += [Span(start, end, k) for role, k in parts if role == "B"]
        annotation.spans.sort(key=lambda span: span[:2])
        self._compare(labels, to_tags(annotation, text, offsets, Diagnostics(""), 0))
        return annotation

    def _compare(self, given: list[Any], held: list[Any]) -> None:
        for label, kept in zip(given, held, strict=True):
            if label == kept:
                continue
            if isinstance(label, set | frozenset | dict | Not):
                self.lose("spans cannot hold this partial label, and it is left out", label)
            else:
                self.lose("a label is written as a span, and reads back in IOB2", (label, kept))
            return


def is_crowd(label: Any) -> bool:
    """Whether a label is a dict from annotator to label, and not from class to probability."""
    return isinstance(label, dict) and not any(isinstance(said, float) for said in label.values())


def by_annotator(labels: list[Any]) -> dict[Any, list[Any]]:
    """Each annotator's own sequence, under None if not named. Without labels there is none."""
    names = dict.fromkeys(name for label in labels if is_crowd(label) for name in label)
    said = {name: [x.get(name) if is_crowd(x) else None for x in labels] for name in names}
    if not labels or any(label is not None and not is_crowd(label) for label in labels):
        said[None] = [None if is_crowd(label) else label for label in labels]
    return said


def agreed(label: Any, writer: Writer) -> Any:
    """A label, a set of candidates or None, for a format with one column of labels."""
    if is_crowd(label):
        writer.lose("annotators are merged, and their labels become candidates", label)
        given = [agreed(said, writer) for said in label.values()]
        label = set().union(*(x if isinstance(x, set) else [x] for x in given)) - {None}
    elif isinstance(label, dict | Not):
        writer.lose("this partial label cannot be held, and is written as missing", label)
        return None
    if isinstance(label, set | frozenset):
        return set(label) if len(label) > 1 else next(iter(label), None)
    return label


def as_objects(spans: list[Span], text: str) -> list[dict[str, Any]]:
    return [{"start": a, "end": b, "text": text[a:b], "label": label} for a, b, label, _ in spans]
