"""Tasks for Label Studio to import, and the names that a project's configuration gives them."""

import os
from collections.abc import Mapping
from typing import Any

from pslearn._common import as_json
from pslearn._text import Offsets, Span
from pslearn.io._record import Annotation, Record
from pslearn.io._source import Source
from pslearn.io._standoff import to_tags
from pslearn.io._text import text_of
from pslearn.io._tools.label_studio import OWN
from pslearn.io._writer import Writer

_DEFAULTS = {"text": "text", "from_name": "label", "to_name": "text"}


def controls_of(path: str | os.PathLike[str]) -> dict[str, str]:
    """The names of the first Labels control that marks a Text, of that Text, and of its data."""
    with Source(path) as source:
        root = source.xml("a labelling configuration of Label Studio")
    texts = {each.get("name"): each.get("value", "") for each in root.iter("Text")}
    for control in root.iter("Labels"):
        name, target = control.get("name"), control.get("toName", "")
        if name and texts.get(target, "").startswith("$"):
            return {"from_name": name, "to_name": target, "text": texts[target][1:]}
    raise source.error(None, 'it has no <Labels> whose toName is that of a <Text value="$...">')


class LabelStudioWriter(Writer):
    """A list of tasks. A missing label is a region without a label.

    The tool numbers the tasks anew, and refuses annotators who are not its members. So ids and
    names go into a task's data, and each annotation's own id is its annotator's place there.
    """

    def start(self) -> None:
        self._has_begun = False
        # An export's tasks above its first region, which will show the project's names.
        self._waiting: list[tuple[int, Record]] = []

    def write(self, record: Record) -> None:
        self._waiting.append((self.count, record))
        names = self.controls or record.controls
        if names is None or "from_name" in names:
            self._flush(names or {})

    def finish(self) -> None:
        self._flush({})
        self.print("]" if self._has_begun else "[]")

    def _flush(self, names: Mapping[str, str]) -> None:
        count = self.count
        for number, record in self._waiting:
            self.count = number  # The place of what is lost.
            task = self._task(record, {**_DEFAULTS, **(record.controls or {}), **names})
            self.print(("," if self._has_begun else "[") + as_json(task))
            self._has_begun = True
        self.count, self._waiting = count, []

    def _task(self, record: Record, names: dict[str, str]) -> dict[str, Any]:
        text, offsets = text_of(record)
        data = {names["text"]: text, **self.own_tokens(text, offsets)}
        data |= self.with_meta(data, record, [OWN])
        marked = self.marked(record, text, offsets)
        entries: list[dict[str, Any]] = [
            {"result": self._regions(each, text, offsets, names)} for each in marked.values()
        ]
        own = {"id": data["id"]} if "id" in data else {}  # A flat export overwrites the field id.
        if self.predicted:
            entries = [{"model_version": "pslearn", **entry} for entry in entries]
        elif any(name is not None for name in marked):
            own["annotators"] = ["unnamed" if name is None else name for name in marked]
            entries = [{"id": number, **entry} for number, entry in enumerate(entries, 1)]
        data |= {OWN: own} if own else {}
        return {"data": data, "predictions" if self.predicted else "annotations": entries}

    def _regions(
        self, annotation: Annotation[Span], text: str, offsets: Offsets, names: dict[str, str]
    ) -> list[dict[str, Any]]:
        if annotation.rejected:
            self.lose("Label Studio cannot hold a label that is ruled out, so it becomes missing")
        spans = annotation.spans
        if not annotation.complete:
            tags = zip(offsets, to_tags(Annotation(spans, False), text, offsets), strict=True)
            spans = spans + [Span(a, b, None) for (a, b), tag in tags if tag is None]
        return [
            {
                "id": f"r{place}",
                "from_name": names["from_name"],
                "to_name": names["to_name"],
                "type": "labels",
                "value": {"start": a, "end": b, "text": text[a:b], "labels": [label] * bool(label)},
            }
            for place, (a, b, label) in enumerate(dict.fromkeys(spans))
        ]
