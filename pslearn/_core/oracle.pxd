"""What the training and decoding passes ask of a structure."""

from libc.stdint cimport int32_t

cdef enum Status:
    OK = 0
    NO_PATH = 1      # every labelling scores -inf
    NO_MEMORY = 2
    UNSUPPORTED = 3


cdef inline double value_at(const void* table, Py_ssize_t i, bint wide) noexcept nogil:
    return (<const double*> table)[i] if wide else (<const float*> table)[i]


cdef inline void set_value(void* table, Py_ssize_t i, double value, bint wide) noexcept nogil:
    if wide:
        (<double*> table)[i] = value
    else:
        (<float*> table)[i] = <float> value


# An oracle holds the geometry of a batch of examples and its own workspace, so each thread has
# its own. Every table is row-major with `stride` columns, of float64 if `wide` and else float32.
# The columns from `n_states` on are padding: -inf in `unary`, zero in everything else.
cdef class Oracle:
    cdef readonly int n_states
    cdef readonly Py_ssize_t stride
    cdef readonly Py_ssize_t n_pairwise_rows
    cdef readonly bint wide
    cdef const void* pairwise

    # Use these (n_pairwise_rows, stride) weights from now on. Called again whenever they change.
    cdef void bind(self, const void* pairwise) noexcept nogil

    # Write the best labelling of the `n` parts of `example`. `unary` may hold -inf.
    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil

    # For p(t) proportional to exp(s(t) / tau): write the (n, stride) `marginals`, set `value` to
    # tau log Z and, unless `gradient` is NULL, add `weight` times the expected pairwise features.
    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil

    # Optional: set `lead` to the pairwise score of `plus` less that of `minus`, and return True.
    # It spares a sweep over all pairwise weights, so it pays where an example meets few of them.
    cdef bint compare(
        self, Py_ssize_t n, const int32_t* plus, const int32_t* minus, double* lead
    ) noexcept nogil

    # Add `weight` times (pairwise features of `plus` - those of `minus`) to the
    # (n_pairwise_rows, stride) `gradient`. A NULL `minus` has no features.
    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil
