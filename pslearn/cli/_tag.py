"""pslearn tag: label a stream, a batch at a time."""

import contextlib
import heapq
import sys
from argparse import Namespace
from dataclasses import replace
from itertools import count, groupby
from typing import Any

import numpy as np

from pslearn._common import as_cell, as_json, safe, thread_count, thread_map
from pslearn._core.readout import as_columns
from pslearn._model import Tagging
from pslearn._text import Span, WordTagger, schemes
from pslearn.cli import _convert
from pslearn.cli._input import Input
from pslearn.cli._model import BATCH_TOKENS, check_file, check_items, load_model
from pslearn.cli._pins import Pins
from pslearn.cli._terminal import say
from pslearn.io import Record, Source, Writer, text_of, word_of

_CONTEXT = 4
_BATCH_CHARACTERS = 1 << 16


def run(arguments: Namespace) -> None:
    model, notes = load_model(arguments)
    if "signal" in notes:
        from pslearn.cli import _signal_commands  # which text need not wait for

        _signal_commands.tag(model, notes, arguments)
        return
    if arguments.fields or _reads_records(model, notes):
        from pslearn.cli import _record_commands

        _record_commands.tag(model, notes, arguments)
        return
    _check_flags(arguments)
    if arguments.file == "-" and sys.stdin.isatty():
        say("type one sentence a line; Ctrl-D ends")
        arguments.format = arguments.format or "text"
    tagger: _Tagger | _TextTagger = _Tagger(model, arguments)
    classes = model.classes_.tolist()
    file = Input(
        arguments.file, arguments, notes, classes, arguments.keep_labels, lambda: tagger.flush()
    )
    with file, contextlib.ExitStack() as stack:
        check_file(model, file)
        if file.format == "arff":
            from pslearn.cli import _arff_commands  # which a tagger need not wait for

            _arff_commands.tag(model, file, arguments)
            return
        if file.format == "text" and _wants_columns(arguments) and (words := model.word_tagger()):
            tagger = _TextTagger(model, words, stack)
            tagger.tag(file.source)
            return
        assert isinstance(tagger, _Tagger)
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


def _reads_records(model: Any, notes: dict[str, Any]) -> bool:
    encoder = model.model.encoder if isinstance(model, Tagging) else None
    return "records" in notes or bool(
        encoder and (encoder.strings == "text" or encoder.reads_layout)
    )


def _check_flags(arguments: Namespace) -> None:
    if arguments.to and (arguments.json or arguments.confidence or arguments.uncertain):
        raise ValueError("--to does not go with --json, --confidence or --uncertain")
    if arguments.output and not arguments.to:
        raise ValueError("-o needs --to, as in --to conll")


def _wants_columns(arguments: Namespace) -> bool:
    flags = "to", "json", "confidence", "uncertain", "keep_labels"
    return not any(getattr(arguments, flag) for flag in flags)


class _TextTagger:
    """From lines of plain text to words and labels, with no Python step for each token."""

    def __init__(self, model: Tagging, words: WordTagger, stack: contextlib.ExitStack) -> None:
        self._model, self._words = model, words
        n_threads = thread_count(model.n_jobs)
        self._each = stack.enter_context(thread_map(n_threads))
        self._n_batches = 1 if n_threads == 1 else 4 * n_threads  # so that few wait for the last
        self._labels = [safe("_" if label is None else label).encode() for label in words.labels]
        self._batches: list[list[str]] = [[]]

    def tag(self, source: Source) -> None:
        size = 0
        for _, line in source.lines():
            self._batches[-1].append(line)
            size += len(line) + 1
            if size >= _BATCH_CHARACTERS:
                size = 0
                if len(self._batches) >= self._n_batches:
                    self.flush()
                else:
                    self._batches.append([])
        self.flush()

    def flush(self) -> None:
        batches, self._batches = self._batches, [[]]
        sys.stdout.writelines(self._each(self._tagged, batches))
        sys.stdout.flush()

    def _tagged(self, lines: list[str]) -> str:
        tokens = self._model.tokenizer.cutter.cut(lines, False)
        states, _ = self._words.decide(tokens, None) or self._model.decide_words(tokens)
        return as_columns(tokens, states, self._labels, safe)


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
            probabilities = None if table is None else self._confidence(labels, table)
            if arguments.uncertain:
                self._keep_doubts(record, labels, probabilities or [], table)
            elif self._writer is not None:
                self._writer.add(record._replace(labels=labels, marked=None))
            elif arguments.json:
                print(as_json(self._as_object(record, labels, probabilities)))
            else:
                sys.stdout.write(_record_as_columns(record, labels, probabilities))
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
        self, record: Record, labels: list[Any], probabilities: list[float], table: np.ndarray
    ) -> None:
        doubts, room = self._doubts, self._arguments.uncertain
        for position, probability in enumerate(probabilities):
            if len(doubts) == room and probability >= -doubts[0][0]:
                continue
            if isinstance(record.labels[position], str | int):
                continue
            others = (self._classes[k] for k in np.argsort(-table[position], kind="stable"))
            near = range(max(position - _CONTEXT, 0), min(position + _CONTEXT + 1, len(labels)))
            form = {position: "[{}]"}
            doubt = {
                "confidence": round(probability, 4),
                "line": record.line,
                "position": position,
                "token": word_of(record.items[position]),
                "label": labels[position],
                "alternative": next((other for other in others if other != labels[position]), None),
                "context": " ".join(
                    form.get(i, "{}").format(word_of(record.items[i])) for i in near
                ),
            }
            entry = (-probability, next(self._order), doubt)
            (heapq.heapreplace if len(doubts) == room else heapq.heappush)(doubts, entry)

    def _as_object(
        self, record: Record, labels: list[Any], probabilities: list[float] | None
    ) -> dict[str, Any]:
        words = list(map(word_of, record.items))
        text, offsets = text_of(record)
        result = {"line": record.line, "text": text, "tokens": words, "labels": labels}
        result["offsets"] = offsets
        if probabilities is not None:
            result["confidence"] = [round(probability, 4) for probability in probabilities]
        found = []
        for first, stop, label in (schemes.to_spans if self.has_spans else _runs)(labels):
            start, end = offsets[first][0], offsets[stop - 1][1]
            found.append({"start": start, "end": end, "label": label, "text": text[start:end]})
            if probabilities is not None:
                found[-1]["confidence"] = round(min(probabilities[first:stop]), 4)
        return result | {"spans": found}


def _runs(labels: list[Any]) -> list[Span]:
    """As in `predict_spans`, each run of one label is a span, but for those of "O"."""
    found, start = [], 0
    for label, run in groupby(labels):
        end = start + len(list(run))
        found += [Span(start, end, label)] * (label != "O")
        start = end
    return found


def _record_as_columns(record: Record, labels: list[Any], probabilities: list[float] | None) -> str:
    columns: list[Any] = []
    if record.items and isinstance(record.items[0], str | tuple):
        is_word = isinstance(record.items[0], str)
        columns = [record.items] if is_word else list(zip(*record.items, strict=True))
    columns.append(["_" if label is None else str(label) for label in labels])
    columns = [c if "".join(c).isprintable() else list(map(safe, c)) for c in columns]
    if probabilities is not None:
        columns.append([f"{probability:.4f}" for probability in probabilities])
    return "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True)) + "\n"
