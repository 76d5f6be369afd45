# distutils: sources = pslearn/_core/runs.c
"""The oracle of chains whose runs are scored, by their length and by where they begin.

A run is a stretch of parts in one state. An onset table has a row for each code, like evidence,
but a part's row is added only for a state that differs from that of the part before.
"""

from libc.stdint cimport int32_t

from .chain cimport ChainOracle
from .evaluator cimport Evaluator, Term, table_address
from .kernels cimport Workspace
from .oracle cimport NO_MEMORY, NO_PATH, OK, Oracle, Status, value_at
from .passes cimport Batch

from . import kernels


cdef extern from "runs.h" nogil:
    ctypedef struct ps_runs:
        Py_ssize_t n_states, stride, n
        int n_length_rows, wide
        const void* pairwise
        const void* unary
        const void* onsets
        const int32_t* codes

    enum:
        PS_MAX_LENGTH_ROWS

    size_t ps_runs_work_size(const ps_runs*, int)
    int ps_runs_argmax(int, const ps_runs*, void*, int32_t*)
    int ps_runs_marginals(int, const ps_runs*, void*, double, void*, double*, double, double*)


cdef class RunOracle(Oracle):
    """Pairwise rows: those of a chain, then one for runs of at most 1, 2, 4, ... parts.

    With `onsets`, every call adds that table at the codes of `batch`.
    """

    cdef ChainOracle chain  # quicker, where no run has a score of its own
    cdef ps_runs runs
    cdef int path
    cdef Workspace work
    cdef Batch batch
    cdef object onsets

    def __init__(self, int n_states, int n_length_rows, dtype, Batch batch=None, onsets=None):
        if not 0 <= n_length_rows <= PS_MAX_LENGTH_ROWS:
            raise ValueError(f"expected 0 to {PS_MAX_LENGTH_ROWS} length rows, got {n_length_rows}")
        Oracle.__init__(self, n_states, n_states + 2 + n_length_rows, dtype)
        self.chain = ChainOracle(n_states, dtype)
        self.path = kernels.PATHS.index(kernels.current_path())
        self.work = Workspace()
        self.runs.n_states, self.runs.stride = n_states, self.stride
        self.runs.n_length_rows, self.runs.wide = n_length_rows, self.wide
        if onsets is not None:
            if batch is None:
                raise ValueError("onsets need the batch whose codes they go by")
            batch.check_codes(len(onsets))
            self.runs.onsets = table_address(onsets, 1, self.stride, self.wide, False)
            self.batch, self.onsets = batch, onsets

    cdef void bind(self, const void* pairwise) noexcept nogil:
        self.pairwise = self.runs.pairwise = pairwise
        self.chain.bind(pairwise)

    cdef void* prepare(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, bint for_marginals
    ) noexcept nogil:
        self.runs.n, self.runs.unary = n, unary
        if self.batch is not None:
            self.runs.codes = &self.batch.codes[self.batch.offsets[example]]
        return self.work.reserve(ps_runs_work_size(&self.runs, for_marginals))

    cdef bint is_plain(self, Py_ssize_t n) noexcept nogil:
        return n == 0 or (self.runs.n_length_rows == 0 and self.runs.onsets == NULL)

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        if self.is_plain(n):
            return self.chain.argmax(example, n, unary, labels)
        cdef void* work = self.prepare(example, n, unary, False)
        if work == NULL:
            return NO_MEMORY
        return NO_PATH if ps_runs_argmax(self.path, &self.runs, work, labels) else OK

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        if self.is_plain(n):
            return self.chain.marginals(example, n, unary, tau, marginals, value, weight, gradient)
        cdef void* work = self.prepare(example, n, unary, True)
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


cdef class OnsetEvaluator(Evaluator):
    """An evaluator whose subtracted term has an onset table beside its own."""

    cdef RunOracle run_oracle
    cdef const void* onsets

    def __init__(self, RunOracle oracle not None, plus, minus, forced, onsets):
        if oracle.batch is not None:
            raise ValueError("the oracle has onsets already, which both terms would get")
        Evaluator.__init__(self, oracle, plus, minus, None, forced)
        self.run_oracle = oracle
        self.onsets = table_address(onsets, 1, self.stride, self.wide, False)
        self.tables.append(onsets)
        self.n_codes = min(self.n_codes, len(onsets))

    cdef const void* augmented(
        self, Term* term, Py_ssize_t n, const void* unary, const int32_t* codes, void* out
    ) noexcept nogil:
        # Each call of the oracle gets its scores from here, just before it is made.
        self.run_oracle.runs.onsets = self.onsets if term == &self.minus else NULL
        self.run_oracle.runs.codes = codes
        return Evaluator.augmented(self, term, n, unary, codes, out)

    cdef double added(
        self, Term* term, Py_ssize_t n, const int32_t* codes, const int32_t* labels
    ) noexcept nogil:
        cdef double total = Evaluator.added(self, term, n, codes, labels)
        cdef Py_ssize_t t
        if term == &self.minus:
            for t in range(1, n):
                if labels[t] != labels[t - 1]:
                    total += value_at(self.onsets, codes[t] * self.stride + labels[t], self.wide)
        return total
