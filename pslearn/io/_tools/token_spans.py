"""Spans that count tokens. SpERT leaves the end out, and GLiNER includes it."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._record import Annotation, Evidence
from pslearn.io._tools.parser import AnnotatedText, RecordParser, is_span_list

_SPAN_KEYS = ("ner", "entities", "spans", "labels", "label")


def spert_evidence(record: dict[str, Any]) -> Evidence:
    match record:
        case {"tokens": _, "entities": [{"type": _, "start": _, "end": _}, *_]} if (
            "text" not in record
        ):
            return Evidence.SYNTAX if "relations" in record else Evidence.SHAPE
    return Evidence.NONE


def gliner_evidence(record: dict[str, Any]) -> Evidence:
    match record:
        case {"tokenized_text": _, "ner": [] | [list(), *_]}:
            return Evidence.SIGNATURE
    return Evidence.NONE


def parse(record: dict[str, Any], parser: RecordParser, inclusive: bool) -> Iterator[AnnotatedText]:
    keys = [parser.label_key] if parser.label_key else _SPAN_KEYS
    key = next(
        (key for key in keys if record.get(key) == [] or is_span_list(record.get(key))), None
    )
    key = key or next((key for key in keys if record.get(key) is not None), None)
    task = parser.token_task(record, [key, "relations"])
    parser.offer_lists(record)
    if parser.options.labelled and key is not None:
        task.annotations[None] = Annotation(
            parser.in_tokens(parser.spans(record[key]), task, inclusive)
        )
        if record.get("relations"):
            parser.note("relations between spans are not read")
    yield task
