"""Dataturks' JSON Lines. A span's end is its last character."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._record import Annotation, Evidence
from pslearn.io._tools.parser import AnnotatedText, RecordParser


def evidence(record: dict[str, Any]) -> Evidence:
    if isinstance(record.get("content"), str) and "annotation" in record:
        match record["annotation"]:
            case None | [] | [{"points": _}, *_]:
                return Evidence.SIGNATURE
    return Evidence.NONE


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[AnnotatedText]:
    key = parser.label_key or "annotation"
    task = parser.task(record, ["content"], [key])
    parser.offer_lists(record)
    if parser.options.labelled and record.get(key) is not None:
        parser.expect(record[key], list, "'annotation'")
        annotation = task.annotations[None] = Annotation()
        for entry in record[key]:
            parser.expect(entry, dict, "an annotation")
            parser.expect(entry.get("points"), list, "'points'")
            for point in entry["points"]:
                parser.expect(point, dict, "a point")
                spans = parser.spans([point | {"label": entry.get("label")}])
                annotation.spans += [span._replace(end=span.end + 1) for span in spans]
    yield task
