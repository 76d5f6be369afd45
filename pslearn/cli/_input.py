"""Opening a file as the reading flags say, or as a model remembers from its training."""

import contextlib
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pslearn.io import (
    FORMATS,
    OVERLAP,
    ReadOptions,
    Record,
    Source,
    choose_format,
    layers,
    read_source,
    word_of,
)

OUTER = "the labels are the outer layer, and leave out a span that overlaps it"
_FLAGS = ("columns", "label_column", "sentence_column", "delimiter", "header")
_LABEL_FLAGS = ("missing_label", "candidates")


class Input:
    """One file. Use it in a with block, which ends by warning of whatever was doubtful."""

    def __init__(
        self,
        path: str,
        arguments: Namespace,
        notes: dict[str, Any] | None = None,
        classes: list[Any] | None = None,
        labelled: bool = True,
        when_idle: Callable[[], None] | None = None,
        plain_text: bool = True,
    ) -> None:
        """`notes` come from `remembered`.

        Given a model's `classes`, a file that no format claims is read as `plain_text`.
        """
        needs_columns = isinstance((notes or {}).get("columns"), list)
        default = (
            "conll" if needs_columns else "text" if classes is not None and plain_text else None
        )
        options = ReadOptions(
            **{name: getattr(arguments, name) for name in _FLAGS + _LABEL_FLAGS},
            label_names=arguments.label_names and _label_names(arguments.label_names),
            format=arguments.format,
            labelled=labelled,
            classes=None if classes is None else set(map(str, classes)),
            default=default,
        )
        self._labels = arguments.labels
        self.source = Source(
            sys.stdin.buffer if path == "-" else path, arguments.encoding, when_idle
        )
        with contextlib.ExitStack() as stack:
            stack.callback(self.source.close)
            self.format = choose_format(self.source, options)
            self.options = self._completed(options, notes or {})
            stack.pop_all()

    def __enter__(self) -> "Input":
        return self

    def __exit__(self, kind: Any, *details: Any) -> None:
        self.source.close()
        if kind is None:
            self.source.warn()

    def records(self) -> Iterator[Record]:
        """The file's records. Where spans overlap, the labels are those of the outer layer."""
        for record in FORMATS[self.format].read(self.source, self.options):
            labels, nested = layers(record) if record.marked else (record.labels, [])
            for start, end, _ in nested:
                self.source.note(
                    record.line, OUTER, " ".join(map(word_of, record.items[start:end]))
                )
            yield record if labels is record.labels else record._replace(labels=labels)
        self.source.dismiss(OVERLAP)

    def table(self) -> tuple[Any, Any, list[str]]:
        """X, y and the label attributes of an ARFF file."""
        return read_source(self.source, self._labels)

    def remembered(self) -> dict[str, Any]:
        """What a model file keeps, so that `tag` and `evaluate` need not be told again."""
        names = [*_FLAGS[:3], *_LABEL_FLAGS, "label_names"]
        kept = {name: getattr(self.options, name) for name in names}
        if self.options.has_annotators:
            del kept["label_column"]
        return {"format": self.format} | {k: v for k, v in kept.items() if v is not None}

    def _completed(self, options: ReadOptions, notes: dict[str, Any]) -> ReadOptions:
        if self._labels is None:
            self._labels = notes.get("labels")
        several = isinstance(notes.get("columns"), list)
        if several and options.columns is None and self.format in ("text", "json", "crfsuite"):
            raise self.source.error(
                None,
                f"the model was trained on the columns {notes['columns']}, which this "
                f"{self.format} file lacks. Give a file of columns, or train without --columns",
            )
        names = [*_LABEL_FLAGS, *["columns"] * several]
        if self.format == notes.get("format"):
            names += [*_FLAGS[:3], "label_names"]
        unset = [name for name in names if name in notes and getattr(options, name) is None]
        return replace(options, **{name: notes[name] for name in unset})


def missing_label_of(arguments: Namespace) -> list[str] | None:
    """An estimator's parameter. The readers apply the flag; an empty one says that is all."""
    return [] if "" in (arguments.missing_label or ()) else None


def read_text(path: str) -> str:
    with Source(path) as source:
        return "\n".join(line for _, line in source.lines())


def _label_names(path: str) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f'{path} must hold JSON such as ["O", "B-PER"]: {error}') from None
