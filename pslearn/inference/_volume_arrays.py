"""The array functions of pixel grids, for volumes in which each voxel has six neighbours."""

from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._data import checked_spacing, edge_lengths
from pslearn.inference._array_checks import numbers
from pslearn.inference._array_losses import labelled_grids, objective_for
from pslearn.inference._grid_arrays import VOLUME_NAMES, best_labels, count_labels, label_marginals


@overload
def volume_argmax(
    unary: ArrayLike,
    depth: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    spacing: ArrayLike | None = ...,
    return_gap: Literal[False] = ...,
) -> NDArray[np.int32]: ...
@overload
def volume_argmax(
    unary: ArrayLike,
    depth: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    spacing: ArrayLike | None = ...,
    return_gap: Literal[True],
) -> tuple[NDArray[np.int32], Any, Any]: ...
def volume_argmax(
    unary: ArrayLike,
    depth: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    spacing: ArrayLike | None = None,
    return_gap: bool = False,
) -> NDArray[np.int32] | tuple[NDArray[np.int32], Any, Any]:
    """Label a volume as `grid_argmax` labels an image: exactly for two labels.

    Parameters
    ----------
    unary : (Z, H, W, K) array
        The score of each label at each voxel; ``-inf`` forbids it. For a batch, give
        (B, Z, H, W, K).
    depth : (Z - 1, H, W) array or float
        The penalty, at least 0, when voxels ``(z, i, j)`` and ``(z + 1, i, j)`` differ.
    vertical : (Z, H - 1, W) array or float
        The same for ``(z, i, j)`` and ``(z, i + 1, j)``.
    horizontal : (Z, H, W - 1) array or float
        The same for ``(z, i, j)`` and ``(z, i, j + 1)``.
    spacing : three floats, optional
        A voxel's size along each axis, in any unit. An axis's penalties are multiplied by the
        smallest size over its own, so that a boundary pays by its area whichever way it faces.
    return_gap : bool
        Also return ``score`` and ``gap``, as in `grid_argmax`.

    Returns
    -------
    labels : (Z, H, W) int32 array

    Examples
    --------
    Slices that lie far apart pull less on each other:

    >>> import numpy as np
    >>> from pslearn.inference import volume_argmax
    >>> unary = np.array([[0, 3], [1, 0], [0, 3]]).reshape(3, 1, 1, 2)
    >>> volume_argmax(unary, 1, 1, 1).ravel().tolist()
    [1, 1, 1]
    >>> volume_argmax(unary, 1, 1, 1, spacing=(4, 1, 1)).ravel().tolist()
    [1, 0, 1]
    """
    couplings = _couplings([depth, vertical, horizontal], spacing)
    return best_labels(numbers("unary", unary), couplings, return_gap)


def volume_marginals(
    unary: ArrayLike,
    depth: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    spacing: ArrayLike | None = None,
    temperature: float = 1.0,
) -> NDArray:
    """Approximate each voxel's label probabilities, as `grid_marginals` does for an image.

    Parameters
    ----------
    unary, depth, vertical, horizontal, spacing
        As in `volume_argmax`.
    temperature : float
        A labelling's probability is proportional to ``exp(score / temperature)``.

    Returns
    -------
    array shaped like ``unary``

    Examples
    --------
    >>> from pslearn.inference import volume_marginals
    >>> volume_marginals([[[[0, 2]]], [[[0, 0]]]], 1.0, 0, 0)[:, 0, 0].round(2).tolist()
    [[0.12, 0.88], [0.32, 0.68]]
    """
    couplings = _couplings([depth, vertical, horizontal], spacing)
    return label_marginals(numbers("unary", unary), couplings, temperature)


def volume_loss(
    unary: ArrayLike,
    depth: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    labels: ArrayLike,
    *,
    spacing: ArrayLike | None = None,
    loss: str = "hinge",
    surrogate: str = "softmax",
    annotation: Any = None,
    cost: ArrayLike | None = None,
    reject_cost: float | None = None,
    missing_label: int = -100,
    sample_weight: ArrayLike | None = None,
    cost_scale: float = 1.0,
) -> tuple[Any, dict[str, Any]]:
    """Compute the loss of a volume, or of each in a batch, and the gradient of their sum.

    Parameters
    ----------
    unary, depth, vertical, horizontal, spacing
        As in `volume_argmax`.
    labels : array
        The forms of `chain_loss`, with the axes (Z, H, W) or (B, Z, H, W) in place of N.
    loss, surrogate, annotation, cost, reject_cost, missing_label, sample_weight, cost_scale
        As in `grid_loss`.

    Returns
    -------
    values : float, or (B,) array
    gradients : dict
        For ``"unary"``, ``"depth"``, ``"vertical"`` and ``"horizontal"``. Each has the shape of its
        argument.

    Examples
    --------
    >>> from pslearn.inference import volume_loss
    >>> value, gradients = volume_loss([[[[3, 0]]], [[[0.5, 0]]]], 0.25, 0, 0, [[[0]], [[1]]])
    >>> value, float(gradients["depth"])
    (1.75, 1.0)
    """
    scores, couplings = numbers("unary", unary), _couplings([depth, vertical, horizontal], spacing)
    n_columns = count_labels(scores, couplings)
    objective = objective_for(
        n_columns, loss, surrogate, annotation, cost, reject_cost, missing_label
    )
    values, found = labelled_grids(scores, couplings, labels, objective, sample_weight, cost_scale)
    for gradient, length in zip(found[1:], _lengths(spacing), strict=True):
        gradient /= length
    return values, dict(zip(("unary", *VOLUME_NAMES), found, strict=True))


def _lengths(spacing: ArrayLike | None) -> list[float]:
    return edge_lengths(checked_spacing(spacing, 3), diagonals=False)


def _couplings(penalties: list[ArrayLike], spacing: ArrayLike | None) -> list[NDArray]:
    couplings = []
    for name, values, length in zip(VOLUME_NAMES, penalties, _lengths(spacing), strict=True):
        array = numbers(name, values)
        couplings.append(array if length == 1 else np.asarray(array / length))
    return couplings
