"""The batch solvers on a model of millions of weights."""

from benchmarks import crfsuite, data
from benchmarks.harness import Row, Table, at_most, job

RUNS = {
    "BMRM, hinge, all labels": {"loss": "hinge", "solver": "bmrm", "share": 1},
    "CCCP, ramp, 30% of the labels": {"loss": "ramp", "solver": "bmrm", "share": 0.3},
    "L-BFGS, likelihood, all labels": {"loss": "likelihood", "solver": "lbfgs", "share": 1},
}


def chunking(loss, solver, share, quick):
    from pslearn import SequenceTagger
    from pslearn.metrics import span_f1

    (X, y), (X_test, y_test) = data.conll2000("train"), data.conll2000("test")
    n = 100 if quick else len(X)
    tagger = SequenceTagger(loss, solver=solver, templates=crfsuite.TEMPLATES)
    last = tagger.fit(X[:n], data.hide(y[:n], share, 0)).history_[-1]
    return {
        "iterations": last["iteration"],
        "gap": None if last["gap"] is None else 100 * last["gap"] / last["objective"],
        "stage": tagger.stage_ + ("" if tagger.converged_ else ", not converged"),
        "f1": 100 * span_f1(y_test, tagger.predict(X_test)),
    }


@job("Solvers", "Batch solvers on CoNLL-2000", data=["conll2000"])
def batch_solvers(bench):
    """The chunking templates, with defaults but for the loss and solver; one run each. Memory is
    the peak of the whole process. The gap is certified, as a share of the objective. CCCP's
    concerns a convex step that it had only begun when the objective stopped falling."""
    runs = {name: bench.run(chunking, quick=bench.quick, **run) for name, run in RUNS.items()}
    peak = max(run["peak_mib"] for name, run in runs.items() if RUNS[name]["solver"] == "bmrm")
    yield Row("Peak memory of BMRM and CCCP", peak, unit="MiB", target=at_most(2048))
    keys = ["stage", "iterations", "gap", "f1", "peak_mib"]
    yield Table(
        ["Solver", "Stage returned", "Iterations", "Gap, %", "F1", "Memory, MiB"],
        [[name, *(run[key] for key in keys)] for name, run in runs.items()],
    )
