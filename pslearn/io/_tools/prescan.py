"""From tasks to records, with what only the whole file can say.

That is how its offsets count, which records are about one text, and whether any text has several
annotators. The file is scanned once, when the first task needs it.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from pslearn._core.standoff import plain_tags, words_at
from pslearn._text import Span
from pslearn.io._offsets import (
    CHARACTERS,
    CountingEvidence,
    depends_on_counting,
    recounted_by_quote,
)
from pslearn.io._record import Annotation, Record, crowd_labels
from pslearn.io._source import Source
from pslearn.io._standoff import Region, placed, to_tags
from pslearn.io._text import offsets_of
from pslearn.io._tools.parser import AnnotatedText, RecordParser

MAX_VOTES = 1 << 26
# The characters of text that are held for the prescan. A longer file is read twice instead.
HELD = 1 << 20
REVISED = "pslearn_id"
_TASK_SIZE = 100  # What holding a task costs beyond its text, in characters.
# Of so many spans some have one token. If none starts where it ends, the end is left out.
_SOME_ARE_SHORT = 100
_SKIPPED = "a skipped, rejected or unlabelled task is read as missing labels"

Entry = Record | AnnotatedText


def records_of(
    entries: Iterator[Entry], parser: RecordParser, reread: Callable[[Source], Iterator[Entry]]
) -> Iterator[Record]:
    prescan = _Prescan(parser)
    for entry in entries:
        if not parser.options.labelled or not _needs_prescan(entry):
            yield entry if isinstance(entry, Record) else prescan.record(entry)
        elif isinstance(entry, Record):
            yield from _latest(chain([entry], entries), prescan)
        else:
            yield from prescan.joined(_prescanned(chain([entry], entries), prescan, reread))


def _needs_prescan(entry: Entry) -> bool:
    if isinstance(entry, Record):
        return entry.meta is not None and REVISED in entry.meta
    if entry.unit == "unsure characters" and depends_on_counting(entry.spans(), entry.text):
        return True
    return entry.shared or entry.scattered or entry.unit == "unsure tokens"


def _latest(entries: Iterable[Entry], prescan: "_Prescan") -> Iterator[Record]:
    """In a file that is only ever added to, a record replaces the earlier ones with its id."""
    latest = {}
    for number, entry in enumerate(entries):
        record = entry if isinstance(entry, Record) else prescan.record(entry)
        latest[repr((record.meta or {}).get(REVISED, (number,)))] = record
    return iter(latest.values())


def _prescanned(
    entries: Iterator[Entry], prescan: "_Prescan", reread: Callable[[Source], Iterator[Entry]]
) -> Iterator[Entry]:
    """Scan the rest of the file, and return its entries."""
    held, size = [], 0
    for entry in entries:
        held.append(entry)
        size += len(entry.text or "") + _TASK_SIZE
        if size > HELD:
            break
    twin = prescan.source.again() if size > HELD and prescan.streaming else None
    if twin is None:
        held += entries
        prescan.take(held)
    else:
        with twin:
            prescan.take(reread(twin))
    return chain(held, entries)


class _Prescan:
    def __init__(self, parser: RecordParser) -> None:
        self._parser, self.source = parser, parser.source
        self.streaming = parser.options.streaming
        self._counts: Counter[Any] = Counter()
        self._aliases: dict[Any, Any] = {}
        self._crowd = False
        self._counting = CHARACTERS
        self._inclusive: set[bool] = {False, True}

    def take(self, entries: Iterable[Entry]) -> None:
        tally, n_token_spans = CountingEvidence(), 0
        names: defaultdict[Any, set[Any]] = defaultdict(set)
        types: defaultdict[str, set[Any]] = defaultdict(set)
        for key, task in _keyed(entries):
            if isinstance(task, Record):
                continue
            self._crowd |= len(task.annotations) > 1
            if key is not None:
                self._counts[key] += 1
                names[key].update(task.annotations)
            spans = task.spans()
            for name in task.annotations if task.sessions else ():
                types[name].update(span.label for span in spans)
            if task.unit == "unsure characters" and depends_on_counting(spans, task.text):
                tally.add(spans, task.text, self._offsets(task))
            elif task.unit == "unsure tokens":
                self._inclusive -= _ruled_out(spans, len(task.offsets or ()))
                n_token_spans += len(spans)
        if len(self._inclusive) == 2 and n_token_spans >= _SOME_ARE_SHORT:
            self._inclusive = {False}
        groups = {frozenset(group) for group in names.values() if len(group) > 1}
        self._find_aliases(groups, types)
        self._crowd |= any(len({self._aliases.get(n, n) for n in group}) > 1 for group in groups)
        self._counting = tally.best()
        if rival := tally.rival():
            kind = f"offsets are read as characters, but could also count {rival.name}"
            self.source.note(None, kind.rstrip(","))

    def joined(self, entries: Iterable[Entry]) -> Iterator[Record]:
        """Yield each text once its last record has been seen."""
        waiting: dict[Any, AnnotatedText] = {}
        for key, entry in _keyed(entries):
            if isinstance(entry, Record):
                yield entry
                continue
            answers, entry.annotations = entry.annotations, {}
            task = entry if key is None else waiting.setdefault(key, entry)
            for name, annotation in answers.items():
                earlier = task.annotations.setdefault(self._aliases.get(name, name), annotation)
                if earlier is not annotation:
                    earlier.spans += annotation.spans
                    earlier.rejected += annotation.rejected
                    earlier.complete |= annotation.complete
            self._counts[key] -= 1
            if self._counts[key] <= 0:
                waiting.pop(key, None)
                yield self.record(task)
        yield from map(self.record, waiting.values())

    def record(self, task: AnnotatedText) -> Record:
        source, text, line, offsets = self.source, task.text, task.line, self._offsets(task)
        if len(task.annotations) * len(text) > MAX_VOTES:
            raise source.error(
                line, f"annotators times characters is over the limit of {MAX_VOTES:,}; split it"
            )
        marked, answers = {}, {}
        for name, each in task.annotations.items():
            name = "unnamed" if name is None and self._crowd else name
            regions = self._recounted(each.spans, task)
            rejected = self._recounted(each.rejected, task)
            plain = each.complete and not rejected and plain_tags(regions, text, offsets, Span)
            if plain:
                marked[name], answers[name] = Annotation(plain[0]), plain[1]
                continue
            spans, ruled_out = (placed(own, text, source, line) for own in (regions, rejected))
            marked[name] = Annotation(spans, each.complete, ruled_out)
            answers[name] = to_tags(marked[name], text, offsets, source, line)
        labels: list[Any] = next(iter(answers.values()), []) or [None] * len(offsets)
        if self._crowd:
            labels = crowd_labels(answers, len(offsets))
        if not answers and self._parser.options.labelled:
            source.note(line, _SKIPPED)
        words = words_at(text, offsets)
        return Record(words, labels, line, text, offsets, None, task.meta, marked, task.controls)

    def _offsets(self, task: AnnotatedText) -> list[tuple[int, int]]:
        if task.offsets is None:
            task.offsets = offsets_of(task.text, self._parser.options)
        return task.offsets

    def _recounted(self, spans: list[Region], task: AnnotatedText) -> list[Region]:
        """The regions with offsets that count characters."""
        if not spans:
            return []
        if task.unit == "unsure tokens":
            if len(self._inclusive) != 1:
                message = (
                    "there are spans and tokens but no text, and the file does not show whether a "
                    "span's end is left out (spert) or included (gliner)"
                )
                raise self.source.error(task.line, message, "format", ["spert", "gliner"])
            spans = self._parser.in_tokens(spans, task, inclusive=True in self._inclusive)
        elif task.unit == "unsure characters" and depends_on_counting(spans, task.text):
            given, spans = spans, recounted_by_quote(spans, task.text, self._counting)
            if spans != given:
                how = "in another way" if self._counting is CHARACTERS else self._counting.name
                self.source.note(task.line, f"offsets count {how} and are corrected", task.text)
        return spans

    def _find_aliases(self, groups: set[frozenset[Any]], types: dict[str, set[Any]]) -> None:
        """Sessions with one name are one annotator if they never give the same type of span."""
        by_name = defaultdict(list)
        for session in types:
            if isinstance(session, str) and "-" in session:
                by_name[session.rpartition("-")[2]].append(session)
        sharing = set().union(*groups)
        for sessions in by_name.values():
            if len(sharing.intersection(sessions)) < 2:
                continue
            given = [kind for session in sessions for kind in types[session]]
            if len(given) == len(set(given)):
                self._aliases.update(dict.fromkeys(sessions, sessions[0]))
                kind = "sessions with one name and different labels are read as one annotator"
            else:
                kind = "sessions with one name are kept apart, but are perhaps one annotator"
            self.source.note(None, kind, sessions)


def _ruled_out(spans: list[Region], n_tokens: int) -> set[bool]:
    """Whether these spans show that the end is not included (True), or not left out (False)."""
    found = set()
    for span in spans:
        if span.end >= n_tokens:
            found.add(True)
        if span.start == span.end or span.end > n_tokens:
            found.add(False)
    return found


def _keyed(entries: Iterable[Entry]) -> Iterator[tuple[Any, Entry]]:
    """Records with the same key belong together. One annotator's repeat is a new sequence."""
    repeats: Counter[Any] = Counter()
    for entry in entries:
        if isinstance(entry, Record) or not entry.scattered:
            yield None, entry
            continue
        digest = hashlib.blake2b(entry.text.encode(errors="surrogatepass"), digest_size=16).digest()
        turn = 0
        for name, annotation in entry.annotations.items():
            if annotation.complete and entry.identity is None:
                turn = repeats[digest, name]
                repeats[digest, name] += 1
        yield (digest, entry.identity, turn), entry
