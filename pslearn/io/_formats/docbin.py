"""spaCy's binary DocBin, read and written through spaCy."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

from pslearn._common import as_json, require
from pslearn._text import Offsets
from pslearn.io._diagnostics import show
from pslearn.io._record import Evidence, LabelParser, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._standoff import Annotation, Span, to_tags
from pslearn.io._text import text_of
from pslearn.io._writer import Writer, agreed

_CHUNK = 1 << 12  # Small, since zlib may give a thousand times as much.
_LAYERS = {"ents": "ENT_IOB", "tag": "TAG", "pos": "POS", "lemma": "LEMMA", "dep": "DEP"}
# Our keys in a document's user_data: its metadata, and the tokens that only hold white space.
_META, _FILLERS = "pslearn_meta", "pslearn_fillers"


def evidence(source: Source, options: ReadOptions) -> Evidence:
    return Evidence.SIGNATURE if source.binary == "zlib" else Evidence.NONE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    if source.binary != "zlib":
        raise source.error(None, "this is no spaCy DocBin; for spaCy's JSON, set format=spacy-json")
    source.unit = "document"
    documents = _documents(source)
    with source.damaged("spaCy DocBin"):  # Its strings are only looked up when they are used.
        yield from _records(source, options, documents)


def _records(source: Source, options: ReadOptions, documents: list[Any]) -> Iterator[Record]:
    layer = _layer(source, options, documents)
    labels = LabelParser(source, options)
    for number, document in enumerate(documents, 1):
        fillers, meta = document.user_data.get(_FILLERS), document.user_data.get(_META)
        skipped = set(fillers) if isinstance(fillers, tuple) else ()
        tokens = [token for token in document if token.i not in skipped]
        offsets = [(token.idx, token.idx + len(token)) for token in tokens]
        text = document.text
        tags: list[Any] = [None] * len(tokens)
        if layer == "ents":
            tags = list(map(_entity_tag, tokens))
        elif layer in _LAYERS:
            tags = [getattr(token, f"{layer}_") for token in tokens]
        elif layer in document.spans:
            spans = [
                Span(x.start_char, x.end_char, x.label_ or None) for x in document.spans[layer]
            ]
            tags = to_tags(Annotation(spans), text, offsets, source, number)
        if layer in _LAYERS:
            tags = labels(tags, number)
        yield Record(
            [token.text for token in tokens], tags, number, text, offsets, meta=_parsed(meta)
        )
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
    """What `label_column` names, or else the first there is of entities, span groups and tags."""
    groups = list(dict.fromkeys(key for document in documents for key in document.spans))
    present = [
        name
        for name, code in _LAYERS.items()
        if any(d.has_annotation(code) for d in documents if d)
    ]
    layers = [name for name in present if name == "ents"] + groups
    layers += [name for name in present if name != "ents"]
    if not options.labelled:
        return None
    if options.label_column is None:
        return next(iter(layers), None)
    if options.label_column not in layers:
        raise source.error(
            None,
            f"no document has {show(options.label_column)}. Set label_column= to one of "
            f"{show(layers)}",
        )
    return options.label_column


def _parsed(meta: Any) -> dict[str, Any] | None:
    try:
        return dict(json.loads(meta))
    except (TypeError, ValueError, RecursionError):
        return None


def _entity_tag(token: Any) -> str | None:
    if not token.ent_iob_:
        return None
    # A blocked token, which can be no entity, is a B without a type.
    return (
        f"{token.ent_iob_}-{token.ent_type_}" if token.ent_type_ and token.ent_iob_ != "O" else "O"
    )


class DocBinWriter(Writer):
    """Span tags become entities, with missing tokens kept missing. Other labels become tags."""

    is_binary = True

    def start(self) -> None:
        self._spacy = require("spacy", "spacy")
        self._vocabulary = self._spacy.vocab.Vocab()
        self._documents = self._spacy.tokens.DocBin(store_user_data=True)

    def write(self, record: Record) -> None:
        text, offsets = text_of(record)
        if "" in self.words(record):
            raise self.losses.error(self.count, "spaCy has no empty tokens; remove the word ''")
        words, spaces, places = _with_white_space(text, offsets)
        document = self._spacy.tokens.Doc(self._vocabulary, words, spaces)
        labels = [agreed(label, self) for label in record.labels]
        if any(isinstance(label, set) for label in labels):
            self.lose("spaCy cannot hold candidates or overlaps, so those labels become missing")
        labels = [None if isinstance(label, set) else label for label in labels]
        if self.span_tags:
            self._set_entities(document, record._replace(labels=labels, marked=None), places)
        else:
            for place, label in zip(places, labels, strict=True):
                document[place].tag_ = "" if label is None else str(label)
        if record.meta:
            document.user_data[_META] = as_json(record.meta)
        if len(places) < len(words):
            document.user_data[_FILLERS] = sorted(set(range(len(words))).difference(places))
        self._documents.add(document)

    def finish(self) -> None:
        self.file.write(self._documents.to_bytes())

    def _set_entities(self, document: Any, record: Record, places: list[int]) -> None:
        text, offsets = text_of(record)
        firsts = {start: place for (start, _), place in zip(offsets, places, strict=True)}
        lasts = {end: place for (_, end), place in zip(offsets, places, strict=True)}
        for annotation in self.marked(record, text, offsets).values():
            spans = [
                self._spacy.tokens.Span(document, firsts[start], lasts[end] + 1, label or "")
                for start, end, label, _ in annotation.spans
            ]
            known, missing = [s for s in spans if s.label], [s for s in spans if not s.label]
            document.set_ents(known, missing=missing, default="outside")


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
