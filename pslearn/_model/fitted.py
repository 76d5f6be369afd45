"""A fitted model: everything that prediction reads, in one object that never changes."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, read_only
from pslearn._losses import widened
from pslearn._model.extras import Extras
from pslearn._model.state import restored_fields, stored_fields
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._storage import check_types
from pslearn.annotation import Codebook
from pslearn.solvers import PatchedState, SGDState
from pslearn.structures import BaseStructure, CompiledChain


@dataclass(frozen=True, eq=False)
class Query:
    """Examples to predict, and what their predictions must respect."""

    data: Packed
    pins: NDArray[np.float64] | None = None  # evidence (codes, classes), for `data.codes`
    pairwise: NDArray | None = None  # in place of the model's pairwise rows
    n_threads: int = 1


@dataclass(frozen=True, eq=False)
class Model:
    # X to rows. It has copy() and, but for a `UserStructure`,
    # n_dense, n_sparse, scale and shift.
    encoder: Any
    codebook: Codebook
    predictor: Predictor
    weights: NDArray  # flat; float32, but float64 in a StructuredModel
    decisions: NDArray  # the classes, then the decisions that are not labels
    task_cost: Any  # (classes, decisions), with class weights; None if the structure has its own
    score_cost: Any  # the same without them
    # How scores become decisions: "argmax"; or by the least expected cost, with probabilities from
    # the "marginals" or from a "projection" of the scores onto the simplex. "additive" decides as
    # "argmax" does, and takes its probabilities from each part's own scores.
    rule: str
    temperature: float
    counts: NDArray[np.int64]  # how often each code has been seen
    extras: Extras = field(default_factory=Extras)
    sgd_state: SGDState | PatchedState | None = None  # where `partial_fit` goes on

    def _state(self) -> dict[str, Any]:
        return stored_fields(self)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> "Model":
        state = state | {"extras": Extras.restored(state.get("extras", {}))}
        check_types(cls, {name: value for name, value in state.items() if name != "predictor"})
        return cls(**restored_fields(state))

    @property
    def structure(self) -> BaseStructure:
        return self.predictor.structure

    @property
    def compiled(self) -> CompiledPredictor:
        """The predictor, for any model but that of a user's structure."""
        assert isinstance(self.predictor, CompiledPredictor)
        return self.predictor

    @property
    def chain(self) -> CompiledChain:
        """The structure of a tagger. `Tagging.check_stored` holds a stored model to this."""
        return cast(CompiledChain, self.structure)

    @property
    def n_classes(self) -> int:
        return len(self.decisions if self.task_cost is None else self.task_cost)

    def pin_table(self, query: Query) -> NDArray | None:
        """What each code of the query adds to the scores."""
        if query.pins is None:
            return None
        return widened(query.pins * self.temperature, self.structure.n_states)

    def argmax(self, query: Query) -> NDArray[np.int32]:
        """The states with the highest score, stacked."""
        return self.predictor.decode(
            query.data,
            self.weights,
            table=self.pin_table(query),
            pairwise=query.pairwise,
            n_threads=query.n_threads,
        )

    def scores(self, query: Query) -> NDArray[np.float32]:
        """The stacked (parts, states) unary scores."""
        return self.predictor.scores(query.data, self.weights, query.n_threads)

    def probabilities(self, query: Query) -> NDArray[np.float64]:
        """The stacked (parts, classes) probabilities."""
        if self.rule == "projection":
            scores = self.scores(query)
            probabilities = onto_simplex(scores)
            if query.pins is not None:
                probabilities += 1e-12 * np.isfinite(scores)
                probabilities *= np.exp(query.pins)[query.data.codes]
        elif self.rule == "additive":
            scores = self.scores(query)[:, : self.n_classes] / self.temperature
            if query.pins is not None:
                scores += query.pins[query.data.codes]
            probabilities = np.exp(scores - scores.max(axis=1, keepdims=True))
        else:
            predictor = self.predictor.with_structure(self.structure.without_beam())
            probabilities = predictor.class_probabilities(
                query.data,
                self.weights,
                self.n_classes,
                self.temperature,
                table=self.pin_table(query),
                pairwise=query.pairwise,
                n_threads=query.n_threads,
            ).astype(np.float64)
        probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def gains(self, query: Query) -> NDArray[np.float64]:
        """Minus each decision's expected cost, (parts, decisions); -inf where a pin forbids it."""
        gains = self.probabilities(query) @ -self.task_cost
        if self.structure.ragged:
            gains[:, : self.structure.n_states][np.isinf(self.scores(query))] = -np.inf
        if query.pins is not None:
            gains[np.isinf(widened(query.pins, gains.shape[1]))[query.data.codes]] = -np.inf
        return gains

    def decide(self, query: Query) -> NDArray[np.integer]:
        """An index into ``decisions`` for each part."""
        if self.rule in ("argmax", "additive") or self.task_cost is None:
            return self.argmax(query)
        return self.gains(query).argmax(axis=1)

    def values(self, decided: NDArray[np.integer]) -> list[Any]:
        """What these indices into ``decisions`` stand for."""
        return self.decisions.astype(object)[decided].tolist()

    def linear_rows(self) -> NDArray:
        """The bias and a row for each feature, with a column for each state."""
        if not self.predictor.scorer.linear:
            raise AttributeError(
                "With hidden= or estimator= the scores are not linear in the features, so a "
                "feature has no weight of its own."
            )
        return self.compiled.split(self.weights)[1][:, : self.structure.n_states]

    def linear_weights(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(states, features) coefficients and (states,) intercepts, in the units of X."""
        rows = self.linear_rows()
        coefficients = rows[1:].T * self.encoder.scale
        return read_only(coefficients), read_only(rows[0] - coefficients @ self.encoder.shift)

    def whole_sgd_state(self) -> SGDState | None:
        state = self.sgd_state
        return state.whole() if isinstance(state, PatchedState) else state


def _weights_of(model: Model) -> NDArray:
    """After a small batch of a stream they are left empty, until something reads them."""
    if not vars(model)["weights"].size and isinstance(model.sgd_state, PatchedState):
        vars(model)["weights"] = model.sgd_state.average()
    return vars(model)["weights"]


Model.weights = property(_weights_of, lambda model, w: vars(model).update(weights=w))  # type: ignore[assignment, misc]


def onto_simplex(scores: NDArray) -> NDArray[np.float64]:
    """The nearest probability vector to each row. A score of -inf gets probability 0."""
    ranked = -np.sort(-scores.astype(np.float64), axis=1)
    levels = (np.cumsum(ranked, axis=1) - 1) / np.arange(1, scores.shape[1] + 1)
    return np.maximum(scores - levels.max(axis=1, keepdims=True), 0)
