import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pslearn.signals import Interval, intervals_from_labels, labels_from_intervals

ROWS = [(3, 5, "walk"), (0, 2, "sit")]
FRAMES = ["sit", "sit", None, "walk", "walk", None]
TEXT = "label,start,end\r\nwalk,3.0,5\r\nsit,0,2\r\n"


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        iter(ROWS),
        np.array(ROWS),
        [Interval(*row, 0.5) for row in ROWS],
        pd.read_csv(io.StringIO(TEXT)),
        pd.read_csv(io.StringIO(TEXT)).to_dict("list"),
        csv.DictReader(io.StringIO(TEXT)),
    ],
)
def test_every_form_of_table_gives_the_same_frames(table):
    assert labels_from_intervals(table, 6) == FRAMES


def test_columns_may_have_other_names_and_gaps_a_label():
    table = pd.DataFrame({"what": [7], "to": [2], "from": [1]})
    labels = labels_from_intervals(table, 3, columns=["from", "to", "what"], background=0)
    assert labels == [0, 7, 0]
    assert intervals_from_labels(labels, background=0) == [Interval(1, 2, 7)]


@given(
    st.lists(st.sampled_from(["a", "b", None]), min_size=2, max_size=40),
    st.sampled_from([None, 0.3, 10, 29.97, 44100]),
    st.booleans(),
)
def test_frames_survive_a_round_trip(labels, rate, uneven):
    clock = {"rate": rate}
    if uneven:
        clock = {"times": 1.7e9 + np.arange(len(labels)) ** 2 / 7}
    table = pd.DataFrame(intervals_from_labels(labels, **clock), columns=Interval._fields)
    assert labels_from_intervals(table, len(labels), **clock) == labels


def test_rounding_in_seconds_moves_no_border():
    rows = [(0, 0.1 + 0.2, "a"), (0.3, 0.7, "b"), (0.1 * 7, 0.8, "c")]
    assert labels_from_intervals(rows, 8, rate=10) == list("aaabbbbc")


def test_a_row_of_no_length_stamps_the_frame_that_it_falls_in():
    rows = [(0, 0, "a"), (0.29, 0.29, "b"), (0.3, 0.3, "c"), (0.35, 0.35, "c")]
    assert labels_from_intervals(rows, 5, rate=10) == ["a", None, "b", "c", None]


def test_confidence_is_the_mean_chance_of_the_label():
    marginals = np.array([[0.9, 0.1], [0.7, 0.3], [0.5, 0.5], [0.4, 0.6]])
    found = intervals_from_labels(["a", "a", "unsure", "b"], marginals, np.array(["a", "b"]))
    assert found == [(0, 2, "a", pytest.approx(0.8)), (2, 3, "unsure", None), (3, 4, "b", 0.6)]


def test_nothing_gives_nothing():
    assert labels_from_intervals([], 2) == [None, None]
    assert labels_from_intervals([], 0) == intervals_from_labels([]) == []
    assert intervals_from_labels(np.array([np.nan, np.nan])) == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(0, 2, "a"), (2.1, 2.4, "b")], r"label none, first row 1"),
        ([(0, 90, "a")], "goes on past"),
    ],
)
def test_labels_that_miss_the_frames_draw_a_warning(rows, message):
    with pytest.warns(UserWarning, match=message):
        labels_from_intervals(rows, 6, rate=1)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([(0, 1, "a"), (4, 2, "b")], {}, r"row 1 \(4 to 2, 'b'\) ends before"),
        ([(2, 3, "a"), (5, 6, "a"), (0, 5, "b")], {}, r"row 0 .* overlaps row 2"),
        ([(0, 5, "a"), (2, 2, "b")], {}, r"row 1 .* overlaps row 0"),
        ([(1.2, 1.2, "a"), (1.4, 1.4, "b")], {"rate": 1}, "row 0 .* and row 1 .* fall on frame 1"),
        ([(0, 1.5, "a")], {}, "For seconds, give rate"),
        ([(0, 1, "a"), (600, 700, "b")], {}, "row 1 .* outside the recording"),
        ([(-3, -1, "a")], {}, "row 0 .* outside the recording"),
        ([("start", "end", "label")], {}, "row 0 is"),
        ([(0, np.nan, "a")], {}, "row 0 is"),
        ([(0, 1)], {}, "row 0 is"),
        ([(np.datetime64(0, "ns"), np.datetime64(1, "ns"), "a")], {}, "row 0 is"),
        ([(0, 1, np.nan)], {}, "row 0 has no label"),
        (pd.DataFrame({"onset": [0], "duration": [1], "label": [2]}), {}, "no column 'start'"),
        ("labels.csv", {}, "must be rows"),
        ([], {"rate": 0}, "rate must be"),
        ([], {"times": [0, 1]}, "6 frames, but times has 2"),
        ([], {"times": [0, 1, 1, 2, 3, 4]}, "frame 1 has 1.0, then 1.0"),
        ([], {"times": range(6), "rate": 1}, "not both"),
    ],
)
def test_a_bad_table_is_refused_with_its_row(rows, options, message):
    with pytest.raises(ValueError, match=message):
        labels_from_intervals(rows, 6, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([["a"], ["b"]],), "several recordings"),
        ((["a"], [[1.0]]), "give classes too"),
        ((["a"], [[1.0], [1.0]], ["a"]), r"shape \(2, 1\)"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        intervals_from_labels(*arguments)
