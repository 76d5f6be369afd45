"""The names that people give to a table's columns."""

import re
from collections.abc import Sequence
from numbers import Integral

from pslearn._common import param
from pslearn.io._diagnostics import Diagnostics, show
from pslearn.io._record import ReadOptions

WORD = ("word", "token", "form", "words", "tokens", "wordform", "tokentext", "tok", "text")
TEXT = (*WORD, "sentence", "utterance", "content")
SENTENCE = (
    *("sentenceid", "sentid", "sentenceidx", "sentenceindex", "sentencenumber", "sentenceno"),
    *("sentencenum", "sentnum", "sentno", "sentidx", "sentence", "sent", "sid", "sequenceid"),
    *("seqid", "sequence", "seq", "textid", "exampleid", "utteranceid"),
)
DOCUMENT = ("documentid", "docid", "document", "doc")
TASK = ("task", "taskid", "item", "itemid")  # What crowd platforms call a sentence.
_WHO = ("annotator", "worker", "rater", "coder", "labeler", "labeller", "judge", "turker", "user")
ANNOTATOR = tuple(who + end for who in _WHO for end in ("", "id", "name"))
POSITION = (
    *(what + end for what in ("token", "tok", "word") for end in ("id", "idx", "index", "no")),
    *("position", "tokenposition", "tokennumber"),
)
_LABEL = re.compile(
    r"(ner?|bio|iob2?|entity|gold|chunk)?(tag|label|)s?|word(tag|label)s|class|target"
)
_NO_WORD = re.compile(
    r"[ux]?pos(tag)?|chunk|i?d|index|annotationid|entities|spans|annotations"
    r"|(start|begin|end|stop|onset|offset)(time|char|offset|sec|ms|s)?|time(stamp)?|duration"
)


def plain(name: str) -> str:
    """A column name without case, spaces and punctuation: "Sentence #" is "sentence"."""
    return "".join(filter(str.isalnum, name.casefold()))


def find(names: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The place of the first of `wanted` that is among `names`."""
    spelled = [plain(name) for name in names]
    return next((spelled.index(name) for name in wanted if name in spelled), None)


def names_labels(name: str) -> bool:
    return len(plain(name)) > 1 and _LABEL.fullmatch(plain(name)) is not None


def names_no_words(name: str) -> bool:
    """Whether a column of this name holds labels, ids or times."""
    known = (*SENTENCE, *DOCUMENT, *ANNOTATOR, *POSITION)
    return names_labels(name) or plain(name) in known or bool(_NO_WORD.fullmatch(plain(name)))


def is_header(cells: Sequence[str], options: ReadOptions) -> bool:
    """Whether a row has the names that the user gave, or two of the usual ones."""
    cells = [cell for cell in cells if len(cell) < 100]
    asked = [
        plain(column)
        for given in (options.columns, options.label_column, options.sentence_column)
        for column in (given if isinstance(given, list | tuple) else [given])
        if isinstance(column, str)
    ]
    spelled = set(map(plain, cells))
    if asked and spelled.issuperset(asked):
        return True
    known = {plain(cell) for cell in cells if names_no_words(cell)} | ({"lemma"} & spelled)
    has_subject = not spelled.isdisjoint(TEXT) or any(map(names_labels, cells))
    return has_subject and len(known) + (not spelled.isdisjoint(WORD)) >= 2


def column_index(file: Diagnostics, column: object, option: str, names: Sequence[str]) -> int:
    """The place of a column that the user gave by number or by name."""
    width = len(names)
    if isinstance(column, Integral) and -width <= int(column) < width:
        return int(column) % width
    if isinstance(column, str) and column:
        found = names.index(column) if column in names else find(names, [plain(column) or column])
        if found is not None:
            return found
    titles = ", ".join(show(name) for name in names[:20] if name)
    choices = f" to a number from 0 to {width - 1}" + f" or to one of {titles}" * bool(titles)
    raise file.error(None, f"there is no column {show(column)}. Set " + param(option) + choices)
