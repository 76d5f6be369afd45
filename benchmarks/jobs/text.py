"""Words and raw text: the speed of tagging and of training, and the size of a model to ship."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks import crfsuite, data
from benchmarks.harness import Row, job
from benchmarks.jobs.encoders import BERT
from benchmarks.jobs.raw_text import written

# `pslearn tag` reads this many copies of the text, so that its start counts for little.
COPIES = 10


def quick_features(words, shape=cache(crfsuite._shape)):  # noqa: B008
    """Twenty features of each word, as quickly as plain Python makes them."""
    low = ["<s>", "<s>", *map(str.lower, words), "</s>", "</s>"]
    shapes = ["<s>", "<s>", *map(shape, words), "</s>", "</s>"]
    return [
        [
            *("bias", "w=" + word, "l=" + c, "p2=" + c[:2], "p3=" + c[:3], "p4=" + c[:4]),
            *("s1=" + c[-1:], "s2=" + c[-2:], "s3=" + c[-3:], "s4=" + c[-4:]),
            *("l-2=" + a, "l-1=" + b, "l1=" + d, "l2=" + e, "s-1=" + b[-2:], "s+1=" + d[-2:]),
            *("h-1=" + x, "h=" + y, "h1=" + z, f"hh={x}|{y}|{z}"),
        ]
        for word, a, b, c, d, e, x, y, z in zip(  # noqa: B905
            words, low, low[1:], low[2:], low[3:], low[4:], shapes[1:], shapes[2:], shapes[3:]
        )
    ]


def spanish(split, quick):
    X, y = data.spanish(split)
    return (X[:200], y[:200]) if quick else (X, y)


def cpu_time(call):
    """Of this process and of those that it waits for."""

    def spent():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = spent()
    call()
    return spent() - start


def tagging_rates(quick, vectors):
    import pslearn
    from pslearn.encoders import WordVectors

    X, y = spanish("train", quick)
    words = X + spanish("testa", quick)[0] + spanish("testb", quick)[0]
    lines = [written([sentence], [[]])[0] for sentence in words]
    n_tokens, turns = sum(map(len, words)), range(1 if quick else 5)
    with tempfile.TemporaryDirectory() as folder:
        model, text = Path(folder, "model.psl"), Path(folder, "text.txt")
        if vectors:
            tagger = pslearn.SequenceTagger(encoder=WordVectors(BERT), alpha=1e-4)
            tagger.fit(X[:1000], y[:1000]).save(model)
            times = [cpu_time(partial(pslearn.load(model).predict, words)) for _ in turns]
            return {"vectors": [n_tokens / seconds for seconds in times]}
        pslearn.SequenceTagger().fit(X, y).save(model)
        text.write_text("\n".join(lines * COPIES), "utf-8")
        peer = crfsuite.train(
            list(map(quick_features, X)), y, f"{model}.crf", "pa", {"max_iterations": 2}
        )
        command = [sys.executable, "-m", "pslearn", "tag", model, text]
        tag = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
        some = words[::5]
        spaced = list(map(" ".join, some))
        rates = {"spans": [], "command": [], "predict": [], "peer": [], "plain": []}
        shapes = {"peer": cache(crfsuite._shape), "plain": crfsuite._shape}
        for _ in turns:
            seconds = cpu_time(partial(pslearn.load(model).predict_spans, lines))
            rates["spans"].append(n_tokens / seconds)
            rates["command"].append(COPIES * n_tokens / cpu_time(tag))
            rates["predict"].append(
                n_tokens / cpu_time(partial(pslearn.load(model).predict, words))
            )
            for name, shape in shapes.items():
                features = (quick_features(line.split(), shape) for line in spaced)
                seconds = cpu_time(partial(list, map(peer.tag, features)))
                rates[name].append(sum(map(len, some)) / seconds)
        peer.close()
    return rates


@job("Serving", "From raw text and from words", timing=True, data=["conll2002-es"])
def text_speed(bench):
    """The 369,000 tokens of Spanish CoNLL-2002, as text with its punctuation closed up or as lists
    of words, and a default tagger. Each of five turns loads the model anew, so its table of words
    starts empty. `pslearn tag` reads ten copies of the text, and its time includes its start.
    `predict_spans` also gives each span a confidence. CRFsuite splits the text at spaces, makes 20
    features of each word in Python, and tags. That code keeps each word's shape in a cache, and
    the notes give our lead without one. `WordVectors` are those of bert-base-cased, with a tagger
    fitted on 1,000 sentences. All figures are of CPU time.

    The largest part of our time goes into the templates of several words, which are looked up for
    each token. With vectors it goes into the first sight of each word, which is cut into pieces."""
    run = bench.run(tagging_rates, needs="pycrfsuite", quick=bench.quick, vectors=False)
    if not bench.quick:
        run |= bench.run(tagging_rates, needs="tokenizers", quick=False, vectors=True)
    for name, key in (
        ("`predict_spans` on raw text", "spans"),
        ("`pslearn tag` on a large text", "command"),
        ("`predict` on lists of words", "predict"),
        ("The same with `WordVectors`", "vectors"),
    ):
        if run.get(key):
            plain = np.mean(run["plain"])
            note = f"{np.mean(run[key]) / plain:.0f}× the {plain:,.0f} tokens/s without the cache"
            yield Row(name, run[key], {"CRFsuite": run["peer"]}, "tokens/s", note=note)


def our_fit(quick, seed):
    from pslearn import SequenceTagger
    from pslearn.metrics import span_f1

    (X, y), (X_test, y_test) = spanish("train", quick), spanish("testb", quick)
    tagger = SequenceTagger(random_state=seed)
    seconds = cpu_time(lambda: tagger.fit(X, y))
    return {"seconds": seconds, "f1": 100 * span_f1(y_test, tagger.predict(X_test))}


def their_fit(quick):
    from pslearn.metrics import span_f1

    (X, y), (X_test, y_test) = spanish("train", quick), spanish("testb", quick)
    with crfsuite.model_file() as path:
        start = time.process_time()
        peer = crfsuite.train(map(quick_features, X), y, path, "pa", {"max_iterations": 10})
        seconds = time.process_time() - start
        found = [peer.tag(quick_features(words)) for words in X_test]
        peer.close()
    return {"seconds": seconds, "f1": 100 * span_f1(y_test, found)}


@job("Sequences", "Training from words", timing=True, data=["conll2002-es"])
def fit_from_words(bench):
    """Spanish CoNLL-2002, tested on `testb`. `SequenceTagger()` gets the words. CRFsuite gets 20
    features of each word, whose making in Python counts, and runs 10 passive-aggressive passes.
    The times are CPU time."""
    ours = bench.seeds(our_fit, count=5, quick=bench.quick)
    peer = bench.run(their_fit, peer="pycrfsuite", quick=bench.quick)
    yield Row("`fit`", ours["seconds"], {"CRFsuite": peer["seconds"]}, "s")
    yield Row("F1", ours["f1"], {"CRFsuite": peer["f1"]})


def shipped_corpus(corpus, quick):
    def references(split):
        rows = [[row[0].split("\t") for row in s] for s in data.columns(f"anystyle/{split}.tsv.gz")]
        return [[row[0] for row in s] for s in rows], [[row[-1] for row in s] for s in rows]

    read = data.english if corpus == "English" else references
    return [part[: 100 if quick else None] for split in ("train", "test") for part in read(split)]


def our_size(corpus, quick, seed):
    from pslearn import SequenceTagger, runtime
    from pslearn.metrics import span_f1

    X, y, X_test, y_test = shipped_corpus(corpus, quick)
    with crfsuite.model_file() as path:
        SequenceTagger(random_state=seed).fit(X, y).prune().save(path)
        found = runtime.load(path).predict(X_test)
        return {"mb": os.path.getsize(path) / 1e6, "f1": 100 * span_f1(y_test, found)}


def their_size(corpus, quick):
    from pslearn.metrics import span_f1

    X, y, X_test, y_test = shipped_corpus(corpus, quick)
    settings = {"c1": 0.1, "c2": 0.1, "max_iterations": 5 if quick else 100}
    with crfsuite.model_file() as path:
        peer = crfsuite.train(map(crfsuite.word_features, X), y, path, "lbfgs", settings)
        found = [peer.tag(crfsuite.word_features(words)) for words in X_test]
        peer.close()
        return {"mb": os.path.getsize(path) / 1e6, "f1": 100 * span_f1(y_test, found)}


@job("Serving", "A model to ship", data=["conll2003-crowd", "anystyle"])
def shipped_size(bench):
    """A default tagger of words after `prune()`, scored through `pslearn.runtime` on the test
    set. CRFsuite (L-BFGS, c1 = c2 = 0.1, 100 iterations) has 25 features written for words, and
    its L1 penalty keeps its file small. English is the gold column of the crowd corpus. The
    references are AnyStyle's, in which every word has a field.

    On the references our F1 is lower before pruning too."""
    for corpus in ["English"] if bench.quick else ["English", "References"]:
        ours = bench.seeds(our_size, count=5, corpus=corpus, quick=bench.quick)
        peer = bench.run(their_size, peer="pycrfsuite", corpus=corpus, quick=bench.quick)
        yield Row(f"{corpus}: file", ours["mb"], {"CRFsuite": peer["mb"]}, "MB")
        yield Row(f"{corpus}: F1", ours["f1"], {"CRFsuite": peer["f1"]})


def explaining_times(quick):
    from pslearn import SequenceTagger

    X, y = spanish("train", quick)
    tagger = SequenceTagger().fit(X, y)
    words = [word for sentence in X for word in sentence][:5000]
    calls = {
        "explain": lambda: tagger.explain(words),
        "marginals": lambda: tagger.predict_marginals([words]),
    }
    times = {name: min(cpu_time(call) for _ in range(5)) for name, call in calls.items()}
    return {"rate": len(words) / times["explain"], "ratio": times["explain"] / times["marginals"]}


@job("Serving", "Explanations", timing=True, data=["conll2002-es"])
def explain_speed(bench):
    """`explain` on one sequence of 5,000 Spanish words, the best of five calls in CPU time. Most
    of it goes into making the names and objects that it returns."""
    run = bench.run(explaining_times, quick=bench.quick)
    yield Row("`explain`", run["rate"], unit="tokens/s")
    yield Row("Its time over that of `predict_marginals`", run["ratio"])
