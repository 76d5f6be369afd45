import numpy as np
from numpy.typing import NDArray

def spread(
    bits: NDArray[np.uint8], values: NDArray[np.uint8], out: NDArray[np.float32], n_columns: int
) -> int: ...
