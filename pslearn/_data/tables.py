"""What each annotation code means to a loss."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MISSING = 0  # the code of a part with no label


@dataclass(frozen=True)
class Tables:
    """One row per code, for K classes and T >= K decisions. Row ``MISSING`` is all zeros.

    Decision t < K is class t; the rest are decisions that are not labels, such as reject.
    """

    task_cost: NDArray[np.float64]  # (K, T): L[y, t], class weights included
    virtual: NDArray[np.float64]  # (codes, K): virtual labels
    cost: NDArray[np.float64]  # (codes, T): less each row's minimum, so finite and >= 0
    cost_offset: NDArray[np.float64]  # (codes,): that minimum, for unbiased scores
    evidence: NDArray[np.float64]  # (codes, K): log P(code | y), less each row's maximum
    # (codes, K), at most 0: evidence that counts only where the label changes to that class
    onsets: NDArray[np.float64] | None = None

    @property
    def corrects(self) -> bool:
        """Whether a channel corrects for wrong labels, which takes negative virtual labels."""
        return bool(self.virtual.min() < 0)
