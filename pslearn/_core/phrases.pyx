"""The walk of an Aho-Corasick automaton over sentences. rules/_phrases.py builds its tables."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.dict cimport PyDict_GetItemWithError
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from .kernels cimport Workspace
from .objects cimport PyGC_Disable, PyGC_Enable, named_tuple

from array import array


cdef enum:
    UNLISTED = -1  # a piece that no phrase has
    NONE = -1


ctypedef struct Piece:
    int32_t id
    Py_ssize_t opens, closes  # the word that it is the first, or the last, piece of; or NONE
    Py_ssize_t length  # of the longest phrase that starts here and ends with a word


@cython.final
cdef class Matcher:
    """Edge i, ``state * len(ids) + piece``, leads to state i + 1. The edges are sorted.

    ``output`` is the deepest state along a state's ``fallback`` at which a phrase ends, or 0, and
    ``depth`` is the length of that phrase.
    """

    cdef dict ids
    cdef const int64_t[::1] edges, fallback, output, depth

    def __init__(self, dict ids not None, edges, fallback, output, depth):
        self.ids, self.edges = ids, edges
        self.fallback, self.output, self.depth = fallback, output, depth

    def find(self, list sentences not None, pieces_of, span_type, label):
        """For each list of words, its disjoint spans: from the left, each the longest."""
        cdef dict known = {}
        cdef Workspace room = Workspace()
        cdef list found = [], words, codes
        cdef Py_ssize_t n_pieces
        cdef bint is_listed
        cdef PyObject *held
        # Each new list would count towards a collection of the caller's whole heap.
        cdef bint collecting = PyGC_Disable()
        try:
            for words in sentences:
                codes, n_pieces, is_listed = [], 0, False
                for word in words:
                    held = PyDict_GetItemWithError(known, word)
                    if held == NULL:
                        code = known[word] = self.coded(pieces_of(word))
                    else:
                        code = <object> held
                    codes.append(code)
                    n_pieces += 1 if code is None else PyBytes_GET_SIZE(code) // 4
                    is_listed |= code is not None
                found.append(
                    self.spans(codes, n_pieces, room, span_type, label) if is_listed else []
                )
                PyErr_CheckSignals()
        finally:
            if collecting:
                PyGC_Enable()
        return found

    cdef coded(self, list pieces):
        """The ids of a word's pieces, as bytes; or None if the word can be in no phrase."""
        for piece in pieces:
            if piece not in self.ids:
                return None
        return array("i", [self.ids[piece] for piece in pieces]).tobytes()

    cdef list spans(self, list codes, Py_ssize_t n_pieces, Workspace room, span_type, label):
        cdef Piece *pieces = <Piece *> room.reserve((n_pieces + 1) * sizeof(Piece))
        cdef Py_ssize_t word, k, size, at = 0
        if pieces == NULL:
            raise MemoryError
        for word in range(len(codes)):
            code = codes[word]
            size = 1 if code is None else PyBytes_GET_SIZE(code) // 4
            for k in range(size):
                pieces[at] = Piece(
                    UNLISTED, word if k == 0 else NONE, word if k == size - 1 else NONE, 0
                )
                if code is not None:
                    memcpy(&pieces[at].id, PyBytes_AS_STRING(code) + 4 * k, 4)
                at += 1
        self.walk(pieces, n_pieces)
        cdef list found = []
        at = 0
        while at < n_pieces:
            size = pieces[at].length
            if size:
                fields = pieces[at].opens, pieces[at + size - 1].closes + 1, label
                found.append(named_tuple(span_type, fields))
            at += size or 1
        return found

    cdef void walk(self, Piece *pieces, Py_ssize_t n_pieces) noexcept:
        """The phrases are stored backwards, so those that end at a state start at that piece."""
        cdef int64_t state = 0, after, match, n_ids = len(self.ids)
        cdef Py_ssize_t at
        for at in range(n_pieces - 1, -1, -1):
            if pieces[at].id == UNLISTED:
                state = 0
                continue
            after = self.follow(state * n_ids + pieces[at].id)
            while state and not after:
                state = self.fallback[state]
                after = self.follow(state * n_ids + pieces[at].id)
            state = after
            match = 0 if pieces[at].opens == NONE else self.output[state]
            while match and pieces[at + self.depth[match] - 1].closes == NONE:
                match = self.output[self.fallback[match]]
            pieces[at].length = self.depth[match]

    cdef inline int64_t follow(self, int64_t edge) noexcept:
        """The state that an edge leads to, or 0 if there is no such edge."""
        cdef Py_ssize_t low = 0, count = self.edges.shape[0], half
        while count > 1:
            half = count // 2
            low += half * (self.edges[low + half] <= edge)
            count -= half
        return low + 1 if count and self.edges[low] == edge else 0
