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
    uint64_t *recent;       /* NULL; or, for one thread, `recent_size` zeros kept between blocks */
    int64_t bad_item;       /* out, with MALFORMED */
} Block;

enum { MAY_COMPOSE = -4 };

/* How many numbers `Block.recent` needs to remember the attributes of common words. */
size_t recent_size(const Program *program);

/* Returns 0 or NO_MEMORY; or MALFORMED or MAY_COMPOSE, perhaps with the names of some earlier
 * items added, under the ids that reading the block again would give them. */
int extract_block(Block *block);

#endif
