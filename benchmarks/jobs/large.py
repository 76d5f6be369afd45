"""Threads, corpora on disk, and Dask."""

import os
import tempfile
import time
import warnings
from contextlib import contextmanager
from itertools import islice, pairwise
from statistics import mean

from benchmarks import crfsuite, data
from benchmarks.harness import (
    Row,
    Table,
    best_time,
    job,
    measure,
)

HASH_SIZE = 2**20
KEEP = 0.3
LINK = 1.25e9  # bytes per second on 10 Gbit/s


def on_threads(n_jobs, quick, seed=0):
    from pslearn import SequenceTagger
    from pslearn.metrics import span_f1

    X, y = (part[: 100 if quick else None] * 10 for part in data.conll2000("train"))
    X_test, y_test = data.conll2000("test")
    settings = {"templates": crfsuite.TEMPLATES, "n_jobs": n_jobs, "random_state": seed}
    with measure() as used:
        tagger = SequenceTagger(**settings).fit(X, y)
    result = {"fit": used["seconds"], "f1": 100 * span_f1(y_test, tagger.predict(X_test))}
    return {**result, "predict": best_time(lambda: tagger.predict(X), 2)}


def batch_on_threads(n_jobs, quick):
    from pslearn import SequenceTagger

    warnings.simplefilter("ignore")
    X, y = (part[: 100 if quick else None] * 10 for part in data.conll2000("train"))
    settings = {"templates": crfsuite.TEMPLATES, "n_jobs": n_jobs, "alpha": 1e-4, "max_iter": 8}
    history = SequenceTagger("hinge", solver="bmrm", **settings).fit(X, y).history_[:8]
    seconds = mean(b["time"] - a["time"] for a, b in pairwise(history))
    return {"seconds": seconds, "objective": history[-1]["objective"]}


@job("Large data", "Two threads", timing=True, data=["conll2000"])
def threads(bench):
    """Ten copies of CoNLL-2000 (2.1 million tokens) as (word, POS) tuples, with the chunking
    templates. `fit` has default settings and includes feature extraction. `predict` tags the
    training set, the better of two calls. BMRM trains the hinge, and is timed by the mean of
    seven iterations. Each time is the mean of three runs, one and two threads taking turns.

    Reading the labels and the trial fits take one thread. So does BMRM's ascent, which improves the
    examples' planes one after another, and is what lets it do with few iterations. The other
    threads search for new planes meanwhile."""
    one, two = [], []
    for seed in range(1 if bench.quick else 3):
        for n, runs in ((1, one), (2, two)):
            call = {"n_jobs": n, "quick": bench.quick}
            runs.append(
                bench.run(on_threads, seed=seed, **call) | bench.run(batch_on_threads, **call)
            )

    def timed(name, key, note=""):
        alone, shared = ([run[key] for run in runs] for runs in (one, two))
        return Row(name, shared, {"one thread": alone}, "s", note=note)

    yield timed("`fit`", "fit")
    scores = [[run["f1"] for run in runs] for runs in (one, two)]
    yield Row("F1", scores[1], {"one thread": scores[0]})
    yield timed("`predict`", "predict")
    same = all(a["objective"] == b["objective"] for a, b in zip(one, two, strict=True))
    yield timed("BMRM iteration", "seconds", "same objective" if same else "objectives differ")


def from_a_stream(n_tokens, whole_fit=False):
    from pslearn import SequenceTagger
    from pslearn.datasets import generate_text
    from pslearn.metrics import span_f1

    warnings.simplefilter("ignore")
    generating = 0.0

    def stream():
        nonlocal generating
        sentences = generate_text(n_tokens, KEEP)
        while True:
            start = time.perf_counter()
            batch = list(islice(sentences, 1000))
            generating += time.perf_counter() - start
            if not batch:
                return
            yield from batch

    X_test, y_test = zip(*generate_text(50_000, random_state=1), strict=True)
    with tempfile.TemporaryDirectory() as folder:
        with measure() as encoding:
            corpus = SequenceTagger(hash_size=HASH_SIZE).encode(stream(), folder)
        with measure() as passing:
            tagger = SequenceTagger("likelihood", alpha=0.4 / len(corpus), max_iter=1).fit(corpus)
        result = {"encode": encoding["seconds"] - generating, "pass": passing["seconds"]}
        result["pass_f1"] = 100 * span_f1(y_test, tagger.predict(X_test))
        if whole_fit:
            with measure() as fitting:
                tagger = SequenceTagger().fit(corpus)
            result["fit"] = fitting["seconds"]
            result["fit_f1"] = 100 * span_f1(y_test, tagger.predict(X_test))
        result["disk_mib"] = sum(file.stat().st_size for file in corpus.folder.iterdir()) / 2**20
        result["entries"] = _count_entries(corpus)
    return result


def _count_entries(corpus):
    from pslearn import _storage

    shards = corpus.folder.glob("*.shard")
    read = (_storage.read(file, kind="shard", mmap=True, verify=False) for file in shards)
    return sum(len(shard["indices"]) for shard in read)


@job("Large data", "From 0.2 to 20 million tokens", timing=True)
def scaling(bench):
    """`generate_text`, whose vocabulary keeps growing, with 30% of the tags, built-in word
    features and `hash_size=2**20`, on one thread. Encoding includes writing the shards and leaves
    out making the text. "One pass" is a whole `fit` of the likelihood with `max_iter=1`, which also
    verifies every checksum and reads from disk any shard that has left the page cache. Memory is
    the process's resident peak, with the interpreter and the mapped shards. Each size is run once,
    and the smallest is quick, so the first ratios are unsteady."""
    sizes = [2_000, 20_000] if bench.quick else [200_000, 2_000_000, 20_000_000]
    runs = [bench.run(from_a_stream, n_tokens=n, whole_fit=True) for n in sizes]
    keys = ["encode", "pass", "fit", "fit_f1", "peak_mib", "disk_mib"]
    yield Table(
        ["Tokens", "Encode, s", "One pass, s", "Default fit, s", "F1", "Peak, MiB", "Disk, MiB"],
        [[f"{n:,}", *(run[key] for key in keys)] for n, run in zip(sizes, runs, strict=True)],
    )
    for n, (small, large) in zip(sizes[1:], pairwise(runs), strict=True):
        for key, name in (("encode", "Encoding"), ("pass", "One pass")):
            name = f"{name}: time per token at {n:,}, over that at a tenth"
            yield Row(name, large[key] / small[key] / 10)


@job("Large data", "100 million tokens", timing=True)
def hundred_million(bench):
    """The same stream and settings, encoded and then read in one pass. It needs 11 GiB in the
    temporary folder. The resident peak includes mapped shards, so private memory is less."""
    run = bench.run(from_a_stream, n_tokens=20_000 if bench.quick else 100_000_000)
    yield Row("Peak memory", run["peak_mib"], unit="MiB")
    yield Row("Non-zeros, over 2³¹", run["entries"] / 2**31)
    yield Row("Encoding", run["encode"], unit="s")
    yield Row("One pass", run["pass"], unit="s")
    yield Row("F1 after that pass", run["pass_f1"])


@contextmanager
def two_workers():
    from distributed import Client, LocalCluster

    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            local_directory=folder,
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def corpus_on_dask(n_tokens):
    import pslearn.distributed
    from pslearn import SequenceTagger
    from pslearn.datasets import generate_text
    from pslearn.metrics import span_f1

    X_test, y_test = zip(*generate_text(n_tokens // 100, random_state=1), strict=True)
    tagger, result = SequenceTagger(hash_size=HASH_SIZE, random_state=0), {}
    with tempfile.TemporaryDirectory() as folder:
        corpus = tagger.encode(generate_text(n_tokens, KEEP), folder)

        def record(name, fit):
            start = time.process_time()
            with measure() as used:
                fit()
            result[name], result[f"{name}_cpu"] = used["seconds"], time.process_time() - start
            result[f"{name}_f1"] = 100 * span_f1(y_test, tagger.predict(X_test))

        record("local", lambda: tagger.fit(corpus))
        with two_workers() as client:
            before = sum(client.run(time.process_time).values())
            record("dask", lambda: pslearn.distributed.fit(tagger, corpus, client=client))
            result["workers_cpu"] = sum(client.run(time.process_time).values()) - before
    return result


@job("Large data", "A corpus on two Dask workers", timing=True)
def dask_corpus(bench):
    """The default fit of 20 million generated tokens with 30% of the tags and `hash_size=2**20`,
    from disk, in one process and on two worker processes of the same machine. The workers are
    started beforehand, and see the corpus's folder. Each is run once."""
    n_tokens = 20_000 if bench.quick else 20_000_000
    run = bench.run(corpus_on_dask, needs="distributed", n_tokens=n_tokens)
    yield Row("`fit`", run["dask"], {"one process": run["local"]}, "s")
    yield Row("F1", run["dask_f1"], {"one process": run["local_f1"]})


def on_dask(quick):
    import psutil

    import pslearn.distributed
    from pslearn import SequenceTagger

    warnings.simplefilter("ignore")
    X, y = (part[: 100 if quick else None] for part in data.conll2000("train"))
    result = {"tokens": sum(map(len, X))}

    def loopback_bytes():
        counters = psutil.net_io_counters(pernic=True)
        return sum(c.bytes_sent for name, c in counters.items() if name.lower().startswith("lo"))

    with two_workers() as client:
        for solver, loss in (("sgd", "likelihood"), ("bmrm", "hinge"), ("lbfgs", "likelihood")):
            sent = []
            tagger = SequenceTagger(
                loss, solver=solver, alpha=1e-4, max_iter=6, tol=0, templates=crfsuite.TEMPLATES
            )
            local = tagger.fit(X, y).history_[:6]
            tagger.set_params(callback=lambda _, sent=sent: sent.append(loopback_bytes()))
            with measure() as used:
                history = pslearn.distributed.fit(tagger, X, y, client=client).history_[:6]
            result[f"{solver}_fit"] = used["seconds"]
            result[f"{solver}_bytes"] = mean(b - a for a, b in pairwise(sent))
            for name, records in (("local", local), ("dask", history)):
                steps = [b["time"] - a["time"] for a, b in pairwise(records)]
                result[f"{solver}_{name}"] = mean(steps)
                result[f"{solver}_{name}_objective"] = records[-1]["objective"]
            result[f"{solver}_pass"] = _pass_seconds(tagger, X, y)
        return result | _with_a_killed_worker(tagger.set_params(solver="sgd"), X, y, client)


def _with_a_killed_worker(tagger, X, y, client):
    import psutil

    import pslearn.distributed

    victims = [psutil.Process(min(client.run(os.getpid).values()))]

    def kill_one(record):
        if record["iteration"] == 3 and victims:
            victims.pop().kill()

    with measure() as used:
        pslearn.distributed.fit(tagger.set_params(callback=kill_one), X, y, client=client)
    return {"killed_objective": tagger.history_[-1]["objective"], "killed": used["seconds"]}


def _pass_seconds(tagger, X, y):
    """The part of an iteration that grows with the corpus, from one copy of it and three."""
    times = []
    for copies in (1, 3):
        history = tagger.set_params(callback=None).fit(X * copies, y * copies).history_[:6]
        times.append(mean(b["time"] - a["time"] for a, b in pairwise(history)))
    return max(times[1] - times[0], 1e-6) / 2


@job("Large data", "Dask", timing=True, data=["conll2000"])
def dask(bench):
    """Chunking (7.4 million weights) on two worker processes of one machine, for six iterations.
    Bytes are the mean per iteration over the loopback interface, all hops together. The last
    column is an **estimate**, not a measurement: the corpus size at which halving a pass saves as
    much time as the cluster adds, if those bytes cross one 10 Gbit/s link on top of the overhead
    measured here. It grows in step with the model.

    Each solver begins with stochastic passes, which differ on a cluster. After so few iterations
    the objectives therefore differ too."""
    run = bench.run(on_dask, needs="distributed", quick=bench.quick)
    if run["tokens"] is None:
        yield Row("Bytes per iteration", None, note="Dask is not installed")
        return
    objectives = "objective {killed_objective:.6g}, against {sgd_dask_objective:.6g}".format(**run)
    name = "SGD, with a worker killed after the third epoch"
    yield Row(name, run["killed"], {"undisturbed": run["sgd_fit"]}, "s", note=objectives)
    rows = []
    for solver, name in (("sgd", "SGD"), ("bmrm", "BMRM"), ("lbfgs", "L-BFGS")):
        sent, local, spread, one_pass = (
            run[f"{solver}_{key}"] for key in ("bytes", "local", "dask", "pass")
        )
        added = max(spread - local + one_pass / 2, 0) + sent / LINK
        objectives = [f"{run[f'{solver}_{key}_objective']:.6g}" for key in ("local", "dask")]
        pays = added / (one_pass / 2) * run["tokens"] / 1e6
        rows.append([name, sent / 1e6, local, spread, *objectives, f"about {pays:.0f}"])
    columns = ["Solver", "MB per iteration", "Local, s", "Dask, s", "Objective, local", "on Dask"]
    yield Table([*columns, "Pays from, million tokens (estimate)"], rows)
