#include "extract.h"

#include <pythread.h>

#define BATCH 64            /* keys whose slots are fetched together */
#define TILE 256            /* items whose attributes are hashed together */
#define RECENT_HASHES 32768 /* they stay in the second-level cache */
#define MIN_SHARE 1024      /* fewer items do not pay for a thread */
#define ABSENT 0            /* in place of the hash of an attribute that an item lacks */

typedef struct {
    uint64_t key;
    int64_t item;
    int32_t which; /* the template, or the place in the item's list */
} Request;

typedef struct {
    Request request;
    int64_t at; /* in `indices` */
} Miss;

/* One thread's share of a block. */
typedef struct {
    const Block *block;
    int64_t start, stop;
    int64_t first, end; /* its ids are indices[first .. end) */
    int status;
    int64_t bad_item;
    Buffer misses;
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

/* Look up a batch. `indptr[item + 1]` counts the item's features until the block is joined. */
static void flush(Share *share, int count) {
    const Block *block = share->block;
    Table table = *block->table;
    int32_t *indices = block->indices;
    int64_t end = share->end, *counts = block->indptr + 1;
    for (int i = 0; i < count; i++) {
        const Request *request = share->batch + i;
        int32_t id = table_find(&table, request->key);
        if (id == UNKNOWN) {
            if (!block->grow) {
                counts[request->item]--;
                continue;
            }
            if (share->adds_names) {
                id = add_name(share, request);
                table = *block->table;
            } else if (buffer_append(&share->misses, &(Miss){*request, end}, sizeof(Miss))) {
                id = NO_MEMORY;
            }
            if (id == NO_MEMORY) share->status = NO_MEMORY;
        }
        indices[end++] = id;
    }
    share->end = end;
}

static inline int request(Share *share, int count, uint64_t key, int64_t item, int32_t which) {
    table_prefetch(share->block->table, key);
    share->batch[count++] = (Request){key, item, which};
    if (count < BATCH) return count;
    flush(share, count);
    return 0;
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
            count = request(share, count, hash_bytes(name.data, name.length), i, j);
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

/* The hashed attributes of recent words: a row is a word's tag, then one hash per field. */
typedef struct {
    uint64_t *rows;
    size_t mask;
} Recent;

static size_t recent_rows(const Program *program, size_t n_items) {
    size_t n_rows = 1;
    while (n_rows < n_items / 4 && n_rows * (program->n_fields + 1) < RECENT_HASHES) n_rows *= 2;
    return n_rows;
}

size_t recent_size(const Program *program) {
    return recent_rows(program, SIZE_MAX) * (program->n_fields + 1);
}

static int hash_fields(const Program *program, PyObject **columns, Word *word, Recent recent,
                       uint64_t *hashes) {
    const Field *fields = program->fields;
    for (int32_t start = 0, stop = 0; start < program->n_fields; start = stop) {
        int32_t column = fields[start].column;
        while (stop < program->n_fields && fields[stop].column == column) stop++;
        if (read_word(word, columns[column], 0)) return NO_MEMORY;
        uint64_t hash = hash_bytes(word->text.data, word->text.length);
        if (stop - start == 1 && fields[start].attribute == TEXT) {
            hashes[start] = hash;
            continue;
        }
        uint64_t tag = hash + column;
        uint64_t *row = recent.rows + (tag & recent.mask) * (program->n_fields + 1);
        if (row[0] != tag) {
            if (read_word(word, columns[column], 1)) return NO_MEMORY;
            row[0] = tag;
            for (int32_t f = start; f < stop; f++) {
                Text text = word_attribute(word, fields[f].attribute, fields[f].size);
                row[1 + f] = text.data ? hash_bytes(text.data, text.length) : ABSENT;
            }
        }
        memcpy(hashes + start, row + 1 + start, (stop - start) * sizeof(uint64_t));
    }
    return 0;
}

static Text template_text(const Program *program, int32_t t) {
    const int32_t *starts = program->text_starts;
    return (Text){program->texts + starts[t], starts[t + 1] - starts[t]};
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

/* Request the features of items [start, stop), which lie in the sequence [begin, end). `hashes`
 * has a row for each item from `base` on. */
static int apply_templates(Share *share, int count, const uint64_t *seeds, const uint64_t *hashes,
                           int64_t base, int64_t start, int64_t stop, int64_t begin, int64_t end) {
    const Program program = *share->block->program;
    for (int64_t i = start; i < stop; i++) {
        int64_t *size = share->block->indptr + i + 1;
        *size = program.n_templates;
        for (int32_t t = 0; t < program.n_templates; t++) {
            const Term *term = program.terms + program.term_starts[t];
            const Term *last = program.terms + program.term_starts[t + 1];
            uint64_t key = seeds[t];
            for (; term < last; term++) {
                int64_t at = i + term->offset;
                if (at < begin || at >= end) {
                    if (program.fields[term->field].attribute != OUTSIDE) break;
                } else {
                    uint64_t hash = hashes[(at - base) * program.n_fields + term->field];
                    if (hash == ABSENT) break;
                    key = key_extend(key, hash);
                }
            }
            if (term == last) count = request(share, count, key, i, t);
            else --*size;
        }
    }
    return count;
}

static void read_columns(Share *share) {
    const Block *block = share->block;
    const Program *program = block->program;
    int64_t reach = 0, n_items = block->offsets[block->n_sequences];
    for (int32_t k = 0; k < program->term_starts[program->n_templates]; k++)
        reach = Py_MAX(reach, abs(program->terms[k].offset));
    size_t size = share->stop - share->start;
    size_t n_recent = recent_rows(program, block->recent ? SIZE_MAX : size);
    size_t own = block->recent ? 0 : n_recent * (program->n_fields + 1);
    size_t tile = (Py_MIN(size, TILE) + 2 * reach) * program->n_fields;
    uint64_t *seeds = calloc(program->n_templates + tile + own, sizeof(uint64_t));
    if (!seeds) {
        share->status = NO_MEMORY;
        return;
    }
    uint64_t *hashes = seeds + program->n_templates;
    Recent recent = {block->recent ? block->recent : hashes + tile, n_recent - 1};
    for (int32_t t = 0; t < program->n_templates; t++) {
        Text text = template_text(program, t);
        seeds[t] = hash_bytes(text.data, text.length);
    }

    const int64_t *bounds = block->offsets + sequence_of(block, share->start);
    int count = 0;
    for (int64_t i = share->start; i < share->stop && !share->status;) {
        int64_t stop = Py_MIN(i + TILE, share->stop);
        int64_t base = Py_MAX(i - reach, 0), limit = Py_MIN(stop + reach, n_items);
        for (int64_t j = base; j < limit && !share->status; j++) {
            PyObject **columns = columns_of(block->items + j, program);
            uint64_t *row = hashes + (j - base) * program->n_fields;
            if (j + 16 < n_items) {
                DICT_PREFETCH(block->items[j + 16]);
                ask_for_columns(block->items[j + 8], program->n_columns);
            }
            if (!columns) refuse(share, j);
            else if (!block->composed && any_may_compose(columns, program->n_columns))
                share->status = MAY_COMPOSE;
            else share->status = hash_fields(program, columns, &share->word, recent, row);
        }
        while (i < stop && !share->status) {
            while (bounds[1] <= i) bounds++;
            int64_t next = Py_MIN(stop, bounds[1]);
            count =
                apply_templates(share, count, seeds, hashes, base, i, next, bounds[0], bounds[1]);
            i = next;
        }
    }
    flush(share, count);
    free(seeds);
}

static void read_share(void *argument) {
    Share *share = argument;
    if (share->block->program) read_columns(share);
    else read_lists(share);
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
    const Miss *misses = (const Miss *)share->misses.data;
    size_t count = share->misses.size / sizeof(Miss);
    int32_t id = 0;
    for (size_t m = 0; m < count && id >= 0; m++) {
        const Request *feature = &misses[m].request;
        if (m + 16 < count) table_prefetch(block->table, misses[m + 16].request.key);
        id = table_find(block->table, feature->key);
        if (id == UNKNOWN) id = add_name(share, feature);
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
