"""The labels of images and volumes as codes, and a doubt about what their 0 means."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pslearn._common import warn
from pslearn._data import MISSING, edge_ends, offsets_of
from pslearn._features import Image
from pslearn.annotation import Codebook, Layout

Codes = NDArray[np.int32]

_STROKES_COVER = 0.25  # at most
_PENCIL = 2.0  # pixels; anything thinner counts as drawn
_LONG = 1.35  # a square has 1, a disc 1.13, and a line six times as long as it is wide 1.43
_LOOKED_AT = 1 << 22  # pixels, in whole masks


def encode_masks(
    codebook: Codebook, y: Any, images: Sequence[Image], unit: str
) -> tuple[Codebook, list[Codes]]:
    """A copy of the codebook that knows these labels, and each image's codes in its shape.

    A label on a pixel with no data is dropped, so it cannot even bring in a class.
    """
    shapes, book = np.array([image.shape for image in images], np.int64), codebook.copy()
    masks = _shaped(book.encode(y, shapes, unit), shapes)
    voids = [image.lacks_data(mask != MISSING) for image, mask in zip(images, masks, strict=True)]
    if not any(void.any() for void in voids):
        return book, masks
    void, labels = np.concatenate(voids, axis=None), Layout(shapes, unit).flatten(y)
    if isinstance(labels, np.ndarray):
        labels = np.ma.masked_where(void, labels)
    else:
        labels = [None if gone else label for label, gone in zip(labels, void, strict=True)]
    book = codebook.copy()
    codes = book.encode(labels, shapes, unit)
    codes[void] = MISSING  # some channels read a blank as a label
    return book, _shaped(codes, shapes)


def _shaped(codes: Codes, shapes: NDArray[np.int64]) -> list[Codes]:
    pieces = np.split(codes, offsets_of(shapes.prod(axis=1))[1:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes.tolist(), strict=True)]


def doubt_zero(codebook: Codebook, masks: list[Codes], counts: NDArray[np.int64]) -> None:
    """Warn if 0 is a class that covers nearly all, and the other classes look drawn by hand."""
    if len(codebook.classes) < 3:  # strokes of one class would have nothing to be told from
        return
    commonest = int(counts[1:].argmax()) + 1
    label = codebook.label(commonest)
    share = counts[commonest] / max(counts[1:].sum(), 1)
    if label != 0 or share < 1 - _STROKES_COVER:
        return
    if counts[MISSING] < counts[commonest] and _look_drawn(masks, commonest):
        warn(
            f"The label 0 covers {share:.1%} of the masks, and the rest looks like strokes. If 0 "
            "means 'not labelled', as in napari and ilastik, pass missing_label=0. If it is a "
            "class, pass missing_label=[] to silence this warning."
        )


def _look_drawn(masks: list[Codes], background: int) -> bool:
    """Whether the marked regions are very thin, or long for their thickness."""
    area = boundary = n_regions = n_seen = 0
    for mask in masks:
        marked = (mask != background) & (mask != MISSING)
        if n_seen < _LOOKED_AT and marked.any():
            n_seen += mask.size
            area += int(np.count_nonzero(marked))
            boundary += sum(
                int(np.count_nonzero(a != b)) for a, b in edge_ends(marked, False, mask.ndim)
            )
            n_regions += ndimage.label(marked)[1]
    if not area or not boundary:
        return False
    n_axes, thickness = masks[0].ndim, 2 * area / boundary
    extent = (area / n_regions) ** (1 / n_axes)
    return bool(thickness <= _PENCIL or extent >= _LONG * n_axes * thickness)
