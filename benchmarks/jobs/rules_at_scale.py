"""Rules on more text than is held in memory: from disk, and on Dask."""

import os
import tempfile
import time
from collections import Counter

from benchmarks.harness import Row, Table, job, measure
from benchmarks.jobs.large import HASH_SIZE, two_workers
from benchmarks.jobs.rule_sets import spans_of


def made_up_rules():
    """For each type, the names of 20,000 other words of text; and a pattern for people."""
    from pslearn.datasets import generate_text
    from pslearn.rules import Names, Pattern

    kinds, cues = {}, Counter()
    for words, tags in generate_text(20_000, random_state=2):
        for start, end, kind in spans_of(tags):
            if (name := " ".join(words[start:end])).istitle():
                kinds.setdefault(name, Counter())[kind] += 1
            cues[words[start - 1]] += kind == "PER"
    rules = {
        kind: Names([name for name, own in kinds.items() if 2 * own[kind] >= own.total()], kind)
        for kind in ("PER", "LOC", "ORG")
    }
    return rules | {"cue": Pattern(rf"{cues.most_common(1)[0][0]} (?P<span>[A-Z]\w+)", "PER")}


def encoded(n_tokens, folder):
    from pslearn import SequenceTagger
    from pslearn.datasets import generate_text

    tagger = SequenceTagger(rules=made_up_rules(), hash_size=HASH_SIZE)
    return tagger, tagger.encode(((words, None) for words, _ in generate_text(n_tokens)), folder)


def scores(tagger):
    from pslearn.datasets import generate_text
    from pslearn.metrics import span_f1
    from pslearn.rules import vote

    X, y = zip(*generate_text(50_000, random_state=1), strict=True)
    found = {"f1": tagger.predict(X), "vote": vote(tagger.rules, X)}
    found = {key: 100 * span_f1(y, tags) for key, tags in found.items()}
    return found | {"objective": tagger.history_[-1]["objective"]}


def rules_from_disk(n_tokens):
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        tagger, corpus = encoded(n_tokens, folder)
        middle = time.process_time()
        tagger.fit(corpus)
        used = {"encode": middle - start, "fit": time.process_time() - middle}
        used["disk_mib"] = sum(file.stat().st_size for file in corpus.folder.iterdir()) / 2**20
    return used | scores(tagger)


def rules_on_dask(n_tokens):
    import pslearn.distributed
    from pslearn import Corpus

    with tempfile.TemporaryDirectory() as folder, two_workers() as client:
        tagger, corpus = encoded(n_tokens, folder)
        # On Linux this path leads to the folder in the process that opened it, and in no other.
        hidden = f"/dev/fd/{os.open(corpus.folder, os.O_RDONLY)}"
        if any(client.run(os.path.exists, f"{hidden}/corpus.index").values()):
            raise RuntimeError("The workers can see the corpus.")
        with measure() as used:
            pslearn.distributed.fit(tagger, Corpus(hidden), client=client)
    return used | scores(tagger)


@job("Large data", "Rules on 20 million tokens", timing=True)
def rules_at_scale(bench):
    """`generate_text` with no labels, three name lists and a pattern, `hash_size=2**20` and default
    settings, on one thread. Times are CPU time. Encoding includes making the text and running the
    rules. Memory is the process's resident peak, with the interpreter and the mapped shards. Each
    size is run once. The fit on Dask has two worker processes on this machine, which cannot see the
    corpus's folder and are sent its shards.

    This job measures cost. On this text the model adds next to nothing to the vote, so the
    objective says more than the F1 about the fit on Dask."""
    sizes = [5_000, 20_000] if bench.quick else [2_000_000, 20_000_000]
    small, large = runs = [bench.run(rules_from_disk, n_tokens=n) for n in sizes]
    keys = ["encode", "fit", "peak_mib", "disk_mib", "f1", "vote"]
    yield Table(
        ["Tokens", "Encode, s", "Fit, s", "Peak, MiB", "Disk, MiB", "F1", "F1 of the vote"],
        [[f"{n:,}", *(run[key] for key in keys)] for n, run in zip(sizes, runs, strict=True)],
    )
    growth = large["peak_mib"] / small["peak_mib"]
    yield Row(f"Peak memory at {sizes[1]:,}, over that at {sizes[0]:,}", growth)
    if os.path.isdir("/proc/self/fd"):
        run = bench.run(rules_on_dask, needs="distributed", n_tokens=sizes[0])
        beside = {"one process": small["f1"]}
        yield Row(f"F1 on Dask, {sizes[0]:,} tokens", run["f1"], beside)
        yield Row("Objective on Dask", run["objective"], {"one process": small["objective"]})
