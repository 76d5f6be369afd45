/* Kernels between feature rows and weight rows: scoring, gradients and stochastic steps. */

INLINE void NAME(score_block)(const int width, ptrdiff_t j, const ps_rows *rows, int64_t start,
                              ptrdiff_t n, const int32_t *codes, const real *weights,
                              ptrdiff_t n_states, ptrdiff_t stride, real *out) {
    const ptrdiff_t n_dense = rows->n_dense;
    const real *dense = weights + stride + j, *sparse = dense + n_dense * stride;
    const int32_t *indices = rows->indices;
    const float *values = rows->values;
    const int64_t prefetching = IS_CACHED(rows, stride) ? 0 : rows->n_entries - AHEAD;
    real bias[BLOCK * LANES];
    for (ptrdiff_t c = 0; c < width * LANES; c++)
        bias[c] = j + c < n_states ? weights[j + c] : -INFINITY;

    for (ptrdiff_t i = 0; i < n; i++) {
        vec sum[BLOCK];
        VECTORS(v) sum[v] = AT(bias + v * LANES);
        if (!codes || codes[i]) {
            if (n_dense) COMBINE(width, sum, rows->dense + (start + i) * n_dense, 1, dense, n_dense);
            for (int64_t p = rows->indptr[start + i], end = rows->indptr[start + i + 1]; p < end; p++) {
                const real *row = sparse + indices[p] * stride;
                if (p < prefetching) {
                    const char *ahead = (const char *)(sparse + indices[p + AHEAD] * stride);
                    UNROLL for (int b = 0; b < width * BYTES; b += 64) PREFETCH(ahead + b);
                }
                if (values) {
                    const real x = values[p];
                    VECTORS(v) sum[v] += x * AT(row + v * LANES);
                } else {
                    VECTORS(v) sum[v] += AT(row + v * LANES);
                }
            }
        }
        VECTORS(v) AT(out + i * stride + j + v * LANES) = sum[v];
    }
}

KERNEL void NAME(score)(const ps_rows *rows, int64_t start, ptrdiff_t n, const int32_t *codes,
                        const void *weights, ptrdiff_t n_states, ptrdiff_t stride, void *out) {
    IN_BLOCKS(NAME(score_block), rows, start, n, codes, weights, n_states, stride, out)
}

INLINE void NAME(add_scaled)(real *out, real x, const real *row, ptrdiff_t stride) {
    EACH(j) AT(out + j) += x * AT(row + j);
}

/* The gradient of dense rows [first, last), and of the bias if asked. */
KERNEL void NAME(add_dense)(const ps_rows *rows, int64_t start, ptrdiff_t n, const real *residual,
                            const float *norms, float threshold, ptrdiff_t stride, int with_bias,
                            ptrdiff_t first, ptrdiff_t last, real *gradient) {
    /* Four parts at a time, so that a gradient row is loaded and stored a quarter as often. */
    for (ptrdiff_t i = 0; i < n;) {
        const real *r[4];
        const float *x[4];
        int m = 0;
        for (; i < n && m < 4; i++) {
            if (!(norms[i] > threshold)) continue;
            r[m] = residual + i * stride;
            x[m] = rows->dense + (start + i) * rows->n_dense;
            if (with_bias) NAME(add_scaled)(gradient, 1, r[m], stride);
            m++;
        }
        for (ptrdiff_t d = first; d < last; d++) {
            real *out = gradient + (1 + d) * stride;
            if (m == 4) {
                const real a = x[0][d], b = x[1][d], c = x[2][d], e = x[3][d];
                EACH(j) AT(out + j) += (a * AT(r[0] + j) + b * AT(r[1] + j)) +
                                       (c * AT(r[2] + j) + e * AT(r[3] + j));
            } else {
                for (int k = 0; k < m; k++) NAME(add_scaled)(out, x[k][d], r[k], stride);
            }
        }
    }
}

/* Whether the residual `r` is zero but for two columns, as the difference of two paths is. */
INLINE int NAME(find_pair)(const real *r, ptrdiff_t stride, ptrdiff_t columns[3]) {
    int n = 0;
    for (ptrdiff_t base = 0; base < stride && n < 3; base += 64) {
        uint64_t used = 0;
        for (ptrdiff_t j = 0; j < 64 && base + j < stride; j += LANES)
            used |= (NAME(equal_lanes)(AT(r + base + j), NAME(splat)(0)) ^ ((1u << LANES) - 1)) << j;
        for (; used && n < 3; used &= used - 1) columns[n++] = base + lowest_bit(used);
    }
    return n == 2;
}

INLINE void NAME(ask_for_rows)(const update *u, ptrdiff_t stride, const real *sparse) {
    for (ptrdiff_t k = 0; k < u->n; k++) {
        const real *row = sparse + u->indices[k] * stride;
        if (u->is_pair) PREFETCH(row + u->columns[0]), PREFETCH(row + u->columns[1]);
        else prefetch_row(row, stride * sizeof(real));
    }
}

INLINE void NAME(add_to_rows)(const update *u, ptrdiff_t stride, real *sparse) {
    const int32_t *indices = u->indices;
    const float *values = u->values;
    const real *r = u->residual;
    const ptrdiff_t n = u->n;
    if (!u->is_pair) {
        for (ptrdiff_t k = 0; k < n; k++)
            NAME(add_scaled)(sparse + indices[k] * stride, values ? values[k] : 1, r, stride);
        return;
    }
    /* Four rows are found before any is written, since a load can have to wait for the addresses
     * of all earlier stores. */
    real *one = sparse + u->columns[0], *other = sparse + u->columns[1];
    const real a = r[u->columns[0]], b = r[u->columns[1]];
    ptrdiff_t k = 0, at[4];
    for (; !values && k + 4 <= n; k += 4) {
        UNROLL for (int m = 0; m < 4; m++) at[m] = indices[k + m] * stride;
        UNROLL for (int m = 0; m < 4; m++) one[at[m]] += a, other[at[m]] += b;
    }
    for (; k < n; k++) {
        const real x = values ? values[k] : 1;
        one[indices[k] * stride] += x * a, other[indices[k] * stride] += x * b;
    }
}

KERNEL void NAME(scatter)(const ps_rows *rows, int64_t start, ptrdiff_t n, const void *residual,
                          const float *norms, ptrdiff_t stride, int owner, int n_owners,
                          void *gradient) {
    const ptrdiff_t n_dense = rows->n_dense;
    NAME(add_dense)(rows, start, n, residual, norms, 0, stride, owner == 0,
                    n_dense * owner / n_owners, n_dense * (owner + 1) / n_owners, gradient);
    real *sparse = (real *)gradient + (1 + n_dense) * stride;
    update waiting[WAITING];
    size_t n_taken = 0, n_added = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        if (!(norms[i] > 0)) continue;
        for (int64_t p = rows->indptr[start + i], end = rows->indptr[start + i + 1]; p < end;) {
            update *u = &waiting[n_taken++ % WAITING];
            u->residual = (const real *)residual + i * stride;
            u->is_pair = NAME(find_pair)(u->residual, stride, u->columns);
            p = take_features(rows, p, end, owner, n_owners, u);
            if (!IS_CACHED(rows, stride)) NAME(ask_for_rows)(u, stride, sparse);
            if (n_taken - n_added == WAITING)
                NAME(add_to_rows)(&waiting[n_added++ % WAITING], stride, sparse);
        }
    }
    while (n_added < n_taken) NAME(add_to_rows)(&waiting[n_added++ % WAITING], stride, sparse);
}

/* `gradient` is all zeros on entry, and `step` leaves it so. */
INLINE ptrdiff_t NAME(gather_rows)(const ptrdiff_t stride, const ps_rows *rows, int64_t start,
                                   ptrdiff_t n, const void *residual, const float *norms,
                                   float threshold, int32_t first_row, ps_row_state *state,
                                   int32_t *touched, void *gradient) {
    const int32_t first_sparse = first_row + 1 + (int32_t)rows->n_dense;
    int32_t m = 0;
    for (; first_row + m < first_sparse; m++) touched[m] = first_row + m;
    NAME(add_dense)(rows, start, n, residual, norms, threshold, stride, 1, 0, rows->n_dense,
                    gradient);
    /* First ask for every row's state, so that the cache misses overlap. */
    for (ptrdiff_t i = 0; i < n; i++)
        if (norms[i] > threshold)
            for (int64_t p = rows->indptr[start + i]; p < rows->indptr[start + i + 1]; p++)
                PREFETCH(state + first_sparse + rows->indices[p]);
    for (ptrdiff_t i = 0; i < n; i++) {
        if (!(norms[i] > threshold)) continue;
        const real *r = (const real *)residual + i * stride;
        for (int64_t p = rows->indptr[start + i], end = rows->indptr[start + i + 1]; p < end; p++) {
            const int32_t row = first_sparse + rows->indices[p];
            const int32_t is_new = state[row].slot == 0;
            const int32_t slot = state[row].slot | (m & -is_new);
            state[row].slot = slot;
            touched[m] = row;
            m += is_new;
            NAME(add_scaled)((real *)gradient + slot * stride, rows->values ? rows->values[p] : 1,
                             r, stride);
        }
    }
    return m;
}

KERNEL ptrdiff_t NAME(gather)(const ps_rows *rows, int64_t start, ptrdiff_t n, const void *residual,
                              const float *norms, float threshold, ptrdiff_t stride,
                              int32_t first_row, ps_row_state *state, int32_t *touched,
                              void *gradient) {
    BY_STRIDE(return, stride, NAME(gather_rows), rows, start, n, residual, norms, threshold,
              first_row, state, touched, gradient)
}

INLINE void NAME(step_rows)(const ptrdiff_t stride, const ps_sgd *sgd,
                            const int32_t *touched, ptrdiff_t n, void *gradient) {
    const float slowness = (float)(1 / sgd->rate), damping = (float)sgd->damping;
    const real mass = (real)sgd->mass;
    real *weights = sgd->weights, *update_sum = sgd->update_sum;
    /* The step sizes of a group first: their square roots and divisions then overlap. */
    for (ptrdiff_t first = 0; first < n; first += 32) {
        const ptrdiff_t m = n - first < 32 ? n - first : 32;
        real *group = (real *)gradient + first * stride;
        float sizes[32];
        for (ptrdiff_t k = 0; k < m; k++) {
            ps_row_state *state = sgd->state + touched[first + k];
            if (update_sum)
                prefetch_row(update_sum + touched[first + k] * stride, stride * sizeof(real));
            vec squares = {0};
            EACH(j) squares += AT(group + k * stride + j) * AT(group + k * stride + j);
            state->squares += (float)NAME(lane_sum)(squares);
            state->slot = 0;
            sizes[k] = -1 / (sqrtf(state->squares) * slowness + damping);
        }
        for (ptrdiff_t k = 0; k < m; k++) {
            const ptrdiff_t at = touched[first + k] * stride;
            EACH(j) {
                const vec change = (real)sizes[k] * AT(group + k * stride + j);
                AT(group + k * stride + j) = NAME(splat)(0);
                AT(weights + at + j) += change;
                if (update_sum) AT(update_sum + at + j) += mass * change;
            }
        }
    }
}

KERNEL void NAME(step)(const ps_sgd *sgd, const int32_t *touched, ptrdiff_t n,
                       void *gradient) {
    BY_STRIDE(, sgd->stride, NAME(step_rows), sgd, touched, n, gradient)
}

KERNEL void NAME(step_outer)(const ps_sgd *sgd, const int32_t *touched, const float *factors,
                             ptrdiff_t n, const void *residual, float norm) {
    const ptrdiff_t stride = sgd->stride;
    const float slowness = (float)(1 / sgd->rate), damping = (float)sgd->damping;
    const real mass = (real)sgd->mass, *r = residual;
    real *weights = sgd->weights, *update_sum = sgd->update_sum;
    for (ptrdiff_t k = 0; k < n; k++) {
        ps_row_state *state = sgd->state + touched[k];
        state->squares += factors[k] * factors[k] * norm;
        state->slot = 0;
        const real size = -factors[k] / (sqrtf(state->squares) * slowness + damping);
        const ptrdiff_t at = touched[k] * stride, next = touched[k + (k + 1 < n)] * stride;
        EACH(j) {
            const vec change = size * AT(r + j);
            AT(weights + at + j) += change;
            if (!update_sum) continue;
            PREFETCH(update_sum + next + j); /* scoring has just read the weights, but not these */
            AT(update_sum + at + j) += mass * change;
        }
    }
}

KERNEL double NAME(decay)(const ps_sgd *sgd, ptrdiff_t n_rows, double penalty) {
    const ptrdiff_t stride = sgd->stride;
    const float slowness = (float)(1 / sgd->rate), damping = (float)sgd->damping;
    const real mass = (real)sgd->mass;
    real *weights = sgd->weights, *update_sum = sgd->update_sum;
    double total = 0;
    for (ptrdiff_t row = 0; row < n_rows; row++) {
        /* The midpoint rule: the weights between two decays then average to the right value. */
        const float slow = sqrtf(sgd->state[row].squares) * slowness + damping;
        const real share = -(float)penalty / (slow + 0.5f * (float)penalty);
        vec squares = {0};
        EACH(j) {
            const vec w = AT(weights + row * stride + j);
            /* A weight that nothing renews goes to zero, not into slow denormal numbers. */
            const vec next = KEEP(w + share * w, NAME(larger)(w, -w) > NAME(splat)(1e-15f));
            AT(weights + row * stride + j) = next;
            if (update_sum) AT(update_sum + row * stride + j) += mass * (next - w);
            squares += next * next;
        }
        total += NAME(lane_sum)(squares);
    }
    return total;
}
