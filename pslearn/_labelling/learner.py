"""The model behind the page, refitted on a thread of its own so that no answer waits for it."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from pslearn._labelling.answers import Label, Sentence
from pslearn._labelling.teaching import Teacher, as_y
from pslearn._text import schemes
from pslearn.active import RANDOM_SHARE, suggest

# More questions than anyone answers during one refit.
_QUEUE = 50
# A refit looks for doubts in a fresh sample of about this many tokens, so that it stays quick.
_SEARCHED_TOKENS = 300_000


class Learner:
    """Holds the newest model, and the tokens that it would ask for."""

    def __init__(self, pool: list[Sentence], teacher: Teacher, path: str, seed: int) -> None:
        self.scheme = teacher.scheme
        self.suggestions: list[tuple[int, int]] = []
        self.error: str | None = None
        self.is_saved = False
        self._pool, self._teacher, self._path = pool, teacher, path
        self._model = teacher.start
        self._rng = np.random.default_rng(seed)
        self._n_tokens = sum(len(sentence.words) for sentence in pool)
        self._changed = threading.Condition()
        self._waiting: dict[Sentence, list[Label]] | None = None
        self._is_busy = False

    def catch_up(self, labels: Mapping[Sentence, list[Label]]) -> None:
        """Refit on these labels as soon as the refit that is running has ended."""
        with self._changed:
            self._waiting = dict(labels)
            if not self._is_busy:
                self._is_busy = True
                threading.Thread(target=self._work, daemon=True).start()

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_busy)

    def spans(self, sentence: Sentence) -> list[schemes.Span] | None:
        if (model := self._model) is None:
            return None
        return schemes.to_spans(model.predict([list(sentence.words)])[0])

    def status(self) -> dict[str, Any]:
        return {
            "busy": self._is_busy,
            "saved": self._path if self.is_saved else None,
            "error": self.error,
        }

    def _work(self) -> None:
        while True:
            with self._changed:
                labels, self._waiting = self._waiting, None
                if labels is None:
                    self._is_busy = False
                    self._changed.notify_all()
                    return
            try:
                self._refit(labels)
                self.error = None
            except Exception as error:  # Whatever it is, the answers must go on being taken.
                self.error = str(error) or type(error).__name__

    def _refit(self, labels: dict[Sentence, list[Label]]) -> None:
        self.is_saved = False
        model = self._teacher.fit(labels)
        chance = _SEARCHED_TOKENS / self._n_tokens
        searched = np.flatnonzero(self._rng.random(len(self._pool)) < chance).tolist()
        sentences = [self._pool[i] for i in searched]
        X = [list(sentence.words) for sentence in sentences]
        y = [as_y(labels.get(sentence), sentence) for sentence in sentences]
        found: Any = suggest(model, X, y, _QUEUE, self._rng)
        # The session draws its own random share.
        found = found[: _QUEUE - round(_QUEUE * RANDOM_SHARE)]
        self._model = model
        self.suggestions = [(searched[example], position) for example, position in found]
        if model is not None:
            model.save(self._path)
            self.is_saved = True
