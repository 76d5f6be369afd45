"""The vector work of L-BFGS, fused so that a long vector is read as seldom as it can be.

The penalty is `l2 / 2 * |w|^2 + l1 * |w|_1`. With `l1 > 0` it is smooth within an orthant, so a
step stays in one, as in OWL-QN (Andrew and Gao, 2007). A gradient here leaves out the L1 term.
"""

from cython cimport floating
from libc.math cimport fabs

cdef enum:
    LANES = 16  # separate sums let the compiler use vectors without leave to reorder additions
    BLOCK = 256  # terms are made a block at a time, and then summed in double precision


cdef inline double total(const floating* terms, Py_ssize_t n) noexcept nogil:
    cdef floating[LANES] sums
    cdef double result = 0
    cdef Py_ssize_t i, j
    for j in range(LANES):
        sums[j] = 0
    for i in range(n // LANES):
        for j in range(LANES):
            sums[j] += terms[i * LANES + j]
    for j in range(LANES):
        result += sums[j]
    for i in range(n - n % LANES, n):
        result += terms[i]
    return result


cdef inline floating clip(floating value, floating limit) noexcept nogil:
    return min(max(value, -limit), limit)


cdef Py_ssize_t common_length(tuple vectors) except -1:
    if len({len(vector) for vector in vectors}) != 1 or not len(vectors[0]):
        raise ValueError("the vectors must have one length, and not be empty")
    return len(vectors[0])


def advance(
    const floating[::1] w not None, const floating[::1] direction not None, double length,
    bint stop_at_zero, floating[::1] out not None,
):
    """Set `out` to `w + length * direction`. If asked, a weight that would change sign is zero."""
    cdef Py_ssize_t i, n = common_length((w, direction, out))
    cdef floating moved, t = <floating> length, side = stop_at_zero
    with nogil:
        for i in range(n):
            moved = w[i] + t * direction[i]
            out[i] = 0 if side * w[i] * moved < 0 else moved


def assess(
    const floating[::1] w not None, const floating[::1] slope not None, double l2, double l1,
    floating[::1] gradient not None,
):
    """Set `gradient` from the risk's `slope`. Returns the penalty, and two numbers `a` and `b`.

    If the risk were linear, the objective could fall by `a / (2 * l2) + b`.
    """
    cdef Py_ssize_t block, first, i, m, n = common_length((w, slope, gradient))
    cdef floating[BLOCK] penalties, squares, kinks
    cdef floating x, absorbed, two = <floating> l2, half = <floating> (l2 / 2), one = <floating> l1
    cdef double penalty = 0, a = 0, b = 0
    with nogil:
        for block in range((n + BLOCK - 1) // BLOCK):
            first = block * BLOCK
            m = min(<Py_ssize_t> BLOCK, n - first)
            for i in range(m):
                x, absorbed = w[first + i], clip(slope[first + i], one)
                gradient[first + i] = slope[first + i] + two * x
                squares[i] = gradient[first + i] - absorbed
                squares[i] *= squares[i]
                penalties[i] = half * x * x + one * <floating> fabs(x)
                kinks[i] = one * <floating> fabs(x) + absorbed * x
            penalty += total(&penalties[0], m)
            a += total(&squares[0], m)
            b += total(&kinks[0], m)
    return penalty, a, b


def steepest(
    const floating[::1] w not None, const floating[::1] gradient not None, double l1,
    floating[::1] out not None,
):
    """Set `out` to the objective's shortest subgradient."""
    cdef Py_ssize_t i, n = common_length((w, gradient, out))
    cdef floating one = <floating> l1, pull
    with nogil:
        for i in range(n):
            pull = -clip(gradient[i], one)
            pull = one if w[i] > 0 else pull
            pull = -one if w[i] < 0 else pull
            out[i] = gradient[i] + pull


def align(
    const floating[::1] w not None, const floating[::1] subgradient not None,
    floating[::1] direction not None,
):
    """Let a weight leave zero only towards the side on which the objective falls."""
    cdef Py_ssize_t i, n = common_length((w, subgradient, direction))
    with nogil:
        for i in range(n):
            direction[i] = direction[i] if (w[i] != 0) | (subgradient[i] * direction[i] < 0) else 0


def subtract_from(
    const floating[::1] new_w not None, const floating[::1] new_gradient not None,
    floating[::1] w not None, floating[::1] gradient not None, bint skip_zeros,
):
    """Turn `w` and `gradient` into their changes. If asked, a weight that stayed zero has none."""
    cdef Py_ssize_t i, n = common_length((new_w, new_gradient, w, gradient))
    cdef floating change
    with nogil:
        for i in range(n):
            change = new_gradient[i] - gradient[i]
            gradient[i] = 0 if skip_zeros & (w[i] == 0) & (new_w[i] == 0) else change
            w[i] = new_w[i] - w[i]
