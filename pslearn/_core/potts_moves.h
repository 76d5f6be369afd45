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
    const ptrdiff_t width = grid->width, pitch = width + 1, begin = net->trees.begin;
    for (ptrdiff_t i = 0; i < grid->height; i++) {
        const REAL *unary = (const REAL *)grid->unary + i * width * grid->stride;
        REAL *excess = net->excess + begin + i * pitch;
        for (ptrdiff_t j = 0; j < width; j++, unary += grid->stride)
            excess[j] = unary[alpha] - unary[labels ? labels[i * width + j] : 0];
    }
    potts_edges all[4];
    potts_directions(grid, all);
    for (int d = 0; d < DEGREE; d += 2) {
        const potts_edges edges = all[d / 2];
        const ptrdiff_t step = net->trees.step[d], apart = edges.down * width + edges.right;
        for (ptrdiff_t i = 0; i < edges.rows; i++) {
            const REAL *coupling = (const REAL *)edges.coupling + i * edges.columns;
            const ptrdiff_t pixel = edges.first + i * width, node = begin + edges.first + i * pitch;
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
    potts_edges all[4];
    potts_directions(grid, all);
    for (int d = 0; d < DEGREE; d += 2) {
        const potts_edges edges = all[d / 2];
        const ptrdiff_t back = net->trees.outward[SINK][d];
        for (ptrdiff_t i = 0; i < edges.rows; i++, flow += edges.columns) {
            const ptrdiff_t node = net->trees.begin + edges.first + i * (grid->width + 1);
            const REAL *capacity = net->capacity + node * DEGREE;
            for (ptrdiff_t j = 0; j < edges.columns; j++)
                flow[j] = (capacity[j * DEGREE + back] - capacity[j * DEGREE + d]) / 2;
        }
    }
}

static void NAME(cut)(NAME(network) *net, const potts_grid *grid, const int32_t *labels,
                      int alpha, REAL *flow, int has_flow)
{
    NAME(load)(net, grid, labels, alpha, has_flow ? flow : NULL);
    NAME(max_flow)(net);
    if (flow)
        NAME(save_flow)(net, grid, flow);
}

static void NAME(argmax)(const potts_grid *grid, int32_t *labels, const layout *memory, int resume)
{
    NAME(network) net = {memory->capacity, memory->excess, memory->trees};
    REAL *flows = memory->flows;
    if (grid->n_labels == 2) {
        NAME(cut)(&net, grid, NULL, 1, flows, resume && flows);
        for (ptrdiff_t i = 0; i < grid->height; i++) {
            const uint8_t *side = net.trees.side + net.trees.begin + i * (grid->width + 1);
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
        NAME(cut)(&net, grid, labels, alpha, flow, flow && (resume || move >= grid->n_labels));
        settled = take_move(grid, &net.trees, alpha, labels) ? 1 : settled + 1;
    }
    memcpy(memory->labels, labels, grid->height * grid->width * sizeof *labels);
}

#undef REAL
#undef DEGREE
#undef NAME
