import pickle
import shutil

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from tiny_models import WORDS, write_bert

import pslearn
from pslearn import Corpus, SequenceTagger
from pslearn.encoders import Transformer, WordVectors

RNG = np.random.default_rng(0)
NAMES = ["".join(letters) for letters in RNG.choice(list("abcdefgh"), (300, 7))]
TABLE = dict(zip(NAMES, RNG.normal(size=(300, 3)).round(3), strict=True))


def look_up(sentences):
    return [np.array([TABLE[word] for word in words]) for words in sentences]


def sentences_of(names, n=60):
    """Only its vector tells a word's label, and the two halves of the names share no word."""
    X = np.random.default_rng(1).choice(names, (n, 6)).tolist()
    return X, [["A" if TABLE[word][0] > 0 else "B" for word in words] for words in X]


X, Y = sentences_of(NAMES[:200])
X_NEW, Y_NEW = sentences_of(NAMES[200:])


def tagger(encoder, **options):
    return SequenceTagger("likelihood", alpha=0.002, encoder=encoder, **options)


def write_vectors(path, table=TABLE):
    path.write_text("".join(f"{w} {' '.join(map(str, v))}\n" for w, v in table.items()))
    return path


def same(one, other, X=X_NEW[:5]):
    np.testing.assert_array_equal(one.predict_marginals(X), other.predict_marginals(X))


def test_vectors_join_the_built_in_features_and_reach_unseen_words():
    calls = []
    model = SequenceTagger(encoder=lambda s: calls.append(s) or look_up(s)).fit([*X, []], [*Y, []])
    assert calls == [X]
    assert model.score(X_NEW, Y_NEW) > 0.9 > 0.7 > SequenceTagger().fit(X, Y).score(X_NEW, Y_NEW)
    plain = tagger(None).fit(X, Y).feature_names_
    assert model.feature_names_ == ["encoder[0][0]", "encoder[0][1]", "encoder[0][2]", *plain]
    assert model.coef_.shape == (2, 3 + len(plain))
    assert model.predict([[]]) == [[]]


@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1000)])
def test_the_units_of_the_vectors_do_not_matter(factor, shift):
    model = tagger(lambda s: [factor * v + shift for v in look_up(s)]).fit(X, Y)
    assert model.score(X_NEW, Y_NEW) > 0.9


def test_with_templates_the_encoder_reads_the_words():
    def columns(X):
        return [[("noun", word) for word in words] for words in X]

    model = tagger(look_up, templates=["columns: pos word", "pos[0]"]).fit(columns(X), Y)
    assert model.score(columns(X_NEW), Y_NEW) > 0.9


def test_word_vectors_bring_their_neighbours_but_not_across_sentences(tmp_path):
    wide = {w: np.tile(v, 50) for w, v in TABLE.items()}

    def following(y):
        return [["start", *labels[:-1]] for labels in y]

    model = tagger(WordVectors(write_vectors(tmp_path / "v.txt", wide))).fit(X, following(Y))
    assert model.score(X_NEW, following(Y_NEW)) > 0.9
    assert sum(name.startswith("encoder") for name in model.feature_names_) == 3 * 3
    alone = model.predict_marginals(X_NEW[1:2])[0]
    np.testing.assert_allclose(model.predict_marginals(X_NEW[:3])[1], alone, atol=1e-5)


def test_cross_validation_encodes_each_sentence_once(bert, encoded):
    words = [[a, b] for a in WORDS[:4] for b in WORDS[:4]]
    cross_val_score(tagger(Transformer(bert)), words, words, cv=3, error_score="raise")
    assert sorted(encoded) == sorted(words)


def test_a_saved_model_finds_its_encoder_and_notices_another(bert, tmp_path, monkeypatch):
    folder = shutil.copytree(bert, tmp_path / "bert")
    monkeypatch.chdir(tmp_path)
    model = tagger(Transformer("bert", layers=2, cache=tmp_path / "cache")).fit(X[:5], Y[:5])
    model.save(tmp_path / "model.psl")
    monkeypatch.chdir(tmp_path / "cache")
    loaded = pslearn.load(tmp_path / "model.psl")
    assert loaded.encoder == Transformer(str(folder), layers=2)
    moved = pslearn.load(tmp_path / "model.psl", encoder=Transformer(bert, layers=2))
    same(loaded, moved)
    with pytest.raises(ValueError, match=r"trained with the encoder Transformer\(.*layers=2"):
        moved.set_params(encoder=Transformer(bert)).predict(X[:1])
    write_bert(folder, seed=1)
    with pytest.raises(ValueError, match="another one now"):
        loaded.predict(X[:1])


@pytest.mark.parametrize("trained_with_bfloat16", [False, True])
def test_a_model_keeps_its_precision_on_another_machine_or_says_so(
    bert, tmp_path, hardware, trained_with_bfloat16
):
    hardware(bfloat16=trained_with_bfloat16)
    model = tagger(Transformer(bert)).fit(X[:5], Y[:5])
    model.save(tmp_path / "model.psl")
    before = model.predict_marginals(X[:5])
    hardware(bfloat16=not trained_with_bfloat16)
    given_again = pslearn.load(tmp_path / "model.psl", encoder=Transformer(bert, device="cpu"))
    for copy in (
        pslearn.load(tmp_path / "model.psl"),
        given_again,
        pickle.loads(pickle.dumps(model)),
    ):
        if trained_with_bfloat16:
            with pytest.warns(UserWarning, match="runs in float32"):
                np.testing.assert_allclose(copy.predict_marginals(X[:5]), before, atol=0.05)
        else:
            np.testing.assert_array_equal(copy.predict_marginals(X[:5]), before)


def test_an_encoder_that_was_stored_without_a_precision_keeps_float32():
    state = {"source": "a", "revision": None, "layers": 2}
    assert Transformer._from_state(state).precision == "float32"
    earlier = Transformer("a")
    del vars(earlier)["precision"]
    assert pickle.loads(pickle.dumps(earlier)).precision == "float32"


def test_your_own_encoder_is_asked_for_and_checked(tmp_path):
    model = tagger(look_up).fit(X, Y)
    model.save(tmp_path / "model.psl")
    same(model, pslearn.load(tmp_path / "model.psl", encoder=look_up))
    same(model, pickle.loads(pickle.dumps(model)))
    with pytest.raises(ValueError, match=r"your own.*look_up.*encoder="):
        pslearn.load(tmp_path / "model.psl").predict(X)
    with pytest.raises(ValueError, match="another one now"):
        model.set_params(encoder=lambda s: [-v for v in look_up(s)]).predict(X)


def test_streams_and_corpora_keep_the_encoder(tmp_path):
    encoder = WordVectors(write_vectors(tmp_path / "v.txt"))
    stream = tagger(encoder)
    for k in list(range(0, 60, 10)) * 3:
        stream.partial_fit(X[k : k + 10], Y[k : k + 10])
    assert stream.score(X_NEW, Y_NEW) > 0.8
    tagger(encoder).encode(zip(X, Y, strict=True), tmp_path / "corpus")
    assert tagger(None).fit(Corpus(tmp_path / "corpus")).prune().score(X_NEW, Y_NEW) > 0.85
    with pytest.raises(ValueError, match="another one now"):
        tagger(look_up).fit(Corpus(tmp_path / "corpus"))
    with pytest.raises(ValueError, match="cannot gain one"):
        tagger(None).fit(X, Y).set_params(encoder=encoder).partial_fit(X, Y)


def test_a_corpus_leaves_no_vectors_in_memory(bert, encoded, tmp_path):
    tagger(Transformer(bert)).encode(zip(X[:3], Y[:3], strict=True), tmp_path)
    Transformer(bert)(X[:3])
    assert encoded == X[:3] * 2


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        ("bert", r"such as Transformer\('bert'\)"),
        (Transformer, "encoder must be"),
        (lambda s: None, "gave None"),
        (lambda s: look_up(s)[1:], "gave 59 arrays for 60 sentences"),
        (lambda s: [v[1:] for v in look_up(s)], r"sequence 0.*shape \(5, 3\).*each of the 6 words"),
        (lambda s: [v[:, : 3 - k % 2] for k, v in enumerate(look_up(s))], "sequence 1.*row of 3"),
        (lambda s: [v * [1, np.nan, 1] for v in look_up(s)], "position 0, entry 1.*NaN"),
    ],
)
def test_a_bad_encoder_is_refused_with_the_place(encoder, message):
    with pytest.raises(ValueError, match=message):
        tagger(encoder).fit(X, Y)


def test_numbers_cannot_be_encoded():
    with pytest.raises(ValueError, match="already holds rows of numbers"):
        tagger(look_up).fit(look_up(X), Y)
