#include "extract.h"

#include <pythread.h>

#define BATCH 64                   /* keys whose slots are fetched together */
#define TILE 256                   /* items whose attributes are hashed together */
#define MIN_SHARE 1024             /* fewer items do not pay for a thread */
#define VOCABULARY_BYTES (1 << 24) /* for some 60,000 words */
#define NOT_YET INT32_MIN          /* in place of an id that has not been looked up */

typedef struct {
    uint64_t key;
    int64_t item;
    int32_t which; /* the template, or the place in the item's list */
    int64_t at;    /* in `indices` */
    int32_t *kept; /* where a vocabulary wants the id too; or NULL */
} Request;

/* One thread's share of a block. */
typedef struct {
    const Block *block;
    int64_t start, stop;
    int64_t first, end; /* its ids are indices[first .. end) */
    int status;
    int64_t bad_item;
    Buffer misses; /* requests for names that are yet to be added */
    int has_holes; /* whether some of its ids are UNKNOWN, and must go */
    Vocabulary *vocabulary;
    int adds_names; /* whether it is alone, and so may change the table */
    Buffer name;
    Word word;
    PyThread_type_lock running;
    Request batch[BATCH];
} Share;

static int spell(const Block *block, const Request *feature, Word *word, Buffer *name);

static int32_t add_name(Share *share, const Request *feature) {
    if (spell(share->block, feature, &share->word, &share->name)) return NO_MEMORY;
    return table_add(share->block->table, feature->key, share->name.data, share->name.size);
}

static void flush(Share *share, int count) {
    const Block *block = share->block;
    Table table = *block->table;
    for (const Request *request = share->batch; request < share->batch + count; request++) {
        int32_t id = table_find(&table, request->key);
        if (id == UNKNOWN && !block->grow) {
            share->has_holes = 1;
        } else if (id == UNKNOWN && share->adds_names) {
            id = add_name(share, request);
            table = *block->table;
        } else if (id == UNKNOWN) {
            id = buffer_append(&share->misses, request, sizeof(Request)) ? NO_MEMORY : NOT_YET;
        }
        if (id == NO_MEMORY) share->status = NO_MEMORY;
        else if (request->kept) *request->kept = id;
        block->indices[request->at] = id;
    }
}

static inline int request(Share *share, int count, Request request) {
    table_prefetch(share->block->table, request.key);
    share->batch[count++] = request;
    if (count < BATCH) return count;
    flush(share, count);
    return 0;
}

/* `indptr[item + 1]` counts the item's features until the block is joined. */
static void close_holes(Share *share) {
    int32_t *indices = share->block->indices;
    int64_t from = share->first, to = share->first, *sizes = share->block->indptr + 1;
    for (int64_t i = share->start; i < share->stop; i++) {
        const int64_t start = to;
        for (const int64_t stop = from + sizes[i]; from < stop; from++) {
            const int32_t id = indices[from];
            indices[to] = id;
            to += id != UNKNOWN;
        }
        sizes[i] = to - start;
    }
    share->end = to;
}

static void refuse(Share *share, int64_t item) {
    share->status = MALFORMED;
    share->bad_item = item;
}

static void read_lists(Share *share) {
    const Block *block = share->block;
    int count = 0;
    for (int64_t i = share->start; i < share->stop; i++) {
        PyObject **names = PySequence_Fast_ITEMS(block->items[i]);
        int32_t size = (int32_t)PySequence_Fast_GET_SIZE(block->items[i]);
        if (i + 4 < share->stop) {
            PyObject *soon = block->items[i + 2];
            PyObject **later = PySequence_Fast_ITEMS(block->items[i + 4]);
            for (int line = 0; line < 3; line++) DICT_PREFETCH((char *)later + 64 * line);
            if (i + 8 < share->stop) DICT_PREFETCH(block->items[i + 8]);
            for (Py_ssize_t j = 0; j < PySequence_Fast_GET_SIZE(soon) && j < BATCH; j++) {
                DICT_PREFETCH(PySequence_Fast_ITEMS(soon)[j]);
                DICT_PREFETCH((char *)PySequence_Fast_ITEMS(soon)[j] + 63);
            }
        }
        block->indptr[i + 1] = size;
        for (int32_t j = 0; j < size; j++) {
            if (!is_text(names[j])) {
                refuse(share, i);
                return;
            }
            Text name = text_of(names[j], &share->word.scratch);
            if (!name.data) {
                share->status = NO_MEMORY;
                return;
            }
            uint64_t key = hash_bytes(name.data, name.length);
            count = request(share, count, (Request){key, i, j, share->end++, NULL});
        }
    }
    flush(share, count);
}

/* The item's columns, or NULL if it lacks the program's strings or has more than it may. */
static inline PyObject **columns_of(PyObject **item, const Program *program) {
    const int32_t n_columns = program->n_columns;
    if (is_text(*item)) return n_columns == 1 ? item : NULL;
    if (!PyTuple_Check(*item) && !PyList_Check(*item)) return NULL;
    Py_ssize_t size = PySequence_Fast_GET_SIZE(*item);
    if (size < n_columns || (size > n_columns && !program->spare_columns)) return NULL;
    PyObject **columns = PySequence_Fast_ITEMS(*item);
    for (int32_t c = 0; c < n_columns; c++)
        if (!is_text(columns[c])) return NULL;
    return columns;
}

static inline void ask_for_columns(PyObject *item, int32_t n_columns) {
    if (!PyTuple_Check(item)) return;
    for (Py_ssize_t c = 0; c < n_columns && c < PyTuple_GET_SIZE(item); c++) {
        DICT_PREFETCH(PyTuple_GET_ITEM(item, c));
        DICT_PREFETCH((char *)PyTuple_GET_ITEM(item, c) + sizeof(PyASCIIObject));
    }
}

static inline int any_may_compose(PyObject **columns, int32_t n_columns) {
    for (int32_t c = 0; c < n_columns; c++)
        if (may_compose(whole_string(columns[c]))) return 1;
    return 0;
}

void vocabulary_free(Vocabulary *vocabulary) {
    table_free(&vocabulary->strings);
    free(vocabulary->entries);
}

static size_t entry_size(const Program *program) {
    return (program->n_fields + (program->n_templates + 1) / 2) * sizeof(uint64_t);
}

/* Make room for `count` more strings. It is never asked for more than the strings of a tile. */
static int make_room(Vocabulary *vocabulary, const Program *program, size_t count) {
    if (!vocabulary->entries) {
        size_t size = entry_size(program), tile = (TILE + 2 * MAX_OFFSET) * program->n_columns;
        vocabulary->capacity = Py_MIN(Py_MAX(VOCABULARY_BYTES / size, tile), vocabulary->expected);
        if (table_reserve(&vocabulary->strings, 0)) return NO_MEMORY;
        if (!(vocabulary->entries = malloc(vocabulary->capacity * size + 1))) return NO_MEMORY;
        prefer_huge_pages(vocabulary->entries, vocabulary->capacity * size);
    }
    if (vocabulary->strings.size + count > vocabulary->capacity) table_clear(&vocabulary->strings);
    return count > vocabulary->capacity ? NO_MEMORY : 0;
}

/* Write the item's `hashes`, and for each column that is read, where its `ids` are kept. */
static int read_item(Share *share, PyObject **columns, uint64_t *hashes, int32_t **ids) {
    const Program *program = share->block->program;
    const Field *fields = program->fields;
    Vocabulary *vocabulary = share->vocabulary;
    Word *word = &share->word;
    for (int32_t start = 0, stop = 0; start < program->n_fields; start = stop) {
        const int32_t column = fields[start].column;
        while (stop < program->n_fields && fields[stop].column == column) stop++;
        if (read_word(word, columns[column], 0)) return NO_MEMORY;
        const uint64_t key = hash_bytes(word->text.data, word->text.length) + column;
        int32_t at = table_find(&vocabulary->strings, key);
        const int is_new = at == UNKNOWN;
        if (is_new && (at = table_add(&vocabulary->strings, key, word->text.data, 0)) < 0)
            return NO_MEMORY;
        uint64_t *entry = (uint64_t *)(vocabulary->entries + at * entry_size(program));
        ids[column] = (int32_t *)(entry + program->n_fields);
        if (is_new) {
            if (read_word(word, columns[column], fields[stop - 1].attribute != TEXT)) {
                table_clear(&vocabulary->strings); /* which has an entry that is not filled */
                return NO_MEMORY;
            }
            for (int32_t f = start; f < stop; f++) entry[f] = field_hash(word, fields[f]);
            for (int32_t t = 0; t < program->n_templates; t++) ids[column][t] = NOT_YET;
        }
        DICT_PREFETCH(ids[column]), DICT_PREFETCH(ids[column] + program->n_templates - 1);
        memcpy(hashes + start, entry + start, (stop - start) * sizeof(uint64_t));
    }
    return 0;
}

static int64_t sequence_of(const Block *block, int64_t item) {
    int64_t low = 0, high = block->n_sequences;
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (block->offsets[middle] <= item) low = middle;
        else high = middle;
    }
    return low;
}

/* A template as it is applied: `column` is -1 unless it has only one term. */
typedef struct {
    uint64_t seed;
    int32_t column, offset;
} Step;

/* Some items in a row, from `base` on. */
typedef struct {
    int64_t base;
    const uint64_t *hashes[TILE + 2 * MAX_OFFSET];
    int32_t **ids; /* (items, n_columns) */
} Tile;

/* Find or request the features of items [start, stop), which lie in the sequence [begin, end). */
static int apply_templates(Share *share, int count, const Step *steps, const Tile *tile,
                           int64_t start, int64_t stop, int64_t begin, int64_t end) {
    const Program program = *share->block->program;
    int32_t *indices = share->block->indices, **ids = tile->ids;
    int64_t at = share->end;
    begin -= tile->base, end -= tile->base;
    for (int64_t item = start; item < stop; item++) {
        const int64_t first = at, i = item - tile->base;
        for (int32_t t = 0; t < program.n_templates; t++) {
            int32_t *kept = NULL;
            if (steps[t].column >= 0) {
                const int64_t other = i + steps[t].offset;
                if (other < begin || other >= end) continue;
                kept = ids[other * program.n_columns + steps[t].column] + t;
                if (*kept != NOT_YET) {
                    indices[at] = *kept;
                    at += *kept != UNKNOWN;
                    continue;
                }
            }
            uint64_t key = steps[t].seed;
            if (template_key(&program, t, tile->hashes, i, begin, end, &key))
                count = request(share, count, (Request){key, item, t, at++, kept});
            else if (kept) *kept = UNKNOWN;
        }
        share->block->indptr[item + 1] = at - first;
    }
    share->end = at;
    return count;
}

static void read_columns(Share *share) {
    const Block *block = share->block;
    const Program *program = block->program;
    int64_t reach = 0, n_items = block->offsets[block->n_sequences];
    for (int32_t k = 0; k < program->term_starts[program->n_templates]; k++)
        reach = Py_MAX(reach, abs(program->terms[k].offset));
    size_t n_rows = Py_MIN(share->stop - share->start, TILE) + 2 * reach;
    Step *steps = malloc(program->n_templates * sizeof(Step) +
                         n_rows * (program->n_fields + program->n_columns) * sizeof(uint64_t));
    if (!steps) {
        share->status = NO_MEMORY;
        return;
    }
    for (int32_t t = 0; t < program->n_templates; t++) {
        const Term *term = only_term(program, t);
        steps[t] = (Step){template_seed(program, t), term ? program->fields[term->field].column : -1,
                          term ? term->offset : 0};
    }
    uint64_t *hashes = (uint64_t *)(steps + program->n_templates);
    Tile tile;
    tile.ids = (int32_t **)(hashes + n_rows * program->n_fields);

    const int64_t *bounds = block->offsets + sequence_of(block, share->start);
    for (int64_t i = share->start; i < share->stop && !share->status;) {
        int64_t stop = Py_MIN(i + TILE, share->stop);
        int64_t base = tile.base = Py_MAX(i - reach, 0), limit = Py_MIN(stop + reach, n_items);
        share->status = make_room(share->vocabulary, program, (limit - base) * program->n_columns);
        for (int64_t j = base; j < limit && !share->status; j++) {
            PyObject **columns = columns_of(block->items + j, program);
            uint64_t *row = hashes + (j - base) * program->n_fields;
            tile.hashes[j - base] = row;
            if (j + 16 < n_items) {
                DICT_PREFETCH(block->items[j + 16]);
                ask_for_columns(block->items[j + 8], program->n_columns);
            }
            if (!columns) refuse(share, j);
            else if (!block->composed && any_may_compose(columns, program->n_columns))
                share->status = MAY_COMPOSE;
            else
                share->status =
                    read_item(share, columns, row, tile.ids + (j - base) * program->n_columns);
        }
        int count = 0;
        while (i < stop && !share->status) {
            while (bounds[1] <= i) bounds++;
            int64_t next = Py_MIN(stop, bounds[1]);
            count = apply_templates(share, count, steps, &tile, i, next, bounds[0], bounds[1]);
            i = next;
        }
        flush(share, count); /* before the vocabulary may be emptied */
    }
    free(steps);
}

static void read_share(void *argument) {
    Share *share = argument;
    if (share->block->program) read_columns(share);
    else read_lists(share);
    if (share->has_holes && !share->status) close_holes(share);
    if (share->running) PyThread_release_lock(share->running);
}

static int spell(const Block *block, const Request *feature, Word *word, Buffer *name) {
    const Program *program = block->program;
    PyObject **item = block->items + feature->item;
    const uint8_t separator = NEXT_SEGMENT;
    name->size = 0;
    if (!program) return append_text(name, PySequence_Fast_ITEMS(*item)[feature->which]);
    Text text = template_text(program, feature->which);
    if (buffer_append(name, text.data, text.length)) return NO_MEMORY;
    const int32_t *starts = program->term_starts + feature->which;
    for (const Term *term = program->terms + starts[0]; term < program->terms + starts[1]; term++) {
        Field field = program->fields[term->field];
        if (field.attribute == OUTSIDE) continue;
        PyObject *string = columns_of(item + term->offset, program)[field.column];
        if (read_word(word, string, field.attribute != TEXT)) return NO_MEMORY;
        text = word_attribute(word, field.attribute, field.size);
        if (buffer_append(name, &separator, 1) || buffer_append(name, text.data, text.length))
            return NO_MEMORY;
    }
    return 0;
}

static int add_misses(Share *share) {
    const Block *block = share->block;
    const Request *misses = (const Request *)share->misses.data;
    size_t count = share->misses.size / sizeof(Request);
    int32_t id = 0;
    for (size_t m = 0; m < count && id >= 0; m++) {
        if (m + 16 < count) table_prefetch(block->table, misses[m + 16].key);
        id = table_find(block->table, misses[m].key);
        if (id == UNKNOWN) id = add_name(share, misses + m);
        block->indices[misses[m].at] = id;
    }
    return id < 0 ? NO_MEMORY : 0;
}

static int64_t most_features(const Block *block, int64_t start, int64_t stop) {
    int64_t total = 0;
    if (block->program) return (stop - start) * block->program->n_templates;
    for (int64_t i = start; i < stop; i++) total += PySequence_Fast_GET_SIZE(block->items[i]);
    return total;
}

/* A share that gets no thread of its own is read by the caller. */
static void read_shares(Share *shares, int n_shares) {
    for (Share *share = shares + 1; share < shares + n_shares; share++) {
        share->running = PyThread_allocate_lock();
        if (share->running) PyThread_acquire_lock(share->running, WAIT_LOCK);
        if (!share->running ||
            PyThread_start_new_thread(read_share, share) == PYTHREAD_INVALID_THREAD_ID)
            read_share(share);
    }
    read_share(shares);
    for (Share *share = shares + 1; share < shares + n_shares; share++) {
        if (!share->running) continue;
        PyThread_acquire_lock(share->running, WAIT_LOCK);
        PyThread_release_lock(share->running);
        PyThread_free_lock(share->running);
    }
}

int extract_block(Block *block) {
    int64_t n_items = block->stop - block->start, end = block->indptr[block->start];
    int n_shares = (int)Py_MAX(1, Py_MIN(block->n_threads, n_items / MIN_SHARE)), status = 0;
    Share *shares = calloc(n_shares, sizeof(Share));
    if (!shares) return NO_MEMORY;
    for (int s = 0; s < n_shares; s++) {
        Share *share = shares + s;
        share->block = block;
        share->vocabulary = block->program ? block->vocabularies + s : NULL;
        share->adds_names = n_shares == 1;
        share->start = block->start + n_items * s / n_shares;
        share->stop = block->start + n_items * (s + 1) / n_shares;
        share->first = share->end =
            s ? share[-1].first + most_features(block, share[-1].start, share->start) : end;
    }
    read_shares(shares, n_shares);

    for (int s = 0; s < n_shares && !status; s++) {
        status = shares[s].status;
        block->bad_item = shares[s].bad_item;
    }
    for (Share *share = shares; share < shares + n_shares; share++) {
        if (!status) status = add_misses(share);
        if (!status && end != share->first)
            memmove(block->indices + end, block->indices + share->first,
                    (share->end - share->first) * sizeof(int32_t));
        end += share->end - share->first;
        free(share->misses.data);
        free(share->name.data);
        free(share->word.scratch.data);
    }
    for (int64_t i = block->start; i < block->stop && !status; i++)
        block->indptr[i + 1] += block->indptr[i];
    free(shares);
    return status;
}
