"""The calls that make, merge, convert and score labels."""

import re
from collections import Counter
from itertools import chain, groupby

import numpy as np

from benchmarks.calls import group, text
from pslearn import annotation, datasets, io, metrics, rules, signals


def _flat(y):
    return list(chain.from_iterable(y))


def _majority(votes):
    return [Counter(own.values()).most_common(1) for own in votes]


def _runs(labels):
    return [(label, len(list(run))) for label, run in groupby(labels)]


@group("tokens", 100, 100_000)
def channels(n):
    from sklearn.metrics import confusion_matrix

    _, y = text(n)
    rng, classes = np.random.default_rng(0), sorted(set(flat := _flat(y)))
    drawn = (
        "a random choice for each label",
        lambda: [rng.choice(classes, len(own)).tolist() for own in y],
    )
    matrix = annotation.Noisy(0.2).mixing_matrix(classes)
    crowd = annotation.Crowd(dict.fromkeys(range(5), matrix))
    for channel in [
        *(annotation.Noisy(0.2), annotation.Unmarked(0.5), annotation.Independent(0.2), crowd),
        *(annotation.Complementary(), annotation.MissingAtRandom(0.5), annotation.Timestamps()),
    ]:
        yield (
            f"{type(channel).__name__}.sample",
            lambda c=channel: c.sample(y, random_state=0),
            *drawn,
        )
    yield "datasets.hide_labels", lambda: datasets.hide_labels(y, 0.5), *drawn
    votes, noisy = crowd.sample(y, random_state=0), annotation.Noisy(0.2).sample(y, random_state=0)
    rows = _flat(votes)
    marks = [[{k: v for k, v in own.items() if v != "O"} for own in row] for row in votes]
    table = np.searchsorted(classes, [list(own.values()) for own in rows])
    majority = "the majority by Counter", lambda: _majority(rows)
    yield "Crowd.merge, spans", lambda: annotation.Crowd().merge(votes), *majority
    yield "Crowd.merge, rows", lambda: annotation.Crowd().merge(rows), *majority
    yield "Crowd.fit, matrix", lambda: annotation.Crowd().fit(table), *majority
    yield "Rules.merge, spans", lambda: annotation.Rules().merge(marks), *majority
    yield "Rules.merge, matrix", lambda: annotation.Rules().merge(table), *majority
    yield (
        "MixingMatrix.estimate",
        lambda: annotation.MixingMatrix.estimate(y, noisy),
        "confusion_matrix",
        lambda: confusion_matrix(flat, _flat(noisy)),
    )
    sources = annotation.Sources({"cheap": None})
    yield (
        "Sources.wrap",
        lambda: sources.wrap("cheap", y),
        "a comprehension",
        lambda: [[{"cheap": tag} for tag in own] for own in y],
    )


@group("classes", 3, 300)
def theory(n):
    matrix = annotation.Noisy(0.2).mixing_matrix(n)
    virtual, p = annotation.virtual_labels(matrix), np.full(n, 1 / n)
    inverse = "the pseudo-inverse", lambda: np.linalg.pinv(matrix)
    yield "annotation.virtual_labels", lambda: annotation.virtual_labels(matrix), *inverse
    yield "annotation.calibration", lambda: annotation.calibration(matrix, virtual), *inverse
    yield "annotation.weak_loss", lambda: annotation.weak_loss(np.log, virtual)(p), *inverse
    yield (
        "annotation.equivalent_loss",
        lambda: annotation.equivalent_loss(np.log, matrix)(p),
        *inverse,
    )


@group("tokens", 100, 100_000)
def name_lists(n):
    X, y = text(n)
    names = [
        " ".join(words[a:b])
        for words, tags in zip(X, y, strict=True)
        for a, b, _ in io.tags_to_spans(tags)
    ]
    listed, pattern = rules.Names(names, "PER"), rules.Pattern(r"[A-Z]\w+", "LOC")
    known, regex, both = (
        {tuple(name.split()) for name in names},
        re.compile(r"[A-Z]\w+"),
        {0: listed, 1: pattern},
    )

    def looked_up():
        return [
            [(i, k) for i in range(len(w)) for k in (1, 2, 3) if tuple(w[i : i + k]) in known]
            for w in X
        ]

    yield (
        "rules.Names, making it",
        lambda: rules.Names(names, "PER")(X[0]),
        "a set of tuples",
        lambda: {tuple(name.split()) for name in names},
    )
    yield "rules.Names", lambda: list(map(listed, X)), "looking up n-grams", looked_up
    yield (
        "rules.Pattern",
        lambda: list(map(pattern, X)),
        "re.finditer",
        lambda: [list(regex.finditer(" ".join(w))) for w in X],
    )
    yield "rules.vote", lambda: rules.vote(both, X), "looking up n-grams", looked_up
    yield "rules.report", lambda: rules.report(both, X, y), "looking up n-grams", looked_up


@group("tokens", 100, 100_000)
def scores(n):
    from seqeval import metrics as seqeval
    from sklearn import metrics as sklearn

    _, y = text(n)
    guess = annotation.Unmarked(0.8).sample(y, random_state=0)
    a, b = np.unique([_flat(y), _flat(guess)], return_inverse=True)[1].reshape(2, -1)
    for ours, theirs in {
        "f1": "f1_score",
        "precision": "precision_score",
        "recall": "recall_score",
        "report": "classification_report",
    }.items():
        mine, peer = getattr(metrics, f"span_{ours}"), getattr(seqeval, theirs)
        yield (
            f"metrics.span_{ours}",
            lambda f=mine: f(y, guess),
            "seqeval",
            lambda f=peer: f(y, guess),
        )
    yield (
        "metrics.accuracy",
        lambda: metrics.accuracy(y, guess),
        "seqeval",
        lambda: seqeval.accuracy_score(y, guess),
    )
    yield (
        "metrics.accuracy, arrays",
        lambda: metrics.accuracy(a, b),
        "scikit-learn",
        lambda: sklearn.accuracy_score(a, b),
    )
    yield (
        "metrics.class_report",
        lambda: metrics.class_report(a, b),
        "scikit-learn",
        lambda: sklearn.classification_report(a, b),
    )
    jaccard = "scikit-learn", lambda: sklearn.jaccard_score(a, b, average="macro")
    yield "metrics.dice", lambda: metrics.dice([a[None]], [b[None]]), *jaccard
    yield "metrics.iou", lambda: metrics.iou([a[None]], [b[None]]), *jaccard
    p = np.random.default_rng(0).dirichlet(np.ones(a.max() + 1), len(a))
    yield (
        "metrics.calibration_error",
        lambda: metrics.calibration_error(a, p, np.arange(p.shape[1])),
        "log_loss",
        lambda: sklearn.log_loss(a, p, labels=np.arange(p.shape[1])),
    )
    runs = "listing the runs", lambda: list(map(_runs, y + guess))
    yield "metrics.segment_f1", lambda: metrics.segment_f1(y, guess), *runs
    yield "metrics.edit_score", lambda: metrics.edit_score(y, guess), *runs
    spans, entities = (
        list(map(io.tags_to_spans, y)),
        ("seqeval's get_entities", lambda: list(map(seqeval.sequence_labeling.get_entities, y))),
    )
    yield "io.tags_to_spans", lambda: list(map(io.tags_to_spans, y)), *entities
    yield (
        "io.spans_to_tags",
        lambda: [io.spans_to_tags(s, len(t)) for s, t in zip(spans, y, strict=True)],
        *entities,
    )
    yield "io.convert_scheme", lambda: io.convert_scheme(y, "BIOES"), *entities


@group("frames", 100, 300_000)
def recordings(n):
    rows = [(start, start + 20, start % 3) for start in range(0, n, 20)]

    def filled():
        labels = np.empty(n, object)
        for start, end, label in rows:
            labels[start:end] = label
        return labels.tolist()

    labels, rng = filled(), np.random.default_rng(0)
    yield (
        "signals.labels_from_intervals",
        lambda: signals.labels_from_intervals(rows, n),
        "filling slices",
        filled,
    )
    yield (
        "signals.intervals_from_labels",
        lambda: signals.intervals_from_labels(labels),
        "listing the runs",
        lambda: _runs(labels),
    )
    samples = rng.normal(size=(n, 3))
    features = signals.window_features(samples)
    yield (
        "signals.window_features",
        lambda: signals.window_features(samples),
        "summing down its result",
        lambda: features.cumsum(axis=0),
    )
    windows = signals.WindowStream(3)
    yield (
        "signals.WindowStream",
        lambda: windows.push(samples),
        "summing down its result",
        lambda: features[:, :51].cumsum(axis=0),
    )
    noise = "drawing normal features", lambda: rng.normal(size=(n, 8)).tolist()
    yield "datasets.make_recordings", lambda: datasets.make_recordings(n // 100, 100), *noise
    yield "datasets.make_chain", lambda: datasets.make_chain(n // 10), *noise
    yield "datasets.generate_text", lambda: list(datasets.generate_text(n)), *noise
    yield "datasets.load_digit_strings", lambda: datasets.load_digit_strings(n // 100, 1), *noise
