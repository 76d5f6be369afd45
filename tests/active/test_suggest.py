import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from toy_text import corpus, hidden, noisy_chain

from pslearn import (
    GraphLabeler,
    GridSegmenter,
    MultiLabelClassifier,
    SequenceTagger,
    WeakLabelClassifier,
)
from pslearn.active import _pool, suggest
from pslearn.annotation import Crowd


def margin(probabilities):
    second, first = np.sort(probabilities)[-2:]
    return first - second


@pytest.fixture(scope="module")
def chain():
    X, y = noisy_chain(300)
    y = hidden(y, 0.3)
    return SequenceTagger().fit(X, y), X, y


@pytest.fixture(scope="module")
def line():
    """Rows on a line, with the classes meeting at 0."""
    X = np.linspace(-5, 5, 1001)[:, None]
    y = [int(x > 0) if i % 20 == 0 else None for i, x in enumerate(X[:, 0])]
    return WeakLabelClassifier(alpha=1e-2).fit(X, y), X, y


def test_doubtful_tokens_come_first_and_a_random_fifth_last(chain):
    model, X, y = chain
    chosen = suggest(model, X, y, 100, random_state=0)
    assert len(set(chosen)) == 100 and all(y[i][j] is None for i, j in chosen)
    marginals = model.predict_marginals(X)
    margins = [margin(marginals[i][j]) for i, j in chosen]
    everywhere = [margin(row) for table in marginals for row in table]
    assert margins[:80] == sorted(margins[:80])
    assert np.mean(margins[:80]) < np.quantile(everywhere, 0.15)
    assert abs(np.mean(margins[80:]) - np.mean(everywhere)) < 0.2


def test_the_random_share_is_uniform_and_reaches_rounds_of_one(line):
    model, X, y = line
    rng = np.random.default_rng(0)
    drawn = [row for _ in range(30) for row in suggest(model, X, y, 100, rng)[80:]]
    assert np.histogram(drawn, 5, (0, 1001))[0].min() > 90
    far = [abs(X[suggest(model, X, y, 1, rng)[0], 0]) > 2.5 for _ in range(200)]
    assert 8 < sum(far) < 35


def test_the_seed_decides_the_choice(chain):
    first = suggest(*chain, 20, random_state=1)
    assert first == suggest(*chain, 20, random_state=1) != suggest(*chain, 20, random_state=2)


@pytest.mark.parametrize("batch", [7, 20_000])
def test_copies_of_a_part_count_once(line, monkeypatch, batch):
    monkeypatch.setattr(_pool, "BATCH_PARTS", batch)
    model, X, y = line
    X = sparse.csr_matrix(np.vstack([X, np.full((300, 1), 0.1)]))
    chosen = suggest(model, X, y + [None] * 300, 20, random_state=0)
    assert sum(row > 1000 for row in chosen[:16]) <= 1
    assert len(set(suggest(model, X[1001:], None, 30, random_state=0))) == 30


@pytest.mark.parametrize("n", [0, 1, 3, 50])
@pytest.mark.parametrize("fitted", [False, True])
def test_no_more_are_suggested_than_are_unlabelled(n, fitted):
    X = [["a", "b"], [], ["c", "d", "e"], ["f"]]
    y = [["x", "?"], [], [np.nan, {"x", "y"}, "y"], [None]]
    model = SequenceTagger(missing_label="?")
    chosen = suggest(model.fit(X, y) if fitted else model, iter(X), pd.Series(y), n)
    assert len(set(chosen)) == min(n, 3) and set(chosen) <= {(0, 1), (2, 0), (3, 0)}


def test_a_part_that_no_annotator_labelled_is_unlabelled():
    y = [[{"ann": "x"}, {}, {"ann": None}]]
    model = SequenceTagger(annotation=Crowd())
    assert sorted(suggest(model, [["a", "b", "c"]], y, 5)) == [(0, 1), (0, 2)]


@pytest.mark.parametrize("model", [None, SequenceTagger()])
@pytest.mark.parametrize(
    "form", [str, lambda w: (w, "x"), lambda w: [f"title={w.istitle()}"], lambda w: {"t": w[0]}]
)
def test_without_a_model_rare_kinds_of_token_are_included(model, form):
    X = [
        [form("Ada" if (i, j) == (i // 9 * 9, 3) else "word") for j in range(9)] for i in range(99)
    ]
    chosen = suggest(model, X, None, 5, random_state=0)
    assert any(X[i][j] == form("Ada") for i, j in chosen)


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_matrix, pd.DataFrame, np.ndarray.tolist])
def test_without_a_model_small_clusters_are_included(form):
    centres = np.repeat([[0, 0], [30, 0], [0, 30]], [480, 10, 10], axis=0)
    X = centres + np.random.default_rng(0).normal(size=centres.shape)
    chosen = suggest(WeakLabelClassifier(), form(X), [None] * 500, 10, random_state=0)
    assert len({tuple(centres[row]) for row in chosen}) == 3


def test_a_model_of_one_class_counts_as_none():
    X, y = corpus(20)
    y = [["O"] + [None] * (len(tags) - 1) for tags in y]
    assert suggest(SequenceTagger().fit(X, y), X, y, 9, 0) == suggest(None, X, y, 9, 0)


def test_pixels_are_suggested_where_the_image_is_ambiguous():
    image = np.tile(np.linspace(-1, 1, 30), (20, 1))[..., None]
    image = image + np.random.default_rng(0).normal(0, 0.05, image.shape)
    mask = np.full((20, 30), -1)
    mask[10, :8], mask[10, -8:] = 0, 1
    model = GridSegmenter(missing_label=-1)
    assert all(mask[at] == -1 for _, at in suggest(model, [image], [mask], 50))
    chosen = suggest(model.fit([image], [mask]), [image], [mask], 10, random_state=0)
    assert all(8 <= column < 22 for _, (_, column) in chosen[:8])
    assert len({row for _, (row, _) in chosen[:8]}) > 3


@pytest.mark.parametrize("hide", [np.asarray, np.ma.masked_invalid])
def test_a_voxel_without_data_is_never_suggested(hide):
    volume = np.full((2, 3, 3, 2), np.nan)
    volume[1, 2] = 1
    chosen = suggest(GridSegmenter(), [hide(volume)], None, 9)
    assert sorted(chosen) == [(0, (1, 2, column)) for column in range(3)]


def test_the_node_between_two_classes_is_suggested():
    X = [([[-2.0], [2.0], [x]], [(0, 1)]) for x in (-3, 3, 0, -2.5, 2.5)]
    y = [["a", "b", None]] * 5
    assert len(suggest(GraphLabeler(), X, y, 4)) == 4
    assert suggest(GraphLabeler().fit(X, y), X, y, 2, random_state=3)[0] == (2, 2)


def test_a_pipeline_takes_raw_rows():
    X = ["good", "bad"] * 5 + ["good good", "bad bad", "good bad"]
    y = [1, 0] * 5 + [-1] * 3
    model = make_pipeline(CountVectorizer(), WeakLabelClassifier(missing_label=-1)).fit(X, y)
    assert suggest(model, X, y, 2, random_state=3)[0] == 12


def test_memory_does_not_grow_with_the_pool(chain):
    model, X, _ = chain
    example = np.vstack(X)

    def peak(copies):
        tracemalloc.start()
        suggest(model, [example] * copies, None, 10)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(200) < 1.5 * peak(25)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((None, [["a"]], [[None]], -1), "whole number"),
        ((None, [["a"]], [[None]], 0.5), "whole number"),
        ((None, [["a"], ["b"]], [[None]], 1), "X has 2 examples, but y has 1"),
        ((None, [["a"], ["b"]], [[None], [None, None]], 1), "example 1 has 1 parts"),
        ((SequenceTagger(), ["Ada left"], None, 1), "list of words"),
        ((MultiLabelClassifier(), [[1]], None, 1), "MultiLabelClassifier"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        suggest(*arguments)
