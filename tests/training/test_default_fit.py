"""A default fit is not far worse with another seed, scale or cut, or else it says so."""

from dataclasses import replace

import numpy as np
import pytest
from large_examples import problem_of
from sklearn.exceptions import ConvergenceWarning
from toy_text import corpus, noisy_chain

from pslearn import GridSegmenter, SequenceTagger, WeakLabelClassifier
from pslearn._training import candidates, problem, selection, stages
from pslearn._training.comparison import lead
from pslearn.annotation import Noisy, Unmarked
from pslearn.datasets import generate_text, hide_labels
from pslearn.solvers import _automatic


def correlated(n=60, length=10, seed=0):
    """The class shows only in a small difference between features that move together."""
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.random((n, length)) < 0.3, axis=1) % 2
    X = rng.normal(size=(n, length, 1)) + 0.02 * rng.normal(size=(n, length, 6))
    X[..., 0] += 0.08 * y
    return list(X), y.tolist()


def text(n_tokens, seed=0):
    return map(list, zip(*generate_text(n_tokens, random_state=seed), strict=True))


def test_the_default_arrives_on_correlated_features_where_sgd_says_that_it_did_not():
    X, y = correlated()
    given = {"loss": "likelihood", "alpha": 1e-5}
    best = SequenceTagger(solver="lbfgs", tol=1e-8, **given).fit(X, y).history_[-1]["objective"]
    auto = SequenceTagger(**given).fit(X, y)
    assert auto.converged_
    assert auto.history_[-1]["objective"] == pytest.approx(best, rel=0.02)
    with pytest.warns(ConvergenceWarning, match="lbfgs|auto"):
        assert not SequenceTagger(solver="sgd", **given).fit(X, y).converged_
    assert SequenceTagger().fit(X, y).score(*correlated(seed=1)) > 0.93


@pytest.mark.parametrize("solver", ["auto", "sgd", "lbfgs", "bmrm"])
def test_the_last_record_has_the_objective_of_the_returned_weights(solver):
    X, y = noisy_chain(40)
    tagger = SequenceTagger("likelihood", solver=solver, alpha=0.05).fit(X, y)
    problem, w = problem_of(tagger, X, y), tagger._model.weights.astype(float)
    risk = problem.risk(tagger._settings().target.formula(problem.tables))
    expected = risk.value_and_grad(w)[0] + 0.05 / 2 * w @ w
    assert tagger.history_[-1]["objective"] == pytest.approx(expected, rel=1e-4)


def test_one_long_sequence_is_learned_in_pieces_as_well_as_its_sentences():
    (X, y), new = text(4000), list(text(2000, seed=1))
    whole = [[word for words in X for word in words]], [[tag for tags in y for tag in tags]]
    assert problem_of(SequenceTagger(), *whole).n_steps > 30
    scores = [SequenceTagger().fit(*given).score(*new) for given in ((X, y), whole)]
    assert scores[1] > scores[0] - 0.01


def test_the_trials_are_shown_and_the_fit_takes_the_chosen_one():
    tagger = SequenceTagger().fit(*noisy_chain(40))
    (chosen,) = [trial for trial in tagger.trials_ if trial["chosen"]]
    assert len(tagger.trials_) >= len(candidates._FEW_FEATURES)
    assert (chosen["stage"], chosen["alpha"]) == (tagger.stage_, pytest.approx(tagger.alpha_))
    assert SequenceTagger("likelihood", alpha=0.1).fit(*noisy_chain(40)).trials_ == []


def test_a_lead_counts_for_its_steadiness_and_not_for_its_size():
    others = np.full(100, 2.0)
    lucky = np.r_[0.0, others[1:]]
    assert lead(lucky, others) < selection._FINAL_LEAD
    assert lead(others - 0.2, others) > selection._CLEAR_LEAD
    assert 0 < lead(others - 1e-4, others) < 0.1
    assert lead(others, others) == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_penalty_rises_where_many_faint_features_are_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2200, 100)) * np.r_[2, np.full(99, 0.5)]
    y = X[:, 0] + 2 * rng.normal(size=len(X)) > 0
    default, weak = (
        WeakLabelClassifier(alpha=alpha).fit(X[:200], y[:200]).score(X[200:], y[200:])
        for alpha in ("auto", 1e-3)
    )
    assert default > weak + 0.01


@pytest.mark.parametrize(("wrong", "is_short"), [(0, True), (0.2, False)])
def test_trials_are_skipped_only_where_a_sample_is_nearly_solved(wrong, is_short, monkeypatch):
    monkeypatch.setattr(problem, "MOST_WHITENED", 0)
    monkeypatch.setattr(selection, "_SAMPLE_WORK", 1e6)
    monkeypatch.setattr(selection, "_SAMPLE_LABELS", 1)
    (X, y), rng = corpus(600), np.random.default_rng(0)
    given = [["B-LOC" if rng.random() < wrong else tag for tag in tags] for tags in y]
    tagger = SequenceTagger().fit(X, given)
    assert (len(tagger.trials_) == 2) == is_short
    assert tagger.score(X, y) > 0.97


@pytest.mark.parametrize(("keep", "n_smoothed"), [(1.0, 1), (0.3, 3)])
def test_the_stages_are_shortened_only_where_most_parts_have_a_label(keep, n_smoothed, monkeypatch):
    monkeypatch.setattr(problem, "MOST_WHITENED", 0)
    monkeypatch.setattr(selection, "_SAMPLE_WORK", 1e6)
    monkeypatch.setattr(selection, "_SAMPLE_LABELS", 1)
    X, y = corpus(2000)
    tagger = SequenceTagger().fit(X, hide_labels(y, keep, random_state=0))
    assert len(tagger.trials_) == 2
    assert [record["stage"] for record in tagger.history_].count("smoothed ramp") == n_smoothed


@pytest.mark.parametrize("channel", [Unmarked(0.5), Noisy(0.3)], ids=repr)
def test_under_a_correcting_channel_any_lead_raises_the_likelihoods_penalty(channel, monkeypatch):
    monkeypatch.setattr(selection, "_CLEAR_LEAD", np.inf)
    monkeypatch.setattr(selection, "_FINAL_LEAD", np.inf)
    X, y = text(6000)
    weak = channel.sample(y, random_state=0)
    corrected = SequenceTagger("likelihood", annotation=channel).fit(X, weak)
    assert corrected.alpha_ > 2 * corrected.trials_[0]["alpha"]
    plain = SequenceTagger("likelihood").fit(X, y)
    assert plain.alpha_ == pytest.approx(plain.trials_[0]["alpha"])


@pytest.mark.parametrize("reject_cost", [0.2, 0.3])
@pytest.mark.parametrize("most_whitened", [0, 1024])
def test_with_a_reject_neighbours_count_even_if_no_trial_is_clear(
    reject_cost, most_whitened, monkeypatch
):
    monkeypatch.setattr(problem, "MOST_WHITENED", most_whitened)
    monkeypatch.setattr(selection._Trials, "beats", lambda *_: False)
    rng = np.random.default_rng(0)
    y = (rng.integers(3, size=(400, 1)) + np.cumsum(rng.random((400, 12)) < 0.05, axis=1)) % 3
    X = np.eye(3)[y] + 0.6 * rng.normal(size=(*y.shape, 3))

    def cost(loss):
        tagger = SequenceTagger(loss, reject_cost=reject_cost, reject_label=9)
        return 1 - tagger.fit(X[:200], y[:200]).score(X[200:], y[200:])

    assert cost("ramp") < 0.5 * cost("additive")


def test_a_ramp_that_collapses_at_full_size_gives_way_to_its_start(monkeypatch):
    anneal = stages.Stages.anneal

    def collapsing(self, start, schedule):
        stage = anneal(self, start, schedule)
        ruined = replace(stage.result, weights=stage.weights * 0)
        return stage if self.is_trial else replace(stage, result=ruined)

    monkeypatch.setattr(problem, "MOST_WHITENED", 0)
    monkeypatch.setattr(stages.Stages, "anneal", collapsing)
    tagger = SequenceTagger().fit(*corpus())
    assert "ramp" in {record["stage"] for record in tagger.history_}
    assert (tagger.stage_, tagger.score(*corpus(seed=1))) == ("likelihood start", 1)


def test_a_model_that_a_constant_matches_draws_a_warning():
    X, y = np.ones((60, 2)), np.arange(60) % 3 == 0
    with pytest.warns(UserWarning, match="constant"):
        WeakLabelClassifier().fit(X, y)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_square_is_found_under_flipped_labels(seed):
    rng = np.random.default_rng(seed)
    truth = np.zeros((6, 30, 30), int)
    for mask, (i, j) in zip(truth, rng.integers(22, size=(6, 2)), strict=True):
        mask[i : i + 8, j : j + 8] = 1
    X = truth[..., None] + 0.7 * rng.normal(size=(*truth.shape, 1))
    given = truth ^ (rng.random(truth.shape) < 0.2)
    found = np.array(
        GridSegmenter(annotation=Noisy(0.2), random_state=seed).fit(X, given).predict(X)
    )
    assert (found & truth).sum() / (found | truth).sum() > 0.6


@pytest.mark.parametrize("loss", ["likelihood", "ramp", "hinge"])
def test_a_class_weight_moves_the_decisions_under_every_loss(loss):
    rng = np.random.default_rng(0)
    y = (rng.random(600) < 0.14).astype(int)
    X = y[:, None] + rng.normal(size=(600, 2))
    assert WeakLabelClassifier(loss=loss, class_weight={1: 20}).fit(X, y).predict(X).mean() > 0.35


def test_auto_stays_with_sgd_where_lbfgs_would_not_fit_in_memory(monkeypatch):
    monkeypatch.setattr(_automatic, "total_memory", lambda: 1000)
    monkeypatch.setattr(_automatic.LBFGS, "search", None)
    assert SequenceTagger("likelihood").fit(*corpus(20)).score(*corpus(20)) == 1


@pytest.mark.parametrize("seed", [0, 6])
def test_balanced_classes_do_not_collapse_spanish_entities(data_dir, seed):
    from pslearn.io import read_sequences

    X, y = (part[:800] for part in read_sequences(data_dir / "conll2002-es/train.txt.gz"))
    X = [[item if isinstance(item, str) else item[0] for item in items] for items in X]
    tagger = SequenceTagger(class_weight="balanced", random_state=seed).fit(X[:500], y[:500])
    pairs = zip(*(np.concatenate(a) for a in (tagger.predict(X[500:]), y[500:])), strict=True)
    assert np.mean([found == true for found, true in pairs]) > 0.88


@pytest.mark.parametrize("seed", range(3))
def test_a_model_that_only_learns_its_examples_by_heart_says_so(seed):
    rng = np.random.default_rng(seed)
    X = [[[f"word {i} {t}"] for t in range(10)] for i in range(150)]
    with pytest.warns(UserWarning, match="one constant answer"):
        SequenceTagger().fit(X, (rng.random((150, 10)) < 0.2).astype(int).tolist())
