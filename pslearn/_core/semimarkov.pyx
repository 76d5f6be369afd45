# distutils: sources = pslearn/_core/runs.c
"""The oracle of chains whose runs, the stretches of one state, are scored by their length."""

from libc.stdint cimport int32_t

from .chain cimport ChainOracle
from .kernels cimport Workspace
from .oracle cimport NO_MEMORY, NO_PATH, OK, Oracle, Status

from . import kernels


cdef extern from "runs.h" nogil:
    ctypedef struct ps_runs:
        Py_ssize_t n_states, stride, n
        int n_length_rows, wide
        const void* pairwise
        const void* unary

    enum:
        PS_MAX_LENGTH_ROWS

    size_t ps_runs_work_size(const ps_runs*, int)
    int ps_runs_argmax(int, const ps_runs*, void*, int32_t*)
    int ps_runs_marginals(int, const ps_runs*, void*, double, void*, double*, double, double*)


cdef class RunOracle(Oracle):
    """Pairwise rows: those of a chain, then one for runs of at most 1, 2, 4, ... parts."""

    cdef ChainOracle chain  # for the rows of a chain
    cdef ps_runs runs
    cdef int path
    cdef Workspace work

    def __init__(self, int n_states, int n_length_rows, dtype):
        if not 0 <= n_length_rows <= PS_MAX_LENGTH_ROWS:
            raise ValueError(f"expected 0 to {PS_MAX_LENGTH_ROWS} length rows, got {n_length_rows}")
        Oracle.__init__(self, n_states, n_states + 2 + n_length_rows, dtype)
        self.chain = ChainOracle(n_states, dtype)
        self.path = kernels.PATHS.index(kernels.current_path())
        self.work = Workspace()
        self.runs.n_states, self.runs.stride = n_states, self.stride
        self.runs.n_length_rows, self.runs.wide = n_length_rows, self.wide

    cdef void bind(self, const void* pairwise) noexcept nogil:
        self.pairwise = self.runs.pairwise = pairwise
        self.chain.bind(pairwise)

    cdef void* prepare(self, Py_ssize_t n, const void* unary, bint for_marginals) noexcept nogil:
        self.runs.n, self.runs.unary = n, unary
        return self.work.reserve(ps_runs_work_size(&self.runs, for_marginals))

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        if n == 0:
            return self.chain.argmax(example, n, unary, labels)
        cdef void* work = self.prepare(n, unary, False)
        if work == NULL:
            return NO_MEMORY
        return NO_PATH if ps_runs_argmax(self.path, &self.runs, work, labels) else OK

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        if n == 0:
            return self.chain.marginals(example, n, unary, tau, marginals, value, weight, gradient)
        cdef void* work = self.prepare(n, unary, True)
        if work == NULL:
            return NO_MEMORY
        if ps_runs_marginals(self.path, &self.runs, work, tau, marginals, value, weight, gradient):
            return NO_PATH
        return OK

    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil:
        self.chain.add_difference(example, n, plus, minus, weight, gradient)
        self.add_lengths(n, plus, weight, gradient)
        if minus != NULL:
            self.add_lengths(n, minus, -weight, gradient)

    cdef void add_lengths(
        self, Py_ssize_t n, const int32_t* labels, double weight, double* gradient
    ) noexcept nogil:
        cdef Py_ssize_t t, row, start = 0
        for t in range(1, n):
            if labels[t] == labels[t - 1]:
                continue
            for row in range(self.runs.n_length_rows):
                if start > 0 and t - start <= (<Py_ssize_t> 1) << row:
                    gradient[(self.n_states + 2 + row) * self.stride + labels[start]] += weight
            start = t
