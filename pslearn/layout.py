"""Pages: words with boxes, as an OCR engine or a PDF reader gives them. It needs NumPy alone."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pslearn._text import cut_for_values

__all__ = ["Page"]

# Stored models name these columns, so each keeps its meaning. New ones go at the end.
TEMPLATES = (
    "columns: word gap left right top height row from_last opener closer key second_key above "
    "under row_first row_last last_row next_row kind repeats rank ...",
    "word.builtin",
    "gap[0..1]",
    "gap[0]|word[0].shape",
    "gap[0]|gap[1]|kind[0]",
    *(f"{name}[0]" for name in ("left", "right", "top", "height", "row", "opener", "closer")),
    *(f"{name}[0]" for name in ("row_first", "row_last", "last_row", "next_row")),
    *(
        f"{name}[0]|kind[0]"
        for name in (
            *("right", "top", "height", "from_last", "key", "second_key", "above", "under"),
            *("row_first", "last_row", "next_row", "repeats", "rank"),
        )
    ),
    "key[0]|second_key[0]|kind[0]",
    "row[0]|gap[0]",
    *(f"{name}[0]|gap[0]" for name in ("row_first", "row_last", "last_row", "next_row")),
    "row_last[-1]|gap[0]",
    "word[-1..0].lower|gap[0]",
    "word[0].lower|gap[1]",
    "row_first[0].shape|row_last[0].shape",
)
_WIDE_GAP = 1.5  # heights of a word; such a gap parts the phrases of a row
_GRID = 10  # bins across and down the page


class Page(Sequence[str]):
    """The words of a page, with their boxes. As one sequence of X it is read row by row.

    Its words get the built-in word features and those of the layout: the place and size, and the
    words before, above and below. Labels and predictions keep the order in which the words were
    given, and a page is also a sequence of its words in that order.

    Parameters
    ----------
    words : list of str
        In any order.
    boxes : array of shape (n_words, 4)
        Each word's (x0, y0, x1, y1), in any unit, with y growing down the page.

    Attributes
    ----------
    words : list of str
    boxes : ndarray of shape (n_words, 4)
    order : ndarray of shape (n_words,)
        The words' indices in reading order.

    Examples
    --------
    >>> page = Page(["9.00", "SHOP", "Total"], [(80, 21, 99, 30), (0, 0, 40, 9), (0, 20, 40, 29)])
    >>> [page[i] for i in page.order]
    ['SHOP', 'Total', '9.00']
    >>> list(Page.from_lines(["DATE:1/2/18 RM9.00"], [(0, 0, 180, 10)]))
    ['DATE', ':', '1/2/18', 'RM', '9.00']
    """

    def __init__(self, words: Iterable[str], boxes: ArrayLike) -> None:
        self.words, self.boxes = _checked("word", words, boxes)
        self._lines = np.arange(len(self.words))  # the words of one line stay together
        self._spaced = [True] * len(self.words)  # whether a space comes before each

    @classmethod
    def from_lines(cls, lines: Iterable[str], boxes: ArrayLike) -> "Page":
        """Cut lines, or any other pieces of text, into words that share out their boxes.

        Numbers, dates and times stay whole, and are cut from the letters that touch them.
        """
        texts, frames = _checked("line", lines, boxes)
        cuts = [cut_for_values(text) for text in texts]
        owners = np.repeat(np.arange(len(texts)), [len(offsets) for offsets in cuts])
        offsets = np.array([pair for pairs in cuts for pair in pairs], np.int64).reshape(-1, 2)
        shares = offsets / np.array([len(text) for text in texts], float)[owners, None]
        own = frames[owners]
        own[:, ::2] = own[:, :1] + shares * (own[:, 2:3] - own[:, :1])
        places = list(zip(owners.tolist(), offsets.tolist(), strict=True))
        page = cls([texts[line][start:end] for line, (start, end) in places], own)
        page._lines = owners
        page._spaced = [
            not start or texts[line][start - 1].isspace() for line, (start, _) in places
        ]
        return page

    def __len__(self) -> int:
        return len(self.words)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        return self.words[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __repr__(self) -> str:
        return f"<Page of {len(self)} words: {self.text(self.order[:8])!r}>"

    def text(self, indices: Iterable[int] | None = None) -> str:
        """These words, by default all in reading order, with the spaces that the page has."""
        chosen = self.order if indices is None else indices
        return "".join(" " * self._spaced[i] + self.words[i] for i in chosen).lstrip(" ")

    @cached_property
    def order(self) -> NDArray[np.intp]:
        return np.array([i for row in self._rows for i in row], np.intp)

    @cached_property
    def _rows(self) -> list[list[int]]:
        """The indices of each row's words. The order in which they were given plays no part."""
        borders = np.flatnonzero(np.diff(self._lines, prepend=-1, append=-1)).tolist()
        boxes = self.boxes.tolist()
        lines = sorted(
            (boxes[a][1] + boxes[a][3], boxes[a][0], boxes[a][3], self.words[a:b], a, b)
            for a, b in pairwise(borders)
        )
        rows: list[list[tuple[float, int, int]]] = []
        middles = heights = 0.0  # sums over the last row
        for twice_middle, left, bottom, _, start, stop in lines:
            middle, height = twice_middle / 2, 2 * bottom - twice_middle
            n = len(rows[-1]) if rows else 0
            if not n or middle - middles / n > (height + heights / n) / 4:
                rows.append([])
                middles = heights = 0.0
            rows[-1].append((left, start, stop))
            middles, heights = middles + middle, heights + height
        return [
            [i for _, start, stop in sorted(row, key=lambda x: x[0]) for i in range(start, stop)]
            for row in rows
        ]

    @cached_property
    def _items(self) -> list[tuple[str, ...]]:
        """The columns of `TEMPLATES` for each word, in reading order."""
        if not self.words:
            return []
        words, rows, boxes = [word.lower() for word in self.words], self._rows, self.boxes
        corner = np.tile(boxes[:, :2].min(axis=0), 2)
        size = np.tile(np.maximum(boxes[:, 2:].max(axis=0) - corner[:2], 1e-9), 2)
        bins = (
            np.minimum((boxes - corner) / size * _GRID, _GRID - 1).astype(int).astype(str).tolist()
        )
        heights = np.maximum(boxes[:, 3] - boxes[:, 1], 1e-9)
        sizes = np.rint(4 * np.log2(heights / np.median(heights))).astype(int).astype(str).tolist()
        lefts, rights, heights = boxes[:, 0].tolist(), boxes[:, 2].tolist(), heights.tolist()
        is_text = [len(word) > 1 and word.isalpha() for word in words]
        firsts = [next((words[i] for i in row if is_text[i]), "") for row in rows]
        ends = [[rights[i] for i in row] for row in rows]
        counts, ranks, seen = Counter(words), _amount_ranks(words), Counter[str]()

        def in_row(r: int, x: float) -> str:
            if not 0 <= r < len(rows):
                return ""
            i = rows[r][min(bisect_left(ends[r], x), len(rows[r]) - 1)]
            return words[i] if is_text[i] else _kind(words[i])

        items: list[tuple[str, ...]] = []
        for r, row in enumerate(rows):
            gaps = [(lefts[b] - rights[a]) / heights[b] for a, b in pairwise(row)]
            starts = [0, *(k + 1 for k, gap in enumerate(gaps) if gap > _WIDE_GAP), len(row)]
            around = firsts[r - 1] if r else "^", firsts[r + 1] if r + 1 < len(rows) else "$"
            keys = ["", ""]
            for start, stop in pairwise(starts):
                for k in range(start, stop):
                    i, word = row[k], words[row[k]]
                    gap = "row" if not k else "wide" if k == start else "space" * self._spaced[i]
                    x = (lefts[i] + rights[i]) / 2
                    seen[word] += 1
                    items.append(
                        (
                            *(self.words[i], gap, bins[i][0], bins[i][2], bins[i][1], sizes[i]),
                            *(_count(r), _count(len(rows) - 1 - r)),
                            *(words[row[start]], words[row[stop - 1]], keys[-1], keys[-2]),
                            *(in_row(r - 1, x), in_row(r + 1, x), firsts[r], words[row[-1]]),
                            *(*around, _kind(word)),
                            f"{min(seen[word], 3)}/{min(counts[word], 4)}",
                            ranks.get(word, ""),
                        )
                    )
                    if is_text[i]:
                        keys.append(word)
        return items


def _checked(unit: str, texts: Any, boxes: ArrayLike) -> tuple[list[str], NDArray[np.float64]]:
    if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
        raise ValueError(f"A Page takes a list of {unit}s, got {texts!r:.60}.")
    texts = list(texts)
    for i, text in enumerate(texts):
        if not isinstance(text, str):
            raise ValueError(f"In a Page, {unit} {i} is {text!r:.60}, not a string.")
    advice = f"Give (x0, y0, x1, y1) for each of the {len(texts)} {unit}s."
    try:
        corners = np.array(boxes, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"In a Page, boxes is not a table of numbers. {advice}") from None
    if corners.shape != (len(texts), 4) and (texts or corners.size):
        raise ValueError(f"In a Page, boxes has shape {corners.shape}. {advice}")
    corners = corners.reshape(-1, 4)
    # Most likely (x, y, width, height), which would else give nonsense in silence.
    bad = ~np.isfinite(corners).all(axis=1) | (corners[:, 2:] < corners[:, :2]).any(axis=1)
    if bad.any():
        raise ValueError(
            f"In a Page, the box of {unit} {bad.argmax()} is {corners[bad.argmax()].tolist()}. "
            f"{advice} x1 and y1 are the right and bottom edges, not the width and height."
        )
    return [str(text) for text in texts], corners


def _count(n: int) -> str:
    """Exact while it is small, and then by its order of magnitude."""
    return str(n if n < 8 else 1 << (n.bit_length() - 1))


def _kind(word: str) -> str:
    """Letters, a sign, a whole number, or a number with the first sign that it holds."""
    if not word[:1].isdecimal():
        return "a" if word[:1].isalpha() else "."
    return "0" + word.lstrip("0123456789")[:1]


def _amount_ranks(words: list[str]) -> dict[str, str]:
    """Of each amount, such as 1,234.50: its rank by size on the page, as far as the fourth."""
    amounts = {}
    for word in set(words):
        digits = word.replace(",", "").replace(".", "")
        if word[-3:-2] in (".", ",") and digits.isdecimal():
            amounts[word] = float(digits)
    largest = sorted(set(amounts.values()), reverse=True)[:4]
    return {w: str(largest.index(a)) if a in largest else "low" for w, a in amounts.items()}
