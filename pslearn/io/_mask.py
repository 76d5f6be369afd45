"""Label masks stored as PNG pictures, or as TIFF images and stacks."""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pslearn._common import require, warn
from pslearn.io._diagnostics import FormatError, FormatWarning
from pslearn.io._tiff import SIGNATURES, Path, open_tiff

MAX_PIXELS = 1 << 26
_MAX_BYTES = 1 << 30
_MAX_COLOURS = 256
_SAMPLE = 1 << 16  # pixels whose colours are counted for a message


def read_mask(
    path: str | os.PathLike[str],
    *,
    missing_label: Any = None,
    colors: Mapping[tuple[int, int, int], int] | None = None,
) -> np.ma.MaskedArray:
    """Read a PNG or TIFF label mask, ready for ``GridSegmenter.fit``. It needs the image extra.

    Parameters
    ----------
    path : path
        A grey or palette picture, whose values or palette indices are the labels, or a coloured
        one. A PNG may be compressed with gzip, and a TIFF may be a stack.
    missing_label : int or list of int, optional
        Values that mean "not labelled", such as 255 in PASCAL VOC, or 0 in napari and ilastik.
    colors : dict from (red, green, blue) to int, optional
        The label of each colour. Pixels of any other colour are missing.

    Returns
    -------
    masked array of shape (height, width) or (depth, height, width)
        Missing, NaN and fully transparent pixels are masked.

    Examples
    --------
    >>> import os, tempfile
    >>> from PIL import Image
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = os.path.join(folder, "mask.png")
    ...     Image.fromarray(np.array([[0, 1, 255]], np.uint8)).save(path)
    ...     read_mask(path, missing_label=255).tolist()
    [[0, 1, None]]
    """
    name = repr(os.fspath(path))
    with open(path, "rb") as file:
        read = _from_tiff if file.read(4) in SIGNATURES else _from_png
    pixels, hidden = read(path, name, colors is not None)
    if colors is not None:
        labels, known = _by_colour(pixels, colors)
        if not (known & ~hidden).any():
            warn(f"{name}: no pixel has one of the colors", FormatWarning)
        hidden = hidden | ~known
    else:
        labels = _by_value(pixels, hidden, name)
    if missing_label is not None:
        several = isinstance(missing_label, list | tuple | set | frozenset)
        hidden = hidden | np.isin(labels, list(missing_label) if several else [missing_label])
    return np.ma.MaskedArray(np.where(hidden, -1, labels), hidden, fill_value=-1)


def _from_png(path: Path, name: str, as_colours: bool) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, with one or three values on a last axis, and which of them are transparent."""
    image = _open(path, name)
    hidden = np.zeros(image.size[::-1], bool)
    if image.mode.startswith("I") and "transparency" in image.info:
        # Converting 16-bit grey would clip it to 255 first.
        hidden = np.asarray(image) == image.info["transparency"]
    elif "A" in image.mode or "transparency" in image.info:
        hidden = np.asarray(image.convert("RGBA").getchannel("A")) == 0
    if as_colours or image.mode in ("RGB", "RGBA"):
        return np.asarray(image.convert("RGB")), hidden
    return np.atleast_3d(image)[..., :1], hidden


def _from_tiff(path: Path, name: str, as_colours: bool) -> tuple[np.ndarray, np.ndarray]:
    tiff = open_tiff(path)
    if tiff.is_lossy:
        raise FormatError(f"{name} is compressed as JPEG, which blurs labels; save it without loss")
    pixels = tiff.pixels if tiff.has_bands else tiff.pixels[..., None]
    hidden: np.ndarray = np.zeros(pixels.shape[:-1], bool)
    if tiff.may_be_slices and not as_colours:
        pixels = np.moveaxis(pixels, -1, 0)[..., None]
        hidden = np.zeros(pixels.shape[:-1], bool)
    elif tiff.has_alpha:
        pixels, hidden = pixels[..., :-1], pixels[..., -1] == 0
    if pixels.shape[-1] not in (1, 3):
        raise FormatError(
            f"{name} has {pixels.shape[-1]} bands, but a mask has one, or is RGB. If they are "
            "slices or one for each class, read it with read_tiff"
        )
    hidden |= (np.isnan(pixels) | (pixels == tiff.no_data)).all(axis=-1)
    if as_colours and tiff.palette is not None:
        pixels = tiff.palette[pixels[..., 0].astype(np.intp)]
    return pixels, hidden


def _by_value(pixels: np.ndarray, hidden: np.ndarray, name: str) -> np.ndarray:
    if pixels.shape[-1] > 1 and ((pixels != pixels[..., :1]).any(axis=-1) & ~hidden).any():
        shown = pixels[~hidden]
        colours, counts = np.unique(shown[:: len(shown) // _SAMPLE + 1], axis=0, return_counts=True)
        common = [tuple(colour) for colour in colours[np.argsort(-counts)[:6]].tolist()]
        raise FormatError(
            f"{name} is in colour, with "
            f"{common if len(colours) <= _MAX_COLOURS else 'hundreds of colours'}. Say which "
            "colour is which label, as in colors={(255, 0, 0): 1, (0, 0, 255): 0}. If its three "
            "bands are the slices of a stack, read it with read_tiff"
        )
    values = np.where(hidden, 0, pixels[..., 0])
    with np.errstate(invalid="ignore"):
        labels = values.astype(np.int32)
    if (labels != values).any():
        place = tuple(np.argwhere(labels != values)[0].tolist())
        raise FormatError(
            f"{name} has {values[place]} at {place}, but labels are whole numbers of 32 bits. If "
            "these are probabilities, read them with read_tiff"
        )
    return labels


def _open(path: Path, name: str) -> Any:
    png = require("PIL.PngImagePlugin", "image")
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(open(path, "rb"))
        try:
            if file.peek(2)[:2] == b"\x1f\x8b":
                file = stack.enter_context(gzip.open(file))
            head = file.read(26)
            if not head.startswith(b"\x89PNG\r\n\x1a\n"):
                raise ValueError(
                    "it does not start like one or like a TIFF, and JPEG would blur the labels"
                )
            width, height = int.from_bytes(head[16:20]), int.from_bytes(head[20:24])
            if width * height > MAX_PIXELS:
                raise ValueError(f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")
            if head[24] == 16 and head[25] != 0:
                raise ValueError("16-bit colour is not read; save it as 16-bit grey")
            data = head + file.read(min(_MAX_BYTES, 9 * width * height + (1 << 24)))
            # Decoding skips the checksums of the pixel data, so they get a pass of their own.
            png.PngImageFile(io.BytesIO(data)).verify()
            image: Any = png.PngImageFile(io.BytesIO(data))
            image.load()
        except (OSError, SyntaxError, ValueError, EOFError, IndexError, zlib.error) as error:
            raise FormatError(f"{name} cannot be read as a PNG mask: {error}") from None
    if image.mode == "L" and head[24] < 8:
        # Pillow stretches 2-bit and 4-bit greys to 0..255; the labels are the stored values.
        return image.point(lambda value: value // (255 // (2 ** head[24] - 1)))
    return image


def _by_colour(pixels: np.ndarray, colors: Mapping[Any, int]) -> tuple[np.ndarray, np.ndarray]:
    labels, known = np.zeros(pixels.shape[:-1], np.int32), np.zeros(pixels.shape[:-1], bool)
    for colour, label in colors.items():
        if np.shape(colour) != (3,) or not isinstance(label, int | np.integer):
            raise ValueError(
                f"colors maps (red, green, blue) to an integer, not {colour!r} to {label!r}"
            )
        here = (pixels == colour).all(axis=-1)
        labels[here], known[here] = label, True
    return labels, known
