"""Data frames work as they are, and their columns are matched by name."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_predict

from pslearn import GraphLabeler, MultiLabelClassifier, SequenceTagger, WeakLabelClassifier, load


def table(seed, n=400):
    """The class is whether an odd hint, of any kind of column, is there."""
    rng = np.random.default_rng(seed)
    hint = rng.integers(7, size=n)
    frame = pd.DataFrame(
        {
            "town": np.where(hint == 0, "Brno", rng.choice(["Graz", "Linz"], n)),
            "grade": pd.Categorical(np.where(hint == 1, 2, rng.choice([1, 3], n))),
            "member": hint == 2,
            "income": np.where(hint == 3, np.nan, rng.normal(5e4, 1e4, n)),
        }
    )
    return frame, (hint < 4).astype(int)


def pieces(frame, y):
    starts = range(0, len(frame), 10)
    return [frame[k : k + 10] for k in starts], [y[k : k + 10].tolist() for k in starts]


@pytest.mark.parametrize("convert", [pd.DataFrame.copy, pd.DataFrame.convert_dtypes])
def test_text_categories_booleans_and_unknown_values_are_features(convert, tmp_path):
    (frame, y), (new, truth) = table(0), table(1)
    model = WeakLabelClassifier().fit(convert(frame), y)
    assert (model.n_features_in_, list(model.feature_names_in_)) == (4, list(frame))
    model.save(tmp_path / "model")
    for copy in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.score(new, truth) == 1
    assert (
        MultiLabelClassifier().fit(frame, np.c_[y, 1 - y]).score(new, np.c_[truth, 1 - truth]) == 1
    )


def test_an_unseen_category_is_ignored_and_a_new_gap_is_filled():
    frame, y = table(0)
    model, row = WeakLabelClassifier().fit(frame, y), frame[y == 0][:1]
    probabilities = [model.predict_proba(row.assign(town=town)) for town in ("Oslo", None, "Brno")]
    np.testing.assert_array_equal(probabilities[0], probabilities[1])
    assert probabilities[0][0, 1] < probabilities[2][0, 1]
    np.testing.assert_allclose(
        model.predict_proba(row.assign(member=None)), model.predict_proba(row)
    )


def test_thousands_of_categories_stay_sparse():
    frame = pd.DataFrame({"name": [f"n{k % 2000}" for k in range(4000)]})
    y = np.arange(4000) % 2
    model = WeakLabelClassifier().fit(frame, y)
    assert (model._model.encoder.n_sparse, model.score(frame, y)) == (2000, 1)


@pytest.mark.parametrize("plain", [False, True])
def test_sequences_and_graphs_match_columns_by_name(plain):
    (frame, y), (new, truth) = table(0), table(1)
    if plain:
        frame, new = (pd.DataFrame({"a": a, "b": a * 0 + 1.0}) for a in (y, truth))
    (X, y), (turned, truth) = pieces(frame, y), pieces(new[new.columns[::-1]], truth)
    tagger = SequenceTagger().fit(X, y)
    assert tagger.score(turned, truth) == tagger.score(iter(turned), truth) == 1
    assert tagger.predict(pd.concat(turned), lengths=[10] * 40) == truth
    assert ("a" if plain else "town=Brno") in tagger.feature_names_
    labeler = GraphLabeler().fit([(x, [(0, 1)]) for x in X], y)
    assert labeler.score([(x, [(0, 1)]) for x in turned], truth) == 1


def test_templates_read_the_columns_that_they_name():
    X = [pd.DataFrame({"word": ["run"], "pos": [pos]}) for pos in "NV"]
    tagger = SequenceTagger(templates=["columns: word pos", "pos[0]"]).fit(X, [["a"], ["b"]])
    assert tagger.predict([x[["pos", "word"]] for x in X]) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.rename(columns={"town": "city"}), r"lacks the columns \['town'\].*\['city'\]"),
        (lambda f: f.assign(income=[1.0, "much"]), "position 1, the column 'income' holds 'much'"),
        (lambda f: f.assign(income=[np.inf, 1]), "position 0, the column 'income' holds"),
        (lambda f: f.assign(income=pd.Timestamp(0)), "'income' has values of type datetime"),
        (lambda f: pd.concat([f, f[["town"]]], axis=1), "several columns named"),
        (lambda f: np.zeros((2, 9)), "Give it a data frame"),
    ],
)
def test_a_frame_that_does_not_fit_names_its_fault(change, message):
    frame, y = table(0, 50)
    tagger = SequenceTagger("likelihood").fit(*pieces(frame, y))
    with pytest.raises(ValueError, match=message):
        tagger.predict([change(frame[:2])])


def test_cross_val_predict_takes_missing_labels_with_plain_folds():
    frame, truth = table(0)
    y = np.where(np.arange(400) % 3, truth, None)
    assert (cross_val_predict(WeakLabelClassifier(), frame, y, cv=KFold(3)) == truth).all()
