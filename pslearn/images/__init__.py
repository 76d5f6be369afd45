"""From plain images to features, and from scribbles to a mask."""

from pslearn.images._features import pixel_features
from pslearn.images._scribbles import segment

__all__ = ["pixel_features", "segment"]
