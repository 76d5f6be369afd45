from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from slow_runs import runs_of

from pslearn.metrics import edit_score, scorer, segment_f1

RUNS = st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 6)), min_size=1, max_size=8)
RECORDINGS = st.lists(st.tuples(RUNS, RUNS), min_size=1, max_size=3)


def as_frames(recordings):
    sides = [[[k for k, n in runs for _ in range(n)] for runs in pair] for pair in recordings]
    return zip(*((a[: len(b)], b[: len(a)]) for a, b in sides), strict=True)


def slow_f1(y_true, y_pred, overlap, background):
    n_right = n_segments = 0
    for pair in zip(y_true, y_pred, strict=True):
        true, found = (
            [(set(range(a, b)), k) for a, b, k in runs_of(side) if k != background] for side in pair
        )
        claimed = set()
        for frames, label in found:
            shares = [len(frames & other) / len(frames | other) * (k == label) for other, k in true]
            if max(shares, default=0) >= overlap:
                claimed.add(np.argmax(shares))
        n_right, n_segments = n_right + len(claimed), n_segments + len(true) + len(found)
    return 2 * n_right / max(n_segments, 1)


@cache
def distance(a, b):
    if not a or not b:
        return len(a + b)
    changed = distance(a[1:], b[1:]) + (a[0] != b[0])
    return min(changed, distance(a[1:], b) + 1, distance(a, b[1:]) + 1)


@given(RECORDINGS, st.sampled_from([0.1, 0.25, 0.5, 1]), st.sampled_from([None, "c"]))
def test_segment_f1_follows_its_definition(recordings, overlap, background):
    y_true, y_pred = as_frames(recordings)
    expected = slow_f1(y_true, y_pred, overlap, background)
    assert segment_f1(y_true, y_pred, overlap, background=background) == pytest.approx(expected)


@given(RECORDINGS, st.sampled_from([None, "c"]))
def test_edit_score_follows_its_definition(recordings, background):
    y_true, y_pred = as_frames(recordings)
    scores = []
    for pair in zip(y_true, y_pred, strict=True):
        a, b = ("".join(k for _, _, k in runs_of(side) if k != background) for side in pair)
        scores.append(1 - distance(a, b) / max(len(a), len(b), 1))
    assert edit_score(y_true, y_pred, background=background) == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("metric", [segment_f1, edit_score])
def test_frames_with_no_exact_label_are_cut_out(metric):
    y_true = [[0, 0, None, {0, 1}, -1, 1, 1], [], [None]]
    y_pred = [[0, 0, 2, 1, 2, 1, 1], [], [2]]
    assert metric(y_true, y_pred, missing_label=-1) == 1


@pytest.mark.parametrize("metric", [segment_f1, edit_score])
def test_one_recording_may_come_flat_and_two_are_not_joined(metric):
    y_true, y_pred = np.array([0, 0, 0, 0, 0, 1]), np.array([0, 0, 0, 0, 0, 0])
    assert metric(y_true, y_pred) == metric([y_true], [y_pred])
    assert metric(y_true, y_pred) != metric(y_true.reshape(3, 2), y_pred.reshape(3, 2))


def test_a_reject_is_no_segment():
    assert segment_f1([list("aabb")], [["a", "a", None, None]]) == pytest.approx(2 / 3)


def test_the_scorer_uses_the_estimators_missing_label():
    class Constant:
        missing_label = "?"

        def predict(self, X):
            return [list("aaa")]

    assert scorer("segment_f1")(Constant(), None, [list("a??")]) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: segment_f1([[1]], [[1]], 50), "overlap must be a share"),
        (lambda: segment_f1([[1, 1]], [[1]]), "Sequence 0 has 2 labels"),
        (lambda: edit_score([np.eye(2)], [np.eye(2)]), "not images"),
        (lambda: edit_score([[{1, 2}]], [[1]]), "no exact label"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
