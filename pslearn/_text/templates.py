"""The template syntax, compiled to the tables that `_core.features` runs.

::

    columns: word pos          the names of an item's strings (default: word)
    columns: word pos ...      the same, where items may have more strings
    word[-1]                   the word before
    pos[-1]|pos[0]             a pair
    pos[-2..1]|pos[-1..2]      four pairs: ranges advance together
    word[0].suffix3            an attribute
    word.builtin               the built-in word features of that column
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pslearn._text.crfpp import is_crfpp, translated

# In the order of words.h.
ATTRIBUTES = ("text", "lower", "prefix", "suffix", "shape", "pattern", "char", "outside")
MAX_OFFSET = 32
MAX_TEMPLATES = 10_000

# A model file holds its templates written out, so these may change without harm to saved models.
BUILTIN = (
    "w[-1..1]",
    "w[-2..2].lower",
    *(f"w[0].prefix{size}" for size in (2, 3, 4)),
    *(f"w[0].suffix{size}" for size in (1, 2, 3, 4)),
    "w[-1].suffix2",
    "w[1].suffix2",
    "w[0].pattern",
    "w[-2..2].shape",
    "w[-1..0].shape|w[0..1].shape",
    "w[-1].shape|w[0].shape|w[1].shape",
    "w[-2].lower|w[-1].shape|w[0].shape",
    "w[-1].outside|w[0].shape",
    "w[1].outside",
    # Pairs of words overfit, but text tagged character by character (Chinese) needs its pairs.
    "w[-1..0].char|w[0..1].char",
)

_NAME = r"[^\W\d]\w*"
_NUMBER = r"[+-]?[0-9]{1,9}"
_TERM = re.compile(rf"({_NAME})\[({_NUMBER})(?:\.\.({_NUMBER}))?\](?:\.(\w+))?")
_ATTRIBUTE = re.compile(r"(lower|shape|pattern|char|outside)|(prefix|suffix)([1-9][0-9]?)")


class TemplateTerm(NamedTuple):
    column: int
    attribute: int
    size: int
    offset: int


class Templates:
    """Parsed templates. ``lines`` says the same with ranges and built-ins written out."""

    def __init__(self, source: str | Iterable[str]) -> None:
        lines = _lines(source)
        self.columns, self.spare_columns = ["word"], False
        if lines and lines[0][0].startswith("columns:"):
            header = lines.pop(0)[0]
            self.columns = _column_names(header.removesuffix("..."))
            self.spare_columns = header.endswith("...")
        templates: dict[tuple[TemplateTerm, ...], None] = {}
        for line, origin in lines:
            try:
                templates.update(dict.fromkeys(_expand(line, self.columns)))
            except ValueError as error:
                raise ValueError(f"{error} It is {origin}." if origin else str(error)) from None
            if len(templates) > MAX_TEMPLATES:
                raise ValueError(f"There are more than {MAX_TEMPLATES:,} templates. Use fewer.")
        if not templates:
            raise ValueError("templates is empty. Give some, such as ['word[-1..1]'], or None.")
        texts = ["|".join(map(self._spell, terms)) for terms in templates]
        self.lines = ["columns: " + " ".join(self.columns) + " ..." * self.spare_columns, *texts]

        terms = [term for template in templates for term in template]
        fields = {field: i for i, field in enumerate(sorted({term[:3] for term in terms}))}
        encoded = [text.encode() for text in texts]
        self.fields = np.array(list(fields), np.int32)
        self.terms = np.array([(fields[term[:3]], term.offset) for term in terms], np.int32)
        self.term_starts = np.cumsum([0, *map(len, templates)], dtype=np.int32)
        self.texts = b"".join(encoded)
        self.text_starts = np.cumsum([0, *map(len, encoded)], dtype=np.int32)

    def _spell(self, term: TemplateTerm) -> str:
        attribute = f".{ATTRIBUTES[term.attribute]}{term.size or ''}" if term.attribute else ""
        return f"{self.columns[term.column]}[{term.offset}]{attribute}"


def read_templates(source: Any) -> Any:
    """The text of the file that ``source`` names. Any other value comes back as it is."""
    if not (isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source))):
        return source
    try:
        with open(source, encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise ValueError(
            f"The encoding of the templates in {os.fspath(source)!r} is not UTF-8 ({error}). Save "
            "them so, or pass their lines."
        ) from None


def _is_path(text: str) -> bool:
    return os.path.isfile(text) or bool(re.fullmatch(r"[^\[\n]*[/\\][^\[\n]*", text))


def _lines(source: str | Iterable[str]) -> list[tuple[str, str]]:
    """Each line that says something, and where it came from if it was translated."""
    if isinstance(source, str):
        source = source.splitlines()
    if not isinstance(source, list | tuple) or not all(isinstance(s, str) for s in source):
        raise ValueError(
            f"templates must be a list of strings, such as ['word[-1..1]'], got {source!r:.80}."
        )
    if is_crfpp(list(source)):
        return translated(list(source))
    return [(line, "") for line in (s.partition("#")[0].strip() for s in source) if line]


def _column_names(line: str) -> list[str]:
    names = line.removeprefix("columns:").replace(",", " ").split()
    if not names or len(set(names)) < len(names) or not all(re.fullmatch(_NAME, n) for n in names):
        raise ValueError(
            f"In templates, {line!r} must give each column its own name, as in 'columns: word pos'."
        )
    return names


def _expand(line: str, columns: list[str]) -> Iterator[tuple[TemplateTerm, ...]]:
    if builtin := re.fullmatch(rf"({_NAME})\.builtin", line):
        _column(builtin[1], line, columns)
        for template in BUILTIN:
            yield from _expand(template.replace("w[", builtin[1] + "["), columns)
        return
    ranges = [_terms("".join(text.split()), line, columns) for text in line.split("|")]
    count = max(map(len, ranges))
    if any(len(terms) not in (1, count) for terms in ranges):
        raise ValueError(
            f"In the template {line!r}, the ranges differ in length. They advance together, as in "
            "'word[-1..0]|word[0..1]'."
        )
    yield from zip(*(terms * (count // len(terms)) for terms in ranges), strict=True)


def _terms(text: str, line: str, columns: list[str]) -> list[TemplateTerm]:
    match = _TERM.fullmatch(text)
    if not match:
        raise ValueError(
            f"Cannot read {text!r} in the template {line!r}. Write column[offset] or "
            "column[first..last], perhaps with an attribute, as in 'word[-1].lower|word[0]'. "
            "A 'columns:' line must come first."
        )
    column, first, last = _column(match[1], line, columns), int(match[2]), int(match[3] or match[2])
    if not -MAX_OFFSET <= first <= last <= MAX_OFFSET:
        raise ValueError(
            f"In the template {line!r}, offsets must rise and lie within ±{MAX_OFFSET}."
        )
    attribute, size = 0, 0
    if match[4]:
        known = _ATTRIBUTE.fullmatch(match[4])
        if not known:
            raise ValueError(
                f"The template {line!r} has the unknown attribute {match[4]!r}. Use lower, shape, "
                "pattern, char, outside, or prefix or suffix with a length, such as suffix3."
            )
        attribute, size = ATTRIBUTES.index(known[1] or known[2]), int(known[3] or 0)
    return [TemplateTerm(column, attribute, size, offset) for offset in range(first, last + 1)]


def _column(name: str, line: str, columns: list[str]) -> int:
    if name not in columns:
        raise ValueError(
            f"The template {line!r} uses the column {name!r}, but the columns are {columns}. "
            "Name them in a first line, such as 'columns: word pos'."
        )
    return columns.index(name)
