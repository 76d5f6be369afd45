"""A loss on one batch at a time. It holds no data, so it can be sent to where the data are."""

from dataclasses import dataclass, fields
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pslearn._core.evaluator import Evaluator
from pslearn._data import Examples, Packed, Tables
from pslearn._losses import Formula
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn.solvers import (
    CoordinateSteps,
    LinearSteps,
    MinibatchSteps,
    Network,
    NetworkSteps,
    StepRule,
)


@dataclass(frozen=True, eq=False)
class BatchLoss:
    predictor: Predictor
    tables: Tables  # the shared ones
    formula: Formula  # over those
    n_threads: int
    anchor: NDArray | None = None  # of a majoriser; see `Backend.anchor`

    def __reduce__(self) -> tuple:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def formula_for(self, data: Packed) -> Formula:
        if data.tables is None:
            return self.formula
        if (known := self._formulas.get(data.tables)) is None:
            known = self._formulas[data.tables] = self.formula.on(data.tables_or(self.tables))
        return known

    @cached_property
    def _formulas(self) -> WeakKeyDictionary[Tables, Formula]:
        """Each lasts as long as its batch stays loaded."""
        return WeakKeyDictionary()

    @property
    def nonnegative(self) -> NDArray[np.int64]:
        return self.predictor.structure.nonnegative

    @cached_property
    def step_rule(self) -> StepRule:
        """The quickest kind of stochastic step that the scores allow."""
        predictor, scorer = self.predictor, self.predictor.scorer
        if not isinstance(predictor, CompiledPredictor):
            return CoordinateSteps()
        if isinstance(scorer, Network):
            return NetworkSteps(scorer, predictor.n_state_rows)
        return LinearSteps() if scorer.linear else MinibatchSteps()

    @property
    def steps_by_parts(self) -> bool:
        """Whether stochastic steps take each labelled part as an example."""
        is_per_part = self.formula.surrogate is not None and self.predictor.structure.has_part_codes
        return is_per_part and self.step_rule.mixes_parts

    def evaluator(self, data: Packed) -> Evaluator:
        assert isinstance(self.predictor, CompiledPredictor)
        return self.predictor.structure.evaluators(data, self.formula_for(data), np.float32, 1)[0]

    def add_gradient(
        self,
        data: Packed,
        examples: Examples,
        w: NDArray,
        gradient: NDArray | None,
        frozen: NDArray[np.int32] | None = None,
    ) -> float:
        """See `Predictor.add_gradient`."""
        formula = self.formula_for(data)
        return self.predictor.add_gradient(
            data, examples, formula, w, gradient, frozen, self.n_threads
        )

    def subtracted_argmax(self, data: Packed, examples: Examples, w: NDArray) -> NDArray[np.int32]:
        """The best states at ``w`` under the subtracted term, for every part of the data."""
        minus, predictor = self.formula_for(data).minus, self.predictor
        assert minus is not None
        frozen = np.zeros(data.offsets[-1], np.int32)
        given = data.conditioned() if minus.is_evidence else data
        frozen[data.parts(examples)] = predictor.decode(
            given, w, examples, table=minus.table, n_threads=self.n_threads
        )
        return frozen
