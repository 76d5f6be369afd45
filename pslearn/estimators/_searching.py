"""Notice a parameter search that compares annotation channels by their own corrected scores."""

import sys
from types import FrameType

from pslearn._common import warn


def warn_if_channel_is_searched() -> None:
    """An estimator cannot tell a search from cross-validation, so this looks at its callers."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith("sklearn.model_selection"):
            tried = frame.f_locals.get("parameters")
            if isinstance(tried, dict) and any("annotation" in key.split("__") for key in tried):
                warn(
                    "This search compares values of annotation= by score, which each channel "
                    "corrects in its own way, so it will prefer the one that claims the most "
                    "noise. Use Noisy('auto') or Unmarked('auto'), or score on true labels with "
                    "scoring= and a function from pslearn.metrics."
                )
                return
        frame = frame.f_back
