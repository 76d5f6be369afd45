"""doccano's JSON Lines. It writes the imported fields beside the text, and then its own."""

from collections.abc import Iterator
from typing import Any

from pslearn._common import as_json
from pslearn._text import locate
from pslearn.io._fields import Fields, Task
from pslearn.io._output import Writer, agreed
from pslearn.io._record import Evidence, Record
from pslearn.io._standoff import Annotation
from pslearn.io._text import text_of

_TEXT_KEYS = ("text", "data")
_OWN = ("relations", "annotation_approver", "annotator")


def evidence(record: dict[str, Any]) -> Evidence:
    if "annotation_approver" in record:
        return Evidence.SIGNATURE
    keys = _span_keys(record) if "id" in record or "Comments" in record else []
    if keys and any(isinstance(record.get(key), str) for key in _TEXT_KEYS):
        return Evidence.SIGNATURE if "Comments" in record else Evidence.SHAPE
    match record.get("annotations"):
        case [{"start_offset": _} | {"user": _}, *_]:
            return Evidence.SHAPE
        case []:
            return Evidence.SHAPE if isinstance(record.get("text"), str) else Evidence.NONE
    return Evidence.NONE


def parse(record: dict[str, Any], fields: Fields) -> Iterator[Task]:
    key = _span_key(record, fields)
    if not _tokens_fit(record, fields):  # They were imported, and the tool never used them.
        record = {k: v for k, v in record.items() if k != fields.token_key(record)}
    empty = () if record.get("Comments") else ("Comments",)
    task = fields.task(record, _TEXT_KEYS, (key, *_OWN, *empty))
    if fields.options.labelled and record.get(key) is not None:
        _add_spans(task, record, record[key], fields)
        task.shared = key == "annotations"
    yield task


def has_spans(record: dict[str, Any]) -> bool:
    return any(record.get(key) for key in _span_keys(record) or ["annotations", "labels"])


def _add_spans(task: Task, record: dict[str, Any], spans: Any, fields: Fields) -> None:
    fields.expect(spans, list, "the spans")
    name = fields.annotator(record.get("annotator"))
    task.scattered = name is not None
    if spans and isinstance(spans[0], dict) and "user" in spans[0]:  # Before version 1.3.
        for span in spans:
            user = fields.annotator(span.get("user") if isinstance(span, dict) else None)
            task.said.setdefault(user, Annotation()).spans += fields.spans([span])
    else:
        task.said[name] = Annotation(fields.spans(spans))
    if record.get("relations"):
        fields.note("relations between spans are not read")
    fields.note_unread(task.meta)


def _span_keys(record: dict[str, Any]) -> list[str]:
    """``label`` in a plain project, and ``entities`` in one with relations or with intents."""
    keys = []
    match record.get("label"):
        case [] | [[int(), int(), _], *_]:
            keys.append("label")
    match record.get("entities"):
        case [] | [{"start_offset": _}, *_] if "relations" in record:
            keys.append("entities")
        case [] | [[int(), int(), _], *_] if "cats" in record:
            keys.append("entities")
    return keys


def _span_key(record: dict[str, Any], fields: Fields) -> Any:
    if fields.label_key is not None:
        fields.offer(key for key, value in record.items() if isinstance(value, list))
        return fields.label_key
    keys = _span_keys(record)
    if len(keys) > 1:
        if next(iter(record)) != "id":
            raise fields.error("'label' and 'entities' may both be doccano's; set label_column=")
        return max(keys, key=list(record).index)
    older = ("annotations", "labels", "entities", "label", "spans")
    return keys[0] if keys else next((k for k in older if isinstance(record.get(k), list)), None)


def _tokens_fit(record: dict[str, Any], fields: Fields) -> bool:
    key, text = fields.token_key(record), record.get("text", record.get("data"))
    if key is None or not isinstance(text, str) or set(map(type, record[key])) != {str}:
        return True
    return locate(record[key], text) is not None


class DoccanoWriter(Writer):
    """One annotator's spans. A text that has no label at all has no key ``label``."""

    def write(self, record: Record) -> None:
        text, offsets = text_of(record)
        if len(record.marked or ()) > 1 or record.marked is None:
            labels = [agreed(label, self) for label in record.labels]
            record = record._replace(labels=labels, marked=None)
        own: dict[str, Any] = {"text": text, **self.own_tokens(text, offsets)}
        for annotation in self.marked(record, text, offsets).values():
            own["label"] = [list(span[:3]) for span in annotation.spans if span.label is not None]
            if not annotation.complete or len(own["label"]) < len(annotation.spans):
                self.lose("doccano has no missing labels, so those tokens will read as O")
        meta = self.with_meta(own, record, ["label", "annotator"])
        first = {"id": meta.pop("id")} if "id" in meta else {}
        # Other spans among the metadata are only told from these by the tool's own key.
        last = {"Comments": meta.pop("Comments", [])} if "label" in own and meta else {}
        self.print(as_json(first | {"text": text} | meta | own | last))
