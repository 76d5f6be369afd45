import numpy as np
from numpy.typing import NDArray

class WindowSums:
    n_features: int
    n_seen: int
    def __init__(
        self,
        held: NDArray[np.float64],
        widths: NDArray[np.int64],
        causal: bool,
        filters: NDArray[np.float64],
        band_windows: NDArray[np.int64],
    ) -> None: ...
    def features(
        self, samples: NDArray[np.float64], frames: NDArray[np.int64]
    ) -> NDArray[np.float32]: ...
