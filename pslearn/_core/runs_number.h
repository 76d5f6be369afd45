/* The arithmetic of a sweep over runs. Included once per vector path, with PATH set.
 *
 * A number is two doubles, `big` and `small`, and is zero where `big` is -inf.
 *   In sums it is small * 2^big. A long run can fall thousands of nats behind and still be the
 *   only one that the evidence allows, so no scaling of plain doubles would do.
 *   In maxima (`best` is set) `big` is a score, and `small` says where it came from.
 * A row holds all its `big` values, then all its `small` ones. */

#undef TARGET
#undef LANES
#if PATH == 3
#define LANES 8
#define TARGET __attribute__((target("avx512f,avx512dq,avx512vl,avx2,fma")))
#elif PATH == 2
#define LANES 4
#define TARGET __attribute__((target("avx2,fma")))
#else
#define LANES (PATH + 1)
#define TARGET
#endif

#define vec NAME(vec)
#define bits NAME(bits)
#define number NAME(number)
#define AT(address) (*(vec *)(address))

#if PATH == 0
typedef double vec;
typedef uint64_t bits;
#else
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));
#endif

typedef struct {
    vec big, small;
} number;

INLINE vec NAME(all)(double x) { return x - (vec){0}; }

INLINE bits NAME(bits_of)(vec x) {
    bits pattern;
    memcpy(&pattern, &x, sizeof x);
    return pattern;
}

INLINE vec NAME(from_bits)(bits pattern) {
    vec x;
    memcpy(&x, &pattern, sizeof x);
    return x;
}

/* a > b ? yes : no */
INLINE vec NAME(if_above)(vec a, vec b, vec yes, vec no) {
#if PATH == 3
    return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_GT_OQ), no, yes);
#elif PATH == 0
    return a > b ? yes : no;
#else
    const bits above = (bits)(a > b);
    return (vec)(((bits)yes & above) | ((bits)no & ~above));
#endif
}

/* The larger, or b if a is NaN. */
INLINE vec NAME(at_least)(vec a, vec b) {
#if PATH == 3
    return _mm512_max_pd(a, b);
#elif PATH == 2
    return _mm256_max_pd(a, b);
#else
    return NAME(if_above)(a, b, a, b);
#endif
}

INLINE vec NAME(at_most)(vec a, double b) { return -NAME(at_least)(-a, NAME(all)(-b)); }

INLINE double NAME(largest)(vec x) {
#if PATH == 3
    return _mm512_reduce_max_pd(x);
#elif PATH == 0
    return x;
#else
    double top = x[0];
    for (int lane = 1; lane < LANES; lane++) top = top > x[lane] ? top : x[lane];
    return top;
#endif
}

#define NOTHING NAME(all)(-INFINITY)
#define ROUNDER 6755399441055744.0 /* adding it leaves the nearest integer in the low bits */

/* 2^k for whole k under 1024. It is 0 for NaN, and well before a product with it could turn
 * subnormal, which is slow. */
INLINE vec NAME(power)(vec k) {
    const vec kept = NAME(if_above)(k, NAME(all)(-500), k, NAME(all)(-1023));
    return NAME(from_bits)(NAME(bits_of)(kept + (ROUNDER + 1023)) << 52);
}

INLINE number NAME(load)(const double *row, ptrdiff_t stride) {
    return (number){AT(row), AT(row + stride)};
}

INLINE void NAME(store)(double *row, ptrdiff_t stride, number x) {
    AT(row) = x.big, AT(row + stride) = x.small;
}

INLINE number NAME(one)(void) { return (number){NAME(all)(0), NAME(all)(1)}; }

INLINE number NAME(from_score)(const int best, vec score, double sharpness) {
    if (best) return (number){score, NAME(all)(0)};
    const vec x = NAME(at_most)(NAME(at_least)(score * sharpness, NAME(all)(-SPREAD)), SPREAD);
    /* x = k log 2 + r, and exp(r) is its series. */
    const vec k = (x * 1.4426950408889634 + ROUNDER) - ROUNDER;
    const vec r = x - k * 0.693145751953125 - k * 1.4286068203094173e-6;
    const vec r2 = r * r, r4 = r2 * r2;
    const vec low = (1 + r) + r2 * (1 / 2. + r * (1 / 6.));
    const vec middle = (1 / 24. + r * (1 / 120.)) + r2 * (1 / 720. + r * (1 / 5040.));
    const vec high = (1 / 40320. + r * (1 / 362880.)) + r2 * (1 / 3628800. + r * (1 / 39916800.));
    const vec series = low + r4 * (middle + r4 * (high + r4 * (1 / 479001600.)));
    return (number){NAME(if_above)(score, NOTHING, k, NOTHING), series};
}

/* Only for sums, and for numbers that a double can hold. */
INLINE vec NAME(to_double)(number x) { return x.small * NAME(power)(x.big); }

/* Bring `small` back to between 1 and 2. */
INLINE number NAME(tidy)(const int best, number x) {
    if (best) return x;
    const bits pattern = NAME(bits_of)(x.small);
    const vec exponent = NAME(from_bits)(pattern >> 52 | 0x4330000000000000) - (0x1p52 + 1023);
    return (number){x.big + exponent,
                    NAME(from_bits)((pattern & 0x000FFFFFFFFFFFFF) | 0x3FF0000000000000)};
}

/* In maxima, a product and a quotient come from where `a` does. */
INLINE number NAME(times)(const int best, number a, number b) {
    if (best) return (number){a.big + b.big, a.small};
    return (number){a.big + b.big, a.small * b.small};
}

INLINE number NAME(over)(const int best, number a, number b) {
    if (best) return (number){a.big - b.big, a.small};
    return (number){a.big - b.big, a.small / b.small};
}

/* In maxima, a tie goes to `b`. */
INLINE number NAME(plus)(const int best, number a, number b) {
    const vec top = NAME(at_least)(a.big, b.big);
    if (best) return (number){top, NAME(if_above)(a.big, b.big, a.small, b.small)};
    return (number){top, a.small * NAME(power)(a.big - top) + b.small * NAME(power)(b.big - top)};
}

/* The sum of `count` numbers, of which `so_far` has the largest `big`. In maxima it is the result
 * already. Aligning all terms at once spares each the wait for the one before. */
INLINE number NAME(total)(const int best, const number *terms, ptrdiff_t count, number so_far) {
    if (best) return so_far;
    vec sum = NAME(all)(0);
    for (ptrdiff_t i = 0; i < count; i++)
        sum += terms[i].small * NAME(power)(terms[i].big - so_far.big);
    return (number){so_far.big, sum};
}

/* `x` where `age` is `least` or more, and else zero. */
INLINE number NAME(if_aged)(number x, vec age, double least) {
    return (number){NAME(if_above)(NAME(all)(least), age, NOTHING, x.big), x.small};
}
