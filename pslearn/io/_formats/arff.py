"""Weka's ARFF, dense and sparse, with the multi-label conventions of Mulan and MEKA."""

import contextlib
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pslearn._common import wording
from pslearn.io._diagnostics import show
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import File, Source

MAX_DENSE_CELLS = 1 << 29

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|[{{}}%'"]|[^\s,{{}}%'"][^\s,{{}}%]*+""")
_EMPTY_CELL = re.compile(r"(?:^|,)\s*+,")
_ESCAPE = re.compile(r"\\(?:([0-3][0-7]{2}|[0-7]{1,2})|u([0-9A-Fa-f]{4})|(.))")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_MEKA_COUNT = re.compile(r":.*?-[Cc]\s+(-?[0-9]{1,9})\b")


@dataclass
class _Attribute:
    """`codes` numbers the values of a nominal attribute, and is None for a numeric one."""

    name: str
    codes: dict[str, int] | None = None
    is_text: bool = False


def read_arff(
    path: File, *, labels: int | Sequence[str] | File | None = None, encoding: str | None = None
) -> tuple[Any, Any]:
    r"""Read a dense or sparse ARFF file, keeping each ``?`` as missing.

    Parameters
    ----------
    path : path or open file
        May be compressed.
    labels : int, list of str or path, optional
        The label attributes: how many there are at the end, their names, or Mulan's XML file.
        The default is MEKA's ``-C`` in the relation's name, or else the last attribute.
    encoding : str, optional
        UTF-8 by default.

    Returns
    -------
    X : ndarray or CSR matrix of shape (n_examples, n_features)
        Sparse if the file is. ``?`` is NaN. A nominal attribute of two values is one column of
        0 and 1, and one of more values has a column for each. Strings and dates are left out.
    y : list, or ndarray of shape (n_examples, n_labels)
        With one class attribute, its values, and None for ``?``. Otherwise 0, 1 and NaN, with
        the columns in the order of the file.

    Examples
    --------
    >>> from io import StringIO
    >>> head = "@relation r\n@attribute x numeric\n@attribute a {0,1}\n@attribute b {0,1}\n"
    >>> read_arff(StringIO(head + "@data\n0.5,1,?\n"), labels=2)
    (array([[0.5]]), array([[ 1., nan]]))
    """
    with Source(path, encoding) as source:
        X, y, _ = read_source(source, labels)
        source.warn()
    return X, y


def evidence(source: Source, options: ReadOptions) -> Evidence:
    keywords = {
        line[:20].lower().replace("\t", " ").partition(" ")[0] for line in source.sample[:2000]
    }
    if {"@relation", "@attribute"} <= keywords:
        return Evidence.SIGNATURE
    return Evidence.NAME if source.suffix == ".arff" else Evidence.NONE


def refuse(source: Source, options: ReadOptions) -> Iterator[Record]:
    raise source.error(
        None,
        "ARFF holds rows of features, not sequences; "
        + wording("use read_arff", "it trains a classifier, and cannot be converted"),
    )


def read_source(source: Source, labels: Any) -> tuple[Any, Any, list[str]]:
    """Return X, y and the names of the label attributes."""
    from scipy import sparse

    lines = _statements(source)
    relation, attributes = _read_header(source, lines)
    targets, multi_label = _label_places(source, relation, attributes, labels)
    data, is_sparse = _read_data(source, lines, attributes)
    table = sparse.csr_matrix(data, shape=(len(data[2]) - 1, len(attributes)))
    table.eliminate_zeros()
    # Labels are dense, and so is the first value of a nominal attribute, which rows may leave out.
    sizes = [len(each.codes or ()) for each in attributes if not each.is_text]
    n_dense = sum(size > 2 for size in sizes) if is_sparse else sum(max(n, 1) for n in sizes)
    if table.shape[0] * (len(targets) + n_dense) > MAX_DENSE_CELLS:
        raise source.error(
            None, f"its dense columns are over the limit of {MAX_DENSE_CELLS:,} cells; split it"
        )
    codes = table[:, targets].toarray()
    chosen = [attributes[place] for place in targets]
    y = _indicators(source, codes, chosen) if multi_label else _classes(codes[:, 0], chosen[0])
    X = _features(source, table, attributes, set(targets))
    return (X if is_sparse else X.toarray()), y, [attribute.name for attribute in chosen]


def _statements(source: Source) -> Iterator[tuple[int, list[str]]]:
    """Yield the tokens of each line, without commas and comments. Quotes are kept."""
    for number, line in source.lines():
        if not re.search("""['"%]""", line):
            tokens = line.replace(",", " ").replace("{", " { ").replace("}", " } ").split()
            if _EMPTY_CELL.search(line):
                raise source.error(number, f"{show(line)} has an empty value; write ? for it")
        else:
            tokens = _TOKEN.findall(line)
            tokens = tokens[: tokens.index("%")] if "%" in tokens else tokens
            if "'" in tokens or '"' in tokens:
                raise source.error(number, f"a quote in {show(line)} is not closed")
        if tokens:
            yield number, tokens


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(_unescaped, token[1:-1])


def _unescaped(escape: re.Match[str]) -> str:
    octal, hexadecimal, letter = escape.groups()
    if letter is not None:
        return _ESCAPES.get(letter, letter)
    return chr(int(octal, 8) if octal else int(hexadecimal, 16))


def _read_header(
    source: Source, lines: Iterator[tuple[int, list[str]]]
) -> tuple[str, list[_Attribute]]:
    relation = ""
    attributes: list[_Attribute] = []
    for number, (keyword, *rest) in lines:
        keyword = keyword.lower()
        if keyword == "@data" and attributes and not rest:
            return relation, attributes
        if keyword == "@relation":
            relation = " ".join(map(_unquote, rest))
            continue
        kind = rest[1].lower() if keyword == "@attribute" and len(rest) > 1 else None
        if kind == "{" and rest[-1] == "}" and len(rest) > 3:
            values = dict.fromkeys(map(_unquote, rest[2:-1]))
            codes = {value: code for code, value in enumerate(values)}
            attributes.append(_Attribute(_unquote(rest[0]), codes))
        elif kind in ("numeric", "real", "integer"):
            attributes.append(_Attribute(_unquote(rest[0])))
        elif kind in ("string", "date"):
            attributes.append(_Attribute(_unquote(rest[0]), {}, is_text=True))
        else:
            raise source.error(
                number,
                f"{show(' '.join([keyword, *rest]))} is not @relation, @data, or @attribute with "
                "a name and one of numeric, string, date and {values}",
            )
    raise source.error(None, "there is no @data line, so this is no whole ARFF file")


def _label_places(
    source: Source, relation: str, attributes: list[_Attribute], labels: Any
) -> tuple[list[int], bool]:
    """Return the places of the label attributes, and whether they are yes-or-no labels."""
    total = len(attributes)
    meka = _MEKA_COUNT.search(relation[:1000])
    if labels is None and not meka:
        if total > 2 and all(set(each.codes or ()) == {"0", "1"} for each in attributes[-2:]):
            source.note(
                None, "only the last attribute is the label, of several like it", None, "labels"
            )
        return [total - 1], False
    if labels is None or isinstance(labels, int | np.integer):
        count = -int(meka[1]) if labels is None and meka else int(labels or 0)
        if not 0 < abs(count) <= total or (labels is not None and count < 0):
            raise source.error(None, f"{count} labels do not fit {total} attributes", "labels")
        return list(range(total - count, total) if count > 0 else range(-count)), abs(count) > 1
    places = {attribute.name: place for place, attribute in enumerate(attributes)}
    if isinstance(labels, str) and labels in places:
        return [places[labels]], False
    names = list(labels) if isinstance(labels, list | tuple | set) else _mulan_names(labels)
    unknown = [name for name in names if name not in places]
    if unknown or not names:
        raise source.error(None, f"the file lacks the attributes {show(unknown)}", "labels")
    return sorted({places[name] for name in names}), True


def _mulan_names(path: File) -> list[str]:
    with Source(path) as source:
        elements = source.xml("Mulan's XML list of labels").iter()
    return [each.get("name", "") for each in elements if each.tag.split("}")[-1] == "label"]


def _read_data(
    source: Source, lines: Iterator[tuple[int, list[str]]], attributes: list[_Attribute]
) -> tuple[tuple[Any, Any, Any], bool]:
    """Return CSR arrays of numbers and nominal codes. A value left out is 0, as ARFF says."""
    values, indices, ends = array("d"), array("q"), array("q", [0])
    is_sparse = False
    for number, tokens in lines:
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            source.note(
                number, "example weights are not read" + wording("; pass sample_weight to fit")
            )
            tokens = tokens[:-3]
        places: Sequence[int] = range(len(attributes))
        if tokens[0] == "{":
            is_sparse = True
            places, tokens = _sparse_places(source, number, tokens, len(attributes)), tokens[2:-1:2]
        if len(tokens) != len(places):
            raise source.error(
                number,
                f"there are {len(tokens)} values for {len(places)} attributes. Write ? for a "
                "missing value, and quote values that hold a space or a comma",
            )
        indices.extend(places)
        values.extend(
            _value(source, number, token, attributes[place])
            for place, token in zip(places, tokens, strict=True)
        )
        ends.append(len(values))
    return (np.array(values), np.array(indices), np.array(ends)), is_sparse


def _sparse_places(source: Source, number: int, tokens: list[str], total: int) -> list[int]:
    with contextlib.suppress(ValueError):
        places = list(map(int, tokens[1:-1:2]))
        closed = tokens[-1] == "}" and len(tokens) % 2 == 0
        in_range = not places or 0 <= min(places) <= max(places) < total
        if closed and in_range and len(set(places)) == len(places):
            return places
    raise source.error(
        number,
        f"{show(' '.join(tokens))} is no sparse row, which is {{index value, ...}} with "
        f"different indices from 0 to {total - 1}",
    )


def _value(source: Source, number: int, token: str, attribute: _Attribute) -> float:
    if token == "?":
        return math.nan
    token, codes = _unquote(token), attribute.codes
    if codes is None:
        try:
            if "_" not in token:
                return float(token)
        except ValueError:
            pass
    elif attribute.is_text:
        return codes.setdefault(token, len(codes))
    elif token in codes:
        return codes[token]
    raise source.error(
        number,
        f"the attribute {show(attribute.name)} takes "
        f"{'a number' if codes is None else f'one of {show(list(codes))}'} or ?, not {show(token)}",
    )


def _classes(codes: np.ndarray, attribute: _Attribute) -> list[Any]:
    names = list(attribute.codes or ())
    return [None if c != c else names[int(c)] if names else c for c in codes.tolist()]


def _indicators(source: Source, codes: np.ndarray, attributes: list[_Attribute]) -> np.ndarray:
    for column, attribute in zip(codes.T, attributes, strict=True):
        values = [value.lower() for value in attribute.codes or ()]
        if values in (["1", "0"], ["true", "false"], ["yes", "no"], ["1"]):
            column[:] = 1 - column
        elif values not in ([], ["0"], ["0", "1"], ["false", "true"], ["no", "yes"]) or not (
            np.isin(column[~np.isnan(column)], (0, 1)).all()
        ):
            raise source.error(None, f"the label {show(attribute.name)} is not 0 or 1", "labels")
    return codes


def _features(source: Source, table: Any, attributes: list[_Attribute], labels: set[int]) -> Any:
    from scipy import sparse

    n_rows, table = table.shape[0], table.tocsc()
    rows, values, counts = [], [], []
    for place, attribute in enumerate(attributes):
        if place in labels:
            continue
        if attribute.is_text:
            source.note(None, "a string or date attribute is left out", attribute.name)
            continue
        part = slice(table.indptr[place], table.indptr[place + 1])
        at, stored = table.indices[part], table.data[part]
        names = list(attribute.codes or ())
        if len(names) <= 2 and names != ["1", "0"]:
            columns = [(at, stored)]
        else:
            codes = np.zeros(n_rows)
            codes[at] = stored
            columns = _one_hot(codes, len(names))[: 1 if len(names) == 2 else None]
        for at, stored in columns:
            rows.append(at)
            values.append(stored)
            counts.append(len(at))
    parts = np.concatenate([[], *values]), np.concatenate([np.zeros(0, int), *rows])
    return sparse.csc_matrix((*parts, np.cumsum([0, *counts])), (n_rows, len(counts))).tocsr()


def _one_hot(codes: np.ndarray, n_values: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows and values of each column. A missing value is NaN in the first one."""
    missing = np.isnan(codes)
    filled = np.where(missing, 0, codes).astype(np.intp)
    bounds = np.cumsum(np.bincount(filled, minlength=n_values))[:-1]
    groups = np.split(np.argsort(filled, kind="stable"), bounds)
    return [(rows, np.where(missing[rows], np.nan, 1.0)) for rows in groups]
