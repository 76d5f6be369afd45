"""Labels that are wrong in a way that the classifier is not told."""

import numpy as np

from benchmarks import data
from benchmarks.harness import Row, job
from benchmarks.jobs.keyword_rules import questions

RATE = 0.35


def standardised(X, X_test, y, y_test):
    from sklearn.preprocessing import StandardScaler

    scale = StandardScaler().fit(X).transform
    return scale(X), scale(X_test), y, y_test


def digits():
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    X, y = load_digits(return_X_y=True)
    return standardised(*train_test_split(X, y, test_size=1 / 3, random_state=0))


def scenes():
    arrays = data.arrays("scene")
    y, y_test = (arrays[f"y_{split}"].argmax(axis=1) for split in ("train", "test"))
    return standardised(arrays["X_train"], arrays["X_test"], y, y_test)


SETS = {"digits": digits, "scenes": scenes, "TREC": questions}


def noisy_tasks(name, n_seeds):
    X, X_test, y, y_test = SETS[name]()
    c = y.max() + 1
    for seed in range(n_seeds):
        rng, matrix = np.random.default_rng(seed), np.eye(c)
        wrong, given = rng.permutation(c)[: c // 2 * 2].reshape(2, -1)
        matrix[wrong, wrong], matrix[given, wrong] = 1 - RATE, RATE
        labels = (rng.random(len(y)) > matrix.cumsum(axis=0)[:-1, y]).sum(axis=0)
        yield seed, X, labels, matrix, X_test, y_test


def fit_noisy(name, n_seeds):
    from pslearn import WeakLabelClassifier
    from pslearn.annotation import MixingMatrix, Noisy

    found = {"auto": [], "known": [], "face": []}
    for seed, X, y, matrix, X_test, y_test in noisy_tasks(name, n_seeds):
        for key, channel in zip(found, (Noisy("auto"), MixingMatrix(matrix), None), strict=True):
            model = WeakLabelClassifier(annotation=channel, random_state=seed).fit(X, y)
            found[key].append(100 * float(np.mean(model.predict(X_test) == y_test)))
    return found


def fit_cleanlab(n_seeds):
    from cleanlab.classification import CleanLearning
    from sklearn.linear_model import LogisticRegression

    found = {name: [] for name in SETS}
    for name, strength in zip(SETS, (0.1, 0.01, 10), strict=True):
        for seed, X, y, _, X_test, y_test in noisy_tasks(name, n_seeds):
            regression = LogisticRegression(C=strength, max_iter=300)
            model = CleanLearning(regression, seed=seed, find_label_issues_kwargs={"n_jobs": 1})
            found[name].append(100 * float(np.mean(model.fit(X, y).predict(X_test) == y_test)))
    return found


@job("Weak labels", "Noise of unknown size", data=["scene", "trec-rules"])
def unknown_noise(bench):
    """Each seed pairs the classes at random, and 35% of one class in each pair get the other's
    label. `WeakLabelClassifier(annotation=Noisy("auto"))` is told nothing of this. The score is the
    accuracy on true labels. The data are scikit-learn's digits, the first label of each photograph
    of `scene`, and TF-IDF of TREC's questions. cleanlab's `CleanLearning` wraps a logistic
    regression, whose `C` is the power of ten that scores best on each set.
    """
    n_seeds = 1 if bench.quick else 5
    cleanlab = bench.run(fit_cleanlab, n_seeds=n_seeds, peer="cleanlab")
    for name in SETS:
        found = bench.run(fit_noisy, name=name, n_seeds=n_seeds)
        beside = {"cleanlab": cleanlab[name], "taken at face value": found["face"]}
        yield Row(f"Accuracy, {name}", found["auto"], beside, "%")
        yield Row("The same", found["auto"], {"the true matrix": found["known"]}, "%")
