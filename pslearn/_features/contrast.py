"""How alike neighbouring pixels are, beside what is usual in their image."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pslearn._data import edge_ends, edge_steps
from pslearn._features.pixel_input import Image, void_rows

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

# An edge's similarities are exp(-sharpness * contrast / the image's mean contrast).
SHARPNESS = (0.5, 4.0)
_BAND = 1 << 16  # entries of an image whose differences are held at once
_SAMPLED_EDGES = 1 << 12  # in each direction; their mean is then good to a few percent


def fill_similarities(
    pixels: Floats, blocks: list[Floats], joined: list[Flags] | None, mean: float | None
) -> None:
    """Write all but the first feature of each direction's edges.

    Without a ``mean`` contrast it is that of these pixels, over the edges that are ``joined``.
    """
    ends = edge_ends(pixels, len(blocks) == 4, pixels.ndim - 1)
    contrasts = [_contrast(first, second) for first, second in ends]
    if mean is None:
        counted = contrasts
        if joined is not None:
            counted = [contrast[own] for contrast, own in zip(contrasts, joined, strict=True)]
        mean = _mean(counted)
    for contrast, block in zip(contrasts, blocks, strict=True):
        for f, sharpness in enumerate(SHARPNESS, 1):
            # The floor keeps denormal numbers, which are slow, out of the cuts.
            exponent = np.maximum(contrast * np.float32(-sharpness / mean), -30)
            block[..., f] = np.exp(exponent, out=exponent)


def sampled_contrast(
    image: Image, diagonals: bool, scaled: Callable[[NDArray], Floats]
) -> float | None:
    """An image's mean contrast from a few of its edges, or None if those hold no data."""
    rng, contrasts = np.random.default_rng(0), []
    for step in edge_steps(len(image.shape), diagonals):
        room = np.array(image.shape) - np.abs(step)
        if not room.all():
            continue
        starts = rng.integers(room, size=(_SAMPLED_EDGES, len(step))) + (np.array(step) < 0)
        first, second = image.rows(tuple(starts.T)), image.rows(tuple((starts + step).T))
        usable = ~(void_rows(first) | void_rows(second))
        if usable.any():
            contrasts.append(_contrast(scaled(first[usable]), scaled(second[usable])))
    return _mean(contrasts) if contrasts else None


def _contrast(first: Floats, second: Floats) -> Floats:
    """The squared distances between two arrays of pixels."""
    contrast = np.empty(first.shape[:-1], np.float32)
    step = max(_BAND // max(first[:1].size, 1), 1)
    for top in range(0, len(first), step):
        difference = first[top : top + step] - second[top : top + step]
        contrast[top : top + step] = np.einsum("...k,...k->...", difference, difference)
    return contrast


def _mean(contrasts: list[Floats]) -> float:
    total = sum(float(contrast.sum(dtype=np.float64)) for contrast in contrasts)
    return max(total / max(sum(contrast.size for contrast in contrasts), 1), 1e-30)
