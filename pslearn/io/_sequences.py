"""Reading sequences from any supported format: detection, and the public functions."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from pslearn.io import _conll, _conllu, _crfsuite, _exports, _json, _table, _text
from pslearn.io._record import BLANKS, Column, Options, Record, is_tag
from pslearn.io._source import File, Source


def _refuse_arff(source: Source, options: Options) -> Iterator[Record]:
    raise source.error(None, "ARFF holds rows of features, not sequences; use read_arff")


READERS: dict[str, Callable[[Source, Options], Iterator[Record]]] = {
    "conll": _conll.read,
    "conllu": _conllu.read,
    "crfsuite": _crfsuite.read,
    "csv": _table.read,
    "json": _exports.read,
    "text": _text.read,
    "arff": _refuse_arff,
}
_ALIASES = {"tsv": "csv"} | dict.fromkeys(["jsonl", "doccano", "prodigy", "label-studio"], "json")


def choose_format(
    source: Source, options: Options, name: str | None, classes: Collection[str] | None = None
) -> str:
    """Check or detect the format. Plain text is only considered given a model's `classes`."""
    if name is not None:
        if name not in READERS and name not in _ALIASES:
            raise ValueError(f"unknown format {name!r}; use one of {', '.join(READERS)}")
        return _ALIASES.get(name, name)
    sample = source.sample
    suffix = PurePath(re.sub(r"\.(gz|bz2|xz)$", "", source.name.lower())).suffix
    if _json.matches(sample, suffix):
        return "json"
    keywords = {line.lower().replace("\t", " ").partition(" ")[0] for line in sample[:2000]}
    if suffix == ".arff" or {"@relation", "@attribute"} <= keywords:
        return "arff"
    if suffix in (".conllu", ".conllup") or _conllu.matches(sample):
        return "conllu"
    if _table.matches(sample, options, suffix):
        return "csv"
    if options.columns is options.label_column is None and _crfsuite.matches(sample):
        return "crfsuite"
    told = options.columns is not None or options.delimiter or suffix in (".conll", ".tsv", ".iob")
    return "text" if classes is not None and not told and _is_prose(sample, classes) else "conll"


def _is_prose(sample: list[str], classes: Collection[str]) -> bool:
    lines = [line for _, line in _conll.data_lines(sample)][:500]
    rows = [_conll.split_blanks(line) for line in lines]
    width, count = _conll.commonest(map(len, rows))
    if any(line.startswith("-DOCSTART-") for line in sample[:3]):
        return False
    if width == 1:
        one_token = sum(len(_text.tokenize(line)) == 1 for line in lines)
        tagged = any(len(row) == 2 and len(row[1]) > 2 and is_tag(row[1]) for row in rows)
        return not tagged and (len(lines) < 2 or one_token < 0.7 * len(lines))
    last = [row[-1] for row in rows if len(row) == width]
    labels = sum(cell in classes or is_tag(cell) or cell in BLANKS for cell in last)
    if any(map(str.isalnum, "".join(last))) and 2 * labels > len(last) and 3 * count > len(rows):
        return False
    regular = count >= 0.9 * len(rows)
    tabs = all("\t" in line for line in lines)
    return not (regular and (tabs or 2 * sum(map(str.isupper, last)) > len(last) > 2))


def _records(
    file: File, name: str | None, encoding: str | None, options: Options
) -> Iterator[tuple[list[Any], list[Any]]]:
    with contextlib.closing(Source(file, encoding)) as source:
        if name == "columns":
            name = choose_format(source, options, None)
            name = name if name in ("conllu", "csv", "json", "arff") else "conll"
        record = None
        for record in READERS[choose_format(source, options, name)](source, options):
            yield record.items, record.labels
        if record is None:
            source.note(None, "there is no sequence in it")
        source.warn()


def _collect(pairs: Iterable[tuple[Any, Any]]) -> tuple[list[list[Any]], list[list[Any]]]:
    sequences, labels = [], []
    for items, tags in pairs:
        sequences.append(items)
        labels.append(tags)
    return sequences, labels


def read_sequences(
    path: File,
    *,
    format: str | None = None,
    encoding: str | None = None,
    columns: Column | Sequence[Column] | None = None,
    label_column: Column | Sequence[Column] | slice | None = None,
    sentence_column: Column | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    missing_label: Any = None,
    candidates: str | None = None,
    label_names: Mapping[Any, Any] | Sequence[Any] | None = None,
    tokenizer: Callable[[str], Iterable[tuple[int, int]]] | None = None,
) -> tuple[list[list[Any]], list[list[Any]]]:
    r"""Read labelled sequences from a file, ready for ``SequenceTagger.fit``.

    Parameters
    ----------
    path : path or open file
        May be compressed with gzip, bzip2 or xz.
    format : {"conll", "conllu", "crfsuite", "csv", "json", "text"}, optional
        Detected by default, except for ``"text"``. ``"csv"`` includes TSV. ``"json"`` includes
        JSON Lines and the exports of doccano, Prodigy and Label Studio.
    encoding : str, optional
        UTF-8 by default. A byte-order mark takes precedence.
    columns : int, str or list of them, optional
        The column of the words, by number from 0 or by name; in JSON, the key of the tokens or
        text. With a list, each item is a tuple of those columns, for ``templates``.
    label_column : int, str, list of them or slice, optional
        The column or key of the labels. A list or slice gives one column for each annotator.
    sentence_column : int or str, optional
        The column of a CSV or TSV file whose change starts a sentence.
    delimiter : str, optional
        The character between columns. ``" "`` stands for any run of spaces and tabs.
    header : bool, optional
        Whether the first row names the columns. Detected by default.
    missing_label : value or list, optional
        Labels to return as None. With several annotator columns, the default is ``"?"``.
    candidates : str, optional
        The separator in labels such as ``B-PER|B-ORG``, which then become sets.
    label_names : list or dict, optional
        Names for numbered labels: a list, or a dict from number to name or from name to number.
    tokenizer : callable, optional
        Takes a text and returns ``(start, end)`` for each token. The default is `tokenize`.

    Returns
    -------
    sequences : list of lists
        Words, tuples of columns, or CRFsuite's attributes.
    labels : list of lists
        For each item a label, None if it is missing, a set of candidates, or a dict from
        annotator to label.

    Raises
    ------
    FormatError
        With the file, the line and the remedy.

    Warns
    -----
    FormatWarning
        Once for each kind of doubtful thing, with its count and its first line.

    Examples
    --------
    >>> from io import StringIO
    >>> export = StringIO('{"text": "Ada left Paris.", "label": [[0, 3, "PER"]]}')
    >>> read_sequences(export)
    ([['Ada', 'left', 'Paris', '.']], [['B-PER', 'O', 'O', 'O']])
    """
    options = Options(
        columns=columns,
        label_column=label_column,
        sentence_column=sentence_column,
        delimiter=delimiter,
        header=header,
        missing_label=missing_label,
        candidates=candidates,
        label_names=label_names,
        tokenizer=tokenizer,
    )
    return _collect(_records(path, format, encoding, options))


def iter_sequences(
    path: File, *, format: str | None = None, encoding: str | None = None, **options: Any
) -> Iterator[tuple[list[Any], list[Any]]]:
    r"""Yield ``(items, labels)`` for one sequence at a time, for files larger than memory.

    The parameters are those of `read_sequences`. Warnings come after the last sequence.

    Examples
    --------
    >>> from io import StringIO
    >>> next(iter_sequences(StringIO("Ada B-PER\nleft O\n\nBye O\n")))
    (['Ada', 'left'], ['B-PER', 'O'])
    """
    return _records(path, format, encoding, Options(**options))


def read_conll(
    path: File, *, encoding: str | None = None, **options: Any
) -> tuple[list[list[Any]], list[list[Any]]]:
    r"""Read a CoNLL or CoNLL-U file, and return its sentences and labels as written.

    By default the word is the first column and the label the last; in CoNLL-U they are FORM and
    UPOS. The parameters, but for ``format``, and the result are those of `read_sequences`.

    Examples
    --------
    >>> from io import StringIO
    >>> read_conll(StringIO("Ada NNP B-PER\nleft VBD _\n"), missing_label="_")
    ([['Ada', 'left']], [['B-PER', None]])
    """
    return _collect(_records(path, "columns", encoding, Options(**options)))
