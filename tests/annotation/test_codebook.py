import copy
import enum
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pslearn import _storage
from pslearn.annotation import Complementary, Crowd, Noisy, Not, Unmarked
from pslearn.annotation._codebook import Codebook
from pslearn.annotation._costs import mean_cost


def read_back(y, lengths=None, **options):
    book = Codebook(**options)
    return [book.label(code) for code in book.encode(y, lengths)]


def book_of(y, **options):
    book = Codebook(**options)
    codes = book.encode(y)
    return book, codes, np.bincount(codes)


NESTINGS = {
    "lists": lambda: [[3, None, 1], [], [1]],
    "tuples": lambda: ((3, None, 1), (), (1,)),
    "generators": lambda: (iter(labels) for labels in [[3, None, 1], [], [1]]),
    "floats": lambda: [np.array([3, np.nan, 1]), np.array([]), np.array([1.0])],
    "masked": lambda: [np.ma.array([3, 9, 1], mask=[0, 1, 0]), np.array([]), np.array([1])],
    "masked entries": lambda: [[3, np.ma.masked, 1], [], [1]],
    "mixed": lambda: [np.ma.array([3, 9, 1], mask=[0, 1, 0]), [], [1]],
    "series": lambda: [pd.Series([3, pd.NA, 1], dtype="Int64"), [], pd.Series([1], index=[7])],
    "series of lists": lambda: pd.Series([[3, pd.NA, 1], [], [1]], index=[5, 4, 3]),
    "object array": lambda: np.array([[3, float("nan"), 1], [], [1]], dtype=object),
    "flat list": lambda: [3, None, 1, 1],
    "flat array": lambda: np.array([3, np.nan, 1, 1], dtype=np.float32),
    "flat column": lambda: np.array([[3], [np.nan], [1], [1]]),
    "flat categorical": lambda: pd.Series([3, None, 1, 1], dtype="category"),
}


@pytest.mark.parametrize("make", NESTINGS.values(), ids=NESTINGS)
def test_every_container_gives_the_same_labels(make):
    labels = read_back(make(), [3, 0, 1])
    assert labels == [3, None, 1, 1]
    assert type(labels[0]) is int


def test_masks_are_read_in_row_order_whatever_their_memory_order():
    mask = np.arange(6).reshape(2, 3)
    for y in ([np.asfortranarray(mask)], mask[None], [mask.tolist()]):
        assert read_back(y, [(2, 3)]) == list(range(6))


def test_a_pillow_image_is_a_mask():
    image = pytest.importorskip("PIL.Image").fromarray(np.array([[0, 255, 7]], np.uint8))
    assert read_back([image], [(1, 3)], missing_label=255) == [0, None, 7]


def test_an_example_may_be_missing_as_a_whole():
    assert read_back([None, ["a"]], [2, 1]) == [None, None, "a"]
    assert read_back([np.array([[1]]), None], [(1, 1), (1, 2)]) == [1, None, None]


class Colour(enum.StrEnum):
    RED = "red"


@pytest.mark.parametrize(
    ("y", "classes", "dtype"),
    [
        (["b", np.str_("a")], ["a", "b"], "U1"),
        ([Colour.RED], ["red"], "U3"),
        (["a\0", "a"], ["a", "a\0"], object),
        ([b"b", b"a"], [b"a", b"b"], "S1"),
        ([10, 9], [9, 10], np.int64),
        ([True, None, False], [False, True], bool),
        (np.array([True, False]), [False, True], bool),
        (np.array([200, 0], np.uint8), [0, 200], np.uint8),
        (np.array([127, -128], np.int8), [-128, 127], np.int8),
        (np.array([2**64 - 1, 0], np.uint64), [0, 2**64 - 1], np.uint64),
        (np.array([10**12, -(10**12)]), [-(10**12), 10**12], np.int64),
        ([2**70, 1], [1, 2**70], object),
        ([np.int16(2), np.int16(1)], [1, 2], np.int16),
        (np.array([1.0, 0.0]), [0.0, 1.0], np.float64),
        (np.array([1.0, np.nan, 0.0]), [0, 1], np.int64),
        (np.array([1.5, np.nan, 0.0]), [0.0, 1.5], np.float64),
        (["a", -7], [-7, "a"], object),
    ],
)
def test_classes_are_sorted_and_keep_their_kind(y, classes, dtype):
    book = book_of(y)[0]
    assert book.classes.tolist() == classes
    assert book.classes.dtype == dtype


@pytest.mark.parametrize("spelling", ["-", -100, -1, "_", "?", 255])
def test_missing_label_is_one_value_or_several(spelling):
    y = [spelling, "a"] if isinstance(spelling, str) else np.array([spelling, 1])
    for missing_label in (spelling, [spelling, "other"], {spelling}, np.array([spelling])):
        assert read_back(y, missing_label=missing_label) == [None, y[1]]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["b-per", "B-PER", "O"], {}, "only in case"),
        (["O", "O "], {}, "only in case"),
        (["O", "0", "B-PER", "I-PER"], {}, "['0'] stand among span tags"),
        (["O", "PER", "B-PER", "I-PER"], {}, "['PER'] stand among span tags"),
        (["O", "_", "B-PER", "I-PER"], {"missing_label": []}, None),
        ([1, "1"], {}, "only in case"),
        (["B-PER", None, "O"], {}, None),
        (["B-NP", "I-NP"], {}, None),
        ([-1, 1], {"missing_label": []}, None),
        (list(range(1000)), {}, None),
        (list("abcdefghijklABCDEFGHIJKL"), {}, None),
    ],
)
def test_doubtful_classes_draw_a_warning_and_ordinary_ones_do_not(y, options, message):
    book, _, counts = book_of(y, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        book.check(counts)
    assert [message in str(w.message) for w in caught] == ([True] if message else [])


def test_no_label_anywhere_is_an_error():
    book, _, counts = book_of([None, np.nan], classes=3)
    with pytest.raises(ValueError, match="no label anywhere"):
        book.check(counts)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (set(), "empty set"),
        ({"a", None}, "means no label"),
        (["a", "b"], "as a set"),
        (("a", "b"), "as a set"),
        (float("inf"), "not finite"),
        ({"a": 0.5, "b": 0.2}, "sum to 0.7"),
        ({"a": -0.5, "b": 1.5}, "between 0 and 1"),
        ({"a": float("nan")}, "between 0 and 1"),
        ({"ann": "a"}, "Crowd"),
        ({}, "sum to 0"),
        (object(), "strings or numbers"),
    ],
)
def test_a_bad_label_is_named_with_its_place_and_leaves_the_book_alone(label, message):
    book = book_of(["a"])[0]
    before = book._state()
    with pytest.raises(ValueError, match=f"sequence 2, position 1 .*{message}"):
        book.encode([["new"], [], ["newer", label]], [1, 0, 2])
    assert book._state() == before
    assert book.encode(["newer"]).tolist() == [2]


@pytest.mark.parametrize(
    ("y", "lengths", "message"),
    [
        ([["a"], ["b"]], [1], "X has 1 images, but y has labels for 2"),
        ([["a"], ["b"]], [1, 2], "image 1 has 2 parts in X but 1 labels"),
        (["a", "b", "c"], [1, 1], "3 labels for 2 parts"),
        (["ab", "cd"], [2, 2], "labels of image 0 are 'ab'"),
        ([np.zeros((3, 2))], [(2, 3)], r"shape \(2, 3\) in X, but its labels have shape \(3, 2\)"),
        ([np.array([[0, 1], [np.inf, 0]])], [(2, 2)], r"image 0, position \(1, 0\)"),
        (np.zeros((2, 2)), None, "one label per row"),
        ("abc", [3], "list or array"),
    ],
)
def test_labels_that_do_not_fit_the_examples_are_refused(y, lengths, message):
    with pytest.raises(ValueError, match=message):
        Codebook().encode(y, lengths, "image")


def test_control_characters_in_a_message_are_escaped():
    with pytest.raises(ValueError, match=r"\\x1b") as caught:
        Codebook(classes=["a"]).encode(["\x1b[2J"])
    assert "\x1b" not in str(caught.value)


def test_labels_that_mean_the_same_share_a_code():
    y = ["a", {"a"}, {"a", "b"}, frozenset("ba"), Not("a"), Not({"a"})]
    assert book_of(y)[1].tolist() == [1, 1, 2, 2, 3, 3]


def test_a_growing_book_keeps_old_codes_and_its_copy_stays_behind():
    book = book_of(["m", Not("m")])[0]
    earlier = book.copy()
    assert book.encode(["a", Not("m"), "m", "z"]).tolist() == [3, 2, 1, 4]
    assert book.tables().evidence[1:3].tolist() == [[-np.inf, 0, -np.inf], [0, -np.inf, 0]]
    assert (earlier.n_codes, earlier.classes.tolist()) == (3, ["m"])


def test_tables_at_face_value():
    cost = np.array([[0, 1, 4, 0.5], [2, 0, 1, 0.6], [3, 5, 0, 0.7]])
    book, codes, counts = book_of([None, 1, {0, 1}, Not(1), {0: 0.25, 2: 0.75}])
    tables = book.tables(counts, cost)
    full = [[0] * 4, cost[1], cost[:2].min(0), cost[::2].min(0), 0.25 * cost[0] + 0.75 * cost[2]]
    assert_allclose((tables.cost + tables.cost_offset[:, None])[codes], full)
    assert_array_equal(tables.cost.min(axis=1), 0)
    likelihood = [[1, 1, 1], [0, 1, 0], [1, 1, 0], [1, 0, 1], [1 / 3, 0, 1]]
    assert_allclose(np.exp(tables.evidence[codes]), likelihood)
    assert_allclose(tables.virtual[codes].sum(axis=1), [0, 1, 1, 1, 1])


@given(st.lists(st.sets(st.integers(0, 4), min_size=1), min_size=1), st.booleans())
def test_a_set_costs_as_its_best_candidate_under_class_weights(sets, reject):
    book, codes, counts = book_of(sets, classes=5)
    tables = book.tables(counts, None, 0.3 if reject else None, [3, 1, 4, 0, 5])
    expected = [tables.task_cost[sorted(members)].min(axis=0) for members in sets]
    assert_allclose((tables.cost + tables.cost_offset[:, None])[codes], expected)


def test_one_class_is_fine():
    book, _, counts = book_of(["a", None])
    assert book.tables(counts).cost.tolist() == [[0], [0]]


def test_a_not_that_leaves_no_class_names_its_place():
    with pytest.raises(ValueError, match="row 1 rules out every class"):
        book_of(["a", Not("a")])[0].tables()


def test_labelled_costs_can_name_decisions_that_are_not_labels():
    book = book_of(["b", "a"])[0]
    cost = {"b": {"a": 5, "ask": 0.2}, "a": {"ask": 0.4}}
    frame = pd.DataFrame([[0.2, 0, 5], [0.4, 1, 0]], index=["b", "a"], columns=["ask", "b", "a"])
    for form in (cost, frame):
        assert book.decisions(form, 0.3).tolist() == ["a", "b", "ask", None]
        matrix = book.tables(None, form, 0.3).task_cost
        assert matrix.tolist() == [[0, 1, 0.4, 0.3], [5, 0, 0.2, 0.3]]


def test_a_labelled_cost_survives_a_fold_that_lacks_a_class():
    with pytest.warns(UserWarning, match=r"\['c'\]"):
        tables = book_of(["a", "b"])[0].tables(None, {"a": {"b": 2, "c": 9}, "c": {"a": 7}})
    assert tables.task_cost.tolist() == [[0, 2], [1, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": np.ones((3, 3))}, "each of the 2 classes"),
        ({"cost": [[0], [1]]}, "each of the 2 classes"),
        ({"cost": "hamming"}, "matrix or a dict"),
        ({"cost": [[0, np.inf], [1, 0]]}, "deciding 'b' for class 'a' is inf"),
        ({"cost": {"a": {"ask": 1}}}, r"cost\['b'\]\['ask'\]"),
        ({"cost": {0: {1: 1}}}, "not among the classes"),
        ({"cost": {"a": 3}}, "must be a dict"),
        ({"reject_cost": -1}, "reject_cost"),
        ({"reject_cost": np.nan}, "reject_cost"),
        ({"reject_cost": 0.1, "reject_label": "a"}, "Two decisions are named 'a'"),
        ({"class_weight": "even"}, "class_weight"),
        ({"class_weight": {"a": -1}}, "class_weight"),
        ({"class_weight": {"z": 1}}, "not among the classes"),
    ],
)
def test_bad_costs_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        book_of(["a", "b"])[0].tables(**options)


def test_balanced_weights_follow_the_true_shares_under_a_channel():
    book, _, counts = book_of(["a"] * 3 + ["b", None])
    assert_allclose(book.tables(counts, class_weight="balanced").task_cost, [[0, 2 / 3], [2, 0]])
    book, _, counts = book_of(["O"] * 3000 + ["X"] * 1000, annotation=Unmarked(0.5))
    assert_allclose(
        book.tables(counts, class_weight="balanced").task_cost, 1 - np.eye(2), atol=0.01
    )


def test_measurements_as_labels_are_refused_before_the_tables_are_made():
    with pytest.raises(ValueError, match=r"20000 classes.*GiB"):
        book_of(np.arange(20_000) / 7)[0].tables()


@pytest.mark.parametrize(
    ("label", "costs"),
    [
        ("a", [0, 1, 0.3]),
        ("new", [1, 1, 0.3]),
        ({"a", "new"}, [0, 1, 0.3]),
        ({"new", "newer"}, [1, 1, 0.3]),
        (Not("new"), [0, 0, 0.3]),
        ({"a": 0.25, "new": 0.75}, [0.75, 1, 0.3]),
    ],
)
def test_a_class_that_training_lacked_is_always_wrong_in_a_score(label, costs):
    book = book_of(["a", "b"])[0]
    matrix, before = book.tables(reject_cost=0.3).task_cost, book._state()
    codes, tables = book.for_scoring([label, None], task_cost=matrix)
    assert_allclose([mean_cost(tables, codes, np.array([t, 0])) for t in range(3)], costs)
    assert book._state() == before


def test_scores_under_a_channel_do_not_reward_answering_background():
    book, _, counts = book_of(["O", "X"], annotation=Unmarked(0.25))
    book.tables(counts)
    truth = np.array([0, 0, 1, 1, 1, 1])
    codes, tables = book.for_scoring(["O"] * 5 + ["X"])
    assert mean_cost(tables, codes, truth) == pytest.approx(0)
    assert mean_cost(tables, codes, 0 * truth) == pytest.approx(4 / 6)


@pytest.mark.parametrize(
    ("channel", "y"),
    [(Complementary(), [Not(0), Not(1), Not(2)]), (Crowd(), [{"p": k, "q": k} for k in range(3)])],
)
def test_true_labels_can_be_scored_under_a_channel_that_gives_none(channel, y):
    book, _, counts = book_of(y, annotation=channel)
    book.tables(counts)
    codes, tables = book.for_scoring([0, 1, 2, 7])
    assert mean_cost(tables, codes, np.array([0, 1, 0, 0])) == 0.5


def test_pins_ignore_the_channel_and_refuse_new_classes():
    book = book_of(["a", "b", "c"], annotation=Noisy(0.2))[0]
    codes, tables = book.for_pins([["b", None, Not("a")]], [3])
    assert np.exp(tables.evidence[codes]).tolist() == [[0, 1, 0], [1, 1, 1], [0, 1, 1]]
    with pytest.raises(ValueError, match="sequence 0, position 1 is not among the classes"):
        book.for_pins([["a", "z"]], [2])


atoms = st.sampled_from(["a", "b", b"c", 1, 2.5, "\n"])
labels = st.one_of(
    st.none(),
    atoms,
    st.sets(atoms, min_size=1),
    atoms.map(Not),
    st.tuples(atoms, st.floats(0, 1)).map(lambda p: {p[0]: p[1], "rest": 1.004 - p[1]}),
)


@given(st.lists(labels))
def test_a_book_survives_pickle_and_a_model_file(tmp_path_factory, y):
    y = [*y, "x", "y"]
    book, codes, counts = book_of(y, missing_label=["?", -1])
    path = tmp_path_factory.getbasetemp() / "book"
    _storage.write(path, book, kind="book")
    stored = _storage.read(path, kind="book")
    for twin in (pickle.loads(pickle.dumps(book)), copy.deepcopy(book), stored):
        assert_array_equal(twin.encode([*y, "?"]), [*codes, 0])
        assert twin.classes.tolist() == book.classes.tolist()
        assert_array_equal(twin.tables(counts).cost, book.tables(counts).cost)


@pytest.mark.parametrize(
    "damage",
    [
        {"labels": ["a", "a"]},
        {"labels": ["z"]},
        {"labels": [{"code": "x"}]},
        {"classes": {"a": "O"}},
        {"classes": 3},
        {"annotation": "Noisy"},
        {"fitted_annotation": 5},
    ],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(ValueError, match="cannot load"), _storage.refusing("book", "book"):
        Codebook._from_state(book_of(["a", "b"])[0]._state() | damage)
