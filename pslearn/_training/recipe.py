"""A whole fit: tune, train the start, then the loss that was asked for, and check the result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import Loss
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn._training.stages import Stage, Stages, first_loss
from pslearn._training.tuning import Plan, default_strength, fit_temperature, tune
from pslearn.solvers import Descent, Monitor, sgd, warn_if_short

_CHECK_LABELS = 20_000  # held back for good to check the ramp, once that is 2% of them or less
_EARLY_STOPPING_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Trained:
    weights: NDArray
    loss: Loss  # whose decision rule suits these weights
    stage: str  # the one whose weights these are
    alpha: float
    cost_scale: float
    temperature: float
    history: list[dict[str, Any]]
    converged: bool
    descent: Descent | None = None  # to go on with; unless it is averaging, its weights are empty


def train(
    problem: Problem,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
    start: NDArray | None = None,
    validation: Problem | None = None,
    plan: Plan | None = None,
) -> Trained:
    """Weights for ``problem``. Stages stop early on ``validation``; a ``plan`` spares tuning."""
    _check(problem, settings)
    n, n_labelled = problem.n_examples, problem.counts[1:].sum()
    if validation is None and settings.early_stopping:
        if n < 2:
            raise ValueError("early_stopping holds examples back, so it needs two labelled ones")
        problem, validation = _hold_back(problem, _EARLY_STOPPING_SHARE, rng)
    unseen = validation
    if (
        unseen is None
        and settings.target.annealed
        and min(n * 500, n_labelled) >= 50 * _CHECK_LABELS
    ):
        problem, unseen = _hold_back(problem, _CHECK_LABELS / n_labelled, rng)

    plan = plan or tune(problem, settings, monitor._for_trials(), rng)
    alpha = plan.strength / problem.n_examples if settings.tunes_alpha else float(settings.alpha)
    stages = Stages(problem, settings, alpha, monitor, rng, validation)
    stage, temperature = stages.start(start, plan.additive), plan.temperature
    if stage.name != settings.loss and not monitor.expired:
        if not settings.target.annealed:
            stage = stages.hinge(stage)
        else:
            stage, temperature = _ramp(stages, stage, plan, unseen)
    if unseen is not None and settings.target.link != "projection":
        temperature = fit_temperature([(unseen, stage.weights)])[0]

    result = stage.result
    if monitor.reason == "max_time":
        result = replace(result, converged=False, reason="max_time")
    warn_if_short(result, f"The {stage.name} ({stage.solver})")
    history = monitor.history
    if history[-1]["objective"] != result.objective or history[-1]["stage"] != stage.name:
        # The last record always describes the weights that are returned.
        own = [record for record in history if record["stage"] == stage.name]
        record = min(reversed(own), key=lambda record: abs(record["objective"] - result.objective))
        history.append({**record, "time": history[-1]["time"]})
    # The step sizes are kept, so that a later batch does not shake what is well learned.
    steps = stage.descent and replace(stage.descent, weights=np.empty((0, 0), np.float32))
    outcome = stage.name, alpha, stage.cost_scale, temperature, history, result.converged
    return Trained(stage.weights, settings.target, *outcome, steps)


def train_more(
    problem: Problem,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
    descent: Descent,
    alpha: float | None,
) -> Trained:
    """One stochastic pass over a batch of a stream.

    The ramp and the latent hinge cannot learn from a label that they get wrong or must guess, and
    a new batch is full of those, so this trains their start.
    """
    _check(problem, settings)
    loss = first_loss(problem, settings)
    if alpha is None:
        alpha = default_strength(problem) / (descent.n_steps + problem.n_examples)
    name = loss.name if loss.name == settings.loss else f"{loss.name} start"
    with monitor.stage(name, 1):
        risk = problem.risk(loss.formula(problem.tables))
        sgd(
            risk,
            settings.penalty(alpha),
            descent,
            rng=rng,
            tol=0,
            max_iter=1,
            settle=False,
            monitor=monitor,
        )
    return Trained(descent.average(), loss, name, alpha, 1.0, 1.0, monitor.history, False, descent)


def _check(problem: Problem, settings: Settings) -> None:
    settings.check_structure(problem.structure)
    if not problem.n_examples:
        raise ValueError("y has no label anywhere, or none whose sample_weight is above zero.")


def _hold_back(problem: Problem, share: float, rng: np.random.Generator) -> tuple[Problem, Problem]:
    n = problem.n_examples
    return problem.split(np.sort(rng.choice(n, max(1, round(share * n)), replace=False)))


def _ramp(stages: Stages, start: Stage, plan: Plan, unseen: Problem | None) -> tuple[Stage, float]:
    """The first of the plan's ways that does not spoil the start, or else the start."""
    # Without unseen examples the training loss is the check. It may rise about as far as it did
    # in the trial that held-back examples vouched for.
    judge = unseen or stages.problem
    before = judge.partial_loss(start.weights)
    if plan.bridged:
        bridge = stages.hinge(start)
        if (after := judge.partial_loss(bridge.weights)) < before:
            start, before = bridge, after
    for way in plan.ways:
        if stages.monitor.expired:
            break
        stage = stages.ramp(start, way.schedule)
        allowed = 0.0 if unseen or way.rise is None else 2 * way.rise + 0.005
        if judge.partial_loss(stage.weights) <= before + allowed:
            return stage, way.temperature
        del stage
    return start, plan.temperature
