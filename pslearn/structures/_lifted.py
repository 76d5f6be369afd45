"""The adapter that lifts a structure written in NumPy to the batch interface."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed, Tables
from pslearn._losses import Formula
from pslearn.solvers import Descent, Penalty, Vector, nonnegative_indices
from pslearn.structures._batch import BatchStructure
from pslearn.structures._checked import Checked
from pslearn.structures._example_loss import ExampleLoss, augmented

# Each weight has its own step, at first _RATE / sqrt(_CAUTION * |features|^2).
_RATE = 2.0
_CAUTION = 2.0
_WORK_PER_EXAMPLE = 2e6  # a few NumPy calls take as long as this many compiled multiply-adds
_WORK_PER_SCORE = 2000
_PROBES = 64


class Inputs(NamedTuple):
    """The geometry of the data: the examples as they were given."""

    X: list[Any]
    exists: list[NDArray[np.bool_]]  # for each example, the (parts, states) that its scores allow


class Lifted(BatchStructure):
    """It runs on one thread. Without marginals, each part's chances are its scores' softmax."""

    has_pairwise = convex = ragged = True

    def __init__(self, structure: Checked, n_states: int) -> None:
        self.structure, self.n_states, self.n_weights = structure, n_states, structure.n_weights
        self.exact, self.has_marginals = structure.exact, structure.has_marginals
        self.nonnegative = nonnegative_indices(structure.given)  # type: ignore[arg-type]

    def _tables(
        self, data: Packed, w: NDArray, examples: Examples | None, table: NDArray | None
    ) -> Iterator[tuple[Any, NDArray]]:
        for i in data.everything if examples is None else examples:
            x = data.geometry.X[i]
            codes = None if table is None else _own(data, data.codes, i)
            yield x, augmented(self.structure.scores(x, w), table, codes)

    def _stacked(self, tables: list[NDArray], fill: float) -> NDArray:
        pads = [[(0, 0), (0, self.n_states - table.shape[1])] for table in tables]
        wide = [np.pad(t, pad, constant_values=fill) for t, pad in zip(tables, pads, strict=True)]
        return np.concatenate([np.empty((0, self.n_states)), *wide])

    def scores(self, data: Packed, w: NDArray, n_threads: int = 1) -> NDArray:
        return self._stacked([unary for _, unary in self._tables(data, w, None, None)], -np.inf)

    def decode(
        self, data: Packed, w: NDArray, examples: Examples | None = None, **options: Any
    ) -> NDArray[np.int32]:
        tables = self._tables(data, w, examples, options.get("table"))
        found = [self.structure.argmax(x, unary, w) for x, unary in tables]
        return np.concatenate([np.empty(0, np.int32), *found], dtype=np.int32)

    def posterior(
        self, data: Packed, w: NDArray, examples: Examples | None = None, **options: Any
    ) -> NDArray:
        temperature, found = options.get("temperature", 1.0), []
        for x, unary in self._tables(data, w, examples, options.get("table")):
            if self.has_marginals:
                chances = self.structure.marginals(x, unary / temperature, w / temperature)[1]
            else:
                chances = np.exp((unary - unary.max(axis=1, keepdims=True)) / temperature)
                chances /= chances.sum(axis=1, keepdims=True)
            found.append(chances)
        return self._stacked(found, 0.0)

    def log_losses(
        self, data: Packed, examples: Examples, w: NDArray, tables: Tables, temperature: float
    ) -> NDArray[np.float64]:
        if not self.has_marginals:
            return np.zeros(len(examples))
        return super().log_losses(data, examples, w, tables, temperature)

    def of_example(
        self, data: Packed, i: int, formula: Formula, w: Vector, frozen: NDArray | None = None
    ) -> tuple[float, Vector]:
        """The weighted loss of one example, and its gradient."""
        weight = 1.0 if data.sample_weight is None else float(data.sample_weight[i])
        codes, frozen = _own(data, data.codes, i), _own(data, frozen, i)
        loss = ExampleLoss(self.structure, formula, data.geometry.X[i], codes, frozen)
        value, gradient = loss.value_and_grad(w)
        return weight * value, weight * gradient

    def add_gradient(
        self,
        data: Packed,
        examples: Examples,
        formula: Formula,
        w: NDArray,
        gradient: NDArray | None,
        frozen: NDArray[np.int32] | None,
        n_threads: int,
    ) -> float:
        total = 0.0
        for i in examples:
            value, slope = self.of_example(data, i, formula, w, frozen)
            total += value
            if gradient is not None:
                gradient += slope
        return total

    def descent(self, formula: Formula, squared_norm: float, start: NDArray | None) -> Descent:
        weights = np.zeros((self.n_weights, 1))
        if start is not None:
            weights[:, 0] = start
        rate = _RATE * formula.margin / np.sqrt(squared_norm)
        descent = Descent.at(weights, float(rate), _CAUTION * formula.pull**2)
        descent.may_fork = False
        return descent

    def stepper(self, descent: Descent, penalty: Penalty) -> "_Stepper":
        return _Stepper(self, descent, penalty)

    def evaluator(self, data: Packed, formula: Formula) -> Formula:
        return formula

    def work_per_part(self, data: Packed) -> int:
        per_example = _WORK_PER_EXAMPLE + 50 * self.n_weights
        n_parts = max(len(data.rows), 1)
        return int(per_example * len(data) / n_parts + _WORK_PER_SCORE * self.n_states)

    def squared_norm(self, data: Packed, examples: Examples) -> float:
        """Probed by the gradient of one state against another."""
        rng, norms = np.random.default_rng(0), []
        for i in examples[np.linspace(0, len(examples) - 1, _PROBES).astype(int)]:
            x, exists = data.geometry.X[i], data.geometry.exists[i]
            part = rng.choice(np.flatnonzero(_own(data, data.codes, i)))
            if exists[part].sum() > 1:
                residual = np.zeros(exists.shape)
                residual[part, rng.choice(np.flatnonzero(exists[part]), 2, replace=False)] = 1, -1
                norms.append(np.sum(self.structure.unary_gradient(x, residual) ** 2) / 2)
        return float(np.mean(norms)) if any(norms) else 1.0


class _Stepper:
    def __init__(self, structure: Lifted, descent: Descent, penalty: Penalty) -> None:
        self._structure, self._descent, self._penalty = structure, descent, penalty
        self._shrinker = penalty.shrinker(descent)

    def run(self, evaluator: Formula, data: Packed, examples: Examples, negligible: float) -> float:
        descent, alpha, signed = self._descent, self._penalty.alpha, self._structure.nonnegative
        w, squares, total = descent.weights[:, 0], descent.rows[:, 0], 0.0
        for i in examples:
            value, gradient = self._structure.of_example(data, i, evaluator, w)
            total += value
            squares += gradient**2
            stiffness = np.sqrt(squares) / descent.rate + alpha * descent.n_steps / 2
            moved = (stiffness * w - gradient) / (stiffness + alpha)
            moved[signed] = np.maximum(moved[signed], 0)
            descent.n_steps += 1
            if descent.lag is not None:
                descent.lag[:, 0] += descent.clock * (moved - w)
                descent.n_averaged += 1
                descent.clock += descent.n_averaged
            w[:] = moved
            if self._shrinker is not None:
                self._shrinker.pay()
        return total

    def finish(self) -> float:
        if self._shrinker is not None:
            return self._shrinker.finish()
        return self._penalty.value(self._descent.weights[:, 0])


def _own(data: Packed, values: Any, example: int) -> Any:
    """One example's share of an array that has a value for each part."""
    return None if values is None else values[data.offsets[example] : data.offsets[example + 1]]
