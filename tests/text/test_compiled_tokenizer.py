"""The compiled tokenizer against its slow twin, on text that is built to trip it."""

import pickle
import random

import pytest
import slow_tokens

from pslearn._text import Tokenizer, tokenize

LATIN = [*"aAnNtTsSdlrevwh05_ .,:-'\"/@+<(\n\t\xa0\xad\x85é²", "http://", "https://", "www.", "n't"]
LATIN += ["U.S.", "a.b.c.d.e.f.g.h.i.", "a@b.c", "3.5", "Mr.", "'ll", "'RE", "x" * 63, " ", " "]
WIDE = [*"’ſ\u0301\u200b\u200c\u200d\ufeff\u2028\ud800北の๑ไ्रि٣"]
ASTRAL = [*"😀\U0001f3fb\U0001f1e6\U0001f1ff\U000e0020\U000e0100\U00020000𝟘"]
TOKENIZERS = [
    Tokenizer(),
    Tokenizer("characters"),
    Tokenizer("spaces"),
    Tokenizer(negation=True),
    Tokenizer(
        "pieces",
        inner=frozenset(["-", "", "'", ".-"]),
        leading=frozenset("@("),
        trailing=frozenset(["/", "'t"]),
        words=frozenset(["Mr.", "a.a", "a.a.,", "n'", "北の", "\ud800,", "," * 12]),
        negation=True,
    ),
]


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
@pytest.mark.parametrize("parts", [LATIN, LATIN + WIDE, LATIN + WIDE + ASTRAL])
def test_random_text_is_cut_as_the_slow_twin_cuts_it(tokenizer, parts):
    rng = random.Random(len(parts))
    for _ in range(400):
        text = "".join(rng.choices(rng.sample(parts, 8), k=rng.randrange(30)))
        assert tokenizer(text) == slow_tokens.offsets(tokenizer, text), ascii(text)


@pytest.mark.parametrize("size", [1999, 2000, 2001, 2002])
def test_a_web_address_has_a_greatest_length(size):
    text = "see www." + "a" * size + "/."
    assert tokenize(text) == slow_tokens.offsets(Tokenizer(), text)


def test_every_character_of_the_first_planes_has_its_class():
    text = "".join(f"a{code:c}1 {code:c}" for code in range(0, 0x20100, 7))
    assert tokenize(text) == slow_tokens.offsets(Tokenizer(), text)


def test_lines_are_sequences_and_blank_ones_are_none():
    texts = ["a b\r\n\nc\u2028 ", "", " d"]
    assert Tokenizer().cutter.cut(texts, True).words() == [["a", "b"], ["c"], ["d"]]
    assert Tokenizer().cutter.cut(texts, False).words() == [["a", "b", "c"], ["d"]]


def test_a_tokenizer_that_was_used_can_be_pickled():
    assert TOKENIZERS[-1]("a-b") == pickle.loads(pickle.dumps(TOKENIZERS[-1]))("a-b") == [(0, 3)]
