"""Inference on arrays of scores. Needs NumPy alone."""

from pslearn.inference._grid import grid_argmax

__all__ = ["grid_argmax"]
