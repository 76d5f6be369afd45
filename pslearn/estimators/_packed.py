"""Fitting and scoring for the estimators whose examples pack into feature rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from pslearn._data import Packed, Tables
from pslearn._threads import thread_count
from pslearn._training._channels import chooses_recall, forget_recall, learn_channel
from pslearn._training._checkpoint import Journal
from pslearn._training._memory import check_memory
from pslearn._training._packed import PackedProblem
from pslearn._training._problem import Problem
from pslearn._training._recipe import Trained, train, train_more
from pslearn._training._settings import Settings
from pslearn._training._stages import first_loss
from pslearn.annotation import Codebook, mean_cost, task_cost
from pslearn.estimators._base import Estimator, checked_weights
from pslearn.estimators._model import Model, Query
from pslearn.estimators._pruning import pruned
from pslearn.solvers import Monitor
from pslearn.structures._compiled import CompiledStructure


@dataclass(frozen=True, eq=False)
class Prepared:
    """Training data, encoded."""

    encoder: Any
    codebook: Codebook
    structure: CompiledStructure
    problem: Problem
    counts: NDArray[np.int64]  # of each code, earlier fits included
    extras: dict[str, Any]


class PackedEstimator(Estimator):
    """A subclass supplies the three methods that raise here, and the public ones."""

    _unit: ClassVar[str] = "example"  # what errors call one
    _model: Model

    def _new_encoder(self) -> Any:
        raise NotImplementedError

    def _pack(self, encoder: Any, X: Any, grow: bool, **layout: Any) -> Packed:
        """X without codes. With ``grow`` the encoder learns from it."""
        raise NotImplementedError

    def _structure(self, n_states: int, n_features: int, data: Packed) -> CompiledStructure:
        raise NotImplementedError

    def _label_shapes(self, data: Packed) -> Any:
        """Each example's number or shape of labels; None if y is flat."""
        return data.lengths

    def _extras(self, data: Packed, codebook: Codebook, tables: Tables, old: Model | None) -> dict:
        """Plain data that the subclass keeps in the model."""
        return {}

    def _own_attributes(self, model: Model) -> dict[str, Any]:
        """The subclass's fitted attributes."""
        return {}

    def _decide(self, model: Model, query: Query) -> NDArray[np.integer]:
        return model.decide(query)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    @property
    def coef_(self) -> NDArray[np.float64]:
        """The (n_classes, n_features) weights in the units of X, and a row per other decision."""
        return self._fitted().linear_weights()[0]

    @property
    def intercept_(self) -> NDArray[np.float64]:
        """The constant score of each row of ``coef_``."""
        return self._fitted().linear_weights()[1]

    def prune(self, tolerance: float = 3e-4) -> Self:
        """Drop the weakest weights of sparse features, so that ``save`` writes a small file.

        The weights that go hold at most ``tolerance`` of the sum of squares of them all. Named
        features that lose every weight are forgotten. Dense features are left as they are.
        """
        self._model = pruned(self._fitted(), tolerance)
        return self

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        validation: Any = None,
        *,
        checkpoint: Any = None,
        spread: Callable[[Any], Problem] | None = None,
        **layout: Any,
    ) -> Self:
        """``spread`` turns the problem into one that runs on a cluster."""
        settings, monitor, rng = self._settings(), self._monitor(), self._rng()
        old = getattr(self, "_model", None) if self.warm_start else None
        prepared = self._prepare(settings, old, X, y, sample_weight, None, **layout)
        if spread is not None:
            prepared = replace(prepared, problem=spread(prepared.problem))
        return self._train(prepared, settings, monitor, rng, old, validation, checkpoint)

    def _train(
        self,
        prepared: Prepared,
        settings: Settings,
        monitor: Monitor,
        rng: np.random.Generator,
        old: Model | None,
        validation: Any,
        checkpoint: Any = None,
    ) -> Self:
        forget_recall(prepared.codebook)
        held = None if validation is None else self._validation(prepared, validation)
        labels = prepared.codebook, prepared.counts
        tables_for = partial(self._tables_for, *labels)
        journal = None
        if checkpoint is not None:  # before the first use of rng, which it restores
            seed = self.random_state
            journal = Journal(checkpoint, prepared.problem, settings, seed, rng, monitor)
        problem, held, plan = learn_channel(
            prepared.problem, held, *labels, tables_for, settings, monitor, rng
        )
        if journal is not None:
            problem, held = journal.attach(problem), journal.attach(held)
        prepared = replace(prepared, problem=problem)
        start = None
        if old is not None:
            start = old.carried(prepared.structure, self._decisions(prepared.codebook)).ravel()
        trained = train(prepared.problem, settings, monitor, rng, start, held, plan)
        return self._adopt(prepared, settings, trained)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any, **layout: Any) -> Self:
        settings, monitor, rng = self._settings(), self._monitor(), self._rng()
        if settings.solver not in ("auto", "sgd"):
            raise ValueError(
                f"partial_fit takes stochastic steps, so solver must be 'auto' or 'sgd', not "
                f"{settings.solver!r}. With a batch solver, use warm_start=True and fit."
            )
        old = getattr(self, "_model", None)
        if old is None and chooses_recall(self.annotation):
            raise ValueError(
                "partial_fit has no validation data on which to choose Unmarked's recall. Call fit "
                "first, or give a recall or share."
            )
        prepared = self._prepare(settings, old, X, y, sample_weight, classes, **layout)
        problem = prepared.problem
        if old is not None and not problem.n_examples:
            return self
        descent = problem.risk(first_loss(problem, settings).formula(problem.tables)).descent(None)
        if old is not None:
            decisions = self._decisions(prepared.codebook)
            descent = old.carried_descent(descent, prepared.structure, decisions)
        rng = np.random.default_rng([int(rng.integers(2**63)), descent.n_steps])
        alpha = None if settings.tunes_alpha else float(settings.alpha)
        trained = train_more(problem, settings, monitor, rng, descent, alpha)
        if old is not None:
            trained = replace(trained, history=self.history_ + trained.history)
        return self._adopt(prepared, settings, trained)

    def _prepare(
        self,
        settings: Settings,
        old: Model | None,
        X: Any,
        y: Any,
        sample_weight: Any,
        classes: Any,
        **layout: Any,
    ) -> Prepared:
        """Encode with copies of the old model's encoder and codebook, which stay as they are."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        n_threads = thread_count(self.n_jobs)
        encoder = self._new_encoder() if old is None else old.encoder.copy()
        codebook = (
            Codebook(self.missing_label, self.annotation) if old is None else old.codebook.copy()
        )
        if classes is not None:
            codebook.add_classes(classes)
        data = self._pack(encoder, X, True, **layout)
        codes = codebook.encode(y, self._label_shapes(data), self._unit)
        weights = checked_weights(sample_weight, len(data), self._unit)
        data = replace(data, codes=codes, sample_weight=weights)
        counts = np.bincount(codes, minlength=codebook.n_codes)
        tables, structure = self._layout(settings, old, encoder, codebook, counts, data)
        problem = PackedProblem.of(structure, data, tables, n_threads)
        extras = self._extras(data, codebook, tables, old)
        return Prepared(encoder, codebook, structure, problem, counts, extras)

    def _layout(
        self,
        settings: Settings,
        old: Model | None,
        encoder: Any,
        codebook: Codebook,
        counts: NDArray[np.int64],
        data: Any,
    ) -> tuple[Tables, CompiledStructure]:
        """The tables and structure of a model that fits in memory. ``counts`` gains the old."""
        if old is not None:
            counts[: len(old.counts)] += old.counts
        n_classes, n_features = len(codebook.classes), encoder.n_dense + encoder.n_sparse
        # Before the tables, which take long for as many classes as would be refused.
        check_memory(n_classes * n_features, n_classes, n_features, settings.solver)
        tables = self._tables(codebook, counts)
        structure = self._structure(settings.n_states(tables), n_features, data)
        check_memory(structure.n_weights, n_classes, n_features, settings.solver)
        return tables, structure

    def _validation(self, prepared: Prepared, validation: Any) -> Problem:
        if not (isinstance(validation, tuple | list) and len(validation) == 2):
            raise ValueError("validation must be a pair (X, y), in the forms that fit takes.")
        try:
            data = self._pack(prepared.encoder, validation[0], False)
            codes, tables = prepared.codebook.for_scoring(
                validation[1],
                self._label_shapes(data),
                self._unit,
                prepared.problem.tables.task_cost,
            )
            if not codes.any():
                raise ValueError("y has no label anywhere.")
        except ValueError as error:
            raise ValueError(f"In validation: {error}") from None
        return PackedProblem.of(prepared.structure, replace(data, codes=codes), tables)

    def _decisions(self, codebook: Codebook) -> NDArray:
        return codebook.decisions(self.cost, self.reject_cost, self.reject_label)

    def _adopt(self, prepared: Prepared, settings: Settings, trained: Trained) -> Self:
        codebook, costs = prepared.codebook, prepared.problem.tables.task_cost
        classes = codebook.classes.tolist()
        is_hamming = np.array_equal(costs, costs.max() * (1 - np.eye(len(costs))))
        streaming = trained.descent is not None and trained.descent.lag is not None
        rule = "argmax"
        if settings.per_part == "square":
            rule = "projection"
        elif settings.loss == "likelihood" and not is_hamming:
            rule = "marginals"
        elif streaming and trained.stage == "likelihood start" and not is_hamming:
            rule = "marginals"  # a stream's start has not been shifted towards the costs
        model = Model(
            prepared.encoder,
            codebook,
            prepared.structure,
            trained.weights.astype(np.float32, copy=False),
            self._decisions(codebook),
            costs,
            task_cost(classes, self.cost, self.reject_cost, self.reject_label)[0],
            rule,
            trained.temperature,
            prepared.counts,
            prepared.extras,
            trained.descent,
        )
        self.__dict__.update(
            self._outcome(trained, codebook), **self._own_attributes(model), _model=model
        )
        return self

    def _query(self, model: Model, X: Any, pinned: Any = None, **layout: Any) -> Query:
        data = self._pack(model.encoder, X, False, **layout)
        n_threads = thread_count(self.n_jobs)
        if pinned is None:
            return Query(data, n_threads=n_threads)
        try:
            codes, tables = model.codebook.for_pins(pinned, self._label_shapes(data), self._unit)
        except ValueError as error:
            raise ValueError(f"In pinned: {error}") from None
        return Query(replace(data, codes=codes), tables.evidence, n_threads=n_threads)

    def _score(self, X: Any, y: Any, sample_weight: Any, **layout: Any) -> float:
        """One less the mean cost of a labelled part, corrected for the annotation channel."""
        model = self._fitted()
        query = self._query(model, X, **layout)
        data = query.data
        codes, tables = model.codebook.for_scoring(
            y, self._label_shapes(data), self._unit, model.score_cost
        )
        weights = checked_weights(sample_weight, len(data), self._unit)
        by_part = None if weights is None else np.repeat(weights, data.lengths)
        return 1 - mean_cost(tables, codes, self._decide(model, query), by_part)
