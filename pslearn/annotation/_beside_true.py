"""Train on true labels beside weak ones, without letting the weak ones do harm.

There are three ways, and the true labels that a fold holds out judge them: the weak labels as a
model of the true ones corrects them, both kinds as equals, and the true ones alone.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pslearn._data import Packed, example_hashes, sums_of
from pslearn.annotation._labels import SILENCE
from pslearn.annotation._relabelling import Helper, IndicatorFeatures, Relabeller, Targets, Trainer
from pslearn.annotation._unique_labels import LabelRows, Selection

_LEAN = 3.0  # the log odds for a weak label, before the teacher has learned anything
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_FEWEST_CHECKED = 8  # true labels, copies aside, to judge by or to train a teacher on
_MOST_SOURCES = 128  # with more, the teacher sees only their merged label
# Parts with some weak class count as unchecked if they have this share of the true labels that the
# other parts' rate would give them, and that would be at least so many.
_UNCHECKED_SHARE, _FEWEST_EXPECTED = 0.33, 12


@dataclass(frozen=True, eq=False)
class Pooled(Relabeller):
    """A part has its true label if there is one, and else what `weak` makes of the others."""

    weak: Relabeller  # of the labels in `weak_labels`
    true_labels: Selection
    weak_labels: Selection
    # Of the examples, in which the weak labels that a model sees are taken for silence.
    hidden_share: float = 0.0

    @property
    def name(self) -> str:
        return "the true and the weak labels as equals"

    @property
    def regularization(self) -> float:
        return self.weak.regularization

    def prefit(self, batch: Packed, trainer: Trainer) -> Self:
        weak = self.weak.fit(self.weak_batch(batch), trainer)
        return replace(self, weak=weak, channel=weak.channel)

    def continued(self, model: Helper) -> Self:
        return replace(self, weak=self.weak.continued(model))

    def transform(self, batch: Packed) -> Targets:
        return self.overruled(batch, self.weak.targets(self.weak_batch(batch)))

    def reference(self, batch: Packed) -> Targets:
        """The true labels, and the weak ones wherever no true label could show a failure."""
        if not len(self.true_labels.unique):
            return self.weak_reading(batch)
        return self.overruled(batch, self._in_gaps(batch), narrow=False)

    def can_judge(self, batch: Packed) -> bool:
        if not len(self.true_labels.unique):
            return self.weak.can_judge(self.weak_batch(batch))
        return self._are_enough(batch) and not self._in_gaps(batch).codes.any()

    def _are_enough(self, batch: Packed) -> bool:
        # A set or a `Not` says too little: a model that finds nothing agrees with most of them.
        names_a_class = self.true_labels.unique.at_face_value().virtual.max(axis=1) > 0.5
        codes = self.true_codes(batch)
        # Of each example's copies, one that has a true label stands for all.
        order = np.concatenate([replace(batch, codes=codes).labelled(), batch.everything])
        distinct = order[np.unique(example_hashes(batch)[order], return_index=True)[1]]
        is_checked = np.append(False, names_a_class)[codes[batch.parts(distinct)]]
        n_labelled = np.count_nonzero(batch.codes_of(distinct))
        # Even a few are enough where they leave few weak labels to overturn.
        return bool(is_checked.sum() >= min(_FEWEST_CHECKED, n_labelled / 2))

    def _in_gaps(self, batch: Packed) -> Targets:
        checked = self.true_codes(batch) > 0
        # A checked example shows which of its parts were passed over. A single row cannot.
        among = _in_examples_with(batch, checked) if len(batch) < len(checked) else True
        weak = self.weak_reading(replace(batch, codes=batch.codes * among))
        # A true label that was given in place of the weak one stands for it.
        true = np.append(-1, self.true_labels.unique.at_face_value().virtual.argmax(axis=1))
        classes = np.where(weak.codes > 0, weak.classes, true[self.true_codes(batch)])
        return Targets(weak.codes * _unchecked(checked, classes, weak.codes == 0), weak.rows)

    @property
    def is_true(self) -> np.ndarray:
        return self.true_labels.codes > 0

    def true_codes(self, batch: Packed) -> np.ndarray:
        return self.true_labels.codes[batch.codes]

    def weak_batch(self, batch: Packed, hide: bool = False) -> Packed:
        codes = self.weak_labels.codes[batch.codes]
        if hide and self.hidden_share:
            draws = (batch.everything + 1) * _GOLDEN_RATIO % 1  # evenly spread, in no cycle
            hidden = np.repeat(draws < self.hidden_share, batch.lengths) & (codes > 0)
            codes[hidden] = 1 + self.weak.unique.keys.index(SILENCE)
        return replace(batch, codes=codes)

    def weak_reading(self, batch: Packed, hide: bool = False) -> Targets:
        return self.weak.reference(self.weak_batch(batch, hide))

    def overruled(self, batch: Packed, weak: Targets, narrow: bool = True) -> Targets:
        """`weak` with the true labels in its place. With `narrow`, a weak label that a true set
        of classes allows stays, since it says more."""
        codes = self.true_codes(batch)
        if not codes.any():
            return weak
        rows = self.true_labels.unique.at_face_value()
        if narrow and rows.candidates is not None and rows.candidates.any():
            classes = weak.classes
            allows = rows.candidates[:, None] & (rows.likelihood > 0)
            codes = codes * ~(allows[codes - 1, classes] & (classes >= 0))
        weights = weak.weights
        if weights is not None:
            weights = weights.copy()
            weights[replace(batch, codes=codes).labelled()] = 1
        merged = np.where(codes > 0, codes + len(weak.rows.virtual), weak.codes).astype(np.int32)
        return Targets(merged, _stacked(weak.rows, rows), weights)

    def votes_of(self, names: list[Any]) -> np.ndarray:
        """(weak codes, sources): the class that each of these sources gave, or -1."""
        unique = self.weak.unique
        sources, table = unique.by_source(), np.full((len(unique) + 1, len(names)), -1, np.int32)
        for j, name in enumerate(names):
            if votes := sources.get(name):
                classes = np.array([unique.column.get(key[1], -1) for key in votes.unique.keys])
                table[votes.rows + 1, j] = classes[votes.which]
        return table


@dataclass(frozen=True, eq=False)
class TrueAlone(Pooled):
    leaves_out: ClassVar[str] = "the weak labels"

    @property
    def name(self) -> str:
        return "the true labels alone"

    @property
    def regularization(self) -> float:
        return 1.0

    def prefit(self, batch: Packed, trainer: Trainer) -> Self:
        return self

    def transform(self, batch: Packed) -> Targets:
        return self.reference(batch)


@dataclass(frozen=True, eq=False)
class Corrected(Pooled):
    """A teacher learns from the true labels where the weak ones err, and relabels the rest.

    It sees X, each source's label, and the label that a model of the weak labels gives. That one
    also stands in where a part has no weak label.
    """

    student: Helper | None = None
    teacher: Helper | None = None

    @property
    def name(self) -> str:
        return "the weak labels as the true ones correct them"

    @property
    def regularization(self) -> float:
        return 1.0

    def prefit(self, batch: Packed, trainer: Trainer) -> Self:
        weak = self.weak_reading(batch)
        has_work = weak.codes[self.true_codes(batch) == 0].any()
        if not (trainer.takes_features and has_work and self._are_enough(batch)):
            return self
        student = trainer.cross_fit(batch, weak, regularization=self.weak.regularization)
        return replace(self, student=student)

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        if self.student is None:
            return self
        reference = self.reference(batch)
        batch = replace(batch, codes=batch.codes * _in_examples_with(batch, reference.codes > 0))
        features, log_prior = self._inputs(batch, hide=True)
        teacher = trainer.fit(
            batch,
            reference,
            features=features,
            log_prior=log_prior,
        )
        return self if trainer.expired else replace(self, teacher=teacher)

    def transform(self, batch: Packed) -> Targets:
        if self.teacher is None:
            return super().transform(batch)
        features, log_prior = self._inputs(batch, hide=False)
        truth = self.true_labels.unique.at_face_value().likelihood
        truth = np.vstack([np.ones(truth.shape[1]), truth])[self.true_codes(batch)]
        given = Targets.from_probabilities(np.exp(log_prior) * truth, batch.codes > 0)
        found = self.teacher.predict_proba(batch, given, features).astype(np.float32)
        return self.overruled(
            batch, Targets.from_probabilities(found, self.weak_batch(batch).codes > 0)
        )

    def _inputs(self, batch: Packed, hide: bool) -> tuple[IndicatorFeatures, np.ndarray]:
        """The teacher's features, and its log prior."""
        assert self.student is not None
        n_classes, names = len(self.unique.classes), list(self.weak.unique.by_source())
        guessed = self.student.predict_proba(batch).argmax(axis=1)
        merged = self.weak_reading(batch, hide).classes
        merged = np.where(merged < 0, guessed, merged)
        votes = self.votes_of(names if 1 < len(names) <= _MOST_SOURCES else [])
        votes = votes[self.weak_batch(batch, hide).codes]
        features = vote_features(votes, [merged, guessed], batch.offsets, n_classes)
        return features, _LEAN * np.eye(n_classes, dtype=np.float32)[merged]


def beside_true(pooled: Pooled, counts: np.ndarray) -> list[Relabeller]:
    """The ways to read labels of which some may be true, given how often each occurs."""
    if not counts[pooled.true_labels.codes[1:] > 0].any():
        return [pooled]
    alike = vars(pooled)
    if not counts[pooled.weak_labels.codes[1:] > 0].any():
        return [TrueAlone(**alike)]
    # Only where the two overlap does the teacher see how the weak labels themselves err.
    is_true, is_weak = pooled.true_labels.codes[1:] > 0, pooled.weak_labels.codes[1:] > 0
    overlap = 2 * counts[is_true & is_weak].sum() >= counts[is_true].sum()
    return [
        *([Corrected(**alike), pooled] if overlap else [pooled, Corrected(**alike)]),
        TrueAlone(**alike),
    ]


def vote_features(
    votes: np.ndarray, summaries: list[np.ndarray], offsets: np.ndarray, n_classes: int
) -> IndicatorFeatures:
    """A feature for each source's class at a part; and for each of `summaries`, which have a class
    for every part, one for the part before, the part itself and the part after."""
    columns = list(votes.T)
    first, last = np.zeros((2, len(votes) + 1), bool)
    first[offsets], last[offsets - 1] = True, True
    for classes in summaries:
        before = np.where(first[:-1], -1, np.roll(classes, 1))
        columns += [before, classes, np.where(last[:-1], -1, np.roll(classes, -1))]
    ids = np.column_stack(columns).astype(np.int32)
    ids = np.where(ids < 0, ids, ids + n_classes * np.arange(len(columns), dtype=np.int32))
    return IndicatorFeatures(ids, n_classes * len(columns))


def _unchecked(checked: np.ndarray, classes: np.ndarray, replaced: np.ndarray) -> np.ndarray:
    """The parts whose weak class must stand, since true labels were seldom placed on that class.

    If only a rule's hits were checked, nothing else says that its silence is mostly right.
    """
    stands = np.zeros(len(classes), bool)
    among = classes >= 0
    sizes = np.bincount(classes[among])
    hits = np.bincount(classes[among], checked[among], len(sizes))
    expected = sizes * (hits.sum() - hits) / np.maximum(sizes.sum() - sizes, 1)
    seldom = (hits < _UNCHECKED_SHARE * expected) & (expected >= _FEWEST_EXPECTED)
    # A true label that has `replaced` a weak one counts under its true class, so a class that the
    # weak labels miss has a rate near 1. Such labels are therefore held to the rate of all parts.
    in_place = np.bincount(classes[among], replaced[among], len(sizes))
    seldom &= in_place * sizes.sum() < _UNCHECKED_SHARE * sizes * hits.sum()
    for k in np.flatnonzero(seldom):
        open_parts = np.flatnonzero(among & (classes == k) & ~checked)
        n = min(int(expected[k] - hits[k]), len(open_parts))
        stands[open_parts[np.arange(n) * len(open_parts) // n]] = True
    return stands


def _in_examples_with(batch: Packed, marked: np.ndarray) -> np.ndarray:
    """For each part, whether its example has a marked one."""
    return np.repeat(sums_of(marked, batch.offsets) > 0, batch.lengths)


def _stacked(*tables: LabelRows) -> LabelRows:
    candidates = [
        np.zeros(len(t.virtual), bool) if t.candidates is None else t.candidates for t in tables
    ]
    virtual = np.vstack([t.virtual for t in tables])
    likelihood = np.vstack([t.likelihood for t in tables])
    return LabelRows(virtual, likelihood, np.concatenate(candidates))
