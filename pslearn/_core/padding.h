/* Between callers' plain tables and the padded ones of the kernels. Numbers take 4 or 8 bytes. */
#ifndef PSLEARN_PADDING_H
#define PSLEARN_PADDING_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline ptrdiff_t ps_stride(ptrdiff_t n_columns) { return (n_columns + 7) / 8 * 8; }

/* Whether none of these numbers is NaN or +inf. */
static inline int ps_are_scores(const void *values, ptrdiff_t count, int wide) {
    if (wide) {
        /* A select, since compilers do not vectorise a sum of 64-bit comparisons for SSE2. */
        const double *x = (const double *)values;
        double faults[8] = {0};
        ptrdiff_t i = 0;
        for (; i + 8 <= count; i += 8)
            for (int k = 0; k < 8; k++) faults[k] += x[i + k] < INFINITY ? 0.0 : 1.0;
        for (; i < count; i++) faults[0] += x[i] < INFINITY ? 0.0 : 1.0;
        for (int k = 1; k < 8; k++) faults[0] += faults[k];
        return faults[0] == 0;
    }
    int32_t fine = -1;
    for (ptrdiff_t i = 0; i < count; i++) fine &= -(((const float *)values)[i] < INFINITY);
    return fine != 0;
}

/* Rows are short, so copy in fixed pieces, the last of which overlaps, rather than call memcpy. */
static inline void ps_copy_row(char *out, const char *in, size_t bytes) {
    if (bytes >= 32) {
        for (size_t at = 0; at + 32 < bytes; at += 32) memcpy(out + at, in + at, 32);
        memcpy(out + bytes - 32, in + bytes - 32, 32);
    } else if (bytes >= 16) {
        memcpy(out, in, 16);
        memcpy(out + bytes - 16, in + bytes - 16, 16);
    } else if (bytes >= 8) {
        memcpy(out, in, 8);
        memcpy(out + bytes - 8, in + bytes - 8, 8);
    } else {
        memcpy(out, in, 4);
    }
}

/* Copy (n, n_columns) scores into rows padded with `fill`. Returns 0 at a NaN or +inf. */
static inline int ps_pad(const void *table, ptrdiff_t n, ptrdiff_t n_columns, int wide, double fill,
                         void *padded) {
    const size_t size = wide ? 8 : 4, bytes = n_columns * size, step = ps_stride(n_columns) * size;
    const char *in = (const char *)table;
    char *out = (char *)padded;
    union {
        float narrow[8];
        double wide[4];
    } filler;
    for (int k = 0; k < (wide ? 4 : 8); k++) {
        if (wide) filler.wide[k] = fill;
        else filler.narrow[k] = (float)fill;
    }
    while (n > 0) {
        const ptrdiff_t block = n < 64 ? n : 64; /* still in the cache when it is copied */
        if (!ps_are_scores(in, block * n_columns, wide)) return 0;
        for (ptrdiff_t i = 0; i < block; i++, in += bytes, out += step) {
            if (wide) memcpy(out + step - 64, &filler, 32);
            memcpy(out + step - 32, &filler, 32);
            ps_copy_row(out, in, bytes);
        }
        n -= block;
    }
    return 1;
}

/* The scores as the kernels read them: `table` itself if it needs no padding, and else a copy in
 * `spare`. NULL at a NaN or +inf. */
static inline const void *ps_padded_scores(const void *table, ptrdiff_t n, ptrdiff_t n_columns,
                                           int wide, void *spare) {
    if (n_columns % 8 == 0) return ps_are_scores(table, n * n_columns, wide) ? table : NULL;
    return ps_pad(table, n, n_columns, wide, -INFINITY, spare) ? spare : NULL;
}

static inline void ps_unpad(const void *padded, ptrdiff_t n, ptrdiff_t n_columns, int wide,
                            void *table) {
    const size_t size = wide ? 8 : 4, bytes = n_columns * size, step = ps_stride(n_columns) * size;
    for (ptrdiff_t i = 0; i < n; i++)
        ps_copy_row((char *)table + i * bytes, (const char *)padded + i * step, bytes);
}

#endif
