"""pslearn tag: label a stream, a batch at a time."""

import heapq
import sys
from argparse import Namespace
from itertools import accumulate, count
from typing import Any

import numpy as np

from pslearn import _schemes
from pslearn.cli import _tables
from pslearn.cli._input import Input
from pslearn.cli._model import BATCH_TOKENS, check_file, check_items, load_model
from pslearn.cli._summary import is_crowd
from pslearn.cli._terminal import as_json, safe, say
from pslearn.io._record import Offsets, Record
from pslearn.io._text import locate

_CONTEXT = 4


def run(arguments: Namespace) -> None:
    model, notes = load_model(arguments)
    if arguments.file == "-" and sys.stdin.isatty():
        say("type one sentence a line; Ctrl-D ends")
        arguments.format = arguments.format or "text"
    tagger = _Tagger(model, arguments)
    classes = model.classes_.tolist()
    with Input(
        arguments.file, arguments, notes, classes, arguments.keep_labels, tagger.flush
    ) as file:
        check_file(model, file)
        if file.format == "arff":
            _tables.tag(model, file, arguments)
            return
        for record in file.records():
            check_items(model, file, record)
            tagger.add(record)
        tagger.finish()


class _Tagger:
    def __init__(self, model: Any, arguments: Namespace) -> None:
        self._model, self._arguments = model, arguments
        self._classes = model.classes_.tolist()
        self._places = {label: place for place, label in enumerate(self._classes)}
        self._has_spans = _schemes.look_like_tags(self._classes)
        self._batch: list[Record] = []
        self._size = 0
        # A heap with the most certain of the least certain tokens on top.
        self._doubts: list[tuple[float, int, dict[str, Any]]] = []
        self._order = count(0, -1)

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
            pinned = [list(map(_pin, record.labels)) for record in batch]
        predicted = self._model.predict(X, pinned=pinned)
        tables: list[Any] = [None] * len(batch)
        if arguments.confidence or arguments.uncertain:
            tables = self._model.predict_marginals(X, pinned=pinned)
        for record, labels, table in zip(batch, predicted, tables, strict=True):
            chances = None if table is None else self._confidence(labels, table)
            if arguments.uncertain:
                self._keep_doubts(record, labels, chances or [], table)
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
            print(as_json(doubt) if self._arguments.json else "\t".join(map(safe, doubt.values())))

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
                "token": _word(record.items[position]),
                "label": labels[position],
                "alternative": next((other for other in others if other != labels[position]), None),
                "context": " ".join(form.get(i, "{}").format(_word(record.items[i])) for i in near),
            }
            entry = (-chance, next(self._order), doubt)
            (heapq.heapreplace if len(doubts) == room else heapq.heappush)(doubts, entry)

    def _as_object(
        self, record: Record, labels: list[Any], chances: list[float] | None
    ) -> dict[str, Any]:
        words = list(map(_word, record.items))
        text, offsets = _placed(record, words)
        result = {"line": record.line, "text": text, "tokens": words, "labels": labels}
        result["offsets"] = offsets
        if chances is not None:
            result["confidence"] = [round(chance, 4) for chance in chances]
        spans = [(i, i + 1, label) for i, label in enumerate(labels)]
        found = []
        for first, stop, label in _schemes.to_spans(labels) if self._has_spans else spans:
            start, end = offsets[first][0], offsets[stop - 1][1]
            found.append({"start": start, "end": end, "label": label, "text": text[start:end]})
            if chances is not None:
                found[-1]["confidence"] = round(min(chances[first:stop]), 4)
        return result | {"spans": found}


def _pin(label: Any) -> Any:
    """What annotators said, as the candidates that a prediction must stay within."""
    if not is_crowd(label):
        return label
    return set().union(*(said if isinstance(said, set) else [said] for said in label.values()))


def _word(item: Any) -> str:
    """The word of an item. One that is made of features goes by its first."""
    return item if isinstance(item, str) else str(next(iter(item), ""))


def _placed(record: Record, words: list[str]) -> tuple[str, Offsets]:
    """The file's own text if it has one, and otherwise the words with spaces between them."""
    if record.text is not None and (offsets := record.offsets or locate(words, record.text)):
        return record.text, offsets
    ends = accumulate(len(word) + 1 for word in words)
    return " ".join(words), [(e - len(w) - 1, e - 1) for w, e in zip(words, ends, strict=True)]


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
