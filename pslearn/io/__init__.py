"""Readers of annotation files, which keep what is partial or weak in them."""

from pslearn.io._arff import read_arff
from pslearn.io._convert import convert_scheme, spans_to_tags, tags_to_spans
from pslearn.io._mask import read_mask
from pslearn.io._sequences import iter_sequences, read_conll, read_sequences
from pslearn.io._source import FormatError, FormatWarning
from pslearn.io._text import tokenize

__all__ = [
    "FormatError",
    "FormatWarning",
    "convert_scheme",
    "iter_sequences",
    "read_arff",
    "read_conll",
    "read_mask",
    "read_sequences",
    "spans_to_tags",
    "tags_to_spans",
    "tokenize",
]
