/* Viterbi and forward-backward, vectorised over the destination label. */

KERNEL void NAME(transpose)(const real *in, ptrdiff_t n_states, ptrdiff_t stride, real *out) {
    for (ptrdiff_t i = 0; i < n_states; i++)
        for (ptrdiff_t j = 0; j < n_states; j++) out[j * stride + i] = in[i * stride + j];
}

KERNEL void NAME(prepare_viterbi)(ps_chain *chain) {
    NAME(transpose)(chain->pairwise, chain->n_states, chain->stride, chain->transposed);
}

/* Part t's scores. Those of the first and last part get the start and end rows, in `spare`. */
INLINE const real *NAME(part_scores)(const ps_chain *chain, const real *unary, ptrdiff_t t,
                                     ptrdiff_t n, ptrdiff_t stride, real *spare) {
    const real *row = unary + t * stride;
    if (t > 0 && t < n - 1) return row;
    const real *start = (const real *)chain->pairwise + chain->n_states * stride;
    EACH(j) {
        vec scores = AT(row + j);
        if (t == 0) scores += AT(start + j);
        if (t == n - 1) scores += AT(start + stride + j);
        AT(spare + j) = scores;
    }
    return spare;
}

/* out[j] = max over i of (previous[i] + transitions[i, j]) - top + scores[j] */
INLINE void NAME(best_block)(const int width, ptrdiff_t j, const real *previous,
                             const real *transitions, ptrdiff_t n_states, ptrdiff_t stride,
                             real top, const real *scores, real *out) {
    vec best[BLOCK];
    const real *row = transitions + j;
    VECTORS(v) best[v] = previous[0] + AT(row + v * LANES);
    ptrdiff_t i = 1;
    /* Pairs first, which halves the chain of dependent maxima. */
    for (; i + 1 < n_states; i += 2) {
        const real a = previous[i], b = previous[i + 1];
        VECTORS(v) best[v] = NAME(larger)(
            best[v], NAME(larger)(a + AT(row + i * stride + v * LANES),
                                  b + AT(row + (i + 1) * stride + v * LANES)));
    }
    if (i < n_states)
        VECTORS(v) best[v] = NAME(larger)(best[v], previous[i] + AT(row + i * stride + v * LANES));
    VECTORS(v) AT(out + j + v * LANES) = (best[v] - top) + AT(scores + j + v * LANES);
}

/* The same for a row of one or two vectors, with each label's best predecessor in `sources`.
 * Those lanes hold integers, so that the way back converts nothing. Only x86 paths come here. */
INLINE void NAME(best_with_sources)(const int width, const real *previous, const real *transitions,
                                    ptrdiff_t n_states, real top, const real *scores, real *out,
                                    real *sources) {
    vec i = NAME(splat)(0), best[2] = {i, i}, source[2] = {i, i};
    VECTORS(v) best[v] = previous[0] + AT(transitions + v * LANES);
    for (ptrdiff_t k = 1; k < n_states; k++) {
#if PATH >= 2
        i = (vec)((bits)i + 1);
#endif
        VECTORS(v) {
            const vec score = previous[k] + AT(transitions + (k * width + v) * LANES);
            source[v] = NAME(choose)(score, best[v], i, source[v]);
            best[v] = NAME(larger)(best[v], score);
        }
    }
    VECTORS(v) {
        AT(out + v * LANES) = (best[v] - top) + AT(scores + v * LANES);
        AT(sources + v * LANES) = source[v];
    }
}

INLINE int NAME(best_path)(const ptrdiff_t stride, const ps_chain *chain, const real *unary,
                           ptrdiff_t n, real *work, int32_t *labels) {
    const ptrdiff_t n_states = chain->n_states;
    const real *transitions = chain->pairwise, *transposed = chain->transposed;
    real *spare = work, *best = spare + stride, *sources = best + n * stride;
    /* Back-pointers double the work of a step. Only on a short row is that less than the wait for
     * one argmax per step on the way back. */
    const int keeps_sources = PATH >= 2 && stride <= 2 * LANES;
    NAME(part_scores)(chain, unary, 0, n, stride, best);
    for (ptrdiff_t t = 1; t < n; t++) {
        const real *previous = best + (t - 1) * stride;
        /* Taking off the running maximum keeps float32 exact enough on any length. The next step
         * would have to wait for it, so it is taken every fourth step. */
        const real top = t % 4 == 1 ? NAME(row_max)(previous, stride) : 0;
        if (!isfinite(top)) return 1;
        const real *scores = NAME(part_scores)(chain, unary, t, n, stride, spare);
        if (keeps_sources)
            NAME(best_with_sources)(stride > LANES ? 2 : 1, previous, transitions, n_states, top,
                                    scores, best + t * stride, sources + t * stride);
        else
            IN_BLOCKS(NAME(best_block), previous, transitions, n_states, stride, top, scores,
                      best + t * stride)
    }
    if (NAME(argmax)(best + (n - 1) * stride, 1, stride, labels + n - 1)) return 1;
    int32_t label = labels[n - 1];
    if (label >= n_states) return 1; /* only NaN or +inf scores lead into the padding */
    for (ptrdiff_t t = n - 2; t >= 0; t--) {
        if (keeps_sources) {
            memcpy(&label, sources + (t + 1) * stride + label, sizeof label);
            labels[t] = label;
            continue;
        }
        const real *into = transposed + label * stride;
        vec top = NAME(splat)(-INFINITY);
        EACH(j) {
            AT(spare + j) = AT(best + t * stride + j) + AT(into + j);
            top = NAME(larger)(top, AT(spare + j));
        }
        label = NAME(row_find)(spare, stride, NAME(lane_max)(top));
        if (label >= n_states) return 1;
        labels[t] = label;
    }
    return 0;
}

KERNEL int NAME(viterbi)(const ps_chain *chain, const void *unary, ptrdiff_t n, void *work,
                         int32_t *labels) {
    BY_STRIDE(return, chain->stride, NAME(best_path), chain, unary, n, work, labels)
}

KERNEL void NAME(prepare_marginals)(ps_chain *chain, double tau) {
    const ptrdiff_t size = chain->n_states * chain->stride;
    chain->tau = tau;
    chain->shift = NAME(row_max)(chain->pairwise, size);
    if (!isfinite(chain->shift)) chain->shift = 0;
    NAME(row_exp)(chain->pairwise, size, (real)chain->shift, (real)(1 / tau), chain->factors);
    for (ptrdiff_t i = 0; i < chain->n_states; i++)
        for (ptrdiff_t j = chain->n_states; j < chain->stride; j++)
            ((real *)chain->factors)[i * chain->stride + j] = 0;
    NAME(transpose)(chain->factors, chain->n_states, chain->stride, chain->factors_transposed);
}

INLINE void NAME(accumulate)(double *gradient, double weight, const real *row, ptrdiff_t stride) {
    for (ptrdiff_t j = 0; j < stride; j += 8)
        for (int k = 0; k < 8; k++) gradient[j + k] += weight * row[j + k];
}

/* Forward-backward on scaled probabilities. Returns 0 if it cannot vouch for the result.
 *
 * Whatever could underflow is rounded up to FLOOR, so every quantity is an upper bound, and the
 * mass invented at part t is at most FLOOR * backward / scale. That is checked against TRUSTED. */
INLINE int NAME(scaled_passes)(const ptrdiff_t stride, const ps_chain *chain, const real *unary,
                               ptrdiff_t n, real *work, real *out, double *value, double weight,
                               double *gradient) {
    const ptrdiff_t n_states = chain->n_states;
    const vec zero = {0}, least = NAME(splat)(FLOOR);
    real *spare = work, *incoming = work + stride, *forward = work + 2 * stride;
    real *local = forward + n * stride, *inverse_scales = local + n * stride;
    double tops = (double)(n - 1) * chain->shift;
    log_product scales = {1, 0};

    for (ptrdiff_t t = 0; t < n; t++) {
        const real *scores = NAME(part_scores)(chain, unary, t, n, stride, spare);
        const real top = NAME(row_max)(scores, stride);
        if (!isfinite(top)) return 0;
        NAME(row_exp)(scores, stride, top, (real)(1 / chain->tau), local + t * stride);
        tops += top;
    }
    EACH(j) AT(incoming + j) = NAME(splat)(1);
    for (ptrdiff_t t = 0; t < n; t++) {
        real *row = forward + t * stride;
        if (t) NAME(product)(row - stride, 1, chain->factors, n_states, stride, incoming);
        vec total = zero;
        EACH(j) {
            const vec a = AT(incoming + j), b = AT(local + t * stride + j);
            AT(row + j) = KEEP(NAME(larger)(a * b, least), (a > zero) & (b > zero));
            total += AT(row + j);
        }
        const real scale = NAME(lane_sum)(total);
        if (!(scale * TRUSTED > 1)) return 0;
        const real inverse = inverse_scales[t] = 1 / scale;
        EACH(j) AT(row + j) *= inverse;
        multiply(&scales, scale);
    }

    /* From here `local` turns into the message that each part sends back. */
    real drift = 1;
    EACH(j) AT(incoming + j) = NAME(splat)(1);
    for (ptrdiff_t t = n - 1; t >= 0; t--) {
        real *message = local + t * stride, *marginal = out + t * stride;
        const real inverse = inverse_scales[t];
        vec total = zero, top = zero;
        EACH(j) {
            const vec raw = AT(incoming + j), f = AT(forward + t * stride + j);
            const vec b = KEEP(NAME(larger)(raw * drift, least), (raw > zero) & (f > zero));
            AT(message + j) = KEEP(NAME(larger)(b * AT(message + j) * inverse, least), b > zero);
            AT(marginal + j) = f * b;
            total += f * b;
            top = NAME(larger)(top, b);
        }
        if (t) NAME(product)(message, 1, chain->factors_transposed, n_states, stride, incoming);
        if (!(NAME(lane_max)(top) * inverse < TRUSTED)) return 0;
        drift = 1 / NAME(lane_sum)(total); /* 1 but for rounding, which must not pile up */
        if (!(drift > 0.5 && drift < 2)) return 0;
        EACH(j) AT(marginal + j) *= drift;
    }

    *value = tops + chain->tau * logarithm(&scales);
    for (ptrdiff_t t = 1; gradient && t < n; t += 128) {
        for (ptrdiff_t i = 0; i < n_states; i++) {
            NAME(product)(forward + (t - 1) * stride + i, stride, local + t * stride,
                          n - t < 128 ? n - t : 128, stride, spare);
            EACH(j) AT(spare + j) *= AT((const real *)chain->factors + i * stride + j);
            NAME(accumulate)(gradient + i * stride, weight, spare, stride);
        }
    }
    return 1;
}

KERNEL int NAME(scaled_marginals)(const ps_chain *chain, const real *unary, ptrdiff_t n, real *work,
                                  real *out, double *value, double weight, double *gradient) {
    BY_STRIDE(return, chain->stride, NAME(scaled_passes), chain, unary, n, work, out, value,
              weight, gradient)
}

/* out[i] = exp((previous[i] + transitions[i, label] - top) / tau). Returns the sum, or 0. */
INLINE real NAME(predecessors)(const ps_chain *chain, const real *previous, ptrdiff_t label,
                               real *top, real *out) {
    const ptrdiff_t stride = chain->stride;
    EACH(j) AT(out + j) = AT(previous + j) + AT((const real *)chain->transposed + label * stride + j);
    *top = NAME(row_max)(out, stride);
    return isfinite(*top) ? NAME(row_exp)(out, stride, *top, (real)(1 / chain->tau), out) : 0;
}

/* The safe path, in the log domain: slower, and right for scores of any spread. */
KERNEL int NAME(log_marginals)(const ps_chain *chain, const real *unary, ptrdiff_t n, real *work,
                               real *out, double *value, double weight, double *gradient) {
    const ptrdiff_t n_states = chain->n_states, stride = chain->stride;
    real *spare = work, *forward = work + stride, top;
    double tops = 0;
    for (ptrdiff_t t = 0; t < n; t++) {
        real *row = forward + t * stride;
        const real *scores = NAME(part_scores)(chain, unary, t, n, stride, spare);
        EACH(j) AT(row + j) = AT(scores + j);
        for (ptrdiff_t label = 0; t && label < n_states; label++) {
            if (row[label] == -INFINITY) continue;
            const real sum = NAME(predecessors)(chain, row - stride, label, &top, spare);
            row[label] += sum > 0 ? top + (real)(chain->tau * log(sum)) : -INFINITY;
        }
        top = NAME(row_max)(row, stride);
        if (!isfinite(top)) return 1;
        EACH(j) AT(row + j) -= top;
        tops += top;
    }
    NAME(softmax)(forward + (n - 1) * stride, 1, stride, chain->tau, out + (n - 1) * stride, value);
    *value += tops;
    for (ptrdiff_t t = n - 1; t > 0; t--) {
        real *before = out + (t - 1) * stride;
        EACH(j) AT(before + j) = NAME(splat)(0);
        for (ptrdiff_t label = 0; label < n_states; label++) {
            const real p = out[t * stride + label];
            if (!(p > 2 * FLOOR)) continue;
            const real share = p / NAME(predecessors)(chain, forward + (t - 1) * stride, label, &top, spare);
            NAME(add_scaled)(before, share, spare, stride);
            for (ptrdiff_t i = 0; gradient && i < n_states; i++)
                gradient[i * stride + label] += weight * share * spare[i];
        }
        vec total = {0};
        EACH(j) total += AT(before + j);
        const real inverse = 1 / NAME(lane_sum)(total);
        EACH(j) AT(before + j) *= inverse;
    }
    return 0;
}

KERNEL int NAME(marginals)(const ps_chain *chain, const void *unary, ptrdiff_t n, void *work,
                           void *out, double *value, double weight, double *gradient) {
    const ptrdiff_t stride = chain->stride;
    if (!NAME(scaled_marginals)(chain, unary, n, work, out, value, weight, gradient) &&
        NAME(log_marginals)(chain, unary, n, work, out, value, weight, gradient))
        return 1;
    if (gradient) {
        double *start = gradient + chain->n_states * stride;
        NAME(accumulate)(start, weight, out, stride);
        NAME(accumulate)(start + stride, weight, (real *)out + (n - 1) * stride, stride);
    }
    return 0;
}
