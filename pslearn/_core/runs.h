/* Chains whose runs (stretches of one state) have a score for their length. */

#ifndef PSLEARN_RUNS_H
#define PSLEARN_RUNS_H

#include <stddef.h>
#include <stdint.h>

#define PS_MAX_LENGTH_ROWS 24

/* Tables have `stride` columns, of float64 if `wide` and else float32.
 *
 * `pairwise` has n_states rows of transitions, a row of starts, a row of ends, and then
 * `n_length_rows` rows. A run earns length row b if it has at most 2^b parts and touches neither
 * end of the sequence, where its true length is not known. */
typedef struct {
    ptrdiff_t n_states, stride, n;
    int n_length_rows, wide;
    const void *pairwise, *unary;
} ps_runs;

/* The bytes of `work` that the two calls below need. */
size_t ps_runs_work_size(const ps_runs *runs, int for_marginals);

/* Both return 1 if no labelling has a finite score. `path` is a vector path of simd.h. */
int ps_runs_argmax(int path, const ps_runs *runs, void *work, int32_t *labels);
int ps_runs_marginals(int path, const ps_runs *runs, void *work, double tau, void *marginals,
                      double *value, double weight, double *gradient);

#endif
