"""The channel for votes of rules, on spans and on rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from pslearn import WeakLabelClassifier, load
from pslearn.annotation import Crowd, Rules
from pslearn.testing import check_channel


def votes(**rules):
    """One sentence from each rule's tags, where "." abstains."""
    columns = zip(*(tags.split() for tags in rules.values()), strict=True)
    return [{r: t for r, t in zip(rules, tags, strict=True) if t != "."} for tags in columns]


def merged(*sentences, channel=None):
    return [" ".join(map(str, tags)) for tags in (channel or Rules()).merge(sentences)[0]]


def test_it_meets_the_contract():
    check_channel(Rules())


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"a": "B-X I-X .", "b": ". B-Y I-Y", "c": ". . B-Y"}, "O B-Y I-Y"),  # never spliced
        ({"a": ". B-X .", "b": "B-X I-X ."}, "B-X I-X O"),  # the longer of two
        ({"a": "B-X B-X", "b": ". ."}, "B-X B-X"),  # neighbours stay apart
        ({"a": "S-X B-X E-X"}, "S-X B-X E-X"),  # the scheme is the rules' own
        ({"a": "B-X . . . .", "b": "O . . . .", "c": "O . O . ."}, "O O O O O"),  # a vote for O
        ({"a": "B-X O O", "b": "O O O", "c": "O O B-Y"}, "B-X O B-Y"),  # O everywhere abstains
    ],
)
def test_whole_spans_are_voted_on(rules, expected):
    assert merged(votes(**rules)) == [expected]


def test_a_span_ends_with_its_sentence():
    first, second = votes(a=". B-X", b=". B-Y", c=". B-Y"), votes(a="I-X .", c=". B-Y")
    assert merged(first, second) == ["O B-Y", "I-X B-Y"]


def test_copies_of_a_rule_count_once():
    copies = dict.fromkeys("cde", "B-Y . .")
    assert merged(votes(a="B-X . B-X", b="B-X . .", **copies)) == ["B-X O B-X"]


def test_silence_is_background_in_a_sequence_and_no_label_in_a_row():
    labels, confidence = Rules().merge([[{"a": "B-X"}, {}, None, "B-Y"]])
    assert labels == [["B-X", "O", None, "B-Y"]]
    np.testing.assert_equal(confidence[0], [0.75, 0.5, np.nan, 1])
    rows = [{"a": "spam"}, {}, {"b": "ham"}]
    assert Rules().merge(rows)[0] == ["spam", None, "ham"]
    assert Rules("ham").merge(rows)[0] == ["spam", "ham", "ham"]


@pytest.fixture(scope="module")
def keywords():
    """A narrow rule for each class, two that say 0 nearly always, and one that never fires."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=900)
    X = 2 * np.eye(3)[y] + rng.normal(0, 0.6, (900, 3))
    narrow = [np.where((y == k) & (rng.random(900) < 0.3), k, -1) for k in range(3)]
    broad = np.where(rng.random(900) < 0.9, 0, -1)
    return X, np.column_stack([broad, broad, *narrow, np.full(900, -1)]), y


def test_a_broad_rule_does_not_drown_the_narrow_ones(keywords, tmp_path):
    X, matrix, y = keywords
    model = WeakLabelClassifier(annotation=Rules(), missing_label=-1).fit(X, matrix)
    assert f1_score(y, model.predict(X), average="macro") > 0.85
    assert model.score(X, y) == np.mean(model.predict(X) == y)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").score(X, matrix) == model.score(X, matrix)


def test_every_spelling_of_a_matrix_gives_the_same_labels(keywords):
    matrix = keywords[1]
    dicts = [{j: int(v) for j, v in enumerate(row) if v >= 0} for row in matrix]
    expected = Rules().merge(dicts)[0]
    holes = np.where(matrix < 0, np.nan, matrix)
    for y in matrix, matrix.tolist(), pd.DataFrame(matrix), holes, np.ma.masked_less(matrix, 0):
        labels = Rules().merge(y, missing_label=-1)[0]
        assert labels == expected
        assert set(map(type, labels)) == {int, type(None)}


def test_rules_that_all_name_one_class_draw_a_warning():
    with pytest.warns(UserWarning, match="background="):
        Rules().merge([{"a": "spam"}, {}])


@pytest.mark.parametrize(
    "sentence",
    [
        votes(a="B-X . B-Y"),
        votes(a="B-X O O", b="O B-Y O", c="O O B-X"),
        [{"a": 0}, {"b": 1}, {"c": 1, "a": 0}],
    ],
)
def test_a_crowd_warns_of_annotators_that_look_like_rules(sentence):
    with pytest.warns(UserWarning, match="look like rules"):
        Crowd().merge([sentence] * 40)


def test_a_crowd_of_people_draws_no_such_warning():
    with warnings.catch_warnings(action="error"):
        Crowd().merge([votes(a="B-X O B-Y", b="B-X O B-Y", c="B-Y O B-X")] * 40)
