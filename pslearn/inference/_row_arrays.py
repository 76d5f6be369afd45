"""Losses of rows that have no scores between them, as a classifier's."""

import numpy as np
from numpy.typing import NDArray

from pslearn._core import arrays
from pslearn._core.chain import IndependentOracle
from pslearn._core.passes import Batch, NoPathError
from pslearn._losses import Formula, evaluators
from pslearn.inference._array_checks import check_losses, check_scores, laid_out


def evaluate_rows(
    scores: NDArray, loss: Formula, codes: NDArray[np.int32], weights: NDArray[np.float64] | None
) -> tuple[NDArray[np.float64], list[NDArray]]:
    """Each row's loss, and the gradient of their weighted sum. ``scores`` is (rows, states)."""
    check_scores("scores", scores)
    scores = laid_out(scores, scores.dtype)
    oracle = IndependentOracle(scores.shape[1], scores.dtype)
    batch = Batch(np.arange(len(scores) + 1, dtype=np.int64), codes, weights)
    pairwise, gradient = np.zeros((0, oracle.stride), scores.dtype), np.zeros_like(scores)
    try:
        values, _ = arrays.evaluate(
            evaluators(loss, [oracle])[0], batch, scores, pairwise, gradient
        )
    except NoPathError as error:
        raise ValueError(
            f"in row {error.example}, every class that the label allows has a score of -inf"
        ) from None
    check_losses(values, "row")
    return values, [gradient]
