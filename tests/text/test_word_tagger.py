"""The compiled pass over words, fuzzed against the general path."""

import pickle
import random
import warnings

import numpy as np
import pytest

from pslearn import SequenceTagger
from pslearn._core import kernels
from pslearn._core.word_decoder import WordDecoder
from pslearn._model import Tagging
from pslearn._text import schemes
from pslearn.encoders import WordVectors

PARTS = [
    *"abAB1.-é北😀",
    "e\u0301",
    "ß",
    "İ",
    "र्",
    "\x00",
    "\ud800",
    "\u0101",
    "\x01\x01",
    "long" * 9,
]
TEMPLATES = [
    None,
    ["word[0]"],
    ["word[2].suffix2", "word[-32].lower", "word[31].shape|word[0].char"],
    ["word[-1].outside", "word[0].outside", "word[-2..0]|word[0..2].prefix1", "word[0].pattern"],
]
TAGS = ["O", "B-A", "I-A", "B-B", "I-B"]


def sentences(n, seed, longest=12):
    rng = random.Random(seed)
    return [
        ["".join(rng.choices(PARTS, k=rng.randrange(4))) for _ in range(rng.randrange(longest))]
        for _ in range(n)
    ]


def fitted(labels=TAGS, **options):
    X, rng = sentences(150, 0, 40), random.Random(0)
    y = [rng.choices(labels, k=len(words)) for words in X]
    with warnings.catch_warnings(action="ignore"):
        return SequenceTagger("likelihood", alpha=0.01, max_iter=2, **options).fit(X, y)


def check(tagger, X, monkeypatch):
    """An iterator takes the general path."""
    labels, marginals = tagger.predict(iter(X)), tagger.predict_marginals(iter(X))
    with monkeypatch.context() as patch:
        patch.delattr(Tagging, "query")
        assert tagger.predict(X) == labels
        assert [tagger.predict([words])[0] for words in X[:20]] == labels[:20]
        found = tagger.predict_marginals(X)
    assert list(map(np.shape, found)) == list(map(np.shape, marginals))
    np.testing.assert_allclose(np.vstack(found), np.vstack(marginals), atol=2e-5)


@pytest.mark.parametrize("templates", TEMPLATES)
@pytest.mark.parametrize("n_labels", [2, 9, 20])
def test_any_templates_give_what_the_general_path_does(templates, n_labels, monkeypatch):
    tagger = fitted(range(n_labels), templates=templates)
    check(tagger, [*sentences(200, 1), (), *sentences(3, 2, 200)], monkeypatch)


@pytest.mark.parametrize(
    "options", [{"hash_size": 64}, {"beam": 2}, {"scheme": "IOB2"}, {"min_count": 3}, {"n_jobs": 3}]
)
def test_any_linear_model_does(options, monkeypatch):
    check(fitted(**options), sentences(2500, 1, 5), monkeypatch)


@pytest.mark.parametrize("path", kernels.PATHS)
def test_every_vector_path_does(path, monkeypatch):
    before = kernels.current_path()
    kernels.use_path(path)
    try:
        check(fitted(), sentences(100, 1), monkeypatch)
    finally:
        kernels.use_path(before)


@pytest.mark.parametrize("width", [3, 140])
def test_word_vectors_are_folded_into_the_rows(width, tmp_path, monkeypatch):
    words = [a + b + c for a in "abAé北1" for b in "abB.-é" for c in ["", *"ab1é"]]
    table = np.random.default_rng(0).normal(size=(len(words), width)).round(3)
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(words, table, strict=True))
    (tmp_path / "vectors.txt").write_text("\n".join(lines), "utf-8")
    tagger = fitted(encoder=WordVectors(tmp_path / "vectors.txt"))
    check(tagger, sentences(200, 1), monkeypatch)
    unused = pickle.loads(pickle.dumps(tagger))
    (tmp_path / "vectors.txt").write_text("other 1 2 3\n")
    with pytest.raises(ValueError, match="another one now"):
        unused.predict([["a"]])


@pytest.mark.parametrize("templates", [TEMPLATES[0], TEMPLATES[2]])
def test_a_table_that_is_often_emptied_gives_the_same_labels(templates):
    tagger = fitted(templates=templates)
    model, X = tagger._model, [*sentences(300, 1), *sentences(3, 2, 3000)]
    weights, query = model.compiled.split(model.weights)[1], Tagging(model).query([["a"]])
    oracle = model.structure.oracle(None, np.float32)
    smallest = WordDecoder(
        *model.encoder.plain_names(),
        *(weights, query.pairwise, lambda: (oracle, oracle), 1, tagger.classes_.tolist()),
        table_bytes=0,
    )
    assert smallest.tag(X) == tagger.predict(iter(X))


@pytest.mark.parametrize("options", [{}, {"scheme": "IOB2"}, {"reject_cost": 0.7}])
def test_spans_are_those_of_the_labels_with_their_weakest_tag(options):
    tagger = fitted(**options)
    texts = [" ".join(words) for words in sentences(200, 3)]
    cuts = list(map(tagger.tokenize, texts))
    X = [[text[a:b] for a, b in cut] for text, cut in zip(texts, cuts, strict=True)]
    tags = list(map(schemes.split_tag, tagger.classes_))
    joined = np.array([[schemes.continues(a, b) for b in tags] for a in tags])
    found = tagger.predict_spans(texts)
    assert sum(map(len, found)) > 50
    for text, cut, labels, marginals, spans in zip(
        texts, cuts, tagger.predict(iter(X)), tagger.predict_marginals(iter(X)), found, strict=True
    ):
        for (first, stop, kind), span in zip(schemes.to_spans(labels), spans, strict=True):
            start, end = cut[first][0], cut[stop - 1][1]
            assert span[:4] == (start, end, kind, text[start:end])
            states = np.searchsorted(tagger.classes_, labels[first:stop])
            own = marginals[range(first, stop), states]
            own[0] -= marginals[first - 1] @ joined[:, states[0]] if first else 0
            own[-1] -= marginals[stop] @ joined[states[-1]] if stop < len(cut) else 0
            assert span.confidence == pytest.approx(max(own.min(), 0), abs=1e-4)


def test_more_distinct_words_than_training_remembers_get_the_same_features():
    templates = [f"word[{at}].suffix{size}" for at in range(-9, 10) for size in range(1, 40)]
    encoder = SequenceTagger(templates=templates)._new_encoder()
    X = [[str(k), "a", str(k // 3)] for k in range(7000)]
    rows, offsets = encoder.fit_transform(X, n_jobs=2)
    for k in 0, 3456, 6999:
        alone = encoder.transform([X[k]])[0].indices
        assert rows.indices[rows.indptr[offsets[k]] : rows.indptr[offsets[k + 1]]].tolist() == [
            *alone
        ]
