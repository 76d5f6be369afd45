import pytest

from pslearn.io import convert_scheme, spans_to_tags, tags_to_spans

SPANS = [(0, 2, "X"), (2, 3, "X"), (4, 5, "Y")]
SPELLINGS = {
    "IOB1": ["I-X", "I-X", "B-X", "O", "I-Y"],
    "IOB2": ["B-X", "I-X", "B-X", "O", "B-Y"],
    "BIOES": ["B-X", "E-X", "S-X", "O", "S-Y"],
    "BILOU": ["B-X", "L-X", "U-X", "O", "U-Y"],
}


@pytest.mark.parametrize("source", SPELLINGS)
@pytest.mark.parametrize("target", SPELLINGS)
def test_every_scheme_converts_to_every_other_and_to_spans(source, target):
    assert convert_scheme([SPELLINGS[source]], target) == [SPELLINGS[target]]
    assert spans_to_tags(tags_to_spans(SPELLINGS[source]), 5, target) == SPELLINGS[target]
    assert tags_to_spans(SPELLINGS[source]) == SPANS


def test_conversion_keeps_what_is_partial_and_each_annotator():
    assert convert_scheme([["B-X", None]], "BIOES") == [[{"B-X", "S-X"}, None]]
    crowd = [[{"a": "B-X", "b": "B-X"}, {"a": "I-X", "b": "O"}]]
    assert convert_scheme(crowd, "BIOES") == [[{"a": "B-X", "b": "S-X"}, {"a": "E-X", "b": "O"}]]


def test_one_sequence_in_place_of_a_list_of_them_is_refused():
    with pytest.raises(ValueError, match="wrap it in a list"):
        convert_scheme(["B-X", "O"], "BIOES")
