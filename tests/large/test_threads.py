import threading

import numpy as np
import pytest
from large_examples import in_small_shards, problem_of, text

from pslearn import SequenceTagger
from pslearn._data import Subset
from pslearn._losses import Likelihood
from pslearn._training import workers
from pslearn.solvers import ElasticNet, SGDState
from pslearn.solvers._mixing import Moves, SparseMoves, fork, join_counters, join_rows
from pslearn.solvers._steps import _LinearStepper

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = text(20_000)
NO_SIGNS = np.empty(0, np.int64)


@pytest.fixture
def always_threads(monkeypatch):
    """Data of a test's size would not get threads."""
    monkeypatch.setattr(workers, "_WORK_PER_WEIGHT", 0)
    monkeypatch.setattr(workers, "_LEAST_WORK", 1)
    monkeypatch.setattr(workers, "_FEWEST_STEPS", 8)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(
    ("loss", "solver"), [("likelihood", "lbfgs"), ("hinge", "bmrm"), ("ramp", "bmrm")]
)
def test_batch_solvers_and_prediction_do_not_depend_on_threads(
    loss, solver, on_disk, tmp_path, always_threads
):
    data = X, y
    if on_disk:
        data = [in_small_shards(SequenceTagger(hash_size=2000), X, y, tmp_path, 12_000)]
    results = []
    for n_jobs in (1, 3):
        tagger = SequenceTagger(
            loss, solver=solver, alpha=0.01, max_iter=3, hash_size=2000, n_jobs=n_jobs
        ).fit(*data)
        marginals = np.concatenate(tagger.predict_marginals(X))
        results.append((tagger.coef_.tobytes(), tagger.predict(X), marginals.tobytes()))
    assert results[0] == results[1]


@pytest.mark.parametrize("on_disk", [False, True])
def test_threaded_descent_is_repeatable_and_as_good(on_disk, tmp_path, always_threads):
    data = X, y
    if on_disk:
        data = [in_small_shards(SequenceTagger(hash_size=2000), X, y, tmp_path, 5000)]
    one, three, again = (
        SequenceTagger("likelihood", alpha=0.01, tol=0, max_iter=8, hash_size=2000, n_jobs=n)
        .fit(*data)
        ._model.weights.astype(float)
        for n in (1, 3, 3)
    )
    assert np.array_equal(three, again)
    assert not np.array_equal(three, one)
    problem = problem_of(SequenceTagger(hash_size=2000), X, y)
    risk = problem.risk(Likelihood().formula(problem.tables))
    objectives = [risk.value_and_grad(w)[0] + 0.005 * w @ w for w in (one, three)]
    assert objectives[1] == pytest.approx(objectives[0], rel=0.02)


def test_threads_take_each_example_once(always_threads, monkeypatch):
    problem, steps, seen = problem_of(SequenceTagger(n_jobs=3), X, y), _LinearStepper.run, []

    def watched(stepper, data, chunks, negligible):
        seen.extend(i for chunk in chunks for i in chunk.tolist())
        return steps(stepper, data, chunks, negligible)

    monkeypatch.setattr(_LinearStepper, "run", watched)
    risk = problem.risk(Likelihood().formula(problem.tables))
    state = risk.sgd_state(None)
    data, examples = next(problem.batches())
    runs = [Subset(data, part) for part in np.split(examples, [1, 1, 400])]
    assert (
        workers.descend(risk.loss, state, ElasticNet(0.01), runs, lambda: False).n_seen
        == state.n_steps
    )
    assert sorted(seen) == examples.tolist()


def test_transitions_do_not_drift_over_a_long_pass(monkeypatch):
    # Skipped residuals still reach the transitions. A pass that counts as long skips fewer.
    problem = problem_of(SequenceTagger(hash_size=2000), X, y)
    risk = problem.risk(Likelihood().formula(problem.tables))

    def transitions(negligible, long_pass):
        monkeypatch.setattr(workers, "_NEGLIGIBLE", negligible)
        monkeypatch.setattr(workers, "_LONG_PASS", long_pass)
        state, rng = risk.sgd_state(None), np.random.default_rng(0)
        for _ in range(5):
            risk.epoch(state, ElasticNet(1e-6), rng, lambda: False)
        return problem.predictor.split(state.weights)[0]

    exact = transitions(0, 1)
    short, long = (np.abs(transitions(0.01, size) - exact).max() for size in (10**6, 1))
    assert long < short / 5


def test_a_failure_in_one_thread_stops_the_others(always_threads, monkeypatch):
    problem, turn = problem_of(SequenceTagger(n_jobs=2), X, y), iter(range(2))
    both, stopped = threading.Barrier(2), []

    def steps(risk, state, penalty, runs, expired, n_in_pass):
        first = next(turn) == 0
        both.wait(30)
        if first:
            raise KeyboardInterrupt
        stopped.append(any(expired() or threading.Event().wait(0.01) for _ in range(3000)))
        return workers.Progress()

    monkeypatch.setattr(workers, "_work_through", steps)
    risk = problem.risk(Likelihood().formula(problem.tables))
    with pytest.raises(KeyboardInterrupt):
        risk.epoch(risk.sgd_state(None), ElasticNet(0.01), np.random.default_rng(0), lambda: False)
    assert stopped == [True]


def mixed(changes, gains, nonnegative=NO_SIGNS):
    """Weights of 1 after forks that each changed and exposed the rows so."""
    origin = SGDState.at(np.ones((len(changes[0]), 8), np.float32), 1.0, 1.0)
    moves = []
    for change, gain in zip(changes, gains, strict=True):
        forked = fork(origin)
        forked.weights += np.array(change, np.float32)[:, None]
        forked.accumulators[:, 0] += gain
        forked.n_steps += 1
        moves.append(Moves.of(forked, origin, 1e-12))
    join_rows(origin, moves, nonnegative)
    join_counters(origin, moves)
    assert origin.n_steps == len(changes)
    return origin.weights[:, 0].tolist()


def test_mixing_keeps_lone_updates_adds_small_ones_and_averages_finished_ones():
    changes = [[3, 0.01, 3, 0], [0, 0.01, 6, 0], [0, 0.01, 9, 0]]
    gains = [[50, 1e-4, 1e4, 0], [0, 1e-4, 1e4, 0], [0, 1e-4, 1e4, 0]]
    assert mixed(changes, gains) == pytest.approx([4, 1.03, 7, 1], abs=1e-4)


def test_mixing_keeps_sign_constraints():
    assert mixed([[-0.9, -0.9]] * 2, [[1e-4, 1e-4]] * 2, np.array([0])) == pytest.approx(
        [0.1, -0.8], abs=1e-3
    )


@pytest.mark.parametrize("averaged", [False, True])
def test_joining_only_the_changed_rows_gives_what_joining_all_does(averaged):
    problem, penalty = problem_of(SequenceTagger(), X, y), ElasticNet(2e-4)
    risk, (data, examples) = (
        problem.risk(Likelihood().formula(problem.tables)),
        next(problem.batches()),
    )
    origin = risk.sgd_state(None)
    risk.epoch(origin, penalty, np.random.default_rng(0), lambda: False)
    origin.update_sum = np.zeros_like(origin.weights) if averaged else None
    forks = [fork(origin) for _ in range(3)]
    for k, forked in enumerate(forks):
        workers.descend(
            risk.loss, forked, penalty, [Subset(data, examples[k::12].copy())], lambda: False
        )
    sparse = [
        SparseMoves.of(own, origin, penalty.alpha, problem.structure.n_states) for own in forks
    ]
    assert len(sparse[0].changed) < len(origin.weights) / 4
    found = []
    for moves in (
        [Moves.of(own, origin, penalty.alpha) for own in forks],
        [(sparse[0] + (sparse[1] + sparse[2])).dense(origin, penalty.alpha)],
    ):
        state = fork(origin)
        join_rows(state, moves, NO_SIGNS)
        join_counters(state, moves)
        found.append([state.weights.ravel(), state.average(), state.accumulators, state.n_steps])
    assert np.abs(found[0][0] - origin.weights.ravel()).max() > 0.1
    for expected, result in zip(*found, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-3)
