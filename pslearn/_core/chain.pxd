"""The oracles of independent parts and of chains."""

from .kernels cimport Workspace, ps_chain, ps_kernels
from .oracle cimport Oracle


cdef class IndependentOracle(Oracle):
    cdef const ps_kernels* kernels


# Pairwise rows: n_states from-to transitions, then the start scores, then the end scores.
cdef class ChainOracle(Oracle):
    cdef const ps_kernels* kernels
    cdef ps_chain chain
    cdef Workspace derived
    cdef Workspace work
    cdef bint has_transposed

    cdef void* prepare(self, Py_ssize_t n_numbers) noexcept nogil
