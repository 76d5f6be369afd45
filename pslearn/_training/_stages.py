"""The stages of a fit, each one loss minimised by one solver."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import (
    Additive,
    Formula,
    Hinge,
    Loss,
    Ramp,
    cost_unit,
    loss_named,
)
from pslearn._training._problem import Problem
from pslearn._training._settings import Settings
from pslearn.solvers import Descent, Monitor, Result, bmrm, cccp, lbfgs, sgd

LARGE_PASS = 5e8  # the work of a pass that takes about a tenth of a second
_FEW_EXAMPLES = 32  # with fewer, a pass has too few stochastic steps
_BATCH_SOLVERS = {"bmrm": bmrm, "cccp": cccp, "lbfgs": lbfgs}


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
        problem, settings = self.problem, self.settings
        loss = Additive() if additive else first_loss(problem, settings)
        if loss.name == settings.loss:
            return self._minimise(loss.name, loss.formula(problem.tables), settings.solver, weights)
        stage = self._minimise(f"{loss.name} start", loss.formula(problem.tables), "auto", weights)
        if loss.name == "likelihood":
            problem.adjust_start(stage.weights, class_offsets(problem.tables.task_cost))
        elif weights is None:
            problem.adjust_start(stage.weights, None)
        return stage

    def hinge(self, start: Stage) -> Stage:
        """The latent hinge: as the loss asked for, or to teach a ramp's start its pairwise part."""
        loss = Hinge().formula(self.problem.tables)
        weights = start.weights * loss.margin
        if self.settings.loss == "hinge":
            return self._minimise("hinge", loss, self.settings.solver, weights)
        return self._minimise("hinge start", loss, "auto", weights)

    def ramp(self, start: Stage, schedule: Schedule) -> Stage:
        """Anneal from ``start``, then minimise the ramp. L-BFGS stops short of tau = 0."""
        tables, solver = self.problem.tables, self.settings.solver
        scale = schedule.scale / cost_unit(tables)
        loss = partial(Ramp().formula, tables, scale)
        taus = schedule.taus if self.problem.has_marginals else ()
        if solver == "lbfgs":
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
                    self.problem.risk(loss(tau)), self.alpha, descent, rng=self.rng, tol=0,
                    max_iter=1, settle=False, monitor=self.monitor,
                )  # fmt: skip
                if self.monitor.expired:
                    result = replace(result, weights=descent.settle())
                    return Stage("smoothed ramp", "sgd", result, None, scale)
        descent.rate = rate * min(schedule.pace, 1)
        begin = descent.settle() if solver == "bmrm" else descent
        return replace(self._minimise("ramp", loss(), solver, begin), cost_scale=scale)

    def _descent(self, risk: Any, start: NDArray | None) -> Descent:
        # A batch solver's result must not depend on n_jobs, so neither may its start.
        return replace(risk.descent(start), may_fork=self.settings.solver in ("auto", "sgd"))

    def _minimise(self, name: str, loss: Formula, solver: str, start: Any) -> Stage:
        problem, settings = self.problem, self.settings
        risk = problem.risk(loss)
        if solver == "auto":
            solver = "lbfgs" if loss.smooth and problem.n_examples < _FEW_EXAMPLES else "sgd"
        elif solver == "bmrm" and not risk.convex:
            solver = "cccp"
        # A tolerance or limit meant for a batch solver says nothing about the start's epochs.
        applies = not name.endswith("start") or settings.solver in ("auto", solver)
        limits = {
            key: getattr(settings, key)
            for key in ("tol", "max_iter")
            if applies and getattr(settings, key) is not None
        }
        if solver == "sgd":
            limits = sgd_limits(problem) | limits
        elif solver == "cccp" or (solver == "bmrm" and problem.work > 0.1 * LARGE_PASS):
            limits = {"tol": 0.01} | limits  # ten times finer takes about three times the passes
        validation = None if self.validation is None else partial(partial_loss, self.validation)
        patience = settings.n_iter_no_change
        with self.monitor.stage(name, None, validation=validation, patience=patience):
            if solver != "sgd":
                minimise: Any = _BATCH_SOLVERS[solver]
                result = minimise(
                    risk, self.alpha, start, monitor=self.monitor, warn=False, **limits
                )
                return Stage(name, solver, result)
            descent = start if isinstance(start, Descent) else self._descent(risk, start)
            result = sgd(risk, self.alpha, descent, rng=self.rng, monitor=self.monitor, **limits)
            return Stage(name, solver, result, descent)


def first_loss(problem: Problem, settings: Settings) -> Loss:
    loss = loss_named(settings.loss, settings.surrogate)
    return loss.start(problem.tables, problem.counts, problem.has_marginals)


def sgd_limits(problem: Problem) -> dict[str, Any]:
    """When to stop by default. An epoch that takes longer, or has more steps, must gain more."""
    tol = min(0.15 * (problem.work / LARGE_PASS) ** 2, problem.n_examples / 20_000)
    max_iter = int(np.clip(40 * LARGE_PASS / problem.work, 50, 1000))
    min_iter = int(np.clip(math.ceil(500 / problem.n_examples), 2, 10))
    # On a single large example an epoch is one step, and the first few dozen are erratic.
    min_iter = max(min_iter, int(min(50 / problem.n_examples, 10 * LARGE_PASS / problem.work)))
    return {"tol": float(np.clip(tol, 1e-3, 0.15)), "max_iter": max_iter, "min_iter": min_iter}


def class_offsets(task_cost: NDArray[np.float64]) -> NDArray[np.float64]:
    """The log of each class's price for an error. Added to log-chances, it gives the best
    decision for class weights, and for any costs between two classes."""
    prices = task_cost.mean(axis=1) - task_cost.diagonal()
    if prices.max() <= 0:
        return np.zeros(len(prices))
    offsets = np.log(np.maximum(prices / prices.max(), 1e-9))
    return offsets - np.median(offsets)


def partial_loss(problem: Problem, w: NDArray) -> float:
    """The mean cost of a labelled part."""
    counts = problem.counts
    return float(problem.errors(w).sum() + counts @ problem.tables.cost_offset) / counts[1:].sum()
