import gzip
import string
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pslearn._text.schemes import (
    SCHEMES,
    allowed_transitions,
    convert,
    count_neighbours,
    from_spans,
    scheme_of,
    to_spans,
)

PREFIXES = {"IOB1": "BI", "IOB2": "BI", "BIOES": "BIES", "BILOU": "BILU"}


def classes_of(scheme, types="XY"):
    return ["O", *(f"{prefix}-{kind}" for kind in types for prefix in PREFIXES[scheme])]


def random_spans(rng, length):
    cuts = [0, *np.flatnonzero(rng.random(length - 1) < 0.5) + 1, length]
    pieces = [(int(a), int(b), "XYO"[rng.integers(3)]) for a, b in pairwise(cuts)]
    return [piece for piece in pieces if piece[2] != "O"]


def corpus(scheme, n=200):
    rng = np.random.default_rng(0)
    return [from_spans(random_spans(rng, 12), 12, scheme) for _ in range(n)]


def is_allowed(path, masks):
    pairs, starts, ends = masks
    return starts[path[0]] and ends[path[-1]] and pairs[path[:-1], path[1:]].all()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("share", [1, 0.3, 0.1])
def test_a_scheme_is_detected_from_partial_labels(scheme, share):
    rng = np.random.default_rng(1)
    partial = [[t if rng.random() < share else None for t in tags] for tags in corpus(scheme)]
    assert scheme_of(partial) == scheme


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_few_violations_are_tolerated(scheme):
    assert scheme_of([*corpus(scheme), *[["O", "I-X", "B-Y", "O"]] * 10]) == scheme


@pytest.mark.parametrize(
    "classes",
    [string.ascii_uppercase, "BIO", "SML", ["IN", "NN", "-LRB-", "S", "E-MAIL", "VB"], [0, 1, 2]],
)
def test_other_labels_follow_no_scheme(classes):
    picks = np.random.default_rng(0).integers(len(classes), size=(100, 10))
    assert scheme_of([[classes[i] for i in row] for row in picks]) is None


@pytest.mark.parametrize(
    ("sequences", "scheme"),
    [
        ([["B-PER", None, None, {"B-LOC", "B-ORG"}]], "IOB2"),
        ([["O", "I-PER", "I-PER"]], "IOB1"),
        ([["b-per", "I-PER", "O", "B-PER", "i-per"]], "IOB2"),
        ([list("BIOBBIIO")], "IOB2"),
        ([list("BMESBESS")], "BIOES"),
        ([list("BIO")], None),
        ([["O", "O"], []], None),
        ([], None),
    ],
)
def test_small_cases(sequences, scheme):
    assert scheme_of(sequences) == scheme


def test_pairs_do_not_cross_sequences_or_unknown_labels():
    pairs, first, last = count_neighbours([0, 1, 1, -1, 0, -1], [0, 0, 2, 5, 5, 6], 2)
    assert pairs.tolist() == [[0, 1], [0, 0]]
    assert (first.tolist(), last.tolist()) == ([1, 1], [1, 1])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_allowed_paths_are_exactly_those_that_spans_spell(scheme):
    classes = classes_of(scheme)
    masks = allowed_transitions(classes, scheme)
    for path in product(range(len(classes)), repeat=3):
        tags = [classes[i] for i in path]
        assert is_allowed(path, masks) == (from_spans(to_spans(tags), 3, scheme) == tags)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_subset_of_classes_keeps_every_length_and_every_class(scheme):
    everything = np.array(classes_of(scheme))
    for keep in list(product([False, True], repeat=len(everything)))[1:]:
        pairs, starts, ends = allowed_transitions(everything[list(keep)], scheme)
        forward, backward = [starts], [ends]
        for _ in range(4):
            forward.append(forward[-1] @ pairs)
            backward.append(pairs @ backward[-1])
        assert all((reached & ends).any() for reached in forward)
        assert (np.any(forward, axis=0) & np.any(backward, axis=0)).all()


@given(st.lists(st.sampled_from(classes_of("BIOES")), max_size=12))
def test_spans_agree_with_seqeval_on_broken_tags_too(tags):
    peer = pytest.importorskip("seqeval.metrics.sequence_labeling")
    assert to_spans(tags) == [(a, b + 1, kind) for kind, a, b in peer.get_entities(tags)]


@pytest.mark.parametrize(("source", "target"), list(product(SCHEMES, SCHEMES)))
def test_conversion_keeps_spans_and_never_rules_out_the_truth(source, target):
    rng = np.random.default_rng(2)
    for tags, truth in zip(corpus(source, 40), corpus(target, 40), strict=True):
        assert convert(tags, target) == truth
        partial = [tag if rng.random() < 0.5 else None for tag in tags]
        for old, new, true in zip(partial, convert(partial, target, source), truth, strict=True):
            assert (new is None) == (old is None)
            assert new is None or new == true or (isinstance(new, set) and true in new)


def test_conversion_says_no_more_than_is_known():
    assert convert(["B-X", None, "I-X", "O"], "BIOES") == [{"B-X", "S-X"}, None, "E-X", "O"]
    assert convert([None, "I-X"], "IOB2", "IOB1") == [None, {"B-X", "I-X"}]
    assert convert(["B-X", None], "BILOU", "BIOES") == ["B-X", None]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_spans([(0, 2, "X"), (1, 3, "Y")], 3), "overlaps"),
        (lambda: from_spans([(2, 4, "X")], 3), "does not fit"),
        (lambda: from_spans([], 3, "BIO2"), "Unknown tagging scheme"),
        (lambda: convert(["O", 3], "IOB1"), "Position 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("file", "column", "scheme"),
    [
        ("conll2000/test.txt.gz", 2, "IOB2"),
        ("conll2000/test.txt.gz", 1, None),
        ("conll2002-es/testa.txt.gz", 2, "IOB2"),
        ("conll2003-crowd/train.txt.gz", 2, "IOB2"),
    ],
)
def test_real_corpora(data_dir, file, column, scheme):
    blocks = gzip.decompress((data_dir / file).read_bytes()).decode().strip().split("\n\n")
    rows = [[line.split(" ")[column] for line in block.split("\n")] for block in blocks]
    assert scheme_of([[None if t == "?" else t for t in tags] for tags in rows]) == scheme
