"""Stacked states as callers want them: as spans, or as lines of text."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.unicode cimport Py_UNICODE_ISPRINTABLE
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from .objects cimport PyGC_Disable, PyGC_Enable, named_tuple
from .tokens cimport (
    Sequence,
    Token,
    Tokens,
    character_at,
    part_of,
    put_utf8,
    start_in,
    string_of,
    whole_string,
)


cdef extern from "Python.h":
    int PyByteArray_Resize(object, Py_ssize_t) except -1


ctypedef struct Found:
    Py_ssize_t start, stop
    double confidence


cdef int _check(const int32_t[::1] states, Py_ssize_t n_tokens, Py_ssize_t n_states) except -1:
    cdef Py_ssize_t i
    cdef bint is_wrong = states.shape[0] != n_tokens
    for i in range(states.shape[0]):
        is_wrong |= <size_t> states[i] >= <size_t> n_states
    if is_wrong:
        raise ValueError(f"expected a state below {n_states} for each of {n_tokens} tokens")
    return 0


@cython.final
cdef class SpanReader:
    """Reads spans, with their confidence, from the best states and the marginals.

    ``inside`` marks the states that lie in a span, and ``types`` has their types. ``joined[a, b]``
    says whether class b goes on with the span of class a. States past the classes are outside.
    """

    cdef readonly object inside
    cdef const uint8_t[::1] is_inside
    cdef const uint8_t[:, ::1] joined
    cdef list types
    cdef Py_ssize_t n_classes

    def __init__(self, inside not None, joined not None, list types not None):
        self.inside, self.is_inside, self.joined, self.types = inside, inside, joined, types
        self.n_classes = len(types)
        if joined.shape != (len(types), len(types)) or any(inside[len(types):]):
            raise ValueError("only a class can lie in a span, and each needs a row of joined")

    def in_tokens(
        self, const int64_t[::1] offsets, const int32_t[::1] states, const float[:, ::1] marginals
    ):
        """For each sequence, a list of (start, end, type, confidence), counted in its tokens."""
        self.check(states, marginals, offsets[offsets.shape[0] - 1])
        cdef list found = [], own
        cdef Py_ssize_t k
        cdef Sequence sequence
        cdef Found span
        for k in range(offsets.shape[0] - 1):
            sequence = Sequence(offsets[k], offsets[k + 1], 0)
            if not 0 <= sequence.start <= sequence.stop <= states.shape[0]:
                raise ValueError("the offsets must rise")
            own, span.stop = [], sequence.start
            while self.advance(&span, sequence, states, marginals):
                own.append((
                    span.start - sequence.start, span.stop - sequence.start,
                    self.types[states[span.start]], span.confidence,
                ))
            found.append(own)
        return found

    def in_text(
        self, Tokens tokens not None, const int32_t[::1] states, const float[:, ::1] marginals,
        type span_type, Py_ssize_t shift,
    ):
        """For each text, a list of ``span_type(start, end, type, text, confidence)``.

        ``shift`` is added to the offsets, which count characters.
        """
        self.check(states, marginals, tokens.n_tokens)
        cdef Py_ssize_t k, start, end
        cdef Sequence sequence
        cdef Found span
        cdef Token text, last
        cdef list found
        cdef bint collecting = PyGC_Disable()
        try:
            found = [[] for _ in range(len(tokens.strings))]
            for k in range(tokens.n_sequences):
                sequence = tokens.sequences[k]
                text, span.stop = whole_string(tokens.strings[sequence.text]), sequence.start
                while self.advance(&span, sequence, states, marginals):
                    last = tokens.tokens[span.stop - 1]
                    start = start_in(text, tokens.tokens[span.start])
                    end = start_in(text, last) + last.length
                    if not 0 <= start <= end <= text.length:
                        raise ValueError("the tokens must be parts of their texts, in order")
                    fields = (
                        shift + start, shift + end, self.types[states[span.start]],
                        string_of(part_of(text, start, end)), span.confidence,
                    )
                    (<list> found[sequence.text]).append(named_tuple(span_type, fields))
        finally:
            if collecting:
                PyGC_Enable()
        return found

    cdef int check(
        self, const int32_t[::1] states, const float[:, ::1] marginals, Py_ssize_t n_tokens
    ) except -1:
        if marginals.shape[0] != n_tokens or marginals.shape[1] < self.n_classes:
            raise ValueError("expected a row of marginals for each token")
        return _check(states, n_tokens, self.is_inside.shape[0])

    cdef inline bint advance(
        self, Found *span, Sequence sequence, const int32_t[::1] states,
        const float[:, ::1] marginals,
    ) noexcept:
        """Move on to the sequence's next span, if there is one.

        Its confidence is the probability of its weakest tag; at either end, less the probability
        that it runs on. The tags of a span stand or fall together, so this heuristic is near the
        probability of them all. The job `raw_text` measures how well it is calibrated.
        """
        cdef Py_ssize_t c, i = span.stop
        cdef double own
        cdef bint goes_on = True
        while i < sequence.stop and not self.is_inside[states[i]]:
            i += 1
        if i == sequence.stop:
            return False
        span.start, span.confidence = i, 1
        while goes_on:
            own = marginals[i, states[i]]
            goes_on = (
                i + 1 < sequence.stop and self.is_inside[states[i + 1]]
                and self.joined[states[i], states[i + 1]]
            )
            if i == span.start and i > sequence.start:
                for c in range(self.n_classes):
                    own -= marginals[i - 1, c] * self.joined[c, states[i]]
            if not goes_on and i + 1 < sequence.stop:
                for c in range(self.n_classes):
                    own -= marginals[i + 1, c] * self.joined[states[i], c]
            span.confidence = min(span.confidence, max(own, 0))
            i += 1
        span.stop = i
        return True


def as_columns(Tokens tokens not None, const int32_t[::1] states, list labels not None, escape):
    """A line with each word, a tab and its label, and a blank line after each sequence.

    ``labels`` are bytes, in UTF-8. A word that cannot all be printed is given to ``escape``.
    """
    _check(states, tokens.n_tokens, len(labels))
    cdef bytearray out = bytearray()
    cdef bytes label
    cdef Py_ssize_t k, i, j, room, size = 0
    cdef Token word
    cdef uint8_t *start
    cdef uint8_t *end
    for k in range(tokens.n_sequences):
        for i in range(tokens.sequences[k].start, tokens.sequences[k].stop):
            word, label = tokens.tokens[i], labels[states[i]]
            if not _is_printable(word):
                escaped = <str?> escape(string_of(word))
                word = whole_string(escaped)
            room = size + 4 * word.length + len(label) + 3
            if room > len(out):
                PyByteArray_Resize(out, 2 * room)
            start = end = <uint8_t *> PyByteArray_AS_STRING(out) + size
            for j in range(word.length):
                end = put_utf8(end, character_at(word, j))
            end[0] = c"\t"
            memcpy(end + 1, <const char *> label, len(label))
            end += 1 + len(label)
            end[0] = end[1] = c"\n"
            size += end - start + 1 + (i + 1 == tokens.sequences[k].stop)
    return PyByteArray_AS_STRING(out)[:size].decode("utf-8")


cdef inline bint _is_printable(Token word) noexcept:
    cdef Py_ssize_t j
    cdef Py_UCS4 c
    for j in range(word.length):
        c = character_at(word, j)
        if not (0x20 <= c < 0x7F or Py_UNICODE_ISPRINTABLE(c)):
            return False
    return True
