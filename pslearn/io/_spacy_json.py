"""spaCy's JSON: pairs of a text and its annotations, version 2's training files, and documents."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._fields import Fields, Task, is_span_list
from pslearn.io._record import Evidence, Record
from pslearn.io._standoff import Annotation
from pslearn.io._text import offsets_of

_PAIR = "spacy_pair"


def from_pair(value: list[Any]) -> Any:
    """A pair of a text and its annotations as one record. Any other list stays as it is."""
    match value:
        case [str(text), dict(annotations)]:
            return {**annotations, "text": text, _PAIR: True}
    return value


def evidence(record: dict[str, Any]) -> Evidence:
    if _PAIR in record or isinstance(record.get("paragraphs"), list):
        return Evidence.SIGNATURE
    return Evidence.SYNTAX if "ents" in record and "text" in record else Evidence.NONE


def parse(record: dict[str, Any], fields: Fields) -> Iterator[Record | Task]:
    if "paragraphs" in record:
        yield from _sentences(record, fields)
        return
    groups = record.get("spans")
    if isinstance(groups, dict):
        record = groups | {key: value for key, value in record.items() if key != "spans"}
    fields.offer(key for key, value in record.items() if isinstance(value, list) and key != "words")
    keys = [fields.label_key] if fields.label_key else ["entities", "ents", "sc", "tags", "pos"]
    key = next((key for key in keys if record.get(key) is not None), None)
    task = fields.task(record, ["text"], [key, _PAIR, "spaces"])
    labels = record[key] if key and fields.options.labelled else None
    if isinstance(labels, list) and labels and isinstance(labels[0], str | None):
        offsets = task.offsets or offsets_of(task.text, fields.options)
        words = [task.text[start:end] for start, end in offsets]
        tagged = fields.tagged(words, list(map(_tag, labels)), task.text)
        yield tagged._replace(offsets=offsets, meta=task.meta)
        return
    if labels is not None:
        fields.expect(labels, list, "the spans")
        # After its label a span may have an id in a knowledge base.
        task.said[None] = Annotation(
            fields.spans([x[:3] if type(x) is list else x for x in labels])
        )
    elif key is None and fields.label_key is None and any(map(is_span_list, record.values())):
        raise fields.lacks(record, "its spans", "label_column")
    yield task


def _sentences(document: dict[str, Any], fields: Fields) -> Iterator[Record]:
    for paragraph in _objects(document, "paragraphs", fields):
        for sentence in _objects(paragraph, "sentences", fields):
            tokens = _objects(sentence, "tokens", fields)
            if not tokens:
                continue
            fields.offer(tokens[0])
            has_entities = any("ner" in token for token in tokens)
            key = fields.settled.setdefault("layer", "ner" if has_entities else "tag")
            tags = [_tag(token.get(fields.label_key or key)) for token in tokens]
            record = fields.tagged([token.get("orth") for token in tokens], tags)
            yield record._replace(meta={"id": document["id"]} if "id" in document else None)


def _objects(parent: dict[str, Any], key: str, fields: Fields) -> list[dict[str, Any]]:
    fields.expect(parent.get(key), list, repr(key))
    for each in parent[key]:
        fields.expect(each, dict, f"one of the {key}")
    return list(parent[key])


def _tag(tag: Any) -> Any:
    return None if tag == "-" else tag
