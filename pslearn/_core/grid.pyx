# distutils: sources = pslearn/_core/potts_cut.c pslearn/_core/potts_messages.c
"""Potts models on pixel grids: plain entry points, array wrappers and the training oracle."""

import numpy as np

from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free, malloc

from pslearn._core.oracle cimport (
    NO_MEMORY, NO_PATH, OK, UNSUPPORTED, Oracle, Status, set_value, value_at,
)

cdef extern from "potts.h" nogil:
    const Py_ssize_t POTTS_MAX_PIXELS
    const double POTTS_MAX_COUPLING

    ctypedef struct potts_grid:
        Py_ssize_t height, width
        int n_labels
        Py_ssize_t stride
        int wide
        const void* unary
        const void* vertical
        const void* horizontal
        const void* diagonal
        const void* antidiagonal

    ctypedef struct potts_workspace:
        void* memory
        size_t size

    ctypedef struct potts_edges:
        Py_ssize_t rows, columns, first, down, right

    int potts_directions(const potts_grid*, potts_edges*)
    int potts_argmax(const potts_grid*, int32_t* labels, potts_workspace*, int resume)
    double potts_score(const potts_grid*, const int32_t* labels)
    int potts_bound(const potts_grid*, int max_sweeps, double enough, double* bound)
    int potts_marginals(const potts_grid*, double tau, int max_sweeps, void* marginals)
    void potts_release(potts_workspace*)

MAX_PIXELS = POTTS_MAX_PIXELS
MAX_COUPLING = POTTS_MAX_COUPLING

cdef int BELIEF_SWEEPS = 10


cdef inline potts_grid as_potts(const Grid* grid) noexcept nogil:
    # `Grid` is declared apart so that other extensions need none of our headers.
    return potts_grid(
        grid.height, grid.width, grid.n_labels, grid.stride, grid.wide, grid.unary,
        grid.vertical, grid.horizontal, grid.diagonal, grid.antidiagonal,
    )


cdef Status grid_argmax(const Grid* grid, int32_t* labels, Workspace* workspace) noexcept nogil:
    cdef potts_grid problem = as_potts(grid)
    cdef potts_workspace memory = potts_workspace(NULL, 0)
    if workspace != NULL:
        memory = potts_workspace(workspace.memory, workspace.size)
    cdef int status = potts_argmax(&problem, labels, &memory, False)
    if workspace == NULL:
        potts_release(&memory)
    else:
        workspace[0] = Workspace(memory.memory, memory.size)
    return <Status> status


cdef Status grid_bound(const Grid* grid, int sweeps, double* bound) noexcept nogil:
    cdef potts_grid problem = as_potts(grid)
    return <Status> potts_bound(&problem, sweeps, -INFINITY, bound)


cdef Status grid_marginals(const Grid* grid, double tau, void* marginals) noexcept nogil:
    cdef potts_grid problem = as_potts(grid)
    return <Status> potts_marginals(&problem, tau, BELIEF_SWEEPS, marginals)


cdef void release_workspace(Workspace* workspace) noexcept nogil:
    cdef potts_workspace memory = potts_workspace(workspace.memory, workspace.size)
    potts_release(&memory)
    workspace[0] = Workspace(NULL, 0)


cdef const void* address(array) except? NULL:
    """Never NULL, even for an empty array, since NULL diagonals mean four neighbours."""
    cdef const float[::1] narrow
    cdef const double[::1] wide
    if array.size == 0:
        return &BELIEF_SWEEPS
    if array.dtype == np.float32:
        narrow = array.reshape(-1)
        return &narrow[0]
    wide = array.reshape(-1)
    return &wide[0]


cdef int check(int status) except -1:
    if status == NO_MEMORY:
        raise MemoryError("not enough memory for a grid of this size")
    if status == NO_PATH:
        raise ValueError("a pixel has no allowed label")
    if status != OK:
        raise ValueError("a size, score or coupling of the grid is out of range")
    return 0


cdef class Potts:
    """(H, W, K) scores and two or four arrays of couplings, C-contiguous and of one type."""

    cdef Grid grid
    cdef tuple arrays

    def __cinit__(self, unary, *couplings):
        height, width, n_labels = unary.shape
        above, beside = max(height - 1, 0), max(width - 1, 0)
        shapes = [(above, width), (height, beside), (above, beside), (above, beside)]
        self.arrays = (unary, *couplings)
        if (
            [array.shape for array in couplings] not in (shapes[:2], shapes)
            or not all(a.flags.c_contiguous and a.dtype == unary.dtype for a in self.arrays)
        ):
            raise ValueError("the couplings do not fit the scores in shape, type or order")
        self.grid = Grid(
            height, width, n_labels, n_labels, unary.dtype == np.float64,
            address(unary), address(couplings[0]), address(couplings[1]), NULL, NULL,
        )
        if len(couplings) == 4:
            self.grid.diagonal = address(couplings[2])
            self.grid.antidiagonal = address(couplings[3])

    def argmax(self):
        labels = np.empty((self.grid.height, self.grid.width), np.int32)
        cdef int32_t[:, ::1] out = labels
        cdef Status status
        with nogil:
            status = grid_argmax(&self.grid, &out[0, 0], NULL)
        check(status)
        return labels

    def score(self, const int32_t[:, ::1] labels):
        values = np.asarray(labels)
        if values.shape != (self.grid.height, self.grid.width) or (
            values.size and (values.min() < 0 or values.max() >= self.grid.n_labels)
        ):
            raise ValueError("the labels do not fit the grid")
        cdef potts_grid problem = as_potts(&self.grid)
        return potts_score(&problem, &labels[0, 0])

    def bound(self, int max_sweeps, double enough=-INFINITY):
        cdef potts_grid problem = as_potts(&self.grid)
        cdef double bound = INFINITY
        cdef int status
        with nogil:
            status = potts_bound(&problem, max_sweeps, enough, &bound)
        check(status)
        return bound

    def marginals(self, double tau=1.0):
        marginals = np.empty_like(self.arrays[0])
        cdef void* out = <void*> address(marginals)
        cdef Status status
        with nogil:
            status = grid_marginals(&self.grid, tau, out)
        check(status)
        return marginals


cdef class PottsOracle(Oracle):
    """Grids whose couplings are edge features times weights, both non-negative.

    Each feature has a row of the pairwise weights, and uses its first column. `edge_features`
    holds each example's vertical, horizontal, diagonal and antidiagonal edges in turn, row by row.
    """

    cdef const int64_t[:, ::1] shapes
    cdef const int64_t[::1] first_edge
    cdef const float[:, ::1] features
    cdef bint diagonals
    cdef void* couplings
    cdef Py_ssize_t room
    cdef potts_workspace workspace
    # A loss asks twice about an example, with scores that differ only at labelled pixels. So the
    # second call keeps the couplings of the first, and starts from its flow.
    cdef Py_ssize_t coupled, solved

    def __init__(self, int n_states, shapes, edge_features, bint diagonals, dtype):
        self.shapes = shapes
        self.features = edge_features
        self.diagonals = diagonals
        Oracle.__init__(self, n_states, self.features.shape[1], dtype)
        if shapes.shape[1] != 2 or (shapes < 0).any() or (shapes > MAX_PIXELS).any():
            raise ValueError("each grid needs a height and a width")
        height, width = shapes.T
        above, beside = np.maximum(height - 1, 0), np.maximum(width - 1, 0)
        counts = above * width + height * beside + 2 * diagonals * above * beside
        if (height * width > MAX_PIXELS).any() or counts.sum() != self.features.shape[0]:
            raise ValueError("the edge features do not fit the grids")
        self.first_edge = np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
        self.coupled = self.solved = -1

    def __dealloc__(self):
        free(self.couplings)
        potts_release(&self.workspace)

    cdef void bind(self, const void* pairwise) noexcept nogil:
        self.pairwise = pairwise
        self.coupled = self.solved = -1

    cdef potts_grid outline(self, Py_ssize_t example) noexcept nogil:
        """The example's sizes, and enough else for `potts_directions`."""
        cdef const void* some = <const void*> self if self.diagonals else NULL
        return potts_grid(
            self.shapes[example, 0], self.shapes[example, 1], self.n_states, self.stride,
            self.wide, NULL, NULL, NULL, some, some,
        )

    cdef Status describe(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, potts_grid* grid
    ) noexcept nogil:
        if not 0 <= example < self.shapes.shape[0]:
            return UNSUPPORTED
        grid[0] = self.outline(example)
        if n != grid.height * grid.width:
            return UNSUPPORTED
        if n == 0:
            return OK
        if self.coupled != example and self.couple(example) != OK:
            return NO_MEMORY
        cdef Py_ssize_t size = sizeof(double) if self.wide else sizeof(float)
        cdef const char* cursor = <const char*> self.couplings
        grid.unary = unary
        grid.vertical = cursor
        cursor += (grid.height - 1) * grid.width * size
        grid.horizontal = cursor
        if self.diagonals:
            cursor += grid.height * (grid.width - 1) * size
            grid.diagonal = cursor
            grid.antidiagonal = cursor + (grid.height - 1) * (grid.width - 1) * size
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
        cdef Status status = self.describe(example, n, unary, &grid)
        if status == OK:
            status = <Status> potts_argmax(&grid, labels, &self.workspace, self.solved == example)
        self.solved = example if status == OK else -1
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
        return <Status> potts_marginals(&grid, tau, BELIEF_SWEEPS, marginals)

    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil:
        cdef potts_grid grid = self.outline(example)
        cdef potts_edges[4] directions
        cdef potts_edges edges
        cdef Py_ssize_t d, i, j, f, p, apart, e = self.first_edge[example]
        cdef int change
        if n == 0:
            return
        for d in range(potts_directions(&grid, directions)):
            edges = directions[d]
            apart = edges.down * grid.width + edges.right
            for i in range(edges.rows):
                for j in range(edges.columns):
                    p = edges.first + i * grid.width + j
                    change = plus[p] != plus[p + apart]
                    if minus != NULL:
                        change -= minus[p] != minus[p + apart]
                    if change:
                        for f in range(self.n_pairwise_rows):
                            gradient[f * self.stride] -= change * weight * self.features[e + j, f]
                e += edges.columns
