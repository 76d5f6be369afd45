"""Prediction as a service sees it: one sentence, a bulk, a cold start and a thousand labels."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import crfsuite, data
from benchmarks.harness import (
    Row,
    best_time,
    job,
    measure,
)

# The parent is small, since Linux counts its peak memory as a child's too.
_TIME_A_COMMAND = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_LOAD_AND_TAG = """
import sys
from pslearn import runtime
print(runtime.load(sys.argv[1]).predict_spans([sys.argv[2]]))
"""


def chunking(split, quick):
    X, y = data.conll2000(split)
    return (X[:200], y[:200]) if quick else (X, y)


def rates(quick, form):
    """Tokens a second of both sides, which take turns in one process."""
    from pslearn import SequenceTagger

    (X, y), (words, y_test) = chunking("train", quick), chunking("test", quick)
    lists = [crfsuite.chunking_features(sentence) for sentence in X]
    X_test, features = words, crfsuite.chunking_features
    if form == "words":
        tagger = SequenceTagger(templates=crfsuite.TEMPLATES).fit(X, y)
    else:
        tagger = SequenceTagger().fit(lists, y)
        X_test, features = [features(sentence) for sentence in words], lambda x: x
    with crfsuite.model_file() as path:
        peer = crfsuite.train(lists, y, path, "pa", {"max_iterations": 2})
        calls = {
            "bulk": lambda: tagger.predict(X_test),
            "single": lambda: [tagger.predict([x]) for x in X_test],
            "peer": lambda: [peer.tag(features(x)) for x in X_test],
        }
        turns = [{name: best_time(call, 2) for name, call in calls.items()} for _ in range(2)]
        peer.close()
    return {name: sum(map(len, y_test)) / min(turn[name] for turn in turns) for name in calls}


def on_threads(quick):
    from pslearn import SequenceTagger

    X, y = chunking("train", quick)
    tagger = SequenceTagger(templates=crfsuite.TEMPLATES).fit(X, y)
    X = X * 5
    turns = [
        [best_time(lambda n=n: tagger.set_params(n_jobs=n).predict(X), 1) for n in (1, 2)]
        for _ in range(3)
    ]
    return dict(zip(("one", "two"), np.min(turns, axis=0).tolist(), strict=True))


@job("Serving", "Tagging speed", timing=True, data=["conll2000"])
def tagging_speed(bench):
    """The test set of CoNLL-2000, with a bias and CRFsuite's 19 chunking templates. "From words"
    starts from (word, POS) tuples: we use `templates`, and CRFsuite gets its features from Python.
    CRFsuite tags one sentence a call in every row, since it has no other way. Its model is of two
    passive-aggressive passes, which keep fewer features than its L-BFGS and so tag no slower. Each
    figure is the best of four calls. The threads tag five copies of the training set from words.

    Only compiled code runs on both threads, and not the reading and building of Python lists.
    The job `threads` measures the same on a larger input."""
    lists, words = (
        bench.run(rates, needs="pycrfsuite", quick=bench.quick, form=form)
        for form in ("lists", "words")
    )
    for name, run, key in (
        ("One sentence a call, lists of strings", lists, "single"),
        ("One sentence a call, from words", words, "single"),
        ("In bulk, lists of strings", lists, "bulk"),
        ("In bulk, from words", words, "bulk"),
    ):
        yield Row(name, run[key], {"CRFsuite": run["peer"]}, "tokens/s")
    run = bench.run(on_threads, quick=bench.quick)
    yield Row("Two threads", run["two"], {"one thread": run["one"]}, "s")


def cold_starts(quick):
    from pslearn import SequenceTagger

    X, y = data.spanish("train")
    X, y = (X[:200], y[:200]) if quick else (X, y)
    with tempfile.TemporaryDirectory() as folder:
        model, pruned, line = (Path(folder, name) for name in ("all.psl", "pruned.psl", "line.txt"))
        tagger, text = SequenceTagger().fit(X, y), " ".join(X[2])
        tagger.save(model)
        tagger.prune().save(pruned)
        line.write_text(text + "\n", "utf-8")
        # As an installed package has it, every module is already compiled to bytecode.
        env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

        def timed(arguments):
            command = [sys.executable, "-c", _TIME_A_COMMAND, sys.executable, *arguments]
            done = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE)
            return [float(number) for number in done.stdout.split()]

        commands = {
            "numpy": ["-c", "import numpy"],
            "runtime": ["-c", _LOAD_AND_TAG, model, text],
            "pruned": ["-c", _LOAD_AND_TAG, pruned, text],
            "command": ["-m", "pslearn", "tag", model, line],
        }
        turns = [list(map(timed, commands.values())) for _ in range(2 if quick else 16)]
        found = dict(zip(commands, np.mean(turns[1:], axis=0).tolist(), strict=True))
        return found | {"file_mib": model.stat().st_size / 2**20}


@job("Serving", "From a cold start", timing=True, data=["conll2002-es"])
def cold_start(bench):
    """A new process that loads a model and tags one line, beside `python -c "import numpy"`. Each
    figure is the mean CPU time of 15 runs that take turns, with the files in the system's cache.
    The model is a default fit on all the Spanish training words.

    The runtime checks the whole file against its SHA-256, and unpacks the rows that have a weight.
    The command also imports the readers of all formats, and unpacks the features' names."""
    run = bench.run(cold_starts, quick=bench.quick)
    numpy, numpy_mib = run["numpy"]
    for name, key in (
        (f"`pslearn.runtime`, a file of {run['file_mib']:.1f} MiB", "runtime"),
        ("The same after `prune()`", "pruned"),
        ("`pslearn tag`", "command"),
    ):
        seconds, mib = run[key]
        note = f"{seconds:.2f} s and {mib:.0f} MiB, against {numpy:.2f} s and {numpy_mib:.0f} MiB"
        yield Row(f"{name}: time over NumPy's import", seconds / numpy, note=note)


def supertagged(split, n_sentences, n_labels=1000):
    """Words, and labels that join each one's part of speech and chunk tag with the next part of
    speech. A label that is not among the training set's commonest is called "rare"."""

    def joined(split):
        X, y = data.conll2000(split)
        labels = [
            [f"{pos}/{tag}/{after}" for (_, pos), tag, (_, after) in zip(s, tags, [*s[1:], "  "])]  # noqa: B905
            for s, tags in zip(X, y, strict=True)
        ]
        return [[word for word, _ in s] for s in X], labels

    X, y = joined("train")
    names, counts = np.unique(np.concatenate(y), return_counts=True)
    common = set(names[np.argsort(-counts, kind="stable")[: n_labels - 1]].tolist())
    X, y = (X, y) if split == "train" else joined(split)
    y = [[label if label in common else "rare" for label in labels] for labels in y]
    return X[:n_sentences], y[:n_sentences]


def many_labelled(quick, beam, n_sentences):
    from pslearn import SequenceTagger

    n_labels = 300 if quick else 1000
    X, y = supertagged("train", 30 if quick else n_sentences, n_labels)
    X_test, y_test = supertagged("test", 30 if quick else 500, n_labels)
    tagger = SequenceTagger(beam=beam and "auto", min_count=2, max_iter=2 if quick else None)
    with measure() as used:
        tagger.fit(X, y)
    rate = sum(map(len, y_test)) / best_time(lambda: tagger.predict(X_test), 1)
    accuracy = 100 * tagger.score(X_test, y_test)
    return {"rate": rate, "accuracy": accuracy, "n_labels": len(tagger.classes_), **used}


def against_the_clock(quick):
    import warnings

    from pslearn import SequenceTagger

    n_labels, rng = 300 if quick else 3000, np.random.default_rng(0)
    y = rng.permutation(np.arange(10 * n_labels) % n_labels).reshape(-1, 20)
    X = [[[f"word {label // 2}"] for label in labels] for labels in y.tolist()]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*max_time")
        start = time.perf_counter()
        SequenceTagger(max_time=2).fit(X, y.tolist())
    return {"seconds": time.perf_counter() - start}


@job("Serving", "A tagger with very many labels", timing=True, data=["conll2000"])
def many_labels(bench):
    """The words of CoNLL-2000, each labelled with its part of speech, its chunk tag and the next
    part of speech, as supertags do; all but the 999 commonest labels are one. `SequenceTagger(
    min_count=2)`, which takes a beam, is set beside the same with `beam=None`, the exact search.
    They train on the first sentences only, since the exact fit is slow, and tag 500 test
    sentences. The last row fits 30,000 generated items with 3,000 labels and `max_time=2`.

    Beside the search, each token must add up a row of all the labels for each of its features,
    which no beam saves. A beam also loses the paths that begin
    badly, so a wider one trades speed for accuracy."""
    ours, exact = (
        bench.run(many_labelled, quick=bench.quick, beam=beam, n_sentences=600)
        for beam in (True, None)
    )
    note = f"{ours['n_labels']} labels"
    yield Row("`fit`", ours["seconds"], {"exact": exact["seconds"]}, "s", note=note)
    yield Row("Tagging", ours["rate"], {"exact": exact["rate"]}, "tokens/s")
    yield Row("Accuracy", ours["accuracy"], {"exact": exact["accuracy"]})
    seconds = bench.run(against_the_clock, quick=bench.quick)["seconds"]
    yield Row("3,000 labels, `max_time=2`", seconds, unit="s")
