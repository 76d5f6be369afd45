/* The best labelling of a Potts grid: checks, memory, and the search trees of the max-flow. */
#include "potts.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Kept flows only save time, so very large ones are done without. */
#define MAX_FLOW_BYTES ((double)(1 << 28))
#define RUN 1024 /* nodes that are set up between two looks at the watch */
#define HUGE_PAGE ((uintptr_t)1 << 21)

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
    ptrdiff_t begin, end, pitch; /* the pixels' nodes lie here, a row every `pitch` */
    ptrdiff_t step[8];
    /* Where, from a node's own capacities, lies the one that lets its tree grow in a direction:
       the edge out of it for the source's tree, and the edge into it for the sink's. */
    ptrdiff_t outward[3][8];
    uint8_t *side, *parent, *waiting;
    dated_depth *depth;
    uint32_t clock;
    queue active, orphans;
    ps_watch *watch;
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

/* The node at the first end of a line's first edge. */
static inline ptrdiff_t first_node(const forest *trees, const potts_edges *edges, ptrdiff_t line)
{
    return trees->begin + potts_row_of(edges, line) * trees->pitch + (edges->right < 0);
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
    for (ptrdiff_t p = 0; p < potts_n_pixels(grid); p++) {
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
    const ptrdiff_t n_rows = potts_n_rows(grid), width = grid->width;
    potts_edges all[4];
    for (int d = 0; d < grid->n_directions; d++)
        all[d] = potts_direction(grid, d);
    double gain = 0, size = 0;
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        const uint8_t *side = trees->side + trees->begin + r * trees->pitch;
        const ptrdiff_t z = r / grid->height, i = r % grid->height;
        if (ps_should_stop(trees->watch, width))
            return 0;
        for (ptrdiff_t j = 0; j < width; j++) {
            if (side[j] != SOURCE)
                continue;
            const ptrdiff_t p = r * width + j, row = p * grid->stride;
            const double change = potts_at(grid->unary, row + alpha, grid->wide) -
                                  potts_at(grid->unary, row + labels[p], grid->wide);
            gain += change;
            size += fabs(change);
            for (int d = 0; d < 2 * grid->n_directions; d++) {
                const potts_edges *edges = all + d / 2;
                const ptrdiff_t edge = potts_edge_at(grid, edges, d & 1, z, i, j);
                const int moves = side[j + trees->step[d]] == SOURCE;
                if (edge < 0 || (moves && d & 1))
                    continue; /* off the grid, or counted from its other end */
                const int other = labels[d & 1 ? p - edges->apart : p + edges->apart];
                const int saved = (other != labels[p]) - (!moves && other != alpha);
                if (saved) {
                    const double coupling = potts_at(edges->coupling, edge, grid->wide);
                    gain += saved * coupling;
                    size += coupling;
                }
            }
        }
    }
    if (!(gain > 1e-12 * size))
        return 0;
    for (ptrdiff_t r = 0; r < n_rows; r++) {
        const uint8_t *side = trees->side + trees->begin + r * trees->pitch;
        for (ptrdiff_t j = 0; j < width; j++)
            labels[r * width + j] = side[j] == SOURCE ? alpha : labels[r * width + j];
    }
    return 1;
}

#define REAL float
#define DEGREE 4
#define NAME(x) x##_float_4
#include "potts_moves.h"
#define REAL float
#define DEGREE 6
#define NAME(x) x##_float_6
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
#define DEGREE 6
#define NAME(x) x##_double_6
#include "potts_moves.h"
#define REAL double
#define DEGREE 8
#define NAME(x) x##_double_8
#include "potts_moves.h"

/* At least `size` bytes, of which the first `n_zeros` are zero. */
static int reserve(potts_workspace *workspace, size_t size, size_t n_zeros)
{
    if (size <= workspace->size) {
        memset(workspace->memory, 0, n_zeros);
        return POTTS_OK;
    }
    potts_release(workspace);
    if (!(workspace->memory = calloc(size, 1)))
        return POTTS_NO_MEMORY;
    workspace->size = size;
#ifdef MADV_HUGEPAGE
    /* Neighbours in a volume lie many small pages apart. NumPy gives the same advice. */
    if (size > 4 * HUGE_PAGE)
        madvise((void *)(((uintptr_t)workspace->memory + HUGE_PAGE) & ~(HUGE_PAGE - 1)),
                size - HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return POTTS_OK;
}

/* Cut the workspace into arrays, and clear those whose frame must be zero. */
static int lay_out(const potts_grid *grid, potts_workspace *workspace, int reuse, layout *memory)
{
    const int degree = 2 * grid->n_directions;
    const size_t real = grid->wide ? sizeof(double) : sizeof(float);
    forest *trees = &memory->trees;
    memset(memory, 0, sizeof *memory);
    trees->pitch = grid->width + 1;
    for (int d = 0; d < degree; d++) {
        const potts_edges edges = potts_direction(grid, d / 2);
        /* One slice has no edge to another. Any step will do, so it needs no slices as a frame. */
        const ptrdiff_t rows = edges.deeper ? (grid->depth > 1 ? grid->height : 1) : edges.down;
        trees->step[d] = (d & 1 ? -1 : 1) * (rows * trees->pitch + edges.right);
        trees->outward[SOURCE][d] = d;
        trees->outward[SINK][d] = trees->step[d] * degree + (d ^ 1);
        trees->begin = MAX(trees->begin, trees->step[d]);
        memory->n_edges += d & 1 ? 0 : edges.n_lines * edges.columns;
    }
    trees->end = trees->begin + potts_n_rows(grid) * trees->pitch;
    const ptrdiff_t n_nodes = trees->end + trees->begin;
    trees->active.size = trees->orphans.size = n_nodes;
    if (n_nodes > INT32_MAX)
        return POTTS_UNSUPPORTED;

    const int binary = grid->n_labels == 2;
    const double flow_bytes = (double)memory->n_edges * real * (binary ? 1 : grid->n_labels);
    const int keeps_flows = flow_bytes <= MAX_FLOW_BYTES && !(binary && reuse == POTTS_ONCE);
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
        [FLOWS] = keeps_flows ? (size_t)flow_bytes : 0,
    };
    size_t start[END + 1] = {0};
    for (int a = 0; a < END; a++)
        start[a + 1] = start[a] + (bytes[a] + 63) / 64 * 64;
    if (reserve(workspace, start[END] + 64, start[PARENT] + 64) != POTTS_OK)
        return POTTS_NO_MEMORY;
    char *base = (char *)workspace->memory + (64 - (uintptr_t)workspace->memory % 64);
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

int potts_check(const potts_grid *grid, ps_watch *watch)
{
    const ptrdiff_t width = grid->width;
    if (grid->depth < 0 || grid->height < 0 || width < 0 || grid->n_labels < 1 ||
        grid->stride < grid->n_labels || grid->n_directions < 2 || grid->n_directions > 4 ||
        (grid->n_directions != 3 && grid->depth != 1))
        return POTTS_UNSUPPORTED;
    if (grid->depth == 0 || grid->height == 0 || width == 0)
        return POTTS_OK;
    if (grid->depth > POTTS_MAX_PIXELS / width / grid->height)
        return POTTS_UNSUPPORTED;
    int valid = 1, possible = 1;
    for (ptrdiff_t r = 0; r < potts_n_rows(grid); r++) {
        for (ptrdiff_t p = r * width; p < (r + 1) * width; p++) {
            int allowed = 0;
            for (int k = 0; k < grid->n_labels; k++) {
                const double score = potts_at(grid->unary, p * grid->stride + k, grid->wide);
                valid &= score < INFINITY;
                allowed |= score > -INFINITY;
            }
            possible &= allowed;
        }
        if (ps_should_abort(watch, width))
            return POTTS_UNSUPPORTED;
    }
    for (int d = 0; d < grid->n_directions; d++) {
        const potts_edges edges = potts_direction(grid, d);
        for (ptrdiff_t e = 0; e < edges.n_lines * edges.columns; e++) {
            const double coupling = potts_at(edges.coupling, e, grid->wide);
            valid &= (coupling >= 0) & (coupling <= POTTS_MAX_COUPLING);
        }
    }
    return !valid ? POTTS_UNSUPPORTED : possible ? POTTS_OK : POTTS_NO_PATH;
}

int potts_argmax(const potts_grid *grid, int32_t *labels, potts_workspace *workspace, int reuse,
                 ps_watch *watch)
{
    static void (*const searches[2][3])(const potts_grid *, int32_t *, const layout *, int) = {
        {argmax_float_4, argmax_float_6, argmax_float_8},
        {argmax_double_4, argmax_double_6, argmax_double_8},
    };
    int status = potts_check(grid, watch);
    if (status != POTTS_OK || potts_n_pixels(grid) == 0)
        return status;
    if (grid->n_labels == 1) {
        start_labels(grid, NULL, labels);
        return POTTS_OK;
    }
    layout memory;
    if ((status = lay_out(grid, workspace, reuse, &memory)) != POTTS_OK)
        return status;
    memory.trees.watch = watch;
    searches[grid->wide != 0][grid->n_directions - 2](grid, labels, &memory, reuse == POTTS_RESUME);
    return watch->verdict == PS_ABORT ? POTTS_UNSUPPORTED : POTTS_OK;
}

double potts_score(const potts_grid *grid, const int32_t *labels)
{
    double score = 0;
    if (potts_n_pixels(grid) == 0)
        return score;
    for (ptrdiff_t p = 0; p < potts_n_pixels(grid); p++)
        score += potts_at(grid->unary, p * grid->stride + labels[p], grid->wide);
    for (int d = 0; d < grid->n_directions; d++) {
        const potts_edges edges = potts_direction(grid, d);
        for (ptrdiff_t line = 0; line < edges.n_lines; line++) {
            const int32_t *own = labels + potts_start_of(grid, &edges, line);
            for (ptrdiff_t j = 0; j < edges.columns; j++) {
                if (own[j] != own[j + edges.apart])
                    score -= potts_at(edges.coupling, line * edges.columns + j, grid->wide);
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
