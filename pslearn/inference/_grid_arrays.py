"""The best labelling and the marginals of images and volumes whose neighbours pay for differing."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._core.grid import MAX_COUPLING, MAX_PIXELS, Potts
from pslearn._data import edge_shapes, show_shape
from pslearn.inference._array_checks import (
    check_scores,
    first,
    laid_out,
    numbers,
    positive,
    working_type,
)

T = TypeVar("T")

IMAGE_NAMES = ("vertical", "horizontal", "diagonals[0]", "diagonals[1]")
VOLUME_NAMES = ("depth", "vertical", "horizontal")
_BOUND_SWEEPS = 60


@overload
def grid_argmax(
    unary: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    diagonals: tuple[ArrayLike, ArrayLike] | None = ...,
    return_gap: Literal[False] = ...,
) -> NDArray[np.int32]: ...
@overload
def grid_argmax(
    unary: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    diagonals: tuple[ArrayLike, ArrayLike] | None = ...,
    return_gap: Literal[True],
) -> tuple[NDArray[np.int32], Any, Any]: ...
def grid_argmax(
    unary: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    diagonals: tuple[ArrayLike, ArrayLike] | None = None,
    return_gap: bool = False,
) -> NDArray[np.int32] | tuple[NDArray[np.int32], Any, Any]:
    """Label a grid so as to maximise the pixels' scores less the penalties of unlike neighbours.

    With two labels the answer is exact (a minimum cut), and ties go to label 0. With more, it is
    one that no alpha-expansion move improves; ``return_gap`` tells how far from the best it can be.

    Parameters
    ----------
    unary : (H, W, K) array
        The score of each label at each pixel; ``-inf`` forbids it. float32 and float16 scores are
        solved in float32, and all others in float64. For a batch, give (B, H, W, K): then each
        result has that first axis too, and each array of penalties may have it.
    vertical : (H - 1, W) array or float
        The penalty, at least 0, when pixels ``(i, j)`` and ``(i + 1, j)`` differ.
    horizontal : (H, W - 1) array or float
        The same for ``(i, j)`` and ``(i, j + 1)``.
    diagonals : pair of (H - 1, W - 1) arrays or floats, optional
        The same for ``(i, j)`` and ``(i + 1, j + 1)``, and for ``(i, j + 1)`` and ``(i + 1, j)``.
    return_gap : bool
        Also return ``score`` and ``gap``. With more than two labels this takes extra work.

    Returns
    -------
    labels : (H, W) int32 array
    score : float
        The score of ``labels``.
    gap : float
        No labelling scores above ``score + gap``. It is 0 when ``labels`` is known to be the best,
        up to rounding.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.inference import grid_argmax
    >>> unary = np.array([[[0, 2], [1, 0], [0, 2], [3, 0]]])
    >>> grid_argmax(unary, 0, 1.0).tolist()
    [[1, 1, 1, 0]]
    >>> grid_argmax(unary, 0, 1.0, return_gap=True)[1:]
    (6.0, 0.0)
    """
    given = given_couplings(vertical, horizontal, diagonals)
    return best_labels(numbers("unary", unary), given, return_gap)


def best_labels(scores: NDArray, given: list[NDArray], return_gap: bool) -> Any:
    solve = _with_gap if return_gap else lambda *grid: (Potts(*grid).argmax(), 0.0, 0.0)
    found = map_grids(lambda _, *grid: solve(*grid), scores, given)
    if not is_batch(scores, given):
        return found[0] if return_gap else found[0][0]
    labels = np.array([f[0] for f in found], np.int32).reshape(scores.shape[:-1])
    values, gaps = np.reshape([f[1:] for f in found], (-1, 2)).T
    return (labels, values, gaps) if return_gap else labels


def _with_gap(scores: NDArray, *couplings: NDArray) -> tuple[NDArray[np.int32], float, float]:
    model = Potts(scores, *couplings)
    labels = model.argmax()
    score = model.score(labels)
    if scores.shape[-1] <= 2:
        return labels, score, 0.0
    chosen = np.take_along_axis(scores, labels[..., None], axis=-1)
    rounding = 1e-12 * (np.abs(chosen).sum(dtype=np.float64) + abs(score))
    gap = model.bound(_BOUND_SWEEPS, score + rounding) - score
    return labels, score, gap if gap > rounding else 0.0


def grid_marginals(
    unary: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    diagonals: tuple[ArrayLike, ArrayLike] | None = None,
    temperature: float = 1.0,
) -> NDArray:
    """Approximate each pixel's label probabilities, by loopy belief propagation.

    They are exact on a single row or column. Elsewhere take them as a measure of confidence.

    Parameters
    ----------
    unary, vertical, horizontal, diagonals
        As in `grid_argmax`.
    temperature : float
        A labelling's probability is proportional to ``exp(score / temperature)``.

    Returns
    -------
    array shaped like ``unary``

    Examples
    --------
    >>> from pslearn.inference import grid_marginals
    >>> grid_marginals([[[0, 2], [0, 0]]], 0, 1.0).round(2).tolist()
    [[[0.12, 0.88], [0.32, 0.68]]]
    """
    given = given_couplings(vertical, horizontal, diagonals)
    return label_marginals(numbers("unary", unary), given, temperature)


def label_marginals(scores: NDArray, given: list[NDArray], temperature: float) -> NDArray:
    tau = positive("temperature", temperature)
    found = map_grids(lambda _, *grid: Potts(*grid).marginals(tau), scores, given)
    if not is_batch(scores, given):
        return found[0]
    return np.array(found, working_type(scores)).reshape(scores.shape)


def count_axes(couplings: list[NDArray]) -> int:
    """A volume has three directions of edges, and an image has two or four."""
    return 3 if len(couplings) == 3 else 2


def _names(couplings: list[NDArray]) -> tuple[str, ...]:
    return VOLUME_NAMES if count_axes(couplings) == 3 else IMAGE_NAMES[: len(couplings)]


def count_labels(unary: NDArray, given: list[NDArray]) -> int:
    """Raises unless ``unary`` is for one grid or a batch."""
    n_axes = count_axes(given)
    if unary.ndim not in (n_axes + 1, n_axes + 2) or unary.shape[-1] == 0:
        axes = "depth, height, width" if n_axes == 3 else "height, width"
        raise ValueError(
            f"unary has shape {unary.shape}; give ({axes}, labels) with at least one label, "
            "or a batch of those"
        )
    return unary.shape[-1]


def is_batch(unary: NDArray, given: list[NDArray]) -> bool:
    return unary.ndim == count_axes(given) + 2


def map_grids(function: Callable[..., T], unary: NDArray, given: list[NDArray]) -> list[T]:
    """``function(index, scores, *couplings)`` for one grid, or for each of a batch."""
    count_labels(unary, given)

    def run(index: int, scores: NDArray, penalties: list[NDArray]) -> T:
        scores, couplings = _grid_arrays(scores, penalties)
        try:
            return function(index, scores, *couplings)
        except ValueError:
            # The kernels check the values as they read them, so a fault is looked for only now.
            check_grid_values(scores, couplings)
            raise

    if not is_batch(unary, given):
        return [run(0, unary, given)]
    stacked = unary.ndim - 1  # the axes of penalties that differ from grid to grid
    for name, array in zip(_names(given), given, strict=True):
        if array.ndim == stacked and len(array) != len(unary):
            raise ValueError(f"{name} is for {len(array)} grids, but unary has {len(unary)}")
    found = []
    for index, scores in enumerate(unary):
        try:
            own = [a[index] if a.ndim == stacked else a for a in given]
            found.append(run(index, scores, own))
        except ValueError as error:
            raise ValueError(f"In grid {index}, {error}") from None
    return found


def given_couplings(
    vertical: ArrayLike, horizontal: ArrayLike, diagonals: tuple[ArrayLike, ArrayLike] | None
) -> list[NDArray]:
    if diagonals is not None and (not hasattr(diagonals, "__len__") or len(diagonals) != 2):
        raise ValueError("diagonals must be a pair: the down-right and the down-left penalties")
    given = [vertical, horizontal, *(() if diagonals is None else diagonals)]
    return [numbers(name, values) for name, values in zip(IMAGE_NAMES, given, strict=False)]


def _grid_arrays(scores: NDArray, given: list[NDArray]) -> tuple[NDArray, list[NDArray]]:
    """The scores and the couplings, with checked shapes, as the kernels read them."""
    size = show_shape(scores.shape[:-1])
    if math.prod(scores.shape[:-1]) > MAX_PIXELS:
        raise ValueError(
            f"unary has {size} pixels, and the limit is {MAX_PIXELS}; cut it into tiles"
        )
    dtype = working_type(scores)
    shapes = edge_shapes(scores.shape[:-1], len(given) == 4)
    couplings = []
    for name, array, shape in zip(_names(given), given, shapes, strict=True):
        if array.ndim == 0:
            array = np.broadcast_to(array, shape)
        elif array.shape != shape:
            raise ValueError(
                f"{name} has shape {array.shape}, but a {size} grid needs {shape}; "
                "give that or one number"
            )
        couplings.append(laid_out(array, dtype))
    return laid_out(scores, dtype), couplings


def check_grid_values(unary: NDArray, couplings: list[NDArray]) -> None:
    """Raise an error that names the first value that a cut cannot take, if there is one."""
    check_scores("unary", unary)
    if (place := first(np.isneginf(unary).all(axis=-1))) is not None:
        raise ValueError(
            f"every label of pixel {place} has the score -inf; allow at least one"
        ) from None
    for name, coupling in zip(_names(couplings), couplings, strict=True):
        valid = (coupling >= 0) & (coupling <= np.float64(MAX_COUPLING))
        if (place := first(~valid)) is not None:
            raise ValueError(
                f"{name}{list(place)} is {coupling[place]}; a cut needs penalties from 0 to "
                f"{MAX_COUPLING:g}. It cannot reward neighbours for differing: GraphLabeler can"
            ) from None
