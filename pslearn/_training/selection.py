"""Choose how to fit, by trial fits on a bounded sample.

A candidate has five choices: how to read the labels, the predictor, the penalty, the method, and
whether to score durations. They are made in that order, each by the one rule of `judge`.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Packed, Rows
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._training.candidates import START, methods
from pslearn._training.folds import Folds, mean_copies, only, owners, sample_of
from pslearn._training.judge import HeldOut, Score, first_not_worse, score
from pslearn._training.options import Options
from pslearn._training.problem import Problem
from pslearn._training.recipe import Candidate, next_stage
from pslearn._training.relabelling import HelperTrainer, problem_of, with_features, with_targets
from pslearn._training.settings import Settings
from pslearn._training.stages import Stage, Stages, brief_epochs, default_alpha
from pslearn.annotation import Relabeller, Targets
from pslearn.solvers import LARGE_PASS, Monitor

_N_FOLDS = 4
_FEWEST_TO_TELL = 300  # held-out labels, to say that a model has learned nothing
_SAMPLE_WORK = 0.12 * LARGE_PASS
# The sample grows up to so many times, for more labels or to show what weak ones are worth.
_LARGER = 4
# As many folds are run as hold out so many labels, and so many groups of them.
_HELD_LABELS, _HELD_GROUPS = 3000, 200
_EPOCHS, _ITERATIONS = 8, 60  # of a trial. With fewer, a weak penalty loses for not having arrived.
_STEP, _MOST_STEPS = 5.0, 4  # of the penalty. Accuracy differs by under a point between the best.
# Once the trials have taken this much, and the work of so many passes over all the data, a choice
# is made among its first two options alone.
_LEAST_BUDGET, _BUDGET_PASSES = 30 * LARGE_PASS, 10


@dataclass(frozen=True, eq=False)
class Trial:
    candidate: Candidate
    stages: list[Stage]  # the last one of each fold
    score: Score


@dataclass(frozen=True)
class Choice:
    """One row of the table, as it was decided."""

    row: str
    names: list[str]
    trials: list[Trial]
    chosen: int


@dataclass(frozen=True, eq=False)
class Selected:
    candidate: Candidate
    temperatures: dict[str, float] = field(default_factory=dict)  # by the name of the last stage
    trial: Trial | None = None  # None without trials
    choices: Sequence[Choice] = ()
    copies: float = 1.0  # how many examples there are for each distinct one
    constant_cost: float = math.inf  # of the best constant answer, if all the labels were held out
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
    first = options.relabellers[0]
    ways = methods(problem, settings, first is not None and first.per_part)
    best = Candidate(first, 0, first.regularization if first else 1.0, START, options.durations).by(
        ways[0]
    )
    n_options = len(options.relabellers) * len(options.predictors) * (1 + options.durations)
    is_settled = settings.target.link is not None and not settings.tunes_alpha and n_options == 1
    if is_settled or len(problem.tables.task_cost) == 1:
        return Selected(best)
    trials = _Trials(problem, options, settings, monitor, rng, validation)
    if not trials.is_possible:
        return Selected(best)
    choices: list[Choice] = []

    def choose(row: str, candidates: dict[str, Candidate]) -> Candidate:
        done = list(trials.run_each(candidates.values()))
        if not done:
            return next(iter(candidates.values()))
        chosen = first_not_worse([trial.score for trial in done])
        if len(candidates) > 1:
            choices.append(Choice(row, list(candidates), done, chosen))
        return done[chosen].candidate

    best = replace(best, method=START, durations=False)
    if trials.can_judge:
        if first is not None:
            readings = options.relabellers
            best = choose(
                "labels",
                {
                    r.name: replace(best, relabeller=r, regularization=r.regularization)
                    for r in readings
                },
            )
        names = enumerate(options.predictors)
        best = choose("predictor", {name: replace(best, predictor=k) for k, name in names})
        if settings.tunes_alpha:
            best = choose("penalty", trials.penalties(best))
    else:
        ways = ways[:1]
    best = choose("method", {way.name: best.by(way) for way in ways})
    if options.durations:
        timed = replace(best, durations=True)
        best = choose("durations", {"with durations": timed, "without durations": best})
    temperatures = trials.temperatures(best)
    if (trial := trials.done.get(best)) is None:
        return Selected(best, choices=choices, copies=trials.copies)
    constant, guess = trials.constant_cost(best), trials.guess(best)
    return Selected(best, temperatures, trial, choices, trials.copies, constant, guess)


class _Trials:
    """Runs each candidate once, on the folds of one sample."""

    def __init__(
        self,
        problem: Problem,
        options: Options,
        settings: Settings,
        monitor: Monitor,
        rng: np.random.Generator,
        validation: Problem | None,
    ) -> None:
        self.problem, self.options, self.asked, self.monitor = problem, options, settings, monitor
        self.seed = int(rng.integers(2**63))
        first = options.relabellers[0]
        self.validation = validation if first and first.needs_validation else None
        share = _SAMPLE_WORK / problem.work
        most = max(_LARGER * share, 1 / _BUDGET_PASSES)
        wanted = (
            most
            if len(options.relabellers) > 1
            else _N_FOLDS * _HELD_LABELS / 2 / problem.n_labelled
        )
        sample = sample_of(
            problem, float(np.clip(wanted, share, most)), rng, first and first.is_true
        )
        self.can_judge = (
            first is None or not problem.structure.has_part_codes or first.can_judge(sample)
        )
        judged = self._reference(sample).codes > 0
        self.folds = Folds.of(sample, judged, _N_FOLDS, rng, problem.structure.has_runs)
        n_labels = judged.sum() if problem.structure.has_part_codes else problem.n_labelled * share
        needed = max(_HELD_LABELS / max(n_labels, 1), _HELD_GROUPS / max(self.folds.n_groups, 1))
        self.n_folds = (
            1
            if self.validation or not self.can_judge
            else min(math.ceil(_N_FOLDS * needed), _N_FOLDS)
        )
        self.n_folds = min(self.n_folds, options.most_folds or _N_FOLDS)
        self.budget = max(_LEAST_BUDGET, _BUDGET_PASSES * problem.work)
        self.done: dict[Candidate, Trial] = {}
        self._problems: dict[tuple[Relabeller | None, int], list[tuple[Problem, HeldOut]]] = {}

    @property
    def is_possible(self) -> bool:
        return self.validation is not None or self.folds.n_groups >= _N_FOLDS

    def run_each(self, candidates: Iterable[Candidate]) -> Iterator[Trial]:
        for k, candidate in enumerate(candidates):
            is_dear = k >= 2 and self.budget < 0 and candidate not in self.done
            if is_dear or (trial := self.run(candidate)) is None:
                return
            yield trial

    def penalties(self, first: Candidate) -> dict[str, Candidate]:
        """From the default, in steps, for as long as that helps."""
        tried = [first]
        # Among many features a weaker penalty changes nothing that a few epochs would show.
        for step in (_STEP, 1 / _STEP)[: 1 + self.problem.has_few_features]:
            ladder = (
                replace(first, regularization=first.regularization * step**k)
                for k in range(_MOST_STEPS + 1)
            )
            for last, trial in pairwise(self.run_each(ladder)):
                tried.append(trial.candidate)
                if trial.score.steady_loss >= last.score.steady_loss:
                    break
            if len(tried) > 2:
                break

        return {f"{own.regularization:.3g} times the default penalty": own for own in tried}

    def run(self, candidate: Candidate) -> Trial | None:
        """None if time ran out."""
        if candidate in self.done:
            return self.done[candidate]
        before = self.run(candidate.before) if candidate.before else None
        stages, fits = [], []
        for k, (_, held) in enumerate(self._folds_of(candidate)):
            if self.monitor.expired:
                return None
            runner = self._stages(candidate, k)
            stages.append(next_stage(runner, candidate, before and before.stages[k]))
            fits.append((held.under(stages[-1].predictor), stages[-1].weights))
        if self.monitor.expired:
            return None
        passes, self.monitor.history = len(self.monitor.history), []
        self.budget -= passes * runner.problem.work
        by_marginals = (
            candidate.loss(self.asked).decision_rule(self.problem.tables.task_cost) != "argmax"
        )
        found = score(fits, by_marginals, before.score.temperature if before else 1.0)
        self.done[candidate] = Trial(candidate, stages, found)
        return self.done[candidate]

    def temperatures(self, candidate: Candidate) -> dict[str, float]:
        """For each of its stages, by name."""
        if (trial := self.run(candidate)) is None:
            return {}
        earlier = self.temperatures(candidate.before) if candidate.before else {}
        name, temperature = trial.stages[0].name, trial.score.temperature
        # A batch solver ends with margins on another scale than SGD, so it repeats one fold.
        if (
            not self.asked.first_choice.stochastic
            and name.endswith(self.asked.loss)
            and not self.asked.target.link
        ):
            before = candidate.before and self.done[candidate.before].stages[0]
            stage = next_stage(self._stages(candidate, 0, self.asked), candidate, before)
            held = self._folds_of(candidate)[0][1].under(stage.predictor)
            name, temperature = stage.name, score([(held, stage.weights)], False).temperature
        return earlier | {name: temperature}

    def constant_cost(self, candidate: Candidate) -> float:
        """The mean cost of the best constant answer on the held-out labels."""
        held = [own.problem for _, own in self._folds_of(candidate)]
        sizes = [p.n_labelled for p in held]
        # Few labels, corrected ones and weighted ones cannot tell that a model has learned nothing.
        is_plain = (
            self.can_judge
            and not held[0].summary.corrects
            and self.folds.data.sample_weight is None
        )
        if (
            not is_plain
            or sum(sizes) < _FEWEST_TO_TELL
            or len(self.folds.data.labelled()) < self.problem.n_examples
        ):
            return math.inf
        return float(np.average([p.constant_loss for p in held], weights=sizes))

    def guess(self, candidate: Candidate) -> NDArray | None:
        while candidate.before:
            candidate = candidate.before
        stage = self.done[candidate].stages[0]
        whole = list(self.options.predictors.values())[candidate.predictor]
        return stage.weights if stage.predictor.n_weights == whole.n_weights else None

    def _stages(self, candidate: Candidate, k: int, settings: Settings | None = None) -> Stages:
        problem = self._folds_of(candidate)[k][0]
        most = _ITERATIONS if problem.has_few_features else min(brief_epochs(self.problem), _EPOCHS)
        most = (
            most if problem.predictor.scorer.convex else self.asked.max_iter
        )  # its scorer plans them
        settings = settings or replace(self.asked, solver="auto", tol=None, max_iter=most)
        if self.asked.tunes_alpha:
            alpha = candidate.regularization * default_alpha(problem, self.asked) * self.copies
        else:
            alpha = self.asked.alpha * self.problem.n_examples / max(problem.n_examples, 1)
        # Another fold's weights have seen this one's held-out examples, so they are no guess.
        like = [
            t
            for c, t in self.done.items()
            if c == replace(candidate, regularization=c.regularization)
        ]
        guess = like[-1].stages[k].weights if like and not candidate.before else None
        # Every trial meets the examples in one order, so that their differences are not noise.
        rng = np.random.default_rng([self.seed, k])
        return Stages(problem, settings, alpha, self.monitor, rng, guess=guess, is_trial=True)

    @cached_property
    def copies(self) -> float:
        return mean_copies(self.folds.data, self.folds.data.labelled())

    def _reference(self, sample: Packed) -> Packed:
        """The sample under the labels that judge. With no judge, they only set the temperature."""
        if (
            first := self.options.relabellers[0]
        ) is None or not self.problem.structure.has_part_codes:
            return sample
        targets = first.reference(sample) if self.can_judge else first.targets(sample)
        return self._with_targets(sample, targets._replace(weights=None))

    def _with_targets(self, batch: Packed, targets: Targets) -> Packed:
        return with_targets(batch, targets, self.problem.tables.task_cost, self.problem.structure)

    def _folds_of(self, candidate: Candidate) -> list[tuple[Problem, HeldOut]]:
        """Each fold's training problem, and what is held out from it."""
        key = relabeller, _ = candidate.relabeller, candidate.predictor
        if key in self._problems:
            return self._problems[key]
        sample, options, problem = self.folds.data, self.options, self.problem
        predictor = list(options.predictors.values())[candidate.predictor]
        seen = with_features(sample, relabeller and relabeller.features(sample), options.columns)
        small, rows = (
            (predictor, seen.rows) if self.validation else _compacted(predictor, seen.rows)
        )
        evidence = relabeller.evidence(sample) if relabeller and self.can_judge else None
        pins = (
            None if evidence is None else replace(self._with_targets(sample, evidence), rows=rows)
        )
        reference, found = replace(self._reference(sample), rows=rows), []
        trainer = HelperTrainer(
            predictor, len(problem.tables.task_cost), self.monitor, np.random.default_rng(self.seed)
        )
        background = (
            options.tags.index("O") if options.tags else relabeller and relabeller.background
        )
        is_fitted = len(options.relabellers) == 1
        ready = (
            relabeller if relabeller is None or is_fitted else relabeller.prefit(sample, trainer)
        )
        tables = problem.tables if ready is None else options.tables_for(ready.channel)
        for k in range(self.n_folds):
            is_held = self.folds.of_part == (-2 if self.validation else k)
            rest = only(sample, ~is_held)
            if ready is not None and problem.structure.has_part_codes:
                fitted = ready if is_fitted else ready.fit(rest, trainer)
                rest = self._with_targets(rest, fitted.targets(rest))
            if self.validation:
                held = replace(self.validation, predictor=small)
                groups = owners(next(held.batches()).data)
            else:
                held, groups = (
                    problem_of(small, only(reference, is_held), problem.tables),
                    self.folds.groups,
                )
            training = problem_of(small, replace(rest, rows=rows), tables)
            found.append((training, HeldOut(held, groups, background, options.tags, pins)))
        self._problems[key] = found
        return found


def _compacted(predictor: Predictor, rows: Rows) -> tuple[Predictor, Rows]:
    """Both without the sparse features that no row has."""
    used = np.zeros(rows.n_sparse, bool)
    used[rows.indices] = True
    if (
        used.all()
        or not isinstance(predictor, CompiledPredictor)
        or not (found := predictor.restricted(used))
    ):
        return predictor, rows
    return found[0], rows.with_features(found[1])
