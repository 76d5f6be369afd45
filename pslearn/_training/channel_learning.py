"""Learn what only a model can tell about a channel: a recall, or the annotators' matrices."""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MISSING, Tables
from pslearn._training.problem import Problem
from pslearn._training.recipe import train
from pslearn._training.settings import Settings
from pslearn._training.stages import FIRM, WIDE, Stages
from pslearn._training.tuning import Plan, Way, first_plan, fit_temperature, tune
from pslearn.annotation import Channel, Codebook, Crowd, Unmarked
from pslearn.solvers import LARGE_PASS, Monitor

_RECALLS = (1.0, 0.7, 0.5, 0.35, 0.2, 0.1)
# Factors on the default penalty, each with the schedule that suits it.
_REGIMES = ((1, WIDE), (5, WIDE), (25, FIRM))
_FEWEST_FOR_CROWD = 20  # examples; half of fewer give a model that knows less than the votes
_CROWD_SAMPLE_WORK = 2 * LARGE_PASS
_CROWD_SAMPLE_CHANCES = 1 << 22  # parts x classes


def chooses_recall(channel: Channel | None) -> TypeGuard[Unmarked]:
    return isinstance(channel, Unmarked) and channel._is_auto()


def stand_in(codebook: Codebook) -> Channel | None:
    """What to build the first tables with, if the channel cannot learn from counts alone."""
    if chooses_recall(channel := codebook.annotation):
        return codebook.fitted_annotation or channel._with_recall(1.0)
    return None


def forget_recall(codebook: Codebook) -> None:
    """Before a recall is chosen anew, so that validation labels are read as true ones."""
    if chooses_recall(channel := codebook.annotation):
        codebook.fitted_annotation = channel._with_recall(1.0)


def learn_channel(
    problem: Problem,
    validation: Problem | None,
    codebook: Codebook,
    counts: NDArray[np.int64],
    tables_for: Callable[[Channel], Tables],
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
) -> tuple[Problem, Problem | None, Plan | None]:
    """The problem under the learned channel, the data left to stop early on, and any plan found.

    ``tables_for`` also makes its argument the codebook's fitted channel.
    """
    channel = codebook.fitted_annotation
    if chooses_recall(channel):
        if validation is None:
            raise ValueError(
                "Unmarked(recall='auto') chooses the recall on examples with true labels: pass "
                "them as fit(X, y, validation=(X_dev, y_dev)). Without any, give a recall or share."
            )
        background = codebook.classes.tolist().index(channel.background)
        problems = [_under(problem, tables_for(channel._with_recall(r))) for r in _RECALLS]
        best, plan, scores = _search(
            problems, validation, background, settings, monitor._for_trials(), rng
        )
        tried = dict(zip(_RECALLS, scores, strict=False))
        return _under(problem, tables_for(channel._with_recall(_RECALLS[best], tried))), None, plan
    if isinstance(channel, Crowd) and problem.n_examples >= _FEWEST_FOR_CROWD:
        n_states, trials = settings.target.n_states(problem.tables), monitor._for_trials()
        for _ in range(channel.rounds if len(channel.classes_) > 1 else 0):
            # Whatever the task's costs, this model is wanted for its class probabilities.
            hamming = 1 - np.eye(len(channel.classes_), n_states)
            tables = codebook.tables(counts, hamming, fitted=channel)
            codes, chances = _cross_fitted(_under(problem, tables), trials, rng)
            if trials.expired:
                break
            channel = channel._with_model(codebook.statements(), counts[1:], codes - 1, chances)
        problem = _under(problem, tables_for(channel))
    return problem, validation, None


def _search(
    problems: list[Problem],
    validation: Problem,
    background: int,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
) -> tuple[int, Plan, list[float]]:
    """The best of one problem under falling recalls, its plan, and each recall's score under that.

    The penalty is chosen here too. Where the recall is unknown the channel is seldom exact, so
    held-back weak labels, by which tuning goes, are a poor guide.
    """
    first = problems[0]
    usual = first_plan(first, settings)
    plans = []
    for factor, schedule in _REGIMES if settings.tunes_alpha else [(1, WIDE), (1, FIRM)]:
        # Weak labels get no veto. Without marginals these schedules are too rough to go unchecked.
        ways = (Way(schedule, math.inf),) if first.structure.has_marginals else usual.ways
        plan = replace(usual, strength=factor * usual.strength, ways=usual.ways and ways)
        plans += [] if plan in plans else [plan]

    def fitted(problem: Problem, plan: Plan) -> NDArray:
        # The fit that follows has this same generator, and so repeats the chosen trial.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the last fit gives those that matter
            return train(problem, settings, monitor, copy.deepcopy(rng), plan=plan).weights

    rows = []
    for problem in problems:
        rows.append([_quality(validation, fitted(problem, plan), background) for plan in plans])
        if monitor.expired:
            break
    # True labels are few, so a fit is judged together with its neighbours in the grid.
    scores = np.array(rows)
    edged = np.pad(scores, [(1, 1), (0, 0)], mode="edge")
    steady = 2 * scores + (edged[:-2] + edged[2:]) / 2 + np.median(scores, axis=1)[:, None]
    best, which = divmod(int(steady.argmax()), len(plans))
    plan = plans[which]
    if settings.target.link != "projection":
        temperature = fit_temperature([(validation, fitted(problems[best], plan))])[0]
        ways = tuple(replace(way, temperature=temperature) for way in plan.ways)
        plan = replace(plan, temperature=temperature, ways=ways)
    return best, plan, scores[:, which].tolist()


def _under(problem: Any, tables: Tables) -> Problem:
    return replace(problem, tables=tables)


def _quality(validation: Problem, w: NDArray, background: int) -> float:
    """The F1 of the parts that are not background; or, with other costs, one less the mean cost.

    Accuracy would favour a model that marks too little, since most parts are background.
    """
    tables = validation.tables
    n_classes = len(tables.task_cost)
    if not np.array_equal(tables.task_cost, 1 - np.eye(n_classes)):
        return 1 - validation.partial_loss(w)

    def total(table: NDArray) -> float:
        return float(_under(validation, replace(tables, cost=table)).errors(w).sum())

    entity = np.arange(n_classes) != background
    labelled = np.arange(len(tables.cost)) != MISSING
    hits, claimed = total(tables.virtual * entity), total(np.outer(labelled, entity * 1.0))
    wanted = validation.counts @ (labelled - tables.virtual[:, background])
    return 2 * hits / max(float(claimed + wanted), 1)


def _cross_fitted(
    problem: Problem, monitor: Monitor, rng: np.random.Generator
) -> tuple[NDArray[np.int32], NDArray]:
    """Codes of a sample's labelled parts, and their class chances by models that never saw them.

    A model that has seen a part repeats its votes, and would only confirm the matrices.
    """
    n, n_chances = problem.n_examples, problem.counts.sum() * len(problem.tables.task_cost)
    share = min(1, _CROWD_SAMPLE_WORK / problem.work, _CROWD_SAMPLE_CHANCES / n_chances)
    size = max(_FEWEST_FOR_CROWD, int(share * n))
    sample = problem.sample(np.sort(rng.choice(n, size, replace=False)))
    square = problem.tables.cost.shape[1] == len(problem.tables.task_cost)
    settings = Settings("likelihood" if problem.structure.has_marginals and square else "additive")
    strength = tune(sample, settings, monitor, rng).strength
    one, other = sample.split(np.sort(rng.choice(size, size // 2, replace=False)))
    fits: list[tuple[Any, NDArray]] = [
        (held, Stages(rest, settings, strength / rest.n_examples, monitor, rng).start().weights)
        for rest, held in [(one, other), (other, one)]
    ]
    temperature = fit_temperature(fits)[0]
    codes, chances = zip(*(held.chances(w, temperature) for held, w in fits), strict=True)
    return np.concatenate(codes), np.concatenate(chances)
