import numpy as np
import pytest

from benchmarks.data import hide
from pslearn._text.schemes import from_spans, to_spans
from pslearn.datasets import generate_text, hide_labels, load_digit_strings, make_chain


def test_hiding_follows_the_benchmark_protocol():
    y = [list(range(n)) for n in (30, 0, 1, 50)]
    assert hide_labels(y, 0.3, 7) == hide(y, 0.3, 7)
    assert hide_labels([np.array(labels) for labels in y], 0.3, 7) == hide(y, 0.3, 7)
    assert hide_labels(np.arange(30), 0.3, 7) == hide(y[:1], 0.3, 7)[0]


def test_words_and_sets_are_hidden_whole():
    y = ["word", {"a", "b"}, None]
    assert (hide_labels(y, 1), hide_labels(y, 0)) == (y, [None] * 3)


def test_images_become_masked_arrays_and_stay_unchanged():
    image = np.ma.array(np.ones((40, 50), np.uint8), mask=np.eye(40, 50))
    (hidden,) = hide_labels([image], 0.1)
    assert hidden.count() == pytest.approx(200, abs=50)
    assert hidden.mask.diagonal().all()
    assert image.count() == 1960


def test_digit_strings_are_ten_codes_and_share_no_image_between_splits():
    X_train, y_train, X_test, y_test = load_digit_strings(400, 400)
    assert len(set(map(tuple, y_train + y_test))) == 10
    train, test = ({row.tobytes() for x in X for row in x} for X in (X_train, X_test))
    assert len(train) > 1000
    assert not train & test


def test_chain_labels_follow_the_stated_marginals():
    X, y, marginals = make_chain(20_000, n_inputs=2)
    y, chosen = np.array(y), np.array([x == X[0] for x in X])
    assert np.eye(3)[y[chosen]].mean(axis=0) == pytest.approx(marginals[0], abs=0.02)
    best = y == marginals.argmax(axis=2)
    assert np.corrcoef(best[:, 0], best[:, 1])[0, 1] == pytest.approx(0.5, abs=0.03)


def test_generated_text_is_valid_and_its_vocabulary_keeps_growing():
    sentences = list(generate_text(200_000))
    words = [word for sentence, _ in sentences for word in sentence]
    assert len(words) == 200_000
    assert len(set(words)) / len(set(words[:25_000])) == pytest.approx(8 ** (2 / 3), rel=0.15)
    assert all(from_spans(to_spans(tags), len(w)) == tags for w, tags in sentences[:500])


def test_generated_text_hides_tags_without_changing_words():
    (X, _), (same, y) = (zip(*generate_text(5000, keep), strict=True) for keep in (1, 0.3))
    assert same == X
    assert sum(tag is not None for tags in y for tag in tags) == pytest.approx(1500, abs=100)


@pytest.mark.parametrize(
    "call",
    [
        lambda: hide_labels([1], 30),
        lambda: hide_labels("abc", 0.5),
        lambda: make_chain(0),
        lambda: make_chain(chances=(0.5, 0.6)),
        lambda: generate_text(1e6),
        lambda: generate_text(10, keep=float("nan")),
        lambda: load_digit_strings(-1),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(ValueError, match=r"must be|from 0 to 1"):
        call()
