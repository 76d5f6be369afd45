"""Checked views of packed examples."""

from libc.stdint cimport int32_t, int64_t

from .kernels cimport ps_rows
from .oracle cimport Status


cdef class Features:
    cdef ps_rows rows
    cdef readonly Py_ssize_t n_parts
    cdef readonly Py_ssize_t n_weight_rows  # bias, dense and sparse
    cdef object arrays


cdef class Batch:
    cdef const int64_t[::1] offsets
    cdef const int32_t[::1] codes
    cdef const double[::1] sample_weight
    cdef readonly Py_ssize_t n_examples
    cdef readonly Py_ssize_t n_parts
    cdef readonly Py_ssize_t n_codes

    # The number of parts in these examples. Raises if one is out of range.
    cdef Py_ssize_t count(self, const int64_t[::1] examples) except -1
    # Raises unless every part has a code below `n_codes`.
    cdef int check_codes(self, Py_ssize_t n_codes) except -1


cdef int raise_for(Status status, Py_ssize_t example) except -1
