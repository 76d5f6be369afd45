# distutils: sources = pslearn/_core/beam_search.c
"""An approximate oracle for chains with many labels."""

import numpy as np

from libc.string cimport memset

from . import kernels as _kernels
from .oracle cimport NO_MEMORY, OK, Status


cdef extern from "beam_search.h" nogil:
    size_t ps_beam_work(const ps_beam* beam, Py_ssize_t n, bint for_marginals)
    const ps_beam_kernels* ps_beam_select(int path, Py_ssize_t stride)


cdef class BeamOracle(ChainOracle):
    """Goes on from the ``width`` best labels of each part, in float32.

    Where the beam meets a dead end, as pins and a scheme can make it, the exact search takes over.
    """

    def __init__(self, int n_states, Py_ssize_t width):
        if width < 1:
            raise ValueError(f"a beam needs room for a label, got a width of {width}")
        ChainOracle.__init__(self, n_states, np.float32)
        self.search = ps_beam_select(_kernels.PATHS.index(_kernels.current_path()), self.stride)
        self.marks = Workspace()
        self.used_rows = <unsigned char*> self.marks.reserve(self.n_pairwise_rows)
        if self.used_rows == NULL:
            raise MemoryError
        self.beam.n_states, self.beam.stride = n_states, self.stride
        self.beam.width, self.beam.used_rows = min(width, n_states), self.used_rows

    cdef void bind(self, const void* pairwise) noexcept nogil:
        ChainOracle.bind(self, pairwise)
        self.beam.pairwise = <const float*> pairwise

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        cdef void* work = self.work.reserve(ps_beam_work(&self.beam, n, False))
        if work == NULL:
            return NO_MEMORY
        if n and self.search.viterbi(&self.beam, <const float*> unary, n, work, labels):
            return OK
        return ChainOracle.argmax(self, example, n, unary, labels)

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        cdef void* work = self.work.reserve(ps_beam_work(&self.beam, n, True))
        if work == NULL:
            return NO_MEMORY
        if n and self.search.marginals(
            &self.beam, <const float*> unary, n, tau, work, <float*> marginals, value, weight,
            gradient,
        ):
            return OK
        if n and gradient != NULL:
            memset(self.used_rows, True, self.n_pairwise_rows)
        return ChainOracle.marginals(
            self, example, n, unary, tau, marginals, value, weight, gradient
        )

    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil:
        cdef Py_ssize_t t
        self.used_rows[self.n_states] = self.used_rows[self.n_states + 1] = True
        for t in range(n - 1):
            if minus == NULL:
                self.used_rows[plus[t]] = True
            elif plus[t] != minus[t] or plus[t + 1] != minus[t + 1]:
                self.used_rows[plus[t]] = self.used_rows[minus[t]] = True
        ChainOracle.add_difference(self, example, n, plus, minus, weight, gradient)
