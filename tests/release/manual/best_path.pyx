import numpy as np

from libc.stdint cimport int32_t, int64_t

from pslearn cimport oracles


def best_path(const float[:, ::1] unary, const float[:, ::1] transitions):
    cdef int64_t length = unary.shape[0]
    if not transitions.shape[0] == transitions.shape[1] == unary.shape[1]:
        raise ValueError("transitions must be (K, K)")
    cdef int32_t[::1] labels = np.empty(length, np.int32)
    cdef oracles.Chains chains = oracles.Chains(
        itemsize=sizeof(float), n_labels=unary.shape[1], n_sequences=1, lengths=&length,
        unary=&unary[0, 0], transitions=&transitions[0, 0], start=NULL, end=NULL,
    )
    with nogil:
        status = oracles.chain_argmax(&chains, &labels[0])
    if status != oracles.OK:
        raise ValueError("a score is NaN or +inf, or no path is allowed")
    return np.asarray(labels)
