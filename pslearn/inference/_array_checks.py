"""Turn arguments into what the kernels read, or name the value that is wrong."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def numbers(name: str, values: Any) -> NDArray:
    if type(values) is not np.ndarray:
        if np.ma.is_masked(values):
            raise ValueError(f"{name} has masked entries; fill them with numbers")
        try:
            values = np.asarray(values)
        except ValueError:
            raise ValueError(f"{name} has rows of different lengths; give one array") from None
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds values of type {values.dtype}; give real numbers")
    return values


def working_type(scores: NDArray) -> type:
    return np.float32 if scores.dtype.kind == "f" and scores.itemsize <= 4 else np.float64


def laid_out(array: NDArray, dtype: DTypeLike) -> NDArray:
    """``array`` itself if it is contiguous, aligned and of this type, and else such a copy."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    with np.errstate(over="ignore"):  # an overflow becomes inf, which is refused by name
        return np.array(array, dtype, order="C")


def first(faults: Any) -> tuple[int, ...] | None:
    if not faults.any():
        return None
    return tuple(int(i) for i in np.unravel_index(faults.argmax(), faults.shape))


def check_scores(name: str, scores: NDArray) -> None:
    if (place := first(~(scores < np.inf))) is not None:
        raise bad_score(f"{name}{list(place)}", scores[place]) from None


def bad_score(place: str, value: float) -> ValueError:
    return ValueError(f"{place} is {value}; give a finite score, or -inf to forbid a label")


def check_losses(values: NDArray[np.float64], unit: str) -> None:
    if (at := first(~np.isfinite(values))) is not None:
        raise ValueError(
            f"the loss of {unit} {at[0]} is {values[at]}. A labelled part has a score of -inf, "
            "which an additive loss cannot take, or scores so large that they overflow"
        )


def positive(name: str, value: Any) -> float:
    """A temperature or a scale, in a range whose inverses float32 can hold with room to spare."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 1e-12 <= float(value) <= 1e12:
        raise ValueError(f"{name} must be a positive number from 1e-12 to 1e12, got {value!r}")
    return float(value)


def example_weights(sample_weight: ArrayLike | None, n: int) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = laid_out(numbers("sample_weight", sample_weight), np.float64)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}; give one per example, ({n},)")
    if (place := first(~np.isfinite(weights))) is not None:
        raise ValueError(f"sample_weight{list(place)} is {weights[place]}; give a finite number")
    return weights
