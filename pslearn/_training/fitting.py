"""The training call behind every estimator's ``fit``."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Tables
from pslearn._training.channel_learning import ChannelTrainer
from pslearn._training.checkpoint import Journal
from pslearn._training.problem import Problem
from pslearn._training.recipe import Trained, train
from pslearn._training.settings import Settings
from pslearn.annotation import Channel, Codebook, Lesson
from pslearn.solvers import Monitor


@dataclass(frozen=True, eq=False)
class Labels:
    """What was said about the training data."""

    codebook: Codebook
    counts: NDArray[np.int64]  # of each code, earlier fits included
    tables_for: Callable[[Channel], Tables]  # also makes that the codebook's fitted channel
    word_ids: Callable[[], NDArray | None] | None = None  # of all parts; asked only if needed


def fit(
    problem: Problem,
    labels: Labels,
    settings: Settings,
    monitor: Monitor,
    rng: np.random.Generator,
    *,
    start: NDArray | None = None,
    validation: Problem | None = None,
    checkpoint: Any = None,
    seed: Any = None,
) -> tuple[Problem, Trained]:
    """Learn the channel and then the weights. The problem comes back under the learned channel."""
    journal = None
    if checkpoint is not None:  # before the first use of rng, which it restores
        journal = Journal(checkpoint, problem, settings, seed, rng, monitor)
    if (channel := labels.codebook.fitted_annotation) is not None and problem.n_examples:
        trainer = trainer_for(problem, labels, settings, monitor._for_trials(), rng)
        trainer.validation = validation
        lesson = channel.learn_from_model(trainer)
        problem = trainer.taught(lesson, labels.tables_for(lesson.channel).task_cost)
        settings = trainer.settings_for(lesson, problem)
        start = trainer.start_for(lesson, settings) if start is None else start
        validation = None if trainer.used_validation else validation
    recorded = problem
    if journal is not None:
        recorded, validation = journal.attach(problem), validation and journal.attach(validation)
    return problem, train(recorded, settings, monitor, rng, start, validation)


def as_read(
    problem: Problem, labels: Labels, settings: Settings, monitor: Monitor, rng: np.random.Generator
) -> Problem:
    """The problem as its channel reads whole examples, with no trial models."""
    channel = labels.codebook.fitted_annotation
    if channel is None or not problem.n_examples:
        return problem
    trainer = trainer_for(problem, labels, settings, monitor, rng)
    return trainer.taught(Lesson(channel), problem.tables.task_cost)


def trainer_for(
    problem: Problem, labels: Labels, settings: Settings, monitor: Monitor, rng: np.random.Generator
) -> ChannelTrainer:
    said = labels.codebook.unique_labels()
    return ChannelTrainer(problem, said, labels.counts[1:], settings, monitor, rng, labels.word_ids)
