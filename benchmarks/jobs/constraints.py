"""Labels about whole examples, grammars and streams."""

import gzip
import json
import re
import warnings
from itertools import groupby

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, job, measure
from benchmarks.jobs.recordings import motion

SECTION = "Labels about whole examples"
HELIX = "H{12,35}"
TOPOLOGY = f"(S+ 2+ | 2+ | 1+ {HELIX} 2+) ({HELIX} 1+ {HELIX} 2+)* ({HELIX} 1+)?"
# Kyte and Doolittle's (1982) hydropathy.
HYDROPATHY = dict(
    zip(
        "ARNDCQEGHILKMFPSTWYV",
        [1.8, -4.5, -3.5, -3.5, 2.5, -3.5, -3.5, -0.4, -3.2, 4.5,
         3.8, -3.9, 1.9, 2.8, -1.6, -0.8, -0.7, -0.9, -1.3, 4.2],
        strict=True,
    )
)  # fmt: skip


def json_lines(name):
    return list(map(json.loads, gzip.decompress(data.path(name).read_bytes()).splitlines()))


def runs(labels, background=None):
    return [label for label, _ in groupby(labels) if label != background]


def with_background(order, background):
    if background is None:
        return order
    return [background, *(label for own in order for label in (own, background))]


def spaced_evenly(order, length):
    return np.array(order)[np.arange(length) * len(order) // length]


def aligned(scores, states):
    """The best path through all of ``states`` in their order, as a label for each frame."""
    scores = scores[:, states]
    best, moved = np.full(len(states) + 1, -np.inf), np.empty(scores.shape, bool)
    best[1] = 0
    for t in range(1, len(scores)):
        moved[t] = best[:-1] > best[1:]
        best[1:] = np.maximum(best[:-1], best[1:]) + scores[t]
    at = [len(states) - 1]
    for t in range(len(scores) - 1, 0, -1):
        at.append(at[-1] - moved[t, at[-1]])
    return states[at[::-1]]


def flat_start(name, quick, rounds=10, penalties=(4, 8, 16, 32, 64)):
    """A Gaussian for each class, from even spacing and then from each round's forced alignment."""
    from scipy.stats import multivariate_normal

    from pslearn.inference import viterbi

    load, background = RECORDINGS[name]
    (X, y, *_), (X_test, y_test, *_) = load("train", quick), load("test", quick)
    orders = [with_background(runs(own, background), background) for own in y]
    y = [spaced_evenly(order, len(x)) for order, x in zip(orders, X, strict=True)]
    frames, classes = np.vstack(X).astype(float), np.unique(np.concatenate(y))
    orders = [np.searchsorted(classes, order) for order in orders]

    def scores(y, X):
        labels, new = np.concatenate(y), np.vstack(X)
        means = np.array([frames[labels == k].mean(axis=0) for k in classes])
        rest = frames - means[np.searchsorted(classes, labels)]
        shared = np.cov(rest.T) + 1e-6 * np.eye(frames.shape[1])
        spreads = [(np.cov(rest[labels == k].T, ddof=0) + shared) / 2 for k in classes]
        found = [multivariate_normal(*own).logpdf(new) for own in zip(means, spreads, strict=True)]
        return np.split(np.transpose(found), np.cumsum(list(map(len, X)))[:-1])

    for _ in range(1 if quick else rounds):
        y = [classes[aligned(*pair)] for pair in zip(scores(y, X), orders, strict=True)]
    unary, truth = scores(y, X_test), [runs(own, background) for own in y_test]
    tried = [[classes[viterbi(u, p * np.eye(len(classes)))] for u in unary] for p in penalties]
    return {
        "frames": max(frames_right(y_test, found) for found in tried),
        "errors": min(segment_errors(truth, found, background) for found in tried),
    }


def frames_right(y, predicted):
    return 100 * np.mean(np.concatenate(predicted) == np.concatenate(y))


def segment_errors(orders, predicted, background):
    from pslearn.metrics import edit_distance

    pairs = zip(orders, predicted, strict=True)
    total = sum(edit_distance(np.array(a), np.array(runs(b, background))) for a, b in pairs)
    return 100 * total / sum(map(len, orders))


def songs(split, quick):
    """Recordings whose number divides by 3 with a remainder of 2 are `test`."""
    bird = data.arrays("birdsong")
    chosen = np.flatnonzero((bird["wav"] % 3 == 2) == (split == "test"))[: 12 if quick else None]
    cut = [("X", "lengths"), ("y", "lengths"), ("transcripts", "transcript_lengths")]
    parts = [np.split(bird[name], np.cumsum(bird[sizes])[:-1]) for name, sizes in cut]
    return [[part[i] for i in chosen] for part in parts]


RECORDINGS = {"birdsong": (songs, 0), "motion": (motion, None)}


def from_orders(name, labels, seed, quick):
    from pslearn import SequenceTagger
    from pslearn.annotation import Order

    load, background = RECORDINGS[name]
    (X, y, *said), (X_test, y_test, *said_test) = load("train", quick), load("test", quick)
    orders = said[0] if labels == "transcripts" else [runs(own, background) for own in y]
    if labels != "all":
        y = [Order(order, background) for order in orders]
    with measure() as used:
        tagger = SequenceTagger(random_state=seed).fit(X, y)
    predicted = tagger.predict(X_test)
    return {
        "frames": frames_right(y_test, predicted),
        "errors": segment_errors([runs(own, background) for own in y_test], predicted, background),
        "transcript_errors": segment_errors(said_test[0], predicted, 0) if said_test else None,
        **used,
    }


@job(SECTION, "Recordings from the order of their segments", data=["birdsong", "hapt"])
def orders(bench):
    """`SequenceTagger()` with an `Order` for each recording, on the features as they come. A third
    of the birdsong recordings, and of the people in motion, are the test. Syllable errors are the
    edit distance between the true and the predicted runs, without silence. The peer is a hidden
    Markov model with a Gaussian for each class, trained by ten rounds of forced alignment from even
    spacing, at its best switching penalty on the test set. "All labels" is our tagger on every
    frame's label.

    The birdsong transcripts have 8% more syllables than the frames have runs, since some repeats
    have no silent frame between them. A tagger that learns from them parts such repeats, which the
    frames count as errors; the table scores it against both."""

    def run(name, labels, count=1):
        return bench.seeds(from_orders, name=name, labels=labels, quick=bench.quick, count=count)

    for name, title, key in [
        ("birdsong", "Birdsong: syllable errors", "errors"),
        ("motion", "Motion: frames right", "frames"),
    ]:
        peer = bench.run(flat_start, name=name, quick=bench.quick, peer="scipy")
        peers = {"forced alignment": peer[key], "all labels": run(name, "all")[key]}
        yield Row(title, run(name, "orders", 5)[key], peers, "%")
    found = run("birdsong", "transcripts")
    yield Table(
        [
            "Birdsong, trained on",
            "Errors against the frames' runs, %",
            "Against the transcripts, %",
        ],
        [["the transcripts", found["errors"], found["transcript_errors"]]],
    )


def long_order(n_frames, n_segments, fit):
    from pslearn import SequenceTagger
    from pslearn.annotation import Order
    from pslearn.inference import chain_loss

    rng = np.random.default_rng(0)
    order = np.cumsum(rng.integers(1, 9, n_segments)) % 9
    borders = np.sort(rng.choice(n_frames // 10 - 1, n_segments - 1, replace=False) + 1) * 10
    truth = np.repeat(order, np.diff([0, *borders, n_frames]))
    scores = (2 * np.eye(9)[truth] + rng.normal(size=(n_frames, 9))).astype(np.float32)
    with measure() as used:
        if fit:
            tagger = SequenceTagger().fit([scores], [Order(order)])
        else:
            chain_loss(scores, np.zeros((9, 9)), [Order(order)])
    return used | {"frames": 100 * np.mean(tagger.predict([scores])[0] == truth) if fit else None}


@job(SECTION, "One long order", timing=True)
def order_growth(bench):
    """One generated recording with 9 classes: the likelihood and its gradient by `chain_loss`,
    whose time is in proportion to frames times segments, and a whole default fit."""
    sizes = [(2_000, 20)] if bench.quick else [(10_000, 100), (100_000, 100), (100_000, 1_000)]
    found = [bench.run(long_order, n_frames=n, n_segments=m, fit=False) for n, m in sizes]
    yield Table(
        ["Frames", "Segments", "`chain_loss`, s", "MiB"],
        [[*size, own["seconds"], own["extra_mib"]] for size, own in zip(sizes, found, strict=True)],
    )
    fitted = bench.run(long_order, n_frames=sizes[-1][0], n_segments=sizes[-1][1], fit=True)
    yield Row("`fit` on the largest: memory", fitted["extra_mib"], {}, "MiB")
    yield Row("Its time", fitted["seconds"], {}, "s")
    yield Row("Its frames right", fitted["frames"], {}, "%")


def error_ranking(labels, seed, quick):
    from sklearn.metrics import average_precision_score

    from pslearn import SequenceTagger
    from pslearn.annotation import Contains

    def read(split):
        text = gzip.decompress(data.path(f"falko-merlin-errors/{split}.tsv.gz").read_bytes())
        blocks = text.decode().strip("\n").split("\n\n")[: 200 if quick else None]
        rows = [[line.split("\t") for line in block.split("\n")] for block in blocks]
        return [[[row[k] for row in sentence] for sentence in rows] for k in (0, 1)]

    (X, y), (X_test, y_test) = read("train"), read("dev")
    tagger = SequenceTagger(random_state=seed)
    if labels == "sentences":
        y = [Contains("i") if "i" in own else own for own in y]
    elif labels == "inherited":
        y = [["i" if "i" in own else "c"] * len(own) for own in y]
        tagger.set_params(loss="additive")
    ranking = np.vstack(tagger.fit(X, y).predict_marginals(X_test))[:, 1]
    return {"precision": 100 * average_precision_score(np.concatenate(y_test) == "i", ranking)}


@job(SECTION, "Errors from the labels of sentences", data=["falko-merlin-errors"])
def sentence_labels(bench):
    """A sentence with an error is `Contains("i")`, and any other is all `"c"`. The score is the
    average precision of the words' probabilities on the development set."""

    def run(labels, count=1):
        return bench.seeds(error_ranking, labels=labels, quick=bench.quick, count=count)[
            "precision"
        ]

    peers = {"every word inherits the label": run("inherited"), "all labels": run("all")}
    yield Row("Average precision", run("sentences", 5), peers, "%")


def helices(labels):
    return [set(range(*match.span())) for match in re.finditer("H+", labels)]


def is_topology_right(truth, predicted):
    found = [own for own in helices(predicted) if any(truth[t] != "U" for t in own)]
    sides = [a == b for a, b in zip(truth, predicted, strict=True) if {a, b} <= {"1", "2"}]
    if len(found) != len(helices(truth)) or 10 * sum(sides) < 9 * len(sides):
        return False
    return all(len(a & b) >= 5 for a, b in zip(found, helices(truth), strict=True))


def topologies(features, grammar, seed, quick):
    from pslearn import SequenceTagger
    from pslearn.signals import window_features

    def read(protein):
        if features == "letters":
            return protein["residues"]
        groups = "KR", "DE", "WY", "GP"
        rows = [[HYDROPATHY.get(r, 0), *(r in g for g in groups)] for r in protein["residues"]]
        return window_features(np.array(rows, float))

    proteins = json_lines("transmembrane/proteins.jsonl.gz")
    train, test = ([p for p in proteins if (p["fold"] == 0) == is_test] for is_test in (0, 1))
    if quick:
        train, test = [p for p in train if "S" in p["labels"]][:4], test[:3]
    tagger = SequenceTagger(missing_label="U", random_state=seed)
    tagger.set_params(grammar=TOPOLOGY if grammar else None)
    if features == "windows":
        tagger.set_params(hidden=64, durations=not grammar)
    with warnings.catch_warnings(action="ignore"):  # of the proteins that break the grammar
        tagger.fit(list(map(read, train)), [list(p["labels"].upper()) for p in train])
    X, truth, found = list(map(read, test)), [protein["labels"].upper() for protein in test], {}
    for decoding in "posterior", "auto":
        predicted = ["".join(own) for own in tagger.predict(X, decoding=decoding)]
        found[decoding] = 100 * np.mean(list(map(is_topology_right, truth, predicted)))
    impossible = [bool(re.search("12|21|1H+1|2H+2", own)) for own in predicted]
    return found | {"impossible": 100 * np.mean(impossible)}


@job(SECTION, "Membrane proteins under a grammar", data=["transmembrane"])
def proteins(bench):
    """Fold 0 is the test. The grammar says that a helix has 12 to 35 residues and joins inside and
    outside. A topology is right if each helix overlaps its true one by 5 residues, none is added,
    and nine in ten of the other residues are on the right side. "Windows" are `window_features` of
    hydropathy and four groups of residues, with `hidden=64`; without the grammar they get
    `durations=True`. "Letters" are the strings as they come."""

    def run(features, grammar):
        options = {"features": features, "grammar": grammar, "quick": bench.quick}
        return bench.seeds(topologies, **options, count=1)

    for features in "windows", "letters":
        ours, without = run(features, True), run(features, False)
        for name, key in [
            ("topology right", "auto"),
            ('the same with `decoding="posterior"`', "posterior"),
            ("impossible", "impossible"),
        ]:
            peers = {"no grammar": without[key]}
            yield Row(f"{features.capitalize()}: {name}", ours[key], peers, "%")


def streamed(delays, quick):
    import time

    from pslearn import SequenceTagger
    from pslearn.metrics import accuracy, segment_f1

    (X, y), (X_test, y_test) = motion("train", quick), motion("test", quick)
    tagger, found = SequenceTagger().fit(X, y), {"frames": [], "segments": [], "microseconds": []}
    for delay in delays:
        started, predicted = time.process_time(), []
        for frames in X_test:
            stream = tagger.stream(delay)
            predicted.append([x for frame in frames for x in stream.push(frame)] + stream.finish())
        found["microseconds"].append(1e6 * (time.process_time() - started) / sum(map(len, X_test)))
        found["frames"].append(100 * accuracy(y_test, predicted))
        found["segments"].append(100 * segment_f1(y_test, predicted))
    return found


@job("Recordings", "A stream's accuracy against its delay", data=["hapt"])
def stream_delay(bench):
    """The motion recordings, pushed a frame at a time to the default tagger's `stream(delay)`.
    A frame is half a second. The longest delay gives the labels of `predict`."""
    delays = [0, 4] if bench.quick else [0, 1, 2, 4, 8, 16, 32, 1000]
    found = bench.run(streamed, delays=delays, quick=bench.quick)
    columns = [found[key] for key in ("frames", "segments", "microseconds")]
    yield Table(
        ["Delay, frames", "Frames right, %", "Segment F1", "Processor time of a push, µs"],
        [list(row) for row in zip(delays, *columns, strict=True)],
    )
