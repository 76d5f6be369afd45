"""Quick classifiers of scribbled pixels. Their scores are log-likelihoods."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from pslearn.images._colour import Palette
from pslearn.images._levels import levels, own_range
from pslearn.images._picture import Floats, Picture

Scorer = Callable[[np.ndarray], Floats]  # (..., features) to (..., labels)

_N_TREES = 24
_LEAF = 3  # pixels
_LEAST_PROBABILITY = 0.01  # so that no pixel alone outweighs its neighbours
_SHRINKAGE = 0.1  # of a covariance; neighbouring pixels are too alike to estimate it from the data
_MOST_CHANNELS = 8
_N_LINEAR, _N_PRINCIPAL = 3, 2  # of those; single bands make up the rest
_ROWS = 1 << 14  # pixels whose bands are mixed at once


def fit_colours(palette: Palette, n_labels: int, bins: np.ndarray, labels: NDArray) -> Scorer:
    """How common a colour is under each label. The one feature is the colour's bin."""
    table = np.stack([palette.log_density(bins[labels == k, 0]) for k in range(n_labels)], axis=1)
    return lambda pixels: table.take(pixels[..., 0], axis=0)


def fit_forest(features: Floats, labels: NDArray[np.intp]) -> Scorer:
    """For classes of any shape. Every label must occur."""
    from sklearn.ensemble import ExtraTreesClassifier  # slow to import, and often not needed

    counts = np.bincount(labels)
    leaf = min(_LEAF, int(counts.min()))
    forest = ExtraTreesClassifier(_N_TREES, min_samples_leaf=leaf, random_state=0)
    forest.fit(features, labels)

    def score(pixels: Floats) -> Floats:
        odds = forest.predict_proba(pixels.reshape(-1, pixels.shape[-1])) / counts
        probabilities = odds / odds.sum(axis=1, keepdims=True)
        return _floored_log(probabilities).reshape(*pixels.shape[:-1], len(counts))

    return score


def fit_linear(features: Floats, labels: NDArray[np.intp]) -> Scorer:
    """For classes that are each one cloud. It extrapolates better from a few strokes."""
    weights, offsets = _discriminant(features, labels)
    return lambda pixels: _floored_log(softmax(pixels @ weights + offsets, axis=-1))


def telling_channels(picture: Picture, where: tuple, labels: NDArray[np.intp]) -> Floats:
    """At most a few channels, each with a range of about 100, that keep what tells labels apart.

    ``where`` are the scribbled pixels. Many bands are reduced to the labels' linear discriminants,
    the image's principal components and the best single bands.
    """
    sample = picture.sample()
    span = own_range(sample, axis=0)
    scaled = levels(sample, *span)
    mean, spread = scaled.mean(axis=0), _spread(scaled)

    def standardised(pixels: np.ndarray) -> np.ndarray:
        return (levels(pixels, *span) - mean) / spread

    sample, mixture = standardised(sample), np.eye(len(mean))
    if len(mean) > _MOST_CHANNELS:
        mixture = _mixture(sample, standardised(picture.pixels[where]), labels)
    mixture *= 25 / _spread(sample @ mixture)
    flat = picture.pixels.reshape(-1, len(mean))
    channels = np.empty((len(flat), mixture.shape[1]), np.float32)
    for start in range(0, len(flat), _ROWS):
        channels[start : start + _ROWS] = standardised(flat[start : start + _ROWS]) @ mixture
    return channels.reshape(*picture.shape, -1)


def separation(features: np.ndarray, labels: NDArray[np.intp]) -> NDArray[np.float64]:
    """The share of each feature's variance that lies between the labels."""
    means = _means(features, labels)
    return means[labels].var(axis=0) / _spread(features) ** 2


def _mixture(sample: np.ndarray, scribbled: np.ndarray, labels: NDArray[np.intp]) -> np.ndarray:
    weights, _ = _discriminant(scribbled, labels)
    directions = np.linalg.svd(weights - weights.mean(axis=1, keepdims=True), False)[0]
    linear = directions[:, : min(labels.max(), _N_LINEAR)]
    principal = np.linalg.eigh(sample.T @ sample)[1][:, -_N_PRINCIPAL:]
    n_single = _MOST_CHANNELS - _N_LINEAR - _N_PRINCIPAL
    single = np.eye(len(weights))[:, np.argsort(separation(scribbled, labels))[-n_single:]]
    return np.hstack([linear, principal, single])


def _discriminant(features: np.ndarray, labels: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Fisher's, for equally likely labels. Unlike scikit-learn's it takes a label of one pixel."""
    spread = _spread(features)
    scaled = features / spread
    means = _means(scaled, labels)
    residuals = scaled - means[labels]
    covariance = residuals.T @ residuals / len(labels)
    # Where features are as many as pixels, little of the covariance can be believed.
    shrinkage = max(_SHRINKAGE, len(spread) / (len(spread) + len(labels)))
    variances = np.diag(covariance) + 1e-3
    covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(variances)
    centre = means.mean(axis=0)
    weights = np.linalg.solve(covariance, (means - centre).T)
    offsets = -np.einsum("kf,fk->k", (means + centre) / 2, weights)
    return (weights / spread[:, None]).astype(np.float32), offsets.astype(np.float32)


def _means(features: np.ndarray, labels: NDArray[np.intp]) -> np.ndarray:
    return np.array(
        [features[labels == k].mean(axis=0, dtype=float) for k in range(labels.max() + 1)]
    )


def _spread(features: np.ndarray) -> NDArray[np.float64]:
    deviation = features.std(axis=0, dtype=np.float64)
    return np.where(deviation > 1e-7 * np.abs(features).max(axis=0), deviation, 1)


def _floored_log(probabilities: np.ndarray) -> Floats:
    return np.log(probabilities + _LEAST_PROBABILITY).astype(np.float32)
