"""A pass of the oracle that returns labellings in place of a gradient."""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from .evaluator cimport Evaluator, table_address
from .kernels cimport Workspace
from .oracle cimport NO_MEMORY, OK, Status
from .passes cimport Batch, raise_for


def most_violating(
    Evaluator evaluator not None, Batch batch not None, const int64_t[::1] examples not None,
    unary, pairwise, const int32_t[::1] reference not None, int32_t[::1] found not None,
):
    """Each example's weighted loss. The labelling that attains it goes to its parts of `found`."""
    cdef Py_ssize_t stride = evaluator.stride, n_parts = batch.count(examples)
    batch.check_codes(evaluator.n_codes)
    if not evaluator.wide or not reference.shape[0] == found.shape[0] == batch.n_parts:
        raise ValueError("expected double precision, and a state for every part")
    cdef const double* scores = <double*> table_address(unary, n_parts, stride, True, False)
    evaluator.oracle.bind(table_address(pairwise, evaluator.n_pairwise_rows, stride, True, False))
    result = np.zeros(examples.shape[0])
    cdef double[::1] values = result
    cdef Workspace work = Workspace()
    cdef Py_ssize_t k, t, start, n, example = 0
    cdef Status status = OK
    cdef double weight = 1
    cdef double* residual
    cdef float* norms
    cdef int32_t state
    with nogil:
        for k in range(examples.shape[0]):
            example = examples[k]
            start = batch.offsets[example]
            n = batch.offsets[example + 1] - start
            if batch.sample_weight is not None:
                weight = batch.sample_weight[example]
            residual = <double*> work.reserve(n * (8 * stride + 4) + 1)
            if residual == NULL:
                status = NO_MEMORY
                break
            norms = <float*> (residual + n * stride)
            status = evaluator.evaluate(
                example, n, scores, &batch.codes[start], &reference[start], 1, residual, norms
            )
            if status != OK:
                break
            values[k] = weight * evaluator.value
            for t in range(n):
                found[start + t] = reference[start + t]
                for state in range(evaluator.n_states if norms[t] > 0 else 0):
                    if residual[t * stride + state] > 0:
                        found[start + t] = state
            scores += n * stride
    raise_for(status, example)
    return result
