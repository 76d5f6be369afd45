"""Several annotators, each with a mixing matrix that is learned (Dawid and Skene, 1979)."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pslearn._common import param, warn
from pslearn._data import Packed
from pslearn._text import split_tag
from pslearn.annotation import _span_crowd
from pslearn.annotation._channel import draw_rows
from pslearn.annotation._codebook import MAX_TABLE_ENTRIES
from pslearn.annotation._labels import VOTES, show
from pslearn.annotation._missed import FEWEST_EXAMPLES
from pslearn.annotation._relabelling import Helper, Relabeller, Targets, Trainer
from pslearn.annotation._span_crowd import SpanVotes
from pslearn.annotation._theory import stochastic
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels
from pslearn.annotation._votes import VoteMatrix, VotingChannel, are_span_tags

_MAX_ROUNDS = 50
_TELLING_VOTES = 30  # fewer say nothing about an annotator
_SELDOM = 0.1  # of the tokens that anyone marked; careless people still mark more than that


def _vote_shares(votes: VoteMatrix, weights: np.ndarray | float = 1.0) -> np.ndarray:
    bare = votes.trusted[:, None] == np.arange(votes.n_classes)
    return _normalised(votes.tally(weights) + bare)


def _likelihood(votes: VoteMatrix, matrices: np.ndarray) -> np.ndarray:
    """P(votes | class), scaled to a maximum of 1 in each row."""
    c = votes.n_classes
    with np.errstate(divide="ignore", invalid="ignore"):
        log = votes.votes @ np.log(matrices.reshape(-1, c))
        likelihood = np.nan_to_num(np.exp(log - log.max(axis=1, keepdims=True)))
    bare = votes.trusted >= 0
    likelihood[bare] = votes.trusted[bare, None] == np.arange(c)
    return likelihood


def _normalised(weights: np.ndarray, axis: int = 1) -> np.ndarray:
    return weights / weights.sum(axis=axis, keepdims=True)


class Crowd(VotingChannel):
    """Several annotators of unknown skill. Each label is a dict from annotator to class.

    An annotator who skipped a part is left out of its dict. A class given bare, without a dict,
    is taken as true. Each annotator's mixing matrix is learned by EM from the majority vote, on
    the assumption that annotators err independently given the class. An estimator then refines
    the matrices with a model's probabilities, which also compares annotators who never overlap.

    On sequences of span tags the errors of neighbouring tokens are not independent. There each
    annotator's matrix depends on the tag they gave before, and the merged labels follow the scheme.
    Rules and name lists are not annotators: use `Rules` for their votes.

    Parameters
    ----------
    matrices : dict, optional
        Known (c, c) matrices, ``[said, true]`` in sorted class order, for some or all annotators.
        `sample` needs them.
    smoothing : float
        Pseudo-counts per annotator and class, spread as the whole crowd's answers are. They keep
        the matrix of an annotator with few labels near the crowd's.
    rounds : int
        How often an estimator refines the matrices. Each round costs somewhat less than a fit.
        On span tags it makes one round at most.

    Attributes
    ----------
    matrices_ : dict
        Each annotator's (c, c) matrix: ``[z, y]`` is the probability of saying class z for class y.
    accuracy_ : dict
        Each annotator's probability of being right.
    classes_ : list of c labels
    prior_ : ndarray of shape (c,)

    Examples
    --------
    >>> votes = [{"a": "cat", "b": "cat", "c": "dog"}, {"a": "dog", "b": "dog"}, {"a": "cat"}]
    >>> labels, confidence = Crowd().merge(votes)
    >>> labels
    ['cat', 'dog', 'cat']
    """

    _voter: ClassVar = "annotator"
    expects: ClassVar = "a dict from annotators to classes"

    matrices_: dict[Any, np.ndarray]
    accuracy_: dict[Any, float]
    pooled_: np.ndarray  # the whole crowd's matrix, which stands in for a new annotator
    prior_: np.ndarray
    # Empty until whole examples were seen. None in a stored crowd that has no model of spans.
    span_matrices_: dict[Any, np.ndarray] | None
    span_steps_: np.ndarray | None
    _added: ClassVar = {"span_matrices_": None, "span_steps_": None}

    def __init__(
        self, matrices: Mapping[Any, Any] | None = None, *, smoothing: float = 1.0, rounds: int = 2
    ) -> None:
        self.matrices, self.smoothing, self.rounds = matrices, smoothing, rounds
        self.validate()

    def validate(self) -> None:
        if not isinstance(self.smoothing, int | float | np.number) or not (
            0 < self.smoothing < np.inf
        ):
            raise ValueError(f"smoothing must be a number above 0, not {show(self.smoothing)}.")
        if not isinstance(self.rounds, int | np.integer) or self.rounds < 0:
            raise ValueError(f"rounds must be a whole number from 0, not {show(self.rounds)}.")
        if not isinstance(self.matrices, Mapping | None):
            raise ValueError(f"matrices must be a dict by annotator, not {show(self.matrices)}.")
        self._given = {name: stochastic(m) for name, m in (self.matrices or {}).items()}

    def _complete(self) -> None:
        super()._complete()
        if matrices := getattr(self, "span_matrices_", None):
            _span_crowd.check_stored(matrices, self.span_steps_, len(self.classes_))

    def _check_shapes(self, matrices: Mapping[Any, np.ndarray], classes: list[Any]) -> None:
        for name, matrix in matrices.items():
            if np.shape(matrix) != (len(classes),) * 2:
                raise ValueError(
                    f"The matrix of annotator {show(name)} has shape {np.shape(matrix)}, but "
                    f"there are {len(classes)} classes: {show(classes)}."
                )

    def learn_from_counts(self, unique: UniqueLabels, counts: np.ndarray) -> None:
        votes, c = VoteMatrix(unique), len(unique.classes)
        if (n_entries := len(votes.voters) * c * c) > MAX_TABLE_ENTRIES:
            raise ValueError(
                f"A matrix for each of {len(votes.voters)} annotators and {c} classes would take "
                f"{n_entries / 2**27:.1f} GiB; the limit is 1 GiB. Give annotators with "
                "few labels one shared name, or turn the votes into soft labels."
            )
        if not self._given:
            for message in _like_rules(votes, unique.classes, counts):
                warn(message)
        self.span_matrices_, self.span_steps_ = {}, None
        self._maximise(votes, unique, counts[:, None] * _vote_shares(votes))
        self._run_em(votes, unique, counts, np.empty(0, np.intp), np.empty((0, c)))

    def _run_em(
        self,
        votes: VoteMatrix,
        unique: UniqueLabels,
        counts: np.ndarray,
        rows: np.ndarray,
        probabilities: np.ndarray,
    ) -> None:
        """EM for the matrices. Some parts, of the labels `rows`, have a model's `probabilities` in
        place of the class prior. They are among those that `counts` counts."""
        from scipy.sparse import csr_array

        parts = np.arange(len(rows))
        gather = csr_array((np.ones(len(rows)), (rows, parts)), shape=(len(unique), len(rows)))
        others, mass = counts - np.bincount(rows, minlength=len(unique)), None
        # The model says how a part differs from the others, and the votes how common a class is.
        ratios = probabilities / np.maximum(probabilities.sum(axis=0), 1e-12)
        for _ in range(_MAX_ROUNDS):
            posterior, likelihood = self._expect(votes, unique)[:2]
            previous, mass = mass, gather @ _normalised(likelihood[rows] * ratios * self.prior_)
            mass += others[:, None] * posterior
            self._maximise(votes, unique, mass)
            if previous is not None and np.abs(mass - previous).sum() <= 1e-4 * counts.sum():
                break

    def _errs_by_spans(self, unique: UniqueLabels, offsets: np.ndarray) -> bool:
        """Given matrices describe single tokens, so they rule the model of spans out."""
        size = _span_crowd.n_entries(len(self.matrices_), len(unique.classes))
        fits = not self._given and self.span_matrices_ is not None
        fits = fits and 0 < size <= _span_crowd.MAX_ENTRIES
        sequences = np.diff(offsets).max(initial=0) > 1
        return bool(
            fits and sequences and are_span_tags(unique.classes) and unique.are(VOTES).any()
        )

    def _with_examples(self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray) -> Self:
        if not self._errs_by_spans(unique, offsets):
            return self
        fitted = copy.copy(self)
        fitted.span_matrices_, fitted.span_steps_ = SpanVotes(unique, codes, offsets).learn()
        return fitted

    def _span_model(self, votes: SpanVotes) -> tuple[dict[Any, np.ndarray], np.ndarray]:
        if not self.span_matrices_ or self.span_steps_ is None:
            return votes.learn()
        return self.span_matrices_, self.span_steps_

    def read_examples(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> Targets | None:
        if not self._errs_by_spans(unique, offsets):
            return None
        votes = SpanVotes(unique, codes, offsets)
        return Targets.from_probabilities(votes.posterior(*self._span_model(votes)), codes > 0)

    def _merged(
        self, unique: UniqueLabels, codes: np.ndarray, offsets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if not self._errs_by_spans(unique, offsets):
            posterior = self.rows(unique).virtual
            best, confidence = posterior.argmax(axis=1), posterior.max(axis=1)
            return np.append(-1, best)[codes], np.append(0, confidence)[codes]
        votes = SpanVotes(unique, codes, offsets)
        model = self._span_model(votes)
        best = votes.best_path(*model)
        return np.where(codes > 0, best, -1), votes.posterior(*model)[np.arange(len(best)), best]

    def _relabeller(self, unique: UniqueLabels, counts: np.ndarray) -> Relabeller:
        return _Refined(self, unique, counts)

    def _maximise(self, votes: VoteMatrix, unique: UniqueLabels, mass: np.ndarray) -> None:
        c = len(unique.classes)
        self._check_shapes(self._given, unique.classes)
        confusions = (votes.votes.T @ mass).reshape(-1, c, c)
        # The pseudo-count leans to the diagonal, which settles which class is which.
        self.pooled_ = _normalised(confusions.sum(axis=0) + 0.7 * np.eye(c) + 0.3 / c, axis=0)
        learned = _normalised(confusions + self.smoothing * self.pooled_)
        self.matrices_ = {**dict(zip(votes.voters, learned, strict=True)), **self._given}
        self.prior_ = _normalised(mass.sum(axis=0) + 1 / c, axis=0)
        self.accuracy_ = {a: float(m.diagonal() @ self.prior_) for a, m in self.matrices_.items()}
        self.classes_ = unique.classes

    def _expect(self, votes: VoteMatrix, unique: UniqueLabels) -> LabelRows:
        matrices = {name: self.matrices_.get(name, self.pooled_) for name in votes.voters}
        self._check_shapes(matrices, unique.classes)
        likelihood = _likelihood(votes, np.array(list(matrices.values())))
        unique.refuse(~likelihood.any(axis=1), "cannot occur under the given matrices.")
        return LabelRows(_normalised(likelihood * self.prior_), likelihood)

    def rows(self, unique: UniqueLabels) -> LabelRows:
        fitted = self if hasattr(self, "matrices_") else self._fitted(unique, np.ones(len(unique)))
        return fitted._expect(VoteMatrix(unique), unique)

    def mixing(self, classes: list[Any]) -> tuple[list[Any], np.ndarray]:
        raise ValueError("Crowd has a matrix for each annotator: see matrices_ after fitting.")

    def draw(
        self, truth: np.ndarray, starts: np.ndarray, classes: list[Any], rng: np.random.Generator
    ) -> list[Any]:
        matrices = getattr(self, "matrices_", self._given)
        if not matrices:
            raise ValueError("To simulate a crowd, give its matrices: Crowd({name: matrix}).")
        self._check_shapes(matrices, classes)
        drawn = np.transpose([draw_rows(matrix, truth, rng) for matrix in matrices.values()])
        return [{a: classes[z] for a, z in zip(matrices, row, strict=True)} for row in drawn]


@dataclass(frozen=True, eq=False)
class _Refined(Relabeller):
    """Refines the annotators' matrices against a helper that has not seen the example.

    One that has seen it repeats its votes, and would only confirm the matrices.
    """

    channel: Crowd
    counts: np.ndarray
    helper: Helper | None = None  # on span tags, one more opinion on each part

    def fit(self, batch: Packed, trainer: Trainer) -> Self:
        crowd = self.channel._with_examples(self.unique, batch.codes, batch.offsets)
        fitted = replace(self, channel=crowd)
        useful = len(batch.labelled()) >= FEWEST_EXAMPLES and len(crowd.classes_) > 1
        by_spans = crowd._errs_by_spans(self.unique, batch.offsets)
        # On spans a second helper has learned the first one's errors, and confirms them.
        for k in range(useful * (min(crowd.rounds, 1) if by_spans else crowd.rounds)):
            # Beside annotators who guess, votes alone cannot show who is right, and their EM may
            # end anywhere. So the first helper learns from a plain count of them.
            as_voted = k == 0 and not by_spans and not crowd._given
            targets = self._shares(batch) if as_voted else fitted.targets(batch)
            helper = trainer.cross_fit(batch, targets)
            if trainer.expired:
                break
            fitted = (fitted._with_spans if by_spans else fitted._with_parts)(batch, helper)
        return fitted

    def transform(self, batch: Packed) -> Targets | None:
        if self.helper is None:
            return super().transform(batch)
        votes = SpanVotes(self.unique, batch.codes, batch.offsets)
        model = self.channel._span_model(votes)
        posterior = votes.posterior(*model, self.helper.predict_proba(batch))
        return Targets.from_probabilities(posterior, votes.labelled)

    def _shares(self, batch: Packed) -> Targets:
        """A vote counts by how seldom its annotator gives that class, so guesses favour none."""
        votes = VoteMatrix(self.unique)
        usage = votes.usage(self.counts) + 1
        shares = _vote_shares(votes, 1 / _normalised(usage))
        return Targets(batch.codes, LabelRows(shares, shares))

    def _with_spans(self, batch: Packed, helper: Helper) -> Self:
        crowd, votes = copy.copy(self.channel), SpanVotes(self.unique, batch.codes, batch.offsets)
        posterior = votes.posterior(*crowd._span_model(votes), helper.predict_proba(batch))
        crowd.span_matrices_, crowd.span_steps_ = votes.maximise(posterior)
        mass = np.zeros((len(self.unique) + 1, len(crowd.classes_)))
        np.add.at(mass, batch.codes, posterior)
        crowd._maximise(VoteMatrix(self.unique), self.unique, mass[1:])
        return replace(self, channel=crowd, helper=helper)

    def _with_parts(self, batch: Packed, helper: Helper) -> Self:
        crowd, known = copy.copy(self.channel), batch.codes > 0
        # Blurred at first, since EM takes very long to leave a matrix that has zeros.
        blurred = {name: 0.9 * m + 0.1 / len(m) for name, m in crowd.matrices_.items()}
        crowd.matrices_ = blurred | crowd._given
        probabilities = helper.predict_proba(batch)[known] + 1e-6  # no model overrules every vote
        votes, rows = VoteMatrix(self.unique), batch.codes[known] - 1
        crowd._run_em(votes, self.unique, self.counts, rows, probabilities)
        return replace(self, channel=crowd)


def _like_rules(votes: VoteMatrix, classes: list[Any], counts: np.ndarray) -> Iterator[str]:
    """Annotators use every class and see every entity. A rule names one class, or seldom fires."""
    types = [split_tag(value)[1] or value for value in classes]
    is_mark = np.array([value != "O" for value in classes])
    usage = votes.usage(counts)
    telling = usage.sum(axis=1) >= _TELLING_VOTES
    used = [{t for t, n in zip(types, row * is_mark, strict=True) if n} for row in usage]
    one_class = np.array([len(own) == 1 for own in used], dtype=bool) & telling
    one_class &= usage @ is_mark >= _TELLING_VOTES
    reason = None
    if "O" not in classes and any(split_tag(value)[1] for value in classes):
        reason = "none of them ever says 'O'"
    elif len(set().union(*used)) > 1 and 2 * one_class.sum() >= max(telling.sum(), 3):
        reason = f"{one_class.sum()} of them only ever name one class"
    elif "O" in classes and len(usage) > 1 and np.ptp(usage.sum(axis=1)) == 0:
        marks, anyone = usage @ is_mark, counts @ votes.tally()[:, is_mark].any(axis=1)
        seldom = (marks > 0) & (marks < _SELDOM * anyone)
        if anyone >= _TELLING_VOTES and 5 * seldom.sum() >= len(usage):
            reason = f"all label every token, and {seldom.sum()} of them seldom mark one"
    if reason:
        yield (
            f"These annotators look like rules: {reason}. Crowd() can do far worse than a plain "
            "vote on rules. If they are rules, use "
            + param("annotation", "rules", python="annotation=Rules()")
            + ", and leave out the votes that abstain."
        )
