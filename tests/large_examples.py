"""Small stand-ins for large data."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from pslearn.datasets import generate_text
from pslearn.estimators import FitInput, _corpus


def text(n_tokens=3000, keep=0.6, seed=0):
    return [list(part) for part in zip(*generate_text(n_tokens, keep, seed), strict=True)]


def in_small_shards(tagger, X, y, folder, items=250):
    with patch.multiple(_corpus, _BATCH_ITEMS=items, _SHARD_BYTES=1):
        return tagger.encode(zip(X, y, strict=True), folder)


def problem_of(tagger, X, y=None, sample_weight=None):
    return tagger._prepare(FitInput(X, y, sample_weight), tagger._settings(), None).problem


def with_own_rows(tables, dtype=np.float64):
    """A relabelling that says the same, with a row of the batch's own for each labelled part."""

    def relabel(data):
        labelled = data.codes != 0
        own = tables.take(np.append(0, data.codes[labelled]))
        own = replace(own, **{name: rows.astype(dtype) for name, rows in own.by_code().items()})
        return replace(data, codes=(np.cumsum(labelled) * labelled).astype(np.int32), tables=own)

    return relabel


@contextmanager
def local_client(n_workers, folder):
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            local_directory=str(folder),
            silence_logs=50,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client
