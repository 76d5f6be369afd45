"""spaCy's binary DocBin, read and written through spaCy."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

from pslearn._common import as_json, require
from pslearn._text import Offsets, Span, is_whole, to_spans
from pslearn.io._diagnostics import show
from pslearn.io._labels import LabelParser
from pslearn.io._record import Annotation, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._standoff import in_tokens, to_tags
from pslearn.io._text import text_of
from pslearn.io._writer import Writer, agreed

_CHUNK = 1 << 12  # Small, since zlib may give a thousand times as much.
_LAYERS = {"ents": "ENT_IOB", "tag": "TAG", "pos": "POS", "lemma": "LEMMA", "dep": "DEP"}
# Our keys in a document's user_data: its metadata, and the tokens that only hold white space.
_META, _FILLERS = "pslearn_meta", "pslearn_fillers"
_ALL = "sc"  # The group of spaCy's span categorizer.


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    source.unit = "document"
    documents = _documents(source)
    with source.damaged("spaCy DocBin"):  # Its strings are only looked up when they are used.
        yield from _records(source, options, documents)


def _records(source: Source, options: ReadOptions, documents: list[Any]) -> Iterator[Record]:
    layer = _layer(source, options, documents) if options.labelled else None
    labels = LabelParser(source, options)
    for number, document in enumerate(documents, 1):
        fillers, meta = document.user_data.get(_FILLERS), document.user_data.get(_META)
        skipped = set(fillers) if isinstance(fillers, tuple) else ()
        tokens = [token for token in document if token.i not in skipped]
        words = [token.text for token in tokens]
        offsets = [(t.idx, t.idx + len(word)) for t, word in zip(tokens, words, strict=True)]
        text, marked = document.text, None
        tags: list[Any] = [None] * len(tokens)
        if layer in _LAYERS and layer != "ents":
            tags = labels([getattr(token, f"{layer}_") for token in tokens], number)
        elif layer == "ents" or layer in document.spans:
            found = document.ents if layer == "ents" else document.spans[layer]
            labels.span_types.update(span.label_ for span in found)
            spans = [Span(x.start_char, x.end_char, labels.one(x.label_, number)) for x in found]
            if layer == "ents" or document.has_annotation("ENT_IOB"):
                pairs = zip(offsets, tokens, strict=True)
                spans += [Span(a, b, None) for (a, b), token in pairs if not token.ent_iob]
            marked = {None: Annotation(spans)}
            tags = to_tags(marked[None], text, offsets, source, number)
        yield Record(words, tags, number, text, offsets, None, _parsed(meta), marked)
    labels.finish()


def _documents(source: Source) -> list[Any]:
    try:
        spacy = require("spacy", "spacy")
    except ImportError as error:
        raise ImportError(f"{source.name} is a spaCy DocBin. {error}") from None
    with source.seekable() as file:
        data = file.read()
    with source.damaged("spaCy DocBin"):
        inflater, size = zlib.decompressobj(), 0
        for start in range(0, len(data), _CHUNK):
            size += len(inflater.decompress(data[start : start + _CHUNK]))
            source.check_unpacked(size)
        return list(spacy.tokens.DocBin().from_bytes(data).get_docs(spacy.vocab.Vocab()))


def _layer(source: Source, options: ReadOptions, documents: list[Any]) -> Any:
    """What `label_column` names, or else the first that has spans, or else the tags."""
    spans: dict[str, set[tuple[int, int, int, int]]] = {"ents": set()}
    for number, document in enumerate(documents):
        for key, group in [("ents", document.ents), *document.spans.items()]:
            spans.setdefault(key, set()).update((number, s.start, s.end, s.label) for s in group)
    present = [
        name
        for name, code in _LAYERS.items()
        if any(d.has_annotation(code) for d in documents if d)
    ]
    layers = sorted({*present, *spans} - ({"ents"} - {*present}), key=[*spans, *_LAYERS].index)
    if options.label_column is not None:
        if options.label_column in layers:
            return options.label_column
        message = f"no document has {show(options.label_column)}"
        raise source.error(None, message, "label_column", layers)
    filled = [name for name in spans if spans[name]]
    if spans.get(_ALL, set()) > spans["ents"]:  # The entities, and those that overlap them.
        filled.insert(0, _ALL)
    chosen = next(iter(filled + layers), None)
    if unread := [name for name in filled if not spans[name] <= spans[filled[0]]]:
        source.note(None, f"only the spans of {chosen!r} are read", unread, "label_column")
    return chosen


def _parsed(meta: Any) -> dict[str, Any] | None:
    try:
        return dict(json.loads(meta))
    except (TypeError, ValueError, RecursionError):
        return None


class DocBinWriter(Writer):
    """Span tags become entities, with missing tokens kept missing. Other labels become tags.

    If any spans overlap, each document also gets all of its spans as a group.
    """

    is_binary = True

    def start(self) -> None:
        self._spacy = require("spacy", "spacy")
        self._vocabulary = self._spacy.vocab.Vocab()
        self._documents: list[tuple[Any, list[Any]]] = []

    def write(self, record: Record) -> None:
        text, offsets = text_of(record)
        if "" in self.words(record):
            raise self.losses.error(self.count, "spaCy has no empty tokens; remove the word ''")
        words, spaces, places = _with_white_space(text, offsets)
        document = self._spacy.tokens.Doc(self._vocabulary, words, spaces)
        given, nested = self.layers(record)
        labels = [agreed(label, self) for label in given]
        if set in map(type, labels):
            self.lose("spaCy cannot hold candidates, so those labels become missing")
        labels = [None if isinstance(label, set) else label for label in labels]
        if self.span_tags and record.marked is None and None in labels:
            self._drop_unfinished(labels)

        def placed(spans: list[Span]) -> list[Any]:
            make = self._spacy.tokens.Span
            return [make(document, places[a], places[b - 1] + 1, k or "") for a, b, k in spans]

        if self.span_tags:
            flat = record._replace(labels=labels, marked=None)
            for annotation in self.marked(flat, text, offsets).values():
                spans = placed(in_tokens(annotation.spans, text, offsets, self.losses, self.count))
                known, missing = [s for s in spans if s.label], [s for s in spans if not s.label]
                document.set_ents(known, missing=missing, default="outside")
        else:
            for place, label in zip(places, labels, strict=True):
                document[place].tag_ = "" if label is None else str(label)
        if record.meta:
            document.user_data[_META] = as_json(record.meta)
        if len(places) < len(words):
            document.user_data[_FILLERS] = sorted(set(range(len(words))).difference(places))
        self._documents.append((document, placed(nested)))

    def finish(self) -> None:
        has_nested = any(nested for _, nested in self._documents)
        packed = self._spacy.tokens.DocBin(store_user_data=True)
        for document, nested in self._documents:
            if has_nested and document.has_annotation("ENT_IOB"):
                document.spans[_ALL] = [*document.ents, *nested]
            packed.add(document)
        self.file.write(packed.to_bytes())

    def _drop_unfinished(self, labels: list[Any]) -> None:
        """An entity has both its ends, which tags beside a missing one may leave open."""
        for span in to_spans(labels):
            if not is_whole(span, labels):
                self.lose("a span that may go on into a missing label becomes missing", span)
                labels[span.start : span.end] = [None] * (span.end - span.start)


def _with_white_space(text: str, offsets: Offsets) -> tuple[list[str], list[bool], list[int]]:
    """spaCy's words and spaces, in which any other gap is a token, and where our tokens are."""
    words: list[str] = []
    spaces: list[bool] = []
    places, at = [], 0
    for start, end in [*offsets, (len(text), len(text))]:
        gap = text[at:start]
        if words and gap[:1] == " ":
            spaces[-1], gap = True, gap[1:]
        if gap:
            words.append(gap)
            spaces.append(False)
        if start < end:
            places.append(len(words))
            words.append(text[start:end])
            spaces.append(False)
        at = end
    return words, spaces, places
