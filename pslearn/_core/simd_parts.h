/* Kernels that treat each part of a score table on its own. */

KERNEL void NAME(augment)(const void *unary, const void *table, const int32_t *codes, ptrdiff_t n,
                          ptrdiff_t stride, void *out) {
    for (ptrdiff_t i = 0; i < n; i++) {
        const real *row = (const real *)table + codes[i] * stride;
        EACH(j) AT((real *)out + i * stride + j) = AT((const real *)unary + i * stride + j) + AT(row + j);
    }
}

KERNEL void NAME(subtract)(void *residual, const void *minus, double weight, ptrdiff_t n,
                           ptrdiff_t stride, float *norms) {
    for (ptrdiff_t i = 0; i < n; i++) {
        real *row = (real *)residual + i * stride;
        vec squares = {0};
        EACH(j) {
            vec r = AT(row + j);
            if (minus) r -= AT((const real *)minus + i * stride + j);
            r *= (real)weight;
            AT(row + j) = r;
            squares += r * r;
        }
        norms[i] = (float)NAME(lane_sum)(squares);
    }
}

KERNEL int NAME(argmax)(const void *unary, ptrdiff_t n, ptrdiff_t stride, int32_t *labels) {
    for (ptrdiff_t i = 0; i < n; i++) {
        const real *row = (const real *)unary + i * stride;
        const real top = NAME(row_max)(row, stride);
        if (!isfinite(top)) return 1;
        labels[i] = NAME(row_find)(row, stride, top);
    }
    return 0;
}

KERNEL int NAME(softmax)(const void *unary, ptrdiff_t n, ptrdiff_t stride, double tau, void *out,
                         double *value) {
    double tops = 0;
    log_product sums = {1, 0};
    for (ptrdiff_t i = 0; i < n; i++) {
        const real *row = (const real *)unary + i * stride;
        real *p = (real *)out + i * stride;
        const real top = NAME(row_max)(row, stride);
        if (!isfinite(top)) return 1;
        const real sum = NAME(row_exp)(row, stride, top, (real)(1 / tau), p), inverse = 1 / sum;
        EACH(j) AT(p + j) *= inverse;
        tops += top;
        multiply(&sums, sum);
    }
    *value = tops + tau * logarithm(&sums);
    return 0;
}

/* -sum q log softmax(u) */
INLINE double NAME(softmax_loss)(const real *u, const real *q, ptrdiff_t stride, real *r) {
    const real top = NAME(row_max)(u, stride), sum = NAME(row_exp)(u, stride, top, 1, r);
    vec masses = {0}, fits = {0};
    EACH(j) {
        masses += AT(q + j);
        fits += AT(q + j) * KEEP(AT(u + j) - top, AT(q + j) > NAME(splat)(0));
    }
    const real mass = NAME(lane_sum)(masses), share = mass / sum;
    EACH(j) AT(r + j) = share * AT(r + j) - AT(q + j);
    return mass * log(sum) - NAME(lane_sum)(fits);
}

/* sum over y of q[y] |u - e_y|^2 */
INLINE double NAME(square_loss)(const real *u, const real *q, ptrdiff_t n_states, real *r) {
    double mass = 0, value = 0;
    for (ptrdiff_t k = 0; k < n_states; k++) mass += q[k];
    for (ptrdiff_t k = 0; k < n_states; k++) {
        value += u[k] * (mass * u[k] - 2 * q[k]);
        r[k] = (real)(2 * (mass * u[k] - q[k]));
    }
    return value + mass;
}

/* sum over t of q[t] max(0, 1 + u[t] - mean u) */
INLINE double NAME(hinge_loss)(const real *u, const real *q, ptrdiff_t n_states, real *r) {
    double mean = 0, pull = 0, value = 0;
    for (ptrdiff_t k = 0; k < n_states; k++) mean += u[k];
    mean /= (double)n_states;
    for (ptrdiff_t k = 0; k < n_states; k++) {
        const double margin = 1 + u[k] - mean;
        r[k] = margin > 0 ? q[k] : 0;
        value += r[k] * margin;
        pull += r[k];
    }
    for (ptrdiff_t k = 0; k < n_states; k++) r[k] -= (real)(pull / (double)n_states);
    return value;
}

KERNEL double NAME(additive)(int surrogate, const void *unary, const void *table,
                             const int32_t *codes, ptrdiff_t n, ptrdiff_t n_states,
                             ptrdiff_t stride, double weight, void *residual, float *norms) {
    double value = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        const real *u = (const real *)unary + i * stride;
        const real *q = (const real *)table + codes[i] * stride;
        real *r = (real *)residual + i * stride;
        EACH(j) AT(r + j) = NAME(splat)(0);
        norms[i] = 0;
        if (!codes[i]) continue;
        value += surrogate == PS_SOFTMAX  ? NAME(softmax_loss)(u, q, stride, r)
                 : surrogate == PS_SQUARE ? NAME(square_loss)(u, q, n_states, r)
                                          : NAME(hinge_loss)(u, q, n_states, r);
        NAME(subtract)(r, NULL, weight, 1, stride, norms + i);
    }
    return value;
}
