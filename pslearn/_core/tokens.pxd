"""Tokens that point into Python strings, in sequences."""

from libc.stdint cimport int64_t, uint8_t


cdef extern from "words.h" nogil:
    ctypedef struct Token:
        const void *data
        Py_ssize_t length
        int kind

    Token whole_string(object)
    Py_UCS4 character_at(Token, Py_ssize_t)
    uint8_t *put_utf8(uint8_t *, Py_UCS4)


cdef extern from "Python.h":
    str PyUnicode_FromKindAndData(int, const void *, Py_ssize_t)


ctypedef struct Sequence:
    int64_t start, stop  # of its tokens
    Py_ssize_t text  # which of `Tokens.strings` they lie in, unless each is one of them


cdef class Tokens:
    cdef list strings  # which own the characters
    cdef Token *tokens
    cdef Sequence *sequences
    cdef readonly Py_ssize_t n_tokens, n_sequences
    cdef Py_ssize_t token_room, sequence_room

    # These return False if there is no memory.
    cdef bint add(self, Token token) noexcept nogil
    cdef bint end_sequence(self, Py_ssize_t text) noexcept nogil


cdef inline str string_of(Token token):
    return PyUnicode_FromKindAndData(token.kind, token.data, token.length)


cdef inline Token part_of(Token whole, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    return Token(<const char *> whole.data + start * whole.kind, stop - start, whole.kind)


cdef inline Py_ssize_t start_in(Token whole, Token part) noexcept nogil:
    return (<const char *> part.data - <const char *> whole.data) >> (whole.kind // 2)
