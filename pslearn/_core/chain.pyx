"""The oracles of independent parts and of chains."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

from .kernels cimport ps_chain, select
from .oracle cimport NO_MEMORY, NO_PATH, OK, Status, value_at


cdef class IndependentOracle(Oracle):
    """It ignores any pairwise rows, which the weights of another structure may have."""

    def __init__(self, int n_states, dtype, Py_ssize_t n_pairwise_rows=0):
        Oracle.__init__(self, n_states, n_pairwise_rows, dtype)
        self.kernels = select(self.wide, self.stride)

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        return NO_PATH if self.kernels.argmax(unary, n, self.stride, labels) else OK

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        return NO_PATH if self.kernels.softmax(unary, n, self.stride, tau, marginals, value) else OK


cdef class ChainOracle(Oracle):
    def __init__(self, int n_states, dtype):
        Oracle.__init__(self, n_states, n_states + 2, dtype)
        self.kernels = select(self.wide, self.stride)
        self.derived = Workspace()
        self.work = Workspace()
        cdef size_t size = n_states * self.stride * (8 if self.wide else 4)
        cdef char* tables = self.derived.reserve(4 * size + 2 * size // n_states)
        if tables == NULL:
            raise MemoryError(f"no memory for the transitions between {n_states} labels")
        self.chain.n_states = n_states
        self.chain.stride = self.stride
        self.chain.transposed = tables
        self.chain.factors = tables + size
        self.chain.factors_transposed = tables + 2 * size

    cdef void bind(self, const void* pairwise) noexcept nogil:
        self.pairwise = self.chain.pairwise = pairwise
        self.has_transposed = False
        self.chain.tau = 0

    cdef void* prepare(self, Py_ssize_t n_numbers) noexcept nogil:
        cdef size_t row_size = self.stride * (8 if self.wide else 4)
        if not self.has_transposed:
            if <size_t> self.pairwise % 32:
                # Every step reads all transitions, and is slower if they straddle cache lines.
                self.chain.pairwise = memcpy(
                    self.derived.data + 3 * self.n_states * row_size, self.pairwise,
                    self.n_pairwise_rows * row_size,
                )
            self.kernels.prepare_viterbi(&self.chain)
            self.has_transposed = True
        return self.work.reserve(n_numbers * (8 if self.wide else 4))

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        if n == 0:
            return OK
        cdef void* work = self.prepare((2 * n + 1) * self.stride)
        if work == NULL:
            return NO_MEMORY
        return NO_PATH if self.kernels.viterbi(&self.chain, unary, n, work, labels) else OK

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        value[0] = 0
        if n == 0:
            return OK
        cdef void* work = self.prepare((2 * n + 2) * self.stride + n)
        if work == NULL:
            return NO_MEMORY
        if self.chain.tau != tau:
            self.kernels.prepare_marginals(&self.chain, tau)
        if self.kernels.marginals(&self.chain, unary, n, work, marginals, value, weight, gradient):
            return NO_PATH
        return OK

    cdef bint compare(
        self, Py_ssize_t n, const int32_t* plus, const int32_t* minus, double* lead
    ) noexcept nogil:
        cdef Py_ssize_t t, a, b
        cdef double total = 0
        for t in range(n + (n > 0)):
            a, b = _entry(&self.chain, plus, t, n), _entry(&self.chain, minus, t, n)
            if a != b:
                total += value_at(self.pairwise, a, self.wide)
                total -= value_at(self.pairwise, b, self.wide)
        lead[0] = total
        return True

    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil:
        cdef Py_ssize_t t, a, b
        for t in range(n + (n > 0)):
            a = _entry(&self.chain, plus, t, n)
            if minus == NULL:
                gradient[a] += weight
                continue
            b = _entry(&self.chain, minus, t, n)
            if a != b:
                gradient[a] += weight
                gradient[b] -= weight


cdef inline Py_ssize_t _entry(
    const ps_chain* chain, const int32_t* labels, Py_ssize_t t, Py_ssize_t n
) noexcept nogil:
    """Which pairwise weight a path meets before part `t`. The end counts as part `n`."""
    if t == n:
        return (chain.n_states + 1) * chain.stride + labels[n - 1]
    return (labels[t - 1] if t else chain.n_states) * chain.stride + labels[t]
