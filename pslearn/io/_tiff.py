"""Images and stacks stored as TIFF, with their depth, their axes and the size of a pixel."""

import logging
import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pslearn._common import require, warn
from pslearn.io._diagnostics import FormatError, FormatWarning

Path = str | os.PathLike[str]

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_BYTES = 1 << 33  # of the decoded pixels

_BAND_AXES = "CSE"  # tifffile's names for channels, samples and wavelengths
_ALPHAS = (1, 2)  # kinds of extra sample
_LOSSY = ("JPEG", "OJPEG", "JPEG_LOSSY")
_MICRONS = {
    **{"pm": 1e-6, "å": 1e-4, "angstrom": 1e-4, "nm": 1e-3, "nanometer": 1e-3},
    **dict.fromkeys(("µm", "μm", "\\u00b5m", "um", "micron", "micrometer"), 1.0),
    **{"mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "in": 25400.0, "inch": 25400.0},
    **{"m": 1e6, "meter": 1e6, "km": 1e9},
}


@dataclass(frozen=True, eq=False)
class Tiff:
    pixels: np.ndarray  # (height, width), with slices before and bands after if there are any
    has_bands: bool
    may_be_slices: bool  # its bands: tifffile marks an array of three or four slices as RGB
    spacing: tuple[float, ...] | None
    no_data: float | None
    is_lossy: bool
    has_alpha: bool  # as its last band
    palette: np.ndarray | None  # (values, 3) in 8 bits


def read_tiff(
    path: Path | Sequence[Path], *, series: int | None = None, return_spacing: bool = False
) -> Any:
    """Read a TIFF image or stack, with its values as they are stored. It needs tifffile.

    Parameters
    ----------
    path : path, or list of paths
        A plain, ImageJ, OME or GeoTIFF file; or one file for each slice of a stack, in order.
    series : int, optional
        Which to read, if a file holds several unlike images.
    return_spacing : bool
        Also return ``spacing``.

    Returns
    -------
    image : (H, W), (H, W, bands), (Z, H, W) or (Z, H, W, bands) array
        The axes have this order whatever the file's is. Time stands in for Z. If the file names a
        value for "no data" and has it, this is a masked array.
    spacing : tuple of floats, or None
        A pixel's size along each axis but the bands, all in one unit: micrometres if the file
        names a length, and a GeoTIFF's own. It is None if the file lacks one, or an axis is time.

    Examples
    --------
    >>> import os, tempfile, tifffile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path, stack = os.path.join(folder, "stack.tif"), np.zeros((5, 2, 30, 40), np.uint16)
    ...     about = {"axes": "ZCYX", "spacing": 2.0}
    ...     tifffile.imwrite(path, stack, imagej=True, resolution=(2, 2), metadata=about)
    ...     image, spacing = read_tiff(path, return_spacing=True)
    >>> image.shape, image.dtype.name, spacing
    ((5, 30, 40, 2), 'uint16', (2.0, 0.5, 0.5))
    """
    if isinstance(path, str | os.PathLike):
        tiff = open_tiff(path, series)
    else:
        tiff = _stack([open_tiff(one, series) for one in path], list(path))
    image = tiff.pixels
    if tiff.no_data is not None and (void := image == tiff.no_data).any():
        image = np.ma.MaskedArray(image, void)
    return (image, tiff.spacing) if return_spacing else image


def open_tiff(path: Path, series: int | None = None) -> Tiff:
    tifffile, name = require("tifffile", "image"), repr(os.fspath(path))
    with open(path, "rb") as file:
        try:
            with _complaints(name), tifffile.TiffFile(file) as opened:
                tiff = _read(opened, series)
        # tifffile lets through whatever a damaged file sets off in it or in a codec.
        except Exception as error:
            raise FormatError(f"{name} cannot be read as a TIFF image: {error}") from None
    return tiff


@contextmanager
def _complaints(name: str) -> Iterator[None]:
    """tifffile logs damage and goes on with what is left, such as a part of the slices."""
    heard: list[logging.LogRecord] = []
    reader, logger = threading.get_ident(), logging.getLogger("tifffile")

    def passes(record: logging.LogRecord) -> bool:
        if record.thread != reader or record.levelno < logging.WARNING:
            return True
        heard.append(record)
        return False

    logger.addFilter(passes)
    try:
        yield
    finally:
        logger.removeFilter(passes)
    if errors := [record for record in heard if record.levelno >= logging.ERROR]:
        raise ValueError(f"it is damaged or cut short ({errors[0].getMessage()})")
    if heard:
        warn(f"{name}: {heard[0].getMessage()}", FormatWarning)


def _read(opened: Any, index: int | None) -> Tiff:
    chosen = _chosen(opened.series, index)
    first = chosen[0]
    if (size := len(chosen) * math.prod(first.shape) * first.dtype.itemsize) > MAX_BYTES:
        raise ValueError(
            f"its pixels take {size / 2**30:,.1f} GiB, and the limit is {MAX_BYTES >> 30} GiB; "
            "map it with tifffile.memmap"
        )
    if first.dtype.kind not in "biuf":
        raise ValueError(f"its pixels are of type {first.dtype}, and not real numbers")
    pixels, axes = first.asarray(), first.axes
    if len(chosen) > 1:
        pixels, axes = np.stack([pixels, *(other.asarray() for other in chosen[1:])]), "Z" + axes
    if pixels.ndim != len(axes):
        raise ValueError("it is damaged: its pixels do not have the shape that it states")
    pixels, has_bands = _in_order(pixels, axes)
    page = first.keyframe
    no_data = page.tags.valueof("GDAL_NODATA")
    return Tiff(
        pixels,
        has_bands,
        axes == "SYX" and first.kind == "shaped",
        None if "T" in axes else _spacing(opened, page, index or 0, pixels.ndim - has_bands),
        None if no_data is None else float(no_data),
        getattr(page.compression, "name", "") in _LOSSY,
        has_bands and len(page.extrasamples) == 1 and page.extrasamples[0] in _ALPHAS,
        None if page.colormap is None else page.colormap.T >> 8,
    )


def _chosen(series: list[Any], index: int | None) -> list[Any]:
    """The series to read. Slices that were written one by one are each a series."""
    if not series:
        raise ValueError("it holds no image")
    if index is not None:
        if not 0 <= index < len(series):
            raise ValueError(f"it has {len(series)} series, so series={index} is not among them")
        return [series[index]]
    full = [one for one in series if not one.keyframe.is_reduced] or series
    are_slices = set(full[0].axes) <= set("YX" + _BAND_AXES)
    if len(full) > 1 and not (are_slices and len({(s.shape, s.dtype) for s in full}) == 1):
        shapes = ", ".join(str(one.shape) for one in series[:6])
        raise ValueError(f"it holds {len(series)} images, of {shapes}; choose one with series=")
    return full


def _in_order(pixels: np.ndarray, axes: str) -> tuple[np.ndarray, bool]:
    """With the bands on one last axis, and whether there are any."""
    if axes == "QQYX":  # an array that was saved with no names for its axes
        return pixels, True
    axes = axes.replace("XQ", "XS")
    bands = [i for i, axis in enumerate(axes) if axis in _BAND_AXES]
    others = [i for i, axis in enumerate(axes) if axis not in _BAND_AXES]
    if len(others) > 3:
        raise ValueError(
            f"it has the axes {axes} of sizes {pixels.shape}, which is more than one stack; "
            "read it with tifffile.imread, and give the stacks as a list"
        )
    if "Y" in axes and "X" in axes:
        others.sort(key=lambda i: "YX".find(axes[i]))
    shape = [pixels.shape[i] for i in others] + [-1] * bool(bands)
    return np.ascontiguousarray(pixels.transpose(others + bands)).reshape(shape), bool(bands)


def _spacing(opened: Any, page: Any, series: int, n_axes: int) -> tuple[float, ...] | None:
    stated = _stated_sizes(opened, page, series)[-n_axes:]
    units = [unit.lower().removesuffix("s").replace("metre", "meter") for _, unit in stated]
    if all(unit in _MICRONS for unit in units):
        sizes = [size * _MICRONS[unit] for (size, _), unit in zip(stated, units, strict=True)]
    elif len(set(units)) == 1:
        sizes = [size for size, _ in stated]
    else:
        return None
    return tuple(sizes) if all(0 < size < math.inf for size in sizes) else None


def _stated_sizes(opened: Any, page: Any, series: int) -> list[tuple[float, str]]:
    """A pixel's depth, height and width, each with its unit. One that is not stated is 0."""
    if opened.is_ome:
        described = require("tifffile", "image").xml2dict(opened.ome_metadata)["OME"]["Image"]
        about = (described[series] if isinstance(described, list) else described)["Pixels"]
        keys = [f"PhysicalSize{axis}" for axis in "ZYX"]
        return [(float(about.get(key, 0)), about.get(f"{key}Unit", "µm")) for key in keys]
    if (scale := page.tags.valueof("ModelPixelScaleTag")) is not None:
        return [(0, ""), (abs(scale[1]), ""), (abs(scale[0]), "")]
    if (matrix := page.tags.valueof("ModelTransformationTag")) is not None:
        width, height = np.hypot(*np.reshape(matrix, (4, 4))[:2, :2]).tolist()
        return [(0, ""), (height, ""), (width, "")]
    about = opened.imagej_metadata or {}
    width, height = (n and 1 / n for n in page.resolution)
    if width == height == 1 and not about.keys() & {"unit", "spacing"}:  # what writers default to
        return [(0, "")] * 3
    unit = str(about.get("unit", getattr(page.resolutionunit, "name", "")))
    depth = abs(float(about.get("spacing", opened.is_imagej)))  # ImageJ leaves out a depth of 1
    z_unit, y_unit = (str(about.get(key, unit)) for key in ("zunit", "yunit"))
    return [(depth, z_unit), (height, y_unit), (width, unit)]


def _stack(slices: list[Tiff], paths: list[Path]) -> Tiff:
    if not slices:
        raise ValueError("the list of files is empty")
    first = slices[0].pixels
    for path, tiff in zip(paths, slices, strict=True):
        pixels = tiff.pixels
        if pixels.ndim - tiff.has_bands != 2:
            raise FormatError(f"{os.fspath(path)!r} is a stack of its own; read it alone")
        if (pixels.shape, pixels.dtype) != (first.shape, first.dtype):
            raise FormatError(
                f"{os.fspath(path)!r} holds {pixels.dtype} of shape {pixels.shape}, but the first "
                f"slice holds {first.dtype} of shape {first.shape}"
            )
    return replace(slices[0], pixels=np.stack([tiff.pixels for tiff in slices]), spacing=None)
