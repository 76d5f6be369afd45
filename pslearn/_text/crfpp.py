"""CRF++'s template syntax, translated to ours.

``U05:%x[-1,0]/%x[0,0]`` joins column 0 of the item before with column 0 of this one. The text
around the macros only names the feature. ``B`` asks for transitions, which a tagger always has.
"""

import re
from collections.abc import Iterator

_MACRO = re.compile(r"%x\[\s*([+-]?[0-9]{1,9})\s*,\s*([0-9]{1,3})\s*\]")
_MOST_MACROS = 32  # in one line, which gives a template for each way of leaving the sequence

Macro = tuple[int, int]  # offset, column


def is_crfpp(lines: list[str]) -> bool:
    return any("%" in line.partition("#")[0] for line in lines)


def translated(lines: list[str]) -> list[tuple[str, str]]:
    """Our lines, each with the place of the line that it came from."""
    found: list[tuple[list[Macro], str]] = []
    header = None
    for number, line in enumerate(map(str.strip, lines), 1):
        if line.startswith("columns:") and not found:
            header = line.partition("#")[0]
        elif not line.startswith("#"):
            place = f"line {number} of the CRF++ templates, {line[:80]!r}"
            if macros := _macros(line, place):
                found.append((macros, place))

    width = 1 + max((column for macros, _ in found for _, column in macros), default=0)
    names = [f"column{k}" for k in range(width)]
    if header is not None:
        names = header.removeprefix("columns:").replace(",", " ").replace("...", " ").split()
        if len(names) < width:
            raise ValueError(
                f"The CRF++ templates read column {width - 1}, counting from 0, but {header!r} "
                f"names only {len(names)}."
            )
    ours = [(f"columns: {' '.join(names)} ...", "")]
    return ours + [(text, place) for macros, place in found for text in _forms(macros, names)]


def _macros(line: str, place: str) -> list[Macro]:
    """None on a line that CRF++ skips, or that asks for a bias or transitions."""
    macros = [(int(offset), int(column)) for offset, column in _MACRO.findall(line)]
    rest, kind = _MACRO.sub("", line), line[:1].upper()
    if "%" in rest or (kind not in ("U", "B") and (macros or "[" in rest)):
        raise ValueError(
            f"Cannot read {place}. A line begins with U, and its macros have the form "
            "%x[row,column], as in 'U01:%x[-1,0]'."
        )
    if kind == "B" and macros:
        raise ValueError(
            f"In {place}, the transitions depend on the items, and ours depend on the two labels "
            "alone. Change the B to U, so that the feature scores the item's own label."
        )
    if len(macros) > _MOST_MACROS:
        raise ValueError(f"There are more than {_MOST_MACROS} macros in {place}.")
    return macros


def _forms(macros: list[Macro], names: list[str]) -> Iterator[str]:
    """CRF++ reads a marker beyond the sequence, where our templates give no feature.

    So there is a template for each span of offsets that may lie inside, with the others outside.
    """
    offsets = {0, *(offset for offset, _ in macros)}
    for first in sorted(offset for offset in offsets if offset <= 0):
        for last in sorted((offset for offset in offsets if offset >= 0), reverse=True):
            yield "|".join(
                f"{names[column]}[{offset}]{'' if first <= offset <= last else '.outside'}"
                for offset, column in macros
            )
