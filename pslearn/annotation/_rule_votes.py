"""The channel for the votes of rules."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pslearn._common import warn
from pslearn._data import Packed
from pslearn.annotation._channel import class_list
from pslearn.annotation._labels import LABEL, NOT, SET, VOTES, Key, show
from pslearn.annotation._missed import Doubts, apart_from
from pslearn.annotation._relabelling import Helper, Relabeller, Targets, Trainer
from pslearn.annotation._span_vote import vote_on_tags
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels
from pslearn.annotation._votes import VoteMatrix, VotingChannel, are_span_tags, is_span_tag

# A row counts in full if its label leads by the vote of a rule that covers a twentieth of the rows,
# and for no less than a twentieth of that.
_FULL_LEAD, _LEAST_WEIGHT = float(np.log(20)), 0.05
_ROW_REGULARIZATION = 25.0  # with less, a model of rows learns little but the rules' keywords
_PRIOR_VOTES = 10  # a rule's agreement starts from so many votes that all agree


class Rules(VotingChannel):
    """Votes of rules that ran elsewhere. Each label is a dict from rule to class.

    A rule that abstains is left out of the dict. An empty dict says that every rule abstained, and
    None that the rules did not run. A label given bare, without a dict, is taken as true.

    On span tags, whole spans are voted on, and silence is weak evidence of ``"O"``: a silent token
    loses its label if a model of shape and context takes it for an entity. On other classes, a
    narrow rule outweighs a broad one, rows count by the lead of their label, and the classes are
    made as even as the votes allow. Rules that repeat one another count once. All of this is
    heuristic.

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

    kinds: ClassVar = (VOTES, LABEL, SET, NOT)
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
        matrix, background = VoteMatrix(unique), self._background(unique)
        usage, n_parts = matrix.usage(counts), counts[matrix.trusted < 0].sum()
        weights = np.ones(usage.shape) / _copies(matrix)[:, None]
        if not self._votes_on_spans(unique):
            weights *= np.log((n_parts + 1) / np.maximum(usage, 1))
            weights *= _agreement(matrix, counts, weights)[:, None]
        if background >= 0:  # a rule that says background nearly everywhere means to abstain
            weights[usage[:, background] > n_parts / 2, background] = 0
        self.weights_ = dict(zip(matrix.voters, weights, strict=True))
        self.classes_ = unique.classes
        if len(unique.classes) == 1:
            warn(
                f"Every rule names the class {show(unique.classes[0])}, so nothing else can be "
                "predicted. If silence means another class, name it with Rules(background=...)."
            )

    def _weights(self, matrix: VoteMatrix) -> np.ndarray:
        """By rule and class. A rule that training lacked counts as the average one."""
        known = [*self.weights_.values()] or [np.ones(matrix.n_classes)]
        usual = np.full(matrix.n_classes, np.mean(np.max(known, axis=1)))
        weights = [self.weights_.get(name, usual) for name in matrix.voters]
        return np.reshape(weights, (len(weights), matrix.n_classes))

    def _tally(self, unique: UniqueLabels) -> np.ndarray:
        """The weighted votes of each label. A true label is a vote that leads in full."""
        matrix = VoteMatrix(unique)
        tally = matrix.tally(self._weights(matrix))
        bare = np.flatnonzero(matrix.trusted >= 0)
        tally[bare, matrix.trusted[bare]] = _FULL_LEAD
        return tally * matrix.allowed

    def rows(self, unique: UniqueLabels) -> LabelRows:
        fitted = self._fitted(unique, np.ones(len(unique))) if self.has_unknowns() else self
        tally = fitted._tally(unique)
        best = np.isclose(tally, tally.max(axis=1, keepdims=True)) * 1.0
        silent = tally.sum(axis=1) == 0
        if (background := self._background(unique)) >= 0:
            best[silent] = np.arange(len(unique.classes)) == background
        allowed = VoteMatrix(unique).allowed
        best = np.where((best * allowed).any(axis=1, keepdims=True), best * allowed, allowed)
        virtual = best / best.sum(axis=1, keepdims=True)
        return LabelRows(
            virtual * ~(silent & allowed.all(axis=1) & (background < 0))[:, None], best
        )

    def _merged(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        matrix = VoteMatrix(unique)
        if self._votes_on_spans(unique):
            best = np.where(codes > 0, self._background(unique), -1)
            confidence = np.full(len(codes), 0.5)
            voters, parts, tags = matrix.by_part(codes)
            weights = self._weights(matrix)[voters, tags]
            counts = weights > 0
            parts, tags, shares = vote_on_tags(
                voters[counts],
                parts[counts],
                tags[counts],
                weights[counts],
                offsets,
                unique.classes,
            )
            best[parts], confidence[parts] = tags, shares
        else:
            tally = self._tally(unique)
            winner = np.where(tally.any(axis=1), tally.argmax(axis=1), self._background(unique))
            share = (tally.max(axis=1) + 0.5) / (tally.sum(axis=1) + 1)
            best, confidence = np.append(-1, winner)[codes], np.append(0, share)[codes]
        trusted = matrix.trusted_parts(codes)
        return np.where(trusted >= 0, trusted, best), np.where(trusted >= 0, 1.0, confidence)

    def read_examples(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> Targets:
        if self._votes_on_spans(unique):
            return Targets.from_classes(
                self._merged(unique, codes, offsets)[0], len(unique.classes)
            )
        rows = self.rows(unique)
        return Targets(codes * np.append(False, rows.virtual.any(axis=1))[codes], rows)

    def _relabeller(self, unique: UniqueLabels, counts: np.ndarray) -> Relabeller:
        if self._background(unique) >= 0:
            return _SilenceDoubted(self, unique)
        return _Reweighted(self, unique, counts)


@dataclass(frozen=True, eq=False)
class _Votes(Relabeller):
    channel: Rules

    @property
    def name(self) -> str:
        return "the rules' vote"

    @property
    def regularization(self) -> float:
        return 1.0 if self.channel._votes_on_spans(self.unique) else _ROW_REGULARIZATION

    def can_judge(self, batch: Packed) -> bool:
        return not batch.rows.n_sparse  # a model can copy a rule only from features that name it


@dataclass(frozen=True, eq=False)
class _SilenceDoubted(_Votes):
    """A silent part is background, unless it looks like an entity."""

    doubts: Doubts | None = None

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        background, vote = self.channel._background(self.unique), self._vote(batch)
        doubts = Doubts.learn(batch, trainer, vote, background, self._silent(batch))
        return replace(self, doubts=doubts)

    def continued(self, model: Helper) -> Self:
        return replace(self, doubts=Doubts((model,), self.channel._background(self.unique)))

    def transform(self, batch: Packed) -> Targets:
        vote = self._vote(batch)
        if self.doubts is None:
            return vote
        marked = (vote.codes > 0) & (vote.classes != self.doubts.background)
        # Where a rule fired, it knows the border better than a model does.
        doubted = apart_from(marked, self.doubts.of(batch, self._silent(batch)), batch.offsets)
        return vote._replace(codes=vote.codes * ~doubted)

    def _vote(self, batch: Packed) -> Targets:
        best = self.channel._merged(self.unique, batch.codes, batch.offsets)[0]
        return Targets.from_classes(best, len(self.unique.classes))

    def _silent(self, batch: Packed) -> np.ndarray:
        return np.append(False, ~self.channel._tally(self.unique).any(axis=1))[batch.codes]


@dataclass(frozen=True, eq=False)
class _Reweighted(_Votes):
    """A row counts by the lead of its label, and each class by the share that it may truly have."""

    counts: np.ndarray

    def transform(self, batch: Packed) -> Targets:
        targets = self.channel.read_examples(self.unique, batch.codes, batch.offsets)
        if len(batch) != len(batch.codes):
            return targets
        tally, virtual = self.channel._tally(self.unique), targets.rows.virtual
        ranked = np.sort(np.pad(tally, [(0, 0), (1, 0)]), axis=1)
        weights = np.clip((ranked[:, -1] - ranked[:, -2]) / _FULL_LEAD, _LEAST_WEIGHT, 1)
        totals = (self.counts * weights) @ virtual + 1
        weights *= virtual @ (self._class_sizes(virtual) / totals)
        weights *= (self.counts @ virtual).sum() / max(self.counts @ weights, 1e-9)
        return targets._replace(weights=np.append(0, weights)[targets.codes])

    def _class_sizes(self, virtual: np.ndarray) -> np.ndarray:
        """The most even class sizes that the votes allow.

        A class's share of the votes may only say how many rules it has. But the share means what
        it says where a rule chooses among classes, or the other classes' rules keep away from its
        rows. All other rows fill up the smallest classes.
        """
        matrix, counts = VoteMatrix(self.unique), self.counts
        voted, c = matrix.tally() > 0, matrix.n_classes
        rivals = voted.sum(axis=1, keepdims=True) > voted
        by_chance = (counts @ voted) * (counts @ rivals) / counts.sum()
        overlap = np.minimum((counts @ (voted & rivals) + 1) / (by_chance + 1), 1)
        chooses = (matrix.usage(counts) > 0).sum(axis=1, keepdims=True) > 1
        trust = np.where(matrix.tally(chooses) > 0, 1, (1 - overlap) ** 4)
        sure = counts @ (virtual * trust)
        levels = (self.counts.sum() - sure.sum() + np.cumsum(np.sort(sure))) / np.arange(1, c + 1)
        return np.maximum(sure, levels.min())


def _copies(matrix: VoteMatrix) -> np.ndarray:
    """For each rule, how many rules vote exactly as it does, itself included."""
    votes, c = matrix.votes.tocsc(), matrix.n_classes
    edges = [votes.indptr[a * c : (a + 1) * c + 1] for a in range(len(matrix.voters))]
    prints = [(np.diff(e).tobytes(), votes.indices[e[0] : e[-1]].tobytes()) for e in edges]
    seen = Counter(prints)
    return np.array([seen[key] for key in prints], dtype=np.float64)


def _agreement(matrix: VoteMatrix, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How far each rule that names several classes agrees with the others, from 0 (chance) to 1.

    A rule that names one class gets 1. Disagreement with it would only measure which class has the
    broader rules, and weights from that end in a single class.
    """
    c, votes, tally = matrix.n_classes, matrix.votes.tocoo(), matrix.tally(weights)
    voters, own = votes.col // c, weights.ravel()[votes.col]
    others = tally.sum(axis=1)[votes.row] - own
    checked = counts[votes.row] * (others > 1e-9)
    agreed = checked * (tally[votes.row, votes.col % c] - own) / np.maximum(others, 1e-9)
    totals = [np.bincount(voters, v, len(weights)) + _PRIOR_VOTES for v in (agreed, checked)]
    several = (matrix.usage(counts) > 0).sum(axis=1) > 1
    above_chance = np.maximum(totals[0] / totals[1] - 1 / c, 0.01)
    return np.where(several, above_chance / above_chance[several].max(initial=0.01), 1.0)
