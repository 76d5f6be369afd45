"""Choose how to fit, by trial fits on a bounded sample.

A candidate has five choices: how to read the labels, the predictor, the penalty, the method, and
whether to score durations. They are made in that order, each by the one rule of `judge`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pslearn._training.candidates import PER_PART, Method, methods
from pslearn._training.cross_validation import CrossValidation
from pslearn._training.judge import first_not_worse
from pslearn._training.options import Options
from pslearn._training.problem import Problem
from pslearn._training.recipe import Candidate
from pslearn._training.settings import Settings
from pslearn._training.trials import Trial, Trials
from pslearn.annotation import Relabeller
from pslearn.solvers import Monitor

_STEP, _MOST_STEPS = 5.0, 4  # of the penalty. Accuracy differs by under a point between the best.


class Choice(NamedTuple):
    """One row of the table, as it was decided. Options past the budget have no trial."""

    row: str
    names: list[str]
    trials: list[Trial]
    chosen: int


@dataclass(frozen=True, eq=False)
class Selected:
    """The winner, and what its trial lets the full fit expect."""

    candidate: Candidate
    choices: Sequence[Choice] = ()
    copies: float = 1.0  # how many examples there are for each distinct one
    mean_cost: float = 0.0  # of a held-out label
    constant_cost: float = math.inf  # the same for the best constant answer, if that is telling
    temperatures: dict[str, float] = field(default_factory=dict)  # by the name of the last stage
    guess: NDArray | None = None  # weights near the start's, if the sample has every feature

    @property
    def scores_of_labels(self) -> dict[Relabeller, float]:
        trials = [t for choice in self.choices if choice.row == "labels" for t in choice.trials]
        return {t.candidate.relabeller: 1 - t.score.loss for t in trials if t.candidate.relabeller}


def select(
    problem: Problem,
    options: Options,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
    validation: Problem | None,
) -> Selected:
    """The candidate to fit on ``problem``. ``monitor`` only limits the time."""

    def ways(candidate: Candidate) -> list[Method]:
        relabeller = candidate.relabeller
        return methods(problem, settings, relabeller is not None and relabeller.per_part)

    def plainest(relabeller: Relabeller | None) -> Candidate:
        candidate = Candidate.of(relabeller, options)
        return candidate.by(PER_PART) if ways(candidate) == [PER_PART] else candidate

    best = plainest(options.relabellers[0])
    untried = Selected(replace(best.by(ways(best)[0]), durations=options.durations))
    n_options = len(options.relabellers) * len(options.predictors) * (1 + options.durations)
    is_settled = settings.target.link is not None and not settings.tunes_alpha and n_options == 1
    if is_settled or len(problem.tables.task_cost) == 1 or monitor.expired:
        return untried
    folds = CrossValidation(problem, options, monitor, rng, validation)
    if not folds.is_possible:
        return untried
    trials, choices = Trials(folds, settings, monitor), []

    def choose(row: str, candidates: dict[str, Candidate]) -> Candidate:
        listed = list(candidates.values())
        if len(listed) == 1 or not folds.can_judge or not (done := list(trials.each(listed))):
            return listed[0]
        chosen = first_not_worse([trial.score for trial in done])
        choices.append(Choice(row, list(candidates), done, chosen))
        return listed[chosen]

    best = choose("labels", {own.name if own else "": plainest(own) for own in options.relabellers})
    best = choose("predictor", {name: replace(best, predictor=name) for name in options.predictors})
    if settings.tunes_alpha and folds.can_judge:
        best = choose("penalty", _penalties(trials, best, problem.has_few_features))
    best = choose("method", {way.name: best.by(way) for way in ways(best)})
    if options.durations:
        timed = replace(best, durations=True)
        best = choose("durations", {"length scores": timed, "no length scores": best})
    if (trial := trials.run(best)) is None:
        return Selected(best, choices, folds.copies)
    expected = trial.score.mean_cost, folds.constant_cost(best)
    return Selected(
        best, choices, folds.copies, *expected, trials.temperatures(best), trials.guess(best)
    )


def _penalties(trials: Trials, first: Candidate, both_ways: bool) -> dict[str, Candidate]:
    """From the default, in steps, until that is clearly worse. Weaker ones if no stronger helped.

    Penalties that are far too weak all score alike, so a step without a gain does not end the
    search. Among many features a weaker one changes nothing that a few epochs would show.
    """
    tried, best = {"the default penalty": first}, trials.run(first)
    for step in (_STEP, 1 / _STEP)[: 1 + both_ways]:
        if best is None or best.candidate != first:
            break
        factors = step ** np.arange(_MOST_STEPS + 1)
        ladder = [replace(first, regularization=first.regularization * k) for k in factors.tolist()]
        for factor, trial in islice(zip(factors, trials.each(ladder), strict=False), 1, None):
            tried[f"{factor:.3g} times the default penalty"] = trial.candidate
            if trial.score.z_score(best.score) > 1:
                break
            best = min(best, trial, key=lambda own: own.score.steady_loss)
    return tried
