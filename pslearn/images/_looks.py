"""What each label looks like, learned from its strokes. Scores are log-likelihoods."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pslearn.images._classifiers import Scorer
from pslearn.images._picture import Floats
from pslearn.images._strokes import Places, Strokes

_ROWS = 1 << 18  # pixels scored at once


class PixelFeatures(Protocol):
    def at(self, places: Places) -> np.ndarray:
        """(pixels, features)"""

    def map(self, score: Scorer, n_labels: int) -> Floats:
        """The ``score`` of every pixel's features."""


@dataclass(frozen=True, eq=False)
class Look:
    """A classifier of some features."""

    features: PixelFeatures
    fit: Callable[[np.ndarray, NDArray[np.intp]], Scorer]
    strokes: Strokes

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.features.at(self.strokes.sample.places)

    @cached_property
    def errors(self) -> NDArray[np.float64]:
        """For each label, the share of its held-out pixels that are mistaken."""
        sample = self.strokes.sample
        wrong = np.empty(len(sample.labels), bool)
        for held in (sample.folds == 0, sample.folds == 1):
            score = self.fit(self._rows[~held], sample.labels[~held])
            wrong[held] = score(self._rows[held]).argmax(axis=1) != sample.labels[held]
        return np.bincount(sample.labels, wrong) / np.bincount(sample.labels)

    @cached_property
    def scores(self) -> Floats:
        """(..., labels) for every pixel, learned from all the strokes."""
        score = self.fit(self._rows, self.strokes.sample.labels)
        return self.features.map(score, len(self.strokes.classes))


@dataclass(frozen=True, eq=False)
class Channels:
    """Each pixel's own (..., channels) values as its features."""

    values: np.ndarray

    def at(self, places: Places) -> np.ndarray:
        return self.values[places]

    def map(self, score: Scorer, n_labels: int) -> Floats:
        rows = self.values.reshape(-1, self.values.shape[-1])
        scores = [score(rows[start : start + _ROWS]) for start in range(0, len(rows), _ROWS)]
        return np.concatenate(scores).reshape(*self.values.shape[:-1], n_labels)
