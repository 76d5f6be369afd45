import numpy as np
from numpy.typing import NDArray

def add_scaled_rows(
    total: NDArray, parts: list[NDArray], own: float, factors: NDArray[np.float32]
) -> float: ...
