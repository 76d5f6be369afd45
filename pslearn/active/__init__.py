"""Choose what to label next, and find labels that are likely to be wrong."""

from pslearn.active._asking import RANDOM_SHARE, suggest
from pslearn.active._auditing import ranked_suspects, suspects

__all__ = ["suggest", "suspects"]
