import pickle
from collections import Counter, OrderedDict
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slow_features import decode

from pslearn._features.sequence_encoder import Encoder
from pslearn._features.tally import Tally

names = st.text("ab:é字😀\udc80\0", max_size=40)


def encoded(X, **settings):
    encoder = Encoder(**settings)
    return decode(encoder, encoder.fit_transform(X)[0])


def zipf_lists(n_sequences, seed=0):
    ids = np.random.default_rng(seed).zipf(1.3, (n_sequences, 20, 6)) % 5000
    return [[[f"f{i}" for i in item] for item in sequence] for sequence in ids.tolist()]


@given(st.lists(st.lists(st.lists(names, max_size=5), max_size=4), max_size=4))
def test_each_string_is_a_feature_and_repeats_add_up(X):
    assert encoded(X) == [Counter(item) for sequence in X for item in sequence]


def test_names_that_differ_in_one_byte_or_in_length_stay_apart():
    texts = {"\0" * i + c + "\0" * j for i in range(36) for j in range(36) for c in "\0\1a"}
    encoder = Encoder()
    encoder.fit_transform([[sorted(texts)]])
    assert encoder.n_sparse == len(texts)


def test_hashed_ids_never_change():
    # Saved models with hashed features hold no names, only weights in this order.
    X = [[["", "a", "word", "w[0]=señor", "x" * 40]]]
    assert Encoder(hash_size=10**6).fit_transform(X)[0].indices.tolist() == [
        803537,
        539119,
        791724,
        348867,
        869874,
    ]


def test_dicts_follow_crfsuite():
    item = {
        "k": "v",
        "n": -2.5,
        "yes": True,
        "no": False,
        "numpy": np.float32(0.5),
        "flag": np.True_,
        "zero-d": np.array(2),
        "half": Fraction(1, 2),
        "nest": {"a": "b", "c": {"d": 3}},
        "list": ["x", "y", "x"],
        "set": {"z"},
        "array": np.array(["s"]),
        "k:v": 1,
    }
    assert encoded([[item]]) == [
        {
            **{"k:v": 2, "n": -2.5, "yes": 1, "numpy": 0.5, "flag": 1, "zero-d": 2, "half": 0.5},
            **{"nest:a:b": 1, "nest:c:d": 3, "list:x": 2, "list:y": 1, "set:z": 1, "array:s": 1},
        }
    ]


def test_dicts_equal_the_peers_reading():
    pycrfsuite = pytest.importorskip("pycrfsuite")
    items = [{"k": "v", "n": -2.0, "t": True, "d": {"a": "b", "c": 2}, "l": ["x"], "s": {"é"}}]
    assert encoded([items]) == pycrfsuite.ItemSequence(items).items()


def test_lists_sets_and_dicts_mix_and_share_features():
    items = [["k:v"], ("k:v",), {"k:v"}, {"k": "v"}, OrderedDict(k="v"), np.array(["k:v"])]
    items += [MappingProxyType({"k": "v"}), [np.str_("k:v")], iter(["k:v"])]
    assert encoded([items]) == [{"k:v": 1}] * len(items)


def test_a_sets_order_does_not_reach_the_ids():
    encoder = Encoder()
    encoder.fit_transform([[set("qwertyuiop")]])
    assert encoder.names(range(10)) == sorted("qwertyuiop")


@pytest.mark.parametrize(
    "wrap",
    [tuple, iter, pd.Series, lambda items: np.array(items, object), lambda s: (x for x in s)],
)
def test_other_containers_work_like_lists(wrap):
    X = [["Ada", "runs"], [], ["Go"]]
    assert encoded(wrap([wrap(sequence) for sequence in X])) == encoded(X)


def test_string_arrays_and_frames_work_like_lists():
    templates, items = ["columns: w p", "w[0]|p[1]"], [("a", "N"), ("b", "V")]
    for sequence in (np.array(items), pd.DataFrame(items)):
        assert encoded([sequence], templates=templates) == [{"w[0]|p[1]=a|V": 1}, {}]
    assert encoded(np.array([["a", "b"], ["c", "d"]])) == encoded([["a", "b"], ["c", "d"]])


def test_flat_items_are_cut_by_lengths():
    encoder = Encoder()
    rows, offsets = encoder.fit_transform(["a", "b", "c"], lengths=[2, 0, 1])
    assert decode(encoder, rows) == encoded([["a", "b"], ["c"]])
    assert offsets.tolist() == [0, 2, 2, 3]


def test_unseen_features_are_ignored():
    encoder = Encoder()
    encoder.fit_transform([[["a", "b"]]])
    rows, _ = encoder.transform([[["c", "b"], ["d"]], [{"a": 2, "e": 5, "f": np.ones(3)}]])
    assert decode(encoder, rows) == [{"b": 1}, {}, {"a": 2}]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("Ada runs", "list of sequences"),
        (None, "list of sequences"),
        (["Ada", "runs"], "Sequence 0 is 'Ada'.*Split"),
        ([["a"], {"a": 1}], "Sequence 1 is"),
        ([["a"], None], "Sequence 1 is None"),
        ([["a", None]], "sequence 0, position 1.*None"),
        ([["a", ["b", "c"]]], "position 1.*one string"),
        ([[["a"], "bc"]], "position 1.*Words must not be mixed"),
        ([[b"ab"]], "position 0.*b'ab'"),
        ([[1, 2]], "position 0.*is 1"),
        ([[], [["a"], ["b", 3]]], r"sequence 1, position 1, 3 \(int\) is no feature name"),
        ([[{1: 2}]], "no feature name"),
        ([[{"a": {"b": None}}]], "'a:b' has the value None"),
        ([[{"a": 1j}]], "'a' has the value 1j"),
        ([[{}, {"a": np.nan}]], "position 1, the feature 'a' is NaN"),
        ([[{"a": -np.inf}]], "infinity"),
        ([[{"a": 10**400}]], "infinity"),
        ([[{"e": np.ones(3)}, {"e": np.ones(4)}]], "position 1.*'e' has shape .4,.*3 numbers"),
        ([[{"e": np.ones((2, 2))}]], "1-D array"),
        ([[{"e": [1.0, "a"]}]], "1-D array"),
        ([[{"e": np.array([1, np.nan])}]], "entry 1 of the embedding 'e' is NaN"),
        ([["a"], np.ones((2, 2))], "Sequence 1 holds numbers"),
        ([np.ones((2, 2)), ["a"]], "Sequence 1 is .*began with rows of numbers"),
    ],
)
def test_bad_input_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        Encoder().fit_transform(X)


def test_a_dict_that_contains_itself_is_refused():
    item = {}
    item["again"] = item
    with pytest.raises(ValueError, match="nested"):
        Encoder().fit_transform([[item]])


def test_another_kind_of_input_is_refused_after_fitting():
    forms = [[["word"]], [[["feature"]]], [np.ones((1, 2))]]
    for fitted in forms:
        encoder = Encoder()
        encoder.fit_transform(fitted)
        assert len(encoder.transform([[], []])[0]) == 0
        for other in forms:
            if other is not fitted:
                with pytest.raises(ValueError, match="was fitted on"):
                    encoder.transform(other)


def test_a_large_value_beside_flags_is_brought_to_order_one():
    X = [
        [{"flag": True, "year": 2000 + i} | ({"price": 800.0} if i % 2 else {}) for i in range(24)]
    ]
    encoder = Encoder()
    items = decode(encoder, encoder.fit_transform(X)[0])
    years = np.array([item["year"] for item in items])
    assert abs(years.mean()) < 1e-6
    assert 0.5 < years.std() < 2
    assert items[1]["price"] == 800 / 1024
    assert "price" not in items[0]
    assert items[0]["flag"] == 1
    assert years / encoder.scale[1] + encoder.shift[1] == pytest.approx(range(2000, 2024))


def test_a_centred_feature_given_in_two_parts_is_centred_once():
    encoder = Encoder()
    encoder.fit_transform([[{"a:b": 2000 + i} for i in range(24)]])
    rows, _ = encoder.transform([[{"a:b": 2004}, {"a:b": 2000, "a": {"b": 4}}]])
    whole, parts = decode(encoder, rows)
    assert whole == parts


@pytest.mark.parametrize("size", [1e-200, 1e-3, 1.0, 1e200])
def test_an_embedding_keeps_its_geometry(size):
    vectors = np.random.default_rng(0).normal(size=(9, 50)) * np.linspace(0.01, 3, 50)
    encoder = Encoder()
    rows, _ = encoder.fit_transform([[{"w": "a", "e": v * size} for v in vectors] + [{"w": "b"}]])
    assert rows.dense[:9] == pytest.approx(vectors * (size * encoder.scale[0]), rel=1e-6)
    assert 2 < np.linalg.norm(rows.dense[:9], axis=1).mean() < 8
    assert not rows.dense[9].any()
    assert encoder.names([49, 50]) == ["e[49]", "w:a"]


def test_growth_keeps_ids_and_scales():
    encoder = Encoder()
    first = [[{"a": 1000.0, "b": "c"}]]
    before = decode(encoder, encoder.fit_transform(first)[0])
    rows, _ = encoder.fit_transform([[{"d": 2.0**-30, "a": 1.0}]])
    assert encoder.names(range(3)) == ["a", "b:c", "d"]
    assert decode(encoder, rows) == [{"d": 1, "a": 1 / 1024}]
    assert decode(encoder, encoder.transform(first)[0]) == before


@pytest.mark.parametrize("bad", [{"x": np.nan}, {"e": np.ones(2)}, {"a": 1e300}, 7])
def test_failed_growth_changes_nothing(bad):
    encoder = Encoder()
    encoder.fit_transform([[{"a": 2.0}]])
    before = pickle.dumps(encoder)
    with pytest.raises(ValueError, match="position 1"):
        encoder.fit_transform([[{"new": 5000}, bad]])
    assert pickle.dumps(encoder) == before


def test_a_copy_grows_alone():
    encoder = Encoder()
    encoder.fit_transform([[["a"]]])
    other = encoder.copy()
    other.fit_transform([[["b", "a"]]])
    assert (encoder.n_sparse, other.names([0, 1])) == (1, ["a", "b"])


def test_min_count_drops_rare_features():
    X = zipf_lists(60)
    counts = Counter(name for sequence in X for item in sequence for name in item)
    encoder = Encoder(min_count=3)
    expected = [Counter(n for n in item if counts[n] >= 3) for s in X for item in s]
    assert decode(encoder, encoder.fit_transform(X)[0]) == expected
    assert decode(encoder, encoder.transform(X)[0]) == expected
    assert encoder.n_sparse == sum(count >= 3 for count in counts.values())


def test_min_count_keeps_each_scale_with_its_feature():
    assert encoded([[{"rare": 1e9, "big": 1024}, {"big": 1024}]], min_count=2) == [{"big": 1}] * 2


def test_a_tally_counts_across_batches():
    X, encoder, tally = zipf_lists(30), Encoder(min_count=3), Tally()
    for sequence in X:
        encoder.fit_transform([sequence], tally=tally)
    whole = Encoder(min_count=3)
    whole.fit_transform(X)
    assert set(encoder.names(range(encoder.n_sparse))) == set(whole.names(range(whole.n_sparse)))


def test_hashing_spreads_features_evenly():
    encoder = Encoder(hash_size=100)
    rows, _ = encoder.fit_transform([[[f"w={i}" for i in range(40_000)]]])
    counts = np.bincount(rows.indices)
    assert len(counts) == encoder.n_sparse == 100
    assert 15 < counts.std() < 25  # Poisson: 20


@pytest.mark.parametrize("settings", [{}, {"hash_size": 64}, {"hash_size": 4096}])
def test_a_subset_keeps_just_those_features(settings):
    X = [*zipf_lists(3), [{"big": 900, "e": np.arange(3)}]]
    encoder = Encoder(**settings)
    full = decode(encoder, encoder.fit_transform(X)[0])
    for _ in range(2):
        ids = np.arange(encoder.n_sparse)[::-2][::-1]
        kept = set(encoder.names([0, 1, 2, *(ids + 3)]))
        encoder = Encoder._from_state(encoder.subset(ids)._state())
        expected = [{n: v for n, v in item.items() if n in kept} for item in full]
        assert decode(encoder, encoder.transform(X)[0]) == expected


@pytest.mark.parametrize(
    "X", [[["Ada", "señor", "\ud800"]], [[{"a": 900, "e": np.ones(2)}]], [np.eye(40) * 90], [[]]]
)
@pytest.mark.parametrize(
    "restore",
    [deepcopy, lambda e: pickle.loads(pickle.dumps(e)), lambda e: Encoder._from_state(e._state())],
)
def test_a_restored_encoder_gives_the_same_rows(X, restore):
    encoder = Encoder()
    expected = decode(encoder, encoder.fit_transform(X)[0])
    restored = restore(encoder)
    assert decode(restored, restored.transform(X)[0]) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"names": np.frombuffer(b"a\xfeb", np.uint8)},
        {"names": np.frombuffer(b"a\xfea\xfe", np.uint8)},
        {"names": "a"},
        {"scaling": {"columns": np.array([5]), "scale": np.ones(1), "shift": np.zeros(1)}},
        {"scaling": {"columns": np.array([0]), "scale": np.zeros(1), "shift": np.zeros(1)}},
        {"scaling": None},
        {"embeddings": [["e", -1, 1.0]]},
        {"kept": np.array([0])},
        {"templates": ["word[99]"]},
    ],
)
def test_a_malformed_state_is_refused(change):
    encoder = Encoder()
    encoder.fit_transform([[["a"]]])
    state = encoder._state()
    state["features"] |= change
    with pytest.raises(ValueError):
        Encoder._from_state(state)


@pytest.mark.parametrize("as_words", [False, True])
def test_rows_do_not_depend_on_threads(as_words):
    X, new = zipf_lists(800), zipf_lists(400, seed=1)
    if as_words:
        X, new = ([[item[0] for item in s] for s in part] for part in (X, new))
    results = []
    for n_jobs in (1, 4):
        encoder = Encoder()
        rows = [encoder.fit_transform(X, n_jobs=n_jobs)[0], encoder.transform(new, None, n_jobs)[0]]
        results.append([a.tobytes() for r in rows for a in (r.indptr, r.indices)])
    assert results[0] == results[1]
    with ThreadPoolExecutor(4) as pool:
        for rows, _ in pool.map(encoder.transform, [new] * 8):
            assert rows.indices.tobytes() == results[0][3]


@pytest.mark.parametrize(
    "settings",
    [{"min_count": 0}, {"min_count": 1.5}, {"hash_size": 2**31}, {"hash_size": 8, "min_count": 2}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Encoder(**settings)
