"""Published rules that mark spans: kept in the tagger, as votes alone, and beside true labels."""

import contextlib
import io
import time
from collections import Counter

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, job
from benchmarks.jobs.weak_labels import f1

SECTION = "Weak labels"
SETS = {"ncbi": "NCBI", "laptop": "laptop", "wikigold": "wikigold"}
FOLDERS = [f"{name}-rules" for name in SETS]


def majority(votes):
    """Each token's commonest vote. Ties go to an I- tag, and silence is O."""

    def best(token):
        counts = Counter(token.values())
        return max(counts, key=lambda tag: (counts[tag], tag[0] == "I"), default="O")

    return [[best(token) for token in sentence] for sentence in votes]


def spans_of(tags):
    spans = []
    for at, tag in enumerate(tags):
        if tag[0] == "I" and spans and spans[-1][1:] == (at, tag[2:]):
            spans[-1] = (spans[-1][0], at + 1, tag[2:])
        elif tag != "O":
            spans.append((at, at + 1, tag[2:]))
    return spans


def rule_numbers(votes):
    return sorted({j for sentence in votes for token in sentence for j in token})


def replayed(*splits):
    """Rules that give the recorded spans of each sentence of these splits."""
    pairs = [pair for X, _, votes in splits for pair in zip(X, votes, strict=True)]

    def rule(j):
        found = {tuple(x): spans_of([token.get(j, "O") for token in own]) for x, own in pairs}
        return lambda words: found[tuple(words)]

    return {f"rule {j}": rule(j) for j in rule_numbers([own for _, own in pairs])}


def splits(name, quick):
    parts = [data.rule_votes(name, split) for split in ("train", "dev", "test")]
    return [[column[:60] for column in part] for part in parts] if quick else parts


def timed_fit(seed, X, y=None, **parameters):
    from pslearn import SequenceTagger

    start = time.process_time()
    tagger = SequenceTagger(random_state=seed, **parameters).fit(X, y)
    return tagger, time.process_time() - start


def fit_without_labels(name, quick, seed):
    from pslearn.annotation import Rules

    train, _, test = splits(name, quick)
    (X, _, votes), (X_test, y_test, votes_test) = train, test
    plain, plain_seconds = timed_fit(seed, X, majority(votes))
    kept, seconds = timed_fit(seed, X, rules=replayed(train, test))
    return {
        "vote": f1(y_test, majority(votes_test)),
        "on the vote": f1(y_test, plain.predict(X_test)),
        "rules": f1(y_test, kept.predict(X_test)),
        "votes": f1(y_test, timed_fit(seed, X, votes, annotation=Rules())[0].predict(X_test)),
        "cost": seconds / plain_seconds,
    }


def label_model_f1(seed, train, test, labels, labels_test):
    """The scores of a label model's own tags, and of our tagger trained on them."""
    tagger = timed_fit(seed, train[0], labels)[0]
    return {"itself": f1(test[1], labels_test), "tagger": f1(test[1], tagger.predict(test[0]))}


def fit_snorkel(name, quick):
    from snorkel.labeling.model import LabelModel

    train, _, test = splits(name, quick)
    numbers = rule_numbers(train[2])
    tags = ["O", *sorted({tag for s in train[2] + test[2] for t in s for tag in t.values()})]
    index = {None: -1} | {tag: k for k, tag in enumerate(tags)}

    def matrix(votes):
        return np.array([[index[t.get(j)] for j in numbers] for s in votes for t in s])

    model = LabelModel(len(tags), verbose=False)
    model.fit(matrix(train[2]), seed=0, progress_bar=False)

    def labels(votes):
        rows, which = np.unique(matrix(votes), axis=0, return_inverse=True)
        best = np.where((rows < 0).all(axis=1), 0, 1 + model.predict_proba(rows)[:, 1:].argmax(1))
        flat = iter(best[which.ravel()].tolist())
        return [[tags[next(flat)] for _ in sentence] for sentence in votes]

    return label_model_f1(0, train, test, labels(train[2]), labels(test[2]))


def fit_skweak(name, quick):
    from skweak.generative import HMM
    from spacy.tokens import Doc, Span
    from spacy.vocab import Vocab

    train, _, test = splits(name, quick)
    numbers, vocab = rule_numbers(train[2]), Vocab()

    def document(words, votes):
        doc = Doc(vocab, words)
        for j in numbers:
            spans = spans_of([token.get(j, "O") for token in votes])
            doc.spans[f"rule{j}"] = [Span(doc, *span) for span in spans]
        return doc

    def tags(doc):
        found = ["O"] * len(doc)
        for span in doc.spans["hmm"]:
            found[span.start : span.end] = [f"I-{span.label_}"] * len(span)
            found[span.start] = f"B-{span.label_}"
        return found

    docs, docs_test = (list(map(document, X, votes)) for X, _, votes in (train, test))
    model = HMM("hmm", sorted({tag[2:] for s in train[2] for t in s for tag in t.values()}))
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model.fit(docs)
    labels = ([tags(model(doc)) for doc in own] for own in (docs, docs_test))
    return label_model_f1(0, train, test, *labels)


@job(SECTION, "Rules and no true labels", data=FOLDERS)
def rules_alone(bench):
    """The published rules of three corpora, as the WRENCH benchmark records them. Raw words,
    default settings, F1 on the test split. The vote is each token's majority among the rules that
    fire, with ties to an `I-` tag.

    With `rules=` the rules run at prediction, so the baselines are the vote and the label models'
    own tags. With `Rules()` they do not, so the baselines are our tagger trained on those tags.
    Snorkel's `LabelModel` reads tokens, with silence as `O`, and skweak's `HMM` reads spans. Both
    have their defaults. The time is that of the processor, over that of a fit on the vote.
    """
    found = {
        name: bench.seeds(fit_without_labels, name=name, quick=bench.quick, count=5)
        for name in SETS
    }
    peers = {
        name: {
            "Snorkel": bench.run(fit_snorkel, name=name, quick=bench.quick, needs="snorkel"),
            "skweak": bench.run(fit_skweak, name=name, quick=bench.quick, needs="skweak"),
        }
        for name in SETS
    }

    def average(key):
        return np.mean([own[key] for own in found.values()], axis=0).tolist()

    for ours, label, key, baseline, theirs in [
        ("rules", "`rules=`", "vote", "the vote", "itself"),
        ("votes", "`Rules()`", "on the vote", "tagger on the vote", "tagger"),
    ]:
        for name, title in SETS.items():
            beside = {baseline: found[name][key]}
            beside |= {peer: result[theirs] for peer, result in peers[name].items()}
            yield Row(f"F1, {label}, {title}", found[name][ours], beside)
        beside = {baseline: average(key)}
        yield Row(f"F1, {label}, average", average(ours), beside)
    slowest = max((own["cost"] for own in found.values()), key=np.mean)
    yield Row("Time with `rules=`, on the slowest set", slowest, unit="×")


def fit_with_labels(name, quick, seed):
    train, dev, test = splits(name, quick)
    X, y = dev[0] + train[0], dev[1] + [None] * len(train[0])
    both, seconds = timed_fit(seed, X, y, rules=replayed(train, dev, test))
    return {
        "both": f1(test[1], both.predict(test[0])),
        "labels": f1(test[1], timed_fit(seed, dev[0], dev[1])[0].predict(test[0])),
        "vote": f1(test[1], majority(test[2])),
        "cost": seconds / timed_fit(seed, X, dev[1] + train[1])[1],
    }


@job(SECTION, "Rules and a few true labels", data=FOLDERS)
def rules_with_labels(bench):
    """The same rules, with the true labels of the development split and the unlabelled text of the
    training split. The time is over that of a plain fit on all of that text with true labels."""
    costs = []
    for name, title in SETS.items():
        found = bench.seeds(fit_with_labels, name=name, quick=bench.quick)
        beside = {"true labels alone": found["labels"], "the vote": found["vote"]}
        yield Row(f"F1, {title}", found["both"], beside)
        costs.append(found["cost"])
    yield Row("Time, on the slowest set", max(costs, key=np.mean), unit="×")
