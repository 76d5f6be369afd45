import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pslearn._features.matrix_encoder import MatrixEncoder
from pslearn._features.sequence_encoder import Encoder

rng = np.random.default_rng(0)
NORMAL = rng.normal(size=(200, 5))
FLAGS = (rng.random((200, 40)) < 0.2).astype(np.uint8)


def table(rows):
    values = np.ones(len(rows.indices)) if rows.values is None else rows.values
    block = sparse.csr_array((values, rows.indices, rows.indptr), (len(rows), rows.n_sparse))
    return np.hstack([rows.dense, block.toarray()])


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def read_only(X):
    X = X.astype(np.float32)
    X.flags.writeable = False
    return X


FORMS = [
    *(lambda X, t=t: X.astype(t) for t in ("?", "i1", "u8", "f2", "f4", ">f8", np.longdouble, "O")),
    *(np.asfortranarray, read_only, np.ndarray.tolist, pd.DataFrame, list, wide_indices),
    *(sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("width", [3, 40])
def test_every_form_of_matrix_gives_the_same_rows(form, width):
    X = FLAGS[:, :width]
    rows, offsets = Encoder().fit_transform([form(X[:50]), [], form(X[50:])])
    assert np.array_equal(table(rows), X)
    assert offsets.tolist() == [0, 50, 50, 200]
    assert np.array_equal(table(Encoder().fit_transform(form(X), lengths=[50, 150])[0]), X)
    assert np.array_equal(table(MatrixEncoder().fit_transform(form(X))), X)


def test_a_memory_map_is_used_without_a_copy(tmp_path):
    np.save(tmp_path / "X.npy", NORMAL.astype(np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(Encoder().fit_transform(X, lengths=[200])[0].dense, X)


def test_a_3d_array_is_sequences_of_one_length():
    rows, offsets = Encoder().fit_transform(NORMAL.reshape(2, 100, 5))
    assert np.array_equal(rows.dense, NORMAL.astype(np.float32))
    assert offsets.tolist() == [0, 100, 200]


def test_a_mostly_zero_matrix_becomes_sparse_unless_dense_is_asked_for():
    rows = MatrixEncoder().fit_transform(FLAGS)
    assert (rows.n_dense, rows.n_sparse, rows.values) == (0, 40, None)
    assert MatrixEncoder().fit_transform(1 - FLAGS).n_dense == 40
    assert MatrixEncoder(dense=True).fit_transform(sparse.csr_array(FLAGS)).n_dense == 40


def test_ordinary_columns_stay_exactly_as_they_are():
    X = np.column_stack([NORMAL, -rng.random(200), FLAGS[:, 0], np.arange(200) > 0, np.ones(200)])
    X = np.column_stack([X, np.zeros(200)])
    assert np.array_equal(MatrixEncoder().fit_transform(X).dense, X.astype(np.float32))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1e-305, 1e-200, 1e-4, 800.0, 1e200, 1e307])
def test_tiny_and_huge_columns_come_to_order_one(size, form):
    X = np.column_stack([NORMAL[:, 0] * size, FLAGS[:, 0], FLAGS[:, 1] * -size])
    given, encoder = form(X.copy()), MatrixEncoder()
    result = table(encoder.fit_transform(given))
    assert 0.4 < result[:, 0].std() < 2.5
    assert np.array_equal(result[:, 1], FLAGS[:, 0])
    assert -2.5 < result[:, 2].min() < -0.4
    assert np.allclose(result, X * encoder.scale, rtol=1e-6)
    assert np.array_equal(sparse.csr_array(given).toarray(), X)


@pytest.mark.parametrize("fitted", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("later", [np.asarray, sparse.csr_array])
def test_a_column_far_from_zero_is_centred_in_any_layout(fitted, later):
    X = np.column_stack([FLAGS[:, 0], 2000 + np.arange(200) % 24, 1.7e9 + NORMAL[:, 0]])
    encoder = MatrixEncoder()
    result = table(encoder.fit_transform(fitted(X)))
    assert np.allclose(result[:, 1:].mean(axis=0), 0, atol=1e-4)
    assert np.allclose(result[:, 1:].std(axis=0), 1, atol=0.5)
    X[::3, 1:] = 0
    expected = (X - encoder.shift) * encoder.scale
    assert np.allclose(table(encoder.transform(later(X))), expected, rtol=1e-6)


@pytest.mark.parametrize("size", [0.04, 0.05, 0.06, 3.9, 4.1])
def test_columns_of_like_size_share_one_factor(size):
    encoder = MatrixEncoder()
    encoder.fit_transform(rng.normal(size=(50, 60)) * size)
    assert len(set(encoder.scale)) == 1


def test_repeated_sparse_entries_add_up_and_the_input_stays():
    X = sparse.csr_array(([1.0, 2.0, 0.0], [1, 1, 0], [0, 3]), (1, 2))
    assert table(MatrixEncoder().fit_transform(X)).tolist() == [[0, 3]]
    assert (X.data.tolist(), X.indices.tolist()) == ([1, 2, 0], [1, 1, 0])


def test_a_very_wide_sparse_matrix_needs_no_array_per_column():
    X = sparse.csr_array(([1024.0], [2**31 - 2], [0, 1]), (1, 2**31 - 1))
    assert MatrixEncoder().fit_transform(X).values.tolist() == [1]


def test_a_subset_keeps_just_those_columns():
    X, encoder = FLAGS * np.arange(40.0) ** 3, MatrixEncoder()
    full = table(encoder.fit_transform(X))
    pruned = MatrixEncoder._from_state(encoder.subset([1, 5, 30]).subset([0, 2])._state())
    assert np.array_equal(table(pruned.transform(X)), full[:, [1, 30]])
    assert np.array_equal(table(pruned.transform(X[:1])), full[:1, [1, 30]])
    assert pruned.names([1]) == ["x30"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("fitted", [NORMAL, sparse.csr_array(NORMAL)])
@pytest.mark.parametrize(("value", "text"), [(np.nan, "NaN"), (-np.inf, "-inf"), (1e60, "1e.60")])
def test_an_unusable_value_is_named(form, fitted, value, text):
    encoder, X = Encoder(), NORMAL.copy()
    encoder.fit_transform([fitted])
    X[12, 3] = value
    with pytest.raises(ValueError, match=f"sequence 1, position 2, feature 3 is {text}"):
        encoder.transform([form(X[:10]), form(X[10:])])


def test_another_width_is_refused():
    encoder = Encoder()
    encoder.fit_transform([NORMAL])
    for method in (encoder.transform, encoder.fit_transform):
        with pytest.raises(ValueError, match=r"4 features.*fitted with 5"):
            method([NORMAL[:, :4]])


def out_of_range():
    X = sparse.csr_array(np.eye(2))
    X.indices[1] = 99
    return X


@pytest.mark.parametrize(
    ("X", "lengths", "message"),
    [
        (NORMAL, None, "lengths="),
        (NORMAL, [100, 99], "add up to 199, but X has 200"),
        (NORMAL, [201, -1], r"lengths\[0\] is 201"),
        (NORMAL, [100.0, 100.0], "integers"),
        (NORMAL, 200, "integers"),
        ([NORMAL, NORMAL[:, :2]], None, "Sequence 1 has 2 features"),
        ([NORMAL[0]], None, "Sequence 0 has shape .5,."),
        ([NORMAL * 1j], None, "real numbers"),
        ([[[1.0, 2.0], [1.0]]], None, "Sequence 0 must be a matrix"),
        ([np.ma.masked_equal(np.eye(2), 0)], None, "position 0, feature 1 is NaN"),
        ([out_of_range()], None, "malformed"),
    ],
)
def test_a_bad_matrix_is_named(X, lengths, message):
    with pytest.raises(ValueError, match=message):
        Encoder().fit_transform(X, lengths)
