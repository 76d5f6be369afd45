/* The best labelling of a Potts grid as one cut, or as a series of expansion moves (Boykov,
   Veksler and Zabih, 2001). A template, like potts_flow.h.

   In a move, the pixels on the source side take the label `alpha` and the others keep theirs. Any
   flow within the capacities is a valid start for a cut, so each label's last flow is kept: late
   moves differ little from the ones before, and cost little more than loading them. */

#include "potts_flow.h"

/* Set the capacities and excesses of the move to `alpha`. Without `labels`, every pixel has 0. */
static void NAME(load)(NAME(network) *net, const potts_grid *grid, const int32_t *labels,
                       int alpha, const REAL *flow)
{
    const forest *trees = &net->trees;
    const ptrdiff_t width = grid->width;
    for (ptrdiff_t r = 0; r < potts_n_rows(grid) && !ps_should_stop(trees->watch, width); r++) {
        const REAL *unary = (const REAL *)grid->unary + r * width * grid->stride;
        REAL *excess = net->excess + trees->begin + r * trees->pitch;
        for (ptrdiff_t j = 0; j < width; j++, unary += grid->stride)
            excess[j] = unary[alpha] - unary[labels ? labels[r * width + j] : 0];
    }
    for (int d = 0; d < DEGREE; d += 2) {
        const potts_edges edges = potts_direction(grid, d / 2);
        const ptrdiff_t step = trees->step[d], apart = edges.apart;
        for (ptrdiff_t i = 0; i < edges.n_lines && !ps_should_stop(trees->watch, width); i++) {
            const REAL *coupling = (const REAL *)edges.coupling + i * edges.columns;
            const ptrdiff_t pixel = potts_start_of(grid, &edges, i);
            const ptrdiff_t node = first_node(trees, &edges, i);
            REAL *capacity = net->capacity + node * DEGREE, *excess = net->excess + node;
            for (ptrdiff_t j = 0; j < edges.columns; j++) {
                REAL weight = coupling[j];
                if (labels && labels[pixel + j] != labels[pixel + j + apart]) {
                    /* The pair gains its coupling if both end at alpha. For two free pixels,
                       x y = (x + y - [x != y]) / 2; beside alpha, the free one gains it all. */
                    const int free_p = labels[pixel + j] != alpha;
                    const int free_q = labels[pixel + j + apart] != alpha;
                    const REAL share = free_p && free_q ? weight / 2 : weight;
                    excess[j] += share * free_p;
                    excess[j + step] += share * free_q;
                    weight -= share;
                } else if (labels && labels[pixel + j] == alpha) {
                    weight = 0;
                }
                REAL sent = 0;
                if (flow) {
                    sent = MAX(-weight, MIN(weight, flow[j]));
                    excess[j] -= sent;
                    excess[j + step] += sent;
                }
                capacity[j * DEGREE + d] = weight - sent;
                capacity[(j + step) * DEGREE + (d ^ 1)] = weight + sent;
            }
            if (flow)
                flow += edges.columns;
        }
    }
}

static void NAME(save_flow)(const NAME(network) *net, const potts_grid *grid, REAL *flow)
{
    for (int d = 0; d < DEGREE; d += 2) {
        const potts_edges edges = potts_direction(grid, d / 2);
        const ptrdiff_t back = net->trees.outward[SINK][d];
        for (ptrdiff_t i = 0; i < edges.n_lines; i++, flow += edges.columns) {
            const REAL *capacity = net->capacity + first_node(&net->trees, &edges, i) * DEGREE;
            for (ptrdiff_t j = 0; j < edges.columns; j++)
                flow[j] = (capacity[j * DEGREE + back] - capacity[j * DEGREE + d]) / 2;
        }
    }
}

/* False if the watch has cut it short. */
static int NAME(cut)(NAME(network) *net, const potts_grid *grid, const int32_t *labels, int alpha,
                     REAL *flow, int has_flow)
{
    NAME(load)(net, grid, labels, alpha, has_flow ? flow : NULL);
    if (!NAME(max_flow)(net))
        return 0;
    if (flow)
        NAME(save_flow)(net, grid, flow);
    return 1;
}

static void NAME(argmax)(const potts_grid *grid, int32_t *labels, const layout *memory, int resume)
{
    NAME(network) net = {memory->capacity, memory->excess, memory->trees};
    REAL *flows = memory->flows;
    if (grid->n_labels == 2) {
        if (!NAME(cut)(&net, grid, NULL, 1, flows, resume && flows)) {
            start_labels(grid, NULL, labels);
            return;
        }
        for (ptrdiff_t i = 0; i < potts_n_rows(grid); i++) {
            const uint8_t *side = net.trees.side + net.trees.begin + i * net.trees.pitch;
            for (ptrdiff_t j = 0; j < grid->width; j++)
                labels[i * grid->width + j] = side[j] == SOURCE;
        }
        return;
    }
    start_labels(grid, resume ? memory->labels : NULL, labels);
    /* Stop once no label can expand. One that has just expanded cannot. */
    for (ptrdiff_t move = 0, settled = 0; settled < grid->n_labels; move++) {
        const int alpha = (int)(move % grid->n_labels);
        REAL *flow = flows ? flows + alpha * memory->n_edges : NULL;
        const int has_flow = flow && (resume || move >= grid->n_labels);
        if (!NAME(cut)(&net, grid, labels, alpha, flow, has_flow))
            break;
        settled = take_move(grid, &net.trees, alpha, labels) ? 1 : settled + 1;
    }
    memcpy(memory->labels, labels, potts_n_pixels(grid) * sizeof *labels);
}

#undef REAL
#undef DEGREE
#undef NAME
