"""Chunking and entities, beside python-crfsuite."""

import tempfile
from pathlib import Path
from statistics import fmean

from benchmarks import crfsuite, data, vowpal
from benchmarks.harness import (
    Curves,
    Row,
    best_time,
    cut_short,
    job,
    measure,
)

CORPORA = {
    "chunking": (data.conll2000, "test", crfsuite.chunking_features),
    "Spanish": (data.spanish, "testb", crfsuite.word_features),
    "English": (data.english, "test", crfsuite.word_features),
}
CHUNKING_LBFGS = {"c2": 1.0}
ENTITY_LBFGS = {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "feature.possible_transitions": True}


def load(corpus, quick, strings=True):
    """Training and test sentences, as they are or as lists of feature strings."""
    read, test, features = CORPORA[corpus]
    splits = []
    for X, y in (read("train"), read(test)):
        X, y = (X[:200], y[:200]) if quick else (X, y)
        splits += [[features(sentence) for sentence in X] if strings else X, y]
    return splits


def f1(y_true, y_pred):
    from pslearn.metrics import span_f1

    return 100 * span_f1(y_true, y_pred)


def rate(tag, y):
    return sum(map(len, y)) / best_time(tag, 3)


def ours(corpus, quick, seed=0, share=1, strings=True, timed=False, settings=None):
    from pslearn import SequenceTagger
    from pslearn.metrics import calibration_error

    X, y, X_test, y_test = load(corpus, quick, strings)
    y = data.hide(y, share, seed)
    tagger = SequenceTagger(random_state=seed, **(settings or {}))
    with cut_short(tagger.max_iter is not None), measure() as used:
        tagger.fit(X, y)
    error = calibration_error(y_test, tagger.predict_marginals(X_test), tagger.classes_)
    result = {"f1": f1(y_test, tagger.predict(X_test)), "calibration": 100 * error, **used}
    if timed:
        result["rate"] = rate(lambda: tagger.predict(X_test), y_test)
    return {**result, "stage": tagger.stage_}


def peer(corpus, quick, settings, algorithm="lbfgs", seed=0, share=1, spend=None, timed=False):
    import pycrfsuite  # noqa: F401  (so that its import is not measured)

    X, y, X_test, y_test = load(corpus, quick)
    if spend == "runs":
        X, y = crfsuite.labelled_runs(X, data.hide(y, share, seed))
    elif spend == "sentences":
        n_labels = data.kept(sum(map(len, y)), share, seed).sum()
        X, y = crfsuite.whole_sentences(X, y, n_labels, seed)
    with crfsuite.model_file() as path:
        with measure() as used:
            tagger = crfsuite.train(X, y, path, algorithm, settings)
        result = {"f1": f1(y_test, [tagger.tag(x) for x in X_test]), **used}
        if timed:
            words, features = load(corpus, quick, strings=False)[2], CORPORA[corpus][2]
            result["rate"] = rate(lambda: [tagger.tag(x) for x in X_test], y_test)
            result["word_rate"] = rate(lambda: [tagger.tag(features(w)) for w in words], y_test)
        tagger.close()
    return result


def learning_to_search(quick):
    import vowpalwabbit  # noqa: F401  (so that its import is not measured)

    X, y, X_test, y_test = load("chunking", quick)
    tags = sorted({tag for labels in y for tag in labels})
    with tempfile.TemporaryDirectory() as folder:
        train, test, model = (Path(folder, name) for name in ("train", "test", "model"))
        vowpal.write(train, X, y, tags)
        vowpal.write(test, X_test, y_test, tags)
        with measure() as used:
            vowpal.train(train, model, len(tags))
        return {"f1": f1(y_test, vowpal.tag(test, model, tags)), **used}


def peers_at(bench, corpus, settings, share):
    """CRFsuite's F1 with all labels, or by each of its two ways to use a share of them."""
    call = {"peer": "pycrfsuite", "corpus": corpus, "quick": bench.quick, "settings": settings}
    if share == 1:
        return {"CRFsuite": bench.run(peer, **call)["f1"]}
    ways = {"CRFsuite on labelled runs": "runs", "on whole sentences": "sentences"}
    return {
        name: bench.seeds(peer, share=share, spend=spend, **call)["f1"]
        for name, spend in ways.items()
    }


@job("Sequences", "Chunking: speed and memory", timing=True, data=["conll2000"])
def chunking_speed(bench):
    """CoNLL-2000 with a bias and CRFsuite's 19 chunking templates. Both sides get the same Python
    lists of strings, and the time includes reading them. CRFsuite's L-BFGS has c2 = 1, and its
    passive-aggressive trainer makes 10 passes. Vowpal Wabbit's learning to search makes one pass
    over a file in its text format; writing that file is not timed. Our `fit` time is the mean of
    five seeds, and tagging is the best of three calls on the test set. "From words" starts from
    (word, POS) tuples: we use `templates`, and CRFsuite gets its features from Python. Each point
    of the curves is a whole fit with a limit on its passes."""
    common = {"corpus": "chunking", "quick": bench.quick}

    def theirs(algorithm, settings, **more):
        return bench.run(
            peer, peer="pycrfsuite", algorithm=algorithm, settings=settings, **common, **more
        )

    default = bench.seeds(ours, count=5, timed=True, **common)
    templates = {"templates": crfsuite.TEMPLATES}
    words = bench.run(ours, timed=True, strings=False, settings=templates, **common)
    lbfgs = theirs("lbfgs", CHUNKING_LBFGS, timed=True)
    quickest = theirs("pa", {"max_iterations": 10})
    seconds = default["seconds"]

    search = bench.run(learning_to_search, peer="vowpalwabbit", quick=bench.quick)
    for name, run in (
        ("CRFsuite L-BFGS", lbfgs),
        ("CRFsuite passive-aggressive", quickest),
        ("Vowpal Wabbit", search),
    ):
        yield Row("`fit` with defaults", seconds, {name: run["seconds"]}, "s")
        yield Row("F1 of that fit", default["f1"], {name: run["f1"]})
    yield Row("`fit` from words", words["seconds"], unit="s", note=f"F1 {words['f1']:.2f}")
    for name, mine, other in (
        ("Tagging from lists of strings", default["rate"], lbfgs["rate"]),
        ("Tagging from words", words["rate"], lbfgs["word_rate"]),
    ):
        yield Row(name, mine, {"CRFsuite": other}, "tokens/s")
    memory = max(default["extra_mib"]), {"CRFsuite L-BFGS": lbfgs["extra_mib"]}
    yield Row("Peak memory of `fit` beyond its input", *memory, "MiB")

    limits = [{"loss": "likelihood", "alpha": 1e-5, "max_iter": n} for n in (1, 2, 4, 8)]
    series = {
        "pslearn, defaults": [{"seconds": fmean(seconds), "f1": default["f1"]}],
        "pslearn, likelihood, 1 to 8 passes": [
            bench.run(ours, settings=settings, **common) for settings in limits
        ],
        "CRFsuite, passive-aggressive": [
            *(theirs("pa", {"max_iterations": n}) for n in (1, 3)),
            quickest,
        ],
        "CRFsuite, L-BFGS": [
            *(theirs("lbfgs", {**CHUNKING_LBFGS, "max_iterations": n}) for n in (15, 30)),
            lbfgs,
        ],
    }
    yield Curves(
        "f1-against-time",
        "Chunking CoNLL-2000 on one thread",
        "seconds to fit",
        "test F1",
        {
            name: ([r["seconds"] for r in runs], [r["f1"] for r in runs])
            for name, runs in series.items()
        },
        logx=True,
    )


@job("Sequences", "Chunking from partial labels", data=["conll2000"])
def chunking_accuracy(bench):
    """`SequenceTagger()` on CoNLL-2000, with a bias and CRFsuite's 19 chunking templates.
    CRFsuite's F1 on all labels is with the speed rows. It cannot read partial labels, so it either
    trains on the runs of labelled tokens, with features from the whole sentence, or gets the same
    number of labels on whole sentences. There it runs L-BFGS with c2 = 0.1, which serves it better
    than 1. The calibration error is that of `predict_marginals` on the test set, in 15 bins."""
    errors = []
    for share in (1, 0.3, 0.1):
        mine = bench.seeds(ours, count=5, corpus="chunking", quick=bench.quick, share=share)
        peers = peers_at(bench, "chunking", {"c2": 0.1}, share) if share < 1 else {}
        yield Row(f"F1, {share:.0%} labelled", mine["f1"], peers)
        name = f"Calibration error, {share:.0%} labelled"
        errors.append(Row(name, mine["calibration"], unit="%"))
    yield from errors


@job("Sequences", "Entities from raw words", data=["conll2002-es", "conll2003-crowd"])
def raw_words(bench):
    """`SequenceTagger()` gets the words alone. CRFsuite (L-BFGS, c1 = c2 = 0.1, 100 iterations)
    gets 25 features written for the task: the word, affixes of 1 to 4 letters, word pairs, and
    words and shapes in a window of two. Spanish is CoNLL-2002, tested on `testb`. English is the
    gold column of the crowd corpus, a part of CoNLL-2003.

    The built-in features leave out pairs of words and
    stop at a window of two. Adding both gains 0.1 to 0.7 on development splits with all
    labels, but loses 0.5 to 0.8 on English with few labels, which the defaults are for.
    `templates` can add them."""
    for corpus in ("Spanish", "English"):
        for share in (1, 0.3):
            given = {"corpus": corpus, "quick": bench.quick, "share": share, "strings": False}
            mine = bench.seeds(ours, count=5, **given)
            peers = peers_at(bench, corpus, ENTITY_LBFGS, share)
            name = f"{corpus} F1, {share:.0%} labelled"
            yield Row(name, mine["f1"], peers)
