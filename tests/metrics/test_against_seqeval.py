"""Each scheme and mode in which docs/metrics.md says that the span scores are seqeval's."""

import numpy as np
import pytest

from pslearn import metrics
from pslearn._text.schemes import SCHEMES, convert
from pslearn.datasets import generate_text, hide_labels

PREFIXES = {"IOB1": "BI", "IOB2": "BI", "BIOES": "BIES", "BILOU": "BILU"}


def random_tags(scheme, seed):
    """True and predicted tags that mostly agree, and often break the scheme."""
    rng = np.random.default_rng(seed)
    tags = ["O", *(f"{prefix}-{kind}" for prefix in PREFIXES[scheme] for kind in ("X", "Y-Z"))]
    y_true = [rng.choice(tags, rng.integers(1, 9)).tolist() for _ in range(600)]
    y_pred = [[t if rng.random() < 0.8 else str(rng.choice(tags)) for t in s] for s in y_true]
    return y_true, y_pred


def without_stray_b(tags):
    return [
        "I" + tag[1:] if tag[0] == "B" and before[1:] != tag[1:] else tag
        for before, tag in zip(["O", *tags], tags, strict=False)
    ]


def assert_same(report, y_true, y_pred, **mode):
    peer = pytest.importorskip("seqeval.metrics").classification_report(
        y_true, y_pred, output_dict=True, zero_division=0, **mode
    )
    del peer["weighted avg"]
    ours = {**report.classes, "micro avg": report.micro, "macro avg": report.macro}
    assert ours.keys() == peer.keys()
    for name, scores in ours.items():
        assert scores == pytest.approx(tuple(peer[name].values()))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_default_mode_agrees(scheme):
    y_true, y_pred = random_tags(scheme, 0)
    report = metrics.span_report(y_true, y_pred)
    # seqeval's default mode knows no L or U.
    as_bioes = str.maketrans("LU", "ES")
    y_true, y_pred = ([[t.translate(as_bioes) for t in s] for s in y] for y in (y_true, y_pred))
    assert_same(report, y_true, y_pred)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_strict_mode_agrees(scheme):
    y_true, y_pred = random_tags(scheme, 1)
    if scheme == "IOB1":
        y_true, y_pred = ([without_stray_b(tags) for tags in y] for y in (y_true, y_pred))
    theirs = getattr(pytest.importorskip("seqeval.scheme"), scheme.replace("BIOES", "IOBES"))
    report = metrics.span_report(y_true, y_pred, strict=True, scheme=scheme)
    assert_same(report, y_true, y_pred, mode="strict", scheme=theirs)


def test_in_strict_iob1_a_span_that_opens_with_a_stray_b_is_none():
    y_true, y_pred = [["I-X", "B-X", "O", "I-X", "I-X"]], [["I-X", "B-X", "O", "B-X", "I-X"]]
    assert metrics.span_recall(y_true, y_pred, scheme="IOB1") == 1
    assert metrics.span_recall(y_true, y_pred, strict=True, scheme="IOB1") == 2 / 3
    assert metrics.span_precision(y_true, y_pred, strict=True, scheme="IOB1") == 1


@pytest.mark.parametrize("scheme", SCHEMES)
def test_strict_scores_find_the_scheme_and_take_partial_labels(scheme):
    y = [convert(tags, scheme) for _, tags in generate_text(3000)]
    partial = hide_labels(y, 0.7)
    assert metrics.span_report(partial, y, strict=True) == metrics.span_report(partial, y)


@pytest.mark.parametrize(
    ("y_true", "scheme", "message"),
    [
        (random_tags("BIOES", 0)[0], None, "Name it"),
        ([["S-X"]], "IOB2", "'S-X' does not belong to IOB2"),
        ([["B-X"]], "BIO", "scheme must be one of"),
    ],
)
def test_strict_scores_refuse_an_unclear_scheme(y_true, scheme, message):
    with pytest.raises(ValueError, match=message):
        metrics.span_f1(y_true, y_true, strict=True, scheme=scheme)
