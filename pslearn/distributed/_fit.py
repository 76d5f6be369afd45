"""Fit a tagger with its passes on a cluster."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from pslearn._common import require
from pslearn.distributed._on_cluster import spread

if TYPE_CHECKING:
    from pslearn.estimators import SequenceTagger


def fit(
    tagger: "SequenceTagger",
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    client: Any,
    lengths: Any = None,
    validation: tuple[Any, Any] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> "SequenceTagger":
    """``tagger.fit``, with every pass over the data shared among the workers of a Dask cluster.

    The examples go to the workers once and stay there. Batch solvers see the same objective as
    on one machine. Stochastic descent mixes the workers' weights after each epoch. Losing a worker
    costs time, and does not change the model.

    Parameters
    ----------
    tagger : SequenceTagger
        Its ``n_jobs`` is the number of threads on each worker.
    X, y, sample_weight, lengths, validation, checkpoint
        As in :meth:`SequenceTagger.fit`. Workers map the shards of a :class:`Corpus` if they see
        its folder under the same path, and are sent them otherwise.
    client : distributed.Client
        Its workers need pslearn installed.

    Returns
    -------
    SequenceTagger
        ``tagger``, fitted.

    Examples
    --------
    >>> from distributed import Client  # doctest: +SKIP
    >>> from pslearn import Corpus, SequenceTagger
    >>> with Client(scheduler_address) as client:  # doctest: +SKIP
    ...     tagger = fit(SequenceTagger(), Corpus("corpus"), client=client)
    """
    # Workers import this package too, and have no use for scikit-learn.
    from pslearn.estimators import FitInput, SequenceTagger

    if not isinstance(tagger, SequenceTagger):
        raise ValueError(f"tagger must be a SequenceTagger, got {tagger!r:.80}.")
    if not all(hasattr(client, name) for name in ("submit", "scatter", "nthreads")):
        require("distributed", "dask")
        raise ValueError(f"client must be a distributed.Client, got {client!r:.80}.")
    given = FitInput(X, y, sample_weight, lengths=lengths)
    return tagger._fit(given, validation, checkpoint, partial(spread, client=client))
