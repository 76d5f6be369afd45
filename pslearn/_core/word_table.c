#include "word_table.h"

#include <math.h>

#define LINE 64           /* bytes in a cache line */
#define LANES 4           /* floats in the shortest vector */
#define TOGETHER 32       /* tokens whose slots, and then rows, are fetched at once */
#define FILLED_TOGETHER 4 /* the same for new words, each of which has many features */

static int32_t place_of(WordTable *table, int32_t offset) {
    int32_t place = 0;
    while (place < table->n_offsets && table->offsets[place] != offset) place++;
    if (place == table->n_offsets) table->offsets[table->n_offsets++] = offset;
    table->reach = Py_MAX(table->reach, abs(offset));
    return place;
}

/* Sort the templates into those of one term, which get a place, and the joint ones. */
static void plan(WordTable *table, Field *fields, Term *terms, int32_t *term_starts) {
    const Program *program = table->program;
    Program *joint = &table->joint;
    *joint = (Program){.n_columns = 1, .fields = fields, .terms = terms, .term_starts = term_starts};
    int32_t n_terms = term_starts[0] = 0;
    for (int32_t t = 0; t < program->n_templates; t++) {
        const Term *only = only_term(program, t);
        table->seeds[t] = template_seed(program, t);
        table->places[t] = only ? place_of(table, only->offset) : -1;
        if (only) continue;
        for (int32_t k = program->term_starts[t]; k < program->term_starts[t + 1]; k++) {
            const Term term = program->terms[k];
            int32_t f = 0;
            while (f < joint->n_fields && table->sources[f] != term.field) f++;
            joint->n_fields += f == joint->n_fields;
            table->sources[f] = term.field, fields[f] = program->fields[term.field];
            terms[n_terms++] = (Term){f, term.offset};
            table->reach = Py_MAX(table->reach, abs(term.offset));
        }
        table->joint_seeds[joint->n_templates++] = table->seeds[t];
        term_starts[joint->n_templates] = n_terms;
    }
}

int word_table_open(WordTable *table, size_t bytes, int neighbours) {
    const size_t n = table->program->n_templates, n_fields = table->program->n_fields;
    const size_t n_terms = table->program->term_starts[n], most_offsets = 2 * MAX_OFFSET + 1;
    table->offsets = malloc((most_offsets + 2 * n + 1 + n_fields) * sizeof(int32_t) +
                            n_fields * sizeof(Field) + n_terms * sizeof(Term));
    table->seeds = malloc((2 * n + n_fields + TOGETHER * n) * sizeof(uint64_t));
    table->terms = malloc(TOGETHER * (most_offsets + n) * sizeof(float *));
    if (!table->offsets || !table->seeds || !table->terms) return NO_MEMORY;
    table->places = table->offsets + most_offsets, table->sources = table->places + n;
    table->joint_seeds = table->seeds + n, table->hashes = table->joint_seeds + n;
    table->keys = table->hashes + n_fields;
    int32_t *term_starts = table->sources + n_fields;
    Field *fields = (Field *)(term_starts + n + 1);
    place_of(table, 0);
    if (neighbours) place_of(table, -1), place_of(table, 1);
    plan(table, fields, (Term *)(fields + n_fields), term_starts);

    table->width = (table->n_states + LANES - 1) / LANES * LANES;
    table->rows_at = (table->joint.n_fields + 1) / 2 * 2 * sizeof(uint64_t);
    table->entry_size = table->rows_at + table->n_offsets * table->width * sizeof(float);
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

/* Keep the word's hashes, and ask for the slots of its features. A template without one is ABSENT. */
static int ask_for_features(WordTable *table, int32_t entry, Token word, uint64_t *keys) {
    const Program *program = table->program;
    uint64_t *kept = (uint64_t *)(table->entries + entry * table->entry_size);
    if (read_forms(&table->word, word)) return NO_MEMORY;
    for (int32_t f = 0; f < program->n_fields; f++)
        table->hashes[f] = field_hash(&table->word, program->fields[f]);
    for (int32_t f = 0; f < table->joint.n_fields; f++) kept[f] = table->hashes[table->sources[f]];
    for (int32_t t = 0; t < program->n_templates; t++) {
        const uint64_t hash = table->hashes[program->terms[program->term_starts[t]].field];
        const int applies = table->places[t] >= 0 && hash != ABSENT;
        keys[t] = applies ? key_extend(table->seeds[t], hash) : ABSENT;
        if (applies) table_prefetch(table->features, keys[t]);
    }
    return 0;
}

static inline void add_row(float *sum, const float *row, ptrdiff_t width) {
    for (ptrdiff_t j = 0; j < width; j += LANES) {
        float part[LANES];
        for (int c = 0; c < LANES; c++) part[c] = sum[j + c] + row[j + c];
        memcpy(sum + j, part, sizeof part);
    }
}

int word_table_fill(WordTable *table, int32_t entry, const Token *words, ptrdiff_t n) {
    const ptrdiff_t n_templates = table->program->n_templates, width = table->width;
    for (; n > 0; n -= FILLED_TOGETHER, entry += FILLED_TOGETHER) {
        const int count = (int)Py_MIN(n, FILLED_TOGETHER);
        for (int k = 0; k < count; k++)
            if (ask_for_features(table, entry + k, *words++, table->keys + k * n_templates))
                return NO_MEMORY;
        for (ptrdiff_t m = 0; m < count * n_templates; m++)
            table->terms[m] = table->keys[m] == ABSENT ? NULL : row_of(table, table->keys[m]);
        for (int k = 0; k < count; k++) {
            float *rows = word_table_rows(table, entry + k);
            const float **terms = table->terms + k * n_templates;
            memset(rows, 0, table->n_offsets * width * sizeof(float));
            for (ptrdiff_t j = 0; j < width; j++)
                rows[j] = j < table->n_states ? table->bias[j] : -INFINITY;
            for (ptrdiff_t t = 0; t < n_templates; t++)
                if (terms[t]) add_row(rows + table->places[t] * width, terms[t], width);
        }
    }
    return 0;
}

/* With a constant `width`, so that the sums stay in registers. */
static inline void add_columns(const int width, const float **terms, int n, ptrdiff_t j, float *out) {
    float sum[4 * LANES];
    for (int c = 0; c < width; c++) sum[c] = terms[0][j + c];
    for (int k = 1; k < n; k++)
        for (int c = 0; c < width; c++) sum[c] += terms[k][j + c];
    for (int c = 0; c < width; c++) out[j + c] = sum[c];
}

static inline void add_up(const float **terms, int n, ptrdiff_t width, ptrdiff_t stride, float *out) {
    ptrdiff_t j = 0;
    for (; j + 4 * LANES <= width; j += 4 * LANES) add_columns(4 * LANES, terms, n, j, out);
    if (width - j == 3 * LANES) add_columns(3 * LANES, terms, n, j, out);
    if (width - j == 2 * LANES) add_columns(2 * LANES, terms, n, j, out);
    if (width - j == LANES) add_columns(LANES, terms, n, j, out);
    for (j = width; j < stride; j += LANES)
        for (int c = 0; c < LANES; c++) out[j + c] = -INFINITY;
}

void word_table_score(WordTable *table, const uint64_t **entries, ptrdiff_t start, ptrdiff_t stop,
                      ptrdiff_t begin, ptrdiff_t end, float *out) {
    const WordTable own = *table; /* which no store below can change */
    const int n_joint = own.joint.n_templates, most = own.n_offsets + n_joint;
    int counts[TOGETHER];
    for (ptrdiff_t first = start; first < stop; first += TOGETHER) {
        const int n = (int)Py_MIN(stop - first, TOGETHER);
        for (int k = 0; k < n; k++) prefetch_bytes(entries[first + k], own.entry_size);
        for (int k = 0; k < n; k++) {
            uint64_t *keys = own.keys + k * n_joint;
            int count = 0;
            for (int32_t t = 0; t < n_joint; t++) {
                uint64_t key = own.joint_seeds[t];
                if (!template_key(&own.joint, t, entries, first + k, begin, end, &key)) continue;
                table_prefetch(own.features, keys[count++] = key);
            }
            counts[k] = count;
        }
        for (int k = 0; k < n; k++) {
            const float **terms = own.terms + k * most;
            int count = 0;
            for (int32_t place = 0; place < own.n_offsets; place++) {
                const ptrdiff_t at = first + k + own.offsets[place];
                if (at < begin || at >= end) continue;
                terms[count++] =
                    (const float *)((const char *)entries[at] + own.rows_at) + place * own.width;
            }
            for (int m = 0; m < counts[k]; m++) {
                terms[count] = row_of(&own, own.keys[k * n_joint + m]);
                count += terms[count] != NULL;
            }
            counts[k] = count;
        }
        for (int k = 0; k < n; k++, out += own.stride)
            add_up(own.terms + k * most, counts[k], own.width, own.stride, out);
    }
}
