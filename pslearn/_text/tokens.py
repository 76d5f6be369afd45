"""The built-in way of cutting text into tokens."""

from itertools import chain
from numbers import Integral

from pslearn._core import tokens
from pslearn._core.features import Dictionary

Offsets = list[tuple[int, int]]

# The scripts that are written without spaces, for a set in a regular expression.
UNSPACED = "".join(f"{first:c}-{last:c}" for first, last in tokens.UNSPACED)

_INTO_PIECES = tokens.Cutter("pieces", Dictionary(), False)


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
    return _INTO_PIECES.offsets(text)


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
