# distutils: sources = pslearn/_core/simd.c
"""Choose the vector path: by the CPU at import, or by the variable PSLEARN_SIMD."""

import os

from libc.stdlib cimport calloc, free


cdef extern from "simd.h" nogil:
    int ps_best_path()
    const ps_kernels* ps_select(int path, int wide, Py_ssize_t stride)

PATHS = ("plain", "baseline", "avx2", "avx512")[: ps_best_path() + 1]
cdef int path = 0


def current_path():
    return PATHS[path]


def use_path(name):
    """Oracles and passes made from now on use this path."""
    global path
    if name not in PATHS:
        raise ValueError(
            f"PSLEARN_SIMD={name!r} is no vector path of this machine; it has {', '.join(PATHS)}"
        )
    path = PATHS.index(name)


use_path(os.environ.get("PSLEARN_SIMD") or PATHS[len(PATHS) - 1])


cdef const ps_kernels* select(bint wide, Py_ssize_t stride) noexcept nogil:
    return ps_select(path, wide, stride)


cdef class Workspace:
    cdef char* reserve(self, size_t size) noexcept nogil:
        if self.data == NULL or size > self.size:
            free(self.block)
            self.size = size + size // 4
            self.block = calloc(self.size + 64, 1)
            self.data = NULL
            if self.block != NULL:
                self.data = <char*> self.block + (64 - <size_t> self.block % 64)
        return self.data

    def __dealloc__(self):
        free(self.block)
