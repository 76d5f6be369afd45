"""One labelled frame in each segment of a recording."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pslearn.annotation._channel import Channel, check_probability
from pslearn.annotation._lesson import Lesson, PartLabels, Trainer
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels

# The likelihood alone may put a change wherever suits it. With few stamps it then shrinks a class
# to its stamps. So a frame pays this many nats for leaving the label that a trial model gave it.
# A tenth stopped that on generated recordings; four tenths began to cost accuracy on real ones.
_LEAN = 0.1
_FIRM_LEAN = 3.0  # so much keeps a change within a frame or two of its estimated place
# Trials would be judged by labels that were estimated with the held-back recordings in view. Their
# choice did no better than the default penalty, on generated recordings and on real ones.
_PENALTY = 1.0
_FRAME_ROUNDS = 3  # further rounds moved almost no change
_LEVELS = 8  # a frame's chances are rounded to eighths, so that frames share rows


class Timestamps(Channel):
    """A recording has at least one labelled frame, a stamp, in each of its segments.

    All other frames are None. The label then changes exactly once between two neighbouring stamps
    that differ, and never between two that agree. Training sums over all such labellings exactly.

    Where each change lies is first estimated by trial models. Training leans a little towards that
    estimate, and the ramp, hinge and additive losses take their cost from it. That part is a
    heuristic. ``score`` counts a frame as right if it has the label of a neighbouring stamp.

    Parameters
    ----------
    missed : float in [0, 1), default 0
        The chance that a segment has no stamp. Above 0, more changes are allowed: a segment that
        begins with another label than the next stamp's counts as missed, and has this chance.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn import SequenceTagger
    >>> X = [np.array([[0.1], [0.0], [0.2], [0.9], [1.1], [1.0], [0.1], [0.0]])]
    >>> y = [["sit", None, None, None, "run", None, None, "sit"]]
    >>> SequenceTagger(annotation=Timestamps()).fit(X * 5, y * 5).predict(X)
    [['sit', 'sit', 'sit', 'run', 'run', 'run', 'sit', 'sit']]
    """

    expects = "one label at each stamp, and None elsewhere"

    def __init__(self, missed: float = 0.0) -> None:
        self.missed = missed
        self.validate()

    def validate(self) -> None:
        check_probability("missed", self.missed, one=False)

    def rows(self, unique: UniqueLabels) -> LabelRows:
        return unique.at_face_value()

    def draw(
        self, truth: np.ndarray, starts: np.ndarray, classes: list[Any], rng: np.random.Generator
    ) -> list[Any]:
        borders = np.append(np.flatnonzero(starts | (np.diff(truth, prepend=-1) != 0)), len(truth))
        places = rng.integers(borders[:-1], borders[1:])
        labels: list[Any] = [None] * len(truth)
        for place in places[rng.random(len(places)) >= self.missed]:
            labels[place] = classes[truth[place]]
        return labels

    def read_examples(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> PartLabels:
        gaps = _Gaps.of(unique, codes, offsets)
        even = np.full(len(codes), _LEVELS // 2)
        labels = gaps.labels(_Guess(gaps.before, gaps.after, even), self.missed, lean=0)
        either = np.ones(len(labels.rows.virtual), bool)
        return PartLabels(labels.codes, labels.rows._replace(candidates=either))

    def learn_from_model(self, trainer: Trainer) -> Lesson:
        gaps = _Gaps.of(trainer.unique, trainer.codes, trainer.offsets)
        # A model of single frames learns from all of them. A chain learns mostly near the changes,
        # so trained on misplaced ones it would only repeat them.
        guess = gaps.by_distance()
        for _ in range(_FRAME_ROUNDS):
            labels = _without_prior(gaps.labels(guess, self.missed, lean=0))
            probabilities = trainer.probabilities(
                Lesson(self, labels), given_labels=True, per_part=True
            )
            if trainer.expired:
                break
            guess = _Guess.of(probabilities)
        # From zero, a chain that may move the changes can settle on wrong ones. So it first learns
        # the guess as it stands, and every later model goes on from there.
        trainer.probabilities(Lesson(self, gaps.labels(guess, self.missed, _FIRM_LEAN)))
        probabilities = trainer.probabilities(self._leaning(gaps, guess), given_labels=True)
        return self._leaning(gaps, guess if trainer.expired else _Guess.of(probabilities))

    def _leaning(self, gaps: _Gaps, guess: _Guess) -> Lesson:
        labels = gaps.labels(guess, self.missed, _LEAN)
        return Lesson(self, labels, penalty=_PENALTY, resumes=True)


class _Guess(NamedTuple):
    """Each frame's two likeliest classes, and the chance of the second in `_LEVELS`-ths."""

    first: np.ndarray
    second: np.ndarray
    level: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray) -> _Guess:
        frames, first = np.arange(len(probabilities)), probabilities.argmax(axis=1)
        others = probabilities.copy()
        others[frames, first] = 0
        second = others.argmax(axis=1)
        share = others[frames, second] / (others[frames, second] + probabilities[frames, first])
        level = np.rint(_LEVELS * share).astype(np.intp)
        return cls(first, np.where(level > 0, second, first), level)


class _Gaps(NamedTuple):
    """Where each frame lies among the stamps of its recording."""

    n_classes: int
    known: np.ndarray  # whether the recording has a stamp at all
    stamped: np.ndarray
    opening: np.ndarray  # whether it is the first frame
    # The classes of the nearest stamps. Beyond the outermost stamp, both are that one's.
    before: np.ndarray
    after: np.ndarray
    progress: np.ndarray  # from 0 at the stamp before to 1 at the stamp after

    @classmethod
    def of(cls, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray) -> _Gaps:
        frames, stamped, lengths = np.arange(len(codes)), codes != 0, np.diff(offsets)
        last = np.maximum.accumulate(np.where(stamped, frames, -1))
        coming = np.minimum.accumulate(np.where(stamped, frames, len(codes))[::-1])[::-1]
        has_last = last >= np.repeat(offsets[:-1], lengths)
        has_coming = coming < np.repeat(offsets[1:], lengths)
        last = np.where(has_last, last, np.where(has_coming, coming, frames))
        coming = np.where(has_coming, coming, last)
        classes = np.append(0, unique.mask().argmax(axis=1))[codes]
        progress = np.clip((frames - last) / np.maximum(coming - last, 1), 0, 1)
        known, opening = has_last | has_coming, frames == np.repeat(offsets[:-1], lengths)
        before, after = classes[last], classes[coming]
        return cls(len(unique.classes), known, stamped, opening, before, after, progress)

    def by_distance(self) -> _Guess:
        """The chances if every place of a change were as likely as another."""
        return _Guess(self.before, self.after, np.rint(_LEVELS * self.progress).astype(np.intp))

    def labels(self, guess: _Guess, missed: float, lean: float) -> PartLabels:
        """A row for each distinct pair of stamps and guess."""
        columns = [self.stamped, self.opening, self.before, self.after, *guess]
        sizes = (2, 2, *[self.n_classes] * 4, _LEVELS + 1)
        keys = np.ravel_multi_index([column[self.known] for column in columns], sizes)
        distinct, index = np.unique(keys, return_inverse=True)
        codes = np.zeros(len(self.known), np.int32)
        codes[self.known] = index + 1

        stamped, opening, before, after, first, second, level = np.unravel_index(distinct, sizes)
        classes = np.eye(self.n_classes, dtype=bool)
        share = level[:, None] / _LEVELS
        probabilities = (1 - share) * classes[first] + share * classes[second]
        allowed = classes[before] | classes[after] | ((missed > 0) & (stamped[:, None] == 0))
        # Only the next stamp's segment may begin here, which leaves a gap one change at most.
        onsets = np.where(classes[after], 1.0, missed)
        # No change leads into the first segment, so its first frame bears that chance.
        likelihood = allowed * np.exp(lean * probabilities) * np.where(opening[:, None], onsets, 1)
        return PartLabels(codes, LabelRows(probabilities, likelihood, None, onsets))


def _without_prior(labels: PartLabels) -> PartLabels:
    """Evidence that takes the class shares out of a model of single frames.

    Its chances each hold the shares, so a common class would otherwise gain on every frame.
    """
    rows = labels.rows
    shares = np.bincount(labels.codes)[1:] @ rows.virtual + 1
    return PartLabels(labels.codes, rows._replace(likelihood=rows.likelihood / shares))
