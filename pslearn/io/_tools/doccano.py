"""doccano's JSON Lines. It writes the imported fields beside the text, and then its own."""

from collections.abc import Iterator
from typing import Any

from pslearn._common import as_json
from pslearn._text import locate
from pslearn.io._record import Evidence, Record
from pslearn.io._standoff import Annotation
from pslearn.io._text import text_of
from pslearn.io._tools.parser import Document, RecordParser
from pslearn.io._writer import Writer, agreed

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


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[Document]:
    key = _span_key(record, parser)
    if not _tokens_fit(record, parser):  # They were imported, and the tool never used them.
        record = {k: v for k, v in record.items() if k != parser.token_key(record)}
    empty = () if record.get("Comments") else ("Comments",)
    task = parser.task(record, _TEXT_KEYS, (key, *_OWN, *empty))
    if parser.options.labelled and record.get(key) is not None:
        _add_spans(task, record, record[key], parser)
        task.shared = key == "annotations"
    yield task


def has_spans(record: dict[str, Any]) -> bool:
    return any(record.get(key) for key in _span_keys(record) or ["annotations", "labels"])


def _add_spans(task: Document, record: dict[str, Any], spans: Any, parser: RecordParser) -> None:
    parser.expect(spans, list, "the spans")
    name = parser.annotator(record.get("annotator"))
    task.scattered = name is not None
    if spans and isinstance(spans[0], dict) and "user" in spans[0]:  # Before version 1.3.
        for span in spans:
            user = parser.annotator(span.get("user") if isinstance(span, dict) else None)
            task.said.setdefault(user, Annotation()).spans += parser.spans([span])
    else:
        task.said[name] = Annotation(parser.spans(spans))
    if record.get("relations"):
        parser.note("relations between spans are not read")
    parser.note_unread(task.meta)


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


def _span_key(record: dict[str, Any], parser: RecordParser) -> Any:
    if parser.label_key is not None:
        parser.offer(key for key, value in record.items() if isinstance(value, list))
        return parser.label_key
    keys = _span_keys(record)
    if len(keys) > 1:
        if next(iter(record)) != "id":
            raise parser.error("'label' and 'entities' may both be doccano's; set label_column=")
        return max(keys, key=list(record).index)
    older = ("annotations", "labels", "entities", "label", "spans")
    return keys[0] if keys else next((k for k in older if isinstance(record.get(k), list)), None)


def _tokens_fit(record: dict[str, Any], parser: RecordParser) -> bool:
    key, text = parser.token_key(record), record.get("text", record.get("data"))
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
