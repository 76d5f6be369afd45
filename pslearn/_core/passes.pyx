"""Passes over many examples, each one call without the GIL.

`examples` picks examples of a batch. Tables hold their parts stacked in that order.
"""

import numpy as np

from cpython.exc cimport PyErr_Occurred

from .evaluator cimport Evaluator, table_address
from .kernels cimport ps_kernels, select
from .oracle cimport NO_MEMORY, NO_PATH, OK, Oracle
from .padding cimport ps_stride


class NoPathError(ValueError):
    """Every labelling of an example scores -inf."""

    def __init__(self, example):
        super().__init__(example)
        self.example = example

    def __str__(self):
        return f"example {self.example} has no allowed labelling with a finite score"


cdef int raise_for(Status status, Py_ssize_t example) except -1:
    if PyErr_Occurred():  # an oracle has heard Ctrl-C; see watch.pxd
        return -1
    if status == NO_PATH:
        raise NoPathError(example)
    if status == NO_MEMORY:
        raise MemoryError(f"no memory for the tables of example {example}")
    if status != OK:
        raise ValueError(f"the oracle cannot compute this for example {example}")
    return 0


cdef bint _rises(const int64_t[::1] offsets, int64_t limit) noexcept nogil:
    cdef Py_ssize_t i, n = offsets.shape[0]
    cdef bint falls = False
    for i in range(1, n):
        falls |= offsets[i] < offsets[i - 1]
    return n > 0 and not falls and offsets[0] >= 0 and offsets[n - 1] <= limit


cdef int64_t _bound(const int32_t[::1] values) noexcept nogil:
    """One more than the largest value. A negative one counts as 2**31 or more."""
    cdef unsigned int top = 0
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        top = max(top, <unsigned int> values[i])
    return <int64_t> top + (values.shape[0] > 0)


cdef class Features:
    def __init__(
        self, const int64_t[::1] indptr not None, const int32_t[::1] indices not None,
        const float[::1] values, const float[:, ::1] dense not None, Py_ssize_t n_sparse,
    ):
        self.n_parts = dense.shape[0]
        self.n_weight_rows = 1 + dense.shape[1] + n_sparse
        if indptr.shape[0] != self.n_parts + 1 or not _rises(indptr, indices.shape[0]):
            raise ValueError("the row pointers do not rise through the feature indices")
        if _bound(indices) > n_sparse or self.n_weight_rows >= 2**31:
            raise ValueError(f"a feature index is outside the {n_sparse} features")
        if values is not None and values.shape[0] != indices.shape[0]:
            raise ValueError("feature values and indices differ in number")
        self.arrays = indptr, indices, values, dense
        self.rows.indptr = &indptr[0]
        self.rows.indices = &indices[0]
        self.rows.values = NULL if values is None else <float*> &values[0]
        self.rows.dense = &dense[0, 0]
        self.rows.n_dense = dense.shape[1]
        self.rows.n_sparse = n_sparse
        self.rows.n_entries = indices.shape[0]


cdef class Batch:
    def __init__(
        self, const int64_t[::1] offsets not None, const int32_t[::1] codes=None,
        const double[::1] sample_weight=None,
    ):
        if not _rises(offsets, 2**62):
            raise ValueError("the offsets of the examples must rise from zero")
        self.offsets, self.codes, self.sample_weight = offsets, codes, sample_weight
        self.n_examples = offsets.shape[0] - 1
        self.n_parts = offsets[self.n_examples]
        if codes is not None:
            self.n_codes = _bound(codes)
            if codes.shape[0] != self.n_parts or self.n_codes > 2**31:
                raise ValueError(f"expected {self.n_parts} codes, none of them negative")
        if sample_weight is not None and sample_weight.shape[0] != self.n_examples:
            raise ValueError(f"expected {self.n_examples} sample weights")

    cdef Py_ssize_t count(self, const int64_t[::1] examples) except -1:
        cdef Py_ssize_t k, total = 0
        for k in range(examples.shape[0]):
            if not 0 <= examples[k] < self.n_examples:
                raise ValueError(f"there is no example {examples[k]} among {self.n_examples}")
            total += self.offsets[examples[k] + 1] - self.offsets[examples[k]]
        return total

    cdef int check_codes(self, Py_ssize_t n_codes) except -1:
        if self.codes is None or self.n_codes > n_codes:
            raise ValueError(f"every part needs a code below {n_codes}")
        return 0


def score(
    Features features not None, Batch batch not None, const int64_t[::1] examples not None,
    weights, int n_states, out, bint labelled_only=False,
):
    """Fill `out` with unary scores. `weights` has the bias row first."""
    cdef bint wide = weights.dtype == np.float64
    cdef Py_ssize_t stride = ps_stride(n_states), row_size = stride * (8 if wide else 4)
    if batch.n_parts > features.n_parts or n_states < 1:
        raise ValueError("the batch has more parts than there are feature rows, or no states")
    if labelled_only:
        batch.check_codes(2**31)
    cdef const void* rows = table_address(weights, features.n_weight_rows, stride, wide, False)
    cdef char* table = <char*> table_address(out, batch.count(examples), stride, wide, True)
    cdef const ps_kernels* kernels = select(wide, stride)
    cdef Py_ssize_t k = 0, start, stop
    with nogil:
        while k < examples.shape[0]:
            start = stop = batch.offsets[examples[k]]
            while k < examples.shape[0] and batch.offsets[examples[k]] == stop:
                stop = batch.offsets[examples[k] + 1]
                k += 1
            kernels.score(
                &features.rows, start, stop - start, &batch.codes[start] if labelled_only else NULL,
                rows, n_states, stride, table,
            )
            table += (stop - start) * row_size


def evaluate(
    Evaluator evaluator not None, Batch batch not None, const int64_t[::1] examples not None,
    unary, pairwise, residual, float[::1] norms not None, pairwise_gradient,
    const int32_t[::1] frozen=None,
):
    """Each example's weighted loss. Fills `residual` and `norms`, adds to `pairwise_gradient`.

    Rows of `residual` whose norm is 0 may be left as they were. `frozen` has a valid state for
    every part of the batch.
    """
    cdef bint wide = evaluator.wide
    cdef Py_ssize_t stride = evaluator.stride, row_size = stride * (8 if wide else 4)
    cdef Py_ssize_t n_parts = batch.count(examples), n_rows = evaluator.n_pairwise_rows
    batch.check_codes(evaluator.n_codes)
    if norms.shape[0] < n_parts or (frozen is not None and frozen.shape[0] != batch.n_parts):
        raise ValueError("norms or frozen labels are too few for the parts")
    cdef const char* scores = <char*> table_address(unary, n_parts, stride, wide, False)
    cdef char* out = <char*> table_address(residual, n_parts, stride, wide, True)
    cdef double* total = <double*> table_address(pairwise_gradient, n_rows, stride, True, True)
    evaluator.oracle.bind(table_address(pairwise, n_rows, stride, wide, False))
    result = np.zeros(examples.shape[0])
    cdef double[::1] values = result
    cdef Py_ssize_t k, start, n, example = 0, done = 0
    cdef Status status = OK
    cdef double weight = 1
    with nogil:
        for k in range(examples.shape[0]):
            example = examples[k]
            start = batch.offsets[example]
            n = batch.offsets[example + 1] - start
            if batch.sample_weight is not None:
                weight = batch.sample_weight[example]
            status = evaluator.evaluate(
                example, n, scores + done * row_size, &batch.codes[start],
                NULL if frozen is None else <int32_t*> &frozen[start], weight,
                out + done * row_size, &norms[done],
            )
            if status != OK:
                break
            values[k] = weight * evaluator.value
            if evaluator.moves:
                evaluator.add_pairwise(example, n, weight, total)
            done += n
    raise_for(status, example)
    return result


def scatter(
    Features features not None, Batch batch not None, const int64_t[::1] examples not None,
    residual, const float[::1] norms not None, gradient, int owner=0, int n_owners=1,
):
    """Add features' @ residual to the rows of `gradient` (bias first) that fall to `owner`.

    Each row gets its terms in the order of the parts, however many owners share the work.
    """
    cdef bint wide = gradient.dtype == np.float64
    cdef Py_ssize_t stride = gradient.shape[1], row_size = stride * (8 if wide else 4)
    cdef Py_ssize_t n_parts = batch.count(examples)
    if batch.n_parts > features.n_parts or norms.shape[0] < n_parts or stride % 8:
        raise ValueError("the batch, its features and its norms do not match")
    if not 0 <= owner < n_owners:
        raise ValueError(f"there is no owner {owner} among {n_owners}")
    cdef void* rows = table_address(gradient, features.n_weight_rows, stride, wide, True)
    cdef const char* table = <char*> table_address(residual, n_parts, stride, wide, False)
    cdef const ps_kernels* kernels = select(wide, stride)
    cdef Py_ssize_t k = 0, start, stop, done = 0
    with nogil:
        while k < examples.shape[0]:
            start = stop = batch.offsets[examples[k]]
            while k < examples.shape[0] and batch.offsets[examples[k]] == stop:
                stop = batch.offsets[examples[k] + 1]
                k += 1
            kernels.scatter(
                &features.rows, start, stop - start, table + done * row_size, &norms[done], stride,
                owner, n_owners, rows,
            )
            done += stop - start


def augment(Batch batch not None, const int64_t[::1] examples not None, table, unary):
    """Add each part's row of `table` to `unary`, in place."""
    cdef bint wide = unary.dtype == np.float64
    cdef Py_ssize_t stride = unary.shape[1] // 8 * 8, row_size = stride * (8 if wide else 4)
    batch.check_codes(len(table))
    cdef const void* rows = table_address(table, 0, stride, wide, False)
    cdef char* scores = <char*> table_address(unary, batch.count(examples), stride, wide, True)
    cdef const ps_kernels* kernels = select(wide, stride)
    cdef Py_ssize_t k, start, n
    with nogil:
        for k in range(examples.shape[0]):
            start = batch.offsets[examples[k]]
            n = batch.offsets[examples[k] + 1] - start
            kernels.augment(scores, rows, &batch.codes[start], n, stride, scores)
            scores += n * row_size


def decode(
    Oracle oracle not None, Batch batch not None, const int64_t[::1] examples not None,
    unary, pairwise,
):
    """The best labelling of each example, stacked."""
    cdef Py_ssize_t stride = oracle.stride, row_size = stride * (8 if oracle.wide else 4)
    cdef Py_ssize_t n_parts = batch.count(examples)
    cdef const char* scores = <char*> table_address(unary, n_parts, stride, oracle.wide, False)
    oracle.bind(table_address(pairwise, oracle.n_pairwise_rows, stride, oracle.wide, False))
    result = np.empty(n_parts, np.int32)
    cdef int32_t[::1] labels = result
    cdef Py_ssize_t k, n, example = 0, done = 0
    cdef Status status = OK
    with nogil:
        for k in range(examples.shape[0]):
            example = examples[k]
            n = batch.offsets[example + 1] - batch.offsets[example]
            status = oracle.argmax(example, n, scores + done * row_size, &labels[done])
            if status != OK:
                break
            done += n
    raise_for(status, example)
    return result


def marginalize(
    Oracle oracle not None, Batch batch not None, const int64_t[::1] examples not None,
    unary, pairwise, double tau, out,
):
    """Fill `out` with the marginals at temperature `tau`; return each example's tau log Z."""
    cdef Py_ssize_t stride = oracle.stride, row_size = stride * (8 if oracle.wide else 4)
    cdef Py_ssize_t n_parts = batch.count(examples)
    if not tau > 0:
        raise ValueError(f"the temperature must be positive, got {tau}")
    cdef const char* scores = <char*> table_address(unary, n_parts, stride, oracle.wide, False)
    cdef char* marginals = <char*> table_address(out, n_parts, stride, oracle.wide, True)
    oracle.bind(table_address(pairwise, oracle.n_pairwise_rows, stride, oracle.wide, False))
    result = np.zeros(examples.shape[0])
    cdef double[::1] values = result
    cdef Py_ssize_t k, n, example = 0, done = 0
    cdef Status status = OK
    with nogil:
        for k in range(examples.shape[0]):
            example = examples[k]
            n = batch.offsets[example + 1] - batch.offsets[example]
            status = oracle.marginals(
                example, n, scores + done * row_size, tau, marginals + done * row_size,
                &values[k], 0, NULL,
            )
            if status != OK:
                break
            done += n
    raise_for(status, example)
    return result
