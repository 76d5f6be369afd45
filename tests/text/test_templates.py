from unicodedata import is_normalized, normalize

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slow_features import apply_templates, decode

from pslearn._features.sequence_encoder import Encoder
from pslearn._text.templates import Templates

TEMPLATES = [
    "a[0]",
    "b[-3]",
    "a[1].lower",
    "a[0].prefix2",
    "b[0].suffix3|a[2].suffix1",
    "a[-1].shape|a[0].pattern|b[0]",
    "a[-1].outside|b[0]",
    "b[2].outside",
    "a[0].char",
]
words = st.text("abXY09-éÉжЖ€😀\ud800\0 ", max_size=20)


def features_of(word, template):
    encoder = Encoder([template])
    names = decode(encoder, encoder.fit_transform([[word]])[0])[0]
    return [name.partition("=")[2] for name in names]


@given(st.lists(st.lists(st.tuples(words, words), max_size=6), max_size=4))
def test_templates_equal_their_slow_twin(X):
    encoder = Encoder(["columns: a b", *TEMPLATES])
    rows, offsets = encoder.fit_transform(X)
    expected = [names for s in X for names in apply_templates(TEMPLATES, ["a", "b"], s)]
    assert decode(encoder, rows) == [dict.fromkeys(names, 1) for names in expected]
    assert np.diff(offsets).tolist() == list(map(len, X))


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_context_crosses_tiles_and_threads_but_never_sequences(n_jobs):
    rng = np.random.default_rng(0)
    X = [[(f"W{i}", f"p{i % 7}") for i in rng.integers(50, size=n)] for n in (3000, 0, 1, 255, 300)]
    encoder = Encoder(["columns: a b", *TEMPLATES])
    rows, _ = encoder.fit_transform(X, n_jobs=n_jobs)
    expected = [names for s in X for names in apply_templates(TEMPLATES, ["a", "b"], s)]
    assert decode(encoder, rows) == [dict.fromkeys(names, 1) for names in expected]


def test_values_that_would_join_to_the_same_text_stay_apart():
    encoder = Encoder(["word[0]|word[1]"])
    encoder.fit_transform([["a|b", "c"], ["a", "b|c"], ["ab", "c"], ["a", "bc"], ["c", "ab"]])
    assert encoder.n_sparse == 5


@pytest.mark.parametrize(
    ("word", "shape"),
    [
        ("McDonald's", "XxXx'x"),
        ("Москва", "Xx"),
        ("ΑΘΗΝΑ", "X"),
        ("٢٠٢٤", "d"),
        ("القاهرة", "a"),
        ("हिन्दी", "a"),
        ("Cafe\u0301s", "Xx"),
        ("東京タワーへ", "字アあ"),
        ("서울2", "가d"),
        ("", ""),
    ],
)
def test_shapes_know_every_script(word, shape):
    assert features_of(word, "word[0].shape") == [shape]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_accent_is_the_same_however_it_was_typed(n_jobs):
    words = ["Málaga", "서울", "がっこう", "Ёж", "Việt"]
    X = [[("x", "y")] * 3000 + [(word, word) for word in words]]
    apart = [[[normalize("NFD", text) for text in item] for item in X[0]]]
    encoder = Encoder(["columns: a b", "a.builtin", "b[9]"])
    rows = encoder.fit_transform(apart, n_jobs=n_jobs)[0]
    assert np.array_equal(encoder.transform(X)[0].indices, rows.indices)
    assert apart[0][-1][0] != "Việt"  # the caller's items are as they were


def test_every_character_that_composing_changes_is_composed():
    chars = map(chr, range(0x30000))
    changed = {c: normalize("NFD", c) for c in chars if not is_normalized("NFD", c)}
    encoder = Encoder(["word[0]"])
    encoder.fit_transform([[normalize("NFC", c) for c in changed]])
    for c, apart in changed.items():
        if not 0xAC40 < ord(c) < 0xD7A4:  # a few hangul syllables stand for the rest
            assert len(encoder.transform([[apart if is_normalized("NFC", c) else c]])[0].indices)


def test_affixes_count_characters_not_bytes():
    assert features_of("Жёлтый", "word[0].prefix2") == ["жё"]
    assert features_of("東京都", "word[0].suffix2") == ["京都"]
    assert features_of("東京", "word[0].suffix3") == []


def test_ranges_advance_together_and_repeats_count_once():
    source = "columns: w, p  # two\n\nw[-1..0] | p[0..1]\nw[0]|p[+1]\np[0]|w[-1..0].lower"
    assert Templates(source).lines == [
        "columns: w p",
        "w[-1]|p[0]",
        "w[0]|p[1]",
        "p[0]|w[-1].lower",
        "p[0]|w[0].lower",
    ]


def test_builtin_features_combine_with_other_columns():
    plain, both = Encoder(), Encoder(["columns: pos word", "word.builtin", "pos[0]"])
    alone = decode(plain, plain.fit_transform([["Ada", "runs"]])[0])
    together = decode(both, both.fit_transform([[("N", "Ada"), ["V", "runs"]]])[0])
    assert together == [alone[0] | {"pos[0]=N": 1}, alone[1] | {"pos[0]=V": 1}]
    assert "word[0]=Ada" in alone[0]


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        ([], "empty"),
        ([3], "list of strings"),
        (["word"], "Cannot read 'word'"),
        (["word[0]|"], "Cannot read ''"),
        (["pos[0]"], "column 'pos'"),
        (["pos.builtin"], "column 'pos'"),
        (["word[0].upper"], "unknown attribute 'upper'"),
        (["word[0].prefix0"], "unknown attribute"),
        (["word[33]"], "within ±32"),
        (["word[2..1]"], "must rise"),
        (["word[0..1]|word[0..2]"], "differ in length"),
        (["columns: a a", "a[0]"], "its own name"),
        (["word[0]", "columns: word"], "must come first"),
    ],
)
def test_a_bad_template_is_named(templates, message):
    with pytest.raises(ValueError, match=message):
        Encoder(templates)


@pytest.mark.parametrize("item", ["word", ("a",), ("a", "b", "c"), ("a", 3), None, {"a": "b"}])
def test_an_item_without_the_declared_columns_is_named(item):
    with pytest.raises(ValueError, match=r"sequence 1, position 1.*2 strings: w, p"):
        Encoder(["columns: w p", "w[0]"]).fit_transform([[("a", "b")], [("a", "b"), item]])
