"""`pslearn.crfsuite.CRF` beside the estimator that it stands in for."""

from benchmarks import crfsuite, data
from benchmarks.harness import Table, job, measure

N_SENTENCES = 2000
SETTINGS = {
    "Defaults": {},
    "c1 = c2 = 0.1, 100 iterations": {
        "c1": 0.1,
        "c2": 0.1,
        "max_iterations": 100,
        "all_possible_transitions": True,
    },
    "pa, 10 passes": {"algorithm": "pa", "max_iterations": 10},
}


def chunking(module, settings, quick):
    from importlib import import_module

    from pslearn.metrics import span_f1

    (X, y), (X_test, y_test) = data.conll2000("train"), data.conll2000("test")
    n = 20 if quick else N_SENTENCES
    X, X_test = ([crfsuite.chunking_features(s) for s in part[:n]] for part in (X, X_test))
    crf = import_module(module).CRF(**settings)
    with measure() as used:
        crf.fit(X, y[:n])
    last = crf.training_log_.last_iteration
    return {
        "iterations": last["num"],
        "objective": None if "algorithm" in settings else last["loss"],
        "weights": len(crf.state_features_),
        "f1": 100 * span_f1(y_test[:n], crf.predict(X_test).tolist()),
        **used,
    }


@job("Sequences", "In place of sklearn-crfsuite", data=["conll2000"], timing=True)
def crfsuite_stand_in(bench):
    """The same call of `CRF` from both packages, on the first 2,000 training and test sentences of
    CoNLL-2000 with the chunking features; one run each. The objective is CRFsuite's own: lower is
    better. Under `pa` the two train by different methods."""
    keys, rows = ["seconds", "iterations", "objective", "weights", "f1"], []
    for name, settings in list(SETTINGS.items())[: 1 if bench.quick else None]:
        for module in ("pslearn.crfsuite", "sklearn_crfsuite"):
            run = bench.run(
                chunking, module=module, settings=settings, quick=bench.quick, needs=module
            )
            rows.append([name, module, *(run[key] for key in keys)])
    yield Table(["Call", "From", "Seconds", "Iterations", "Objective", "Weights", "F1"], rows)
