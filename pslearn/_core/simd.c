/* Compile the kernels once for each instruction set and float width, and choose among them. */

#include "simd.h"

#include <math.h>
#include <string.h>

#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>
#define IS_X86 1
#else
#define IS_X86 0
#endif

#if defined(__GNUC__)
#define HAS_VECTORS 1
#define INLINE static inline __attribute__((always_inline, unused)) TARGET
#define UNROLL _Pragma("GCC unroll 16")
#define PREFETCH(address) __builtin_prefetch(address)
#define lowest_bit(mask) __builtin_ctzll(mask)
#else
#define HAS_VECTORS 0
#define INLINE static inline
#define UNROLL
#define PREFETCH(address) ((void)(address))
static int lowest_bit(uint64_t mask) {
    int bit = 0;
    while (!(mask >> bit & 1)) bit++;
    return bit;
}
#endif

#define KERNEL static TARGET
#define JOIN(name, path, wide) name##_##path##_##wide
#define EXPAND(name, path, wide) JOIN(name, path, wide)
#define NAME(name) EXPAND(name, PATH, WIDE)

#define AT(address) (*(vec *)(address))
#define EACH(j) for (ptrdiff_t j = 0; j < stride; j += LANES)
#define VECTORS(v) UNROLL for (int v = 0; v < width; v++)
#define AHEAD 24 /* weight rows asked for before they are needed */
/* Whether the sparse weight rows are so few that asking for them is a waste. */
#define IS_CACHED(rows, stride) ((rows)->n_sparse * (stride) * sizeof(real) <= 1 << 18)

/* Call `block(width, first column, ...)` across a row, with a constant `width` of up to BLOCK
 * vectors, so that its sums live in registers. A row is a multiple of 8 / LANES vectors. */
#define BLOCK 8
#define WIDTH_CASE(width, block, ...) \
    case width: if (width * LANES % 8 == 0) block(width, column, __VA_ARGS__); break;
#define IN_BLOCKS(block, ...)                                               \
    for (ptrdiff_t column = 0; column < stride; column += BLOCK * LANES) { \
        switch ((stride - column) / LANES) {                                \
            PASS(WIDTH_CASE(1, block, __VA_ARGS__))                         \
            PASS(WIDTH_CASE(2, block, __VA_ARGS__))                         \
            PASS(WIDTH_CASE(3, block, __VA_ARGS__))                         \
            PASS(WIDTH_CASE(4, block, __VA_ARGS__))                         \
            PASS(WIDTH_CASE(5, block, __VA_ARGS__))                         \
            PASS(WIDTH_CASE(6, block, __VA_ARGS__))                         \
            PASS(WIDTH_CASE(7, block, __VA_ARGS__))                         \
            default: block(BLOCK, column, __VA_ARGS__);                     \
        }                                                                   \
    }
/* `use body(stride, ...)`, where `use` is `return` or empty. On the wide paths the usual strides
 * are compiled as constants, which unrolls every loop across a row. */
#define IS_STRIDE(stride, fixed) (PATH >= 2 && fixed % LANES == 0 && (stride) == fixed)
#define BY_STRIDE(use, stride, body, ...)                      \
    if (IS_STRIDE(stride, 8)) use body(8, __VA_ARGS__);        \
    else if (IS_STRIDE(stride, 16)) use body(16, __VA_ARGS__); \
    else if (IS_STRIDE(stride, 24)) use body(24, __VA_ARGS__); \
    else if (IS_STRIDE(stride, 32)) use body(32, __VA_ARGS__); \
    else use body(stride, __VA_ARGS__);
#define PASS(code) code /* MSVC's older preprocessor needs the extra expansion */

static const double INVERSE_FACTORIALS[] = {
    1.0,        1.0,         1.0 / 2,      1.0 / 6,       1.0 / 24,       1.0 / 120,      1.0 / 720,
    1.0 / 5040, 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600,
};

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

#define PATH 0
#define WIDE 0
#include "simd_path.h"
#define WIDE 1
#include "simd_path.h"
#undef PATH

#if HAS_VECTORS
#define PATH 1
#define WIDE 0
#include "simd_path.h"
#define WIDE 1
#include "simd_path.h"
#undef PATH
#endif

#if IS_X86
#define PATH 2
#define WIDE 0
#include "simd_path.h"
#define WIDE 1
#include "simd_path.h"
#undef PATH
#define PATH 3
#define WIDE 0
#include "simd_path.h"
#define WIDE 1
#include "simd_path.h"
#undef PATH
#endif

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
#if IS_X86
    /* Sixteen float32 lanes do not divide every row; those rows take the 256-bit kernels. */
    if (path == PS_AVX512 && (wide || stride % 16 == 0)) return wide ? &kernels_3_1 : &kernels_3_0;
    if (path >= PS_AVX2) return wide ? &kernels_2_1 : &kernels_2_0;
#endif
#if HAS_VECTORS
    if (path >= PS_BASELINE) return wide ? &kernels_1_1 : &kernels_1_0;
#endif
    return wide ? &kernels_0_1 : &kernels_0_0;
}
