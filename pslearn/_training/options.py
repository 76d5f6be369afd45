"""What an estimator offers a fit to choose from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pslearn._data import Tables
from pslearn._predictors import Predictor
from pslearn.annotation import LabelReader, Relabeller


@dataclass(frozen=True, eq=False)
class Options:
    """In each sequence the preferred option comes first."""

    relabellers: Sequence[Relabeller | None]  # None alone, where the labels have no channel
    predictors: dict[str, Predictor]  # by what `trials_` calls them
    tables_for: Callable[
        [LabelReader | None], Tables
    ]  # also makes that the codebook's fitted channel
    durations: bool = False
    most_folds: int | None = None  # to run, of those that the trials would
    tags: list[str] | None = None  # the classes, if they are span tags and "O"
    columns: NDArray[np.int64] | None = None  # the sparse column of each of a relabeller's features
