# distutils: sources = pslearn/_core/potts_cut.c pslearn/_core/potts_messages.c
"""Potts models on images and volumes: plain entry points, array wrappers and training oracles.

A shape is (height, width) or (depth, height, width), and edges come in the order of `_lattice`.
"""

import numpy as np

from cpython.exc cimport PyErr_Occurred
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from pslearn._core.oracle cimport (
    NO_MEMORY, NO_PATH, OK, UNSUPPORTED, Oracle, Status, set_value, value_at,
)
from pslearn._core.padding cimport ps_stride
from pslearn._core.watch cimport PS_GO_ON, ps_watch, python_watch

cdef extern from "potts.h" nogil:
    const Py_ssize_t POTTS_MAX_PIXELS
    const double POTTS_MAX_COUPLING
    enum: POTTS_ONCE, POTTS_KEEP, POTTS_RESUME

    ctypedef struct potts_workspace:
        void* memory
        size_t size

    ctypedef struct potts_edges:
        Py_ssize_t deeper, down, right, apart, columns, n_lines

    Py_ssize_t potts_n_pixels(const potts_grid*)
    potts_edges potts_direction(const potts_grid*, int d)
    Py_ssize_t potts_start_of(const potts_grid*, const potts_edges*, Py_ssize_t line)
    int potts_argmax(const potts_grid*, int32_t* labels, potts_workspace*, int reuse, ps_watch*)
    double potts_score(const potts_grid*, const int32_t* labels)
    int potts_bound(const potts_grid*, int max_sweeps, double enough, double* bound, ps_watch*)
    int potts_marginals(const potts_grid*, double tau, int max_sweeps, void* out, ps_watch*)
    void potts_release(potts_workspace*)

MAX_PIXELS = POTTS_MAX_PIXELS
MAX_COUPLING = POTTS_MAX_COUPLING

cdef int BELIEF_SWEEPS = 10


cdef Status argmax_once(const potts_grid* grid, int32_t* labels, ps_watch watch) noexcept nogil:
    cdef potts_workspace memory = potts_workspace(NULL, 0)
    cdef int status = potts_argmax(grid, labels, &memory, POTTS_ONCE, &watch)
    potts_release(&memory)
    return <Status> status


cdef Status believe(const potts_grid* grid, double tau, void* out, ps_watch watch) noexcept nogil:
    return <Status> potts_marginals(grid, tau, BELIEF_SWEEPS, out, &watch)


cdef Status grid_argmax(const potts_grid* grid, int32_t* labels) noexcept nogil:
    return argmax_once(grid, labels, ps_watch(NULL, 0, PS_GO_ON))


cdef Status grid_marginals(const potts_grid* grid, double tau, void* marginals) noexcept nogil:
    return believe(grid, tau, marginals, ps_watch(NULL, 0, PS_GO_ON))


cdef potts_grid outline(const int64_t[::1] shape, bint diagonals) noexcept nogil:
    """A grid with its sizes and directions, and as yet no scores."""
    cdef potts_grid grid
    cdef Py_ssize_t n_axes = shape.shape[0]
    memset(&grid, 0, sizeof(grid))
    grid.depth = shape[0] if n_axes == 3 else 1
    grid.height, grid.width = shape[n_axes - 2], shape[n_axes - 1]
    grid.n_directions = 3 if n_axes == 3 else 4 if diagonals else 2
    return grid


cdef Py_ssize_t count_edges(const potts_grid* grid, int n_directions) noexcept nogil:
    """In the first `n_directions` directions."""
    cdef Py_ssize_t total = 0
    cdef potts_edges edges
    cdef int d
    for d in range(n_directions if potts_n_pixels(grid) else 0):
        edges = potts_direction(grid, d)
        total += edges.n_lines * edges.columns
    return total


cdef void fill_in(
    potts_grid* grid, Oracle oracle, const void* unary, const void* couplings
) noexcept nogil:
    """Give an outline an oracle's scores, and `couplings` with one direction after another."""
    cdef Py_ssize_t size = sizeof(double) if oracle.wide else sizeof(float)
    cdef int d
    grid.n_labels, grid.stride, grid.wide = oracle.n_states, oracle.stride, oracle.wide
    grid.unary = unary
    for d in range(grid.n_directions):
        grid.couplings[d] = <const char*> couplings + count_edges(grid, d) * size


cdef inline int more_cuts(
    const int32_t* plus, const int32_t* minus, Py_ssize_t p, Py_ssize_t q
) noexcept nogil:
    """Whether `plus` cuts the edge between two pixels, less whether `minus` does."""
    return (plus[p] != plus[q]) - (minus != NULL and minus[p] != minus[q])


cdef checked_shapes(shapes, bint diagonals):
    shapes = np.ascontiguousarray(shapes, np.int64)
    if shapes.ndim != 2 or not 2 <= shapes.shape[1] <= 3 - diagonals:
        raise ValueError("each grid needs two sizes, or three and no diagonals")
    if (shapes < 0).any() or (shapes.prod(axis=1, dtype=float) > MAX_PIXELS).any():
        raise ValueError("the size of a grid is out of range")
    return shapes


cdef inline void* address(array):
    return <void*> <size_t> array.ctypes.data


cdef int check(int status) except -1:
    if PyErr_Occurred():  # set by the watch
        return -1
    if status == NO_MEMORY:
        raise MemoryError("not enough memory for a grid of this size")
    if status == NO_PATH:
        raise ValueError("a pixel has no allowed label")
    if status != OK:
        raise ValueError("a size, score or coupling of the grid is out of range")
    return 0


cdef class Potts:
    """(..., K) scores and an array of couplings for each direction, C-contiguous, of one type."""

    cdef potts_grid grid
    cdef tuple arrays, shape

    def __cinit__(self, unary, *couplings):
        cdef potts_edges edges
        self.arrays, self.shape = (unary, *couplings), unary.shape[: unary.ndim - 1]
        diagonals = len(couplings) == 4
        self.grid = outline(checked_shapes([self.shape], diagonals)[0], diagonals)
        shapes = []
        for d in range(self.grid.n_directions):
            edges = potts_direction(&self.grid, d)
            step = (edges.deeper, edges.down, abs(edges.right))[3 - len(self.shape):]
            shapes.append(tuple([max(size - s, 0) for size, s in zip(self.shape, step)]))
        if (
            [array.shape for array in couplings] != shapes
            or unary.dtype not in (np.float32, np.float64)
            or not all(a.flags.c_contiguous and a.dtype == unary.dtype for a in self.arrays)
        ):
            raise ValueError("the couplings do not fit the scores in shape, type or order")
        self.grid.n_labels = self.grid.stride = unary.shape[unary.ndim - 1]
        self.grid.wide, self.grid.unary = unary.dtype == np.float64, address(unary)
        for d in range(self.grid.n_directions):
            self.grid.couplings[d] = address(couplings[d])

    def argmax(self):
        labels = np.empty(self.shape, np.int32)
        cdef int32_t* out = <int32_t*> address(labels)
        cdef Status status
        with nogil:
            status = argmax_once(&self.grid, out, python_watch())
        check(status)
        return labels

    def score(self, labels):
        labels = np.ascontiguousarray(labels, np.int32)
        if labels.shape != self.shape or (
            labels.size and (labels.min() < 0 or labels.max() >= self.grid.n_labels)
        ):
            raise ValueError("the labels do not fit the grid")
        return potts_score(&self.grid, <const int32_t*> address(labels))

    def bound(self, int max_sweeps, double enough=-INFINITY):
        cdef ps_watch watch = python_watch()
        cdef double bound = INFINITY
        cdef int status
        with nogil:
            status = potts_bound(&self.grid, max_sweeps, enough, &bound, &watch)
        check(status)
        return bound

    def marginals(self, double tau=1.0):
        marginals = np.empty_like(self.arrays[0])
        cdef void* out = address(marginals)
        cdef Status status
        with nogil:
            status = believe(&self.grid, tau, out, python_watch())
        check(status)
        return marginals


cdef class PottsOracle(Oracle):
    """Grids whose couplings are edge features times weights, both non-negative.

    Each feature has a row of the pairwise weights, and uses its first column. `edge_features`
    holds each example's edges in turn.
    """

    cdef const int64_t[:, ::1] shapes
    cdef int64_t[::1] first_edge
    cdef const float[:, ::1] features
    cdef bint diagonals
    cdef void* couplings
    cdef Py_ssize_t room
    cdef potts_workspace workspace
    # A loss asks twice about an example, with scores that differ only at labelled pixels. So the
    # second call keeps the couplings of the first, and starts from its flow.
    cdef Py_ssize_t coupled, solved

    def __init__(self, int n_states, shapes, edge_features, bint diagonals, dtype):
        cdef potts_grid grid
        cdef Py_ssize_t i
        self.shapes = checked_shapes(shapes, diagonals)
        self.features = edge_features
        self.diagonals = diagonals
        Oracle.__init__(self, n_states, self.features.shape[1], dtype)
        self.first_edge = np.zeros(len(shapes) + 1, np.int64)
        for i in range(len(shapes)):
            grid = outline(self.shapes[i], diagonals)
            self.first_edge[i + 1] = self.first_edge[i] + count_edges(&grid, grid.n_directions)
        if self.first_edge[len(shapes)] != self.features.shape[0]:
            raise ValueError("the edge features do not fit the grids")
        self.coupled = self.solved = -1

    def __dealloc__(self):
        free(self.couplings)
        potts_release(&self.workspace)

    cdef void bind(self, const void* pairwise) noexcept nogil:
        self.pairwise = pairwise
        self.coupled = self.solved = -1

    cdef Status describe(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, potts_grid* grid
    ) noexcept nogil:
        if not 0 <= example < self.shapes.shape[0]:
            return UNSUPPORTED
        grid[0] = outline(self.shapes[example], self.diagonals)
        if n != potts_n_pixels(grid):
            return UNSUPPORTED
        if self.coupled != example and self.couple(example) != OK:
            return NO_MEMORY
        fill_in(grid, self, unary, self.couplings)
        return OK

    cdef Status couple(self, Py_ssize_t example) noexcept nogil:
        cdef Py_ssize_t first = self.first_edge[example], e, f
        cdef Py_ssize_t n_edges = self.first_edge[example + 1] - first
        cdef Py_ssize_t n_features = self.n_pairwise_rows, stride = self.stride
        cdef bint wide = self.wide
        cdef double total
        self.coupled = -1
        if n_edges >= self.room:
            free(self.couplings)
            self.couplings = malloc((n_edges + 1) * (sizeof(double) if wide else sizeof(float)))
            self.room = 0 if self.couplings == NULL else n_edges + 1
            if self.couplings == NULL:
                return NO_MEMORY
        cdef const float* row = &self.features[first, 0]
        for e in range(n_edges):
            total = 0
            for f in range(n_features):
                total += row[f] * value_at(self.pairwise, f * stride, wide)
            # Averaging can leave a weight a rounding error below zero.
            set_value(self.couplings, e, 0 if total < 0 else total, wide)
            row += n_features
        self.coupled = example
        return OK

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        cdef potts_grid grid
        cdef ps_watch watch = python_watch()
        cdef Status status = self.describe(example, n, unary, &grid)
        cdef int reuse = POTTS_RESUME if self.solved == example else POTTS_KEEP
        if status == OK:
            status = <Status> potts_argmax(&grid, labels, &self.workspace, reuse, &watch)
        self.solved = example if status == OK and watch.verdict == PS_GO_ON else -1
        return status

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        """Approximate, and so for confidence only: there is no log Z and no gradient."""
        cdef potts_grid grid
        if gradient != NULL:
            return UNSUPPORTED
        cdef Status status = self.describe(example, n, unary, &grid)
        if status != OK:
            return status
        value[0] = NAN
        return believe(&grid, tau, marginals, python_watch())

    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil:
        cdef potts_grid grid = outline(self.shapes[example], self.diagonals)
        cdef potts_edges edges
        cdef Py_ssize_t line, f, p, start, e = self.first_edge[example]
        cdef int d, change
        for d in range(grid.n_directions if n else 0):
            edges = potts_direction(&grid, d)
            for line in range(edges.n_lines):
                start = potts_start_of(&grid, &edges, line)
                for p in range(start, start + edges.columns):
                    change = more_cuts(plus, minus, p, p + edges.apart)
                    if change:
                        for f in range(self.n_pairwise_rows):
                            gradient[f * self.stride] -= change * weight * self.features[e, f]
                    e += 1


cdef class CouplingOracle(Oracle):
    """Grids of one shape, with a coupling of its own on each edge.

    The pairwise table is read as one flat run of those.
    """

    cdef potts_grid grid

    def __init__(self, int n_states, shape, bint diagonals, dtype):
        self.grid = outline(checked_shapes([shape], diagonals)[0], diagonals)
        n_edges = count_edges(&self.grid, self.grid.n_directions)
        Oracle.__init__(self, n_states, n_edges // ps_stride(max(n_states, 1)) + 1, dtype)

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        if n != potts_n_pixels(&self.grid):
            return UNSUPPORTED
        fill_in(&self.grid, self, unary, self.pairwise)
        return argmax_once(&self.grid, labels, python_watch())

    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil:
        cdef potts_edges edges
        cdef Py_ssize_t line, p, start, e = 0
        cdef int d
        for d in range(self.grid.n_directions if n else 0):
            edges = potts_direction(&self.grid, d)
            for line in range(edges.n_lines):
                start = potts_start_of(&self.grid, &edges, line)
                for p in range(start, start + edges.columns):
                    gradient[e] -= weight * more_cuts(plus, minus, p, p + edges.apart)
                    e += 1
