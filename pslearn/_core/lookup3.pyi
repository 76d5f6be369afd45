import numpy as np
from numpy.typing import NDArray

def hashes(
    data: bytes, starts: NDArray[np.int64], sizes: NDArray[np.int64]
) -> NDArray[np.uint32]: ...
