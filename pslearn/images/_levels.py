"""Which stored values are black and white, such that a grey means the same in every image."""

from typing import Any

import numpy as np

from pslearn.images._picture import Floats

_OVERSHOOT = 1  # ranges beyond black and white; noise and resampling leave values there
_STRAY = 1e-4  # the share of pixels, beside one, that may hold anything
_TAIL = 1e-3  # the share of an image's own values that is darker than its black
_BRIGHT = 0.01  # the share of pixels that must show floats to be on the scale to 255 ...
_FAR_ABOVE_ONE = 16  # ... by lying above this
_NEAR_BYTES = (-64, 320)
_DARKEST = 1e-3  # floats that all lie below this are on a scale of their own


def checked_range(value_range: Any) -> tuple[float, float]:
    try:
        black, white = map(float, value_range)
    except (TypeError, ValueError):
        black = white = np.nan
    if not -np.inf < black < white < np.inf:
        raise ValueError(
            f"value_range must be two numbers, black and then a higher white, got {value_range!r}"
        )
    return black, white


def conventional_range(pixels: np.ndarray) -> tuple[float, float]:
    """That of the type, or 0 to 1, or 0 to 255. It raises if the values fit none of them plainly.

    The values that each convention accepts lie far apart, so that like images cannot fall on both
    sides of a limit without some of them being refused.
    """
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize <= 2:
        return 0, np.iinfo(pixels.dtype).max
    darkest, brightest = pixels.min(axis=-1), pixels.max(axis=-1)
    stray = int(darkest.size * _STRAY) + (darkest.size > 2)

    def fit_between(low: float, high: float) -> bool:
        return bool(np.count_nonzero((darkest < low) | (brightest > high)) <= stray)

    lowest, highest = float(darkest.min()), float(brightest.max())
    if np.array_equal(pixels, np.rint(pixels)):
        if fit_between(0, 255):
            return 0, 1 if highest <= 1 else 255
    elif fit_between(-_OVERSHOOT, 1 + _OVERSHOOT):
        if max(highest, -lowest) >= _DARKEST:
            return 0, 1
    elif np.mean(brightest > _FAR_ABOVE_ONE) >= _BRIGHT and fit_between(*_NEAR_BYTES):
        return 0, 255
    raise ValueError(
        f"the image holds {pixels.dtype} values from {lowest:.6g} to {highest:.6g}, so its range "
        "is not plainly 0 to 1 or 0 to 255. Pass value_range=(black, white), the same for all "
        "images of a model"
    )


def own_range(sample: np.ndarray, axis: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The range of all but the stray values, for an image that is read alone."""
    black, white = np.quantile(sample, [_TAIL, 1 - _TAIL], axis)
    is_flat = black == white
    black = np.where(is_flat, sample.min(axis), black)
    white = np.where(is_flat, sample.max(axis), white)
    return black, np.where(white > black, white, black + np.abs(black) + 1)


def levels(pixels: np.ndarray, black: Any, white: Any) -> Floats:
    """0 for black and 1 for white. A stray value is brought near, to spare its neighbours."""
    exact = np.promote_types(pixels.dtype, np.float32)
    found = np.subtract(pixels, black, dtype=exact) / exact.type(white - black)
    return found.clip(-_OVERSHOOT, 1 + _OVERSHOOT, out=found).astype(np.float32, copy=False)
