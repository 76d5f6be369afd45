"""An extension that is no part of pslearn. It takes addresses, so that tests can pass NULL."""

from libc.stdint cimport int32_t, int64_t

from pslearn cimport oracles

STATUSES = {
    oracles.OK: "ok",
    oracles.NO_PATH: "no path",
    oracles.NO_MEMORY: "no memory",
    oracles.BAD_INPUT: "bad input",
}


cdef void* address(array) except? NULL:
    return NULL if array is None else <void*> <size_t> array.ctypes.data


def chains(
    itemsize, n_labels, n_sequences, lengths, unary, transitions, start, end, double temperature,
    labels, marginals, log_z, counts,
):
    cdef oracles.Chains given = oracles.Chains(
        itemsize, n_labels, n_sequences, <int64_t*> address(lengths), address(unary),
        address(transitions), address(start), address(end),
    )
    cdef int32_t* best = <int32_t*> address(labels)
    cdef void* chances = address(marginals)
    cdef double* totals = <double*> address(log_z)
    cdef double* pairs = <double*> address(counts)
    with nogil:
        first = oracles.chain_argmax(&given, best)
        second = oracles.chain_marginals(&given, temperature, chances, totals, pairs)
    return STATUSES[first], STATUSES[second]


def grid(
    itemsize, n_labels, height, width, unary, vertical, horizontal, diagonal, antidiagonal,
    double temperature, labels, marginals,
):
    cdef oracles.Grid given = oracles.Grid(
        itemsize, n_labels, height, width, address(unary), address(vertical), address(horizontal),
        address(diagonal), address(antidiagonal),
    )
    cdef int32_t* best = <int32_t*> address(labels)
    cdef void* chances = address(marginals)
    with nogil:
        first = oracles.grid_argmax(&given, best)
        second = oracles.grid_marginals(&given, temperature, chances)
    return STATUSES[first], STATUSES[second]
