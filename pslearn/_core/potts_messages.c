/* Message passing on a Potts grid: a bound on the best score, and approximate marginals.

   Both sweep the pixels forwards and then backwards, and a pixel writes to the neighbours that the
   sweep has still to visit. A message costs one step a label, since all changes cost the same. */
#include "potts.h"

#include <math.h>
#include <stdlib.h>

/* Keeps a product of eight messages within double precision. */
#define MIN_AFFINITY 1e-30
#define SETTLED 1e-3 /* the change in a message, which sums to one, at which sweeps stop */

typedef struct {
    ptrdiff_t pixel, edge;
    int direction; /* even ones lead to later pixels, and direction ^ 1 leads back */
} neighbour;

static void list_directions(const potts_grid *grid, potts_edges all[4])
{
    for (int d = 0; d < grid->n_directions; d++)
        all[d] = potts_direction(grid, d);
}

static inline int neighbours_of(const potts_grid *grid, const potts_edges *all, ptrdiff_t p,
                                neighbour found[8])
{
    /* Pixel numbers fit 32 bits, in which division is quicker. */
    const uint32_t row = (uint32_t)p / (uint32_t)grid->width, z = row / (uint32_t)grid->height;
    const ptrdiff_t i = row - z * grid->height, j = p - row * grid->width;
    int count = 0;
    for (int d = 0; d < 2 * grid->n_directions; d++) {
        const potts_edges *edges = all + d / 2;
        const ptrdiff_t edge = potts_edge_at(grid, edges, d & 1, z, i, j);
        if (edge >= 0)
            found[count++] = (neighbour){d & 1 ? p - edges->apart : p + edges->apart, edge, d};
    }
    return count;
}

static double largest(const double *values, int n)
{
    double top = -INFINITY;
    for (int k = 0; k < n; k++)
        top = values[k] > top ? values[k] : top;
    return top;
}

/* One sweep of sequential tree-reweighted message passing (Kolmogorov, 2006). Each pixel hands
   equal shares of its scores to the edges ahead of it. What it keeps, and what those edges pass on,
   are each at most their maximum, and the maxima add up to the bound. An edge holds one message,
   which always points at the end that the sweep reaches next. */
static double bounding_sweep(const potts_grid *grid, int backwards, double *messages,
                             double *belief, ps_watch *watch)
{
    potts_edges all[4];
    list_directions(grid, all);
    const int n_directions = grid->n_directions, n_labels = grid->n_labels;
    const ptrdiff_t n = potts_n_pixels(grid);
    double bound = 0;
    for (ptrdiff_t visited = 0; visited < n; visited++) {
        const ptrdiff_t p = backwards ? n - 1 - visited : visited;
        neighbour near[8];
        double *message[8];
        const int count = neighbours_of(grid, all, p, near);
        if (ps_should_stop(watch, n_labels))
            return INFINITY;
        int ahead = 0;
        for (int k = 0; k < n_labels; k++)
            belief[k] = potts_at(grid->unary, p * grid->stride + k, grid->wide);
        for (int a = 0; a < count; a++) {
            const int d = near[a].direction;
            message[a] = messages + ((d & 1 ? near[a].pixel : p) * n_directions + d / 2) * n_labels;
            ahead += (d & 1) == backwards;
            for (int k = 0; k < n_labels; k++)
                belief[k] += message[a][k];
        }
        const int shares = ahead > count - ahead ? ahead : count - ahead;
        bound += largest(belief, n_labels) * (shares ? (double)(shares - ahead) / shares : 1);
        for (int a = 0; a < count; a++) {
            if ((near[a].direction & 1) != backwards)
                continue;
            const double floor =
                -potts_at(all[near[a].direction / 2].coupling, near[a].edge, grid->wide);
            for (int k = 0; k < n_labels; k++)
                message[a][k] = belief[k] / shares - message[a][k];
            const double top = largest(message[a], n_labels);
            for (int k = 0; k < n_labels; k++)
                message[a][k] = message[a][k] - top > floor ? message[a][k] - top : floor;
            bound += top;
        }
    }
    return bound;
}

int potts_bound(const potts_grid *grid, int max_sweeps, double enough, double *bound,
                ps_watch *watch)
{
    const int status = potts_check(grid, watch);
    if (status != POTTS_OK)
        return status;
    const size_t n_messages = (size_t)potts_n_pixels(grid) * grid->n_directions;
    double *messages = calloc(n_messages + 1, grid->n_labels * sizeof(double));
    if (!messages)
        return POTTS_NO_MEMORY;
    *bound = INFINITY;
    for (int sweep = 0; sweep < max_sweeps && *bound > enough && !watch->verdict; sweep++) {
        double *belief = messages + n_messages * grid->n_labels;
        *bound = fmin(*bound, bounding_sweep(grid, sweep & 1, messages, belief, watch));
    }
    free(messages);
    return watch->verdict == PS_ABORT ? POTTS_UNSUPPORTED : POTTS_OK;
}

typedef struct {
    float *messages;   /* (pixels, degree, labels): what each pixel hears from each direction */
    float *affinities; /* (pixels, degree): exp(-coupling / tau) */
    double *prior;     /* (pixels, labels): exp(unary / tau), at most one */
    double *belief, *cavity;
    ps_watch *watch;
} beliefs;

static inline void gather(const beliefs *state, ptrdiff_t p, int degree, int n_labels)
{
    const float *heard = state->messages + p * degree * n_labels;
    for (int k = 0; k < n_labels; k++) {
        double product = state->prior[p * n_labels + k];
        for (int d = 0; d < degree; d++)
            product *= heard[d * n_labels + k];
        state->belief[k] = product;
    }
}

/* One sweep of sum-product belief propagation. Returns the largest change in a message. */
static double believing_sweep(const potts_grid *grid, int backwards, const beliefs *state)
{
    potts_edges all[4];
    list_directions(grid, all);
    const int degree = 2 * grid->n_directions, n_labels = grid->n_labels;
    const ptrdiff_t n = potts_n_pixels(grid);
    double change = 0;
    for (ptrdiff_t visited = 0; visited < n; visited++) {
        const ptrdiff_t p = backwards ? n - 1 - visited : visited;
        if (ps_should_stop(state->watch, n_labels))
            break;
        gather(state, p, degree, n_labels);
        for (int d = backwards; d < degree; d += 2) {
            const double affinity = state->affinities[p * degree + d];
            if (affinity == 0) /* no neighbour there */
                continue;
            const ptrdiff_t q = backwards ? p - all[d / 2].apart : p + all[d / 2].apart;
            const float *heard = state->messages + (p * degree + d) * n_labels;
            float *told = state->messages + (q * degree + (d ^ 1)) * n_labels;
            double total = 0;
            for (int k = 0; k < n_labels; k++)
                total += state->cavity[k] = state->belief[k] / heard[k];
            const double scale = 1 / (1 + (n_labels - 1) * affinity);
            const double slope = scale * (1 - affinity) / total;
            for (int k = 0; k < n_labels; k++) {
                const double value = scale * affinity + slope * state->cavity[k];
                change = fabs(value - told[k]) > change ? fabs(value - told[k]) : change;
                told[k] = (float)value;
            }
        }
    }
    return change;
}

static void start_beliefs(const potts_grid *grid, double tau, const beliefs *state)
{
    potts_edges all[4];
    list_directions(grid, all);
    const int degree = 2 * grid->n_directions, n_labels = grid->n_labels;
    const ptrdiff_t n = potts_n_pixels(grid);
    for (ptrdiff_t p = 0; p < n && !ps_should_abort(state->watch, n_labels); p++) {
        double *prior = state->prior + p * n_labels;
        for (int k = 0; k < n_labels; k++)
            prior[k] = potts_at(grid->unary, p * grid->stride + k, grid->wide);
        const double top = largest(prior, n_labels);
        for (int k = 0; k < n_labels; k++)
            prior[k] = prior[k] == top ? 1 : exp((prior[k] - top) / tau);
        for (ptrdiff_t m = 0; m < (ptrdiff_t)degree * n_labels; m++)
            state->messages[p * degree * n_labels + m] = 1.0f / n_labels;
        neighbour near[8];
        const int count = neighbours_of(grid, all, p, near);
        for (int a = 0; a < count; a++) {
            const int d = near[a].direction;
            if (d & 1)
                continue;
            const double coupling = potts_at(all[d / 2].coupling, near[a].edge, grid->wide);
            state->affinities[p * degree + d] = state->affinities[near[a].pixel * degree + d + 1] =
                (float)fmax(exp(-coupling / tau), MIN_AFFINITY);
        }
    }
}

int potts_marginals(const potts_grid *grid, double tau, int max_sweeps, void *marginals,
                    ps_watch *watch)
{
    int status = tau > 0 && tau < INFINITY ? potts_check(grid, watch) : POTTS_UNSUPPORTED;
    if (status != POTTS_OK)
        return status;
    const int degree = 2 * grid->n_directions, n_labels = grid->n_labels;
    const ptrdiff_t n = potts_n_pixels(grid);
    beliefs state = {
        .messages = calloc(n + 1, sizeof(float) * degree * n_labels),
        .affinities = calloc(n + 1, sizeof(float) * degree),
        .prior = calloc(n + 2, sizeof(double) * n_labels),
        .watch = watch,
    };
    if (state.messages && state.affinities && state.prior) {
        state.belief = state.prior + n * n_labels;
        state.cavity = state.belief + n_labels;
        start_beliefs(grid, tau, &state);
        for (int sweep = 0; sweep < max_sweeps; sweep++)
            if (believing_sweep(grid, sweep & 1, &state) < SETTLED && sweep > 0)
                break;
        for (ptrdiff_t p = 0; p < n && !ps_should_abort(watch, n_labels); p++) {
            gather(&state, p, degree, n_labels);
            double total = 0;
            for (int k = 0; k < n_labels; k++)
                total += state.belief[k];
            for (ptrdiff_t k = 0; k < grid->stride; k++) {
                const double chance = k < n_labels ? state.belief[k] / total : 0;
                if (grid->wide)
                    ((double *)marginals)[p * grid->stride + k] = chance;
                else
                    ((float *)marginals)[p * grid->stride + k] = (float)chance;
            }
        }
    } else {
        status = POTTS_NO_MEMORY;
    }
    free(state.messages);
    free(state.affinities);
    free(state.prior);
    return watch->verdict == PS_ABORT ? POTTS_UNSUPPORTED : status;
}
