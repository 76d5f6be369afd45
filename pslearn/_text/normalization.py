"""Text in the form in which names and values are compared, however it was typed and cut."""

import re
import unicodedata
from functools import cache

from pslearn._text.tokens import UNSPACED

# Characters that keyboards, fonts and word processors put in one another's place.
_VARIANTS = {
    "'": "‘’‚‛′ʹʻʼ`´׳",
    '"': "“”„‟″«»״",
    "-": "‐‑‒–—―−־",
    "·": "・･‧•∙",
    "ș": "ş",
    "ț": "ţ",
    "Ș": "Ş",
    "Ț": "Ţ",
    "\u064a": "\u06cc",  # Arabic and Persian yeh
    "\u0643": "\u06a9",  # and kaf
}
# The soft hyphen, Arabic's stretching stroke, joiners, marks of direction and variation selectors.
_INVISIBLE = [
    *(0xAD, 0x61C, 0x640, 0x2060, 0xFEFF),
    *range(0x200B, 0x2010),
    *range(0x202A, 0x202F),
    *range(0x2066, 0x206A),
    *range(0xFE00, 0xFE10),
    *range(0xE0100, 0xE01F0),
]
_PLAIN = {ord(c): plain for plain, variants in _VARIANTS.items() for c in variants}
_TRANSLATION: dict[int, str | None] = {**_PLAIN, **dict.fromkeys(_INVISIBLE)}
# What capitals do not show: the dot of Turkish i, and the accent of a Greek vowel.
_LOST_IN_CAPITALS = "(?<=i)\u0307|(?<=[αεηιουω])\u0301|(?<=[ιυ]\u0308)\u0301"
_HANGUL = "\uac00-\ud7a3"


def normalize(text: str, ignore_case: bool = False) -> str:
    """The text in Unicode's form NFKC, with plain quotes and dashes and nothing invisible.

    With ``ignore_case``, a word equals its spelling in capitals, in Turkish and Greek too.
    """
    if text.isascii():
        return (text.lower() if ignore_case else text).replace("`", "'")
    text = unicodedata.normalize("NFKC", text.translate(_TRANSLATION))
    if ignore_case:
        text = unicodedata.normalize("NFD", text.casefold()).replace("ı", "i")
        text = unicodedata.normalize("NFC", re.sub(_LOST_IN_CAPITALS, "", text))
    return text.translate(_TRANSLATION)  # composing gives some of the variants


def normalized_pieces(text: str, ignore_case: bool = False) -> list[str]:
    """The normalised text, cut at every place where a tokenizer might cut it.

    A piece is a run of letters, a run of digits, or one other character. In Korean, and in scripts
    without spaces, each character is a piece. So the pieces of a text are those of its tokens in
    turn, and yet "to go" is not "togo".

    >>> normalized_pieces("AT&T’s 5G 北京")
    ['AT', '&', 'T', "'", 's', '5', 'G', '北', '京']
    """
    text = normalize(text, ignore_case)
    if text.isascii() and text.isalpha():
        return [text]
    return _piece(text.isascii() or max(text) < "\u0300").findall(text)


@cache
def _piece(is_latin: bool) -> re.Pattern[str]:
    letter = r"[^\W\d_]"
    if not is_latin:  # `\w` leaves out accents and vowel signs
        marks = (c for c in map(chr, range(0x300, 0x1F000)) if unicodedata.category(c)[0] == "M")
        letter = rf"(?![{UNSPACED}{_HANGUL}])(?:{letter}|[{''.join(marks)}])"
    return re.compile(rf"(?:{letter})(?:(?![nN]'[tT]\b){letter})*+|\d++|\S")
