"""Inference and losses on arrays of scores. Needs NumPy alone."""

from pslearn.inference._chain import chain_marginals, chain_nbest, viterbi
from pslearn.inference._grid import grid_argmax, grid_marginals
from pslearn.inference._losses import chain_loss, grid_loss

__all__ = [
    "chain_loss",
    "chain_marginals",
    "chain_nbest",
    "grid_argmax",
    "grid_loss",
    "grid_marginals",
    "viterbi",
]
