"""Words, dicts, templates, embeddings and matrices, turned into rows."""

from pslearn._features.documents import CUTS, Document, are_letters, first_of, reading_order
from pslearn._features.encoded_words import EncodedWords, for_one_pass
from pslearn._features.graph_encoder import GraphEncoder, examples_of, n_rows, stack
from pslearn._features.joining import join, shown
from pslearn._features.matrix_encoder import MatrixEncoder, is_sparse
from pslearn._features.pixel_encoder import PixelEncoder
from pslearn._features.pixel_input import UNITS, Image, Tile, Window, count_axes, list_images
from pslearn._features.scaling import Scaling
from pslearn._features.sequence_encoder import Encoder
from pslearn._features.table_columns import is_frame
from pslearn._features.tally import Tally
from pslearn._text import read_templates

FeatureEncoder = Encoder | GraphEncoder | MatrixEncoder | PixelEncoder
