import numpy as np
import pytest
from scipy import sparse
from slow_structures import BUILT_IN, Ring, built_in

from pslearn.structures import Chain, Graph, Structure, Tree
from pslearn.testing import check_structure

X = [np.random.default_rng(0).normal(size=(4, 2))]


@pytest.mark.parametrize(
    ("name", "n_states"), [(name, 3) for name in BUILT_IN] + [("Grid", 2), ("Grid diagonal", 2)]
)
def test_built_in_structures_meet_the_contract(name, n_states):
    structure, inputs = built_in(name, np.random.default_rng(0), n_states)
    assert isinstance(structure, Structure)
    check_structure(structure, inputs)


def test_sparse_features_empty_examples_and_two_vectors_of_states_meet_the_contract():
    x = sparse.csr_matrix(X[0][:2])
    check_structure(Chain(9, 2), [x, np.empty((0, 2))])
    check_structure(Tree(9, 2), [(x, [(1, 0)]), ([], [])])
    np.testing.assert_allclose(*(Chain(2, 2).scores(m, np.arange(14.0)) for m in (x, x.toarray())))


@pytest.mark.parametrize("ragged", [False, True])
def test_a_structure_in_numpy_meets_the_contract(ragged):
    check_structure(Ring(ragged=ragged), X)


def overflowing(self, x, unary, w):
    with np.errstate(all="ignore"):
        return np.log(np.exp(self.every(unary, w)[2]).sum()), *Ring.marginals(self, x, unary, w)[1:]


def scribbling(self, x, unary, w):
    unary -= 1
    return Ring.argmax(self, x, unary, w)


def with_marginal(position, change):
    def marginals(*arguments):
        result = list(Ring.marginals(*arguments))
        result[position] = change(result[position])
        return tuple(result)

    return {"marginals": marginals}


FAULTS = {
    "but .* scores": {"argmax": lambda s, x, unary, w: unary.argmax(axis=1)},
    "added costs": {"argmax": lambda s, x, unary, w: Ring.argmax(s, x, s.scores(x, w), w)},
    "ruled out": {"argmax": lambda s, x, u, w: Ring.argmax(s, x, np.where(u > -np.inf, u, 0), w)},
    "below the average": {
        "exact": False,
        "argmax": lambda s, x, u, w: Ring.argmax(s, x, np.where(u > -np.inf, -u, u), -w),
    },
    "4 integers": {"argmax": lambda *a: Ring.argmax(*a).astype(float)},
    "changed an argument": {"argmax": scribbling},
    "0 or -inf at w = 0": {"scores": lambda *a: Ring.scores(*a) + 1},
    "unary_gradient.* is off": {"unary_gradient": lambda *a: 2 * Ring.unary_gradient(*a)},
    "pairwise_gradient has shape": {"pairwise_gradient": lambda *a: np.zeros(1)},
    "log_z": {"marginals": overflowing},
    "table of marginals": with_marginal(1, lambda probabilities: probabilities[::-1]),
    "gradient of marginals": with_marginal(2, lambda gradient: 0 * gradient),
    "nonnegative": {"__init__": lambda s: (Ring.__init__(s), setattr(s, "nonnegative", [9]))[0]},
    "exact must be": {"exact": "yes"},
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_kind_of_fault_is_caught_and_named(message):
    with pytest.raises(AssertionError, match=message):
        check_structure(type("Faulty", (Ring,), FAULTS[message])(), X)


def test_a_missing_method_is_named():
    with pytest.raises(AssertionError, match="lacks n_weights, exact, scores"):
        check_structure(object(), X)


@pytest.mark.parametrize(("inputs", "message"), [([], "empty"), ([np.ones((99, 2))], "too many")])
def test_inputs_that_cannot_be_enumerated_are_refused(inputs, message):
    with pytest.raises(ValueError, match=message):
        check_structure(Ring(), inputs)


def test_built_in_structures_refuse_what_does_not_fit():
    chain, w = Chain(2, 2), np.zeros(14)
    triangle = (np.ones((3, 2)), [(0, 1), (1, 2), (0, 2)])
    for message, call in {
        "n_states must be": lambda: Chain(0, 2),
        "directed must be": lambda: Tree(2, 2, directed="no"),
        "w has shape": lambda: chain.scores(X[0], w[1:]),
        "has 3 part features": lambda: chain.scores(np.ones((2, 3)), w),
        "table has shape": lambda: chain.argmax(X[0], np.zeros((5, 2)), w),
        "NaN": lambda: chain.argmax(X[0], np.full((4, 2), np.nan), w),
        "states from 0 to 1": lambda: chain.pairwise_gradient(X[0], [0, 1, 2, 0]),
        "labels has shape": lambda: chain.pairwise_gradient(X[0], [0]),
        "has a loop": lambda: Tree(2, 2).scores(triangle, np.zeros(10)),
        "no exact marginals": lambda: Graph(2, 2).marginals(triangle, np.zeros((3, 2)), w[:10]),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
