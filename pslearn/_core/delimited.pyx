"""Cutting the regular lines of a table into columns, without a Python step for each line."""

from cpython.unicode cimport (
    PyUnicode_DATA,
    PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
    PyUnicode_READ,
    PyUnicode_Substring,
)
from libc.stdint cimport uint32_t

from array import array

cdef enum:
    SLOTS = 4096


cdef class Run:
    """Consecutive rows, as a list of cells for each column that is read.

    `closes` says that a sentence ends after them, and `key` holds their sentence's ids.
    """

    cdef public object lines
    cdef public dict cells
    cdef public bint closes
    cdef public tuple key

    def __init__(self, lines, dict cells, bint closes=False, tuple key=()):
        self.lines, self.cells, self.closes, self.key = lines, cells, closes, key

    def cut(self, list places):
        """The stretches in which these columns do not change, each with their cells as its key."""
        cdef list columns = [self.cells[place] for place in places], parts = [], column
        cdef Py_ssize_t i, start = 0, n = len(self.lines)
        cdef bint changes
        if {len(column) for column in columns} != {n}:
            raise ValueError("each column needs a cell for each line")
        for i in range(1, n + 1):
            changes = i == n
            for column in columns:
                changes = changes or column[i] != column[start]
            if changes:
                cells = {place: own[start:i] for place, own in self.cells.items()}
                key = tuple([column[start] for column in columns])
                parts.append(Run(self.lines[start:i], cells, False, key))
                start = i
        return parts


cdef class Splitter:
    """Yields a `Run` for each stretch of regular lines, and `(number, line)` for any other.

    `blocks` are pieces of text that end with a line end. A regular line comes after line `top`,
    starts with no #, and has `width` cells, none with a space at its edge. Its cell in the first
    `wanted` column is not empty, starts with no <, and is not `special`. A space as `separator`
    stands for any run of spaces and tabs. If `quoted`, a cell may stand in double quotes, and
    holds none. A run takes the empty line after it, and then closes.
    """

    cdef object blocks
    cdef str text
    cdef const void* data
    cdef unsigned int kind
    cdef Py_ssize_t at, size, number, top, width, word
    cdef Py_UCS4 separator
    cdef bint quoted
    cdef tuple special
    cdef long long[::1] starts, ends, wanted
    # Equal cells mostly share one string, which saves making and hashing it again.
    cdef list recent

    def __init__(self, blocks, str separator, width, wanted, top=0, special=(), quoted=False):
        if not wanted or not 0 <= min(wanted) <= max(wanted) < width:
            raise ValueError("the wanted columns must lie within the width")
        self.blocks, self.separator, self.width, self.top = iter(blocks), separator, width, top
        self.wanted, self.word = array("q", wanted), wanted[0]
        self.starts, self.ends = array("q", [0]) * width, array("q", [0]) * width
        self.special, self.quoted = tuple(special), quoted
        self.recent = [""] * SLOTS
        self.number = 1

    def __iter__(self):
        return self

    def __next__(self):
        if not self.has_text():
            raise StopIteration
        cdef Py_ssize_t k, first = self.number, end = self.cut() if first > self.top else -1
        if end < 0:
            return first, self.line()
        cdef list columns = [[] for _ in range(self.wanted.shape[0])]
        while end >= 0:
            for k in range(self.wanted.shape[0]):
                (<list>columns[k]).append(self.cell(self.wanted[k]))
            self.at, self.number = end + 1, self.number + 1
            end = self.cut() if self.at < self.size else -1
        cdef Run run = Run.__new__(Run)
        run.lines, run.key = range(first, self.number), ()
        run.cells = {self.wanted[k]: columns[k] for k in range(self.wanted.shape[0])}
        run.closes = self.at < self.size and self.read(self.at) == "\n"
        self.at, self.number = self.at + run.closes, self.number + run.closes
        return run

    cpdef line(self):
        """The next line as it is, or None at the end."""
        if not self.has_text():
            return None
        cdef Py_ssize_t start = self.at
        self.at, self.number = self.text.find("\n", start) + 1, self.number + 1
        return PyUnicode_Substring(self.text, start, self.at - 1)

    cdef bint has_text(self) except -1:
        if self.at < self.size:
            return True
        cdef str text = next(self.blocks, None)
        if text is None:
            return False
        if not text.endswith("\n"):  # Every scan relies on it.
            raise ValueError("a block must end with a line end")
        self.text, self.at, self.size = text, 0, len(text)
        self.data, self.kind = PyUnicode_DATA(text), PyUnicode_KIND(text)
        return True

    cdef inline Py_UCS4 read(self, Py_ssize_t i) noexcept:
        return PyUnicode_READ(self.kind, <void*>self.data, i)

    cdef Py_ssize_t cut(self) except -2:
        """Mark the cells of the next line, and return its end, or -1 if it is not regular."""
        cdef Py_ssize_t start, stop, i = self.at, n = 0
        cdef Py_UCS4 c = self.read(i), separator = self.separator
        cdef bint blanks = separator == " "
        cdef Py_UCS4 other = separator
        if blanks:
            other = "\t"
        elif self.quoted:
            other = '"'
        if c == "#":
            return -1
        while True:
            while blanks and (c == " " or c == "\t"):
                i += 1
                c = self.read(i)
            if blanks and c == "\n":
                break
            start = i
            if self.quoted and c == '"':
                start = i = i + 1
                while self.read(i) != '"':
                    if self.read(i) == "\n":
                        return -1
                    i += 1
                stop, i = i, i + 1
                c = self.read(i)
            else:
                while c != separator and c != other and c != "\n":
                    i += 1
                    c = self.read(i)
                stop = i
            if n == self.width or not (blanks or c == separator or c == "\n"):
                return -1
            if start < stop and (self.read(start) == " " or self.read(stop - 1) == " "):
                return -1
            self.starts[n], self.ends[n] = start, stop
            n += 1
            if c == "\n":
                break
            i += 1
            c = self.read(i)
        start, stop = self.starts[self.word], self.ends[self.word]
        if n < self.width or start == stop or self.read(start) == "<":
            return -1
        for word in self.special:
            if self.holds(start, stop, word):
                return -1
        return i

    cdef inline bint holds(self, Py_ssize_t start, Py_ssize_t stop, str cell) noexcept:
        if PyUnicode_GET_LENGTH(cell) != stop - start:
            return False
        cdef void* data = PyUnicode_DATA(cell)
        cdef unsigned int kind = PyUnicode_KIND(cell)
        cdef Py_ssize_t i
        for i in range(start, stop):
            if self.read(i) != PyUnicode_READ(kind, data, i - start):
                return False
        return True

    cdef str cell(self, Py_ssize_t column):
        cdef Py_ssize_t i, start = self.starts[column], stop = self.ends[column]
        cdef uint32_t slot = 0
        for i in range(start, stop):
            slot = (slot ^ <uint32_t>self.read(i)) * 16777619u
        slot = (slot ^ (slot >> 15)) % SLOTS
        if not self.holds(start, stop, <str>self.recent[slot]):
            self.recent[slot] = PyUnicode_Substring(self.text, start, stop)
        return self.recent[slot]


def unique_keys(list pairs):
    """A JSON object from its pairs. A key with two different values is an error."""
    cdef dict result = {}
    for key, value in pairs:
        if result.setdefault(key, value) is not value and result[key] != value:
            raise ValueError(f"the key {key[:80]!r} occurs twice in one object")
    return result
