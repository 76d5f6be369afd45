import numpy as np
from numpy.typing import NDArray

from .evaluator import Evaluator
from .passes import Batch

def most_violating(
    evaluator: Evaluator,
    batch: Batch,
    examples: NDArray[np.int64],
    unary: NDArray[np.float64],
    pairwise: NDArray[np.float64],
    reference: NDArray[np.int32],
    found: NDArray[np.int32],
) -> NDArray[np.float64]: ...
