/* Kernels whose lanes hold separate small problems, since one would leave a vector mostly empty:
 * the yes-or-no labels of an example, or several chains with few labels.
 *
 * A `void *` is an array of the table's float width.
 */
#ifndef PSLEARN_ACROSS_H
#define PSLEARN_ACROSS_H

#include <stddef.h>
#include <stdint.h>

/* The loss of a label whose score of "yes" over "no" is m, less a constant:
 *     slope * m + the sum over both terms of weight * tau * log(1 + exp((m + shift) / tau))
 * At tau = 0 a term is weight * max(m + shift, 0). Each array has an entry for each column. */
typedef struct {
    const void *prior, *slope, *weight[2], *shift[2]; /* m is a score plus its prior */
    double tau[2];
    int n_terms;
} ps_binary_loss;

#define PS_MOST_CHAIN_STATES 13 /* with more, one chain fills a vector well enough */
#define PS_MOST_LANES 16

/* Stacked chains. A part's scores are `stride` apart, and need no padding. */
typedef struct {
    const void *unary, *pairwise; /* the latter as in ps_chain */
    ptrdiff_t n_states, stride;
    const int64_t *offsets;
} ps_chains;

typedef struct {
    ptrdiff_t n_lanes;
    /* Sets `residual` to weight * the gradient and `norm` to its square. Returns the loss. */
    double (*binary_loss)(const ps_binary_loss *loss, const void *scores, ptrdiff_t n_labels,
                          ptrdiff_t stride, double weight, void *residual, float *norm);
    /* Lane k decodes the chains from firsts[k] to firsts[k + 1], at most `n_steps` parts in all,
     * with the arithmetic and the ties of ps_kernels.viterbi. `work` holds 3 (n_steps + 1)
     * aligned vectors. Returns 1, and no labels, if a score or a best path is not finite, or if
     * it has no code for so many states. It is NULL where vectors have under four lanes. */
    int (*viterbi)(const ps_chains *chains, const int64_t *firsts, ptrdiff_t n_steps, void *work,
                   int32_t *labels);
} ps_across_kernels;

/* Rows of `stride` columns are then a whole number of vectors. */
const ps_across_kernels *ps_across_select(int path, int wide, ptrdiff_t stride);

#endif
