"""The training side of the relabelling step: helper models, and a batch under new targets."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Tables
from pslearn._losses import CrossEntropy, Formula, Term, widened
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._training.calibration import fit_temperature
from pslearn._training.folds import Folds, mean_copies, only
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn._training.stages import Stages, default_alpha
from pslearn.annotation import Helper, IndicatorFeatures, Targets, build_tables
from pslearn.solvers import Monitor
from pslearn.structures import BaseStructure, CompiledStructure

# Among many features a helper gets this many epochs, if they make that many steps.
_QUICK_EPOCHS, _QUICK_STEPS = 3, 600
# A feature is common if this share of the parts has it, and at least so many. Shapes, short affixes
# and function words are, and almost no name is.
_COMMON_SHARE, _COMMON_COUNT = 1 / 500, 4


def with_targets(
    batch: Packed, targets: Targets, task_cost: NDArray[np.float64], structure: BaseStructure
) -> Packed:
    codes = np.asarray(targets.codes, np.int32)
    in_range = codes.min(initial=0) >= 0 and codes.max(initial=0) <= len(targets.rows.virtual)
    if codes.shape != (len(batch.rows),) or not in_range:
        raise ValueError("Targets need a code for each part, from 0 to their number of rows.")
    if targets.constraints is not None and not structure.has_runs:
        raise ValueError(
            "This annotation speaks of where the label changes along a sequence, so it needs a "
            "SequenceTagger."
        )
    weights = batch.sample_weight
    if targets.weights is not None:
        weights = batch.weights_of(batch.everything) * targets.weights
    tables = build_tables(targets.rows, task_cost)
    data = replace(batch, codes=codes, tables=tables, sample_weight=weights)
    if targets.constraints is not None and targets.constraints is batch.constraints:
        return data
    return replace(data, constraints=targets.constraints).reconciled(tables)[0]


def with_features(
    batch: Packed, features: IndicatorFeatures | None, columns: NDArray | None = None
) -> Packed:
    """The batch with these features too, at these sparse ``columns`` or else after its own."""
    if features is None:
        return batch
    rows = batch.rows
    if columns is None:
        columns = rows.n_sparse + np.arange(features.n_features)
        rows = replace(rows, n_sparse=rows.n_sparse + features.n_features)
    return replace(batch, rows=rows.with_indicators(np.append(columns, -1)[features.ids]))


def problem_of(predictor: Predictor, batch: Packed, shared: Tables | None = None) -> Problem:
    """The problem of one batch in memory."""
    tables = batch.tables if shared is None else batch.tables_or(shared)
    assert tables is not None
    return Problem.of(predictor, replace(batch, tables=None), tables)


@dataclass(frozen=True, eq=False)
class HelperTrainer:
    """See `pslearn.annotation.Trainer`. Helpers have the structure and scorer of ``predictor``."""

    predictor: Predictor
    n_classes: int
    monitor: Monitor
    rng: np.random.Generator

    @property
    def expired(self) -> bool:
        return self.monitor.expired

    @property
    def takes_features(self) -> bool:
        return isinstance(self.predictor, CompiledPredictor)

    def fit(
        self,
        batch: Packed,
        targets: Targets,
        *,
        regularization: float = 1.0,
        per_part: bool = False,
        features: IndicatorFeatures | None = None,
        log_prior: NDArray | None = None,
    ) -> "_Helper":
        predictor, structure = self.predictor, self.predictor.structure
        if not structure.has_part_codes:
            raise ValueError(
                "This annotation judges each label by a model, which a table of multiple labels "
                "does not allow. Fit one WeakLabelClassifier for each label."
            )
        data = self.with_targets(batch, targets)
        if features is not None:
            assert isinstance(structure, CompiledStructure)
            data = with_features(data, features)
            predictor = CompiledPredictor(structure, data.rows.n_dense + data.rows.n_sparse)
        if log_prior is not None:
            data = _with_prior(data, log_prior)
        whole = problem_of(predictor, data)
        if self.expired or not whole.n_examples:
            return _Helper(self, predictor, np.zeros(predictor.n_weights, np.float32))
        problem = whole.sample(np.arange(whole.n_examples)) if data.rows.n_sparse else whole
        is_exact = structure.has_marginals and structure.n_states == self.n_classes
        epochs = (
            _QUICK_EPOCHS
            if problem.n_steps * _QUICK_EPOCHS >= _QUICK_STEPS and not problem.has_few_features
            else None
        )
        settings = Settings(
            "likelihood" if is_exact and not per_part else "additive", max_iter=epochs
        )
        copies = mean_copies(batch, data.labelled())
        alpha = regularization * copies * default_alpha(problem)
        stages = Stages(problem, settings, alpha, self.monitor, self.rng, is_trial=True)
        if log_prior is None:
            weights = stages.start(loss=CrossEntropy() if per_part else None).weights
            return _Helper(self, predictor, whole.weights_from(problem, weights))
        prior, evidence = problem.tables.cost, widened(problem.tables.evidence, structure.n_states)
        formula = Formula(Term(prior, 1.0), Term(prior + evidence, 1.0), independent=not is_exact)
        weights = stages.minimise("likelihood", formula).weights
        return _Helper(self, predictor, whole.weights_from(problem, weights))

    def with_targets(self, batch: Packed, targets: Targets) -> Packed:
        """Whatever the task's costs, a helper is wanted for its class probabilities."""
        structure = self.predictor.structure
        return with_targets(
            batch, targets, 1 - np.eye(self.n_classes, structure.n_states), structure
        )

    def cross_fit(
        self,
        batch: Packed,
        targets: Targets,
        *,
        regularization: float = 1.0,
        common_features: bool = False,
    ) -> Helper:
        folds = Folds.of(batch, targets.codes > 0, 2, self.rng, cuts=False)
        seen = _with_common_features(batch) if common_features else batch
        halves = [targets._replace(codes=targets.codes * (folds.of_part == k)) for k in (0, 1)]
        helpers = [self.fit(seen, half, regularization=regularization) for half in reversed(halves)]
        # Common features cannot overfit, so their probabilities need no correction.
        if not common_features and folds.n_groups > 1:
            held = [problem_of(self.predictor, self.with_targets(batch, half)) for half in halves]
            pairs = list(zip(held, helpers, strict=True))
            temperature, _ = fit_temperature(
                lambda t: np.concatenate([own.log_losses(h.weights, t) for own, h in pairs])
            )
            helpers = [replace(helper, temperature=temperature) for helper in helpers]
        return _CrossFitted(folds, helpers)


@dataclass(frozen=True, eq=False)
class _Helper:
    trainer: HelperTrainer
    predictor: Predictor
    weights: NDArray
    temperature: float = 1.0

    def predict_proba(
        self, batch: Packed, given: Targets | None = None, features: IndicatorFeatures | None = None
    ) -> NDArray[np.float64]:
        """Examples with no label are not looked at."""
        n_classes, examples = self.trainer.n_classes, batch.labelled()
        data, predictor, table = with_features(batch, features), self.predictor, None
        if given is not None:
            data = self.trainer.with_targets(data, given).conditioned()
            assert data.tables is not None
            table = widened(data.tables.evidence * self.temperature, predictor.structure.n_states)
        found = np.full((len(batch.rows), n_classes), 1 / n_classes)
        if len(examples):
            found[batch.parts(examples)] = predictor.class_probabilities(
                data, self.weights, n_classes, self.temperature, examples, table
            )
        return found


@dataclass(frozen=True, eq=False)
class _CrossFitted:
    folds: Folds
    helpers: list[_Helper]  # each has not seen the fold of its number

    def predict_proba(
        self, batch: Packed, given: Targets | None = None, features: IndicatorFeatures | None = None
    ) -> NDArray[np.float64]:
        is_sample = batch.rows is self.folds.data.rows
        second = (self.folds.of_part if is_sample else self.folds.carried_to(batch)) == 1
        first, other = (
            helper.predict_proba(only(batch, parts), given, features)
            for helper, parts in zip(self.helpers, (~second, second), strict=True)
        )
        return np.where(second[:, None], other, first)


def _with_prior(data: Packed, log_prior: NDArray) -> Packed:
    """The labelled examples with a row for each part, whose ``cost`` is its prior."""
    tables, parts = data.tables, data.parts(data.labelled())
    assert tables is not None
    rows = np.append(0, data.codes[parts])
    prior = np.zeros((len(rows), tables.cost.shape[1]))
    prior[1:, : log_prior.shape[1]] = log_prior[parts]
    codes = np.zeros_like(data.codes)
    codes[parts] = np.arange(1, len(rows))
    own = Tables(
        tables.task_cost, tables.virtual[rows], prior, np.zeros(len(rows)), tables.evidence[rows]
    )
    return replace(data, codes=codes, tables=own)


def _with_common_features(batch: Packed) -> Packed:
    rows = batch.rows
    least = max(_COMMON_SHARE * len(rows), _COMMON_COUNT)
    is_common = np.bincount(rows.indices, minlength=rows.n_sparse) >= least
    few = rows.with_features(is_common)
    indices = np.flatnonzero(is_common).astype(np.int32)[few.indices]
    return replace(batch, rows=replace(few, indices=indices, n_sparse=rows.n_sparse))
