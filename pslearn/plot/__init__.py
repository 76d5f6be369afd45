"""Pictures of masks, landmarks, recordings, fits and matrices. Needs the ``plot`` extra.

Each function returns a Matplotlib figure, and draws in axes of yours if you pass them.
"""

from pslearn._common import require as _require

_require("matplotlib.pyplot", "plot")

from pslearn.plot._heatmap import matrix  # noqa: E402
from pslearn.plot._overlays import landmarks, segmentation  # noqa: E402
from pslearn.plot._progress_curves import history  # noqa: E402
from pslearn.plot._timeline import segments  # noqa: E402

__all__ = ["history", "landmarks", "matrix", "segmentation", "segments"]
