"""Packed examples: what the kernels read."""

from pslearn._data.alignment import aligned_zeros, nonnegative_indices, padded, read_only
from pslearn._data.copies import example_hashes
from pslearn._data.grid_geometry import Grids
from pslearn._data.label_table import LabelTable
from pslearn._data.lattice import (
    checked_spacing,
    edge_ends,
    edge_lengths,
    edge_shapes,
    edge_steps,
    pixel_pairs,
    show_shape,
)
from pslearn._data.packed import Examples, Packed, Subset, with_unit_mean
from pslearn._data.probabilities import Probabilities
from pslearn._data.rows import Rows, offsets_of, ranges_of, sums_of
from pslearn._data.shards import FileShard, MemoryShard, Shard, concatenate, n_bytes, write_shard
from pslearn._data.spool import Spool
from pslearn._data.tables import MISSING, Tables
