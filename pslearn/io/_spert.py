"""SpERT's JSON. Positions count tokens, and the end is left out."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._fields import Fields, Task, is_span_list
from pslearn.io._record import Evidence
from pslearn.io._standoff import Annotation

_SPAN_KEYS = ("ner", "entities", "spans", "labels", "label")


def evidence(record: dict[str, Any]) -> Evidence:
    if "tokens" in record and "text" not in record:
        match record.get("entities"):
            case [{"type": _, "start": _, "end": _}, *_]:
                return Evidence.SYNTAX if "relations" in record else Evidence.SHAPE
    return Evidence.NONE


def parse(record: dict[str, Any], fields: Fields) -> Iterator[Task]:
    yield token_spans(record, fields, inclusive=False)


def token_spans(record: dict[str, Any], fields: Fields, inclusive: bool) -> Task:
    """A task from tokens and the spans that count them."""
    keys = [fields.label_key] if fields.label_key else _SPAN_KEYS
    key = next(
        (key for key in keys if record.get(key) == [] or is_span_list(record.get(key))), None
    )
    key = key or next((key for key in keys if record.get(key) is not None), None)
    task = fields.token_task(record, [key, "relations"])
    fields.offer(name for name, value in record.items() if isinstance(value, list))
    if fields.options.labelled and key is not None:
        task.said[None] = Annotation(fields.in_tokens(fields.spans(record[key]), task, inclusive))
        if record.get("relations"):
            fields.note("relations between spans are not read")
    return task
