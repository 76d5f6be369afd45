"""Find the entities that were left as background, where the same ones are missed every time.

A model that knows the words learns a missed name as background. So the judge here knows only common
features, such as shape and context, and has not seen the example. A model of all features then
gives a second opinion, from labels that the judge has corrected. This is a heuristic.
"""

import numpy as np

from pslearn.annotation._channel import Channel
from pslearn.annotation._lesson import Lesson, PartLabels, Trainer

FEWEST_EXAMPLES = 20  # half of fewer give a model that knows less than the labels do

_JUDGE_PENALTY, _SECOND_PENALTY = 25.0, 5.0  # a model that is too sure ranks the parts badly
# Without a recall, a background part is doubted if the two models give an entity this chance on
# average. Lower values gain more on rules that miss much, and lose on those that miss little.
_DOUBTFUL = 0.35
_HIDDEN_PER_MARK = 0.5  # background parts whose labels the second model is then spared
# With a recall, this many parts are doubted for each that is expected to be missed. A missed name
# left as background teaches its words wrongly; true background without its label costs little.
_DOUBTS_PER_MISS = 1.35


def without_doubtful(
    trainer: Trainer, channel: Channel, labels: np.ndarray, background: int, open_to: np.ndarray
) -> np.ndarray:
    """`labels` with -1 at those of the parts `open_to` doubt that look like entities.

    `labels` are class indices, or -1. Parts that adjoin a mark keep theirs: where a rule fired, it
    knows the border better than a model does.
    """
    if trainer.n_examples < FEWEST_EXAMPLES or not open_to.any():
        return labels
    marked = (labels >= 0) & (labels != background)
    first = 1 - _judged(trainer, channel, labels)[:, background]
    n_hidden = min(_HIDDEN_PER_MARK * marked.sum(), open_to.sum() / 2)
    hidden = np.where(_highest(first, open_to, n_hidden), -1, labels)
    second = 1 - _second_opinion(trainer, channel, hidden)[:, background]
    if trainer.expired:
        return labels
    doubted = open_to & ((first + second) / 2 > _DOUBTFUL)
    return np.where(apart_from(marked, doubted, trainer.offsets), -1, labels)


def without_missed(
    trainer: Trainer, channel: Channel, labels: np.ndarray, background: int, n_missed: float
) -> np.ndarray:
    """`labels` with -1 at the background parts most like entities, of which `n_missed` are."""
    unmarked = labels == background
    # Some background must stay, or nothing would speak for it.
    n = unmarked.sum()
    n_doubted = min(_DOUBTS_PER_MISS * n_missed, (n_missed + n) / 2, 0.9 * n)
    if n_doubted < 1:
        return labels

    def without(probabilities: np.ndarray) -> np.ndarray:
        return np.where(_highest(probabilities, unmarked, n_doubted), -1, labels)

    # The second judge no longer learns the missed names as background.
    judged = _judged(trainer, channel, labels)
    judged = _judged(trainer, channel, without(1 - judged[:, background]))
    first = 1 - judged[:, background]
    judged[:, background] = -1
    missed = _highest(first, unmarked, min(n_missed, n_doubted))
    guessed = np.where(missed, judged.argmax(axis=1), labels)
    second = 1 - _second_opinion(trainer, channel, guessed)[:, background]
    if trainer.expired:
        return labels
    return without(_pooled(first + second, unmarked, trainer.word_ids))


def apart_from(marked: np.ndarray, chosen: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`chosen` without its runs that adjoin a marked part of their example."""
    either = marked | chosen
    opens = ~np.append(False, either & np.append(either[1:], False))
    opens[offsets] = True
    run = np.cumsum(opens[:-1])
    return chosen & (np.bincount(run, marked)[run] == 0)


def _judged(trainer: Trainer, channel: Channel, labels: np.ndarray) -> np.ndarray:
    parts = PartLabels.of_classes(labels, len(trainer.unique.classes))
    return trainer.cross_fit(Lesson(channel, parts, penalty=_JUDGE_PENALTY), common_features=True)


def _second_opinion(trainer: Trainer, channel: Channel, labels: np.ndarray) -> np.ndarray:
    parts = PartLabels.of_classes(labels, len(trainer.unique.classes))
    return trainer.cross_fit(Lesson(channel, parts, penalty=_SECOND_PENALTY))


def _highest(scores: np.ndarray, among: np.ndarray, n: float) -> np.ndarray:
    chosen, places = np.zeros_like(among), np.flatnonzero(among)
    chosen[places[np.argsort(-scores[places], kind="stable")[: int(n)]]] = True
    return chosen


def _pooled(scores: np.ndarray, among: np.ndarray, words: np.ndarray | None) -> np.ndarray:
    """Each score, averaged with those of its word. "Police" can look like a name in one place."""
    if words is None:
        return scores
    totals, counts = np.bincount(words, scores * among), np.bincount(words, among)
    return (totals[words] + scores) / (counts[words] + 1)
