"""The estimator for any structure."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Tables, read_only
from pslearn._model import Extras, Model
from pslearn._predictors import UserStructure
from pslearn._training import Settings, Trained, check_memory
from pslearn.annotation import Codebook
from pslearn.estimators._base import Estimator, FitInput, Prepared
from pslearn.estimators._feature_sizes import refuse_badly_scaled
from pslearn.estimators._own_costs import own_cost_tables
from pslearn.estimators._shared_docs import document
from pslearn.structures import Structure

_PER_PART_RULES = ("additive", "projection")
_FOR_STATES = ("cost", "reject_cost", "class_weight", "annotation", "missing_label")


@document
class StructuredModel(Estimator):
    """Trains any :class:`~pslearn.structures.Structure`, built in or your own.

    X is a list of whatever the structure takes. y has a list of labels per example. A label is a
    state's number, None (missing), a set of candidates, ``Not(state)`` or a dict of probabilities.
    With ``reject_cost``, the structure's last state is the reject, except under the likelihood and
    the square surrogate, which reject by their probabilities.

    If the structure has a ``cost`` method, a label is None or anything that the method takes, and
    ``cost``, ``reject_cost``, ``class_weight``, ``annotation`` and ``missing_label`` do not apply.
    The hinge, the likelihood and the square surrogate then take the cheapest states as the truth.

    Features are used as they are, so keep them of order 1. A built-in structure refuses others
    under ``alpha="auto"``. A structure written in Python runs on one thread.

    Parameters
    ----------
    structure : Structure
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}
    coef_ : ndarray of shape (structure.n_weights,)

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn import StructuredModel
    >>> from pslearn.structures import Chain
    >>> X = [np.array([[1.0], [1], [1]]), np.array([[-1.0], [-1], [-1]])]
    >>> model = StructuredModel(Chain(n_states=2, n_features=1))
    >>> model.fit(X, [[1, None, 1], [0, 0, None]]).predict(X)
    [[1, 1, 1], [0, 0, 0]]
    """

    structure: Structure

    def __init__(
        self,
        structure: Structure,
        loss: str = "ramp",
        *,
        surrogate: str = "softmax",
        solver: str = "auto",
        alpha: float | str = "auto",
        l1_ratio: float = 0.0,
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
    ) -> Self:
        """Learn from the labels that y has. If this fails, an earlier model stays as it was.

        Parameters
        ----------
        X, y : see the class
        sample_weight : array of shape (n_examples,), optional
        validation : (X, y), optional
            Examples to stop early on. Their labels may be partial.
        """
        return self._fit(FitInput(X, y, sample_weight), validation)

    def predict(self, X: Any, *, pinned: Any = None) -> list[list[Any]]:
        """One list of states per example.

        Parameters
        ----------
        X : as in ``fit``
        pinned : list of lists, optional
            States, sets or ``Not`` that the prediction must respect; None leaves a part free.
        """
        model = self._fitted()
        query = self._query(model, X, pinned)
        return query.data.cut(model.values(model.decide(query)))

    def predict_marginals(self, X: Any, *, pinned: Any = None) -> list[NDArray[np.float64]]:
        """One (n_parts, n_classes) array of probabilities per example.

        Built-in graphs and grids give approximate ones. Your own structure needs ``marginals``,
        unless the loss is additive.
        """
        model = self._fitted()
        given = model.encoder
        if not (given.compiled or model.structure.has_marginals or model.rule in _PER_PART_RULES):
            raise ValueError(
                f"{type(given.structure).__name__} has no marginals method, so it gives "
                "probabilities only under loss='additive'."
            )
        query = self._query(model, X, pinned)
        return query.data.cut(model.probabilities(query))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """One less the mean cost of a labelled part: under the Hamming loss, the accuracy."""
        return self._score(X, y, sample_weight)

    @property
    def coef_(self) -> NDArray[np.float64]:
        """The (structure.n_weights,) weights. Assign a whole array to change them."""
        model = self._fitted()
        return read_only(model.encoder.from_predictor(model.weights))

    @coef_.setter
    def coef_(self, w: NDArray) -> None:
        model = self._fitted()
        self._model = replace(model, weights=model.encoder.to_predictor(w))

    def _pack(self, encoder: UserStructure, X: Any, grow: bool, lengths: Any = None) -> Packed:
        return encoder.pack(X)

    def _prepare(self, given: FitInput, settings: Settings, old: Model | None) -> Prepared:
        user, y = UserStructure(self.structure), given.y
        data, predictor = user.pack(given.X), user.predictor
        settings.check_structure(predictor.structure)
        n_features = predictor.n_weights // max(user.n_states, 1)
        check_memory(predictor.n_weights, user.n_states, n_features, settings.first_choice)
        if y is None or not data.lengths.any():
            raise ValueError("StructuredModel needs examples in X, and their labels in y.")
        if user.compiled and settings.tunes_alpha:
            refuse_badly_scaled(data.rows)
        if hasattr(self.structure, "cost"):
            self._refuse_options_for_states()
            codebook = Codebook(classes=user.n_states)
            data, tables = own_cost_tables(user, data, y)
        else:
            codebook, data, tables = self._read_states(settings, user, data, y)
        problem = self._problem(predictor, data, tables, given.sample_weight)
        counts = predictor.count_codes(data, data.labelled(), len(tables.cost))
        return Prepared(user, codebook, problem, counts, Extras())

    def _refuse_options_for_states(self) -> None:
        for name in _FOR_STATES:
            if getattr(self, name) is not None:
                raise ValueError(
                    f"{name} is for labels that are states, but {type(self.structure).__name__} "
                    "reads its labels with its own cost method. Use one or the other."
                )

    def _read_states(
        self, settings: Settings, user: UserStructure, data: Packed, y: Any
    ) -> tuple[Codebook, Packed, Tables]:
        n_classes, loss = user.n_states, settings.target
        if self.cost is not None and not hasattr(self.cost, "keys") and np.ndim(self.cost) == 2:
            n_classes = len(self.cost)
        elif self.reject_cost is not None and not loss.models_classes:
            n_classes = max(user.n_states - 1, 1)
        codebook = Codebook(self.missing_label, self.annotation, n_classes)
        codes = codebook.encode(y, data.lengths, self._unit)
        tables = self._tables(codebook, np.bincount(codes, minlength=codebook.n_codes))
        if loss.n_states(tables) != user.n_states:
            raise ValueError(
                f"With loss={self.loss!r}, cost and reject_cost call for "
                f"{loss.n_states(tables)} states, but the structure has {user.n_states}."
            )
        data = replace(data, codes=codes)
        user.check_possible(data, tables.evidence)
        return codebook, data, tables

    def _start(self, old: Model, prepared: Prepared) -> NDArray:
        if len(self.coef_) != self.structure.n_weights:
            raise ValueError(
                f"The fitted model has {len(self.coef_)} weights, but the structure now has "
                f"{self.structure.n_weights}. Call fit with warm_start=False."
            )
        return prepared.encoder.to_predictor(self.coef_)

    def _held_labels(
        self, encoder: UserStructure, codebook: Codebook, data: Packed, y: Any, costs: Any
    ) -> tuple[Packed, Tables]:
        if hasattr(encoder.structure, "cost"):
            return own_cost_tables(encoder, data, y)
        return super()._held_labels(encoder, codebook, data, y, costs)

    def _pins(self, model: Model, data: Packed, pinned: Any) -> tuple[Packed, NDArray]:
        data, evidence = super()._pins(model, data, pinned)
        model.encoder.check_possible(data, evidence)
        return data, evidence

    def _model_of(self, prepared: Prepared, settings: Settings, trained: Trained) -> Model:
        model = super()._model_of(prepared, settings, trained)
        rule = model.rule
        if hasattr(self.structure, "cost"):
            model = replace(model, task_cost=None, score_cost=None)
            rule = "argmax" if rule == "marginals" else rule
        if trained.loss.per_part and rule == "argmax":
            rule = "additive"
        return replace(model, weights=trained.weights.astype(np.float64), rule=rule, sgd_state=None)
