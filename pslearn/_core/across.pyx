# distutils: sources = pslearn/_core/across_paths.c
"""Many small problems to a vector: an example's yes-or-no labels, or chains with few labels."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from . import kernels as _kernels

from .evaluator cimport Evaluator, table_address
from .kernels cimport Workspace
from .oracle cimport NO_PATH, OK, UNSUPPORTED, Oracle, Status, set_value
from .padding cimport ps_stride
from .passes cimport Batch


cdef extern from "across.h" nogil:
    enum:
        PS_MOST_CHAIN_STATES, PS_MOST_LANES

    ctypedef struct ps_binary_loss:
        const void* prior
        const void* slope
        const void* weight[2]
        const void* shift[2]
        double tau[2]
        int n_terms

    ctypedef struct ps_chains:
        const void* unary
        const void* pairwise
        Py_ssize_t n_states, stride
        const int64_t* offsets

    ctypedef struct ps_across_kernels:
        Py_ssize_t n_lanes
        double (*binary_loss)(
            const ps_binary_loss*, const void*, Py_ssize_t, Py_ssize_t, double, void*, float*
        ) noexcept nogil
        int (*viterbi)(const ps_chains*, const int64_t*, Py_ssize_t, void*, int32_t*) noexcept nogil

    const ps_across_kernels* ps_across_select(int path, int wide, Py_ssize_t stride)

cdef enum:
    N_PARAMETERS = 5  # of a label's loss: the slope, and each term's weight and shift
    LANE_PARTS = 128  # a lane is dealt about so many parts at a time, which the cache holds
    LONGEST = 1 << 16


cdef const ps_across_kernels* select(bint wide, Py_ssize_t stride) except NULL:
    return ps_across_select(_kernels.PATHS.index(_kernels.current_path()), wide, stride)


cdef class BinaryEvaluator(Evaluator):
    """The loss of many yes-or-no labels, each of which has one column of the scores.

    `by_code` has a row for each code: the slope, the weight and the shift of each of two terms (see
    across.h), and the constant. `prior` is added to the scores, and has their dtype. The other
    arguments are a `LabelTable`'s.
    """

    cdef const ps_across_kernels* across
    cdef ps_binary_loss loss
    cdef const double[:, ::1] by_code
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] labels
    cdef const int32_t[::1] codes
    cdef int32_t default
    cdef char* parameters  # of each label; between examples, those of the default code

    def __init__(
        self, const double[:, ::1] by_code not None, taus, prior,
        const int64_t[::1] indptr not None, const int32_t[::1] labels not None,
        const int32_t[::1] codes not None, int32_t default,
    ):
        if by_code.shape[1] != N_PARAMETERS + 1 or not 0 <= default < by_code.shape[0]:
            raise ValueError(f"expected a row of parameters for the code {default}")
        if labels.shape[0] != codes.shape[0] or not 0 < len(taus) <= 2:
            raise ValueError("expected a code for every entry, and one or two terms")
        Evaluator.__init__(self, Oracle(len(prior), 0, prior.dtype), (None, 0))
        self.by_code, self.default = by_code, default
        self.indptr, self.labels, self.codes = indptr, labels, codes
        self.across = select(self.wide, self.stride)
        self.tables = table = np.zeros((N_PARAMETERS + 1, self.stride), prior.dtype)
        table[:-1, : len(prior)] = np.asarray(by_code)[default, :-1, None]
        table[N_PARAMETERS, : len(prior)] = prior
        self.parameters = <char*> table_address(table, N_PARAMETERS, self.stride, self.wide, True)
        cdef Py_ssize_t k, row_size = self.stride * (8 if self.wide else 4)
        self.loss.slope = self.parameters
        self.loss.prior = self.parameters + N_PARAMETERS * row_size
        self.loss.n_terms = len(taus)
        for k in range(len(taus)):
            self.loss.tau[k] = taus[k]
            self.loss.weight[k] = self.parameters + (1 + 2 * k) * row_size
            self.loss.shift[k] = self.parameters + (2 + 2 * k) * row_size

    cdef Status evaluate(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, const int32_t* codes,
        const int32_t* frozen, double weight, void* residual, float* norms,
    ) noexcept nogil:
        if n != 1 or frozen != NULL or example + 1 >= self.indptr.shape[0]:
            return UNSUPPORTED
        cdef int64_t i, first = self.indptr[example], last = self.indptr[example + 1]
        if not 0 <= first <= last <= self.labels.shape[0]:
            return UNSUPPORTED
        for i in range(first, last):
            if not 0 <= self.labels[i] < self.n_states:
                return UNSUPPORTED
            if not 0 <= self.codes[i] < self.by_code.shape[0]:
                return UNSUPPORTED
        self.value = (self.n_states - (last - first)) * self.by_code[self.default, N_PARAMETERS]
        for i in range(first, last):
            self.set_code(self.labels[i], self.codes[i])
            self.value += self.by_code[self.codes[i], N_PARAMETERS]
        self.value += self.across.binary_loss(
            &self.loss, unary, self.n_states, self.stride, weight, residual, norms
        )
        for i in range(first, last):
            self.set_code(self.labels[i], self.default)
        self.moves = norms[0] > 0
        return OK if self.value - self.value == 0 else NO_PATH

    cdef void set_code(self, Py_ssize_t label, int32_t code) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(N_PARAMETERS):
            set_value(self.parameters, k * self.stride + label, self.by_code[code, k], self.wide)


def viterbi(unary, offsets, pairwise, int n_states):
    """The best labelling of each chain, stacked, exactly as a `ChainOracle` gives it.

    `unary` may be padded or not. The answer is None where that oracle should be asked instead: if
    it would be quicker, or if it has a fault to report.
    """
    cdef bint wide = unary.dtype == np.float64
    cdef const ps_across_kernels* kernels = select(wide, 0)
    cdef Py_ssize_t n_lanes = kernels.n_lanes
    if not 0 < n_states <= min(PS_MOST_CHAIN_STATES, unary.shape[1]) or len(offsets) <= n_lanes:
        return None
    if kernels.viterbi == NULL or not unary.shape[0]:
        return None
    cdef Batch batch = Batch(offsets)
    cdef ps_chains chains
    chains.n_states, chains.stride, chains.offsets = n_states, unary.shape[1], &batch.offsets[0]
    chains.unary = table_address(unary, batch.n_parts, chains.stride, wide, False)
    chains.pairwise = table_address(pairwise, n_states + 2, ps_stride(n_states), wide, False)
    cdef int64_t[PS_MOST_LANES + 1] firsts
    cdef Py_ssize_t first = 0, n_steps, total = 0, most = 0
    while first < batch.n_examples:
        n_steps = deal(chains.offsets, first, batch.n_examples, n_lanes, firsts)
        total, most, first = total + n_steps + 1, max(most, n_steps), firsts[n_lanes]
    if most > LONGEST or 3 * batch.n_parts < 2 * total * n_lanes:  # too many lanes would idle
        return None
    cdef Workspace space = Workspace()
    cdef char* work = space.reserve(3 * (most + 1) * n_lanes * (8 if wide else 4))
    if work == NULL:
        return None
    result = np.empty(batch.n_parts, np.int32)
    cdef int32_t[::1] labels = result
    cdef int faulty = 0
    first = 0
    with nogil:
        while first < batch.n_examples and not faulty:
            n_steps = deal(chains.offsets, first, batch.n_examples, n_lanes, firsts)
            if n_steps:
                faulty = kernels.viterbi(&chains, firsts, n_steps, work, &labels[0])
            first = firsts[n_lanes]
    return None if faulty else result


cdef Py_ssize_t deal(
    const int64_t* offsets, Py_ssize_t first, Py_ssize_t n_chains, Py_ssize_t n_lanes,
    int64_t* firsts,
) noexcept nogil:
    """Give each lane a run of the next chains, of like length. Returns the longest."""
    cdef int64_t begin = offsets[first], left = offsets[n_chains] - begin
    cdef int64_t share = left // (n_lanes * max(left // (n_lanes * LANE_PARTS), 1)) + 1
    cdef Py_ssize_t lane, longest = 0
    firsts[0] = first
    for lane in range(n_lanes):
        # A chain goes to the lane in which its middle falls.
        while first < n_chains and (
            offsets[first] + offsets[first + 1] <= 2 * (begin + (lane + 1) * share)
            or offsets[first] == begin
        ):
            first += 1
        firsts[lane + 1] = first
        longest = max(longest, offsets[first] - offsets[firsts[lane]])
    return longest
