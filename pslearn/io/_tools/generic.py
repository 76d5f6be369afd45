"""Records of no particular tool: tokens with a label each, or a text with spans."""

from collections.abc import Collection, Iterator
from typing import Any

from pslearn._common import as_json
from pslearn._core.standoff import are_strings
from pslearn._text import Span, locate, schemes
from pslearn.annotation import Not
from pslearn.io._diagnostics import show
from pslearn.io._labels import is_tag
from pslearn.io._record import Annotation, Record
from pslearn.io._standoff import Region, to_tags, with_nested
from pslearn.io._tools.parser import (
    TAG_KEYS,
    AnnotatedText,
    RecordParser,
    is_span_list,
    may_be_spans,
)
from pslearn.io._writer import Writer, is_crowd

_SPAN_KEYS = ("spans", "entities", "label", "labels", "annotations")
_LABEL_KEYS = (*TAG_KEYS, "spans", "entities", "annotations")
_TEXT_KEYS = ("text", "data")
_ANNOTATOR = "annotator"
_NESTED = "nested_spans"  # Spans of tokens that overlap those of the labels.
# What `pslearn tag --json` adds, which a later tagging would outdate.
_DERIVED = ("offsets", "confidence")


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[Record | AnnotatedText]:
    token_key = parser.token_key(record)
    text = next(
        (x for x in map(record.get, (parser.text_key, *_TEXT_KEYS)) if type(x) is str), None
    )
    if token_key is None and text is None:
        raise parser.lacks(record, "a text or a list of tokens", "columns")
    tags, spans = _label_keys(record, token_key, text, parser)
    placed = token_key is not None and text is not None and _are_placed(record[token_key])
    if tags or (token_key is not None and not spans and not placed):
        yield _tagged(record, token_key, text, tags, spans, parser)
    else:
        yield _with_spans(record, text, spans, parser)


def _label_keys(
    record: dict[str, Any], token_key: str | None, text: str | None, parser: RecordParser
) -> tuple[list[str], list[str]]:
    """The keys that hold a label for each token, and those that hold spans."""
    asked = parser.label_key
    parser.offer(k for k, v in record.items() if k != token_key and isinstance(v, list | None))
    tags: list[str] = []
    spans: list[str] = []
    for key in filter(record.__contains__, _LABEL_KEYS if asked is None else [asked]):
        value = record[key]
        if not isinstance(value, list) or key == token_key:
            continue
        if not value:
            is_sentence = token_key is not None and not record[token_key] and key in TAG_KEYS
            if is_sentence or key in _SPAN_KEYS or key == asked:
                (tags if is_sentence else spans).append(key)
        elif is_span_list(value):
            spans.append(key)
        elif _fits_words(value, text or "") if token_key is None else key in (*TAG_KEYS, asked):
            tags.append(key)
    if not tags and not spans and parser.options.labelled:
        _refuse_unread(record, token_key, parser)
    return tags, spans


def _refuse_unread(record: dict[str, Any], token_key: str | None, parser: RecordParser) -> None:
    """A record may have no labels, but not something else in their place, or labels elsewhere."""
    own = [parser.label_key] if parser.label_key else _SPAN_KEYS if token_key is None else TAG_KEYS
    for key in own:
        if record.get(key) is not None:
            parser.expect(record[key], list, f"the labels under {show(key)}")
            parser.spans(record[key])
    if parser.label_key is not None or not record.keys().isdisjoint(own):
        return
    others = {k: v for k, v in record.items() if isinstance(v, list | dict) and k != token_key}
    for key, value in others.items():
        if may_be_spans(value) and key not in _DERIVED:
            raise parser.lacks([key], "its spans", "label_column")
        if token_key and isinstance(value, list) and len(value) == len(record[token_key]):
            raise parser.lacks(record, "one label for each token", "label_column")
        if isinstance(value, list) and value:
            parser.note(f"a record has no labels, and its list under {show(key)} is not read")


def _tagged(
    record: dict[str, Any],
    token_key: str | None,
    text: str | None,
    tags: list[str],
    spans: list[str],
    parser: RecordParser,
) -> Record:
    tokens = (text or "").split() if token_key is None else record[token_key]
    if text is not None and _are_placed(tokens):
        task = parser.task(record, _TEXT_KEYS, ())
        tokens = [text[start:end] for start, end in task.offsets or ()]
    result = parser.tagged(tokens, record[tags[0]] if tags else None, text)
    if parser.options.labelled and tags:
        for key in tags[1:]:
            if record[key] != record[tags[0]]:
                parser.note(f"{tags[0]!r} is read, and {key!r} is not", option="label_column")
        for key in spans if text is not None else ():
            _check_agreement(result, parser.spans(record[key]), (tags[0], key), parser)
    used = {token_key, *tags[:1], *spans, *_DERIVED, parser.text_key, "text", _NESTED}
    meta = {key: value for key, value in record.items() if key not in used}
    result = Record(tokens, result.labels, result.line, text, None, None, meta)
    nested = record.get(_NESTED) if parser.options.labelled else None
    return with_nested(result, nested, parser.source) if nested else result


def _check_agreement(
    tagged: Record, spans: list[Region], keys: tuple[str, str], parser: RecordParser
) -> None:
    words = tagged.items
    offsets = locate(words, tagged.text or "") if are_strings(words) else None
    if offsets is None or not all(isinstance(label, str) for label in tagged.labels):
        return
    marked = Annotation([Span(*span[:3]) for span in spans])
    spelled = to_tags(marked, tagged.text or "", offsets)
    each_token = [(i, i + 1, label) for i, label in enumerate(tagged.labels)]
    is_same = schemes.to_spans(spelled) in (schemes.to_spans(tagged.labels), each_token)
    # No spans at all say nothing against labels of another kind, such as parts of speech.
    if not is_same and (spans or any(len(x) > 2 and is_tag(x) for x in tagged.labels)):
        raise parser.error(f"{keys[0]!r} and {keys[1]!r} disagree", "label_column", keys)


def _with_spans(
    record: dict[str, Any], text: str | None, keys: list[str], parser: RecordParser
) -> AnnotatedText:
    used = [*keys, _ANNOTATOR, *_DERIVED]
    if parser.label_key is not None:  # Beside the chosen labels, the others are outdated.
        used += ["labels"]
    task = (
        parser.token_task(record, used) if text is None else parser.task(record, _TEXT_KEYS, used)
    )
    if not parser.options.labelled or not keys:
        return task
    first, *others = (parser.spans(record[key]) for key in keys)
    for key, other in zip(keys[1:], others, strict=True):
        if {span[:3] for span in other} != {span[:3] for span in first}:
            raise parser.error(f"{keys[0]!r} and {key!r} disagree", "label_column", keys)
    name = parser.annotator(record.get(_ANNOTATOR))
    task.annotations[name] = Annotation(first)
    task.scattered = name is not None
    if text is None:
        task.unit = "unsure tokens"
    parser.note_unread(task.meta)
    return task


def _are_placed(tokens: list[Any]) -> bool:
    return bool(tokens) and isinstance(tokens[0], dict) and "start" in tokens[0]


def _fits_words(tags: list[Any], text: str) -> bool:
    """Whether a text without tokens has a tag for each of its words, and not some topics."""
    spelled = all(isinstance(tag, str) and (is_tag(tag) or tag.isupper()) for tag in tags)
    return spelled and len(tags) == len(text.split()) and (len(tags) > 1 or is_tag(tags[0]))


class JsonWriter(Writer):
    """JSON Lines of tokens and labels, which hold every kind of item and of partial label."""

    def write(self, record: Record) -> None:
        own: dict[str, Any] = {} if record.text is None else {"text": record.text}
        labels, nested = self.layers(record)
        if not are_strings(labels):
            labels = list(map(self._spelled, labels))
        if not are_strings(record.items) and not all(
            isinstance(x, Collection) for x in record.items
        ):
            raise self.losses.error(self.count, f"give words or features, not {show(record.items)}")
        own |= {"tokens": record.items, "labels": labels} | ({_NESTED: nested} if nested else {})
        self.print(
            as_json(self.with_meta(own, record, ["text", "spans", "entities", _NESTED]) | own)
        )

    def _spelled(self, label: object) -> object:
        match label:
            case Not():
                return {"not": self._spelled(label.label)}
            case set() | frozenset():
                return sorted(map(self._spelled, label), key=str)
            case dict() if is_crowd(label):
                return {str(name): self._spelled(vote) for name, vote in label.items()}
            case dict():
                return {str(name): value for name, value in label.items()}
            case str() | int() | None if not isinstance(label, bool):
                return label
            case float() if label.is_integer():
                return label
        raise self.losses.error(
            self.count, f"the label {show(label)} would not read back; give strings or integers"
        )
