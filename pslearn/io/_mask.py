"""Label masks stored as PNG pictures."""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pslearn._caller import warn
from pslearn.io._complaints import FormatError, FormatWarning

MAX_PIXELS = 1 << 26
_MAX_BYTES = 1 << 30
_MAX_COLOURS = 256


def read_mask(
    path: str | os.PathLike[str],
    *,
    missing_label: Any = None,
    colors: Mapping[tuple[int, int, int], int] | None = None,
) -> np.ma.MaskedArray:
    """Read a PNG label mask, ready for ``GridSegmenter.fit``. It needs Pillow.

    Parameters
    ----------
    path : path
        A grey or palette picture, whose values or palette indices are the labels, or a coloured
        one. It may be compressed with gzip.
    missing_label : int or list of int, optional
        Values that mean "not labelled", such as 255 in PASCAL VOC.
    colors : dict from (red, green, blue) to int, optional
        The label of each colour. Pixels of any other colour are missing.

    Returns
    -------
    masked array of shape (height, width)
        Missing and fully transparent pixels are masked.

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
    image = _open(path, name)
    hidden = np.zeros(image.size[::-1], bool)
    if image.mode.startswith("I") and "transparency" in image.info:
        # Converting 16-bit grey would clip it to 255 first.
        hidden = np.asarray(image) == image.info["transparency"]
    elif "A" in image.mode or "transparency" in image.info:
        hidden = np.asarray(image.convert("RGBA").getchannel("A")) == 0
    if colors is not None:
        labels, known = _by_colour(np.asarray(image.convert("RGB")), colors)
        if not (known & ~hidden).any():
            warn(f"{name}: no pixel has one of the colors", FormatWarning)
        hidden = hidden | ~known
    else:
        labels = np.asarray(image).astype(np.int32)
        if image.mode in ("RGB", "RGBA") and np.ptp(labels[..., :3], axis=2)[~hidden].any():
            found = image.convert("RGB").getcolors(_MAX_COLOURS) or []
            common = [colour for _, colour in sorted(found, reverse=True)[:6]]
            raise FormatError(
                f"{name} is in colour, with {common or 'hundreds of colours'}. Say which colour "
                "is which label, as in colors={(255, 0, 0): 1, (0, 0, 255): 0}"
            )
        labels = labels[..., 0] if labels.ndim == 3 else labels
    if missing_label is not None:
        several = isinstance(missing_label, list | tuple | set | frozenset)
        hidden = hidden | np.isin(labels, list(missing_label) if several else [missing_label])
    return np.ma.MaskedArray(np.where(hidden, -1, labels), hidden, fill_value=-1)


def _open(path: str | os.PathLike[str], name: str) -> Any:
    try:
        from PIL import PngImagePlugin
    except ImportError:
        raise ImportError(
            'read_mask needs Pillow: run pip install ".[image]" in a checkout'
        ) from None
    with contextlib.ExitStack() as stack:
        file: Any = stack.enter_context(open(path, "rb"))
        try:
            if file.peek(2)[:2] == b"\x1f\x8b":
                file = stack.enter_context(gzip.open(file))
            head = file.read(26)
            if not head.startswith(b"\x89PNG\r\n\x1a\n"):
                raise ValueError("it does not start like one, and JPEG would blur the labels")
            width, height = int.from_bytes(head[16:20]), int.from_bytes(head[20:24])
            if width * height > MAX_PIXELS:
                raise ValueError(f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")
            if head[24] == 16 and head[25] != 0:
                raise ValueError("16-bit colour is not read; save it as 16-bit grey")
            data = head + file.read(min(_MAX_BYTES, 9 * width * height + (1 << 24)))
            # Decoding skips the checksums of the pixel data, so they get a pass of their own.
            PngImagePlugin.PngImageFile(io.BytesIO(data)).verify()
            image: Any = PngImagePlugin.PngImageFile(io.BytesIO(data))
            image.load()
        except (OSError, SyntaxError, ValueError, EOFError, IndexError, zlib.error) as error:
            raise FormatError(f"{name} cannot be read as a PNG mask: {error}") from None
    if image.mode == "L" and head[24] < 8:
        # Pillow stretches 2-bit and 4-bit greys to 0..255; the labels are the stored values.
        return image.point(lambda value: value // (255 // (2 ** head[24] - 1)))
    return image


def _by_colour(pixels: np.ndarray, colors: Mapping[Any, int]) -> tuple[np.ndarray, np.ndarray]:
    labels, known = np.zeros(pixels.shape[:2], np.int32), np.zeros(pixels.shape[:2], bool)
    for colour, label in colors.items():
        if np.shape(colour) != (3,) or not isinstance(label, int | np.integer):
            raise ValueError(
                f"colors maps (red, green, blue) to an integer, not {colour!r} to {label!r}"
            )
        here = (pixels == colour).all(axis=2)
        labels[here], known[here] = label, True
    return labels, known
