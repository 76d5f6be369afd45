"""The chain and grid oracles, for other Cython extensions: `cimport pslearn.oracles`.

No function needs the GIL, keeps state or holds on to a pointer, so any number of threads may call
them at once. Arrays are row-major, aligned to their items and not padded, and inputs are never
written. A `void*` array holds floats or doubles, as `itemsize` says. A score of -inf forbids what
it scores. Unless a function returns OK, its outputs hold nothing of use.
"""

from libc.stdint cimport int32_t, int64_t

cdef enum Status:
    OK = 0
    NO_PATH = 1    # every labelling scores -inf
    NO_MEMORY = 2
    BAD_INPUT = 3  # a NaN or +inf score, a NULL array, or a size or setting out of range

# Sequences that are stacked, N items in all, and share their transitions.
cdef struct Chains:
    size_t itemsize          # sizeof(float) or sizeof(double)
    int n_labels             # K
    Py_ssize_t n_sequences
    const int64_t* lengths   # (n_sequences,); a length may be 0
    const void* unary        # (N, K)
    const void* transitions  # (K, K), from-to
    const void* start        # (K,), or NULL for zeros
    const void* end          # (K,), or NULL for zeros

# A labelling scores its `unary` entries, less the coupling of each pair of neighbours that differ.
# Couplings are from 0 to 1e30, and there are at most 2**29 pixels.
cdef struct Grid:
    size_t itemsize
    int n_labels              # K
    Py_ssize_t height         # H
    Py_ssize_t width          # W
    const void* unary         # (H, W, K)
    const void* vertical      # (H - 1, W): (i, j) with (i + 1, j)
    const void* horizontal    # (H, W - 1): (i, j) with (i, j + 1)
    const void* diagonal      # (H - 1, W - 1): (i, j) with (i + 1, j + 1); or NULL
    const void* antidiagonal  # (H - 1, W - 1): (i, j + 1) with (i + 1, j); NULL if `diagonal` is

# Write the (N,) best labels. Ties go to the lowest label.
cdef Status chain_argmax(const Chains* chains, int32_t* labels) noexcept nogil

# For p(labelling) proportional to exp(score / temperature), with a temperature from 1e-12 to 1e12,
# write the (N, K) `marginals`. Unless they are NULL, also write each sequence's log Z to `log_z`,
# and the (K, K) expected transition `counts` of all sequences together.
cdef Status chain_marginals(
    const Chains* chains, double temperature, void* marginals, double* log_z, double* counts
) noexcept nogil

# Write (H, W) labels: the best for two labels, and for more, ones that no alpha-expansion improves.
cdef Status grid_argmax(const Grid* grid, int32_t* labels) noexcept nogil

# Write (H, W, K) approximate marginals.
cdef Status grid_marginals(const Grid* grid, double temperature, void* marginals) noexcept nogil
