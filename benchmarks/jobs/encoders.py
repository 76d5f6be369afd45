"""Pretrained encoders, under true, missing and weak labels."""

import os
from copy import deepcopy
from importlib.util import find_spec

import numpy as np

from benchmarks import crfsuite, data
from benchmarks.harness import Row, job, measure
from benchmarks.jobs.scorers import SECTION, costs
from benchmarks.jobs.weak_labels import ENTITY_SHARE, f1, fair_vote

BERT = "google-bert/bert-base-cased"
# Encoding the English sentences takes minutes on a CPU, so runs share a cache.
CACHE = os.environ.get("PSLEARN_ENCODER_CACHE", "build/encoded")
BATCH_WORDS = 400
DEV_STEP = 4  # the baselines are chosen on every fourth development sentence
COMPONENTS, VECTOR_LENGTH = 100, 3  # of the word vectors that CRFsuite gets


def encoder_of(kind):
    from pslearn.encoders import Transformer, WordVectors

    return {"vectors": WordVectors(BERT), "transformer": Transformer(BERT, cache=CACHE)}.get(kind)


def encode_english():
    """Fill the cache, and time the encoding of some sentences without it."""
    from pslearn.encoders import Transformer

    X, fresh = data.english("train")[0], Transformer(BERT, cache_size=0)
    fresh(X[:1])
    with measure() as used:
        fresh(X[::20])
    encoder_of("transformer")(X + data.english("test")[0])
    return {"rate": sum(map(len, X[::20])) / used["seconds"]}


def fit_english(kind, share, seed=0):
    from pslearn import SequenceTagger
    from pslearn.metrics import span_f1

    (X, y), test = data.english("train"), data.english("test")
    tagger = SequenceTagger(encoder=encoder_of(kind), random_state=seed)
    with measure() as used:
        tagger.fit(X, data.hide(y, share, seed))
    return {"f1": 100 * span_f1(test[1], tagger.predict(test[0])), **used}


def recurrent_english(share, seed, epochs=12, width=128, drop=0.3, rate=0.005):
    """A BiLSTM on the transformer's vectors, with valid transitions, at its best epoch on `dev`."""
    import torch
    from torch import nn

    from pslearn.inference import viterbi

    torch.manual_seed(seed)
    encoder, (X, y) = encoder_of("transformer"), data.english("train")
    names = sorted({tag for tags in y for tag in tags})
    hidden = data.hide([list(map(names.index, tags)) for tags in y], share, seed)
    labels = [torch.tensor([-100 if k is None else k for k in own]) for own in hidden]
    sample = np.vstack(encoder(X[::10]))
    mean, spread = sample.mean(0), sample.std(0)

    def batches(X):
        """Of sentences of one length, which need no padding."""
        vectors, lengths = encoder(X), np.array(list(map(len, X)))
        for n in np.unique(lengths):
            same = np.flatnonzero(lengths == n)
            for at in np.array_split(same, min(len(same), 1 + n * len(same) // BATCH_WORDS)):
                yield at, torch.from_numpy((np.stack([vectors[i] for i in at]) - mean) / spread)

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.enter = nn.Sequential(nn.Linear(len(mean), width), nn.GELU(), nn.Dropout(drop))
            self.lstm = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)
            self.leave = nn.Sequential(nn.Dropout(drop), nn.Linear(width, len(names)))

        def forward(self, x):
            x = x * nn.functional.dropout(torch.ones(len(x), 1, x.shape[2]), drop, self.training)
            return self.leave(self.lstm(self.enter(x))[0])

    valid = np.array([[b[0] != "I" or a[1:] == b[1:] for b in names] for a in names])

    def score(network, batches, y):
        truth, found = [], []
        for at, x in batches:
            with torch.no_grad():
                unary = network.eval()(x).numpy()
            unary[:, 0] += np.where(valid[names.index("O")], 0, -1e4)
            truth += [y[i] for i in at]
            found += [np.take(names, viterbi(own, np.where(valid, 0, -1e4))) for own in unary]
        return f1(truth, found)

    with measure() as used:
        train = [(x, torch.stack([labels[i] for i in at])) for at, x in batches(X)]
        train = [(x, own) for x, own in train if own.max() >= 0]
        X_dev, y_dev = (part[::DEV_STEP] for part in data.english("dev"))
        dev, network, states = list(batches(X_dev)), Network(), []
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
        steps = epochs * len(train)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, steps, pct_start=0.1)
        for _ in range(epochs):
            for k in torch.randperm(len(train)):
                optimiser.zero_grad()
                scores = network.train()(train[k][0])
                loss = nn.functional.cross_entropy(scores.mT, train[k][1], reduction="sum")
                (loss / (share * BATCH_WORDS)).backward()
                optimiser.step()
                schedule.step()
            states.append((score(network, dev, y_dev), deepcopy(network)))
    X_test, y_test = data.english("test")
    best = max(states, key=lambda state: state[0])[1]
    return {"f1": score(best, batches(X_test), y_test), **used}


def crfsuite_english(share, seed):
    """CRFsuite on its word features and the principal components of each word's vector."""
    from sklearn.decomposition import PCA

    (X, y), test = data.english("train"), data.english("test")
    words = sorted({word for sentence in X + test[0] for word in sentence})
    vectors = np.vstack(encoder_of("vectors")([words]))
    vectors = PCA(COMPONENTS, random_state=0).fit_transform(vectors)
    vectors *= VECTOR_LENGTH / np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = dict(zip(words, vectors.tolist(), strict=True))
    names = [f"component={k}" for k in range(COMPONENTS)]

    def features(words):
        pairs = zip(words, crfsuite.word_features(words), strict=True)
        return [dict(zip(names, rows[w], strict=True)) | dict.fromkeys(own, 1) for w, own in pairs]

    X, y = crfsuite.whole_sentences(X, y, data.kept(sum(map(len, y)), share, seed).sum(), seed)
    with crfsuite.model_file() as path:
        settings = {"c2": 0.1, "max_iterations": 100}
        with measure() as used:
            tagger = crfsuite.train(map(features, X), y, path, "lbfgs", settings)
        found = [tagger.tag(features(sentence)) for sentence in test[0]]
        tagger.close()
    return {"f1": f1(test[1], found), **used}


@job(SECTION, "English entities with pretrained encoders", data=["conll2003-crowd"])
def encoded_english(bench):
    """F1 on the test set, from the gold tags of the crowd corpus, with `WordVectors` and
    `Transformer` of bert-base-cased and otherwise defaults. The times of the fits leave out the
    transformer, whose vectors are cached. No transformer is fine-tuned: that is too slow on a CPU.

    On the transformer's vectors, the peer is a BiLSTM with cross-entropy on the labelled words and
    Viterbi over the valid transitions, with one seed, at the best of 12 epochs on 813 development
    sentences. On the word vectors that was behind CRFsuite with 25 features of words and 100
    principal components, which gets as many labels in whole sentences.
    """
    if bench.quick:  # it would download the model
        return
    encoding, runs = bench.run(encode_english, needs="transformers"), {}
    if encoding["rate"] is None:
        return
    for share in (1.0, 0.1):
        plain = runs[f"No encoder, {share:.0%}"] = bench.run(fit_english, kind=None, share=share)
        count = 1 if share == 1 else 5  # with all labels, CRFsuite has no seed
        theirs = {
            "CRFsuite": bench.seeds(crfsuite_english, share=share, count=count, peer="pycrfsuite"),
            "BiLSTM": bench.run(recurrent_english, share=share, seed=0, peer="torch"),
        }
        for kind, name, peer in [
            ("vectors", "`WordVectors`", "CRFsuite"),
            ("transformer", "`Transformer`", "BiLSTM"),
        ]:
            ours = bench.seeds(fit_english, kind=kind, share=share, count=5)
            runs |= {f"{name}, {share:.0%}": ours, f"{peer}, {share:.0%}": theirs[peer]}
            peers = {peer: theirs[peer]["f1"], "no encoder": plain["f1"]}
            yield Row(f"{name}, {share:.0%} of the labels", ours["f1"], peers)
    yield Row("Encoding by `Transformer`, on one thread", encoding["rate"], unit="words/s")
    yield costs(runs)


def weak_task(name):
    """Sentences, their weak labels, those taken at face value, a channel, and other splits."""
    from pslearn.annotation import Crowd, Unmarked

    if name == "crowd":
        X, votes = data.english("train")[0], data.crowd_votes()
        return X, votes, fair_vote(votes), Crowd(), None, data.english("test")
    if name in ("half", "thousand"):
        X, y = data.missed(name)
        return X, y, y, Unmarked(share=ENTITY_SHARE, by="name"), None, data.english("test")
    (X, y), dev, test = (data.distant(name, split) for split in ("train", "dev", "test"))
    return X, y, y, Unmarked("auto", by="name"), dev, test


def fit_weak(name, face_value=False, seed=0):
    from pslearn import SequenceTagger

    X, y, plain, channel, dev, test = weak_task(name)
    tagger = SequenceTagger(encoder=encoder_of("transformer"), random_state=seed)
    if face_value:
        tagger.fit(X, plain)
    else:
        tagger.set_params(annotation=channel).fit(X, y, validation=dev)
    return {"f1": f1(test[1], tagger.predict(test[0]))}


@job(
    SECTION,
    "Weak labels with a pretrained encoder",
    data=["conll2003-crowd", "conll2003-missed", "wikigold-distant", "webpage-distant"],
)
def encoded_weak(bench):
    """The crowd, the missed names and the distant labels of the other jobs, with the
    same channels, and `Transformer` of bert-base-cased. The baseline has that encoder too, and
    takes the labels, or the crowd's vote, at face value. Each has one seed."""
    if bench.quick or find_spec("transformers") is None:
        return
    for name, title in [
        ("crowd", "The crowd"),
        ("half", "Missed names, half"),
        ("thousand", "Missed names, a thousand marks"),
        ("wikigold", "Distant labels, wikigold"),
        ("webpage", "Distant labels, webpage"),
    ]:
        ours, plain = (bench.run(fit_weak, name=name, face_value=it) for it in (False, True))
        yield Row(title, ours["f1"], {"face value": plain["f1"]})
