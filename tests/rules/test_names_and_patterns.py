"""The built-in rules, their vote and their report."""

import copy
import math
import pickle
import re

import numpy as np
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
    ],
)
def test_a_name_matches_as_people_write_it(name, words, ignore_case):
    assert Names(["", name], "X", ignore_case=ignore_case)(words) == [(0, len(words), "X")]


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
