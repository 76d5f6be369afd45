#include "dictionary.h"

#include <stdlib.h>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

#define HUGE_PAGE (2 << 20)
#define LOADED_TOGETHER 16 /* names whose slots are fetched at once */

void prefer_huge_pages(void *block, size_t bytes) {
#ifdef MADV_HUGEPAGE
    if (bytes < HUGE_PAGE) return;
    size_t before = (uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)block - before, before + bytes, MADV_HUGEPAGE); /* a refusal does no harm */
#endif
}

int buffer_grow(Buffer *buffer, size_t extra) {
    size_t capacity = buffer->size + buffer->size / 2 + extra + 256;
    uint8_t *data = realloc(buffer->data, capacity);
    if (!data) return NO_MEMORY;
    buffer->data = data;
    buffer->capacity = capacity;
    return 0;
}

static void place(Slot *slots, size_t mask, uint64_t key, int32_t id) {
    size_t at = key & mask;
    while (slots[at].id_plus_one) at = (at + 1) & mask;
    slots[at] = (Slot){(uint32_t)key, (uint32_t)(key >> 32), id + 1};
}

/* Empty the key's slot, and pull back each later entry whose probe ran through it. */
static void displace(Table *table, uint64_t key) {
    Slot *slots = table->slots;
    size_t mask = table->mask, hole = key & mask;
    while (slot_key(slots + hole) != key) hole = (hole + 1) & mask;
    for (size_t at = (hole + 1) & mask; slots[at].id_plus_one; at = (at + 1) & mask) {
        if (((at - slot_key(slots + at)) & mask) >= ((at - hole) & mask)) {
            slots[hole] = slots[at];
            hole = at;
        }
    }
    slots[hole] = (Slot){0, 0, 0};
}

int table_reserve(Table *table, size_t count) {
    size_t capacity = 64;
    if (table->slots && 2 * count <= table->mask) return 0;
    if (count >= INT32_MAX) return NO_MEMORY;
    while (capacity <= 2 * count) capacity *= 2;
    Slot *slots = calloc(capacity, sizeof(Slot));
    if (!slots) return NO_MEMORY;
    prefer_huge_pages(slots, capacity * sizeof(Slot));
    for (size_t at = 0; table->slots && at <= table->mask; at++) {
        const Slot *old = table->slots + at;
        if (old->id_plus_one) place(slots, capacity - 1, slot_key(old), old->id_plus_one - 1);
    }
    free(table->slots);
    table->slots = slots;
    table->mask = capacity - 1;
    return 0;
}

int table_copy(Table *to, const Table *from) {
    size_t bytes = (from->mask + 1) * sizeof(Slot);
    Table copy = {malloc(bytes), from->mask, from->size, from->buckets, {NULL, 0, 0}};
    if (!copy.slots ||
        (from->size && buffer_append(&copy.names, from->names.data, from->names.size))) {
        table_free(&copy);
        return NO_MEMORY;
    }
    prefer_huge_pages(copy.slots, bytes);
    memcpy(copy.slots, from->slots, bytes);
    table_free(to);
    *to = copy;
    return 0;
}

int32_t table_add(Table *table, uint64_t key, const uint8_t *name, size_t length) {
    Buffer *names = &table->names;
    if (table_reserve(table, (size_t)table->size + 1) || buffer_reserve(names, length + 1))
        return NO_MEMORY;
    memcpy(names->data + names->size, name, length);
    names->size += length;
    names->data[names->size++] = END_OF_NAME;
    place(table->slots, table->mask, key, table->size);
    return table->size++;
}

/* The key of the name at `*cursor`, which moves on to the next name. That is before `limit`. */
static uint64_t next_key(const uint8_t **cursor, const uint8_t *limit) {
    const uint8_t *start = *cursor, *end = memchr(start, END_OF_NAME, limit - start);
    uint64_t key = 0;
    while (start <= end) {
        const uint8_t *stop = memchr(start, NEXT_SEGMENT, end - start);
        if (!stop) stop = end;
        uint64_t hash = hash_bytes(start, stop - start);
        key = start == *cursor ? hash : key_extend(key, hash);
        start = stop + 1;
    }
    *cursor = start;
    return key;
}

int table_load(Table *table, const uint8_t *names, size_t length) {
    const uint8_t *limit = names + length;
    size_t count = 0, first = table->names.size;
    if (length && names[length - 1] != END_OF_NAME) return MALFORMED;
    /* Counting only names of three bytes or more keeps a run of end marks from claiming room. */
    for (size_t at = 3; at < length; at++)
        count += (names[at] == END_OF_NAME) & (names[at - 1] != END_OF_NAME) &
                 (names[at - 2] != END_OF_NAME) & (names[at - 3] != END_OF_NAME);
    if (table_reserve(table, table->size + count) || buffer_reserve(&table->names, length))
        return NO_MEMORY;
    prefer_huge_pages(table->names.data, table->names.capacity);
    memcpy(table->names.data + first, names, length);
    for (const uint8_t *p = names; p < limit;) {
        uint64_t keys[LOADED_TOGETHER];
        const uint8_t *ends[LOADED_TOGETHER];
        int n = 0;
        if (table_reserve(table, (size_t)table->size + LOADED_TOGETHER)) return NO_MEMORY;
        for (; n < LOADED_TOGETHER && p < limit; n++) {
            table_prefetch(table, keys[n] = next_key(&p, limit));
            ends[n] = p;
        }
        for (int k = 0; k < n; k++) {
            if (table_find(table, keys[k]) != UNKNOWN) return MALFORMED;
            place(table->slots, table->mask, keys[k], table->size++);
            table->names.size = first + (ends[k] - names);
        }
    }
    return 0;
}

int table_load_keys(Table *table, const uint64_t *keys, size_t count) {
    if (table_reserve(table, count)) return NO_MEMORY;
    for (size_t k = 0; k < count; k++) {
        if (k + LOADED_TOGETHER < count) table_prefetch(table, keys[k + LOADED_TOGETHER]);
        place(table->slots, table->mask, keys[k], table->size++);
    }
    return 0;
}

/* Walks back from the end, so that the cost follows the number of new names. */
static uint8_t *name_of(const Table *table, int32_t id) {
    size_t at = table->names.size;
    for (int32_t left = table->size - id; left; left--)
        do at--;
        while (at && table->names.data[at - 1] != END_OF_NAME);
    return table->names.data + at;
}

void table_prune(Table *table, int32_t first, const uint8_t *keep) {
    if (first >= table->size) return;
    uint8_t *kept = name_of(table, first);
    const uint8_t *p = kept;
    int32_t count = table->size - first;
    table->size = first;
    for (int32_t i = 0; i < count; i++) {
        const uint8_t *name = p;
        uint64_t key = next_key(&p, table->names.data + table->names.size);
        displace(table, key);
        if (keep[i]) {
            memmove(kept, name, p - name);
            kept += p - name;
            place(table->slots, table->mask, key, table->size++);
        }
    }
    table->names.size = kept - table->names.data;
}

void table_keys(const Table *table, int32_t first, uint64_t *keys) {
    if (first >= table->size) return;
    const uint8_t *p = name_of(table, first);
    for (int32_t i = 0; i < table->size - first; i++)
        keys[i] = next_key(&p, table->names.data + table->names.size);
}

void table_clear(Table *table) {
    memset(table->slots, 0, (table->mask + 1) * sizeof(Slot));
    table->size = 0, table->names.size = 0;
}

void table_free(Table *table) {
    free(table->slots);
    free(table->names.data);
    memset(table, 0, sizeof(Table));
}
