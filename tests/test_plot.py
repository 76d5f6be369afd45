import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("Agg")

from matplotlib import pyplot as plt  # noqa: E402

from pslearn import plot  # noqa: E402

IMAGE = np.random.default_rng(0).random((4, 5, 3))
RECORDS = [
    {"stage": "start", "iteration": 1, "objective": 9.0, "gap": None, "time": 0.1},
    {"stage": "ramp", "iteration": 1, "objective": 5.0, "gap": 2.0, "time": 0.2},
    {"stage": "ramp", "iteration": 2, "objective": 4.0, "gap": 0.5, "time": 0.3},
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend_of(panel):
    return [text.get_text() for text in panel.get_legend().get_texts()]


@pytest.mark.parametrize("blank", [-1, np.nan, None, np.ma.masked, pd.NA])
def test_only_scribbled_pixels_are_painted_in_the_masks_colours(blank):
    scribbles = np.ma.masked_all((4, 5), int) if blank is np.ma.masked else np.full((4, 5), blank)
    scribbles[1, 2] = 1
    mask = np.arange(20).reshape(4, 5) % 3
    _, first, second = plot.segmentation(IMAGE, scribbles, mask).axes
    paint, cover = first.images[1].get_array(), second.images[1].get_array()
    assert np.argwhere(paint[..., 3]).tolist() == [[1, 2]]
    np.testing.assert_array_equal((cover[..., :3] == paint[1, 2, :3]).all(2), mask == 1)
    assert [float(text) for text in legend_of(second)] == [0, 1, 2]


def test_weak_scribbles_are_drawn_too():
    scribbles = np.array([[{"a"}, {"a": 0.6, "b": 0.4}, None, {"a": 1.0}]])
    panel = plot.segmentation(np.zeros((1, 4)), scribbles).axes[1]
    assert panel.images[1].get_array()[0, :, 3].tolist() == [1, 1, 0, 1]
    assert legend_of(panel) == ["(weak label)", "{'a'}"]


def test_landmarks_are_drawn_at_x_y_and_joined():
    _, ax = plt.subplots()
    points, truth = [[4, 1], [0, 3]], [[3, 1], [np.nan, np.nan]]
    assert plot.landmarks(IMAGE, points, truth=truth, edges=[[1, 0]], ax=ax) is ax.figure
    assert ax.collections[1].get_offsets().tolist() == points
    assert ax.collections[0].get_offsets()[0].tolist() == truth[0]
    assert ax.lines[0].get_xydata().tolist() == points[::-1]


def test_history_has_a_line_for_each_stage_and_the_gap_below():
    top, bottom = plot.history(SimpleNamespace(history_=RECORDS)).axes
    assert [line.get_ydata().tolist() for line in top.lines] == [[9], [5, 4]]
    assert bottom.lines[1].get_xydata().tolist() == [[0.2, 2], [0.3, 0.5]]
    assert legend_of(top) == ["start", "ramp"]
    assert len(plot.history(RECORDS[:1]).axes) == 1


def test_matrix_names_rows_downwards_and_greys_out_forbidden_entries():
    ax = plot.matrix([[1, -np.inf, 0], [-2, 0, 1]], "ab", "xyz").axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["a", "b"]
    assert [text.get_text() for text in ax.get_xticklabels()] == ["x", "y", "z"]
    assert np.argwhere(ax.images[0].get_array().mask).tolist() == [[0, 1]]
    assert ax.images[0].get_clim() == (-2, 2)


def test_segments_and_stamps_lie_at_their_times_in_their_labels_colours():
    truth, predicted = ["a", "a", np.nan, "b"], np.array(["b", "a", "a", "a"])
    stamps = [None, None, None, "b"]
    above, below = plot.segments(np.eye(4, 9), truth, predicted, stamps=stamps, rate=2).axes
    marks, true, found = below.collections
    assert marks.get_offsets().tolist() == [[1.5, 0]]
    assert [tuple(p.get_extents().intervalx) for p in true.get_paths()] == [(0, 1), (1.5, 2)]
    assert [tuple(p.get_extents().intervalx) for p in found.get_paths()] == [(0, 0.5), (0.5, 2)]
    np.testing.assert_array_equal(true.get_facecolor(), found.get_facecolor()[::-1])
    np.testing.assert_array_equal(marks.get_facecolor(), true.get_facecolor()[1:])
    assert legend_of(above) == ["a", "b"]


def test_labels_stay_text():
    labels = [r"$\nosuch{$", "_hidden", "a\x1b[31m\nb"]
    shown = [r"$\nosuch{$", "_hidden", r"a\x1b[31m\nb"]
    grid = plot.matrix(np.eye(3), labels, xlabel=labels[0])
    mask = plot.segmentation(np.eye(3), mask=[labels] * 3)
    stages = plot.history([{**RECORDS[0], "stage": label} for label in labels])
    bands = plot.segments(range(3), labels)
    for figure in [grid, mask, stages, bands]:
        figure.savefig(io.BytesIO(), format="png", dpi=20)  # bad mathematics would raise here
    assert [text.get_text() for text in grid.axes[0].get_xticklabels()] == shown
    assert legend_of(mask.axes[1]) == legend_of(stages.axes[0]) == shown


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.segmentation(np.zeros((4, 5, 9))), "not its features"),
        (lambda: plot.segmentation(IMAGE, mask=np.eye(4)), r"mask has shape \(4, 4\)"),
        (lambda: plot.segmentation(IMAGE, axes=[]), "axes has 0 entries"),
        (lambda: plot.landmarks(IMAGE, [1, 2]), "points has shape"),
        (lambda: plot.landmarks(IMAGE, [[1, 2]], truth=np.eye(2)), "truth has shape"),
        (lambda: plot.landmarks(IMAGE, [[1, 2]], edges=[[0, -1]]), "point -1"),
        (lambda: plot.segments(IMAGE), "signal has shape"),
        (lambda: plot.segments([1, 2], [["a", "b"]]), r"truth has shape \(1, 2\)"),
        (lambda: plot.segments([1, 2], rate=-1), "rate is -1"),
        (lambda: plot.history(object()), "no history"),
        (lambda: plot.history([{"stage": "a"}]), "record 0"),
        (lambda: plot.matrix([1, 2]), "values has shape"),
        (lambda: plot.matrix(np.eye(2), "abc"), "rows has 3 names"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_opened(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert not plt.get_fignums()
