"""The answers file: JSON Lines that only grow, and that `pslearn train` reads.

Each line is one answer, with the whole of its sentence's labels after it. The last line of a
sentence therefore replaces the earlier ones, and an undo is one more line.
"""

import contextlib
import hashlib
import json
import os
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from pslearn._common import require, warn
from pslearn._legacy import answers1
from pslearn._text import locate

VERSION = 2
ACTIONS = ("accept", "label", "not", "skip")
_OPENING = b'{"pslearn_id": '
_LINE_ENDS = (b"\n", b"\r")

Label = str | list[str] | None  # a tag, the tags that it may be, or not known


class Sentence(NamedTuple):
    text: str
    words: tuple[str, ...]


@dataclass(frozen=True)
class Question:
    """How a sentence was put to the user."""

    position: int  # of the word that is marked at first
    random: bool  # whether the sentence was drawn at random, and so may count in the score


@dataclass(frozen=True)
class Answer:
    """About the words from `start` to `end`. For "accept", those are the whole sentence."""

    question: Question
    action: str  # one of ACTIONS
    start: int
    end: int
    label: str  # a span type or "O"


class Step(NamedTuple):
    sentence: Sentence
    answer: Answer
    before: list[Label]


class AnswersFile:
    """The labels so far. They change only once the change is on disk.

    `labels` has the sentences with an answer, and `steps` the answers that were not undone.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.labels: dict[Sentence, list[Label]] = {}
        self.steps: list[Step] = []
        filelock = require("filelock", "label")
        with contextlib.ExitStack() as stack:
            lock = filelock.FileLock(os.path.realpath(path) + ".lock", thread_local=False)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout:
                raise ValueError(
                    f"{path} is in use by another pslearn label. Stop that one, or give -o another "
                    "file"
                ) from None
            self._file = stack.enter_context(open(path, "a+b", buffering=0))
            self._load()
            _sync_folder(path)
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()

    def labels_of(self, sentence: Sentence) -> list[Label]:
        return self.labels.get(sentence) or [None] * len(sentence.words)

    def add(self, sentence: Sentence, labels: list[Label], answer: Answer) -> None:
        self._append(sentence, labels, asdict(answer))
        self._apply(sentence, labels, answer)

    def undo(self) -> Step:
        step = self.steps[-1]
        self._append(step.sentence, step.before, {"action": "undo"})
        self._apply(step.sentence, step.before, None)
        return step

    def _apply(self, sentence: Sentence, labels: list[Label], answer: Answer | None) -> None:
        if answer is not None:
            self.steps.append(Step(sentence, answer, self.labels_of(sentence)))
        elif self.steps and self.steps[-1].sentence == sentence:
            self.steps.pop()
        self.labels[sentence] = labels

    def _append(self, sentence: Sentence, labels: list[Label], answer: dict[str, Any]) -> None:
        record = {
            "pslearn_id": hashlib.sha256(json.dumps(sentence).encode()).hexdigest()[:16],
            "text": sentence.text,
            "tokens": sentence.words,
            "labels": labels,
            "pslearn_answer": {"version": VERSION, **answer},
        }
        # A lone surrogate becomes its JSON escape.
        self._write(
            json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
        )

    def _write(self, data: bytes) -> None:
        status = os.fstat(self._file.fileno())
        if not (os.path.exists(self.path) and os.path.samestat(status, os.stat(self.path))):
            raise OSError(f"{self.path} was moved or replaced. Start pslearn label again")
        try:
            while data:
                data = data[self._file.write(data) :]
            os.fsync(self._file.fileno())
        except OSError:
            self._file.truncate(status.st_size)
            raise

    def _load(self) -> None:
        self._file.seek(0)
        lines = self._file.readall().splitlines(keepends=True)
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    sentence, labels, answer = _parse(line)
                    self._apply(sentence, labels, answer)
            except (ValueError, RecursionError) as error:
                if not _is_cut_short(line):
                    raise ValueError(
                        f"{self.path}, line {number}: this is no answer from pslearn label "
                        f"({error}). Mend that line, or give -o a new file"
                    ) from None
                warn(f"{self.path}, line {number}: dropped an answer that was only half written")
                self._file.truncate(self._file.tell() - len(line))
                return
        if lines and not lines[-1].endswith(_LINE_ENDS):
            self._write(b"\n")


def _is_cut_short(line: bytes) -> bool:
    """Whether this is the start of an answer, and holds no whole one."""
    if line.endswith(_LINE_ENDS):
        return False
    try:
        json.JSONDecoder().raw_decode(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return _OPENING.startswith(line[: len(_OPENING)])
    return False


def _parse(line: bytes) -> tuple[Sentence, list[Label], Answer | None]:
    match json.loads(line):
        case {"pslearn_answer": {"version": int(version)}} if version > VERSION:
            raise ValueError(f"its version is {version}, which needs a newer pslearn")
        case {"text": str(text), "tokens": list(words), "labels": list(labels)} as record:
            if not set(map(type, words)) <= {str} or locate(words, text) is None:
                raise ValueError("its tokens are not those of its text")
            if len(labels) != len(words) or not all(map(_is_label, labels)):
                raise ValueError("it needs a tag, a list of tags or null for each token")
            answer = _parse_answer(record.get("pslearn_answer"), len(words))
            return Sentence(text, tuple(words)), labels, answer
    raise ValueError("it lacks text, tokens or labels")


def _is_label(label: Any) -> bool:
    if isinstance(label, list):
        return set(map(type, label)) == {str}
    return label is None or isinstance(label, str)


def _parse_answer(stored: Any, length: int) -> Answer | None:
    match answers1.upgraded(stored):
        case {"action": "undo"}:
            return None
        case {
            "action": action,
            "start": int(start),
            "end": int(end),
            "label": str(label),
            "question": {"position": int(position), "random": bool(random)},
        } if action in ACTIONS and 0 <= start < end <= length and 0 <= position < length:
            return Answer(Question(position, random), action, start, end, label)
    raise ValueError("its pslearn_answer is missing or damaged")


def _sync_folder(path: str) -> None:
    """A new file's name is on disk only once its folder is."""
    with contextlib.suppress(OSError):  # Not every system can open or sync a folder.
        folder = os.open(os.path.dirname(os.path.realpath(path)), os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
