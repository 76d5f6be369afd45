/* Compile the kernels once for each instruction set and float width, and choose among them. */

#include "simd.h"

#include "simd_macros.h"

#define AHEAD 24 /* weight rows asked for before they are needed */
/* Whether the sparse weight rows are so few that asking for them is a waste. */
#define IS_CACHED(rows, stride) ((rows)->n_sparse * (stride) * sizeof(real) <= 1 << 18)

/* `use body(stride, ...)`, where `use` is `return` or empty. On the wide paths the usual strides
 * are compiled as constants, which unrolls every loop across a row. */
#define IS_STRIDE(stride, fixed) (PATH >= 2 && fixed % LANES == 0 && (stride) == fixed)
#define BY_STRIDE(use, stride, body, ...)                      \
    if (IS_STRIDE(stride, 8)) use body(8, __VA_ARGS__);        \
    else if (IS_STRIDE(stride, 16)) use body(16, __VA_ARGS__); \
    else if (IS_STRIDE(stride, 24)) use body(24, __VA_ARGS__); \
    else if (IS_STRIDE(stride, 32)) use body(32, __VA_ARGS__); \
    else use body(stride, __VA_ARGS__);

/* A sum of logarithms that takes few of them. */
typedef struct {
    double product, sum;
} log_product;

static inline void multiply(log_product *total, double factor) {
    total->product *= factor;
    if (total->product < 1e-150 || total->product > 1e150) {
        total->sum += log(total->product);
        total->product = 1;
    }
}

static inline double logarithm(const log_product *total) { return total->sum + log(total->product); }

static inline void prefetch_row(const void *row, size_t bytes) {
    PREFETCH(row);
    PREFETCH((const char *)row + (bytes < 128 ? bytes - 1 : 64));
    if (bytes > 128) PREFETCH((const char *)row + 128);
}

/* One part's residual, on its way to the gradient rows of up to TAKEN of its features. A few
 * updates wait in turn while their rows are fetched from memory. */
#define TAKEN 64
#define WAITING 4
typedef struct {
    const void *residual;
    const int32_t *indices;
    const float *values; /* NULL: all ones */
    ptrdiff_t n, columns[3];
    int is_pair; /* the residual is zero outside the first two `columns` */
    int32_t own_indices[TAKEN];
    float own_values[TAKEN];
} update;

/* Give `u` the owner's next features among entries [p, end), and return where the rest begin. */
static inline int64_t take_features(const ps_rows *rows, int64_t p, int64_t end, int owner,
                                    int n_owners, update *u) {
    const int32_t *indices = rows->indices;
    const float *values = rows->values;
    if (end - p > TAKEN) end = p + TAKEN;
    if (n_owners == 1) {
        u->indices = indices + p, u->values = values ? values + p : NULL, u->n = end - p;
        return end;
    }
    ptrdiff_t n = 0;
    for (; p < end; p++) {
        /* Eight rows share an owner, so that owners seldom share a cache line. */
        const uint32_t mixed = ((uint32_t)indices[p] >> 3) * 2654435761u;
        u->own_indices[n] = indices[p];
        if (values) u->own_values[n] = values[p];
        n += (int)(((uint64_t)mixed * (uint32_t)n_owners) >> 32) == owner;
    }
    u->indices = u->own_indices, u->values = values ? u->own_values : NULL, u->n = n;
    return end;
}

#define PATH_SOURCE "simd_path.h"
#define WIDE 0
#include "simd_each_path.h"
#define WIDE 1
#include "simd_each_path.h"

int ps_best_path(void) {
#if IS_X86
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return PS_BASELINE;
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                   __builtin_cpu_supports("avx512vl")
               ? PS_AVX512
               : PS_AVX2;
#else
    return HAS_VECTORS ? PS_BASELINE : PS_PLAIN;
#endif
}

const ps_kernels *ps_select(int path, int wide, ptrdiff_t stride) {
    return wide ? FOR_PATH(kernels, 1, path, stride) : FOR_PATH(kernels, 0, path, stride);
}
