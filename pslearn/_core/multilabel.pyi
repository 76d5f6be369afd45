import numpy as np
from numpy.typing import NDArray

from pslearn._core.evaluator import Evaluator

class MultiLabelEvaluator(Evaluator):
    def __init__(
        self,
        inner: Evaluator,
        prior: NDArray[np.float64],
        indptr: NDArray[np.int64],
        labels: NDArray[np.int32],
        codes: NDArray[np.int32],
        default: int,
    ) -> None: ...
