"""The labellings that one example keeps, and the small QP over their shares."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy

cdef struct Kept:
    Py_ssize_t count, room
    double* distances  # (room, room). The one allocation starts here.
    double* shares
    double* offsets
    int32_t* idle
    int32_t* labels    # (room, parts)


cdef inline bint grow(Kept* kept, Py_ssize_t room, Py_ssize_t n) noexcept nogil:
    cdef Kept new = kept[0]
    cdef Py_ssize_t k, m = kept.count
    new.room = room
    new.distances = <double*> malloc(room * (8 * (room + 2) + 4 * (n + 1)))
    if new.distances == NULL:
        return False
    new.shares = new.distances + room * room
    new.offsets = new.shares + room
    new.idle = <int32_t*> (new.offsets + room)
    new.labels = new.idle + room
    for k in range(m):
        memcpy(new.distances + k * room, kept.distances + k * kept.room, 8 * m)
        memcpy(new.labels + k * n, kept.labels + k * n, 4 * n)
        new.shares[k], new.offsets[k], new.idle[k] = kept.shares[k], kept.offsets[k], kept.idle[k]
    free(kept.distances)
    kept[0] = new
    return True


cdef inline void drop(Kept* kept, Py_ssize_t k, Py_ssize_t n) noexcept nogil:
    """The last labelling takes the place of number `k`."""
    kept.count -= 1
    cdef Py_ssize_t j, last = kept.count, room = kept.room
    if k == last:
        return
    memcpy(kept.labels + k * n, kept.labels + last * n, 4 * n)
    kept.shares[k], kept.offsets[k] = kept.shares[last], kept.offsets[last]
    kept.idle[k] = kept.idle[last]
    for j in range(last):
        kept.distances[k * room + j] = kept.distances[last * room + j]
        kept.distances[j * room + k] = kept.distances[last * room + j]
    kept.distances[k * room + k] = 0


cdef inline Py_ssize_t find(const Kept* kept, const int32_t* labels, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(kept.count):
        if memcmp(kept.labels + k * n, labels, 4 * n) == 0:
            return k
    return -1


cdef inline double transfer(double rise, double curvature, double share) noexcept nogil:
    """How much of a share is best moved to a plane that is higher by `rise`."""
    return rise / curvature if rise < curvature * share else share


cdef inline double balance(
    Kept* kept, double* values, double scale, double enough, double* moved
) noexcept nogil:
    """Move shares from low planes to high ones, a pair at a time, and add the changes to `moved`.

    Returns the example's duality gap before that, and stops at the share `enough` of it.
    """
    cdef Py_ssize_t k, high, low, m = kept.count
    cdef double gap, first_gap = -1, amount, rise, gain, best
    cdef const double* from_high
    cdef const double* from_low
    for _ in range(4 * m):
        high = 0
        for k in range(m):
            if values[k] > values[high]:
                high = k
        from_high = kept.distances + high * kept.room
        gap, best, low = 0, 0, -1
        for k in range(m):
            rise = values[high] - values[k]
            if kept.shares[k] > 0 and rise > 0:
                gap += kept.shares[k] * rise
                gain = rise * transfer(rise, scale * from_high[k], kept.shares[k])
                if gain > best:
                    best, low = gain, k
        if first_gap < 0:
            first_gap = gap
        if low < 0 or gap <= enough * first_gap:
            break
        amount = transfer(values[high] - values[low], scale * from_high[low], kept.shares[low])
        kept.shares[high] += amount
        kept.shares[low] -= amount
        moved[high] += amount
        moved[low] -= amount
        from_low = kept.distances + low * kept.room
        for k in range(m):
            values[k] += 0.5 * scale * amount * (from_high[k] - from_low[k])
    return first_gap
