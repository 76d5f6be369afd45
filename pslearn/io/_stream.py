"""Any open file as bytes whose start can be seen first, and the wait on a silent pipe."""

import io
import select
from collections.abc import Callable
from typing import Any

_HEAD = 8  # Enough for every magic number and byte-order mark.
_CHUNK = 1 << 16
_PAUSE = 0.005  # Seconds of silence that count as a pause.


class ByteStream(io.RawIOBase):
    """A file's bytes, of which `head` is the start. Text is given as UTF-8.

    `when_idle` is called before each wait on a silent pipe.
    """

    def __init__(self, file: Any, when_idle: Callable[[], None] | None = None) -> None:
        self._file, self._when_idle = file, when_idle
        self._read = getattr(file, "read1", file.read)
        self.is_text = False
        self.head = self._next()
        while len(self.head) < _HEAD and b"\n" not in self.head and (more := self._next()):
            self.head += more
        self._left = memoryview(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            if self._when_idle is not None and self.is_idle(_PAUSE):
                self._when_idle()
            self._left = memoryview(self._next())
        count = min(len(buffer), len(self._left))
        buffer[:count], self._left = self._left[:count], self._left[count:]
        return count

    def is_idle(self, seconds: float) -> bool:
        if self._when_idle is None or self._left:
            return False
        try:
            return not select.select([self._file], [], [], seconds)[0]
        except (OSError, ValueError, TypeError):  # No descriptor, or a pipe on Windows.
            return False

    def _next(self) -> bytes:
        piece = self._read(_CHUNK)
        self.is_text = isinstance(piece, str)
        return piece.encode(errors="surrogatepass") if self.is_text else piece
