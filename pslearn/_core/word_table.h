/* Score rows summed ahead for each distinct word.
 *
 * A template of one term depends on one word and an offset. So a word's entry holds, for each such
 * offset, the sum of those templates' rows. It also holds the hashes of the word's attributes, from
 * which the other, *joint*, templates get their keys. A full table is emptied. Words are told apart
 * by a 64-bit key, as the dictionary's names are. Nothing here needs the GIL. */
#ifndef PSLEARN_WORD_TABLE_H
#define PSLEARN_WORD_TABLE_H

#include "extract.h"

typedef struct {
    const Program *program; /* of one column */
    const Table *features;
    const float *bias, *rows; /* the first feature's row; all have `stride` columns */
    ptrdiff_t n_states, stride;

    int32_t n_offsets, n_joint, reach;
    int32_t *offsets; /* first 0, whose row has the bias, and -inf in its padding; then -1 and 1 */
    int32_t *places;  /* of each template's offset among `offsets`; -1 for a joint one */
    int32_t *joint;
    uint64_t *seeds; /* for each template */
    uint64_t *keys;  /* scratch, as are `terms` */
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
int word_table_fill(WordTable *table, int32_t entry, Token word);

static inline float *word_table_rows(const WordTable *table, int32_t entry) {
    return (float *)(table->entries + entry * table->entry_size + table->rows_at);
}

/* The scores of tokens [start, stop) of a sequence [begin, end). `entries` holds those within
 * `reach` of them. */
void word_table_score(WordTable *table, const uint64_t **entries, ptrdiff_t start, ptrdiff_t stop,
                      ptrdiff_t begin, ptrdiff_t end, float *out);

#endif
