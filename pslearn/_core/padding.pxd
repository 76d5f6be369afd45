"""The functions of padding.h."""

cdef extern from "padding.h" nogil:
    Py_ssize_t ps_stride(Py_ssize_t n_columns)
    bint ps_pad(const void* table, Py_ssize_t n, Py_ssize_t n_columns, bint wide, double fill,
                void* padded)
    const void* ps_padded_scores(const void* table, Py_ssize_t n, Py_ssize_t n_columns, bint wide,
                                 void* spare)
    void ps_unpad(const void* padded, Py_ssize_t n, Py_ssize_t n_columns, bint wide, void* table)
