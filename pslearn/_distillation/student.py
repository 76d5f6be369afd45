"""Training a student on the teacher's answers."""

import heapq
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from numbers import Integral
from operator import length_hint
from typing import Any

import numpy as np
from sklearn.base import clone
from tqdm.auto import tqdm

from pslearn._common import is_a
from pslearn._distillation.cache import Answer
from pslearn._distillation.report import describe, measured, of_teacher
from pslearn._distillation.teacher import Answered, Teacher
from pslearn._distillation.text import TeacherInput, distinct, read_sentences
from pslearn._distillation.true_labels import TrueLabels
from pslearn._features import shown
from pslearn._text import tokenize
from pslearn.annotation import Fields, missing_values
from pslearn.estimators import IN_MEMORY, SequenceTagger, drained

MOST_HELD_OUT = 1000  # sentences: enough to know a span F1 within a point or two
ONE_HELD_OUT_IN = 10


def distill(
    teacher: Any,
    X: Iterable[Any],
    student: SequenceTagger | None = None,
    *,
    labelled: tuple[Any, Any] | None = None,
    classes: Iterable[Any] | None = None,
    cache: str | os.PathLike[str] | None = None,
    batch_size: int | None = None,
    folder: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> SequenceTagger:
    """Train a fast tagger on what a slow one says about unlabelled text.

    Parameters
    ----------
    teacher : fitted estimator, or function
        The function takes a list of sentences. For each it gives a list of labels, with None where
        it does not know; a (length, n_classes) array of probabilities; or
        :class:`~pslearn.annotation.Fields`, for names without their places.
    X : iterable
        Lists of words, other sequences that a tagger takes, or raw texts. It is read once, as the
        teacher gets to it. Each distinct sentence is asked and learned from once.
    student : SequenceTagger, optional
        Its parameters are used, and it stays as it is. By default ``SequenceTagger()``.
    labelled : (X, y), optional
        Sentences with true labels, which overrule the teacher's. It fills in what they leave open.
    classes : list, optional
        The labels of the columns of probabilities. By default they are 0, 1, 2 and so on.
    cache : path, optional
        A folder that keeps the answers, so that a killed run goes on where it was. An estimator is
        known there by its weights, and a function by its name. If the function's code has changed,
        its earlier answers are used with a warning: give another folder to ask anew.
    batch_size : int, optional
        The most sentences in one call of the teacher. By default a call takes about five seconds.
    folder : path, optional
        A new or empty folder, in which the examples are written as a `Corpus` and left. By default
        they are held in memory up to three million words, and beyond that in a temporary folder.
    progress : bool, optional
        Whether to show a progress bar and print the report. By default a terminal or notebook gets
        them. The bar shows the time left if X has a length.

    Returns
    -------
    student : SequenceTagger
        Its ``distillation_`` is a dict. ``agreement`` is the share of the teacher's labels that it
        gives on ``n_held_out`` sentences, and ``span_f1`` that for spans; examples in memory are
        then fitted again with those sentences. ``teacher_speed`` and ``student_speed`` are in items
        a second. ``n_asked`` and ``n_cached`` count sentences. What was not measured is None.

    Examples
    --------
    >>> from pslearn import distill
    >>> def teacher(sentences):
    ...     return [["B-PER" if w.istitle() else "O" for w in words] for words in sentences]
    >>> student = distill(teacher, ["ask Ada", "we met Tom", "Eve left", "we left", "ask Ada"])
    >>> student.predict([["we", "met", "Eve"]]), student.distillation_["n_asked"]
    ([['O', 'O', 'B-PER']], 4)
    """
    if not isinstance(student, SequenceTagger | None):
        raise ValueError(f"student must be a SequenceTagger, got {shown(student)}.")
    if not (batch_size is None or (is_a(Integral, batch_size) and batch_size > 0)):
        raise ValueError(f"batch_size must be a positive integer or None, got {batch_size!r}.")
    tagger: SequenceTagger = SequenceTagger() if student is None else clone(student)
    tagger._settings()  # a wrong parameter is refused before the teacher's work, not after it
    asking = Teacher(teacher, None if classes is None else list(classes), cache, batch_size)
    truth = TrueLabels(labelled, list(missing_values(tagger.missing_label) or ()))
    text = read_sentences(X, getattr(teacher, "tokenize", tokenize))
    hidden, delay = (None, 1) if progress is None else (not progress, 0)
    total = length_hint(X) or None
    with ExitStack() as stack:
        bar = tqdm(desc="Teaching", total=total, unit=" sentences", disable=hidden, delay=delay)
        is_shown = not stack.enter_context(bar).disable
        new = stack.enter_context(closing(distinct(chain(truth.sentences(), text))))
        examples = _Examples(asking, truth, filter(truth.leave_open, new), bar)
        stream = iter(examples)
        fits_in_memory_only = tagger.estimator is not None or tagger.rules is not None
        limit = 1 if folder is not None else np.inf if fits_in_memory_only else IN_MEMORY
        held, is_whole = _first(stream, limit)
        if is_whole and folder is None:
            trial = _fit(clone(tagger), held, asking.classes) if examples.held_out else None
            report = measured(trial, *examples.to_judge())
            _fit(tagger, held + examples.held_out, asking.classes)  # answers are dearer than a fit
        else:
            if folder is None:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pslearn-"))
            pairs = ((one.items, answer) for one, answer in chain(drained(held), stream))
            tagger.fit(tagger.encode(pairs, folder, classes=asking.classes))
            report = measured(tagger if examples.held_out else None, *examples.to_judge())
    tagger.distillation_ = report | of_teacher(asking)
    if is_shown:
        print(*describe(tagger.distillation_), sep="\n", file=sys.stderr)
    return tagger


class _Examples:
    """The student's examples as a stream, less a random few that the teacher alone labelled."""

    def __init__(
        self, teacher: Teacher, truth: TrueLabels, text: Iterable[TeacherInput], bar: tqdm
    ) -> None:
        self._teacher, self._truth, self._text, self._bar = teacher, truth, text, bar
        self._heap: list[
            tuple[bytes, TeacherInput, Answer]
        ] = []  # the largest keys, which are hashes
        self._n_judged = 0

    def __iter__(self) -> Iterator[Answered]:
        for sentence, answer in self._teacher.answers(self._text, self._advance):
            said = self._labels(answer)
            if sentence in self._truth:
                taught = said if isinstance(said, list) else [None] * sentence.length
                yield from ((sentence, labels) for labels in self._truth.over(sentence, taught))
            elif isinstance(said, list) and all(label is None for label in said):
                yield sentence, answer
            else:
                self._n_judged += 1
                heapq.heappush(self._heap, (sentence.key, sentence, answer))
                if len(self._heap) > MOST_HELD_OUT:
                    yield heapq.heappop(self._heap)[1:]
        yield from self._truth.complete()
        while len(self._heap) > self._n_judged // ONE_HELD_OUT_IN:
            yield heapq.heappop(self._heap)[1:]
        if not self._n_judged and not self._truth:
            raise ValueError("There is nothing to learn: X is empty, or the teacher gave no label.")
        self._bar.update((self._bar.total or self._bar.n) - self._bar.n)
        self._bar.close()

    @property
    def held_out(self) -> list[Answered]:
        return [entry[1:] for entry in self._heap]

    def to_judge(self) -> tuple[list[Any], list[list[Any] | Fields]]:
        held_out = self.held_out
        return [one.items for one, _ in held_out], [self._labels(said) for _, said in held_out]

    def _labels(self, answer: Answer) -> list[Any] | Fields:
        if not isinstance(answer, np.ndarray):
            return answer
        classes = self._teacher.classes or []
        return [classes[k] for k in answer.argmax(axis=1).tolist()]

    def _advance(self, sentence: TeacherInput) -> None:
        if sentence.source == "X":
            self._bar.update(sentence.number + 1 - self._bar.n)


def _first(stream: Iterator[Answered], limit: float) -> tuple[list[Answered], bool]:
    """Examples until they pass ``limit``, and whether that is all of them."""
    held: list[Answered] = []
    size = 0
    while size < limit:
        if (example := next(stream, None)) is None:
            return held, True
        held.append(example)
        size += example[0].size
    return held, False


def _fit(
    tagger: SequenceTagger, examples: list[Answered], classes: list[Any] | None
) -> SequenceTagger:
    X, y = [sentence.items for sentence, _ in examples], [answer for _, answer in examples]
    return tagger.fit(X, y, classes=classes)
