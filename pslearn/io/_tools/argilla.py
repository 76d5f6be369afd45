"""Argilla 1's records for token classification. A ``prediction`` is a model's, and is no label."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._record import Annotation, Evidence
from pslearn.io._tools.parser import AnnotatedText, RecordParser

_OWN = ("annotation", "annotation_agent", "prediction", "prediction_agent", "status")


def evidence(record: dict[str, Any]) -> Evidence:
    if "annotation_agent" in record or "prediction_agent" in record:
        return Evidence.SIGNATURE
    return Evidence.SYNTAX if "annotation" in record and "prediction" in record else Evidence.NONE


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[AnnotatedText]:
    task = parser.task(record, ["text"], _OWN)
    task.unit = "characters"
    parser.offer(["annotation", "prediction"])
    spans = record.get(parser.label_key or "annotation")
    if parser.options.labelled and spans is not None and record.get("status") != "Discarded":
        parser.expect(spans, list, "the spans")
        task.annotations[None] = Annotation(parser.spans(list(map(_label_last, spans))))
    yield task


def _label_last(span: Any) -> Any:
    match span:
        case [str(label), start, end, *_]:  # As in a data frame.
            return [start, end, label]
    return span
