"""The L1 penalty: against independent optimisers, and through every way of fitting."""

import numpy as np
import pytest
from large_examples import in_small_shards, text
from scipy.optimize import minimize
from sklearn.datasets import make_classification
from sklearn.linear_model import ElasticNet
from slow_structures import Ring
from small_risks import LeastSquares

import pslearn
from pslearn import SequenceTagger, StructuredModel, WeakLabelClassifier
from pslearn._training import workers
from pslearn.solvers import Monitor, lbfgs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = text(4000, keep=1)
SMALL = {"loss": "likelihood", "alpha": 2e-3, "hash_size": 1000}


def penalised(risk, alpha, l1_ratio, w):
    penalty = l1_ratio * np.abs(w).sum() + (1 - l1_ratio) / 2 * w @ w
    return risk.value_and_grad(w)[0] + alpha * penalty


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.1, 0.7, 1])
@pytest.mark.parametrize("n_weights", [20, 60])
def test_lbfgs_finds_the_zeros_of_coordinate_descent(n_weights, l1_ratio, positive):
    risk = LeastSquares(0, 40, n_weights, nonnegative=range(n_weights if positive else 0))
    monitor = Monitor()
    result = lbfgs(risk, 2.0, l1_ratio=l1_ratio, tol=1e-12, monitor=monitor)
    peer = ElasticNet(2.0, l1_ratio=l1_ratio, fit_intercept=False, positive=positive, tol=1e-13)
    best = peer.set_params(max_iter=10**5).fit(risk.X, risk.y).coef_
    assert result.weights == pytest.approx(best, abs=1e-4)
    assert np.array_equal(result.weights == 0, best == 0)
    assert result.objective == pytest.approx(penalised(risk, 2.0, l1_ratio, result.weights))
    if l1_ratio == 1:
        assert result.gap is None
    else:
        bounds = [record["objective"] - record["gap"] for record in monitor.history]
        assert max(bounds) <= penalised(risk, 2.0, l1_ratio, best) + 1e-10


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_alpha_and_l1_ratio_mean_what_they_mean_in_scikit_learn(l1_ratio):
    rng = np.random.default_rng(0)
    rows = (rng.random((200, 10)) < 0.3) * 1.0
    labels = (rows[:, :3] + 0.4 * rng.normal(size=(200, 3))).argmax(axis=1)
    named = [[[f"f{j}" for j in np.flatnonzero(row)]] for row in rows]
    tagger = SequenceTagger("additive", solver="lbfgs", alpha=0.02, l1_ratio=l1_ratio, tol=1e-10)
    found = tagger.fit(named, labels[:, None].tolist()).history_[-1]["objective"]

    def split_objective(halves):  # w is the first half less the second, and both are >= 0
        w = np.subtract(*halves.reshape(2, 11, 3))
        scores = rows @ w[1:] + w[0]
        loss = np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(200), labels]
        return loss.mean() + 0.02 * (l1_ratio * halves.sum() + (1 - l1_ratio) / 2 * (w**2).sum())

    best = minimize(split_objective, np.zeros(66), bounds=[(0, None)] * 66, tol=1e-12)
    assert found == pytest.approx(best.fun, rel=1e-6)


@pytest.fixture(scope="module")
def optimum():
    return SequenceTagger(solver="lbfgs", l1_ratio=1, tol=1e-4, **SMALL).fit(X, y)


@pytest.mark.parametrize("way", ["memory", "threads", "corpus", "partial_fit"])
def test_stochastic_steps_come_near_the_sparse_optimum(way, optimum, tmp_path, monkeypatch):
    tagger = SequenceTagger(solver="sgd", l1_ratio=1, tol=0, max_iter=40, **SMALL)
    if way == "threads":
        for name, value in {"_WORK_PER_WEIGHT": 0, "_LEAST_WORK": 1, "_FEWEST_STEPS": 8}.items():
            monkeypatch.setattr(workers, name, value)
        tagger.set_params(n_jobs=2)
    if way == "partial_fit":
        for _ in range(40):
            tagger.partial_fit(X, y)
    elif way == "corpus":
        tagger.fit(in_small_shards(tagger, X, y, tmp_path, 1500))
    else:
        tagger.fit(X, y)
    assert np.count_nonzero(tagger.coef_) < 2.5 * np.count_nonzero(optimum.coef_)
    assert np.count_nonzero(tagger.coef_) < 0.2 * tagger.coef_.size
    least = optimum.history_[-1]["objective"]
    assert tagger.history_[-1]["objective"] == pytest.approx(least, rel=0.15)


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_useless_dense_columns_get_exact_zeros(solver):
    rows, labels = make_classification(
        2000, 12, n_informative=2, n_redundant=0, n_clusters_per_class=1, shuffle=False,
        random_state=0,
    )  # fmt: skip
    model = WeakLabelClassifier(solver=solver, alpha=0.05, l1_ratio=1).fit(rows, labels)
    assert model.coef_[:, :2].any()
    assert not model.coef_[:, 2:].any()


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_a_users_structure_gets_exact_zeros(solver):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=(40, 4))
    rings = list(np.stack([4 * truth - 2, 0.05 * rng.normal(size=(40, 4))], axis=2))
    dense, sparse = (
        StructuredModel(Ring(), "likelihood", solver=solver, alpha=0.2, l1_ratio=r, max_iter=10)
        .fit(rings, truth.tolist())
        .coef_
        for r in (0, 1)
    )
    assert 0 < np.count_nonzero(sparse) <= np.count_nonzero(dense) - 3


def test_a_sparse_model_has_a_small_file(tmp_path):
    sizes = []
    for l1_ratio in (0, 0.5):
        tagger = SequenceTagger(l1_ratio=l1_ratio, alpha=2e-3).fit(X, y)
        tagger.save(tmp_path / "model.psl")
        sizes.append((tmp_path / "model.psl").stat().st_size)
    loaded = pslearn.load(tmp_path / "model.psl")
    assert loaded.l1_ratio == 0.5
    assert np.array_equal(loaded.coef_, tagger.coef_)
    assert loaded.prune(0).predict(X) == tagger.predict(X)
    assert sizes[1] < sizes[0] / 2


@pytest.mark.parametrize("l1_ratio", [-0.1, 1.5, np.nan, "1", None, True])
def test_a_bad_share_is_named(l1_ratio):
    with pytest.raises(ValueError, match="l1_ratio must be a number from 0 to 1"):
        SequenceTagger(l1_ratio=l1_ratio).fit(X, y)
    with pytest.raises(ValueError, match="l1_ratio must be a number from 0 to 1"):
        lbfgs(LeastSquares(0), 1.0, l1_ratio=l1_ratio)


def test_bmrm_refuses_it_before_reading_the_data():
    with pytest.raises(ValueError, match=r"needs l1_ratio=0.*'sgd' or solver='lbfgs'"):
        SequenceTagger(solver="bmrm", l1_ratio=0.5).fit(None, None)
