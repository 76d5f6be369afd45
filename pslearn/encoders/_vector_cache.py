"""The vectors of sentences and tiles encoded before, within a bound, in memory or on disk."""

import hashlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FILE_NAME = "vectors-1.sqlite"  # the number is the version of the format
_STORED = np.dtype("<f2")
_SECONDS_TO_WAIT = 600  # for another process's turn at the file
_TABLE = "CREATE TABLE IF NOT EXISTS sentences (key BLOB UNIQUE, width INTEGER, vectors BLOB)"
_memory_lock = threading.Lock()


def in_half_precision(vectors: NDArray[np.float32]) -> NDArray[np.float16]:
    """Scaled first, since some models' outputs pass the largest half-precision number."""
    size = np.sqrt(np.square(vectors).mean(axis=1, keepdims=True))
    return (vectors / np.where(size > 0, size, 1)).astype(np.float16)


class VectorCache:
    """One encoder's half-precision arrays by key. Past ``limit`` bytes, the oldest make room.

    Without a folder, all caches of a process are one, so the clones of an estimator share it.
    """

    def __init__(self, encoder: str, folder: str | os.PathLike[str] | None, limit: int) -> None:
        self._file = None if folder is None else Path(folder).expanduser() / FILE_NAME
        self._encoder, self._limit = encoder, limit

    def key(self, plain: Sequence[str | int], data: bytes = b"") -> bytes:
        """For a sentence's words, or for a tile's shape and pixels."""
        return hashlib.sha256(json.dumps([self._encoder, plain]).encode() + data).digest()

    def get(self, keys: list[bytes]) -> dict[bytes, NDArray[np.float16]]:
        """The arrays of those keys that are here."""
        found: dict[bytes, NDArray[np.float16]] = {}
        if not self._limit:
            return found
        with self._transaction() as database:
            for key in keys:
                query = "SELECT width, vectors FROM sentences WHERE key = ?"
                for width, vectors in database.execute(query, [key]):
                    found[key] = np.frombuffer(vectors, _STORED).reshape(-1, width)
        return found

    def put(self, arrays: dict[bytes, NDArray[np.float16]]) -> None:
        if not self._limit:
            return
        with self._transaction() as database:
            largest = min(self._limit, database.getlimit(sqlite3.SQLITE_LIMIT_LENGTH)) // 2
            for key, array in arrays.items():
                if array.nbytes > largest:
                    continue
                row = key, array.shape[1], array.astype(_STORED).tobytes()
                database.execute("INSERT OR IGNORE INTO sentences VALUES (?, ?, ?)", row)
                oldest = "DELETE FROM sentences WHERE rowid = (SELECT min(rowid) FROM sentences)"
                while _bytes_used(database) > self._limit and database.execute(oldest).rowcount:
                    pass

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        if self._file is None:
            with _memory_lock, _in_memory(os.getpid()) as database:
                yield database
            return
        self._file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with (
                closing(sqlite3.connect(self._file, timeout=_SECONDS_TO_WAIT)) as database,
                database,
            ):
                database.execute(_TABLE)
                yield database
        except sqlite3.DatabaseError as error:
            raise OSError(
                f"Cannot use the cache {str(self._file)!r}: {error}. It holds nothing that cannot "
                "be computed again, so you can delete it, or give cache= another folder."
            ) from error


@cache
def _in_memory(process: int) -> sqlite3.Connection:
    """One for each process, since a connection must not be used after a fork."""
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.execute(_TABLE)
    return database


def _bytes_used(database: sqlite3.Connection) -> int:
    pages, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)
