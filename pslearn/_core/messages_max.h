/* Max-product on forests, and TRW-S (Kolmogorov, 2006) on loopy graphs.
 *
 * Included once per precision. Functions that take `width` are inlined with it as a constant
 * for the common sizes, which lets the compiler keep a whole message in vector registers.
 */

typedef real vec VECTOR;

/* Pairwise tables are built on demand into a cache of bounded size. */
static void NAME(build_table)(ps_passing *p, int64_t kind, real *restrict table)
{
    const int k = p->k, width = p->width;
    const float *features = p->features + kind * p->n_features;
    memset(table, 0, sizeof(real) * k * width);
    for (ptrdiff_t f = 0; f < p->n_features; f++) {
        const real scale = features[f];
        if (scale == 0) continue;
        for (int a = 0; a < k; a++) {
            const real *restrict row = (const real *)p->weights + (f * k + a) * p->stride;
            real *restrict sum = table + (ptrdiff_t)a * width;
            EACH(b, width) AT(sum + b) += scale * AT(row + b);
        }
    }
    if (p->symmetric)
        for (int a = 0; a < k; a++)
            for (int b = 0; b < a; b++)
                table[a * width + b] = table[b * width + a] =
                    (table[a * width + b] + table[b * width + a]) / 2;
}

static void NAME(transpose)(const real *restrict table, real *restrict out, int k, int width)
{
    for (int b = 0; b < k; b++) {
        for (int a = 0; a < k; a++) out[b * width + a] = table[a * width + b];
        for (int a = k; a < width; a++) out[b * width + a] = 0;
    }
}

/* The table of an edge, with rows for the states at `link`. Valid until the next call. */
INLINE const real *NAME(table_from)(ps_passing *p, const ps_graph *g, int32_t link)
{
    const int64_t kind = kind_of(g, link >> 1), size = (int64_t)p->k * p->width;
    ps_slot *slot = p->slots + (kind & p->slot_mask);
    real *table = (real *)p->tables + (kind & p->slot_mask) * 2 * size;
    if (slot->kind != kind || slot->version != p->version) {
        *slot = (ps_slot){.kind = kind, .version = p->version};
        NAME(build_table)(p, kind, table);
    }
    if (!(link & 1) || p->symmetric) return table;
    if (!slot->has_transpose) NAME(transpose)(table, table + size, p->k, p->width);
    slot->has_transpose = 1;
    return table + size;
}

/* The place of an edge's table in the cache, with the table's extremes filled in. */
static ps_slot *NAME(extremes)(ps_passing *p, const ps_graph *g, int32_t edge)
{
    const real *table = NAME(table_from)(p, g, 2 * edge);
    ps_slot *slot = p->slots + (kind_of(g, edge) & p->slot_mask);
    if (slot->has_extremes) return slot;
    real top = table[0], bottom = table[0];
    for (int a = 0; a < p->k; a++)
        for (int b = 0; b < p->k; b++) {
            const real x = table[a * p->width + b];
            top = x > top ? x : top;
            bottom = x < bottom ? x : bottom;
        }
    slot->top = top, slot->bottom = bottom, slot->has_extremes = 1;
    return slot;
}

/* out[b] = max over a of in[a] + table[a, b], for `lanes` columns. */
INLINE void NAME(max_plus_block)(const real *restrict in, const real *restrict table, int k,
                                 int width, int lanes, real *restrict out)
{
    vec best[16];
    EACH(j, lanes) best[j / LANES] = in[0] + AT(table + j);
    for (int a = 1; a < k; a++) {
        const real *row = table + (ptrdiff_t)a * width;
        for (int j = 0; j < lanes / LANES; j++) {
            const vec sum = in[a] + AT(row + j * LANES);
            best[j] = NAME(larger)(best[j], sum);
        }
    }
    EACH(j, lanes) AT(out + j) = best[j / LANES];
}

/* Send `in` through `table`. The message starts with 0; returns what was taken off it. */
INLINE real NAME(max_plus)(const real *restrict in, const real *restrict table, int k, int width,
                           real *restrict out)
{
    int b = 0;
    for (; b + 16 <= width; b += 16) NAME(max_plus_block)(in, table + b, k, width, 16, out + b);
    if (width - b == 12) NAME(max_plus_block)(in, table + b, k, width, 12, out + b);
    if (width - b == 8) NAME(max_plus_block)(in, table + b, k, width, 8, out + b);
    if (width - b == 4) NAME(max_plus_block)(in, table + b, k, width, 4, out + b);
    const real first = out[0];
    EACH(j, width) AT(out + j) -= first;
    return first;
}

INLINE void NAME(add)(real *restrict sum, const real *restrict x, int width)
{
    EACH(b, width) AT(sum + b) += AT(x + b);
}

INLINE int NAME(first_best)(const real *x, int k)
{
    int best = 0;
    real top = x[0];
    for (int a = 1; a < k; a++) {
        best = x[a] > top ? a : best;
        top = x[a] > top ? x[a] : top;
    }
    return best;
}

INLINE real NAME(take_off_top)(real *x, int k, int width)
{
    real top = x[0];
    for (int a = 1; a < k; a++) top = x[a] > top ? x[a] : top;
    EACH(a, width) AT(x + a) -= top;
    return top;
}

INLINE double NAME(forest_max)(ps_passing *p, const ps_graph *g, const real *unary,
                               int32_t *labels, int width)
{
    const int k = p->k;
    real *below = p->at_nodes, *message = (real *)p->scratch;
    double total = 0;
    for (ptrdiff_t v = 0; v < g->n_nodes; v++)
        memcpy(below + v * width, unary + v * p->stride, sizeof(real) * width);
    for (ptrdiff_t i = g->n_nodes - 1; i >= 0; i--) {
        const ptrdiff_t v = g->order[i];
        const int32_t link = g->up[v];
        if (ps_should_abort(&p->watch, work_of(p, 1))) return total;
        total += NAME(take_off_top)(below + v * width, k, width);
        if (link < 0) continue;
        total += NAME(max_plus)(below + v * width, NAME(table_from)(p, g, link), k, width, message);
        NAME(add)(below + (ptrdiff_t)g->ends[link ^ 1] * width, message, width);
    }
    for (ptrdiff_t i = 0; i < g->n_nodes; i++) {
        const ptrdiff_t v = g->order[i];
        const int32_t link = g->up[v];
        real *score = below + v * width;
        if (ps_should_abort(&p->watch, work_of(p, 1))) return total;
        if (link >= 0) {
            const real *column = NAME(table_from)(p, g, link) + labels[g->ends[link ^ 1]];
            for (int a = 0; a < k; a++) score[a] += column[(ptrdiff_t)a * width];
        }
        labels[v] = NAME(first_best)(score, k);
    }
    return total;
}

/* One sweep of TRW-S. Each node shares its belief among the monotonic chains through it, and
 * sends messages ahead. A backward sweep returns an upper bound. A forward sweep also labels each
 * node, given the labels behind it and the messages from ahead, and returns that labelling's score.
 */
INLINE double NAME(sweep)(ps_passing *p, const ps_graph *g, const real *unary, int forward,
                          int width)
{
    const int k = p->k;
    real *restrict belief = (real *)p->scratch, *restrict share = belief + width;
    real *messages = p->at_links, *given = p->at_nodes;
    double total = 0;
    if (forward) memset(given, 0, sizeof(real) * width * g->n_nodes);
    for (ptrdiff_t i = 0; i < g->n_nodes; i++) {
        const ptrdiff_t v = forward ? i : g->n_nodes - 1 - i;
        const int32_t *links = g->links + g->starts[v];
        const int32_t degree = (int32_t)(g->starts[v + 1] - g->starts[v]);
        const int32_t n_earlier = g->earlier[v], n_later = degree - n_earlier;
        int label = 0;
        if (ps_should_stop(&p->watch, work_of(p, 1 + degree))) return total;

        memcpy(belief, unary + v * p->stride, sizeof(real) * width);
        for (int32_t j = n_earlier; j < degree; j++)
            NAME(add)(belief, messages + (ptrdiff_t)links[j] * width, width);
        if (forward) {
            memcpy(share, belief, sizeof(real) * width);
            NAME(add)(share, given + v * width, width);
            p->trial[v] = label = NAME(first_best)(share, k);
            total += (double)unary[v * p->stride + label] + given[v * width + label];
        }
        for (int32_t j = 0; j < n_earlier; j++)
            NAME(add)(belief, messages + (ptrdiff_t)links[j] * width, width);
        const real top = NAME(take_off_top)(belief, k, width);
        if (!forward) total += top;
        if (degree == 0) continue;

        const real part = (real)1 / (n_earlier > n_later ? n_earlier : n_later);
        for (int32_t j = forward ? n_earlier : 0; j < (forward ? degree : n_earlier); j++) {
            const ptrdiff_t link = links[j];
            const real *table = NAME(table_from)(p, g, links[j]);
            const real *restrict received = messages + link * width;
            EACH(a, width) AT(share + a) = part * AT(belief + a) - AT(received + a);
            real *sent = messages + (link ^ 1) * width;
            const real shift = NAME(max_plus)(share, table, k, width, sent);
            if (forward)
                NAME(add)(given + (ptrdiff_t)g->ends[link ^ 1] * width,
                          table + (ptrdiff_t)label * width, width);
            else
                total += shift;
        }
    }
    return total;
}

/* Move single nodes to better labels, which mends what rounding the messages left behind. */
static void NAME(polish)(ps_passing *p, const ps_graph *g, const real *unary, int32_t *labels)
{
    const int width = p->width;
    real *score = (real *)p->scratch;
    int32_t *unsettled = p->trial;
    for (ptrdiff_t v = 0; v < g->n_nodes; v++) unsettled[v] = 1;
    for (int round = 0, moved = 1; moved && round < POLISH_SWEEPS; round++) {
        moved = 0;
        for (ptrdiff_t v = 0; v < g->n_nodes; v++) {
            if (!unsettled[v]) continue;
            if (ps_should_stop(&p->watch, work_of(p, g->starts[v + 1] - g->starts[v]))) return;
            unsettled[v] = 0;
            memcpy(score, unary + v * p->stride, sizeof(real) * width);
            for (int64_t j = g->starts[v]; j < g->starts[v + 1]; j++) {
                const int32_t other = g->links[j] ^ 1;
                const ptrdiff_t label = labels[g->ends[other]];
                NAME(add)(score, NAME(table_from)(p, g, other) + label * width, width);
            }
            const int best = NAME(first_best)(score, p->k);
            if (!(score[best] > score[labels[v]])) continue;
            labels[v] = best;
            moved = 1;
            for (int64_t j = g->starts[v]; j < g->starts[v + 1]; j++)
                unsettled[g->ends[g->links[j] ^ 1]] = 1;
        }
    }
}

INLINE double NAME(trws)(ps_passing *p, const ps_graph *g, const real *unary, int32_t *labels,
                         int width)
{
    double best = -INFINITY, bound = INFINITY;
    memset(p->at_links, 0, sizeof(real) * width * 2 * g->n_edges);
    for (int round = 0; round < p->max_sweeps; round++) {
        const double before = bound - best;
        const double above = NAME(sweep)(p, g, unary, 0, width);
        const double score = NAME(sweep)(p, g, unary, 1, width);
        if (p->watch.verdict != PS_GO_ON) {
            for (ptrdiff_t v = 0; v < g->n_nodes && round == 0; v++)
                labels[v] = NAME(first_best)(unary + v * p->stride, p->k);
            return bound;
        }
        bound = above < bound ? above : bound;
        if (round == 0 || score > best) {
            best = score;
            memcpy(labels, p->trial, sizeof(int32_t) * g->n_nodes);
        }
        const double gap = bound - best;
        if (!(gap > 2 * EPSILON * fabs(best))) return bound;
        if (gap > (1 - STALLED) * before) break;
    }
    NAME(polish)(p, g, unary, labels);
    return bound;
}

/* More than the rounding error of a bound, so that it is never on the wrong side. */
static double NAME(rounding)(ps_passing *p, const ps_graph *g, const real *unary)
{
    double total = 0;
    for (ptrdiff_t v = 0; v < g->n_nodes; v++) {
        const real *row = unary + v * p->stride;
        double size = fabs(row[NAME(first_best)(row, p->k)]);
        for (int64_t j = g->starts[v]; j < g->starts[v + 1]; j++) {
            const ps_slot *slot = NAME(extremes)(p, g, g->links[j] >> 1);
            size += 2 * (slot->top > -slot->bottom ? slot->top : -slot->bottom);
        }
        total += size * (2 + sqrt((double)(g->starts[v + 1] - g->starts[v])));
    }
    return EPSILON * total;
}

INLINE double NAME(maximise)(ps_passing *p, const ps_graph *g, const real *unary, int32_t *labels,
                             int width)
{
    return g->is_forest ? NAME(forest_max)(p, g, unary, labels, width)
                        : NAME(trws)(p, g, unary, labels, width);
}

/* Pairwise scores are finite, so a labelling exists exactly when each node has a state. */
static int NAME(has_path)(const ps_passing *p, const ps_graph *g, const real *unary)
{
    for (ptrdiff_t v = 0; v < g->n_nodes; v++) {
        int a = 0;
        while (a < p->k && !(unary[v * p->stride + a] > -INFINITY)) a++;
        if (a == p->k) return 0;
    }
    return 1;
}

static int NAME(argmax)(ps_passing *p, const ps_graph *g, const real *unary, int32_t *labels,
                        double *bound)
{
    double top;
    if (!NAME(has_path)(p, g, unary)) return 1;
    switch (p->width) {
    case 4: top = NAME(maximise)(p, g, unary, labels, 4); break;
    case 8: top = NAME(maximise)(p, g, unary, labels, 8); break;
    case 12: top = NAME(maximise)(p, g, unary, labels, 12); break;
    default: top = NAME(maximise)(p, g, unary, labels, p->width);
    }
    if (bound) *bound = top + NAME(rounding)(p, g, unary);
    return 0;
}
