/* Potts models on pixel grids: the best labelling, a bound on its score, and marginals. */
#ifndef PSLEARN_POTTS_H
#define PSLEARN_POTTS_H

#include <stddef.h>
#include <stdint.h>

/* The values of Status in oracle.pxd. */
enum { POTTS_OK, POTTS_NO_PATH, POTTS_NO_MEMORY, POTTS_UNSUPPORTED };

#define POTTS_MAX_PIXELS ((ptrdiff_t)1 << 29) /* padded node numbers must fit 32 bits */
#define POTTS_MAX_COUPLING 1e30               /* sums of couplings must stay finite in float32 */

/* Every array is row-major, of double if `wide` and else float. */
typedef struct {
    ptrdiff_t height, width;
    int n_labels;
    ptrdiff_t stride; /* entries of `unary` from one pixel to the next */
    int wide;
    const void *unary;
    const void *vertical;     /* (height - 1, width): (i, j) with (i + 1, j) */
    const void *horizontal;   /* (height, width - 1): (i, j) with (i, j + 1) */
    const void *diagonal;     /* (height - 1, width - 1): (i, j) with (i + 1, j + 1), or NULL */
    const void *antidiagonal; /* the same shape: (i, j + 1) with (i + 1, j); NULL if that is */
} potts_grid;

/* Memory that grows as needed and is kept between calls. Start from zeros. */
typedef struct {
    void *memory;
    size_t size;
} potts_workspace;

/* The edges of one direction. Edge (i, j) joins pixel `first + i * width + j` to the one
   `down` rows and `right` columns from it. */
typedef struct {
    ptrdiff_t rows, columns, first, down, right;
    const void *coupling;
} potts_edges;

/* Fill `edges` and return the number of directions, 2 or 4. */
static inline int potts_directions(const potts_grid *grid, potts_edges edges[4])
{
    const ptrdiff_t h = grid->height, w = grid->width;
    edges[0] = (potts_edges){h - 1, w, 0, 1, 0, grid->vertical};
    edges[1] = (potts_edges){h, w - 1, 0, 0, 1, grid->horizontal};
    edges[2] = (potts_edges){h - 1, w - 1, 0, 1, 1, grid->diagonal};
    edges[3] = (potts_edges){h - 1, w - 1, 1, 1, -1, grid->antidiagonal};
    return grid->diagonal ? 4 : 2;
}

static inline double potts_at(const void *table, ptrdiff_t i, int wide)
{
    return wide ? ((const double *)table)[i] : ((const float *)table)[i];
}

/* NO_PATH if a pixel has only -inf; UNSUPPORTED for sizes, scores or couplings out of range.
   The functions below begin with it. */
int potts_check(const potts_grid *grid);

/* Exact for two labels, and alpha-expansion beyond. With `resume`, start from the flows and
   labels of the last call on this workspace, whose grid had the same sizes and type. */
int potts_argmax(const potts_grid *grid, int32_t *labels, potts_workspace *workspace, int resume);

/* The score of a labelling. Nothing is checked. */
double potts_score(const potts_grid *grid, const int32_t *labels);

/* A bound from above on every score. It stops falling once it reaches `enough`. */
int potts_bound(const potts_grid *grid, int max_sweeps, double enough, double *bound);

/* Approximate marginals of exp(score / tau), laid out like `unary`. Exact on one row or column. */
int potts_marginals(const potts_grid *grid, double tau, int max_sweeps, void *marginals);

void potts_release(potts_workspace *workspace);

#endif
