"""Pretrained models that turn words and images into vectors, for ``encoder=``."""

from pslearn._storage import publish
from pslearn.encoders._image_encoder import ImageEncoder
from pslearn.encoders._pretrained import Pretrained
from pslearn.encoders._transformer import Transformer
from pslearn.encoders._windows import MARGIN_SHARE, Window
from pslearn.encoders._word_vectors import WordVectors

__all__ = ["ImageEncoder", "Transformer", "WordVectors"]

publish(__name__, __all__)
