"""The one open question, what an answer does to the labels, and what the page shows."""

import secrets
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate, chain
from typing import Any

import numpy as np

from pslearn._labelling.answers import ACTIONS, Answer, AnswersFile, Label, Question, Sentence
from pslearn._labelling.learner import Learner
from pslearn._labelling.score import score
from pslearn._text import locate, schemes
from pslearn.active import RANDOM_SHARE


class StaleError(Exception):
    """The request is about a question that is no longer the open one."""


class Session:
    """Every tab sees the same question. Call it from one thread."""

    def __init__(
        self, pool: list[Sentence], types: list[str], file: AnswersFile, learner: Learner, seed: int
    ) -> None:
        self._pool, self._file, self._learner = pool, file, learner
        self._types = list(dict.fromkeys([*types, *_types_in(file, learner.scheme)]))
        self._tags = ["O", *chain(*(_tags_of(kind, learner.scheme) for kind in self._types))]
        self._starts = [0, *accumulate(len(sentence.words) for sentence in pool)]
        self._rng = np.random.default_rng([seed, len(file.steps)])
        # One shuffle gives the random share: its first token that is still open is a fair draw.
        self._shuffled = self._rng.permutation(self._starts[-1])
        self._n_drawn = 0
        self._skipped = {
            (step.sentence, position)
            for step in file.steps
            for position in _skipped_by(step.answer)
        }
        self._n_labelled = sum(map(_count_given, file.labels.values()))
        self._score = score(file.steps)
        learner.catch_up(file.labels)
        self._pose(self._next())

    def state(self) -> dict[str, Any]:
        return {
            "turn": self._turn,
            "types": self._types,
            "question": self._open and self._shown(*self._open),
            "answers": len(self._file.steps),
            "labelled": self._n_labelled,
            "tokens": self._starts[-1],
            "score": self._score,
            "model": self._learner.status(),
        }

    def act(self, request: Any) -> None:
        """Carry out what the page sent. If this raises, nothing has changed."""
        match request:
            case {"turn": str(turn)} if turn != self._turn:
                raise StaleError
            case {"turn": str(), "action": "undo"} if self._file.steps:
                self._undo()
            case {
                "turn": str(),
                "action": action,
                "start": int(start),
                "end": int(end),
                "label": label,
            } if self._open and action in ACTIONS:
                sentence, question = self._open
                self._answer(sentence, Answer(question, action, int(start), int(end), label))
            case _:
                raise ValueError("This is no answer to the open question.")

    def _answer(self, sentence: Sentence, answer: Answer) -> None:
        question = answer.question
        if answer.action != "label":  # These are about the span and the guess as they were shown.
            label = question.guess or "O"
            answer = replace(answer, start=question.start, end=question.end, label=label)
        if not 0 <= answer.start < answer.end <= len(sentence.words):
            raise ValueError("The span does not lie in the sentence.")
        if answer.label != "O" and answer.label not in self._types:
            raise ValueError("The label is not one of those that were given to --labels.")
        before = self._file.labels_of(sentence)
        labels = self._relabelled(before, answer)
        self._file.add(sentence, labels, answer)
        self._skipped.update((sentence, position) for position in _skipped_by(answer))
        self._changed(before, labels)
        self._pose(self._next() if answer.settles else (sentence, _trimmed(question, labels)))

    def _undo(self) -> None:
        before = self._file.labels_of(self._file.steps[-1].sentence)
        step = self._file.undo()
        self._skipped -= {(step.sentence, position) for position in _skipped_by(step.answer)}
        self._n_drawn = 0  # Tokens that were passed over may be open again.
        self._changed(before, step.before)
        self._pose((step.sentence, step.answer.question))

    def _changed(self, before: list[Label], after: list[Label]) -> None:
        self._n_labelled += _count_given(after) - _count_given(before)
        self._score = score(self._file.steps)
        if before != after:
            self._learner.catch_up(self._file.labels)

    def _pose(self, question: tuple[Sentence, Question] | None) -> None:
        # Random, so that an answer from before a restart cannot pass for one to this question.
        self._open, self._turn = question, secrets.token_hex(8)

    def _relabelled(self, before: list[Label], answer: Answer) -> list[Label]:
        labels, scheme = list(before), self._learner.scheme
        start, end, length = answer.start, answer.end, answer.end - answer.start
        if answer.action == "not":
            others = [tag for tag in self._tags if _type_of(tag) != answer.label]
            labels[start:end] = [others[0] if len(others) == 1 else others] * length
        elif answer.action == "label":
            for first, stop, _ in schemes.to_spans(before):
                if first < end and start < stop:  # What is left of an earlier span is not known.
                    labels[first:stop] = [None] * (stop - first)
            spans = [] if answer.label == "O" else [(0, length, answer.label)]
            labels[start:end] = schemes.from_spans(spans, length, scheme)
        return labels

    def _next(self) -> tuple[Sentence, Question] | None:
        if self._rng.random() >= RANDOM_SHARE:
            for example, position in self._learner.suggestions:
                if self._is_open(self._pool[example], position):
                    return self._question(self._pool[example], position, False)
        while self._n_drawn < len(self._shuffled):
            token = int(self._shuffled[self._n_drawn])
            example = bisect_right(self._starts, token) - 1
            sentence, position = self._pool[example], token - self._starts[example]
            if self._is_open(sentence, position):
                return self._question(sentence, position, True)
            self._n_drawn += 1
        return None

    def _is_open(self, sentence: Sentence, position: int) -> bool:
        is_labelled = self._file.labels_of(sentence)[position] is not None
        return not is_labelled and (sentence, position) not in self._skipped

    def _question(
        self, sentence: Sentence, position: int, random: bool
    ) -> tuple[Sentence, Question]:
        spans = self._learner.spans(sentence)
        question = Question(
            position, position, position + 1, None if spans is None else "O", random
        )
        for start, end, kind in spans or []:
            if start <= position < end and kind in self._types:
                question = replace(question, start=start, end=end, guess=kind)
        return sentence, _trimmed(question, self._file.labels_of(sentence))

    def _shown(self, sentence: Sentence, question: Question) -> dict[str, Any]:
        """The text comes in pieces, so that the page never counts characters."""
        offsets = locate(list(sentence.words), sentence.text) or []
        ends = [0, *(end for _, end in offsets)]
        labels = self._file.labels_of(sentence)
        return {
            "words": sentence.words,
            "gaps": [sentence.text[ends[i] : start] for i, (start, _) in enumerate(offsets)],
            "spans": schemes.to_spans(labels),
            "outside": [i for i, label in enumerate(labels) if label == "O"],
            "start": question.start,
            "end": question.end,
            "guess": question.guess,
        }


def _trimmed(question: Question, labels: list[Label]) -> Question:
    """The question without the tokens of its span that have a label already."""
    start, end = question.position, question.position + 1
    while start > question.start and labels[start - 1] is None:
        start -= 1
    while end < question.end and labels[end] is None:
        end += 1
    return replace(question, start=start, end=end)


def _skipped_by(answer: Answer) -> range:
    return range(answer.start, answer.end if answer.action == "skip" else 0)


def _count_given(labels: list[Label]) -> int:
    return len(labels) - labels.count(None)


def _type_of(tag: str) -> str:
    return schemes.split_tag(tag)[1] or "O"


def _tags_of(kind: str, scheme: str) -> list[str]:
    return sorted(set(schemes.from_spans([(0, 3, kind), (3, 4, kind)], 4, scheme)))


def _types_in(file: AnswersFile, scheme: str) -> list[str]:
    tags = {
        tag
        for label in chain.from_iterable(file.labels.values())
        for tag in (label if isinstance(label, list) else [label])
        if tag is not None and tag != "O"
    }
    foreign = sorted(tag for tag in tags if tag not in _tags_of(_type_of(tag), scheme))
    if foreign:
        raise ValueError(
            f"{file.path} has the label {foreign[0]!r}, which is no {scheme} tag. Start from the "
            "same model as before, or give -o a new file"
        )
    return sorted(set(map(_type_of, tags)))
