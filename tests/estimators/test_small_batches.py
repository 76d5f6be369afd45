"""partial_fit of small batches on a large model, and the fitted arrays."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from large_examples import text

from pslearn import GraphLabeler, MultiLabelClassifier, SequenceTagger, StructuredModel
from pslearn.structures import Chain

X, y = text(20_000)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.002}, {"hash_size": 2**16}])
def test_changing_few_rows_gives_the_model_that_copying_all_gives(options):
    lazy = SequenceTagger(random_state=0, **options).partial_fit(X[100:], y[100:])
    eager = copy.copy(lazy).set_params(l1_ratio=1e-12)  # an L1 term visits every row
    first, before = copy.copy(lazy), lazy.coef_
    for i in range(0, 60, 2):
        lazy.partial_fit(X[i : i + 2], y[i : i + 2])
        eager.partial_fit(X[i : i + 2], y[i : i + 2])
    assert pickle.loads(pickle.dumps(lazy)).predict(X[:50]) == lazy.predict(X[:50])
    moved = np.abs(lazy.coef_[:, : before.shape[1]] - before).max()
    assert moved > 0.02 and np.abs(lazy.coef_ - eager.coef_).max() < moved / 100
    assert np.array_equal(first.coef_, before)


def test_one_sentence_takes_far_less_memory_than_the_model():
    tagger = SequenceTagger(hash_size=2**19).partial_fit(X[:200], y[:200])
    tracemalloc.start()
    try:
        for i in range(5):
            tagger.partial_fit(X[i : i + 1], y[i : i + 1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < tagger._model.weights.nbytes / 8


def test_no_fitted_array_takes_an_edit_that_predictions_would_ignore():
    x, labels, edges = np.eye(2), [0, 1], [(0, 1)]
    fitted = [
        SequenceTagger().fit([x], [labels]),
        MultiLabelClassifier().fit(x, np.eye(2)),
        GraphLabeler().fit([(x, edges)], [labels]),
        StructuredModel(Chain(2, 2)).fit([x], [labels]),
    ]
    names = "coef_", "intercept_", "transitions_", "boundaries_", "pairwise_"
    for estimator in fitted:
        for name in (name for name in names if hasattr(estimator, name)):
            with pytest.raises(ValueError, match="read-only"):
                getattr(estimator, name)[0] = 1
