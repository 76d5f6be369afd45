"""The predictor of a structure written in NumPy, which gives its own scores."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Examples, Packed, Tables
from pslearn._losses import Formula
from pslearn._predictors.example_loss import ExampleLoss, augmented
from pslearn._predictors.predictor import Predictor
from pslearn.structures import PythonOracle

_WORK_PER_EXAMPLE = 2e6  # a few NumPy calls take as long as this many compiled multiply-adds
_WORK_PER_SCORE = 2000
_PROBES = 64


class Inputs(NamedTuple):
    """The geometry of the data: the examples as they were given."""

    X: list[Any]
    exists: list[NDArray[np.bool_]]  # for each example, the (parts, states) that its scores allow


@dataclass(frozen=True)
class PythonPredictor(Predictor):
    """It runs on one thread. Without marginals, each part has the softmax of its scores."""

    structure: PythonOracle

    @property
    def n_weights(self) -> int:
        return self.structure.n_weights

    def _tables(
        self, data: Packed, w: NDArray, examples: Examples | None, table: NDArray | None
    ) -> Iterator[tuple[Any, NDArray]]:
        for i in data.everything if examples is None else examples:
            x = data.geometry.X[i]
            codes = None if table is None else _own(data, data.codes, i)
            yield x, augmented(self.structure.scores(x, w), table, codes)

    def _stacked(self, tables: list[NDArray], fill: float) -> NDArray:
        pads = [[(0, 0), (0, self.structure.n_states - table.shape[1])] for table in tables]
        wide = [np.pad(t, pad, constant_values=fill) for t, pad in zip(tables, pads, strict=True)]
        return np.concatenate([np.empty((0, self.structure.n_states)), *wide])

    def scores(self, data: Packed, w: NDArray, n_threads: int = 1) -> NDArray:
        return self._stacked([unary for _, unary in self._tables(data, w, None, None)], -np.inf)

    def decode(
        self, data: Packed, w: NDArray, examples: Examples | None = None, **options: Any
    ) -> NDArray[np.int32]:
        tables = self._tables(data, w, examples, options.get("table"))
        found = [self.structure.argmax(x, unary, w) for x, unary in tables]
        return np.concatenate([np.empty(0, np.int32), *found], dtype=np.int32)

    def marginals(
        self, data: Packed, w: NDArray, examples: Examples | None = None, **options: Any
    ) -> NDArray:
        temperature, found = options.get("temperature", 1.0), []
        for x, unary in self._tables(data, w, examples, options.get("table")):
            if self.structure.has_marginals:
                marginals = self.structure.marginals(x, unary / temperature, w / temperature)[1]
            else:
                marginals = np.exp((unary - unary.max(axis=1, keepdims=True)) / temperature)
                marginals /= marginals.sum(axis=1, keepdims=True)
            found.append(marginals)
        return self._stacked(found, 0.0)

    def log_losses(
        self, data: Packed, examples: Examples, w: NDArray, tables: Tables, temperature: float
    ) -> NDArray[np.float64]:
        if not self.structure.has_marginals:
            return np.zeros(len(examples))
        return super().log_losses(data, examples, w, tables, temperature)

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
            weight = 1.0 if data.sample_weight is None else float(data.sample_weight[i])
            codes, states = _own(data, data.codes, i), _own(data, frozen, i)
            loss = ExampleLoss(self.structure, formula, data.geometry.X[i], codes, states)
            value, slope = loss.value_and_grad(w)
            total += weight * value
            if gradient is not None:
                gradient += weight * slope
        return total

    def work_per_part(self, data: Packed) -> int:
        per_example = _WORK_PER_EXAMPLE + 50 * self.n_weights
        n_parts = max(len(data.rows), 1)
        return int(per_example * len(data) / n_parts + _WORK_PER_SCORE * self.structure.n_states)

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


def _own(data: Packed, values: Any, example: int) -> Any:
    """One example's share of an array that has a value for each part."""
    return None if values is None else values[data.offsets[example] : data.offsets[example + 1]]
