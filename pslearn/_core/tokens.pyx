"""Cutting text into tokens. tests/slow_tokens.py says the same with a regular expression.

Text is first cut finely, into *pieces*. Pieces that touch are then joined as a corpus joined them.
"""

cimport cython
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc

from .features cimport UNKNOWN, Dictionary, hash_bytes, is_text, key_extend, table_find

from unicodedata import category

ctypedef fused Character:
    uint8_t
    uint16_t
    uint32_t

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
UNSPACED = (
    (0xE00, 0xEFF), (0x1000, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0xFF66, 0xFF9F), (0x20000, 0x3FFFF),
)
UNITS = ("pieces", "characters", "spaces")
PLACES = ("inner", "leading", "trailing", "words")
MOST_PIECES = 12  # of a word that is remembered whole

cdef enum Unit:
    PIECES, CHARACTERS, SPACES

cdef enum Place:
    INNER, LEADING, TRAILING, WHOLE

cdef enum:
    LONGEST_ADDRESS = 2001  # after its http:// or www.
    LONGEST_MAILBOX = 64
    MOST_INITIALS = 8
    JOINER = 0x200D
    APOSTROPHE = 0x2019

# What a character is, as bits. Each is worked out when it is first met.
cdef enum:
    KNOWN = 1
    WORD = 2  # \w
    LETTER = 4  # and in a script with spaces
    DIGIT = 8
    ATTACHED = 16  # to the character before: accents, vowel signs, joiners and skin tones
    SPACE = 32
    BLANK = 64  # starts no token
    BREAK = 128  # ends a line

cdef uint8_t classes[0x110000]


cdef uint8_t classify(uint32_t code) noexcept with gil:
    cdef str c = chr(code)
    cdef bint is_word = c.isalnum() or c == "_", is_spaced = True
    for first, last in UNSPACED:
        is_spaced &= not first <= code <= last
    cdef bint is_attached = (
        ((code < 0x1F000 or code >= 0xE0100) and category(c)[0] == "M")
        or code in (0xAD, 0x200C, JOINER)
        or 0x1F3FB <= code <= 0x1F3FF
        or 0xE0020 <= code <= 0xE007F
    )
    classes[code] = (
        KNOWN | WORD * is_word | LETTER * (is_word and is_spaced) | DIGIT * c.isdecimal()
        | ATTACHED * is_attached | SPACE * c.isspace()
        | BLANK * (c.isspace() or code in (0x200B, 0xFEFF))
        | BREAK * (0xA <= code <= 0xD or code in (0x85, 0x2028, 0x2029))
    )
    return classes[code]


cdef inline uint8_t class_of(uint32_t code) noexcept nogil:
    return classes[code] or classify(code)


cdef inline bint is_latin(uint32_t c) noexcept nogil:
    return (c | 0x20) - <uint32_t> c"a" < 26


cdef inline bint is_plain(uint32_t c) noexcept nogil:
    return is_latin(c) or c - <uint32_t> c"0" < 10


# Each of these reads the `n` characters at `s`, and gives the length of what starts there, or 0.

cdef inline Py_ssize_t run_of(const Character *s, Py_ssize_t n, int wanted) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < n and class_of(s[i]) & wanted:
        i += 1
    return i


cdef inline Py_ssize_t literal(const Character *s, Py_ssize_t n, const char *text) noexcept nogil:
    cdef Py_ssize_t i = 0
    while text[i]:
        if i == n or s[i] != <uint8_t> text[i]:
            return 0
        i += 1
    return i


cdef Py_ssize_t web_address(const Character *s, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, end = 0
    cdef Py_ssize_t first = (
        literal(s, n, "http://") or literal(s, n, "https://") or literal(s, n, "www.")
    )
    if first:
        for i in range(first, min(n, first + LONGEST_ADDRESS)):
            if not c"!" <= s[i] <= c"~" or s[i] == c'"' or s[i] == c"<" or s[i] == c">":
                break
            if is_plain(s[i]) or s[i] == c"/":
                end = i + 1
    return end


cdef inline Py_ssize_t host_name(const Character *s, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i = 0
    while i < n and (is_plain(s[i]) or s[i] == c"-"):
        i += 1
    return i


cdef Py_ssize_t mail_address(const Character *s, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t size, i = 1, end = 0
    while i < min(n, LONGEST_MAILBOX) and (is_plain(s[i]) or s[i] in b"._+-"):
        i += 1
    if i < n and s[i] == c"@":
        size = host_name(s + i + 1, n - i - 1)
        i += 1 + size
        while size and i < n and s[i] == c".":
            size = host_name(s + i + 1, n - i - 1)
            i += 1 + size
            end = i if size else end
    return end


cdef Py_ssize_t initials(const Character *s, Py_ssize_t n) noexcept nogil:
    """Such as U.S."""
    cdef Py_ssize_t i = 0
    while i + 1 < min(n, 2 * MOST_INITIALS) and is_latin(s[i]) and s[i + 1] == c".":
        i += 2
    return i if i >= 4 and not (i < n and class_of(s[i]) & WORD) else 0


cdef Py_ssize_t number(const Character *s, Py_ssize_t n) noexcept nogil:
    """Such as 3.5, 1,000 or 10:30."""
    cdef Py_ssize_t i = run_of(s, n, DIGIT), end = 0
    while i + 1 < n and s[i] in b".,:" and class_of(s[i + 1]) & DIGIT:
        end = i = i + 1 + run_of(s + i + 1, n - i - 1, DIGIT)
    return end


cdef Py_ssize_t clitic(const Character *s, Py_ssize_t n) noexcept nogil:
    """The 's of Ada's; or 're, 've, 'll, 'd, 'm or 't."""
    cdef Py_ssize_t size = run_of(s + 1, min(n - 1, 3), WORD)
    if size == 1:
        return 2 * ((s[1] | 0x20) in b"sdmt" or <uint32_t> s[1] == 0x17F)  # the long s
    if size == 2 and (s[1] | 0x20) in b"rvl":
        return 3 * ((s[2] | 0x20) == c"l" if (s[1] | 0x20) == c"l" else (s[2] | 0x20) == c"e")
    return 0


cdef Py_ssize_t symbol(const Character *s, Py_ssize_t n) noexcept nogil:
    """Dots or dashes in a row, a flag, or one character with all that is attached to it."""
    cdef Py_ssize_t i = 1
    while i < n and s[i] == s[0] and s[0] in b".-":
        i += 1
    if i > 1:
        return i
    if n > 1 and <uint32_t> s[0] - 0x1F1E6U < 26 and <uint32_t> s[1] - 0x1F1E6U < 26:
        return 2
    while i < n and class_of(s[i]) & ATTACHED:
        i += 1 + (
            <uint32_t> s[i] == JOINER and i + 1 < n and not class_of(s[i + 1]) & (WORD | SPACE)
        )
    return i


cdef inline Py_ssize_t piece(const Character *s, Py_ssize_t n, bint after_word) noexcept nogil:
    cdef Py_ssize_t size = 0, letters
    cdef uint8_t first = class_of(s[0])
    if first & LETTER:
        letters = run_of(s, n, LETTER | ATTACHED)
        if letters == n or s[letters] == c" ":
            return letters
        if is_plain(s[0]):
            size = web_address(s, n) or mail_address(s, n) or initials(s, n)
        return size or (number(s, n) if first & DIGIT else 0) or letters
    if first & DIGIT:
        size = number(s, n)
    elif after_word and (s[0] == c"'" or <uint32_t> s[0] == APOSTROPHE):
        size = clitic(s, n)
    return size or symbol(s, n)


cdef inline bint is_word_piece(Token token) noexcept nogil:
    cdef uint32_t first = character_at(token, 0)
    return class_of(first) & LETTER and first != c"_"


cdef inline Token through(Token first, Token last) noexcept nogil:
    return part_of(first, 0, start_in(first, last) + last.length)


cdef bint make_room(void **block, Py_ssize_t *room, Py_ssize_t count, size_t size) noexcept nogil:
    if count <= room[0]:
        return True
    cdef void *larger = realloc(block[0], (2 * count + 64) * size)
    if larger != NULL:
        block[0], room[0] = larger, 2 * count + 64
    return larger != NULL


cdef class Tokens:
    """Sequences of tokens. They are parts of some texts, or else whole words."""

    def __dealloc__(self):
        free(self.tokens)
        free(self.sequences)

    cdef bint add(self, Token token) noexcept nogil:
        cdef Py_ssize_t n = self.n_tokens
        if not make_room(<void **> &self.tokens, &self.token_room, n + 1, sizeof(Token)):
            return False
        self.tokens[n] = token
        self.n_tokens += 1
        return True

    cdef bint end_sequence(self, Py_ssize_t text) noexcept nogil:
        cdef Py_ssize_t n = self.n_sequences
        if not make_room(<void **> &self.sequences, &self.sequence_room, n + 1, sizeof(Sequence)):
            return False
        self.sequences[n] = Sequence(self.sequences[n - 1].stop if n else 0, self.n_tokens, text)
        self.n_sequences += 1
        return True

    @staticmethod
    def at_offsets(texts, sentences):
        """``sentences`` gives the index of a text, and the (start, end) of tokens in it."""
        cdef Tokens found = _of_texts(texts)
        cdef Py_ssize_t text, start, end
        cdef Token whole
        for text, offsets in sentences:
            if not 0 <= text < len(found.strings):
                raise IndexError(text)
            whole = whole_string(found.strings[text])
            for start, end in offsets:
                if not 0 <= start <= end <= whole.length:
                    raise IndexError(start, end)
                if not Tokens.add(found, part_of(whole, start, end)):
                    raise MemoryError
            if not found.end_sequence(text):
                raise MemoryError
        return found

    def words(self):
        """A list of strings for each sequence."""
        cdef Py_ssize_t i, k
        return [
            [
                string_of(self.tokens[i])
                for i in range(self.sequences[k].start, self.sequences[k].stop)
            ]
            for k in range(self.n_sequences)
        ]


cdef Tokens _of_texts(texts):
    cdef Tokens found = Tokens.__new__(Tokens)
    found.strings = list(texts)
    for text in found.strings:
        if not is_text(text):
            raise TypeError(f"expected a string, got {text!r:.60}")
    return found


ctypedef struct Run:
    # Pieces with no space between them, as UTF-8 with straight apostrophes.
    Token *pieces
    Py_ssize_t n_pieces
    uint8_t *text
    Py_ssize_t *starts  # in `text`, of each piece and of the end
    uint8_t *joins  # whether each piece belongs to the same token as the next
    void *block
    Py_ssize_t room


@cython.final
cdef class Cutter:
    """Cuts text into one of the `UNITS`. Several threads may call it at once.

    ``joined`` has what keeps pieces together, under names of two segments: one of the `PLACES`,
    and a mark that joins there or a whole word. With ``negation``, "don't" is "do" and "n't".
    """

    cdef Unit unit
    cdef Dictionary joined
    cdef bint negation, has_words
    cdef Py_ssize_t most_pieces
    cdef uint64_t seeds[4]

    def __init__(self, unit, Dictionary joined not None, bint negation):
        self.unit, self.joined, self.negation = UNITS.index(unit), joined, negation
        self.has_words, self.most_pieces = b"words\xff" in joined.names(), MOST_PIECES
        for k, place in enumerate(PLACES):
            name = place.encode()
            self.seeds[k] = hash_bytes(name, len(name))

    def offsets(self, text):
        """The (start, end) of each token."""
        cdef Tokens found = self.cut([text], False)
        cdef Token whole = whole_string(text)
        cdef Py_ssize_t i, start
        cdef list pairs = []
        for i in range(found.n_tokens):
            start = start_in(whole, found.tokens[i])
            pairs.append((start, start + found.tokens[i].length))
        return pairs

    cpdef Tokens cut(self, texts, bint at_breaks):
        """A sequence for each text, or each of its lines, that has a token."""
        cdef Tokens found = _of_texts(texts)
        cdef Tokens wholes = Tokens.__new__(Tokens)
        cdef Py_ssize_t size = 0
        cdef bint done
        for text in found.strings:
            if not Tokens.add(wholes, whole_string(text)):
                raise MemoryError
            size += wholes.tokens[wholes.n_tokens - 1].length
        if size < 1 << 12:  # taking the GIL back could cost more than the work
            done = self.cut_all(wholes, at_breaks, found)
        else:
            with nogil:
                done = self.cut_all(wholes, at_breaks, found)
        if not done:
            raise MemoryError
        return found

    cdef bint cut_all(self, Tokens wholes, bint at_breaks, Tokens found) noexcept nogil:
        cdef Run run
        cdef Token whole
        cdef Py_ssize_t k
        cdef bint done = True
        run.block, run.room = NULL, 0
        for k in range(wholes.n_tokens):
            whole = wholes.tokens[k]
            if whole.kind == 1:
                done = scan(self, <const uint8_t *> whole.data, whole, k, at_breaks, &run, found)
            elif whole.kind == 2:
                done = scan(self, <const uint16_t *> whole.data, whole, k, at_breaks, &run, found)
            else:
                done = scan(self, <const uint32_t *> whole.data, whole, k, at_breaks, &run, found)
            if not done:
                break
        free(run.block)
        return done

    cdef bint join(self, Run *run, Tokens found, Py_ssize_t first) noexcept nogil:
        """Join the pieces from ``first`` on, which touch, into tokens."""
        run.pieces, run.n_pieces = found.tokens + first, found.n_tokens - first
        if not spell(run):
            return False
        self.join_at_marks(run)
        if self.has_words:
            self.join_words(run)
        cdef Token before = run.pieces[0], current
        cdef Token *token = run.pieces
        cdef Py_ssize_t k
        for k in range(1, run.n_pieces):
            current = run.pieces[k]
            if self.negation and token.length > 1 and is_negation(before, current):
                token.length -= 1
                token += 1
                token[0] = part_of(current, -1, current.length)
            elif run.joins[k - 1]:
                token[0] = through(token[0], current)
            else:
                token += 1
                token[0] = current
            before = current
        found.n_tokens = token + 1 - found.tokens
        return True

    cdef inline bint joins(
        self, const Run *run, Place place, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t start = run.starts[first]
        cdef uint64_t text = hash_bytes(run.text + start, run.starts[stop] - start)
        return table_find(&self.joined.table, key_extend(self.seeds[<int> place], text)) != UNKNOWN

    cdef void join_at_marks(self, Run *run) noexcept nogil:
        cdef Py_ssize_t k, gap, left = -1
        for k in range(run.n_pieces):
            if not is_word_piece(run.pieces[k]):
                continue
            if left < 0:
                if k and self.joins(run, LEADING, k - 1, k):
                    run.joins[k - 1] = True
            elif self.joins(run, INNER, left + 1, k):
                for gap in range(left, k):
                    run.joins[gap] = True
            left = k
        if 0 <= left < run.n_pieces - 1 and self.joins(run, TRAILING, left + 1, left + 2):
            run.joins[left] = True

    cdef void join_words(self, Run *run) noexcept nogil:
        """The longest first, from the left."""
        cdef Py_ssize_t gap, stop, first = 0
        while first < run.n_pieces - 1:
            stop = min(first + self.most_pieces, run.n_pieces)
            while stop > first + 1 and not self.joins(run, WHOLE, first, stop):
                stop -= 1
            for gap in range(first, stop - 1):
                run.joins[gap] = True
            first = stop


cdef bint spell(Run *run) noexcept nogil:
    cdef Py_ssize_t k, i, n = run.n_pieces
    cdef Py_ssize_t n_characters = through(run.pieces[0], run.pieces[n - 1]).length
    if not make_room(&run.block, &run.room, (n + 1) * sizeof(Py_ssize_t) + n + 4 * n_characters, 1):
        return False
    run.starts = <Py_ssize_t *> run.block
    run.joins = <uint8_t *> (run.starts + n + 1)
    run.text = run.joins + n
    cdef uint8_t *end = run.text
    cdef uint32_t c
    for k in range(n):
        run.starts[k], run.joins[k] = end - run.text, False
        for i in range(run.pieces[k].length):
            c = character_at(run.pieces[k], i)
            end = put_utf8(end, <uint32_t> c"'" if c == APOSTROPHE else c)
    run.starts[n] = end - run.text
    return True


cdef inline bint is_negation(Token before, Token current) noexcept nogil:
    return (
        current.length == 2
        and <uint32_t> character_at(current, 0) in (0x27, APOSTROPHE)
        and (<uint32_t> character_at(current, 1) | 0x20) == c"t"
        and (<uint32_t> character_at(before, before.length - 1) | 0x20) == c"n"
    )


cdef bint scan(
    Cutter cutter, const Character *s, Token whole, Py_ssize_t text, bint at_breaks, Run *run,
    Tokens found,
) noexcept nogil:
    cdef Py_ssize_t size, first, opened = found.n_tokens, i = 0, n = whole.length
    cdef int blank = BLANK if cutter.unit == PIECES else SPACE
    cdef bint may_join = cutter.unit == PIECES and (cutter.negation or cutter.joined.table.size)
    while True:
        first = found.n_tokens
        while i < n and not class_of(s[i]) & blank:
            size = 1
            if cutter.unit == PIECES:
                size = piece(s + i, n - i, i and class_of(s[i - 1]) & WORD)
            elif cutter.unit == SPACES:
                while i + size < n and not class_of(s[i + size]) & SPACE:
                    size += 1
            if not Tokens.add(found, Token(s + i, size, sizeof(Character))):
                return False
            i += size
        if may_join and found.n_tokens > first + 1 and not cutter.join(run, found, first):
            return False
        if found.n_tokens > opened and (i == n or (at_breaks and class_of(s[i]) & BREAK)):
            if not found.end_sequence(text):
                return False
            opened = found.n_tokens
        if i == n:
            return True
        i += 1
