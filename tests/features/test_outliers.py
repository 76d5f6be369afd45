"""Scaling survives outliers and heavy tails, in memory and along a stream."""

import numpy as np
import pytest
from large_examples import in_small_shards
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

from pslearn import GraphLabeler, SequenceTagger, WeakLabelClassifier, load

LENGTH = 20
FORMS = {
    "dense": lambda X: np.split(X, len(X) // LENGTH),
    "sparse": lambda X: [sparse.csr_array(part) for part in FORMS["dense"](X)],
    "dicts": lambda X: [
        [dict(zip("abcd", row, strict=True)) for row in part.tolist()] for part in FORMS["dense"](X)
    ],
}


def normal(seed, n=1000):
    return np.random.default_rng(seed).normal(size=(n, 4))


def sequences(labels):
    return labels.astype(int).reshape(-1, LENGTH).tolist()


@pytest.mark.parametrize("outlier", [1e3, -1e7, 1e200])
@pytest.mark.parametrize("form", FORMS)
def test_one_wild_value_with_the_wrong_label_costs_little(form, outlier):
    X, new = normal(0), normal(1)
    y, truth = (sequences(a[:, 0] + a[:, 1] > 0) for a in (X, new))
    X[7, 0], y[0][7] = outlier, int(outlier < 0)
    tagger = SequenceTagger("likelihood").fit(FORMS[form](X), y)
    assert tagger.score(FORMS[form](new), truth) > 0.97


@pytest.mark.parametrize("threshold", [0, 1.5])
@pytest.mark.parametrize("form", FORMS)
def test_a_threshold_is_learned_anywhere_in_a_heavy_tail(form, threshold, tmp_path):
    (X, y), (new, truth) = (
        (FORMS[form](np.exp(3 * z)), sequences(z[:, 0] > threshold)) for z in (normal(0), normal(1))
    )
    SequenceTagger().fit(X, y).save(tmp_path / "model")
    assert load(tmp_path / "model").score(new, truth) > 0.97


def test_rows_and_nodes_are_treated_alike():
    z, new = normal(0), normal(1)
    y, truth = (a[:, 0] > 0 for a in (z, new))
    assert WeakLabelClassifier().fit(np.exp(3 * z), y).score(np.exp(3 * new), truth) > 0.97
    graphs = [[(part, []) for part in np.split(np.exp(3 * a), 50)] for a in (z, new)]
    model = GraphLabeler().fit(graphs[0], np.split(y, 50))
    assert model.score(graphs[1], np.split(truth, 50)) > 0.97


@pytest.mark.parametrize("form", FORMS)
def test_columns_in_their_own_units_do_as_well_as_standardised_ones(form):
    def score(units, seed):
        z, new = normal(seed, 40), normal(9)
        y, truth = (sequences(a[:, 0] + a[:, 1] > 0) for a in (z, new))
        return SequenceTagger().fit(FORMS[form](units(z)), y).score(FORMS[form](units(new)), truth)

    standardised, as_measured = (
        np.mean([score(units, seed) for seed in range(5)])
        for units in (np.asarray, lambda a: a * [0.02, 1, 0.8, 1.1] + [0.06, 0, 0, 0])
    )
    assert as_measured > standardised - 0.04


@pytest.mark.parametrize("form", FORMS)
def test_a_count_that_was_never_zero_in_training_may_be_zero_later(form):
    X, new = normal(0), normal(1, LENGTH)
    X[:, 0], new[:, 0] = np.random.default_rng(0).integers(1, 40, len(X)), 0
    tagger = SequenceTagger().fit(FORMS[form](X), sequences(X[:, 0] > 12))
    assert tagger.predict(FORMS[form](new)) == [[0] * LENGTH]


@pytest.mark.parametrize("unit", [0.01, 1, 100])
@pytest.mark.parametrize("n_components", [30, 60])
def test_principal_components_do_as_well_as_under_logistic_regression(n_components, unit):
    X, y = load_digits(return_X_y=True)
    X = PCA(n_components, random_state=0).fit_transform(X)
    plain = LogisticRegression(max_iter=1000).fit(X[::9], y[::9]).score(X, y)
    assert WeakLabelClassifier().fit(unit * X[::9], y[::9]).score(unit * X, y) > plain - 0.02


def test_ordinary_features_stay_linear():
    X = np.exp(normal(0))
    model = WeakLabelClassifier().fit(X, X[:, 0] > X[:, 1])
    scores = 50 * X @ (model.coef_[1] - model.coef_[0]) + np.diff(model.intercept_)
    np.testing.assert_allclose(model.decision_function(50 * X), scores, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("late", ["tiny", "huge", "outlier"])
@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_a_corpus_is_scaled_by_all_of_its_items(form, late, tmp_path):
    X, new = normal(0, 2000), normal(1)
    X[:500, 0] *= late == "outlier"
    y, truth = (sequences(a[:, 0] > 0) for a in (X, new))
    for a in (X, new):
        a[:, 0] *= {"tiny": 1e-4, "huge": 1e6, "outlier": 1}[late]
    if late == "outlier":
        X[1500, 0], y[1500 // LENGTH][0] = 1e7, 0
    corpus = in_small_shards(SequenceTagger(), FORMS[form](X), y, tmp_path, 600)
    in_memory = SequenceTagger("likelihood").fit(FORMS[form](X), y).score(FORMS[form](new), truth)
    on_disk = SequenceTagger("likelihood").fit(corpus).score(FORMS[form](new), truth)
    assert on_disk == pytest.approx(in_memory, abs=0.02)
    assert on_disk > 0.93
