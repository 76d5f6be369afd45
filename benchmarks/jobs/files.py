"""Model files and readers."""

import gzip
import os
import time

from benchmarks import crfsuite, data
from benchmarks.harness import Row, at_most, best_time, job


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
    was chosen on held-back training sentences and on the Spanish development set. CRFsuite runs
    10 passive-aggressive passes."""
    peer = {"CRFsuite": bench.run(peer_size, needs="pycrfsuite", quick=bench.quick)["mb"]}
    for loss in ("ramp", "likelihood"):
        ours = bench.seeds(sizes, quick=bench.quick, loss=loss)
        yield Row(f"File, {loss}", ours["full_mb"], peer, unit="MB", target=at_most(40))
        yield Row(f"Pruned file, {loss}", ours["pruned_mb"], peer, unit="MB", target=at_most(10))
        yield Row(f"F1 changed by pruning, {loss}", ours["change"], target=at_most(0.1))


def file_times(quick):
    from pslearn import SequenceTagger, load

    tagger = SequenceTagger().fit(*_chunking("train", quick))
    with crfsuite.model_file() as path:
        save = best_time(lambda: tagger.save(path), 2)
        start = time.perf_counter()
        load(path)
        return {"load": time.perf_counter() - start, "save": save}


def reading_rate(name):
    from pslearn.io import read_sequences

    path = data.path(name)
    n_tokens = sum(map(len, read_sequences(path)[0]))
    megabytes = len(gzip.decompress(path.read_bytes())) / 1e6
    seconds = best_time(lambda: read_sequences(path), 2)
    return {"tokens": n_tokens / seconds, "mb": megabytes / seconds}


@job(
    "Files",
    "Saving, loading and reading",
    timing=True,
    data=["conll2000", "ud-english-ewt", "prodigy"],
)
def file_speed(bench):
    """The chunking model above, not pruned. Loading is the first call in its process, after the
    imports, with the file in the page cache; it includes the checksum. Saving includes `fsync`.
    The readers get gzipped files and detect the format."""
    times = bench.run(file_times, quick=bench.quick)
    yield Row("Load", times["load"], unit="s", target=at_most(1))
    yield Row("Save", times["save"], unit="s")
    for title, name in {
        "CoNLL": "conll2000/train.txt.gz",
        "CoNLL-U": "ud-english-ewt/en_ewt-ud-dev.conllu.gz",
        "Prodigy": "prodigy/fashion_brands_training.jsonl.gz",
    }.items():
        rate = bench.run(reading_rate, name=name)
        note = f"{rate['mb']:.0f} MB/s of text"
        yield Row(f"Read {title}", rate["tokens"], unit="tokens/s", note=note)
