/* Feature ids for a block of items, on several threads.
 *
 * The caller holds the GIL throughout, so no Python object can change while the threads read
 * them. Several threads only look names up, and new names are added afterwards; one thread adds
 * them as it goes. Either is in the order of the items, so the ids do not depend on the threads. */
#ifndef PSLEARN_EXTRACT_H
#define PSLEARN_EXTRACT_H

#include "words.h"

typedef struct {
    int32_t column, attribute, size;
} Field;

typedef struct {
    int32_t field, offset;
} Term;

typedef struct {
    int32_t n_columns, n_fields, n_templates;
    int spare_columns;           /* whether an item may have more columns, which are not read */
    const Field *fields;         /* sorted by column */
    const Term *terms;
    const int32_t *term_starts;  /* (n_templates + 1,) */
    const uint8_t *texts;        /* each template's text, which starts its features' names */
    const int32_t *text_starts;  /* (n_templates + 1,) */
} Program;

#define MAX_OFFSET 32 /* of a term, as in _text/templates.py */
#define ABSENT 0 /* in place of the hash of an attribute that an item lacks */

static inline Text template_text(const Program *program, int32_t t) {
    const int32_t *starts = program->text_starts;
    return (Text){program->texts + starts[t], starts[t + 1] - starts[t]};
}

static inline uint64_t template_seed(const Program *program, int32_t t) {
    Text text = template_text(program, t);
    return hash_bytes(text.data, text.length);
}

static inline uint64_t field_hash(const Word *word, Field field) {
    Text text = word_attribute(word, field.attribute, field.size);
    return text.data ? hash_bytes(text.data, text.length) : ABSENT;
}

/* Whether item i, of a sequence [begin, end), has a feature of template t. If so `key`, which comes
 * as the template's seed, becomes the feature's. `hashes[i]` has a hash for each field. */
static inline int template_key(const Program *program, int32_t t, const uint64_t *const *hashes,
                               int64_t i, int64_t begin, int64_t end, uint64_t *key) {
    const Term *last = program->terms + program->term_starts[t + 1];
    for (const Term *term = program->terms + program->term_starts[t]; term < last; term++) {
        int64_t at = i + term->offset;
        if (at < begin || at >= end) {
            if (program->fields[term->field].attribute != OUTSIDE) return 0;
        } else {
            uint64_t hash = hashes[at][term->field];
            if (hash == ABSENT) return 0;
            *key = key_extend(*key, hash);
        }
    }
    return 1;
}

/* The one term of a template whose feature depends on one item alone; or NULL. */
static inline const Term *only_term(const Program *program, int32_t t) {
    const Term *term = program->terms + program->term_starts[t];
    int is_alone = program->term_starts[t + 1] - program->term_starts[t] == 1;
    return is_alone && program->fields[term->field].attribute != OUTSIDE ? term : NULL;
}

/* What one thread knows of the distinct strings that it has met, so that most features of a word are
 * worked out once. An entry has a hash for each field, and then an id for each template of one term.
 * It starts as all zeros but for `expected`, and is emptied when it is full. */
typedef struct {
    size_t expected; /* at most so many strings will come */
    Table strings;
    char *entries;
    size_t capacity;
} Vocabulary;

void vocabulary_free(Vocabulary *vocabulary);

typedef struct {
    Table *table;
    int grow, n_threads;
    int composed;           /* whether the strings that templates read are known to be NFC */
    const Program *program; /* NULL when each item is a list or tuple of feature names */
    PyObject **items;       /* all of them, not only the block's */
    const int64_t *offsets; /* (n_sequences + 1,): where each sequence starts */
    int64_t n_sequences;
    int64_t start, stop;    /* the block */
    int64_t *indptr;        /* in: indptr[start]; out: indptr[start + 1 .. stop] */
    int32_t *indices;       /* out, from indptr[start] on; has room for every possible feature */
    Vocabulary *vocabularies; /* with a program: one for each thread, kept between blocks */
    int64_t bad_item;       /* out, with MALFORMED */
} Block;

enum { MAY_COMPOSE = -4 };

/* Returns 0 or NO_MEMORY; or MALFORMED or MAY_COMPOSE, perhaps with the names of some earlier
 * items added, under the ids that reading the block again would give them. */
int extract_block(Block *block);

#endif
