"""The arithmetic of a cutting-plane bundle: products with sparse planes, and the small QP."""

import numpy as np

from libc.math cimport hypot, isfinite, sqrt
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memcpy, memmove

# A long vector is visited a block at a time, and every plane meets a block while it is in the
# cache. A position inside a block fits 16 bits.
cdef enum:
    BLOCK = 32768

cdef struct Entries:
    const double* values
    const uint16_t* positions  # NULL in a dense plane
    const int64_t* starts      # where each block begins in `values` and `positions`


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    # Separate sums let the compiler use vectors without leave to reorder additions.
    cdef double s0 = 0, s1 = 0, s2 = 0, s3 = 0, s4 = 0, s5 = 0, s6 = 0, s7 = 0
    cdef Py_ssize_t i
    for _ in range(n // 8):
        s0 += a[0] * b[0]
        s1 += a[1] * b[1]
        s2 += a[2] * b[2]
        s3 += a[3] * b[3]
        s4 += a[4] * b[4]
        s5 += a[5] * b[5]
        s6 += a[6] * b[6]
        s7 += a[7] * b[7]
        a += 8
        b += 8
    for i in range(n % 8):
        s0 += a[i] * b[i]
    return ((s0 + s2) + (s4 + s6)) + ((s1 + s3) + (s5 + s7))


cdef inline void add(double factor, const double* a, double* out, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] += factor * a[i]


cdef double block_dot(
    const Entries* plane, Py_ssize_t block, const double* x, Py_ssize_t n
) noexcept nogil:
    if plane.positions == NULL:
        return dot(plane.values + block * BLOCK, x, n)
    cdef int64_t i = plane.starts[block], end = plane.starts[block + 1]
    cdef double even = 0, odd = 0
    while i + 1 < end:
        even += plane.values[i] * x[plane.positions[i]]
        odd += plane.values[i + 1] * x[plane.positions[i + 1]]
        i += 2
    if i < end:
        even += plane.values[i] * x[plane.positions[i]]
    return even + odd


cdef void block_add(
    double factor, const Entries* plane, Py_ssize_t block, double* out, Py_ssize_t n
) noexcept nogil:
    cdef int64_t i
    if plane.positions == NULL:
        add(factor, plane.values + block * BLOCK, out, n)
    else:
        for i in range(plane.starts[block], plane.starts[block + 1]):
            out[plane.positions[i]] += factor * plane.values[i]


cdef inline Py_ssize_t count_blocks(Py_ssize_t size) noexcept nogil:
    return (size + BLOCK - 1) // BLOCK


cdef inline Py_ssize_t block_length(Py_ssize_t block, Py_ssize_t size) noexcept nogil:
    return min(<Py_ssize_t> BLOCK, size - block * BLOCK)


cdef class Plane:
    """A copy of ``vector - minus``, without its zeros if more than half of it is zeros."""

    cdef Entries entries
    cdef tuple arrays
    cdef readonly Py_ssize_t size
    cdef readonly Py_ssize_t nbytes

    def __cinit__(self, const double[::1] vector not None, Plane minus=None):
        cdef Py_ssize_t size = vector.shape[0], limit = size // 2, count = 0, block, i, n
        if size == 0 or (minus is not None and minus.size != size):
            raise ValueError("planes must have one length, and not be empty")
        self.size = size
        # Pages past the last non-zero are never touched, so they cost nothing.
        cdef double[::1] values = np.empty(min(size, limit + BLOCK) + 1)
        cdef uint16_t[::1] positions = np.empty(values.shape[0], np.uint16)
        cdef int64_t[::1] starts = np.zeros(count_blocks(size) + 1, np.int64)
        cdef double[::1] scratch = np.empty(block_length(0, size))
        cdef const Entries* less = NULL if minus is None else &minus.entries
        cdef const double* x
        with nogil:
            for block in range(count_blocks(size)):
                x, n = &vector[block * BLOCK], block_length(block, size)
                if less != NULL:
                    memcpy(&scratch[0], x, n * sizeof(double))
                    block_add(-1.0, less, block, &scratch[0], n)
                    x = &scratch[0]
                for i in range(n):  # no branch: a zero is overwritten by the next entry
                    values[count] = x[i]
                    positions[count] = <uint16_t> i
                    count += x[i] != 0
                starts[block + 1] = count
                if count > limit:
                    break
        if count > limit:
            values = np.array(vector)
            if less != NULL:
                for block in range(count_blocks(size)):
                    block_add(-1.0, less, block, &values[block * BLOCK], block_length(block, size))
            self.entries = Entries(&values[0], NULL, NULL)
            self.arrays = (values,)
        else:
            values, positions = np.array(values[:count + 1]), np.array(positions[:count + 1])
            self.entries = Entries(&values[0], &positions[0], &starts[0])
            self.arrays = (values, positions, starts)
        self.nbytes = sum([array.nbytes for array in self.arrays])


cdef unsigned char[::1] gather(tuple planes, Py_ssize_t size):
    """The planes' `Entries` side by side, to be read without the GIL."""
    cdef unsigned char[::1] table = np.empty((len(planes) + 1) * sizeof(Entries), np.uint8)
    cdef Plane plane
    cdef Py_ssize_t i
    for i in range(len(planes)):
        plane = planes[i]
        if plane is None or plane.size != size:
            raise ValueError(f"plane {i} does not have the vector's length, {size}")
        (<Entries*> &table[0])[i] = plane.entries
    return table


def products(planes, const double[::1] vector not None):
    """Each plane's inner product with ``vector``."""
    cdef tuple held = tuple(planes)
    cdef Py_ssize_t size = vector.shape[0], m = len(held), block, i
    cdef unsigned char[::1] table = gather(held, size)
    cdef const Entries* entries = <Entries*> &table[0]
    result = np.zeros(m)
    cdef double[::1] out = result
    with nogil:
        for block in range(count_blocks(size)):
            for i in range(m):
                out[i] += block_dot(
                    entries + i, block, &vector[block * BLOCK], block_length(block, size)
                )
    return result


def combine(
    planes,
    const double[::1] factors not None,
    double scale,
    const double[::1] base not None,
    double[::1] out not None,
):
    """Set ``out`` to ``scale * base + sum(factors * planes)``, and return its squared norm.

    ``out`` may be ``base``.
    """
    cdef tuple held = tuple(planes)
    cdef Py_ssize_t size = out.shape[0], m = len(held), block, i, n
    if factors.shape[0] != m or base.shape[0] != size:
        raise ValueError("give one factor per plane, and a base as long as the output")
    cdef unsigned char[::1] table = gather(held, size)
    cdef const Entries* entries = <Entries*> &table[0]
    cdef const double* source
    cdef double* x
    cdef double square = 0
    with nogil:
        for block in range(count_blocks(size)):
            source, x, n = &base[block * BLOCK], &out[block * BLOCK], block_length(block, size)
            for i in range(n):
                x[i] = scale * source[i]
            for i in range(m):
                if factors[i] != 0:
                    block_add(factors[i], entries + i, block, x, n)
            square += dot(x, x, n)
    return square


def blend(
    const double[::1] old not None,
    const double[::1] new not None,
    double share,
    double[::1] out not None,
):
    """Set ``out``, which may be ``old``, this share of the way from ``old`` to ``new``.

    Returns the squared norms of ``out`` and of ``new``.
    """
    cdef Py_ssize_t size = out.shape[0], block, first, i, n
    if old.shape[0] != size or new.shape[0] != size:
        raise ValueError("the vectors must have one length")
    cdef double square = 0, new_square = 0
    with nogil:
        for block in range(count_blocks(size)):
            first, n = block * BLOCK, block_length(block, size)
            for i in range(first, first + n):
                out[i] = old[i] + share * (new[i] - old[i])
            square += dot(&out[first], &out[first], n)
            new_square += dot(&new[first], &new[first], n)
    return square, new_square


# The Cholesky factor of gram + shift on the active planes. On the simplex a constant shift
# changes no minimiser, and it makes the matrix definite when the planes are affinely independent.
cdef struct Factor:
    double* rows  # lower triangle, `stride` apart
    Py_ssize_t stride
    Py_ssize_t* active
    Py_ssize_t n
    double shift


cdef void forward(const Factor* f, double* x) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(f.n):
        x[i] = (x[i] - dot(f.rows + i * f.stride, x, i)) / f.rows[i * f.stride + i]


cdef void backward(const Factor* f, double* x) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(f.n - 1, -1, -1):
        x[i] /= f.rows[i * f.stride + i]
        add(-x[i], f.rows + i * f.stride, x, i)


cdef void activate(Factor* f, Py_ssize_t plane, const double* gram_row) noexcept nogil:
    cdef double* row = f.rows + f.n * f.stride
    cdef double diagonal = gram_row[plane] + f.shift
    cdef Py_ssize_t i
    for i in range(f.n):
        row[i] = gram_row[f.active[i]] + f.shift
    forward(f, row)
    # A dependent plane gets a tiny pivot. The long step that follows drives another plane out.
    row[f.n] = sqrt(max(diagonal - dot(row, row, f.n), 1e-14 * diagonal))
    f.active[f.n] = plane
    f.n += 1


cdef void activate_start(Factor* f, const double* gram, double* x, Py_ssize_t m) noexcept nogil:
    """Activate the planes that `x` uses, less those that depend on earlier ones.

    The factor bears one tiny pivot, but the errors of several multiply. A plane that is left out
    loses its weight, and enters again if it is needed.
    """
    cdef Py_ssize_t i
    cdef double pivot, kept = 0
    for i in range(m):
        if not x[i] > 0:
            continue
        activate(f, i, gram + i * m)
        pivot = f.rows[(f.n - 1) * (f.stride + 1)]
        if pivot * pivot < 1e-11 * (gram[i * m + i] + f.shift):
            f.n -= 1
            x[i] = 0
        kept += x[i]
    for i in range(m):
        x[i] /= kept


cdef void deactivate(Factor* f, Py_ssize_t at, double* cosines, double* sines) noexcept nogil:
    """Delete a row, and rotate those below it back into a triangle."""
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double a, b, length
    f.n -= 1
    for i in range(at, f.n):
        f.active[i] = f.active[i + 1]
        row = f.rows + i * f.stride
        memmove(row, row + f.stride, (i + 2) * sizeof(double))
        a = row[at]
        for j in range(at, i):
            b = row[j + 1]
            row[j] = cosines[j] * a + sines[j] * b
            a = cosines[j] * b - sines[j] * a
        length = hypot(a, row[i + 1])
        cosines[i], sines[i], row[i] = a / length, row[i + 1] / length, length


def solve_simplex(
    const double[:, ::1] gram not None,
    const double[::1] linear not None,
    double[::1] x not None,
    double tol,
):
    """Minimise ``x' gram x / 2 - linear' x`` over the simplex, in place, from a feasible ``x``.

    An active-set method. It stops within ``tol`` of the minimum, or where rounding ends progress,
    and ``x`` is feasible either way.
    """
    cdef Py_ssize_t m = x.shape[0], i, leaving, entering = -1, n_refined = 0
    if m == 0 or gram.shape[0] != m or gram.shape[1] != m or linear.shape[0] != m:
        raise ValueError("gram must be (m, m), and linear and x (m,), with m at least 1")
    cdef double[:, ::1] work = np.empty((m + 3, m))
    cdef Py_ssize_t[::1] active = np.empty(m, np.intp)
    cdef Factor f = Factor(&work[3, 0], m, &active[0], 0, 0.0)
    cdef double* slope = &work[0, 0]
    cdef double* step = &work[1, 0]
    cdef double* ones = &work[2, 0]
    cdef double level, length, total = 0
    for i in range(m):
        if not x[i] >= 0:
            raise ValueError(f"x[{i}] is {x[i]}: x must lie on the simplex")
        total += x[i]
        f.shift += x[i] * gram[i, i]
    if not 0.5 < total < 2:
        raise ValueError(f"x sums to {total}: x must lie on the simplex")
    if not f.shift > 0:
        f.shift = np.max(gram) or 1.0
    with nogil:
        activate_start(&f, &gram[0, 0], &x[0], m)
        for i in range(m):
            slope[i] = dot(&gram[i, 0], &x[0], m) - linear[i]
        for _ in range(20 * m + 100):
            # The Newton step on the active planes that keeps the sum.
            level = dot(slope, &x[0], m)
            for i in range(f.n):
                step[i], ones[i] = level - slope[active[i]], 1.0
            forward(&f, step)
            forward(&f, ones)
            add(-dot(step, ones, f.n) / dot(ones, ones, f.n), ones, step, f.n)
            backward(&f, step)
            if not isfinite(dot(step, step, f.n)):
                break
            length, leaving = 1.0, -1
            for i in range(f.n):
                if x[active[i]] + length * step[i] < 0:
                    length, leaving = -x[active[i]] / step[i], i
            if leaving >= 0 and (f.n == 1 or (length == 0 and active[leaving] == entering)):
                break
            for i in range(f.n):
                x[active[i]] = max(x[active[i]] + length * step[i], 0.0)
            if leaving >= 0:
                x[active[leaving]] = 0
                deactivate(&f, leaving, step, ones)
                for i in range(f.n):  # a Newton step shrinks the slopes' spread in proportion
                    slope[active[i]] = level + (1 - length) * (slope[active[i]] - level)
                continue
            entering = 0
            for i in range(m):
                slope[i] = dot(&gram[i, 0], &x[0], m) - linear[i]
                if slope[i] < slope[entering]:
                    entering = i
            if dot(slope, &x[0], m) - slope[entering] <= tol:
                break
            for i in range(f.n):
                if active[i] == entering:  # only rounding leaves an active plane the steepest
                    n_refined += 1
                    break
            else:
                activate(&f, entering, &gram[entering, 0])
            if n_refined > 3:
                break
        total = 0
        for i in range(m):
            total += x[i]
        for i in range(m):
            x[i] /= total
