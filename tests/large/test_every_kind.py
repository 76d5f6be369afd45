"""Every kind of label trains from shards, and on a cluster, as well as it does in memory."""

from functools import cache

import numpy as np
import pytest
from large_examples import in_small_shards, local_client
from named_text import NAMES, named_text

import pslearn.distributed
from pslearn import SequenceTagger
from pslearn.annotation import Crowd, Noisy, Rules, Sources, Timestamps, Unmarked, WeakSources
from pslearn.metrics import span_f1
from pslearn.rules import Names, vote

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

QUICK = {"alpha": 1e-3, "max_iter": 5}
X, y = named_text(300, 0)
WORDS, TRUTH = named_text(600, 1)
RULES = {kind: Names(names[:200], kind) for kind, names in NAMES.items()}
LISTED = vote(RULES, X)
CLASSES = sorted({tag for tags in y for tag in tags})


def as_votes(name, labels):
    return [[{name: tag} for tag in tags] for tags in labels]


def crowd():
    skills = {"ann": Noisy(0.1), "bo": Noisy(0.3), "cy": Unmarked(0.4)}
    matrices = {name: skill.mixing_matrix(CLASSES) for name, skill in skills.items()}
    return Crowd(matrices).sample(y, random_state=0)


def recordings(n, seed):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.cumsum(rng.integers(1, 3, (n, 4)), axis=1) % 3, 30, axis=1)
    return list(np.eye(3, 12)[truth] + 0.6 * rng.normal(size=(*truth.shape, 12))), truth.tolist()


def stamped():
    signals, truth = recordings(24, 0)
    return signals, Timestamps().sample(truth, random_state=0)


# The tagger's parameters, and X and y.
KINDS = {
    "rules": lambda: ({"rules": RULES}, X, [None] * len(X)),
    "rules and true labels": lambda: ({"rules": RULES}, X, y[:60] + [None] * (len(X) - 60)),
    "votes of rules": lambda: (
        {"annotation": Rules()},
        X,
        [[{} if tag == "O" else {"list": tag} for tag in tags] for tags in LISTED],
    ),
    "a crowd": lambda: ({"annotation": Crowd()}, X, crowd()),
    "stamps": lambda: ({"annotation": Timestamps()}, *stamped()),
    "missed names": lambda: ({"annotation": Unmarked(0.6, by="name")}, X, LISTED),
    "noise": lambda: ({"annotation": Noisy("auto")}, X, Noisy(0.15).sample(y, random_state=0)),
    "sources": lambda: (
        {"annotation": Sources({"list": None})},
        X,
        y[:60] + as_votes("list", LISTED[60:]),
    ),
    "weak sources": lambda: (
        {"annotation": WeakSources()},
        X,
        y[:60] + as_votes("list", LISTED[60:]),
    ),
}


def score(tagger):
    if isinstance(tagger.annotation, Timestamps):
        signals, truth = recordings(50, 1)
        return np.mean(np.array(tagger.predict(signals)) == truth)
    return span_f1(TRUTH, tagger.predict(WORDS))


@cache
def in_memory(kind):
    parameters, *data = KINDS[kind]()
    return score(SequenceTagger(**QUICK, **parameters).fit(*data))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with local_client(2, tmp_path_factory.mktemp("dask")) as client:
        yield client


@pytest.mark.parametrize("where", ["shards", "a cluster"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_fit_is_within_a_point_of_that_in_memory(kind, where, tmp_path, request):
    parameters, *data = KINDS[kind]()
    tagger = SequenceTagger(**QUICK, **parameters)
    corpus = in_small_shards(tagger, *data, tmp_path, 700)
    assert len(list(tmp_path.glob("*.shard"))) >= 3
    if where == "shards":
        tagger.fit(corpus)
    else:
        pslearn.distributed.fit(tagger, corpus, client=request.getfixturevalue("client"))
    assert score(tagger) > in_memory(kind) - 0.01 > 0.7
