"""SpERT's JSON. Positions count tokens, and the end is left out."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._record import Evidence
from pslearn.io._standoff import Annotation
from pslearn.io._tools.parser import Document, RecordParser, is_span_list

_SPAN_KEYS = ("ner", "entities", "spans", "labels", "label")


def evidence(record: dict[str, Any]) -> Evidence:
    if "tokens" in record and "text" not in record:
        match record.get("entities"):
            case [{"type": _, "start": _, "end": _}, *_]:
                return Evidence.SYNTAX if "relations" in record else Evidence.SHAPE
    return Evidence.NONE


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[Document]:
    yield token_spans(record, parser, inclusive=False)


def token_spans(record: dict[str, Any], parser: RecordParser, inclusive: bool) -> Document:
    """A task from tokens and the spans that count them."""
    keys = [parser.label_key] if parser.label_key else _SPAN_KEYS
    key = next(
        (key for key in keys if record.get(key) == [] or is_span_list(record.get(key))), None
    )
    key = key or next((key for key in keys if record.get(key) is not None), None)
    task = parser.token_task(record, [key, "relations"])
    parser.offer(name for name, value in record.items() if isinstance(value, list))
    if parser.options.labelled and key is not None:
        task.said[None] = Annotation(parser.in_tokens(parser.spans(record[key]), task, inclusive))
        if record.get("relations"):
            parser.note("relations between spans are not read")
    return task
