"""StructuredModel takes features as they are, and so refuses badly scaled ones."""

import numpy as np
import pytest
from scipy import sparse

from pslearn import StructuredModel
from pslearn.structures import Chain

Y = np.arange(60) // 5 % 2
X = Y[:, None] + np.random.default_rng(0).normal(0, 0.3, (60, 3))
OUTLIER = np.where(np.arange(180).reshape(60, 3) == 7, 2000, X)


def fit(features, form=np.asarray, **params):
    examples = [form(own) for own in np.split(features, 6)]
    model = StructuredModel(Chain(2, 3), "likelihood", **params)
    return model.fit(examples, Y.reshape(6, 10)).score(examples, Y.reshape(6, 10))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("features", [X * [1, 500, 1], X * [1e-3, 1, 1], X / 1000, OUTLIER])
def test_they_are_refused_with_the_remedy(features, form):
    with pytest.raises(ValueError, match="Standardise"):
        fit(features, form)


def test_moderate_sizes_are_fine_and_so_are_any_under_a_given_penalty():
    assert fit(X * [10, 0.5, 0]) > 0.9
    assert fit(X * [1, 500, 1], alpha=0.1) > 0.8
