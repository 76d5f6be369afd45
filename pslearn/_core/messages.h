/* Message passing on one graph: exact on forests, TRW-S and belief propagation on the rest. */

#ifndef PSLEARN_MESSAGES_H
#define PSLEARN_MESSAGES_H

#include <stddef.h>
#include <stdint.h>

#include "watch.h"

/* A link is one end of an edge: 2e is the first end of edge e, and link ^ 1 is the other end. */
typedef struct {
    int32_t n_nodes, n_edges;
    const int32_t *ends;    /* the node at each link */
    const int64_t *starts;  /* links[starts[v]:starts[v + 1]] are the links at node v ... */
    const int32_t *links;
    const int32_t *earlier; /* ... and the first earlier[v] of them lead to lower nodes */
    const int32_t *order;   /* forests: parents before children */
    const int32_t *up;      /* forests: each node's link to its parent, or -1 */
    const int32_t *kinds;   /* each edge's feature row; if NULL, first_edge + e */
    int64_t first_edge;
    int is_forest;
} ps_graph;

/* What one place in the cache of pairwise tables holds. */
typedef struct {
    int64_t kind, version;
    double top, bottom; /* the table's extremes, once has_extremes is set */
    double tau;         /* of its factors; 0 when there are none */
    int has_transpose, has_extremes;
} ps_slot;

/* Pairwise scores and workspace. `real` is double if `wide`, and else float. */
typedef struct {
    int wide, symmetric, max_sweeps;
    int k, width; /* states, and that rounded up to a multiple of 4 */
    ptrdiff_t stride, n_features;
    const float *features;
    const void *weights; /* real (n_features * k, stride) */
    int64_t version;     /* changes with the weights */

    int64_t slot_mask;
    ps_slot *slots;
    void *tables;    /* real (slots, 2, k, width): each table and its transpose */
    double *factors; /* (slots, 2, k, width): exp((table - top) / tau) */

    void *at_nodes;  /* real (nodes, width) */
    void *at_links;  /* real (links, width): the message that arrives there; loopy graphs only */
    double *beliefs; /* (nodes, 2, width); marginals only */
    int32_t *trial;  /* (nodes,) */
    double *scratch; /* (k + 4, width) */
    ps_watch watch;  /* a new one for each call */
} ps_passing;

/* These return 0, or 1 when some node has no allowed state. `bound` may be NULL. A hurry cuts
 * the sweeps over a loopy graph short. After an abort the outputs hold nothing of use. */
int ps_graph_argmax(ps_passing *p, const ps_graph *g, const void *unary, int32_t *labels,
                    double *bound);
int ps_graph_marginals(ps_passing *p, const ps_graph *g, const void *unary, double tau,
                       void *marginals, double *value, double weight, double *gradient);

void ps_graph_add_difference(const ps_passing *p, const ps_graph *g, const int32_t *plus,
                             const int32_t *minus, double weight, double *gradient);

#endif
