"""The public writer of sequences, and a file that records are written to one at a time."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import PurePath
from typing import Any

import numpy as np

from pslearn._common import param
from pslearn._core.standoff import are_strings
from pslearn._storage import replacing
from pslearn._text import locate, schemes
from pslearn.annotation import Not
from pslearn.io._diagnostics import show
from pslearn.io._labels import BLANKS
from pslearn.io._record import Record
from pslearn.io._registry import ALIASES, WRITERS
from pslearn.io._source import File
from pslearn.io._text import word_of
from pslearn.io._tools.label_studio_writer import controls_of
from pslearn.io._writer import Writer, is_crowd

_COMPRESSED: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}


def write_sequences(
    path: File,
    X: Iterable[Iterable[Any]],
    y: Iterable[Iterable[Any]] | None = None,
    format: str = "conll",
    *,
    texts: Iterable[str] | None = None,
    metadata: Iterable[Mapping[str, Any]] | None = None,
    label_config: str | os.PathLike[str] | None = None,
) -> None:
    """Write labelled sequences for an annotation tool or another library.

    Parameters
    ----------
    path : path or open file
        A path is replaced only once the new file is whole. One that ends in ``.gz``, ``.bz2`` or
        ``.xz`` is compressed.
    X : list of lists
        The words of each sequence. ``"conll"`` also takes tuples of columns, and ``"json"``
        features.
    y : list of lists, optional
        Labels as `read_sequences` returns them, partial ones included. By default all are missing.
    format : {"conll", "doccano", "prodigy", "label-studio", "spacy", "json"}, default "conll"
        ``"spacy"`` is a DocBin, and needs the ``spacy`` extra.
    texts : list of str, optional
        The text that each sequence was cut from. By default its words with spaces between them.
    metadata : list of dicts, optional
        What to keep with each sequence, such as its ``"id"``.
    label_config : path, optional
        For ``"label-studio"``, the project's labelling configuration as an XML file, whose names
        the tasks then use. By default those are ``label`` and ``text``.

    Warns
    -----
    FormatWarning
        Once for each kind of thing that the format cannot hold, with its first sequence.

    Examples
    --------
    >>> import sys
    >>> write_sequences(sys.stdout, [["Ada", "left"]], [["B-PER", "O"]], format="doccano")
    {"text": "Ada left", "label": [[0, 3, "PER"]]}
    """
    sequences = [_listed(items, "X") for items in X]
    given = {"y": y, "texts": texts, "metadata": metadata}
    lists = {k: [None] * len(sequences) if v is None else list(v) for k, v in given.items()}
    for name, values in lists.items():
        if len(values) != len(sequences):
            raise ValueError(f"X has {len(sequences)} sequences, and {name} has {len(values)}")
    records = [
        _record(i, items, lists["y"][i], lists["texts"][i], lists["metadata"][i])
        for i, items in enumerate(sequences)
    ]
    with writing(path, format, are_span_tags(records), False, label_config) as writer:
        for record in records:
            writer.add(record)


@contextlib.contextmanager
def writing(
    path: File,
    format: str,
    span_tags: bool,
    predicted: bool = False,
    label_config: str | os.PathLike[str] | None = None,
) -> Iterator[Writer]:
    """Open a writer, which at its end warns of what the format could not hold."""
    kind = WRITERS.get(ALIASES.get(format, format))
    if kind is None:
        raise ValueError(f"cannot write the format {format!r}; use one of {', '.join(WRITERS)}")
    if label_config is not None and format != "label-studio":
        raise ValueError(param("label_config") + " is only for Label Studio's format")
    controls = None if label_config is None else controls_of(label_config)
    file: Any
    with contextlib.ExitStack() as stack:
        if isinstance(path, str | os.PathLike):
            name, file = os.fspath(path), stack.enter_context(replacing(path))
            if module := _COMPRESSED.get(PurePath(name).suffix):
                file = stack.enter_context(module.open(file, "wb"))
        else:
            name, file = str(getattr(path, "name", "<stream>")), path
            if isinstance(path, io.TextIOBase) and kind.is_binary:
                raise ValueError(f"the format {format!r} is binary; open the file with 'wb'")
        writer = kind(file, name, span_tags, predicted, controls)
        yield writer
        writer.close()


def are_span_tags(records: Iterable[Record]) -> bool:
    """Whether the labels of these records are tags such as B-PER."""
    classes: set[Any] = set()
    for record in records:
        if are_strings(record.labels):
            classes.update(record.labels)
            continue
        for label in record.labels:
            for vote in label.values() if is_crowd(label) else [label]:
                vote = vote.label if isinstance(vote, Not) else vote
                classes.update(vote if isinstance(vote, Set | dict) else [vote])
    classes -= {None, *BLANKS}
    return schemes.look_like_tags(classes)


def _record(number: int, items: list[Any], labels: Any, text: Any, meta: Any) -> Record:
    labels = [None] * len(items) if labels is None else _listed(labels, "y")
    if len(labels) != len(items):
        raise ValueError(f"sequence {number} has {len(items)} items and {len(labels)} labels")
    if text is not None and not (
        isinstance(text, str) and locate(list(map(word_of, items)), text) is not None
    ):
        raise ValueError(f"the words of sequence {number} do not lie in its text, {show(text)}")
    if not isinstance(meta, Mapping | None):
        raise ValueError(f"the metadata of sequence {number} must be a dict, not {show(meta)}")
    meta = meta and {str(key): value for key, value in meta.items()}
    if not are_strings(labels):
        labels = list(map(_plain, labels))
    return Record(items, labels, number, text, None, None, meta)


def _listed(values: Any, name: str) -> list[Any]:
    if type(values) is list:
        return values
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"{name} holds {show(values)} where it needs a list for each sequence")
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _plain(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, Mapping):
        return {_plain(key): _plain(value) for key, value in label.items()} or None
    if isinstance(label, Set | list):
        return set(map(_plain, label))
    is_missing = label is np.ma.masked or str(label) == "<NA>" or label != label
    return None if is_missing else label
