"""What the two classifiers share: one row of a matrix per example, on scikit-learn's terms."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from pslearn._data import Packed
from pslearn._features import MatrixEncoder, is_frame
from pslearn._model import Model, Query
from pslearn._storage import require
from pslearn._training import Settings
from pslearn.estimators._base import FitInput, Prepared
from pslearn.estimators._feature_estimator import FeatureEstimator


class Classifier(ClassifierMixin, FeatureEstimator):
    """A subclass supplies ``_structure``, ``_read`` and the public methods."""

    _unit = "row"

    def __init__(
        self,
        loss: str = "likelihood",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
        hidden: int | str | None = None,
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def n_features_in_(self) -> int:
        """The columns of X."""
        return self._fitted().encoder.n_inputs

    @property
    def feature_names_in_(self) -> NDArray:
        """The names of the columns of X, if it was a data frame that had them."""
        names = self._fitted().extras.feature_names
        if names is None:
            raise AttributeError("feature_names_in_ is set only by an X with named columns")
        return np.array(names, dtype=object)

    def _read(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        """``_prepare``, less the handling of column names."""
        return super()._prepare(given, settings, old)

    def _prepare(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        if old is None:
            names = list(getattr(given.X, "columns", ()))
            named = names and all(isinstance(name, str) for name in names)
            kept = [str(name) for name in names] if named else None
        else:
            self._check_columns(given.X)
            kept = old.extras.feature_names
        prepared = self._read(given, settings, old)
        return replace(prepared, extras=replace(prepared.extras, feature_names=kept))

    def _query(self, model: Model, X: Any, pinned: Any = None, lengths: Any = None) -> Query:
        self._check_columns(X)
        return super()._query(model, X, pinned)

    def _check_stored(self, model: Model) -> None:
        names = model.extras.feature_names
        require(names is None or len(names) == model.encoder.n_inputs, "the feature names")

    def _check_columns(self, X: Any) -> None:
        if hasattr(X, "columns") or len(getattr(X, "shape", ())) == 2:
            validate_data(self, X, reset=False, skip_check_array=True)

    def _new_encoder(self) -> MatrixEncoder:
        # A common mean slows stochastic steps, and makes the penalty on the bias matter.
        return MatrixEncoder(centre=True)

    def _pack(self, encoder: MatrixEncoder, X: Any, grow: bool, lengths: Any = None) -> Packed:
        # check_array would drop a mask, which the encoder refuses, and a frame's categories.
        if not (np.ma.is_masked(X) or (is_frame(X) and X.size)):
            X = check_array(
                X,
                accept_sparse=True,
                dtype=None,
                ensure_all_finite=False,
                ensure_min_samples=int(grow),
                estimator=self,
            )
        rows = encoder.fit_transform(X) if grow else encoder.transform(X)
        return Packed(rows, np.arange(len(rows) + 1, dtype=np.int64))
