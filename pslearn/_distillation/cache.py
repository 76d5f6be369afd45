"""A teacher's answers on disk. Each batch is one transaction, so a killed run loses one at most."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pslearn._common import warn
from pslearn._storage import decode, encode
from pslearn.annotation import Fields

FILE_NAME = "teacher-1.sqlite"  # the number is the version of the format
_STORED = np.dtype("<f4")
_SECONDS_TO_WAIT = 600  # for another process's turn at the file
_TABLE = """CREATE TABLE IF NOT EXISTS answers (
    teacher TEXT, sentence BLOB, labels TEXT, probabilities BLOB, seconds REAL,
    PRIMARY KEY (teacher, sentence))"""

# A label for each item, a (length, n_classes) array of probabilities, or names without places.
Answer = list[Any] | NDArray[np.float32] | Fields
Timed = tuple[Answer, float]  # with its share of the seconds that its batch took


class AnswerCache:
    def __init__(self, folder: str | os.PathLike[str], teacher: str, version: str) -> None:
        self._file, self._teacher = Path(folder).expanduser() / FILE_NAME, teacher
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as database:
            database.execute(_TABLE)
            database.execute("CREATE TABLE IF NOT EXISTS teachers (teacher PRIMARY KEY, version)")
            if not database.execute("SELECT 1 FROM answers WHERE teacher=?", [teacher]).fetchone():
                database.execute("REPLACE INTO teachers VALUES (?, ?)", [teacher, version])
            query = "SELECT version FROM teachers WHERE teacher=?"
            is_changed = database.execute(query, [teacher]).fetchone() != (version,)
        if is_changed:  # most often it was mended after an error, and its answers were dear
            warn(
                f"The teacher {teacher.split()[0]} has changed since it gave the answers in "
                f"{os.fspath(folder)!r}, which are used. To ask anew, give another cache folder."
            )

    def get(self, keys: list[bytes]) -> dict[bytes, Timed]:
        found: dict[bytes, Timed] = {}
        query = "SELECT labels, probabilities, seconds FROM answers WHERE teacher=? AND sentence=?"
        with self._transaction() as database:
            for key in keys:
                for text, table, seconds in database.execute(query, [self._teacher, key]):
                    found[key] = _answer(json.loads(text), table), seconds
        return found

    def put(self, answers: dict[bytes, Timed]) -> None:
        rows = [
            (self._teacher, key, *_columns(answer), seconds)
            for key, (answer, seconds) in answers.items()
        ]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with (
                closing(sqlite3.connect(self._file, timeout=_SECONDS_TO_WAIT)) as database,
                database,
            ):
                yield database
        except sqlite3.DatabaseError as error:
            raise OSError(
                f"Cannot use the cache {str(self._file)!r}: {error}. Choose another folder."
            ) from error


def _columns(answer: Answer) -> tuple[str, bytes | None]:
    if isinstance(answer, np.ndarray):
        return json.dumps(answer.shape), answer.astype(_STORED).tobytes()
    return json.dumps(encode(answer.values if isinstance(answer, Fields) else answer, [])), None


def _answer(tree: Any, table: bytes | None) -> Answer:
    if table is not None:
        return np.frombuffer(table, _STORED).reshape(tree)
    plain = decode(tree, [], {})
    return Fields(plain) if isinstance(plain, dict) else plain
