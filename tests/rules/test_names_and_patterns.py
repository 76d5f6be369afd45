"""The built-in rules, their vote and their report."""

import copy
import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from pslearn.rules import Names, Pattern, report, vote


def slow_matches(names, words):
    found, start = [], 0
    while start < len(words):
        size = max((len(n) for n in names if words[start : start + len(n)] == n), default=0)
        found += [(start, start + size, "X")] * bool(size)
        start += size or 1
    return found


@pytest.mark.parametrize("seed", range(30))
def test_names_agree_with_trying_every_name_at_every_word(seed):
    rng = np.random.default_rng(seed)
    names = [rng.choice([*"abc"], rng.integers(1, 7)).tolist() for _ in range(rng.integers(25))]
    words = rng.choice([*"abcd"], 300, p=[0.4, 0.35, 0.2, 0.05]).tolist()
    assert Names(map(" ".join, names), "X")(words) == slow_matches(names, words)


def test_long_names_that_nearly_match_everywhere_are_no_trap():
    # A walk from every word would take 10^8 steps, whichever end it starts from.
    rule = Names(["a " * 2000 + "b", "b" + " a" * 2000], "X")
    assert rule(["a"] * 50_000 + ["b"]) == [(48_000, 50_001, "X")]


@pytest.mark.parametrize(
    ("name", "words", "ignore_case"),
    [
        ("\ufeff New \t York\r\n", ["New", "York"], False),
        ("Zoe\u0308", ["Zo\xeb"], False),
        ("STRASSE", ["Stra\xdfe"], True),
        ("St. John's", ["St.", "John's"], False),
        ("St. John's", ["St", ".", "John", "'", "s"], False),
        ("Smith, Jones", ["Smith", ",", "Jones"], False),
        (["a b", "c"], ["a b", "c"], False),
        ("New York", ["New York"], False),
        ("New York", ["New", " ", "York"], False),
        ("青禾市", ["青禾", "市"], False),
        ("青禾 市", ["青禾市"], False),
        ("IBM中国", ["Ｉ", "Ｂ", "Ｍ", "中", "国"], False),
        ("约翰·史密斯", ["约翰", "・", "史密斯"], False),
        ("ガス会社", ["カ\u3099", "ス", "会社"], False),
        ("삼성전자", ["삼성", "전자"], False),
        ("ลำปาง", ["ล", "ำ", "ป", "า", "ง"], False),
        ("New York", [*"NewYork"], False),
        ("Orla's Diner", ["Orla", "’s", "Diner"], False),
        ("O’Neil–Smith", ["O'Neil", "-", "Smith"], False),
        ("Don't Stop", ["Do", "n’t", "Stop"], False),
        ("AT&T Inc.", ["AT&T", "Inc", "."], False),
        ("Coca-Cola Co.", ["Coca", "-", "Cola", "Co."], False),
        ("Area 3.5m", ["Area", "3.5", "m"], False),
        ("Hamburg", ["Ham\xadburg\u200e"], False),
        ("Timișoara", ["Timis\u0327oara"], False),
        ("Mersin Aydın", ["MERSİN", "AYDIN"], True),
        ("İZMİR", ["izmir"], True),
        ("Αθήνας", ["ΑΘΗΝΑΣ"], True),
    ],
)
def test_a_name_matches_as_people_write_it(name, words, ignore_case):
    assert Names(["", name], "X", ignore_case=ignore_case)(words) == [(0, len(words), "X")]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Togo", ["to", "go"]),
        ("New York", ["NewYork"]),
        ("Coca", ["Coca-Cola"]),
        ("Cola", ["Coca-Cola"]),
        ("北京", ["北京大学"]),
        ("Peña", ["Pena"]),
        ("काम", ["का", "म"]),
        ("12", ["from", "1", "2"]),
        ("LG", ["W", "D", "L", "G", "/", "F"]),
    ],
)
def test_a_name_matches_only_whole_words_and_keeps_their_gaps(name, words):
    assert Names([name], "X", ignore_case=True)(words) == []


@pytest.mark.parametrize("seed", range(10))
def test_names_are_found_however_the_text_is_cut(seed):
    rng = np.random.default_rng(seed)
    names = {"".join(rng.choice([*"北京-"], rng.integers(1, 6))) for _ in range(12)}
    words = ["".join(rng.choice([*"北京-"], rng.integers(1, 4))) for _ in range(200)]
    expected, start = [], 0
    while start < len(words):
        ends = [end for end in range(start + 1, 201) if "".join(words[start:end]) in names]
        expected += [(start, end, "X") for end in ends[-1:]]
        start = max(ends, default=start + 1)
    assert expected and Names(names, "X")(words) == expected


def test_a_table_of_one_column_gives_its_cells():
    frame = pd.DataFrame({"city": ["Lima", "Oslo"]})
    for names in frame, frame["city"], frame.to_numpy():
        assert Names(names, "LOC")(["the", "city", "of", "Lima"]) == [(3, 4, "LOC")]


@pytest.mark.parametrize("regex", [r"[A-Z]\w+", "Jos\xe9", "Jose\u0301", "Jos[a\u0301\xe9]"])
@pytest.mark.parametrize("word", ["Jos\xe9", "Jose\u0301"])
def test_a_pattern_reads_composed_accents(regex, word):
    assert Pattern(regex, "X")(["e\u0301l", word, "a\u0301"]) == [(1, 2, "X")]


@pytest.mark.parametrize("kind", ["O", "B-LOC", "i-loc", "S-LOC", "U-LOC"])
def test_a_tag_is_refused_as_a_type(kind):
    for make in (
        lambda: Names(["Lima"], kind),
        lambda: Pattern("Lima", kind),
        lambda: vote({"r": lambda words: [(0, 1, kind)]}, [["Lima"]]),
    ):
        with pytest.raises(ValueError, match=repr(kind)):
            make()


@pytest.mark.parametrize("kind", ["E-MAIL", "M_CODE", "B", "ORG"])
def test_a_type_may_start_like_a_tag(kind):
    assert vote({"r": Names(["a"], kind)}, [["a"]]) == [[f"B-{kind}"]]


@pytest.mark.parametrize("kind", ["X", "B-X"])
def test_stored_rules_of_the_first_release_match_as_they_did(kind):
    words = ["北", "京", "St", ".", "Jose\u0301", "O’Neil"]
    for rule, expected in [
        (Names(["北京", "St.", "Jos\xe9", "O'Neil"], "X"), [(2, 4, kind), (4, 5, kind)]),
        (Pattern(r"[A-Z]\w+", "X"), [(2, 3, kind)]),
    ]:
        state = {key: value for key, value in rule._state().items() if key != "normalizes"}
        from_file = type(rule)._from_state(state | {"type": kind})
        del rule._normalizes  # as in a pickle of that release
        rule.type = kind
        for old in from_file, pickle.loads(pickle.dumps(rule)):
            assert old(words) == type(old)._from_state(old._state())(words) == expected


def test_a_subclass_keeps_its_own_call():
    class First(Names):
        def __call__(self, words):
            return super().__call__(words)[:1]

    assert vote({"r": First(["ab"], "X")}, [["ab", "ab"]]) == [["B-X", "O"]]


def test_case_matters_by_default():
    assert Names(["Bill"], "X")(["bill"]) == Pattern("Bill", "X")(["bill"]) == []


@pytest.mark.parametrize(
    ("regex", "expected"),
    [
        (r"\d{2}", [(3, 4)]),  # not inside 1999
        (r"Acme|Acme Ltd\.", [(1, 2)]),
        (r"Ac|Acme Ltd\.", [(1, 3)]),  # the first branch ends inside a word
        (r"(?i)acme (?P<span>\S+)", [(2, 3)]),
        (re.compile(r"\d+ # a number", re.VERBOSE), [(0, 1), (3, 4)]),
        (r"x*", []),
        (r"big", []),  # half of a word that holds a space
        (r"\d\d(?P<span>99 )Acme", [(0, 1)]),
    ],
)
def test_a_pattern_marks_whole_words(regex, expected):
    words = ["1999", "Acme", "Ltd.", "42", "", "big apple"]
    assert Pattern(regex, "X")(words) == [(start, end, "X") for start, end in expected]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Names("people.txt", "PER"), "list of names"),
        (lambda: Names(["Ada", math.nan], "PER"), r"names\[1\]"),
        (lambda: Names(pd.DataFrame({"a": ["Ada"], "b": ["Bo"]}), "PER"), "2 columns"),
        (lambda: Names({"city": ["Lima"]}, "LOC"), "dict of columns"),
        (lambda: Names(["Ada"], ""), "type"),
        (lambda: Names(["Ada"], "PER")("Ada left"), "list of words"),
        (lambda: Pattern("(", "X"), "not a regular expression"),
        (lambda: Pattern(b"a", "X"), "as text"),
        (lambda: vote([Pattern("a", "X")], [["a"]]), "dict from names"),
        (lambda: vote({"r": ["Ada"]}, [["a"]]), "rule 'r'"),
        (lambda: vote({"r": Pattern("a", "X")}, ["a b"]), "Split the text"),
        (lambda: vote({"r": Pattern("a", "X")}, [[{"w": "a"}]]), "lists of words"),
    ],
)
def test_bad_input_is_explained(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "answer",
    [[(0, 3, "X")], [(1, 1, "X")], [(-1, 1, "X")], [(0, 1)], [(0.5, 1, "X")], [(0, 1, 7)], 3],
)
def test_a_faulty_rule_is_named_with_its_sentence(answer):
    rules = {"odd": lambda words: answer if len(words) == 2 else []}
    with pytest.raises(ValueError, match=r"rule 'odd'.*sentence 1, 'two words'"):
        vote(rules, [["one"], ["two", "words"]])


def test_a_rule_may_yield_overlapping_spans_and_change_its_argument():
    def rule(words):
        words.clear()
        yield from [(np.int64(0), 1, "X"), (0, 2, "X"), (0, 2, "X")]

    assert vote({"r": rule, "none": lambda words: None}, [["a", "b"], []]) == [["B-X", "I-X"], []]


@pytest.mark.parametrize("rule", [Names(["A b"], "X", ignore_case=True), Pattern("(?i)A B", "X")])
def test_rules_survive_copies(rule):
    for again in pickle.loads(pickle.dumps(rule)), copy.deepcopy(rule):
        assert again == rule
        assert again(["a", "b"]) == [(0, 2, "X")]


def test_the_report_counts_what_each_rule_does():
    rules = {
        "places": Names(["Paris", "Rome"], "LOC"),
        "capitals": Names(["Rome"], "LOC"),
        "people": Names(["Paris Hilton"], "PER"),
        "dead\x1b": Pattern("zz", "X"),
    }
    X = [["Paris", "Hilton", "left", "Paris"], ["Rome"], ["to", "Rome", "now"]]
    found = report(rules, X, [["B-PER", "I-PER", "O", "B-LOC"], ["?"], None], missing_label="?")
    assert found["places"][:4] == (4, 0.5, 0.75, 0.25)
    assert (found["places"].precision, found["places"].checked) == (0.5, 2)
    assert found["people"].precision == 1
    assert math.isnan(found["capitals"].precision)
    assert found["capitals"].estimated_precision > found["places"].estimated_precision
    assert math.isnan(found["dead\x1b"].estimated_precision)
    assert "\x1b" not in str(found)
