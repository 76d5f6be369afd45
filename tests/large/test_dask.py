import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from large_examples import in_small_shards, local_client, problem_of, text, with_own_rows

import pslearn.distributed
from pslearn import SequenceTagger
from pslearn._data.shards import FileShard, MemoryShard
from pslearn._losses import Hinge, Ramp
from pslearn.distributed._on_cluster import spread

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = text(5000)
SMALL = {"hash_size": 500, "alpha": 0.01}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with local_client(3, tmp_path_factory.mktemp("dask")) as client:
        yield client


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return in_small_shards(SequenceTagger(**SMALL), X, y, tmp_path_factory.mktemp("corpus"), 400)


@pytest.mark.parametrize("source", ["memory", "corpus", "two shards"])
def test_the_risk_equals_the_local_one(client, corpus, source, tmp_path):
    if source == "two shards":
        corpus = in_small_shards(SequenceTagger(**SMALL), X, y, tmp_path, 3000)
    data = (X, y) if source == "memory" else (corpus, None)
    local = problem_of(SequenceTagger(**SMALL), *data, np.arange(len(X)) % 3)
    problems = [p.split(np.arange(0, 90, 7))[0] for p in (spread(local, client), local)]
    w = np.random.default_rng(0).normal(size=local.predictor.shape)
    w[:, local.structure.n_states :] = 0
    risks = [problem.risk(Ramp().formula(local.tables)) for problem in problems]
    for pair in (risks, [risk.majorize(-w.ravel()) for risk in risks]):
        (value, gradient), expected = (risk.value_and_grad(w.ravel()) for risk in pair)
        assert value == pytest.approx(expected[0], rel=1e-12)
        assert np.abs(gradient - expected[1]).max() < 1e-9


@pytest.mark.parametrize(("loss", "solver"), [("likelihood", "lbfgs"), ("additive", "bmrm")])
def test_batch_solvers_take_the_same_steps(client, corpus, loss, solver):
    tagger = SequenceTagger(loss, solver=solver, max_iter=4, **SMALL)
    expected = [record["objective"] for record in tagger.fit(corpus).history_]
    history = pslearn.distributed.fit(tagger, corpus, client=client).history_
    assert [record["objective"] for record in history] == pytest.approx(expected, rel=1e-6)


def test_mixed_descent_is_as_good_as_the_local_one(client):
    tagger, test = SequenceTagger(max_iter=8, **SMALL), text(5000, keep=1, seed=1)
    expected = tagger.fit(X, y).score(*test)
    assert pslearn.distributed.fit(tagger, X, y, client=client).score(*test) > expected - 0.01


def test_a_hidden_layer_is_not_joined_from_copies(client, corpus):
    tagger = SequenceTagger("likelihood", hidden=8, max_iter=4, random_state=0, **SMALL)
    expected = tagger.fit(corpus).predict(X)
    assert pslearn.distributed.fit(tagger, corpus, client=client).predict(X) == expected


def test_shards_stay_on_workers_and_travel_only_if_unreadable_there(client, corpus):
    problem = spread(problem_of(SequenceTagger(**SMALL), corpus), client)
    first = problem.backend.shards[0]
    # Only this process has that descriptor, as only one machine may have a folder.
    with open(first.path, "rb") as file:
        first.path = f"/dev/fd/{file.fileno()}"
        if not os.path.exists(first.path) or sys.platform != "linux":
            pytest.skip("needs /dev/fd")
        risk, w = (
            problem.risk(Hinge().formula(problem.tables)),
            np.zeros(problem.predictor.n_weights),
        )
        value = risk.value_and_grad(w)[0]
    placed = dict(problem.backend.cluster._resident)
    assert risk.value_and_grad(w)[0] == value
    assert problem.backend.cluster._resident == placed
    assert len({worker for worker, _ in placed.values()}) == 3
    assert [type(shard) for shard in client.gather(placed[0][1][:2])] == [MemoryShard, FileShard]


@pytest.mark.parametrize("source", ["memory", "corpus", "corpus that workers cannot see"])
def test_a_relabelled_problem_stays_on_the_cluster_with_its_unlabelled_examples(
    client, source, tmp_path
):
    gaps = [labels if i % 3 else [None] * len(labels) for i, labels in enumerate(y)]
    data = X, gaps
    if source != "memory":
        data = [in_small_shards(SequenceTagger(**SMALL), X, gaps, tmp_path, 400)]
    local = problem_of(SequenceTagger(**SMALL), *data)

    def relabel(data):
        return with_own_rows(local.tables)(replace(data, codes=np.maximum(data.codes, 1)))

    problems = [own.relabelled(relabel) for own in (spread(local, client), local)]
    assert problems[0].n_examples == len(X) and problems[0].backend.cluster.client is client
    w, risks = (
        np.zeros(local.predictor.n_weights),
        [p.risk(Hinge().formula(p.tables)) for p in problems],
    )
    expected = risks[1].value_and_grad(w)
    with ExitStack() as files:
        if "cannot see" in source:
            if sys.platform != "linux":
                pytest.skip("needs /dev/fd")
            for shard in local.backend.shards:
                shard.path = f"/dev/fd/{files.enter_context(open(shard.path, 'rb')).fileno()}"
        value, gradient = risks[0].value_and_grad(w)
    assert value == pytest.approx(expected[0]) and np.allclose(gradient, expected[1])


def test_an_adaptive_cluster_without_workers_starts_one(tmp_path):
    with local_client(0, tmp_path) as client:
        client.cluster.adapt(minimum=0, maximum=1, interval="50ms")
        tagger = SequenceTagger("likelihood", max_iter=2, **SMALL)
        assert pslearn.distributed.fit(tagger, X, y, client=client).score(X, y) > 0.8


def test_a_killed_worker_loses_nothing(client, monkeypatch):
    psutil = pytest.importorskip("psutil")
    settings = {"loss": "likelihood", "max_iter": 5, "tol": 0, **SMALL}
    expected = pslearn.distributed.fit(SequenceTagger(**settings), X, y, client=client)
    pids, submit = list(client.run(os.getpid).values()), client.submit
    records = []

    def submit_and_kill(*arguments, **options):
        future = submit(*arguments, **options)
        if len(records) == 3 and len(pids) == 2:  # in the middle of a pass
            psutil.Process(pids.pop()).kill()
        return future

    def kill(record):
        records.append(record)
        if len(records) == 1:  # between two passes
            psutil.Process(pids.pop()).kill()

    monkeypatch.setattr(client, "submit", submit_and_kill)
    tagger = pslearn.distributed.fit(SequenceTagger(callback=kill, **settings), X, y, client=client)
    assert len(pids) == 1
    assert np.array_equal(tagger.coef_, expected.coef_)


def test_dask_is_not_imported_without_a_client():
    script = (
        "import sys, pslearn, pslearn.distributed\n"
        "pslearn.SequenceTagger(n_jobs=2).fit([['a', 'b']], [['A', 'B']])\n"
        "sys.exit(bool({'dask', 'distributed'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_something_else_than_a_client_is_refused():
    pytest.importorskip("distributed")
    with pytest.raises(ValueError, match=r"distributed\.Client"):
        pslearn.distributed.fit(SequenceTagger(), X, y, client="127.0.0.1:8786")


def test_an_l1_penalty_keeps_its_zeros_when_the_workers_are_joined(client, corpus):
    settings = SMALL | {"loss": "likelihood", "solver": "sgd", "l1_ratio": 1, "max_iter": 6}
    local = SequenceTagger(**settings).fit(corpus)
    joined = pslearn.distributed.fit(SequenceTagger(**settings), corpus, client=client)
    assert 0 < np.count_nonzero(joined.coef_) < 2 * np.count_nonzero(local.coef_)
