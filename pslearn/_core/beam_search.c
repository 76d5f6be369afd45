/* Compile the beam's kernels for each instruction set. */

#include "beam_search.h"

#include "simd.h"
#include "simd_macros.h"

/* A label whose chance is under this share of the best one's is not worth a row of exponentials. */
#define LEAST_SHARE 1e-4f
/* Nor is one with a smaller marginal worth a row of the gradient, and a step on it. */
#define LEAST_MARGINAL 3e-3f

/* A label in the beam of one part. A beam is sorted, best first. */
typedef struct {
    int32_t label;
    float score;
} member;

/* What the forward pass leaves of one part for the way back. */
typedef struct {
    int32_t size; /* of its beam */
    float mass;   /* of the beam, among all labels */
    float shift;  /* taken off the transitions from the beam */
} beam_step;

size_t ps_beam_work(const ps_beam *beam, ptrdiff_t n, int for_marginals) {
    const size_t n_rows = for_marginals ? n + 3 : 1;
    return (n_rows * beam->stride + 2 * beam->width) * sizeof(float) +
           n * (beam->width * sizeof(member) + sizeof(beam_step));
}

#define PATH_SOURCE "beam_path.h"
#define WIDE 0
#include "simd_each_path.h"

const ps_beam_kernels *ps_beam_select(int path, ptrdiff_t stride) {
    return FOR_PATH(beam_kernels, 0, path, stride);
}
