"""The stages of a fit, each one loss minimised by one solver."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import Additive, Formula, Hinge, Loss, cost_unit
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn.solvers import LBFGS, SGD, Descent, Monitor, Result, Solver, Task, sgd

_FEW_EXAMPLES = 32  # with fewer, a pass has too few stochastic steps


@dataclass(frozen=True)
class Schedule:
    """A way from the start to the ramp. Scores are on the scale of log-probabilities."""

    scale: float  # of the cost
    taus: tuple[float, ...] = ()  # smoothed epochs, before tau = 0
    pace: float = 1.0  # of the stochastic steps


WIDE = Schedule(3.5, (1.0, 1.0, 0.5), 0.7)  # widens the margins of data that the start fits
FIRM = Schedule(1.0)  # moves the boundary past wrong labels
NARROW = Schedule(0.3)  # for nearly tied classes, which a larger cost would merge
EXPECTED = Schedule(0.1, (1.0,) * 4 + (0.5, 0.25), 10.0)  # close to minimising the expected cost
# On a grid one label can flip a whole region, so gradients dwarf those that set the start's steps.
GENTLE = Schedule(3.5, (), 0.04)


@dataclass(frozen=True, eq=False)
class Stage:
    """What a stage left: its result, and the step sizes that the next one goes on with."""

    name: str
    solver: str
    result: Result
    descent: Descent | None = None
    cost_scale: float = 1.0

    @property
    def weights(self) -> NDArray:
        return self.result.weights


@dataclass(frozen=True, eq=False)
class Stages:
    """Runs stages on one problem at one ``alpha``."""

    problem: Problem
    settings: Settings
    alpha: float
    monitor: Monitor
    rng: np.random.Generator
    validation: Problem | None = None  # stops each stage early

    def start(self, weights: NDArray | None = None, additive: bool = False) -> Stage:
        """The first stage: the loss asked for if it can begin anywhere, or else its start."""
        problem, settings, tables = self.problem, self.settings, self.problem.tables
        loss = Additive() if additive else first_loss(problem, settings)
        if loss.name == settings.loss:
            return self._minimise(loss.name, loss.formula(tables), settings.asked_solver, weights)
        stage = self._minimise(f"{loss.name} start", loss.formula(tables), None, weights)
        if loss.models_classes:
            problem.structure.shift_scores(stage.weights, class_offsets(tables.task_cost))
        elif weights is None:
            seen = np.maximum(problem.counts @ tables.virtual, 1)
            problem.structure.complete_start(stage.weights, seen / seen.sum(), problem.errors)
        return stage

    def hinge(self, start: Stage) -> Stage:
        """The latent hinge: as the loss asked for, or to teach a ramp's start its pairwise part."""
        target = self.settings.target
        formula = (Hinge() if target.annealed else target).formula(self.problem.tables)
        weights = start.weights * formula.margin
        if target.annealed:
            return self._minimise("hinge start", formula, None, weights)
        return self._minimise(target.name, formula, self.settings.asked_solver, weights)

    def ramp(self, start: Stage, schedule: Schedule) -> Stage:
        """Anneal from ``start``, then minimise the ramp. L-BFGS stops short of tau = 0."""
        tables, solver = self.problem.tables, self.settings.first_choice
        scale = schedule.scale / cost_unit(tables)
        loss = partial(self.settings.target.formula, tables, scale)
        taus = schedule.taus if self.problem.structure.has_marginals else ()
        if solver.needs_smooth_loss:
            stage = start
            for tau in (*dict.fromkeys(taus), 0.1 * min(schedule.scale, 1)):
                stage = self._minimise("smoothed ramp", loss(tau), solver, stage.weights)
                if self.monitor.expired:
                    break
            return replace(stage, cost_scale=scale)

        descent = self._descent(self.problem.risk(loss()), start.weights)
        if start.descent is not None:
            descent.rows[:], descent.rate = start.descent.rows, start.descent.rate
            descent.n_steps = start.descent.n_steps
        rate = descent.rate
        descent.rate = rate * schedule.pace
        with self.monitor.stage("smoothed ramp", len(taus)) if taus else nullcontext():
            for tau in taus[: self.settings.max_iter]:
                result = sgd(
                    self.problem.risk(loss(tau)), self.settings.penalty(self.alpha), descent,
                    rng=self.rng, tol=0, max_iter=1, settle=False, monitor=self.monitor,
                )  # fmt: skip
                if self.monitor.expired:
                    result = replace(result, weights=descent.settle())
                    return Stage("smoothed ramp", "sgd", result, None, scale)
        descent.rate = rate * min(schedule.pace, 1)
        begin = descent if solver.stochastic else descent.settle()
        return replace(self._minimise("ramp", loss(), solver, begin), cost_scale=scale)

    def _descent(self, risk: Any, start: NDArray | None) -> Descent:
        # A batch solver's result must not depend on n_jobs, so neither may its start.
        descent = risk.descent(start)
        descent.may_fork &= self.settings.first_choice.stochastic
        return descent

    def _minimise(self, name: str, formula: Formula, solver: Solver | None, start: Any) -> Stage:
        problem, settings = self.problem, self.settings
        risk = problem.risk(formula)
        if solver is None:
            solver = LBFGS() if formula.smooth and problem.n_examples < _FEW_EXAMPLES else SGD()
        if solver.stochastic and not isinstance(start, Descent):
            start = self._descent(risk, start)
        # A tolerance or limit meant for a batch solver says nothing about the start's epochs.
        limits = settings.limits if settings.solver in ("auto", solver.name) else {}
        task = Task(risk, settings.penalty(self.alpha), start, self.monitor, self.rng, limits)
        validation = self.validation and self.validation.partial_loss
        with self.monitor.stage(name, validation=validation, patience=settings.n_iter_no_change):
            result = solver.minimise(task)
        return Stage(name, solver.name, result, start if solver.stochastic else None)


def first_loss(problem: Problem, settings: Settings) -> Loss:
    """The loss that is trained from zero."""
    return settings.target.start(problem.tables, problem.counts, problem.structure.has_marginals)


def class_offsets(task_cost: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log of each class's price for an error. Added to log-chances, it gives the best
    decision for class weights, and for any costs between two classes."""
    prices = task_cost.mean(axis=1) - task_cost.diagonal()
    if prices.max() <= 0:
        return np.zeros(len(prices))
    offsets = np.log(np.maximum(prices / prices.max(), 1e-9))
    return offsets - np.median(offsets)
