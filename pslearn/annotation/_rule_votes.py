"""The channel for the votes of rules."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from pslearn._common import warn
from pslearn._text import split_tag
from pslearn.annotation._beside_clean import beside_clean
from pslearn.annotation._channel import class_list
from pslearn.annotation._labels import LABEL, Key, show
from pslearn.annotation._lesson import Lesson, PartLabels, Trainer
from pslearn.annotation._missed import without_doubtful
from pslearn.annotation._span_vote import Span, joins, settle, span_starts
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels
from pslearn.annotation._votes import VoteMatrix, VotingChannel, are_span_tags, is_span_tag

# A row counts in full if its label leads by the vote of a rule that covers a twentieth of the rows,
# and for no less than a twentieth of that.
_FULL_LEAD, _LEAST_WEIGHT = float(np.log(20)), 0.05
# Held-back votes reward a model that copies the rules' keywords, so they cannot choose the penalty.
_ROW_PENALTY, _SPAN_PENALTY = 25.0, 1.0
_PRIOR_VOTES = 10  # a rule's agreement starts from so many votes that all agree


class Rules(VotingChannel):
    """Votes of rules that ran elsewhere. Each label is a dict from rule to class.

    A rule that abstains is left out of the dict. An empty dict says that every rule abstained, and
    None that the rules did not run. A class given bare, without a dict, is taken as true.

    On span tags, whole spans are voted on, and silence is weak evidence of ``"O"``: a silent token
    loses its label if a model of shape and context takes it for an entity. On other classes, a
    narrow rule outweighs a broad one, rows count by the lead of their label, and each class gets
    the same total weight. Rules that repeat one another count once. All of this is heuristic.

    Parameters
    ----------
    background : label, None or "auto", default "auto"
        The class that silence is evidence of. With None, a silent part has no label. "auto" is
        ``"O"`` for tags such as ``"B-PER"``, and otherwise None.

    Attributes
    ----------
    weights_ : dict
        For each rule, the weight of its vote for each class, as an array of shape (c,).
    classes_ : list of c labels

    See Also
    --------
    pslearn.rules : Rules that the tagger runs itself, and keeps for prediction.

    Examples
    --------
    >>> votes = [[{"list": "B-PER", "pair": "B-PER"}, {"pair": "I-PER"}, {}]]
    >>> Rules().merge(votes)[0]
    [['B-PER', 'I-PER', 'O']]
    """

    expects: ClassVar = "a dict from rules to classes"
    _voter: ClassVar = "rule"
    _reads_silence: ClassVar = True

    weights_: dict[Any, np.ndarray]

    def __init__(self, background: Any = "auto") -> None:
        self.background = background
        self.validate()

    def validate(self) -> None:
        if self.background is not None:
            class_list([self.background])

    def _own_classes(self) -> list[Any]:
        return [] if self.background in (None, "auto") else [self.background]

    def _classes_in(self, key: Key) -> Iterable[Any]:
        values = list(super()._classes_in(key))
        implied = self.background == "auto" and any(map(is_span_tag, values))
        return [*values, "O"] if implied else values

    def _background(self, unique: UniqueLabels) -> int:
        """Its class index, or -1."""
        if self.background != "auto":
            return unique.column.get(self.background, -1)
        letters = all(isinstance(value, str) and len(value) == 1 for value in unique.classes)
        return -1 if letters and not are_span_tags(unique.classes) else unique.column.get("O", -1)

    def _votes_on_spans(self, unique: UniqueLabels) -> bool:
        return self._background(unique) >= 0 and are_span_tags(unique.classes)

    def learn_from_counts(self, unique: UniqueLabels, counts: np.ndarray) -> None:
        ballots, background = VoteMatrix(unique), self._background(unique)
        usage, n_parts = ballots.usage(counts), counts[ballots.trusted < 0].sum()
        weights = np.ones(usage.shape) / _copies(ballots)[:, None]
        if not self._votes_on_spans(unique):
            weights *= np.log((n_parts + 1) / np.maximum(usage, 1))
            weights *= _agreement(ballots, counts, weights)[:, None]
        if background >= 0:  # a rule that says background nearly everywhere means to abstain
            weights[usage[:, background] > n_parts / 2, background] = 0
        self.weights_, self.classes_ = (
            dict(zip(ballots.voters, weights, strict=True)),
            unique.classes,
        )
        if len(unique.classes) == 1:
            warn(
                f"Every rule names the class {show(unique.classes[0])}, so nothing else can be "
                "predicted. If silence means another class, name it with Rules(background=...)."
            )

    def _weights(self, ballots: VoteMatrix) -> np.ndarray:
        """By rule and class. A rule that training lacked counts as the average one."""
        known = [*self.weights_.values()] or [np.ones(ballots.n_classes)]
        usual = np.full(ballots.n_classes, np.mean(np.max(known, axis=1)))
        weights = [self.weights_.get(name, usual) for name in ballots.voters]
        return np.reshape(weights, (len(weights), ballots.n_classes))

    def _tally(self, unique: UniqueLabels) -> np.ndarray:
        """The weighted votes of each statement. A true label is a vote that leads in full."""
        ballots = VoteMatrix(unique)
        tally = ballots.tally(self._weights(ballots))
        bare = np.flatnonzero(ballots.trusted >= 0)
        tally[bare, ballots.trusted[bare]] = _FULL_LEAD
        return tally

    def rows(self, unique: UniqueLabels) -> LabelRows:
        fitted = self._fitted(unique, np.ones(len(unique))) if self.has_unknowns() else self
        tally = fitted._tally(unique)
        best = np.isclose(tally, tally.max(axis=1, keepdims=True)) * 1.0
        silent = tally.sum(axis=1) == 0
        if (background := self._background(unique)) >= 0:
            best[silent] = np.arange(len(unique.classes)) == background
        virtual = best / best.sum(axis=1, keepdims=True)
        return LabelRows(virtual * ~(silent & (background < 0))[:, None], best)

    def _merged(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        ballots = VoteMatrix(unique)
        if self._votes_on_spans(unique):
            best = np.where(codes > 0, self._background(unique), -1)
            confidence = np.full(len(codes), 0.5)
            votes, spelling = self._spans(ballots, unique, codes, offsets)
            for span, share in settle(votes).items():
                best[span[0] : span[1]], confidence[span[0] : span[1]] = spelling[span], share
        else:
            tally = self._tally(unique)
            winner = np.where(tally.any(axis=1), tally.argmax(axis=1), self._background(unique))
            share = (tally.max(axis=1) + 0.5) / (tally.sum(axis=1) + 1)
            best, confidence = np.append(-1, winner)[codes], np.append(0, share)[codes]
        trusted = ballots.trusted_parts(codes)
        return np.where(trusted >= 0, trusted, best), np.where(trusted >= 0, 1.0, confidence)

    def _spans(
        self, ballots: VoteMatrix, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> tuple[dict[Span, float], dict[Span, np.ndarray]]:
        """The votes for each span, and its tags as the first rule to give it wrote them."""
        weights, joined = self._weights(ballots), joins(unique.classes)
        types = [split_tag(value)[1] or split_tag(value)[0] == "O" for value in unique.classes]
        voters, parts, tags = ballots.by_part(codes)
        heard = weights[voters, tags] > 0
        voters, parts, tags = voters[heard], parts[heard], tags[heard]
        votes: dict[Span, float] = {}
        spelling: dict[Span, np.ndarray] = {}
        for voter, (a, b) in enumerate(pairwise(np.searchsorted(voters, range(len(weights) + 1)))):
            starts = a + span_starts(parts[a:b], tags[a:b], offsets, joined)
            for i, j in pairwise([*starts.tolist(), b]):
                span = int(parts[i]), int(parts[j - 1]) + 1, types[tags[i]]
                votes[span] = votes.get(span, 0.0) + weights[voter, tags[i]]
                spelling.setdefault(span, tags[i:j])
        return votes, spelling

    def read_examples(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> PartLabels:
        if self._votes_on_spans(unique):
            return PartLabels.of_classes(
                self._merged(unique, codes, offsets)[0], len(unique.classes)
            )
        rows = self.rows(unique)
        return PartLabels(codes * np.append(False, rows.virtual.any(axis=1))[codes], rows)

    def learn_from_model(self, trainer: Trainer) -> Lesson:
        unique, codes, offsets = trainer.unique, trainer.codes, trainer.offsets
        if (background := self._background(unique)) >= 0:
            best = self._merged(unique, codes, offsets)[0]
            silent = np.append(False, ~self._tally(unique).any(axis=1))[codes]
            best = without_doubtful(trainer, self, best, background, silent)
            labels = PartLabels.of_classes(best, len(unique.classes))
            penalty = _SPAN_PENALTY if self._votes_on_spans(unique) else _ROW_PENALTY
            lesson = Lesson(self, labels, penalty=penalty)
        else:
            labels = self.read_examples(unique, codes, offsets)
            weights = (
                self._row_weights(unique, labels) if len(codes) == trainer.n_examples else None
            )
            lesson = Lesson(self, labels, weights, None if weights is None else _ROW_PENALTY)
        return beside_clean(trainer, lesson, unique.are(LABEL))

    def _row_weights(self, unique: UniqueLabels, labels: PartLabels) -> np.ndarray:
        """The classes' shares of the votes say how many rules each has, not how common it is."""
        ranked = np.sort(np.pad(self._tally(unique), [(0, 0), (1, 0)]), axis=1)
        weights = np.clip((ranked[:, -1] - ranked[:, -2]) / _FULL_LEAD, _LEAST_WEIGHT, 1)
        counts = np.bincount(labels.codes, minlength=len(unique) + 1)[1:]
        totals = (counts * weights) @ labels.rows.virtual + 1
        return np.append(0, weights * (labels.rows.virtual @ (1 / totals)))[labels.codes]


def _copies(ballots: VoteMatrix) -> np.ndarray:
    """For each rule, how many rules vote exactly as it does, itself included."""
    votes, c = ballots.votes.tocsc(), ballots.n_classes
    edges = [votes.indptr[a * c : (a + 1) * c + 1] for a in range(len(ballots.voters))]
    prints = [(np.diff(e).tobytes(), votes.indices[e[0] : e[-1]].tobytes()) for e in edges]
    seen = Counter(prints)
    return np.array([seen[key] for key in prints], dtype=np.float64)


def _agreement(ballots: VoteMatrix, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How far each rule that names several classes agrees with the others, from 0 (chance) to 1.

    A rule that names one class gets 1. Disagreement with it would only measure which class has the
    broader rules, and weights from that end in a single class.
    """
    c, votes, tally = ballots.n_classes, ballots.votes.tocoo(), ballots.tally(weights)
    voters, own = votes.col // c, weights.ravel()[votes.col]
    others = tally.sum(axis=1)[votes.row] - own
    checked = counts[votes.row] * (others > 1e-9)
    agreed = checked * (tally[votes.row, votes.col % c] - own) / np.maximum(others, 1e-9)
    totals = [np.bincount(voters, v, len(weights)) + _PRIOR_VOTES for v in (agreed, checked)]
    several = (ballots.usage(counts) > 0).sum(axis=1) > 1
    above_chance = np.maximum(totals[0] / totals[1] - 1 / c, 0.01)
    return np.where(several, above_chance / above_chance[several].max(initial=0.01), 1.0)
