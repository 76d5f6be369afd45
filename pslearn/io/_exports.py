"""Records of any tool, from JSON, a table or a Python literal: the table of their schemas.

Each record is recognised by its keys, since the first of a file may have no span to go by.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pslearn.io import (
    _argilla,
    _dataturks,
    _doccano,
    _gliner,
    _label_studio,
    _plain_json,
    _prodigy,
    _spacy_json,
    _spert,
)
from pslearn.io._fields import Fields, Task
from pslearn.io._frames import unpacked
from pslearn.io._record import Evidence, Options, Record
from pslearn.io._source import Source
from pslearn.io._survey import records_of

Objects = Callable[[Source], Iterable[tuple[int, Any]]]


class Schema(NamedTuple):
    evidence: Callable[[dict[str, Any]], Evidence]
    parse: Callable[[dict[str, Any], Fields], Iterable[Record | Task]]


SCHEMAS = {
    "argilla": Schema(_argilla.evidence, _argilla.parse),
    "dataturks": Schema(_dataturks.evidence, _dataturks.parse),
    "doccano": Schema(_doccano.evidence, _doccano.parse),
    "gliner": Schema(_gliner.evidence, _gliner.parse),
    "label-studio": Schema(_label_studio.evidence, _label_studio.parse),
    "prodigy": Schema(_prodigy.evidence, _prodigy.parse),
    "spacy-json": Schema(_spacy_json.evidence, _spacy_json.parse),
    "spert": Schema(_spert.evidence, _spert.parse),
}


def read_objects(source: Source, options: Options, objects: Objects) -> Iterator[Record]:
    """Read what `objects` finds in a file. It may be called on the file a second time."""

    def fields_of(file: Source) -> Fields:
        return Fields(file, options, unpacked(objects(file), options))

    fields = fields_of(source)
    yield from records_of(_entries(fields), fields, lambda file: _entries(fields_of(file)))
    fields.finish()


def _entries(fields: Fields) -> Iterator[Record | Task]:
    named = SCHEMAS.get(fields.options.format or "")
    for record in fields:
        if isinstance(record, list):
            record = _spacy_json.from_pair(record)
        fields.expect(record, dict, "a record")
        yield from named.parse(record, fields) if named else _recognised(record, fields)


def _recognised(record: dict[str, Any], fields: Fields) -> Iterable[Record | Task]:
    claims = [schema.evidence(record) for schema in SCHEMAS.values()]
    most = max(claims)
    if not most:
        return _plain_json.parse(record, fields)
    if claims.count(most) == 1:
        return list(SCHEMAS.values())[claims.index(most)].parse(record, fields)
    tools = [name for name, evidence in zip(SCHEMAS, claims, strict=True) if evidence == most]
    first, *others = (list(SCHEMAS[name].parse(record, fields)) for name in tools)
    if any(list(map(_said, other)) != list(map(_said, first)) for other in others):
        raise fields.error(
            f"the record has the keys of {' and of '.join(tools)}, which give different labels; "
            "set format= to the tool that wrote the file"
        )
    return first


def _said(entry: Record | Task) -> Any:
    if isinstance(entry, Record):
        return entry.labels
    return [({span[:3] for span in each.spans}, each.complete) for each in entry.said.values()]
