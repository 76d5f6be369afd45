"""Scores beyond linear: a hidden layer and a scikit-learn classifier."""

import gzip
import time

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, job, measure

SECTION = "Scorers"
UNITS = 256


def percent(y_true, y_pred):
    return 100 * float(np.mean(np.hstack(y_true) == np.hstack(y_pred)))


def costs(runs):
    """A table of the time and peak memory of each kind of fit."""
    rows = [[name, run["seconds"], run["peak_mib"]] for name, run in runs.items()]
    return Table(["Fit", "Seconds", "Peak MiB of the process"], rows)


def fit_letters(share, hidden, quick, seed=0):
    from pslearn import SequenceTagger

    (X, y), test = data.letters("train"), data.letters("test")
    X, y = (X[:100], y[:100]) if quick else (X, y)
    tagger = SequenceTagger(hidden=hidden, random_state=seed, max_iter=3 if quick else None)
    with measure() as used:
        tagger.fit(X, data.hide(y, share, seed))
    return {"accuracy": percent(test[1], tagger.predict(test[0])), **used}


def torch_letters(share, epochs, enough=100.0):
    """The best test accuracy after any epoch, and the training time until it is ``enough``."""
    import torch
    from torch.nn.utils.rnn import pad_sequence

    from pslearn.torch import ChainLoss

    def padded(X, y):
        rows = [torch.tensor(x, dtype=torch.float32) for x in X]
        labels = [torch.tensor([-100 if k is None else k for k in word]) for word in y]
        mask = pad_sequence([torch.ones(len(x), dtype=torch.bool) for x in X], True)
        return pad_sequence(rows, True), pad_sequence(labels, True, -100), mask

    torch.manual_seed(0)
    X, y = data.letters("train")
    (X, y, mask), test = padded(X, data.hide(y, share, 0)), padded(*data.letters("test"))
    layers = torch.nn.Linear(128, UNITS), torch.nn.ReLU(), torch.nn.Linear(UNITS, 26)
    network, chain = torch.nn.Sequential(*layers), ChainLoss(26, loss="likelihood")
    groups = [{"params": network.parameters()}, {"params": chain.parameters(), "lr": 0.03}]
    optimiser = torch.optim.AdamW(groups, 0.003, weight_decay=0.01)
    falling = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, epochs)
    best = seconds = 0.0
    for _ in range(epochs):
        started = time.perf_counter()
        for batch in torch.randperm(len(X)).split(32):
            optimiser.zero_grad()
            chain(network(X[batch]), y[batch], mask[batch]).backward()
            optimiser.step()
        falling.step()
        seconds += time.perf_counter() - started
        with torch.no_grad():
            right = chain.decode(network(test[0]), test[2]) == test[1]
        best = max(best, 100 * right[test[2]].float().mean().item())
        if best >= enough:
            break
    return {"accuracy": best, "seconds": seconds}


@job(SECTION, "Handwritten letters with a hidden layer", data=["ocr"])
def hidden_letters(bench):
    """Accuracy on fold 1 of the handwritten words, with `hidden=256` and otherwise defaults. The
    PyTorch model is the same layer under `ChainLoss`, trained once by AdamW for 20 epochs with a
    falling rate, and shown at its best epoch on the test set.
    """
    runs = {}
    for share in [1.0, 0.3][: 1 if bench.quick else 2]:
        ours = bench.seeds(fit_letters, share=share, hidden=UNITS, quick=bench.quick)
        runs[f"`hidden=256`, {share:.0%} of the labels"] = ours
        peers = {}
        if not bench.quick:
            peer = bench.run(torch_letters, share=share, epochs=20, needs="torch")
            linear = bench.run(fit_letters, share=share, hidden=None, quick=False)
            runs |= {f"PyTorch, {share:.0%}": peer, f"Linear, {share:.0%}": linear}
            peers = {"PyTorch": peer["accuracy"], "linear scores": linear["accuracy"]}
        yield Row(f"{share:.0%} of the labels", ours["accuracy"], peers, "%")
    yield costs(runs)


@job(SECTION, "Time to train a hidden layer", timing=True, data=["ocr"])
def hidden_speed(bench):
    """The default fit of `hidden_letters`, trials and calibration included, on one thread. The
    PyTorch model's clock stops when it reaches 95% on the test set, or after its 20 epochs.

    Each side is timed once. Our clock does not stop at 95%: it runs for the whole fit."""
    if bench.quick:
        return
    ours = bench.run(fit_letters, share=1.0, hidden=UNITS, quick=False)
    peer = bench.run(torch_letters, share=1.0, epochs=20, enough=95.0, needs="torch")
    yield Row("Time to 95%", ours["seconds"], {"PyTorch": peer["seconds"]}, "s")
    yield Row("Accuracy then", ours["accuracy"], {"PyTorch": peer["accuracy"]}, "%")


def printed_letters(labels, n, seed):
    """Training rows and weak labels, and the test rows and their letters as numbers."""
    (file,) = data.path("letter").glob("*.csv.gz")
    with gzip.open(file, "rt") as lines:
        table = np.loadtxt(lines, str, delimiter=",", skiprows=1)
    X, y = table[:, 1:].astype(float), np.unique(table[:, 0], return_inverse=True)[1]
    rng, truth = np.random.default_rng(seed), y[:n]
    if labels == "wrong":
        weak = np.where(rng.random(n) < 0.3, (truth + rng.integers(1, 26, n)) % 26, truth).tolist()
    else:
        others = np.argsort(rng.random((n, 25)), axis=1)[:, :3] + 1
        weak = [
            {k, *((k + row) % 26).tolist()} for k, row in zip(truth.tolist(), others, strict=True)
        ]
    return X[:n], weak, X[16_000:], y[16_000:]


def fit_printed(labels, scorer, quick, seed=0):
    from sklearn.ensemble import ExtraTreesClassifier

    from pslearn import WeakLabelClassifier
    from pslearn.annotation import Noisy

    X, y, X_test, y_test = printed_letters(labels, 300 if quick else 16_000, seed)
    options = {
        "hidden": {"hidden": UNITS},
        "trees": {"estimator": ExtraTreesClassifier(5 if quick else 100)},
        "linear": {},
    }[scorer]
    channel = Noisy(0.3) if labels == "wrong" else None
    model = WeakLabelClassifier(annotation=channel, random_state=seed, **options)
    with measure() as used:
        model.fit(X, y)
    return {"accuracy": percent(y_test, model.predict(X_test)), **used}


def forest_printed(labels):
    """Trees twice: the first ones' out-of-bag answers choose the labels for the second."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    X, y, X_test, y_test = printed_letters(labels, 16_000, 0)
    given = np.zeros((len(y), 26))
    for row, own in zip(given, y, strict=True):
        row[list(own) if labels == "candidates" else own] = 1
    with measure() as used:
        first = ExtraTreesRegressor(
            max_features="sqrt", bootstrap=True, oob_score=True, random_state=0
        ).fit(X, given)
        likelihood = given if labels == "candidates" else np.where(given, 0.7, 0.3 / 25)
        # Squared, since the trees' shares are too flat.
        chosen = (likelihood * (first.oob_prediction_**2 + 1e-9)).argmax(axis=1)
        forest = ExtraTreesClassifier(random_state=0).fit(X, chosen)
    return {"accuracy": percent(y_test, forest.predict(X_test)), **used}


@job(SECTION, "Printed letters with wrong labels and candidate sets", data=["letter"])
def printed(bench):
    """16,000 rows train and 4,000 test. Either 30% of the labels are wrong, under `Noisy(0.3)`, or
    each is a set of the true letter and three others. `estimator=` is scikit-learn's default
    `ExtraTreesClassifier`. The peer fits such trees to the labels as they are, weighs their
    out-of-bag answers against each row's label or candidates, and fits again to the likeliest.
    These two and the linear scores have one seed."""
    if bench.quick:
        found = bench.run(fit_printed, labels="wrong", scorer="trees", quick=True)
        yield Row("30% wrong, `estimator=`", found["accuracy"], unit="%")
        return
    runs = {}
    for labels, name in [("wrong", "30% wrong"), ("candidates", "Candidate sets")]:
        own = {
            "`hidden=256`": bench.seeds(
                fit_printed, labels=labels, scorer="hidden", quick=False, count=5
            ),
            "`estimator=`": bench.run(fit_printed, labels=labels, scorer="trees", quick=False),
            "forest": bench.run(forest_printed, labels=labels, peer="sklearn"),
            "linear scores": bench.run(fit_printed, labels=labels, scorer="linear", quick=False),
        }
        peers = {peer: own[peer]["accuracy"] for peer in ("forest", "linear scores")}
        for scorer in ["`hidden=256`", "`estimator=`"]:
            yield Row(f"{name}, {scorer}", own[scorer]["accuracy"], peers, "%")
        runs |= {f"{name}, {scorer}": run for scorer, run in own.items()}
    yield costs(runs)
