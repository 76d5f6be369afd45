"""A fitted model: everything that prediction reads, in one object that never changes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, padded
from pslearn._losses import widened
from pslearn._training._decisions import class_marginals, onto_simplex
from pslearn.annotation import Codebook
from pslearn.solvers import Descent
from pslearn.structures._compiled import CompiledStructure


@dataclass(frozen=True, eq=False)
class Query:
    """Examples to predict, and what their predictions must respect."""

    data: Packed
    pins: NDArray[np.float64] | None = None  # evidence (codes, classes), for `data.codes`
    pairwise: NDArray | None = None  # in place of the model's pairwise rows
    n_threads: int = 1


@dataclass(frozen=True, eq=False)
class Model:
    encoder: Any  # X to rows; has n_dense, n_sparse, scale, shift and copy()
    codebook: Codebook
    structure: CompiledStructure
    weights: NDArray[np.float32]  # flat
    decisions: NDArray  # the classes, then the decisions that are not labels
    task_cost: NDArray[np.float64]  # (classes, decisions), with class weights
    score_cost: NDArray[np.float64]  # the same without them
    # How scores become decisions: "argmax"; or by the least expected cost, with chances from the
    # "marginals" or from a "projection" of the scores onto the simplex.
    rule: str
    temperature: float
    counts: NDArray[np.int64]  # how often each code has been seen
    extras: dict[str, Any] = field(default_factory=dict)  # an estimator's own plain data
    descent: Descent | None = None  # where `partial_fit` goes on

    @property
    def n_classes(self) -> int:
        return len(self.task_cost)

    def pin_table(self, query: Query, n_states: int, scale: float) -> NDArray | None:
        if query.pins is None:
            return None
        return padded(widened(query.pins * scale, n_states), np.float32)

    def argmax(self, query: Query) -> NDArray[np.int32]:
        """The states with the highest score, stacked."""
        return self.structure.decode(
            query.data,
            self.weights,
            table=self.pin_table(query, self.structure.n_states, self.temperature),
            pairwise=query.pairwise,
            n_threads=query.n_threads,
        )

    def scores(self, query: Query) -> NDArray[np.float32]:
        """The stacked (parts, states) unary scores."""
        n_states = self.structure.n_states
        found = self.structure.map_scores(
            lambda oracle, chunk, unary: unary[:, :n_states],
            query.data,
            self.weights,
            n_threads=query.n_threads,
        )
        return np.concatenate([np.empty((0, n_states), np.float32), *found])

    def probabilities(self, query: Query) -> NDArray[np.float64]:
        """The stacked (parts, classes) chances."""
        if self.rule == "projection":
            chances = onto_simplex(self.scores(query))
            if query.pins is not None:
                chances = (chances + 1e-12) * np.exp(query.pins)[query.data.codes]
        else:
            chances = class_marginals(
                self.structure,
                query.data,
                self.weights,
                self.n_classes,
                self.temperature,
                table=self.pin_table(query, self.structure.n_states, self.temperature),
                pairwise=query.pairwise,
                n_threads=query.n_threads,
            ).astype(np.float64)
        chances /= chances.sum(axis=1, keepdims=True)
        return chances

    def gains(self, query: Query) -> NDArray[np.float64]:
        """Minus each decision's expected cost, (parts, decisions); -inf where a pin forbids it."""
        gains = self.probabilities(query) @ -self.task_cost
        if query.pins is not None:
            gains[np.isinf(widened(query.pins, gains.shape[1]))[query.data.codes]] = -np.inf
        return gains

    def decide(self, query: Query) -> NDArray[np.integer]:
        """An index into ``decisions`` for each part."""
        return self.argmax(query) if self.rule == "argmax" else self.gains(query).argmax(axis=1)

    def linear_weights(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """(states, features) coefficients and (states,) intercepts, in the units of X."""
        rows = self.structure.split(self.weights)[1][:, : self.structure.n_states]
        coefficients = rows[1:].T * self.encoder.scale
        return coefficients, rows[0] - coefficients @ self.encoder.shift

    def carried(
        self, structure: CompiledStructure, decisions: NDArray, matrix: NDArray | None = None
    ) -> NDArray[np.float32]:
        """These weights, or a ``matrix`` like them, laid out for more classes and features."""
        old = self.weights.reshape(self.structure.shape) if matrix is None else matrix
        place = {value: k for k, value in enumerate(decisions[: structure.n_states].tolist())}
        known = self.decisions[: self.structure.n_states].tolist()
        if not set(known) <= place.keys():
            raise ValueError(
                "The fitted model has decisions that the present cost, reject_cost and loss do "
                "not, so training cannot go on from it. Call fit with warm_start=False."
            )
        new = np.zeros(structure.shape, np.float32)
        states = np.array([place[value] for value in known])
        structure.carry(old, self.structure.n_pairwise_rows, states, new)
        return new

    def carried_descent(
        self, fresh: Descent, structure: CompiledStructure, decisions: NDArray
    ) -> Descent:
        """A copy of this model's descent for more classes and features; ``fresh`` is at zero."""
        old = self.descent
        iterate = None if old is None or old.lag is None else old.weights
        fresh.weights[:] = self.carried(structure, decisions, iterate)
        if old is None:
            return fresh
        lag = None if old.lag is None else self.carried(structure, decisions, old.lag)
        # Pairwise rows move when a class arrives, and then start again with full steps.
        before, now = self.structure.n_pairwise_rows, structure.n_pairwise_rows
        skipped = 0 if before == now else before
        first = skipped + now - before
        fresh.rows[first : first + len(old.rows) - skipped] = old.rows[skipped:]
        return replace(old, weights=fresh.weights, rows=fresh.rows, lag=lag)
