"""JSON records: tokens with labels, and the span exports of doccano, Prodigy and Label Studio.

Each record is recognised by its keys, since the first of a file may have no span to go by.
"""

import contextlib
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from pslearn.io import _json
from pslearn.io._record import Labels, Offsets, Options, Record
from pslearn.io._source import Source, show
from pslearn.io._spans import Annotation, Span, to_tags
from pslearn.io._text import are_offsets, locate, offsets_of

MAX_VOTES = 1 << 26

_TOKEN_KEYS = ("tokens", "str_words", "words", "sentence", "token", "text")
_TAG_KEYS = ("labels", "tags", "ner_tags", "ner", "label", "tag", "ner_labels")
_SPAN_KEYS = ("spans", "entities", "label", "labels", "annotations")
_SKIPPED = "a skipped, rejected or unlabelled task is read as missing labels"


@dataclass
class _Task:
    """A text and what each annotator, None if not named, said of it."""

    line: int
    text: str
    offsets: Offsets | None = None
    said: dict[Any, Annotation] = field(default_factory=dict)
    # The file may hold other annotators, in this record or, if `scattered`, in others.
    shared: bool = False
    scattered: bool = False


def read(source: Source, options: Options) -> Iterator[Record]:
    parser = _Parser(source, options)
    entries = parser.entries()
    for entry in entries:
        if isinstance(entry, _Task) and entry.shared and options.labelled:
            yield from _merged(chain([entry], entries), parser, source, options)
        else:
            yield entry if isinstance(entry, Record) else parser.record(entry, crowd=False)
    parser.labels.finish()


def _merged(
    entries: Iterable[Record | _Task], parser: "_Parser", source: Source, options: Options
) -> Iterator[Record]:
    """Join the records of one text. A first pass finds whether any text has several annotators."""
    twin = source.again()
    if twin is None:
        entries = list(entries)
        counts, crowd = _survey(entries)
    else:
        with contextlib.closing(twin):
            counts, crowd = _survey(_Parser(twin, options).entries())
    waiting: dict[Any, _Task] = {}
    for key, entry in _keyed(entries):
        if isinstance(entry, Record):
            yield entry
            continue
        task = entry if key is None else waiting.setdefault(key, entry)
        if task is not entry:
            for name, annotation in entry.said.items():
                earlier = task.said.setdefault(name, annotation)
                if earlier is not annotation:
                    earlier.spans += annotation.spans
                    earlier.complete |= annotation.complete
        counts[key] -= 1
        if key is None or counts[key] <= 0:
            waiting.pop(key, None)
            yield parser.record(task, crowd)
    for task in waiting.values():
        yield parser.record(task, crowd)


def _keyed(entries: Iterable[Record | _Task]) -> Iterator[tuple[Any, Record | _Task]]:
    """Records with the same key belong together. One annotator's repeat is a new sequence."""
    repeats: Counter[Any] = Counter()
    for entry in entries:
        if isinstance(entry, Record) or not entry.scattered:
            yield None, entry
            continue
        digest = hashlib.blake2b(entry.text.encode(errors="surrogatepass"), digest_size=16).digest()
        turn = 0
        for name, annotation in entry.said.items():
            if annotation.complete:
                turn = repeats[digest, name]
                repeats[digest, name] += 1
        yield (digest, turn), entry


def _survey(entries: Iterable[Record | _Task]) -> tuple[Counter[Any], bool]:
    counts: Counter[Any] = Counter()
    names: defaultdict[Any, set[Any]] = defaultdict(set)
    crowd = False
    for key, entry in _keyed(entries):
        if isinstance(entry, _Task):
            counts[key] += 1
            names[key].update(entry.said if key else ())
            crowd |= len(entry.said) > 1 or len(names[key]) > 1
    return counts, crowd


class _Parser:
    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options = source, options
        self.labels = Labels(source, options)
        self._line = 0
        for name in ("columns", "label_column"):
            if not isinstance(getattr(options, name), str | None):
                raise source.error(
                    None, f"in a JSON file, {name}= names one key, not {getattr(options, name)!r}"
                )

    def entries(self) -> Iterator[Record | _Task]:
        for line, value in _json.values(self._source):
            self._line = line
            match value:
                case [str(text), {"entities": spans}]:  # As spaCy's training examples are written.
                    value = {"text": text, "entities": spans}
            self._expect(value, dict, "a record")
            yield self._entry(value)

    def record(self, task: _Task, crowd: bool) -> Record:
        text, line = task.text, task.line
        offsets = offsets_of(text, self._options) if task.offsets is None else task.offsets
        if len(task.said) * len(text) > MAX_VOTES:
            raise self._source.error(
                line, f"annotators times characters is over the limit of {MAX_VOTES:,}; split it"
            )
        said = {
            name: to_tags(annotation, text, offsets, self._source, line)
            for name, annotation in task.said.items()
        }
        labels: list[Any] = next(iter(said.values()), [None] * len(offsets))
        if crowd:
            labels = [
                {name: tags[i] for name, tags in said.items() if tags[i] is not None} or None
                for i in range(len(offsets))
            ]
        if not said and self._options.labelled:
            self._source.note(line, _SKIPPED)
        return Record([text[start:end] for start, end in offsets], labels, line, text, offsets)

    def _entry(self, record: dict[str, Any]) -> Record | _Task:
        asked = self._options.columns
        if isinstance(record.get("data"), dict):
            return self._label_studio(record)
        token_keys = [asked] if isinstance(asked, str) else _TOKEN_KEYS
        tokens = next((record[k] for k in token_keys if isinstance(record.get(k), list)), None)
        text_keys = [asked, "text", "data"] if isinstance(asked, str) else ["text", "data"]
        text = next((record[k] for k in text_keys if isinstance(record.get(k), str)), None)
        if asked is not None and asked not in record:
            raise self._lacks(record, f"the key {asked!r}", "columns")
        if tokens is not None and (text is None or not _has_spans(record, tokens)):
            return self._tagged(record, tokens, text)
        if text is None:
            raise self._lacks(record, "a text or a list of tokens", "columns")
        task = _Task(self._line, text, None if tokens is None else self._offsets(tokens, text))
        if self._options.labelled:
            self._add_spans(task, record)
        return task

    def _tagged(self, record: dict[str, Any], tokens: list[Any], text: str | None) -> Record:
        for token in tokens:
            if type(token) is not str:
                self._expect(token, list | dict, "a token (a string, or features)")
        if "" in tokens:
            self._source.note(self._line, "an empty token is kept as the word ''")
        asked = self._options.label_column
        keys = [asked] if isinstance(asked, str) else _TAG_KEYS
        key = next((key for key in keys if key in record), None)
        tags = record[key] if key and self._options.labelled else None
        if tags is None:
            others = [v for v in record.values() if isinstance(v, list) and v is not tokens]
            if key is None and others and self._options.labelled:
                raise self._lacks(record, "one label for each token", "label_column")
            return Record(tokens, [None] * len(tokens), self._line, text)
        self._expect(tags, list, f"{key!r}")
        if len(tags) != len(tokens):
            raise self._source.error(
                self._line,
                f"there are {len(tokens)} tokens and {len(tags)} labels in {show(record)}; "
                "write null for a label that is not known",
            )
        return Record(tokens, [self._label(tag, True) for tag in tags], self._line, text)

    def _label(self, tag: Any, outer: bool) -> Any:
        if tag is None or type(tag) in (str, int):
            label = self.labels.one(tag, self._line)
            return set(label) if type(label) is set else label
        if type(tag) is float and (tag != tag or tag.is_integer()):  # As pandas writes them.
            return self._label(int(tag) if tag == tag else None, outer)
        if isinstance(tag, list) and all(type(each) in (str, int) for each in tag):
            labels = self.labels(tag, self._line)
            if None in labels:
                return None
            return set().union(*(each if type(each) is set else [each] for each in labels))
        if isinstance(tag, dict) and outer:
            if any(type(value) is float and 0 < value <= 1 for value in tag.values()):
                return tag  # Probabilities.
            said = {name: self._label(value, False) for name, value in tag.items()}
            return {name: label for name, label in said.items() if label is not None} or None
        raise self._source.error(
            self._line,
            f"{show(tag)} is no label. Give a string, an integer, null, a list of candidates, or "
            "an object from annotator to label",
        )

    def _offsets(self, tokens: list[Any], text: str) -> Offsets:
        offsets: Any = None
        if all(isinstance(token, dict) for token in tokens):
            offsets = [(token.get("start"), token.get("end")) for token in tokens]
        elif all(isinstance(token, str) for token in tokens):
            offsets = locate(tokens, text)
        if offsets is None or not are_offsets(offsets, len(text)):
            raise self._source.error(
                self._line, f"the tokens {show(tokens)} do not lie in the text in order"
            )
        return offsets

    def _add_spans(self, task: _Task, record: dict[str, Any]) -> None:
        """Read a record of doccano, of Prodigy, or of Label Studio's JSON-MIN."""
        asked = self._options.label_column
        present = [k for k in ([asked] if isinstance(asked, str) else _SPAN_KEYS) if k in record]
        if not present and asked is None:  # JSON-MIN names the list after the labelling widget.
            present = [key for key, value in record.items() if _is_span_list(value)]
        lists = [record[key] for key in present if record[key] is not None]
        spans = next(filter(_is_span_list, lists), lists[0] if lists else None)
        names = [record.get(key) for key in ("_annotator_id", "_session_id", "annotator")]
        name = self._annotator(next((name for name in names if name not in (None, "")), None))
        answer = record.get("answer")
        # Prodigy's yes-or-no view asks about one span, and says nothing of the other tokens.
        binary = record.get("_view_id") == "ner" and bool(spans)
        task.scattered = name is not None or binary
        task.shared = task.scattered or "annotations" in present
        if answer not in (None, "accept") or (spans is None and answer is name is None):
            return
        self._expect(spans or [], list, "the spans")
        if not spans:
            task.said[name] = Annotation()
        for span in spans or []:
            details = span if isinstance(span, dict) else {}
            user = self._annotator(details.get("user", name))
            annotation = task.said.setdefault(user, Annotation())
            annotation.complete &= not binary and "answer" not in details
            if details.get("answer", "accept") == "accept":
                annotation.spans += self._spans(span)

    def _label_studio(self, record: dict[str, Any]) -> _Task:
        data, asked = record["data"], self._options.columns
        texts = [key for key, value in data.items() if isinstance(value, str)]
        key = asked if isinstance(asked, str) else texts[0] if len(texts) == 1 else "text"
        if key not in texts:
            raise self._lacks(data, "a text", "columns")
        task = _Task(self._line, data[key], shared=True)
        entries = record.get("annotations", record.get("completions")) or []
        self._expect(entries, list, "'annotations'")
        for place, entry in enumerate(entries if self._options.labelled else []):
            self._expect(entry, dict, "an annotation")
            if entry.get("was_cancelled") or entry.get("skipped"):
                continue
            name = self._annotator(entry.get("completed_by", place))
            if name in task.said:
                self._source.note(
                    self._line, "an annotator's later annotation replaces their first"
                )
            task.said[name] = Annotation(self._results(entry.get("result") or []))
        return task

    def _results(self, results: Any) -> list[Span]:
        self._expect(results, list, "'result'")
        spans, targets = [], []
        for result in results:
            self._expect(result, dict, "a result")
            if self._options.label_column not in (None, result.get("from_name")):
                continue
            value = result.get("value")
            if isinstance(value, dict) and "start" in value and "labels" in value:
                spans += self._spans(value)
                targets.append(result.get("to_name"))
            else:
                kind = "a result that is not a span of text is left out"
                self._source.note(self._line, kind, result.get("type"))
        if any(target != targets[0] for target in targets):
            raise self._source.error(
                self._line,
                f"the spans lie in several texts, {show(targets)}. Set columns= to one text's key "
                "and label_column= to the from_name of its spans",
            )
        return spans

    def _spans(self, span: Any) -> list[Span]:
        """One span for each of its labels."""
        start = end = labels = quote = None
        if isinstance(span, list) and len(span) == 3:
            start, end, labels = span
        elif isinstance(span, dict):
            start, end = (span.get(key, span.get(f"{key}_offset")) for key in ("start", "end"))
            labels = next((span[k] for k in ("label", "labels", "type") if k in span), None)
            quote = span["text"] if isinstance(span.get("text"), str) else None
        labels = labels if isinstance(labels, list) else [labels]
        if not (type(start) is type(end) is int and all(type(x) in (str, int) for x in labels)):
            raise self._source.error(
                self._line,
                f"{show(span)} is no span, which has a start, an end and a label. If another key "
                "holds the spans, set label_column=",
            )
        names = [self._label(label, False) for label in labels] or [None]
        return [
            Span(start, end, None if name is None else str(name), quote)
            for each in names
            for name in (sorted(each, key=str) if type(each) is set else [each])
        ]

    def _annotator(self, name: Any) -> Any:
        if isinstance(name, dict):
            name = name.get("id", name.get("email"))
        if isinstance(name, float) and name.is_integer():  # As pandas writes ids.
            name = int(name)
        self._expect(name, str | int | None, "an annotator")
        return name

    def _expect(self, value: Any, kind: Any, what: str) -> None:
        if not isinstance(value, kind):
            raise self._source.error(
                self._line, f"{what} cannot be {show(value)}; check the export's format"
            )

    def _lacks(self, record: dict[str, Any], what: str, option: str) -> Exception:
        return self._source.error(
            self._line,
            f"the record does not have {what} under a known key. Set {option}= to one of "
            f"{show(list(record))}",
        )


def _is_span_list(value: Any) -> bool:
    match value:
        case [[int(), int(), _], *_] | [{"start": _, "label": _}, *_] | [{"start_offset": _}, *_]:
            return True
        case [{"start": _, "labels": _}, *_]:
            return True
    return False


def _has_spans(record: dict[str, Any], tokens: list[Any]) -> bool:
    """Whether a record with both text and tokens is labelled by spans, not token by token."""
    placed = bool(tokens) and isinstance(tokens[0], dict) and "start" in tokens[0]
    has_key = "spans" in record or "entities" in record
    tagged = any(record.get(key) and not _is_span_list(record[key]) for key in _TAG_KEYS)
    return placed or (not tagged and (has_key or any(map(_is_span_list, record.values()))))
