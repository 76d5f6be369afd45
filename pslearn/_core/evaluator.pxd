"""One example's loss and its gradient with respect to the score tables."""

from libc.stdint cimport int32_t

from .kernels cimport Workspace, ps_kernels
from .oracle cimport Oracle, Status

ctypedef struct Term:
    bint present
    const void* table  # one row per code, added to the unary scores; NULL adds nothing
    double tau


# The address of a C-contiguous (at least n_rows, stride) array of the right float width.
cdef void* table_address(
    array, Py_ssize_t n_rows, Py_ssize_t stride, bint wide, bint writable
) except? NULL


cdef class Evaluator:
    cdef readonly Oracle oracle
    cdef readonly int n_states
    cdef readonly Py_ssize_t stride
    cdef readonly Py_ssize_t n_pairwise_rows
    cdef readonly Py_ssize_t n_codes
    cdef readonly bint wide
    cdef readonly bint skips_missing  # the scores of parts with no label are never read
    cdef const ps_kernels* kernels
    cdef object tables
    cdef Term plus
    cdef Term minus
    cdef int surrogate
    cdef const int32_t[::1] forced
    cdef Workspace work
    cdef Workspace pairwise_work
    # Results of the last `evaluate`. `counts` and `add_pairwise` give its pairwise gradient.
    cdef double value
    cdef double* pairwise_gradient
    cdef unsigned char* used_rows  # unless NULL, that gradient is zero in the rows not marked here
    cdef const int32_t* uncounted[2]  # unless NULL, two paths whose difference that gradient is
    cdef bint moves  # False: the gradient is zero, and nothing but `value` and `norms` was written

    # Set `residual` to weight * the gradient with respect to `unary`, and `norms` to its rows'
    # squared norms. A row whose norm is 0 may be left unwritten. `frozen`, unless NULL, stands in
    # for the argmax of the subtracted term. The oracle must be bound.
    cdef Status evaluate(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, const int32_t* codes,
        const int32_t* frozen, double weight, void* residual, float* norms,
    ) noexcept nogil

    # The pairwise gradient, not weighted; and the same, weighted and added to `total`.
    cdef const double* counts(self, Py_ssize_t example, Py_ssize_t n) noexcept nogil
    cdef void add_pairwise(
        self, Py_ssize_t example, Py_ssize_t n, double weight, double* total
    ) noexcept nogil

    cdef const void* augmented(
        self, Term* term, Py_ssize_t n, const void* unary, const int32_t* codes, void* out
    ) noexcept nogil
    cdef double added(
        self, Term* term, Py_ssize_t n, const int32_t* codes, const int32_t* labels
    ) noexcept nogil
    cdef bint is_forced(self, Py_ssize_t n, const int32_t* codes, int32_t* labels) noexcept nogil
    cdef void clear_pairwise(self) noexcept nogil
    cdef double pairwise_score(self) noexcept nogil
    cdef void compare_paths(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, const int32_t* codes,
        const int32_t* plus, const int32_t* minus, double weight, void* residual, float* norms,
    ) noexcept nogil
