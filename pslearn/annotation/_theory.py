"""The theory of weak losses, as functions of the mixing matrix M and the virtual labels.

With c classes and d weak labels, M is (d, c) and the virtual labels are (c, d). The results are
those of Cid-Sueiro, García-García and Santos-Rodríguez, "Consistency of losses for learning from
weak labels" (2014).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pslearn.annotation._labels import show

Loss = Callable[..., np.ndarray]

_RANK_TOLERANCE = 1e-8
_SUM_TOLERANCE = 1e-5


class Calibration(NamedTuple):
    """Which properties of an ordinary loss its weak loss keeps. See `calibration`."""

    proper: bool
    ranking: bool
    classification: bool


def as_matrix(name: str, value: Any) -> np.ndarray:
    try:
        matrix = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a matrix of numbers, not {show(value)}.") from None
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"{name} must be a matrix, but it has shape {matrix.shape}.")
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"{name} holds {matrix[i, j]} at [{i}, {j}]. It must be finite.")
    return matrix


def stochastic(value: Any) -> np.ndarray:
    """A mixing matrix as an array, if each column is a distribution."""
    matrix = as_matrix("The mixing matrix", value)
    if matrix.min() < 0:
        z, y = np.argwhere(matrix < 0)[0]
        raise ValueError(
            f"The mixing matrix is not stochastic: entry [{z}, {y}] is {matrix[z, y]:g}, and a "
            "probability cannot be negative."
        )
    sums = matrix.sum(axis=0)
    if (off := np.abs(sums - 1) > _SUM_TOLERANCE).any():
        y = np.argmax(off)
        by_rows = np.allclose(matrix.sum(axis=1), 1, atol=_SUM_TOLERANCE)
        raise ValueError(
            f"The mixing matrix is not stochastic: column {y} sums to {sums[y]:.6g}, not 1. "
            "matrix[z, y] is the probability of weak label z given class y. "
            + (
                "Its rows sum to 1, so transpose it."
                if by_rows
                else "Divide columns by their sums."
            )
        )
    return matrix / sums


def confounded(matrix: np.ndarray) -> list[list[int]]:
    """Groups of classes such that weight can move within a group and leave M @ p unchanged."""
    _, values, right = np.linalg.svd(np.linalg.qr(matrix, mode="r"))
    null = right[np.count_nonzero(values > _RANK_TOLERANCE * values[0]) :]
    linked = np.abs(null.T @ null) > 1e-9  # the projector does not depend on the basis
    groups, left = [], linked.any(axis=1)
    while left.any():
        group = linked[np.argmax(left)]
        while ((wider := linked[group].any(axis=0)) != group).any():
            group = wider
        groups.append(np.flatnonzero(group).tolist())
        left &= ~group
    return groups


def check_rank(matrix: np.ndarray, classes: Sequence[Any], subject: str, advice: str) -> None:
    if groups := confounded(matrix):
        names = "; nor ".join(show([classes[y] for y in group]) for group in groups[:5])
        raise ValueError(
            f"{subject} cannot tell the classes {names} apart: different mixes of them give the "
            f"same weak labels, so the matrix is singular (its rank is below {len(classes)}). "
            + advice
        )


def least_variance(matrix: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(M'DM)^-1 M'D with D = diag(1 / M prior), for M of full column rank and a positive prior."""
    chance = matrix @ prior
    occurs = chance > 0
    root = np.sqrt(chance[occurs])
    # Through QR, since the normal equations would square the condition number.
    q, r = np.linalg.qr(matrix[occurs] / root[:, None])
    virtual = np.zeros(matrix.shape[::-1])
    virtual[:, occurs] = np.linalg.solve(r, q.T / root)
    return virtual


def virtual_labels(mixing_matrix: ArrayLike, prior: ArrayLike | None = None) -> np.ndarray:
    """Proper virtual labels for a mixing matrix: its left inverse of least variance.

    Parameters
    ----------
    mixing_matrix : array of shape (d, c)
        ``P(weak label z | class y)``, of rank c.
    prior : array of shape (c,), optional
        Positive class shares, by default equal. A wrong prior costs variance and adds no bias.

    Returns
    -------
    ndarray of shape (c, d)
        Each column sums to 1, except that a weak label that cannot occur gets zeros.

    Examples
    --------
    >>> virtual_labels([[0.75, 0.25], [0.25, 0.75]]).round(2).tolist()
    [[1.5, -0.5], [-0.5, 1.5]]
    """
    matrix = stochastic(mixing_matrix)
    n_classes = matrix.shape[1]
    shares = np.ones(n_classes) if prior is None else as_matrix("prior", [prior])[0]
    if shares.shape != (n_classes,) or shares.min() <= 0:
        raise ValueError(f"prior must hold {n_classes} positive numbers, not {show(prior)}.")
    check_rank(matrix, range(n_classes), "The mixing matrix", "Merge them, or add a source.")
    return least_variance(matrix, shares / shares.sum())


def calibration(
    mixing_matrix: ArrayLike, virtual: ArrayLike, cost: ArrayLike | None = None
) -> Calibration:
    """Test which properties of an ordinary loss these virtual labels carry through a channel.

    Parameters
    ----------
    mixing_matrix : array of shape (d, c)
    virtual : array of shape (c, d)
    cost : array of shape (c, decisions), optional
        The task's cost, by default the Hamming loss.

    Returns
    -------
    Calibration
        ``proper``: ``virtual @ M = a I`` with a > 0, so a proper loss stays proper.
        ``ranking``: ``virtual @ M = a I + 1 v'``, so the classes keep their order.
        ``classification``: the best decision stays the best. With the Hamming loss this is the
        same as ``ranking``; with another cost it can need more.

    Examples
    --------
    >>> calibration([[0.75, 0.25], [0.25, 0.75]], [[1, 0], [0, 1]])
    Calibration(proper=False, ranking=True, classification=True)
    """
    matrix, labels = stochastic(mixing_matrix), as_matrix("virtual", virtual)
    if labels.shape != matrix.shape[::-1]:
        raise ValueError(f"virtual has shape {labels.shape}, but should be {matrix.shape[::-1]}.")
    identity = np.eye(matrix.shape[1])
    task = 1 - identity if cost is None else as_matrix("cost", cost)
    if len(task) != len(identity):
        raise ValueError(f"cost has {len(task)} rows, but there are {len(identity)} classes.")
    product = labels @ matrix
    size = (np.abs(labels) @ matrix).max()  # what rounding errors are relative to
    proper = _is_positive_multiple(product, identity, size)
    ranking = _is_positive_multiple(_centred(product.T), _centred(identity), size)
    # Expected corrected costs may differ from the true ones by a constant for each class.
    same_choice = _is_positive_multiple(_centred(product.T @ task), _centred(task), size)
    return Calibration(proper, proper or ranking, proper or same_choice)


def _centred(matrix: np.ndarray) -> np.ndarray:
    return matrix - matrix.mean(axis=1, keepdims=True)


def _is_positive_multiple(found: np.ndarray, wanted: np.ndarray, size: float) -> bool:
    if not wanted.any():
        return False
    factor = (found * wanted).sum() / (wanted**2).sum()
    error = np.abs(found - factor * wanted).max() / np.abs(wanted).max()
    return bool(factor > 1e-9 * size and error <= 1e-6 * factor + 1e-12 * size)


def weak_loss(loss: Loss, virtual: ArrayLike) -> Loss:
    """Turn an ordinary loss into one for weak labels.

    Parameters
    ----------
    loss : callable
        Maps predictions to an (..., c) array: the loss if each class were the true one.
    virtual : array of shape (c, d)

    Returns
    -------
    callable
        Maps predictions to an (..., d) array: the loss for each weak label.

    Examples
    --------
    >>> import numpy as np
    >>> square = lambda p: ((np.asarray(p) - np.eye(2)) ** 2).sum(axis=1)
    >>> weak_loss(square, [[1.5, -0.5], [-0.5, 1.5]])([1, 0]).tolist()
    [-1.0, 3.0]
    """
    return _mixed(loss, as_matrix("virtual", virtual))


def equivalent_loss(loss: Loss, mixing_matrix: ArrayLike) -> Loss:
    """The ordinary loss that training with a weak loss minimises on average.

    The weak loss is proper or calibrated for the channel exactly when this one is.

    Parameters
    ----------
    loss : callable
        Maps predictions to an (..., d) array: the loss for each weak label.
    mixing_matrix : array of shape (d, c)

    Returns
    -------
    callable
        Maps predictions to an (..., c) array: the expected loss for each true class.

    Examples
    --------
    >>> equivalent_loss(lambda p: [-1.0, 3.0], [[0.75, 0.25], [0.25, 0.75]])([1, 0]).tolist()
    [0.0, 2.0]
    """
    return _mixed(loss, stochastic(mixing_matrix))


def _mixed(loss: Loss, matrix: np.ndarray) -> Loss:
    def mixed(*args: Any, **kwargs: Any) -> np.ndarray:
        values = np.asarray(loss(*args, **kwargs), dtype=np.float64)
        if values.shape[-1:] != matrix.shape[:1]:
            raise ValueError(
                f"The loss returned shape {values.shape}, but its last axis should have one value "
                f"for each of the {len(matrix)} labels."
            )
        if np.isfinite(values).all():
            return values @ matrix
        with np.errstate(invalid="ignore"):  # an infinite loss with no weight counts for nothing
            return np.where(matrix != 0, values[..., None] * matrix, 0).sum(axis=-2)

    return mixed
