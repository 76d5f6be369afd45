"""The data sets of the gauntlet, each as examples to train on and others to score on.

A set's own test split is never used, so defaults may be chosen here.
"""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks import data
from benchmarks.jobs.classifiers import multilabel_data
from benchmarks.jobs.images import simple_features, snake_split
from benchmarks.jobs.recordings import motion

MOST_SCORED = 6000  # parts


@dataclass
class Task:
    """``y`` has an array of class numbers for each example, in the shape of its parts."""

    kind: str  # "words", "frames", "rows", "tags" or "grids"
    X: list
    y: list[np.ndarray]
    X_scored: list
    y_scored: list[np.ndarray]
    classes: np.ndarray


def task(kind: str, X: Any, y: Any, n_scored: int | None = None) -> Task:
    """Score on the last ``n_scored`` examples, or on a random quarter, as far as the limit goes."""
    X, y = list(X), [np.asarray(labels) for labels in y]
    classes = np.unique(np.concatenate([labels.ravel() for labels in y]))
    y = [np.searchsorted(classes, labels) for labels in y]
    order = np.arange(len(X))[::-1] if n_scored else np.random.default_rng(0).permutation(len(X))
    scored, rest = np.split(order, [n_scored or len(X) // 4])
    if kind in ("words", "rows"):
        scored = scored[np.cumsum([y[i].size for i in scored]) <= MOST_SCORED]
    return Task(kind, *([a[i] for i in part] for part in (rest, scored) for a in (X, y)), classes)


def words(*files: str, column: int = 1) -> Task:
    rows = [sentence for file in files for sentence in data.columns(f"{file}.txt.gz")]
    return task("words", *([[row[k] for row in s] for s in rows] for k in (0, column)))


def treebank() -> Task:
    text = gzip.decompress(next(data.path("ud-english-ewt").glob("*dev*")).read_bytes()).decode()
    lines = ([line.split("\t") for line in block.split("\n")] for block in text.split("\n\n"))
    rows = [s for s in ([row for row in block if row[0].isdigit()] for block in lines) if s]
    return task("words", *([[row[k] for row in s] for s in rows] for k in (1, 3)))


def questions() -> Task:
    from sklearn.feature_extraction.text import TfidfVectorizer

    lines = gzip.decompress(data.path("trec-rules/train.jsonl.gz").read_bytes()).splitlines()
    records = [json.loads(line) for line in lines]
    X = TfidfVectorizer().fit_transform([record["text"] for record in records])
    return task("rows", X, [record["label"] for record in records])


def printed_letters() -> Task:
    table = np.loadtxt(next(data.path("letter").glob("*.gz")), str, delimiter=",", skiprows=1)
    return task("rows", table[:16000, 1:].astype(float), table[:16000, 0])


def true_classes(name: str) -> Task:
    X, _, truth = data.candidate_sets(name)
    return task("rows", X, truth)


def tags(name: str) -> Task:
    from scipy import sparse

    X, y = multilabel_data(name, "train")
    common = np.argsort(-y.sum(axis=0), kind="stable")[:20]
    return task("tags", sparse.csr_matrix(X) if sparse.issparse(X) else X, y[:, common])


def recordings() -> Task:
    """In pieces of 60 frames, scored on other people."""
    X, y = (
        [piece for whole in a for piece in np.array_split(whole, len(whole) // 60)]
        for a in motion("train", False)
    )
    return task("frames", X, y, len(X) // 4)


def horses() -> Task:
    arrays = data.arrays("horses")
    X, y = (arrays[name][:200, ::4, ::4] for name in "Xy")
    return task("grids", map(simple_features, X), y)


def membranes() -> Task:
    from skimage.feature import multiscale_basic_features

    arrays = data.arrays("membranes")
    X = [multiscale_basic_features(x / 255, sigma_min=0.5, sigma_max=8) for x in arrays["X"][:3]]
    corners = [np.s_[i : i + 20, j : j + 20] for i in range(0, 240, 30) for j in range(0, 240, 30)]
    X, y = ([a[corner] for a in stack for corner in corners] for stack in (X, arrays["y"][:3]))
    return task("grids", X, y, len(corners))


def snakes() -> Task:
    X, y = snake_split("train")
    return task("grids", [features for features, *_ in X], y)


def correlated(kind: str) -> Task:
    """Five classes whose means differ most where twenty correlated features vary least."""
    rng = np.random.default_rng(0)
    y = np.cumsum((rng.random((800, 12)) < 0.25) * rng.integers(1, 5, (800, 12)), axis=1)
    y = (y + rng.integers(5, size=(800, 1))) % 5
    latent = 0.45 * rng.normal(size=(5, 20))[y] + rng.normal(size=(*y.shape, 20))
    X = latent * np.geomspace(3, 0.1, 20) @ np.linalg.qr(rng.normal(size=(20, 20)))[0]
    if kind == "rows":
        X, y = X.reshape(-1, 20), y.ravel()
    return task(kind, X, y)


def generated_text() -> Task:
    from pslearn.datasets import generate_text

    return task("words", *zip(*generate_text(25_000, keep=1, random_state=0), strict=True))


@dataclass(frozen=True)
class Source:
    load: Callable[[], Task]
    folder: str | None = None
    held_out: bool = False  # whether it was first run after the defaults had been chosen


SOURCES = {
    "chunking": Source(partial(words, "conll2000/train", column=2), "conll2000"),
    "Spanish": Source(partial(words, "conll2002-es/train", column=2), "conll2002-es"),
    "English": Source(partial(words, "conll2003-crowd/train"), "conll2003-crowd"),
    "wikigold": Source(partial(words, "wikigold-rules/train"), "wikigold-rules", True),
    "laptop": Source(partial(words, "laptop-rules/train"), "laptop-rules", True),
    "treebank": Source(treebank, "ud-english-ewt", True),
    "letters": Source(lambda: task("frames", *data.letters("train")), "ocr"),
    "motion": Source(recordings, "hapt"),
    "printed letters": Source(printed_letters, "letter"),
    "Lost": Source(partial(true_classes, "lost"), "lost"),
    "MSRCv2": Source(partial(true_classes, "msrcv2"), "msrcv2", True),
    "TREC": Source(questions, "trec-rules", True),
    "scene": Source(partial(tags, "scene"), "scene"),
    "yeast": Source(partial(tags, "yeast"), "yeast", True),
    "bibtex": Source(partial(tags, "bibtex"), "bibtex"),
    "horses": Source(horses, "horses"),
    "snakes": Source(snakes, "snakes", True),
    "membranes": Source(membranes, "membranes", True),
    "generated text": Source(generated_text),
    "generated frames": Source(partial(correlated, "frames")),
    "generated rows": Source(partial(correlated, "rows")),
}
