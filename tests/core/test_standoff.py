"""The compiled loops over spans, against the readers' general path and a plain loop."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pslearn._core.standoff import joined, plain_tags, words_at
from pslearn._text import Span, continues, split_tag, to_spans
from pslearn.io._diagnostics import Diagnostics
from pslearn.io._record import Annotation
from pslearn.io._standoff import Region, placed, to_tags

SETTINGS = settings(max_examples=200, derandomize=True, deadline=None)
PLACE = st.integers(0, 5)


@SETTINGS
@given(
    st.lists(st.sampled_from(["a", "a", "é😀"]), min_size=3, max_size=4),
    st.lists(st.tuples(PLACE, PLACE, st.sampled_from(["X", "Y", None])), max_size=2),
    st.sampled_from([None, "a"]),
)
def test_plain_tags_agree_with_the_general_path_or_decline(words, triples, quote):
    text, offsets = joined(words)
    assert words_at(text, offsets) == words
    regions = [Region(min(a, b), max(a, b), label, quote) for a, b, label in triples]
    spans = placed(regions, text, Diagnostics(""), 0)
    expected = spans, to_tags(Annotation(spans), text, offsets)
    assert plain_tags(regions, text, offsets, Span) in (None, expected)


def test_plain_regions_are_not_declined():
    found = plain_tags([(0, 3, "X", "a b"), (4, 5, "X", None)], *joined([*"abc"]), Span)
    assert found == ([(0, 3, "X"), (4, 5, "X")], ["B-X", "I-X", "B-X"])


@SETTINGS
@given(
    st.lists(st.sampled_from(["O", "B-X", "I-X", "E-X", "S-X", "I-Y", "B", "I", None, {"O"}, 3]))
)
def test_spans_are_the_runs_of_tags_that_continue(tags):
    expected, previous = [], split_tag("O")
    for place, part in enumerate(map(split_tag, tags)):
        if continues(previous, part):
            expected[-1] = (expected[-1][0], place + 1, part[1])
        elif part[0] != "O":
            expected.append((place, place + 1, part[1]))
        previous = part
    assert to_spans(tags) == expected
