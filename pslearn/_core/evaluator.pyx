"""One example's loss and its gradient with respect to the score tables.

A structured loss is F(plus) - F(minus), where F(a) = tau log sum_t exp((s(t) + a(t)) / tau), or
the maximum at tau = 0. An additive loss is a sum of per-part surrogates.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from .beam cimport BeamOracle
from .kernels cimport PS_HINGE, PS_SOFTMAX, PS_SQUARE, select
from .oracle cimport NO_MEMORY, NO_PATH, OK, UNSUPPORTED, set_value, value_at

SURROGATES = {None: -1, "softmax": PS_SOFTMAX, "square": PS_SQUARE, "hinge": PS_HINGE}


cdef void* table_address(
    array, Py_ssize_t n_rows, Py_ssize_t stride, bint wide, bint writable
) except? NULL:
    dtype = np.float64 if wide else np.float32
    if not (
        isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == 2
        and array.shape[0] >= n_rows and array.shape[1] == stride
        and array.flags.c_contiguous and array.flags.aligned
        and (array.flags.writeable or not writable)
    ):
        raise ValueError(
            f"expected a {'writable ' if writable else ''}C-contiguous {dtype.__name__} table of "
            f"at least {n_rows} rows and {stride} columns, got {getattr(array, 'dtype', None)} "
            f"of shape {getattr(array, 'shape', None)}"
        )
    if array.size == 0:
        return NULL
    cdef const double[:, ::1] doubles
    cdef const float[:, ::1] floats
    if wide:
        doubles = array
        return <void*> &doubles[0, 0]
    floats = array
    return <void*> &floats[0, 0]


cdef class Evaluator:
    """A loss over an oracle. Like the oracle, it serves one thread.

    `plus` and `minus` are (table or None, tau); `minus` may be None. Tables are (codes, stride),
    with zeros in the padding and in row 0. With a `surrogate`, the table of `plus` holds its
    targets. `forced[code]` is the one state that the table of `minus` allows, or -1.
    """

    def __init__(self, Oracle oracle not None, plus, minus=None, surrogate=None, forced=None):
        self.oracle = oracle
        self.n_states = oracle.n_states
        self.stride = oracle.stride
        self.n_pairwise_rows = oracle.n_pairwise_rows
        self.wide = oracle.wide
        self.kernels = select(self.wide, self.stride)
        self.surrogate = SURROGATES[surrogate]
        self.skips_missing = surrogate is not None
        self.tables = [term[0] for term in (plus, minus) if term and term[0] is not None]
        self.n_codes = min([len(table) for table in self.tables], default=2**31)
        self.plus = Term(True, NULL, plus[1])
        if plus[0] is not None or surrogate is not None:
            self.plus.table = table_address(plus[0], 1, self.stride, self.wide, False)
        self.minus = Term(minus is not None, NULL, minus[1] if minus else 0)
        if minus and minus[0] is not None:
            self.minus.table = table_address(minus[0], 1, self.stride, self.wide, False)
        self.forced = forced
        if forced is not None and (len(forced) < self.n_codes or forced.max() >= self.n_states):
            raise ValueError("forced needs a state or -1 for every code")
        self.work = Workspace()
        self.pairwise_work = Workspace()
        self.pairwise_gradient = <double*> self.pairwise_work.reserve(
            self.n_pairwise_rows * self.stride * sizeof(double)
        )
        if self.pairwise_gradient == NULL:
            raise MemoryError("no memory for the pairwise gradient")
        if isinstance(oracle, BeamOracle):
            self.used_rows = (<BeamOracle> oracle).used_rows

    cdef Status evaluate(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, const int32_t* codes,
        const int32_t* frozen, double weight, void* residual, float* norms,
    ) noexcept nogil:
        cdef Py_ssize_t i = 0, at, stride = self.stride
        self.value = 0
        self.moves = False
        self.uncounted[0] = NULL
        memset(norms, 0, n * sizeof(float))
        while i < n and codes[i] == 0:
            i += 1
        if i == n or weight == 0:
            return OK
        if self.surrogate >= 0:
            self.moves = True
            self.value = self.kernels.additive(
                self.surrogate, unary, self.plus.table, codes, n, self.n_states, stride, weight,
                residual, norms,
            )
            return OK

        cdef size_t size = n * stride * (8 if self.wide else 4)
        cdef bint soft_minus = self.minus.present and self.minus.tau > 0
        cdef char* scores = self.work.reserve((1 + soft_minus) * size + 2 * n * sizeof(int32_t))
        if scores == NULL:
            return NO_MEMORY
        cdef char* subtracted = scores + size
        cdef int32_t* plus = <int32_t*> (scores + (1 + soft_minus) * size)
        cdef int32_t* found = plus + n
        cdef const int32_t* minus = frozen
        cdef Status status
        cdef double total
        if minus == NULL and self.is_forced(n, codes, found):
            minus = found

        if self.plus.tau == 0:
            if minus == NULL and (soft_minus or not self.minus.present):
                return UNSUPPORTED
            status = self.oracle.argmax(
                example, n, self.augmented(&self.plus, n, unary, codes, scores), plus
            )
            if status == OK and minus == NULL:
                # Costs are >= 0 and evidence is <= 0, so a path that wins without any cost and
                # has the best evidence wins the other term too.
                if (
                    self.added(&self.plus, n, codes, plus) == 0
                    and self.added(&self.minus, n, codes, plus) == 0
                ):
                    return OK
                minus = found
                status = self.oracle.argmax(
                    example, n, self.augmented(&self.minus, n, unary, codes, scores), found
                )
            if status == OK:
                self.compare_paths(example, n, unary, codes, plus, minus, weight, residual, norms)
            # No oracle has looked at a forced path, so it may be a forbidden one.
            return NO_PATH if self.value == INFINITY else status

        self.moves = True
        self.clear_pairwise()
        if minus != NULL:
            self.oracle.add_difference(example, n, minus, NULL, -1, self.pairwise_gradient)
            self.value = self.pairwise_score() - self.added(&self.minus, n, codes, minus)
        elif soft_minus:
            status = self.oracle.marginals(
                example, n, self.augmented(&self.minus, n, unary, codes, scores), self.minus.tau,
                subtracted, &total, -1, self.pairwise_gradient,
            )
            if status != OK:
                return status
            self.value = -total
        elif self.minus.present:
            return UNSUPPORTED
        status = self.oracle.marginals(
            example, n, self.augmented(&self.plus, n, unary, codes, scores), self.plus.tau,
            residual, &total, 1, self.pairwise_gradient,
        )
        if status != OK:
            return status
        self.value += total
        if minus != NULL:
            for i in range(n):
                at = i * stride + minus[i]
                self.value -= value_at(unary, at, self.wide)
                set_value(residual, at, value_at(residual, at, self.wide) - 1, self.wide)
        self.kernels.subtract(
            residual, subtracted if soft_minus and minus == NULL else NULL, weight, n, stride, norms
        )
        return NO_PATH if self.value == INFINITY else OK

    cdef const double* counts(self, Py_ssize_t example, Py_ssize_t n) noexcept nogil:
        if self.uncounted[0] != NULL:
            self.clear_pairwise()
            self.add_pairwise(example, n, 1, self.pairwise_gradient)
            self.uncounted[0] = NULL
        return self.pairwise_gradient

    cdef void add_pairwise(
        self, Py_ssize_t example, Py_ssize_t n, double weight, double* total
    ) noexcept nogil:
        cdef const int32_t** paths = self.uncounted
        cdef Py_ssize_t row, i
        if paths[0] != NULL:
            self.oracle.add_difference(example, n, paths[0], paths[1], weight, total)
            return
        for row in range(self.n_pairwise_rows):
            if self.used_rows == NULL or self.used_rows[row]:
                for i in range(row * self.stride, (row + 1) * self.stride):
                    total[i] += weight * self.pairwise_gradient[i]

    cdef void clear_pairwise(self) noexcept nogil:
        cdef Py_ssize_t row, row_size = self.stride * sizeof(double)
        if self.used_rows == NULL:
            memset(self.pairwise_gradient, 0, self.n_pairwise_rows * row_size)
            return
        for row in range(self.n_pairwise_rows):
            if self.used_rows[row]:
                memset(self.pairwise_gradient + row * self.stride, 0, row_size)
                self.used_rows[row] = False

    cdef const void* augmented(
        self, Term* term, Py_ssize_t n, const void* unary, const int32_t* codes, void* out
    ) noexcept nogil:
        if term.table == NULL:
            return unary
        self.kernels.augment(unary, term.table, codes, n, self.stride, out)
        return out

    cdef double added(
        self, Term* term, Py_ssize_t n, const int32_t* codes, const int32_t* labels
    ) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t i
        if term.table != NULL:
            for i in range(n):
                total += value_at(term.table, codes[i] * self.stride + labels[i], self.wide)
        return total

    cdef bint is_forced(self, Py_ssize_t n, const int32_t* codes, int32_t* labels) noexcept nogil:
        cdef Py_ssize_t i
        if self.forced is None:
            return False
        for i in range(n):
            labels[i] = self.forced[codes[i]]
            if labels[i] < 0:
                return False
        return True

    cdef double pairwise_score(self) noexcept nogil:
        """The pairwise weights times the pairwise gradient. Unused weights may be -inf."""
        cdef const double* counts = self.pairwise_gradient
        cdef uint64_t[8] bits
        cdef double total = 0
        cdef Py_ssize_t row, block, i, n_blocks = self.stride // 8
        for row in range(self.n_pairwise_rows):
            if self.used_rows != NULL and not self.used_rows[row]:
                continue
            for block in range(row * n_blocks, (row + 1) * n_blocks):
                # A short example leaves most counts zero, so they are skipped eight at a time.
                memcpy(bits, counts + 8 * block, sizeof(bits))
                if bits[0] | bits[1] | bits[2] | bits[3] | bits[4] | bits[5] | bits[6] | bits[7]:
                    for i in range(8 * block, 8 * block + 8):
                        if counts[i] != 0:
                            total += counts[i] * value_at(self.oracle.pairwise, i, self.wide)
        return total

    cdef void compare_paths(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, const int32_t* codes,
        const int32_t* plus, const int32_t* minus, double weight, void* residual, float* norms,
    ) noexcept nogil:
        """The loss as a difference between two paths, taken only where they differ."""
        cdef Py_ssize_t i, at, row_size = self.stride * (8 if self.wide else 4)
        cdef double lead = 0, pairwise
        for i in range(n):
            if plus[i] != minus[i]:
                self.moves = True
                at = i * self.stride
                lead += value_at(unary, at + plus[i], self.wide)
                lead -= value_at(unary, at + minus[i], self.wide)
                memset(<char*> residual + i * row_size, 0, row_size)
                set_value(residual, at + plus[i], weight, self.wide)
                set_value(residual, at + minus[i], -weight, self.wide)
                norms[i] = <float> (2 * weight * weight)
        self.value = self.added(&self.plus, n, codes, minus)
        if self.moves:
            self.uncounted[0], self.uncounted[1] = plus, minus
            if not self.oracle.compare(n, plus, minus, &pairwise):
                self.counts(example, n)
                pairwise = self.pairwise_score()
            lead += pairwise + self.added(&self.plus, n, codes, plus)
            # An approximate oracle can return a worse path than the one already at hand.
            self.moves = lead >= self.value
            if self.moves:
                self.value = lead
            else:
                memset(norms, 0, n * sizeof(float))
        self.value -= self.added(&self.minus, n, codes, minus)
