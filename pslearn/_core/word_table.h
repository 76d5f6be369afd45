/* Score rows summed ahead for each distinct word.
 *
 * A template of one term depends on one word and an offset. So a word's entry holds, for each such
 * offset, the sum of those templates' rows. It also holds the hashes of those attributes
 * from which the other, *joint*, templates get their keys. A full table is emptied. Words are told
 * apart by a 64-bit key, as the dictionary's names are. Nothing here needs the GIL. */
#ifndef PSLEARN_WORD_TABLE_H
#define PSLEARN_WORD_TABLE_H

#include "extract.h"

typedef struct {
    const Program *program; /* of one column */
    const Table *features;
    const float *bias, *rows; /* the first feature's row; all have `stride` columns */
    ptrdiff_t n_states, stride;

    ptrdiff_t width; /* of an entry's rows: `n_states`, rounded up to a short vector */
    int32_t n_offsets, reach;
    int32_t *offsets; /* first 0, whose row has the bias, and -inf in its padding; then -1 and 1 */
    int32_t *places;  /* of each template's offset among `offsets`; -1 for a joint one */
    Program joint;    /* those templates, with only the fields that they read, and no texts */
    int32_t *sources; /* each of those fields' place among all */
    uint64_t *seeds, *joint_seeds;
    uint64_t *hashes, *keys; /* scratch, as are `terms` */
    const float **terms;

    int32_t capacity;
    Table words; /* each word's entry */
    size_t entry_size, rows_at; /* an entry has the hashes, and at this byte its rows */
    char *entries, *block;
    Word word;
} WordTable;

/* Each returns 0 or NO_MEMORY. A table starts as all zeros, but for the fields down to `stride`.
 * With `neighbours` it has rows for the offsets -1 and 1, whatever the templates. */
int word_table_open(WordTable *table, size_t bytes, int neighbours);
void word_table_free(WordTable *table);

/* Each token's entry. There must be room for them all. The tokens that got a new entry, which is
 * yet to be filled, are counted and go to `fresh`. */
int word_table_find(WordTable *table, const Token *tokens, ptrdiff_t n, const uint64_t **entries,
                    Token *fresh, ptrdiff_t *n_fresh);
/* Fill the entries from `entry` on, with these words. */
int word_table_fill(WordTable *table, int32_t entry, const Token *words, ptrdiff_t n);

static inline float *word_table_rows(const WordTable *table, int32_t entry) {
    return (float *)(table->entries + entry * table->entry_size + table->rows_at);
}

/* The scores of tokens [start, stop) of a sequence [begin, end). `entries` holds those within
 * `reach` of them. */
void word_table_score(WordTable *table, const uint64_t **entries, ptrdiff_t start, ptrdiff_t stop,
                      ptrdiff_t begin, ptrdiff_t end, float *out);

#endif
