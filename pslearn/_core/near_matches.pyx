"""Where a text nearly holds a value: the edit distance to its best stretch (Sellers, 1980)."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t

# Of a character that is lost, added or changed. Another digit makes another number, whereas OCR
# often mistakes a sign, or a character for one of the same shape.
cdef float DIGIT = 3, LETTER = 1, SIGN = 0.5, SAME_SHAPE = 0.25

ctypedef struct Character:
    Py_UCS4 itself
    Py_UCS4 shape
    float price

ctypedef struct Cell:
    float cost
    int32_t start


cdef inline Character _character(Py_UCS4 c, Py_UCS4 shape):
    return Character(c, shape, DIGIT if c.isdigit() else LETTER if c.isalnum() else SIGN)


cdef inline float _change(Character a, Character b) noexcept nogil:
    if a.shape == b.shape:
        return 0 if a.itself == b.itself else SAME_SHAPE
    return a.price if a.price == b.price else LETTER


def near_matches(
    str value not None, str text not None, dict shapes not None, const uint8_t[::1] opens not None
):
    """For each end in `text`, the least cost of editing a stretch into `value`, and its start.

    A stretch may start only where `opens` is set. `shapes` translates a character to one that
    stands for all that look like it.
    """
    cdef str value_shapes = value.translate(shapes), text_shapes = text.translate(shapes)
    cdef Py_ssize_t m = len(value), n = len(text), i, j
    if len(value_shapes) != m or len(text_shapes) != n or opens.shape[0] != n + 1 or n >= 2**31:
        raise ValueError("the text, its shapes and its starts differ in length")
    store = np.empty((m + 1) * (sizeof(Character) + sizeof(Cell)), np.uint8)
    cdef uint8_t[::1] memory = store
    cdef Character* wanted = <Character*> &memory[0]
    cdef Cell* column = <Cell*> (wanted + m + 1)
    result = np.empty(n + 1, np.float32), np.empty(n + 1, np.int32)
    cdef float[::1] costs = result[0]
    cdef int32_t[::1] starts = result[1]
    cdef Character c = Character(0, 0, 0)
    cdef Cell diagonal, best
    for i in range(m + 1):
        column[i] = Cell(INFINITY, 0)
        if i:
            wanted[i] = _character(value[i - 1], value_shapes[i - 1])
    for j in range(n + 1):
        if j:
            c = _character(text[j - 1], text_shapes[j - 1])
        diagonal = column[0]
        column[0].cost += c.price
        if opens[j]:
            column[0] = Cell(0, <int32_t> j)
        for i in range(1, m + 1):
            best = Cell(diagonal.cost + _change(wanted[i], c), diagonal.start)
            diagonal = column[i]
            if diagonal.cost + c.price < best.cost:
                best = Cell(diagonal.cost + c.price, diagonal.start)
            if column[i - 1].cost + wanted[i].price < best.cost:
                best = Cell(column[i - 1].cost + wanted[i].price, column[i - 1].start)
            column[i] = best
        costs[j], starts[j] = column[m].cost, column[m].start
    return result
