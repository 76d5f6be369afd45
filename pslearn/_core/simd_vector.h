/* Vector primitives. Included once per path and float width, with PATH, WIDE and NAME set. */

#undef real
#undef vec
#undef bits
#undef LANES
#undef TARGET
#undef BYTES
#undef X86
#undef KEEP
#undef FLOOR
#undef LOG_FLOOR
#undef TRUSTED

/* Probabilities are kept at FLOOR or above, so that a product of two never underflows. */
#if WIDE
#define real double
#define X86(prefix, op) prefix##_##op##_pd
#define FLOOR 1e-150
#define LOG_FLOOR (-345.0)
#define TRUSTED 1e134
#else
#define real float
#define X86(prefix, op) prefix##_##op##_ps
#define FLOOR 1e-18f
#define LOG_FLOOR (-41.0f)
#define TRUSTED 1e11f
#endif

#if PATH == 3
#define BYTES 64
#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl,avx2,fma")))
#elif PATH == 2
#define BYTES 32
#define TARGET __attribute__((target("avx2,fma")))
#elif PATH == 1
#define BYTES 16
#define TARGET
#else
#define BYTES (WIDE ? 8 : 4)
#define TARGET
#endif

#define LANES (BYTES / (WIDE ? 8 : 4))
#define vec NAME(vec)
#define bits NAME(bits)

#if PATH == 0
typedef real vec;
#define KEEP(v, condition) ((condition) ? (v) : 0)
#else
typedef real vec __attribute__((vector_size(BYTES), aligned(4), may_alias));
#if WIDE
typedef uint64_t bits __attribute__((vector_size(BYTES)));
#else
typedef uint32_t bits __attribute__((vector_size(BYTES)));
#endif
#define KEEP(v, condition) ((vec)((bits)(v) & (bits)(condition)))
#endif

INLINE vec NAME(splat)(real x) {
    const vec zero = {0};
    return x - zero;
}

/* a > b ? yes : no */
INLINE vec NAME(choose)(vec a, vec b, vec yes, vec no) {
#if PATH == 2
    return X86(_mm256, blendv)(no, yes, (vec)(a > b));
#elif PATH == 0
    return a > b ? yes : no;
#else
    return (vec)((bits)KEEP(yes, a > b) | (bits)KEEP(no, ~(a > b)));
#endif
}

INLINE vec NAME(larger)(vec a, vec b) {
#if PATH == 3
    return X86(_mm512, max)(a, b);
#elif PATH == 2
    return X86(_mm256, max)(a, b);
#elif PATH == 1 && IS_X86
    return X86(_mm, max)(a, b);
#else
    return NAME(choose)(a, b, a, b);
#endif
}

/* lane_max and lane_sum: fold halves together until one number is left. */
#undef FOLD
#if PATH == 3
#define FOLD(op, scalar) return X86(_mm512, reduce_##op)(v);
#elif PATH == 2 && WIDE
#define FOLD(op, scalar)                                                                \
    __m128d h = _mm_##op##_pd(_mm256_castpd256_pd128(v), _mm256_extractf128_pd(v, 1)); \
    return _mm_cvtsd_f64(_mm_##op##_pd(h, _mm_unpackhi_pd(h, h)));
#elif PATH == 2
#define FOLD(op, scalar)                                                               \
    __m128 h = _mm_##op##_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1)); \
    h = _mm_##op##_ps(h, _mm_movehl_ps(h, h));                                         \
    return _mm_cvtss_f32(_mm_##op##_ps(h, _mm_movehdup_ps(h)));
#elif PATH == 1
#define FOLD(op, scalar)                              \
    real r = v[0];                                    \
    for (int lane = 1; lane < LANES; lane++) r = scalar; \
    return r;
#else
#define FOLD(op, scalar) return v;
#endif

INLINE real NAME(lane_max)(vec v) { FOLD(max, r > v[lane] ? r : v[lane]) }
INLINE real NAME(lane_sum)(vec v) { FOLD(add, r + v[lane]) }

/* Bit i is set where lane i of a equals that of b. */
INLINE uint64_t NAME(equal_lanes)(vec a, vec b) {
#if PATH == 3 && WIDE
    return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ);
#elif PATH == 3
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
#elif PATH == 2
    return (uint64_t)X86(_mm256, movemask)((vec)(a == b));
#elif PATH == 1 && IS_X86
    return (uint64_t)X86(_mm, movemask)((vec)(a == b));
#elif PATH == 1
    uint64_t mask = 0;
    for (int lane = 0; lane < LANES; lane++) mask |= (uint64_t)(a[lane] == b[lane]) << lane;
    return mask;
#else
    return a == b;
#endif
}

/* exp(x) for x <= 0, never below FLOOR, except that exp(-inf) is 0. */
INLINE vec NAME(exponential)(vec x) {
    vec y = NAME(larger)(x, NAME(splat)(LOG_FLOOR));
#if PATH == 0
    y = (real)exp(y);
#else
    /* y = n log 2 + r. Adding `rounder` leaves the integer n in the low bits of the sum. */
    const real rounder = WIDE ? 6755399441055744.0 : 12582912.0;
    const vec shifted = y * (real)1.4426950408889634 + rounder;
    const vec n = shifted - rounder;
    const vec r = y - n * (real)0.693145751953125 - n * (real)1.4286068203094173e-6;
    const int degree = WIDE ? 12 : 6;
    vec series = NAME(splat)((real)INVERSE_FACTORIALS[degree]);
    UNROLL for (int k = degree - 1; k >= 0; k--) series = series * r + (real)INVERSE_FACTORIALS[k];
    y = (vec)((bits)series + ((bits)shifted << (WIDE ? 52 : 23)));
#endif
    return KEEP(y, x > NAME(splat)(-INFINITY));
}

INLINE real NAME(row_max)(const real *row, ptrdiff_t stride) {
    vec top = AT(row);
    for (ptrdiff_t j = LANES; j < stride; j += LANES) top = NAME(larger)(top, AT(row + j));
    return NAME(lane_max)(top);
}

/* The first column that holds the row's maximum `top`; 0 if none does, as with NaN. */
INLINE int32_t NAME(row_find)(const real *row, ptrdiff_t stride, real top) {
    for (ptrdiff_t base = 0; base < stride; base += 64) {
        uint64_t found = 0;
        for (ptrdiff_t j = 0; j < 64 && base + j < stride; j += LANES)
            found |= NAME(equal_lanes)(AT(row + base + j), NAME(splat)(top)) << j;
        if (found) return (int32_t)(base + lowest_bit(found));
    }
    return 0;
}

/* out = exp((row - top) * sharpness); returns its sum. */
INLINE real NAME(row_exp)(const real *row, ptrdiff_t stride, real top, real sharpness, real *out) {
    vec total = {0};
    EACH(j) {
        const vec e = NAME(exponential)((AT(row + j) - top) * sharpness);
        AT(out + j) = e;
        total += e;
    }
    return NAME(lane_sum)(total);
}

/* sum[0 .. width) += the sum over k < n of x[k * skip] * rows[k]. A narrow block keeps two sets
 * of sums, to hide the latency of the multiply-add. */
#undef COMBINE
#define COMBINE(width, sum, x, skip, rows, n)                                        \
    do {                                                                             \
        ptrdiff_t k = 0;                                                             \
        if (width <= BLOCK / 2) {                                                    \
            vec odd[BLOCK];                                                          \
            VECTORS(v) odd[v] = NAME(splat)(0);                                      \
            for (; k + 1 < (n); k += 2) {                                            \
                const real a = (x)[k * (skip)], b = (x)[(k + 1) * (skip)];           \
                VECTORS(v) sum[v] += a * AT((rows) + k * stride + v * LANES);        \
                VECTORS(v) odd[v] += b * AT((rows) + (k + 1) * stride + v * LANES);  \
            }                                                                        \
            VECTORS(v) sum[v] += odd[v];                                             \
        }                                                                            \
        for (; k < (n); k++) {                                                       \
            const real a = (x)[k * (skip)];                                          \
            VECTORS(v) sum[v] += a * AT((rows) + k * stride + v * LANES);            \
        }                                                                            \
    } while (0)

INLINE void NAME(product_block)(const int width, ptrdiff_t j, const real *x, ptrdiff_t skip,
                                const real *rows, ptrdiff_t n, ptrdiff_t stride, real *out) {
    vec sum[BLOCK];
    VECTORS(v) sum[v] = NAME(splat)(0);
    COMBINE(width, sum, x, skip, rows + j, n);
    VECTORS(v) AT(out + j + v * LANES) = sum[v];
}

/* out = the sum over k < n of x[k * skip] * rows[k] */
INLINE void NAME(product)(const real *x, ptrdiff_t skip, const real *rows, ptrdiff_t n,
                          ptrdiff_t stride, real *out) {
    IN_BLOCKS(NAME(product_block), x, skip, rows, n, stride, out)
}
