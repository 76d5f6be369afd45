"""The two classifiers: candidate sets, and multi-label data with missing entries."""

import gzip

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, Table, job, measure

SECTION = "Weak labels"
N_LABELS = {"yeast": 14, "bibtex": 159}


def cross_validated(name, method, seed):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold
    from sklearn.preprocessing import StandardScaler

    from pslearn import WeakLabelClassifier

    X, sets, truth = data.candidate_sets(name)
    predicted = np.empty_like(truth)
    for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
        Z = StandardScaler().fit(X[train]).transform(X)
        if method == "averaging":
            rows, labels = np.transpose([(i, label) for i in train for label in sets[i]])
            weights = [1 / len(sets[i]) for i in rows]
            model = LogisticRegression(max_iter=1000).fit(Z[rows], labels, weights)
        else:
            y = truth[train] if method == "truth" else [sets[i] for i in train]
            model = WeakLabelClassifier(**{"loss": "ramp"} if method == "ramp" else {})
            model.fit(Z[train], y)
        predicted[test] = model.predict(Z[test])
    return 100 * float(np.mean(predicted == truth))


def candidates(name, n_seeds):
    return {
        method: [cross_validated(name, method, seed) for seed in range(n_seeds)]
        for method in ("defaults", "averaging", "ramp", "truth")
    }


@job(SECTION, "Candidate sets", data=["lost", "msrcv2"])
def candidate_sets(bench):
    """`WeakLabelClassifier` with defaults, on standardised features: accuracy against the true
    class over five shuffled folds. Averaging is scikit-learn's logistic regression with each row's
    weight shared among its candidates. The last two are ours with `loss="ramp"`, and ours when
    given the true classes."""
    for name, title in (("lost", "Lost"), ("msrcv2", "MSRCv2")):
        found = bench.run(candidates, name=name, n_seeds=1 if bench.quick else 3)
        others = {"averaging": found["averaging"], "ramp": found["ramp"], "truth": found["truth"]}
        yield Row(title, found["defaults"], others, "%")


def multilabel_data(name, split):
    if name == "scene":
        arrays = data.arrays(name)
        return arrays[f"X_{split}"], arrays[f"y_{split}"].astype(float)
    from scipy import sparse

    text = gzip.decompress(data.path(f"{name}/{name}-{split}.arff.gz").read_bytes()).decode()
    head, body = text.split("@data")
    lines = body.strip().splitlines()
    if lines[0].startswith("{"):
        table = np.zeros((len(lines), head.count("@attribute")))
        for row, line in zip(table, lines, strict=True):
            for column, value in map(str.split, line.strip("{}").split(",")):
                row[int(column)] = float(value)
    else:
        table = np.loadtxt(lines, delimiter=",")
    X, y = np.hsplit(table, [-N_LABELS[name]])
    return sparse.csr_array(X) if lines[0].startswith("{") else X, y


def per_label(X, y, X_test):
    from sklearn.linear_model import LogisticRegression

    chances = np.empty((X_test.shape[0], y.shape[1]))
    for k, column in enumerate(y.T):
        known = np.flatnonzero(~np.isnan(column))
        if np.ptp(column[known]) == 0:
            chances[:, k] = column[known[0]]
        else:
            model = LogisticRegression(max_iter=1000).fit(X[known], column[known])
            chances[:, k] = model.predict_proba(X_test)[:, 1]
    return chances


def multilabel(name, n_seeds):
    """For each method, each score's list over the seeds."""
    from sklearn.metrics import f1_score, roc_auc_score

    from pslearn import MultiLabelClassifier
    from pslearn.annotation import Unmarked

    (X, full), (X_test, truth) = (multilabel_data(name, split) for split in ("train", "test"))

    def ours(y, **settings):
        return MultiLabelClassifier(**settings).fit(X, y).predict_proba(X_test)

    def scores(chances):
        return [
            100 * np.mean((chances > 0.5) != truth),
            100 * f1_score(truth, chances > 0.5, average="micro"),
            100 * roc_auc_score(truth.ravel(), chances.ravel()),
        ]

    methods = {
        "ours": ours,
        "per-label logistic regression": lambda y: per_label(X, y, X_test),
        "missing taken as 0": lambda y: ours(np.nan_to_num(y)),
        "positives only, `Unmarked(0.2)`": lambda y: ours(y == 1, annotation=Unmarked(0.2)),
    }
    kept = [data.kept(full.size, 0.2, seed).reshape(full.shape) for seed in range(n_seeds)]
    found = {
        title: np.transpose([scores(method(np.where(known, full, np.nan))) for known in kept])
        for title, method in methods.items()
    }
    found["every entry known"] = np.array(scores(ours(full)))
    return {"rows": [[name, title, *figures.tolist()] for title, figures in found.items()]}


@job(SECTION, "Many labels, 80% of the entries missing", data=["scene", "yeast", "bibtex"])
def missing_entries(bench):
    """`MultiLabelClassifier` with defaults, on each set's own split, in percent over all test
    entries. Per-label logistic regression is scikit-learn's with its defaults, on each label's
    known entries. The other rows are ours too; "positives only" loses the known zeros as well."""
    rows = []
    for name in ("scene", "yeast", "bibtex"):
        rows += bench.run(multilabel, name=name, n_seeds=1 if bench.quick else 5)["rows"]
    yield Table(["Data", "Method", "Hamming loss", "micro-F1", "AUC"], rows)


def many_labels(n_rows):
    from scipy import sparse

    from pslearn import MultiLabelClassifier
    from pslearn.annotation import Unmarked

    rng = np.random.default_rng(0)
    tags = rng.integers(1000, size=(n_rows, 3))
    words = np.hstack([tags, 1000 + tags, rng.integers(5000, size=(n_rows, 14))])
    rows = np.arange(n_rows)[:, None]
    X = sparse.csr_array((np.ones(words.size), (rows.repeat(20), words.ravel())), (n_rows, 5000))
    y = sparse.csr_array((np.ones(tags.size), (rows.repeat(3), tags.ravel())), (n_rows, 1000))
    y.data = (rng.random(y.nnz) < 0.5).astype(float)
    with measure() as used:
        MultiLabelClassifier(annotation=Unmarked(0.5)).fit(X, y)
    return used


@job("Large data", "A thousand labels", timing=True)
def thousand_labels(bench):
    """`MultiLabelClassifier` on generated rows with 20 of 5,000 words and three of 1,000 labels,
    half of them marked. Under `Unmarked` every entry counts. Memory is the peak of `fit` beyond
    its input."""
    sizes = [500] if bench.quick else [10_000, 40_000]
    runs = {n: bench.run(many_labels, n_rows=n) for n in sizes}
    yield Table(
        ["Rows", "`fit`, s", "Memory, MiB"],
        [[f"{n:,}", run["seconds"], run["extra_mib"]] for n, run in runs.items()],
    )
