"""A default fit is not far worse with another seed, scale or cut, or else it says so."""

from dataclasses import replace

import numpy as np
import pytest
from large_examples import problem_of
from sklearn.exceptions import ConvergenceWarning
from toy_text import corpus, noisy_chain

from pslearn import GridSegmenter, SequenceTagger, WeakLabelClassifier
from pslearn._training import stages
from pslearn.annotation import Noisy
from pslearn.datasets import generate_text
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


def test_the_penalty_is_searched_beyond_those_at_which_wrong_labels_are_all_fitted():
    channel, gaps = Noisy(0.25), []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.integers(4, size=2300)
        X = rng.normal(0.25 * rng.normal(size=(4, 150))[y])
        given = channel.sample(y[:300], random_state=seed)
        models = (WeakLabelClassifier(annotation=channel, alpha=alpha) for alpha in ("auto", 1.0))
        default, strong = (
            np.mean(m.fit(X[:300], given).predict(X[300:]) == y[300:]) for m in models
        )
        gaps.append(strong - default)
    assert max(gaps) < 0.05


def test_a_ramp_that_collapses_at_full_size_gives_way_to_its_start(monkeypatch):
    anneal = stages.Stages.anneal

    def collapsing(self, start, schedule):
        stage = anneal(self, start, schedule)
        ruined = replace(stage.result, weights=stage.weights * 0)
        return stage if self.is_trial else replace(stage, result=ruined)

    monkeypatch.setattr(stages.Stages, "anneal", collapsing)
    tagger = SequenceTagger(hash_size=4096).fit(*corpus())
    assert "ramp" in {record["stage"] for record in tagger.history_}
    assert (tagger.stage_, tagger.score(*corpus(seed=1))) == ("likelihood start", 1)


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


def test_a_model_that_a_constant_matches_draws_a_warning():
    X, y = np.ones((600, 2)), np.arange(600) % 3 == 0
    with pytest.warns(UserWarning, match="constant"):
        WeakLabelClassifier().fit(X, y)


def test_the_trials_say_what_was_chosen_and_what_was_left_out():
    tagger = SequenceTagger().fit(*noisy_chain(40))
    chosen = [trial for trial in tagger.trials_ if trial["chosen"]]
    assert [trial["choice"] for trial in chosen] == ["penalty", "method"]
    assert chosen[-1]["stage"] == tagger.stage_
    assert chosen[-1]["candidate"] in tagger.selection_.partition("Left out")[0]
    others = [t["candidate"] for t in tagger.trials_ if t["choice"] == "method" and not t["chosen"]]
    assert others and all(name in tagger.selection_.partition("Left out")[2] for name in others)
    plain = SequenceTagger("likelihood", alpha=0.1).fit(*noisy_chain(40))
    assert (plain.trials_, plain.selection_) == ([], "No alternatives were compared.")


@pytest.mark.parametrize("reject_cost", [0.1, 0.3])
def test_a_reject_costs_no_more_than_under_the_likelihood(reject_cost):
    rng = np.random.default_rng(0)
    y = (rng.integers(3, size=(400, 1)) + np.cumsum(rng.random((400, 12)) < 0.05, axis=1)) % 3
    X = np.eye(3)[y] + 0.6 * rng.normal(size=(*y.shape, 3))

    def cost(loss):
        tagger = SequenceTagger(loss, reject_cost=reject_cost, reject_label=9)
        return 1 - tagger.fit(X[:200], y[:200]).score(X[200:], y[200:])

    assert cost("ramp") < cost("likelihood") + 0.002 < 0.5 * cost("additive")


@pytest.mark.parametrize("some", [False, True])
def test_copies_of_the_examples_do_not_leak_into_the_trials(some):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2150, 60))
    y = X[:, :3].argmax(axis=1)
    noisy = np.array(Noisy(0.25).sample(y[:150], random_state=0))
    again = np.r_[:150, rng.integers(150, size=200) if some else np.r_[:150, :150]]
    once, repeated = (WeakLabelClassifier().fit(X[at], noisy[at]) for at in (np.r_[:150], again))
    assert repeated.alpha_ > once.alpha_ / 6
    assert repeated.score(X[150:], y[150:]) > once.score(X[150:], y[150:]) - 0.05


def test_rows_that_repeat_by_nature_are_not_held_out_together():
    rng = np.random.default_rng(0)
    levels = rng.integers(40, size=300)
    y = (levels % 2) ^ (rng.random(300) < 0.1)
    model = WeakLabelClassifier().fit(np.eye(40)[levels], y)
    assert model.predict_proba(np.eye(40))[np.r_[:40], np.r_[:40] % 2].mean() > 0.75


def test_a_hidden_layer_is_chosen_only_where_it_wins():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    for y, name in [
        (X[:, 0] * X[:, 1] > 0, "a hidden layer"),
        (X[:, 0] + rng.normal(size=1500) > 0, "linear"),
    ]:
        model = WeakLabelClassifier(hidden="auto").fit(X, y)
        assert name in model.selection_.partition("Left out")[0]
        assert hasattr(model, "coef_") == (name == "linear")
