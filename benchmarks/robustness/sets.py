"""The data sets, each as a pool to draw training examples from, and examples to score on.

A set's own test split is never used, so defaults may be chosen on all but the held-out sets.
"""

import gzip
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import data

MOST_SCORED = {"rows": 1500, "tags": 10_000}  # parts, by kind of set
MOST_SCORED_OTHERWISE = 6000


class Example(NamedTuple):
    x: Any  # words, or an array with a last axis of features; a row is (1, n_features)
    truth: np.ndarray  # in the shape of the parts
    real: Any = None  # the weak labels that came with the set, in that shape


@dataclass(frozen=True)
class Pool:
    examples: list[Example]
    scored: list[Example]


def pooled(X, y, real=None, n_scored=None):
    """Score on the last ``n_scored`` examples, or on a random quarter."""
    real = [None] * len(y) if real is None else map(objects, real)
    examples = [Example(x, np.asarray(t), r) for x, t, r in zip(X, y, real, strict=True)]
    if n_scored is None:
        examples = [examples[i] for i in np.random.default_rng(0).permutation(len(examples))]
    n_scored = n_scored or len(examples) // 4
    return Pool(examples[:-n_scored], examples[-n_scored:])


def objects(labels):
    return labels if isinstance(labels, np.ndarray) else np.fromiter(labels, object)


def _lines(file):
    return gzip.decompress(data.path(file).read_bytes()).decode().split("\n")


def words(file, column=1, real=None):
    """``real`` gives a token's weak label from the columns after the true one."""
    sentences = [[]]
    for line in _lines(file):
        row = line.split("\t" if "\t" in line else " ")
        if line and row[0] != "-DOCSTART-":
            sentences[-1].append(row)
        elif sentences[-1]:
            sentences.append([])
    sentences = list(filter(None, sentences))
    X, y = ([[row[k] for row in rows] for rows in sentences] for k in (0, column))
    return pooled(X, y, real and [[real(row[column + 1 :]) for row in rows] for rows in sentences])


def _votes(blank, cells):
    return {voter: tag for voter, tag in enumerate(cells) if tag != blank}


def treebank():
    text = gzip.decompress(next(data.path("ud-english-ewt").glob("*dev*")).read_bytes()).decode()
    lines = ([line.split("\t") for line in block.split("\n")] for block in text.split("\n\n"))
    rows = [s for s in ([row for row in block if row[0].isdigit()] for block in lines) if s]
    return pooled(*([[row[k] for row in s] for s in rows] for k in (1, 3)))


def proteins():
    """Each residue with its neighbours, one-hot. Those of unknown place are cut out."""
    X, y = [], []
    for record in map(json.loads, filter(None, _lines("transmembrane/proteins.jsonl.gz"))):
        residues, labels = (np.array(list(record[key][:400])) for key in ("residues", "labels"))
        hot = (residues[:, None] == np.array(list("ACDEFGHIKLMNPQRSTVWY"))).astype(float)
        around = sum(np.roll(hot, shift, axis=0) for shift in range(-4, 5)) / 9
        if record["fold"] and (known := labels != "U").any():
            X.append(np.hstack([hot, around])[known])
            y.append(
                np.unique([*"12HS", *np.char.upper(labels[known])], return_inverse=True)[1][4:]
            )
    return pooled(X, y)


def _recordings(name):
    arrays = data.arrays(name)
    cuts = np.cumsum(arrays["lengths"])[:-1]
    return (
        arrays,
        np.split(arrays["X"].astype(float), cuts),
        np.split(arrays["y"].astype(int), cuts),
    )


def motion():
    """Scored on other people. Those whose number divides by 3 are the test split."""
    arrays, X, y = _recordings("hapt")
    chosen = np.flatnonzero(arrays["people"] % 3)
    return pooled(*([a[i][y[i] > 0] for i in chosen] for a in (X, y)), n_scored=len(chosen) // 4)


def occupancy():
    """Every second minute of the training days, scored on the later half."""
    _, X, y = _recordings("occupancy")
    return pooled(*(np.array_split(a[0][::2], 2) for a in (X, y)), n_scored=1)


def birdsong():
    _, X, y = _recordings("birdsong")
    return pooled(X[:200], y[:200])


def heartbeats():
    """Every fourth marked sample, described by the slopes around it."""
    _, X, y = _recordings("ecg-qt")
    lags = (-24, -12, -6, -2, 2, 6, 12, 24)
    X = [np.abs(np.hstack([np.roll(x, lag, axis=0) - x for lag in lags])) / x.std() for x in X[:70]]
    return pooled(*([a[i][y[i] >= 0][:1200:4] for i in range(70)] for a in (X, y)))


def rows(X, y, real=None):
    X = [X[i : i + 1] for i in range(len(y))]
    return pooled(X, np.asarray(y)[:, None], real and [[label] for label in real])


def questions():
    from sklearn.feature_extraction.text import TfidfVectorizer

    texts, y, votes = data.trec("train")
    return rows(TfidfVectorizer().fit_transform(texts), y, [_votes(-1, v) for v in votes.tolist()])


def printed_letters():
    table = np.loadtxt(next(data.path("letter").glob("*.gz")), str, delimiter=",", skiprows=1)
    return rows(table[:6000, 1:].astype(float), np.unique(table[:6000, 0], return_inverse=True)[1])


def candidate_sets(name):
    X, sets, truth = data.candidate_sets(name)
    return rows(X, truth, sets)


def tags(name):
    """With the ten commonest labels."""
    from benchmarks.jobs.classifiers import multilabel_data

    X, y = multilabel_data(name, "train")
    return rows(X, y[:, np.argsort(-y.sum(axis=0), kind="stable")[:10]].astype(int))


def horses(step):
    arrays = data.arrays("horses")
    X, y = (arrays[name][:200, ::step, ::step] for name in "Xy")
    places = np.dstack(np.meshgrid(*(np.linspace(-1, 1, n) for n in y.shape[1:]), indexing="ij"))
    plain = [np.dstack([x / 127.5 - 1, places]) for x in X]
    return pooled([np.dstack([x, x**2]) for x in plain], y.astype(int))


def membranes():
    from skimage.feature import multiscale_basic_features

    arrays = data.arrays("membranes")
    X = [multiscale_basic_features(x / 255, sigma_min=0.5, sigma_max=8) for x in arrays["X"][:3]]
    corners = [np.s_[i : i + 20, j : j + 20] for i in range(0, 240, 30) for j in range(0, 240, 30)]
    X, y = ([a[at] for a in stack for at in corners] for stack in (X, arrays["y"][:3].astype(int)))
    return pooled(X, y, n_scored=len(corners))


def snakes():
    from benchmarks.jobs.images import snake_split

    X, y = snake_split("train")
    return pooled([features.astype(float) for features, *_ in X], [a.astype(int) for a in y])


def hearts():
    """The middle slices that have a stroke of every class, from the last half of the patients."""
    arrays = data.arrays("acdc-scribbles")
    middles = (np.cumsum(arrays["lengths"]) - arrays["lengths"] // 2 - 1)[12:]
    at = [i for i in middles if len(np.unique(arrays["scribbles"][i])) == 5]
    return Pool(
        list(map(Example, arrays["X"][at] / 255, arrays["y"][at], arrays["scribbles"][at])), []
    )


def correlated(kind):
    """Five classes whose means differ most where twenty correlated features vary least."""
    rng = np.random.default_rng(0)
    y = np.cumsum((rng.random((300, 40)) < 0.12) * rng.integers(1, 5, (300, 40)), axis=1)
    y = (y + rng.integers(5, size=(300, 1))) % 5
    latent = 0.45 * rng.normal(size=(5, 20))[y] + rng.normal(size=(*y.shape, 20))
    X = latent * np.geomspace(3, 0.1, 20) @ np.linalg.qr(rng.normal(size=(20, 20)))[0]
    if kind == "tags":
        return rows(X[:, ::2].reshape(-1, 20), np.eye(5, dtype=int)[y[:, ::2].ravel()])
    return rows(X[:, ::2].reshape(-1, 20), y[:, ::2].ravel()) if kind == "rows" else pooled(X, y)


def rare_class():
    """One row in eleven has the second class."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    return rows(X, (X[:, 0] + 0.5 * rng.normal(size=len(X)) > 1.5).astype(int))


def discs():
    rng, (row, column) = np.random.default_rng(0), np.mgrid[:16, :16]
    y = [np.hypot(row - a, column - b) < 5 for a, b in rng.uniform(3, 13, (100, 2))]
    return pooled([a[..., None] + rng.normal(0, 1.2, (16, 16, 2)) for a in y], np.int64(y))


def generated_text():
    from pslearn.datasets import generate_text

    return pooled(*zip(*generate_text(25_000, keep=1, random_state=0), strict=True))


def many_labels():
    """A walk over 260 labels, of which a word gives away two in five."""
    rng = np.random.default_rng(0)
    y = (rng.integers(260, size=(800, 1)) + rng.integers(1, 3, (800, 10)).cumsum(axis=1)) % 260
    return pooled([[f"w{tag}" if rng.random() < 0.4 else "x" for tag in a] for a in y], y)


# Each kind of set: the traits that all of its sets have, and how many parts a fit gets.
KINDS = {
    "words": ("parts sequences words", 3000),
    "frames": ("parts sequences dense", 2000),
    "structured": ("parts dense numbered unscaled", 800),
    "rows": ("parts rows", 400),
    "tags": ("tags", 3000),
    "grids": ("parts dense", 2500),
    "graphs": ("parts dense", 1200),
    "strokes": ("strokes", 40_000),
}


@dataclass(frozen=True)
class Source:
    kind: str
    load: Callable[[], Pool]
    folder: str | None = None  # None for generated data
    own_traits: str = ""
    held_out: bool = False  # run only on request, so that no default is chosen on it
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def traits(self) -> set[str]:
        return {*KINDS[self.kind][0].split(), *self.own_traits.split()}


def _text(file, traits="spans", column=1, real=None, held_out=False):
    load = partial(words, file, column, real)
    return Source("words", load, file.partition("/")[0], traits, held_out)


_crowd, _rules = partial(_votes, "?"), partial(_votes, "O")
_ENTITIES = "spans entities"  # spans that are rare beside O

SETS = {
    "chunking": _text("conll2000/train.txt.gz", column=2),
    "spanish": _text("conll2002-es/train.txt.gz", _ENTITIES, column=2),
    "english": _text("conll2003-crowd/train.txt.gz", f"{_ENTITIES} real-crowd", real=_crowd),
    "noisebench": _text("noisebench/train.tsv.gz", f"{_ENTITIES} real-noise", real=lambda r: r[3]),
    "restaurants": _text(
        "mit-restaurant-llm/train.tsv.gz", f"{_ENTITIES} real-noise", real=lambda r: r[0]
    ),
    "wikigold": _text("wikigold-rules/train.txt.gz", f"{_ENTITIES} real-rules", real=_rules),
    "ncbi": _text("ncbi-rules/train.txt.gz", f"{_ENTITIES} real-rules", real=_rules),
    "handwriting": Source("frames", lambda: pooled(*data.letters("train")), "ocr"),
    "motion": Source("frames", motion, "hapt", "runs"),
    "occupancy": Source("frames", occupancy, "occupancy", "runs binary"),
    "birdsong": Source("frames", birdsong, "birdsong", "runs"),
    "proteins": Source("frames", proteins, "transmembrane", "runs"),
    "lost": Source("rows", partial(candidate_sets, "lost"), "lost", "dense real-sets"),
    "trec": Source("rows", questions, "trec-rules", "real-rules"),
    "scene": Source("tags", partial(tags, "scene"), "scene", "dense"),
    "bibtex": Source("tags", partial(tags, "bibtex"), "bibtex"),
    "horses": Source("grids", partial(horses, 4), "horses", "binary"),
    "horse-graphs": Source("graphs", partial(horses, 8), "horses", "binary"),
    "membranes": Source("grids", membranes, "membranes", "binary"),
    "hearts": Source("strokes", hearts, "acdc-scribbles"),
    "generated-text": Source("words", generated_text, None, _ENTITIES),
    "generated-frames": Source("frames", partial(correlated, "frames"), None, "runs"),
    "generated-rows": Source("rows", partial(correlated, "rows"), None, "dense"),
    "generated-tags": Source("tags", partial(correlated, "tags"), None, "dense"),
    "generated-chains": Source("structured", partial(correlated, "frames")),
    "generated-grids": Source("grids", discs, None, "binary"),
    "generated-graphs": Source("graphs", discs, None, "binary"),
    "rare-class": Source("rows", rare_class, None, "dense binary"),
    "many-labels": Source("words", many_labels, None, "beam", params={"templates": ["word[0]"]}),
    "laptop": _text("laptop-rules/train.txt.gz", f"{_ENTITIES} real-rules", 1, _rules, True),
    "references": _text("anystyle/train.tsv.gz", held_out=True),
    "danish": _text("danplus/train.tsv.gz", _ENTITIES, held_out=True),
    "learners": _text("falko-merlin-errors/train.tsv.gz", "binary", held_out=True),
    "treebank": Source("words", treebank, "ud-english-ewt", "", True),
    "heartbeats": Source("frames", heartbeats, "ecg-qt", "runs", True),
    "letter": Source("rows", printed_letters, "letter", "dense", True),
    "msrcv2": Source("rows", partial(candidate_sets, "msrcv2"), "msrcv2", "dense real-sets", True),
    "yeast": Source("tags", partial(tags, "yeast"), "yeast", "dense", True),
    "snakes": Source("grids", snakes, "snakes", "", True),
}
