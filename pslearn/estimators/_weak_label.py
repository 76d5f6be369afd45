"""The classifier for one weak label per row."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import column_or_1d

from pslearn._data import Packed, Tables
from pslearn._model import Model
from pslearn._training import Settings
from pslearn.annotation import Codebook, is_container
from pslearn.estimators._base import Prepared
from pslearn.estimators._classifier import Classifier
from pslearn.estimators._shared_docs import document
from pslearn.structures import CompiledIndependent


@document
class WeakLabelClassifier(Classifier):
    """A linear classifier that learns from missing, ambiguous and noisy labels.

    X is an (n_rows, n_features) array, sparse matrix or data frame. y has one label per row: a
    class, None (missing), a set of candidates, ``Not(label)`` or a dict of probabilities. The
    default loss is the likelihood, and on small data ``solver="auto"`` is L-BFGS.

    Parameters
    ----------
    {shared_parameters}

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

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: tuple[Any, Any] | None = None,
    ) -> Self:
        """Learn from the labels that y has. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X, y : see the class
        sample_weight : array of shape (n_rows,), optional
        validation : (X, y), optional
            Examples to stop early on. Their labels may be weak.
        """
        return self._fit(X, y, sample_weight, validation)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one stochastic pass over a batch, which may bring new classes.

        ``classes`` declares labels that are yet to come, which matters to ``Not`` and to
        annotation channels.
        """
        return self._partial_fit(X, y, sample_weight, classes)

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
        return self._score(X, _one_per_row(y), sample_weight)

    def _read(
        self, settings: Settings, old: Model | None, X: Any, y: Any, *rest: Any, **layout: Any
    ) -> Prepared:
        return super()._read(settings, old, X, _one_per_row(y), *rest, **layout)

    def _structure(self, n_states: int, n_features: int, data: Packed) -> CompiledIndependent:
        return CompiledIndependent(n_states, n_features)

    def _tables(self, codebook: Codebook, counts: NDArray[np.int64]) -> Tables:
        for value in codebook.classes.tolist():
            if isinstance(value, float) and not value.is_integer():
                raise ValueError(
                    f"Unknown label type: y holds {value}, which looks like a continuous "
                    "measurement. Classes must be strings or whole numbers."
                )
        return super()._tables(codebook, counts)


def _one_per_row(y: Any) -> Any:
    if not is_container(type(y)) and hasattr(y, "__array__"):
        y = np.asarray(y)
    shape: Any = getattr(y, "shape", ())
    if len(shape) == 2 and (shape[1] != 1 or sparse.issparse(y)):
        raise ValueError(
            f"y has shape {shape}, but there should be one label per row. Write candidates as a "
            "set for each row. If a row has several true labels, use MultiLabelClassifier."
        )
    if len(shape) == 2 and not np.ma.isMaskedArray(y):
        return column_or_1d(y, warn=True)
    return y
