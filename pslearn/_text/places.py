"""Cut a text so that it gives up its values, and find where a value stands among words."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from pslearn._core.near_matches import near_matches
from pslearn._text.normalization import normalize
from pslearn._text.tokens import Offsets, tokenize

# An amount, a date, a time or a fraction, whatever it touches. Web and e-mail addresses come
# first, so that their digits are passed over.
_NUMBER = r"""(?x) (?:https?://|www\.)\S++ | (?<![\w.+-])[\w.+-]++@[\w.-]++
    | (?P<number> \d++(?:[.,]\d++)++ | [¼-¾⅐-⅞]
        | \d++(?:(?P<sign>[:/-])\d++(?:(?P=sign)\d++)*+)? )"""
_SHAPES = str.maketrans("oli|sbz,", "0111582.")  # what OCR mistakes for one another
_EDITS_PER_CHARACTER = 0.2
_MAX_COMPARISONS = 10**8  # of characters, for one value: about a second
_MAX_PIECE_WORDS = 100  # of a value that is looked for in pieces
_LEAST_SHARE = 2 / 3  # of such a value's characters that must be found


class Field(NamedTuple):
    """One value that :meth:`SequenceTagger.predict_fields` found.

    Attributes
    ----------
    text : str
    spans : list of (start, end)
        Where it is: in characters for a text, and else in the words as they were given. There are
        several only if its words lie apart.
    confidence : float
        An estimate of the chance that it is right.
    """

    text: str
    spans: list[tuple[int, int]]
    confidence: float


Field.__module__ = "pslearn.runtime"  # its public home, by which a pickle names it


def cut_for_values(text: str) -> Offsets:
    """`tokenize`, but with each number a token, so that ``RM9.00`` and ``DATE:1/2/18`` part."""
    offsets, done = [], 0
    for match in re.finditer(_NUMBER, text):
        if match["number"]:
            offsets += [(done + a, done + b) for a, b in tokenize(text[done : match.start()])]
            offsets.append(match.span())
            done = match.end()
    return offsets + [(done + a, done + b) for a, b in tokenize(text[done:])]


def comparable(text: str) -> str:
    """The text as values are compared: normalised, and without spaces or case."""
    return "".join(normalize(text, ignore_case=True).split())


class Finder:
    """Finds values in one sequence of words. A place is a (start, end) range of whole words."""

    def __init__(self, words: Sequence[str]) -> None:
        keys = [comparable(word) for word in words]
        self._text, self._borders = "".join(keys), [0, *accumulate(map(len, keys))]
        self._is_border = set(self._borders)

    def find(self, spellings: Sequence[str]) -> tuple[list[Offsets], bool]:
        """The places of each piece of a value, and whether those pieces are all of it.

        A value is one piece, unless its words lie apart. The closest kind of match that exists
        is taken: exact, near, inside a word, or in pieces.
        """
        if places := sorted({place for text in spellings for place in self.exact(text)}):
            return [places], True
        value = spellings[0]
        places = self._near(value) or self._inside(spellings)
        # "mixed game" is not "diced game", if the text has "mixed, diced game". Nor does a value
        # take in the commas that it leaves out.
        if places:
            pieces, whole = self._in_pieces(value, self.exact)
            if whole and all(a[0] < b[-1] for a, b in pairwise(pieces)):
                return pieces, True
        if places:
            return [places], True
        return self._in_pieces(value, lambda word: self.exact(word) or self._near(word))

    def _occurrences(self, key: str) -> Iterator[tuple[int, int]]:
        start = self._text.find(key) if key else -1
        while start >= 0:
            yield start, start + len(key)
            start = self._text.find(key, start + 1)

    def _words_over(self, start: int, end: int) -> tuple[int, int]:
        return bisect_right(self._borders, start) - 1, bisect_left(self._borders, end)

    def exact(self, value: str) -> Offsets:
        found = self._occurrences(comparable(value))
        places = [self._words_over(*at) for at in found if self._is_border.issuperset(at)]
        # A quantity of 1 beside a price of 0.50 is no 10.50, if there is a true one.
        most = max(min((end - start for start, end in places), default=0), len(value.split()))
        return [(start, end) for start, end in places if end - start <= most]

    @cached_property
    def _opens(self) -> np.ndarray:
        opens = np.zeros(len(self._text) + 1, np.uint8)
        opens[self._borders] = 1
        return opens

    def _near(self, value: str) -> Offsets:
        key = comparable(value)
        if not 0 < len(key) * len(self._text) <= _MAX_COMPARISONS:
            return []
        costs, starts = near_matches(key, self._text, _SHAPES, self._opens)
        costs[self._opens == 0] = np.inf
        if costs.min() > _EDITS_PER_CHARACTER * len(key):
            return []
        ends = np.flatnonzero(costs == costs.min()).tolist()
        return [self._words_over(int(starts[end]), end) for end in ends]

    def _inside(self, spellings: Sequence[str]) -> Offsets:
        """Words such as ``RM9.00``, which hold the value but do not run on from it."""
        text, places = self._text, set()

        def runs_on(at: int) -> bool:
            if at in self._is_border:
                return False
            in_number = re.compile(r"(?<=\d)[.,]?\d|(?<=\d[.,])\d").match(text, at)
            return bool(in_number) or text[at - 1 : at + 1].isalpha()

        for value in spellings:
            for start, end in self._occurrences(comparable(value)):
                if not (runs_on(start) or runs_on(end)):
                    places.add(self._words_over(start, end))
        return sorted(places)

    def _in_pieces(self, value: str, find: Callable[[str], Offsets]) -> tuple[list[Offsets], bool]:
        words = value.split()
        if not 1 < len(words) <= _MAX_PIECE_WORDS:
            return [], False
        pieces, n_found, start = [], 0, 0
        while start < len(words):
            end = start + 1
            places = find(words[start])
            while places and end < len(words):
                if not (longer := self.exact(" ".join(words[start : end + 1]))):
                    break
                places, end = longer, end + 1
            if places:
                pieces.append(places)
                n_found += sum(map(len, words[start:end]))
            start = end
        share = n_found / sum(map(len, words))
        return (pieces, share == 1) if share >= _LEAST_SHARE else ([], False)
