"""Several annotators, each with a mixing matrix that is learned (Dawid and Skene, 1979)."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from pslearn._common import warn
from pslearn.annotation import _span_crowd
from pslearn.annotation._beside_clean import beside_clean
from pslearn.annotation._channel import draw_rows
from pslearn.annotation._codebook import MAX_TABLE_ENTRIES
from pslearn.annotation._labels import LABEL, VOTES, show
from pslearn.annotation._lesson import Lesson, PartLabels, Trainer
from pslearn.annotation._likely_mistakes import like_rules
from pslearn.annotation._missed import FEWEST_EXAMPLES
from pslearn.annotation._span_crowd import SpanVotes
from pslearn.annotation._theory import stochastic
from pslearn.annotation._unique_labels import LabelRows, UniqueLabels
from pslearn.annotation._votes import VoteMatrix, VotingChannel, are_span_tags

_MAX_ROUNDS = 50


def _likelihood(ballots: VoteMatrix, matrices: np.ndarray) -> np.ndarray:
    """P(votes | class), scaled to a maximum of 1 in each row."""
    c = ballots.n_classes
    with np.errstate(divide="ignore", invalid="ignore"):
        log = ballots.votes @ np.log(matrices.reshape(-1, c))
        likelihood = np.nan_to_num(np.exp(log - log.max(axis=1, keepdims=True)))
    bare = ballots.trusted >= 0
    likelihood[bare] = ballots.trusted[bare, None] == np.arange(c)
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
        Each annotator's (c, c) matrix: ``[z, y]`` is the chance of saying class z for class y.
    accuracy_ : dict
        Each annotator's chance of being right.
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
        ballots, c = VoteMatrix(unique), len(unique.classes)
        if (n_entries := len(ballots.voters) * c * c) > MAX_TABLE_ENTRIES:
            raise ValueError(
                f"A matrix for each of {len(ballots.voters)} annotators and {c} classes would take "
                f"{n_entries / 2**27:.1f} GiB; the limit is 1 GiB. Give annotators with "
                "few labels one shared name, or turn the votes into soft labels."
            )
        if not self._given:
            for message in like_rules(ballots, unique.classes, counts):
                warn(message)
        self.span_matrices_, self.span_steps_ = {}, None
        bare = ballots.trusted[:, None] == np.arange(len(unique.classes))
        posterior = _normalised(ballots.tally() + bare)
        for _ in range(_MAX_ROUNDS):
            self._maximise(ballots, unique, counts[:, None] * posterior)
            previous, posterior = posterior, self._expect(ballots, unique).virtual
            if counts @ np.abs(posterior - previous).sum(axis=1) <= 1e-4 * counts.sum():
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
    ) -> PartLabels | None:
        if not self._errs_by_spans(unique, offsets):
            return None
        votes = SpanVotes(unique, codes, offsets)
        return PartLabels.of_chances(votes.posterior(*self._span_model(votes)), codes > 0)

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

    def learn_from_model(self, trainer: Trainer) -> Lesson:
        useful = trainer.n_examples >= FEWEST_EXAMPLES and len(self.classes_) > 1
        rounds = self.rounds if useful else 0
        if trainer.has_parts and self._errs_by_spans(trainer.unique, trainer.offsets):
            lesson = self._lesson_on_spans(trainer, with_model=rounds > 0)
        else:
            lesson = Lesson(self._refined(trainer, rounds))
        return beside_clean(trainer, lesson, trainer.unique.are(LABEL))

    def _lesson_on_spans(self, trainer: Trainer, with_model: bool) -> Lesson:
        """One round only: a second model has learned the first one's errors, and confirms them."""
        crowd, votes = copy.copy(self), SpanVotes(trainer.unique, trainer.codes, trainer.offsets)
        model = votes.learn()
        labels = PartLabels.of_chances(votes.posterior(*model), votes.labelled)
        if with_model:
            probabilities = trainer.cross_fit(Lesson(self, labels))
            if not trainer.expired:
                posterior = votes.posterior(*model, probabilities)
                labels = PartLabels.of_chances(posterior, votes.labelled)
                model = votes.maximise(posterior)
                mass = np.zeros((len(trainer.unique) + 1, len(self.classes_)))
                np.add.at(mass, trainer.codes, posterior)
                crowd._maximise(VoteMatrix(trainer.unique), trainer.unique, mass[1:])
        crowd.span_matrices_, crowd.span_steps_ = model
        return Lesson(crowd, labels)

    def _refined(self, trainer: Trainer, rounds: int) -> Self:
        crowd = self
        for _ in range(rounds):
            sample = trainer.sample()
            # A model that has seen a part repeats its votes, and would only confirm the matrices.
            probabilities, known = sample.cross_fit(Lesson(crowd)), sample.codes > 0
            if trainer.expired:
                break
            rows = sample.codes[known] - 1
            crowd = crowd._with_model(trainer.unique, trainer.counts, rows, probabilities[known])
        return crowd

    def _with_model(
        self, unique: UniqueLabels, counts: np.ndarray, rows: np.ndarray, probabilities: np.ndarray
    ) -> Self:
        """A copy after EM in which some parts have a model's `chances` as their class prior.

        `rows` holds the statement of each such part. They are among those that `counts` counts.
        """
        from scipy.sparse import csr_array

        fitted, ballots = copy.copy(self), VoteMatrix(unique)
        parts = np.arange(len(rows))
        gather = csr_array((np.ones(len(rows)), (rows, parts)), shape=(len(unique), len(rows)))
        others = counts - np.bincount(rows, minlength=len(unique))
        probabilities = probabilities + 1e-6  # no model may overrule every vote
        # Blurred at first, since EM takes very long to leave a matrix that has zeros.
        blurred = {name: 0.9 * m + 0.1 / len(m) for name, m in self.matrices_.items()}
        fitted.matrices_, mass = {**blurred, **self._given}, None
        for _ in range(_MAX_ROUNDS):
            posterior, likelihood = fitted._expect(ballots, unique)[:2]
            previous, mass = mass, gather @ _normalised(likelihood[rows] * probabilities)
            mass += others[:, None] * posterior
            fitted._maximise(ballots, unique, mass)
            if previous is not None and np.abs(mass - previous).sum() <= 1e-4 * counts.sum():
                break
        return fitted

    def _maximise(self, ballots: VoteMatrix, unique: UniqueLabels, mass: np.ndarray) -> None:
        c = len(unique.classes)
        self._check_shapes(self._given, unique.classes)
        confusions = (ballots.votes.T @ mass).reshape(-1, c, c)
        # The pseudo-count leans to the diagonal, which settles which class is which.
        self.pooled_ = _normalised(confusions.sum(axis=0) + 0.7 * np.eye(c) + 0.3 / c, axis=0)
        learned = _normalised(confusions + self.smoothing * self.pooled_)
        self.matrices_ = {**dict(zip(ballots.voters, learned, strict=True)), **self._given}
        self.prior_ = _normalised(mass.sum(axis=0) + 1 / c, axis=0)
        self.accuracy_ = {a: float(m.diagonal() @ self.prior_) for a, m in self.matrices_.items()}
        self.classes_ = unique.classes

    def _expect(self, ballots: VoteMatrix, unique: UniqueLabels) -> LabelRows:
        matrices = {name: self.matrices_.get(name, self.pooled_) for name in ballots.voters}
        self._check_shapes(matrices, unique.classes)
        likelihood = _likelihood(ballots, np.array(list(matrices.values())))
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
