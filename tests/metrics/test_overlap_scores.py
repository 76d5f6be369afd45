import numpy as np
import pytest
from sklearn.metrics import f1_score, jaccard_score

from pslearn.metrics import dice, iou, scorer


@pytest.mark.parametrize(("ours", "theirs"), [(dice, f1_score), (iou, jaccard_score)])
@pytest.mark.parametrize("shape", [(9, 7), (3, 9, 7), (2, 3, 9, 7)])
def test_overlap_agrees_with_scikit_learn_on_the_labelled_pixels(ours, theirs, shape):
    rng = np.random.default_rng(0)
    truth, found = rng.integers(-1, 3, shape), rng.integers(0, 4, shape)
    expected = theirs(truth[truth >= 0], found[truth >= 0], average=None)
    by_class = ours(truth, found, average=None, missing_label=-1)
    assert by_class == pytest.approx(dict(enumerate(expected)))
    partial = np.ma.masked_less(truth, 0)
    assert ours(partial, found) == pytest.approx(expected.mean())
    assert ours([partial], [found], background=0) == pytest.approx(expected[1:].mean())


def test_masks_may_differ_in_size_and_pixels_without_data_do_not_count():
    truth = [np.array([["a", "b"]]), np.array([["b"], ["b"], ["a"]])]
    found = [np.ma.array([["a", "a"]], mask=[[0, 1]]), np.array([["b"], ["a"], ["a"]])]
    assert iou(truth, found, average=None) == pytest.approx({"a": 2 / 3, "b": 1 / 2})


def test_a_scorer_uses_the_missing_label_of_its_estimator():
    class Fixed:
        missing_label = 9

        def predict(self, X):
            return X

    assert scorer("iou")(Fixed(), [np.array([[0, 1, 1]])], [np.array([[0, 1, 9]])]) == 1


def test_what_cannot_be_scored_is_explained():
    with pytest.raises(ValueError, match="background=0"):
        dice(np.zeros((2, 2), int), np.zeros((2, 2), int), background=0)
    with pytest.raises(ValueError, match="average"):
        dice(np.eye(2), np.eye(2), average="micro")
    with pytest.raises(ValueError, match="shape"):
        dice([np.eye(2)], [np.eye(3)])
