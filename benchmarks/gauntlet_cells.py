"""One cell of the gauntlet: draw its data, and fit the default and its two rivals."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from benchmarks import crfsuite
from benchmarks.gauntlet_sets import Task

LABELS = ("clean", "missing", "wrong")
KEPT, WRONG = 0.3, 0.2  # shares of the labels
MOST_PARTS = 12_000  # in the largest size
SIZES = {"rows": (60, 400), "tags": (60, 400), "grids": (3, 12), "frames": (20, 80)}
SIZES["words"] = (25, 100)
GRID_STEP, MOST_GRID_STEPS = 4.0, 4
MISSING = -1
START = {"grids": "additive"}  # where the ramp does not start from the likelihood


@dataclass(frozen=True)
class Cell:
    size: int | None  # examples; None for all, up to MOST_PARTS
    labels: str = "clean"  # or "missing" or "wrong"
    change: str = ""  # or "skewed", "rescaled" or "joined"


def cells(task: Task, turn: int) -> list[Cell]:
    """Every kind of label at the middle size. The sets take turns with the other factors."""
    small, middle = SIZES[task.kind]
    suits = {
        "skewed": task.kind in ("rows", "frames"),
        "rescaled": task.kind != "words" and not sparse.issparse(task.X[0]),
        "joined": task.kind in ("words", "frames"),
    }
    changes = [name for name in suits if suits[name]]
    found = [Cell(middle, labels) for labels in LABELS]
    found += [Cell(middle, LABELS[turn % 2], changes[turn % len(changes)])] if changes else []
    return [*found, Cell(small, LABELS[turn % 3]), Cell(None)]


def drawn(task: Task, cell: Cell, seed: int) -> Task:
    """In the largest size all seeds get the same examples."""
    rng, n_classes = np.random.default_rng(seed if cell.size else 0), len(task.classes)
    order = rng.permutation(len(task.X))
    if cell.change == "skewed":  # an example whose first class is odd is a tenth as likely
        odd = np.array([labels.flat[0] % 2 for labels in task.y])
        order = np.argsort(rng.exponential(np.where(odd, 10, 1)))
    size = cell.size or np.searchsorted(np.cumsum([task.y[i].size for i in order]), MOST_PARTS)
    X, y = ([a[i] for i in order[:size]] for a in (task.X, task.y))
    if cell.labels == "missing":
        y = [np.where(rng.random(a.shape) < KEPT, a, MISSING) for a in y]
    if cell.labels == "wrong":
        moves = ((rng.random(a.shape) < WRONG) * rng.integers(1, n_classes, a.shape) for a in y)
        y = [(a + move) % n_classes for a, move in zip(y, moves, strict=True)]
    if cell.change == "joined":
        X, y = [np.concatenate(X)], [np.concatenate(y)]
        X = [X[0].tolist()] if task.kind == "words" else X
    if cell.change == "rescaled":
        factors = 10 ** rng.uniform(-3, 3, X[0].shape[-1])
        X, scored = ([x * factors for x in a] for a in (X, task.X_scored))
        task = replace(task, X_scored=scored)
    return replace(task, X=X, y=y)


def stacked(rows):
    return sparse.vstack(rows, format="csr") if sparse.issparse(rows[0]) else np.stack(rows)


def points(task: Task, predicted) -> float:
    """Span F1 where the classes are tags of spans, and accuracy elsewhere."""
    from pslearn.metrics import span_f1

    flat = np.concatenate([np.ravel(labels) for labels in predicted]).astype(int)
    truth = np.concatenate([labels.ravel() for labels in task.y_scored])
    if not str(task.classes[0]).startswith("B-"):
        return 100 * float(np.mean(flat == truth))
    cuts = np.cumsum([labels.size for labels in task.y_scored])[:-1]
    true, found = ([a.tolist() for a in np.split(task.classes[b], cuts)] for b in (truth, flat))
    return 100 * span_f1(true, found)


def ours(task: Task, **settings):
    """The score of one fit, its estimator, and whether it warned."""
    import pslearn

    X, y, scored, settings = task.X, task.y, task.X_scored, settings | {"missing_label": MISSING}
    if task.kind in ("rows", "tags"):
        X, y, scored = stacked(X), np.stack(y), stacked(scored)
        kind = pslearn.WeakLabelClassifier if task.kind == "rows" else pslearn.MultiLabelClassifier
    else:
        kind = pslearn.GridSegmenter if task.kind == "grids" else pslearn.SequenceTagger
    if task.kind == "words":  # by their names, tags also constrain the prediction
        y = [[None if k == MISSING else task.classes[k].item() for k in a] for a in y]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = kind(**settings).fit(X, y)
    predicted = model.predict(scored)
    if task.kind == "words":
        predicted = [np.searchsorted(task.classes, labels) for labels in predicted]
    return points(task, predicted), model, bool(caught)


def reference(task: Task, strength: float) -> float:
    """A batch solver run to its end. ``strength`` is ``alpha`` times the number of examples."""
    alpha = strength / len(task.X)
    if task.kind == "grids":
        return ours(task, loss="hinge", solver="bmrm", alpha=alpha, tol=0.03)[0]
    return ours(task, loss="likelihood", solver="lbfgs", alpha=alpha, tol=0.01)[0]


def best_strength(task: Task) -> tuple[float, float]:
    """Walk the grid for as long as the score rises. Also returns that score."""
    near = 64.0 if task.kind == "grids" else 0.5
    best, score = near, reference(task, near)
    for step in (GRID_STEP, 1 / GRID_STEP):
        for _ in range(MOST_GRID_STEPS):
            if (other := reference(task, best * step)) <= score:
                break
            best, score = best * step, other
        if best != near:
            break
    return best, score


def logistic_regression(task: Task) -> float:
    """scikit-learn's, on each labelled part alone. Dense features are standardised."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    def parts(X):
        if task.kind == "words":
            return [token for words in X for token in crfsuite.word_features(words)]
        if sparse.issparse(X[0]):
            return stacked(X)
        return np.concatenate([x.reshape(-1, x.shape[-1]) for x in X])

    X, scored = parts(task.X), parts(task.X_scored)
    if not sparse.issparse(X):
        scaler = CountVectorizer(analyzer=list) if task.kind == "words" else StandardScaler()
        X, scored = scaler.fit_transform(X), scaler.transform(scored)
    y = np.concatenate([labels.ravel() for labels in task.y]).reshape(X.shape[0], -1)
    predicted = np.zeros((scored.shape[0], y.shape[1]))
    for k, column in enumerate(y.T):
        known = np.flatnonzero(column != MISSING)
        if len(set(column[known])) < 2:
            predicted[:, k] = column.max(initial=0)
            continue
        with warnings.catch_warnings(action="ignore"):
            predicted[:, k] = LogisticRegression().fit(X[known], column[known]).predict(scored)
    return points(task, predicted)


def defaults(task: Task, cell: Cell, n_seeds: int) -> dict:
    """The default's scores over the seeds, and at the middle size what the ramp gains."""
    found = {key: [] for key in ("default", "warned", "kept", "gain")}
    for seed in range(n_seeds):
        own = drawn(task, cell, seed)
        score, model, warned = ours(own, random_state=seed)
        found["default"].append(score)
        found["warned"].append(warned)
        if cell != Cell(SIZES[task.kind][1], cell.labels):
            continue
        if model.loss == "ramp":
            kept, loss = "ramp" in model.stage_, START.get(task.kind, "likelihood")
            gain = score - ours(own, loss=loss, random_state=seed)[0] if kept else 0.0
        else:  # a classifier, whose default is the likelihood
            other, model, _ = ours(own, loss="ramp", random_state=seed)
            kept = "ramp" in model.stage_
            gain = other - score if kept else 0.0
        found["gain"].append(gain)
        found["kept"].append(kept)
    return found | {"cell": [cell.size, cell.labels, cell.change]}


def rivals(task: Task, cell: Cell, n_seeds: int) -> dict:
    """The reference's scores over the seeds, and logistic regression's on the first."""
    first = drawn(task, cell, 0)
    strength, score = best_strength(first)
    others = [
        reference(drawn(task, cell, seed), strength) if cell.size else score
        for seed in range(1, n_seeds)
    ]
    return {"reference": [score, *others], "logistic": logistic_regression(first)}
