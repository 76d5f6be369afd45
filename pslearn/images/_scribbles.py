"""One image and a few scribbles give a mask."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.special import softmax

from pslearn._lattice import edge_ends, pixel_pairs
from pslearn.annotation import Codebook
from pslearn.images._colour import Floats, Palette, lab_colours
from pslearn.inference import grid_argmax

# Scribbles lie inside regions, so they say nothing of how to weigh the evidence at a boundary.
# These weights are therefore fixed. Those that depend on length hold for an image of _SIDE² pixels.
_SIDE = 200
_COLOUR = 0.3
_DISTANCE = 5.0
_COUPLING = 10.0
_STEP = 0.004  # what a path pays for a pixel, beside 1 for crossing from one label's colours
_FLOOR = 0.02  # the share of its coupling that an edge keeps at any contrast

_COARSE_PIXELS = 1 << 17
_MAX_LABELS = 64


def segment(image: ArrayLike, scribbles: ArrayLike, *, missing_label: Any = -1) -> np.ndarray:
    """Spread a few scribbles over a whole image.

    Each label's colours are learned from its scribbles. A pixel favours the labels whose colours
    it has, and whose scribbles it can reach without crossing other labels' colours. A graph cut
    then puts the boundaries on edges of the image. To learn from many images, use `GridSegmenter`.

    Parameters
    ----------
    image : (H, W) or (H, W, 3) array
        Grey or RGB, in any range; an alpha channel is ignored.
    scribbles : (H, W) array
        Up to 64 labels. A scribble may also be a set of candidates, or a ``Not``.
    missing_label : label or list of labels
        Marks the pixels with no scribble, as do ``None``, NaN and masked entries.

    Returns
    -------
    mask : (H, W) array
        A label for each pixel. Scribbled pixels keep theirs.

    Examples
    --------
    >>> import numpy as np
    >>> from pslearn.images import segment
    >>> image = np.zeros((20, 30))
    >>> image[5:15, 10:20] = 1
    >>> scribbles = np.full((20, 30), -1)
    >>> scribbles[10, 13:17], scribbles[2, 3:9] = 1, 0
    >>> np.array_equal(segment(image, scribbles), image)
    True
    """
    lab = lab_colours(image, stretch=True)
    classes, allowed = _read_scribbles(scribbles, lab.shape[:2], missing_label)
    seeds = allowed & (allowed.sum(axis=2, keepdims=True) == 1)
    for k in np.flatnonzero(~seeds.any(axis=(0, 1))):
        seeds[..., k] = allowed[..., k] & ~allowed.all(axis=2)
    palette = Palette(lab)
    colour = np.stack([palette.log_density(seeds[..., k]) for k in range(len(classes))], axis=2)

    # A large image is solved in blocks first, and then only near the boundaries between blocks.
    block = int(np.ceil(np.sqrt(lab[..., 0].size / _COARSE_PIXELS)))
    coarse_colour, coarse_seeds = _shrink(colour, block), _shrink(seeds, block) > 0
    nearness = _nearness(coarse_colour, coarse_seeds)
    if block > 1:
        open_to = coarse_seeds | ~coarse_seeds.any(axis=2, keepdims=True)
        rough = _cut(_shrink(lab, block), _COLOUR * coarse_colour + nearness, open_to)
        nearby = ndimage.maximum_filter(rough[..., None] == np.arange(len(classes)), (5, 5, 1))
        nearby = _enlarge(nearby, block, lab.shape) & allowed
        allowed = np.where(nearby.any(axis=2, keepdims=True), nearby, allowed)
        nearness = _enlarge(nearness, block, lab.shape)
    return classes[_cut(lab, _COLOUR * colour + nearness, allowed)]


def _read_scribbles(
    scribbles: ArrayLike, shape: tuple[int, ...], missing_label: Any
) -> tuple[np.ndarray, NDArray[np.bool_]]:
    """The labels, and (H, W, K) which of them each pixel may take."""
    book = Codebook(missing_label)
    codes = book.encode([scribbles], [shape], unit="image")
    classes = book.classes
    if not len(classes):
        raise ValueError("no pixel is scribbled; mark a few pixels of each region with its label")
    if len(classes) > _MAX_LABELS:
        raise ValueError(
            f"the scribbles have {len(classes)} labels, and the limit is {_MAX_LABELS}; "
            "if they were resized or saved as JPEG, round them to the labels that you drew"
        )
    allowed = np.isfinite(book.tables().evidence)[codes].reshape(*shape, -1)
    if len(classes) > 1 and (allowed.sum(axis=2) == 1).all():
        commonest = classes.tolist()[allowed.sum(axis=(0, 1)).argmax()]
        raise ValueError(
            f"every pixel is scribbled, so none is left to label; if {commonest!r} marks the "
            f"pixels with no scribble, pass missing_label={commonest!r}"
        )
    return classes, allowed


def _nearness(colour: Floats, seeds: NDArray[np.bool_]) -> Floats:
    """Scores from the cheapest path to each label's scribbles (Bai and Sapiro, 2007)."""
    height, width, n_labels = colour.shape
    chances = ndimage.gaussian_filter(softmax(colour, axis=2), (1, 1, 0)).reshape(-1, n_labels)
    first, second = pixel_pairs((height, width), diagonals=True).T
    diagonal = (first // width != second // width) & (first % width != second % width)
    step = _STEP * _SIDE / np.sqrt(height * width) * np.where(diagonal, np.sqrt(2), 1)
    distances = np.full((height * width, n_labels), np.inf)
    for k in np.flatnonzero(seeds.any(axis=(0, 1))):
        costs = np.abs(chances[first, k] - chances[second, k]) + step
        graph = sparse.csr_array((costs, (first, second)), shape=(height * width,) * 2)
        starts = np.flatnonzero(seeds[..., k])
        distances[:, k] = dijkstra(graph, directed=False, indices=starts, min_only=True)
    closeness = 1 / (distances + 1e-9)
    closeness /= closeness.sum(axis=1, keepdims=True)
    return (_DISTANCE * closeness).astype(np.float32).reshape(colour.shape)


def _cut(lab: Floats, unary: Floats, allowed: NDArray[np.bool_]) -> NDArray[np.int32]:
    contrasts = [np.square(a - b).sum(axis=2) for a, b in edge_ends(lab, diagonals=True)]
    typical = sum(c.sum(dtype=np.float64) for c in contrasts) / max(
        sum(c.size for c in contrasts), 1
    )
    strength = _COUPLING * np.sqrt(lab[..., 0].size) / _SIDE
    vertical, horizontal, down_right, down_left = (
        np.float32(strength / length) * (np.exp(contrast / np.float32(-2 * typical or -1)) + _FLOOR)
        for contrast, length in zip(contrasts, np.sqrt([1, 1, 2, 2]), strict=True)
    )
    unary = np.where(allowed, unary, np.float32(-np.inf))
    return grid_argmax(unary, vertical, horizontal, diagonals=(down_right, down_left))


def _shrink(planes: np.ndarray, block: int) -> Floats:
    """The mean of each block of pixels."""
    for axis in (0, 1):
        starts = np.arange(0, planes.shape[axis], block)
        sizes = np.diff(starts, append=planes.shape[axis]).astype(np.float32)
        sums = np.add.reduceat(planes, starts, axis, dtype=np.float32)
        planes = sums / sizes.reshape(-1, *[1] * (2 - axis))
    return planes


def _enlarge(planes: np.ndarray, block: int, shape: tuple[int, ...]) -> np.ndarray:
    return planes[np.arange(shape[0]) // block][:, np.arange(shape[1]) // block]
