/* What a file needs before it includes simd_vector.h, once for each PATH and WIDE. */
#ifndef PSLEARN_SIMD_MACROS_H
#define PSLEARN_SIMD_MACROS_H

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
#define PASS(code) code /* MSVC's older preprocessor needs the extra expansion */

static const double INVERSE_FACTORIALS[] = {
    1.0,        1.0,         1.0 / 2,      1.0 / 6,       1.0 / 24,       1.0 / 120,      1.0 / 720,
    1.0 / 5040, 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600,
};

#endif
