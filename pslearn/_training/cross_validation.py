"""What a candidate trains on in each fold of the trials' sample, and what is held out from it."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pslearn._data import Packed, Rows
from pslearn._predictors import CompiledPredictor, Predictor
from pslearn._training.folds import FEWEST_GROUPS, Folds, mean_copies, only, owners, sample_of
from pslearn._training.judge import HeldOut
from pslearn._training.options import Options
from pslearn._training.problem import Problem
from pslearn._training.recipe import Candidate
from pslearn._training.relabelling import HelperTrainer, problem_of, with_features, with_targets
from pslearn.annotation import Relabeller, Targets
from pslearn.solvers import LARGE_PASS, Monitor

_N_FOLDS = 4
_SAMPLE_WORK = 0.12 * LARGE_PASS
# For more labels, or to show what weak ones are worth, the sample grows to so many times that, or
# to this share of all.
_LARGER, _LARGER_SHARE = 4, 0.1
# As many folds are run as hold out so many labels, and so many groups of them.
_HELD_LABELS, _HELD_GROUPS = 3000, 200
_FEWEST_TO_TELL = 300  # held-out labels, to say that a model has learned nothing


class Fold(NamedTuple):
    training: Problem
    held: HeldOut


class CrossValidation:
    """The labels that judge are the first relabeller's `reference`, for every candidate alike."""

    def __init__(
        self,
        problem: Problem,
        options: Options,
        monitor: Monitor,
        rng: np.random.Generator,
        validation: Problem | None,
    ) -> None:
        self.problem, self.options, self.monitor = problem, options, monitor
        self.seed, first = int(rng.integers(2**63)), options.relabellers[0]
        self.validation = validation if first and first.needs_validation else None
        self.background = (
            options.tags.index("O") if options.tags else first.background if first else None
        )
        first = first if problem.structure.has_part_codes else None

        share = _sample_share(problem, len(options.relabellers) > 1)
        sample = sample_of(problem, share, rng, first.is_true if first else None)
        self.can_judge = first is None or first.can_judge(sample)
        reference = sample
        if first is not None:  # labels that cannot judge still set the temperature
            targets = first.reference(sample) if self.can_judge else first.targets(sample)
            reference = self._with_targets(sample, targets._replace(weights=None))
        self.folds = Folds.of(
            sample, reference.codes > 0, _N_FOLDS, rng, problem.structure.has_runs
        )
        self.sample = sample = self.folds.data
        self.reference = replace(
            reference, offsets=sample.offsets, sample_weight=sample.sample_weight
        )
        self.copies = mean_copies(sample, sample.labelled())

        n_labels = (
            min(share, 1) * problem.n_labelled
            if first is None
            else np.count_nonzero(reference.codes)
        )
        needed = max(_HELD_LABELS / max(n_labels, 1), _HELD_GROUPS / max(self.folds.n_groups, 1))
        most = 1 if self.validation or not self.can_judge else options.most_folds or _N_FOLDS
        self.n_folds = min(math.ceil(_N_FOLDS * needed), most, _N_FOLDS)
        self._made: dict[tuple[Relabeller | None, str], list[Fold]] = {}

    @property
    def is_possible(self) -> bool:
        return self.validation is not None or self.folds.n_groups >= FEWEST_GROUPS

    def of(self, candidate: Candidate) -> list[Fold]:
        predictor = self.options.predictors[candidate.predictor]
        key = candidate.relabeller, candidate.predictor
        if key not in self._made:
            self._made[key] = self._make(candidate.relabeller, predictor)
        return self._made[key]

    def constant_cost(self, candidate: Candidate) -> float:
        """The mean cost of the best constant answer on the held-out labels.

        It is infinite if they are too few, corrected or weighted, or a sample, and so cannot tell
        that the full fit learns nothing.
        """
        held = [fold.held.problem for fold in self.of(candidate)]
        sizes = [own.n_labelled for own in held]
        is_plain = not held[0].summary.corrects and self.sample.sample_weight is None
        is_whole = len(self.sample.labelled()) >= self.problem.n_examples
        if not (self.can_judge and is_plain and is_whole and sum(sizes) >= _FEWEST_TO_TELL):
            return math.inf
        return float(np.average([own.constant_loss for own in held], weights=sizes))

    def _make(self, relabeller: Relabeller | None, predictor: Predictor) -> list[Fold]:
        sample, options, tables = self.sample, self.options, self.problem.tables
        trainer = HelperTrainer(
            predictor, len(tables.task_cost), self.monitor, np.random.default_rng(self.seed)
        )
        is_fitted, rows, evidence = len(options.relabellers) == 1, sample.rows, None
        if relabeller is not None:
            relabeller = relabeller if is_fitted else relabeller.prefit(sample, trainer)
            rows = with_features(sample, relabeller.features(sample), options.columns).rows
            evidence = relabeller.evidence(sample) if self.can_judge else None
            tables = options.tables_for(relabeller.channel)
        if self.validation is None:
            predictor, rows = _compacted(predictor, rows)
        pins = (
            None if evidence is None else replace(self._with_targets(sample, evidence), rows=rows)
        )
        found = []
        for k in range(self.n_folds):
            is_held = (self.folds.of_part == k) & (self.validation is None)
            rest = only(sample, ~is_held)
            if (
                relabeller is not None
                and self.problem.structure.has_part_codes
                and not self.monitor.expired
            ):
                fitted = relabeller if is_fitted else relabeller.fit(rest, trainer)
                rest = self._with_targets(rest, fitted.targets(rest))
            if self.validation is None:
                reference = only(replace(self.reference, rows=rows), is_held)
                held, groups = (
                    problem_of(predictor, reference, self.problem.tables),
                    self.folds.groups,
                )
            else:
                held = replace(self.validation, predictor=predictor)
                groups = owners(next(held.batches()).data)
            training = problem_of(predictor, replace(rest, rows=rows), tables)
            found.append(Fold(training, HeldOut(held, groups, self.background, options.tags, pins)))
        return found

    def _with_targets(self, batch: Packed, targets: Targets) -> Packed:
        return with_targets(batch, targets, self.problem.tables.task_cost, self.problem.structure)


def _sample_share(problem: Problem, compares_labels: bool) -> float:
    least = _SAMPLE_WORK / problem.work
    most = max(_LARGER * least, _LARGER_SHARE)
    return (
        most
        if compares_labels
        else float(np.clip(2 * _HELD_LABELS / problem.n_labelled, least, most))
    )


def _compacted(predictor: Predictor, rows: Rows) -> tuple[Predictor, Rows]:
    """Both without the sparse features that no row has."""
    used = np.zeros(rows.n_sparse, bool)
    used[rows.indices] = True
    found = predictor.restricted(used) if isinstance(predictor, CompiledPredictor) else None
    return (
        (predictor, rows)
        if found is None or used.all()
        else (found[0], rows.with_features(found[1]))
    )
