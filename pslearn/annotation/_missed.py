"""Find the entities that were left as background, where the same ones are missed every time.

A model that knows the words learns a missed name as background. So the first helper here knows only
common features, such as shape and context, and has not seen the example. One of all features then
gives a second opinion, from labels that the first has corrected. This is a heuristic.
"""

from dataclasses import dataclass

import numpy as np

from pslearn._data import Packed
from pslearn.annotation._relabelling import Helper, Targets, Trainer

FEWEST_EXAMPLES = 20  # half of fewer give a model that knows less than the labels do

# A model that is too sure ranks the parts badly.
_FIRST_REGULARIZATION, _SECOND_REGULARIZATION = 25.0, 5.0
# Where the recall is unknown: the probability of an entity from which a part is doubted, and the
# misses for each mark that the helpers are spared.
_THRESHOLD, _MISSES_PER_MARK = 0.35, 0.5
# Where it is known, this many parts are doubted for each that is expected to be missed. A missed
# name left as background teaches its words wrongly; true background without its label costs little.
_DOUBTS_PER_MISS = 1.35


@dataclass(frozen=True, eq=False)
class Doubts:
    """Tells which background parts look like entities."""

    helpers: tuple[Helper, ...]
    background: int
    threshold: float = _THRESHOLD

    @classmethod
    def learn(
        cls,
        batch: Packed,
        trainer: Trainer,
        marks: Targets,
        background: int,
        unmarked: np.ndarray,
        n_missed: float | None = None,
    ) -> "Doubts | None":
        """`unmarked` are the parts open to doubt, of which `n_missed` are thought to be entities.

        None if the sample is too small to tell, or time ran out.
        """
        classes, n_classes, n = marks.classes, marks.rows.virtual.shape[1], unmarked.sum()
        n_hidden = n_missed
        if n_hidden is None:
            n_hidden = _MISSES_PER_MARK * np.count_nonzero((classes >= 0) & (classes != background))
        # Some background must stay, or nothing would speak for it.
        n_doubted = min(_DOUBTS_PER_MISS * n_hidden, (n_hidden + n) / 2, 0.9 * n)
        if len(batch.labelled()) < FEWEST_EXAMPLES or n_doubted < 1:
            return None

        def fit(classes: np.ndarray, first: bool) -> Helper:
            regularization = _FIRST_REGULARIZATION if first else _SECOND_REGULARIZATION
            targets = Targets.from_classes(classes, n_classes)
            return trainer.cross_fit(
                batch, targets, regularization=regularization, common_features=first
            )

        def likeliest(probabilities: np.ndarray, count: float) -> np.ndarray:
            scores = 1 - probabilities[:, background]
            return unmarked & (scores > _threshold(scores[unmarked], count))

        first = fit(classes, True)
        probabilities = first.predict_proba(batch)
        if n_missed is None:
            second = fit(
                np.where(likeliest(probabilities, min(n_hidden, n / 2)), -1, classes), False
            )
            return None if trainer.expired else cls((first, second), background)
        # With so many misses to expect, the first helper must unlearn them, and name their classes.
        first = fit(np.where(likeliest(probabilities, n_doubted), -1, classes), True)
        probabilities = first.predict_proba(batch)
        missed = likeliest(probabilities, min(n_missed, n_doubted))
        probabilities[:, background] = -1
        second = fit(np.where(missed, probabilities.argmax(axis=1), classes), False)
        scores = cls((first, second), background).scores(batch)[unmarked]
        found = cls((first, second), background, _threshold(scores, n_doubted))
        return None if trainer.expired else found

    def scores(self, batch: Packed) -> np.ndarray:
        """The helpers' mean probability that each part is an entity."""
        return 1 - np.mean([h.predict_proba(batch)[:, self.background] for h in self.helpers], 0)

    def of(self, batch: Packed, unmarked: np.ndarray) -> np.ndarray:
        return unmarked & (self.scores(batch) > self.threshold)


def apart_from(marked: np.ndarray, chosen: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`chosen` without its runs that adjoin a marked part of their example."""
    either = marked | chosen
    opens = ~np.append(False, either & np.append(either[1:], False))
    opens[offsets] = True
    run = np.cumsum(opens[:-1])
    return chosen & (np.bincount(run, marked)[run] == 0)


def _threshold(scores: np.ndarray, count: float) -> float:
    """The value that so many of the scores exceed."""
    return float(np.quantile(scores, 1 - count / len(scores)))
