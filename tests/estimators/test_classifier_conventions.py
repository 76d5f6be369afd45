"""scikit-learn's estimator checks, and what else the two classifiers have in common."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from pslearn import MultiLabelClassifier, SequenceTagger, WeakLabelClassifier, load

WEIGHTS = (
    "It wants seven equal digits. Training stops at a tolerance, and the origin from which the "
    "bias is penalised ignores the weights. test_a_weight_counts_like_repeats checks two digits."
)
SHARED_EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS,
    "check_dtype_object": "It wants a TypeError for a dict in X. Bad data is a ValueError here.",
}
# These give every classifier a 1-D y, or classes other than 0 and 1, or want 1-D predictions.
# MultiLabelClassifier refuses to guess what such a y means. They run on `OneLabel` instead.
SINGLE_LABEL_CHECKS = {
    "check_class_weight_classifiers",
    "check_classifier_data_not_an_array",
    "check_classifiers_classes",
    "check_classifiers_train",
    "check_decision_proba_consistency",
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
    "check_estimators_dtypes",
    "check_fit2d_1feature",
    "check_sample_weights_not_an_array",
    "check_sample_weights_not_overwritten",
    "check_sample_weights_pandas_series",
    "check_sample_weights_shape",
}
MULTI_LABEL_EXCEPTIONS = SHARED_EXCEPTIONS | dict.fromkeys(
    ["check_classifiers_regression_target", "check_classifier_not_supporting_multiclass"],
    "Its 1-D y is refused, but for its shape and not in the words that the check looks for.",
)
BINARY_IS_ONE_AND_TWO = "y.flat[0]" in inspect.getsource(estimator_checks._enforce_estimator_tags_y)


class OneLabel(MultiLabelClassifier):
    """A single column of y, dressed as a binary classifier."""

    def fit(self, X, y, sample_weight=None):
        classes, column = np.unique(np.asarray(y).ravel(), return_inverse=True)
        super().fit(X, (column > 0)[:, None], sample_weight)
        self.classes_ = classes
        return self

    def predict(self, X):
        return self.classes_[super().predict(X)[:, 0]]

    def predict_proba(self, X):
        probabilities = super().predict_proba(X)
        return np.hstack([1 - probabilities, probabilities])

    def decision_function(self, X):
        return super().decision_function(X)[:, 0]

    def score(self, X, y):
        return np.mean(self.predict(X) == y)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = False, True
        return tags


def checks():
    # A fixed alpha spares each of several hundred fits its trials.
    for estimator, wanted in [
        (WeakLabelClassifier(alpha=1e-3), lambda name: name not in SHARED_EXCEPTIONS),
        (
            MultiLabelClassifier(alpha=1e-3),
            lambda name: name not in {*MULTI_LABEL_EXCEPTIONS, *SINGLE_LABEL_CHECKS},
        ),
        (OneLabel(alpha=1e-3), SINGLE_LABEL_CHECKS.__contains__),
    ]:
        for instance, check in estimator_checks.estimator_checks_generator(estimator):
            if wanted(name := getattr(check, "func", check).__name__):
                yield pytest.param(instance, check, id=f"{type(estimator).__name__}-{name}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("estimator", "check"), list(checks()))
def test_scikit_learn_check(estimator, check):
    if type(estimator) is MultiLabelClassifier and BINARY_IS_ONE_AND_TWO:
        pytest.skip("this scikit-learn's checks give a binary y of 1 and 2")
    check(estimator)


@pytest.fixture(params=[WeakLabelClassifier, MultiLabelClassifier])
def case(request):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 4))
    scores = X[:, :3] + 0.3 * rng.normal(size=(120, 3))
    y = (scores.argmax(1) if request.param is WeakLabelClassifier else scores > 0).astype(float)
    y[rng.random(y.shape) < 0.3] = np.nan
    return request.param, X, y


def test_the_shared_parameters_are_the_taggers(case):
    ours, taggers = case[0]().get_params(), SequenceTagger().get_params()
    own = {"templates", "min_count", "hash_size", "scheme", "encoder", "durations", "rules"}
    own |= {"beam", "grammar"} | ({"estimator"} if case[0] is MultiLabelClassifier else set())
    assert ours == {k: v for k, v in taggers.items() if k not in own} | {"loss": "likelihood"}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_weight_counts_like_repeats(case, form):
    kind, X, y = case
    weights = np.random.default_rng(1).integers(4, size=len(X))
    model = kind(alpha=1e-4, tol=1e-7)
    weighted = clone(model).fit(form(X), y, weights)
    repeated = clone(model).fit(form(X.repeat(weights, 0)), y.repeat(weights, 0))
    assert weighted.predict_proba(X) == pytest.approx(repeated.predict_proba(X), abs=0.01)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_coefficients_are_in_the_units_of_x(case, form):
    kind, X, y = case
    X = X * [1e-5, 1, 1e6, 1] + [0, 2024, 0, 1]
    model = kind().fit(form(X), y)
    assert model.score(X, y) > 0.8
    expected = X @ model.coef_.T + model.intercept_
    assert model.decision_function(X) == pytest.approx(expected, abs=1e-3)


def test_a_grid_search_runs_on_partial_labels(case):
    kind, X, y = case
    steps = make_pipeline(StandardScaler(), kind(loss="ramp"))
    grid = {f"{kind.__name__.lower()}__alpha": [1e4, 1e-2]}
    search = GridSearchCV(steps, grid, cv=KFold(2), error_score="raise").fit(X, y)
    assert search.best_score_ > 0.7


def test_column_names_are_kept_and_checked(case):
    if case[0] is MultiLabelClassifier and BINARY_IS_ONE_AND_TWO:
        pytest.skip("this scikit-learn's checks give a binary y of 1 and 2")
    estimator_checks.check_dataframe_column_names_consistency("it", case[0](alpha=1e-3))


@pytest.mark.parametrize("settings", [{}, {"loss": "additive", "reject_cost": 0.2}])
def test_saving_and_pickling_keep_predictions(case, settings, tmp_path):
    kind, X, y = case
    X = pd.DataFrame(X, columns=list("abcd"))
    model = kind(**settings).fit(X, y)
    model.save(tmp_path / "model")
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
        assert copy.feature_names_in_.tolist() == list("abcd")


def test_a_failed_fit_leaves_the_model_as_it_was(case):
    kind, X, y = case
    model = kind().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="no label anywhere"):
        model.fit(X[:, :2], y * np.nan)
    assert model.n_features_in_ == 4
    assert np.array_equal(model.predict_proba(X), before)


def test_a_masked_feature_is_refused(case):
    kind, X, y = case
    with pytest.raises(ValueError, match="row 0, feature 0 is NaN"):
        kind().fit(np.ma.masked_equal(X, X[0, 0]), y)


def test_no_rows_give_no_predictions(case):
    kind, X, y = case
    model = kind().fit(X, y)
    assert model.predict(X[:0]).shape == y[:0].shape
    assert model.predict_proba(X[:0]).shape == (0, 3)


def test_validation_may_be_partial_and_is_recorded(case):
    kind, X, y = case
    model = kind().fit(X[:80], y[:80], validation=(X[80:], y[80:]))
    assert 1 - model.history_[-1]["validation_loss"] == pytest.approx(model.score(X[80:], y[80:]))
