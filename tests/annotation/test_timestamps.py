import itertools
import pickle

import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn.base import clone
from slow_runs import runs_of, score

import pslearn
from pslearn import SequenceTagger, WeakLabelClassifier
from pslearn._data import Packed
from pslearn._features import Encoder
from pslearn._losses import Hinge, Likelihood
from pslearn._predictors import CompiledPredictor
from pslearn._training import Problem
from pslearn.annotation import Codebook, Sources, Timestamps, build_tables
from pslearn.datasets import make_recordings
from pslearn.metrics import accuracy
from pslearn.structures import CompiledChain

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

STAMPS = [[None, 0, None, None, 1, None], [2, None, None, 2, 0], [None, None], [], [1]]
X, Y = make_recordings(10, 240, n_classes=3, duration=20, noise=1)


def log_evidence(labels, stamps, missed):
    """What the documentation promises, from the labelling's segments."""
    places = [t for t, stamp in enumerate(stamps) if stamp is not None]
    if any(labels[t] != stamps[t] for t in places):
        return -np.inf
    runs = list(runs_of(labels))
    if not missed:
        return 0 if all(any(a <= t < b for t in places) for a, b, _ in runs) else -np.inf
    coming = [stamps[next((t for t in places if t >= a), places[-1])] for a, _, _ in runs]
    return np.log(missed) * sum(run[2] != k for run, k in zip(runs, coming, strict=True))


def problem_of(structure, missed):
    features = [np.random.default_rng(0).normal(size=(len(s), 2)) for s in STAMPS]
    data, book = Packed(*Encoder(None, 1, None).fit_transform(features)), Codebook()
    codes = book.encode(STAMPS, data.lengths)
    aligning = Timestamps(missed).relabellers(book.unique_labels(), None, None)[0]
    read = aligning.transform(Packed(data.rows, data.offsets, codes))
    data = Packed(data.rows, data.offsets, read.codes, constraints=read.constraints)
    return data, Problem.of(structure, data, build_tables(read.rows, 1 - np.eye(3)))


@pytest.mark.parametrize("missed", [0, 0.2])
def test_the_losses_are_those_of_enumerating_what_the_stamps_allow(missed):
    structure = CompiledChain(3)
    data, problem = problem_of(CompiledPredictor(structure, 2), missed)
    w = np.zeros(problem.predictor.shape)
    w[:, :3] = np.random.default_rng(1).normal(size=(len(w), 3))
    pairwise, w = w[: structure.n_pairwise_rows, :3], w.ravel()
    unaries, costs = (
        data.cut(problem.predictor.scores(data, w)),
        data.cut(problem.tables.cost[data.codes]),
    )
    likelihoods, hinges = [], []
    for stamps, unary, cost in zip(STAMPS, unaries, costs, strict=True):
        if set(stamps) <= {None}:
            continue
        every = list(itertools.product(range(3), repeat=len(stamps)))
        free = np.array([score(t, unary, pairwise) for t in every])
        held = free + [log_evidence(t, stamps, missed) for t in every]
        likelihoods.append(logsumexp(free) - logsumexp(held))
        hinges.append(max(free + cost[np.arange(len(cost)), every].sum(axis=1)) - max(held))
    for loss, expected in (Likelihood(), likelihoods), (Hinge(), hinges):
        risk = problem.risk(loss.formula(problem.tables))
        value, gradient = risk.value_and_grad(w)
        assert value == pytest.approx(np.mean(expected))
        # CCCP's convex bound touches the risk, so it too must keep to the stamps.
        bound, slope = risk.majorize(w).value_and_grad(w)
        assert bound == pytest.approx(value)
        np.testing.assert_allclose(slope, gradient, atol=1e-9)


def test_a_sample_has_one_true_stamp_in_each_segment():
    for labels, stamps in zip(Y, Timestamps().sample(Y, random_state=0), strict=True):
        for start, stop, label in runs_of(labels):
            assert [stamp for stamp in stamps[start:stop] if stamp is not None] == [label]
    kept = Timestamps(missed=0.3).sample([0, 1] * 1000, random_state=0)
    assert kept.count(None) == pytest.approx(600, abs=60)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"durations": True},
        {"loss": "likelihood", "solver": "sgd"},
        {"loss": "hinge", "solver": "bmrm"},
        {"reject_cost": 0.45},
        {"annotation": Timestamps(missed=0.15)},
    ],
    ids=str,
)
def test_stamps_teach_nearly_as_much_as_full_labels(options):
    tagger = SequenceTagger(annotation=Timestamps(), alpha=0.2).set_params(**options)
    stamps = tagger.annotation.sample(Y[:6], random_state=0)
    assert accuracy(Y[6:], tagger.fit(X[:6], stamps).predict(X[6:])) > 0.9


def test_long_noisy_segments_keep_their_changes():
    signals, y = make_recordings(6, 2500, n_features=12, duration=200, noise=3, random_state=2)
    stamps = Timestamps().sample(y[:3], random_state=2)
    tagger = SequenceTagger("likelihood", annotation=Timestamps()).fit(signals[:3], stamps)
    assert accuracy(y[3:], tagger.predict(signals[3:])) > 0.94


def test_segments_without_a_stamp_are_not_learned_as_their_neighbours():
    signals, y = make_recordings(10, 600, random_state=3)
    channel = Timestamps(missed=0.15)
    stamps = channel.sample(y[:6], random_state=3)
    tagger = SequenceTagger("likelihood", annotation=channel).fit(signals[:6], stamps)
    as_if_complete = SequenceTagger("likelihood", annotation=Timestamps()).fit(signals[:6], stamps)
    found, naive = (accuracy(y[6:], own.predict(signals[6:])) for own in (tagger, as_if_complete))
    assert found > naive + 0.04


def test_the_additive_loss_learns_from_the_frames_between_stamps():
    stamps = Timestamps().sample(Y[:2], random_state=0)
    full = SequenceTagger("additive").fit(X[:2], Y[:2]).score(X[2:], Y[2:])
    tagger = SequenceTagger("additive", annotation=Timestamps()).fit(X[:2], stamps)
    stamps_alone = SequenceTagger("additive").fit(X[:2], stamps).score(X[2:], Y[2:])
    assert tagger.score(X[2:], Y[2:]) > max(full - 0.02, stamps_alone + 0.02)


@pytest.mark.parametrize("missed", [0, 0.1])
def test_score_counts_the_stamps_alone(missed):
    signal, labels = [np.eye(3)[[0, 0, 2, 1, 1]]] * 5, [[0, 0, 2, 1, 1]] * 5
    tagger = SequenceTagger("likelihood", annotation=Timestamps(missed)).fit(signal, labels)
    assert tagger.score(signal, labels) == 1
    assert tagger.score(signal[:1], [[0, None, None, None, 1]]) == 1
    assert tagger.score(signal[:1], [[1, None, 2, None, 0]]) == pytest.approx(1 / 3)


def test_a_stream_of_stamps_is_learned_too():
    tagger = SequenceTagger(annotation=Timestamps())
    stamps = Timestamps().sample(Y[:6], random_state=0)
    for _ in range(30):
        tagger.partial_fit(X[:6], stamps)
    assert accuracy(Y[6:], tagger.predict(X[6:])) > 0.85


def test_the_fitted_tagger_survives_a_file_a_pickle_and_a_clone(tmp_path):
    tagger = SequenceTagger("likelihood", annotation=Timestamps(0.1), durations=True, alpha=1)
    tagger.fit(X[:1], Timestamps().sample(Y[:1], random_state=0)).save(tmp_path / "model.psl")
    for other in pslearn.load(tmp_path / "model.psl"), pickle.loads(pickle.dumps(tagger)):
        assert clone(other).get_params() == tagger.get_params()
        np.testing.assert_array_equal(*(t.predict_marginals(X[1:2]) for t in (tagger, other)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Timestamps(missed=1), "missed must be"),
        (lambda: Sources({"clicks": Timestamps()}), "Use that channel alone"),
        (
            lambda: SequenceTagger(annotation=Timestamps()).fit([np.eye(2)], [[{0, 1}, 1]]),
            "sequence 0.* is a set",
        ),
        (
            lambda: WeakLabelClassifier(annotation=Timestamps()).fit(np.eye(2), [0, 1]),
            "needs a SequenceTagger",
        ),
    ],
)
def test_what_stamps_cannot_mean_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("seed", range(3))
def test_a_feature_that_drifts_does_not_draw_the_changes_away_from_the_stamps(seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(24) % 2, np.where(np.arange(24) % 2, 15, 120))
    drifts = np.cumsum(rng.normal(size=(2, len(y), 6)), axis=1) / 10
    train, test = (np.column_stack([y + 0.2 * rng.normal(size=len(y)), own]) for own in drifts)
    stamps = Timestamps().sample([y.tolist()], random_state=seed)
    tagger = SequenceTagger(annotation=Timestamps(), random_state=seed).fit([train], stamps)
    assert accuracy([y.tolist()], tagger.predict([test])) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_no_class_shrinks_to_its_stamps(seed):
    """Every change between two of three classes could pass through the third."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.cumsum(rng.integers(1, 3, 40)) % 3, rng.integers(30, 60, 40))
    beats = np.sin(2 * np.pi * np.array([0, 2, 3])[truth, None] * np.arange(25) / 25)
    X = np.abs(np.fft.rfft(beats + rng.normal(0, 2, beats.shape)))
    stamps = Timestamps().sample([truth.tolist()], random_state=seed)
    tagger = SequenceTagger(annotation=Timestamps(), random_state=0).fit([X], stamps)
    assert accuracy([truth.tolist()], tagger.predict([X])) > 0.85


def test_correlated_noise_is_not_taken_for_missed_segments():
    X, y = make_recordings(10, 1000, n_classes=12, n_features=20, noise=2, random_state=1)
    channel = Timestamps(missed=0.15)
    stamps = channel.sample(y[:8], random_state=0)
    tagger = SequenceTagger(annotation=channel, random_state=0).fit(X[:8], stamps)
    full = SequenceTagger(random_state=0).fit(X[:8], y[:8])
    assert accuracy(y[8:], tagger.predict(X[8:])) > full.score(X[8:], y[8:]) - 0.05


def test_stamps_that_cannot_judge_still_teach_what_logistic_regression_learns(data_dir):
    """Many of these segments are brief absences with the light on, which no model tells apart."""
    with np.load(data_dir / "occupancy" / "occupancy.npz") as arrays:
        X, y = (np.split(arrays[name], np.cumsum(arrays["lengths"])[:2]) for name in "Xy")
    for seed in range(6):
        stamps = Timestamps().sample([y[0].tolist()], random_state=seed)
        tagger = SequenceTagger(annotation=Timestamps(), random_state=seed).fit(X[:1], stamps)
        assert accuracy(y[1:2], tagger.predict(X[1:2])) > 0.95
