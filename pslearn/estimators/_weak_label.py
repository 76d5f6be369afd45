"""The classifier for one weak label per row."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import column_or_1d

from pslearn._data import Packed, Tables
from pslearn._features import is_frame
from pslearn._model import Model
from pslearn._training import Settings
from pslearn.annotation import (
    Codebook,
    as_label_matrix,
    holds_probabilities,
    is_container,
    rows_as_labels,
)
from pslearn.estimators._base import FitInput, Prepared
from pslearn.estimators._classifier import Classifier
from pslearn.estimators._shared_docs import document
from pslearn.estimators._weak_sources import sources_of
from pslearn.structures import CompiledIndependent


@document
class WeakLabelClassifier(Classifier):
    """A linear classifier that learns from missing, ambiguous and noisy labels.

    X is an (n_rows, n_features) array, sparse matrix or data frame. y has one label per row: a
    class, None (missing), a set of candidates, ``Not(label)`` or a dict of probabilities. Or y
    is a matrix: of 0 and 1 for candidates, or of probabilities, with a column for each class; or
    under ``Crowd``, ``Rules`` or ``Sources``, of votes, with a column for each voter. The
    default loss is the likelihood, and on small data ``solver="auto"`` is L-BFGS.

    Parameters
    ----------
    {shared_parameters}
    {hidden_parameter}
    {estimator_parameter}

    Attributes
    ----------
    {shared_attributes}

    Examples
    --------
    >>> from pslearn import WeakLabelClassifier
    >>> X = [[2, 0], [3, 0], [0, 2], [0, 3], [-2, -2], [1, 1]]
    >>> y = [{"cat", "dog"}, {"cat", "fox"}, {"dog", "fox"}, "dog", "fox", None]
    >>> WeakLabelClassifier().fit(X, y).predict([[3, 0], [0, 3]]).tolist()
    ['cat', 'dog']
    """

    def __init__(
        self,
        loss: str = "likelihood",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        hidden: int | str | None = None,
        estimator: Any = None,
        max_iter: int | None = None,
        tol: float | None = None,
        cost: Any = None,
        reject_cost: float | None = None,
        reject_label: Any = None,
        class_weight: Any = None,
        annotation: Any = None,
        missing_label: Any = None,
        early_stopping: bool = False,
        n_iter_no_change: int = 5,
        max_time: float | None = None,
        callback: Any = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: tuple[Any, Any] | None = None,
        weak: Any = None,
    ) -> Self:
        """Learn from the labels that y has. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X, y : see the class
        sample_weight : array of shape (n_rows,), optional
        validation : (X, y), optional
            Examples to stop early on. Their labels may be weak.
        weak : (X, y), or a list or dict of such pairs, optional
            Labels from a model or another unreliable source, beside the true ones in y. The rows
            may be among those of X. The true labels show where the weak ones err.
        """
        if weak is not None:
            book = self._codebook(None, None)
            weak = {
                name: (rows, _one_per_row(own, book))
                for name, (rows, own) in sources_of(weak).items()
            }
        return self._fit(FitInput(X, y, sample_weight, weak=weak), validation)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one stochastic pass over a batch, which may bring new classes.

        ``classes`` declares labels that are yet to come, which matters to ``Not`` and to
        annotation channels.
        """
        return self._partial_fit(FitInput(X, y, sample_weight, classes))

    def predict(self, X: Any, *, pinned: Any = None) -> NDArray:
        """The (n_rows,) decisions.

        ``pinned``, like y, holds labels, sets or ``Not`` that they must respect. With the
        training labels there, this picks the likeliest of each row's candidates.
        """
        model = self._fitted()
        return model.decisions[model.decide(self._query(model, X, pinned))]

    def predict_proba(self, X: Any, *, pinned: Any = None) -> NDArray[np.float64]:
        """The (n_rows, n_classes) probabilities of the true class, columns as ``classes_``."""
        model = self._fitted()
        return model.probabilities(self._query(model, X, pinned))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The scores ``X @ coef_.T + intercept_``, with a column per row of ``coef_``.

        Two columns are given as one, (n_rows,): the second less the first.
        """
        model = self._fitted()
        scores = model.scores(self._query(model, X)).astype(np.float64)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labels that y has. Any of a row's candidates counts as right.

        Under an annotation channel it is corrected for the channel, and with ``cost`` or
        ``reject_cost`` it is one less the mean cost.
        """
        return self._score(X, _one_per_row(y, self._codebook(None, None)), sample_weight)

    def _read(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        y = _one_per_row(given.y, self._codebook(None, None))
        return super()._read(replace(given, y=y), settings, old)

    def _joined(self, inputs: list[Any]) -> tuple[Any, list[int]]:
        sizes = [X.shape[0] if hasattr(X, "shape") else len(X) for X in inputs]
        inputs = [X for X, size in zip(inputs, sizes, strict=True) if size]
        columns = [list(X.columns) if is_frame(X) else np.shape(X)[1:] for X in inputs]
        if any(own != columns[0] for own in columns):
            raise ValueError("With weak=, every X must have the same columns, in the same order.")
        if inputs and is_frame(inputs[0]):
            import pandas as pd

            return pd.concat(map(pd.DataFrame, inputs), ignore_index=True), sizes
        return (sparse.vstack if any(map(sparse.issparse, inputs)) else np.vstack)(inputs), sizes

    def _structure(self, n_states: int, data: Packed) -> CompiledIndependent:
        return CompiledIndependent(n_states)

    def _tables(self, codebook: Codebook, counts: NDArray[np.int64]) -> Tables:
        for value in codebook.classes.tolist():
            if isinstance(value, float) and not value.is_integer():
                raise ValueError(
                    f"Unknown label type: y holds {value}, which looks like a continuous "
                    "measurement. Classes must be strings or whole numbers."
                )
        return super()._tables(codebook, counts)


def _one_per_row(y: Any, codebook: Codebook) -> Any:
    if not is_container(type(y)) and hasattr(y, "__array__"):
        y = np.asarray(y)
    matrix = as_label_matrix(y, lists=True)
    if matrix is None:
        return y
    channel = codebook.annotation
    if channel is None and matrix.shape[1] > 1 and holds_probabilities(matrix):
        return matrix
    if matrix.shape[1] > 1 or (channel is not None and channel._reads_silence):
        return rows_as_labels(matrix, channel, codebook.missing)
    return matrix if np.ma.isMaskedArray(matrix) else column_or_1d(matrix, warn=True)
