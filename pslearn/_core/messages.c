/* Both precisions of the message-passing kernels, and what does not depend on the precision. */

#include "messages.h"

#include <float.h>
#include <math.h>
#include <string.h>

#if defined(__GNUC__)
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static __inline
#endif
#if defined(_MSC_VER)
#define restrict __restrict
#endif

/* Rows are short, so the 16-byte vectors that every CPU has serve well, with no dispatch. */
#if defined(__GNUC__)
#define VECTOR __attribute__((vector_size(16), aligned(4), may_alias))
#else
#define VECTOR
#endif
#if defined(__GNUC__) && defined(__SSE2__)
#include <emmintrin.h>
#define larger_float _mm_max_ps
#define larger_double _mm_max_pd
#elif defined(__GNUC__)
#define larger_float(a, b) BLEND(a, b, (a) > (b))
#define larger_double larger_float
#define BLEND(a, b, m) ((vec)(((__typeof__(m))(a) & (m)) | ((__typeof__(m))(b) & ~(m))))
#else
#define larger_float(a, b) ((a) > (b) ? (a) : (b))
#define larger_double larger_float
#endif
#define vec NAME(vector)
#define LANES ((int)(sizeof(vec) / sizeof(real)))
#define AT(address) (*(vec *)(address))
#define EACH(j, width) for (int j = 0; j < (width); j += LANES)

/* Below this spread of a table, in units of tau, no sum of its factors can underflow. */
#define SAFE_SPREAD 600.0
/* TRW-S stops when a round closes less than this share of the gap. */
#define STALLED 2e-3
#define POLISH_SWEEPS 5
#define BELIEF_SWEEPS 20
#define BELIEF_TOLERANCE 1e-3

INLINE int64_t kind_of(const ps_graph *g, int32_t edge)
{
    return g->kinds ? g->kinds[edge] : g->first_edge + edge;
}

INLINE const float *features_of(const ps_passing *p, const ps_graph *g, int32_t edge)
{
    return p->features + kind_of(g, edge) * p->n_features;
}

/* The work of sending this many messages, in the units of the watch. */
INLINE ptrdiff_t work_of(const ps_passing *p, ptrdiff_t n_messages)
{
    return n_messages * (1 + (ptrdiff_t)p->k * p->width / 64);
}

INLINE double largest(const double *x, int k)
{
    double top = x[0];
    for (int a = 1; a < k; a++) top = x[a] > top ? x[a] : top;
    return top;
}

static void add_pair(const ps_passing *p, const float *features, int a, int b, double weight,
                     double *gradient)
{
    if (p->symmetric) weight /= 2;
    for (ptrdiff_t f = 0; f < p->n_features; f++) {
        if (features[f] == 0) continue;
        gradient[(f * p->k + a) * p->stride + b] += weight * features[f];
        if (p->symmetric) gradient[(f * p->k + b) * p->stride + a] += weight * features[f];
    }
}

/* `joint` is (k, width), with rows for the edge's second end if `flipped`. */
static void add_joint(const ps_passing *p, const float *features, const double *joint, int flipped,
                      double weight, double *gradient)
{
    const int k = p->k, width = p->width;
    if (p->symmetric) weight /= 2;
    for (ptrdiff_t f = 0; f < p->n_features; f++) {
        if (features[f] == 0) continue;
        const double scale = weight * features[f];
        for (int a = 0; a < k; a++) {
            double *row = gradient + (f * k + a) * p->stride;
            if (p->symmetric || !flipped)
                for (int b = 0; b < k; b++) row[b] += scale * joint[a * width + b];
            if (p->symmetric || flipped)
                for (int b = 0; b < k; b++) row[b] += scale * joint[b * width + a];
        }
    }
}

#define real float
#define EPSILON FLT_EPSILON
#define NAME(x) x##_float
#include "messages_max.h"
#include "messages_sum.h"
#undef real
#undef EPSILON
#undef NAME

#define real double
#define EPSILON DBL_EPSILON
#define NAME(x) x##_double
#include "messages_max.h"
#include "messages_sum.h"

int ps_graph_argmax(ps_passing *p, const ps_graph *g, const void *unary, int32_t *labels,
                    double *bound)
{
    return p->wide ? argmax_double(p, g, unary, labels, bound)
                   : argmax_float(p, g, unary, labels, bound);
}

int ps_graph_marginals(ps_passing *p, const ps_graph *g, const void *unary, double tau,
                       void *marginals, double *value, double weight, double *gradient)
{
    if (g->is_forest)
        return p->wide ? forest_sum_double(p, g, unary, tau, marginals, value, weight, gradient)
                       : forest_sum_float(p, g, unary, tau, marginals, value, weight, gradient);
    *value = NAN;
    return p->wide ? loopy_sum_double(p, g, unary, tau, marginals)
                   : loopy_sum_float(p, g, unary, tau, marginals);
}

void ps_graph_add_difference(const ps_passing *p, const ps_graph *g, const int32_t *plus,
                             const int32_t *minus, double weight, double *gradient)
{
    for (int32_t e = 0; e < g->n_edges; e++) {
        const int32_t u = g->ends[2 * e], v = g->ends[2 * e + 1];
        if (minus && plus[u] == minus[u] && plus[v] == minus[v]) continue;
        add_pair(p, features_of(p, g, e), plus[u], plus[v], weight, gradient);
        if (minus) add_pair(p, features_of(p, g, e), minus[u], minus[v], -weight, gradient);
    }
}
