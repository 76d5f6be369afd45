"""What users bring to SequenceTagger, and the state that it must keep."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from toy_text import corpus, hidden, noisy_chain

from pslearn import SequenceTagger

X, Y = corpus()
X_NEW, Y_NEW = corpus(60, seed=1)
DENSE, LABELS = noisy_chain(150, noise=0.3)


def each(function, sequences):
    return [[function(item) for item in sequence] for sequence in sequences]


@pytest.mark.parametrize(
    "form",
    [
        lambda word: [word, "bias"],
        lambda word: {word, "bias"},
        lambda word: {"word": word, "title": word.istitle(), "more": {"n": len(word)}},
        lambda word: {"word": word, "year": 2020 + len(word), "count": 800 * (len(word) % 2)},
        lambda word: {word: -1.0},
        lambda word: {"word": word, "vector": np.full(20, len(word) / 100)},
    ],
)
def test_items_of_every_form_train_with_defaults(form):
    model = SequenceTagger().fit(each(form, X), hidden(Y, 0.5))
    assert model.score(each(form, X_NEW), Y_NEW) > 0.98


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e5), ([1e-6, 1, 1e6], 0)])
def test_features_on_any_scale_train_with_defaults(scale, shift):
    sequences = [rows * scale + shift for rows in DENSE]
    model = SequenceTagger("additive").fit(sequences, LABELS)
    assert model.score(sequences, LABELS) > 0.95
    by_hand = (np.vstack(sequences) @ model.coef_.T + model.intercept_).argmax(axis=1)
    assert (by_hand == np.ravel(model.predict(sequences))).mean() > 0.999


def test_containers_and_stacked_matrices_work_like_lists():
    expected = SequenceTagger().fit(X, Y).coef_
    for wrap in (iter, tuple, pd.Series, lambda rows: np.array([*rows, []], dtype=object)[:-1]):
        np.testing.assert_array_equal(SequenceTagger().fit(wrap(X), wrap(Y)).coef_, expected)
    stacked, lengths = np.asfortranarray(np.vstack(DENSE)), [6] * len(DENSE)
    stacked.flags.writeable = False
    expected = SequenceTagger().fit(DENSE, LABELS).predict(DENSE)
    model = SequenceTagger().fit(stacked, np.ravel(LABELS), lengths=lengths)
    assert model.predict(stacked, lengths=lengths) == expected
    assert model.predict([sparse.csr_array(rows) for rows in DENSE]) == expected


def test_wrong_width_and_nan_are_errors():
    model = SequenceTagger().fit(DENSE, LABELS)
    with pytest.raises(ValueError, match="4"):
        model.predict([np.ones((2, 4))])
    with pytest.raises(ValueError, match=r"(?i)sequence 1"):
        model.predict([np.ones((2, 3)), np.full((2, 3), np.nan)])


@pytest.mark.parametrize("solver", ["auto", "bmrm"])
def test_empty_and_single_item_sequences(solver):
    model = SequenceTagger(solver=solver, alpha=0.01, tol=0.02)
    model.fit([[], ["Oslo"], *X], [[], ["B-LOC"], *Y])
    assert model.predict([[], ["Oslo"]]) == [[], ["B-LOC"]]
    assert model.predict([[], ["Oslo"]], decoding="posterior") == [[], ["B-LOC"]]
    assert [m.shape for m in model.predict_marginals([[], ["unseen"]])] == [(0, 4), (1, 4)]
    assert model.predict_nbest([[]], 3) == [[([], 1.0)]]
    assert model.predict([]) == model.predict_marginals([]) == model.predict_nbest([]) == []


def test_a_million_items_give_finite_marginals_and_the_right_path():
    model = SequenceTagger().fit(DENSE, LABELS)
    labels = np.arange(1_000_000) // 50 % 3
    sequence = np.eye(3, dtype=np.float32)[labels]
    (marginals,) = model.predict_marginals([sequence])
    np.testing.assert_allclose(marginals.sum(axis=1), 1)
    assert (marginals.argmax(axis=1) == labels).all()
    assert model.predict([sequence]) == [labels.tolist()]


def test_one_long_sequence_is_enough_to_train_on():
    words, tags = sum(X, []), sum(hidden(Y, 0.5), [])  # noqa: RUF017
    assert SequenceTagger().fit([words], [tags]).score(X_NEW, Y_NEW) > 0.95


@pytest.mark.parametrize(
    ("label", "kind"), [("a", str), (7, int), (np.int16(7), int), (True, bool)]
)
def test_one_class_is_always_predicted_as_the_same_kind_of_value(label, kind):
    model = SequenceTagger().fit([["x", "y"]] * 9, [[label, label]] * 9)
    ((first, second),) = model.predict([["x", "z"]])
    assert first == second == label
    assert isinstance(first, kind)
    assert model.predict_marginals([["x"]])[0].tolist() == [[1.0]]


def test_every_spelling_of_missing_gives_the_same_model():
    expected = SequenceTagger().fit(X, hidden(Y, 0.5)).coef_
    for blank, declared in [(np.nan, None), (pd.NA, None), ("-", None), (-100, ["?", -100])]:
        model = SequenceTagger(missing_label=declared).fit(X, hidden(Y, 0.5, blank=blank))
        np.testing.assert_array_equal(model.coef_, expected)


def test_a_sequence_with_no_label_adds_nothing():
    blank = [[None] * 6] * 40
    padded = SequenceTagger().fit(DENSE + DENSE[:40], LABELS + blank)
    np.testing.assert_allclose(padded.coef_, SequenceTagger().fit(DENSE, LABELS).coef_, atol=0.05)


def test_soft_labels_are_learned_as_probabilities():
    model = SequenceTagger("additive", surrogate="square", alpha=1e-4)
    model.fit([[["x"]]], [[{"a": 0.7, "b": 0.3}]])
    np.testing.assert_allclose(model.predict_marginals([[["x"]]])[0], [[0.7, 0.3]], atol=0.02)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y[:-1], "119"),
        ([*Y[:5], Y[5][1:], *Y[6:]], r"(?i)sequence 5"),
        (hidden(Y, 0), "no label anywhere"),
        ([[set(), *Y[0][1:]], *Y[1:]], "empty set"),
        (None, "y is None"),
    ],
)
def test_a_failed_fit_names_the_cause_and_leaves_the_model(labels, message):
    for warm_start in (False, True):
        model = SequenceTagger("additive", warm_start=warm_start).fit(X_NEW, Y_NEW)
        before = pickle.dumps(model.coef_), model.feature_names_, model.predict(X)
        with pytest.raises(ValueError, match=message):
            model.fit(each(str.upper, X), labels)
        assert (pickle.dumps(model.coef_), model.feature_names_, model.predict(X)) == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_interrupted_fit_leaves_the_model(method):
    def interrupt(record):
        raise KeyboardInterrupt

    model = SequenceTagger(warm_start=True).partial_fit(X, Y)
    twin = pickle.loads(pickle.dumps(model))
    with pytest.raises(KeyboardInterrupt):
        getattr(model.set_params(callback=interrupt), method)([["new"]], [["B-NEW"]])
    np.testing.assert_array_equal(model.coef_, twin.coef_)
    model.set_params(callback=None).partial_fit(X_NEW, Y_NEW)
    np.testing.assert_array_equal(model.coef_, twin.partial_fit(X_NEW, Y_NEW).coef_)


def test_the_seed_decides_the_weights():
    first, again, other = (SequenceTagger(random_state=s).fit(X, Y).coef_ for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_threads_may_share_a_model():
    model = SequenceTagger().fit(X, Y)
    batches = [corpus(200, seed)[0] for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict, batches)) == list(map(model.predict, batches))


def test_sequences_of_one_length_still_give_lists():
    model = SequenceTagger().fit(np.array(DENSE), np.array(LABELS))
    predicted = model.predict(np.array(DENSE))
    assert type(predicted) is type(predicted[0]) is type(model.predict_marginals(DENSE)) is list


def test_a_model_too_large_for_memory_is_refused_before_it_is_made():
    labels = [[f"class {k}" for k in range(5000)]]
    with pytest.raises(ValueError, match=r"5,000 labels.*GiB.*hash_size"):
        SequenceTagger(hash_size=2**26).fit([[["x"]] * 5000], labels)
