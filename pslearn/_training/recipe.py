"""A whole fit: select a candidate, run its stages on all the data, and check the result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import Additive, Loss, is_hamming
from pslearn._training.calibration import fit_temperature
from pslearn._training.guard import against_baselines, best_stage
from pslearn._training.problem import Problem
from pslearn._training.selection import Selected, default_strength, select
from pslearn._training.settings import Settings
from pslearn._training.stages import Stage, Stages, first_loss
from pslearn.solvers import Monitor, Result, SGDState, checked_by_lbfgs, sgd, warn_if_short

_CHECK_LABELS = 20_000  # the guard reads so many; they are held back for good once that is 2%
_CHECK_SHARE = 0.02
_CHECK_EXAMPLES = 2000  # the fewest examples from which that many labels are held back
_EARLY_STOPPING_SHARE = 0.1
# Whoever cuts a fit of a huge corpus short does not want one more pass over it for the history.
_MOST_LABELS_SUMMED = 1_000_000


@dataclass(frozen=True, eq=False)
class Trained:
    weights: NDArray
    loss: Loss  # whose decision rule suits these weights
    stage: str  # the one whose weights these are
    alpha: float
    history: list[dict[str, Any]]
    converged: bool
    sgd_state: SGDState | None = (
        None  # to go on with; unless it is averaging, its weights are empty
    )
    cost_scale: float = 1.0
    temperature: float = 1.0
    trials: tuple[dict[str, Any], ...] = ()


def train(
    problem: Problem,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
    start: NDArray | None = None,
    validation: Problem | None = None,
) -> Trained:
    """Weights for ``problem``. Stages stop early on ``validation``."""
    _check(problem, settings)
    if settings.target.models_classes:
        problem, validation = _by_errors(problem), validation and _by_errors(validation)
    if validation is None and settings.early_stopping:
        if problem.n_examples < 2:
            raise ValueError("early_stopping holds examples back, so it needs two labelled ones")
        problem, validation = _hold_back(problem, _EARLY_STOPPING_SHARE, rng)
    unseen, share = validation, _CHECK_LABELS / problem.n_labelled
    is_large = share <= _CHECK_SHARE and problem.n_examples >= _CHECK_EXAMPLES
    if unseen is None and settings.target.annealed and is_large:
        problem, unseen = _hold_back(problem, share, rng)

    selected = select(problem, settings, monitor._for_trials(), rng)
    alpha = selected.strength / problem.n_examples if settings.tunes_alpha else settings.alpha
    stages = Stages(problem, settings, float(alpha), monitor, rng, validation, selected.guess)
    path = _run(stages, selected, start)
    stage = path[-1] if monitor.expired else _guarded(path, selected, stages, unseen, start)
    temperature = selected.temperature if stage is path[-1] else selected.start_temperature
    del path
    if settings.target.link == "projection":
        temperature = 1.0
    elif unseen is not None and monitor.reason != "max_time":
        temperature = fit_temperature([(unseen, stage.weights)])[0]

    result = _verdict(stage, stages)
    warn_if_short(result, f"The {stage.name}")
    _close_history(monitor.history, stage.name, result)
    # The step sizes are kept, so that a later batch does not shake what is well learned.
    steps = stage.sgd_state and replace(stage.sgd_state, weights=np.empty((0, 0), np.float32))
    return Trained(
        stage.weights,
        settings.target,
        stage.name,
        stage.alpha,
        monitor.history,
        result.converged,
        steps,
        stage.cost_scale,
        temperature,
        selected.records,
    )


def train_more(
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
    _check(problem, settings)
    loss = first_loss(problem, settings)
    if alpha is None:
        # A step is one example, or one piece of a long one.
        n_seen = sgd_state.n_steps * problem.n_examples / problem.n_steps
        alpha = default_strength(problem) / (n_seen + problem.n_examples)
    name = loss.name if loss.name == settings.loss else f"{loss.name} start"
    risk, penalty = problem.risk(loss.formula(problem.tables)), settings.penalty(alpha)
    with monitor.stage(name, 1):
        sgd(risk, penalty, sgd_state, rng=rng, tol=0, max_iter=1, settle=False, monitor=monitor)
    return Trained(sgd_state.average(), loss, name, alpha, monitor.history, False, sgd_state)


def _check(problem: Problem, settings: Settings) -> None:
    settings.check_scorer(problem.predictor.scorer.convex)
    settings.check_structure(problem.structure)
    if not problem.n_examples:
        raise ValueError("y has no label anywhere, or none whose sample_weight is above zero.")


def _by_errors(problem: Problem) -> Problem:
    """A model of the classes meets the costs only when it decides, so it is judged without them."""
    tables = problem.tables
    if is_hamming(tables.task_cost):
        return problem
    best = tables.virtual.max(axis=1)
    plain = replace(
        tables,
        task_cost=1 - np.eye(len(tables.task_cost)),
        cost=best[:, None] - tables.virtual,
        cost_offset=tables.virtual.sum(axis=1) - best,
    )
    return problem.with_tables(plain)


def _hold_back(problem: Problem, share: float, rng: np.random.Generator) -> tuple[Problem, Problem]:
    n = problem.n_examples
    return problem.split(np.sort(rng.choice(n, max(1, round(share * n)), replace=False)))


def _run(stages: Stages, selected: Selected, start: NDArray | None) -> list[Stage]:
    """The stages of the selected candidate, as far as time allows."""
    candidate, settings, monitor = selected.candidate, stages.settings, stages.monitor
    goes_on = bool(candidate.schedule or candidate.then_hinge) or not settings.target.annealed
    loss = Additive() if candidate.per_part else None
    path = [stages.start(start, loss, brief=goes_on, share=candidate.share_of_epochs)]
    if not settings.target.annealed and path[0].name != settings.loss and not monitor.expired:
        return [stages.finish(path[0])]
    if candidate.then_hinge and not monitor.expired:
        hinge, errors = stages.hinge_start(path[0]), stages.problem.partial_loss
        path += [hinge] if errors(hinge.weights) <= errors(path[0].weights) else []
    if candidate.schedule and not monitor.expired:
        path.append(stages.anneal(path[-1], candidate.schedule))
    return path


def _guarded(
    path: list[Stage],
    selected: Selected,
    stages: Stages,
    unseen: Problem | None,
    start: NDArray | None,
) -> Stage:
    if not stages.settings.target.annealed and not path[-1].result.converged:
        return path[-1]  # a warning, or the user's own callback, says so
    judge = unseen or stages.problem.thinned(_CHECK_LABELS)
    stage, loss = best_stage(path, selected, judge, unseen is not None)
    if stage.brief:
        stage = stages.start(start, Additive() if selected.candidate.per_part else None)
    return against_baselines(stage, loss, selected, stages, judge)


def _verdict(stage: Stage, stages: Stages) -> Result:
    """The stage's result, with the exact objective of its weights if there is time."""
    result = stage.result
    if stages.monitor.reason == "max_time":
        return replace(result, converged=False, reason="max_time")
    if result.gap is not None:
        return result
    problem = stages.problem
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
