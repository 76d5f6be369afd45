"""The trainer that a channel learns with: trial models on the examples of a fit."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MISSING, Packed, Tables, offsets_of
from pslearn._losses import widened
from pslearn._predictors import CompiledPredictor
from pslearn._text import look_like_tags, to_spans
from pslearn._training.calibration import fit_temperature
from pslearn._training.in_memory import InMemory
from pslearn._training.problem import Problem
from pslearn._training.recipe import train
from pslearn._training.selection import default_strength
from pslearn._training.settings import Settings
from pslearn._training.stages import Stages
from pslearn.annotation import Lesson, PartLabels, UniqueLabels, build_tables
from pslearn.solvers import LARGE_PASS, Monitor

_SAMPLE_WORK = 2 * LARGE_PASS
_SAMPLE_CHANCES = 1 << 22  # parts x classes
_FEWEST_SAMPLED = 20  # examples, however large each is
# A trial model gets this many epochs if they make that many steps, and else runs to the end.
_QUICK_EPOCHS, _QUICK_STEPS = 3, 600
# A feature is common if this share of the parts has it. Shapes, short affixes and function words
# do, and almost no name does. From 1 in 300 to 1 in 1,000, missed names were ranked equally well.
_COMMON_SHARE = 1 / 500
_COMMON_COUNT = 4  # and this many, where the parts are few


@dataclass(eq=False)
class ChannelTrainer:
    """See `pslearn.annotation.Trainer`, which describes the members that a channel may use."""

    problem: Problem
    unique: UniqueLabels
    counts: NDArray[np.int64]
    settings: Settings
    monitor: Monitor
    rng: np.random.Generator
    all_word_ids: Callable[[], NDArray | None] | None = None
    validation: Problem | None = None
    used_validation: bool = False
    last_weights: NDArray | None = None  # of `probabilities`

    @property
    def n_examples(self) -> int:
        return self.problem.n_examples

    @property
    def expired(self) -> bool:
        return self.monitor.expired

    @property
    def has_validation(self) -> bool:
        return self.validation is not None

    @property
    def has_parts(self) -> bool:
        return isinstance(self.problem.backend, InMemory) and self.problem.structure.has_part_codes

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        return self._memory.data.codes_of(self._memory.examples)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        return offsets_of(self._memory.data.lengths[self._memory.examples])

    @cached_property
    def word_ids(self) -> NDArray[np.intp] | None:
        ids, data = self.all_word_ids() if self.all_word_ids else None, self._memory.data
        if ids is None or len(ids) != len(data.codes):
            return None
        return ids[data.parts(self._memory.examples)]

    @property
    def _memory(self) -> Any:
        if not self.problem.structure.has_part_codes:
            raise ValueError(
                "This annotation judges each label by a model, which a table of multiple labels "
                "does not allow. Fit one WeakLabelClassifier for each label."
            )
        if not self.has_parts:
            raise ValueError(
                "This annotation gives each part a label of its own, so it needs the examples in "
                "memory, and not in a Corpus or on a cluster. Pass lists; or, for votes, store "
                "the labels that the channel's merge gives."
            )
        return self.problem.backend

    def sample(self) -> "ChannelTrainer":
        problem, n = self.problem, self.n_examples
        n_chances = problem.summary.n_parts * len(self.unique.classes)
        share = min(1, _SAMPLE_WORK / problem.work, _SAMPLE_CHANCES / n_chances)
        size = min(n, max(_FEWEST_SAMPLED, int(share * n)))
        positions = np.sort(self.rng.choice(n, size, replace=False))
        sample = problem.sample(positions)
        return replace(self, problem=sample, all_word_ids=None, last_weights=None)

    def probabilities(
        self, lesson: Lesson, *, given_labels: bool = False, per_part: bool = False
    ) -> NDArray:
        problem = self._for_probabilities(lesson)
        weights, table = self._quick_fit(problem, lesson, per_part), None
        self.last_weights = weights
        if given_labels:
            table = widened(problem.tables.evidence, problem.structure.n_states)
            structure = problem.structure.with_onsets(problem.tables.onsets)
            problem = replace(problem, predictor=problem.predictor.with_structure(structure))
        return self._chances(problem, weights, self._memory.examples, table=table)

    def cross_fit(self, lesson: Lesson, *, common_features: bool = False) -> NDArray:
        problem, examples = self._for_probabilities(lesson), self._memory.examples
        if common_features:
            problem = _with_common_features(problem)
        data = next(problem.batches()).data
        second = self.rng.permutation(len(examples)) % 2 == 1
        halves = [examples[~second], examples[second]]
        problems = [_on(problem, data, np.intersect1d(half, data.labelled())) for half in halves]
        weights = [self._quick_fit(other, lesson) for other in reversed(problems)]
        # Common features cannot overfit, so their probabilities need no correction.
        fits = list(zip(problems, weights, strict=True))
        temperature = 1.0 if common_features else fit_temperature(fits)[0]
        chances = np.empty((len(self.codes), len(self.unique.classes)))
        in_second = np.repeat(second, np.diff(self.offsets))
        for half, w, parts in zip(halves, weights, [~in_second, in_second], strict=True):
            chances[parts] = self._chances(problem, w, half, temperature)
        return chances

    def validation_counts(self) -> NDArray[np.float64]:
        return self._validation().summary.class_mass

    def _validation(self) -> Problem:
        if self.validation is None:
            raise ValueError("This annotation needs validation=(X, y) in fit.")
        return self.validation

    def score(self, lesson: Lesson, background: int) -> float:
        validation, self.used_validation = self._validation(), True
        problem = self.taught(lesson, self.problem.tables.task_cost)
        # The fit that follows has this same generator, and so repeats the chosen trial.
        rng = copy.deepcopy(self.rng)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the last fit gives those that matter
            trained = train(problem, self.settings_for(lesson, problem), self.monitor, rng)
        return _quality(validation, trained.weights, background, self.unique.classes)

    def taught(self, lesson: Lesson, task_cost: NDArray[np.float64]) -> Problem:
        """The problem with the lesson's labels and weights."""
        problem, labels = self.problem, lesson.labels
        if labels is None and self.has_parts:
            labels = lesson.channel.read_examples(self.unique, self.codes, self.offsets)
        rows = lesson.channel.rows(self.unique) if labels is None else labels.rows
        if rows.onsets is not None and not problem.structure.has_runs:
            raise ValueError(
                f"{lesson.channel!r} speaks of where the label changes along a sequence, so it "
                "needs a SequenceTagger."
            )
        tables = build_tables(rows, task_cost)
        if labels is None and lesson.weights is None:
            return problem.with_tables(tables)
        data = self._relabelled(labels or PartLabels(self.codes, rows), lesson.weights)
        return Problem.of(problem.predictor, data, tables, problem.n_threads)

    def settings_for(self, lesson: Lesson, problem: Problem) -> Settings:
        if lesson.penalty is None or not self.settings.tunes_alpha:
            return self.settings
        return replace(self.settings, alpha=_alpha(problem, lesson))

    def start_for(self, lesson: Lesson, settings: Settings) -> NDArray | None:
        """A loss on single parts would never unlearn another model's pairwise weights."""
        return self.last_weights if lesson.resumes and not settings.target.per_part else None

    def _relabelled(self, labels: PartLabels, factors: NDArray | None) -> Packed:
        data, examples = self._memory.data, self._memory.examples
        given = np.asarray(labels.codes)
        in_range = given.min(initial=0) >= 0 and given.max(initial=0) <= len(labels.rows.virtual)
        if given.shape != self.codes.shape or not in_range:
            raise ValueError("PartLabels needs a code for each part, from 0 to its number of rows.")
        codes = np.zeros_like(data.codes)
        codes[data.parts(examples)] = given
        weights = data.sample_weight
        if factors is not None:
            weights = data.weights_of(data.everything).copy()
            weights[examples] *= factors
        return replace(data, codes=codes, sample_weight=weights)

    def _for_probabilities(self, lesson: Lesson) -> Problem:
        """Whatever the task's costs, these models are wanted for their class probabilities."""
        return self.taught(
            lesson, 1 - np.eye(len(self.unique.classes), self.problem.structure.n_states)
        )

    def _quick_fit(self, problem: Problem, lesson: Lesson, per_part: bool = False) -> NDArray:
        structure = problem.structure
        if not problem.n_examples:
            return np.zeros(problem.predictor.n_weights, np.float32)
        exact = structure.has_marginals and structure.n_states == len(self.unique.classes)
        epochs = _QUICK_EPOCHS if problem.n_examples * _QUICK_EPOCHS >= _QUICK_STEPS else None
        settings = Settings("likelihood" if exact and not per_part else "additive", max_iter=epochs)
        stages = Stages(problem, settings, _alpha(problem, lesson), self.monitor, self.rng)
        return stages.start(self.start_for(lesson, settings)).weights

    def _chances(
        self,
        problem: Problem,
        w: NDArray,
        examples: NDArray,
        temperature: float = 1.0,
        **table: Any,
    ) -> NDArray:
        data, n_classes = problem.backend.data, len(self.unique.classes)  # type: ignore[attr-defined]
        return problem.predictor.class_probabilities(
            data, w, n_classes, temperature, examples, **table
        )


def _alpha(problem: Problem, lesson: Lesson) -> float:
    return (lesson.penalty or 1.0) * default_strength(problem) / max(problem.n_examples, 1)


def _on(problem: Problem, data: Packed, examples: NDArray[np.int64]) -> Problem:
    return Problem.on(
        problem.predictor, problem.tables, InMemory(data, examples), problem.n_threads
    )


def _with_common_features(problem: Problem) -> Problem:
    data, examples = next(problem.batches())
    rows = data.rows
    least = max(_COMMON_SHARE * len(rows), _COMMON_COUNT)
    common, predictor = (
        np.bincount(rows.indices, minlength=rows.n_sparse) >= least,
        problem.predictor,
    )
    kept = common[rows.indices]
    values = None if rows.values is None else rows.values[kept]
    indptr = offsets_of(kept)[rows.indptr]
    rows = replace(rows, indptr=indptr, indices=rows.indices[kept], values=values)
    if isinstance(predictor, CompiledPredictor) and (found := predictor.restricted(common)):
        predictor, rows = found[0], rows.with_features(found[1])
    return _on(replace(problem, predictor=predictor), replace(data, rows=rows), examples)


def _quality(validation: Problem, w: NDArray, background: int, classes: list[Any]) -> float:
    """Accuracy would favour a model that marks too little, since most parts are background."""
    tables: Tables = validation.tables
    n_classes = len(tables.task_cost)
    if not np.array_equal(tables.task_cost, 1 - np.eye(n_classes)):
        return 1 - validation.partial_loss(w)
    data, examples = next(validation.batches())
    if classes[background] == "O" and look_like_tags(classes) and validation.structure.has_runs:
        truth = tables.virtual[data.codes_of(examples)]
        if np.isin(truth, (0, 1)).all() and (truth.sum(axis=1) == 1).all():
            guesses = validation.predictor.decode(data, w, examples)
            ends = np.cumsum(data.lengths[examples])
            true, found = (_spans(tags, ends, classes) for tags in (truth.argmax(axis=1), guesses))
            return 2 * len(true & found) / max(len(true) + len(found), 1)

    def total(table: NDArray) -> float:
        return float(validation.errors(w, lambda _: table).sum())

    entity = np.arange(n_classes) != background
    labelled = np.arange(len(tables.cost)) != MISSING
    hits, claimed = total(tables.virtual * entity), total(np.outer(labelled, entity * 1.0))
    wanted = validation.n_labelled - validation.summary.class_mass[background]
    return 2 * hits / max(float(claimed + wanted), 1)


def _spans(tags: NDArray, ends: NDArray, classes: list[Any]) -> set[tuple]:
    sequences = np.split(np.array(classes, dtype=object)[tags], ends[:-1])
    return {(i, *span) for i, own in enumerate(sequences) for span in to_spans(own)}
