import numpy as np
from numpy.typing import NDArray

from .chain import ChainOracle
from .passes import Batch

MAX_PATHS: int
MAX_LABELS: int

def check_size(n: int, n_parts: int) -> None: ...
def nbest(
    oracle: ChainOracle,
    batch: Batch,
    examples: NDArray[np.int64],
    unary: NDArray,
    pairwise: NDArray,
    n: int,
) -> tuple[NDArray[np.int32], NDArray[np.float64]]: ...
