"""A Gaussian for each class, from items that have only probabilities of their classes."""

import numpy as np
from numpy.typing import NDArray

_MOST_COMPONENTS = 48
_FLAT = 3e-5  # of the largest spread; a direction with less has only rounding in it
_RIDGE = 1e-4  # of all the items' variance in each direction


def principal_components(X: NDArray) -> NDArray[np.float64]:
    """The leading ones, each with variance 1. Constant rows have none."""
    from sklearn.utils.extmath import randomized_svd

    centred = X - X.mean(axis=0, dtype=np.float64)
    components, sizes, _ = randomized_svd(centred, min(_MOST_COMPONENTS, *X.shape), random_state=0)
    return components[:, sizes > _FLAT * sizes.max()] * np.sqrt(len(X))


def log_densities(components: NDArray, probabilities: NDArray) -> NDArray[np.float64]:
    """(items, classes), up to one constant. A covariance is half its class's own, and half that of
    all classes, so that a rare class has one too."""
    sizes = probabilities.sum(axis=0, dtype=np.float64) + 1e-9
    means = probabilities.T @ components / sizes[:, None]
    covariances = [
        (components.T * own) @ components / size - np.outer(mean, mean)
        for own, size, mean in zip(probabilities.T, sizes, means, strict=True)
    ]
    shared = np.average(covariances, axis=0, weights=sizes) + _RIDGE * np.eye(components.shape[1])
    found = np.empty(probabilities.shape)
    for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        root = np.linalg.cholesky((covariance + shared) / 2)
        whitened = (components - mean) @ np.linalg.inv(root).T
        found[:, k] = -np.einsum("ij,ij->i", whitened, whitened) / 2 - np.log(root.diagonal()).sum()
    return found
