"""Go on from a fitted model with one batch of a stream, at a cost that follows the batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed
from pslearn._model import Model, warm_sgd_state
from pslearn._predictors import CompiledPredictor
from pslearn._training import InMemory, Problem, Settings, Trained, first_loss
from pslearn.annotation import IndicatorFeatures, Targets
from pslearn.solvers import PatchedState, SGDState

Step = Callable[[Problem, SGDState], Trained]

_FEWEST_PATCHED = 1 << 18  # weights; fewer are copied as quickly as a patch is made
_ROWS_PER_ENTRY = 4  # of the model, for each feature in the batch, from which a patch pays


@dataclass(frozen=True)
class ModelSoFar:
    """A fitted model as a relabeller's `Helper`, for a batch that may add features and classes."""

    model: Model
    classes: list[Any]

    def predict_proba(
        self, batch: Packed, given: Targets | None = None, features: IndicatorFeatures | None = None
    ) -> NDArray[np.float64]:
        assert given is None and features is None
        model = self.model
        rows = batch.rows.with_features(np.arange(batch.rows.n_sparse) < model.encoder.n_sparse)
        known = [self.classes.index(value) for value in model.codebook.classes.tolist()]
        found = np.zeros((len(rows), len(self.classes)))
        found[:, known] = model.predictor.class_probabilities(
            replace(batch, rows=rows),
            model.weights,
            len(known),
            model.temperature,
        )
        return found


def stepped(
    old: Model | None, problem: Problem, settings: Settings, decisions: NDArray, step: Step
) -> Trained:
    """``step`` from a copy of the old model's state, or of just the rows that the batch uses."""
    predictor = problem.predictor
    assert isinstance(predictor, CompiledPredictor)
    patched = None if old is None or settings.l1_ratio else _patchable(old, problem, decisions)
    if patched is None:
        formula = first_loss(problem, settings).formula(problem.tables)
        state = problem.risk(formula).sgd_state(None)
        return step(problem, warm_sgd_state(old, state, predictor, decisions) if old else state)
    data, examples = next(problem.batches())
    used, indices = np.unique(data.rows.indices, return_inverse=True)
    data = replace(
        data, rows=replace(data.rows, indices=indices.astype(np.int32), n_sparse=len(used))
    )
    small = replace(predictor, n_features=data.rows.n_dense + len(used))
    n_shared = small.shape[0] - len(used)
    rows = np.concatenate([np.arange(n_shared), n_shared + used], dtype=np.int64)
    state = patched.take(rows)
    trained = step(replace(problem, predictor=small, backend=InMemory(data, examples)), state)
    patched = patched.put(rows, state, trained.alpha, predictor.shape[0])
    weights = np.empty(0, np.float32)  # the model works them out if it is asked to predict
    return replace(
        trained, problem=problem, predictor=predictor, weights=weights, sgd_state=patched
    )


def _patchable(old: Model, problem: Problem, decisions: NDArray) -> PatchedState | None:
    """The old state, if it is large and keeps its layout, and the batch is small beside it."""
    state, predictor, batch = old.sgd_state, problem.predictor, problem.backend.whole()
    if isinstance(state, SGDState):
        state = None if state.update_sum is None else PatchedState.of(state)
    is_alike = predictor.structure == old.structure and decisions.tolist() == old.decisions.tolist()
    if state is None or batch is None or not (is_alike and predictor.scorer.linear):
        return None
    # Each batch copies the patch, so it is folded in once that has cost as much as folding does.
    n_copied = state.n_copied + _ROWS_PER_ENTRY * len(batch.data.rows.indices)
    pays = n_copied + batch.data.rows.n_dense < state.n_rows
    return state if pays and predictor.n_weights >= _FEWEST_PATCHED else None
