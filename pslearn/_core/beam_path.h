/* The beam's kernels for one path. */

#include "simd_vector.h"

/* The up to `width` largest entries of a row that exceed `least`. Ties go to the lowest label. */
INLINE int32_t NAME(fill_beam)(const real *row, ptrdiff_t stride, ptrdiff_t width, real least,
                               member *kept) {
    int32_t size = 0;
    EACH(j) {
        const vec bar = NAME(splat)(least);
        uint64_t above = NAME(equal_lanes)(NAME(larger)(AT(row + j), bar), bar);
        for (above ^= (1u << LANES) - 1; above; above &= above - 1) {
            const int32_t label = (int32_t)(j + lowest_bit(above));
            if (!(row[label] > least)) continue;
            int32_t at = size < width ? size++ : size - 1;
            for (; at && kept[at - 1].score < row[label]; at--) kept[at] = kept[at - 1];
            kept[at] = (member){label, row[label]};
            if (size == width) least = kept[size - 1].score;
        }
    }
    return size;
}

INLINE const real *NAME(row_from)(const ps_beam *beam, ptrdiff_t label) {
    return beam->pairwise + label * beam->stride;
}

/* row[j] = max over the beam of (score - the best score + transitions[label, j]) */
INLINE void NAME(extend_beam)(const ps_beam *beam, const member *kept, int32_t size, real *row) {
    const ptrdiff_t stride = beam->stride;
    EACH(j) AT(row + j) = NAME(splat)(-INFINITY);
    /* Four rows at a time, so that they are fetched together. The last may be taken twice. */
    for (int32_t k = 0; k < size; k += 4) {
        const real *from[4];
        real lead[4];
        UNROLL for (int m = 0; m < 4; m++) {
            const member one = kept[k + m < size ? k + m : size - 1];
            from[m] = NAME(row_from)(beam, one.label), lead[m] = one.score - kept[0].score;
        }
        EACH(j) {
            vec best = AT(row + j);
            UNROLL for (int m = 0; m < 4; m++) best = NAME(larger)(best, lead[m] + AT(from[m] + j));
            AT(row + j) = best;
        }
    }
}

KERNEL int NAME(beam_viterbi)(const ps_beam *beam, const float *unary, ptrdiff_t n, void *work,
                              int32_t *labels) {
    const ptrdiff_t stride = beam->stride, width = beam->width;
    const real *start = NAME(row_from)(beam, beam->n_states);
    real *row = work;
    member *members = (member *)(row + stride);
    beam_step *steps = (beam_step *)(members + n * width);
    for (ptrdiff_t t = 0; t < n; t++) {
        member *kept = members + t * width;
        if (t) NAME(extend_beam)(beam, kept - width, steps[t - 1].size, row);
        EACH(j) AT(row + j) = AT((t ? row : start) + j) + AT(unary + t * stride + j);
        if (t == n - 1) EACH(j) AT(row + j) += AT(start + stride + j);
        steps[t].size = NAME(fill_beam)(row, stride, width, -INFINITY, kept);
        if (!steps[t].size || !isfinite(kept[0].score)) return 0;
    }
    labels[n - 1] = members[(n - 1) * width].label;
    for (ptrdiff_t t = n - 2; t >= 0; t--) {
        const member *kept = members + t * width;
        real best = -INFINITY;
        labels[t] = kept[0].label;
        for (int32_t k = 0; k < steps[t].size; k++) {
            const real step = NAME(row_from)(beam, kept[k].label)[labels[t + 1]];
            const real score = kept[k].score - kept[0].score + step;
            if (score > best) best = score, labels[t] = kept[k].label;
        }
    }
    return 1;
}

INLINE void NAME(add_to_row)(const ps_beam *beam, double *gradient, ptrdiff_t row, double weight,
                             const real *values) {
    beam->used_rows[row] = 1;
    gradient += row * beam->stride;
    for (ptrdiff_t j = 0; j < beam->stride; j += 8)
        for (int k = 0; k < 8; k++) gradient[j + k] += weight * values[j + k];
}

/* The labels that leave the beam are taken to go on as those in it do on average. They then keep
 * their share of a part's marginals, and with equal transitions the result is exact. */
KERNEL int NAME(beam_marginals)(const ps_beam *beam, const float *unary, ptrdiff_t n, double tau,
                                void *work, float *out, double *value, double weight,
                                double *gradient) {
    const ptrdiff_t stride = beam->stride, width = beam->width;
    const real *start = NAME(row_from)(beam, beam->n_states), sharpness = (real)(1 / tau);
    real *spare = work, *incoming = spare + stride, *local = incoming + stride;
    real *backward = local + n * stride;
    member *members = (member *)(backward + width);
    beam_step *steps = (beam_step *)(members + n * width);
    double total = 0;

    /* `out` gets each part's chances given the parts up to it. */
    EACH(j) AT(incoming + j) = NAME(splat)(1);
    for (ptrdiff_t t = 0; t < n; t++) {
        real *row = out + t * stride, *own = local + t * stride;
        EACH(j) AT(own + j) = AT(unary + t * stride + j);
        if (t == 0) EACH(j) AT(own + j) += AT(start + j);
        if (t == n - 1) EACH(j) AT(own + j) += AT(start + stride + j);
        const real top = NAME(row_max)(own, stride);
        if (!isfinite(top)) return 0;
        NAME(row_exp)(own, stride, top, sharpness, own);
        vec sum = {0};
        EACH(j) sum += AT(row + j) = AT(incoming + j) * AT(own + j);
        const real scale = NAME(lane_sum)(sum);
        if (!(scale * TRUSTED > 1)) return 0;
        EACH(j) AT(row + j) *= 1 / scale, AT(own + j) *= 1 / scale;
        total += top + tau * log(scale);
        if (t == n - 1) break;

        member *kept = members + t * width;
        beam_step step = {0, 0, -INFINITY};
        const real least = LEAST_SHARE * NAME(row_max)(row, stride);
        step.size = NAME(fill_beam)(row, stride, width, least, kept);
        for (int32_t k = 0; k < step.size; k++) {
            step.mass += kept[k].score;
            const real most = NAME(row_max)(NAME(row_from)(beam, kept[k].label), stride);
            if (most > step.shift) step.shift = most;
        }
        if (!isfinite(step.shift)) return 0;
        EACH(j) AT(incoming + j) = NAME(splat)(0);
        for (int32_t k = 0; k < step.size; k++) {
            const real *from = NAME(row_from)(beam, kept[k].label);
            const real share = kept[k].score / step.mass;
            EACH(j) AT(incoming + j) +=
                share * NAME(exponential)((AT(from + j) - step.shift) * sharpness);
        }
        steps[t] = step;
        total += step.shift;
    }

    /* From here `local` turns into the message that each part sends back. Outside the beam the
     * backward factor is 1, which is its mean inside. */
    for (ptrdiff_t t = n - 2; t >= 0; t--) {
        const member *kept = members + t * width;
        const real *message = local + (t + 1) * stride;
        real mean = 0;
        for (int32_t k = 0; k < steps[t].size; k++) {
            const real *from = NAME(row_from)(beam, kept[k].label);
            vec sum = {0};
            EACH(j) sum += AT(spare + j) =
                AT(message + j) * NAME(exponential)((AT(from + j) - steps[t].shift) * sharpness);
            backward[k] = NAME(lane_sum)(sum);
            mean += kept[k].score / steps[t].mass * backward[k];
            if (gradient && kept[k].score * backward[k] > LEAST_MARGINAL)
                NAME(add_to_row)(beam, gradient, kept[k].label, weight * kept[k].score, spare);
        }
        /* The mean is 1 but for rounding, which must not pile up. */
        for (int32_t k = 0; k < steps[t].size; k++) {
            out[t * stride + kept[k].label] *= backward[k] / mean;
            real *own = local + t * stride + kept[k].label;
            *own *= backward[k] / mean;
            if (*own < FLOOR) *own = 0;
        }
    }
    if (gradient) {
        NAME(add_to_row)(beam, gradient, beam->n_states, weight, out);
        NAME(add_to_row)(beam, gradient, beam->n_states + 1, weight, out + (n - 1) * stride);
    }
    *value = total;
    return 1;
}

static const ps_beam_kernels NAME(beam_kernels) = {NAME(beam_viterbi), NAME(beam_marginals)};
