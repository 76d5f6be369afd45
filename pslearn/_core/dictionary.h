/* The feature dictionary: names to consecutive ids.
 *
 * A name is one or more segments of UTF-8: a plain feature has one, and a template's feature has
 * the template's text and then its values. A name is looked up by a 64-bit key folded from its
 * segments' hashes, so a template needs no string to find a feature. Names are told apart by key
 * alone: among ten million, the chance that any two share a weight is 3 in a million.
 *
 * Saved models with hashed features depend on these hash functions. Never change them. */
#ifndef PSLEARN_DICTIONARY_H
#define PSLEARN_DICTIONARY_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define DICT_PREFETCH(address) __builtin_prefetch(address)
#else
#define DICT_PREFETCH(address) ((void)(address))
#endif

/* Neither byte occurs in UTF-8. */
#define NEXT_SEGMENT 0xFF
#define END_OF_NAME 0xFE

enum { UNKNOWN = -1, NO_MEMORY = -2, MALFORMED = -3 };

typedef struct {
    uint8_t *data;
    size_t size, capacity;
} Buffer;

typedef struct {
    uint32_t key_low, key_high;
    int32_t id_plus_one; /* 0 in an empty slot */
} Slot;

typedef struct {
    Slot *slots; /* linear probing, at most half full */
    size_t mask;
    int32_t size;
    int32_t buckets; /* when positive, ids are hashed and nothing is stored */
    Buffer names;    /* in the order of their ids */
} Table;

/* Ask for a large block that is not yet touched to lie in huge pages. Filling it then takes fewer
 * faults, and reading it at random fewer walks of the page table. */
void prefer_huge_pages(void *block, size_t bytes);

int buffer_grow(Buffer *buffer, size_t extra);

/* Each returns NO_MEMORY on failure. A table starts as all zeros. */
int table_reserve(Table *table, size_t count);
int table_copy(Table *to, const Table *from);
/* Give the next id to a key that is not in the table. */
int32_t table_add(Table *table, uint64_t key, const uint8_t *name, size_t length);
/* Add names as `Table.names` holds them. MALFORMED if one repeats or is cut short. */
int table_load(Table *table, const uint8_t *names, size_t length);
/* Fill an empty table with keys that have no names. */
int table_load_keys(Table *table, const uint64_t *keys, size_t count);
/* Renumber the names from id `first` on, dropping those whose `keep[id - first]` is zero. */
void table_prune(Table *table, int32_t first, const uint8_t *keep);
void table_keys(const Table *table, int32_t first, uint64_t *keys);
void table_clear(Table *table);
void table_free(Table *table);

static inline int buffer_reserve(Buffer *buffer, size_t extra) {
    return buffer->capacity - buffer->size > extra ? 0 : buffer_grow(buffer, extra);
}

static inline int buffer_append(Buffer *buffer, const void *data, size_t length) {
    if (buffer_reserve(buffer, length)) return NO_MEMORY;
    memcpy(buffer->data + buffer->size, data, length);
    buffer->size += length;
    return 0;
}

/* The two halves of the 128-bit product, exclusive-ored. */
static inline uint64_t fold_product(uint64_t a, uint64_t b) {
#if defined(__SIZEOF_INT128__)
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
#else
    uint64_t a0 = (uint32_t)a, a1 = a >> 32, b0 = (uint32_t)b, b1 = b >> 32;
    uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
    return (a * b) ^ (a1 * b1 + (middle >> 32) + ((a0 * b1 + (uint32_t)middle) >> 32));
#endif
}

/* Compilers make single loads of these where the byte order allows. */
static inline uint64_t read32(const uint8_t *p) {
    return (uint32_t)p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}

static inline uint64_t read64(const uint8_t *p) { return read32(p) | read32(p + 4) << 32; }

static inline uint64_t key_extend(uint64_t key, uint64_t hash) {
    return fold_product(key ^ 0xD1B54A32D192ED03u, hash ^ 0x8CB92BA72F3D8DD7u);
}

static inline uint64_t hash_bytes(const uint8_t *p, size_t length) {
    uint64_t a = 0, b = 0, state = 0x9E3779B97F4A7C15u * (length + 1);
    if (length >= 8) {
        const uint8_t *end = p + length;
        for (; end - p > 16; p += 16) state = key_extend(read64(p), read64(p + 8) ^ state);
        a = read64(end - (length < 16 ? length : 16));
        b = read64(end - 8);
    } else if (length >= 4) {
        a = read32(p);
        b = read32(p + length - 4);
    } else if (length) {
        a = p[0] | (uint32_t)p[length / 2] << 8 | (uint32_t)p[length - 1] << 16;
    }
    return fold_product(key_extend(a, b ^ state), 0xAEF17502108EF2D9u);
}

static inline uint64_t slot_key(const Slot *slot) {
    return slot->key_low | (uint64_t)slot->key_high << 32;
}

static inline void table_prefetch(const Table *table, uint64_t key) {
    DICT_PREFETCH(table->slots + (key & table->mask));
}

static inline int32_t table_find(const Table *table, uint64_t key) {
    if (table->buckets) return (int32_t)((key >> 32) * (uint64_t)table->buckets >> 32);
    for (size_t at = key & table->mask;; at = (at + 1) & table->mask) {
        const Slot *slot = table->slots + at;
        if (slot_key(slot) == key || !slot->id_plus_one) return slot->id_plus_one - 1;
    }
}

#endif
