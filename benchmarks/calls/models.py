"""The estimators, and the functions on tables of scores."""

import copy
import itertools
import pickle
import re
from pathlib import Path

import numpy as np

import pslearn
from benchmarks import crfsuite
from benchmarks.calls import group, text

_TOKEN = re.compile(r"\w+|\S")


def _features(X):
    return [crfsuite.word_features(words) for words in X]


def _crfsuite(X, y):
    return crfsuite.train(_features(X), y, "crf", "lbfgs", {"c2": 0.1, "max_iterations": 50})


@group("tokens", 1000, 30_000)
def training_on_words(n):
    from pslearn.active import suspects

    (X, y), tagger = text(n), pslearn.SequenceTagger
    folders = map(str, itertools.count())
    model, peer = tagger().fit(X, y), ("CRFsuite, 50 iterations", lambda: _crfsuite(X, y))
    corpus = tagger().encode(zip(X, y, strict=True), "corpus")
    listing = "listing CRFsuite's features", lambda: _features(X)
    yield "SequenceTagger.fit", lambda: tagger().fit(X, y), *peer
    yield (
        "SequenceTagger.fit, corpus",
        lambda: tagger().fit(corpus),
        "from lists",
        lambda: tagger().fit(X, y),
    )
    yield (
        "SequenceTagger.encode",
        lambda: tagger().encode(zip(X, y, strict=True), next(folders)),
        *listing,
    )
    yield "SequenceTagger.partial_fit", lambda: tagger().partial_fit(X, y), *listing
    more = copy.deepcopy(model)
    yield (
        "SequenceTagger.partial_fit, 5 sentences",
        lambda: more.partial_fit(X[:5], y[:5]),
        "predict",
        lambda: more.predict(X[:5]),
    )
    yield (
        "distill",
        lambda: pslearn.distill(model, X, progress=False),
        "fit on the teacher's labels",
        lambda: tagger().fit(X, model.predict(X)),
    )
    few = X[: len(X) // 5], y[: len(y) // 5]
    yield (
        "active.suspects, a fifth",
        lambda: suspects(tagger(), *few, 10),
        "five fits",
        lambda: [tagger().fit(*few) for _ in range(5)],
    )
    weights = model.coef_, model.feature_names_
    yield (
        "SequenceTagger.save",
        lambda: model.save("model"),
        "pickling names and weights",
        lambda: Path("pickle").write_bytes(pickle.dumps(weights)),
    )
    yield (
        "load",
        lambda: pslearn.load("model"),
        "unpickling them",
        lambda: pickle.loads(Path("pickle").read_bytes()),
    )
    ranking = "sorting the weights", lambda: np.argsort(weights[0], axis=None)
    yield "SequenceTagger.prune", lambda: copy.copy(model).prune(), *ranking
    yield "SequenceTagger.top_features", model.top_features, *ranking
    yield "SequenceTagger.top_transitions", model.top_transitions, *ranking


@group("tokens", 10, 100_000)
def tagging(n):
    from pslearn.active import suggest

    (X, y), train = text(n, 1), text(5000)
    model, crf = pslearn.SequenceTagger().fit(*train), _crfsuite(*train)
    raw, blank = [" ".join(words) for words in X], [[None] * len(words) for words in X]
    predict = "predict", lambda: model.predict(X)
    marginals = "predict_marginals", lambda: model.predict_marginals(X)
    yield "SequenceTagger.predict", predict[1], "CRFsuite", lambda: list(map(crf.tag, _features(X)))
    yield "SequenceTagger.predict, pinned", lambda: model.predict(X, pinned=y), *predict
    yield "SequenceTagger.predict_marginals", marginals[1], *predict
    yield "SequenceTagger.predict_nbest", lambda: model.predict_nbest(X, 5), *predict
    yield "SequenceTagger.score", lambda: model.score(X, y), *predict
    yield (
        "SequenceTagger.predict_spans",
        lambda: model.predict_spans(raw),
        "a regular expression and predict",
        lambda: model.predict(list(map(_TOKEN.findall, raw))),
    )
    whole, words = " ".join(raw), [word for own in X for word in own][:2000]
    yield (
        "SequenceTagger.tokenize",
        lambda: model.tokenize(whole),
        "a regular expression",
        lambda: [found.span() for found in _TOKEN.finditer(whole)],
    )
    yield (
        "SequenceTagger.explain, up to 2,000",
        lambda: model.explain(words),
        marginals[0],
        lambda: model.predict_marginals([words]),
    )
    yield "active.suggest", lambda: suggest(model, X, blank, 5), *marginals


@group("tokens", 300, 20_000)
def crf(n):
    import sklearn_crfsuite

    from pslearn.crfsuite import CRF

    words, y = text(n)
    X = [[dict.fromkeys(item, 1.0) for item in items] for items in _features(words)]
    ours, theirs = (kind(c2=0.1, max_iterations=30) for kind in (CRF, sklearn_crfsuite.CRF))
    calls = {"fit": (X, y), "predict": (X,), "predict_marginals": (X,), "score": (X, y)}
    calls |= {"predict_single": (X[0],), "predict_marginals_single": (X[0],)}
    yield from _alike("CRF", ours, "sklearn-crfsuite", theirs, calls)


def _alike(name, ours, baseline, theirs, calls, their_calls=None):
    for method, given in calls.items():
        other, arguments = (their_calls or {}).get(method, (method, given))
        mine, peer = getattr(ours, method), getattr(theirs, other)
        yield (
            f"{name}.{method}",
            lambda f=mine, a=given: f(*a),
            baseline,
            lambda f=peer, a=arguments: f(*a),
        )


def _rows(n, n_classes=10, width=50):
    rng = np.random.default_rng(0)
    y = np.arange(n) // 5 % n_classes
    return 0.3 * rng.normal(size=(n_classes, width))[y] + rng.normal(size=(n, width)), y


@group("rows", 100, 30_000)
def classifiers(n):
    import pandas as pd
    from sklearn.linear_model import LogisticRegression, SGDClassifier
    from sklearn.multiclass import OneVsRestClassifier

    X, y = _rows(n)
    rows, tags, peer = pslearn.WeakLabelClassifier, pslearn.MultiLabelClassifier, LogisticRegression
    calls = {"fit": (X, y), "score": (X, y)}
    calls |= dict.fromkeys(["predict", "predict_proba", "decision_function"], (X,))
    yield from _alike(
        "WeakLabelClassifier", model := rows(), "LogisticRegression", other := peer(), calls
    )
    yield (
        "WeakLabelClassifier.partial_fit",
        lambda: rows().partial_fit(X, y),
        "SGDClassifier",
        lambda: SGDClassifier("log_loss").partial_fit(X, y, np.arange(10)),
    )
    frame = pd.DataFrame(X)
    named = rows(alpha=0.01).fit(frame, y)
    yield (
        "WeakLabelClassifier.predict, data frame",
        lambda: named.predict(frame),
        "LogisticRegression",
        lambda: other.predict(frame),
    )
    sets, soft = (
        [{k, (k + 1) % 10} if i % 2 else {k} for i, k in enumerate(y.tolist())],
        other.predict_proba(X),
    )
    for kind, weak in {"sets": sets, "probabilities": soft}.items():
        yield (
            f"WeakLabelClassifier.fit, {kind}",
            lambda weak=weak: rows().fit(X, weak),
            "on classes",
            lambda: rows().fit(X, y),
        )
        yield (
            f"WeakLabelClassifier.score, {kind}",
            lambda weak=weak: model.score(X, weak),
            "on classes",
            lambda: model.score(X, y),
        )
    Y = np.eye(10, dtype=int)[y]
    calls |= {"fit": (X, Y), "score": (X, Y)}
    yield from _alike(
        "MultiLabelClassifier",
        tags(),
        "one LogisticRegression a label",
        OneVsRestClassifier(peer()),
        calls,
    )
    yield (
        "MultiLabelClassifier.partial_fit",
        lambda: tags().partial_fit(X, Y),
        "SGDClassifier",
        lambda: SGDClassifier("log_loss").partial_fit(X, y, np.arange(10)),
    )


@group("parts", 400, 40_000)
def structures(n):
    from sklearn.linear_model import LogisticRegression

    from pslearn.structures import Chain

    X, y = _rows(n, 4, 10)
    images, masks = list(X.reshape(-1, 10, 20, 10)), list(y.reshape(-1, 10, 20))
    chains, labels = list(X.reshape(-1, 20, 10)), y.reshape(-1, 20).tolist()
    path = np.column_stack([np.arange(19), np.arange(1, 20)])
    alone = {"fit": ("fit", (X, y)), "score": ("score", (X, y)), "predict": ("predict", (X,))}
    alone["predict_marginals"] = "predict_proba", (X,)
    for name, model, given, truth in [
        ("GridSegmenter", pslearn.GridSegmenter(), images, masks),
        ("GraphLabeler", pslearn.GraphLabeler(), [(x, path) for x in chains], labels),
        ("StructuredModel", pslearn.StructuredModel(Chain(4, 10)), chains, labels),
    ]:
        calls = {"fit": (given, truth), "score": (given, truth)}
        calls |= dict.fromkeys(["predict", "predict_marginals"], (given,))
        yield from _alike(
            name, model, "LogisticRegression on each part", LogisticRegression(), calls, alone
        )


@group("pixels", 32**2, 512**2)
def images(n):
    from skimage.feature import multiscale_basic_features
    from skimage.segmentation import random_walker

    from pslearn.images import pixel_features, segment

    side = round(n**0.5)
    distance = np.hypot(*np.mgrid[:side, :side] / side - 0.5)
    noise = np.random.default_rng(0).normal(0, 0.05, distance.shape)
    image = np.clip(0.3 + 0.3 * (distance < 0.3) + noise, 0, 1)
    strokes = np.select([distance < 0.05, distance > 0.65], [1, 0], -1)
    yield (
        "images.pixel_features",
        lambda: pixel_features(image),
        "multiscale_basic_features",
        lambda: multiscale_basic_features(image, workers=1),
    )
    yield (
        "images.segment",
        lambda: segment(image, strokes),
        "random_walker",
        lambda: random_walker(image, strokes + 1, mode="bf"),
    )


def _numpy_chain(unary, transitions, reduce):
    """The forward pass alone, over a batch of equally long sequences."""
    best = unary[:, 0]
    for t in range(1, unary.shape[1]):
        best = reduce(best[:, :, None] + transitions, axis=1) + unary[:, t]
    return best


@group("parts", 64, 64_000)
def tables_of_scores(n):
    from scipy.special import logsumexp, softmax

    from pslearn import inference

    rng = np.random.default_rng(0)
    unary, steps = rng.normal(size=(n, 8)), rng.normal(size=(8, 8))
    batch, lengths, y = unary.reshape(-1, 16, 8), np.full(n // 16, 16), rng.integers(8, size=n)
    best = "a forward pass in NumPy", lambda: _numpy_chain(batch, steps, np.max)
    summed = "a forward pass in NumPy", lambda: _numpy_chain(batch, steps, logsumexp)
    yield "inference.viterbi", lambda: inference.viterbi(unary, steps, lengths), *best
    yield "inference.chain_nbest", lambda: inference.chain_nbest(unary, steps, lengths, n=5), *best
    yield (
        "inference.chain_marginals",
        lambda: inference.chain_marginals(unary, steps, lengths),
        *summed,
    )
    yield "inference.chain_loss", lambda: inference.chain_loss(unary, steps, y, lengths), *summed
    alone = "the softmax of each part", lambda: softmax(unary[:, :2], axis=1)
    for name, shape in {"grid": (n // 8, 8), "volume": (n // 16, 4, 4)}.items():
        scores = unary[:, :2].reshape(*shape, 2)
        edges = [np.full(np.diff(scores[..., 0], axis=k).shape, 0.5) for k in range(len(shape))]
        for call, more in {"argmax": [], "marginals": [], "loss": [y.reshape(shape) % 2]}.items():
            function = getattr(inference, f"{name}_{call}")
            yield (
                f"inference.{name}_{call}",
                lambda f=function, a=(scores, *edges, *more): f(*a),
                *alone,
            )


@group("parts", 64, 16_000)
def torch_losses(n):
    import torch
    import torchcrf

    from pslearn.torch import ChainLoss, GridLoss, RowLoss

    scores, y = torch.randn(n // 16, 16, 8, requires_grad=True), torch.randint(8, (n // 16, 16))
    chain, row, grid, peer = (
        ChainLoss(8),
        RowLoss(8),
        GridLoss(8),
        torchcrf.CRF(8, batch_first=True),
    )
    rows, image = scores.view(-1, 8), scores.permute(2, 0, 1)[None]
    entropy = (
        "cross_entropy",
        lambda: torch.nn.functional.cross_entropy(rows, y.view(-1)).backward(),
    )
    yield (
        "torch.ChainLoss",
        lambda: chain(scores, y).backward(),
        "pytorch-crf",
        lambda: peer(scores, y).backward(),
    )
    yield (
        "torch.ChainLoss.decode",
        lambda: chain.decode(scores),
        "pytorch-crf",
        lambda: peer.decode(scores),
    )
    yield "torch.RowLoss", lambda: row(rows, y.view(-1)).backward(), *entropy
    yield "torch.GridLoss", lambda: grid(image, y[None]).backward(), *entropy


@group("weights", 10, 500)
def solvers(n):
    from scipy.optimize import minimize

    from pslearn import solvers

    rng = np.random.default_rng(0)
    A = rng.normal(size=(4 * n, n)) + 0.3

    class Logistic:
        n_weights = n

        def value_and_grad(self, w, alpha=0.0):
            margins = A @ w
            slope = alpha * w - A.T @ (1 / (1 + np.exp(margins))) / len(A)
            return np.logaddexp(0, -margins).mean() + alpha * w @ w / 2, slope

    peer = (
        "SciPy's L-BFGS-B",
        lambda: minimize(Logistic().value_and_grad, np.zeros(n), (0.01,), "L-BFGS-B", True),
    )
    yield "solvers.lbfgs", lambda: solvers.lbfgs(Logistic(), 0.01), *peer
    yield "solvers.bmrm", lambda: solvers.bmrm(Logistic(), 0.01), *peer
