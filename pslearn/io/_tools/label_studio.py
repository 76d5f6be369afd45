"""Label Studio's JSON, and the flat records of its JSON-MIN and CSV.

A flat record has the task's data, its id, one key for each control, and then the annotator.
"""

import re
from collections.abc import Iterator
from itertools import chain, takewhile
from typing import Any

from pslearn._common import param
from pslearn._core.standoff import are_strings
from pslearn._text import locate
from pslearn.io._diagnostics import show
from pslearn.io._offsets import COUNTINGS, recounted
from pslearn.io._record import Annotation, Evidence
from pslearn.io._standoff import Region, fits
from pslearn.io._tools.parser import AnnotatedText, RecordParser

# The field of a task's data in which our writer keeps what the tool would change.
OWN = "pslearn"
_FLAT_KEYS = ("annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement")
# Regions whose offsets count within a node, a paragraph or a recording.
_OTHER_REGIONS = ("hypertextlabels", "paragraphlabels", "timeserieslabels")
_KINDS = {"labels", "taxonomy", *_OTHER_REGIONS}
_ADDRESS = re.compile(r"(?:https?://|(?P<storage>/data/|s3://|gs://|azure-blob://))\S++")
_REVIEWED = {"rejected": False, "accepted": True, "fixed_and_accepted": True, "updated": True}


def evidence(record: dict[str, Any]) -> Evidence:
    if isinstance(record.get("data"), dict) and "text" not in record and "tokens" not in record:
        return Evidence.SIGNATURE
    if "annotation_id" in record and "annotator" in record:
        return Evidence.SIGNATURE
    return Evidence.LAYOUT if any(map(_are_regions, record.values())) else Evidence.NONE


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[AnnotatedText]:
    is_flat = not isinstance(record.get("data"), dict)
    data = _data(record)
    key = _text_key(record, parser)
    controls = _flat_controls(record, parser) if is_flat else []
    meta = {name: record[name] for name in ("id", "meta") if record.get(name) not in (None, {})}
    meta |= {k: v for k, v in data.items() if k != key and k not in controls}
    names: list[Any] = []
    if isinstance(own := meta.pop(OWN, None), dict):
        meta |= {name: own[name] for name in own.keys() & {"id"}}
        parser.expect(names := own.get("annotators", []), list, "the annotators")
    task = AnnotatedText(parser.line, data[key], meta=meta, shared=True, scattered=is_flat)
    words = data.get("tokens")
    if isinstance(words, list) and are_strings(words):
        task.offsets = locate(words, task.text)
        if task.offsets is not None:
            meta.pop("tokens", None)
    if parser.options.labelled and is_flat:
        _add_flat(task, record, controls, names, parser)
    elif parser.options.labelled:
        _add_annotations(task, record, names, parser)
    _refuse_address(task, parser)
    task.controls = {"text": key, **_names(record, controls, parser)}
    yield task


def _data(record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(record.get("data"), dict):
        return dict(record["data"])
    return {key: value for key, value in record.items() if key not in _FLAT_KEYS}


def _results(record: object) -> Iterator[dict[str, Any]]:
    """Every result with a region, whoever gave it. A flat record's keys are their controls."""
    for key, entries in record.items() if isinstance(record, dict) else ():
        for entry in entries if isinstance(entries, list) else ():
            match entry:
                case {"result": list(results)}:
                    yield from (
                        x for x in results if type(x) is dict and _is_region(x.get("value"))
                    )
                case _ if _is_region(entry):
                    yield {"from_name": key, "value": entry}


def _text_key(record: dict[str, Any], parser: RecordParser) -> str:
    """The key of the text: the only one, or the one in which the file's spans find their text."""
    data = _data(record)
    texts = [key for key, value in data.items() if isinstance(value, str) and key != "id"]
    key = parser.text_key or parser.settled.get("text")
    if key not in texts and parser.text_key is None:
        is_import = record.keys().isdisjoint(["annotations", "completions", "annotator"])
        later = () if is_import and "text" in texts else parser.upcoming()
        shown = (_fitting(each, texts, parser) for each in chain([record], later))
        key = texts[0] if len(texts) == 1 else next(filter(None, shown), "text")
        parser.settled["text"] = key
    if key not in texts:
        raise parser.lacks(data, "a text", "columns")
    return str(key)


def _fitting(record: Any, keys: list[str], parser: RecordParser) -> str | None:
    for result in _results(record):
        if parser.label_key not in (None, result.get("from_name")):
            continue
        data, value = _data(record), result["value"]
        regions = parser.span(value["start"], value["end"], [], value.get("text"), value)
        found = [
            key
            for key in keys
            if isinstance(text := data.get(key), str)
            and any(fits(recounted(regions, text, each)[0], text) for each in COUNTINGS)
        ]
        if len(found) == 1:
            return found[0]
        if result.get("to_name") in (found or keys):
            return str(result["to_name"])
    return None


def _names(record: dict[str, Any], controls: list[str], parser: RecordParser) -> dict[str, str]:
    """The names that the project's configuration gives its labels and its text, once known."""
    for result in () if "names" in parser.settled else _results(record):
        names = {k: result[k] for k in ("from_name", "to_name") if type(result.get(k)) is str}
        wanted = [parser.label_key] if parser.label_key else controls
        if "labels" in result["value"] and (not wanted or names.get("from_name") in wanted):
            parser.settled.setdefault("names", names)
    asked = {"from_name": parser.label_key} if parser.label_key else {}
    return dict(parser.settled.get("names", asked))


def _flat_controls(record: dict[str, Any], parser: RecordParser) -> list[str]:
    keys = list(record)
    controls = [key for key in keys if _are_regions(record[key])]
    if parser.label_key is not None:
        parser.offer(controls)
        return [parser.label_key] if isinstance(record.get(parser.label_key), list) else []
    imported = parser.settled.setdefault("imported", set())
    before = set(takewhile("id".__ne__, keys))  # The data, if the tool's own keys follow it.
    if "annotator" in record.keys() - before and not before.issuperset(controls):
        imported |= before.intersection(controls)
    return [key for key in controls if key not in imported]


def _add_flat(
    task: AnnotatedText,
    record: dict[str, Any],
    controls: list[str],
    names: list[Any],
    parser: RecordParser,
) -> None:
    name = parser.annotator(record.get("annotator"))
    if name is not None and names and (turn := _turn(record, parser)) < len(names):
        name = parser.annotator(names[turn])
    task.scattered = task.shared = name is not None
    if controls or name is not None or record.get("annotation_id") not in (None, ""):
        task.annotations[name] = Annotation(
            _spans([v for key in controls for v in record[key]], parser)
        )
    parser.note_unread(task.meta)
    task.meta = {k: v for k, v in (task.meta or {}).items() if v is not None}


def _turn(record: dict[str, Any], parser: RecordParser) -> int:
    """The place of a row's annotation in its task's import, which numbered them in order."""

    def is_of_task(row: object) -> bool:
        return isinstance(row, dict) and row.get("id") == record.get("id")

    if not is_of_task(parser.settled.get("rows", [None])[0]):
        parser.settled["rows"] = [record, *takewhile(is_of_task, parser.upcoming())]
    own, *numbers = (str(row.get("annotation_id")) for row in [record, *parser.settled["rows"]])
    return sum((len(number), number) < (len(own), own) for number in numbers)


def _add_annotations(
    task: AnnotatedText, record: dict[str, Any], names: list[Any], parser: RecordParser
) -> None:
    entries = record.get("annotations", record.get("completions")) or []
    parser.expect(entries, list, "'annotations'")
    for place, entry in enumerate(entries):
        parser.expect(entry, dict, "an annotation")
        if entry.get("was_cancelled") or entry.get("skipped"):
            continue
        if _is_rejected(entry):
            parser.note("an annotation that its reviewer rejected is left out")
            continue
        number = entry.get("import_id", entry.get("id"))
        is_imported = type(number) is int and 0 < number <= len(names)
        name = parser.annotator(names[number - 1] if is_imported else entry.get("completed_by"))
        name = place if name is None and len(entries) > 1 else name
        if name in task.annotations:
            parser.note("an annotator's later annotation replaces their first")
        task.annotations[name] = Annotation(
            _spans(_values(entry.get("result") or [], parser), parser)
        )


def _is_rejected(entry: dict[str, Any]) -> bool:
    verdict = _REVIEWED.get(str(entry.get("last_action")))
    reviews = entry.get("reviews")
    if verdict is None and isinstance(reviews, list):
        reviews = [review for review in reviews if isinstance(review, dict)]
        reviews.sort(key=lambda review: review["id"] if type(review.get("id")) is int else 0)
        verdict = reviews[-1].get("accepted") if reviews else None
    return verdict is False


def _values(results: Any, parser: RecordParser) -> list[Any]:
    parser.expect(results, list, "'result'")
    values, targets = [], []
    for result in results:
        parser.expect(result, dict, "a result")
        control, value = result.get("from_name"), result.get("value")
        if isinstance(control, str):
            parser.offer([control])
        if parser.label_key not in (None, control):
            continue
        if _is_region(value):
            values.append(value)
            targets.append(result.get("to_name"))
        else:
            parser.note("a result that is not a span of text is left out", result.get("type"))
    if any(target != targets[0] for target in targets):
        message = f"the spans lie in several texts, {show(targets)}; name one with " + param(
            "columns"
        )
        raise parser.error(message + " and its control with " + param("label_column"))
    return values


def _spans(values: list[Any], parser: RecordParser) -> list[Region]:
    labelled, classified = [], []
    for value in values:
        parser.expect(value, dict, "a region")
        if kind := next((kind for kind in _OTHER_REGIONS if kind in value), None):
            raise parser.error(f"regions of {kind} are not read; label plain text, in a Text tag")
        if "labels" in value or not isinstance(value.get("taxonomy"), list):
            labelled += parser.spans([value])
            continue
        paths = ["/".join(map(str, p)) if isinstance(p, list) else p for p in value["taxonomy"]]
        classified += parser.span(
            value.get("start"), value.get("end"), paths, value.get("text"), value
        )
    places = {span[:2] for span in labelled if span.label is not None}
    if any(span[:2] in places for span in classified):
        parser.note("the taxonomy of a region that has a label is not read", option="label_column")
    return labelled + [span for span in classified if span[:2] not in places]


def _is_region(value: object) -> bool:
    return type(value) is dict and value.keys() >= {"start", "end"} and not _KINDS.isdisjoint(value)


def _are_regions(values: object) -> bool:
    return type(values) is list and bool(values) and _is_region(values[0])


def _refuse_address(task: AnnotatedText, parser: RecordParser) -> None:
    address = _ADDRESS.fullmatch(task.text)
    if address is None:
        return
    quoted = [span.quote is not None and fits(span, task.text) for span in task.spans()]
    if not all(quoted) or (not quoted and (address["storage"] or task.text.endswith(".txt"))):
        raise parser.error(
            f"the task holds the address of its text, {show(task.text)}, and not the text. Put "
            "the text of that file in its place"
        )
