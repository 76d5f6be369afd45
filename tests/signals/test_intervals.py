import csv
import io
from datetime import time, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pslearn.signals import Interval, intervals_from_labels, labels_from_intervals

ROWS = [(3, 5, "walk"), (0, 2, "sit")]
FRAMES = ["sit", "sit", None, "walk", "walk", None]
NOON = pd.Timestamp("2024-03-01 12:00")
MINUTES = pd.date_range(NOON, periods=6, freq="min")
MONTHS = pd.date_range("2024-01-01", periods=6, freq="MS")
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


@pytest.mark.parametrize(
    "times",
    [
        MINUTES,
        MINUTES.to_numpy().astype("datetime64[m]"),
        MINUTES.tz_localize("Asia/Kolkata"),
        list(MINUTES.tz_localize("UTC").to_pydatetime()),
        pd.Series(MINUTES - NOON),
        pd.date_range("2024-10-27 01:30", periods=6, freq="30min", tz="Europe/Paris"),
        pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(6) / 44_100, unit="s"),
        1_700_000_000_000_000_001 + 1000 * np.arange(6),
    ],
)
def test_intervals_have_the_kind_of_time_of_their_frames_and_lead_back_to_them(times):
    found = intervals_from_labels(FRAMES, times=times)
    assert found[0].start == next(iter(times))
    assert labels_from_intervals(found, times=times) == FRAMES
    assert labels_from_intervals(pd.DataFrame(found), times=times) == FRAMES


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: t.to_datetime64(),
        lambda t: t.to_pydatetime(),
        lambda t: t.time(),
        lambda t: t - NOON,
        lambda t: str(t - NOON),
        lambda t: str((t - NOON).to_pytimedelta()),
        *(
            lambda t, form=form: t.strftime(form)
            for form in [
                *("%Y-%m-%dT%H:%M:%S.%f", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M:%S", "%H:%M:%S"),
                *("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M:%S %p", "%d %b %Y, %H:%M", "%I:%M %p"),
            ]
        ),
    ],
)
def test_every_spelling_of_a_time_gives_the_same_frames(spell):
    rows = [(spell(MINUTES[start]), spell(MINUTES[end]), label) for start, end, label in ROWS]
    assert labels_from_intervals(rows, times=MINUTES) == FRAMES


def test_times_in_different_zones_are_compared_as_instants():
    rows = [
        ("2024-03-01T12:03:00Z", "01/03/2024 07:05 -05:00", "walk"),
        (NOON.tz_localize("UTC").tz_convert("Asia/Tokyo"), "2024-03-01 13:02+01:00", "sit"),
    ]
    times = pd.Series(MINUTES.tz_localize("UTC").tz_convert("Europe/Paris"))
    assert labels_from_intervals(rows, times=times) == FRAMES


def test_a_time_of_day_is_on_the_frames_own_clock_and_may_pass_midnight():
    times = pd.date_range("2024-03-30 22:00", periods=6, freq="h", tz="Europe/Paris")  # skips 02:00
    rows = [(time(23), time(1), "asleep"), (time(3), time(4), "awake")]
    assert labels_from_intervals(rows, times=times) == [None, *["asleep"] * 2, None, "awake", None]


@pytest.mark.parametrize(
    ("start", "length", "clock"),
    [
        (60, 120, {"rate": 1 / 60}),
        ("00:01:00", "00:02:00,000", {"rate": 1 / 60}),
        ("1:00", 120, {"rate": 1 / 60}),
        (timedelta(minutes=1), np.timedelta64(2, "m"), {"times": 60 * np.arange(6)}),
        (60, 120, {"times": MINUTES - NOON}),
        (MINUTES[1], timedelta(minutes=2), {"times": MINUTES}),
        (MINUTES[1], 120, {"times": MINUTES}),
    ],
)
def test_a_column_of_durations_stands_for_the_ends(start, length, clock):
    table = pd.DataFrame({"Onset": [start], "Duration (s)": [length], "trial_type": ["a"]})
    assert labels_from_intervals(table, 6, **clock) == [None, "a", "a", None, None, None]


@pytest.mark.parametrize(
    ("origin", "step"),
    [(1_700_000_000_000, 1), (1_700_000_000_000_000_001, 100), (1.7e9, 0.001), (1.7e12, 1.0)],
)
def test_a_stamp_or_border_at_a_unix_time_falls_on_its_frame(origin, step):
    times = origin + step * np.arange(200)
    typed = [type(origin)(f"{t:.3f}") if isinstance(origin, float) else int(t) for t in times]
    stamps = [(t, t, i) for i, t in enumerate(typed)]
    assert labels_from_intervals(stamps, times=times) == list(range(200))
    rows = zip(typed[:-1], typed[1:], range(199), strict=True)
    assert labels_from_intervals(rows, times=times) == [*range(199), None]


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "0.000000\t2.000000\tsit\n\\\t100.0\t4000.0\n3.000000\t5.000000\twalk\n",
        "0,000000\t2,000000\tsit\r3,000000\t5,000000\twalk\r",
        "\ufeffSession 4;;\n\nStart Time (s);End Time (s);Behaviour\n0,0;2,0;sit\n;;\n3;5; walk",
        'id,StartTime,StopTime,Label,note\n1,0:00:00,0:00:02,sit,"a, b"\n2,0:00:03,0:00:05,walk,\n',
        "onset\tduration\ttrial_type\n0\t2\tsit\n3\t2\twalk\n",
        "start,end,label\n(s),(s),\n0,2,sit\n3,5,walk\n",
        "0 2 sit\n3 5 walk\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_frames(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert labels_from_intervals(tmp_path / "labels.txt", 6, rate=1) == FRAMES


def test_a_workbook_keeps_its_datetimes(tmp_path):
    pytest.importorskip("openpyxl")
    pd.DataFrame(intervals_from_labels(FRAMES, times=MINUTES)).to_excel(tmp_path / "a.xlsx")
    assert labels_from_intervals(tmp_path / "a.xlsx", times=MINUTES) == FRAMES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\t1\ta\n1\t2\t\n", "line 2 has no label"),
        ("start,end,label\n\n0,1,a\nsoon,3,b\n", "line 4 has 'soon'"),
        ("soon,1,a\n1,3,b\n", "Say which of them"),
        ("start,end,label\n0,3,a\n2,4,b\n", r"line 3 \(2 to 4, 'b'\) overlaps line 2"),
        ("7,0,1,a\n8,1,2,b\n", "Add a header"),
        ("start,end,label\n0,5,1,5,a\n", "line 2 has more than 3 cells"),
        ("my notes\n", "no header"),
        ("1.5,a\n4,b\n", "two columns.*A click ends where it starts"),
        ("time,label\n1.5,a\n", "For clicks, name their time twice"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        labels_from_intervals(str(tmp_path / "labels.csv"), 6, rate=1)


def test_one_column_can_be_both_ends_of_a_click(tmp_path):
    (path := tmp_path / "clicks.csv").write_text("time,label\n1,a\n")
    labels = labels_from_intervals(path, 3, rate=1, columns=("time", "time", "label"))
    assert labels == [None, "a", None]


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
        ([("start", "end", "label")], {}, "row 0 has 'start' where a time"),
        ([(0, np.nan, "a")], {}, "row 0 has nan where a time"),
        ([(pd.NaT, pd.NA, "a")], {}, "row 0 has NaT where a time"),
        ([(0, "00:00:01", "a")], {"rate": 1}, "different kinds of time"),
        ([(0, 1)], {}, "row 0 is"),
        ([("00:00:01", "00:00:02", "a")], {}, "times, and not frames"),
        ([(NOON, NOON, "a")], {"rate": 1}, "the frames have none"),
        ([(0, 1, "a")], {"times": MINUTES}, "numbers of an unknown unit"),
        ([(NOON, NOON, "a")], {"times": MINUTES.tz_localize("UTC")}, "frames have a time zone"),
        ([("2024-03-01T12:00Z", "2024-03-01T12:01Z", "a")], {"times": MINUTES}, "intervals have a"),
        ([("2024-03-01T12:00Z", NOON, "a")], {"times": MINUTES}, "do not both have a zone"),
        ([{"start": NOON, "duration_min": 2, "label": 1}], {"times": MINUTES}, "Say which"),
        ([("1,250", "2,500", "a")], {"times": np.arange(6) * 1000}, "two ways"),
        ([("00:01", "00:02", "a")], {"rate": 1 / 60}, "two ways"),
        ([("03/04/2024", "04/04/2024", "a")], {"times": MONTHS}, "two ways"),
        ([(2.1, 2.4, "b")], {"rate": 1}, "label none"),
        ([(0, 1, np.nan)], {}, "row 0 has no label"),
        (pd.DataFrame({"a": [0], "b": [1], "label": [2]}), {}, "Say which of them"),
        ([{"start": 0, "end": 1, "name": "Ada", "state": "sit"}], {}, "Say which of them"),
        (5, {}, "must be rows"),
        ([], {"rate": 0}, "rate must be"),
        ([], {"times": [0, 1]}, "6 frames, but times has 2"),
        ([], {"times": [0, 1, 1, 2, 3, 4]}, "Entry 2 of times is 1, after 1"),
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
