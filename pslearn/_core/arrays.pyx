"""Passes over callers' own score tables, which are stacked, unpadded and not yet checked.

Each example is checked and, where the kernels need it, padded just before its turn, so the only
copy is one example's and is still in the cache.
"""

import numpy as np

from libc.stdint cimport int32_t
from libc.string cimport memset

from .across import viterbi

from .chain cimport ChainOracle
from .evaluator cimport Evaluator, table_address
from .kernels cimport Workspace
from .oracle cimport NO_MEMORY, OK, UNSUPPORTED, Oracle, Status
from .padding cimport ps_pad, ps_padded_scores, ps_stride, ps_unpad
from .passes cimport Batch, raise_for


cdef char* plain_address(table, Oracle oracle, Batch batch, bint writable) except? NULL:
    return <char*> table_address(table, batch.n_parts, oracle.n_states, oracle.wide, writable)


cdef void bind(Oracle oracle, pairwise) except *:
    oracle.bind(table_address(pairwise, oracle.n_pairwise_rows, oracle.stride, oracle.wide, False))


cdef inline size_t spare_size(Oracle oracle, Py_ssize_t n) noexcept nogil:
    return 0 if oracle.stride == oracle.n_states else n * oracle.stride * (8 if oracle.wide else 4)


def pad(unary):
    """A padded copy of some scores. Raises if one is NaN or +inf."""
    cdef bint wide = unary.dtype == np.float64, fine
    cdef Py_ssize_t n = unary.shape[0], n_states = max(unary.shape[1], 1)
    cdef const void* scores = table_address(unary, n, n_states, wide, False)
    result = np.empty((n, ps_stride(n_states)), unary.dtype)
    cdef void* out = table_address(result, n, ps_stride(n_states), wide, True)
    cdef double fill = -np.inf
    with nogil:
        fine = ps_pad(scores, n, n_states, wide, fill, out)
    raise_for(OK if fine else UNSUPPORTED, 0)
    return result


def decode(ChainOracle oracle not None, Batch batch not None, unary, pairwise):
    """The best labelling of each chain, stacked."""
    cdef const char* table = plain_address(unary, oracle, batch, False)
    bind(oracle, pairwise)
    if type(oracle) is ChainOracle:
        result = viterbi(unary, batch.offsets, pairwise, oracle.n_states)
        if result is not None:
            return result
    result = np.empty(batch.n_parts, np.int32)
    cdef int32_t[::1] labels = result
    cdef Py_ssize_t example = 0, start, n, size = 8 if oracle.wide else 4
    cdef Status status = OK
    cdef char* work
    cdef const void* scores
    with nogil:
        for example in range(batch.n_examples):
            start = batch.offsets[example]
            n = batch.offsets[example + 1] - start
            if n == 0:
                continue
            work = <char*> oracle.prepare((2 * n + 1) * oracle.stride)
            if work == NULL:
                status = NO_MEMORY
                break
            # Pad straight into Viterbi's forward table, which it then fills in place.
            scores = ps_padded_scores(
                table + start * oracle.n_states * size, n, oracle.n_states, oracle.wide,
                work + oracle.stride * size,
            )
            status = oracle.argmax(example, n, scores, &labels[start]) if scores else UNSUPPORTED
            if status != OK:
                break
    raise_for(status, example)
    return result


def marginalize(Oracle oracle not None, Batch batch not None, unary, pairwise, double tau):
    """The stacked marginals at temperature `tau`, and each example's tau log Z."""
    cdef const char* table = plain_address(unary, oracle, batch, False)
    bind(oracle, pairwise)
    result = np.empty_like(unary), np.zeros(batch.n_examples)
    cdef char* out = plain_address(result[0], oracle, batch, True)
    cdef double[::1] values = result[1]
    cdef Py_ssize_t example = 0, at, n, row_size = oracle.n_states * (8 if oracle.wide else 4)
    cdef Workspace work = Workspace()
    cdef Status status = OK
    cdef size_t size
    cdef char* spare
    cdef const void* scores
    with nogil:
        for example in range(batch.n_examples):
            at = batch.offsets[example] * row_size
            n = batch.offsets[example + 1] - batch.offsets[example]
            if n == 0:
                continue
            size = spare_size(oracle, n)
            spare = work.reserve(2 * size)
            if spare == NULL:
                status = NO_MEMORY
                break
            scores = ps_padded_scores(table + at, n, oracle.n_states, oracle.wide, spare)
            status = UNSUPPORTED if scores == NULL else oracle.marginals(
                example, n, scores, tau, spare + size if size else out + at, &values[example], 0,
                NULL,
            )
            if status != OK:
                break
            if size:
                ps_unpad(spare + size, n, oracle.n_states, oracle.wide, out + at)
    raise_for(status, example)
    return result


def evaluate(Evaluator evaluator not None, Batch batch not None, unary, pairwise, residual):
    """Each example's loss, and the padded pairwise gradient of their weighted sum.

    Its gradient with respect to `unary` goes to `residual`, which must hold zeros.
    """
    cdef Oracle oracle = evaluator.oracle
    batch.check_codes(evaluator.n_codes)
    cdef const char* table = plain_address(unary, oracle, batch, False)
    cdef char* out = plain_address(residual, oracle, batch, True)
    bind(oracle, pairwise)
    result = np.zeros(batch.n_examples), np.zeros((oracle.n_pairwise_rows, oracle.stride))
    cdef double[::1] values = result[0], total = result[1].reshape(-1)
    cdef Py_ssize_t example = 0, start, n, row_size = oracle.n_states * (8 if oracle.wide else 4)
    cdef Workspace work = Workspace()
    cdef Status status = OK
    cdef double weight = 1
    cdef size_t size
    cdef char* spare
    cdef char* rows
    cdef const void* scores
    with nogil:
        for example in range(batch.n_examples):
            start = batch.offsets[example]
            n = batch.offsets[example + 1] - start
            if n == 0:
                continue
            size = spare_size(oracle, n)
            spare = work.reserve(2 * size + n * sizeof(float))
            if spare == NULL:
                status = NO_MEMORY
                break
            if batch.sample_weight is not None:
                weight = batch.sample_weight[example]
            rows = out + start * row_size
            memset(spare + size, 0, size)
            scores = ps_padded_scores(
                table + start * row_size, n, oracle.n_states, oracle.wide, spare
            )
            status = UNSUPPORTED if scores == NULL else evaluator.evaluate(
                example, n, scores, &batch.codes[start], NULL, weight,
                spare + size if size else rows, <float*> (spare + 2 * size),
            )
            if status != OK:
                break
            values[example] = evaluator.value
            if evaluator.moves:
                if size:
                    ps_unpad(spare + size, n, oracle.n_states, oracle.wide, rows)
                evaluator.add_pairwise(example, n, weight, &total[0])
            elif not size:
                memset(rows, 0, n * row_size)
    raise_for(status, example)
    return result
