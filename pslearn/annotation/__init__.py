"""What annotators said, and the channels through which true labels became weak ones."""

from pslearn.annotation._labels import Not

__all__ = ["Not"]
