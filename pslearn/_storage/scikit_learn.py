"""A scikit-learn estimator as bytes that name no code but scikit-learn's own, through skops."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import require

# skops does not vouch for trees, since their nodes are followed unchecked. `_check_trees` does.
_TREE = "sklearn.tree._tree.Tree"
_BOOSTED_TREE = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
_TRUSTED = [
    _TREE,
    _BOOSTED_TREE,
    # Plain holders of numbers, which skops does not list.
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
]


def is_estimator(value: Any) -> bool:
    return hasattr(value, "__sklearn_tags__") and not isinstance(value, type)


def to_bytes(estimator: Any) -> NDArray[np.uint8]:
    skops, name = require("skops.io", "skops"), type(estimator).__name__
    try:
        data = skops.dumps(estimator)
        unknown = sorted(set(skops.get_untrusted_types(data=data)) - set(_TRUSTED))
    except Exception as error:  # of any kind, from the state of any class
        unknown = [f"something that skops cannot store ({error})"]
    if unknown:
        raise ValueError(
            f"A model file cannot hold this {name}, since loading must run no code, and it holds "
            f"{', '.join(unknown)}. Use pickle, or choose another estimator."
        )
    return np.frombuffer(data, np.uint8)


def from_bytes(data: NDArray[np.uint8]) -> Any:
    skops = require("skops.io", "skops")
    try:
        estimator = skops.loads(data.tobytes(), trusted=_TRUSTED)
    except Exception as error:
        raise ValueError(f"its scikit-learn estimator cannot be read: {error}") from None
    _check_trees(estimator, 0, set())
    return estimator


def _check_trees(value: Any, n_features: int, seen: set[int]) -> None:
    """Visit every tree. Its features are those of the nearest estimator that holds it."""
    if id(value) in seen:
        return
    seen.add(id(value))
    kind = f"{type(value).__module__}.{type(value).__name__}"
    if kind == _TREE:
        inner = value.children_left != -1
        _check_nodes(inner, value.children_left, value.children_right, value.feature, n_features)
    elif kind == _BOOSTED_TREE:
        nodes = value.nodes
        inner = nodes["is_leaf"] == 0
        _check_nodes(inner, nodes["left"], nodes["right"], nodes["feature_idx"], n_features)
        sets = nodes["bitset_idx"][inner & (nodes["is_categorical"] != 0)]
        if (sets >= len(value.raw_left_cat_bitsets)).any():
            raise ValueError("a tree of its scikit-learn estimator has unknown categories")
    elif isinstance(value, dict):
        for item in value.values():
            _check_trees(item, n_features, seen)
    elif isinstance(value, list | tuple | np.ndarray):
        if not isinstance(value, np.ndarray) or value.dtype.kind == "O":
            for item in value.flat if isinstance(value, np.ndarray) else value:
                _check_trees(item, n_features, seen)
    elif kind.startswith("sklearn.") and hasattr(value, "__dict__"):
        _check_trees(vars(value), vars(value).get("n_features_in_", n_features), seen)


def _check_nodes(
    inner: NDArray, left: NDArray, right: NDArray, features: NDArray, n_features: int
) -> None:
    """Children come after their parent, so every walk ends, and inside the tree."""
    at, n = np.flatnonzero(inner), len(inner)
    descends = all(((side[at] > at) & (side[at] < n)).all() for side in (left, right))
    if not (n and descends and ((features[at] >= 0) & (features[at] < n_features)).all()):
        raise ValueError("a tree of its scikit-learn estimator points outside itself")
