"""The estimator with sklearn-crfsuite's interface."""

import os
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pslearn._common import warn
from pslearn._storage import replacing
from pslearn.crfsuite._algorithms import correct_mistakes, minimise_objective
from pslearn.crfsuite._log import Log
from pslearn.crfsuite._options import read_options
from pslearn.crfsuite._stateful import StatefulTagger, as_items
from pslearn.estimators import SequenceTagger, load


class CRF(BaseEstimator):
    """A conditional random field with the interface of ``sklearn_crfsuite.CRF``.

    An item is a dict or a list of features, in python-crfsuite's forms. Beyond what that takes, a
    label may be None (missing) or a set of candidates. None stands for CRFsuite's default.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap", "pa", "arow"}, default "lbfgs"
        The first two minimise CRFsuite's objective over CRFsuite's features, both with L-BFGS.
        The other three all train ``SequenceTagger("hinge", solver="sgd")``.
    min_freq : float, default 0
        An attribute and a label, or two labels, get a weight only if they occur together so often.
    all_possible_states, all_possible_transitions : bool, default False
        Also give a weight to the pairs that never occur.
    c1, c2 : float, default 0 and 1
        The objective is the summed negative log-likelihood plus ``c1 * sum(abs(w))`` and
        ``c2 * sum(w ** 2)``. Features keep their units.
    max_iterations : int, optional
        Under "l2sgd", each epoch allows ten iterations of L-BFGS.
    epsilon, period, delta : float, int, float
        Stop when the gradient's norm is below ``epsilon * max(1, norm(w))``, or when ``period``
        iterations lowered the objective by less than the share ``delta``.
    num_memories, linesearch, max_linesearch, calibration_eta, calibration_rate, \
calibration_samples, calibration_candidates, calibration_max_trials, keep_tempfiles
        Accepted and unused. They do not move the optimum.
    pa_type, c, error_sensitive, averaging, variance, gamma, trainer_cls
        Accepted and unused, with a warning.
    verbose : bool, default False
        Print a line for each iteration.
    model_filename : path, optional
        A CRFsuite or pslearn model to predict with. ``fit`` writes its model there.

    Attributes
    ----------
    training_log_ : object
        Its ``iterations`` is a list of dicts with ``num``, ``loss``, ``time`` and more, and its
        ``last_iteration`` is the last of them. Like every attribute, it is None without a model.

    Examples
    --------
    >>> from pslearn.crfsuite import CRF
    >>> X = [[{"word": "Ada", "title": True}, {"word": "sings"}], [{"word": "sings"}]]
    >>> crf = CRF(c1=0.1, c2=0.1).fit(X, [["NAME", "VERB"], ["VERB"]])
    >>> crf.predict_single([{"word": "Bo", "title": True}, {"word": "sings"}])
    ['NAME', 'VERB']
    >>> list(crf.transition_features_)
    [('NAME', 'VERB')]
    """

    model_filename: Any
    verbose: bool
    training_log_: SimpleNamespace | None = None
    _tagger: SequenceTagger | None = None
    _stateful: StatefulTagger | None = None

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: str | os.PathLike[str] | None = None,
        keep_tempfiles: bool = False,
        trainer_cls: Any = None,
    ) -> None:
        for name, value in dict(locals()).items():
            if name != "self":
                setattr(self, name, value)

    def fit(self, X: Any, y: Any, X_dev: Any = None, y_dev: Any = None) -> Self:
        """Train. The development data is only scored, in ``training_log_``."""
        if (X_dev is None) != (y_dev is None):
            raise ValueError("Pass both X_dev and y_dev, or neither.")
        options, log = read_options(self.get_params(deep=False)), Log(self.verbose)
        held_out = None if X_dev is None else (_sequences(X_dev), _sequences(y_dev))
        train = minimise_objective if options.has_objective else correct_mistakes
        tagger = train(_sequences(X), _sequences(y), held_out, options, log)
        self._tagger, self._stateful, self.training_log_ = tagger, None, log.public
        if self.model_filename is not None:
            self._write()
        return self

    def predict(self, X: Any) -> NDArray[np.object_]:
        """A list of labels for each sequence.

        As in sklearn-crfsuite they come in an array of objects, which has two axes if all the
        sequences have one length.
        """
        return np.array(self._fitted().predict(_sequences(X)), dtype=object)

    def predict_single(self, xseq: Any) -> list[Any]:
        """The labels of one sequence."""
        return self._fitted().predict([as_items(xseq)])[0]

    def predict_marginals(self, X: Any) -> NDArray[np.object_]:
        """For each item a dict from label to probability, laid out as in `predict`."""
        return np.array(self._marginals(_sequences(X)), dtype=object)

    def predict_marginals_single(self, xseq: Any) -> list[dict[Any, float]]:
        """The same for one sequence."""
        return self._marginals([as_items(xseq)])[0]

    def score(self, X: Any, y: Any) -> float:
        """The share of the labelled items that are predicted rightly."""
        return self._fitted().score(_sequences(X), _sequences(y))

    @property
    def sequence_tagger_(self) -> SequenceTagger | None:
        """The model as a `pslearn.SequenceTagger`, for ``save``, n-best lists and pinned labels."""
        path = self.model_filename
        if self._tagger is None and path is not None and os.path.exists(path):
            tagger = load(path)
            if not isinstance(tagger, SequenceTagger):
                raise ValueError(f"{path} holds a {type(tagger).__name__}, and CRF needs a tagger.")
            self._tagger = tagger
        return self._tagger

    @property
    def tagger_(self) -> Any:
        """Like a ``pycrfsuite.Tagger``: set, tag, marginal, probability, labels and info."""
        if self._stateful is None and (tagger := self.sequence_tagger_) is not None:
            self._stateful = StatefulTagger(tagger)
        return self._stateful

    @property
    def classes_(self) -> list[Any] | None:
        """The labels."""
        return self.tagger_ and self.tagger_.labels()

    @property
    def attributes_(self) -> list[str] | None:
        """The names of the features that have a weight."""
        return self.tagger_ and list(self.tagger_.weights.attributes)

    @property
    def num_attributes_(self) -> int | None:
        """How many those are."""
        return self.tagger_ and len(self.tagger_.weights.attributes)

    @property
    def state_features_(self) -> dict[tuple[str, Any], float] | None:
        """The weights that are not zero, by (attribute, label)."""
        return self.tagger_ and self.tagger_.state_features

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float] | None:
        """The weights that are not zero, by (label, next label)."""
        return self.tagger_ and self.tagger_.transitions

    @property
    def size_(self) -> int | None:
        """The bytes that those weights take as a CRFsuite file."""
        return self.tagger_ and self.tagger_.size

    def __sklearn_is_fitted__(self) -> bool:
        return self.sequence_tagger_ is not None

    def __getstate__(self) -> dict[str, Any]:
        tagger = self.sequence_tagger_  # read now, so that the pickle does not need the file
        return super().__getstate__() | {"_tagger": tagger, "_stateful": None}

    def _fitted(self) -> SequenceTagger:
        if (tagger := self.sequence_tagger_) is None:
            path = self.model_filename
            missing = "" if path is None else f", and there is no file {os.fspath(path)!r}"
            raise NotFittedError(f"This CRF is not fitted{missing}. Call fit first.")
        return tagger

    def _marginals(self, X: list[Any]) -> list[list[dict[Any, float]]]:
        tables = self._fitted().predict_marginals(X)
        labels, order = self.tagger_.labels(), self.tagger_.order
        return [
            [dict(zip(labels, row, strict=True)) for row in table[:, order].tolist()]
            for table in tables
        ]

    def _write(self) -> None:
        if self.tagger_.fits_crfsuite:
            with replacing(self.model_filename) as file:
                file.write(self.tagger_.weights.to_bytes())
            return
        self._fitted().save(self.model_filename)
        warn(
            f"{os.fspath(self.model_filename)} is in pslearn's format, which CRFsuite cannot open. "
            "A CRFsuite file needs algorithm='lbfgs' or 'l2sgd', named features and string labels."
        )


def _sequences(values: Any) -> Any:
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        return values  # the reader says what is wrong with it
    return [as_items(sequence) for sequence in values]
