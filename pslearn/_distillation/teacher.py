"""Asking the teacher: batches of a few seconds, checked answers, and errors with their sentence."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from datetime import date
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pslearn._distillation.cache import Answer, AnswerCache, Timed
from pslearn._distillation.identity import identity_of
from pslearn._distillation.text import TeacherInput
from pslearn._features import shown
from pslearn.annotation import Fields, Not, is_blank
from pslearn.estimators import SequenceTagger

SECONDS_PER_CALL = 5  # about what a killed run loses, and how long the progress bar stands still
GROWTH = 4  # of a batch over the one before it
MOST_ITEMS_PER_CALL = 1 << 15
SUM_TOLERANCE = 0.05  # probabilities are often rounded, or cut to the likeliest few

Answered = tuple[TeacherInput, Answer]


class Teacher:
    """It counts the items that were answered, and the seconds that this took in any run."""

    def __init__(
        self,
        teacher: Any,
        classes: list[Any] | None,
        cache: str | os.PathLike[str] | None,
        batch_size: int | None,
    ) -> None:
        self._function = getattr(teacher, "predict", teacher)
        if isinstance(teacher, type) or not callable(self._function):
            raise ValueError(
                "teacher must be a fitted estimator, or a function from a list of sentences to a "
                f"list of labels for each; got {shown(teacher)}."
            )
        if isinstance(teacher, SequenceTagger):
            check_is_fitted(teacher)
        self._rejected = getattr(teacher, "reject_label", None)
        self.classes, self._batch_size = classes, batch_size
        self._cache = None if cache is None else AnswerCache(cache, *identity_of(teacher))
        self._wanted = batch_size or 1  # sentences in the next call
        self.n_asked = self.n_cached = self.n_items = 0
        self.seconds = 0.0

    def answers(
        self, stream: Iterable[TeacherInput], advance: Callable[[TeacherInput], None]
    ) -> Iterator[Answered]:
        """In the order of the stream, whether they come from the cache or not."""
        batch: list[TeacherInput] = []
        size = 0
        for sentence in stream:
            batch.append(sentence)
            size += sentence.length
            if len(batch) >= self._wanted or size >= MOST_ITEMS_PER_CALL:
                yield from self._answered(batch)
                advance(sentence)
                batch, size = [], 0
        yield from self._answered(batch)

    def _answered(self, batch: list[TeacherInput]) -> Iterator[Answered]:
        found = {} if self._cache is None else self._cache.get([one.key for one in batch])
        found = {key: timed for key, timed in found.items() if self._fits(timed[0])}
        self.n_cached += len(found)
        if new := [sentence for sentence in batch if sentence.key not in found]:
            found |= self._asked(new)
        seconds = sum(seconds for _, seconds in found.values())
        self.seconds += seconds
        self.n_items += sum(sentence.length for sentence in batch)
        if self._batch_size is None:
            share = min(SECONDS_PER_CALL / seconds, GROWTH) if seconds else GROWTH
            self._wanted = max(round(len(batch) * share), 1)
        for sentence in batch:
            yield sentence, found[sentence.key][0]

    def _asked(self, batch: list[TeacherInput]) -> dict[bytes, Timed]:
        started = time.perf_counter()
        try:
            given = _listed(self._function([one.items.copy() for one in batch]), len(batch))
        except Exception as error:
            failure = error
        else:
            return self._kept(batch, given, time.perf_counter() - started)
        cause = str(failure) if isinstance(failure, _WrongCount) else repr(failure)
        if len(batch) == 1:
            raise ValueError(f"The teacher failed on {batch[0]}: {cause}") from failure
        for half in batch[: len(batch) // 2], batch[len(batch) // 2 :]:
            self._asked(half)  # raises at the first sentence that fails alone
        raise ValueError(
            f"The teacher failed on the {len(batch)} sentences from {batch[0]}, though not on "
            f"fewer of them: {cause}. If that is too many at once, set batch_size."
        ) from failure

    def _kept(
        self, batch: list[TeacherInput], given: list[Any], seconds: float
    ) -> dict[bytes, Timed]:
        """The good answers reach the cache even if another is bad."""
        found: dict[bytes, Timed] = {}
        problems = []
        rate = seconds / sum(sentence.length for sentence in batch)
        for sentence, answer in zip(batch, given, strict=True):
            try:
                checked = _checked(answer, sentence.length, self._rejected)
                if isinstance(checked, np.ndarray) and not self._fits(checked):
                    raise ValueError(
                        f"probabilities of {checked.shape[1]} classes, but the classes are "
                        f"{shown(self.classes)}."
                    )
                found[sentence.key] = checked, rate * sentence.length
            except ValueError as error:
                problems.append(f"For {sentence}, the teacher gave {error}")
        self.n_asked += len(found)
        if self._cache is not None:
            self._cache.put(found)
        if problems:
            raise ValueError(problems[0])
        return found

    def _fits(self, answer: Answer) -> bool:
        """Whether probabilities have a column for each class. The first ones may set that."""
        if not isinstance(answer, np.ndarray):
            return True
        if self.classes is None:
            self.classes = list(range(answer.shape[1]))
        return answer.shape[1] == len(self.classes)


class _WrongCount(ValueError):
    pass


def _listed(given: Any, n_sentences: int) -> list[Any]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    answers = list(given) if is_list else []
    if len(answers) != n_sentences:
        gave = f"{len(answers)} answers" if is_list else shown(given)
        raise _WrongCount(f"it gave {gave} for a list of {n_sentences}, and not one for each")
    return answers


def _checked(answer: Any, length: int, rejected: Any) -> Answer:
    """The error's message goes on from "the teacher gave"."""
    if isinstance(answer, Fields):
        return Fields({field: _plain_values(given) for field, given in answer.values.items()})
    if hasattr(answer, "__array__"):
        answer = np.asarray(answer)
        if answer.ndim == 2 and len(answer) == length:
            return _probabilities(answer)
        answer = answer.tolist()
    if not isinstance(answer, list | tuple):
        raise ValueError(
            f"{shown(answer)}. It must give a label for each of the {length} items, or "
            "Fields({type: [name, ...]}) for names without their places."
        )
    if len(answer) != length:
        raise ValueError(f"{len(answer)} labels for {length} items.")
    if not set(map(type, answer)) <= {str, int, type(None)}:
        if all(isinstance(row, list | np.ndarray) for row in answer):
            return _probabilities(answer)
        for position, label in enumerate(answer):
            is_whole = isinstance(label, Real) and float(label).is_integer()
            is_label = isinstance(label, str | Integral | np.bool_ | Set | Mapping | Not)
            if not (is_label or is_whole or is_blank(label)):
                raise ValueError(f"{shown(label)} at position {position}, which is no label.")
    return [None if label == rejected else label for label in answer]


def _plain_values(given: Any) -> list[Any]:
    """A field's values as a list that the cache can hold."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = sorted(given, key=str) if isinstance(given, Set) else given if several else [given]
    return [None if is_blank(value) else _plain_value(value) for value in values]


def _plain_value(value: Any) -> str | int | float:
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    return value if isinstance(value, str | int) else float(value)


def _probabilities(rows: Any) -> Answer:
    try:
        table = np.array(rows, np.float32)
    except (ValueError, TypeError):
        raise ValueError(f"{shown(rows)}, which is neither labels nor probabilities.") from None
    sums = table.sum(axis=1, keepdims=True)
    is_sound = (np.abs(sums[:, 0] - 1) <= SUM_TOLERANCE) & (table >= 0).all(axis=1)
    if not is_sound.all():
        at = int(is_sound.argmin())
        raise ValueError(
            f"{shown(table[at].tolist())} at position {at}, which are no probabilities. If they "
            "are scores or logits, apply a softmax."
        )
    return table / sums
