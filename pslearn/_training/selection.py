"""Choose a candidate by trial fits on a bounded sample, and one rule.

A trial's score is its partial loss on examples that it did not see, with a little of its log loss
there to steady it. A candidate takes the lead only if it beats the leader by more than chance.
Where the sample is all the data, a close call is run on further folds.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._losses import Additive, cost_unit
from pslearn._training.calibration import fit_temperature
from pslearn._training.candidates import Candidate, candidates, shortcut
from pslearn._training.comparison import lead
from pslearn._training.problem import Problem
from pslearn._training.settings import Settings
from pslearn._training.stages import Stage, Stages, brief_epochs
from pslearn.solvers import LARGE_PASS, Monitor

_PRIOR = 0.007  # a Gaussian prior under which a part's scores have a deviation of about 12
_STRENGTH_STEP = 5.0  # accuracy changes by under a point between such neighbours of the best
_MOST_STEPS = 4
_SAMPLE_WORK = 0.12 * LARGE_PASS  # all trials together then cost a few large passes
# Where few parts are labelled it may be so many times larger, to get this many labels. Fewer set
# the temperature too roughly.
_MOST_FOR_LABELS, _SAMPLE_LABELS = 2.5, 6000
# A network needs more parts than linear scores do before it behaves as it will on all of them. Its
# trials are dear, so it gets further folds only while they stay within so many labels.
_NETWORK_PARTS, _NETWORK_FOLD_LABELS = 16_000, 2000
_FEWEST_SAMPLED = 24  # examples, however large each is
_FEWEST_TO_TELL = 300  # held-back labels, to say that a model has learned nothing
_LONG = 32  # labels in an example
_N_FOLDS = 4  # a quarter is held back; each quarter in turn, where that is cheap or needed
_TRIAL_ITERATIONS = 60  # of L-BFGS. With fewer, a weak penalty loses for not having arrived.
_TRIAL_EPOCHS = 8
_LOG_LOSS_SHARE = 1 / 6  # with none, noise decides; with more, the strongest penalty does
# In standard errors: a lead that settles a comparison, and one that is enough once every label
# has been held back.
_CLEAR_LEAD, _FINAL_LEAD = 2.0, 1.0


def default_strength(problem: Problem) -> float:
    """``alpha`` times the number of examples, which changes little with that number."""
    return problem.predictor.scorer.strength or _PRIOR * problem.squared_norm


@dataclass(frozen=True, eq=False)
class Trial:
    """One candidate's fits, and what the held-back examples said of them."""

    candidate: Candidate  # with its strength filled in
    stages: list[list[Stage]]  # for each fold, from the start on
    scores: NDArray[np.float64]  # for each held-back example
    held_back_loss: float
    log_loss: float
    temperature: float

    def lead(self, other: "Trial") -> float:
        """How far this trial is ahead of ``other``, in standard errors, on the folds of both."""
        n = min(len(self.scores), len(other.scores))
        return lead(self.scores[:n], other.scores[:n])


@dataclass(frozen=True, eq=False)
class Selected:
    """The winner, and what its trial lets the full fit expect."""

    candidate: Candidate
    strength: float
    temperature: float = 1.0
    start_temperature: float = 1.0
    held_back_loss: float | None = None  # None without trials
    held_back_constant: float | None = None  # the best constant's, if the trials had all the labels
    rise: float = 0.0  # of the training loss, from the start to the last stage
    guess: NDArray | None = None  # weights near the start's, if the sample has every feature
    records: tuple[dict[str, Any], ...] = ()


def select(
    problem: Problem, settings: Settings, monitor: Monitor, rng: np.random.Generator
) -> Selected:
    """The candidate to fit on ``problem``. ``monitor`` only limits the time."""
    table, loss = candidates(problem, settings), settings.target
    if not settings.tunes_alpha:
        unit = settings.alpha * problem.n_examples
    else:
        exactly = not (settings.first_choice.stochastic or settings.first_choice.needs_smooth_loss)
        unit = default_strength(problem) * (loss.strength_at_minimum if exactly else 1)
    untried = Selected(table[0], unit)
    nothing_to_choose = loss.link is not None and not settings.tunes_alpha
    if nothing_to_choose or len(problem.tables.task_cost) == 1 or problem.n_steps < _N_FOLDS:
        return untried
    trials = _Trials(problem, settings, unit, monitor, rng)
    if (first := trials.run(Candidate(1.0))) is None:
        return untried
    if not trials.is_whole and (only := shortcut(problem, settings, first.held_back_loss)):
        return trials.choice(trials.run(only) or first)
    best = trials.best_start()
    rows = [
        replace(row, strength=row.strength if row.strength and settings.tunes_alpha else best)
        for row in table
    ]
    leader = rows[0] if trials.run(rows[0]) else Candidate(best)
    for row in rows[1:]:
        if trials.beats(row, leader):
            leader = row
    return trials.choice(trials.done[leader])


class _Trials:
    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        unit: float,
        monitor: Monitor,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.asked, self.unit, self.monitor = problem, settings, unit, monitor
        sample = _sample(problem, rng)
        if sample.n_examples < _FEWEST_SAMPLED:
            sample = _sample(sample.in_windows(), rng)
        order = rng.permutation(sample.n_examples)
        self.n_first = int(np.clip(_SAMPLE_WORK / (2 * sample.work), 1, _N_FOLDS))
        self.is_whole = sample.n_labelled == problem.n_labelled
        n_folds = _N_FOLDS if self.is_whole else self.n_first
        # A network easily overfits a few long examples, whose parts are alike, and so few cannot
        # give a clear lead. There it gets two folds at once, and a stronger penalty on any lead.
        is_network, n = not problem.predictor.scorer.convex, sample.n_examples
        self.is_wary = is_network and n < min(_N_FOLDS * _FEWEST_SAMPLED, sample.n_labelled / _LONG)
        if self.is_wary:
            n_folds = self.n_first = 2
        elif is_network:
            n_folds = int(np.clip(_NETWORK_FOLD_LABELS / sample.n_labelled, 1, _N_FOLDS))
            self.n_first = min(self.n_first, n_folds)
        self.folds = [sample.split(np.sort(order[k::_N_FOLDS])) for k in range(n_folds)]
        most = min(brief_epochs(problem), _TRIAL_EPOCHS)
        most = _TRIAL_ITERATIONS if problem.has_few_features else most
        most = (
            most if problem.predictor.scorer.convex else settings.max_iter
        )  # its scorer plans them
        self.settings = replace(settings, solver="auto", tol=None, max_iter=most)
        self.seed = int(rng.integers(2**63))
        self.done: dict[Candidate, Trial] = {}  # each on the most folds that it has had

    def beats(self, challenger: Candidate, leader: Candidate, final: float = _FINAL_LEAD) -> bool:
        """The one rule. ``final`` is the lead that is enough on all the labels."""
        n_folds = self.n_first
        while challenger != leader:
            ahead = self.lead(challenger, leader, n_folds)
            if n_folds == len(self.folds):
                return ahead > (final if self.is_whole else _CLEAR_LEAD)
            if not 0 < ahead <= _CLEAR_LEAD:
                return ahead > 0
            n_folds = min(2 * n_folds, len(self.folds))
        return False

    def lead(self, one: Candidate, other: Candidate, n_folds: int) -> float:
        first, second = self.run(one, n_folds), self.run(other, n_folds)
        return first.lead(second) if first and second else -math.inf

    def best_start(self) -> float | None:
        """Step away from the default strength for as long as that seems to help."""
        best = origin = Candidate(1.0)
        # The ramp gives wrong labels up, but only the penalty keeps another loss from fitting them.
        # Their corrected costs are too noisy to show that clearly, so any lead is enough.
        fits_noise = self.problem.summary.corrects and not self.asked.target.annealed
        for step in (_STRENGTH_STEP, 1 / _STRENGTH_STEP) if self.asked.tunes_alpha else ():
            for k in range(1, _MOST_STEPS + 1):
                other = Candidate(step**k)
                # Among few features the default is only a guess, and the stronger is the safer.
                is_safer = step > 1 and self.problem.has_few_features
                if self.beats(other, best, 0.0 if is_safer else _FINAL_LEAD):
                    best = other
                elif self.lead(other, best, self.n_first) <= 0:
                    break
                elif (self.is_wary or fits_noise) and step > 1:
                    best = other
            # Among many features a weaker penalty changes nothing that a few epochs would show.
            if best != origin or not self.problem.has_few_features:
                break
        return best.strength

    def run(self, candidate: Candidate, n_folds: int = 0) -> Trial | None:
        """The candidate's trial on at least so many folds; None if time ran out."""
        n_folds, known = max(n_folds, self.n_first), self.done.get(candidate)
        if known and len(known.stages) >= n_folds:
            return known
        before = None
        if candidate.schedule:
            before = self.run(replace(candidate, schedule=None, share_of_epochs=1.0), n_folds)
        elif candidate.then_hinge:
            before = self.run(replace(candidate, then_hinge=False), n_folds)
        stages = list(known.stages) if known else []
        while len(stages) < n_folds and not self.monitor.expired:
            k = len(stages)
            stages.append(self._fit(candidate, k, before.stages[k] if before else []))
        if self.monitor.expired:
            return None
        fits = [(held, own[-1].weights) for (_, held), own in zip(self.folds, stages, strict=False)]
        errors = np.concatenate([held.errors(w) for held, w in fits])
        like = known or before
        temperature, log_losses = fit_temperature(fits, like.temperature if like else 1.0)
        tables, n = self.problem.tables, sum(held.n_labelled for held, _ in fits)
        offset = sum(held.summary.cost_offset for held, _ in fits)
        scores = errors
        # Where a decision such as reject has a score, the classes' chances say little about it.
        if tables.task_cost.shape[0] == tables.task_cost.shape[1]:
            scores = errors + _LOG_LOSS_SHARE * cost_unit(tables) * log_losses
        loss, log_loss = float(errors.sum() + offset) / n, float(log_losses.sum()) / n
        self.done[candidate] = Trial(candidate, stages, scores, loss, log_loss, temperature)
        return self.done[candidate]

    def _stages(self, candidate: Candidate, k: int) -> Stages:
        rest = self.folds[k][0]
        alpha = self._strength(candidate) / rest.n_examples
        # Every trial meets the examples in one order, so that their differences are not noise.
        rng = np.random.default_rng([self.seed, k])
        # Another fold's weights have seen this one's held-back examples, so they are no guess.
        starts = [
            t for c, t in self.done.items() if c == Candidate(c.strength) and k < len(t.stages)
        ]
        guess = starts[-1].stages[k][0].weights if starts else None
        return Stages(rest, self.settings, alpha, self.monitor, rng, guess=guess, is_trial=True)

    def _strength(self, candidate: Candidate) -> float:
        return self.unit * (candidate.strength or 1.0)

    def _fit(self, candidate: Candidate, k: int, before: list[Stage]) -> list[Stage]:
        stages = self._stages(candidate, k)
        if candidate.schedule:
            return [*before, stages.anneal(before[-1], candidate.schedule)]
        if candidate.then_hinge:
            return [*before, stages.hinge_start(before[-1])]
        start = stages.start(None, Additive() if candidate.per_part else None)
        if start.name == self.asked.loss or self.asked.target.annealed:
            return [start]
        return [start, stages.finish(start)]

    def choice(self, leader: Trial) -> Selected:
        candidate, predictor = leader.candidate, self.problem.predictor
        start = self.done[Candidate(candidate.strength, candidate.per_part)]
        rises = [
            rest.partial_loss(own[-1].weights) - rest.partial_loss(own[0].weights)
            for (rest, _), own in zip(self.folds, leader.stages, strict=False)
            if candidate.schedule
        ]
        guess = leader.stages[0][0].weights
        held = [held for _, held in self.folds[: len(leader.stages)]]
        n_labels = [part.n_labelled for part in held]
        constant = np.average([part.constant_loss for part in held], weights=n_labels)
        is_telling = self.is_whole and sum(n_labels) >= _FEWEST_TO_TELL
        return Selected(
            candidate,
            self._strength(candidate),
            self._temperature(leader),
            start.temperature,
            leader.held_back_loss,
            float(constant) if is_telling else None,
            max(float(np.mean(rises or 0)), 0),
            guess if len(guess) == predictor.n_weights else None,
            tuple(self._record(trial, leader) for trial in self.done.values()),
        )

    def _temperature(self, leader: Trial) -> float:
        """A batch solver ends with margins on another scale than SGD, so it repeats one fold."""
        candidate, own, loss = leader.candidate, leader.stages[0], self.asked.target
        is_start = loss.annealed and not candidate.schedule
        if self.asked.first_choice.stochastic or loss.link or is_start or self.monitor.expired:
            return leader.temperature
        stages = replace(self._stages(candidate, 0), settings=self.asked, guess=None)
        if candidate.schedule:
            last = stages.anneal(own[-2], candidate.schedule)
        else:
            last = stages.finish(own[0]) if len(own) > 1 else stages.start()
        return fit_temperature([(self.folds[0][1], last.weights)])[0]

    def _record(self, trial: Trial, leader: Trial) -> dict[str, Any]:
        candidate, last = trial.candidate, trial.stages[0][-1]
        share = self.folds[0][0].n_examples / self.problem.n_examples
        return {
            "stage": last.name,
            "schedule": candidate.schedule and candidate.schedule.name,
            "alpha": last.alpha * share,
            "held_back_loss": trial.held_back_loss,
            "log_loss": trial.log_loss,
            "lead": trial.lead(leader),
            "chosen": trial is leader,
        }


def _sample(problem: Problem, rng: np.random.Generator) -> Problem:
    n = problem.n_examples
    # Long examples that will be cut up need not be so many.
    fewest = math.ceil(_FEWEST_SAMPLED * n / problem.n_steps)
    share = _SAMPLE_WORK / problem.work
    if not problem.predictor.scorer.convex:
        share = _NETWORK_PARTS / (
            problem.summary.n_parts if problem.structure.has_part_codes else n
        )
    share = np.clip(_SAMPLE_LABELS / problem.n_labelled, share, _MOST_FOR_LABELS * share)
    size = min(n, max(fewest, int(n * share)))
    return problem.sample(np.sort(rng.choice(n, size, replace=False)))
