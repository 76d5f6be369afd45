"""A subclass of a built-in structure stays compiled unless it changes the protocol."""

import numpy as np
import pytest

from pslearn import StructuredModel
from pslearn.structures import Chain
from pslearn.structures._builtin import BuiltIn

X = [np.array([[1.0], [0], [0]]), np.array([[-1.0], [0], [0]])]
y = [[1, None, 1], [0, 0, None]]


def test_a_subclass_that_changes_nothing_is_never_called_per_example(monkeypatch):
    class Named(Chain):
        def describe(self):
            return "a chain"

    expected = StructuredModel(Chain(2, 1)).fit(X, y).coef_
    monkeypatch.setattr(BuiltIn, "scores", lambda *arguments: pytest.fail("not compiled"))
    np.testing.assert_array_equal(StructuredModel(Named(2, 1)).fit(X, y).coef_, expected)


def test_a_changed_method_is_used():
    class Mirrored(Chain):
        def scores(self, x, w):
            return super().scores(-x, w)

        def unary_gradient(self, x, residual):
            return super().unary_gradient(-x, residual)

    plain, mirrored = (StructuredModel(kind(2, 1)).fit(X, y) for kind in (Chain, Mirrored))
    assert mirrored.predict(X) == plain.predict(X)
    assert mirrored.coef_[-1] * plain.coef_[-1] < 0
