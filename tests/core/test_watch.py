"""Long searches hear signals and time limits. A condition stands in for the clock."""

import signal
import sys
from concurrent.futures import CancelledError
from threading import Event

import numpy as np
import pytest
from slow_grid import forbid_some, random_grid

from pslearn._common import thread_map
from pslearn._core import passes
from pslearn._core.graph import GraphOracle, Graphs
from pslearn._core.grid import Potts, PottsOracle
from pslearn._core.watch import hurry_when
from pslearn._data import padded, pixel_pairs

SIDE = 500  # enough work for every kernel to ask at least once


def potts(n_labels):
    rng = np.random.default_rng(0)
    unary, couplings = random_grid(rng, SIDE, SIDE, n_labels, False, np.float32)
    forbid_some(rng, unary, 0.1)
    return unary, couplings


def graph(edges, n_labels=8):
    """An oracle's calls take example 0, these scores and these pairwise weights."""
    graphs = Graphs([0, SIDE**2], [0, len(edges)], edges, [[1]], np.zeros(len(edges), int))
    unary = padded(potts(n_labels)[0].reshape(-1, n_labels), np.float32, -np.inf)
    return GraphOracle(graphs, n_labels, np.float32), unary, padded(np.eye(n_labels), np.float32)


def decode_grid():
    unary, couplings = potts(2)
    features = np.concatenate(couplings, axis=None)[:, None]
    oracle = PottsOracle(2, np.array([[SIDE, SIDE]]), features, False, np.float32)
    batch, scores = passes.Batch(np.array([0, SIDE**2])), unary.reshape(-1, 2)
    tables = padded(scores, np.float32, -np.inf), padded(np.eye(1), np.float32)
    return passes.decode(oracle, batch, np.zeros(1, np.int64), *tables)


def on_potts(n_labels, method, *arguments):
    unary, couplings = potts(n_labels)
    return getattr(Potts(unary, *couplings), method)(*arguments)


def on_graph(edges, method):
    oracle, unary, pairwise = graph(edges, 16)
    return getattr(oracle, method)(0, unary, pairwise)


LOOPY, CHAIN = pixel_pairs((SIDE, SIDE), False), pixel_pairs((1, SIDE**2), False)
SEARCHES = {
    "cut": lambda: on_potts(2, "argmax"),
    "expansion": lambda: on_potts(4, "argmax"),
    "bound": lambda: on_potts(4, "bound", 9),
    "beliefs": lambda: on_potts(4, "marginals"),
    "pass": decode_grid,
    "trws": lambda: on_graph(LOOPY, "solve"),
    "loopy beliefs": lambda: on_graph(LOOPY, "posterior"),
    "tree": lambda: on_graph(CHAIN, "solve"),
    "tree beliefs": lambda: on_graph(CHAIN, "posterior"),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_ctrl_c_comes_out_of_the_middle_of_a_search(name):
    asked = []

    def press():
        asked.append(True)
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with hurry_when(press), pytest.raises(KeyboardInterrupt):
            SEARCHES[name]()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(asked) == 1


@pytest.mark.parametrize("n_labels", [2, 4])
def test_a_hurried_cut_gives_allowed_labels(n_labels):
    unary, couplings = potts(n_labels)
    model = Potts(unary, *couplings)
    with hurry_when(lambda: True):
        hurried = model.score(model.argmax())
        np.testing.assert_allclose(model.marginals().sum(axis=2), 1, rtol=1e-5)
    assert -np.inf < hurried < model.score(model.argmax())


def test_hurried_messages_give_allowed_labels_and_a_tree_stays_exact():
    oracle, unary, pairwise = graph(LOOPY)
    with hurry_when(lambda: True):
        labels, bound = oracle.solve(0, unary, pairwise)
        on_tree = SEARCHES["tree"]()[0]
    assert np.isfinite(unary[np.arange(len(labels)), labels]).all()
    assert bound == np.inf
    np.testing.assert_array_equal(on_tree, SEARCHES["tree"]()[0])


def test_workers_share_the_time_limit_and_stop_when_they_are_abandoned():
    asked, started, outcome = [], Event(), []
    with hurry_when(lambda: asked.append(True)), thread_map(2) as each:
        each(lambda name: SEARCHES[name](), ["cut"])
    assert asked

    def work(fails):
        if fails:
            started.wait()
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(1000):
                SEARCHES["cut"]()
        finally:
            outcome.append(sys.exc_info()[0])

    with pytest.raises(KeyboardInterrupt), thread_map(2) as each:
        each(work, [True, False])
    assert outcome == [CancelledError]
