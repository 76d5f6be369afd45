"""A file or stream as decoded text: decompression, encodings, line ends, limits and messages."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import reprlib
import select
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import IO, Any

from pslearn._caller import warn

MAX_LINE = 1 << 24
SAMPLE = 1 << 18
_CHUNK = 1 << 16
# Seconds of silence on a live pipe that end the sample, and that count as a pause later on.
_SAMPLE_PATIENCE, _PATIENCE = 0.25, 0.005

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\x89PSL": "a pslearn model, not a file of text",
    b"\x89PNG": "a picture, not a file of text",
}
# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}

File = str | os.PathLike[str] | IO[Any]

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80
_short.maxlevel = 2
show = _short.repr


class FormatError(ValueError):
    """A file cannot be read as it is. The message names the file, the line and the remedy."""


class FormatWarning(UserWarning):
    """A file was read, but something in it is doubtful or could not be kept as it was."""


class Source:
    """The text of a file, read once from start to end, with a sample to look at first.

    If `when_idle` is given, it is called before each wait on a silent pipe, and the sample is
    whatever has arrived by then.
    """

    def __init__(
        self, file: File, encoding: str | None = None, when_idle: Callable[[], None] | None = None
    ) -> None:
        self._stack = contextlib.ExitStack()
        self._encoding, self._when_idle = encoding, when_idle
        self._notes: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._line = 1
        self.path = os.fspath(file) if isinstance(file, str | os.PathLike) else None
        if self.path is not None:
            self._file: Any = self._stack.enter_context(open(self.path, "rb"))  # noqa: SIM115
        elif hasattr(file, "read"):
            self._file = file
        else:
            raise ValueError(f"expected a path or an open file, not {show(file)}")
        name = self.path or str(getattr(file, "name", "<stream>"))
        self.name = name if name.isprintable() else repr(name)
        self._rest = self._decoded()
        self._ahead: deque[str] = deque()
        try:
            self.sample = self._take_sample()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._stack.close()

    def again(self) -> "Source | None":
        """Open the same text from its start, if it is in an ordinary file."""
        if self.path is None or not os.path.isfile(self.path):
            return None
        return Source(self.path, self._encoding)

    def chunks(self) -> Iterator[str]:
        """Yield the text in pieces, with every line end as LF."""
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._rest

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line, without its end, and its number."""
        number, size = 1, 0
        pending: list[str] = []
        for chunk in self.chunks():
            *whole, last = chunk.split("\n")
            size += len(whole[0] if whole else last)
            if size > MAX_LINE:
                raise self.error(
                    number, f"the line is over the limit of {MAX_LINE:,} characters; split it"
                )
            if whole:
                whole[0] = "".join(pending) + whole[0]
                if "\ufeff" in chunk or whole[0].startswith("\ufeff"):  # Files joined by cat.
                    whole = [line.removeprefix("\ufeff") for line in whole]
                yield from enumerate(whole, number)
                number, pending, size = number + len(whole), [], len(last)
            pending.append(last)
        if size:
            yield number, "".join(pending).removeprefix("\ufeff")

    def error(self, line: int | None, message: str) -> FormatError:
        return FormatError(f"{self.name}{f', line {line}' if line else ''}: {message}")

    def note(self, line: int | None, kind: str, example: Any = None) -> None:
        """Count one doubtful thing. Each kind becomes one warning, which shows its first case."""
        self._counts[kind] += 1
        if kind not in self._notes:
            place = [f"line {line}"] * bool(line) + [show(example)] * (example is not None)
            self._notes[kind] = ": ".join(place)

    def warn(self) -> None:
        for kind, first in self._notes.items():
            count = self._counts[kind]
            cases = first if count == 1 else f"{count:,} times, first at {first}"
            message = f"{self.name}: {kind}" + (f" ({cases})" if first else "")
            warn(message, FormatWarning)
        self._notes.clear()
        self._counts.clear()

    def _take_sample(self) -> list[str]:
        size, ended, has_line = 0, True, False
        for chunk in self._rest:
            self._ahead.append(chunk)
            size += len(chunk)
            has_line = has_line or "\n" in chunk.lstrip()
            if size >= SAMPLE or (has_line and self._is_idle(_SAMPLE_PATIENCE)):
                ended = False
                break
        lines = [line.removeprefix("\ufeff") for line in "".join(self._ahead).split("\n")]
        return lines if ended or len(lines) == 1 or lines[-1][:1] in ("[", "{") else lines[:-1]

    def _is_idle(self, seconds: float) -> bool:
        if self._when_idle is None:
            return False
        try:
            return not select.select([self._file], [], [], seconds)[0]
        except (OSError, ValueError, TypeError):  # No descriptor, or a pipe on Windows.
            return False

    def _pieces(self) -> Iterator[Any]:
        read = getattr(self._file, "read1", self._file.read)
        while piece := read(_CHUNK):
            yield piece
            if self._when_idle is not None and self._is_idle(_PATIENCE):
                self._when_idle()

    def _decoded(self) -> Iterator[str]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        pieces = self._pieces()
        try:
            head = next(pieces, b"")
            if isinstance(head, str):
                texts: Iterator[str] = _after(head.removeprefix("\ufeff"), pieces)
            else:
                texts = self._decode(head, pieces)
            for text in texts:
                text = newlines.decode(text)
                if "\0" in text:
                    raise self.error(
                        self._line + text.count("\n", 0, text.index("\0")),
                        "there is a NUL character. If the file is UTF-16 without a byte-order "
                        "mark, set encoding=utf-16-le or utf-16-be; otherwise remove the NUL",
                    )
                self._line += text.count("\n")
                yield text
        except UnicodeError as error:  # Raised by a stream that was opened as text.
            raise self.error(None, f"{error}; open it with its own encoding") from None
        yield newlines.decode("", True)

    def _decode(self, head: bytes, pieces: Iterator[bytes]) -> Iterator[str]:
        while len(head) < 8 and b"\n" not in head and (more := next(pieces, b"")):
            head += more
        for magic, module in _COMPRESSED.items():
            if head.startswith(magic):
                pieces = self._inflate(module, _after(head, pieces))
                head = next(pieces, b"")
                break
        for magic, what in _NOT_TEXT.items():
            if head.startswith(magic):
                raise self.error(None, f"this is {what}")
        marked = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
        encoding = marked or self._encoding or "utf-8"
        try:
            "".encode(encoding)  # Refuses codecs that are not for text, such as "zip".
            decoder = codecs.getincrementaldecoder(encoding)()
        except (LookupError, TypeError, UnicodeError):
            raise ValueError(f"unknown encoding {encoding!r}; try encoding=cp1252") from None
        try:
            for piece in _after(head, pieces):
                yield decoder.decode(piece)
            yield decoder.decode(b"", True)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(error.encoding, "ignore")
            ends = before.count("\n") + before.count("\r") - before.count("\r\n")
            raise self.error(
                self._line + ends,
                f"the bytes {error.object[error.start : error.end]!r} are not {encoding}. Name "
                "the file's encoding, for example encoding=cp1252 (Windows, Latin-1)",
            ) from None

    def _inflate(self, module: Any, pieces: Iterator[bytes]) -> Iterator[bytes]:
        try:
            with module.open(io.BufferedReader(_Stream(pieces))) as file:
                while piece := file.read(_CHUNK):
                    yield piece
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if getattr(error, "errno", None):
                raise
            raise self.error(
                None, f"the compressed data is damaged or cut short ({error}); copy it again"
            ) from None


class _Stream(io.RawIOBase):
    """A readable file over an iterator of bytes."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._left = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._left or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(left))
        buffer[:count], self._left = left[:count], left[count:]
        return count


def _after(first: Any, rest: Iterator[Any]) -> Iterator[Any]:
    yield first
    yield from rest
