"""An open file as the formats see it: a sample to recognise it by, then its lines or its bytes."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING, Any

from pslearn._common import param
from pslearn.io._diagnostics import Diagnostics, show
from pslearn.io._stream import ByteStream

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MAX_LINE = 1 << 24
MAX_UNPACKED = 1 << 30
SAMPLE = 1 << 18
_CHUNK = 1 << 16
_PATIENCE = 0.25  # Seconds of silence on a live pipe that end the sample.

_COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"\xfd7zXZ": lzma}
_COMPRESSED |= {b"BZh%d1AY" % level: bz2 for level in range(1, 10)}
_BINARY = {b"PK\x03\x04": "zip", b"PAR1\x15": "parquet", b"x\x9c": "spacy"}  # A DocBin is zlib.
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook; save it as .xlsx or CSV",
    b"\x89PSL": "a pslearn model, not a file of text",
    b"\x89PNG": "a picture, not a file of text",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; unpack it, or use gzip, bzip2 or xz",
    b"%PDF-": "a PDF, not a file of text",
    b"\xff\xff\xff\xff": "an Arrow stream; save it as Parquet or JSON Lines",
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


class Source(Diagnostics):
    """A file, read once from start to end. A `binary` one has no sample and no lines.

    If `when_idle` is given, it is called before each wait on a silent pipe, and the sample is
    whatever has arrived by then.
    """

    def __init__(
        self,
        file: File | zipfile.Path,
        encoding: str | None = None,
        when_idle: Callable[[], None] | None = None,
        keep_line_ends: bool = False,
    ) -> None:
        self.path: Any = Path(file) if isinstance(file, str | os.PathLike) else None
        if isinstance(file, zipfile.Path):
            self.path = file
        if self.path is None and not hasattr(file, "read"):
            raise ValueError(f"expected a path or an open file, not {show(file)}")
        super().__init__(str(self.path or getattr(file, "name", "<stream>")))
        self.suffix = PurePath(re.sub(r"\.(gz|bz2|xz)$", "", self.name.lower())).suffix
        self.encoding = encoding
        self._ahead: deque[str] = deque()
        with contextlib.ExitStack() as stack, self._explained():
            opened = file if self.path is None else stack.enter_context(self.path.open("rb"))
            self._outer = self._bytes = ByteStream(opened, when_idle)
            if module := _by_start(self._bytes.head, _COMPRESSED):
                self._bytes = ByteStream(
                    stack.enter_context(module.open(io.BufferedReader(self._outer)))
                )
            if what := _by_start(self._bytes.head, _NOT_READ):
                raise self.error(None, f"this is {what}")
            self.binary: str | None = _by_start(self._bytes.head, _BINARY)
            self._rest = self._decoded(keep_line_ends)
            self.sample = [] if self.binary else self._take_sample()
            self.close = stack.pop_all().close

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, *details: Any) -> None:
        self.close()

    def again(self) -> "Source | None":
        """Open the same file from its start, unless it is a pipe or was given open."""
        return Source(self.path, self.encoding) if self.path and self.path.is_file() else None

    def beside(self, name: str) -> Any:
        """The path of another file in the same folder or archive, if there is one."""
        other = self.path and self.path.parent / name
        return other if other and other.is_file() else None

    def seekable(self) -> IO[bytes]:
        """The bytes of a binary file. Those of a pipe or a compressed file are held in memory."""
        if self._bytes is self._outer and isinstance(self.path, Path) and self.path.is_file():
            return self.path.open("rb")
        held = io.BytesIO()
        with self._explained():
            while piece := self._bytes.read(_CHUNK):
                held.write(piece)
                self.check_unpacked(held.tell())
        held.seek(0)
        return held

    def check_unpacked(self, size: int) -> None:
        if size > MAX_UNPACKED:
            raise self.error(
                None, f"unpacked, it is over the limit of {MAX_UNPACKED:,} bytes; split it"
            )

    def chunks(self) -> Iterator[str]:
        """Yield the text in pieces, with every line end as LF."""
        if self.binary:
            raise self.error(None, f"this is {self.binary} data, not a file of text")
        while self._ahead:
            yield self._ahead.popleft()
        yield from self._rest

    def whole(self, limit: int) -> str:
        pieces, size = [], 0
        for chunk in self.chunks():
            pieces.append(chunk)
            size += len(chunk)
            if size > limit:
                raise self.error(None, f"it is over the limit of {limit:,} characters; split it")
        return "".join(pieces)

    def xml(self, what: str) -> "Element":
        from xml.etree import ElementTree

        text = self.whole(MAX_LINE)
        if "<!ENTITY" in text:
            raise self.error(None, "entity declarations are not read; write the names plainly")
        try:
            return ElementTree.fromstring(text)
        except (ElementTree.ParseError, ValueError) as error:
            raise self.error(None, f"this is not {what} ({error})") from None

    def blocks(self) -> Iterator[str]:
        """Yield the text in pieces of whole lines, each with its end."""
        number, size = 1, 0
        pending: list[str] = []
        for chunk in self.chunks():
            whole, end, last = chunk.rpartition("\n")
            size += chunk.index("\n") if end else len(last)
            if size > MAX_LINE:
                raise self.error(
                    number, f"the line is over the limit of {MAX_LINE:,} characters; split it"
                )
            if end:
                yield _without_marks("".join([*pending, whole, end]))
                number, pending, size = number + chunk.count("\n"), [], len(last)
            pending.append(last)
        if size:
            yield _without_marks("".join([*pending, "\n"]))

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line, without its end, and its number."""
        return enumerate(chain.from_iterable(text[:-1].split("\n") for text in self.blocks()), 1)

    def _take_sample(self) -> list[str]:
        size, ended, has_line = 0, True, False
        for chunk in self._rest:
            self._ahead.append(chunk)
            size += len(chunk)
            has_line = has_line or "\n" in chunk.lstrip()
            if size >= SAMPLE or (has_line and self._outer.is_idle(_PATIENCE)):
                ended = False
                break
        lines = _without_marks("".join(self._ahead)).split("\n")
        return lines if ended or len(lines) == 1 or lines[-1][:1] in ("[", "{") else lines[:-1]

    def _decoded(self, keep_line_ends: bool) -> Iterator[str]:
        named = None if self._bytes.is_text else self.encoding
        encoding = _by_start(self._bytes.head, _MARKS) or named or "utf-8"
        try:
            "".encode(encoding)  # Refuses codecs that are not for text, such as "zip".
        except (LookupError, TypeError, UnicodeError):
            raise ValueError(
                f"unknown encoding {encoding!r}; try " + param("encoding", "cp1252")
            ) from None
        pieces = iter(lambda: self._bytes.read(_CHUNK), b"")
        newlines = io.IncrementalNewlineDecoder(None, translate=not keep_line_ends)
        line = 1
        with self._explained():
            try:
                for text in map(newlines.decode, codecs.iterdecode(pieces, encoding)):
                    if "\0" in text:
                        raise self._nul(line + text.count("\n", 0, text.index("\0")))
                    line += text.count("\n")
                    yield text
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(error.encoding, "ignore")
                raise self.error(
                    line + before.count("\n") + before.count("\r") - before.count("\r\n"),
                    f"the bytes {error.object[error.start : error.end]!r} are not {encoding}. "
                    "Name the file's encoding, for example "
                    + param("encoding", "cp1252")
                    + " (Windows, Latin-1)",
                ) from None
        yield newlines.decode("", True)

    def _nul(self, line: int) -> Exception:
        if self._bytes.head[257:262] == b"ustar":
            return self.error(None, "this is a tar archive; unpack it, or pack it as a zip")
        return self.error(
            line,
            "there is a NUL character. If the file is UTF-16 without a byte-order "
            "mark, set "
            + param("encoding", "utf-16-le")
            + " or utf-16-be; otherwise remove the NUL",
        )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:  # As from a stream that was opened as text.
            raise self.error(None, f"{error}; open it with its own encoding") from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if getattr(error, "errno", None):
                raise
            raise self.error(
                None, f"the compressed data is damaged or cut short ({error}); copy it again"
            ) from None


def _without_marks(text: str) -> str:
    """Files that were joined by cat have a byte-order mark at the start of a later line."""
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n") if "\ufeff" in text else text


def _by_start(head: bytes, table: dict[bytes, Any]) -> Any:
    return next((value for start, value in table.items() if head.startswith(start)), None)
