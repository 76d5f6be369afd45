import sys
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pslearn._text import Tokenizer, are_offsets, sentences, tokenize

NEWS = [
    "Mr. Stone , a well-known man , did n't see the 3-1 win .",
    "Acme Inc. 's Anglo-French unit said no .",
    "SOCCER - no. 1 is out , they said no .",
]
WEB = ["a well - known man sent an e-mail to a high - end shop , half - asleep - they said ."]
SPACES = ["one, two, three, four, five, six (seven) eight."]


def learned(corpus):
    return Tokenizer().updated(list(chain(*corpus)), np.cumsum([0, *map(len, corpus)]))


def cut(corpus, text):
    tokenizer = learned([line.split(" ") for line in corpus])
    assert Tokenizer.from_state(tokenizer.state()) == tokenizer
    return " ".join(text[start:end] for start, end in tokenizer(text))


@pytest.mark.parametrize(
    ("corpus", "text", "tokens"),
    [
        (NEWS, "Mr. Vale's up-to-date plan, 2-0.", "Mr. Vale 's up-to-date plan , 2-0 ."),
        (NEWS, "They don’t (Acme Inc.), no.", "They do n’t ( Acme Inc. ) , no ."),
        (NEWS, "pre- and -post", "pre - and - post"),
        (WEB, "An up-to-date e-mail.", "An up - to - date e-mail ."),
        (SPACES, "Well-known? Yes, (Ada's).", "Well-known? Yes, (Ada's)."),
        (["l' eau de l' homme"], "l'air", "l' air"),
        (["1% 2% 3% 4% 5% ."], "Up 77%.", "Up 77% ."),
        (["A d a 北 京"], "Bob 12", "B o b 1 2"),
        (["北京 大学 在 北京"], "他在北京大学", "他 在 北京 大学"),
    ],
)
def test_text_is_cut_as_the_corpus_was(corpus, text, tokens):
    assert cut(corpus, text) == tokens


TEXTS = st.lists(
    st.sampled_from([*"an'’t-.,s 1%北😀\u0301\u200b\n\ud800", "Mr.", "don't", "U.S.", "3.5"])
).map("".join)


@given(TEXTS, st.lists(st.lists(TEXTS, max_size=4), max_size=4))
def test_tokens_lie_in_order_and_lose_no_letter(text, corpus):
    offsets = learned(corpus)(text)
    assert are_offsets(offsets, len(text)) and all(start < end for start, end in offsets)
    kept = "".join(text[start:end] for start, end in offsets)
    assert list(filter(str.isalnum, kept)) == list(filter(str.isalnum, text))


def test_a_corpus_cut_by_the_built_in_tokenizer_teaches_nothing_new():
    text = "Ada's well-known U.S. firm (www.a.org) didn't pay 3.5m, Mr. Li said. 北京 😀"
    assert learned([[text[start:end] for start, end in tokenize(text)]]) == Tokenizer()


@pytest.mark.parametrize("change", [{"unit": "x"}, {"words": [1]}, {"inner": "-"}, {"negation": 1}])
def test_a_malformed_state_is_refused(change):
    with pytest.raises(ValueError, match="malformed"):
        Tokenizer.from_state(Tokenizer().state() | change)


def texts_of(text, language=None):
    return [text[own[0][0] : own[-1][1]] for own in sentences(text, tokenize, language)]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n \n", "\u2028"])
def test_a_line_break_ends_a_sentence(end):
    assert texts_of(f"{end} Ada left{end}Rome won. Yes.{end}") == ["Ada left", "Rome won. Yes."]


@pytest.mark.parametrize(
    ("language", "lines"),
    [
        ("en", ["Then 😀 Dr. Núñez paid 3.5 \ud800 euros.", "Was it enough?"]),
        ("es", ["Hoy vino la Sra. Ruiz a casa.", "Trajo pan."]),
        ("de-AT", ["Am 3. Mai kam Dr. Weber.", "Er blieb."]),
    ],
)
def test_a_long_line_is_split_by_the_rules_of_its_language(language, lines):
    pytest.importorskip("sentencex")
    assert texts_of(" " + " ".join(lines * 9), language) == lines * 9


@pytest.mark.parametrize(
    "line",
    [
        "Hoy vino la Sra. Ruiz con D. Gil a la Avda. Goya por la mañanita.",
        "Am 3. Mai kam Prof. Dr. habil. Weber von Yahoo! Deutschland angereist!",
        "Вчера А. С. Пушкин шёл по просп. Мира и ул. Ленина медленно.",
        "他去了北京。",
    ],
)
def test_without_a_language_no_name_is_cut_and_no_extra_is_needed(line, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentencex", None)
    assert texts_of(" ".join([line] * 9)) == [line] * 9


def test_a_language_must_be_a_code_and_needs_its_extra(monkeypatch):
    with pytest.raises(ValueError, match="code such as 'de'"):
        texts_of("Hallo", "German")
    monkeypatch.setitem(sys.modules, "sentencex", None)
    with pytest.raises(ModuleNotFoundError, match="the extra 'text'"):
        texts_of("Hallo", "de")
