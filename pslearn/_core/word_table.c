#include "word_table.h"

#include <math.h>

#define LINE 64     /* bytes in a cache line */
#define LANES 8     /* a row's columns are a multiple of this */
#define TOGETHER 32 /* tokens whose slots, and then rows, are fetched at once */

static size_t whole_lines(size_t bytes) { return (bytes + LINE - 1) / LINE * LINE; }

static int32_t place_of(WordTable *table, int32_t offset) {
    int32_t place = 0;
    while (place < table->n_offsets && table->offsets[place] != offset) place++;
    if (place == table->n_offsets) table->offsets[table->n_offsets++] = offset;
    table->reach = Py_MAX(table->reach, abs(offset));
    return place;
}

int word_table_open(WordTable *table, size_t bytes, int neighbours) {
    const Program *program = table->program;
    const size_t n = program->n_templates, most_offsets = 2 * MAX_OFFSET + 1;
    table->offsets = malloc((most_offsets + 2 * n) * sizeof(int32_t));
    table->seeds = malloc((n + TOGETHER * n) * sizeof(uint64_t));
    table->terms = malloc(TOGETHER * (most_offsets + n) * sizeof(float *));
    if (!table->offsets || !table->seeds || !table->terms) return NO_MEMORY;
    table->places = table->offsets + most_offsets, table->joint = table->places + n;
    table->keys = table->seeds + n;

    place_of(table, 0);
    if (neighbours) place_of(table, -1), place_of(table, 1);
    for (int32_t t = 0; t < program->n_templates; t++) {
        const Term *term = only_term(program, t);
        table->seeds[t] = template_seed(program, t);
        table->places[t] = term ? place_of(table, term->offset) : -1;
        if (!term) table->joint[table->n_joint++] = t;
    }
    for (int32_t k = 0; k < program->term_starts[n]; k++)
        table->reach = Py_MAX(table->reach, abs(program->terms[k].offset));

    table->rows_at = whole_lines(program->n_fields * sizeof(uint64_t));
    table->entry_size = table->rows_at + whole_lines(table->n_offsets * table->stride * sizeof(float));
    table->capacity = (int32_t)Py_MAX(bytes / table->entry_size, 16 * ((size_t)table->reach + 1));
    bytes = table->capacity * table->entry_size;
    if (!(table->block = malloc(bytes + LINE))) return NO_MEMORY;
    table->entries = table->block + (LINE - (uintptr_t)table->block % LINE);
    /* The first pages stay small, so that a few words take little memory and time. */
    prefer_huge_pages(table->entries + bytes / 32, bytes - bytes / 32);
    return table_reserve(&table->words, 0);
}

void word_table_free(WordTable *table) {
    free(table->offsets), free(table->seeds), free(table->terms), free(table->block);
    free(table->word.scratch.data);
    table_free(&table->words);
}

int word_table_find(WordTable *table, const Token *tokens, ptrdiff_t n, const uint64_t **entries,
                    Token *fresh, ptrdiff_t *n_fresh) {
    uint64_t keys[TOGETHER];
    *n_fresh = 0;
    for (ptrdiff_t first = 0; first < n; first += TOGETHER) {
        const int count = (int)Py_MIN(n - first, TOGETHER);
        for (int k = 0; k < count; k++) {
            const Token token = tokens[first + k];
            /* The same bytes are another word in a string of another width. */
            keys[k] = hash_bytes(token.data, token.length * token.kind) + token.kind;
            table_prefetch(&table->words, keys[k]);
        }
        for (int k = 0; k < count; k++) {
            int32_t entry = table_find(&table->words, keys[k]);
            if (entry == UNKNOWN) {
                entry = table_add(&table->words, keys[k], (const uint8_t *)"", 0);
                if (entry == NO_MEMORY) return NO_MEMORY;
                fresh[(*n_fresh)++] = tokens[first + k];
            }
            entries[first + k] = (const uint64_t *)(table->entries + entry * table->entry_size);
        }
    }
    return 0;
}

static inline void prefetch_bytes(const void *start, size_t bytes) {
    for (size_t at = 0; at < bytes && at < 8 * LINE; at += LINE) DICT_PREFETCH((char *)start + at);
}

/* The weights of the feature with this key, on their way into the cache; or NULL. */
static inline const float *row_of(const WordTable *table, uint64_t key) {
    const int32_t id = table_find(table->features, key);
    if (id == UNKNOWN) return NULL;
    DICT_PREFETCH(table->rows + id * table->stride);
    return table->rows + id * table->stride;
}

int word_table_fill(WordTable *table, int32_t entry, Token token) {
    const Program *program = table->program;
    const ptrdiff_t stride = table->stride;
    uint64_t *hashes = (uint64_t *)(table->entries + entry * table->entry_size);
    if (read_forms(&table->word, token)) return NO_MEMORY;
    for (int32_t f = 0; f < program->n_fields; f++)
        hashes[f] = field_hash(&table->word, program->fields[f]);

    for (int32_t t = 0; t < program->n_templates; t++) {
        const uint64_t hash = hashes[program->terms[program->term_starts[t]].field];
        const int applies = table->places[t] >= 0 && hash != ABSENT;
        table->keys[t] = applies ? key_extend(table->seeds[t], hash) : ABSENT;
        if (applies) table_prefetch(table->features, table->keys[t]);
    }
    for (int32_t t = 0; t < program->n_templates; t++)
        table->terms[t] = table->keys[t] == ABSENT ? NULL : row_of(table, table->keys[t]);

    float *rows = word_table_rows(table, entry);
    memset(rows, 0, table->n_offsets * stride * sizeof(float));
    for (ptrdiff_t j = 0; j < stride; j++) rows[j] = j < table->n_states ? table->bias[j] : -INFINITY;
    for (int32_t t = 0; t < program->n_templates; t++) {
        const float *row = table->terms[t];
        if (row)
            for (ptrdiff_t j = 0; j < stride; j++) rows[table->places[t] * stride + j] += row[j];
    }
    return 0;
}

static inline void add_up(const int width, const float **terms, int n, ptrdiff_t j, float *out) {
    float sum[2 * LANES];
    for (int c = 0; c < width; c++) sum[c] = terms[0][j + c];
    for (int k = 1; k < n; k++)
        for (int c = 0; c < width; c++) sum[c] += terms[k][j + c];
    for (int c = 0; c < width; c++) out[j + c] = sum[c];
}

void word_table_score(WordTable *table, const uint64_t **entries, ptrdiff_t start, ptrdiff_t stop,
                      ptrdiff_t begin, ptrdiff_t end, float *out) {
    const WordTable own = *table; /* which no store below can change */
    const Program program = *own.program;
    const int width = own.n_offsets + own.n_joint;
    int counts[TOGETHER];
    for (ptrdiff_t first = start; first < stop; first += TOGETHER) {
        const int n = (int)Py_MIN(stop - first, TOGETHER);
        for (int k = 0; k < n; k++) prefetch_bytes(entries[first + k], own.entry_size);
        for (int k = 0; k < n; k++) {
            uint64_t *keys = own.keys + k * own.n_joint;
            int count = 0;
            for (const int32_t *t = own.joint; t < own.joint + own.n_joint; t++) {
                uint64_t key = own.seeds[*t];
                if (!template_key(&program, *t, entries, first + k, begin, end, &key)) continue;
                table_prefetch(own.features, keys[count++] = key);
            }
            counts[k] = count;
        }
        for (int k = 0; k < n; k++) {
            const float **terms = own.terms + k * width;
            int count = 0;
            for (int32_t place = 0; place < own.n_offsets; place++) {
                const ptrdiff_t at = first + k + own.offsets[place];
                if (at < begin || at >= end) continue;
                terms[count++] =
                    (const float *)((const char *)entries[at] + own.rows_at) + place * own.stride;
            }
            for (int m = 0; m < counts[k]; m++) {
                terms[count] = row_of(&own, own.keys[k * own.n_joint + m]);
                count += terms[count] != NULL;
            }
            counts[k] = count;
        }
        for (int k = 0; k < n; k++, out += own.stride) {
            ptrdiff_t j = 0;
            for (; j + 2 * LANES <= own.stride; j += 2 * LANES)
                add_up(2 * LANES, own.terms + k * width, counts[k], j, out);
            if (j < own.stride) add_up(LANES, own.terms + k * width, counts[k], j, out);
        }
    }
}
