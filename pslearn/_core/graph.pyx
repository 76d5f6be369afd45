# distutils: sources = pslearn/_core/messages.c
"""The oracle for edge lists: exact on forests, and TRW-S with an upper bound on loopy graphs.

Edge (u, v) scores ``sum_f features[e, f] * pairwise[f * n_states + t_u, t_v]``.
"""

import numpy as np

from cpython.exc cimport PyErr_Occurred
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from pslearn._core.oracle cimport NO_MEMORY, NO_PATH, OK, UNSUPPORTED, Oracle, Status
from pslearn._core.watch cimport PS_ABORT, ps_watch, python_watch


cdef extern from "messages.h" nogil:
    ctypedef struct ps_graph:
        int32_t n_nodes, n_edges
        const int32_t* ends
        const int64_t* starts
        const int32_t* links
        const int32_t* earlier
        const int32_t* order
        const int32_t* up
        const int32_t* kinds
        int64_t first_edge
        int is_forest

    ctypedef struct ps_slot:
        pass

    ctypedef struct ps_passing:
        int wide, symmetric, max_sweeps, k, width
        Py_ssize_t stride, n_features
        const float* features
        const void* weights
        int64_t version, slot_mask
        ps_slot* slots
        void* tables
        double* factors
        void* at_nodes
        void* at_links
        double* beliefs
        int32_t* trial
        double* scratch
        ps_watch watch

    int ps_graph_argmax(ps_passing*, const ps_graph*, const void*, int32_t*, double*)
    int ps_graph_marginals(
        ps_passing*, const ps_graph*, const void*, double, void*, double*, double, double*
    )
    void ps_graph_add_difference(
        const ps_passing*, const ps_graph*, const int32_t*, const int32_t*, double, double*
    )

cdef enum:
    MAX_SIZE = 1 << 30  # nodes or edges in one graph, so that a link fits 32 bits
    MAX_STATES = 1 << 15  # so that an index into one table does too
    CACHE_BYTES = 1 << 24  # for pairwise tables; past it they are rebuilt at each use


def distinct_rows(const float[:, ::1] features):
    """Return ``rows, kinds`` with ``rows[kinds] == features``, in order of first appearance."""
    cdef Py_ssize_t n = features.shape[0], width = features.shape[1], i, f
    cdef uint64_t code, mask = (1 << int(2 * n).bit_length()) - 1
    cdef uint32_t bits = 0
    cdef int32_t count = 0
    if n >= 2 ** 31:
        raise ValueError(f"{n} edges are too many for one batch; the limit is 2**31 - 1")
    cdef int32_t[::1] seen = np.full(mask + 1, -1, np.int32)
    cdef int32_t[::1] first = np.empty(n, np.int32), kinds = np.empty(n, np.int32)
    with nogil:
        for i in range(n):
            code = 0
            for f in range(width):
                memcpy(&bits, &features[i, f], 4)
                code = (code ^ bits) * 0x9E3779B97F4A7C15ULL
                code ^= code >> 32
            while seen[code & mask] >= 0 and memcmp(
                &features[i, 0], &features[first[seen[code & mask]], 0], 4 * width
            ):
                code += 1
            if seen[code & mask] < 0:
                seen[code & mask], first[count] = count, i
                count += 1
            kinds[i] = seen[code & mask]
    return np.asarray(features)[np.asarray(first[:count])], np.asarray(kinds)


def _sizes(offsets, name, total):
    sizes = np.diff(offsets)
    if len(offsets) == 0 or offsets[0] != 0 or offsets[len(sizes)] != total or (sizes < 0).any():
        raise ValueError(f"{name} must rise from 0 to {total}")
    if (sizes >= MAX_SIZE).any():
        raise ValueError(f"a graph may have at most {MAX_SIZE - 1} nodes, and as many edges")
    return sizes


cdef class Graphs:
    """The checked, indexed edges of a batch of examples. Threads may share it.

    Nodes are numbered within each example. Edge e has the features in row ``kinds[e]``, or in
    row e if ``kinds`` is None. Repeated edges add up, and count as a loop.
    """

    cdef readonly object part_offsets, edge_offsets, edges, features, kinds, is_forest
    cdef readonly bint exact
    cdef const int64_t[::1] first_part, first_edge
    cdef const int32_t[::1] ends, kind
    cdef const float[:, ::1] rows
    cdef int64_t[::1] starts
    cdef int32_t[::1] links, earlier, order, up
    cdef uint8_t[::1] forest

    def __init__(self, part_offsets, edge_offsets, edges, features, kinds=None):
        cdef Py_ssize_t i
        self.first_part = self.part_offsets = np.ascontiguousarray(part_offsets, np.int64)
        self.first_edge = self.edge_offsets = np.ascontiguousarray(edge_offsets, np.int64)
        edges = np.asarray(edges)
        if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
            raise ValueError(f"edges must be (n, 2) integers, got {edges.shape} of {edges.dtype}")
        if len(self.part_offsets) != len(self.edge_offsets):
            raise ValueError("part_offsets and edge_offsets must have the same length")
        n_parts = self.part_offsets.max(initial=0)
        n_nodes = _sizes(self.part_offsets, "part_offsets", n_parts)
        n_edges = _sizes(self.edge_offsets, "edge_offsets", len(edges))
        self._check_ends(edges, n_nodes, n_edges)
        self.edges = np.ascontiguousarray(edges, np.int32)
        self.ends = self.edges.reshape(-1)
        self._set_features(features, kinds)

        self.starts = np.zeros(n_parts + 1, np.int64)
        self.links = np.empty(2 * len(edges), np.int32)
        self.earlier, self.order, self.up = np.zeros((3, n_parts), np.int32)
        self.forest = np.zeros(len(n_nodes), np.uint8)
        with nogil:
            for i in range(self.forest.shape[0]):
                self._link(i)
                self.forest[i] = self._root(i)
        self.is_forest = np.asarray(self.forest).astype(bool)
        self.exact = self.is_forest.all()

    def __reduce__(self):
        return Graphs, (self.part_offsets, self.edge_offsets, self.edges, self.features, self.kinds)

    def __len__(self):
        return len(self.is_forest)

    def _check_ends(self, edges, n_nodes, n_edges):
        limit = np.repeat(n_nodes.astype(np.int32), n_edges)[:, None]
        outside = ((edges < 0) | (edges >= limit)).any(axis=1)
        for e in np.flatnonzero(outside | (edges[:, 0] == edges[:, 1]))[:1]:
            i = np.searchsorted(self.edge_offsets, e, side="right") - 1
            problem = (
                f"is out of range: the graph has {n_nodes[i]} nodes, numbered from 0"
                if outside[e] else "joins a node to itself; remove it"
            )
            raise ValueError(
                f"graph {i}, edge {e - self.edge_offsets[i]}: {tuple(edges[e].tolist())} {problem}"
            )

    def _set_features(self, features, kinds):
        self.rows = self.features = np.ascontiguousarray(features, np.float32)
        if not np.isfinite(self.features).all():
            raise ValueError("edge features must be finite")
        if kinds is None:
            if len(self.features) != len(self.edges):
                raise ValueError(f"{len(self.edges)} edges have {len(self.features)} feature rows")
            return
        kinds = np.asarray(kinds)
        if kinds.shape != (len(self.edges),) or ((kinds < 0) | (kinds >= len(features))).any():
            raise ValueError(f"kinds must give each edge one of the {len(features)} feature rows")
        self.kind = self.kinds = np.ascontiguousarray(kinds, np.int32)

    cdef void _link(self, Py_ssize_t example) noexcept nogil:
        """List the links at each node, those to lower nodes first."""
        cdef int64_t base = self.first_part[example], v
        cdef int32_t link, later
        cdef ps_graph g = self.view(example)
        cdef int64_t* starts = &self.starts[base]
        cdef int32_t* filled = &self.up[base]
        for link in range(2 * g.n_edges):
            starts[g.ends[link] + 1] += 1
            self.earlier[base + g.ends[link]] += g.ends[link ^ 1] < g.ends[link]
        for v in range(g.n_nodes):
            starts[v + 1] += starts[v]
        for later in range(2):
            for link in range(2 * g.n_edges):
                v = g.ends[link]
                if (g.ends[link ^ 1] > v) == later:
                    self.links[starts[v] + filled[v]] = link
                    filled[v] += 1

    cdef bint _root(self, Py_ssize_t example) noexcept nogil:
        """Hang each tree from its lowest node, breadth first. False if there is a loop."""
        cdef ps_graph g = self.view(example)
        cdef int32_t* order = &self.order[self.first_part[example]]
        cdef int32_t* up = &self.up[self.first_part[example]]
        cdef int32_t root, v, link, head = 0, tail = 0, unseen = -2
        cdef int64_t j
        for v in range(g.n_nodes):
            up[v] = unseen
        for root in range(g.n_nodes):
            if up[root] != unseen:
                continue
            up[root], order[tail] = -1, root
            tail += 1
            while head < tail:
                v = order[head]
                head += 1
                for j in range(g.starts[v], g.starts[v + 1]):
                    if g.links[j] == up[v]:
                        continue
                    link = g.links[j] ^ 1
                    if up[g.ends[link]] != unseen:
                        return False
                    up[g.ends[link]], order[tail] = link, g.ends[link]
                    tail += 1
        return True

    cdef ps_graph view(self, Py_ssize_t example) noexcept nogil:
        cdef int64_t part = self.first_part[example], edge = self.first_edge[example]
        cdef ps_graph g
        g.n_nodes = self.first_part[example + 1] - part
        g.n_edges = self.first_edge[example + 1] - edge
        g.ends, g.starts, g.links = &self.ends[2 * edge], &self.starts[part], &self.links[0]
        g.earlier, g.order, g.up = &self.earlier[part], &self.order[part], &self.up[part]
        g.kinds = NULL
        if self.kinds is not None:
            g.kinds = &self.kind[edge]
        g.first_edge, g.is_forest = edge, self.forest[example]
        return g


cdef inline const void* _address(array):
    return <const void*> <size_t> array.ctypes.data


cdef class GraphOracle(Oracle):
    """Picks the algorithm for each example. ``exact`` says that all of them are forests.

    On a loopy example the marginals are approximate, and come with neither value nor gradient.
    If ``symmetric``, each table is averaged with its transpose, so an edge has no direction.
    """

    cdef readonly Graphs graphs
    cdef readonly bint exact
    cdef ps_passing p
    cdef Py_ssize_t most_nodes

    def __init__(
        self, Graphs graphs not None, int n_states, dtype, bint symmetric=False, int max_sweeps=50
    ):
        Oracle.__init__(self, n_states, graphs.features.shape[1] * int(n_states), dtype)
        if n_states > MAX_STATES:
            raise ValueError(f"a graph may have at most {MAX_STATES} labels, got {n_states}")
        if max_sweeps < 1:
            raise ValueError(f"max_sweeps must be at least 1, got {max_sweeps}")
        self.graphs, self.exact = graphs, graphs.exact
        cdef ps_passing* p = &self.p
        p.wide, p.symmetric, p.max_sweeps = self.wide, symmetric, max_sweeps
        p.k, p.width, p.stride = n_states, (n_states + 3) // 4 * 4, self.stride
        p.features, p.n_features = &graphs.rows[0, 0], graphs.rows.shape[1]

        cdef size_t row_bytes = p.width * (8 if self.wide else 4)
        n_edges = np.diff(graphs.edge_offsets)
        in_use = n_edges.max(initial=1) if graphs.kinds is None else len(graphs.features)
        cdef size_t n_slots = 1
        while n_slots < in_use and 2 * n_slots * (2 * p.k * row_bytes) <= CACHE_BYTES:
            n_slots *= 2
        self.most_nodes = np.diff(graphs.part_offsets).max(initial=1)
        p.slot_mask = n_slots - 1
        p.slots = <ps_slot*> calloc(n_slots, sizeof(ps_slot))
        p.tables = calloc(n_slots * 2 * p.k, row_bytes)
        p.at_nodes = calloc(self.most_nodes, row_bytes)
        p.at_links = calloc(2 * n_edges[~graphs.is_forest].max(initial=1), row_bytes)
        p.trial = <int32_t*> calloc(self.most_nodes, sizeof(int32_t))
        p.scratch = <double*> calloc(p.k + 4, p.width * sizeof(double))
        if not (p.slots and p.tables and p.at_nodes and p.at_links and p.trial and p.scratch):
            raise MemoryError(f"no room to pass messages over {n_states} labels")

    def __dealloc__(self):
        free(self.p.slots)
        free(self.p.tables)
        free(self.p.factors)
        free(self.p.at_nodes)
        free(self.p.at_links)
        free(self.p.beliefs)
        free(self.p.trial)
        free(self.p.scratch)

    cdef bint holds(self, Py_ssize_t example, Py_ssize_t n) noexcept nogil:
        return (
            0 <= example < self.graphs.forest.shape[0]
            and n == self.graphs.first_part[example + 1] - self.graphs.first_part[example]
        )

    cdef void bind(self, const void* pairwise) noexcept nogil:
        self.pairwise = self.p.weights = pairwise
        self.p.version += 1

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        if not self.holds(example, n):
            return UNSUPPORTED
        return self.search(example, unary, labels, NULL)

    cdef Status search(
        self, Py_ssize_t example, const void* unary, int32_t* labels, double* bound
    ) noexcept nogil:
        cdef ps_graph g = self.graphs.view(example)
        self.p.watch = python_watch()
        if ps_graph_argmax(&self.p, &g, unary, labels, bound):
            return NO_PATH
        return UNSUPPORTED if self.p.watch.verdict == PS_ABORT else OK

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        if not self.holds(example, n) or (gradient and not self.graphs.forest[example]):
            return UNSUPPORTED
        cdef ps_graph g = self.graphs.view(example)
        cdef ps_passing* p = &self.p
        cdef size_t pair_bytes = 2 * p.width * sizeof(double)
        if not p.beliefs:
            p.beliefs = <double*> calloc(self.most_nodes, pair_bytes)
        if not p.factors:
            p.factors = <double*> calloc((p.slot_mask + 1) * p.k, pair_bytes)
        if not (p.beliefs and p.factors):
            return NO_MEMORY
        p.watch = python_watch()
        if ps_graph_marginals(p, &g, unary, tau, marginals, value, weight, gradient):
            return NO_PATH
        return UNSUPPORTED if p.watch.verdict == PS_ABORT else OK

    cdef void add_difference(
        self, Py_ssize_t example, Py_ssize_t n, const int32_t* plus, const int32_t* minus,
        double weight, double* gradient,
    ) noexcept nogil:
        cdef ps_graph g
        if self.holds(example, n):
            g = self.graphs.view(example)
            ps_graph_add_difference(&self.p, &g, plus, minus, weight, gradient)

    def _tables(self, Py_ssize_t example, unary, pairwise):
        dtype = np.float64 if self.wide else np.float32
        unary, pairwise = np.ascontiguousarray(unary, dtype), np.ascontiguousarray(pairwise, dtype)
        if unary.shape[1:] != (self.stride,) or not self.holds(example, len(unary)):
            raise ValueError(f"unary scores of shape {unary.shape} do not fit graph {example}")
        if pairwise.shape != (self.n_pairwise_rows, self.stride):
            raise ValueError(
                f"pairwise scores must be {(self.n_pairwise_rows, self.stride)}, "
                f"got {pairwise.shape}"
            )
        self.bind(_address(pairwise))
        return unary, pairwise

    def solve(self, Py_ssize_t example, unary, pairwise):
        """Return the best labelling found, and a bound that no labelling's score exceeds."""
        unary, pairwise = self._tables(example, unary, pairwise)
        cdef const void* scores = _address(unary)
        cdef int32_t[::1] labels = np.empty(len(unary), np.int32)
        cdef double bound = 0
        cdef Status status
        with nogil:
            status = self.search(example, scores, &labels[0], &bound)
        _raise_for(status, example)
        return np.asarray(labels), bound

    def posterior(self, Py_ssize_t example, unary, pairwise, double tau=1.0):
        """Return marginals, tau log Z and its pairwise gradient; on a loop, NaN and None."""
        if not tau > 0:
            raise ValueError(f"tau must be positive, got {tau}")
        unary, pairwise = self._tables(example, unary, pairwise)
        marginals = np.empty_like(unary)
        gradient = np.zeros(pairwise.shape) if self.graphs.forest[example] else None
        cdef const void* scores = _address(unary)
        cdef void* out = <void*> _address(marginals)
        cdef double* sums = NULL if gradient is None else <double*> _address(gradient)
        cdef Py_ssize_t n = len(unary)
        cdef double value = 0
        cdef Status status
        with nogil:
            status = self.marginals(example, n, scores, tau, out, &value, 1.0, sums)
        _raise_for(status, example)
        return marginals, value, gradient


def pairwise_features(Oracle oracle not None, Py_ssize_t example, const int32_t[::1] labels):
    """The pairwise features of a labelling, under any oracle. It must have one label per part."""
    cdef double[:, ::1] features = np.zeros((oracle.n_pairwise_rows, oracle.stride))
    if len(labels):
        if not 0 <= np.min(labels) <= np.max(labels) < oracle.n_states:
            raise ValueError(f"labels must be states from 0 to {oracle.n_states - 1}")
        oracle.add_difference(example, len(labels), &labels[0], NULL, 1, &features[0, 0])
    return np.asarray(features)


cdef int _raise_for(Status status, Py_ssize_t example) except -1:
    if PyErr_Occurred():  # set by the watch
        return -1
    if status == NO_MEMORY:
        raise MemoryError(f"no room for the marginals of graph {example}")
    if status != OK:
        raise ValueError(f"graph {example} has a node whose every label scores -inf")
    return 0
