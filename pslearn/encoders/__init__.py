"""Pretrained models that turn words into vectors, for the tagger's ``encoder=``."""

from pslearn._storage import publish
from pslearn.encoders._pretrained import Pretrained
from pslearn.encoders._transformer import Transformer
from pslearn.encoders._word_vectors import WordVectors

__all__ = ["Transformer", "WordVectors"]

publish(__name__, __all__)
