"""The built-in way of cutting text into tokens."""

import functools
import re
import unicodedata
from itertools import chain
from numbers import Integral

Offsets = list[tuple[int, int]]

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U0003ffff"
)


@functools.cache
def _pattern(without_marks: bool) -> re.Pattern[str]:
    # `\w` leaves out combining marks, which would cut Hindi words and decomposed accents apart.
    codes = () if without_marks else chain(range(0x300, 0x1F000), range(0xE0100, 0xE01F0))
    marks = "".join(chr(code) for code in codes if unicodedata.category(chr(code))[0] == "M")
    attached = rf"[{marks}\u200c\u200d\u00ad\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"
    letter = rf"[^\W{UNSPACED}]"
    return re.compile(
        rf"""
          (?:https?://|www\.)[!#-;=?-~]{{0,2000}}[A-Za-z0-9/]    # web address
        | [A-Za-z0-9][A-Za-z0-9._+-]{{0,63}}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++
        | (?:[A-Za-z]\.){{2,8}}(?!\w)                            # U.S.
        | \d++(?:[.,:]\d++)++                                    # 3.5, 1,000, 10:30
        | (?<=\w)['’](?i:s|re|ve|ll|d|m|t)(?!\w)                 # the 's of Ada's
        | {letter}++(?:{attached}++{letter}*+)*+
        | \.{{2,}}+ | -{{2,}}+
        | [\U0001f1e6-\U0001f1ff]{{2}}                           # a flag
        | [^\s\u200b\ufeff](?:\u200d[^\w\s]|{attached})*+
        """,
        re.VERBOSE,
    )


def tokenize(text: str) -> Offsets:
    """Cut text into tokens, as the readers do for plain text and span exports.

    Words are split from punctuation, at hyphens and before ``'s``. Numbers, web and e-mail
    addresses and emoji stay whole. In scripts without spaces, each character is a token.

    Parameters
    ----------
    text : str

    Returns
    -------
    list of (start, end)
        Character offsets of each token. The end is exclusive.

    Examples
    --------
    >>> text = "Ada's flat cost 3.5m."
    >>> [text[start:end] for start, end in tokenize(text)]
    ['Ada', "'s", 'flat', 'cost', '3.5', 'm', '.']
    """
    without_marks = text.isascii() or max(text) < "\u0300"
    return [match.span() for match in _pattern(without_marks).finditer(text)]


def are_offsets(offsets: list, length: int) -> bool:
    if not all(issubclass(kind, tuple | list) for kind in set(map(type, offsets))):
        return False
    edges = [0, *chain.from_iterable(offsets), length]
    integers = all(issubclass(kind, Integral) for kind in set(map(type, edges)))
    return integers and set(map(len, offsets)) <= {2} and edges == sorted(edges)


def locate(words: list[str], text: str) -> Offsets | None:
    """Find each word in the text, in order, with only white space between them."""
    offsets, end = [], 0
    for word in words:
        start = text.find(word, end)
        if start < 0 or text[end:start].strip():
            return None
        end = start + len(word)
        offsets.append((start, end))
    return offsets
