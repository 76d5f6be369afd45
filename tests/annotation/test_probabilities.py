"""Probabilities in y, as `predict_marginals` and `predict_proba` give them."""

import os
import pickle

import numpy as np
import pytest

import pslearn
from pslearn import SequenceTagger, WeakLabelClassifier, datasets, metrics
from pslearn.rules import Names

FIXED = {"loss": "likelihood", "solver": "lbfgs", "alpha": 0.01, "tol": 1e-6}


@pytest.fixture(scope="module")
def taught():
    X, y = map(list, zip(*datasets.generate_text(1500, keep=1, random_state=0), strict=True))
    teacher = SequenceTagger("likelihood", alpha=0.01).fit(X, y)
    return X, y, teacher.predict_marginals(X), teacher.classes_.tolist()


def marginals(tagger, X):
    return np.concatenate(tagger.predict_marginals(X))


def test_a_student_learns_a_teachers_marginals_and_its_scheme(taught):
    X, y, soft, classes = taught
    student = SequenceTagger().fit(X, soft, classes=classes)
    assert student.classes_.tolist() == classes and student.scheme_ == "IOB2"
    assert metrics.span_f1(y, student.predict(X)) > 0.9


def test_every_way_to_write_them_gives_one_model(taught, tmp_path):
    pd = pytest.importorskip("pandas")
    X, _, soft, classes = taught
    expected = marginals(SequenceTagger(**FIXED).fit(X, soft, classes=classes), X)
    dicts = [[dict(zip(classes, row, strict=True)) for row in table] for table in soft]
    frames = [pd.DataFrame(table, columns=classes) for table in soft]
    for y, names in [
        ([table[:, ::-1] for table in soft], classes[::-1]),
        ((table.astype(np.float32) for table in soft), np.array(classes)),
        ([table.tolist() for table in soft], classes),
        (np.concatenate(soft), classes),
        (dicts, None),
        (
            [*dicts[:5], *frames[5:9], *(f[classes[::-1]] for f in frames[9:20]), *soft[20:]],
            classes,
        ),
    ]:
        found = SequenceTagger(**FIXED).fit(X, y, classes=names)
        np.testing.assert_allclose(marginals(found, X), expected, atol=2e-3)


def test_one_hot_rows_mix_with_labels_as_those_labels_would(taught):
    X, y, _, classes = taught
    plain = [["B-NEW", {"O", "B-PER"}, *[None] * (len(X[0]) - 2)], None, *y[2:]]
    plain[2] = [None, *y[2][1:]]
    hot = [np.equal.outer(np.array(tags), classes).astype(float) for tags in y]
    hot[2][0] = np.nan
    mixed = [*plain[:2], *hot[2:50], *plain[50:]]
    expected, found = SequenceTagger(**FIXED).fit(X, plain), SequenceTagger(**FIXED)
    found.fit(X, mixed, classes=classes)
    np.testing.assert_allclose(marginals(found, X), marginals(expected, X), atol=2e-3)
    assert found.score(X, mixed) == pytest.approx(found.score(X, plain))


def test_rows_are_not_rounded():
    p = np.array([[0.123456, 0.876544]])
    exact = {
        "loss": "additive",
        "surrogate": "square",
        "solver": "lbfgs",
        "alpha": 1e-7,
        "tol": 1e-9,
    }
    found = WeakLabelClassifier(**exact).fit([[1.0]], p).predict_proba([[1.0]])
    np.testing.assert_allclose(found, p, atol=1e-4)


def test_score_is_the_probability_of_the_prediction_in_the_columns_of_fit(taught):
    X, _, soft, classes = taught
    backwards = [table[:, ::-1] for table in soft]
    tagger = SequenceTagger(**FIXED).fit(
        X, backwards, classes=classes[::-1], validation=(X, backwards)
    )
    at = np.searchsorted(classes, np.concatenate(tagger.predict(X)))
    expected = np.concatenate(soft)[np.arange(len(at)), at].mean()
    for each in (tagger, pickle.loads(pickle.dumps(tagger))):
        assert each.score(X, backwards) == pytest.approx(expected)


def test_score_counts_a_class_that_the_model_lacks_as_wrong():
    model = WeakLabelClassifier(alpha=0.01).fit(np.eye(2), ["a", "b"])
    assert model.score(np.eye(2), [{"a": 0.6, "z": 0.4}, {"z": 1.0}]) == pytest.approx(0.3)
    assert model.score(np.eye(2), [[0.8, 0.2], [0.4, 0.6]]) == pytest.approx(0.7)


@pytest.mark.parametrize("as_dicts", [False, True])
def test_they_never_reach_the_model_file(as_dicts, tmp_path):
    rng, sizes = np.random.default_rng(0), []
    for n in (50, 5000):
        p = rng.dirichlet(np.ones(4), n)
        y = [dict(enumerate(row)) for row in p] if as_dicts else p
        WeakLabelClassifier(alpha=0.1, solver="sgd", max_iter=1, tol=1e9).fit(p, y).save(
            tmp_path / "m"
        )
        sizes.append(os.path.getsize(tmp_path / "m"))
    assert sizes[1] < 1.1 * sizes[0]


def test_a_corpus_holds_them_beside_labels_and_unlabelled_examples(taught, tmp_path):
    X, y, soft, classes = taught
    n_copies = 23  # enough for several batches
    mixed = [["B-NEW", *y[0][1:]], None, *y[2:9], *soft[9:]]
    pairs = list(zip(X, mixed, strict=True)) * n_copies
    SequenceTagger().encode(pairs, tmp_path, classes=classes)
    corpus = pslearn.Corpus(tmp_path)
    assert corpus.n_labelled == corpus.n_items - n_copies * len(X[1])
    expected = SequenceTagger(**FIXED).fit(X, mixed, classes=classes)
    found = SequenceTagger(**FIXED).fit(corpus)
    assert found.classes_.tolist() == expected.classes_.tolist()
    np.testing.assert_allclose(marginals(found, X), marginals(expected, X), atol=5e-3)
    with pytest.raises(ValueError, match="probabilities"):
        SequenceTagger(annotation=pslearn.annotation.Noisy(0.1)).fit(corpus)


def test_a_stream_and_pins_take_them(taught):
    X, y, soft, classes = taught
    stream = SequenceTagger().partial_fit(X, soft, classes=classes)
    for _ in range(3):
        stream.partial_fit(X, soft)
    assert stream.score(X, y) > 0.9
    pins = np.eye(len(classes))[[classes.index("O")] * len(X[0])]
    assert set(stream.predict(X[:1], pinned=[pins])[0]) == {"O"}


@pytest.mark.parametrize(
    ("second", "classes", "message"),
    [
        ([[0.5, 0.5], [0.5, 0.3]], "ab", "sequence 1, position 1 .* sum to 0.8"),
        ([[1.5, -0.5], [0.5, 0.5]], "ab", "sequence 1, position 0 .* between 0 and 1"),
        ([[0.5, 0.5], [np.nan, 1.0]], "ab", "sequence 1, position 1 .* between 0 and 1"),
        ([[0.5, 0.5], [1.0]], "ab", "sequence 1, position 0 on are not 2 numbers"),
        (np.full((2, 3), 1 / 3), "ab", "3 probabilities at sequence 1"),
        (np.full((3, 2), 0.5), "ab", r"sequence 1 has 2 parts .* shape \(3, 2\)"),
        (np.full((2, 2), 0.5), None, "classes="),
    ],
)
def test_unsound_ones_are_refused_with_their_place(second, classes, message):
    with pytest.raises(ValueError, match=message):
        SequenceTagger().fit(
            [["x", "y"]] * 2, [["a", "b"], second], classes=classes and list(classes)
        )


def test_weak_labels_may_be_probabilities(taught):
    X, y, soft, classes = taught
    backwards = [table[:, ::-1] for table in soft]
    tagger = SequenceTagger().fit(X[:10], y[:10], classes=classes[::-1], weak=(X, backwards))
    assert metrics.span_f1(y, tagger.predict(X)) > 0.9


@pytest.mark.parametrize(
    ("labels", "message"), [([{"list": "B-PER"}, {}], "no rules="), (np.eye(2), "must hold tags")]
)
def test_rules_take_neither_votes_nor_numbered_columns_for_true_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        SequenceTagger(rules={"people": Names(["Ada"], "PER")}).fit([["Ada", "left"]], [labels])
