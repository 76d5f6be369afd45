"""The C functions that oracles.pxd declares. From Python, use ``pslearn.inference``."""

from libc.stdint cimport SIZE_MAX, int32_t, uint64_t
from libc.stdlib cimport calloc, free

from pslearn._core cimport grid as potts
from pslearn._core.kernels cimport ps_chain, ps_kernels, select
from pslearn._core.padding cimport ps_pad, ps_padded_scores, ps_stride, ps_unpad


# The transitions in the layout of the kernels, and room for the longest sequence.
cdef struct Prepared:
    const ps_kernels* kernels
    ps_chain chain
    bint wide
    size_t row_size
    void* block
    double* counts
    char* work


cdef Py_ssize_t longest_sequence(const Chains* chains) noexcept nogil:
    """-1 if the description is not valid."""
    cdef Py_ssize_t i, longest = 0
    if chains == NULL or chains.itemsize not in (4, 8) or chains.transitions == NULL:
        return -1
    if chains.n_labels < 1 or chains.n_sequences < 0 or (chains.n_sequences and not chains.lengths):
        return -1
    for i in range(chains.n_sequences):
        if <uint64_t> chains.lengths[i] > SIZE_MAX // 2:  # negative, or past the address space
            return -1
        longest = max(longest, <Py_ssize_t> chains.lengths[i])
    return -1 if longest and chains.unary == NULL else longest


cdef Status prepare(
    const Chains* chains, const void* output, int rows_per_item, Prepared* out
) noexcept nogil:
    """`out.block` is the caller's to free, whatever the status."""
    out.block = NULL
    cdef Py_ssize_t longest = longest_sequence(chains)
    if longest < 0 or (longest and output == NULL):
        return BAD_INPUT
    cdef Py_ssize_t k = chains.n_labels, stride = ps_stride(k)
    cdef bint wide = chains.itemsize == 8
    cdef size_t row = stride * chains.itemsize
    # The pairwise rows, three tables derived from them, their counts in double, and the work.
    cdef double n_rows = 6.0 * (k + 2) + <double> rows_per_item * longest + 4
    if n_rows * row < SIZE_MAX // 2:
        out.block = calloc(<size_t> n_rows * row + 64, 1)
    if out.block == NULL:
        return NO_MEMORY
    cdef char* pairwise = <char*> out.block + (64 - <size_t> out.block % 64)
    cdef size_t table = (k + 2) * row
    out.kernels, out.wide, out.row_size = select(wide, stride), wide, row
    out.chain = ps_chain(
        k, stride, pairwise, pairwise + table, pairwise + 2 * table, pairwise + 3 * table, 0, 0
    )
    out.counts, out.work = <double*> (pairwise + 4 * table), pairwise + 6 * table
    if not (
        ps_pad(chains.transitions, k, k, wide, 0, pairwise)
        and (chains.start == NULL or ps_pad(chains.start, 1, k, wide, 0, pairwise + k * row))
        and (chains.end == NULL or ps_pad(chains.end, 1, k, wide, 0, pairwise + (k + 1) * row))
    ):
        return BAD_INPUT
    out.kernels.prepare_viterbi(&out.chain)
    return OK


cdef Status chain_argmax(const Chains* chains, int32_t* labels) noexcept nogil:
    cdef Prepared ready
    cdef Status status = prepare(chains, labels, 2, &ready)
    cdef Py_ssize_t i = 0, n, done = 0
    cdef const void* scores
    while status == OK and i < chains.n_sequences:
        n = chains.lengths[i]
        if n:
            scores = ps_padded_scores(
                <const char*> chains.unary + done * chains.n_labels * chains.itemsize, n,
                chains.n_labels, ready.wide, ready.work + ready.row_size,
            )
            if scores == NULL:
                status = BAD_INPUT
            elif ready.kernels.viterbi(&ready.chain, scores, n, ready.work, labels + done):
                status = NO_PATH
        done += n
        i += 1
    free(ready.block)
    return status


cdef Status chain_marginals(
    const Chains* chains, double temperature, void* marginals, double* log_z, double* counts
) noexcept nogil:
    if not 1e-12 <= temperature <= 1e12:
        return BAD_INPUT
    cdef Prepared ready
    # Each item has a row of scores, one of marginals, and less than three of the kernel's work.
    cdef Status status = prepare(chains, marginals, 5, &ready)
    cdef Py_ssize_t i = 0, n, k = 0
    cdef size_t at = 0
    cdef const void* scores
    cdef char* found
    cdef double value
    if status == OK:
        k = chains.n_labels
        ready.kernels.prepare_marginals(&ready.chain, temperature)
    while status == OK and i < chains.n_sequences:
        n, value = chains.lengths[i], 0
        if n:
            scores = ps_padded_scores(<const char*> chains.unary + at, n, k, ready.wide, ready.work)
            found = ready.work + n * ready.row_size
            if scores == NULL:
                status = BAD_INPUT
            elif ready.kernels.marginals(
                &ready.chain, scores, n, found + n * ready.row_size, found, &value, 1,
                ready.counts if counts else NULL,
            ):
                status = NO_PATH
            else:
                ps_unpad(found, n, k, ready.wide, <char*> marginals + at)
        if log_z:
            log_z[i] = value / temperature
        at += n * k * chains.itemsize
        i += 1
    if status == OK and counts:
        ps_unpad(ready.counts, k, k, True, counts)
    free(ready.block)
    return status


cdef Status describe(const Grid* grid, const void* output, potts.potts_grid* out) noexcept nogil:
    if grid == NULL or grid.itemsize not in (4, 8):
        return BAD_INPUT
    cdef bint tall = grid.height > 1, broad = grid.width > 1
    if grid.height > 0 and grid.width > 0 and (
        not (grid.unary and output)
        or (tall and not grid.vertical)
        or (broad and not grid.horizontal)
        or (grid.diagonal == NULL) != (grid.antidiagonal == NULL)
    ):
        return BAD_INPUT
    out.depth, out.height, out.width = 1, grid.height, grid.width
    out.n_directions = 2 if grid.diagonal == NULL else 4
    out.n_labels, out.stride, out.wide = grid.n_labels, grid.n_labels, grid.itemsize == 8
    out.unary = grid.unary
    out.couplings[0], out.couplings[1] = grid.vertical, grid.horizontal
    out.couplings[2], out.couplings[3] = grid.diagonal, grid.antidiagonal
    return OK


# The statuses of the grid kernels have the same numbers as ours.
cdef Status grid_argmax(const Grid* grid, int32_t* labels) noexcept nogil:
    cdef potts.potts_grid problem
    if describe(grid, labels, &problem) != OK:
        return BAD_INPUT
    return <Status> <int> potts.grid_argmax(&problem, labels)


cdef Status grid_marginals(const Grid* grid, double temperature, void* marginals) noexcept nogil:
    cdef potts.potts_grid problem
    if describe(grid, marginals, &problem) != OK or not 1e-12 <= temperature <= 1e12:
        return BAD_INPUT
    return <Status> <int> potts.grid_marginals(&problem, temperature, marginals)
