"""Readers and writers of annotation files, which keep what is partial or weak in them."""

from pslearn._common import as_cell
from pslearn._text import tokenize
from pslearn.io._diagnostics import FormatError, FormatWarning, show
from pslearn.io._formats.arff import read_arff, read_source
from pslearn.io._formats.json import values as json_values
from pslearn.io._mask import read_mask
from pslearn.io._reading import iter_sequences, read_conll, read_sequences
from pslearn.io._record import ReadOptions, Record
from pslearn.io._registry import FORMATS, choose_format, files_read, table_rows
from pslearn.io._retagging import convert_scheme, spans_to_tags, tags_to_spans
from pslearn.io._source import Source
from pslearn.io._standoff import OVERLAP, layers
from pslearn.io._text import text_of, word_of
from pslearn.io._tiff import read_tiff
from pslearn.io._writer import Writer, is_crowd
from pslearn.io._writing import are_span_tags, write_sequences, writing

__all__ = [
    "FormatError",
    "FormatWarning",
    "convert_scheme",
    "iter_sequences",
    "read_arff",
    "read_conll",
    "read_mask",
    "read_sequences",
    "read_tiff",
    "spans_to_tags",
    "tags_to_spans",
    "tokenize",
    "write_sequences",
]
