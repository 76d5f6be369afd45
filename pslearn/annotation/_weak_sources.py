"""The channel behind ``fit(X, y, weak=...)``."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from pslearn.annotation._beside_true import Pooled, beside_true
from pslearn.annotation._channel import Channel, classes_in
from pslearn.annotation._labels import LABEL, NOT, SET, VOTES, Key
from pslearn.annotation._relabelling import Relabeller
from pslearn.annotation._unique_labels import TRUE, LabelRows, UniqueLabels, true_side, weak_side


class WeakSources(Channel):
    """Labels from sources that err in unknown ways, such as language models, beside true ones.

    ``fit(X, y, weak=...)`` writes labels in this form: a dict from source to its label. A label
    given bare, without a dict, is true. Sources that disagree on a part share it equally.

    Attributes
    ----------
    scores_ : dict
        After such a fit: for each source, and each entity type or class, its ``"precision"``,
        ``"recall"`` and ``"support"`` on the examples that have true labels too.
    """

    kinds: ClassVar = (VOTES, LABEL, SET, NOT)
    expects: ClassVar = "a dict from sources to labels"

    scores_: dict[Any, Any]

    def _classes_in(self, key: Key) -> Iterable[Any]:
        votes = [vote for _, vote in key[1]] if key[0] == VOTES else [key]
        return [value for vote in votes for value in classes_in(None, vote)]

    def rows(self, unique: UniqueLabels) -> LabelRows:
        virtual, likelihood = np.zeros((2, len(unique), len(unique.classes)))
        candidates, is_true = np.ones(len(unique), bool), unique.select(true_side).codes[1:] > 0
        for name, votes in unique.by_source().items():
            rows = votes.unique.at_face_value()
            heard = ~is_true[votes.rows] | (name in (None, TRUE))
            at, which = votes.rows[heard], votes.which[heard]
            virtual[at] += rows.virtual[which]
            likelihood[at] += rows.likelihood[which]
            candidates[at] &= rows.candidates is not None and rows.candidates[which]
        return LabelRows(virtual / virtual.sum(axis=1, keepdims=True), likelihood, candidates)

    def relabellers(
        self, unique: UniqueLabels, counts: np.ndarray, true_counts: np.ndarray | None
    ) -> list[Relabeller]:
        weak = unique.select(lambda key: (side := weak_side(key)) and (side if side[1] else None))
        pooled = Pooled(self, unique, Relabeller(self, weak.unique), unique.select(true_side), weak)
        return beside_true(pooled, counts)
