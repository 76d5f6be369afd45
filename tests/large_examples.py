"""Small stand-ins for large data."""

from unittest.mock import patch

from pslearn.datasets import generate_text
from pslearn.estimators import _corpus


def text(n_tokens=3000, keep=0.6, seed=0):
    return [list(part) for part in zip(*generate_text(n_tokens, keep, seed), strict=True)]


def in_small_shards(tagger, X, y, folder, items=250):
    with patch.multiple(_corpus, _BATCH_ITEMS=items, _SHARD_BYTES=1):
        return tagger.encode(zip(X, y, strict=True), folder)


def problem_of(tagger, X, y=None, sample_weight=None):
    return tagger._prepare(tagger._settings(), None, X, y, sample_weight, None).problem
