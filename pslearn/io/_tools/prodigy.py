"""Prodigy's JSON Lines. What an answer means depends on the view that asked the question."""

import hashlib
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from pslearn._common import as_json
from pslearn._text import Offsets, Span
from pslearn.io._diagnostics import show
from pslearn.io._offsets import depends_on_counting
from pslearn.io._record import Annotation, Evidence, Record
from pslearn.io._standoff import Region, to_tags
from pslearn.io._text import text_of
from pslearn.io._tools.parser import AnnotatedText, RecordParser
from pslearn.io._writer import Writer, as_objects

# In these the annotator marks every span.
_MANUAL_VIEWS = (None, "ner_manual", "spans_manual", "pos_manual", "relations")
# These ask yes or no about the spans shown, and say nothing of the other tokens.
_BINARY_VIEWS = ("ner", "spans", "pos")
_ANSWERS = ("accept", "reject", "ignore")
_NAME_KEYS = ("_annotator_id", "_session_id")
_OWN = ("spans", "answer", "_view_id", "view_id", "versions", "sessions", "_timestamp", *_NAME_KEYS)
# A session that was given no name is called after the time at which the server started.
_UNNAMED = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d$")
_HASH_BYTES = 6  # The page holds numbers as floats, which have 53 bits.
KEYS = {"_view_id", "answer", "spans", *_NAME_KEYS}


def evidence(record: dict[str, Any]) -> Evidence:
    if "_view_id" in record or ("_input_hash" in record and "answer" in record):
        return Evidence.SIGNATURE
    if record.get("answer") in _ANSWERS or "_session_id" in record:
        return Evidence.SYNTAX
    if "_annotator_id" in record or ("_input_hash" in record and "spans" in record):
        return Evidence.SYNTAX
    match record.get("spans"):
        case [{"answer": _}, *_] | [{"token_start": _}, *_]:
            return Evidence.SYNTAX
    return Evidence.NONE


def parse(record: dict[str, Any], parser: RecordParser) -> Iterator[AnnotatedText]:
    key = parser.label_key or "spans"
    task = parser.task(record, ["text"], (key, *_OWN))
    if parser.options.labelled:
        parser.offer_lists(record, but="tokens")
        _add_answer(task, record, record.get(key), parser)
    yield task


def _add_answer(
    task: AnnotatedText, record: dict[str, Any], spans: Any, parser: RecordParser
) -> None:
    name = parser.annotator(record.get(_NAME_KEYS[0]) or record.get(_NAME_KEYS[1]))
    view = record.get("_view_id")
    view = record.get("view_id") if view == "review" else view
    binary = view in _BINARY_VIEWS and bool(spans)
    task.identity = repr(record["_input_hash"]) if "_input_hash" in record else None
    task.scattered = binary or name is not None or task.identity is not None
    task.sessions = True
    if isinstance(name, str) and _UNNAMED.search(name):
        name = None
    has_tokens = view == "blocks" and (spans is not None or "tokens" in record)
    if view not in _MANUAL_VIEWS and view not in _BINARY_VIEWS and not has_tokens:
        parser.note("an answer in a view that does not ask about spans gives no labels", view)
        return
    answer = record.get("answer")
    if answer not in (None, *_ANSWERS):
        raise parser.error(f"the answer {show(answer)} is none of {', '.join(_ANSWERS)}")
    is_rejected = binary and answer == "reject"
    if not (is_rejected or answer == "accept" or (answer is None and spans is not None)):
        return
    parser.expect(spans := spans or [], list, "the spans")
    annotation = task.annotations[name] = Annotation(complete=not binary)
    if any(type(span) is dict and "answer" in span for span in spans):  # Merged yes-or-no answers.
        verdicts = [(x, x.get("answer", answer) if type(x) is dict else answer) for x in spans]
        annotation.spans = parser.spans([x for x, vote in verdicts if vote in ("accept", None)])
        annotation.rejected = parser.spans([x for x, vote in verdicts if vote == "reject"])
        annotation.complete = False
    elif not is_rejected:
        annotation.spans = parser.spans(spans)
    elif len(spans) == 1:
        annotation.rejected = parser.spans(spans)
    else:
        parser.note("rejecting several spans at once rules out none of them")
    marked = task.spans()
    if not depends_on_counting(marked, task.text) or _lie_on_tokens(marked, task.offsets):
        task.unit = "characters"


def _lie_on_tokens(spans: list[Region], offsets: Offsets | None) -> bool:
    starts, ends = map(set, zip(*offsets, strict=True)) if offsets else ((), ())
    return all(span.start in starts and span.end in ends for span in spans)


class ProdigyWriter(Writer):
    """One manual answer for each annotator, or a yes or no for each span of a partial one."""

    def start(self) -> None:
        self._repeats: Counter[int] = Counter()

    def write(self, record: Record) -> None:
        text, offsets = text_of(record)
        tokens = [
            {"text": text[a:b], "start": a, "end": b, "id": i, "ws": text[b : b + 1].isspace()}
            for i, (a, b) in enumerate(offsets)
        ]
        own = {"text": text, "tokens": tokens}
        task = own | self.with_meta(own, record, _OWN)
        answers = [
            answer if name is None else answer | dict.fromkeys(_NAME_KEYS, name)
            for name, annotation in self.marked(record, text, offsets).items()
            for answer in self._answers(annotation, text, offsets)
        ]
        if len(answers) > 1 or any(a["_view_id"] == "ner" or _NAME_KEYS[0] in a for a in answers):
            task.setdefault("_input_hash", self._hash(text))
        for answer in answers or [{}]:
            self.print(as_json(task | answer))

    def _hash(self, text: str) -> int:
        """Prodigy merges the tasks of one hash, even across files. A repeated text gets another."""
        digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=_HASH_BYTES)
        number = int.from_bytes(digest.digest())
        self._repeats[number] += 1
        return number + self._repeats[number] - 1

    def _answers(
        self, annotation: Annotation[Span], text: str, offsets: Offsets
    ) -> list[dict[str, Any]]:
        def answer(spans: list[Span], view: str, verdict: str) -> dict[str, Any]:
            objects = as_objects(spans, text)
            for each in objects:
                each["token_start"] = bisect_right(offsets, each["start"], key=itemgetter(1))
                each["token_end"] = bisect_left(offsets, (each["end"],)) - 1
            return {"spans": objects, "_view_id": view, "answer": verdict}

        known = [span for span in annotation.spans if span.label is not None]
        if annotation.complete and len(known) == len(annotation.spans):
            return [answer(known, "ner_manual", "accept")]
        tags = to_tags(annotation, text, offsets)
        if "O" in tags:
            self.lose("beside missing labels Prodigy cannot hold O, so that becomes missing too")
        accepted = [answer([span], "ner", "accept") for span in known]
        return accepted + [answer([span], "ner", "reject") for span in annotation.rejected]
