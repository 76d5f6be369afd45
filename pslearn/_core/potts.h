/* Potts models on images and volumes: the best labelling, a bound on its score, and marginals. */
#ifndef PSLEARN_POTTS_H
#define PSLEARN_POTTS_H

#include <stddef.h>
#include <stdint.h>

#include "watch.h"

/* The values of Status in oracle.pxd. */
enum { POTTS_OK, POTTS_NO_PATH, POTTS_NO_MEMORY, POTTS_UNSUPPORTED };

#define POTTS_MAX_PIXELS ((ptrdiff_t)1 << 29) /* padded node numbers must fit 32 bits */
#define POTTS_MAX_COUPLING 1e30               /* sums of couplings must stay finite in float32 */

/* Every array is row-major, of double if `wide` and else float. An image has a depth of 1. */
typedef struct {
    ptrdiff_t depth, height, width;
    /* 2: vertical and horizontal. 4: also down to the right, and down to the left.
       3, in a volume: between slices, vertical and horizontal. */
    int n_directions;
    int n_labels;
    ptrdiff_t stride; /* entries of `unary` from one pixel to the next */
    int wide;
    const void *unary;
    const void *couplings[4]; /* one entry shorter than the grid along each axis that they cross */
} potts_grid;

/* Memory that grows as needed and is kept between calls. Start from zeros. */
typedef struct {
    void *memory;
    size_t size;
} potts_workspace;

/* The edges of one direction, as `n_lines` lines of `columns`. An edge leads `deeper` slices,
   `down` rows and `right` columns, to the pixel whose number is larger by `apart`. */
typedef struct {
    ptrdiff_t deeper, down, right, apart;
    ptrdiff_t rows, columns, n_lines; /* `rows` in each slice */
    const void *coupling;
} potts_edges;

static inline ptrdiff_t potts_n_rows(const potts_grid *grid) { return grid->depth * grid->height; }

static inline ptrdiff_t potts_n_pixels(const potts_grid *grid)
{
    return potts_n_rows(grid) * grid->width;
}

/* The edges of direction d in a grid that has a pixel. */
static inline potts_edges potts_direction(const potts_grid *grid, int d)
{
    static const int steps[5][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {0, 1, 1}, {0, 1, -1}};
    const int *step = steps[d + (grid->n_directions != 3)];
    potts_edges edges = {.deeper = step[0], .down = step[1], .right = step[2]};
    edges.apart = (edges.deeper * grid->height + edges.down) * grid->width + edges.right;
    edges.rows = grid->height - edges.down;
    edges.columns = grid->width - (edges.right != 0);
    edges.n_lines = (grid->depth - edges.deeper) * edges.rows;
    edges.coupling = grid->couplings[d];
    return edges;
}

/* The row, counted through all slices, in which a line of edges begins. */
static inline ptrdiff_t potts_row_of(const potts_edges *edges, ptrdiff_t line)
{
    return line + line / edges->rows * edges->down;
}

/* The first end of a line's first edge. */
static inline ptrdiff_t potts_start_of(const potts_grid *grid, const potts_edges *edges,
                                       ptrdiff_t line)
{
    return potts_row_of(edges, line) * grid->width + (edges->right < 0);
}

/* The edge that leaves pixel (z, i, j) forwards or `backwards`, or -1 at the border. */
static inline ptrdiff_t potts_edge_at(const potts_grid *grid, const potts_edges *edges,
                                      int backwards, ptrdiff_t z, ptrdiff_t i, ptrdiff_t j)
{
    const ptrdiff_t slice = z - backwards * edges->deeper, row = i - backwards * edges->down;
    const ptrdiff_t column = j - (edges->right == (backwards ? 1 : -1));
    const int inside = slice >= 0 && slice < grid->depth - edges->deeper && row >= 0 &&
                       row < edges->rows && column >= 0 && column < edges->columns;
    return inside ? (slice * edges->rows + row) * edges->columns + column : -1;
}

static inline double potts_at(const void *table, ptrdiff_t i, int wide)
{
    return wide ? ((const double *)table)[i] : ((const float *)table)[i];
}

/* NO_PATH if a pixel has only -inf; UNSUPPORTED for sizes, scores or couplings out of range.
   The functions below begin with it. If their `watch` aborts them, they return UNSUPPORTED. */
int potts_check(const potts_grid *grid, ps_watch *watch);

/* What a search leaves in its workspace, and takes from it. */
enum {
    POTTS_ONCE,  /* nothing */
    POTTS_KEEP,  /* it leaves its flows and labels */
    POTTS_RESUME /* and starts from those of an unhurried search on a grid of this size and type */
};

/* Exact for two labels, and alpha-expansion beyond. In a hurry, some allowed labelling. */
int potts_argmax(const potts_grid *grid, int32_t *labels, potts_workspace *workspace, int reuse,
                 ps_watch *watch);

/* The score of a labelling. Nothing is checked. */
double potts_score(const potts_grid *grid, const int32_t *labels);

/* A bound from above on every score. It stops falling once it reaches `enough`. */
int potts_bound(const potts_grid *grid, int max_sweeps, double enough, double *bound,
                ps_watch *watch);

/* Approximate marginals of exp(score / tau), laid out like `unary`. Exact on one line of pixels. */
int potts_marginals(const potts_grid *grid, double tau, int max_sweeps, void *marginals,
                    ps_watch *watch);

void potts_release(potts_workspace *workspace);

#endif
