/* Maximum flow on a grid, by two search trees (Boykov and Kolmogorov, 2004).

   A template: the includer defines REAL, DEGREE (4, 6 or 8) and NAME(x).

   No edge list exists. The slices' rows follow each other, framed by nodes that have no capacity,
   so the neighbour of node p in direction d is always p + step[d], and d ^ 1 is the way back. A
   step from a slice's last row into the next slice has no capacity either. A node's two terminal
   edges are one number, its excess: positive from the source, negative to the sink. An excess may
   be infinite, since every augmenting path holds an edge between pixels, and those are finite. */

typedef struct {
    REAL *capacity; /* DEGREE to a node: what may still flow out of it */
    REAL *excess;
    forest trees;
} NAME(network);

/* Send what can be sent over single edges. Most paths in a noisy image are that short. */
static void NAME(cancel_neighbours)(NAME(network) *net, ptrdiff_t begin, ptrdiff_t end)
{
    REAL *capacity = net->capacity, *excess = net->excess;
    const forest *trees = &net->trees;
    for (ptrdiff_t p = begin; p < end; p++) {
        for (int d = 0; d < DEGREE; d += 2) {
            const ptrdiff_t q = p + trees->step[d];
            const REAL here = excess[p], there = excess[q];
            if (!(here * there < 0))
                continue;
            REAL *out = capacity + p * DEGREE + d, *back = capacity + q * DEGREE + (d ^ 1);
            const REAL most = MIN(MAX(here, there), -MIN(here, there));
            const REAL flow = here > 0 ? MIN(most, *out) : -MIN(most, *back);
            *out -= flow;
            *back += flow;
            excess[p] = here - flow;
            excess[q] = there + flow;
        }
    }
}

/* Make each node with an excess a root. */
static void NAME(plant)(NAME(network) *net, ptrdiff_t begin, ptrdiff_t end)
{
    forest *trees = &net->trees;
    const REAL *excess = net->excess;
    uint8_t *side = trees->side;
    for (ptrdiff_t p = begin; p < end; p++)
        side[p] = (uint8_t)((excess[p] > 0) * SOURCE + (excess[p] < 0) * SINK);
    memset(trees->parent + begin, ROOT, end - begin);
    memset(trees->depth + begin, 0, (end - begin) * sizeof *trees->depth);
}

/* Queue the nodes that can grow: those with room towards something outside their own tree. */
static void NAME(wake)(NAME(network) *net, ptrdiff_t begin, ptrdiff_t end)
{
    forest *trees = &net->trees;
    const uint8_t *side = trees->side;
    for (ptrdiff_t p = begin; p < end; p++) {
        const int own = side[p];
        int differs = 0, open = 0;
        for (int d = 0; d < DEGREE; d++)
            differs |= side[p + trees->step[d]] ^ own;
        if (!differs || own == FREE)
            continue;
        const REAL *capacity = net->capacity + p * DEGREE;
        for (int d = 0; d < DEGREE; d++)
            open |= (side[p + trees->step[d]] != own) & (capacity[trees->outward[own][d]] > 0);
        if (open)
            activate(trees, p);
    }
}

/* The most that can flow between node p and the terminal of its tree, up to `most`. */
static inline REAL NAME(bottleneck)(const NAME(network) *net, ptrdiff_t p, int own, REAL most)
{
    const forest *trees = &net->trees;
    const ptrdiff_t *inward = trees->outward[OPPOSITE(own)];
    for (int d; (d = trees->parent[p]) != ROOT; p += trees->step[d])
        most = MIN(most, net->capacity[p * DEGREE + inward[d]]);
    return MIN(most, own == SOURCE ? net->excess[p] : -net->excess[p]);
}

/* Send `flow` between node p and the terminal of its tree. A full edge leaves an orphan. */
static inline void NAME(push)(NAME(network) *net, ptrdiff_t p, int own, REAL flow)
{
    forest *trees = &net->trees;
    const ptrdiff_t *inward = trees->outward[OPPOSITE(own)], *outward = trees->outward[own];
    for (int d; (d = trees->parent[p]) != ROOT; p += trees->step[d]) {
        REAL *capacity = net->capacity + p * DEGREE;
        capacity[outward[d]] += flow;
        if ((capacity[inward[d]] -= flow) <= 0)
            abandon(trees, p);
    }
    if ((net->excess[p] -= own == SOURCE ? flow : -flow) == 0)
        abandon(trees, p);
}

/* Give orphan p the shallowest parent that still reaches a root, or else free it. */
static inline void NAME(adopt)(NAME(network) *net, ptrdiff_t p)
{
    forest *trees = &net->trees;
    const int own = trees->side[p];
    const REAL *capacity = net->capacity + p * DEGREE;
    const ptrdiff_t *inward = trees->outward[OPPOSITE(own)];
    unsigned kin = 0, open = 0;
    for (int d = 0; d < DEGREE; d++) {
        kin |= (unsigned)(trees->side[p + trees->step[d]] == own) << d;
        open |= (unsigned)(capacity[inward[d]] > 0) << d;
    }
    int best = ORPHAN;
    uint32_t least = UNREACHED;
    for (unsigned rest = kin & open; rest; rest &= rest - 1) {
        const int d = lowest_bit(rest);
        const uint32_t depth = depth_of(trees, p + trees->step[d]);
        best = depth < least ? d : best;
        least = MIN(depth, least);
    }
    if (best != ORPHAN) {
        trees->parent[p] = (uint8_t)best;
        trees->depth[p] = (dated_depth){trees->clock, least + 1};
        return;
    }
    trees->side[p] = FREE;
    for (; kin; kin &= kin - 1) {
        const int d = lowest_bit(kin);
        const ptrdiff_t q = p + trees->step[d];
        if (open >> d & 1)
            activate(trees, q);
        if (trees->parent[q] == (d ^ 1))
            abandon(trees, q);
    }
}

/* Fill the path through the edge in direction d from p, of the source's tree, to the sink's. */
static void NAME(augment)(NAME(network) *net, ptrdiff_t p, int d)
{
    forest *trees = &net->trees;
    const ptrdiff_t q = p + trees->step[d];
    REAL flow = net->capacity[p * DEGREE + d];
    flow = NAME(bottleneck)(net, p, SOURCE, flow);
    flow = NAME(bottleneck)(net, q, SINK, flow);
    net->capacity[p * DEGREE + d] -= flow;
    net->capacity[q * DEGREE + (d ^ 1)] += flow;
    NAME(push)(net, p, SOURCE, flow);
    NAME(push)(net, q, SINK, flow);
    tick(trees);
    ptrdiff_t work = (ptrdiff_t)trees->depth[p].depth + trees->depth[q].depth;
    for (; !is_empty(&trees->orphans); work++)
        NAME(adopt)(net, take(&trees->orphans));
    trees->orphans.head = trees->orphans.tail = 0; /* so that it stays in the cache */
    trees->watch->work += work;
}

/* Grow the trees from the queued nodes, and fill each path where they meet, until none is left. */
static void NAME(grow)(NAME(network) *net)
{
    forest *trees = &net->trees;
    uint8_t *side = trees->side;
    while (!is_empty(&trees->active) && !ps_should_stop(trees->watch, 1)) {
        const ptrdiff_t p = take(&trees->active);
        const REAL *capacity = net->capacity + p * DEGREE;
        const int own = side[p];
        const ptrdiff_t *outward = trees->outward[own];
        while (side[p] != FREE) {
            unsigned open = 0;
            for (int d = 0; d < DEGREE; d++)
                open |= (unsigned)((side[p + trees->step[d]] != own) & (capacity[outward[d]] > 0))
                        << d;
            int bridge = -1;
            for (; open; open &= open - 1) {
                const int d = lowest_bit(open);
                const ptrdiff_t q = p + trees->step[d];
                if (side[q] != FREE) {
                    bridge = d;
                    continue;
                }
                side[q] = (uint8_t)own;
                trees->parent[q] = (uint8_t)(d ^ 1);
                trees->depth[q] = (dated_depth){trees->depth[p].date, trees->depth[p].depth + 1};
                activate(trees, q);
            }
            if (bridge < 0)
                break;
            if (own == SOURCE)
                NAME(augment)(net, p, bridge);
            else
                NAME(augment)(net, p + trees->step[bridge], bridge ^ 1);
        }
        trees->waiting[p] = 0;
    }
}

/* Afterwards the source's tree holds just the nodes that the source can still reach, which is the
   smallest source side of any minimum cut. False if the watch has cut it short. */
static int NAME(max_flow)(NAME(network) *net)
{
    forest *trees = &net->trees;
    const ptrdiff_t end = trees->end;
    trees->clock = 0;
    for (ptrdiff_t p = trees->begin; p < end && !ps_should_stop(trees->watch, RUN); p += RUN) {
        NAME(cancel_neighbours)(net, p, MIN(p + RUN, end));
        NAME(plant)(net, p, MIN(p + RUN, end));
    }
    for (ptrdiff_t p = trees->begin; p < end && !ps_should_stop(trees->watch, RUN); p += RUN)
        NAME(wake)(net, p, MIN(p + RUN, end));
    NAME(grow)(net);
    return trees->watch->verdict == PS_GO_ON;
}
