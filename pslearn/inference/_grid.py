"""The best labelling of a pixel grid whose neighbours pay for differing."""

from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._core.grid import MAX_COUPLING, MAX_PIXELS, Potts
from pslearn._lattice import edge_shapes

_NAMES = ("vertical", "horizontal", "diagonals[0]", "diagonals[1]")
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
) -> tuple[NDArray[np.int32], float, float]: ...
def grid_argmax(
    unary: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    *,
    diagonals: tuple[ArrayLike, ArrayLike] | None = None,
    return_gap: bool = False,
) -> NDArray[np.int32] | tuple[NDArray[np.int32], float, float]:
    """Label a grid so as to maximise the pixels' scores less the penalties of unlike neighbours.

    With two labels the answer is exact (a minimum cut), and ties go to label 0. With more, it is
    one that no alpha-expansion move improves; ``return_gap`` tells how far from the best it can be.

    Parameters
    ----------
    unary : (H, W, K) array
        The score of each label at each pixel; ``-inf`` forbids it. float32 scores are solved in
        float32, and all others in float64.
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
    scores, couplings = grid_arrays(unary, vertical, horizontal, diagonals)
    model = Potts(scores, *couplings)
    try:
        labels = model.argmax()
    except ValueError:
        # The kernel checks the values as it reads them, so a fault is looked for only now.
        check_grid_values(scores, couplings)
        raise
    if not return_gap:
        return labels
    score = model.score(labels)
    if scores.shape[2] <= 2:
        return labels, score, 0.0
    chosen = np.take_along_axis(scores, labels[..., None], axis=2)
    rounding = 1e-12 * (np.abs(chosen).sum(dtype=np.float64) + abs(score))
    gap = model.bound(_BOUND_SWEEPS, score + rounding) - score
    return labels, score, gap if gap > rounding else 0.0


def grid_arrays(
    unary: ArrayLike,
    vertical: ArrayLike,
    horizontal: ArrayLike,
    diagonals: tuple[ArrayLike, ArrayLike] | None,
) -> tuple[NDArray, list[NDArray]]:
    """The scores and the two or four couplings, with checked shapes, as the kernels read them."""
    scores = _numbers("unary", unary)
    if scores.ndim != 3 or scores.shape[2] == 0:
        raise ValueError(
            f"unary has shape {scores.shape}; give (height, width, labels) with at least one label"
        )
    height, width, _ = scores.shape
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"unary has {height} x {width} pixels, and the limit is {MAX_PIXELS}; cut it into tiles"
        )
    if diagonals is not None and (not hasattr(diagonals, "__len__") or len(diagonals) != 2):
        raise ValueError("diagonals must be a pair: the down-right and the down-left penalties")
    dtype = np.float32 if scores.dtype == np.float32 else np.float64
    shapes = edge_shapes(height, width, diagonals is not None)
    given = [vertical, horizontal, *(() if diagonals is None else diagonals)]
    couplings = []
    for name, penalties, shape in zip(_NAMES, given, shapes, strict=False):
        array = _numbers(name, penalties)
        if array.ndim == 0:
            array = np.broadcast_to(array, shape)
        elif array.shape != shape:
            raise ValueError(
                f"{name} has shape {array.shape}, but a {height} x {width} grid needs {shape}; "
                "give that or one number"
            )
        couplings.append(_laid_out(array, dtype))
    return _laid_out(scores, dtype), couplings


def check_grid_values(unary: NDArray, couplings: list[NDArray]) -> None:
    """Raise an error that names the first value that a cut cannot take, if there is one."""
    if (place := _first(~(unary < np.inf))) is not None:
        raise ValueError(
            f"unary{list(place)} is {unary[place]}; give a finite score, or -inf to forbid a label"
        ) from None
    if (place := _first(np.isneginf(unary).all(axis=2))) is not None:
        raise ValueError(
            f"every label of pixel {place} has the score -inf; allow at least one"
        ) from None
    for name, coupling in zip(_NAMES, couplings, strict=False):
        valid = (coupling >= 0) & (coupling <= np.float64(MAX_COUPLING))
        if (place := _first(~valid)) is not None:
            raise ValueError(
                f"{name}{list(place)} is {coupling[place]}; a cut needs penalties from 0 to "
                f"{MAX_COUPLING:g}. It cannot reward neighbours for differing: GraphLabeler can"
            ) from None


def _numbers(name: str, values: ArrayLike) -> NDArray:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill them with numbers")
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds values of type {array.dtype}; give real numbers")
    return array


def _laid_out(array: NDArray, dtype: type) -> NDArray:
    with np.errstate(over="ignore"):  # an overflow becomes inf, which is refused by name
        return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _first(faults: NDArray) -> tuple[int, ...] | None:
    if not faults.any():
        return None
    return tuple(int(i) for i in np.unravel_index(faults.argmax(), faults.shape))
