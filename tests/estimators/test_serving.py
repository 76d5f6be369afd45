"""The compiled path of `predict`, the beam, and what a prediction imports."""

import copy
import gc
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from pslearn import SequenceTagger, load
from pslearn._model import Tagging
from pslearn.annotation import Unmarked

WORDS = ["Ada", "left", "Zürich", "for", "東京", "in", "1843", ".", "met", "Bo"]
TAGS = ["B-PER", "O", "B-LOC", "O", "B-LOC", "O", "O", "O", "O", "B-PER"]
FORMS = {
    "words": (str, {}),
    "columns": (lambda word: (word, word[0]), {"templates": ["columns: a b", "a[-1..1]", "b[0]"]}),
    "lists": (lambda word: [word, "first=" + word[0]], {}),
    "hashed": (lambda word: (word, "bias"), {"hash_size": 64}),
}


def sentences(n, form=str, seed=0):
    rng = np.random.default_rng(seed)
    drawn = [rng.integers(len(WORDS), size=rng.integers(12)) for _ in range(n)]
    return [[form(WORDS[k]) for k in s] for s in drawn], [[TAGS[k] for k in s] for s in drawn]


def fitted(name="words"):
    form, options = FORMS[name]
    return SequenceTagger("likelihood", alpha=0.5, **options).fit(*sentences(40, form))


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("name", FORMS)
def test_the_compiled_path_gives_what_the_general_one_does(name, n_jobs, monkeypatch):
    tagger, form = fitted(name).set_params(n_jobs=n_jobs), FORMS[name][0]
    X = sentences(3000, form, seed=1)[0]
    X += [[form("unseen")], (), X[1] * 3000]
    expected = tagger.predict(iter(X))
    monkeypatch.delattr(Tagging, "query")
    assert tagger.predict(X) == expected
    assert [tagger.predict([x])[0] for x in X[:50]] == expected[:50]
    assert tagger.predict([]) == []


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_unusual_input_far_into_x_is_read_or_refused_as_ever(n_jobs):
    tagger, X = fitted().set_params(n_jobs=n_jobs), sentences(3000)[0]
    assert tagger.predict([*X, ["Zu\u0308rich"]]) == tagger.predict([*X, ["Zürich"]])
    with pytest.raises(ValueError, match="sequence 3000, position 1"):
        tagger.predict([*X, ["Ada", 3]])
    with pytest.warns(UserWarning, match="looks like a sentence"):
        tagger.predict([*(words for words in X if len(words) > 1), ["Ada left for home"]])
    tagger, X = fitted("lists").set_params(n_jobs=n_jobs), sentences(3000, FORMS["lists"][0])[0]
    assert tagger.predict([*X, [{"Ada": 1}]]) == tagger.predict([*X, [["Ada"]]])
    with pytest.raises(ValueError, match="sequence 3000, position 0"):
        tagger.predict([*X, [None]])


def test_threads_may_share_a_tagger():
    tagger = fitted()
    batches = [sentences(n, seed=n)[0] for n in (1, 2, 900, 1000)] * 20
    expected = [tagger.predict(iter(X)) for X in batches[:4]] * 20
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tagger.predict, batches)) == expected


def test_what_prediction_keeps_follows_the_model_and_dies_with_it():
    tagger, X = fitted(), [["Ada", "left"]]
    size = len(pickle.dumps(tagger))
    tagger.predict(X)
    assert len(pickle.dumps(tagger)) == size
    earlier = weakref.ref(tagger._model.weights)
    assert tagger.fit(X, [["x", "x"]]).predict(X) == [["x", "x"]]
    gc.collect()
    assert earlier() is None


@pytest.mark.parametrize("flags", [[], ["--json", "--confidence"]])
def test_the_tag_command_imports_neither_scikit_learn_nor_scipy(tmp_path, flags):
    fitted().save(tmp_path / "model.psl")
    (tmp_path / "line.txt").write_text("Ada left for Zürich .\n", "utf-8")
    program = "import sys; from pslearn.cli import main; main(); print(*sys.modules)"
    files = [tmp_path / "model.psl", tmp_path / "line.txt"]
    done = subprocess.run(
        [sys.executable, "-c", program, "tag", *files, *flags], capture_output=True
    )
    *tagged, modules = done.stdout.decode().splitlines()
    assert not done.stderr and "Zürich" in "".join(tagged)
    unwanted = {"sklearn", "scipy", "pandas", "tqdm", "pslearn.estimators", "pslearn._training"}
    if np.lib.NumpyVersion(np.__version__) >= "2.0.0":  # Earlier ones load it themselves.
        unwanted.add("numpy.random")
    assert not unwanted & set(modules.split())


def counting(n_labels, n_sequences, seed):
    """Each label is the one before plus one, and only every other item says which it is."""
    starts = np.random.default_rng(seed).integers(n_labels, size=n_sequences)
    y = ((starts[:, None] + np.arange(6)) % n_labels).tolist()
    return [[[] if t % 2 else [f"is {k}"] for t, k in enumerate(row)] for row in y], y


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"solver": "sgd", "n_jobs": 2}])
def test_a_beam_learns_transitions_and_is_saved(options, tmp_path):
    X, y = counting(40, 400, 0)
    X = [[[*item, f"noise {i} {t}"] for t, item in enumerate(row)] for i, row in enumerate(X)]
    y = [[None if (i + t) % 7 == 0 else k for t, k in enumerate(row)] for i, row in enumerate(y)]
    SequenceTagger(beam=4, alpha=1e-3, **options).fit(X, y).save(tmp_path / "model.psl")
    tagger, (X, y) = load(tmp_path / "model.psl"), counting(40, 50, 1)
    assert tagger._model.structure.beam == 4 and tagger.score(X, y) > 0.97
    np.testing.assert_allclose(np.vstack(tagger.predict_marginals(X)).sum(axis=1), 1)
    assert tagger.predict_nbest(X[:1], 2)[0][0][0] == y[0]
    assert tagger.predict(X[:1], pinned=[[None, 39, 7, None, None, None]])[0][1:3] == [39, 7]


@pytest.mark.parametrize(
    ("n_labels", "beam", "width"), [(9, "auto", None), (300, "auto", None), (300, 16, 16)]
)
def test_a_stream_gets_no_beam_unasked(n_labels, beam, width):
    tagger = SequenceTagger(beam=beam).partial_fit([[["a"]] * n_labels], [range(n_labels)])
    assert tagger._model.structure.beam == width


@pytest.mark.parametrize("options", [{"beam": 0}, {"beam": "wide"}, {"beam": 2, "durations": True}])
def test_a_bad_beam_is_refused(options):
    with pytest.raises(ValueError, match="beam"):
        SequenceTagger(**options).fit(*sentences(5))


@pytest.mark.parametrize("pinned", [None, [[None, None, 7, None, None, None]]])
def test_a_beam_leaves_the_probabilities_exact(pinned):
    X, y = counting(40, 100, 0)
    narrow = SequenceTagger("likelihood", beam=1, alpha=0.1).fit(X, y)
    exact = copy.copy(narrow)
    predictor = narrow._model.predictor.with_structure(narrow._model.structure.without_beam())
    exact._model = replace(narrow._model, predictor=predictor)
    found, wanted = (tagger.predict_marginals(X[:1], pinned=pinned) for tagger in (narrow, exact))
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("form", ["sequences", "items", "lengths"])
def test_a_channel_that_reads_the_words_again_takes_iterators(form):
    X, y = sentences(60)
    X, y = [words for words in X if words], [tags for tags in y if tags]
    tagger = SequenceTagger(annotation=Unmarked(0.8, by="name"))
    wanted = tagger.fit(X, y).coef_
    if form == "lengths":
        tagger.fit([word for words in X for word in words], y, lengths=map(len, X))
    else:
        tagger.fit(iter(X) if form == "sequences" else list(map(iter, X)), y)
    np.testing.assert_array_equal(tagger.coef_, wanted)
