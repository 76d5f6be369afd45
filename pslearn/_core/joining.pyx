"""Join the weights of stochastic descents that ran side by side. See `solvers._mixing`."""

from cython cimport floating
from libc.stdlib cimport free, malloc

from .evaluator cimport table_address


cdef double add_rows(
    floating* total, floating** parts, Py_ssize_t n_parts, floating own, const float[::1] factors,
    Py_ssize_t width, floating* change,
) noexcept nogil:
    cdef Py_ssize_t row, k, j
    cdef floating factor
    cdef double squares = 0
    cdef floating* out
    cdef const floating* part
    cdef floating* sums = change + width
    for row in range(factors.shape[0]):
        out, factor = total + row * width, factors[row]
        for j in range(width):
            change[j] = own * out[j]
        for k in range(n_parts):
            part = parts[k] + row * width
            for j in range(width):
                change[j] += part[j]
        if row % 64 == 0:
            for j in range(width):
                sums[j] = 0
        for j in range(width):
            out[j] += factor * change[j]
            sums[j] += out[j] * out[j]
        if row % 64 == 63 or row + 1 == factors.shape[0]:
            for j in range(width):
                squares += sums[j]
    return squares


def add_scaled_rows(total, parts, double own, const float[::1] factors not None):
    """`total += factors[:, None] * (own * total + sum(parts))`. Returns its squared norm."""
    cdef bint wide = total.itemsize == 8
    cdef Py_ssize_t k, n = len(parts), n_rows = factors.shape[0], width = total.shape[1]
    cdef void* out = table_address(total, n_rows, width, wide, True)
    cdef void** tables = <void**> malloc(8 * (n + 2 * width))
    cdef double squares
    if tables == NULL:
        raise MemoryError
    try:
        for k in range(n):
            tables[k] = table_address(parts[k], n_rows, width, wide, False)
        with nogil:
            if wide:
                squares = add_rows(
                    <double*> out, <double**> tables, n, own, factors, width, <double*> (tables + n)
                )
            else:
                squares = add_rows(
                    <float*> out, <float**> tables, n, <float> own, factors, width,
                    <float*> (tables + n),
                )
    finally:
        free(tables)
    return squares
