import numpy as np
from numpy.typing import NDArray

def near_matches(
    value: str, text: str, shapes: dict[int, int], opens: NDArray[np.uint8]
) -> tuple[NDArray[np.float32], NDArray[np.int32]]: ...
