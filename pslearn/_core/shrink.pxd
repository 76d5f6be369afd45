"""The L1 penalty under stochastic steps."""

from libc.stdint cimport int32_t, int64_t


cdef class Shrinker:
    cdef object sgd
    cdef void* weights
    cdef void* update_sum
    cdef void* applied
    cdef tuple arrays
    cdef const float[:, ::1] rows
    cdef Py_ssize_t n_rows, width
    cdef bint wide
    cdef double l1, l2, rate, first_allowance
    cdef int64_t first_step

    cdef double allowance(self, int64_t n_steps) noexcept nogil

    # Charge these `n` rows, or the first `n` if `rows` is NULL, what they owe after `n_steps`.
    cdef void charge(
        self, const int32_t* rows, Py_ssize_t n, int64_t n_steps, double mass
    ) noexcept nogil
