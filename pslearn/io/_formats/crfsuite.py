"""CRFsuite's text format: a label, then tab-separated attributes with optional weights."""

import math
import re
from collections.abc import Iterator
from typing import Any

from pslearn._common import wording
from pslearn.io._diagnostics import show
from pslearn.io._labels import LabelParser, is_tag
from pslearn.io._record import Evidence, ReadOptions, Record
from pslearn.io._source import Source

_NAME = re.compile(r"(?:[^:\\]|\\[:\\]?)*+")
_ESCAPE = re.compile(r"\\([:\\])")
_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[-+]?[0-9]++)?|inf|nan)", re.I)


def evidence(source: Source, options: ReadOptions) -> Evidence:
    if (
        options.columns is not None
        or options.label_column is not None
        or options.default == "conll"
    ):
        return Evidence.NONE
    lines = [line.rstrip(" \t") for line in source.sample[:500] if line[:1] not in ("#", "@")]
    rows = [line.split("\t") for line in lines if "\t" in line]
    if not rows or 2 * len(rows) < sum(map(bool, lines)) or all(is_tag(row[-1]) for row in rows):
        return Evidence.NONE
    cells = [cell for row in rows for cell in row[1:]]
    named = sum(len(cell) > 2 and ("=" in cell or ":" in cell) for cell in cells)
    firsts = {row[0] for row in rows}
    if all(is_tag(first) or not first for first in firsts):
        return Evidence.LAYOUT if named or len(set(map(len, rows))) > 1 else Evidence.NONE
    # A word followed by UD feature strings has names too, but there the first column varies most.
    variety = len({tuple(row[1:]) for row in rows}) - len(firsts)
    if 2 * named <= len(cells) or variety < 0:
        return Evidence.NONE
    capitals = all(first == first.upper() for first in firsts)
    return Evidence.LAYOUT if variety or capitals or len(cells) > len(rows) else Evidence.SHAPE


def read(source: Source, options: ReadOptions) -> Iterator[Record]:
    labels = LabelParser(source, options)
    items: list[Any] = []
    cells: list[str] = []
    numbers: list[int] = []
    for number, line in source.lines():
        if not line.strip(" \t"):
            if items:
                yield Record(items, labels(cells, numbers), numbers[0], lines=numbers)
            items, cells, numbers = [], [], []
            continue
        label, *attributes = line.rstrip(" \t").split("\t")
        if not attributes and label.startswith("@weight:"):
            source.note(
                number,
                "sequence weights are not read" + wording("; pass sample_weight to fit"),
                line,
            )
            continue
        if not attributes and " " in label.strip():
            raise source.error(number, f"{show(line)} has no tab before an attribute", "format")
        if "" in attributes:
            attributes = list(filter(None, attributes))
        plain = ":" not in line and "\\" not in line
        items.append(attributes if plain else _weighted(attributes, source, number))
        cells.append(label if plain else _ESCAPE.sub(r"\1", label))
        numbers.append(number)
    if items:
        yield Record(items, labels(cells, numbers), numbers[0], lines=numbers)
    labels.finish()


def _weighted(attributes: list[str], source: Source, line: int) -> list[str] | dict[str, float]:
    """Return the names if all weights are 1, and otherwise a dict from name to weight."""
    pairs = []
    for attribute in attributes:
        end = _NAME.match(attribute).end()  # type: ignore[union-attr]
        name, weight = attribute[:end], attribute[end + 1 :]
        if end < len(attribute) and not _NUMBER.fullmatch(weight):
            kind = r"a colon with no number after it is kept in the name; write \: to say so"
            source.note(line, kind, attribute)
            name, weight = attribute, ""
        if weight and not math.isfinite(float(weight)):
            raise source.error(
                line, rf"the weight in {show(attribute)} is not finite; write \: if it is a name"
            )
        pairs.append((_ESCAPE.sub(r"\1", name), float(weight or 1)))
    if all(value == 1 for _, value in pairs):
        return [name for name, _ in pairs]
    weights: dict[str, float] = {}
    for name, value in pairs:
        weights[name] = weights.get(name, 0.0) + value
    return weights
