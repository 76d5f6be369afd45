"""Find the entities that were left as background, where the same ones are missed every time.

A model that knows the words learns a missed name as background. So the judge here knows only common
features, such as shape and context, and has not seen the example. This is a heuristic.
"""

import numpy as np

from pslearn.annotation._channel import Channel
from pslearn.annotation._lesson import Lesson, PartLabels, Trainer

FEWEST_EXAMPLES = 20  # half of fewer give a model that knows less than the labels do

_JUDGE_PENALTY = 25.0  # a judge that is too sure ranks the unmarked parts badly
# Without a recall, a background part is doubted if the judge gives an entity this chance. Lower
# values gain more on rules that miss much, and lose on those that miss little.
_DOUBTFUL = 0.3
# With one, this many parts are doubted for each that is expected to be missed. A missed name left
# as background teaches its words wrongly; a true background part without its label costs little.
_DOUBTS_PER_MISS = 1.4
_ROUNDS = 2  # the second judge no longer learns the missed names as background


def entity_chances(
    trainer: Trainer, channel: Channel, labels: np.ndarray, background: int
) -> np.ndarray:
    """The judge's chance that each part is not background. `labels` are class indices, or -1."""
    parts = PartLabels.of_classes(labels, len(trainer.said.classes))
    lesson = Lesson(channel, parts, penalty=_JUDGE_PENALTY)
    return 1 - trainer.cross_fit(lesson, common_features=True)[:, background]


def without_doubtful(
    trainer: Trainer, channel: Channel, labels: np.ndarray, background: int, open_to: np.ndarray
) -> np.ndarray:
    """`labels` with -1 at those of the parts `open_to` doubt that look like entities."""
    if trainer.n_examples < FEWEST_EXAMPLES or not open_to.any():
        return labels
    chances = entity_chances(trainer, channel, labels, background)
    return labels if trainer.expired else np.where(open_to & (chances > _DOUBTFUL), -1, labels)


def without_missed(
    trainer: Trainer, channel: Channel, labels: np.ndarray, background: int, n_missed: float
) -> np.ndarray:
    """`labels` with -1 at the background parts most like entities, of which `n_missed` are."""
    unmarked = np.flatnonzero(labels == background)
    # Some background must stay, or nothing would speak for it.
    n_doubted = int(min(_DOUBTS_PER_MISS * n_missed, (n_missed + len(unmarked)) / 2))
    n_doubted = min(n_doubted, int(0.9 * len(unmarked)))
    doubted = labels
    for _ in range(_ROUNDS if n_doubted else 0):
        chances = entity_chances(trainer, channel, doubted, background)
        if trainer.expired:
            break
        doubted = labels.copy()
        doubted[unmarked[np.argsort(-chances[unmarked], kind="stable")[:n_doubted]]] = -1
    return doubted
