# distutils: sources = pslearn/_core/dictionary.c pslearn/_core/extract.c
"""The feature dictionary, and the ids of words, columns, string lists and dicts."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free

from collections.abc import Mapping, Set
from numbers import Real
from unicodedata import normalize

import numpy as np


cdef enum:
    BLOCK = 1 << 19  # features per thread between two looks for Ctrl-C
    MAX_DEPTH = 32


class ItemError(ValueError):
    """Its arguments are the item's index, the value at fault, its name, and the kind of fault."""


cdef int check(int status) except -1:
    if status == NO_MEMORY:
        raise MemoryError("No room for more features. Set min_count or hash_size.")
    return 0


cdef int compile_program(templates, Program *program) except -1:
    cdef const int32_t[:, ::1] fields = templates.fields, terms = templates.terms
    cdef const int32_t[::1] term_starts = templates.term_starts
    cdef const int32_t[::1] text_starts = templates.text_starts
    cdef const uint8_t[::1] texts = templates.texts
    program.n_columns = len(templates.columns)
    program.spare_columns = templates.spare_columns
    program.n_fields, program.n_templates = len(fields), len(term_starts) - 1
    program.fields, program.terms = <const Field *>&fields[0, 0], <const Term *>&terms[0, 0]
    program.term_starts, program.text_starts = &term_starts[0], &text_starts[0]
    program.texts = &texts[0]
    return 0


cdef class Dictionary:
    """Feature names and their ids; or, given ``buckets``, ids by hashing and no names."""

    def __cinit__(self, int32_t buckets=0):
        if buckets < 0:
            raise ValueError(f"buckets must not be negative, got {buckets}")
        self.table.buckets = buckets
        check(table_reserve(&self.table, 0))

    def __dealloc__(self):
        table_free(&self.table)

    def __len__(self):
        return self.table.buckets or self.table.size

    cdef int32_t n_named(self) noexcept:
        return self.table.size if self.table.names.size else 0

    def __reduce__(self):
        return Dictionary, (self.table.buckets,), self.names()

    def __setstate__(self, names):
        self.load(names)

    def copy(self):
        cdef Dictionary other = Dictionary()
        check(table_copy(&other.table, &self.table))
        return other

    def names(self):
        """The names in the order of their ids: 0xFE ends each, and 0xFF parts its segments."""
        if not self.n_named():
            return b""
        return (<char *>self.table.names.data)[:self.table.names.size]

    def ids_of(self, list names not None, bint grow):
        """The id of each plain name, or -1. With ``grow``, those that it lacks are added."""
        cdef int32_t index
        cdef bytes text
        cdef uint64_t key
        ids = np.empty(len(names), np.int64)
        for k, name in enumerate(names):
            text = name.encode("utf-8", "surrogatepass")
            key = hash_bytes(text, len(text))
            index = table_find(&self.table, key)
            if index == UNKNOWN and grow:
                index = table_add(&self.table, key, text, len(text))
                check(index)
            ids[k] = index
        return ids

    def names_of(self, const int64_t[::1] ids):
        """The names of these ids, as bytes. A name is found without reading all the others."""
        cdef const char *names = <const char *>self.table.names.data
        cdef const int64_t[::1] ends
        if self.ends is None or len(self.ends) != self.n_named() + 1:
            marks = np.frombuffer(self.names(), np.uint8) == 0xFE
            self.ends = np.append(-1, np.flatnonzero(marks)).astype(np.int64)
        ends, found = self.ends, []
        for k in range(ids.shape[0]):
            if not 0 <= ids[k] < self.n_named():
                raise IndexError(ids[k])
            found.append(names[ends[ids[k]] + 1 : ends[ids[k] + 1]])
        return found

    def load(self, const uint8_t[::1] names):
        """Add names, given as `names` returns them."""
        cdef int status = table_load(&self.table, &names[0], len(names)) if len(names) else 0
        check(status)
        if status == MALFORMED:
            raise ValueError("the feature names are cut short or repeat")

    def load_keys(self, const uint64_t[::1] keys not None):
        """Give these keys the ids from 0 on, and keep no names. It is only to look features up."""
        if len(self):
            raise ValueError("the dictionary must be empty")
        check(table_load_keys(&self.table, &keys[0], len(keys)))

    @property
    def is_hashed(self):
        return self.table.buckets > 0

    def keys(self, int32_t first):
        """The 64-bit keys of the names from id ``first`` on."""
        if not 0 <= first <= self.n_named():
            raise IndexError(first)
        keys = np.empty(self.table.size - first, np.uint64)
        cdef uint64_t[::1] view = keys
        if len(view):
            table_keys(&self.table, first, &view[0])
        return keys

    def prune(self, const uint8_t[::1] keep):
        """Of the last ``len(keep)`` names, drop those marked 0 and renumber the rest."""
        if len(keep) > self.n_named():
            raise IndexError(len(keep))
        self.ends = None
        if len(keep):
            table_prune(&self.table, self.table.size - len(keep), &keep[0])


@cython.final
cdef class Reader:
    """Reads one flat list of items, which it may change and nobody else may.

    ``indptr`` and ``indices`` are the result. Features whose value is not 1 are listed in
    ``places`` (into ``indices``) and ``values``. ``vectors`` maps the name of each embedding to
    the indices of the items that have it, and their arrays.
    """

    cdef Dictionary dictionary
    cdef list items
    cdef Block block
    cdef bytearray ids
    cdef int64_t n_ids, item
    cdef Buffer name, _places, _values
    cdef readonly object indptr
    cdef readonly dict vectors

    def __cinit__(self, Dictionary dictionary not None, list items not None, bint grow,
                  int n_threads):
        self.dictionary, self.items = dictionary, items
        self.ids, self.vectors = bytearray(), {}
        self.indptr = np.zeros(len(items) + 1, np.int64)
        cdef int64_t[::1] indptr = self.indptr
        self.block.indptr = &indptr[0]
        self.block.table = &dictionary.table
        self.block.items = PySequence_Fast_ITEMS(items)
        self.block.grow = grow
        self.block.n_threads = max(n_threads, 1)

    def __dealloc__(self):
        free(self.name.data)
        free(self._places.data)
        free(self._values.data)

    @property
    def indices(self):
        return np.frombuffer(self.ids, np.int32)

    @property
    def places(self):
        return np.frombuffer((<char *>self._places.data)[:self._places.size], np.int64)

    @property
    def values(self):
        return np.frombuffer((<char *>self._values.data)[:self._values.size], np.float64)

    cdef int reserve(self, int64_t extra) except -1:
        if 4 * (self.n_ids + extra) > len(self.ids):
            PyByteArray_Resize(self.ids, 4 * (self.n_ids + extra) + len(self.ids) // 4)
            self.block.indices = <int32_t *>PyByteArray_AS_STRING(self.ids)
            prefer_huge_pages(self.block.indices, len(self.ids))
        return 0

    cdef bint extract(self, int64_t stop) except -1:
        """Read the items up to ``stop`` on the compiled path, if they all fit it."""
        self.block.start, self.block.stop = self.item, stop
        self.block.composed = False
        cdef int status = extract_block(&self.block)
        if status == MAY_COMPOSE:
            for i in range(max(self.item - MAX_OFFSET, 0), min(stop + MAX_OFFSET, len(self.items))):
                self.items[i] = composed(self.items[i])
            self.block.composed = True
            status = extract_block(&self.block)
        check(status)
        if status == MALFORMED:
            return False
        self.item, self.n_ids = stop, self.block.indptr[stop]
        PyErr_CheckSignals()
        return True

    def read_columns(self, const int64_t[::1] offsets, templates):
        """Apply compiled templates to items that are strings or tuples of strings."""
        cdef Program program
        compile_program(templates, &program)
        if offsets[0] != 0 or offsets[len(offsets) - 1] != len(self.items):
            raise ValueError("the offsets do not cover the items")
        self.block.program = &program
        self.block.offsets, self.block.n_sequences = &offsets[0], len(offsets) - 1

        cdef int64_t step = max(BLOCK // program.n_templates, 1) * self.block.n_threads
        self.reserve(len(self.items) * program.n_templates)
        cdef Py_ssize_t k
        self.block.vocabularies = <Vocabulary *>calloc(self.block.n_threads, sizeof(Vocabulary))
        if self.block.vocabularies == NULL:
            raise MemoryError
        for k in range(self.block.n_threads):
            self.block.vocabularies[k].expected = len(self.items) * program.n_columns
        try:
            while self.item < len(self.items):
                if not self.extract(min(self.item + step, len(self.items))):
                    at = self.block.bad_item
                    raise ItemError(at, self.items[at], "", "item")
        finally:
            for k in range(self.block.n_threads):
                vocabulary_free(self.block.vocabularies + k)
            free(self.block.vocabularies)
        PyByteArray_Resize(self.ids, 4 * self.n_ids)

    def read_features(self):
        """Read items that are lists, tuples or sets of names, or dicts."""
        cdef int64_t stop, size, n_items = len(self.items)
        self.block.program = NULL
        while self.item < n_items:
            stop, size = self.item, 0
            while stop < n_items and size < <int64_t>BLOCK * self.block.n_threads:
                item = self.items[stop]
                if not isinstance(item, (list, tuple)):
                    break
                size += PySequence_Fast_GET_SIZE(item) + 1
                stop += 1
            if self.item == 0 < stop:  # room for all at this rate, since growing may copy
                self.reserve(min(size * n_items // stop, 64 * size))
            self.reserve(size)
            if stop == self.item or not self.extract(stop):
                for _ in range(max(stop - self.item, 1)):
                    self.walk_item(self.items[self.item])
        PyByteArray_Resize(self.ids, 4 * self.n_ids)

    cdef int walk_item(self, item) except -1:
        self.name.size = 0
        if isinstance(item, dict):
            self.walk_dict(item, 0)
        elif not self.walk_collection(item, 0):
            raise ItemError(self.item, item, "", "item")
        self.item += 1
        self.block.indptr[self.item] = self.n_ids
        return PyErr_CheckSignals()

    cdef str current_name(self):
        return (<char *>self.name.data)[:self.name.size].decode("utf-8", "surrogatepass")

    cdef int extend_name(self, text, int depth) except -1:
        if not is_text(text):
            raise ItemError(self.item, text, self.current_name(), "name")
        if depth:
            check(buffer_append(&self.name, b":", 1))
        return check(append_text(&self.name, text))

    cdef int emit(self, double value) except -1:
        if not isfinite(value):
            raise ItemError(self.item, value, self.current_name(), "finite")
        if value == 0:
            return 0
        cdef uint64_t key = hash_bytes(self.name.data, self.name.size)
        cdef int32_t index = table_find(self.block.table, key)
        if index == UNKNOWN:
            if not self.block.grow:
                return 0
            index = table_add(self.block.table, key, self.name.data, self.name.size)
            check(index)
        if value != 1:
            check(buffer_append(&self._places, &self.n_ids, sizeof(int64_t)))
            check(buffer_append(&self._values, &value, sizeof(double)))
        self.reserve(1)
        self.block.indices[self.n_ids] = index
        self.n_ids += 1
        return 0

    cdef int walk_dict(self, features, int depth) except -1:
        cdef size_t size = self.name.size
        if depth > MAX_DEPTH:
            raise ItemError(self.item, MAX_DEPTH, self.current_name(), "depth")
        for key, value in features.items():
            self.extend_name(key, depth)
            self.walk_value(value, depth + 1)
            self.name.size = size
        return 0

    cdef int walk_value(self, value, int depth) except -1:
        if is_text(value):
            self.extend_name(value, depth)
            return self.emit(1)
        if isinstance(value, (float, int)):
            return self.emit(self.number(value))
        if isinstance(value, np.ndarray) and value.ndim == 0 and value.dtype.kind in "biufU":
            return self.walk_value(value.item(), depth)
        if is_vector(value):
            places, arrays = self.vectors.setdefault(self.current_name(), ([], []))
            places.append(self.item)
            arrays.append(value)
            return 0
        if isinstance(value, (np.bool_, Real)):
            return self.emit(self.number(value))
        if not self.walk_collection(value, depth):
            raise ItemError(self.item, value, self.current_name(), "value")
        return 0

    cdef double number(self, value) except? -1:
        try:
            return value
        except OverflowError:
            raise ItemError(self.item, float("inf"), self.current_name(), "finite") from None

    cdef bint walk_collection(self, names, int depth) except -1:
        cdef size_t size = self.name.size
        if isinstance(names, (list, tuple)):
            pass
        elif isinstance(names, Mapping):
            self.walk_dict(names, depth)
            return True
        elif isinstance(names, Set):
            names = sorted(names, key=str)  # a set's own order changes from process to process
        elif isinstance(names, (str, bytes)) or not hasattr(names, "__iter__"):
            return False
        elif getattr(names, "ndim", 1) != 1:
            return False
        for text in names:
            self.extend_name(text, depth)
            self.emit(1)
            self.name.size = size
        return True


cdef composed(item):
    """A word or its columns in NFC, so that an accent is the same however it was typed."""
    if is_text(item):
        return normalize("NFC", item)
    if isinstance(item, (list, tuple)):
        return tuple([normalize("NFC", text) if is_text(text) else text for text in item])
    return item


cdef bint is_vector(value) except -1:
    if isinstance(value, (list, tuple)):
        return len(value) > 0 and not is_text(value[0]) and isinstance(value[0], Real)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biuf"
    return (
        hasattr(value, "__array__")
        and not isinstance(value, np.generic)
        and np.asarray(value).dtype.kind in "biuf"
    )
