/* The best labelling of a Potts grid: checks, memory, and the search trees of the max-flow. */
#include "potts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Kept flows only save time, so very large ones are done without. */
#define MAX_FLOW_BYTES ((double)(1 << 28))

enum { FREE, SOURCE, SINK };
#define OPPOSITE(side) (SOURCE + SINK - (side))
enum { ROOT = 8, ORPHAN = 9 }; /* in `parent`, beside the directions 0 to 7 */
#define UNREACHED UINT32_MAX

/* A ring with room for every node. */
typedef struct {
    int32_t *nodes;
    ptrdiff_t head, tail, size;
} queue;

/* Edges from a node to its root. It is known to hold only while `date` equals the clock. */
typedef struct {
    uint32_t date, depth;
} dated_depth;

typedef struct {
    ptrdiff_t begin, end; /* the nodes of the image lie here, a row every width + 1 */
    ptrdiff_t step[8];
    /* Where, from a node's own capacities, lies the one that lets its tree grow in a direction:
       the edge out of it for the source's tree, and the edge into it for the sink's. */
    ptrdiff_t outward[3][8];
    uint8_t *side, *parent, *waiting;
    dated_depth *depth;
    uint32_t clock;
    queue active, orphans;
} forest;

typedef struct {
    forest trees;
    void *capacity, *excess;
    void *flows;     /* `n_edges` for each kind of move, or NULL */
    int32_t *labels; /* the last answer, with more than two labels */
    ptrdiff_t n_edges;
} layout;

static inline int lowest_bit(unsigned mask)
{
#ifdef __GNUC__
    return __builtin_ctz(mask);
#else
    int bit = 0;
    while (!(mask >> bit & 1))
        bit++;
    return bit;
#endif
}

static inline int is_empty(const queue *ring) { return ring->head == ring->tail; }

static inline void put(queue *ring, ptrdiff_t p)
{
    ring->nodes[ring->tail] = (int32_t)p;
    if (++ring->tail == ring->size)
        ring->tail = 0;
}

static inline ptrdiff_t take(queue *ring)
{
    const ptrdiff_t p = ring->nodes[ring->head];
    if (++ring->head == ring->size)
        ring->head = 0;
    return p;
}

static inline void activate(forest *trees, ptrdiff_t p)
{
    if (!trees->waiting[p]) {
        trees->waiting[p] = 1;
        put(&trees->active, p);
    }
}

static inline void abandon(forest *trees, ptrdiff_t p)
{
    trees->parent[p] = ORPHAN;
    put(&trees->orphans, p);
}

/* Put every known depth out of date. */
static inline void tick(forest *trees)
{
    if (++trees->clock == 0) {
        for (ptrdiff_t p = trees->begin; p < trees->end; p++)
            trees->depth[p].date = 0;
        trees->clock = 1;
    }
}

/* The depth of p, or UNREACHED if it hangs from an orphan. Depths found on the way are kept. */
static inline uint32_t depth_of(forest *trees, ptrdiff_t p)
{
    const uint32_t now = trees->clock;
    uint32_t depth = 0;
    ptrdiff_t q = p;
    for (; trees->depth[q].date != now; depth++) {
        const int d = trees->parent[q];
        if (d == ORPHAN)
            return UNREACHED;
        if (d == ROOT) {
            trees->depth[q] = (dated_depth){now, 0};
            break;
        }
        q += trees->step[d];
    }
    depth += trees->depth[q].depth;
    for (uint32_t left = depth; p != q; p += trees->step[trees->parent[p]])
        trees->depth[p] = (dated_depth){now, left--};
    return depth;
}

/* Each pixel's `earlier` label if that is still allowed, and else its best one. */
static void start_labels(const potts_grid *grid, const int32_t *earlier, int32_t *labels)
{
    for (ptrdiff_t p = 0; p < grid->height * grid->width; p++) {
        const ptrdiff_t row = p * grid->stride;
        if (earlier && potts_at(grid->unary, row + earlier[p], grid->wide) > -INFINITY) {
            labels[p] = earlier[p];
            continue;
        }
        double best = -INFINITY;
        for (int k = 0; k < grid->n_labels; k++) {
            const double score = potts_at(grid->unary, row + k, grid->wide);
            if (score > best) {
                best = score;
                labels[p] = k;
            }
        }
    }
}

/* Give `alpha` to the source side if that raises the score by more than rounding could. So the
   score rises strictly, and expansion ends. */
static int take_move(const potts_grid *grid, const forest *trees, int alpha, int32_t *labels)
{
    const ptrdiff_t height = grid->height, width = grid->width;
    potts_edges all[4];
    const int n_directions = potts_directions(grid, all);
    double gain = 0, size = 0;
    for (ptrdiff_t i = 0; i < height; i++) {
        const uint8_t *side = trees->side + trees->begin + i * (width + 1);
        for (ptrdiff_t j = 0; j < width; j++) {
            if (side[j] != SOURCE)
                continue;
            const ptrdiff_t p = i * width + j, row = p * grid->stride;
            const double change = potts_at(grid->unary, row + alpha, grid->wide) -
                                  potts_at(grid->unary, row + labels[p], grid->wide);
            gain += change;
            size += fabs(change);
            for (int d = 0; d < 2 * n_directions; d++) {
                const potts_edges *edges = all + d / 2;
                const ptrdiff_t sign = d & 1 ? -1 : 1;
                const ptrdiff_t y = i + sign * edges->down, x = j + sign * edges->right;
                const int moves = side[j + trees->step[d]] == SOURCE;
                if (y < 0 || y >= height || x < 0 || x >= width || (moves && d & 1))
                    continue; /* off the image, or counted from its other end */
                const int other = labels[y * width + x];
                const int saved = (other != labels[p]) - (!moves && other != alpha);
                if (saved) {
                    const ptrdiff_t edge = MIN(i, y) * edges->columns + MIN(j, x);
                    const double coupling = potts_at(edges->coupling, edge, grid->wide);
                    gain += saved * coupling;
                    size += coupling;
                }
            }
        }
    }
    if (!(gain > 1e-12 * size))
        return 0;
    for (ptrdiff_t i = 0; i < height; i++) {
        const uint8_t *side = trees->side + trees->begin + i * (width + 1);
        for (ptrdiff_t j = 0; j < width; j++)
            labels[i * width + j] = side[j] == SOURCE ? alpha : labels[i * width + j];
    }
    return 1;
}

#define REAL float
#define DEGREE 4
#define NAME(x) x##_float_4
#include "potts_moves.h"
#define REAL float
#define DEGREE 8
#define NAME(x) x##_float_8
#include "potts_moves.h"
#define REAL double
#define DEGREE 4
#define NAME(x) x##_double_4
#include "potts_moves.h"
#define REAL double
#define DEGREE 8
#define NAME(x) x##_double_8
#include "potts_moves.h"

/* Cut the workspace into arrays, and clear those whose frame must be zero. */
static int lay_out(const potts_grid *grid, potts_workspace *workspace, layout *memory)
{
    potts_edges all[4];
    const int degree = 2 * potts_directions(grid, all);
    const ptrdiff_t pitch = grid->width + 1, n_nodes = (grid->height + 2) * pitch + 2;
    const size_t real = grid->wide ? sizeof(double) : sizeof(float);
    forest *trees = &memory->trees;
    memset(memory, 0, sizeof *memory);
    for (int d = 0; d < degree; d++) {
        const potts_edges *edges = all + d / 2;
        trees->step[d] = (d & 1 ? -1 : 1) * (edges->down * pitch + edges->right);
        trees->outward[SOURCE][d] = d;
        trees->outward[SINK][d] = trees->step[d] * degree + (d ^ 1);
        memory->n_edges += d & 1 ? 0 : edges->rows * edges->columns;
    }
    trees->begin = pitch + 1;
    trees->end = trees->begin + grid->height * pitch - 1;
    trees->active.size = trees->orphans.size = n_nodes;

    const int binary = grid->n_labels == 2;
    const double flow_bytes = (double)memory->n_edges * real * (binary ? 1 : grid->n_labels);
    const size_t n = (size_t)n_nodes;
    if ((double)n * 128 + MAX_FLOW_BYTES > (double)SIZE_MAX)
        return POTTS_NO_MEMORY;
    enum { CAPACITY, EXCESS, SIDE, WAITING, PARENT, DEPTH, ACTIVE, ORPHANS, LABELS, FLOWS, END };
    const size_t bytes[END] = {
        [CAPACITY] = n * degree * real,
        [EXCESS] = n * real,
        [SIDE] = n,
        [WAITING] = n,
        [PARENT] = n,
        [DEPTH] = n * sizeof(dated_depth),
        [ACTIVE] = n * sizeof(int32_t),
        [ORPHANS] = n * sizeof(int32_t),
        [LABELS] = binary ? 0 : n * sizeof(int32_t),
        [FLOWS] = flow_bytes <= MAX_FLOW_BYTES ? (size_t)flow_bytes : 0,
    };
    size_t start[END + 1] = {0};
    for (int a = 0; a < END; a++)
        start[a + 1] = start[a] + (bytes[a] + 63) / 64 * 64;
    if (start[END] + 64 > workspace->size) {
        potts_release(workspace);
        if (!(workspace->memory = malloc(start[END] + 64)))
            return POTTS_NO_MEMORY;
        workspace->size = start[END] + 64;
    }
    char *base = (char *)workspace->memory + (64 - (uintptr_t)workspace->memory % 64);
    memset(base, 0, start[PARENT]);
    memory->capacity = base + start[CAPACITY];
    memory->excess = base + start[EXCESS];
    trees->side = (uint8_t *)(base + start[SIDE]);
    trees->waiting = (uint8_t *)(base + start[WAITING]);
    trees->parent = (uint8_t *)(base + start[PARENT]);
    trees->depth = (dated_depth *)(base + start[DEPTH]);
    trees->active.nodes = (int32_t *)(base + start[ACTIVE]);
    trees->orphans.nodes = (int32_t *)(base + start[ORPHANS]);
    memory->labels = (int32_t *)(base + start[LABELS]);
    memory->flows = bytes[FLOWS] ? base + start[FLOWS] : NULL;
    return POTTS_OK;
}

int potts_check(const potts_grid *grid)
{
    const ptrdiff_t height = grid->height, width = grid->width;
    if (height < 0 || width < 0 || grid->n_labels < 1 || grid->stride < grid->n_labels ||
        !grid->diagonal != !grid->antidiagonal)
        return POTTS_UNSUPPORTED;
    if (height == 0 || width == 0)
        return POTTS_OK;
    if (height > POTTS_MAX_PIXELS / width)
        return POTTS_UNSUPPORTED;
    int valid = 1, possible = 1;
    for (ptrdiff_t p = 0; p < height * width; p++) {
        int allowed = 0;
        for (int k = 0; k < grid->n_labels; k++) {
            const double score = potts_at(grid->unary, p * grid->stride + k, grid->wide);
            valid &= score < INFINITY;
            allowed |= score > -INFINITY;
        }
        possible &= allowed;
    }
    potts_edges all[4];
    for (int d = potts_directions(grid, all); d--;) {
        for (ptrdiff_t e = 0; e < all[d].rows * all[d].columns; e++) {
            const double coupling = potts_at(all[d].coupling, e, grid->wide);
            valid &= (coupling >= 0) & (coupling <= POTTS_MAX_COUPLING);
        }
    }
    return !valid ? POTTS_UNSUPPORTED : possible ? POTTS_OK : POTTS_NO_PATH;
}

int potts_argmax(const potts_grid *grid, int32_t *labels, potts_workspace *workspace, int resume)
{
    int status = potts_check(grid);
    if (status != POTTS_OK || grid->height == 0 || grid->width == 0)
        return status;
    if (grid->n_labels == 1) {
        start_labels(grid, NULL, labels);
        return POTTS_OK;
    }
    layout memory;
    if ((status = lay_out(grid, workspace, &memory)) != POTTS_OK)
        return status;
    if (grid->wide)
        (grid->diagonal ? argmax_double_8 : argmax_double_4)(grid, labels, &memory, resume);
    else
        (grid->diagonal ? argmax_float_8 : argmax_float_4)(grid, labels, &memory, resume);
    return POTTS_OK;
}

double potts_score(const potts_grid *grid, const int32_t *labels)
{
    double score = 0;
    for (ptrdiff_t p = 0; p < grid->height * grid->width; p++)
        score += potts_at(grid->unary, p * grid->stride + labels[p], grid->wide);
    potts_edges all[4];
    for (int d = potts_directions(grid, all); d--;) {
        const potts_edges edges = all[d];
        const ptrdiff_t apart = edges.down * grid->width + edges.right;
        for (ptrdiff_t i = 0; i < edges.rows; i++) {
            for (ptrdiff_t j = 0; j < edges.columns; j++) {
                const ptrdiff_t p = edges.first + i * grid->width + j;
                if (labels[p] != labels[p + apart])
                    score -= potts_at(edges.coupling, i * edges.columns + j, grid->wide);
            }
        }
    }
    return score;
}

void potts_release(potts_workspace *workspace)
{
    free(workspace->memory);
    *workspace = (potts_workspace){NULL, 0};
}
