"""Choose alpha, the ramp's schedule and the temperature, by trial fits on a bounded sample.

Trials are compared by the partial loss on examples that they did not see, never by objective.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn._training.stages import (
    EXPECTED,
    FIRM,
    GENTLE,
    NARROW,
    WIDE,
    Schedule,
    Stage,
    Stages,
)
from pslearn.solvers import LARGE_PASS, Monitor, sgd_limits

_SAMPLE_WORK = 0.3 * LARGE_PASS
_FEWEST_SAMPLED = 24  # examples, however large each is
_N_FOLDS = 4
_STRENGTH_STEP = 5.0
_MOST_STEPS = 4
# SGD's few steps hold a margin loss back as a penalty would. BMRM reaches the minimum, so there the
# penalty must do it all, whatever the trials, which use SGD, may say.
_BMRM_STRENGTH = {"ramp": 5.0, "hinge": 25.0}


@dataclass(frozen=True)
class Way:
    """A schedule that did no worse than its start on held-back examples."""

    schedule: Schedule
    rise: float | None = None  # of the partial loss on its own training examples, if tried
    temperature: float = 1.0


@dataclass(frozen=True)
class Plan:
    strength: float  # alpha times the number of examples, which changes little with that number
    temperature: float = 1.0  # of the last stage before the ramp
    additive: bool = False  # whether the ramp starts from the additive loss where it need not
    bridged: bool = False  # whether the latent hinge follows the first stage
    ways: tuple[Way, ...] = ()  # to the ramp, best first


def default_strength(problem: Problem) -> float:
    """A Gaussian prior under which a part's scores have a standard deviation of about 12."""
    return 0.007 * problem.squared_norm


def first_plan(problem: Problem, settings: Settings) -> Plan:
    """The plan before any trial."""
    n, tables = problem.n_examples, problem.tables
    plan = Plan(default_strength(problem) if settings.tunes_alpha else settings.alpha * n)
    if settings.tunes_alpha and settings.solver == "bmrm":
        plan = replace(plan, strength=plan.strength * _BMRM_STRENGTH.get(settings.loss, 1))
    if settings.target.annealed:
        # The additive start of a structure without marginals knows nothing of pairs.
        same_states = tables.task_cost.shape[0] == tables.task_cost.shape[1]
        bridged = (
            problem.structure.has_pairwise and not problem.structure.has_marginals and same_states
        )
        plan = replace(plan, bridged=bridged, ways=(Way(FIRM), Way(NARROW), *_fallback(problem)))
    return plan


def _fallback(problem: Problem) -> tuple[Way, ...]:
    # Few examples of such a structure fit in the trials, so their verdict is not the last word.
    return (
        (Way(GENTLE),)
        if problem.structure.has_pairwise and not problem.structure.has_marginals
        else ()
    )


def tune(problem: Problem, settings: Settings, monitor: Monitor, rng: np.random.Generator) -> Plan:
    """The plan for ``problem``. ``monitor`` only limits the time."""
    n, tables = problem.n_examples, problem.tables
    plan, fallback = first_plan(problem, settings), _fallback(problem)
    gives_chances = settings.target.link is not None
    if n < _N_FOLDS or len(tables.task_cost) == 1 or (gives_chances and not settings.tunes_alpha):
        return plan

    trials = _Trials(problem, settings, monitor, rng)
    best = trials.first(plan.strength)
    if settings.tunes_alpha:
        best = trials.climb(best)
    plan = replace(plan, strength=best.strength)
    if monitor.expired:
        return plan
    if (
        settings.target.annealed
        and best.stages[0].name == "likelihood start"
        and not best.memorises
    ):
        # A wrong model misleads the likelihood for good, and the ramp moves only what is near its
        # boundary. The additive loss is consistent whatever the model.
        additive = trials.first(best.strength, additive=True)
        if additive.lead(best) > 0.5:
            plan, best = replace(plan, additive=True), additive
    if plan.bridged:
        bridged_trial = trials.following(best, None)
        plan = replace(plan, bridged=bool(bridged_trial.errors.sum() <= best.errors.sum()))
        best = bridged_trial if plan.bridged else best
    if settings.target.annealed and (ways := trials.ways(best)) is not None:
        last = [replace(way, temperature=best.calibration[0]) for way in fallback]
        plan = replace(plan, ways=(*ways, *last))
    if settings.target.link == "projection":
        return plan
    return replace(plan, temperature=best.calibration[0])


def fit_temperature(fits: list[tuple[Problem, NDArray]]) -> tuple[float, float]:
    """The temperature at which marginals best predict held-back labels, and the log loss there.

    The temperature stays 1 if that does about as well.
    """

    def log_loss(log_temperature: float) -> float:
        return sum(problem.log_losses(w, math.exp(log_temperature)).sum() for problem, w in fits)

    # The walk finds the right valley: far from it the loss is flat.
    at_one = lowest = log_loss(0.0)
    at = 0.0
    for step in (-0.7, 0.7):
        while abs(at) < 4 and (value := log_loss(at + step)) < lowest:
            at, lowest = at + step, value
        if at:
            break
    found = minimize_scalar(
        log_loss, bounds=(at - 0.7, at + 0.7), method="bounded", options={"xatol": 0.04}
    )
    return math.exp(found.x) if found.fun < at_one - 2 else 1.0, float(found.fun)


@dataclass(frozen=True, eq=False)
class _Trial:
    strength: float
    folds: list[tuple[Problem, Problem]]  # training and held-back examples
    stages: list[Stage]  # one per fold

    def _fits(self, side: int) -> list[tuple[Problem, NDArray]]:
        return [(fold[side], at.weights) for fold, at in zip(self.folds, self.stages, strict=True)]

    @cached_property
    def errors(self) -> NDArray[np.float64]:
        """One per held-back example."""
        return np.concatenate([held.errors(w) for held, w in self._fits(1)])

    @cached_property
    def training_loss(self) -> float:
        return float(np.mean([Problem.partial_loss(*fit) for fit in self._fits(0)]))

    @cached_property
    def memorises(self) -> bool:
        # A corrected loss falls below zero by fitting the channel's errors, which is no virtue.
        if self.folds[0][0].tables.virtual.min() < 0:
            return False
        return self.training_loss < 0.25 * float(
            np.mean([Problem.partial_loss(*f) for f in self._fits(1)])
        )

    @cached_property
    def calibration(self) -> tuple[float, float]:
        return fit_temperature(self._fits(1))

    def lead(self, other: "_Trial") -> float:
        """How far this trial is ahead of ``other``, in standard errors."""
        gains = other.errors - self.errors
        return float(gains.sum() / math.sqrt(gains @ gains)) if gains.any() else 0.0


class _Trials:
    def __init__(
        self, problem: Problem, settings: Settings, monitor: Monitor, rng: np.random.Generator
    ) -> None:
        n = problem.n_examples
        size = min(n, max(_FEWEST_SAMPLED, int(n * _SAMPLE_WORK / problem.work)))
        sample = problem.sample(np.sort(rng.choice(n, size, replace=False)))
        order = rng.permutation(size)
        n_folds = int(np.clip(_SAMPLE_WORK / (2 * sample.work), 1, _N_FOLDS))
        self.folds = [sample.split(np.sort(order[k::_N_FOLDS])) for k in range(n_folds)]
        # A channel's correction magnifies each label's cost, and with it the margin asked for.
        gain = float(problem.tables.virtual[1:].max(axis=1, initial=0).mean())
        wide = replace(WIDE, scale=WIDE.scale / gain) if gain > 1 else WIDE
        self.schedules = (
            wide,
            FIRM,
            NARROW,
            EXPECTED if problem.structure.has_marginals else GENTLE,
        )
        tol = max(sgd_limits(problem.work, n)["tol"], 0.02)
        self.exact_margins = settings.solver == "bmrm" and settings.loss in _BMRM_STRENGTH
        self.asked = settings
        self.settings = replace(settings, solver="auto", tol=tol, max_iter=20)
        self.monitor = monitor
        self.seed = int(rng.integers(2**63))

    def _stages(self, strength: float) -> list[Stages]:
        # Every trial meets the examples in one order, so that their differences are not noise.
        rng = np.random.default_rng(self.seed)
        return [
            Stages(rest, self.settings, strength / rest.n_examples, self.monitor, rng)
            for rest, _ in self.folds
        ]

    def first(self, strength: float, additive: bool = False) -> _Trial:
        """Everything before the ramp and its bridge."""
        done = []
        for stages in self._stages(strength):
            stage = stages.start(None, additive)
            latent = self.settings.loss == "hinge" and stage.name != "hinge"
            done.append(stages.hinge(stage) if latent else stage)
        return _Trial(strength, self.folds, done)

    def following(self, start: _Trial, schedule: Schedule | None) -> _Trial:
        """The ramp after ``start``, or with no schedule the latent hinge."""
        pairs = zip(self._stages(start.strength), start.stages, strict=True)
        done = [s.hinge(at) if schedule is None else s.ramp(at, schedule) for s, at in pairs]
        return _Trial(start.strength, self.folds, done)

    def climb(self, best: _Trial) -> _Trial:
        """Step away from the default strength for as long as that clearly helps."""
        origin = best
        for factor in (_STRENGTH_STEP, 1 / _STRENGTH_STEP):
            trial = best
            for _ in range(_MOST_STEPS):
                if self.monitor.expired:
                    return best
                trial = self.first(trial.strength * factor)
                if self._beats(trial, best):
                    best = trial
                elif trial.lead(best) <= 0.5:
                    break
            # A weaker penalty has nothing to give a model that already fits its labels.
            if best is not origin or origin.memorises or self.exact_margins:
                break
        return best

    def _beats(self, trial: _Trial, other: _Trial) -> bool:
        """By its errors; or, where those are too close to call, by its smoother log loss."""
        # A probability model of independent parts is best judged as one: its errors are noisier.
        if self.settings.loss == "likelihood" and not self.folds[0][0].structure.has_pairwise:
            return trial.calibration[1] < other.calibration[1]
        lead = trial.lead(other)
        if self.settings.target.link == "projection":
            return lead > 1
        # A stronger penalty flatters the log loss of a memorising start, and then hampers the
        # wide margins that suit it.
        if not -0.5 < lead < 2 or (self.settings.target.annealed and other.memorises):
            return lead >= 2
        return trial.calibration[1] < 0.99 * other.calibration[1] or (
            lead > 1 and trial.calibration[1] <= other.calibration[1]
        )

    def ways(self, start: _Trial) -> tuple[Way, ...] | None:
        """The best two schedules that do no worse than ``start``; None if time ran out."""
        ranked: list[tuple[Schedule, _Trial]] = []
        for schedule in self.schedules:
            trial = self.following(start, schedule)
            if self.monitor.expired:
                return None
            # Where the start fits its own labels, only wider margins can change anything. They
            # helped on every clean development set, so a loss within the noise is not held
            # against them.
            if schedule is WIDE and start.memorises and trial.lead(start) > -1.5:
                ranked = [(schedule, trial)]
                break
            # At its true minimum a ramp with narrow margins overfits, so it must earn its place.
            # The others are not blamed for a loss within the noise of a trial by another solver.
            needed = 0 if not self.exact_margins else 1 if schedule.scale < 1 else -1.5
            if trial.lead(start) >= needed:
                ranked.append((schedule, trial))
                ranked = sorted(ranked, key=lambda e: (e[1].errors.sum(), e[0] is not FIRM))[:2]
        ways = [
            Way(schedule, max(trial.training_loss - start.training_loss, 0), trial.calibration[0])
            for schedule, trial in ranked
        ]
        if ways and self.asked.solver in ("bmrm", "lbfgs"):
            ways[0] = self._recalibrated(ways[0], start)
        return tuple(ways)

    def _recalibrated(self, way: Way, start: _Trial) -> Way:
        """A batch solver ends with scores on another scale than SGD, so one fold is run with it."""
        stages = replace(self._stages(start.strength)[0], settings=self.asked)
        weights = stages.ramp(start.stages[0], way.schedule).weights
        return replace(way, temperature=fit_temperature([(self.folds[0][1], weights)])[0])
