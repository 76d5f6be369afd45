"""Contract suites for your own structures and annotation channels."""

from pslearn.testing._channel_checks import check_channel
from pslearn.testing._structure_checks import check_structure

__all__ = ["check_channel", "check_structure"]
