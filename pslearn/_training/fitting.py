"""The training call behind every estimator: choose, relabel, and run the stages on all the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed
from pslearn._losses import Loss, is_hamming
from pslearn._predictors import Predictor
from pslearn._training import report
from pslearn._training.calibration import fit_temperature
from pslearn._training.checkpoint import Journal
from pslearn._training.folds import sample_of
from pslearn._training.options import Options
from pslearn._training.problem import Problem
from pslearn._training.recipe import all_stages
from pslearn._training.relabelling import HelperTrainer, with_features, with_targets
from pslearn._training.selection import select
from pslearn._training.settings import Settings
from pslearn._training.stages import Stage, Stages, default_alpha, first_loss
from pslearn.annotation import Relabeller
from pslearn.solvers import (
    LARGE_PASS,
    Monitor,
    PatchedState,
    Result,
    SGDState,
    checked_by_lbfgs,
    sgd,
    warn_if_short,
)

_RELABELLING_WORK = 2 * LARGE_PASS  # of a pass over the sample that a relabeller learns on
_EARLY_STOPPING_SHARE = 0.1
# Whoever cuts a fit of a huge corpus short does not want one more pass over it for the history.
_MOST_LABELS_SUMMED = 1_000_000


@dataclass(frozen=True, eq=False)
class Trained:
    problem: Problem  # under the learned targets; the weights suit it too
    predictor: Predictor
    weights: NDArray
    task_cost: NDArray[np.float64]
    loss: Loss  # whose decision rule suits these weights
    stage: str  # the one whose weights these are
    alpha: float
    history: list[dict[str, Any]]
    converged: bool
    relabeller: Relabeller | None = None
    # To go on with. Unless it is averaging, it has no weights.
    sgd_state: SGDState | PatchedState | None = None
    cost_scale: float = 1.0
    temperature: float = 1.0
    trials: tuple[dict[str, Any], ...] = ()
    selection: str = report.NO_TRIALS


def fit(
    problem: Problem,
    options: Options,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
    *,
    start: NDArray | None = None,
    validation: Problem | None = None,
    checkpoint: Any = None,
    seed: Any = None,
    spread: Callable[[Problem], Problem] | None = None,
) -> Trained:
    """Weights for ``problem``. Stages stop early on ``validation``, and ``spread`` moves their
    passes to a cluster."""
    check_problem(problem, settings)
    # Before the first use of rng, which it restores.
    journal = (
        None if checkpoint is None else Journal(checkpoint, problem, settings, seed, rng, monitor)
    )
    trial_monitor, is_one_way = monitor._for_trials(), len(options.relabellers) == 1

    def learned(relabeller: Relabeller | None) -> Relabeller | None:
        return relabeller and learn(relabeller, problem, trial_monitor, rng)

    if is_one_way:  # with nothing to compare, what it learns serves the trials too
        options = replace(options, relabellers=[learned(options.relabellers[0])])
    held = validation and _as_judged(validation, settings)
    selected = select(_as_judged(problem, settings), options, settings, trial_monitor, rng, held)
    candidate = selected.candidate
    problem = problem.under(options.predictors[candidate.predictor])
    if relabeller := candidate.relabeller if is_one_way else learned(candidate.relabeller):
        problem = relabelled(problem, relabeller, options, selected.scores_of_labels)
        held = None if relabeller.needs_validation else held
    task_cost, problem = problem.tables.task_cost, _as_judged(problem, settings)
    if held is None and settings.early_stopping:
        problem, held = _hold_out(problem, rng)

    alpha = settings.alpha
    if settings.tunes_alpha:
        alpha = candidate.regularization * selected.copies * default_alpha(problem, settings)
    held = held and held.under(problem.predictor)
    problem = spread(problem) if spread else problem
    if journal is not None:
        problem, held = journal.attach(problem), held and journal.attach(held)
    stages = Stages(problem, settings, float(alpha), monitor, rng, held, selected.guess)
    stage = all_stages(stages, candidate, start, selected.mean_cost)
    temperature = selected.temperatures.get(stage.name, 1.0)
    if settings.target.link == "projection":
        temperature = 1.0
    elif held is not None and monitor.reason != "max_time":
        judge = held.under(stage.predictor)
        temperature, _ = fit_temperature(lambda t: judge.log_losses(stage.weights, t))
    if problem.has_long_grammar and stage.formula.smooth:
        # Any warmer, and the marginals go by how many labellings the grammar has of each kind.
        temperature = min(temperature, 1.0)

    result = _verdict(stage, stages)
    warn_if_short(result, f"The {stage.name}")
    report.warn_of_outcome(selected, options.durations)
    _close_history(monitor.history, stage.name, result)
    return Trained(
        replace(problem, predictor=stage.predictor),
        stage.predictor,
        stage.weights,
        task_cost,
        candidate.loss(settings),
        stage.name,
        stage.alpha,
        monitor.history,
        result.converged,
        relabeller,
        # The step sizes are kept, so that a later batch does not shake what is well learned.
        stage.sgd_state and replace(stage.sgd_state, weights=np.empty((0, 0), np.float32)),
        stage.cost_scale,
        temperature,
        tuple(report.records(selected, float(alpha))),
        report.sentence(selected),
    )


def fit_batch(
    problem: Problem,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
    sgd_state: SGDState,
    alpha: float | None,
) -> Trained:
    """One stochastic pass over a batch of a stream.

    The ramp and the latent hinge cannot learn from a label that they get wrong or must guess, and
    a new batch is full of those, so this trains their start.
    """
    check_problem(problem, settings)
    loss = first_loss(problem, settings)
    if alpha is None:
        # A step is one example, or one window of a long one.
        alpha = default_alpha(problem) / (1 + sgd_state.n_steps / problem.n_steps)
    name = loss.name if loss.name == settings.loss else f"{loss.name} start"
    risk, penalty = problem.risk(loss.formula(problem.tables)), settings.penalty(alpha)
    with monitor.stage(name, 1):
        sgd(risk, penalty, sgd_state, rng=rng, tol=0, max_iter=1, settle=False, monitor=monitor)
    weights, task_cost = sgd_state.average(), problem.tables.task_cost
    return Trained(
        problem,
        problem.predictor,
        weights,
        task_cost,
        loss,
        name,
        alpha,
        monitor.history,
        False,
        sgd_state=sgd_state,
    )


def learn(
    relabeller: Relabeller, problem: Problem, monitor: Monitor, rng: np.random.Generator
) -> Relabeller:
    """The relabeller, fitted on a bounded sample."""
    if type(relabeller) is Relabeller or monitor.expired:
        return relabeller
    sample = sample_of(problem, _RELABELLING_WORK / problem.work, rng, relabeller.is_true)
    n_classes = len(problem.tables.task_cost)
    trainer = HelperTrainer(problem.predictor, n_classes, monitor, rng)
    return relabeller.prefit(sample, trainer).fit(sample, trainer)


def relabelled(
    problem: Problem, relabeller: Relabeller, options: Options, scores: dict[Relabeller, float]
) -> Problem:
    """The problem under the relabeller's channel, with its targets in every batch."""
    tables = options.tables_for(relabeller.learned(scores))
    if not (problem.structure.has_part_codes and problem.n_examples):
        return problem.with_tables(tables)

    def transform(batch: Packed) -> Packed:
        if (targets := relabeller.transform(batch)) is None:
            return batch
        seen = with_features(batch, relabeller.features(batch), options.columns)
        return with_targets(seen, targets, tables.task_cost, problem.structure)

    return problem.relabelled(transform, tables)


def check_problem(problem: Problem, settings: Settings) -> None:
    settings.check_structure(problem.structure)
    settings.check_scorer(problem.predictor.scorer.convex)
    if not problem.n_examples:
        raise ValueError("y has no label anywhere, or none whose sample_weight is above zero.")


def _as_judged(problem: Problem, settings: Settings) -> Problem:
    """A model of the classes meets the costs only when it decides, so it is judged without them."""
    task_cost = problem.tables.task_cost
    if is_hamming(task_cost) or not settings.target.models_classes:
        return problem
    return problem.with_tables(problem.tables.with_task_cost(1 - np.eye(len(task_cost))))


def _hold_out(problem: Problem, rng: np.random.Generator) -> tuple[Problem, Problem]:
    if (n := problem.n_examples) < 2:
        raise ValueError("early_stopping holds examples out, so it needs two labelled ones")
    size = max(1, round(_EARLY_STOPPING_SHARE * n))
    return problem.split(np.sort(rng.choice(n, size, replace=False)))


def _verdict(stage: Stage, stages: Stages) -> Result:
    """The stage's result, with the exact objective of its weights if there is time."""
    result = stage.result
    if stages.monitor.reason == "max_time":
        return replace(result, converged=False, reason="max_time")
    if result.gap is not None:
        return result
    problem = stages.problem.under(stage.predictor)
    if stages.settings.max_iter is not None and not result.converged:
        problem = problem.thinned(_MOST_LABELS_SUMMED)
    risk, penalty = problem.risk(stage.formula), stages.settings.penalty(stage.alpha)
    result = replace(result, objective=risk.value(stage.weights) + penalty.value(stage.weights))
    ran_its_course = result.converged or (
        result.reason == "max_iter" and stages.settings.max_iter is None
    )
    was_sgd = stage.solver.stochastic and stage.solver is stages.settings.asked_solver
    if ran_its_course and was_sgd and risk.smooth and problem.has_few_features:
        return checked_by_lbfgs(risk, penalty, result)
    return result


def _close_history(history: list[dict[str, Any]], name: str, result: Result) -> None:
    """Make the last record describe the weights that are returned."""
    own = [record for record in history if record["stage"] == name]
    known = [record for record in own if record.get("validation_loss") is not None]
    record = min(known, key=lambda record: record["validation_loss"]) if known else own[-1]
    last = record | {"objective": result.objective, "gap": result.gap, "time": history[-1]["time"]}
    if record is history[-1]:
        history.pop()
    history.append(last)
