"""A warning names the user's line, whichever estimator and depth it comes from."""

from io import StringIO

import numpy as np
import pytest

from pslearn import GridSegmenter, SequenceTagger, WeakLabelClassifier
from pslearn.io import FormatWarning, iter_sequences, read_conll, read_sequences

X, Y = np.eye(4), ["a", "b", "a", "b"]


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (SequenceTagger, ([X], [Y])),
        (WeakLabelClassifier, (X, Y)),
        (GridSegmenter, ([X.reshape(2, 2, 4)], [np.reshape(Y, (2, 2))])),
    ],
)
@pytest.mark.parametrize(
    "parameters", [{"max_iter": 1, "solver": "sgd"}, {"class_weight": {"a": 1, "stranger": 2}}]
)
def test_warnings_point_at_the_call(estimator, data, parameters):
    with pytest.warns(UserWarning) as caught:
        estimator(loss="additive", **parameters).fit(*data)
    assert {warning.filename for warning in caught} == {__file__}


@pytest.mark.parametrize("reader", [read_sequences, read_conll, iter_sequences])
def test_a_readers_warnings_point_at_the_call(reader):
    with pytest.warns(FormatWarning, match="no sequence") as caught:
        list(reader(StringIO("")))
    assert {warning.filename for warning in caught} == {__file__}
