"""The classifier for many yes-or-no labels per row."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.utils import Tags

from pslearn._common import thread_count
from pslearn._data import MISSING, LabelTable, Packed, Tables, read_only
from pslearn._features import MatrixEncoder
from pslearn._losses import Loss
from pslearn._model import Extras, Model
from pslearn._predictors import MultiLabelPredictor
from pslearn._storage import require
from pslearn._training import Problem, Settings, check_memory
from pslearn.annotation import NO, VOTES, YES, Channel, Codebook, missing_values, read_indicators
from pslearn.estimators._base import FitInput, Prepared, checked_weights
from pslearn.estimators._classifier import Classifier
from pslearn.estimators._shared_docs import document
from pslearn.structures import MultiLabel

_ENTRIES = [0, 1]  # what NO and YES stand for


@document
class MultiLabelClassifier(Classifier):
    """A linear classifier for many labels per row, of which any may be unknown.

    X is an (n_rows, n_features) array, sparse matrix or data frame. y is (n_rows, n_labels), dense
    or sparse, of 0, 1 and NaN (unknown). If only some of the true labels were marked, write 0 for
    the rest and pass ``annotation=Unmarked(recall)``. In ``cost``, ``class_weight`` and
    ``annotation`` the classes are 0 and 1, alike for every label. The default loss is the
    likelihood, and on small data ``solver="auto"`` is L-BFGS.

    Parameters
    ----------
    {shared_parameters}
    {hidden_parameter}

    Attributes
    ----------
    {shared_attributes}

    Notes
    -----
    ``classes_`` holds the column numbers of y.

    Examples
    --------
    >>> from numpy import nan
    >>> from pslearn import MultiLabelClassifier
    >>> X = [[1, 1], [1, -1], [-1, 1], [-1, -1], [2, 2], [-2, -2]]
    >>> y = [[1, nan], [1, 0], [0, 1], [nan, 0], [nan, 1], [0, nan]]
    >>> MultiLabelClassifier().fit(X, y).predict([[2, -2], [2, 2]])
    array([[1, 0],
           [1, 1]])
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.multi_class = False
        tags.target_tags.multi_output = tags.target_tags.two_d_labels = True
        tags.target_tags.single_output = False
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        mask: Any = None,
        validation: tuple[Any, Any] | None = None,
    ) -> Self:
        """Learn from the known entries of y. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X, y : see the class
        sample_weight : array of shape (n_rows,), optional
        mask : array or sparse matrix of shape (n_rows, n_labels), optional
            True where y is known. With it, a sparse y need not store its unknown entries.
        validation : (X, y), optional
            Examples to stop early on, with NaN for their unknown entries.
        """
        return self._fit(FitInput(X, y, sample_weight, mask=mask), validation)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, mask: Any = None
    ) -> Self:
        """Make one stochastic pass over a batch. New labels may come as further columns of y.

        ``classes`` is there for scikit-learn's sake, and is not used.
        """
        return self._partial_fit(FitInput(X, y, sample_weight, mask=mask))

    def predict(self, X: Any) -> Any:
        """The (n_rows, n_labels) decisions, 0 or 1; sparse if y was.

        A reject is ``reject_label``, or NaN if that is None.
        """
        model = self._fitted()
        values = model.decisions
        if values.dtype == object:
            names = [np.nan if name is None else name for name in values.tolist()]
            values = np.array(names, object if any(isinstance(n, str) for n in names) else None)
        if not model.extras.sparse_output or values.dtype == object:
            return np.concatenate(self._map(model, X, lambda u: values[_decide(model, u)]))
        blocks = self._map(model, X, lambda u: sparse.csr_array(values[_decide(model, u)]))
        return sparse.vstack(blocks, format="csr")

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The (n_rows, n_labels) probabilities that each label is truly present."""
        model = self._fitted()
        return np.concatenate(self._map(model, X, lambda unary: _probabilities(model, unary)))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The (n_rows, n_labels) scores of 1 over 0: ``X @ coef_.T + intercept_``."""
        model = self._fitted()
        return np.concatenate(self._map(model, X, _structure(model).margins), dtype=np.float64)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, mask: Any = None) -> float:
        """The accuracy over the known entries of y: one less the Hamming loss.

        Under an annotation channel it is corrected for the channel, and with ``cost`` or
        ``reject_cost`` it is one less the mean cost.
        """
        model = self._fitted()
        data, tables = self._held_labels(
            model.encoder,
            model.codebook,
            self._query(model, X).data,
            y,
            model.score_cost,
            mask=mask,
        )
        _check_width(data.geometry, model.structure)
        data = replace(data, sample_weight=checked_weights(sample_weight, len(data), self._unit))
        examples, cost = data.labelled(), tables.cost + tables.cost_offset[:, None]
        if not len(examples):
            raise ValueError("y has no label to score against: each is missing or has no weight.")
        totals = _predictor(model).totals(
            data,
            examples,
            model.weights,
            lambda codes, unary: cost[codes, _decide(model, unary)],
            thread_count(self.n_jobs),
        )
        weights = data.weights_of(examples)
        return float(1 - totals @ weights / (data.geometry.n_known[examples] @ weights))

    @property
    def coef_(self) -> NDArray[np.float64]:
        """The (n_labels, n_features) weights, in the units of X."""
        return super().coef_[_structure(self._fitted()).yes]

    @property
    def intercept_(self) -> NDArray[np.float64]:
        """The (n_labels,) constant scores."""
        return read_only(_structure(self._fitted()).margins(super().intercept_[None])[0])

    def _map(self, model: Model, X: Any, function: Callable[[NDArray], Any]) -> list[Any]:
        """``function`` of the scores of each chunk of rows; of one empty chunk if X has none."""
        query, structure = self._query(model, X), _structure(model)
        found = _predictor(model).map_scores(
            lambda oracle, chunk, unary: function(unary),
            query.data,
            model.weights,
            n_threads=query.n_threads,
        )
        return found or [function(np.empty((0, structure.stride), np.float32))]

    def _check_stored(self, model: Model) -> None:
        super()._check_stored(model)
        require(isinstance(model.predictor, MultiLabelPredictor), "the structure")
        require(isinstance(model.extras.sparse_output, bool), "the form of the output")

    def _own_attributes(self, model: Model) -> dict[str, Any]:
        return {"classes_": np.arange(_structure(model).n_labels)}

    def _read(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        self._require_labels(given.y)
        encoder = self._encoder_from(old)
        data = self._pack(encoder, given.X, True)
        table = self._table(given.y, given.mask, len(data))
        n = table.counts(3)
        if old is None and not given.is_stream and n[YES] and n[MISSING] and not n[NO]:
            raise ValueError(
                "Every known entry of y is 1, so every label would be predicted. If only positives "
                "were marked, write 0 for the rest and pass annotation=Unmarked(recall).",
            )
        codebook = Codebook(None, self._channel(), _ENTRIES) if old is None else old.codebook.copy()
        table = table.recoded(np.append(np.int32(MISSING), codebook.encode(_ENTRIES)))
        counts = table.counts(codebook.n_codes) + (0 if old is None else old.counts)
        tables = self._tables(codebook, counts)
        n_decisions = settings.target.n_states(tables)
        n_features = encoder.n_dense + encoder.n_sparse
        n_states = table.n_labels * (n_decisions - 1)
        check_memory(n_states * (n_features + 1), table.n_labels, n_features, settings.first_choice)
        prior = tuple(_prior_scores(table, tables, settings.target).tolist())
        if old is not None:
            _check_continues(_structure(old), table.n_labels, n_decisions)
            prior = _structure(old).prior + prior[_structure(old).n_labels :]
        predictor = MultiLabelPredictor(MultiLabel(n_states, prior), n_features)
        problem = self._problem(predictor, _with_labels(data, table), tables, given.sample_weight)
        extras = Extras(sparse_output=sparse.issparse(given.y))
        return Prepared(encoder, codebook, problem, counts, extras)

    def _channel(self) -> Any:
        """``annotation``, with 0 as the background that it calls "O" by default."""
        if isinstance(self.annotation, Channel) and VOTES in self.annotation.kinds:
            raise ValueError(
                f"{type(self.annotation).__name__} reads a dict of votes for each entry, but y "
                "holds only 0, 1 and NaN. Merge the votes first, or fit one "
                "WeakLabelClassifier per label."
            )
        if getattr(self.annotation, "background", None) == "O":
            return type(self.annotation)(**self.annotation.get_params() | {"background": 0})
        return self.annotation

    def _table(self, y: Any, mask: Any, n_rows: int) -> LabelTable:
        table = read_indicators(y, mask, missing_values(self.missing_label) or frozenset())
        if len(table) != n_rows:
            raise ValueError(f"X has {n_rows} rows but y has {len(table)}. They must match.")
        return table

    def _held_labels(
        self,
        encoder: MatrixEncoder,
        codebook: Codebook,
        data: Packed,
        y: Any,
        costs: Any,
        mask: Any = None,
    ) -> tuple[Packed, Tables]:
        table = self._table(y, mask, len(data))
        codes, tables = codebook.for_scoring(_ENTRIES, task_cost=costs)
        return _with_labels(data, table.recoded(np.append(np.int32(MISSING), codes))), tables

    def _validation(self, prepared: Prepared, validation: Any) -> Problem:
        held = super()._validation(prepared, validation)
        _check_width(next(held.batches()).data.geometry, held.structure, "In validation: ")
        return held


def _with_labels(data: Packed, y: LabelTable) -> Packed:
    return replace(data, codes=(y.n_known > 0).astype(np.int32), geometry=y)


def _check_width(y: LabelTable, structure: Any, where: str = "") -> None:
    if y.n_labels != structure.n_labels:
        raise ValueError(
            f"{where}y has {y.n_labels} columns, but the model has {structure.n_labels} labels."
        )


def _prior_scores(y: LabelTable, tables: Tables, loss: Loss) -> NDArray[np.float64]:
    """About the best constant score of "yes" for each label, on the scale of the loss."""
    n_unlisted = len(y) - np.bincount(y.labels, minlength=y.n_labels)
    no, yes = (
        np.maximum(
            np.bincount(y.labels, mass[y.codes], y.n_labels) + n_unlisted * mass[y.default], 0
        )
        for mass in tables.virtual.T
    )
    # One more positive at the rate of all labels together steadies those that are seldom known.
    pooled = (yes.sum() + 1) / (yes.sum() + no.sum() + 2)
    log_odds = np.log((yes + 1) / (no + (1 - pooled) / pooled))
    if loss.link == "projection":
        return np.tanh(log_odds / 2)
    return log_odds if loss.smooth or loss.annealed else np.clip(log_odds, -1, 1)


def _predictor(model: Model) -> MultiLabelPredictor:
    assert isinstance(model.predictor, MultiLabelPredictor)
    return model.predictor


def _structure(model: Model) -> MultiLabel:
    return _predictor(model).structure


def _probabilities(model: Model, unary: NDArray) -> NDArray[np.float64]:
    margins = _structure(model).margins(unary).astype(np.float64)
    if model.rule == "projection":
        return np.clip((1 + margins) / 2, 0, 1)
    return expit(margins / model.temperature)


def _decide(model: Model, unary: NDArray) -> NDArray[np.integer]:
    if model.rule == "argmax":
        return _structure(model).decide(unary)
    no, yes = model.task_cost
    return (no + _probabilities(model, unary)[..., None] * (yes - no)).argmin(axis=2)


def _check_continues(old: MultiLabel, n_labels: int, n_decisions: int) -> None:
    if n_decisions != old.n_decisions or n_labels < old.n_labels:
        raise ValueError(
            f"The fitted model has {old.n_labels} labels of {old.n_decisions} decisions, and "
            f"cannot go on with {n_labels} of {n_decisions}. Keep its columns in y, with "
            "NaN where unknown, or call fit with warm_start=False."
        )
