"""An approximate oracle for chains with many labels."""

from libc.stdint cimport int32_t

from .chain cimport ChainOracle
from .kernels cimport Workspace


cdef extern from "beam_search.h" nogil:
    ctypedef struct ps_beam:
        Py_ssize_t n_states, stride, width
        const float* pairwise
        unsigned char* used_rows

    ctypedef struct ps_beam_kernels:
        int (*viterbi)(const ps_beam*, const float*, Py_ssize_t, void*, int32_t*) noexcept nogil
        int (*marginals)(const ps_beam*, const float*, Py_ssize_t, double, void*, float*, double*,
                         double, double*) noexcept nogil


cdef class BeamOracle(ChainOracle):
    cdef ps_beam beam
    cdef const ps_beam_kernels* search
    cdef Workspace marks
    # Set for each pairwise row of a gradient that it adds to. Its evaluator clears them.
    cdef unsigned char* used_rows
