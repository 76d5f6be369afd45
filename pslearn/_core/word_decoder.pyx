# distutils: sources = pslearn/_core/dictionary.c pslearn/_core/word_table.c
"""From words to their best labels and marginals, through the table of word_table.h."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, uint8_t, uint64_t

from .features cimport Dictionary, Program, Table, compile_program, is_text
from .kernels cimport Workspace
from .objects cimport PyGC_Disable, PyGC_Enable
from .oracle cimport OK, Oracle
from .tokens cimport Sequence, Token, Tokens, string_of, whole_string

from unicodedata import normalize

import numpy as np


cdef extern from "word_table.h" nogil:
    ctypedef struct WordTable:
        const Program *program
        const Table *features
        const float *bias
        const float *rows
        Py_ssize_t n_states, stride, width
        int32_t reach, capacity
        Table words

    bint may_compose(Token)
    int word_table_open(WordTable *, size_t, int)
    void word_table_free(WordTable *)
    void table_clear(Table *)
    int word_table_find(
        WordTable *, const Token *, Py_ssize_t, const uint64_t **, Token *, Py_ssize_t *
    )
    int word_table_fill(WordTable *, int32_t, const Token *, Py_ssize_t)
    float *word_table_rows(const WordTable *, int32_t)
    void word_table_score(
        WordTable *, const uint64_t **, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, float *
    )

cdef enum:
    WINDOW = 1 << 13  # tokens that are looked up together
    LONG_WORK = 1 << 13  # scores; for fewer, taking the GIL back could cost more than the work
    ROUND = 1 << 18  # scores between two looks for Ctrl-C


ctypedef struct Results:
    int32_t *labels
    float *marginals  # NULL if none are wanted
    const uint8_t *wanted  # a sequence gets marginals if one of its labels is marked here


@cython.final
cdef class _Worker:
    """What one thread needs. ``entries`` has those of the tokens [first, stop)."""

    cdef WordTable table
    cdef Oracle search, exact
    cdef double temperature
    cdef object vector_rows
    cdef Workspace unary, room
    cdef const uint64_t **entries
    cdef Token *fresh
    cdef Py_ssize_t window, first, stop

    def __dealloc__(self):
        word_table_free(&self.table)

    cdef int look_up(self, Tokens tokens, Py_ssize_t first) except -1 nogil:
        cdef Py_ssize_t k, n_fresh, n = min(self.window, tokens.n_tokens - first)
        if self.table.words.size + n > self.table.capacity:
            table_clear(&self.table.words)
        cdef int32_t entry = self.table.words.size
        self.first, self.stop = first, first + n
        cdef int status = word_table_find(
            &self.table, tokens.tokens + first, n, self.entries, self.fresh, &n_fresh
        )
        cdef bint needs_python = n_fresh and self.vector_rows is not None
        for k in range(n_fresh):
            needs_python |= may_compose(self.fresh[k])
        if needs_python and not status:
            with gil:
                return self.fill_in_python(entry, n_fresh)
        if status or word_table_fill(&self.table, entry, self.fresh, n_fresh):
            raise MemoryError
        return 0

    cdef int fill_in_python(self, int32_t entry, Py_ssize_t n) except -1:
        cdef Py_ssize_t k, place, j, n_states = self.table.n_states
        cdef list words = [normalize("NFC", string_of(self.fresh[k])) for k in range(n)]
        for k in range(n):
            self.fresh[k] = whole_string(words[k])
        if word_table_fill(&self.table, entry, self.fresh, n):
            raise MemoryError
        if self.vector_rows is None:
            return 0
        added = self.vector_rows(words)
        if added.shape != (n, 3, n_states):
            raise TypeError(f"expected rows of the shape {(n, 3, n_states)}, got {added.shape}")
        cdef const float[:, :, ::1] view = added
        cdef float *rows
        for k in range(n):
            rows = word_table_rows(&self.table, entry + k)
            for place in range(3):  # the table has the offset 0 first
                for j in range(n_states):
                    rows[j] += view[k, 1 - place if place < 2 else 2, j]
                rows += self.table.width
        return 0

    cdef int score(self, Tokens tokens, Sequence sequence, float *unary) except -1 nogil:
        cdef Py_ssize_t stop, start = sequence.start, reach = self.table.reach
        while start < sequence.stop:
            stop = min(start + self.window - 2 * reach, sequence.stop)
            if min(stop + reach, sequence.stop) > self.stop:
                self.look_up(tokens, max(start - reach, sequence.start))
            word_table_score(
                &self.table, self.entries, start - self.first, stop - self.first,
                sequence.start - self.first, sequence.stop - self.first,
                unary + (start - sequence.start) * self.table.stride,
            )
            start = stop
        return 0

    cdef int decode(
        self, Tokens tokens, Py_ssize_t first, Py_ssize_t last, Results out
    ) except -1 nogil:
        """Whether each of these sequences has a path."""
        cdef Py_ssize_t k, i, n, stride = self.table.stride
        cdef Sequence sequence
        cdef float *unary
        cdef double value
        cdef bint is_wanted
        for k in range(first, last):
            sequence = tokens.sequences[k]
            n = sequence.stop - sequence.start
            unary = <float *> self.unary.reserve(n * stride * sizeof(float))
            if unary == NULL:
                raise MemoryError
            self.score(tokens, sequence, unary)
            if self.search.argmax(0, n, unary, out.labels + sequence.start) != OK:
                return False
            is_wanted = False
            for i in range(sequence.start, sequence.stop if out.marginals else 0):
                is_wanted |= out.wanted[out.labels[i]]
            if is_wanted and self.exact.marginals(
                0, n, unary, self.temperature, out.marginals + sequence.start * stride, &value, 0,
                NULL,
            ) != OK:
                return False
        return True

    cdef bint run(self, Tokens tokens, Results out) except -1:
        cdef Py_ssize_t last, size, first = 0
        cdef bint done = True
        self.first = self.stop = 0
        while done and first < tokens.n_sequences:
            last, size = first, 0
            while last < tokens.n_sequences and size < ROUND:
                size += (
                    (tokens.sequences[last].stop - tokens.sequences[last].start) * self.table.stride
                )
                last += 1
            if size < LONG_WORK:
                done = self.decode(tokens, first, last, out)
            else:
                with nogil:
                    done = self.decode(tokens, first, last, out)
            first = last
            PyErr_CheckSignals()
        return done


@cython.final
cdef class WordDecoder:
    """Tags words with a linear chain. Several threads may call it at once.

    Parameters
    ----------
    dictionary, templates
        The features. The templates read one column.
    weights : float32 array of shape (1 + n_dense + len(dictionary), stride)
        The bias comes first, and the dictionary's rows last.
    pairwise : float32 array of shape (n_pairwise_rows, stride)
    new_oracles : callable
        Gives two float32 oracles: for the best path, and for marginals at the ``temperature``.
    labels : list
        What each state stands for.
    vector_rows : callable, optional
        From words to (n_words, 3, n_states) scores, which each adds to a token that has it at the
        offset -1, 0 or 1.
    table_bytes : int
        The size of each thread's table of words.
    """

    cdef Dictionary dictionary
    cdef Program program
    cdef const float[:, ::1] weights, pairwise
    cdef object templates, new_oracles, vector_rows
    cdef double temperature
    cdef size_t table_bytes
    cdef list labels, idle

    def __init__(
        self, Dictionary dictionary not None, templates, weights not None, pairwise not None,
        new_oracles, double temperature, list labels not None, vector_rows=None,
        size_t table_bytes=1 << 25,
    ):
        self.dictionary, self.templates, self.new_oracles = dictionary, templates, new_oracles
        self.weights, self.pairwise, self.temperature = weights, pairwise, temperature
        self.labels, self.vector_rows, self.table_bytes = labels, vector_rows, table_bytes
        self.idle = []
        compile_program(templates, &self.program)
        if self.program.n_columns != 1 or len(weights) <= len(dictionary):
            raise ValueError("the templates must read one column, and each feature needs a row")

    def tag(self, X):
        """A list of labels for each sequence.

        None if anything in X is unusual or wrong, which is for the general path to read or refuse.
        """
        cdef list found = []
        cdef Tokens tokens
        cdef _Worker worker = self.worker()
        cdef Workspace room = Workspace()
        cdef Results out = Results(NULL, NULL, NULL)
        while len(found) < len(X):
            tokens = _tokens_of(X, len(found), worker.window)
            if tokens is None:
                found = None
                break
            out.labels = <int32_t *> room.reserve(tokens.n_tokens * sizeof(int32_t))
            if out.labels == NULL:
                raise MemoryError
            if not worker.run(tokens, out):
                return None
            self.spell(tokens, out.labels, found)
        self.rest(worker)
        return found

    @staticmethod
    def tokens_of(X):
        """The words of all sequences; or None, as from `tag`."""
        return _tokens_of(X, 0, -1)

    def decode(self, Tokens tokens not None, const uint8_t[::1] wanted=None):
        """The stacked states, and (n_tokens, stride) marginals; or None if there is no path.

        Only a sequence with a state that is ``wanted`` gets marginals. The others' are not set.
        """
        cdef _Worker worker = self.worker()
        cdef Py_ssize_t n_rows = 0 if wanted is None else tokens.n_tokens
        labels = np.empty(tokens.n_tokens + 1, np.int32)
        marginals = np.empty((n_rows + 1, worker.table.stride), np.float32)
        cdef int32_t[::1] label_view = labels
        cdef float[:, ::1] marginal_view = marginals
        cdef Results out = Results(&label_view[0], NULL, NULL)
        if wanted is not None:
            if len(wanted) < worker.table.n_states:
                raise ValueError("wanted needs an entry for each state")
            out.marginals, out.wanted = &marginal_view[0, 0], &wanted[0]
        if not worker.run(tokens, out):
            return None
        self.rest(worker)
        return labels[:tokens.n_tokens], marginals[:n_rows]

    cdef _Worker worker(self):
        """After an error a worker's table may be half filled, so it is never used again."""
        if self.idle:
            return self.idle.pop()
        cdef _Worker worker = _Worker()
        cdef Oracle oracle
        worker.search, worker.exact = self.new_oracles()
        for oracle in worker.search, worker.exact:
            if (
                oracle is None or oracle.wide or oracle.n_states != worker.search.n_states
                or oracle.n_states > len(self.labels)
                or not oracle.stride == self.weights.shape[1] == self.pairwise.shape[1]
                or oracle.n_pairwise_rows > self.pairwise.shape[0]
            ):
                raise ValueError("an oracle does not fit the weights or the labels")
            oracle.bind(&self.pairwise[0, 0])
        worker.temperature, worker.vector_rows = self.temperature, self.vector_rows
        cdef WordTable *table = &worker.table
        table.program, table.features = &self.program, &self.dictionary.table
        table.n_states, table.stride = oracle.n_states, oracle.stride
        table.bias = &self.weights[0, 0]
        table.rows = table.bias + (self.weights.shape[0] - len(self.dictionary)) * table.stride
        if word_table_open(table, self.table_bytes, self.vector_rows is not None):
            raise MemoryError
        worker.window = min(WINDOW, table.capacity // 4)
        worker.unary, worker.room = Workspace(), Workspace()
        worker.fresh = <Token *> worker.room.reserve(
            worker.window * (sizeof(Token) + sizeof(uint64_t *))
        )
        if worker.fresh == NULL:
            raise MemoryError
        worker.entries = <const uint64_t **> (worker.fresh + worker.window)
        return worker

    cdef rest(self, _Worker worker):
        """Keep a worker for the next call, unless it made room for a vast sequence."""
        if worker.unary.size <= 4 * ROUND * sizeof(float):
            self.idle.append(worker)

    cdef int spell(self, Tokens tokens, const int32_t *states, list found) except -1:
        cdef Py_ssize_t k, i, start
        cdef bint collecting = PyGC_Disable()
        try:
            for k in range(tokens.n_sequences):
                start = tokens.sequences[k].start
                labels = PyList_New(tokens.sequences[k].stop - start)
                for i in range(start, tokens.sequences[k].stop):
                    label = self.labels[states[i]]
                    Py_INCREF(label)
                    PyList_SET_ITEM(labels, i - start, label)
                found.append(labels)
        finally:
            if collecting:
                PyGC_Enable()
        return 0


cdef Tokens _tokens_of(X, Py_ssize_t first, Py_ssize_t most):
    """The sequences from ``first`` on; unless ``most`` is -1, only so many as have that many words,
    and one at least."""
    if not (type(X) is list or type(X) is tuple):
        return None
    cdef Tokens tokens = Tokens.__new__(Tokens)
    cdef Py_ssize_t k, i, start
    tokens.strings = []  # of our own, which no other thread can change
    for k in range(first, len(X)):
        sequence = X[k]
        if not (type(sequence) is list or type(sequence) is tuple):
            return None
        if k > first and 0 <= most < tokens.n_tokens + len(sequence):
            break
        start = tokens.n_tokens
        tokens.strings.extend(sequence)
        for i in range(start, len(tokens.strings)):
            word = tokens.strings[i]
            if not is_text(word):
                return None
            if not tokens.add(whole_string(word)):
                raise MemoryError
        # A sentence in the place of a word may deserve a warning.
        if tokens.n_tokens > start and (k == 0 or tokens.n_tokens == start + 1):
            if " " in tokens.strings[start]:
                return None
        if not tokens.end_sequence(0):
            raise MemoryError
    return tokens
