"""The base of all oracles."""

import numpy as np

from .padding cimport ps_stride


def padded_width(n_states):
    """Columns in a table row: a whole number of 256-bit float32 vectors, on every machine."""
    return ps_stride(n_states)


cdef class Oracle:
    def __init__(self, int n_states, Py_ssize_t n_pairwise_rows, dtype):
        if n_states < 1:
            raise ValueError(f"an oracle needs at least one state, got {n_states}")
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise ValueError(f"scores must be float32 or float64, got {np.dtype(dtype)}")
        self.n_states = n_states
        self.stride = padded_width(n_states)
        self.n_pairwise_rows = n_pairwise_rows
        self.wide = np.dtype(dtype) == np.float64

    cdef void bind(self, const void* pairwise) noexcept nogil:
        self.pairwise = pairwise

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        return UNSUPPORTED

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        return UNSUPPORTED

    cdef bint compare(
        self, Py_ssize_t n, const int32_t* plus, const int32_t* minus, double* lead
    ) noexcept nogil:
        return False

    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil:
        pass
