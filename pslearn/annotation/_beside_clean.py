"""Train on true labels beside weak ones, without letting the weak ones do harm.

Three lessons are compared by cross-validation on the true labels: the weak labels as their channel
reads them; the same after correction by a model of the true labels; and the true labels alone.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pslearn._common import warn
from pslearn.annotation._lesson import Lesson, PartLabels, Trainer

FEWEST_CLEAN = 12  # examples; fewer can neither train a judge nor tell lessons apart
_FOLDS = 3
_EM_ROUNDS = 10
# The matrix from weak to true labels is estimated against a model that errs too, so it overstates
# the noise. This share of it is moved back to the diagonal.
_FAITH = 0.3
_LEAST_CHANCE = 1e-4


def beside_clean(trainer: Trainer, stated: Lesson, trusted: np.ndarray) -> Lesson:
    """The best lesson. `stated` is the channel's own, and `trusted` marks the true statements."""
    if not trainer.counts[trusted].any() or not trainer.counts[~trusted].any():
        return stated
    if not trainer.has_parts:
        warn(
            "y has true labels beside weak ones. On a Corpus or a cluster they are pooled without "
            "a check that the weak ones help. Compare with a fit on the true labels alone."
        )
        return stated
    is_true = np.append(False, trusted)[trainer.codes]
    example = np.repeat(np.arange(trainer.n_examples), np.diff(trainer.offsets))
    clean = np.unique(example[is_true])
    labels = stated.labels or PartLabels(trainer.codes, stated.channel.rows(trainer.unique))
    is_weak = (labels.codes > 0) & ~is_true
    if len(clean) < FEWEST_CLEAN or not is_weak.any() or len(trainer.unique.classes) == 1:
        return stated
    written = labels.rows.virtual.argmax(axis=1)[labels.codes - 1]

    def alone(known: np.ndarray) -> Lesson:
        return Lesson(stated.channel, labels._replace(codes=labels.codes * known))

    def pooled(known: np.ndarray) -> Lesson:
        return replace(stated, labels=labels._replace(codes=labels.codes * (known | is_weak)))

    def corrected(known: np.ndarray) -> Lesson:
        classes = np.where(known, written, -1)
        classes[is_weak] = _corrected(
            written[is_weak], trainer.probabilities(alone(known))[is_weak]
        )
        return Lesson(stated.channel, PartLabels.of_classes(classes, len(trainer.unique.classes)))

    lessons: list[Callable[[np.ndarray], Lesson]] = [corrected, pooled, alone]
    errors = np.zeros(len(lessons))
    for fold in range(_FOLDS):
        held = is_true & np.isin(example, clean[fold::_FOLDS])
        for k, lesson in enumerate(lessons):
            guesses = trainer.probabilities(lesson(is_true & ~held)).argmax(axis=1)
            errors[k] += np.count_nonzero(guesses[held] != written[held])
        if trainer.expired:
            return stated
    return lessons[int(errors.argmin())](is_true)


def _corrected(written: np.ndarray, model: np.ndarray) -> np.ndarray:
    """The likeliest classes, by a model's chances and a mixing matrix that EM finds from them."""
    c = model.shape[1]
    probabilities, seen = model + _LEAST_CHANCE, np.eye(c, dtype=model.dtype)[written]
    matrix = 0.7 * np.eye(c) + 0.3 / c
    for _ in range(_EM_ROUNDS):
        posterior = probabilities * matrix[written]
        counts = seen.T @ (posterior / posterior.sum(axis=1, keepdims=True)) + np.eye(c) + 1 / c
        matrix = counts / counts.sum(axis=0)
    matrix = (1 - _FAITH) * matrix + _FAITH * np.eye(c)
    return (probabilities * matrix[written]).argmax(axis=1)
