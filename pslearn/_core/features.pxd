"""The feature dictionary, and the extraction of extract.h."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef extern from "extract.h":
    enum:
        UNKNOWN, NO_MEMORY, MALFORMED, MAY_COMPOSE, MAX_OFFSET

    ctypedef struct Buffer:
        uint8_t *data
        size_t size

    ctypedef struct Table:
        int32_t size, buckets
        Buffer names

    ctypedef struct Field:
        pass

    ctypedef struct Term:
        pass

    ctypedef struct Program:
        int32_t n_columns, n_fields, n_templates
        int spare_columns
        const Field *fields
        const Term *terms
        const int32_t *term_starts
        const uint8_t *texts
        const int32_t *text_starts

    ctypedef struct Vocabulary:
        size_t expected

    ctypedef struct Block:
        Table *table
        int grow, n_threads, composed
        const Program *program
        PyObject **items
        const int64_t *offsets
        int64_t n_sequences, start, stop, bad_item
        int64_t *indptr
        int32_t *indices
        Vocabulary *vocabularies

    int buffer_append(Buffer *, const void *, size_t)
    int append_text(Buffer *, object)
    bint is_text(object)
    uint64_t hash_bytes(const uint8_t *, size_t) noexcept nogil
    uint64_t key_extend(uint64_t, uint64_t) noexcept nogil
    int table_reserve(Table *, size_t)
    int table_copy(Table *, const Table *)
    int32_t table_find(const Table *, uint64_t) noexcept nogil
    int32_t table_add(Table *, uint64_t, const uint8_t *, size_t)
    int table_load(Table *, const uint8_t *, size_t)
    int table_load_keys(Table *, const uint64_t *, size_t)
    void table_prune(Table *, int32_t, const uint8_t *)
    void table_keys(const Table *, int32_t, uint64_t *)
    void table_free(Table *)
    void vocabulary_free(Vocabulary *)
    int extract_block(Block *) noexcept nogil
    void prefer_huge_pages(void *, size_t)

    PyObject **PySequence_Fast_ITEMS(object)
    Py_ssize_t PySequence_Fast_GET_SIZE(object)
    int PyByteArray_Resize(object, Py_ssize_t) except -1


cdef class Dictionary:
    cdef Table table
    cdef object ends  # of the names, once `names_of` was called
    cdef int32_t n_named(self) noexcept


# Point `program` at the arrays of a `Templates`, which must outlive it.
cdef int compile_program(templates, Program *program) except -1
