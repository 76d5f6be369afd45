"""The labels of images and volumes as codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._data import MISSING, offsets_of
from pslearn._features import Image
from pslearn.annotation import Codebook, Layout

Codes = NDArray[np.int32]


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
