"""A tokenizer that cuts raw text as a corpus was cut, judged from the corpus's tokens alone.

The built-in tokenizer cuts finely, into *pieces*: words, and the *marks* between them. A corpus
token of several pieces, such as ``well-known``, shows a mark that this corpus does not cut at.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import filterfalse, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._core.features import Dictionary
from pslearn._core.tokens import MOST_PIECES, PLACES, UNITS, Cutter
from pslearn._text.tokens import UNSPACED, Offsets, tokenize

# A corpus shows how it was cut within this many tokens, and counting them takes a few milliseconds.
_SAMPLE_TOKENS = 50_000
_MOST_WORDS = 20_000  # that a model remembers whole
# A lone "-" may have been a dash between spaces, so it says less than a "-" inside a token.
_LONE_MARK_WEIGHT = 1 / 3
# A mark at the edge of fewer different tokens may only belong to abbreviations, such as "Mr.".
_FEWEST_EDGE_WORDS = 5

_CLITIC = re.compile(r"(?i)n't|'(?:s|re|ve|ll|d|m|t)")
# These two take milliseconds to compile, so that waits until they are used.
_PLAIN = rf"(?s)[^\W{UNSPACED}]+|\d+(?:[.,:]\d+)+|.?"
_UNSPACED = f"[{UNSPACED}]"


@dataclass(frozen=True)
class Tokenizer:
    """Called with a text, it gives the (start, end) of each token. The default is `tokenize`."""

    unit: str = "pieces"  # or "characters", or "spaces" if nothing else separates tokens
    inner: frozenset[str] = frozenset()  # marks that join two words; "" joins 3.5 and m
    leading: frozenset[str] = frozenset()  # marks that stay on the word after them
    trailing: frozenset[str] = frozenset()  # marks that stay on the word before them
    words: frozenset[str] = frozenset()  # tokens that stay whole although no mark says so
    negation: bool = False  # "don't" is "do" and "n't"
    n_tokens: int = field(default=0, compare=False)  # how many it was learned from

    def updated(self, tokens: list[Any], offsets: NDArray[np.int64]) -> "Tokenizer":
        """What these sequences of tokens suggest, if they are much more than was seen before."""
        if len(tokens) <= 2 * self.n_tokens or not isinstance(tokens[0], str):
            return self
        step = 1 + len(tokens) // _SAMPLE_TOKENS
        counts = Counter(map(str, tokens[::step]))
        ends = offsets[1:][np.diff(offsets) > 1][::step].tolist()
        before_stop = Counter(str(tokens[end - 2]) for end in ends if tokens[end - 1] == ".")
        return replace(self._of(counts, before_stop), n_tokens=len(tokens))

    @classmethod
    def _of(cls, counts: Counter[str], before_stop: Counter[str]) -> "Tokenizer":
        """``before_stop`` counts the tokens before the full stop that ends a sequence."""
        if _are_letters(counts):
            return cls("characters")
        for token in [token for token in counts if "’" in token]:
            counts[_straight(token)] += counts.pop(token)
        compounds = _compounds(counts)
        inner, leading, trailing = _attached_marks(compounds, counts)
        if "," in trailing:
            return cls("spaces")
        negation = counts["n't"] > counts["'t"]
        by_marks = cls("pieces", inner, leading, trailing, frozenset(), negation)
        words = [
            token
            for token, pieces in compounds.items()
            if not all(by_marks._joins_by_marks(pieces))
            and counts[token] > _times_apart(pieces, counts, before_stop)
        ]
        words.sort(key=lambda token: -counts[token])
        return cls("pieces", inner, leading, trailing, frozenset(words[:_MOST_WORDS]), negation)

    def __call__(self, text: str) -> Offsets:
        return self.cutter.offsets(text)

    @cached_property
    def cutter(self) -> Cutter:
        joined = Dictionary()
        for place in PLACES:
            marks = (mark.encode(errors="surrogatepass") for mark in getattr(self, place))
            joined.load(b"".join(b"%s\xff%s\xfe" % (place.encode(), mark) for mark in marks))
        return Cutter(self.unit, joined, self.negation)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "cutter"}

    def _joins_by_marks(self, pieces: list[str]) -> list[bool]:
        """Whether each piece belongs to the same token as the next."""
        joins = [False] * (len(pieces) - 1)
        for place, mark, first, stop in _marks(pieces):
            if mark in getattr(self, place):
                joins[first:stop] = [True] * (stop - first)
        return joins

    def state(self) -> dict[str, Any]:
        """Plain data for a model file."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {k: sorted(v) if isinstance(v, frozenset) else v for k, v in values.items()}

    @classmethod
    def from_state(cls, state: Any) -> "Tokenizer":
        match state:
            case {
                "unit": str(unit),
                "inner": list(inner),
                "leading": list(leading),
                "trailing": list(trailing),
                "words": list(words),
                "negation": bool(negation),
                "n_tokens": int(n_tokens),
            } if unit in UNITS and set(map(type, inner + leading + trailing + words)) <= {str}:
                return cls(
                    unit,
                    frozenset(inner),
                    frozenset(leading),
                    frozenset(trailing),
                    frozenset(words),
                    negation,
                    n_tokens,
                )
        raise ValueError("the stored tokenisation is malformed")


def _straight(text: str) -> str:
    return text.replace("’", "'")


def _are_letters(counts: Counter[str]) -> bool:
    """Whether text was cut into characters, even where the built-in tokenizer would not."""
    return all(len(token) <= 1 for token in counts) and any(
        token.isascii() and token.isalnum() for token in counts
    )


def _compounds(counts: Counter[str]) -> dict[str, list[str]]:
    """The pieces of each token that has several, and no space."""
    found = {}
    for token in filterfalse(re.compile(_PLAIN).fullmatch, counts):
        if _CLITIC.fullmatch(token):
            continue
        pieces = [token[start:end] for start, end in tokenize(token)]
        if 1 < len(pieces) <= MOST_PIECES and "".join(pieces) == token:
            found[token] = pieces
    return found


def _is_word(piece: str) -> bool:
    return piece[0].isalnum() and (piece[0].isascii() or not re.match(_UNSPACED, piece))


def _marks(pieces: list[str]) -> Iterator[tuple[str, str, int, int]]:
    """Each mark that touches a word, as (place, mark, first gap, gap after the last).

    Gap ``i`` lies between the pieces ``i`` and ``i + 1``.
    """
    words = [place for place, piece in enumerate(pieces) if _is_word(piece)]
    if words and words[0] > 0:
        yield "leading", pieces[words[0] - 1], words[0] - 1, words[0]
    for left, right in pairwise(words):
        yield "inner", "".join(pieces[left + 1 : right]), left, right
    if words and words[-1] < len(pieces) - 1:
        yield "trailing", pieces[words[-1] + 1], words[-1], words[-1] + 1


def _attached_marks(compounds: dict[str, list[str]], counts: Counter[str]) -> list[frozenset[str]]:
    """The inner, leading and trailing marks that are more often attached than alone."""
    times: Counter[tuple[str, str]] = Counter()
    tokens: Counter[tuple[str, str]] = Counter()
    for token, pieces in compounds.items():
        for place, mark, _, _ in _marks(pieces):
            times[place, mark] += counts[token]
            tokens[place, mark] += 1

    def is_attached(place: str, mark: str) -> bool:
        if place == "inner":
            return times[place, mark] > _LONE_MARK_WEIGHT * counts[mark]
        return times[place, mark] > counts[mark] and tokens[place, mark] >= _FEWEST_EDGE_WORDS

    return [
        frozenset(mark for at, mark in times if at == place and is_attached(place, mark))
        for place in ("inner", "leading", "trailing")
    ]


def _times_apart(pieces: list[str], counts: Counter[str], before_stop: Counter[str]) -> int:
    """How often the corpus has this token without the mark at its edge."""
    if pieces[-1] == ".":
        return before_stop["".join(pieces[:-1])]
    if not pieces[-1][0].isalnum():
        return counts["".join(pieces[:-1])]
    return 0 if pieces[0][0].isalnum() else counts["".join(pieces[1:])]
