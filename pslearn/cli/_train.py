"""pslearn train: read files, say what is in them, fit a model and save it."""

import math
import os
import re
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from pslearn import annotation
from pslearn.cli import _arff_commands, _record_commands, _signal_commands
from pslearn.cli._arguments import CHANNELS
from pslearn.cli._input import Input, missing_label_of, read_text
from pslearn.cli._rule_flags import as_votes, rules_of, tags_of
from pslearn.cli._scorer_flags import encoder_of, scorer_of
from pslearn.cli._summary import InputSummary
from pslearn.cli._terminal import say
from pslearn.cli._weak_flag import score_lines, weak_sources
from pslearn.estimators import IN_MEMORY, SequenceTagger, drained, write
from pslearn.io import Record, is_crowd
from pslearn.rules import report as rule_report

# QuasiIndependent is "quasi-independent".
_CHANNELS = {
    re.sub(r"\B(?=[A-Z])", "-", name).lower(): kind
    for name in annotation.__all__
    if isinstance(kind := getattr(annotation, name), type) and issubclass(kind, annotation.Channel)
}
_SHARED = ("loss", "surrogate", "solver", "alpha", "l1_ratio", "max_iter", "max_time")
_TAGGER = ("min_count", "hash_size", "durations", "beam", "grammar")


def run(arguments: Namespace) -> None:
    report = (lambda line: None) if arguments.quiet else say
    settings = _given(arguments, _SHARED) | scorer_of(arguments)
    settings |= {
        "annotation": arguments.annotation and _channel(arguments.annotation),
        "random_state": arguments.seed,
        "n_jobs": arguments.threads,
        "missing_label": missing_label_of(arguments),
        "verbose": int(sys.stderr.isatty() and not arguments.quiet),
    }
    started = time.perf_counter()
    rules = rules_of(arguments)
    _signal_commands.check_flags(arguments)
    if arguments.weak and (rules or arguments.annotation or arguments.intervals):
        raise ValueError(
            "--weak learns from true labels how the weak ones err, so it does not go with "
            "--annotation, --names, --patterns or --intervals"
        )
    if arguments.intervals:
        model = SequenceTagger(**settings, **_given(arguments, _TAGGER))
        notes = _signal_commands.train(model, arguments, report)
    elif (first := _opened(arguments.files[0], arguments, rules)).format == "arff" and not rules:
        model, notes = _arff_commands.train(first, arguments, settings, report)
    elif _record_commands.holds_records(first):
        features = {"templates": templates_for(arguments), "encoder": encoder_of(arguments)}
        model = SequenceTagger(**settings, **features, **_given(arguments, _TAGGER), rules=rules)
        notes = _record_commands.train(model, first, arguments, report)
    else:
        model, notes = _train_tagger(first, arguments, settings | {"rules": rules}, report)
    for line in [*score_lines(getattr(model.annotation_, "scores_", {})), model.selection_]:
        report(line)
    if inferred := model._fitted().codebook.missing:
        report(f"read as missing: {', '.join(sorted(map(repr, inferred)))}")
    if arguments.prune:
        model.prune()
    write(model, arguments.output, notes)
    report(
        f"trained in {time.perf_counter() - started:.1f} s; wrote {arguments.output} "
        f"({os.path.getsize(arguments.output):,} bytes)"
    )


def _train_tagger(
    first: Input, arguments: Namespace, settings: dict[str, Any], report: Any
) -> tuple[SequenceTagger, dict[str, Any]]:
    if isinstance(arguments.columns, slice):
        first.source.close()
        raise ValueError("list the columns that give features, as in --columns 0,1")
    tagger = SequenceTagger(
        templates=templates_for(arguments),
        encoder=encoder_of(arguments),
        **settings,
        **_given(arguments, _TAGGER),
    )
    summary, notes = InputSummary(), first.remembered()
    records = summary.counted(_records(first, arguments, summary, tagger.rules))
    held, size = [], 0
    from_votes = isinstance(tagger.annotation, annotation.Rules)
    limit = math.inf if arguments.weak or arguments.estimator else IN_MEMORY
    for record in records:
        held.append(record)
        size += sum(1 if isinstance(item, str) else len(item) for item in record.items)
        if size > limit:
            break
    if from_votes:
        votes = partial(as_votes, several=bool(summary.annotators))
        held, records = list(map(votes, held)), map(votes, records)
    if summary.annotators and arguments.weak:
        raise ValueError("with --weak, give the true labels one label a token")
    if summary.annotators and tagger.annotation is None and tagger.rules is None:
        tagger.set_params(annotation=annotation.Crowd())
    extras: dict[str, Any] = {
        "validation": _validation(arguments) if arguments.validation else None,
        "checkpoint": arguments.checkpoint,
    }

    def announce() -> None:
        for line in summary.lines():
            report(line)
        if summary.missing == summary.tokens and tagger.rules is None:
            raise ValueError(
                f"there is no label in {', '.join(summary.files)}; --format or --label-column "
                "says where to find them"
            )
        if arguments.weak:
            extras["weak"] = weak_sources(arguments, report)
        channel = f", annotation {tagger.annotation!r}" if tagger.annotation is not None else ""
        report(f"training with the {tagger.loss} loss{channel}")

    if size <= limit:
        announce()
        X, y = [record.items for record in held], [record.labels for record in held]
        if tagger.rules is not None and not arguments.quiet:
            for line in str(rule_report(tagger.rules, map(_words, X), y)).split("\n"):
                report(f"  {line}")
        return tagger.fit(X, y, **extras), notes
    # Beside the model, since the system's temporary folder is often in memory.
    beside = os.path.dirname(os.path.abspath(arguments.output))
    with tempfile.TemporaryDirectory(prefix=".pslearn-", dir=beside) as folder:
        report(f"encoding the examples into {folder}")
        pairs = ((record.items, record.labels) for record in chain(drained(held), records))
        corpus = tagger.encode(pairs, os.path.join(folder, "corpus"))
        announce()
        return tagger.fit(corpus, **extras), notes


def _opened(path: str, arguments: Namespace, rules: dict[str, Any] | None) -> Input:
    """With rules, a file needs no labels, and may be plain text."""
    file = Input(path, arguments, classes=tags_of(rules))
    return _with_one_label_column(file) if arguments.weak else file


def _with_one_label_column(file: Input) -> Input:
    """True labels have one, so a range of columns is meant for the other files."""
    if file.options.has_annotators:
        file.options = replace(file.options, label_column=None)
    return file


def _words(items: list[Any]) -> list[Any]:
    return [item[0] if isinstance(item, tuple) else item for item in items]


def _records(
    first: Input, arguments: Namespace, summary: InputSummary, rules: Any
) -> Iterator[Record]:
    for file in chain([first], (_opened(path, arguments, rules) for path in arguments.files[1:])):
        with file:
            summary.files.append(f"{file.source.name} as {file.format}")
            yield from file.records()


def _validation(arguments: Namespace) -> tuple[list[Any], list[Any]]:
    with _with_one_label_column(Input(arguments.validation, arguments)) as file:
        records = list(file.records())
    if any(is_crowd(label) for record in records for label in record.labels):
        raise ValueError(f"{arguments.validation} has several annotators; give one label a token")
    return [record.items for record in records], [record.labels for record in records]


def templates_for(arguments: Namespace) -> list[str] | None:
    if arguments.templates:
        return read_text(arguments.templates).split("\n")
    if not isinstance(arguments.columns, list):
        return None
    names = [f"column{place}" for place in range(1, len(arguments.columns))]
    lines = [f"columns: word {' '.join(names)}", "word.builtin"]
    for c in names:
        lines += [f"{c}[-2..2]", f"{c}[-2..1]|{c}[-1..2]", f"{c}[-2..0]|{c}[-1..1]|{c}[0..2]"]
    return lines


def _channel(text: str) -> Any:
    """Make a channel of "name:value,key=value"."""
    name, _, rest = text.partition(":")
    pairs = [part.rpartition("=") for part in rest.split(",") if part]
    try:
        return _CHANNELS[name.lower()](
            *(_number(value) for key, _, value in pairs if not key),
            **{
                key: value if key == "background" else _number(value)
                for key, _, value in pairs
                if key
            },
        )
    except (KeyError, TypeError):
        raise ValueError(f"--annotation {text} is none of {CHANNELS}") from None


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _given(arguments: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    values = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}
