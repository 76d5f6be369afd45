"""pslearn tag: label a stream, a batch at a time."""

import contextlib
import heapq
import sys
from argparse import Namespace
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from pslearn._common import as_cell, as_json, safe
from pslearn._text import schemes
from pslearn.cli import _convert
from pslearn.cli._input import Input
from pslearn.cli._model import BATCH_TOKENS, check_file, check_items, load_model
from pslearn.cli._pins import Pins
from pslearn.cli._terminal import say
from pslearn.io import Record, Source, Writer, text_of, word_of

_CONTEXT = 4


def run(arguments: Namespace) -> None:
    model, notes = load_model(arguments)
    if "signal" in notes:
        from pslearn.cli import _signal_commands  # which text need not wait for

        _signal_commands.tag(model, notes, arguments)
        return
    _check_flags(arguments)
    if arguments.file == "-" and sys.stdin.isatty():
        say("type one sentence a line; Ctrl-D ends")
        arguments.format = arguments.format or "text"
    tagger = _Tagger(model, arguments)
    classes = model.classes_.tolist()
    file = Input(arguments.file, arguments, notes, classes, arguments.keep_labels, tagger.flush)
    with file, contextlib.ExitStack() as stack:
        check_file(model, file)
        if file.format == "arff":
            from pslearn.cli import _arff_commands  # which a tagger need not wait for

            _arff_commands.tag(model, file, arguments)
            return
        file.options = replace(file.options, tokenizer=model.tokenize)
        if arguments.keep_labels and file.format == "text":
            file.source.note(None, "this is read as plain text, which has no labels to keep")
        writer = None
        if arguments.to:
            output = _convert.opened(arguments.output or "-", arguments, tagger.has_spans, True)
            writer = stack.enter_context(output)
        tagger.start(file.source, writer)
        for record in file.records():
            check_items(model, file, record)
            tagger.add(record)
        tagger.finish()


def _check_flags(arguments: Namespace) -> None:
    if arguments.to and (arguments.json or arguments.confidence or arguments.uncertain):
        raise ValueError("--to does not go with --json, --confidence or --uncertain")
    if arguments.output and not arguments.to:
        raise ValueError("-o needs --to, as in --to conll")


class _Tagger:
    def __init__(self, model: Any, arguments: Namespace) -> None:
        self._model, self._arguments = model, arguments
        self._classes = model.classes_.tolist()
        self._places = {label: place for place, label in enumerate(self._classes)}
        self.has_spans = schemes.look_like_tags(self._classes)
        self._batch: list[Record] = []
        self._size = 0
        # A heap with the most certain of the least certain tokens on top.
        self._doubts: list[tuple[float, int, dict[str, Any]]] = []
        self._order = count(0, -1)

    def start(self, source: Source, writer: Writer | None) -> None:
        self._source, self._writer, self._pins = source, writer, Pins(self._model, source)

    def add(self, record: Record) -> None:
        self._batch.append(record)
        self._size += len(record.items) + 1
        if self._size >= BATCH_TOKENS:
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._size = self._batch, [], 0
        if not batch:
            return
        arguments, X = self._arguments, [record.items for record in batch]
        pinned = None
        if arguments.keep_labels:
            pinned, predicted = self._around_labels(batch)
        else:
            predicted = self._model.predict(X)
        tables: list[Any] = [None] * len(batch)
        if arguments.confidence or arguments.uncertain:
            tables = self._model.predict_marginals(X, pinned=pinned)
        for record, labels, table in zip(batch, predicted, tables, strict=True):
            chances = None if table is None else self._confidence(labels, table)
            if arguments.uncertain:
                self._keep_doubts(record, labels, chances or [], table)
            elif self._writer is not None:
                self._writer.add(record._replace(labels=labels, marked=None))
            elif arguments.json:
                print(as_json(self._as_object(record, labels, chances)))
            else:
                sys.stdout.write(_as_columns(record, labels, chances))
        sys.stdout.flush()

    def finish(self) -> None:
        self.flush()
        doubts = [doubt for _, _, doubt in sorted(self._doubts, reverse=True)]
        if doubts and not self._arguments.json:
            print("\t".join(doubts[0]))
        for doubt in doubts:
            print(
                as_json(doubt) if self._arguments.json else "\t".join(map(as_cell, doubt.values()))
            )

    def _around_labels(self, batch: list[Record]) -> tuple[list[Any], list[Any]]:
        """The file's labels as pins, and the predictions that keep to them."""
        pinned, foreign = map(list, zip(*map(self._pins, batch), strict=True))
        try:
            predicted = self._model.predict([record.items for record in batch], pinned=pinned)
        except ValueError:
            predicted = list(map(self._one_by_one, batch, pinned))
        for labels, kept in zip(predicted, foreign, strict=True):
            for place, label in kept.items():
                labels[place] = label
        return pinned, predicted

    def _one_by_one(self, record: Record, pins: list[Any]) -> list[Any]:
        """Find the sequence whose pins leave no labelling, to name its line."""
        self._model.predict([record.items])  # Any other fault keeps its own message.
        try:
            return list(self._model.predict([record.items], pinned=[pins])[0])
        except ValueError:
            raise self._source.error(
                record.line,
                f"the model's {self._model.scheme_} tags cannot complete the labels of this "
                "sequence; correct them, or leave out --keep-labels",
            ) from None

    def _confidence(self, labels: list[Any], table: np.ndarray) -> list[float]:
        """The probability of each label; 0 for a decision that is no class, such as a reject."""
        places = np.array([self._places.get(label, -1) for label in labels], np.intp)
        return list(np.where(places < 0, 0, table[np.arange(len(places)), places]).tolist())

    def _keep_doubts(
        self, record: Record, labels: list[Any], chances: list[float], table: np.ndarray
    ) -> None:
        doubts, room = self._doubts, self._arguments.uncertain
        for position, chance in enumerate(chances):
            if len(doubts) == room and chance >= -doubts[0][0]:
                continue
            if isinstance(record.labels[position], str | int):
                continue
            others = (self._classes[k] for k in np.argsort(-table[position], kind="stable"))
            near = range(max(position - _CONTEXT, 0), min(position + _CONTEXT + 1, len(labels)))
            form = {position: "[{}]"}
            doubt = {
                "confidence": round(chance, 4),
                "line": record.line,
                "position": position,
                "token": word_of(record.items[position]),
                "label": labels[position],
                "alternative": next((other for other in others if other != labels[position]), None),
                "context": " ".join(
                    form.get(i, "{}").format(word_of(record.items[i])) for i in near
                ),
            }
            entry = (-chance, next(self._order), doubt)
            (heapq.heapreplace if len(doubts) == room else heapq.heappush)(doubts, entry)

    def _as_object(
        self, record: Record, labels: list[Any], chances: list[float] | None
    ) -> dict[str, Any]:
        words = list(map(word_of, record.items))
        text, offsets = text_of(record)
        result = {"line": record.line, "text": text, "tokens": words, "labels": labels}
        result["offsets"] = offsets
        if chances is not None:
            result["confidence"] = [round(chance, 4) for chance in chances]
        spans = [(i, i + 1, label) for i, label in enumerate(labels)]
        found = []
        for first, stop, label in schemes.to_spans(labels) if self.has_spans else spans:
            start, end = offsets[first][0], offsets[stop - 1][1]
            found.append({"start": start, "end": end, "label": label, "text": text[start:end]})
            if chances is not None:
                found[-1]["confidence"] = round(min(chances[first:stop]), 4)
        return result | {"spans": found}


def _as_columns(record: Record, labels: list[Any], chances: list[float] | None) -> str:
    columns: list[Any] = []
    if record.items and isinstance(record.items[0], str | tuple):
        is_word = isinstance(record.items[0], str)
        columns = [record.items] if is_word else list(zip(*record.items, strict=True))
    columns.append(["_" if label is None else str(label) for label in labels])
    columns = [c if "".join(c).isprintable() else list(map(safe, c)) for c in columns]
    if chances is not None:
        columns.append([f"{chance:.4f}" for chance in chances])
    return "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True)) + "\n"
