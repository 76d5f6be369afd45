"""The compiled splitter of lines, against the csv module and str.split."""

import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pslearn._core.delimited import Run, Splitter

CELL = st.text('ab é😀"#<,\t', max_size=3) | st.sampled_from(["a", "b", '"a,b"', "北"])


def cells_of(line, separator):
    if separator == ",":
        return next(csv.reader([line], strict=True))
    return line.split("\t") if separator == "\t" else line.split()


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.lists(CELL, max_size=3), max_size=8), st.sampled_from(", \t"), st.integers(1, 4))
def test_each_line_comes_once_as_it_is_or_as_its_cells(rows, separator, size):
    lines = list(map(separator.join, rows))
    blocks = ["\n".join(lines[i : i + size]) + "\n" for i in range(0, len(lines), size)]
    numbers = []
    for part in Splitter(blocks, separator, 2, [1, 0], special=["b"], quoted=separator == ","):
        if not isinstance(part, Run):
            numbers.append(part[0])
            assert part[1] == lines[part[0] - 1] != f"a{separator}a"
            continue
        for number, *cells in zip(part.lines, part.cells[0], part.cells[1], strict=True):
            assert cells == cells_of(lines[number - 1], separator) and cells[1] not in ("", "b")
        numbers += [*part.lines, *[part.lines[-1] + 1] * part.closes]
        assert not part.closes or not lines[numbers[-1] - 1]
    assert numbers == list(range(1, len(lines) + 1))


def test_it_reads_nothing_outside_its_text():
    with pytest.raises(ValueError, match="line end"):
        list(Splitter(["a b"], " ", 2, [0]))
    with pytest.raises(ValueError, match="width"):
        Splitter(["a b\n"], " ", 2, [2])
