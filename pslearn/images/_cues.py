"""What a label looks like, learned from its scribbles. Scores are log-likelihoods."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pslearn.images._classifiers import Scorer
from pslearn.images._colour import Palette
from pslearn.images._picture import Floats
from pslearn.images._strokes import Places, Strokes

_ROWS = 1 << 18  # pixels scored at once


class Cue(Protocol):
    @property
    def held_out(self) -> NDArray[np.intp]:
        """The best label for each pixel of the strokes' sample, learned from the other fold."""

    @property
    def scores(self) -> Floats:
        """(..., labels) for every pixel, learned from all scribbles."""

    def scores_at(self, places: Places) -> Floats:
        """The same for a few pixels."""


class Features(Protocol):
    def at(self, places: Places) -> Floats:
        """(pixels, features)"""

    def map(self, score: Scorer, n_labels: int) -> Floats:
        """The ``score`` of every pixel's features."""


class ColourCue:
    """How common a pixel's colour is under each label's scribbles."""

    def __init__(self, lab: Floats, strokes: Strokes) -> None:
        self._palette, self._strokes = Palette(lab), strokes

    @cached_property
    def held_out(self) -> NDArray[np.intp]:
        sample = self._strokes.sample
        guesses = np.empty_like(sample.labels)
        for fold in (0, 1):
            held = sample.folds == fold
            taught = [~held & (sample.labels == k) for k in range(len(self._strokes.classes))]
            densities = [
                self._palette.log_density(_some(sample.places, own), _some(sample.places, held))
                for own in taught
            ]
            guesses[held] = np.argmax(densities, axis=0)
        return guesses

    @cached_property
    def scores(self) -> Floats:
        seeds = np.moveaxis(self._strokes.seeds, -1, 0)
        return np.stack([self._palette.log_density(own) for own in seeds], axis=-1)

    def scores_at(self, places: Places) -> Floats:
        return self.scores[places]


class LearnedCue:
    """A classifier of some features."""

    def __init__(
        self, features: Features, fit: Callable[[Floats, NDArray], Scorer], strokes: Strokes
    ) -> None:
        self._features, self._fit, self._strokes = features, fit, strokes

    @cached_property
    def _rows(self) -> Floats:
        return self._features.at(self._strokes.sample.places)

    @cached_property
    def _scorer(self) -> Scorer:
        return self._fit(self._rows, self._strokes.sample.labels)

    @cached_property
    def held_out(self) -> NDArray[np.intp]:
        sample = self._strokes.sample
        guesses = np.empty_like(sample.labels)
        for fold in (0, 1):
            held = sample.folds == fold
            score = self._fit(self._rows[~held], sample.labels[~held])
            guesses[held] = score(self._rows[held]).argmax(axis=1)
        return guesses

    @cached_property
    def scores(self) -> Floats:
        return self._features.map(self._scorer, len(self._strokes.classes))

    def scores_at(self, places: Places) -> Floats:
        return self._scorer(self._features.at(places))


class Channels:
    """Each pixel's own (..., channels) values as its features."""

    def __init__(self, channels: Floats) -> None:
        self._channels = channels

    def at(self, places: Places) -> Floats:
        return self._channels[places]

    def map(self, score: Scorer, n_labels: int) -> Floats:
        rows = self._channels.reshape(-1, self._channels.shape[-1])
        scores = [score(rows[start : start + _ROWS]) for start in range(0, len(rows), _ROWS)]
        return np.concatenate(scores).reshape(*self._channels.shape[:-1], n_labels)


def _some(places: Places, chosen: NDArray[np.bool_]) -> Places:
    return tuple(index[chosen] for index in places)
