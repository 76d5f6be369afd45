"""Scores from a linear term and one hidden layer, and their gradient."""

from libc.stdint cimport int32_t, int64_t

from .kernels cimport Workspace, ps_kernels
from .passes cimport Features


# The weights are three row-major blocks, one after the other:
#   linear  (features.n_weight_rows, stride)   bias, dense features, sparse features
#   output  (width, stride)                    from each hidden unit
#   input   (n_input_rows, width)              bias, dense features, the sparse features with a slot
# The first `n_columns` input rows are fed by one matrix product.
cdef class Layer:
    cdef readonly Features features
    cdef readonly Py_ssize_t n_states, stride, width, n_input_rows, n_columns
    cdef readonly Py_ssize_t output_at, input_at, size  # counted in weights
    cdef readonly bint wide
    cdef Py_ssize_t itemsize
    cdef const ps_kernels* kernels
    cdef const float[::1] centre
    cdef const float[::1] scale
    cdef const int32_t[::1] slots
    cdef Workspace work
    cdef char* inputs
    cdef char* hidden
    cdef char* slopes
    cdef float* ones
    cdef Py_ssize_t n_held  # the parts whose activations `forward` has left, for `backward`

    # Write the scores of `parts` to the (n, stride) table `out`.
    cdef void forward(
        self, const int64_t* parts, Py_ssize_t n, const char* weights, char* out
    ) noexcept nogil

    # Add the gradient of sum(residual * scores) to `gradient`, which is laid out as the weights.
    cdef void backward(
        self, const int64_t* parts, Py_ssize_t n, const char* weights, const char* residual,
        char* gradient,
    ) noexcept nogil

    # Between the two, say that the part at `source` is now at `target`, which is no later.
    cdef void move(self, Py_ssize_t source, Py_ssize_t target) noexcept nogil

    cdef void activate(
        self, const int64_t* parts, Py_ssize_t n, const char* weights
    ) noexcept nogil
    cdef void* address(self, weights, bint writable) except NULL
    cdef int check(self, const int64_t[::1] parts) except -1
