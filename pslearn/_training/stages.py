"""The stages of a fit, each one loss minimised by one solver."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Tables
from pslearn._losses import Formula, Hinge, Likelihood, Loss, cost_unit
from pslearn._training.class_prices import follow_prices, is_class_weighted
from pslearn._training.planned import Planned, planned_epochs
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn._training.solver_choice import Automatic, Polish, brief_epochs, has_few_features
from pslearn.solvers import SGD, Descent, Monitor, Result, Solver, Task, sgd

_LAST_TAU = 0.1  # of the cost's scale, where a solver needs the ramp to stay smooth


@dataclass(frozen=True)
class Schedule:
    """A way from a start, whose scores are on the scale of log-probabilities, to the ramp."""

    name: str
    scale: float  # of the cost, which sets the margin
    taus: tuple[float, ...] = ()  # one smoothed epoch for each, before tau = 0
    pace: float = 1.0  # of the stochastic steps
    penalty: float = 1.0  # the factor on the start's alpha, where that is ours to choose
    by_batches: bool = False  # whether L-BFGS takes each tau, in place of an epoch
    tol: float = 0.25  # of the ramp by SGD, which only refines its start; going on gained nothing
    # The additive loss puts a reject's score within its cost of a sure class's. From so close a
    # call the ramp would slide to rejecting all of a rare class, so the scores are multiplied.
    sharpening: float = 10.0


@dataclass(frozen=True, eq=False)
class Stage:
    """What a stage left: its result, and the step sizes that the next one goes on with."""

    name: str
    formula: Formula
    alpha: float
    solver: Solver
    result: Result
    descent: Descent | None = None
    brief: bool = False  # whether it was cut short for the sake of a later stage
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
    guess: NDArray | None = None  # weights near the start's, which spare L-BFGS iterations
    is_trial: bool = False  # whether the fit is only there to be compared with others

    def start(
        self,
        weights: NDArray | None = None,
        loss: Loss | None = None,
        brief: bool = False,
        share: float = 1.0,
    ) -> Stage:
        """The first stage: the loss asked for if it can begin anywhere, or else its start.

        A start that another stage will follow may be ``brief``: a ``share`` of `brief_epochs`.
        """
        problem, settings, tables = self.problem, self.settings, self.problem.tables
        # On few features SGD gets nowhere near a hinge's minimum from zero.
        creeps = settings.first_choice.stochastic and has_few_features(problem)
        loss = loss or first_loss(problem, settings, from_zero=not creeps)
        if loss.name == settings.loss:
            return self._final(loss, weights)
        formula = loss.formula(tables)
        if not problem.structure.has_marginals and _may_be_wrong(tables):
            # The additive loss would learn the chances of the noisy labels. They are too flat to
            # weigh against a neighbour's pull.
            formula = replace(Likelihood().formula(tables), independent=True)
        epochs = brief_epochs(problem, share) if brief else None
        stage = self._minimise(f"{loss.name} start", formula, None, weights, epochs)
        if formula.surrogate is None:
            stage = _shifted(stage, problem, follow_prices(problem, stage.weights, 1.0))
        if loss.per_part and weights is None and problem.structure.has_pairwise:
            seen = np.maximum(problem.counts @ tables.virtual, 1)
            problem.structure.complete_start(stage.weights, seen / seen.sum(), problem.errors)
            return replace(stage, result=replace(stage.result, gap=None))
        return stage

    def finish(self, start: Stage) -> Stage:
        """The loss asked for, where it follows its start directly."""
        loss = self.settings.target
        margin = loss.formula(self.problem.tables).margin
        return self._final(loss, self.problem.structure.scaled(start.weights, margin))

    def hinge_start(self, start: Stage) -> Stage:
        """The latent hinge, which teaches a start of independent parts its pairwise weights."""
        formula = Hinge().formula(self.problem.tables)
        weights = self.problem.structure.scaled(start.weights, formula.margin)
        return self._minimise("hinge start", formula, None, weights)

    def anneal(self, start: Stage, schedule: Schedule) -> Stage:
        """Lower tau from ``start``, then minimise the ramp. L-BFGS stops short of tau = 0."""
        n_classes, n_decisions = self.problem.tables.task_cost.shape
        if n_decisions > n_classes and start.formula.surrogate:
            weights = self.problem.structure.scaled(start.weights, schedule.sharpening)
            start = replace(start, result=replace(start.result, weights=weights))
        factor = schedule.penalty if self.settings.tunes_alpha else 1.0
        return replace(self, alpha=self.alpha * factor, guess=None)._anneal(start, schedule)

    def _anneal(self, start: Stage, schedule: Schedule) -> Stage:
        problem, settings = self.problem, self.settings
        solver = settings.first_choice
        loss, tables, smoothed = settings.target, problem.tables, f"smoothed {settings.loss}"
        scale = schedule.scale / cost_unit(tables)
        if schedule.scale > 1:  # a channel's correction magnifies each cost, and so the margin
            scale /= max(float(tables.virtual[1:].max(axis=1, initial=0).mean()), 1)
        taus = schedule.taus if problem.structure.has_marginals else ()
        if solver.needs_smooth_loss and not schedule.by_batches:
            taus = (*dict.fromkeys(taus), _LAST_TAU * min(schedule.scale, 1))
        if solver.needs_smooth_loss or schedule.by_batches:
            batch = settings.asked_solver if solver.needs_smooth_loss else Polish()
            for tau in taus:
                stage = self._minimise(
                    smoothed, loss.formula(tables, scale, tau), batch, start.weights
                )
                start = replace(stage, descent=start.descent, cost_scale=scale)
                if self.monitor.expired:
                    return start
            if settings.asked_solver is None or solver.needs_smooth_loss:
                return start
            taus = ()

        formula = loss.formula(tables, scale)
        descent = self._descent(problem.risk(formula), start.weights)
        if start.descent is not None:
            descent.rows[:], descent.rate = start.descent.rows, start.descent.rate
            descent.n_steps = start.descent.n_steps
        rate = descent.rate
        descent.rate = rate * schedule.pace
        if taus:
            stage = self._smooth(smoothed, descent, scale, taus[: settings.max_iter])
            if self.monitor.expired:
                return replace(stage, result=replace(stage.result, weights=descent.settle()))
        descent.rate = rate * min(schedule.pace, 1)
        begin = descent if solver.stochastic else descent.settle()
        stages = self
        if solver.stochastic and settings.tol is None:
            stages = replace(self, settings=replace(settings, tol=schedule.tol))
        return replace(
            stages._minimise(loss.name, formula, settings.asked_solver, begin), cost_scale=scale
        )

    def _smooth(self, name: str, descent: Descent, scale: float, taus: tuple[float, ...]) -> Stage:
        penalty = self.settings.penalty(self.alpha)
        with self.monitor.stage(name, len(taus)):
            for tau in taus:
                formula = self.settings.target.formula(self.problem.tables, scale, tau)
                risk, monitor = self.problem.risk(formula), self.monitor
                result = sgd(
                    risk, penalty, descent, rng=self.rng, tol=0, max_iter=1, settle=False,
                    monitor=monitor,
                )  # fmt: skip
                if monitor.expired:
                    break
        return Stage(name, formula, self.alpha, SGD(), result, cost_scale=scale)

    def _final(self, loss: Loss, weights: NDArray | None) -> Stage:
        formula = loss.formula(self.problem.tables)
        stage = self._minimise(loss.name, formula, self.settings.asked_solver, weights)
        if loss.follows_prices or not is_class_weighted(self.problem.tables.task_cost):
            return stage
        return _shifted(stage, self.problem, follow_prices(self.problem, stage.weights, 0.0))

    def _descent(self, risk: Any, start: NDArray | None) -> Descent:
        # A batch solver's result must not depend on n_jobs, so neither may its start.
        descent = risk.descent(start)
        descent.may_fork &= self.settings.first_choice.stochastic
        return descent

    def _minimise(
        self,
        name: str,
        formula: Formula,
        solver: Solver | None,
        start: Any,
        most_epochs: int | None = None,
    ) -> Stage:
        problem, settings = self.problem, self.settings
        risk = problem.risk(formula)
        # A tolerance or limit meant for a batch solver says nothing about a start.
        applies = solver is settings.asked_solver or settings.first_choice.stochastic
        limits = settings.limits if applies else {}
        epochs = planned_epochs(problem, formula)
        if epochs and "tol" not in limits and (solver is None or solver.stochastic):
            solver, most_epochs = Planned(epochs, self.is_trial, isinstance(start, Descent)), None
        solver = solver or Automatic(most_epochs, self.guess, self.is_trial)
        if solver.stochastic and not isinstance(start, Descent):
            start = self._descent(risk, start)
        elif start is None and not problem.structure.convex:
            start = risk.descent(None).weights.ravel()  # at zero a network has no gradient
        task = Task(risk, settings.penalty(self.alpha), start, self.monitor, self.rng, limits)
        validation = self.validation.partial_loss if self.validation else None
        with self.monitor.stage(name, validation=validation, patience=settings.n_iter_no_change):
            result = solver.minimise(task)
        descent = start if solver.stochastic else None
        brief = most_epochs is not None and not result.converged
        return Stage(name, formula, self.alpha, solver, result, descent, brief)


def first_loss(problem: Problem, settings: Settings, from_zero: bool = True) -> Loss:
    """The loss that is trained first; see `Loss.start`."""
    counts = problem.counts if from_zero else None
    return settings.target.start(problem.tables, counts, problem.structure.has_marginals)


def _may_be_wrong(tables: Tables) -> bool:
    """Whether a channel corrects the labels, and every decision is a class."""
    n_classes, n_decisions = tables.task_cost.shape
    return n_classes == n_decisions and tables.corrects


def _shifted(stage: Stage, problem: Problem, offsets: NDArray[np.float64]) -> Stage:
    if not offsets.any():
        return stage
    problem.structure.shift_scores(stage.weights, offsets)
    return replace(stage, result=replace(stage.result, gap=None))
