import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from pslearn import WeakLabelClassifier
from pslearn.annotation import Complementary, Noisy, Not, QuasiIndependent

pytestmark = pytest.mark.filterwarnings("error")


def blobs(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=n)
    return 3 * np.eye(4)[y] + rng.normal(size=(n, 4)), y


def test_full_labels_give_logistic_regression():
    X, y = blobs(200)
    X -= X.mean(axis=0)
    ours = WeakLabelClassifier(alpha=0.01, tol=1e-9).fit(X, y)
    ones = np.c_[X, np.ones(200)]  # our intercept is penalised
    peer = LogisticRegression(fit_intercept=False, tol=1e-10)
    peer.fit(ones, y, sample_weight=np.full(200, 0.5))  # as C=0.5, which is being renamed
    assert ours.predict_proba(X) == pytest.approx(peer.predict_proba(ones), abs=1e-4)


@pytest.mark.parametrize("loss", ["likelihood", "ramp", "additive"])
@pytest.mark.parametrize("channel", [Noisy(0.4), Complementary(), QuasiIndependent()], ids=repr)
def test_learns_through_a_channel(channel, loss):
    X, y = blobs(800)
    weak = channel.sample(y, random_state=0)
    model = WeakLabelClassifier(loss, annotation=channel).fit(X, weak)
    X_new, y_new = blobs(1000, 1)
    assert np.mean(model.predict(X_new) == y_new) > 0.88


def test_every_kind_of_label_mixes_in_one_y():
    X, y = blobs(300)
    names = np.array(list("abcd"))
    forms = [
        lambda k: names[k],
        lambda k: None,
        lambda k: {names[k], names[k - 1]},
        lambda k: Not(names[k - 2]),
        lambda k: {names[k]: 0.8, names[k - 1]: 0.2},
    ]
    model = WeakLabelClassifier().fit(
        sparse.coo_array(X), [forms[i % 5](k) for i, k in enumerate(y)]
    )
    assert model.classes_.tolist() == list("abcd")
    assert np.mean(model.predict(X) == names[y]) > 0.9


def test_pinned_candidates_pick_the_likeliest_among_them():
    X, y = blobs(200)
    model = WeakLabelClassifier().fit(X, y)
    probabilities = model.predict_proba(X)[:, 2:]
    pins = [{2, 3}] * 200
    assert np.array_equal(model.predict(X, pinned=pins), 2 + probabilities.argmax(axis=1))
    expected = probabilities / probabilities.sum(axis=1, keepdims=True)
    assert model.predict_proba(X, pinned=pins)[:, 2:] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("loss", ["likelihood", "ramp", "additive"])
def test_rejects_the_doubtful_rows(loss):
    X, y = blobs(600)
    X += np.random.default_rng(1).normal(size=X.shape)
    decided = WeakLabelClassifier(loss, reject_cost=0.25, reject_label=-1).fit(X, y).predict(X)
    answered = decided != -1
    assert 0.1 < answered.mean() < 0.9
    assert np.mean(decided[answered] == y[answered]) > 0.88


def test_partial_fit_takes_new_classes():
    X, y = blobs(400)
    model = WeakLabelClassifier().partial_fit(X[y > 1], y[y > 1])
    for _ in range(3):
        model.partial_fit(X, y)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.eye(3) / 2, "sum to 0.5"),
        (sparse.csr_array(2 * np.eye(3, dtype=int)), "give 0 or 1"),
        ([[0, 1], [1], [2]], "row 0"),
        ([0.5, 1, 2], "continuous"),
        ([0, 1], "3 rows|3 parts|3 examples"),
        ([0, set(), 1], "row 1.*empty set"),
    ],
)
def test_bad_labels_are_explained(y, message):
    with pytest.raises(ValueError, match=message):
        WeakLabelClassifier().fit(np.eye(3), y)
