import pickle

import numpy as np
import pytest
from scipy.stats import geom
from sklearn.base import clone
from slow_runs import runs_of

import pslearn
from pslearn import SequenceTagger, StructuredModel
from pslearn.datasets import hide_labels, make_recordings
from pslearn.metrics import segment_f1
from pslearn.structures import SemiMarkov
from pslearn.testing import check_structure

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = make_recordings(30, 200, n_classes=3, n_features=3, duration=12, noise=1.5)


@pytest.fixture(scope="module")
def tagger():
    return SequenceTagger("likelihood", durations=True, alpha=0.1).fit(X[:15], Y[:15])


def test_it_meets_the_contract():
    x = np.random.default_rng(0).normal(size=(8, 2))
    check_structure(SemiMarkov(2, 2), [x, x[:1], x[:0]])
    check_structure(SemiMarkov(3, 2), [x[:5]])


@pytest.mark.parametrize("keep", [1, 0.5])
def test_durations_find_segments_that_a_chain_misses(keep):
    y = hide_labels(Y[:15], keep)
    plain, lasting = (
        segment_f1(
            Y[15:],
            SequenceTagger("likelihood", durations=durations, alpha=0.1)
            .fit(X[:15], y)
            .predict(X[15:]),
        )
        for durations in (False, True)
    )
    assert lasting > plain + 0.01


def test_geometric_lengths_leave_the_chain_about_as_it_is():
    rng = np.random.default_rng(0)
    lengths = rng.permutation(geom.ppf(np.linspace(0.01, 0.99, 100), 0.1).astype(int))
    y = [np.repeat(np.arange(200) % 2, np.repeat(lengths, 2))]
    signals = [rng.normal(y[0])[:, None]]
    plain, lasting = (
        SequenceTagger("likelihood", durations=durations, alpha=1).fit(signals, y)
        for durations in (False, True)
    )
    assert np.mean(np.equal(plain.predict(signals), lasting.predict(signals))) > 0.96


def test_classes_that_differ_only_in_their_length_are_told_apart():
    rng, lengths = np.random.default_rng(0), {"short": 6, "long": 24}
    y = [
        [
            k
            for name in rng.choice(list(lengths), 30)
            for k in [name] * lengths[name] + ["pause"] * 9
        ]
    ]
    y = [y[0], y[0][::-1] + ["pause"] * 9]
    signals = [(np.array(labels) == "pause")[:, None] * 1.0 for labels in y]
    fitted = SequenceTagger("likelihood", durations=True, alpha=0.1).fit(signals[:1], y[:1])
    assert fitted.score(signals[1:], y[1:]) == 1


def test_a_stream_goes_on_across_a_pickle_and_a_new_class():
    plain, lasting = SequenceTagger(), SequenceTagger(durations=True)
    batches = [(X[:1], [[2] * 200]), (X[1:9], Y[1:9]), *[(X[9:15], Y[9:15])] * 5]
    for signals, labels in batches:
        plain.partial_fit(signals, labels)
        lasting = pickle.loads(pickle.dumps(lasting.partial_fit(signals, labels)))
    assert lasting.score(X[20:], Y[20:]) > plain.score(X[20:], Y[20:]) - 0.02


def test_one_pinned_frame_gets_a_segment_of_a_usual_length(tagger):
    (free,) = tagger.predict(X[20:21])
    pinned = [None] * 100 + [(free[100] + 1) % 3] + [None] * 99
    (labels,) = tagger.predict(X[20:21], pinned=[pinned])
    ((start, stop, label),) = [run for run in runs_of(labels) if run[0] <= 100 < run[1]]
    assert label == pinned[100]
    assert stop - start > 2
    assert tagger.predict_marginals(X[20:21], pinned=[pinned])[0][100, label] == 1


def test_the_chains_own_scores_keep_their_shapes(tagger):
    assert (tagger.transitions_.shape, tagger.boundaries_.shape) == ((3, 3), (2, 3))
    assert tagger.coef_.shape == (3, 3)


def test_predictions_keep_to_a_tagging_scheme():
    words, tags = [["a", "b", "c", "d"]] * 3, [["B-X", "I-X", "E-X", "O"]] * 3
    fitted = SequenceTagger(durations=True, scheme="BIOES").fit(words, tags)
    assert fitted.predict([["b", "b"], []]) == [["B-X", "E-X"], []]


@pytest.mark.parametrize("first", [False, True])
def test_a_warm_start_may_switch_durations(first):
    warm = SequenceTagger("likelihood", durations=first, alpha=0.1, warm_start=True)
    warm.fit(X[:2], Y[:2]).set_params(durations=not first).fit(X[:2], Y[:2])
    cold = clone(warm).fit(X[:2], Y[:2])
    assert warm.history_[-1]["objective"] == pytest.approx(cold.history_[-1]["objective"], rel=0.02)


def test_a_structured_model_of_it_is_saved_whole(tmp_path):
    model = StructuredModel(SemiMarkov(3, 3), "likelihood", alpha=1).fit(X[:2], Y[:2])
    model.save(tmp_path / "model.psl")
    loaded = pslearn.load(tmp_path / "model.psl")
    np.testing.assert_array_equal(loaded.predict(X[2:4]), model.predict(X[2:4]))


def test_what_durations_cannot_do_is_refused(tagger):
    with pytest.raises(ValueError, match="only the best path"):
        tagger.predict_nbest(X[:1])
    with pytest.raises(ValueError, match="cannot learn durations"):
        SequenceTagger("additive", durations=True).fit(X, Y)
    with pytest.raises(ValueError, match="True or False"):
        SequenceTagger(durations="yes").fit(X, Y)
