import numpy as np
from numpy.typing import NDArray

from .evaluator import Evaluator
from .passes import Batch, Features

class Labellings:
    def __init__(
        self,
        evaluator: Evaluator,
        features: Features,
        batch: Batch,
        examples: NDArray[np.int64],
        reference: NDArray[np.int32],
        weights: NDArray[np.float64],
        scale: float,
        probe: float,
        most: int,
    ) -> None: ...
    def ascend(
        self, examples: NDArray[np.int64], found: NDArray[np.int32] | None = None
    ) -> None: ...
    def refer(self, examples: NDArray[np.int64], reference: NDArray[np.int32]) -> None: ...
    def offset(self) -> float: ...
