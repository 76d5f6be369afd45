"""The stages of a fit, each one loss minimised by one solver."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import Formula, Hinge, Likelihood, Loss, cost_unit
from pslearn._predictors import Predictor
from pslearn._training.couplings import fit_couplings
from pslearn._training.logit_adjustment import adjustment, is_class_weighted
from pslearn._training.mean_loss import MeanLoss
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn.solvers import (
    FEW_STEPS,
    LARGE_PASS,
    SGD,
    Automatic,
    Limits,
    Monitor,
    Planned,
    Polish,
    Result,
    SGDState,
    Solver,
    Task,
    sgd,
)

_PRIOR = 0.007  # a Gaussian prior under which a part's scores have a deviation of about 12
# The additive loss puts a reject's score within its cost of a sure class's. From so close a call
# the ramp would slide to rejecting all of a rare class, so the scores are multiplied.
_SHARPENING = 3.0
_LAST_TAU = 0.1  # of the cost's scale, where a solver needs the ramp to stay smooth
_BRIEF_EPOCHS = 4  # of a start on a large pass; further ones did not change accuracy on text
_BRIEF_STEPS = 1000


@dataclass(frozen=True)
class Schedule:
    """A way from a start, whose scores are on the scale of log-probabilities, to the ramp."""

    name: str
    scale: float  # of the cost, which sets the margin
    taus: tuple[float, ...] = ()  # one smoothed epoch for each, before tau = 0
    learning_rate: float = 1.0  # the factor on that of the start
    regularization: float = 1.0  # the factor on the start's alpha, where that is ours to choose
    by_batches: bool = False  # whether L-BFGS takes each tau, in place of an epoch
    tol: float = 0.25  # of the ramp by SGD, which only refines its start; going on gained nothing


@dataclass(frozen=True, eq=False)
class Stage:
    """What a stage left: its result, and the step sizes that the next one goes on with."""

    name: str
    predictor: Predictor
    formula: Formula
    alpha: float
    solver: Solver
    result: Result
    sgd_state: SGDState | None = None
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
    ) -> Stage:
        """The first stage: the loss asked for if it can begin anywhere, or else its start.

        A start that another stage will follow may be ``brief``.
        """
        problem, settings, tables = self.problem, self.settings, self.problem.tables
        # On few features SGD gets nowhere near a hinge's minimum from zero.
        creeps = settings.first_choice.stochastic and problem.has_few_features
        loss = loss or first_loss(problem, settings, from_zero=not creeps)
        if loss.name == settings.loss:
            return self._final(loss, weights)
        formula = loss.formula(tables)
        if not problem.structure.has_marginals and _may_be_wrong(problem):
            # The additive loss would learn the probabilities of the noisy labels. They are too flat
            # to weigh against a neighbour's pull.
            formula = replace(Likelihood().formula(tables), independent=True)
        epochs = brief_epochs(problem) if brief else None
        stage = self.minimise(f"{loss.name} start", formula, None, weights, epochs)
        if formula.surrogate is None and problem.structure.n_states == len(tables.task_cost):
            stage = _shifted(stage, problem, adjustment(problem, stage.weights, 1.0))
        if loss.per_part and weights is None and problem.structure.has_pairwise:
            fit_couplings(problem, stage.weights)
            return replace(stage, result=replace(stage.result, gap=None))
        return stage

    def finish(self, start: Stage) -> Stage:
        """The loss asked for, where it follows its start directly."""
        loss = self.settings.target
        margin = loss.formula(self.problem.tables).margin
        return self._final(loss, self.problem.predictor.scaled(start.weights, margin))

    def hinge_start(self, start: Stage) -> Stage:
        """The latent hinge, which teaches a start of independent parts its pairwise weights."""
        formula = Hinge().formula(self.problem.tables)
        weights = self.problem.predictor.scaled(start.weights, formula.margin)
        return self.minimise("hinge start", formula, None, weights)

    def anneal(self, start: Stage, schedule: Schedule) -> Stage:
        """Lower tau from ``start``, then minimise the ramp. L-BFGS stops short of tau = 0."""
        n_classes, n_decisions = self.problem.tables.task_cost.shape
        if n_decisions > n_classes and start.formula.surrogate:
            weights = self.problem.predictor.scaled(start.weights, _SHARPENING)
            start = replace(start, result=replace(start.result, weights=weights))
        factor = schedule.regularization if self.settings.tunes_alpha else 1.0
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
                stage = self.minimise(
                    smoothed, loss.formula(tables, scale, tau), batch, start.weights
                )
                start = replace(stage, sgd_state=start.sgd_state, cost_scale=scale)
                if self.monitor.expired:
                    return start
            if settings.asked_solver is None or solver.needs_smooth_loss:
                return start
            taus = ()

        formula = loss.formula(tables, scale)
        sgd_state = self._sgd_state(problem.risk(formula), start.weights)
        if start.sgd_state is not None:
            sgd_state.accumulators[:] = start.sgd_state.accumulators
            sgd_state.learning_rate = start.sgd_state.learning_rate
            sgd_state.n_steps = start.sgd_state.n_steps
        rate = sgd_state.learning_rate
        sgd_state.learning_rate = rate * schedule.learning_rate
        if taus:
            stage = self._smooth(smoothed, sgd_state, scale, taus[: settings.max_iter])
            if self.monitor.expired:
                return replace(stage, result=replace(stage.result, weights=sgd_state.settle()))
        sgd_state.learning_rate = rate * min(schedule.learning_rate, 1)
        begin = sgd_state if solver.stochastic else sgd_state.settle()
        stages = self
        if solver.stochastic and settings.tol is None:
            stages = replace(self, settings=replace(settings, tol=schedule.tol))
        return replace(
            stages.minimise(loss.name, formula, settings.asked_solver, begin), cost_scale=scale
        )

    def _smooth(
        self, name: str, sgd_state: SGDState, scale: float, taus: tuple[float, ...]
    ) -> Stage:
        penalty = self.settings.penalty(self.alpha)
        with self.monitor.stage(name, len(taus)):
            for tau in taus:
                formula = self.settings.target.formula(self.problem.tables, scale, tau)
                risk, monitor = self.problem.risk(formula), self.monitor
                result = sgd(
                    risk, penalty, sgd_state, rng=self.rng, tol=0, max_iter=1, settle=False,
                    monitor=monitor,
                )  # fmt: skip
                if monitor.expired:
                    break
        return Stage(
            name, self.problem.predictor, formula, self.alpha, SGD(), result, cost_scale=scale
        )

    def _final(self, loss: Loss, weights: NDArray | None) -> Stage:
        formula = loss.formula(self.problem.tables)
        stage = self.minimise(loss.name, formula, self.settings.asked_solver, weights)
        if loss.follows_prices or not is_class_weighted(self.problem.tables.task_cost):
            return stage
        return _shifted(stage, self.problem, adjustment(self.problem, stage.weights, 0.0))

    def _sgd_state(self, risk: MeanLoss, start: NDArray | None) -> SGDState:
        # A batch solver's result must not depend on n_jobs, so neither may its start.
        sgd_state = risk.sgd_state(start)
        sgd_state.may_fork &= self.settings.first_choice.stochastic
        return sgd_state

    def minimise(
        self,
        name: str,
        formula: Formula,
        solver: Solver | None = None,
        start: NDArray | SGDState | None = None,
        most_epochs: int | None = None,
    ) -> Stage:
        problem, settings = self.problem, self.settings
        risk = problem.risk(formula)
        # A tolerance or limit meant for a batch solver says nothing about a start.
        applies = solver is settings.asked_solver or settings.first_choice.stochastic
        limits = settings.limits if applies else Limits()
        epochs = risk.planned_epochs
        if epochs and "tol" not in limits and (solver is None or solver.stochastic):
            solver, most_epochs = Planned(epochs, self.is_trial, isinstance(start, SGDState)), None
        solver = solver or Automatic(most_epochs, self.guess, self.is_trial)
        sgd_state = None
        if isinstance(start, SGDState):
            sgd_state, start = start, None
        elif solver.stochastic:
            sgd_state, start = self._sgd_state(risk, start), None
        elif start is None and not problem.predictor.scorer.convex:
            start = risk.sgd_state(None).weights.ravel()  # at zero a network has no gradient
        penalty = settings.penalty(self.alpha)
        task = Task(risk, penalty, start, self.monitor, self.rng, limits, sgd_state)
        validation = self.validation.partial_loss if self.validation else None
        with self.monitor.stage(name, validation=validation, patience=settings.n_iter_no_change):
            result = solver.minimise(task)
        return Stage(name, problem.predictor, formula, self.alpha, solver, result, sgd_state)


def default_alpha(problem: Problem, settings: Settings | None = None) -> float:
    """Its product with the number of examples changes little with that number."""
    strength = problem.predictor.scorer.strength or _PRIOR * problem.squared_norm
    if settings and not (
        settings.first_choice.stochastic or settings.first_choice.needs_smooth_loss
    ):
        strength *= settings.target.strength_at_minimum
    return strength / max(problem.n_examples, 1)


def brief_epochs(problem: Problem) -> int:
    """The epochs of a start: more where they are cheap or have few steps."""
    by_work = _BRIEF_EPOCHS * (LARGE_PASS / problem.work) ** 0.5
    by_work = np.clip(by_work, 2, 4 * _BRIEF_EPOCHS)
    return int(max(round(by_work), _BRIEF_STEPS // max(problem.n_steps, FEW_STEPS)))


def first_loss(problem: Problem, settings: Settings, from_zero: bool = True) -> Loss:
    """The loss that is trained first; see `Loss.start`."""
    exact = from_zero and problem.summary.is_exact
    return settings.target.start(problem.tables, exact, problem.structure.has_marginals)


def _may_be_wrong(problem: Problem) -> bool:
    """Whether a channel corrects the labels, and every decision is a class."""
    n_classes, n_decisions = problem.tables.task_cost.shape
    return n_classes == n_decisions and problem.summary.corrects


def _shifted(stage: Stage, problem: Problem, offsets: NDArray[np.float64]) -> Stage:
    if not offsets.any():
        return stage
    problem.predictor.shift_scores(stage.weights, offsets)
    return replace(stage, result=replace(stage.result, gap=None))
