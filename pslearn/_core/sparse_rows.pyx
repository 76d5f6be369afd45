"""Undo the sparse encoding of a model file's weights."""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy


def spread(const uint8_t[::1] bits, const uint8_t[::1] values, float[:, ::1] out, int n_columns):
    """Write the float32 ``values``, in turn, to the entries of ``out[:, :n_columns]`` whose bit is
    set. Returns how many bits are set, which may be more than there are values."""
    cdef Py_ssize_t row, column, at = 0, taken = 0, n_values = values.shape[0] // 4
    cdef uint32_t value
    cdef bint is_set
    if not 0 < n_columns <= out.shape[1] or out.shape[0] * n_columns > 8 * bits.shape[0]:
        raise ValueError("the bits do not cover the rows")
    with nogil:
        for row in range(out.shape[0]):
            if _are_clear(&bits[0], at, n_columns):
                at += n_columns
                continue
            for column in range(n_columns):
                is_set = bits[at >> 3] >> (7 - (at & 7)) & 1
                if taken < n_values:  # without a branch on the bit, which nothing predicts
                    memcpy(&value, &values[4 * taken], 4)
                    value *= is_set
                    memcpy(&out[row, column], &value, 4)
                taken += is_set
                at += 1
    return taken


cdef inline bint _are_clear(const uint8_t *bits, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    """Whether the whole bytes that hold these bits are zero."""
    cdef Py_ssize_t at
    for at in range(first >> 3, (first + n + 7) >> 3):
        if bits[at]:
            return False
    return True
