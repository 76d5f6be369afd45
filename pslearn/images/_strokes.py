"""The scribbles on one picture: what each pixel may be, and samples to learn from and test on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn.annotation import Codebook
from pslearn.estimators import refuse_gap_as_class
from pslearn.images._picture import Flags

_MAX_LABELS = 64
_MOST_PER_LABEL = 3000  # sampled pixels; their neighbours would say much the same
_FEWEST_TO_TEST = 12  # pixels of each label

Places = tuple[NDArray[np.intp], ...]  # an index array for each axis


@dataclass(frozen=True, eq=False)
class Strokes:
    classes: np.ndarray
    allowed: Flags  # (..., labels): which of them each pixel may take
    seeds: Flags  # the same shape: the pixels that are examples of each
    marked: Flags  # the pixels that may not take every label

    @cached_property
    def _by_label(self) -> list[NDArray[np.intp]]:
        """Each label's seeds by their pixel numbers, in the order of their longest extent."""
        found = []
        for seeds in np.moveaxis(self.seeds, -1, 0):
            numbers = np.flatnonzero(seeds)
            places = np.unravel_index(numbers, seeds.shape)
            longest = max(places, key=lambda index: np.ptp(index) if len(index) else 0)
            found.append(numbers[np.argsort(longest, kind="stable")])
        return found

    @property
    def counts(self) -> NDArray[np.intp]:
        return np.array([len(numbers) for numbers in self._by_label])

    @property
    def can_be_tested(self) -> bool:
        return len(self.classes) > 1 and bool(self.counts.min() >= _FEWEST_TO_TEST)

    @cached_property
    def sample(self) -> "Sample":
        kept = [n[:: len(n) // _MOST_PER_LABEL + 1] for n in self._by_label]
        return Sample(
            np.unravel_index(np.concatenate(kept), self.seeds.shape[:-1]),
            np.repeat(np.arange(len(kept)), [len(numbers) for numbers in kept]),
            np.concatenate([2 * np.arange(len(n)) // max(len(n), 1) for n in kept]),
        )

    def require_examples(self) -> None:
        if not self.counts.all():
            raise ValueError(
                f"no scribble is an example of {self.classes.tolist()[self.counts.argmin()]!r}; "
                "mark a few pixels with that label"
            )


@dataclass(frozen=True, eq=False)
class Sample:
    """Scribbled pixels. Neighbours are alike, so a fold holds one side of a label's strokes."""

    places: Places
    labels: NDArray[np.intp]
    folds: NDArray[np.intp]  # 0 or 1


def read_strokes(scribbles: ArrayLike, valid: Flags, missing_label: Any) -> Strokes:
    """Scribbles where there is no data count for nothing."""
    book, unit = Codebook(missing_label), "volume" if valid.ndim == 3 else "image"
    if not valid.all() and np.shape(scribbles) == valid.shape:
        dtype = None if hasattr(scribbles, "__array__") else object
        scribbles = np.ma.masked_where(~valid, np.ma.asarray(scribbles, dtype))
    codes = book.encode([scribbles], [valid.shape], unit=unit)
    classes = book.classes
    if not len(classes):
        raise ValueError("no pixel is scribbled; mark a few pixels of each region with its label")
    if len(classes) > _MAX_LABELS:
        raise ValueError(
            f"the scribbles have {len(classes)} labels, and the limit is {_MAX_LABELS}; "
            "if they were resized or saved as JPEG, round them to the labels that you drew"
        )
    possible = np.isfinite(book.tables().evidence)
    exact = possible & (possible.sum(axis=1, keepdims=True) == 1)
    counts = np.bincount(codes[valid.ravel()], minlength=len(possible))
    if len(classes) > 1 and (counts @ exact).sum() == counts.sum():
        commonest = classes.tolist()[(counts @ exact).argmax()]
        raise ValueError(
            f"every pixel is scribbled, so none is left to label; if {commonest!r} marks the "
            f"pixels with no scribble, pass missing_label={commonest!r}"
        )
    if np.isscalar(missing_label) and missing_label == -1:  # the default, so perhaps not meant
        refuse_gap_as_class(book, [codes.reshape(valid.shape)])
    # A label that is only ever a candidate learns from those pixels.
    vague = possible & ~possible.all(axis=1, keepdims=True)
    seeds = np.where(exact.any(axis=0), exact, vague)
    shape = (*valid.shape, len(classes))
    allowed, seeds = (table.take(codes, axis=0).reshape(shape) for table in (possible, seeds))
    return Strokes(classes, allowed, seeds, ~possible.all(axis=1)[codes].reshape(valid.shape))
