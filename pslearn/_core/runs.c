/* Compile the sweep over runs for each instruction set, and hold what needs no vectors. */

#include "runs.h"

#include <math.h>
#include <string.h>

#include "simd.h"

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline)) TARGET
#else
#define INLINE static inline
#endif
#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>
#define IS_X86 1
#else
#define IS_X86 0
#endif

#define PASTE(name, path) name##_##path
#define ON_PATH(name, path) PASTE(name, path)
#define NAME(name) ON_PATH(name, PATH)

/* Sums of scores are subtracted from each other, so one vast score would cost the rest their
 * digits. A finite score counts as no further than this below its part's best. */
#define SPREAD 1e9
/* Plain doubles lose nothing in products of numbers that are within 2^NEAR of one. */
#define NEAR 200

/* The work area. A row holds `stride` numbers of two doubles each: see runs_number.h. */
typedef struct {
    double *steps;   /* n_states rows: from the state of the row into each other state */
    double *bins;    /* n_length_rows + 1 rows: the lengths 1, 2, 3-4, 5-8, ..., and all longer */
    double *stay, *edges;                  /* one row; two rows, for starting and for ending */
    double *local, *leaving;               /* of the current part */
    double *prefix, *age, *first, *all;    /* carried along a sweep */
    double *plain_steps, *plain_leaving;   /* the same as plain doubles, in half rows */
    double *terms;                         /* of one sum */
    double *inside, *parts, *step_counts, *bin_counts;
    double *rings;
    double *opens, *closes;                /* a row for each part */
    int n_levels;
} tables;

/* A run that touches no end is shorter than the sequence, so longer bins are left out. */
static int levels_for(const ps_runs *runs) {
    int n_levels = 0;
    while (n_levels < runs->n_length_rows && (ptrdiff_t)1 << n_levels < runs->n) n_levels++;
    return n_levels;
}

/* Point `t` into `work`, and return the bytes used. With NULL it only counts. */
static size_t lay_out(const ps_runs *runs, int for_marginals, double *work, tables *t) {
    const size_t n_states = runs->n_states, n_bins = runs->n_length_rows + 1;
    size_t used = 0;
    t->n_levels = levels_for(runs);
#define ROWS(name, count) \
    (t->name = work ? work + used : NULL, used += (count) * 2 * (size_t)runs->stride)
    ROWS(steps, n_states), ROWS(bins, n_bins), ROWS(stay, 1), ROWS(edges, 2);
    ROWS(local, 1), ROWS(leaving, 1);
    ROWS(prefix, 1), ROWS(age, 1), ROWS(first, 1), ROWS(all, 1);
    ROWS(plain_steps, n_states / 2 + 1), ROWS(plain_leaving, 1);
    ROWS(terms, n_states + n_bins + 1);
    ROWS(inside, 1), ROWS(parts, 1), ROWS(step_counts, n_states), ROWS(bin_counts, n_bins);
    ROWS(rings, (size_t)1 << t->n_levels);
    ROWS(closes, runs->n), ROWS(opens, for_marginals ? runs->n : 0);
#undef ROWS
    return used * sizeof(double);
}

size_t ps_runs_work_size(const ps_runs *runs, int for_marginals) {
    tables unused;
    return lay_out(runs, for_marginals, NULL, &unused);
}

static inline double entry(const ps_runs *runs, const void *table, ptrdiff_t row, ptrdiff_t k) {
    const ptrdiff_t at = row * runs->stride + k;
    return runs->wide ? ((const double *)table)[at] : ((const float *)table)[at];
}

/* Write the pairwise scores into the first halves of their rows, for a sweep either way. */
static void read_pairwise(const ps_runs *runs, const tables *t, int backward) {
    const ptrdiff_t n_states = runs->n_states, size = 2 * runs->stride;
    const void *w = runs->pairwise;
    for (ptrdiff_t k = 0; k < runs->stride; k++) {
        const int real = k < n_states;
        for (ptrdiff_t i = 0; i < n_states; i++)
            t->steps[i * size + k] = !real || i == k ? -INFINITY
                                     : backward      ? entry(runs, w, k, i)
                                                     : entry(runs, w, i, k);
        t->stay[k] = real ? entry(runs, w, k, k) : 0;
        t->edges[k] = real ? entry(runs, w, n_states + backward, k) : -INFINITY;
        t->edges[size + k] = real ? entry(runs, w, n_states + !backward, k) : -INFINITY;
        double earned = t->bins[runs->n_length_rows * size + k] = 0;
        for (int b = runs->n_length_rows - 1; b >= 0; b--)
            t->bins[b * size + k] = earned += real ? entry(runs, w, n_states + 2 + b, k) : 0;
    }
}

/* Add the counts of a backward sweep to the gradient, in the layout of `pairwise`. */
static void add_counts(const ps_runs *runs, const tables *t, double weight, double *gradient) {
    const ptrdiff_t n_states = runs->n_states, stride = runs->stride, size = 2 * stride;
    for (ptrdiff_t k = 0; k < n_states; k++) {
        double shorter = 0;
        for (ptrdiff_t to = 0; to < n_states; to++)
            gradient[k * stride + to] += weight * t->step_counts[to * size + k];
        gradient[k * stride + k] += weight * t->parts[k];
        gradient[n_states * stride + k] += weight * t->inside[stride + k];
        gradient[(n_states + 1) * stride + k] += weight * t->parts[stride + k];
        for (int b = 0; b < runs->n_length_rows; b++) {
            shorter += t->bin_counts[b * size + k];
            gradient[(n_states + 2 + b) * stride + k] += weight * shorter;
        }
    }
}

/* Read the best labelling off a forward sweep of maxima, run by run. Returns 1 if there is none. */
static int trace_back(const ps_runs *runs, const tables *t, int32_t *labels) {
    const ptrdiff_t size = 2 * runs->stride;
    for (ptrdiff_t i = runs->n - 1; i >= 0;) {
        ptrdiff_t state = -1;
        double top = -INFINITY;
        for (ptrdiff_t k = 0; k < runs->n_states; k++) {
            const double score = i == runs->n - 1
                                     ? t->leaving[k]
                                     : t->closes[i * size + k] + t->steps[k * size + labels[i + 1]];
            if (score > top) top = score, state = k;
        }
        if (!isfinite(top)) return 1;
        const ptrdiff_t start = (ptrdiff_t)t->closes[i * size + runs->stride + state];
        do labels[i--] = (int32_t)state;
        while (i >= start && i >= 0);
    }
    return 0;
}

#define PATH 0
#include "runs_sweep.h"
#if defined(__GNUC__)
#define PATH 1
#include "runs_sweep.h"
#endif
#if IS_X86
#define PATH 2
#include "runs_sweep.h"
#define PATH 3
#include "runs_sweep.h"
#endif

#if IS_X86
#define CHOOSE(name) \
    (path == PS_AVX512 ? name##_3 : path == PS_AVX2 ? name##_2 : path ? name##_1 : name##_0)
#elif defined(__GNUC__)
#define CHOOSE(name) (path ? name##_1 : name##_0)
#else
#define CHOOSE(name) name##_0
#endif

int ps_runs_argmax(int path, const ps_runs *runs, void *work, int32_t *labels) {
    tables t;
    lay_out(runs, 0, work, &t);
    return CHOOSE(argmax)(runs, &t, labels);
}

int ps_runs_marginals(int path, const ps_runs *runs, void *work, double tau, void *marginals,
                      double *value, double weight, double *gradient) {
    tables t;
    lay_out(runs, 1, work, &t);
    if (CHOOSE(marginals)(runs, &t, tau, marginals, value)) return 1;
    if (gradient) add_counts(runs, &t, weight, gradient);
    return 0;
}
