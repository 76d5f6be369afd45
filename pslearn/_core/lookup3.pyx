"""Bob Jenkins's lookup3 hash, under which CRFsuite's model files index their names."""

from libc.stdint cimport int64_t, uint8_t, uint32_t

import numpy as np

cdef int[6] MIX_TURNS = [4, 6, 8, 16, 19, 4]
cdef int[7] FINAL_TURNS = [14, 11, 25, 16, 4, 14, 24]


def hashes(const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] sizes):
    """The hash of each run ``data[start : start + size]``. No run may be empty."""
    if len(starts) != len(sizes):
        raise ValueError("give one size for each start")
    result = np.empty(len(starts), np.uint32)
    cdef uint32_t[::1] out = result
    cdef Py_ssize_t i, end = len(data)
    for i in range(len(starts)):
        if not (0 <= starts[i] < end and 0 < sizes[i] <= end - starts[i]):
            raise ValueError("a run is empty, or lies outside the data")
        out[i] = hash_of(&data[starts[i]], sizes[i])
    return result


cdef inline uint32_t turned(uint32_t word, int bits) noexcept nogil:
    return (word << bits) | (word >> (32 - bits))


cdef uint32_t hash_of(const uint8_t* key, int64_t size) noexcept nogil:
    cdef uint32_t[3] state
    cdef int i, this, before
    state[0] = state[1] = state[2] = 0xDEADBEEFU + <uint32_t> size
    while True:
        for i in range(min(size, 12)):
            state[i // 4] += (<uint32_t> key[i]) << (8 * (i % 4))
        if size <= 12:
            break
        for i in range(6):
            this, before = i % 3, (i + 2) % 3
            state[this] = (state[this] - state[before]) ^ turned(state[before], MIX_TURNS[i])
            state[before] += state[(i + 1) % 3]
        key += 12
        size -= 12
    for i in range(7):
        this, before = (i + 2) % 3, (i + 1) % 3
        state[this] = (state[this] ^ state[before]) - turned(state[before], FINAL_TURNS[i])
    return state[2]
