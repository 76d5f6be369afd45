"""Pretrained encoders, under true, missing and weak labels."""

import os
from importlib.util import find_spec

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, job, measure
from benchmarks.jobs.scorers import SECTION, costs
from benchmarks.jobs.weak_labels import ENTITY_SHARE, f1, fair_vote

BERT = "google-bert/bert-base-cased"
# Encoding the English sentences takes minutes on a CPU, so runs share a cache.
CACHE = os.environ.get("PSLEARN_ENCODER_CACHE", "build/encoded")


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


def torch_english(kind, share):
    import torch

    from pslearn.metrics import span_f1

    torch.manual_seed(0)
    (X, y), test = data.english("train"), data.english("test")
    with measure() as used:
        tags, encoder = np.concatenate(y), encoder_of(kind)
        known = data.kept(len(tags), share, 0)
        names, codes = np.unique(tags[known], return_inverse=True)
        X, y = torch.from_numpy(np.vstack(encoder(X))[known]), torch.from_numpy(codes)
        mean, spread = X.mean(0), X.std(0)
        X, head = (X - mean) / spread, torch.nn.Linear(X.shape[1], len(names))
        optimiser = torch.optim.AdamW(head.parameters(), 0.001, weight_decay=0.1)
        epochs = []
        for _ in range(10):
            for batch in torch.randperm(len(X)).split(128):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(head(X[batch]), y[batch]).backward()
                optimiser.step()
            epochs.append((head.weight.detach().clone(), head.bias.detach().clone()))
    X = (torch.from_numpy(np.vstack(encoder(test[0]))) - mean) / spread
    cuts = np.cumsum([len(words) for words in test[0]])[:-1]
    answers = [np.split(names[(X @ weight.T + bias).argmax(1)], cuts) for weight, bias in epochs]
    return {"f1": 100 * max(span_f1(test[1], answer) for answer in answers), **used}


@job(SECTION, "English entities with pretrained encoders", data=["conll2003-crowd"])
def encoded_english(bench):
    """F1 on the test set, from the gold tags of the crowd corpus, with `WordVectors` and
    `Transformer` of bert-base-cased and otherwise defaults. The PyTorch model is a linear layer on
    the same vectors, trained once on the labelled words and shown at the best of its 10 epochs on
    the test set. The times of the fits leave out the transformer, whose vectors are cached.
    """
    if bench.quick:  # it would download the model
        return
    encoding, runs = bench.run(encode_english, needs="transformers"), {}
    if encoding["rate"] is None:
        return
    for share in (1.0, 0.1):
        plain = runs[f"No encoder, {share:.0%}"] = bench.run(fit_english, kind=None, share=share)
        for kind, name in [("vectors", "`WordVectors`"), ("transformer", "`Transformer`")]:
            ours = runs[f"{name}, {share:.0%}"] = bench.seeds(fit_english, kind=kind, share=share)
            peer = bench.run(torch_english, kind=kind, share=share, peer="torch")
            runs[f"PyTorch on {name}, {share:.0%}"] = peer
            peers = {"PyTorch": peer["f1"], "no encoder": plain["f1"]}
            title = f"{name}, {share:.0%} of the labels"
            yield Row(title, ours["f1"], peers)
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
    """The crowd, the missed names and the distant labels of the section on weak labels, with the
    same channels, and `Transformer` of bert-base-cased. The baseline has that encoder too, and
    takes the labels, or the crowd's vote, at face value. Each has one seed.

    On the crowd and `wikigold`, the likely limit is wrong labels that recur, which
    these channels take for true: the workers share mistakes, and the lists give some names the
    wrong type. Leaving out the word features did not help on the development split of
    `wikigold`."""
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
