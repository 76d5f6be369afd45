"""A structure in plain NumPy that enumerates, and small inputs for the built-in ones."""

import numpy as np

from pslearn import structures


class Ring:
    """Parts in a circle. With ``ragged``, every other part lacks the last state."""

    exact = True

    def __init__(self, n_states=3, n_features=2, ragged=False):
        self.k, self.ragged = n_states, ragged
        self.n_weights = n_features * n_states + 1
        self.nonnegative = np.array([self.n_weights - 1])

    def scores(self, x, w):
        unary = x @ w[:-1].reshape(-1, self.k)
        if self.ragged:
            unary[::2, -1] = -np.inf
        return unary

    def unary_gradient(self, x, residual):
        return np.append(x.T @ residual, 0)

    def pairwise_gradient(self, x, labels):
        return np.append(np.zeros(self.n_weights - 1), np.sum(labels == np.roll(labels, 1)))

    def every(self, unary, w):
        labellings = np.indices((self.k,) * len(unary)).reshape(len(unary), -1).T
        alike = np.sum(labellings == np.roll(labellings, 1, axis=1), axis=1)
        return labellings, alike, unary[np.arange(len(unary)), labellings].sum(1) + w[-1] * alike

    def argmax(self, x, unary, w):
        labellings, _, totals = self.every(unary, w)
        return labellings[totals.argmax()]

    def marginals(self, x, unary, w):
        labellings, alike, totals = self.every(unary, w)
        top = totals.max()
        probabilities = np.exp(totals - top) / np.exp(totals - top).sum()
        gradient = np.append(np.zeros(self.n_weights - 1), probabilities @ alike)
        log_z = top - np.log(probabilities.max())
        return log_z, np.tensordot(probabilities, np.eye(self.k)[labellings], 1), gradient


def built_in(name, rng, n_states=3):
    """A built-in structure and a few inputs that are small enough to enumerate."""

    def nodes(*shape):
        return rng.normal(size=(*shape, 2))

    def graphs(*edge_lists):
        return [(nodes(n), edges, rng.normal(size=(len(edges), 1))) for n, edges in edge_lists]

    forests = graphs((4, [(1, 0), (1, 2), (3, 1)]), (4, [(0, 3), (2, 1)]), (1, []))
    loops = graphs((4, [(0, 1), (1, 2), (2, 0), (3, 2), (3, 0)]), (3, [(0, 1), (2, 1), (0, 2)]))
    kind, _, variant = name.partition(" ")
    if kind in ("Independent", "Chain"):
        return getattr(structures, kind)(n_states, 2), [nodes(4), nodes(1), nodes(3)]
    if kind == "Grid":
        images = [nodes(2, 2), nodes(1, 3), nodes(3, 1)]
        if variant == "edges":
            images = [(nodes(2, 2), rng.random((1, 2, 1)), rng.random((2, 1, 1)))] * 3
        options = {
            "edges": {"n_edge_features": 1},
            "diagonal": {"neighbours": 8},
            "directional": {"pairwise": "directional"},
        }
        return structures.Grid(n_states, 2, **options.get(variant, {})), images
    structure = getattr(structures, kind)(n_states, 2, 1, directed=variant != "undirected")
    return structure, forests if kind == "Tree" else [*loops, forests[0]]


BUILT_IN = ["Independent", "Chain", "Tree", "Tree undirected", "Graph", "Graph undirected"]
BUILT_IN += ["Grid", "Grid edges", "Grid diagonal", "Grid directional"]
