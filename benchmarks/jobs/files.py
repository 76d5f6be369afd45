"""Model files and readers."""

import os
import time

from benchmarks import crfsuite, data, formats
from benchmarks.harness import Row, best_time, job


def _chunking(split, quick):
    X, y = data.conll2000(split)
    n = 300 if quick else None
    return [crfsuite.chunking_features(sentence) for sentence in X[:n]], y[:n]


def sizes(quick, loss, seed):
    from pslearn import SequenceTagger, load
    from pslearn.metrics import span_f1

    tagger = SequenceTagger(loss, random_state=seed).fit(*_chunking("train", quick))
    X, y = _chunking("test", quick)
    found = {}
    with crfsuite.model_file() as path:
        for name in ("full", "pruned"):
            (tagger if name == "full" else tagger.prune()).save(path)
            found[f"{name}_mb"] = os.path.getsize(path) / 1e6
            found[f"{name}_f1"] = 100 * span_f1(y, load(path).predict(X))
    return found | {"change": abs(found["full_f1"] - found["pruned_f1"])}


def peer_size(quick):
    with crfsuite.model_file() as path:
        crfsuite.train(*_chunking("train", quick), path, "pa", {"max_iterations": 10}).close()
        return {"mb": os.path.getsize(path) / 1e6}


@job("Files", "Size of the chunking model", data=["conll2000"])
def model_size(bench):
    """CoNLL-2000 with CRFsuite's 19 templates as lists of strings. The file includes the feature
    names. F1 is on the test set, from the loaded file. `prune()` has its default tolerance, which
    was chosen on held-out data of five tasks. CRFsuite runs 10 passive-aggressive passes."""
    peer = {"CRFsuite": bench.run(peer_size, peer="pycrfsuite", quick=bench.quick)["mb"]}
    for loss in ("ramp", "likelihood"):
        ours = bench.seeds(sizes, quick=bench.quick, loss=loss)
        yield Row(f"File, {loss}", ours["full_mb"], peer, unit="MB")
        yield Row(f"Pruned file, {loss}", ours["pruned_mb"], peer, unit="MB")
        yield Row(f"F1 changed by pruning, {loss}", ours["change"])


def file_times(quick):
    from pslearn import SequenceTagger, load

    tagger = SequenceTagger().fit(*_chunking("train", quick))
    with crfsuite.model_file() as path:
        save = best_time(lambda: tagger.save(path), 2)
        start = time.perf_counter()
        load(path)
        return {"load": time.perf_counter() - start, "save": save}


@job(
    "Files",
    "Saving, loading, reading and writing",
    timing=True,
    data=["conll2000", "ud-english-ewt", "yeast", "doccano"],
)
def file_speed(bench):
    """The model of `model_size`, not pruned. Loading is the first call in its process, after the
    imports, with the file in the page cache; it includes the checksum. Saving includes `fsync`.

    The readers get CoNLL-2000's training set in each format, not compressed; detect the format;
    and return words and labels. CoNLL-U is the English Web Treebank, ARFF is Yeast, and the file
    with few spans is a real export, repeated. A baseline only parses the file, and for the
    tools' exports cuts no words and makes no tags. The writers write to memory. Their baselines
    join the columns, or dump the finished objects. These rates are the best of three, in CPU
    time."""
    times = bench.run(file_times, quick=bench.quick)
    yield Row("Load", times["load"], unit="s")
    yield Row("Save", times["save"], unit="s")
    rates = bench.run(formats.rates, quick=bench.quick)
    for name, (ours, peer, theirs) in rates["formats"].items():
        unit = "values/s" if "ARFF" in name else "tokens/s"
        yield Row(name, ours, {peer: theirs}, unit=unit)
