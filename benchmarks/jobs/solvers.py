"""The batch solvers on a model of millions of weights, and the L1 penalty."""

import os

import numpy as np

from benchmarks import crfsuite, data
from benchmarks.harness import Row, Table, job, measure
from benchmarks.jobs.tagging import f1, load, peer

RUNS = {
    "BMRM, hinge, all labels": {"loss": "hinge", "solver": "bmrm", "share": 1},
    "CCCP, ramp, 30% of the labels": {"loss": "ramp", "solver": "bmrm", "share": 0.3},
    "L-BFGS, likelihood, all labels": {"loss": "likelihood", "solver": "lbfgs", "share": 1},
}
PEER = "CRFsuite passive-aggressive"


def chunking(loss, solver, share, quick):
    from pslearn import SequenceTagger

    X, y, X_test, y_test = load("chunking", quick)
    y = data.hide(y, share, 0)
    tagger = SequenceTagger(loss, solver=solver, tol=0.1 if quick else None)
    with measure() as used:
        last = tagger.fit(X, y).history_[-1]
    return {
        "iterations": last["iteration"],
        "gap": None if last["gap"] is None else 100 * last["gap"] / last["objective"],
        "stage": tagger.stage_ + ("" if tagger.converged_ else ", not converged"),
        "f1": f1(y_test, tagger.predict(X_test)),
        **used,
    }


@job("Solvers", "Batch solvers on CoNLL-2000", timing=True, data=["conll2000"])
def batch_solvers(bench):
    """A bias and the chunking templates as lists of strings, with defaults but for the loss and
    solver; one run each, on one thread. The time is that of the whole `fit`, with its trials and
    its stochastic start, beside 10 passes of CRFsuite's passive-aggressive trainer on all labels.
    Memory is the peak of `fit` beyond its input.

    The gap is certified, as a share of the objective. CCCP's concerns its last convex step. L-BFGS
    may stop before its gap is within 0.1%, once the last third of its iterations gained less."""
    quickest = bench.run(
        peer, corpus="chunking", quick=bench.quick, algorithm="pa", settings={"max_iterations": 10},
        peer="pycrfsuite",
    )  # fmt: skip
    runs = {}
    for name, settings in RUNS.items():
        runs[name] = run = bench.run(chunking, quick=bench.quick, **settings)
        beside = {PEER: quickest["seconds"]}
        yield Row(name, run["seconds"], beside, "s")
    most = max(run["extra_mib"] for run in runs.values())
    yield Row("Memory, the most of the three", most, unit="MiB")
    keys = ["stage", "seconds", "iterations", "gap", "f1", "extra_mib"]
    yield Table(
        ["Solver", "Stage returned", "Seconds", "Iterations", "Gap, %", "F1", "Memory, MiB"],
        [[name, *(run[key] for key in keys)] for name, run in runs.items()],
    )


def sparse_chunker(l1_ratio, seed, quick):
    from pslearn import SequenceTagger

    X, y, X_test, y_test = load("chunking", quick, strings=False)
    tagger = SequenceTagger(templates=crfsuite.TEMPLATES, l1_ratio=l1_ratio, random_state=seed)
    result = {"f1": f1(y_test, tagger.fit(X, y).predict(X_test))}
    result["weights"] = int(np.count_nonzero(tagger.coef_))
    with crfsuite.model_file() as path:
        tagger.save(path)
        result["file"] = os.path.getsize(path) / 2**20
        tagger.prune(0).save(path)
        return {**result, "pruned": os.path.getsize(path) / 2**20}


@job("Solvers", "Sparse models by `l1_ratio`", data=["conll2000"])
def sparse_models(bench):
    """Chunking on CoNLL-2000 with the chunking templates, and defaults but for `l1_ratio`; three
    seeds. A file also holds the name of every feature, until `prune(0)` drops those that have no
    weight left."""
    runs = {
        ratio: bench.seeds(sparse_chunker, l1_ratio=ratio, quick=bench.quick)
        for ratio in ((0, 0.5) if bench.quick else (0, 0.5, 1))
    }
    dense, sparse = runs[0], runs[0.5]
    name, beside = "`l1_ratio=0.5`", "`l1_ratio=0`"
    yield Row(
        f"Non-zero weights, {name}",
        sparse["weights"],
        {beside: dense["weights"]},
        "",
    )
    yield Row(f"F1, {name}", sparse["f1"], {beside: dense["f1"]})
    yield Table(
        ["`l1_ratio`", "Non-zero weights", "F1", "File, MiB", "After `prune(0)`, MiB"],
        [
            [str(ratio), *(run[key] for key in ("weights", "f1", "file", "pruned"))]
            for ratio, run in runs.items()
        ],
    )
