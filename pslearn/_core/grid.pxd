"""Potts models on images, for `pslearn.oracles`: they need no GIL, and nothing interrupts them.

Each function returns OK; NO_PATH if some pixel has only -inf; NO_MEMORY; or UNSUPPORTED for a NaN
or +inf score, a coupling outside [0, 1e30], or more than 2**29 pixels.
"""

from libc.stdint cimport int32_t

from pslearn._core.oracle cimport Status

cdef extern from "potts.h" nogil:
    ctypedef struct potts_grid:
        Py_ssize_t depth, height, width
        int n_directions
        int n_labels
        Py_ssize_t stride
        int wide
        const void* unary
        const void* couplings[4]

# Write the labels: the best ones for two labels, with ties going to 0, and beyond that ones that
# no alpha-expansion improves.
cdef Status grid_argmax(const potts_grid* grid, int32_t* labels) noexcept nogil

# Write approximate marginals of exp(score / tau), laid out like `unary`.
cdef Status grid_marginals(const potts_grid* grid, double tau, void* marginals) noexcept nogil
