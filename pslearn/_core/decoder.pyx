# distutils: sources = pslearn/_core/dictionary.c pslearn/_core/extract.c
"""From tuples of columns, or lists of feature names, to lists of labels in one call.

Worker threads read Python objects without touching their reference counts. The caller holds the
GIL meanwhile, so none of them can change.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from cpython.ref cimport Py_INCREF
from libc.stdint cimport SIZE_MAX, int32_t, int64_t
from libc.string cimport memcpy

from .evaluator cimport table_address
from .features cimport (
    Block,
    Dictionary,
    Program,
    Vocabulary,
    compile_program,
    extract_block,
    vocabulary_free,
)
from .kernels cimport Workspace, ps_kernels, ps_rows, select
from .objects cimport PyGC_Disable, PyGC_Enable
from .oracle cimport OK, Oracle


cdef extern from "Python.h":
    bint is_list "PyList_Check"(PyObject *) noexcept nogil
    bint is_tuple "PyTuple_Check"(PyObject *) noexcept nogil
    Py_ssize_t size_of "PySequence_Fast_GET_SIZE"(PyObject *) noexcept nogil
    PyObject **items_of "PySequence_Fast_ITEMS"(PyObject *) noexcept nogil
    unsigned long PyThread_start_new_thread(void (*)(void *) noexcept nogil, void *)
    const unsigned long PYTHREAD_INVALID_THREAD_ID

cdef enum:
    CHUNK_SCORES = 1 << 15  # of the items that are read together: their ids stay in the cache
    ROUND_CHUNKS = 32  # for each thread, between two looks for Ctrl-C
    LONG_WORK = 1 << 14  # scores; for fewer, taking the GIL back could cost more than the work


ctypedef struct Round:
    # Sequences whose chunks are handed out to threads in turn.
    PyObject **sequences
    const int64_t *offsets  # of each sequence's items
    Py_ssize_t n_sequences, next
    int32_t *labels
    bint failed
    PyThread_type_lock turn


@cython.final
cdef class _Worker:
    """What one thread needs."""

    cdef Oracle oracle
    cdef const ps_kernels *kernels
    cdef const void *weights
    cdef Block block
    cdef Py_ssize_t chunk_items
    cdef Vocabulary vocabulary
    cdef Workspace items, ids, unary, results
    cdef Round *round
    cdef PyThread_type_lock running

    def __cinit__(self):
        self.items, self.ids, self.unary = Workspace(), Workspace(), Workspace()
        self.results = Workspace()
        self.running = PyThread_allocate_lock()
        if self.running == NULL:
            raise MemoryError

    def __dealloc__(self):
        vocabulary_free(&self.vocabulary)
        if self.running != NULL:
            PyThread_free_lock(self.running)

    cdef bint read(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Look up the features of these sequences, if they all suit the compiled path."""
        cdef const int64_t *bounds = self.round.offsets + first
        cdef Py_ssize_t k, i, n_sequences = last - first, n = bounds[n_sequences] - bounds[0]
        cdef Py_ssize_t n_ids = 0
        cdef Block *block = &self.block
        cdef int64_t *offsets = <int64_t *> self.items.reserve(8 * (2 * n + n_sequences + 2))
        if offsets == NULL:
            return False
        block.offsets, block.n_sequences, block.stop = offsets, n_sequences, n
        block.indptr = offsets + n_sequences + 1
        block.items = <PyObject **> (block.indptr + n + 1)
        offsets[0] = block.indptr[0] = 0
        for k in range(n_sequences):
            offsets[k + 1] = bounds[k + 1] - bounds[0]
            if offsets[k + 1] > offsets[k]:
                memcpy(
                    block.items + offsets[k], items_of(self.round.sequences[first + k]),
                    (offsets[k + 1] - offsets[k]) * sizeof(PyObject *),
                )
        if block.program != NULL:
            n_ids = n * block.program.n_templates
        else:
            for i in range(n):
                if not (is_list(block.items[i]) or is_tuple(block.items[i])):
                    return False
                n_ids += size_of(block.items[i])
        block.indices = <int32_t *> self.ids.reserve(4 * n_ids)
        return block.indices != NULL and (n == 0 or extract_block(block) == 0)

    cdef bint decode(self, int32_t *labels) noexcept nogil:
        """The best paths of what was read. This needs no Python object."""
        cdef const Block *block = &self.block
        cdef Py_ssize_t k, start, stride = self.oracle.stride
        cdef ps_rows rows
        rows.indptr, rows.indices = block.indptr, block.indices
        rows.values = rows.dense = NULL
        rows.n_dense, rows.n_sparse = 0, block.table.buckets or block.table.size
        rows.n_entries = block.indptr[block.stop]
        cdef float *unary = <float *> self.unary.reserve(4 * block.stop * stride)
        if unary == NULL:
            return False
        self.kernels.score(
            &rows, 0, block.stop, NULL, self.weights, self.oracle.n_states, stride, unary
        )
        for k in range(block.n_sequences):
            start = block.offsets[k]
            if self.oracle.argmax(
                k, block.offsets[k + 1] - start, unary + start * stride, labels + start
            ) != OK:
                return False
        return True

    cdef void take_chunks(self) noexcept nogil:
        cdef Round *round = self.round
        cdef Py_ssize_t first, last
        cdef bint done = True
        while True:
            PyThread_acquire_lock(round.turn, WAIT_LOCK)
            round.failed |= not done
            first = last = round.n_sequences if round.failed else round.next
            while (
                last < round.n_sequences
                and round.offsets[last] - round.offsets[first] < self.chunk_items
            ):
                last += 1
            round.next = last
            PyThread_release_lock(round.turn)
            if first == last:
                return
            done = self.read(first, last) and self.decode(round.labels + round.offsets[first])


cdef void _help(void *worker) noexcept nogil:
    (<_Worker> worker).take_chunks()
    PyThread_release_lock((<_Worker> worker).running)


@cython.final
cdef class Decoder:
    """Tags sequences whose features all have the value 1. Several threads may call it at once.

    ``weights`` has the bias and a row for each feature of ``dictionary``. ``templates`` is None if
    items are lists of names. ``new_oracle()`` gives a float32 oracle, to be bound to ``pairwise``.
    """

    cdef Dictionary dictionary
    cdef Program program
    cdef object templates, weights, pairwise, new_oracle
    cdef list labels, idle

    def __init__(
        self, Dictionary dictionary not None, templates, weights, pairwise, new_oracle,
        list labels not None,
    ):
        self.dictionary, self.templates = dictionary, templates
        self.weights, self.pairwise, self.new_oracle = weights, pairwise, new_oracle
        self.labels, self.idle = labels, []
        if templates is not None:
            compile_program(templates, &self.program)

    def tag(self, X, int n_threads):
        """A list of labels for each sequence.

        None if anything in X is unusual or wrong, which is for the general path to read or refuse.
        """
        if not (type(X) is list or type(X) is tuple):
            return None
        cdef list found = [], workers = [self.worker()]
        cdef _Worker leader = workers[0]
        cdef Py_ssize_t n_items, most = leader.chunk_items
        if n_threads > 1:
            most *= ROUND_CHUNKS * n_threads
        cdef Py_ssize_t first = 0, largest = 0
        while first < len(X):
            sequences, n_items = [], 0  # a list of our own, which no other thread can change
            while first < len(X) and n_items < most:
                sequence = X[first]
                if not (type(sequence) is list or type(sequence) is tuple):
                    return self.rest(workers, largest, most)
                sequences.append(sequence)
                n_items += size_of(<PyObject *> sequence)
                first += 1
            while len(workers) < min(n_threads, n_items // leader.chunk_items):
                workers.append(self.worker())
            largest = max(largest, n_items)
            if not self.run(workers, sequences, found):
                return self.rest(workers, largest, most)
            PyErr_CheckSignals()
        self.rest(workers, largest, most)
        return found

    cdef rest(self, list workers, Py_ssize_t largest, Py_ssize_t usual):
        """Keep the workers for the next call, unless they made room for a vast sequence."""
        if largest <= 4 * usual:
            self.idle += workers

    cdef _Worker worker(self):
        if self.idle:
            return self.idle.pop()
        cdef _Worker worker = _Worker()
        cdef Oracle oracle = self.new_oracle()
        if oracle.wide or oracle.n_states > len(self.labels):
            raise ValueError("the oracle must be of float32, with a label for each state")
        oracle.bind(
            table_address(self.pairwise, oracle.n_pairwise_rows, oracle.stride, False, False)
        )
        worker.oracle, worker.kernels = oracle, select(False, oracle.stride)
        worker.weights = table_address(
            self.weights, 1 + len(self.dictionary), oracle.stride, False, False
        )
        worker.chunk_items = max(CHUNK_SCORES // oracle.stride, 1)
        worker.block.table, worker.block.n_threads = &self.dictionary.table, 1
        if self.templates is not None:
            worker.block.program = &self.program
            worker.block.vocabularies, worker.vocabulary.expected = &worker.vocabulary, SIZE_MAX
        return worker

    cdef bint run(self, list workers, list sequences, list found) except -1:
        """Add the sequences' labels to ``found``."""
        cdef _Worker leader = workers[0]
        cdef Py_ssize_t k, n_items = 0, n_sequences = len(sequences)
        cdef Round round
        round.sequences, round.n_sequences = items_of(<PyObject *> sequences), n_sequences
        round.next, round.failed = 0, False
        for k in range(n_sequences):
            n_items += size_of(round.sequences[k])
        cdef size_t size = 8 * (n_sequences + 1) + 4 * n_items
        cdef int64_t *offsets = <int64_t *> leader.results.reserve(size)
        if offsets == NULL:
            return False
        offsets[0] = 0
        for k in range(n_sequences):
            offsets[k + 1] = offsets[k] + size_of(round.sequences[k])
        round.offsets, round.labels = offsets, <int32_t *> (offsets + n_sequences + 1)
        leader.round = &round
        if len(workers) > 1 and n_sequences > 1:
            _share(workers, &round)
        elif not leader.read(0, n_sequences):
            return False
        elif n_items * leader.oracle.stride < LONG_WORK:
            round.failed = not leader.decode(round.labels)
        else:
            with nogil:
                round.failed = not leader.decode(round.labels)
        if not round.failed:
            self.spell(&round, found)
        return not round.failed

    cdef int spell(self, const Round *round, list found) except -1:
        cdef Py_ssize_t k, i, start
        cdef bint collecting = PyGC_Disable()
        try:
            for k in range(round.n_sequences):
                start = round.offsets[k]
                labels = PyList_New(round.offsets[k + 1] - start)
                for i in range(round.offsets[k + 1] - start):
                    label = self.labels[round.labels[start + i]]
                    Py_INCREF(label)
                    PyList_SET_ITEM(labels, i, label)
                found.append(labels)
        finally:
            if collecting:
                PyGC_Enable()
        return 0


cdef int _share(list workers, Round *round) except -1:
    """The first worker is the caller's. One that gets no thread leaves its chunks to the rest."""
    cdef _Worker worker
    cdef Py_ssize_t k
    round.turn = PyThread_allocate_lock()
    if round.turn == NULL:
        raise MemoryError
    for k in range(1, len(workers)):
        worker = workers[k]
        worker.round = round
        PyThread_acquire_lock(worker.running, WAIT_LOCK)
        if PyThread_start_new_thread(_help, <void *> worker) == PYTHREAD_INVALID_THREAD_ID:
            PyThread_release_lock(worker.running)
    (<_Worker> workers[0]).take_chunks()
    for k in range(1, len(workers)):
        worker = workers[k]
        PyThread_acquire_lock(worker.running, WAIT_LOCK)
        PyThread_release_lock(worker.running)
    PyThread_free_lock(round.turn)
    return 0
