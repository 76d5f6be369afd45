import numpy as np
from numpy.typing import NDArray

def best_prefixes(
    unary: NDArray[np.float64], steps: NDArray[np.float64], starts: NDArray[np.float64]
) -> NDArray[np.float64]: ...
def largest_in_rows(
    indptr: NDArray[np.int64], values: NDArray[np.float64], n: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
