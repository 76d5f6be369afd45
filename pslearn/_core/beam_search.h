/* Approximate Viterbi and forward-backward for chains with many labels, in float32.
 *
 * Every label of a part is scored, but only from the `width` best labels of the part before. So a
 * step reads `width` rows of the transitions, and nothing is derived from all of them in advance. */
#ifndef PSLEARN_BEAM_SEARCH_H
#define PSLEARN_BEAM_SEARCH_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    ptrdiff_t n_states, stride, width;
    const float *pairwise;    /* n_states from-to rows, a start row, an end row */
    unsigned char *used_rows; /* set for each row of a gradient that is added to */
} ps_beam;

/* Each returns 0 if the beam found no path, or cannot vouch for its numbers. */
typedef struct {
    int (*viterbi)(const ps_beam *beam, const float *unary, ptrdiff_t n, void *work,
                   int32_t *labels);
    int (*marginals)(const ps_beam *beam, const float *unary, ptrdiff_t n, double tau, void *work,
                     float *out, double *value, double weight, double *gradient);
} ps_beam_kernels;

/* The bytes of `work` for `n` parts. */
size_t ps_beam_work(const ps_beam *beam, ptrdiff_t n, int for_marginals);
const ps_beam_kernels *ps_beam_select(int path, ptrdiff_t stride);

#endif
