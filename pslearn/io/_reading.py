"""The public readers of sequences."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pslearn.io._record import Column, ReadOptions
from pslearn.io._registry import read_records
from pslearn.io._source import File, Source

_NEVER = 2**30


def _records(
    file: File, encoding: str | None, options: ReadOptions
) -> Iterator[tuple[list[Any], list[Any]]]:
    with Source(file, encoding) as source:
        record = None
        for record in read_records(source, options):
            yield record.items, record.labels
        if record is None:
            source.note(None, "there is no sequence in it")
        source.warn()


@contextmanager
def _young_collections_only() -> Iterator[None]:
    """What is read would set off collections of the caller's whole heap, which free none of it."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], _NEVER)
    try:
        yield
    finally:
        if thresholds[2] != _NEVER:  # else a read on another thread will put them back
            gc.set_threshold(*thresholds)


def _collect(pairs: Iterable[tuple[Any, Any]]) -> tuple[list[list[Any]], list[list[Any]]]:
    sequences, labels = [], []
    with _young_collections_only():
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
        May be compressed with gzip, bzip2 or xz, or be a zip archive of such files.
    format : str, optional
        Detected by default, except for ``"text"``. One of ``"conll"``, ``"conllu"``, ``"csv"``,
        ``"excel"``, ``"parquet"``, ``"crfsuite"``, ``"word-tag"``, ``"line-pairs"``, ``"brat"``,
        ``"webanno"``, ``"spacy"``, ``"json"``, ``"python"`` and ``"text"``; or the tool whose
        records the file has: ``"doccano"``, ``"prodigy"``, ``"label-studio"``, ``"argilla"``,
        ``"dataturks"``, ``"spacy-json"``, ``"spert"`` or ``"gliner"``.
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
        For each item a label, None if it is missing, a set of candidates, ``Not``, or a dict
        from annotator to label.

    Raises
    ------
    FormatError
        With the file, the line and the remedy. Also if no format claims the file, or two do.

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
    options = ReadOptions(
        format=format,
        columns=columns,
        label_column=label_column,
        sentence_column=sentence_column,
        delimiter=delimiter,
        header=header,
        missing_label=missing_label,
        candidates=candidates,
        label_names=label_names,
        tokenizer=tokenizer,
        streaming=False,
    )
    return _collect(_records(path, encoding, options))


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
    return _records(path, encoding, ReadOptions(format=format, **options))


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
    return _collect(_records(path, encoding, ReadOptions(default="conll", **options)))
