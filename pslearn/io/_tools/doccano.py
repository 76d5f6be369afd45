"""doccano's JSON Lines. It writes the imported fields beside the text, and then its own."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from pslearn._common import as_json
from pslearn._core.standoff import are_strings
from pslearn._text import locate
from pslearn.io._offsets import UTF16, in_utf16, recounted
from pslearn.io._record import Annotation, Evidence, Record
from pslearn.io._standoff import overlap
from pslearn.io._text import text_of
from pslearn.io._tools.parser import AnnotatedText, RecordParser
from pslearn.io._writer import Writer, agreed

_TEXT_KEYS = ("text", "data")
_UNIT = "pslearn_offsets"  # What the offsets count, where our writer has had to choose.
_OWN = ("relations", "annotation_approver", "annotator", _UNIT)
# The import takes the last three for its own.
_RESERVED = ("annotator", _UNIT, "filename", "upload_name", "example_uuid")
KEYS = {"id", "Comments", "annotations", "annotation_approver", _UNIT}


def evidence(record: dict[str, Any]) -> Evidence:
    if "annotation_approver" in record or _UNIT in record:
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


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[AnnotatedText]:
    key = _span_key(record, parser)
    if not _tokens_fit(record, parser):  # They were imported, and the tool never used them.
        record = {k: v for k, v in record.items() if k != parser.token_key(record)}
    empty = () if record.get("Comments") else ("Comments",)
    task = parser.task(record, _TEXT_KEYS, (key, *_OWN, *empty))
    if parser.options.labelled and record.get(key) is not None:
        _add_spans(task, record, record[key], parser)
        task.shared = key == "annotations"
    if record.get(_UNIT) == "utf-16":
        task.unit = "characters"
        for annotation in task.annotations.values():
            annotation.spans = recounted(annotation.spans, task.text, UTF16)
    yield task


def has_spans(record: dict[str, Any]) -> bool:
    return any(record.get(key) for key in _span_keys(record) or ["annotations", "labels"])


def _add_spans(
    task: AnnotatedText, record: dict[str, Any], spans: Any, parser: RecordParser
) -> None:
    parser.expect(spans, list, "the spans")
    name = parser.annotator(record.get("annotator"))
    task.scattered = name is not None
    if spans and isinstance(spans[0], dict) and "user" in spans[0]:  # Before version 1.3.
        for span in spans:
            user = parser.annotator(span.get("user") if isinstance(span, dict) else None)
            task.annotations.setdefault(user, Annotation()).spans += parser.spans([span])
    else:
        task.annotations[name] = Annotation(parser.spans(spans))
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
        parser.offer_lists(record)
        return parser.label_key
    keys = _span_keys(record)
    if len(keys) > 1:
        if next(iter(record)) != "id":
            raise parser.error("'label' and 'entities' may both be doccano's", "label_column")
        return max(keys, key=list(record).index)
    older = ("annotations", "labels", "entities", "label", "spans")
    return keys[0] if keys else next((k for k in older if isinstance(record.get(k), list)), None)


def _tokens_fit(record: dict[str, Any], parser: RecordParser) -> bool:
    key, text = parser.token_key(record), record.get("text", record.get("data"))
    if key is None or not isinstance(text, str) or not are_strings(record[key]):
        return True
    return locate(record[key], text) is not None


class DoccanoWriter(Writer):
    """One annotator's spans, counted in UTF-16 units as doccano's page counts them.

    Its import fails whole unless every line has the same keys, so the lines are held to the end,
    and get an empty text for each key that they lack. It guesses a file's encoding, so only ASCII
    is safe.
    """

    def start(self) -> None:
        self._lines: list[tuple[tuple[str, ...], str]] = []

    def write(self, record: Record) -> None:
        text, offsets = text_of(record)
        if record.marked is None or len(record.marked) > 1:
            labels = self.layers(record)[0]
            if not are_strings(labels):
                labels = [agreed(label, self) for label in labels]
            record = record._replace(labels=labels, marked=None)
        own: dict[str, Any] = {"text": text, **self.own_tokens(text, offsets), "label": None}
        for annotation in self.marked(record, text, offsets).values():
            spans = [span for span in annotation.spans if span.label is not None]
            own["label"] = spans if text.isascii() else in_utf16(spans, text)
            if own["label"] != spans:
                own[_UNIT] = "utf-16"
            if not annotation.complete or len(spans) < len(annotation.spans):
                self.lose("doccano has no missing labels, so those tokens will read as O")
            if record.marked and overlap(spans):
                self.lose("doccano drops spans that overlap, unless the project allows them")
        if not text:
            self.lose("doccano refuses an empty text, and imports the others")
        meta = self.with_meta(own, record, _RESERVED)
        # Other spans among the metadata are only told from these by the tool's own key.
        if meta.keys() - {"id"}:
            meta.setdefault("Comments", [])
        line = {k: v for k, v in meta.items() if v is not None and v == v} | own
        line = {key: line[key] for key in ("id", "text") if key in line} | line
        self._lines.append((tuple(line), as_json(line, in_ascii=True)))

    def finish(self) -> None:
        shapes = dict.fromkeys(keys for keys, _ in self._lines)
        blank = {key: [] if key == "Comments" else "" for key in chain.from_iterable(shapes)}
        ends = {}
        for keys in shapes:
            absent = {key: value for key, value in blank.items() if key not in keys}
            ends[keys] = ", " * bool(absent) + as_json(absent, in_ascii=True)[1:]
        for keys, line in self._lines:
            self.print(line[:-1] + ends[keys])
