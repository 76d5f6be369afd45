import numpy as np
from numpy.typing import NDArray

from pslearn._core.evaluator import Evaluator

class BinaryEvaluator(Evaluator):
    def __init__(
        self,
        by_code: NDArray[np.float64],
        taus: list[float],
        prior: NDArray,
        indptr: NDArray[np.int64],
        labels: NDArray[np.int32],
        codes: NDArray[np.int32],
        default: int,
    ) -> None: ...

def viterbi(
    unary: NDArray, offsets: NDArray[np.int64], pairwise: NDArray, n_states: int
) -> NDArray[np.int32] | None: ...
