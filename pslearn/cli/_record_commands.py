"""train, tag and evaluate on records: JSON Lines of a text, or a page, and its fields."""

import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from pslearn._common import as_json, safe
from pslearn._model import Tagging
from pslearn._text import Field, comparable
from pslearn.annotation import Fields
from pslearn.cli._input import Input
from pslearn.cli._model import BATCH_TOKENS
from pslearn.io import json_values, show
from pslearn.layout import Page

if TYPE_CHECKING:
    from pslearn.estimators import SequenceTagger

_TEXTS = ("lines", "words", "tokens", "text")  # those that may have boxes come first


class _Example(NamedTuple):
    line: int
    given: dict[str, Any]
    sequence: Any


def holds_records(file: Input) -> bool:
    """Whether the file's first object has a text, and beside it a dict of fields."""
    if file.format != "json":
        return False
    try:
        first = json.JSONDecoder().raw_decode("\n".join(file.source.sample).lstrip("[ \t\n"))[0]
    except (ValueError, RecursionError):
        return False
    return (
        isinstance(first, dict)
        and isinstance(first.get(_key(first, [_fields_key(file)])), dict)
        and _key(first, _text_keys(file)) is not None
    )


def train(
    tagger: "SequenceTagger", first: Input, arguments: Namespace, report: Callable[[str], None]
) -> dict[str, Any]:
    """Returns the notes for the model file."""
    X, y = _pairs(chain([first], (Input(path, arguments) for path in arguments.files[1:])))
    counts = Counter(name for record in y for name in record.values)
    report(f"{len(y):,} records, with the fields {', '.join(map(safe, counts))}")
    validation = arguments.validation and _pairs([Input(arguments.validation, arguments)])
    weak = {path: _pairs([Input(path, arguments)]) for path in arguments.weak or ()}
    tagger.fit(X, y, validation=validation, checkpoint=arguments.checkpoint, weak=weak or None)
    return first.remembered() | {"records": True}


def tag(model: Tagging, notes: dict[str, Any], arguments: Namespace) -> None:
    """Write each object again, with the fields that the model finds."""
    if arguments.to or arguments.uncertain or arguments.keep_labels or arguments.output:
        raise ValueError(
            "records go to standard output, with no --to, --uncertain or --keep-labels"
        )
    if not isinstance(model, Tagging):
        raise ValueError(f"--fields needs a tagger, and this is a {type(model).__name__}")
    batch: list[_Example] = []

    def flush() -> None:
        if not batch:
            return
        found = model.predict_fields([example.sequence for example in batch], details=True)
        for example, record in zip(batch, found, strict=True):
            written = example.given | {key: _each(record, lambda value: value.text)}
            if arguments.confidence:
                written["confidence"] = _each(record, lambda value: round(value.confidence, 4))
                written["spans"] = _each(record, lambda value: value.spans)
            print(as_json(written))
        batch.clear()
        sys.stdout.flush()

    with Input(arguments.file, arguments, notes, [], False, flush) as file:
        key, size = _fields_key(file), 0
        for example in _examples(file, model):
            batch.append(example)
            if (size := size + len(example.sequence) + 1) >= BATCH_TOKENS:
                flush()
                size = 0
        flush()


def evaluate(model: Tagging, file: Input, arguments: Namespace) -> None:
    """The share of each field's records that got just its values, but for spaces and case."""
    examples, right, total = list(_examples(file, model)), Counter[str](), Counter[str]()
    predicted = model.predict_fields([example.sequence for example in examples])
    for example, found in zip(examples, predicted, strict=True):
        truth = _fields(file, example)
        for name in {**truth.values, **found}:
            values = truth._spellings(name) if name in truth.values else []
            own = found.get(name, [])
            texts = set(map(comparable, [own] if isinstance(own, str) else own))
            wanted = [set(map(comparable, spellings)) for spellings in values]
            if all(wanted) and (wanted or texts):
                total[name] += 1
                right[name] += texts <= set().union(*wanted) and all(texts & w for w in wanted)
    shares = {name: right[name] / n for name, n in total.items()}
    overall = right.total() / max(total.total(), 1)
    if arguments.json:
        print(as_json({"records": len(examples), "accuracy": overall, "fields": shares}))
        return
    width = max(map(len, shares), default=0)
    for name, share in shares.items():
        print(f"{safe(name):<{width}}  {share:.4f}  of {total[name]:,}")
    print(f"\nfields right {overall:.4f} ({len(examples):,} records)")


def _pairs(files: Iterable[Input]) -> tuple[list[Any], list[Fields]]:
    X, y = [], []
    for file in files:
        with file:
            for example in _examples(file):
                X.append(example.sequence)
                y.append(_fields(file, example))
    return X, y


def _each(record: dict[str, Any], part: Callable[[Field], Any]) -> dict[str, Any]:
    return {
        name: list(map(part, value)) if isinstance(value, list) else part(value)
        for name, value in record.items()
    }


def _fields_key(file: Input) -> str:
    return key if isinstance(key := file.options.label_column, str) else "fields"


def _text_keys(file: Input) -> list[str]:
    return [key] if isinstance(key := file.options.columns, str) else list(_TEXTS)


def _key(given: dict[str, Any], wanted: list[str]) -> Any:
    """The object's own spelling of the first of these keys that it has."""
    keys = {key.casefold(): key for key in given}
    return next((keys[key.casefold()] for key in wanted if key.casefold() in keys), None)


def _examples(file: Input, model: Tagging | None = None) -> Iterator[_Example]:
    source = file.source
    objects = json_values(source)
    if file.format == "text":
        objects = ((line, {"text": text}) for line, text in source.lines() if text.strip())
    elif file.format != "json":
        raise source.error(None, f"this is read as {file.format}; records come as JSON Lines")
    for line, given in objects:
        if not isinstance(given, dict) or (key := _key(given, _text_keys(file))) is None:
            keys = " or ".join(_text_keys(file))
            raise source.error(line, f"{show(given)} has no {keys}; --columns names the text's key")
        try:
            sequence = _sequence(given[key], key, given.get(_key(given, ["boxes", "bboxes"])))
            if (
                model is not None
                and model.model.encoder.reads_layout
                and not isinstance(sequence, Page)
            ):
                raise ValueError("the model was trained on pages, but this record has no boxes")
        except ValueError as error:
            raise source.error(line, str(error)) from None
        yield _Example(line, given, sequence)


def _sequence(text: Any, key: str, boxes: Any) -> Any:
    if isinstance(text, str):
        return text
    are_lines = key.casefold() not in ("words", "tokens")
    if boxes is not None:
        return (Page.from_lines if are_lines else Page)(text, boxes)
    if not isinstance(text, list) or not all(isinstance(item, str) for item in text):
        raise ValueError(f"{key} is {show(text)}; give a string, or a list of them")
    return "\n".join(text) if are_lines else text


def _fields(file: Input, example: _Example) -> Fields:
    key = _key(example.given, [_fields_key(file)])
    if key is None:
        raise file.source.error(example.line, f"the record has no {show(_fields_key(file))}")
    try:
        return Fields(example.given[key])
    except ValueError as error:
        raise file.source.error(example.line, str(error)) from None
