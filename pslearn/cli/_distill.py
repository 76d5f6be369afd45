"""pslearn distill: train a fast tagger on what a slow one says about unlabelled text."""

import contextlib
import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pslearn._distillation import describe, distill
from pslearn.cli._input import Input
from pslearn.cli._model import check_file, check_items
from pslearn.cli._scorer_flags import encoder_of
from pslearn.cli._terminal import say
from pslearn.estimators import IN_MEMORY, SequenceTagger, read, write


def run(arguments: Namespace) -> None:
    teacher, notes = read(arguments.model)
    if not isinstance(teacher, SequenceTagger):
        raise ValueError(f"{arguments.model} is a {type(teacher).__name__}, and not a tagger")
    teacher.set_params(n_jobs=arguments.threads)
    has_columns = isinstance(notes.get("columns"), list)
    student = SequenceTagger(
        templates=teacher.templates if has_columns else None,
        encoder=encoder_of(arguments),
        min_count=arguments.min_count or 1,
        hash_size=arguments.hash_size,
        random_state=arguments.seed,
        n_jobs=arguments.threads,
    )
    texts = _Texts(arguments, teacher, notes)
    labelled = arguments.labelled and _labelled(arguments, notes)
    with contextlib.ExitStack() as stack:
        folder = None
        if texts.n_items > IN_MEMORY:
            # Beside the model, since the system's temporary folder is often in memory.
            beside = os.path.dirname(os.path.abspath(arguments.output))
            folder = stack.enter_context(tempfile.TemporaryDirectory("", ".pslearn-", beside))
        student = distill(
            teacher,
            texts,
            student,
            labelled=labelled or None,
            cache=arguments.cache,
            folder=folder,
            progress=False if arguments.quiet else None,
        )
    if arguments.prune:
        student.prune()
    write(student, arguments.output, notes)
    if not arguments.quiet:
        for line in () if sys.stderr.isatty() else describe(student.distillation_ or {}):
            say(line)  # a terminal has had them, under the progress bar
        say(f"wrote {arguments.output} ({os.path.getsize(arguments.output):,} bytes)")


class _Texts:
    """Files are read twice: first to find any fault and the length, before the slow part."""

    def __init__(
        self, arguments: Namespace, teacher: SequenceTagger, notes: dict[str, Any]
    ) -> None:
        self._arguments, self._teacher, self._notes = arguments, teacher, notes
        self._n_sentences = self.n_items = 0
        if all(map(os.path.isfile, arguments.files)):  # a pipe can be read only once
            for items in self:
                self._n_sentences += 1
                self.n_items += len(items)

    def __length_hint__(self) -> int:
        return self._n_sentences

    def __iter__(self) -> Iterator[list[Any]]:
        tagging = self._teacher._tagging(self._teacher._fitted())
        classes = self._teacher.classes_.tolist()
        for path in self._arguments.files:
            with Input(path, self._arguments, self._notes, classes, labelled=False) as file:
                check_file(tagging, file)
                file.options = replace(file.options, tokenizer=tagging.tokenize)
                for record in file.records():
                    check_items(tagging, file, record)
                    yield record.items


def _labelled(arguments: Namespace, notes: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """Read as the teacher's training files were: the reading flags are for the texts."""
    unset = Namespace(**dict.fromkeys(vars(arguments)) | {"encoding": arguments.encoding})
    with Input(arguments.labelled, unset, notes) as file:
        records = list(file.records())
    if all(label is None for record in records for label in record.labels):
        raise ValueError(f"there is no label in {arguments.labelled}")
    return [record.items for record in records], [record.labels for record in records]
