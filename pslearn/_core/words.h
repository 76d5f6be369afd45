/* Python strings as UTF-8, and what templates can ask of a word.
 *
 * Nothing here touches a reference count or the interpreter's state. */
#ifndef PSLEARN_WORDS_H
#define PSLEARN_WORDS_H

#include <Python.h>

#include "dictionary.h"

/* In the order of `ATTRIBUTES` in _text/templates.py. */
enum { TEXT, LOWER, PREFIX, SUFFIX, SHAPE, PATTERN, CHAR, OUTSIDE };

typedef struct {
    const uint8_t *data; /* NULL when there is no such text */
    size_t length;
} Text;

/* Characters of a Python string, which are `kind` bytes wide. */
typedef struct {
    const void *data;
    Py_ssize_t length;
    int kind;
} Token;

static inline Token whole_string(PyObject *string) {
    return (Token){PyUnicode_DATA(string), PyUnicode_GET_LENGTH(string), PyUnicode_KIND(string)};
}

static inline Py_UCS4 character_at(Token token, Py_ssize_t i) {
    return PyUnicode_READ(token.kind, token.data, i);
}

/* The forms of one word. They point into the string or into `scratch`. */
typedef struct {
    Text text, lower, shape, pattern;
    Buffer scratch;
} Word;

static inline int is_text(PyObject *object) {
#if PY_VERSION_HEX < 0x030C0000
    return PyUnicode_Check(object) && PyUnicode_IS_READY(object);
#else
    return PyUnicode_Check(object);
#endif
}

/* Lone surrogates are written like any other code point. */
static inline uint8_t *put_utf8(uint8_t *p, Py_UCS4 c) {
    if (c < 0x80) {
        *p++ = (uint8_t)c;
        return p;
    }
    int more = c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    *p++ = (uint8_t)(0xFF80 >> more | c >> 6 * more);
    while (more--) *p++ = 0x80 | (c >> 6 * more & 0x3F);
    return p;
}

static inline int append_text(Buffer *buffer, PyObject *string) {
    size_t length = PyUnicode_GET_LENGTH(string);
    const void *data = PyUnicode_DATA(string);
    if (PyUnicode_IS_ASCII(string)) return buffer_append(buffer, data, length);
    if (buffer_reserve(buffer, 4 * length)) return NO_MEMORY;
    uint8_t *p = buffer->data + buffer->size;
    int kind = PyUnicode_KIND(string);
    for (size_t i = 0; i < length; i++) p = put_utf8(p, PyUnicode_READ(kind, data, i));
    buffer->size = p - buffer->data;
    return 0;
}

/* No copy is made of ASCII. The result has no data if memory ran out. */
static inline Text text_of(PyObject *string, Buffer *scratch) {
    if (PyUnicode_IS_ASCII(string))
        return (Text){PyUnicode_DATA(string), PyUnicode_GET_LENGTH(string)};
    scratch->size = 0;
    if (append_text(scratch, string)) return (Text){NULL, 0};
    return (Text){scratch->data, scratch->size};
}

/* False if the string is surely in Unicode's composed form (NFC). The ranges are common ones in
 * which no character changes or joins the one before it. */
static inline int may_compose(Token token) {
    if (token.kind == PyUnicode_1BYTE_KIND) return 0;
    for (Py_ssize_t i = 0; i < token.length; i++) {
        Py_UCS4 c = character_at(token, i);
        if (!(c < 0x300 || (c >= 0x388 && c < 0x483) || (c >= 0x2002 && c < 0x20D0) ||
              (c >= 0x3041 && c < 0x3097) || (c >= 0x30A0 && c < 0xD7A4) ||
              (c >= 0xFF00 && c < 0xFFF0) || (c >= 0x1F000 && c < 0x20000)))
            return 1;
    }
    return 0;
}

/* Vowel signs, accents and joiners are not letters to Python, yet they are inside words. The
 * blocks from U+0300 to U+1DFF hold little else that can follow a letter. */
static inline int continues_letter(Py_UCS4 c) {
    return (c >= 0x300 && c < 0x1E00) || c == 0x200C || c == 0x200D || c == 0x3099 ||
           c == 0x309A || (c >= 0xFE00 && c < 0xFE30);
}

#define MARK 0x110000 /* no code point */

/* What stands for `c` in a shape: X, x, d, one letter for each script without case, or itself.
 * Returns MARK for a mark that belongs to the letter before. */
static inline Py_UCS4 character_class(Py_UCS4 c, int after_letter) {
    if (Py_UNICODE_ISUPPER(c) || Py_UNICODE_ISTITLE(c)) return 'X';
    if (Py_UNICODE_ISLOWER(c)) return 'x';
    if (Py_UNICODE_ISDIGIT(c)) return 'd';
    if (!Py_UNICODE_ISALPHA(c)) return after_letter && continues_letter(c) ? MARK : c;
    if (c >= 0x3040 && c < 0x30A0) return 0x3042;                          /* hiragana */
    if ((c >= 0x30A0 && c < 0x3100) || (c >= 0xFF66 && c < 0xFFA0)) return 0x30A2; /* katakana */
    if (c >= 0xAC00 && c < 0xD800) return 0xAC00;                          /* hangul */
    if ((c >= 0x3005 && c < 0xA000) || c >= 0x20000) return 0x5B57;        /* han */
    return 'a';
}

#define PATTERN_RUN 4 /* a pattern keeps this many characters of a run, and a shape keeps one */

static inline int read_forms(Word *word, Token token) {
    size_t length = token.length, room = 4 * length;
    word->scratch.size = 0;
    if (buffer_reserve(&word->scratch, 4 * room)) return NO_MEMORY;
    uint8_t *base = word->scratch.data, *text = base;
    uint8_t *lower = base + room, *shape = base + 2 * room, *pattern = base + 3 * room;
    int after_letter = 0;
    Py_UCS4 previous = 0;
    size_t run = 0;
    for (size_t i = 0; i < length; i++) {
        Py_UCS4 c = character_at(token, i), symbol;
        text = put_utf8(text, c);
        if (c < 0x80) {
            symbol = c - 'a' < 26 ? 'x' : c - 'A' < 26 ? 'X' : c - '0' < 10 ? 'd' : c;
            after_letter = (symbol | 0x20) == 'x';
            *lower++ = (uint8_t)(symbol == 'X' ? c | 0x20 : c);
        } else {
            symbol = character_class(c, after_letter);
            after_letter = symbol == MARK || Py_UNICODE_ISALPHA(c);
            lower = put_utf8(lower, Py_UNICODE_TOLOWER(c));
        }
        if (symbol == MARK) continue;
        run = symbol == previous ? run + 1 : 1;
        previous = symbol;
        if (run == 1) shape = put_utf8(shape, symbol);
        if (run <= PATTERN_RUN) pattern = put_utf8(pattern, symbol);
    }
    word->text = (Text){base, text - base};
    word->lower = (Text){base + room, lower - (base + room)};
    word->shape = (Text){base + 2 * room, shape - (base + 2 * room)};
    word->pattern = (Text){base + 3 * room, pattern - (base + 3 * room)};
    return 0;
}

static inline int read_word(Word *word, PyObject *string, int all_forms) {
    if (all_forms) return read_forms(word, whole_string(string));
    word->text = text_of(string, &word->scratch);
    return word->text.data ? 0 : NO_MEMORY;
}

static inline int is_continuation(uint8_t byte) { return (byte & 0xC0) == 0x80; }

/* A word that is too short has no prefix or suffix of `size` characters. */
static inline Text word_attribute(const Word *word, int attribute, int size) {
    const Text none = {NULL, 0};
    const uint8_t *start, *end, *p;
    switch (attribute) {
    case TEXT: return word->text;
    case LOWER: return word->lower;
    case SHAPE: return word->shape;
    case PATTERN: return word->pattern;
    case CHAR:
        start = p = word->lower.data, end = start + word->lower.length;
        if (p == end) return none;
        do p++;
        while (p < end && is_continuation(*p));
        return p == end ? word->lower : none;
    case PREFIX:
        start = p = word->lower.data, end = start + word->lower.length;
        for (; size && p < end; size--)
            do p++;
            while (p < end && is_continuation(*p));
        return size ? none : (Text){start, p - start};
    case SUFFIX:
        start = word->lower.data, end = p = start + word->lower.length;
        for (; size && p > start; size--)
            do p--;
            while (is_continuation(*p));
        return size ? none : (Text){p, end - p};
    default: return none;
    }
}

#endif
