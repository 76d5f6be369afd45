"""Potts models on pixel grids, callable without the GIL from any extension.

A labelling scores the sum of its `unary` entries, less the coupling of each pair of neighbours
that differ. Each function returns OK; NO_PATH if some pixel has only -inf; NO_MEMORY; or
UNSUPPORTED for a NaN or +inf score, a coupling outside [0, 1e30], or more than 2**29 pixels.
"""

from libc.stdint cimport int32_t

from pslearn._core.oracle cimport Status

# Every array is row-major, of float64 if `wide` and else float32.
cdef struct Grid:
    Py_ssize_t height
    Py_ssize_t width
    int n_labels
    Py_ssize_t stride         # entries of `unary` from one pixel to the next: n_labels or more
    bint wide
    const void* unary         # (height, width, stride); -inf forbids a label
    const void* vertical      # (height - 1, width): (i, j) with (i + 1, j)
    const void* horizontal    # (height, width - 1): (i, j) with (i, j + 1)
    const void* diagonal      # (height - 1, width - 1): (i, j) with (i + 1, j + 1); or NULL
    const void* antidiagonal  # the same shape: (i, j + 1) with (i + 1, j); NULL if `diagonal` is

# Memory that grows as needed and is reused. Start from NULL and 0, and keep one for each thread.
cdef struct Workspace:
    void* memory
    size_t size

# Write (height, width) labels: the best ones for two labels, with ties going to 0, and beyond that
# ones that no alpha-expansion improves. A NULL `workspace` takes memory for this call alone.
cdef Status grid_argmax(const Grid* grid, int32_t* labels, Workspace* workspace) noexcept nogil

# Set `bound` to a score that no labelling exceeds, up to rounding. More sweeps tighten it.
cdef Status grid_bound(const Grid* grid, int sweeps, double* bound) noexcept nogil

# Write approximate marginals of exp(score / tau), laid out like `unary`.
cdef Status grid_marginals(const Grid* grid, double tau, void* marginals) noexcept nogil

cdef void release_workspace(Workspace* workspace) noexcept nogil
