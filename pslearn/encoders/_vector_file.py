"""Read a text file of word vectors, as word2vec, GloVe and fastText write them."""

import codecs
import gzip
import reprlib
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_LINES_AT_ONCE = 4096
_FORMAT = (
    "Each line must be a word and then its numbers, with spaces or tabs between them, in UTF-8. "
    "A binary .bin file has a text version, usually named .vec or .txt."
)
Line = tuple[int, bytes]  # its number, and its text


def read_vectors(path: Path) -> tuple[dict[str, int], NDArray[np.float32]]:
    """Each word's row, and the table. Of a word that occurs twice, the first vector counts."""
    try:
        return _read(_lines(path))
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"Cannot read the word vectors in {str(path)!r}: {error}") from None


def _lines(path: Path) -> Iterator[Line]:
    """Lines stay bytes, so that a no-break space or the like is part of a word."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="latin-1") as stream:  # for its line ends: one byte, one sign
        for number, text in enumerate(stream, 1):
            if line := text.encode("latin-1").removeprefix(codecs.BOM_UTF8).strip():
                yield number, line


def _read(lines: Iterator[Line]) -> tuple[dict[str, int], NDArray[np.float32]]:
    first = next(lines, None)
    if first is None:
        raise ValueError("the file is empty.")
    fields = first[1].split()
    if len(fields) == 2 and all(field.isdigit() for field in fields):
        promised, width = map(int, fields)
    else:
        promised, width = None, len(fields) - 1
        lines = chain([first], lines)
    if width < 1:
        raise ValueError(f"line {first[0]} gives no numbers. {_FORMAT}")
    rows: dict[str, int] = {}
    blocks, count = [], 0
    while block := list(islice(lines, _LINES_AT_ONCE)):
        words, vectors = zip(*(_parse(line, width) for line in block), strict=True)
        for row, word in enumerate(words, count):
            rows.setdefault(word, row)
        blocks.append(np.array(vectors))
        count += len(block)
    if not count or promised not in (None, count):
        raise ValueError(f"its first line promises {promised} words, but {count} follow.")
    return rows, np.concatenate(blocks)


def _parse(line: Line, width: int) -> tuple[str, NDArray[np.float32]]:
    number, text = line
    word, *fields = text.rsplit(None, width)
    # Some of GloVe's words hold spaces, but a number after one is a number too many.
    last = word.split()[1:][-1:]
    if len(fields) != width or (last and _is_number(last[0])):
        found = len(text.split()) - 1
        raise ValueError(f"line {number} has {found} values after its word, not {width}. {_FORMAT}")
    try:
        with np.errstate(over="ignore"):
            vector = np.array(fields, np.float32)
    except ValueError:
        wrong = next(field for field in fields if not _is_number(field))
        shown = reprlib.repr(wrong.decode(errors="replace"))
        raise ValueError(f"in line {number}, {shown} is not a number. {_FORMAT}") from None
    if not np.isfinite(vector).all():
        raise ValueError(f"line {number} has a value that is NaN, infinite or too large.")
    try:
        return word.decode(), vector
    except UnicodeDecodeError:
        raise ValueError(f"line {number} is not UTF-8. Save the file in that encoding.") from None


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
