"""Scores from a scikit-learn classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Rows
from pslearn._scorers.reweighted import Reweighted
from pslearn._storage import require

# Added to each probability, over the class count. A forest's 0 says only that no tree agreed.
_SMOOTHING = 0.2
_LARGEST_DENSE = 1 << 28  # values, for a classifier that takes no sparse matrix


@dataclass(frozen=True, eq=False)
class SklearnScorer(Reweighted):
    """`Reweighted` scores of a fitted classifier, whose classes are numbers below ``n_classes``."""

    classifier: Any
    n_classes: int
    scale: NDArray[np.float64]  # the encoder's, which are undone: see `matrix`
    shift: NDArray[np.float64]
    logarithmic: bool  # whether scores are the logarithms of probabilities, or those themselves

    def fits(self, n_dense: int, n_sparse: int, n_classes: int) -> bool:
        shape, known = (n_dense + n_sparse,), np.asarray(self.classifier.classes_)
        require(self.scale.shape == self.shift.shape == shape, "the classifier's features")
        require(np.isfinite([self.scale, self.shift]).all() and self.scale.all(), "its scales")
        require(known.dtype.kind == "i" and np.isin(known, range(n_classes)).all(), "its classes")
        width = getattr(self.classifier, "n_features_in_", shape[0])
        return (self.n_classes, width) == (n_classes, shape[0])

    def given_scores(self, data: Packed, parts: NDArray[np.int64]) -> NDArray[np.float32]:
        return self.scores_of(self.probabilities(data.rows, parts))

    def scores_of(self, probabilities: NDArray[np.float32]) -> NDArray[np.float32]:
        return (
            np.log(probabilities + _SMOOTHING / self.n_classes)
            if self.logarithmic
            else probabilities
        )

    def probabilities(self, rows: Rows, parts: NDArray[np.int64]) -> NDArray[np.float32]:
        probabilities = np.zeros((len(parts), self.n_classes), np.float32)
        size = max(_LARGEST_DENSE // 16 // max(len(self.scale), 1), 1)
        if not rows.n_sparse or _takes_sparse(self.classifier):
            size = max(len(parts), 1)
        for first in range(0, len(parts), size):
            X = self.matrix(rows, parts[first : first + size])
            known = self.classifier.classes_
            probabilities[first : first + size, known] = self.classifier.predict_proba(X)
        if not (np.isfinite(probabilities).all() and probabilities.min(initial=0) >= 0):
            name = type(self.classifier).__name__
            raise ValueError(f"The estimator {name} gave probabilities that are NaN or negative.")
        return probabilities

    def matrix(self, rows: Rows, parts: NDArray[np.int64]) -> Any:
        """These parts' features in the user's units, which a classifier's settings may assume."""
        d = rows.n_dense
        dense = rows.dense[parts] / self.scale[:d] + self.shift[:d]
        # A zero must come back as one, and not as the rounding of a shift.
        dense[np.abs(dense) < 1e-6 * np.abs(self.shift[:d])] = 0
        if not rows.n_sparse:
            return dense
        from scipy import sparse

        values = np.ones(len(rows.indices), np.float32) if rows.values is None else rows.values
        whole = sparse.csr_matrix((values, rows.indices, rows.indptr), (len(rows), rows.n_sparse))
        named = whole[parts].astype(np.float64)
        named.sum_duplicates()
        named.data = named.data / self.scale[d:][named.indices] + self.shift[d:][named.indices]
        joined = sparse.hstack([dense, named], "csr") if d else named
        if _takes_sparse(self.classifier):
            return joined
        if joined.shape[0] * joined.shape[1] > _LARGEST_DENSE:
            raise ValueError(
                f"The estimator {type(self.classifier).__name__} takes no sparse matrix, and "
                f"{joined.shape[0]:,} rows of {joined.shape[1]:,} features are too many to make "
                "dense. Choose one that does, such as a forest, or use fewer features."
            )
        return joined.toarray()


def _takes_sparse(classifier: Any) -> bool:
    from sklearn.utils import get_tags

    return get_tags(classifier).input_tags.sparse
