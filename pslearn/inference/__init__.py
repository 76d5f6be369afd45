"""Inference and losses on arrays of scores. Needs NumPy alone."""

from pslearn.inference._array_losses import chain_loss, evaluate_grids, grid_loss, pixel_place
from pslearn.inference._chain_arrays import (
    Automata,
    Chains,
    chain_marginals,
    chain_nbest,
    language_of,
    viterbi,
)
from pslearn.inference._grid_arrays import grid_argmax, grid_marginals
from pslearn.inference._objective import Codes, Objective, Place
from pslearn.inference._row_arrays import evaluate_rows
from pslearn.inference._volume_arrays import volume_argmax, volume_loss, volume_marginals

__all__ = [
    "chain_loss",
    "chain_marginals",
    "chain_nbest",
    "grid_argmax",
    "grid_loss",
    "grid_marginals",
    "viterbi",
    "volume_argmax",
    "volume_loss",
    "volume_marginals",
]
