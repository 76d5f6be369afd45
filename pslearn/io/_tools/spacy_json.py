"""spaCy's JSON: pairs of a text and its annotations, version 2's training files, and documents."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._record import Annotation, Evidence, Record
from pslearn.io._text import offsets_of
from pslearn.io._tools.parser import AnnotatedText, RecordParser, is_span_list

_PAIR = "spacy_pair"
KEYS = {_PAIR, "paragraphs", "ents"}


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


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[Record | AnnotatedText]:
    if "paragraphs" in record:
        yield from _sentences(record, parser)
        return
    groups = record.get("spans")
    if isinstance(groups, dict):
        record = groups | {key: value for key, value in record.items() if key != "spans"}
    parser.offer_lists(record, but="words")
    keys = [parser.label_key] if parser.label_key else ["entities", "ents", "sc", "tags", "pos"]
    key = next((key for key in keys if record.get(key) is not None), None)
    task = parser.task(record, ["text"], [key, _PAIR, "spaces"])
    labels = record[key] if key and parser.options.labelled else None
    if isinstance(labels, list) and labels and isinstance(labels[0], str | None):
        offsets = task.offsets or offsets_of(task.text, parser.options)
        words = [task.text[start:end] for start, end in offsets]
        tagged = parser.tagged(words, list(map(_tag, labels)), task.text)
        yield tagged._replace(offsets=offsets, meta=task.meta)
        return
    if labels is not None:
        parser.expect(labels, list, "the spans")
        # After its label a span may have an id in a knowledge base.
        task.annotations[None] = Annotation(
            parser.spans([x[:3] if type(x) is list else x for x in labels])
        )
    elif key is None and parser.label_key is None and any(map(is_span_list, record.values())):
        raise parser.lacks(record, "its spans", "label_column")
    yield task


def _sentences(document: dict[str, Any], parser: RecordParser) -> Iterator[Record]:
    for paragraph in _objects(document, "paragraphs", parser):
        for sentence in _objects(paragraph, "sentences", parser):
            tokens = _objects(sentence, "tokens", parser)
            if not tokens:
                continue
            parser.offer(tokens[0])
            has_entities = any("ner" in token for token in tokens)
            key = parser.settled.setdefault("layer", "ner" if has_entities else "tag")
            tags = [_tag(token.get(parser.label_key or key)) for token in tokens]
            record = parser.tagged([token.get("orth") for token in tokens], tags)
            yield record._replace(meta={"id": document["id"]} if "id" in document else None)


def _objects(parent: dict[str, Any], key: str, parser: RecordParser) -> list[dict[str, Any]]:
    parser.expect(parent.get(key), list, repr(key))
    for each in parent[key]:
        parser.expect(each, dict, f"one of the {key}")
    return list(parent[key])


def _tag(tag: Any) -> Any:
    return None if tag == "-" else tag
