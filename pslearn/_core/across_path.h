/* The kernels of across.h for one path and float width. */

#include "simd_vector.h"

/* log(1 + x) for x in [0, 1], as twice the series of atanh(x / (2 + x)). */
INLINE vec NAME(log_one_plus)(vec x) {
    const int n_terms = WIDE ? 17 : 7;
    const vec s = x / (x + 2), square = NAME(larger)(s * s, NAME(splat)(FLOOR));
    vec series = NAME(splat)((real)(2.0 / (2 * n_terms - 1)));
    UNROLL for (int k = n_terms - 2; k >= 0; k--)
        series = series * square + (real)(2.0 / (2 * k + 1));
    return series * s;
}

KERNEL double NAME(binary_loss)(const ps_binary_loss *loss, const void *scores, ptrdiff_t n_labels,
                                ptrdiff_t stride, double weight, void *residual, float *norm) {
    const vec zero = {0}, one = NAME(splat)(1);
    vec values = zero, squares = zero;
    real ranks[LANES];
    for (int lane = 0; lane < LANES; lane++) ranks[lane] = (real)lane;
    EACH(j) {
        const vec raw = AT((const real *)scores + j) + AT((const real *)loss->prior + j);
        const vec m = KEEP(raw, NAME(splat)((real)(n_labels - j)) > AT(ranks)); /* no padding */
        vec slope = AT((const real *)loss->slope + j), value = slope * m;
        for (int k = 0; k < loss->n_terms; k++) {
            const vec x = m + AT((const real *)loss->shift[k] + j);
            const vec w = AT((const real *)loss->weight[k] + j);
            vec term = NAME(larger)(zero, x), rise = KEEP(one, x > zero);
            if (loss->tau[k] > 0) {
                const vec e = NAME(exponential)(NAME(larger)(x, -x) * (real)(-1 / loss->tau[k]));
                term += (real)loss->tau[k] * NAME(log_one_plus)(e);
                rise = NAME(choose)(x, zero, one, e) / (e + 1);
            }
            value += w * term;
            slope += w * rise;
        }
        slope *= (real)weight;
        AT((real *)residual + j) = slope;
        values += value;
        squares += slope * slope;
    }
    *norm = (float)NAME(lane_sum)(squares);
    return NAME(lane_sum)(values);
}

#if LANES < 4
static const ps_across_kernels NAME(kernels) = {LANES, NAME(binary_loss), NULL};
#else

/* scores[j] gets column j of each lane's row. */
INLINE void NAME(columns)(const ptrdiff_t n_states, const real *const *rows, vec *scores) {
#if IS_X86 && !WIDE
    /* Four columns at a time. The last four overlap the others, so as not to read past a row. */
    UNROLL for (ptrdiff_t next = 0; n_states >= 4 && next < n_states; next += 4) {
        const ptrdiff_t j = next + 4 <= n_states ? next : n_states - 4;
        vec v[4];
#undef QUARTER
#undef MIX
#define QUARTER(k) _mm_loadu_ps(rows[r + 4 * (k)] + j)
        UNROLL for (int r = 0; r < 4; r++) {
#if PATH == 3
#define MIX _mm512_shuffle_ps
            v[r] = _mm512_insertf32x4(_mm512_castps128_ps512(QUARTER(0)), QUARTER(1), 1);
            v[r] = _mm512_insertf32x4(_mm512_insertf32x4(v[r], QUARTER(2), 2), QUARTER(3), 3);
#elif PATH == 2
#define MIX _mm256_shuffle_ps
            v[r] = _mm256_insertf128_ps(_mm256_castps128_ps256(QUARTER(0)), QUARTER(1), 1);
#else
#define MIX _mm_shuffle_ps
            v[r] = QUARTER(0);
#endif
        }
        const vec a = MIX(v[0], v[1], 0x44), b = MIX(v[2], v[3], 0x44);
        const vec c = MIX(v[0], v[1], 0xee), d = MIX(v[2], v[3], 0xee);
        scores[j] = MIX(a, b, 0x88), scores[j + 1] = MIX(a, b, 0xdd);
        scores[j + 2] = MIX(c, d, 0x88), scores[j + 3] = MIX(c, d, 0xdd);
    }
    if (n_states >= 4) return;
#endif
    for (ptrdiff_t j = 0; j < n_states; j++)
        UNROLL for (int lane = 0; lane < LANES; lane++) scores[j][lane] = rows[lane][j];
}

/* What each step is to each lane. After its last chain, a lane runs on as chains of one part. */
INLINE void NAME(mark)(const ps_chains *chains, const int64_t *firsts, ptrdiff_t n_steps,
                       bits *marks) {
    for (ptrdiff_t t = 0; t <= n_steps; t++) marks[t] = (bits){0} + FRESH;
    for (int lane = 0; lane < LANES; lane++) {
        bits *at = marks;
        for (int64_t chain = firsts[lane]; chain < firsts[lane + 1]; chain++) {
            const ptrdiff_t n = chains->offsets[chain + 1] - chains->offsets[chain];
            if (!n) continue;
            at[0][lane] = FRESH | STARTS;
            for (ptrdiff_t t = 1; t < n; t++) at[t][lane] = t % 4 == 1 ? LEVELS : 0;
            at[n - 1][lane] |= ENDS;
            at += n;
        }
    }
}

/* Each step leaves each state's best predecessor in four bits of its two `sources`. At a fresh step
 * that is the best last state of the chain before, so the way back crosses chains untested. */
INLINE int NAME(sweep)(const ptrdiff_t n_states, const ps_chains *chains, const int64_t *firsts,
                       ptrdiff_t n_steps, const bits *marks, bits *sources) {
    const ptrdiff_t stride = chains->stride, width = (n_states + 7) / 8 * 8;
    const vec zero = {0};
    const bits none = {0};
    const real *transitions = chains->pairwise, *start = transitions + n_states * width;
    const real *unary = chains->unary, *rows[LANES];
    const real *last_row = unary + (chains->offsets[firsts[LANES]] - 1) * stride;
    vec previous[PS_MOST_CHAIN_STATES], next[PS_MOST_CHAIN_STATES], faults = zero;
    for (ptrdiff_t j = 0; j < n_states; j++) previous[j] = zero;
    for (int lane = 0; lane < LANES; lane++) {
        rows[lane] = unary + chains->offsets[firsts[lane]] * stride;
        if (rows[lane] > last_row) rows[lane] = last_row;
    }
    for (ptrdiff_t t = 0; t <= n_steps; t++) {
        NAME(columns)(n_states, rows, next);
        for (int lane = 0; lane < LANES; lane++) rows[lane] += rows[lane] < last_row ? stride : 0;
        vec top = previous[0], last = zero, total = zero;
        UNROLL for (ptrdiff_t i = 1; i < n_states; i++) {
            last = NAME(choose)(previous[i], top, (vec)(none + (unsigned)i), last);
            top = NAME(larger)(top, previous[i]);
        }
        const bits goes_on = (bits)((marks[t] & FRESH) == 0);
        const bits starts = (bits)((marks[t] & STARTS) != 0);
        const bits ends = (bits)((marks[t] & ENDS) != 0);
        const vec level = KEEP(top, (marks[t] & LEVELS) != 0);
        bits packed[2] = {none, none};
        UNROLL for (ptrdiff_t j = 0; j < n_states; j++) {
            vec best = previous[0] + transitions[j], source = zero;
            UNROLL for (ptrdiff_t i = 1; i < n_states; i++) {
                const vec score = previous[i] + transitions[i * width + j];
                source = NAME(choose)(score, best, (vec)(none + (unsigned)i), source);
                best = NAME(larger)(best, score);
            }
            packed[j / 8] |= (bits)source << (int)(4 * (j % 8));
            next[j] += KEEP(NAME(splat)(start[j]), starts);
            next[j] += KEEP(NAME(splat)(start[width + j]), ends);
            next[j] += KEEP(best - level, goes_on);
            total += NAME(larger)(zero, next[j]);
        }
        faults += (top - top) + (total - total); /* NaN unless both are finite */
        const bits fresh = ~goes_on & (bits)last * 0x11111111u;
        sources[2 * t] = (packed[0] & goes_on) | fresh;
        sources[2 * t + 1] = (packed[1] & goes_on) | fresh;
        UNROLL for (ptrdiff_t j = 0; j < n_states; j++) previous[j] = next[j];
    }
    return NAME(lane_sum)(faults) != 0;
}

/* The number of states is a constant in each case, so that a step stays in registers. */
#define STATES_CASE(n) \
    case n: if (NAME(sweep)(n, chains, firsts, n_steps, marks, sources)) return 1; break;

KERNEL int NAME(viterbi)(const ps_chains *chains, const int64_t *firsts, ptrdiff_t n_steps,
                         void *work, int32_t *labels) {
    bits *marks = work, *sources = marks + n_steps + 1, state = {0};
    NAME(mark)(chains, firsts, n_steps, marks);
    switch (chains->n_states) {
        STATES_CASE(2) STATES_CASE(3) STATES_CASE(4) STATES_CASE(5) STATES_CASE(6) STATES_CASE(7)
        STATES_CASE(8) STATES_CASE(9)
#if LANES >= 8
        STATES_CASE(10) STATES_CASE(11) STATES_CASE(12) STATES_CASE(13)
#endif
        default: return 1;
    }
    for (ptrdiff_t t = n_steps; t > 0; t--) {
        const bits is_high = (bits)(state > 7);
        const bits packed = (sources[2 * t] & ~is_high) | (sources[2 * t + 1] & is_high);
        marks[t - 1] = state = packed >> (state % 8 * 4) & 15;
    }
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t first = chains->offsets[firsts[lane]];
        for (ptrdiff_t t = 0; t < chains->offsets[firsts[lane + 1]] - first; t++)
            labels[first + t] = (int32_t)marks[t][lane];
    }
    return 0;
}

static const ps_across_kernels NAME(kernels) = {LANES, NAME(binary_loss), NAME(viterbi)};
#endif
