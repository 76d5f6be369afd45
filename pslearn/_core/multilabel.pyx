"""Many yes-or-no labels that share one row of features, and so one row of scores.

A label with T decisions has T - 1 adjacent columns: the score of each later decision less that of
decision 0. An example's known labels are unfolded into parts for an ordinary evaluator, so every
loss works here as it is.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from .evaluator cimport Evaluator
from .oracle cimport OK, UNSUPPORTED, Oracle, Status

ctypedef fused real:
    float
    double


cdef void unfold(
    const real* row, const double* prior, const int32_t* labels, Py_ssize_t n, Py_ssize_t width,
    Py_ssize_t stride, real* parts,
) noexcept nogil:
    """Each label's scores, shifted to sum to 1. Only the square loss depends on the shift."""
    cdef Py_ssize_t i, t
    cdef const real* scores
    cdef real yes, shift, share = <real> (1.0 / (width + 1))
    for i in range(n):
        scores = row + labels[i] * width
        yes = scores[0] + <real> prior[labels[i]]
        shift = 1 - yes
        for t in range(1, width):
            shift -= scores[t]
        shift *= share
        parts[0], parts[1] = shift, yes + shift
        for t in range(1, width):
            parts[t + 1] = scores[t] + shift
        parts += stride


cdef float fold(
    const real* parts, const float* norms, const int32_t* labels, Py_ssize_t n, Py_ssize_t width,
    Py_ssize_t stride, real* row,
) noexcept nogil:
    """The transpose of `unfold`, for gradients. Returns the squared norm of the row."""
    cdef Py_ssize_t i, t
    cdef real mean, entry, square = 0, share = <real> (1.0 / (width + 1))
    for i in range(n):
        if norms[i] > 0:
            mean = 0
            for t in range(width + 1):
                mean += parts[t]
            mean *= share
            for t in range(width):
                row[labels[i] * width + t] = entry = parts[t + 1] - mean
                square += entry * entry
        parts += stride
    return <float> square


cdef void pad(real* parts, Py_ssize_t n, Py_ssize_t n_states, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i, t
    for i in range(n):
        for t in range(n_states, stride):
            parts[i * stride + t] = -INFINITY


cdef class MultiLabelEvaluator(Evaluator):
    """`inner` is the loss of independent parts, and `prior` is added to each label's first
    column. The other arguments are a `LabelTable`'s.

    A loss with no subtracted term is taken relative to the score of decision 0.
    """

    cdef Evaluator inner
    cdef const double[::1] prior
    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] labels
    cdef const int32_t[::1] codes
    cdef int32_t default
    cdef Py_ssize_t n_labels
    cdef const int32_t[::1] every_label
    cdef int32_t[::1] zeros
    cdef int32_t[::1] row_codes
    cdef float[::1] part_norms
    cdef char* parts
    cdef char* part_residuals

    def __init__(
        self, Evaluator inner not None, const double[::1] prior not None,
        const int64_t[::1] indptr not None, const int32_t[::1] labels not None,
        const int32_t[::1] codes not None, int32_t default,
    ):
        cdef Py_ssize_t n_labels = prior.shape[0]
        if inner.n_pairwise_rows or labels.shape[0] != codes.shape[0]:
            raise ValueError("expected a loss of independent parts, and a code for every entry")
        if not 0 <= default < inner.n_codes:
            raise ValueError(f"there is no code {default}")
        dtype = np.float64 if inner.wide else np.float32
        Evaluator.__init__(self, Oracle(n_labels * (inner.n_states - 1), 0, dtype), (None, 0))
        self.inner, self.prior, self.n_labels, self.default = inner, prior, n_labels, default
        self.indptr, self.labels, self.codes = indptr, labels, codes
        self.every_label = np.arange(n_labels, dtype=np.int32)
        self.zeros = np.zeros(n_labels, np.int32)
        self.row_codes = np.empty(n_labels, np.int32)
        self.part_norms = np.empty(n_labels, np.float32)
        cdef size_t size = n_labels * inner.stride * (8 if self.wide else 4)
        self.parts = self.work.reserve(2 * size)
        if self.parts == NULL:
            raise MemoryError(f"no memory for the scores of {n_labels} labels")
        self.part_residuals = self.parts + size
        if self.wide:
            pad(<double*> self.parts, n_labels, inner.n_states, inner.stride)
        else:
            pad(<float*> self.parts, n_labels, inner.n_states, inner.stride)

    cdef Status evaluate(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, const int32_t* codes,
        const int32_t* frozen, double weight, void* residual, float* norms,
    ) noexcept nogil:
        if n != 1 or frozen != NULL or example + 1 >= self.indptr.shape[0]:
            return UNSUPPORTED
        cdef int64_t i, first = self.indptr[example], last = self.indptr[example + 1]
        if not 0 <= first <= last <= min(self.labels.shape[0], first + self.n_labels):
            return UNSUPPORTED
        for i in range(first, last):
            if not 0 <= self.labels[i] < self.n_labels:
                return UNSUPPORTED
            if not 0 <= self.codes[i] < self.inner.n_codes:
                return UNSUPPORTED

        cdef const int32_t* labels = &self.labels[first]
        n, codes = last - first, &self.codes[first]
        if self.default != 0:
            for i in range(self.n_labels):
                self.row_codes[i] = self.default
            for i in range(n):
                self.row_codes[labels[i]] = codes[i]
            n, labels, codes = self.n_labels, &self.every_label[0], &self.row_codes[0]

        cdef Py_ssize_t width = self.inner.n_states - 1, stride = self.inner.stride
        cdef const double* prior = &self.prior[0]
        cdef float* part_norms = &self.part_norms[0]
        if self.wide:
            unfold(<const double*> unary, prior, labels, n, width, stride, <double*> self.parts)
        else:
            unfold(<const float*> unary, prior, labels, n, width, stride, <float*> self.parts)
        cdef Status status = self.inner.evaluate(
            example, n, self.parts, codes, NULL if self.inner.minus.present else &self.zeros[0],
            weight, self.part_residuals, part_norms,
        )
        self.value, self.moves, norms[0] = self.inner.value, self.inner.moves, 0
        if status != OK or not self.moves:
            return status
        memset(residual, 0, self.stride * (8 if self.wide else 4))
        if self.wide:
            norms[0] = fold(
                <double*> self.part_residuals, part_norms, labels, n, width, stride,
                <double*> residual,
            )
        else:
            norms[0] = fold(
                <float*> self.part_residuals, part_norms, labels, n, width, stride,
                <float*> residual,
            )
        return OK
