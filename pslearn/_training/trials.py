"""Run a candidate on the folds of a sample, once, and within a budget."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pslearn._training.cross_validation import CrossValidation
from pslearn._training.judge import Score, score
from pslearn._training.recipe import Candidate, next_stage
from pslearn._training.settings import Settings
from pslearn._training.stages import Stage, Stages, brief_epochs, default_alpha
from pslearn.solvers import LARGE_PASS, Monitor

# Of SGD and of L-BFGS. With fewer, a weak penalty would lose for not having arrived.
_EPOCHS, _ITERATIONS = 8, 60
# Once the trials have taken this much, and the work of so many passes over all the data, a choice
# is made between its first two options alone.
_LEAST_BUDGET, _BUDGET_PASSES = 30 * LARGE_PASS, 10


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    stages: list[Stage]  # the last one of each fold
    score: Score


class Trials:
    def __init__(self, folds: CrossValidation, settings: Settings, monitor: Monitor) -> None:
        self.folds, self.asked, self.monitor = folds, settings, monitor
        self.budget = max(_LEAST_BUDGET, _BUDGET_PASSES * folds.problem.work)
        self.done: dict[Candidate, Trial] = {}

    def each(self, candidates: Iterable[Candidate]) -> Iterator[Trial]:
        """Their trials in turn, while the budget and the time last."""
        for k, candidate in enumerate(candidates):
            is_dear = k >= 2 and self.budget < 0 and candidate not in self.done
            if is_dear or (trial := self.run(candidate)) is None:
                return
            yield trial

    def run(self, candidate: Candidate) -> Trial | None:
        """None if time ran out."""
        if candidate in self.done or self.monitor.expired:
            return self.done.get(candidate)
        before = self.run(candidate.before) if candidate.before else None
        stages, fits = [], []
        for k, (training, held) in enumerate(self.folds.of(candidate)):
            if self.monitor.expired:
                return None
            self.monitor.history.clear()
            stage = next_stage(
                self._stages(candidate, k), candidate, before.stages[k] if before else None
            )
            self.budget -= len(self.monitor.history) * training.work
            stages.append(stage)
            fits.append((held.under(stage.predictor), stage.weights))
        if self.monitor.expired:
            return None
        rule = candidate.loss(self.asked).decision_rule(self.folds.problem.tables.task_cost)
        found = score(fits, rule != "argmax", before.score.temperature if before else 1.0)
        self.done[candidate] = Trial(candidate, stages, found)
        return self.done[candidate]

    def temperatures(self, candidate: Candidate) -> dict[str, float]:
        """For each stage of a candidate that has been run, by its name."""
        trial, earlier = self.done[candidate], candidate.before
        stage, temperature, loss = trial.stages[0], trial.score.temperature, self.asked.target
        # A batch solver ends with margins on another scale than SGD, so it repeats one fold.
        if not (self.asked.first_choice.stochastic or loss.link) and stage.name.endswith(loss.name):
            before = self.done[earlier].stages[0] if earlier else None
            stage = next_stage(
                replace(self._stages(candidate, 0), settings=self.asked), candidate, before
            )
            held = self.folds.of(candidate)[0].held.under(stage.predictor)
            temperature = score([(held, stage.weights)], False).temperature
        return (self.temperatures(earlier) if earlier else {}) | {stage.name: temperature}

    def guess(self, candidate: Candidate) -> NDArray | None:
        """The weights of its start in one fold, if they suit the whole problem."""
        if candidate.before:
            return self.guess(candidate.before)
        stage, whole = (
            self.done[candidate].stages[0],
            self.folds.options.predictors[candidate.predictor],
        )
        return stage.weights if stage.predictor.n_weights == whole.n_weights else None

    def _stages(self, candidate: Candidate, k: int) -> Stages:
        problem, whole, asked = self.folds.of(candidate)[k].training, self.folds.problem, self.asked
        most = _ITERATIONS if problem.has_few_features else min(brief_epochs(whole), _EPOCHS)
        is_planned = not problem.predictor.scorer.convex  # a network's scorer plans its epochs
        settings = replace(
            asked, solver="auto", tol=None, max_iter=asked.max_iter if is_planned else most
        )
        if asked.tunes_alpha:
            alpha = candidate.regularization * self.folds.copies * default_alpha(problem, asked)
        else:
            alpha = asked.alpha * whole.n_examples / max(problem.n_examples, 1)
        # Another fold's weights have seen this one's held-out examples, so they are no guess.
        alike = [
            trial.stages[k].weights
            for other, trial in self.done.items()
            if other == replace(candidate, regularization=other.regularization) and not other.before
        ]
        # Every trial meets the examples in one order, so that their differences are not noise.
        rng = np.random.default_rng([self.folds.seed, k])
        guess = alike[-1] if alike else None
        return Stages(problem, settings, alpha, self.monitor, rng, guess=guess, is_trial=True)
