"""The one open sentence, the actions on it, and what the page shows."""

import secrets
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from pslearn._labelling.answers import Answer, AnswersFile, Label, Question, Sentence
from pslearn._labelling.learner import Learner
from pslearn._labelling.refitting import Answers
from pslearn._labelling.tagset import Tagset, is_whole, overlap, tags_of, type_of
from pslearn._text import Span, locate, schemes
from pslearn.active import RANDOM_SHARE
from pslearn.estimators import SequenceTagger


class StaleError(Exception):
    """The request is about a state of the page that has passed."""


@dataclass(frozen=True)
class _Open:
    """Its model stays while it is shown, so that no guess changes behind the reader's eyes."""

    sentence: Sentence
    question: Question
    model: SequenceTagger | None
    drawn: tuple[Span, ...] = ()  # guesses that were dragged into place, and are not yet answers


class Session:
    """Every tab sees the same sentence. Call it from one thread."""

    def __init__(
        self, pool: list[Sentence], types: list[str], file: AnswersFile, learner: Learner, seed: int
    ) -> None:
        self._file, self._learner = file, learner
        self._tagset = Tagset([*types, *_types_in(file, learner.scheme)], learner.scheme)
        self._rng = np.random.default_rng([seed, len(file.steps)])
        # One shuffle gives the random share: its first sentence that is still open is a fair draw.
        self._shuffled = [pool[i] for i in self._rng.permutation(len(pool))]
        self._n_drawn = 0
        self._skipped: dict[Sentence, set[int]] = {}
        for sentence, answer, _ in file.steps:
            if answer.action == "skip":
                self._skipped.setdefault(sentence, set()).update(range(answer.start, answer.end))
        self._labels = {each: self._tagset.closed(tags) for each, tags in file.labels.items()}
        learner.catch_up(self.answers())
        learner.wait()  # The first sentence has its guesses too.
        if file.steps and self._is_open((last := file.steps[-1]).sentence):
            self._show(_Open(last.sentence, last.answer.question, learner.model))
        else:
            self._show(self._next())

    def answers(self) -> Answers:
        steps, labels = self._file.steps, self._labels
        drawn = dict.fromkeys(step.sentence for step in steps if step.answer.question.random)
        marks = [step.answer for step in steps if step.answer.action == "label"]
        n_asked = sum(mark.start <= mark.question.position < mark.end for mark in marks)
        sample = [sentence for sentence in drawn if is_whole(labels[sentence])]
        return Answers(dict(labels), sample, were_asked=2 * n_asked > len(marks))

    def state(self) -> dict[str, Any]:
        score = self._learner.score
        return {
            "turn": self._turn,
            "types": self._tagset.types,
            "question": self._open and self._shown(self._open),
            "answers": len(self._file.steps),
            "labelled": self._n_whole,
            "sentences": len(self._shuffled),
            "score": score and score._asdict(),
            "model": self._learner.status(),
        }

    def act(self, request: Any) -> None:
        """Carry out what the page sent. If this raises, nothing has changed."""
        shown = self._open
        match request:
            case {"turn": str(turn)} if turn != self._turn:
                raise StaleError
            case {"turn": str(), "action": "undo"} if shown and shown.drawn:
                self._show(replace(shown, drawn=shown.drawn[:-1]))
            case {"turn": str(), "action": "undo"} if self._file.steps:
                self._undo()
            case {"turn": str(), "action": "accept"} if shown:
                self._answer(shown, "accept", 0, len(shown.sentence.words), "O")
            case {
                "turn": str(),
                "action": "draw" | "label" | "not" | "skip" as action,
                "start": int(start),
                "end": int(end),
            } if shown:
                if not 0 <= start < end <= len(shown.sentence.words):
                    raise ValueError("The span does not lie in the sentence.")
                label = request.get("label") if action in ("label", "not") else "O"
                if label not in ("O", *self._tagset.types):
                    raise ValueError("The label is not one of those that were given to --labels.")
                if action == "draw":
                    self._draw(shown, int(start), int(end))
                else:
                    self._answer(shown, action, int(start), int(end), label)
            case _:
                raise ValueError("This is no answer to the open question.")

    def _draw(self, shown: _Open, start: int, end: int) -> None:
        """Make these words one guess, of the type that they were given, or else the likeliest."""
        labels = self._labels_with_drawn(shown)
        given = schemes.to_spans(self._file.labels_of(shown.sentence))
        touched = [span.label for span in given if overlap(span, start, end)]
        if touched or shown.model is None:
            kind = [*touched, *self._tagset.types][0]
        else:
            kind = self._tagset.likeliest_type(shown.model, shown.sentence, labels, start, end)
        self._show(
            replace(shown, drawn=(*_beside(shown.drawn, start, end), Span(start, end, kind)))
        )

    def _answer(self, shown: _Open, action: str, start: int, end: int, label: str) -> None:
        sentence, tagset = shown.sentence, self._tagset
        labels, skipped = self._file.labels_of(sentence), self._skipped.get(sentence, set())
        leaves = action == "accept" or (action == "skip" and end - start == len(labels))
        if action == "accept":
            labels = self._labels_with_drawn(shown)
            labels = tagset.accepted(labels, self._guesses, _unanswered(labels, skipped))
        elif action != "skip":
            labels = (tagset.marked if action == "label" else tagset.denied)(
                labels, start, end, label
            )
        self._file.add(sentence, labels, Answer(shown.question, action, start, end, label))
        if action == "skip":
            self._skipped[sentence] = skipped | set(range(start, end))
        self._relabel(sentence)
        self._show(
            self._next() if leaves else replace(shown, drawn=_beside(shown.drawn, start, end))
        )

    def _undo(self) -> None:
        sentence, answer, _ = self._file.undo()
        skips = (a for each, a, _ in self._file.steps if a.action == "skip" and each == sentence)
        self._skipped[sentence] = set(chain(*(range(a.start, a.end) for a in skips)))
        self._n_drawn = 0  # Sentences that were passed over may be open again.
        self._relabel(sentence)
        if self._open and self._open.sentence == sentence:
            self._show(self._open)
        else:
            self._show(_Open(sentence, answer.question, self._learner.model))

    def _relabel(self, sentence: Sentence) -> None:
        before = self._labels.get(sentence) or [None] * len(sentence.words)
        self._labels[sentence] = self._tagset.closed(self._file.labels[sentence])
        if self._labels[sentence] != before:
            self._learner.catch_up(self.answers())

    def _show(self, shown: _Open | None) -> None:
        self._guesses: list[Span] = []
        if shown and shown.model:
            labels, skipped = self._labels_with_drawn(shown), self._skipped.get(shown.sentence)
            self._guesses = self._tagset.guesses(
                shown.model, shown.sentence, labels, skipped or set()
            )
        self._n_whole = sum(map(is_whole, self._labels.values()))
        # Random, so that an answer from before a restart cannot pass for one to this question.
        self._open, self._turn = shown, secrets.token_hex(8)

    def _next(self) -> _Open | None:
        model = self._learner.model
        if len(self._labels) % round(1 / RANDOM_SHARE):
            for sentence, position in self._learner.questions:
                if self._is_open(sentence):
                    return _Open(sentence, Question(position, False), model)
        while self._n_drawn < len(self._shuffled):
            if self._is_open(sentence := self._shuffled[self._n_drawn]):
                position = int(self._rng.integers(len(sentence.words)))
                return _Open(sentence, Question(position, True), model)
            self._n_drawn += 1
        return None

    def _is_open(self, sentence: Sentence) -> bool:
        labels, skipped = self._file.labels_of(sentence), self._skipped.get(sentence, ())
        return any(not isinstance(x, str) and i not in skipped for i, x in enumerate(labels))

    def _labels_with_drawn(self, shown: _Open) -> list[Label]:
        labels = self._file.labels_of(shown.sentence)
        for span in shown.drawn:
            labels = self._tagset.marked(labels, *span)
        return labels

    def _shown(self, shown: _Open) -> dict[str, Any]:
        """The text comes in pieces, so that the page never counts characters."""
        (text, words), labels = shown.sentence, self._labels_with_drawn(shown)
        offsets = locate(list(words), text) or []
        ends = [0, *(end for _, end in offsets)]
        return {
            "words": words,
            "gaps": [text[ends[i] : start] for i, (start, _) in enumerate(offsets)],
            "spans": [span for span in schemes.to_spans(labels) if span not in shown.drawn],
            "guesses": sorted([*self._guesses, *shown.drawn]),
            "outside": [i for i, label in enumerate(labels) if label == "O"],
            "skipped": sorted(_unanswered(labels, self._skipped.get(shown.sentence, set()))),
            "position": shown.question.position,
            "random": shown.question.random,
            "guessed": shown.model is not None,
            "drawn": len(shown.drawn),
        }


def _beside(spans: tuple[Span, ...], start: int, end: int) -> tuple[Span, ...]:
    return tuple(span for span in spans if not overlap(span, start, end))


def _unanswered(labels: list[Label], positions: set[int]) -> set[int]:
    return {i for i in positions if not isinstance(labels[i], str)}


def _types_in(file: AnswersFile, scheme: str) -> list[str]:
    tags = {
        tag
        for label in chain.from_iterable(file.labels.values())
        for tag in (label if isinstance(label, list) else [label])
        if tag is not None and tag != "O"
    }
    foreign = sorted(tag for tag in tags if tag not in tags_of(type_of(tag), scheme))
    if foreign:
        raise ValueError(
            f"{file.path} has the label {foreign[0]!r}, which is no {scheme} tag. Start from the "
            "same model as before, or give -o a new file"
        )
    return sorted(set(map(type_of, tags)))
