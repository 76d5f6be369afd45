"""Records of any tool, from JSON, a table or a Python literal: the table of their schemas.

Each record is recognised by its keys, since the first of a file may have no span to go by.
"""

from collections.abc import Callable, Iterable, Iterator, Set
from functools import lru_cache, partial
from typing import Any, NamedTuple

from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source
from pslearn.io._tools import (
    argilla,
    dataturks,
    doccano,
    generic,
    label_studio,
    prodigy,
    spacy_json,
    token_spans,
)
from pslearn.io._tools.frames import unpacked
from pslearn.io._tools.parser import AnnotatedText, RecordParser
from pslearn.io._tools.prescan import records_of

Objects = Callable[[Source], Iterable[tuple[int, Any]]]


class Schema(NamedTuple):
    evidence: Callable[[dict[str, Any]], Evidence]
    parse: Callable[[dict[str, Any], RecordParser], Iterable[Record | AnnotatedText]]
    # A record that has none of these has no evidence, and need not be looked at.
    keys: Set[str] = frozenset()


SCHEMAS = {
    "argilla": Schema(
        argilla.evidence, argilla.parse, {"annotation", "annotation_agent", "prediction_agent"}
    ),
    "dataturks": Schema(dataturks.evidence, dataturks.parse, {"content"}),
    "doccano": Schema(doccano.evidence, doccano.parse, doccano.KEYS),
    "gliner": Schema(
        token_spans.gliner_evidence, partial(token_spans.parse, inclusive=True), {"tokenized_text"}
    ),
    "label-studio": Schema(label_studio.evidence, label_studio.parse),
    "prodigy": Schema(prodigy.evidence, prodigy.parse, prodigy.KEYS),
    "spacy-json": Schema(spacy_json.evidence, spacy_json.parse, spacy_json.KEYS),
    "spert": Schema(
        token_spans.spert_evidence, partial(token_spans.parse, inclusive=False), {"entities"}
    ),
}


def read_objects(source: Source, options: ReadOptions, objects: Objects) -> Iterator[Record]:
    """Read what `objects` finds in a file. It may be called on the file a second time."""

    def fields_of(file: Source) -> RecordParser:
        return RecordParser(file, options, unpacked(objects(file), options))

    parser = fields_of(source)
    yield from records_of(_entries(parser), parser, lambda file: _entries(fields_of(file)))
    parser.finish()


def _entries(parser: RecordParser) -> Iterator[Record | AnnotatedText]:
    named = SCHEMAS.get(parser.options.format or "")
    for record in parser:
        if isinstance(record, list):
            record = spacy_json.from_pair(record)
        parser.expect(record, dict, "a record")
        is_nested = isinstance(record.get("data"), dict)  # As Label Studio's text is.
        if parser.text_key is not None and parser.text_key not in record and not is_nested:
            raise parser.lacks(record, f"the key {parser.text_key!r}", "columns")
        yield from named.parse(record, parser) if named else _recognised(record, parser)


@lru_cache(maxsize=256)
def _possible(keys: tuple[str, ...]) -> list[str]:
    return [
        name for name, each in SCHEMAS.items() if not each.keys or not each.keys.isdisjoint(keys)
    ]


def _recognised(record: dict[str, Any], parser: RecordParser) -> Iterable[Record | AnnotatedText]:
    claims = {name: SCHEMAS[name].evidence(record) for name in _possible(tuple(record))}
    most = max(claims.values())
    if not most:
        return generic.parse(record, parser)
    tools = [name for name, evidence in claims.items() if evidence == most]
    first, *others = (list(SCHEMAS[name].parse(record, parser)) for name in tools)
    if any(list(map(_labels_of, other)) != list(map(_labels_of, first)) for other in others):
        message = (
            f"the record has the keys of {' and of '.join(tools)}, which give different labels"
        )
        raise parser.error(message, "format", tools)
    return first


def _labels_of(entry: Record | AnnotatedText) -> Any:
    if isinstance(entry, Record):
        return entry.labels
    return [
        ({span[:3] for span in each.spans}, each.complete) for each in entry.annotations.values()
    ]
