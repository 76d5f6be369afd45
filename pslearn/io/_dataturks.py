"""Dataturks' JSON Lines. A span's end is its last character."""

from collections.abc import Iterator
from typing import Any

from pslearn.io._fields import Fields, Task
from pslearn.io._record import Evidence
from pslearn.io._standoff import Annotation


def evidence(record: dict[str, Any]) -> Evidence:
    if isinstance(record.get("content"), str) and "annotation" in record:
        match record["annotation"]:
            case None | [] | [{"points": _}, *_]:
                return Evidence.SIGNATURE
    return Evidence.NONE


def parse(record: dict[str, Any], fields: Fields) -> Iterator[Task]:
    key = fields.label_key or "annotation"
    task = fields.task(record, ["content"], [key])
    fields.offer(name for name, value in record.items() if isinstance(value, list))
    if fields.options.labelled and record.get(key) is not None:
        fields.expect(record[key], list, "'annotation'")
        annotation = task.said[None] = Annotation()
        for entry in record[key]:
            fields.expect(entry, dict, "an annotation")
            fields.expect(entry.get("points"), list, "'points'")
            for point in entry["points"]:
                fields.expect(point, dict, "a point")
                spans = fields.spans([point | {"label": entry.get("label")}])
                annotation.spans += [span._replace(end=span.end + 1) for span in spans]
    yield task
