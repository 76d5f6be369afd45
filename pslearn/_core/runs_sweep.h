/* One sweep serves Viterbi, the forward pass and the backward pass over runs.
 *
 * In the order of the sweep, open(i) scores all that comes before a run that begins at part i, and
 * close(i) all up to the end of a run at part i. With prefix(i) the product of the scores so far,
 *
 *     close(i) = prefix(i) * the sum over s <= i of length_score(i - s + 1) * arrival(s),
 *     arrival(s) = open(s) * local(s) / prefix(s).
 *
 * The length score is constant on bins that double. So let window_b(i) be the sum of the last 2^b
 * arrivals. Then window_b(i - 2^b) is both the sum over bin b + 1 and the older half of
 * window_(b+1)(i). A ring keeps it for those 2^b parts. A part costs one step for each bin, and
 * nothing is ever subtracted.
 *
 * A score of -inf is left out of the prefix. It sets its state's `age` to 0 instead, and arrivals
 * older than the age are ignored. */

#include "runs_number.h"

#define EACH_VECTOR(j) for (ptrdiff_t j = 0; j < runs->n_states; j += LANES)
#define LOAD(row) NAME(load)((row) + j, stride)
#define STORE(row, x) NAME(store)((row) + j, stride, x)

INLINE vec NAME(read)(const ps_runs *runs, const void *table, ptrdiff_t row, ptrdiff_t j) {
    const ptrdiff_t at = row * runs->stride + j;
    if (runs->wide) return AT((const double *)table + at);
#if PATH == 0
    return ((const float *)table)[at];
#else
    typedef float narrow __attribute__((vector_size(4 * LANES), aligned(4)));
    return __builtin_convertvector(*(const narrow *)((const float *)table + at), vec);
#endif
}

/* Ready the tables for a sweep. Returns whether `plain_steps` holds every step in full. */
INLINE int NAME(begin)(const int best, const int backward, const ps_runs *runs, const tables *t,
                        double sharpness) {
    const ptrdiff_t stride = runs->stride;
    read_pairwise(runs, t, backward);
    EACH_VECTOR(j) {
        for (double *row = t->steps; row < t->local; row += 2 * stride)
            STORE(row, NAME(from_score)(best, AT(row + j), sharpness));
        STORE(t->prefix, NAME(one)());
        STORE(t->all, NAME(one)());
        AT(t->age + j) = NAME(all)(-1);
    }
    vec furthest = NAME(all)(0);
    for (ptrdiff_t from = 0; !best && from < runs->n_states; from++) {
        EACH_VECTOR(j) {
            const number step = LOAD(t->steps + from * 2 * stride);
            const vec size = NAME(if_above)(step.big, NOTHING, step.big, NAME(all)(0));
            furthest = NAME(at_least)(furthest, NAME(at_least)(size, -size));
            AT(t->plain_steps + from * stride + j) = NAME(to_double)(step);
        }
    }
    return NAME(largest)(furthest) < NEAR;
}

/* Fill `local` for a part. Returns its best score, which `local` is relative to. */
INLINE double NAME(read_part)(const int best, const ps_runs *runs, const tables *t, ptrdiff_t part,
                              double sharpness) {
    const ptrdiff_t stride = runs->stride;
    vec tops = NOTHING;
    EACH_VECTOR(j) tops = NAME(at_least)(tops, NAME(read)(runs, runs->unary, part, j));
    const double top = NAME(largest)(tops);
    EACH_VECTOR(j) {
        const vec score = NAME(read)(runs, runs->unary, part, j) - top;
        const vec bounded = NAME(at_least)(score, NAME(all)(-SPREAD));
        STORE(t->local, NAME(from_score)(best, NAME(if_above)(score, NOTHING, bounded, NOTHING),
                                         sharpness));
    }
    return top;
}

/* Move the closing scores from `local` to `leaving`. In sums, where they and the steps are near
 * enough in size, also write them as plain doubles over 2^top. Returns top, or else NaN. */
INLINE double NAME(leave)(const int best, const ps_runs *runs, const tables *t, int plain_steps) {
    const ptrdiff_t stride = runs->stride;
    vec most = NOTHING, least = NOTHING; /* the second is negated */
    EACH_VECTOR(j) {
        const number close = LOAD(t->local);
        STORE(t->leaving, close);
        most = NAME(at_least)(most, close.big);
        least = NAME(at_least)(least, NAME(if_above)(close.big, NOTHING, -close.big, NOTHING));
    }
    if (best || !plain_steps) return NAN;
    const double top = NAME(largest)(most);
    if (!(top + NAME(largest)(least) < NEAR)) return NAN;
    EACH_VECTOR(j)
        AT(t->plain_leaving + j) = AT(t->leaving + stride + j) * NAME(power)(AT(t->leaving + j) - top);
    return top;
}

/* open(i) for the states from j on: the sum over the runs that closed at the part before.
 * Unless `share` is NULL, each term times it is the chance of a step, and is counted. */
INLINE number NAME(open)(const int best, const ps_runs *runs, const tables *t, ptrdiff_t j,
                         double top, const number *share) {
    const ptrdiff_t stride = runs->stride, size = 2 * stride;
    number *terms = (number *)t->terms, sum = {NOTHING, NAME(all)(0)};
    if (!best && !isnan(top)) {
        /* Where this power is too large for a double, every term is zero. */
        const vec scale = share ? share->small * NAME(power)(NAME(at_most)(share->big + top, 1000))
                                : NAME(all)(0);
        for (ptrdiff_t from = 0; from < runs->n_states; from++) {
            const vec term = t->plain_leaving[from] * AT(t->plain_steps + from * stride + j);
            sum.small += term;
            if (share) AT(t->step_counts + from * size + j) += term * scale;
        }
        sum.big = NAME(if_above)(sum.small, NAME(all)(0), NAME(all)(top), NOTHING);
        return NAME(tidy)(0, sum);
    }
    for (ptrdiff_t from = 0; from < runs->n_states; from++) {
        const number source = {NAME(all)(t->leaving[from]), NAME(all)(t->leaving[stride + from])};
        const number term = NAME(times)(best, source, LOAD(t->steps + from * size));
        sum.big = NAME(at_least)(term.big, sum.big);
        if (!best) terms[from] = term;
        if (share)
            AT(t->step_counts + from * size + j) += NAME(to_double)(NAME(times)(0, term, *share));
    }
    return NAME(tidy)(best, NAME(total)(best, terms, runs->n_states, sum));
}

/* close(i) for the states from j on, given open(i). `share` is as above, for the bins. */
INLINE number NAME(close)(const int best, const ps_runs *runs, const tables *t, ptrdiff_t i,
                          ptrdiff_t j, number open, const number *share) {
    const ptrdiff_t stride = runs->stride, size = 2 * stride;
    const number local = LOAD(t->local), step = NAME(times)(best, local, LOAD(t->stay));
    const number factor = {NAME(if_above)(step.big, NOTHING, step.big, NAME(all)(0)), step.small};
    const number prefix = NAME(tidy)(best, NAME(times)(best, LOAD(t->prefix), factor));
    const vec age = NAME(if_above)(step.big, NOTHING, AT(t->age + j) + 1, NAME(all)(0));
    STORE(t->prefix, prefix);
    AT(t->age + j) = age;

    number window = NAME(times)(best, open, NAME(over)(best, local, prefix));
    if (best) window.small = NAME(all)((double)i);
    if (i == 0) { /* The first run has no length score, so it stays out of the windows. */
        STORE(t->first, window);
        window.big = NOTHING;
    }
    const number first = NAME(if_aged)(LOAD(t->first), age, (double)i);
    const number all = NAME(plus)(best, window, NAME(if_aged)(LOAD(t->all), age, 1));
    STORE(t->all, all);
    if (t->n_levels == 0 || i == runs->n - 1) /* Nor has the last. */
        return NAME(times)(best, NAME(plus)(best, all, first), prefix);

    number *terms = (number *)t->terms, so_far = terms[0] = NAME(times)(best, window, LOAD(t->bins));
    ptrdiff_t count = 1;
    for (int b = 0; b < t->n_levels; b++) {
        const ptrdiff_t reach = (ptrdiff_t)1 << b;
        double *slot = t->rings + (reach + (i & (reach - 1))) * size;
        const number older = NAME(if_aged)(LOAD(slot), age, (double)reach);
        STORE(slot, b + 1 < t->n_levels ? window : all); /* the last bin has no upper end */
        if (reach > i) continue;
        const number term = NAME(times)(best, older, LOAD(t->bins + (b + 1) * size));
        so_far = NAME(plus)(1, term, so_far);
        window = NAME(plus)(best, window, older);
        if (!best) terms[count++] = term;
    }
    if (share) {
        const number scale = NAME(times)(0, *share, prefix);
        for (ptrdiff_t b = 0; b < count; b++)
            AT(t->bin_counts + b * size + j) += NAME(to_double)(NAME(times)(0, terms[b], scale));
    }
    terms[count++] = first;
    so_far = NAME(total)(best, terms, count, NAME(plus)(1, first, so_far));
    return NAME(times)(best, so_far, prefix);
}

/* Fill `opens` and `closes`, and leave in `leaving` the score of ending in each state.
 * Returns the sum of the parts' best scores, which all of those leave out. */
INLINE double NAME(forward)(const int best, const ps_runs *runs, const tables *t, double sharpness) {
    const ptrdiff_t stride = runs->stride, size = 2 * stride;
    double tops = 0, top = NAN;
    const int plain_steps = NAME(begin)(best, 0, runs, t, sharpness);
    for (ptrdiff_t i = 0; i < runs->n; i++) {
        tops += NAME(read_part)(best, runs, t, i, sharpness);
        EACH_VECTOR(j) {
            number open = i ? NAME(open)(best, runs, t, j, top, NULL) : LOAD(t->edges);
            const number close = NAME(close)(best, runs, t, i, j, open, NULL);
            STORE(t->local, close);
            STORE(t->closes + i * size, close);
            if (!best) STORE(t->opens + i * size, open);
        }
        top = NAME(leave)(best, runs, t, plain_steps);
    }
    EACH_VECTOR(j) STORE(t->leaving, NAME(times)(best, LOAD(t->leaving), LOAD(t->edges + size)));
    return tops;
}

static TARGET int NAME(argmax)(const ps_runs *runs, const tables *t, int32_t *labels) {
    return !isfinite(NAME(forward)(1, runs, t, 1)) || trace_back(runs, t, labels);
}

/* Write one part's marginals. Going backward, a state's chance gains that of a run ending here,
 * and afterwards loses that of a run beginning here. */
INLINE void NAME(count_part)(const ps_runs *runs, const tables *t, ptrdiff_t part, ptrdiff_t j,
                             vec ends, vec begins, void *marginals) {
    const ptrdiff_t stride = runs->stride;
    const vec zero = NAME(all)(0), sum = NAME(at_least)(AT(t->inside + j) + ends, zero);
    const vec chance = NAME(if_above)(AT(t->local + j), NOTHING, sum, zero);
    double lanes[LANES];
    AT(lanes) = chance;
    if (runs->wide) AT((double *)marginals + part * stride + j) = chance;
    else for (int k = 0; k < LANES; k++) ((float *)marginals)[part * stride + j + k] = (float)lanes[k];
    AT(t->inside + j) = chance - begins;
    AT(t->parts + j) += chance - begins; /* the steps from a state to itself */
    if (part == 0) AT(t->inside + stride + j) = chance;
    if (part == runs->n - 1) AT(t->parts + stride + j) = chance;
}

static TARGET int NAME(marginals)(const ps_runs *runs, const tables *t, double tau, void *marginals,
                                  double *value) {
    const ptrdiff_t stride = runs->stride, size = 2 * stride;
    const double tops = NAME(forward)(0, runs, t, 1 / tau);
    double big = -INFINITY, small = 0;
    for (ptrdiff_t k = 0; k < runs->n_states; k++) big = fmax(big, t->leaving[k]);
    for (ptrdiff_t k = 0; k < runs->n_states; k++)
        small += t->leaving[stride + k] * exp2(t->leaving[k] - big);
    *value = tops + tau * (big * 0.6931471805599453 + log(small));
    if (!isfinite(*value)) return 1;
    const number inverse = {NAME(all)(-big), NAME(all)(1 / small)};

    memset(marginals, 0, runs->n * stride * (runs->wide ? 8 : 4));
    memset(t->inside, 0, (t->rings - t->inside) * sizeof(double));
    const int plain_steps = NAME(begin)(0, 1, runs, t, 1 / tau);
    double top = NAN;
    for (ptrdiff_t i = 0; i < runs->n; i++) {
        const ptrdiff_t part = runs->n - 1 - i;
        NAME(read_part)(0, runs, t, part, 1 / tau);
        EACH_VECTOR(j) {
            const number ending = NAME(times)(0, LOAD(t->closes + part * size), inverse);
            const number beginning = NAME(times)(0, LOAD(t->opens + part * size), inverse);
            const number open = i ? NAME(open)(0, runs, t, j, top, &ending) : LOAD(t->edges);
            const number close = NAME(close)(0, runs, t, i, j, open, &beginning);
            NAME(count_part)(runs, t, part, j, NAME(to_double)(NAME(times)(0, open, ending)),
                             NAME(to_double)(NAME(times)(0, close, beginning)), marginals);
            STORE(t->local, close);
        }
        top = NAME(leave)(0, runs, t, plain_steps);
    }
    return 0;
}

#undef PATH
