"""The vector kernels of simd.h, and aligned workspace for them."""

from libc.stdint cimport int32_t, int64_t


cdef extern from "simd.h" nogil:
    ctypedef struct ps_rows:
        const int64_t* indptr
        const int32_t* indices
        const float* values
        const float* dense
        Py_ssize_t n_dense
        Py_ssize_t n_sparse
        int64_t n_entries

    ctypedef struct ps_chain:
        Py_ssize_t n_states, stride
        const void* pairwise
        void* transposed
        void* factors
        void* factors_transposed
        double tau, shift

    ctypedef struct ps_row_state:
        float squares
        int32_t slot

    ctypedef struct ps_sgd:
        void* weights
        void* update_sum
        ps_row_state* state
        Py_ssize_t stride
        double rate, damping, mass

    enum:
        PS_SOFTMAX, PS_SQUARE, PS_HINGE

    ctypedef struct ps_kernels:
        void (*score)(const ps_rows*, int64_t, Py_ssize_t, const int32_t*, const void*,
                      Py_ssize_t, Py_ssize_t, void*) noexcept nogil
        void (*scatter)(const ps_rows*, int64_t, Py_ssize_t, const void*, const float*,
                        Py_ssize_t, int, int, void*) noexcept nogil
        Py_ssize_t (*gather)(const ps_rows*, int64_t, Py_ssize_t, const void*, const float*, float,
                             Py_ssize_t, int32_t, ps_row_state*, int32_t*, void*) noexcept nogil
        void (*step)(const ps_sgd*, const int32_t*, Py_ssize_t, void*) noexcept nogil
        void (*step_outer)(const ps_sgd*, const int32_t*, const float*, Py_ssize_t, const void*,
                           float) noexcept nogil
        double (*decay)(const ps_sgd*, Py_ssize_t, double) noexcept nogil
        void (*augment)(const void*, const void*, const int32_t*, Py_ssize_t, Py_ssize_t,
                        void*) noexcept nogil
        void (*subtract)(void*, const void*, double, Py_ssize_t, Py_ssize_t, float*) noexcept nogil
        double (*additive)(int, const void*, const void*, const int32_t*, Py_ssize_t, Py_ssize_t,
                           Py_ssize_t, double, void*, float*) noexcept nogil
        int (*argmax)(const void*, Py_ssize_t, Py_ssize_t, int32_t*) noexcept nogil
        int (*softmax)(const void*, Py_ssize_t, Py_ssize_t, double, void*, double*) noexcept nogil
        void (*prepare_viterbi)(ps_chain*) noexcept nogil
        int (*viterbi)(const ps_chain*, const void*, Py_ssize_t, void*, int32_t*) noexcept nogil
        void (*prepare_marginals)(ps_chain*, double) noexcept nogil
        int (*marginals)(const ps_chain*, const void*, Py_ssize_t, void*, void*, double*, double,
                         double*) noexcept nogil


# The kernels of the current vector path.
cdef const ps_kernels* select(bint wide, Py_ssize_t stride) noexcept nogil


cdef class Workspace:
    cdef void* block
    cdef char* data
    cdef size_t size

    # At least `size` bytes, aligned to a cache line; NULL if there is no memory. Growing starts
    # again from zeros.
    cdef char* reserve(self, size_t size) noexcept nogil
