"""The model behind the page, refitted on a thread of its own so that no answer waits for it."""

import threading
from typing import Any

import numpy as np

from pslearn._labelling.answers import Sentence
from pslearn._labelling.questions import ranked
from pslearn._labelling.refitting import Answers, Refitter
from pslearn._labelling.score import SpanScore, held_out_score
from pslearn.encoders import Transformer
from pslearn.estimators import SequenceTagger

# A refit looks for questions in this many tokens. A transformer reads only hundreds in a second.
_SEARCHED_TOKENS, _SEARCHED_BY_TRANSFORMER = 50_000, 3000
_RENEWED = 10  # One in this many of those is new each time, and an encoder's cache has the rest.


class Learner:
    """Holds the newest model, its score, and the sentences that it would ask for."""

    def __init__(self, pool: list[Sentence], refitter: Refitter, path: str, seed: int) -> None:
        self.scheme = refitter.scheme
        self.model = refitter.start
        self.questions: list[tuple[Sentence, int]] = []
        self.score: SpanScore | None = None
        self.error: str | None = None
        self.is_saved = False
        self._refitter, self._path = refitter, path
        self._queue = [pool[i] for i in np.random.default_rng(seed).permutation(len(pool))]
        self._changed = threading.Condition()
        self._waiting: Answers | None = None
        self._scored: Answers | None = None
        self._is_busy = self._is_ending = False

    def catch_up(self, answers: Answers) -> None:
        """Refit on these as soon as the refit that is running has ended."""
        with self._changed:
            self._waiting = answers
            if not self._is_busy:
                self._is_busy = True
                threading.Thread(target=self._work, daemon=True).start()

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_busy)

    def finish(self) -> None:
        """Wait for the model of all the answers to be saved, and for nothing else."""
        self._is_ending = True
        self.wait()

    def status(self) -> dict[str, Any]:
        return {
            "busy": self._is_busy,
            "saved": self._path if self.is_saved else None,
            "error": self.error,
        }

    def refit(self, answers: Answers) -> None:
        self.is_saved = False
        self.model = model = self._refitter.fit(answers.labels, answers.were_asked)
        if model is None or len(model.classes_) < 2 or self._is_ending:
            self.questions = []
        else:
            self.questions = ranked(model, self._searched(model, answers))
        if model is not None:
            model.save(self._path)
            self.is_saved = True

    def rescore(self, answers: Answers) -> None:
        self.score = held_out_score(self._refitter.fit, answers.labels, answers.sample)
        self._scored = answers

    def _work(self) -> None:
        while True:
            with self._changed:
                answers, self._waiting = self._waiting, None
                if answers is None:
                    self._is_busy = False
                    self._changed.notify_all()
                    return
            try:
                self.refit(answers)
                if not self._is_ending and self._is_score_due(answers):
                    self.rescore(answers)
                self.error = None
            except Exception as error:  # Whatever it is, the answers must go on being taken.
                self.error = str(error) or type(error).__name__

    def _is_score_due(self, answers: Answers) -> bool:
        """A score takes two more fits, so it waits for the next sentence of its sample."""
        old = self._scored
        return old is None or [old.labels[each] for each in old.sample] != [
            answers.labels[each] for each in answers.sample
        ]

    def _searched(self, model: SequenceTagger, answers: Answers) -> list[Sentence]:
        is_slow = isinstance(model.encoder, Transformer)
        room, found = _SEARCHED_BY_TRANSFORMER if is_slow else _SEARCHED_TOKENS, []
        for sentence in self._queue:
            if sentence not in answers.labels and (room := room - len(sentence.words)) > 0:
                found.append(sentence)
            if room <= 0:
                break
        passed = 1 + len(found) // _RENEWED
        self._queue = self._queue[passed:] + self._queue[:passed]
        return found
