"""Several annotators, each with a mixing matrix that is learned (Dawid and Skene, 1979)."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from pslearn.annotation._channel import Channel, draw_rows
from pslearn.annotation._codebook import MAX_TABLE_ENTRIES, Codebook
from pslearn.annotation._labels import LABEL, VOTES, Key, LabelError, in_order, show, unparse
from pslearn.annotation._layout import is_container
from pslearn.annotation._lesson import Lesson, Trainer
from pslearn.annotation._statements import LabelRows, Statements
from pslearn.annotation._theory import stochastic

_MAX_ROUNDS = 50
_FEWEST_EXAMPLES = 20  # half of fewer give a model that knows less than the votes


class _Ballots:
    """Who said what in each statement, as a sparse (statements, annotators x classes) matrix."""

    def __init__(self, said: Statements) -> None:
        from scipy.sparse import csr_array

        n, c = len(said), len(said.classes)
        sources = said.by_source()
        self.trusted = np.full(n, -1)  # the class of a label that was given bare
        if (bare := sources.pop(None, None)) is not None:
            self.trusted[bare.rows] = bare.said.mask().argmax(axis=1)[bare.which]
        self.annotators = in_order(sources)
        if len(sources) * c * c > MAX_TABLE_ENTRIES:
            raise ValueError(
                f"A matrix for each of {len(sources)} annotators and {c} classes would take "
                f"{len(sources) * c * c / 2**27:.1f} GiB; the limit is 1 GiB. Give annotators with "
                "few labels one shared name, or turn the votes into soft labels."
            )
        rows, columns = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
        for a, name in enumerate(self.annotators):
            votes = sources[name]
            rows.append(votes.rows)
            columns.append(a * c + votes.said.mask().argmax(axis=1)[votes.which])
        at = np.concatenate(rows), np.concatenate(columns)
        self.votes = csr_array((np.ones(len(at[0])), at), shape=(n, len(sources) * c))
        self.tally = np.zeros((n, c))
        np.add.at(self.tally, (at[0], at[1] % c), 1)

    def likelihood(self, matrices: np.ndarray) -> np.ndarray:
        """P(votes | class), scaled to a maximum of 1 in each row."""
        c = self.tally.shape[1]
        with np.errstate(divide="ignore", invalid="ignore"):
            log = self.votes @ np.log(matrices.reshape(-1, c))
            likelihood = np.nan_to_num(np.exp(log - log.max(axis=1, keepdims=True)))
        bare = self.trusted >= 0
        likelihood[bare] = self.trusted[bare, None] == np.arange(c)
        return likelihood


def _normalised(weights: np.ndarray, axis: int = 1) -> np.ndarray:
    return weights / weights.sum(axis=axis, keepdims=True)


class Crowd(Channel):
    """Several annotators of unknown skill. Each label is a dict from annotator to class.

    An annotator who skipped a part is left out of its dict. A class given bare, without a dict,
    is taken as true. Each annotator's mixing matrix is learned by EM from the majority vote, on
    the assumption that annotators err independently given the class. An estimator then refines
    the matrices with a model's probabilities, which also compares annotators who never overlap.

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

    kinds: ClassVar = (VOTES, LABEL)
    expects: ClassVar = "a dict from annotators to classes"

    matrices_: dict[Any, np.ndarray]
    accuracy_: dict[Any, float]
    pooled_: np.ndarray  # the whole crowd's matrix, which stands in for a new annotator
    classes_: list[Any]
    prior_: np.ndarray

    def __init__(
        self, matrices: Mapping[Any, Any] | None = None, *, smoothing: float = 1.0, rounds: int = 2
    ) -> None:
        self.matrices, self.smoothing, self.rounds = matrices, smoothing, rounds
        self.validate()

    def fit(self, y: Any, missing_label: Any = None) -> "Crowd":
        """A copy with the matrices learned from these votes alone, with no model.

        `y` is a list of dicts, or a list of lists of them.
        """
        book, codes, _ = _encoded(y, Codebook(missing_label, self))
        book.tables(np.bincount(codes))
        assert isinstance(book.fitted_annotation, Crowd)
        return book.fitted_annotation

    def merge(self, y: Any, missing_label: Any = None) -> tuple[list[Any], Any]:
        """The likeliest class of each part given its votes, and the chance that it is right.

        The learned matrices are used if there are any; otherwise they are learned from `y`.

        Parameters
        ----------
        y : list of dicts, or list of lists of dicts
        missing_label : label or list of labels, optional

        Returns
        -------
        labels : list
            Nested as `y` is, with None where nobody voted.
        confidence : ndarray, or one for each sequence
            NaN where nobody voted.
        """
        learned = hasattr(self, "matrices_")
        book = Codebook(missing_label, self, self.classes_ if learned else None)
        book, codes, lengths = _encoded(y, book)
        posterior = book.tables(np.bincount(codes), fitted=self if learned else None).virtual
        names = np.array([*book.classes.tolist(), None], dtype=object)
        labels = names[np.where(codes == 0, -1, posterior.argmax(axis=1)[codes])]
        confidence = np.where(codes == 0, np.nan, posterior.max(axis=1)[codes])
        if lengths is None:
            return labels.tolist(), confidence
        ends = np.cumsum(lengths)[:-1]
        return [part.tolist() for part in np.split(labels, ends)], np.split(confidence, ends)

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

    def has_unknowns(self) -> bool:
        return not hasattr(self, "matrices_")

    def _classes_in(self, key: Key) -> Iterable[Any]:
        values = super()._classes_in(key)
        for name, said in key[1] if key[0] == VOTES else ():
            if said[0] != LABEL:
                raise LabelError(
                    f"has {show(unparse(said))} from {show(name)}, but Crowd expects one class "
                    "from each annotator. To mix kinds of annotation, use Sources."
                )
        return values

    def _check_shapes(self, matrices: Mapping[Any, np.ndarray], classes: list[Any]) -> None:
        for name, matrix in matrices.items():
            if np.shape(matrix) != (len(classes),) * 2:
                raise ValueError(
                    f"The matrix of annotator {show(name)} has shape {np.shape(matrix)}, but "
                    f"there are {len(classes)} classes: {show(classes)}."
                )

    def learn_from_counts(self, said: Statements, counts: np.ndarray) -> None:
        ballots = _Ballots(said)
        bare = ballots.trusted[:, None] == np.arange(len(said.classes))
        posterior = _normalised(ballots.tally + bare)
        for _ in range(_MAX_ROUNDS):
            self._maximise(ballots, said, counts[:, None] * posterior)
            previous, posterior = posterior, self._expect(ballots, said).virtual
            if counts @ np.abs(posterior - previous).sum(axis=1) <= 1e-4 * counts.sum():
                break

    def learn_from_model(self, trainer: Trainer) -> Lesson:
        crowd = self
        useful = trainer.n_examples >= _FEWEST_EXAMPLES and len(self.classes_) > 1
        for _ in range(self.rounds if useful else 0):
            sample = trainer.sample()
            # A model that has seen a part repeats its votes, and would only confirm the matrices.
            chances, known = sample.cross_fit(Lesson(crowd)), sample.codes > 0
            if trainer.expired:
                break
            rows = sample.codes[known] - 1
            crowd = crowd._with_model(trainer.said, trainer.counts, rows, chances[known])
        return Lesson(crowd)

    def _with_model(
        self, said: Statements, counts: np.ndarray, rows: np.ndarray, chances: np.ndarray
    ) -> Self:
        """A copy after EM in which some parts have a model's `chances` as their class prior.

        `rows` holds the statement of each such part. They are among those that `counts` counts.
        """
        from scipy.sparse import csr_array

        fitted, ballots = copy.copy(self), _Ballots(said)
        parts = np.arange(len(rows))
        gather = csr_array((np.ones(len(rows)), (rows, parts)), shape=(len(said), len(rows)))
        others = counts - np.bincount(rows, minlength=len(said))
        chances = chances + 1e-6  # no model may overrule every vote
        # Blurred at first, since EM takes very long to leave a matrix that has zeros.
        blurred = {name: 0.9 * m + 0.1 / len(m) for name, m in self.matrices_.items()}
        fitted.matrices_, mass = {**blurred, **self._given}, None
        for _ in range(_MAX_ROUNDS):
            posterior, likelihood = fitted._expect(ballots, said)[:2]
            previous, mass = mass, gather @ _normalised(likelihood[rows] * chances)
            mass += others[:, None] * posterior
            fitted._maximise(ballots, said, mass)
            if previous is not None and np.abs(mass - previous).sum() <= 1e-4 * counts.sum():
                break
        return fitted

    def _maximise(self, ballots: _Ballots, said: Statements, mass: np.ndarray) -> None:
        c = len(said.classes)
        self._check_shapes(self._given, said.classes)
        confusions = (ballots.votes.T @ mass).reshape(-1, c, c)
        # The pseudo-count leans to the diagonal, which settles which class is which.
        self.pooled_ = _normalised(confusions.sum(axis=0) + 0.7 * np.eye(c) + 0.3 / c, axis=0)
        learned = _normalised(confusions + self.smoothing * self.pooled_)
        self.matrices_ = {**dict(zip(ballots.annotators, learned, strict=True)), **self._given}
        self.prior_ = _normalised(mass.sum(axis=0) + 1 / c, axis=0)
        self.accuracy_ = {a: float(m.diagonal() @ self.prior_) for a, m in self.matrices_.items()}
        self.classes_ = said.classes

    def _expect(self, ballots: _Ballots, said: Statements) -> LabelRows:
        matrices = {name: self.matrices_.get(name, self.pooled_) for name in ballots.annotators}
        self._check_shapes(matrices, said.classes)
        likelihood = ballots.likelihood(np.array(list(matrices.values())))
        said.refuse(~likelihood.any(axis=1), "cannot occur under the given matrices.")
        return LabelRows(_normalised(likelihood * self.prior_), likelihood)

    def rows(self, said: Statements) -> LabelRows:
        fitted = self if hasattr(self, "matrices_") else self._fitted(said, np.ones(len(said)))
        return fitted._expect(_Ballots(said), said)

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


def _encoded(y: Any, book: Codebook) -> tuple[Codebook, np.ndarray, list[int] | None]:
    y = [list(example) if is_container(type(example)) else example for example in y]
    nested = any(isinstance(example, list) for example in y)
    lengths = [len(e) if isinstance(e, list) else 0 for e in y] if nested else None
    return book, book.encode(y, lengths), lengths
