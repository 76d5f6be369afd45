/* Sum-product: exact on forests, and belief propagation on loopy graphs.
 *
 * Included once per precision, after messages_max.h. The arithmetic is in double for both, on
 * scores divided by tau.
 */

/* exp((table - top) / tau) with rows for the states at `link`, or NULL if that could underflow. */
static const double *NAME(factors_from)(ps_passing *p, const ps_graph *g, int32_t link, double tau,
                                        double *top)
{
    const int k = p->k, width = p->width;
    ps_slot *slot = NAME(extremes)(p, g, link >> 1);
    const ptrdiff_t size = (ptrdiff_t)k * width, place = (slot - p->slots) * 2 * size;
    const real *table = (const real *)p->tables + place;
    double *factors = p->factors + place;
    *top = slot->top / tau;
    if (slot->top - slot->bottom > SAFE_SPREAD * tau) return NULL;
    if (slot->tau != tau) {
        for (int a = 0; a < k; a++)
            for (int b = 0; b < k; b++)
                factors[a * width + b] = factors[size + b * width + a] =
                    exp((table[a * width + b] - slot->top) / tau);
        slot->tau = tau;
    }
    return factors + (link & 1) * size;
}

/* out[b] = log of the sum over a of exp(in[a] + table[a, b] / tau). The largest of `in` is 0. */
static void NAME(sum_message)(ps_passing *p, const ps_graph *g, int32_t link, double tau,
                              const double *restrict in, double *restrict out)
{
    const int k = p->k, width = p->width;
    double top;
    const double *restrict factors = NAME(factors_from)(p, g, link, tau, &top);
    if (factors) {
        memset(out, 0, sizeof(double) * k);
        for (int a = 0; a < k; a++) {
            const double chance = exp(in[a]);
            for (int b = 0; b < k; b++) out[b] += chance * factors[a * width + b];
        }
        for (int b = 0; b < k; b++) out[b] = log(out[b]) + top;
        return;
    }
    const real *table = NAME(table_from)(p, g, link);
    for (int b = 0; b < k; b++) {
        double sum = 0;
        top = -INFINITY;
        for (int a = 0; a < k; a++) { /* not fmax, whose loop here crashes GCC 12 for Arm */
            const double score = in[a] + table[a * width + b] / tau;
            if (score > top) top = score;
        }
        for (int a = 0; a < k; a++) sum += exp(in[a] + table[a * width + b] / tau - top);
        out[b] = log(sum) + top;
    }
}

/* joint[a, b] = P(node = a | parent = b) P(parent = b), where the node sent `in` and got `sent`. */
static void NAME(joint)(ps_passing *p, const ps_graph *g, int32_t link, double tau,
                        const double *in, const double *sent, const double *parent, double *joint)
{
    const int k = p->k, width = p->width;
    double top, *ratio = p->scratch;
    const double *factors = NAME(factors_from)(p, g, link, tau, &top);
    if (factors) {
        for (int b = 0; b < k; b++) ratio[b] = parent[b] * exp(top - sent[b]);
        for (int a = 0; a < k; a++) {
            const double chance = exp(in[a]);
            for (int b = 0; b < k; b++)
                joint[a * width + b] = chance * (factors[a * width + b] * ratio[b]);
        }
        return;
    }
    const real *table = NAME(table_from)(p, g, link);
    for (int a = 0; a < k; a++)
        for (int b = 0; b < k; b++)
            joint[a * width + b] = parent[b] * exp(in[a] + table[a * width + b] / tau - sent[b]);
}

/* Scale `chances` to sum to 1, copy them to a padded row, and return what they summed to. */
static double NAME(write_chances)(const ps_passing *p, double *chances, real *row)
{
    double sum = 0;
    for (int a = 0; a < p->k; a++) sum += chances[a];
    for (int a = 0; a < p->k; a++) row[a] = (real)(chances[a] /= sum);
    for (ptrdiff_t a = p->k; a < p->stride; a++) row[a] = 0;
    return sum;
}

static int NAME(forest_sum)(ps_passing *p, const ps_graph *g, const real *unary, double tau,
                            real *marginals, double *value, double weight, double *gradient)
{
    const int k = p->k;
    const ptrdiff_t width = p->width;
    double log_z = 0, *joint = p->scratch + width;
    if (!NAME(has_path)(p, g, unary)) return 1;

    /* Each node keeps the score of its subtree and the message it sent. Later its marginal takes
     * the place of the first. */
    for (ptrdiff_t v = 0; v < g->n_nodes; v++)
        for (int a = 0; a < k; a++) p->beliefs[2 * v * width + a] = unary[v * p->stride + a] / tau;
    for (ptrdiff_t i = g->n_nodes - 1; i >= 0; i--) {
        const int32_t link = g->up[g->order[i]];
        double *below = p->beliefs + 2 * width * g->order[i], *sent = below + width;
        if (ps_should_abort(&p->watch, work_of(p, 4))) return 0;
        const double top = largest(below, k);
        log_z += top;
        for (int a = 0; a < k; a++) below[a] -= top;
        if (link < 0) continue;
        double *parent = p->beliefs + 2 * width * g->ends[link ^ 1];
        NAME(sum_message)(p, g, link, tau, below, sent);
        for (int b = 0; b < k; b++) parent[b] += sent[b];
    }
    for (ptrdiff_t i = 0; i < g->n_nodes; i++) {
        const ptrdiff_t v = g->order[i];
        const int32_t link = g->up[v];
        double *chances = p->beliefs + 2 * width * v;
        if (ps_should_abort(&p->watch, work_of(p, 4))) return 0;
        if (link < 0) {
            for (int a = 0; a < k; a++) chances[a] = exp(chances[a]);
            log_z += log(NAME(write_chances)(p, chances, marginals + v * p->stride));
            continue;
        }
        const double *parent = p->beliefs + 2 * width * g->ends[link ^ 1];
        NAME(joint)(p, g, link, tau, chances, chances + width, parent, joint);
        for (int a = 0; a < k; a++) {
            double sum = 0;
            for (int b = 0; b < k; b++) sum += joint[a * width + b];
            chances[a] = sum;
        }
        NAME(write_chances)(p, chances, marginals + v * p->stride);
        if (gradient) add_joint(p, features_of(p, g, link >> 1), joint, link & 1, weight, gradient);
    }
    *value = tau * log_z;
    return 0;
}

static void NAME(gather)(const ps_passing *p, const ps_graph *g, const real *unary, ptrdiff_t v,
                         double tau, double *belief)
{
    for (int a = 0; a < p->k; a++) belief[a] = unary[v * p->stride + a];
    for (int64_t j = g->starts[v]; j < g->starts[v + 1]; j++) {
        const real *message = (const real *)p->at_links + (ptrdiff_t)g->links[j] * p->width;
        for (int a = 0; a < p->k; a++) belief[a] += message[a];
    }
    const double top = largest(belief, p->k);
    for (int a = 0; a < p->k; a++) belief[a] = (belief[a] - top) / tau;
}

/* Starts from the messages of TRW-S, so that it settles near the labelling that argmax gives. */
static int NAME(loopy_sum)(ps_passing *p, const ps_graph *g, const real *unary, double tau,
                           real *marginals)
{
    const int k = p->k;
    const ptrdiff_t width = p->width;
    real *messages = p->at_links;
    double *belief = p->scratch, *in = belief + width, *out = in + width, change = INFINITY;
    if (NAME(argmax)(p, g, unary, (int32_t *)p->beliefs, NULL)) return 1;

    for (int round = 0; round < BELIEF_SWEEPS && change > BELIEF_TOLERANCE; round++) {
        const int forward = round & 1;
        change = round == 0 ? INFINITY : 0;
        for (ptrdiff_t i = 0; i < g->n_nodes; i++) {
            const ptrdiff_t v = forward ? i : g->n_nodes - 1 - i;
            const int64_t middle = g->starts[v] + g->earlier[v];
            const int64_t stop = forward ? g->starts[v + 1] : middle;
            if (ps_should_stop(&p->watch, work_of(p, 4 * (g->starts[v + 1] - g->starts[v])))) break;
            NAME(gather)(p, g, unary, v, tau, belief);
            for (int64_t j = forward ? middle : g->starts[v]; j < stop; j++) {
                const int32_t link = g->links[j];
                real *message = messages + (link ^ 1) * width;
                for (int a = 0; a < k; a++) in[a] = belief[a] - messages[link * width + a] / tau;
                const double top = largest(in, k);
                for (int a = 0; a < k; a++) in[a] -= top;
                NAME(sum_message)(p, g, link, tau, in, out);
                for (int b = 0; b < k; b++) {
                    const double moved = fabs(out[b] - out[0] - message[b] / tau);
                    change = moved > change ? moved : change;
                    message[b] = (real)(tau * (out[b] - out[0]));
                }
            }
        }
    }
    for (ptrdiff_t v = 0; v < g->n_nodes && !ps_should_abort(&p->watch, k); v++) {
        NAME(gather)(p, g, unary, v, tau, belief);
        for (int a = 0; a < k; a++) belief[a] = exp(belief[a]);
        NAME(write_chances)(p, belief, marginals + v * p->stride);
    }
    return 0;
}
