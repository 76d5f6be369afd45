"""Read an image or a volume: which of its bands count, and which pixels hold no data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from pslearn._common import check_choice
from pslearn._data import checked_spacing

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

_SAMPLE = 1 << 15  # pixels
_PILLOW_COLOURS = ("P", "PA", "CMYK", "YCbCr", "HSV")  # modes whose bands are not red, green, blue
_PILLOW_ALPHAS = ("LA", "La", "RGBA", "RGBa", "RGBX")


@dataclass(frozen=True, eq=False)
class Picture:
    pixels: np.ndarray  # (..., bands); a pixel with no data repeats the nearest one that has some
    valid: Flags  # where there is data
    is_photo: bool  # one band is grey, and three are red, green and blue
    spacing: tuple[float, ...]  # the smallest is 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.valid.shape

    def sample(self) -> NDArray[np.float64]:
        """(pixels, bands): some of the pixels that hold data."""
        usable = np.flatnonzero(self.valid)
        if len(usable) > _SAMPLE:
            usable = np.random.default_rng(0).choice(usable, _SAMPLE)
        return self.pixels[np.unravel_index(usable, self.shape)].astype(np.float64)


def read_picture(image: ArrayLike, n_axes: int, bands: str, spacing: Any) -> Picture:
    """``image`` has ``n_axes`` axes of pixels, and then perhaps one of bands."""
    check_choice("bands", bands, ("auto", "photo", "all"))
    sizes = checked_spacing(spacing, n_axes)
    if getattr(image, "mode", None) in _PILLOW_COLOURS:
        image = image.convert("RGB")  # type: ignore[union-attr]
    elif getattr(image, "mode", None) in _PILLOW_ALPHAS and bands == "auto":
        bands = "photo"
    pixels: np.ma.MaskedArray = np.ma.asarray(image)
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"the image holds values of type {pixels.dtype}; give an array of numbers")
    if pixels.ndim == n_axes:
        pixels = pixels[..., None]
    if pixels.ndim != n_axes + 1 or not pixels.size:
        axes = "depth, height, width" if n_axes == 3 else "height, width"
        raise ValueError(
            f"the image has shape {pixels.shape}; give one array of ({axes}) or ({axes}, bands)"
        )
    is_photo = bands == "photo" or (bands == "auto" and pixels.shape[-1] in (1, 3))
    if is_photo:
        pixels = _without_alpha(pixels)
    values, valid = np.asarray(pixels), _holds_data(pixels)
    if not valid.all():
        values = _filled(values, valid, sizes)
    return Picture(values, valid, is_photo, tuple(size / min(sizes) for size in sizes))


def _without_alpha(pixels: np.ma.MaskedArray) -> np.ma.MaskedArray:
    n_bands = pixels.shape[-1]
    if n_bands > 4:
        raise ValueError(
            f"the image has {n_bands} bands, and bands='photo' reads at most 4; pass bands='all'"
        )
    return pixels if n_bands in (1, 3) else pixels[..., :-1]


def _holds_data(pixels: np.ma.MaskedArray) -> Flags:
    values, valid = np.asarray(pixels), np.ones(pixels.shape[:-1], bool)
    if np.ma.is_masked(pixels):
        valid &= ~np.ma.getmaskarray(pixels).any(axis=-1)
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        valid &= ~np.isnan(values).any(axis=-1)
        infinite = np.isinf(values) & valid[..., None]
        if infinite.any():
            place = tuple(np.argwhere(infinite)[0].tolist())
            raise ValueError(
                f"pixel {place[:-1]} of the image is {values[place]}; give finite values, or NaN "
                "where there is no data"
            )
    return valid


def _filled(values: np.ndarray, valid: Flags, spacing: tuple[float, ...]) -> np.ndarray:
    """Filters then see no edge where the data ends, and nothing of what lay under a mask."""
    if not valid.any():
        return np.zeros_like(values)
    nearest = ndimage.distance_transform_edt(
        ~valid, spacing, return_distances=False, return_indices=True
    )
    return values[tuple(nearest)]
