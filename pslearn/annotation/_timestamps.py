"""One labelled frame in each segment of a recording."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pslearn._automata import FREE, ConstraintBuilder, Constraints
from pslearn._data import Packed
from pslearn.annotation._channel import Channel, check_probability
from pslearn.annotation._relabelling import Helper, Relabeller, Targets, Trainer
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels

# The likelihood alone may put a change wherever suits it, and so shrink a class to its stamps. So a
# frame pays up to this many nats for leaving the label that the alignment gave it. At 2, a class
# that lies between two others still vanished in one fit of four.
_LEAN = 6.0
_RULED_OUT = 1e-3  # a label's probability at a frame, over that of the likeliest
# Neighbouring frames share their noise, so this many count as one against the odds of a change.
_ALIKE_FRAMES = 3
_ROUNDS = 3  # of alignment; further ones move almost no change


class Timestamps(Channel):
    """A recording has at least one labelled frame, a stamp, in each of its segments.

    All other frames are None. The label then changes exactly once between two neighbouring stamps
    that differ, and never between two that agree. Training sums over all such labellings exactly.

    Where each change lies is first estimated by trial models. Training leans towards that
    estimate, and the ramp, hinge and additive losses take their cost from it. That part is a
    heuristic. The stamps are the only true labels, so they judge it, and ``score`` counts them.

    Parameters
    ----------
    missed : float in [0, 1), default 0
        The probability that a segment has no stamp. Above 0, more changes are allowed: a segment
        that begins with another label than the next stamp's counts as missed, at this probability.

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
    _reads_examples: ClassVar = True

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

    def relabellers(
        self, unique: UniqueLabels, counts: np.ndarray, true_counts: np.ndarray | None
    ) -> list[Relabeller]:
        return [_Aligned(self, unique), _StampsAlone(self, unique)]


@dataclass(frozen=True, eq=False)
class _StampsAlone(Relabeller):
    """Stamps lie too far apart to teach transitions: a chain may even learn to flicker."""

    per_part = True
    leaves_out: ClassVar[str] = "the frames between the stamps"

    @property
    def name(self) -> str:
        return "the stamps alone"


@dataclass(frozen=True, eq=False)
class _Aligned(Relabeller):
    """Places the changes between the stamps, by a model of single frames.

    The first such model knows only the stamps. One that began from guessed changes would learn any
    slow drift that explains them. Each further one learns from all frames, as the last placed them.
    """

    channel: Timestamps
    helper: Helper | None = None
    shares: np.ndarray | None = None  # of the classes, among the helper's labels

    @property
    def name(self) -> str:
        return "the frames between the stamps"

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        fitted = self
        # A model of the stamps alone would see missed segments everywhere, so they come in later.
        n_last = 2 if self.channel.missed else 1
        for channel in [Timestamps()] * (_ROUNDS - 1) + [self.channel] * n_last:
            targets = fitted.transform(batch) if fitted.helper else self.reference(batch)
            helper = trainer.fit(batch, targets, per_part=True)
            if trainer.expired:
                break
            counts = np.bincount(targets.codes, minlength=len(targets.rows.virtual) + 1)[1:]
            shares = counts @ targets.rows.virtual + 1
            fitted = replace(self, channel=channel, helper=helper, shares=shares)
        return replace(fitted, channel=self.channel)

    def transform(self, batch: Packed) -> Targets:
        stamps = np.append(-1, self.unique.mask().argmax(axis=1))[batch.codes]
        gaps = _Gaps.of(stamps, batch.offsets, len(self.unique.classes))
        missed = self.channel.missed
        if self.helper is None or self.shares is None:
            return gaps.targets(gaps.by_distance(), np.ones(gaps.n_classes), missed)
        # Each frame's probabilities hold the class shares, so a common class would gain on all. And
        # they know nothing of how seldom the label changes.
        rate = gaps.stamped.sum() / max(gaps.known.sum(), 1)
        given = gaps.targets(gaps.by_distance(), 1 / self.shares, missed, rate**_ALIKE_FRAMES)
        probabilities = self.helper.predict_proba(batch, given)
        evidence = np.exp(_LEAN * probabilities)
        if missed:  # any label may then lie anywhere, and summing over all of them is slow
            evidence *= probabilities > _RULED_OUT * probabilities.max(axis=1, keepdims=True)
        return gaps.targets(probabilities, evidence, missed)


def between_stamps(stamps: np.ndarray, offsets: np.ndarray, n_classes: int) -> Constraints:
    """One change between two stamps that differ. ``stamps`` has a class for each frame, or -1."""
    return _Gaps.of(stamps, offsets, n_classes).constraints(0.0)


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
    def of(cls, stamps: np.ndarray, offsets: np.ndarray, n_classes: int) -> _Gaps:
        """``stamps`` has a class for each frame, or -1."""
        frames, stamped, lengths = np.arange(len(stamps)), stamps >= 0, np.diff(offsets)
        last = np.maximum.accumulate(np.where(stamped, frames, -1))
        coming = np.minimum.accumulate(np.where(stamped, frames, len(stamps))[::-1])[::-1]
        has_last = last >= np.repeat(offsets[:-1], lengths)
        has_coming = coming < np.repeat(offsets[1:], lengths)
        last = np.where(has_last, last, np.where(has_coming, coming, frames))
        coming = np.where(has_coming, coming, last)
        classes = np.maximum(stamps, 0)
        progress = np.clip((frames - last) / np.maximum(coming - last, 1), 0, 1)
        known, opening = has_last | has_coming, frames == np.repeat(offsets[:-1], lengths)
        before, after = classes[last], classes[coming]
        return cls(n_classes, known, stamped, opening, before, after, progress)

    def by_distance(self) -> np.ndarray:
        """The frames' probabilities if every place of a change were as likely as another."""
        classes, share = np.eye(self.n_classes), self.progress[:, None]
        return (1 - share) * classes[self.before] + share * classes[self.after]

    def targets(
        self, probabilities: np.ndarray, evidence: np.ndarray, missed: float, rate: float = 1.0
    ) -> Targets:
        """Targets with these expected labels, and this evidence within what the stamps allow.

        ``rate`` is a further factor on every change.
        """
        classes = np.eye(self.n_classes, dtype=bool)
        allowed = (
            classes[self.before] | classes[self.after] | ((missed > 0) & ~self.stamped[:, None])
        )
        known = self.known
        rows = LabelRows(probabilities[known], (allowed * evidence)[known])
        codes = (np.cumsum(known) * known).astype(np.int32)
        return Targets(codes, rows, None, self.constraints(missed, rate))

    def constraints(self, missed: float, rate: float = 1.0) -> Constraints:
        """Only the next stamp's segment may begin at a frame, which leaves a gap one change.

        The state is the last label. Any other segment that begins has the probability `missed`,
        and every change has the `rate`.
        """
        k, builder = self.n_classes, ConstraintBuilder()
        # At a stamp, and wherever a segment may have been missed, any label may have come before.
        before = np.where(self.stamped | (missed > 0), k, self.before)
        keys = np.where(self.opening, k + 1, before) * k + self.after
        distinct, index = np.unique(keys[self.known], return_inverse=True)
        layers = []
        for last, coming in zip(*np.divmod(distinct, k), strict=True):
            sources = [0] if last > k else range(k) if last == k else [last, coming]
            labels = range(k) if missed else {coming, coming if last >= k else last}
            steps = {(a, b): b == coming or (a == b and last <= k) for a in sources for b in labels}
            steps = {step: free for step, free in steps.items() if free or missed}
            odds = [
                (1 if free else missed) * (rate if a != b and last <= k else 1)
                for (a, b), free in steps.items()
            ]
            layers.append(
                builder.layer([(a, b, b) for a, b in steps], np.log(odds), divisible=True)
            )
        switches = np.full(len(keys), FREE)
        switches[self.known] = np.array(layers, np.int32)[index]
        return builder.build(switches)
