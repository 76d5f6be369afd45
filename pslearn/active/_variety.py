"""Spreading a choice over parts of different kinds, before there is any model."""

from collections.abc import Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import kmeans_plusplus
from sklearn.feature_extraction import FeatureHasher
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import StandardScaler

# More clusters than most tasks have classes, and few enough to cost less than a prediction.
_MOST_CLUSTERS = 32
_HASHED_COLUMNS = 1 << 12


def varied_order(items: list[Any], n: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """The indices of ``n`` of these shuffled items: first one of each kind, then more of each.

    A kind's share goes with the square root of its size, so rare kinds gain without taking over.
    """
    _, kinds, sizes = np.unique(_kinds(items, n, rng), return_inverse=True, return_counts=True)
    rank = np.empty(len(items))
    rank[np.argsort(kinds, kind="stable")] = np.concatenate([np.arange(size) for size in sizes])
    return np.lexsort((-sizes[kinds], rank / np.sqrt(sizes[kinds])))[:n]


def _kinds(items: list[Any], n: int, rng: np.random.Generator) -> Any:
    words = [item[0] if isinstance(item, tuple) and item else item for item in items]
    if all(isinstance(word, str) for word in words):
        return [_shape(word) for word in words]
    vectors = _vectors(items)
    seed = int(rng.integers(2**31))
    centres, _ = kmeans_plusplus(vectors, min(n, _MOST_CLUSTERS, len(items)), random_state=seed)
    return pairwise_distances_argmin(vectors, centres)


def _shape(word: str) -> str:
    if word[:1].isupper():
        return "capitals" if word.isupper() else "capitalised"
    return "word" if word[:1].isalpha() else "number" if word[:1].isdigit() else "mark"


def _vectors(items: list[Any]) -> Any:
    if sparse.issparse(items[0]):
        return sparse.vstack(items, format="csr", dtype=np.float64)
    if not isinstance(items[0], Mapping | Set) and np.asarray(items[0]).dtype.kind in "biuf":
        try:
            dense = np.array([np.ma.filled(item, 0) for item in items], np.float64)
            dense = np.nan_to_num(dense.reshape(len(items), -1), posinf=0, neginf=0)
            return StandardScaler().fit_transform(dense)
        except ValueError:
            pass  # The first item was an empty list of feature names.
    return FeatureHasher(_HASHED_COLUMNS, input_type="string").transform(map(_names, items))


def _names(item: Any) -> list[str]:
    """Named features, or a row of a table. A measurement counts only by its sign."""
    if not hasattr(item, "items"):
        return list(map(str, item))
    return [
        f"{key}={float(value) > 0 if isinstance(value, Real) else value}"
        for key, value in item.items()
    ]
