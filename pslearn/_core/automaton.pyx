"""The oracle of a chain whose labelling a deterministic automaton must accept.

The automaton comes in *layers*. A layer is a list of weighted edges, each from a state, over a
label, to a state, and every part names the layer that it passes through. The first part's edges
may leave any state and the last part's may reach any, so their layers hold only those that should.

The chain runs over *nodes*: the pairs of a state and a label that a layer's edges end in.
"""

import numpy as np

cimport cython
from libc.math cimport INFINITY, isfinite, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from .chain cimport ChainOracle
from .evaluator cimport Evaluator, Term
from .extended cimport Number, from_log, normalised, plus, times, to_log, to_probability, zero
from .kernels cimport Workspace
from .oracle cimport NO_MEMORY, NO_PATH, OK, UNSUPPORTED, Status, set_value, value_at
from .passes cimport Batch
from .watch cimport ps_watch, python_watch


cdef extern from "watch.h" nogil:
    bint ps_should_abort(ps_watch*, Py_ssize_t)

cdef double NEGLIGIBLE = 1e-30  # a node this unlikely passes nothing back

ctypedef struct Edge:
    int32_t source
    float weight

ctypedef struct Layer:
    Py_ssize_t n_nodes, n_targets
    const int32_t* labels  # of each node; the nodes are sorted by state, then by label
    const int64_t* first_edge  # of each node, and one more
    const int32_t* first_node  # of each state below `n_targets`, and one more
    const Edge* edges


cdef class Layers:
    """Checked layers. Layer k has the rows `offsets[k]:offsets[k + 1]` of `edges` and `weights`.

    An edge is (source, label, target), and a layer's are sorted by target and then by label.
    """

    cdef readonly Py_ssize_t n_layers, n_labels
    cdef Layer* layers
    cdef object arrays

    def __init__(
        self, const int64_t[::1] offsets not None, const int32_t[:, ::1] edges not None,
        const float[::1] weights not None,
    ):
        cdef Py_ssize_t n_edges = edges.shape[0], k, e, state, node = 0, base, slot = 0
        bounds, table = np.asarray(offsets), np.asarray(edges)
        if (
            not len(bounds) or bounds[0] or bounds[len(bounds) - 1] != n_edges
            or (np.diff(bounds) < 0).any() or edges.shape[1] != 3 or weights.shape[0] != n_edges
            or table.min(initial=0) < 0 or not np.max(weights, initial=0) <= 0
        ):
            raise ValueError("the layers' offsets, edges and weights do not match")
        self.n_layers, self.n_labels = len(bounds) - 1, table[:, 1].max(initial=-1) + 1
        lasts = bounds[1:][np.diff(bounds) > 0] - 1
        cdef int32_t[::1] first_node = np.zeros(
            table[lasts, 2].sum(dtype=np.int64) + 2 * self.n_layers + 1, np.int32
        )
        cdef int32_t[::1] labels = np.empty(n_edges + 1, np.int32)
        cdef int64_t[::1] first_edge = np.empty(n_edges + 1, np.int64)
        cdef Workspace store = Workspace()
        self.layers = <Layer*> store.reserve(self.n_layers * sizeof(Layer) + n_edges * sizeof(Edge))
        if self.layers == NULL:
            raise MemoryError(f"no memory for an automaton of {n_edges} edges")
        self.arrays = first_node, labels, first_edge, store
        cdef Edge* compact = <Edge*> (self.layers + self.n_layers)
        cdef int64_t key, previous
        for k in range(self.n_layers):
            base, state, previous = node, 0, -1
            for e in range(offsets[k], offsets[k + 1]):
                key = (<int64_t> edges[e, 2] << 32) + edges[e, 1]
                if key < previous or edges[e, 2] > edges[offsets[k + 1] - 1, 2]:
                    raise ValueError(f"the edges of layer {k} are not sorted")
                while state <= edges[e, 2]:
                    first_node[slot + state] = <int32_t> (node - base)
                    state += 1
                if key > previous:
                    labels[node], first_edge[node] = edges[e, 1], e
                    node += 1
                compact[e], previous = Edge(edges[e, 0], weights[e]), key
            first_node[slot + state] = <int32_t> (node - base)
            self.layers[k] = Layer(
                node - base, state, &labels[base], &first_edge[base], &first_node[slot], compact
            )
            slot += state + 1
        first_edge[node] = n_edges


@cython.final
cdef class Trellis:
    """The layer of each part of a batch. An example with a negative one is not constrained.

    Without a batch, it serves every length with four layers: for a part that is alone, for the
    last, for the first and for the others. `neighbours` says what may follow what, if that and the
    labels of an example's first and last layers are all that the layers say.
    """

    cdef readonly Layers layers
    cdef Batch batch
    cdef const int32_t[::1] switches
    cdef const uint8_t[:, ::1] neighbours

    def __init__(
        self, Layers layers not None, Batch batch=None, const int32_t[::1] switches=None,
        const uint8_t[:, ::1] neighbours=None,
    ):
        if batch is None:
            if layers.n_layers != 4:
                raise ValueError("an automaton for every length has four layers")
        elif (
            switches is None or switches.shape[0] != batch.n_parts
            or np.max(switches, initial=-1) >= layers.n_layers
        ):
            raise ValueError(f"every part needs a layer below {layers.n_layers}")
        self.layers, self.batch = layers, batch
        self.switches, self.neighbours = switches, neighbours

    cdef bint constrains(self, Py_ssize_t example, Py_ssize_t n) noexcept nogil:
        if self.batch is None or n == 0:
            return n > 0
        if not 0 <= example < self.batch.n_examples:
            return False
        if n != self.batch.offsets[example + 1] - self.batch.offsets[example]:
            return False
        return self.switches[self.batch.offsets[example]] >= 0


@cython.final
cdef class AutomatonOracle(ChainOracle):
    """A chain's oracle over the labellings that `allowed` accepts, in time linear in its edges.

    `given` takes its place in the subtracted term of an `AutomatonEvaluator`. Where the forward
    table would take over `max_bytes`, only checkpoints are kept, and it is computed twice.
    """

    cdef Trellis allowed, given
    cdef bint subtracting
    cdef size_t max_bytes
    cdef Workspace rows, constants, masked_rows
    cdef ChainOracle masked  # stands in where `allowed` speaks of neighbours alone
    cdef bint is_masked
    cdef double* steps  # the pairwise scores, as (to, from); the start is one more `from`
    cdef Number* factors  # the same, raised at the temperature `tau`
    cdef Number* local  # of one part, for each label; the mantissa is negative until it is needed
    cdef double* scores  # of one part
    cdef double* shares
    cdef double tau
    cdef bint has_steps
    cdef ps_watch watch
    # The example at hand. Row t of its forward table is at `table + t % block * row_size`.
    cdef const Layer* layers
    cdef const int32_t* switches
    cdef Py_ssize_t n, block, row_size, dead_end
    cdef const void* unary
    cdef char* table
    cdef char* checkpoints  # the last row of each block
    cdef char* spare  # two rows

    def __init__(
        self, int n_states, dtype, Trellis allowed=None, Trellis given=None,
        size_t max_bytes=1 << 25,
    ):
        ChainOracle.__init__(self, n_states, dtype)
        for trellis in allowed, given:
            if trellis is not None and trellis.layers.n_labels > n_states:
                raise ValueError(f"the automaton has more than {n_states} labels")
        self.allowed, self.given, self.max_bytes = allowed, given, max_bytes
        self.rows, self.constants = Workspace(), Workspace()
        cdef Py_ssize_t n_steps = n_states * (n_states + <Py_ssize_t> 1)
        self.factors = <Number*> self.constants.reserve(24 * n_steps + 32 * n_states)
        if self.factors == NULL:
            raise MemoryError(f"no memory for the transitions between {n_states} labels")
        self.local = self.factors + n_steps
        self.steps = <double*> (self.local + n_states)
        self.scores = self.steps + n_steps
        self.shares = self.scores + n_states
        if allowed is not None and allowed.neighbours is not None:
            if np.shape(allowed.neighbours) != (n_states, n_states):
                raise ValueError(f"the neighbours are not those of {n_states} labels")
            self.masked, self.masked_rows = ChainOracle(n_states, dtype), Workspace()
            if self.masked_rows.reserve(8 * self.n_pairwise_rows * self.stride) == NULL:
                raise MemoryError(f"no memory for the transitions between {n_states} labels")

    cdef void bind(self, const void* pairwise) noexcept nogil:
        ChainOracle.bind(self, pairwise)
        self.has_steps, self.tau = False, 0

    cdef Status argmax(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, int32_t* labels
    ) noexcept nogil:
        if not self.choose(example, n):
            return ChainOracle.argmax(self, example, n, unary, labels)
        if self.is_masked:
            self.bind_masked()
            return self.masked.argmax(example, n, unary, labels)
        cdef double offset, best = -INFINITY, score
        cdef Status status = self.forward(unary, 0, &offset)
        if status != OK:
            return status
        cdef const Layer* layer = self.layer(n - 1)
        cdef const double* row = <double*> self.row(n - 1)
        cdef Py_ssize_t t, j, node = 0
        for j in range(layer.n_nodes):
            score = row[j] + self.end_score(layer.labels[j])
            if score > best or (score == best and layer.labels[j] < layer.labels[node]):
                best, node = score, j
        if not isfinite(best):
            return NO_PATH
        for t in range(n - 1, 0, -1):
            labels[t] = self.layer(t).labels[node]
            if t % self.block == 0 and not self.refill(t - self.block, False):
                return UNSUPPORTED
            node = self.best_source(t, node)
        labels[0] = self.layer(0).labels[node]
        return OK

    cdef Status marginals(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, double tau,
        void* marginals, double* value, double weight, double* gradient,
    ) noexcept nogil:
        if not self.choose(example, n):
            return ChainOracle.marginals(
                self, example, n, unary, tau, marginals, value, weight, gradient
            )
        if self.is_masked:
            self.bind_masked()
            return self.masked.marginals(example, n, unary, tau, marginals, value, weight, gradient)
        cdef Status status = self.forward(unary, tau, value)
        if status != OK:
            return status
        cdef const Layer* layer = self.layer(n - 1)
        cdef const Number* row = <Number*> self.row(n - 1)
        cdef Number* behind = <Number*> self.spare
        cdef Number* ahead = <Number*> (self.spare + self.row_size)
        cdef Number total = zero()
        cdef Py_ssize_t t, j, k = self.n_states
        for j in range(layer.n_nodes):
            behind[j] = from_log(self.end_score(layer.labels[j]) / tau)
            total = plus(total, times(row[j], behind[j]))
        total = normalised(total)
        value[0] += tau * to_log(total)
        if not isfinite(value[0]):
            return NO_PATH
        for j in range(layer.n_nodes):
            behind[j] = times(behind[j], Number(1 / total.mantissa, -total.exponent))
        memset(marginals, 0, n * self.stride * (8 if self.wide else 4))
        for t in range(n - 1, -1, -1):
            self.share_out(t, behind)
            for j in range(k):
                set_value(marginals, t * self.stride + j, self.shares[j], self.wide)
                if gradient != NULL and t == 0:
                    gradient[k * self.stride + j] += weight * self.shares[j]
                if gradient != NULL and t == n - 1:
                    gradient[(k + 1) * self.stride + j] += weight * self.shares[j]
            if t > 0:
                if t % self.block == 0 and not self.refill(t - self.block, True):
                    return UNSUPPORTED
                ahead, behind = behind, ahead
                self.retreat(t, ahead, behind, weight, gradient)
        return OK

    cdef bint choose(self, Py_ssize_t example, Py_ssize_t n) noexcept nogil:
        """Take up the automaton of this example, if it has one."""
        self.is_masked = False
        if self.subtracting and self.given is not None and self.given.constrains(example, n):
            self.follow(self.given, example, n)
        elif self.allowed is not None and self.allowed.constrains(example, n):
            self.follow(self.allowed, example, n)
            self.is_masked = self.masked is not None
        else:
            return False
        return True

    cdef void follow(self, Trellis trellis, Py_ssize_t example, Py_ssize_t n) noexcept nogil:
        self.n, self.layers, self.switches = n, trellis.layers.layers, NULL
        if trellis.batch is not None:
            self.switches = &trellis.switches[trellis.batch.offsets[example]]

    cdef void bind_masked(self) noexcept nogil:
        cdef char* rows = self.masked_rows.data
        cdef Py_ssize_t a, b, at, k = self.n_states
        cdef const Layer* layer
        memcpy(rows, self.pairwise, self.n_pairwise_rows * self.stride * (8 if self.wide else 4))
        for a in range(k + 2):
            for b in range(k):
                if a >= k or not self.allowed.neighbours[a, b]:
                    set_value(rows, a * self.stride + b, -INFINITY, self.wide)
        for a in range(2):
            layer = self.layer(a * (self.n - 1))
            for b in range(layer.n_nodes):
                at = (k + a) * self.stride + layer.labels[b]
                set_value(rows, at, value_at(self.pairwise, at, self.wide), self.wide)
        self.masked.bind(rows)

    cdef inline const Layer* layer(self, Py_ssize_t t) noexcept nogil:
        if self.switches == NULL:
            return self.layers + (t > 0) + 2 * (t < self.n - 1)
        return self.layers + max(self.switches[t], 0)

    cdef inline char* row(self, Py_ssize_t t) noexcept nogil:
        return self.table + (t if t < self.block else t % self.block) * self.row_size

    cdef inline double end_score(self, Py_ssize_t label) noexcept nogil:
        return value_at(self.pairwise, (self.n_states + 1) * self.stride + label, self.wide)

    cdef bint lay_out(self, size_t number_size) noexcept nogil:
        cdef Py_ssize_t t, width = 1
        for t in range(self.n):
            width = max(width, self.layer(t).n_nodes)
        self.row_size, self.block = width * number_size, self.n
        if <size_t> (self.n * self.row_size) > self.max_bytes:
            self.block = <Py_ssize_t> sqrt(self.n) + 1
        self.spare = self.rows.reserve((3 + self.block + self.n // self.block) * self.row_size)
        self.table = self.spare + 2 * self.row_size
        self.checkpoints = self.table + self.block * self.row_size
        return self.spare != NULL

    cdef Status forward(self, const void* unary, double tau, double* offset) noexcept nogil:
        """Maxima at tau = 0, and else sums. They leave out `offset`, the parts' best scores."""
        cdef Py_ssize_t t, a, b, k = self.n_states
        if not self.has_steps:
            for a in range(k + 1):
                for b in range(k):
                    self.steps[b * (k + 1) + a] = value_at(
                        self.pairwise, a * self.stride + b, self.wide
                    )
            self.has_steps = True
        if tau > 0 and tau != self.tau:
            self.tau = tau
            for a in range(k * (k + 1)):
                self.factors[a] = from_log(self.steps[a] / tau)
        if not self.lay_out(sizeof(Number) if tau > 0 else sizeof(double)):
            return NO_MEMORY
        self.unary, self.watch, offset[0] = unary, python_watch(), 0
        for t in range(self.n):
            offset[0] += self.read(t)
            if not isfinite(offset[0]):
                return NO_PATH
            if not self.advance(t, self.row(t - 1) if t else NULL, tau > 0):
                return UNSUPPORTED
            if self.block < self.n and (t + 1) % self.block == 0:
                memcpy(
                    self.checkpoints + t // self.block * self.row_size, self.row(t), self.row_size
                )
        return OK

    cdef bint refill(self, Py_ssize_t start, bint sums) noexcept nogil:
        """Compute again the block of the forward table that begins at this part."""
        cdef const char* before = self.checkpoints + (start // self.block - 1) * self.row_size
        cdef Py_ssize_t t
        for t in range(start, start + self.block):
            self.read(t)
            if not self.advance(t, before, sums):
                return False
            before = self.row(t)
        return True

    cdef inline double read(self, Py_ssize_t t) noexcept nogil:
        """Take up a part's scores, less the best of them, which is returned."""
        cdef double top = -INFINITY
        cdef Py_ssize_t b
        for b in range(self.n_states):
            self.scores[b] = value_at(self.unary, t * self.stride + b, self.wide)
            top = max(top, self.scores[b])
        for b in range(self.n_states):
            self.scores[b] -= top
            self.local[b].mantissa = -1
        return top

    cdef inline Number factor(self, Py_ssize_t label) noexcept nogil:
        if self.local[label].mantissa < 0:
            self.local[label] = from_log(self.scores[label] / self.tau)
        return self.local[label]

    cdef bint advance(self, Py_ssize_t t, const char* before, bint sums) noexcept nogil:
        """Fill row t of the forward table. False if Ctrl-C was pressed."""
        cdef const Layer* layer = self.layer(t)
        if t == 0:
            self.begin(layer, sums)
        elif sums:
            self.add_up(self.layer(t - 1), layer, <Number*> before, <Number*> self.row(t))
        else:
            self.maximise(self.layer(t - 1), layer, <double*> before, <double*> self.row(t))
        return not ps_should_abort(&self.watch, 1 + layer.n_nodes // 8)

    cdef void begin(self, const Layer* layer, bint sums) noexcept nogil:
        cdef Py_ssize_t j, label, k = self.n_states
        cdef double score
        for j in range(layer.n_nodes):
            label = layer.labels[j]
            score = _entry_weight(layer, j) + self.steps[label * (k + 1) + k] + self.scores[label]
            if sums:
                (<Number*> self.table)[j] = from_log(score / self.tau)
            else:
                (<double*> self.table)[j] = score

    cdef void maximise(
        self, const Layer* earlier, const Layer* later, const double* before, double* row
    ) noexcept nogil:
        cdef Layer previous = earlier[0], layer = later[0]
        cdef Py_ssize_t j, e, i
        cdef const double* steps
        cdef double best
        cdef Edge edge
        for j in range(layer.n_nodes):
            best, steps = -INFINITY, self.steps + layer.labels[j] * (self.n_states + 1)
            for e in range(layer.first_edge[j], layer.first_edge[j + 1]):
                edge = layer.edges[e]
                if edge.source >= previous.n_targets:
                    continue
                for i in range(
                    previous.first_node[edge.source], previous.first_node[edge.source + 1]
                ):
                    best = max(best, before[i] + steps[previous.labels[i]] + edge.weight)
            row[j] = best + self.scores[layer.labels[j]]

    cdef Py_ssize_t best_source(self, Py_ssize_t t, Py_ssize_t node) noexcept nogil:
        """The node of the part before, on the best path to this one."""
        cdef const Layer* previous = self.layer(t - 1)
        cdef const Layer* layer = self.layer(t)
        cdef const double* before = <double*> self.row(t - 1)
        cdef const double* steps = self.steps + layer.labels[node] * (self.n_states + 1)
        cdef Py_ssize_t e, i, found = 0
        cdef double best = -INFINITY, score
        cdef Edge edge
        for e in range(layer.first_edge[node], layer.first_edge[node + 1]):
            edge = layer.edges[e]
            if edge.source >= previous.n_targets:
                continue
            for i in range(previous.first_node[edge.source], previous.first_node[edge.source + 1]):
                score = before[i] + steps[previous.labels[i]] + edge.weight
                if score > best or (score == best and previous.labels[i] < previous.labels[found]):
                    best, found = score, i
        return found

    cdef void add_up(
        self, const Layer* earlier, const Layer* later, const Number* before, Number* row
    ) noexcept nogil:
        cdef Layer previous = earlier[0], layer = later[0]
        cdef Py_ssize_t j, e, i
        cdef const Number* steps
        cdef Number total, term, weight
        cdef float known = 0
        cdef Edge edge
        for j in range(layer.n_nodes):
            total, steps = zero(), self.factors + layer.labels[j] * (self.n_states + 1)
            if self.scores[layer.labels[j]] == -INFINITY:
                row[j] = total
                continue
            for e in range(layer.first_edge[j], layer.first_edge[j + 1]):
                edge = layer.edges[e]
                if edge.source >= previous.n_targets:
                    continue
                if edge.weight != 0 and edge.weight != known:
                    known, weight = edge.weight, from_log(edge.weight / self.tau)
                for i in range(
                    previous.first_node[edge.source], previous.first_node[edge.source + 1]
                ):
                    term = times(before[i], steps[previous.labels[i]])
                    if edge.weight != 0:
                        term = times(normalised(term), weight)
                    total = term if total.mantissa == 0 else plus(total, term)
            row[j] = normalised(times(total, self.factor(layer.labels[j])))

    cdef void share_out(self, Py_ssize_t t, Number* behind) noexcept nogil:
        """Sum a part's nodes into its labels' `shares`. Negligible nodes are struck out."""
        cdef const Layer* layer = self.layer(t)
        cdef const Number* row = <Number*> self.row(t)
        cdef Py_ssize_t j
        cdef double share
        memset(self.shares, 0, self.n_states * sizeof(double))
        for j in range(layer.n_nodes):
            if behind[j].mantissa != 0:
                behind[j] = normalised(behind[j])
                share = to_probability(times(row[j], behind[j]))
                self.shares[layer.labels[j]] += share
                if share < NEGLIGIBLE:
                    behind[j] = zero()

    cdef void retreat(
        self, Py_ssize_t t, const Number* ahead, Number* behind, double scale, double* gradient
    ) noexcept nogil:
        """From the backward sums of part t to those of the part before, counting the steps."""
        cdef Layer previous = self.layer(t - 1)[0], layer = self.layer(t)[0]
        cdef const Number* before = <Number*> self.row(t - 1)
        cdef Py_ssize_t j, e, i, label
        cdef const Number* steps
        cdef Number onward, through, term, weight
        cdef float known = 0
        cdef Edge edge
        self.read(t)
        for i in range(previous.n_nodes):
            behind[i] = zero()
        for j in range(layer.n_nodes):
            if ahead[j].mantissa == 0:
                continue
            label = layer.labels[j]
            steps = self.factors + label * (self.n_states + 1)
            onward = normalised(times(ahead[j], self.factor(label)))
            for e in range(layer.first_edge[j], layer.first_edge[j + 1]):
                edge, through = layer.edges[e], onward
                if edge.source >= previous.n_targets:
                    continue
                if edge.weight != 0:
                    if edge.weight != known:
                        known, weight = edge.weight, from_log(edge.weight / self.tau)
                    through = normalised(times(onward, weight))
                for i in range(
                    previous.first_node[edge.source], previous.first_node[edge.source + 1]
                ):
                    term = times(through, steps[previous.labels[i]])
                    behind[i] = plus(behind[i], term)
                    if gradient != NULL:
                        gradient[previous.labels[i] * self.stride + label] += (
                            scale * to_probability(times(before[i], term))
                        )

    cdef double weight_of(self, const int32_t* codes, const uint8_t* allows) noexcept nogil:
        """The most that the chosen automaton gives a labelling that the codes allow, or -inf.

        `allows` is (codes, labels). If it is NULL, the codes are the labels.
        """
        if not self.lay_out(sizeof(double)):
            return -INFINITY
        cdef double* before = <double*> self.spare
        cdef double* row = <double*> (self.spare + self.row_size)
        cdef const Layer* previous = NULL
        cdef const Layer* layer
        cdef Py_ssize_t t, j, e, i
        cdef double best = 0
        cdef Edge edge
        for t in range(self.n):
            layer, best = self.layer(t), -INFINITY
            for j in range(layer.n_nodes):
                row[j] = -INFINITY
                if allows == NULL:
                    if layer.labels[j] != codes[t]:
                        continue
                elif not allows[<Py_ssize_t> codes[t] * self.n_states + layer.labels[j]]:
                    continue
                if previous == NULL:
                    row[j] = _entry_weight(layer, j)
                for e in range(layer.first_edge[j], layer.first_edge[j + 1]):
                    edge = layer.edges[e]
                    if previous == NULL or edge.source >= previous.n_targets:
                        continue
                    for i in range(
                        previous.first_node[edge.source], previous.first_node[edge.source + 1]
                    ):
                        row[j] = max(row[j], before[i] + edge.weight)
                best = max(best, row[j])
            if best == -INFINITY:
                self.dead_end = t
                break
            previous, before, row = layer, row, before
        return best


cdef inline double _entry_weight(const Layer* layer, Py_ssize_t node) noexcept nogil:
    """Of beginning at a node. It has several edges only where an example was cut in pieces."""
    cdef double best = -INFINITY
    cdef Py_ssize_t e
    for e in range(layer.first_edge[node], layer.first_edge[node + 1]):
        best = max(best, layer.edges[e].weight)
    return best


def dead_ends(
    Trellis trellis not None, Batch batch not None, const uint8_t[:, ::1] allows not None
):
    """For each example, the first position that no path reaches, or -1.

    A path takes only those labels that `allows[code]` marks.
    """
    batch.check_codes(allows.shape[0])
    cdef AutomatonOracle oracle = AutomatonOracle(allows.shape[1], np.float64, trellis, None, 0)
    result = np.full(batch.n_examples, -1, np.int64)
    cdef int64_t[::1] found = result
    cdef Py_ssize_t example, start
    with nogil:
        for example in range(batch.n_examples):
            start, oracle.dead_end = batch.offsets[example], -1
            if oracle.choose(example, batch.offsets[example + 1] - start):
                oracle.weight_of(&batch.codes[start], &allows[0, 0])
                found[example] = oracle.dead_end
    return result


cdef class AutomatonEvaluator(Evaluator):
    """An evaluator whose subtracted term runs over the oracle's `given` automata."""

    cdef AutomatonOracle automaton
    cdef Py_ssize_t example

    def __init__(self, AutomatonOracle oracle not None, *terms):
        if oracle.given is None:
            raise ValueError("the oracle has no automata for the subtracted term")
        Evaluator.__init__(self, oracle, *terms)
        self.automaton = oracle

    cdef Status evaluate(
        self, Py_ssize_t example, Py_ssize_t n, const void* unary, const int32_t* codes,
        const int32_t* frozen, double weight, void* residual, float* norms,
    ) noexcept nogil:
        self.example = example
        return Evaluator.evaluate(self, example, n, unary, codes, frozen, weight, residual, norms)

    cdef const void* augmented(
        self, Term* term, Py_ssize_t n, const void* unary, const int32_t* codes, void* out
    ) noexcept nogil:
        # Each call of the oracle gets its scores from here, just before it is made.
        self.automaton.subtracting = term == &self.minus
        return Evaluator.augmented(self, term, n, unary, codes, out)

    cdef double added(
        self, Term* term, Py_ssize_t n, const int32_t* codes, const int32_t* labels
    ) noexcept nogil:
        cdef double total = Evaluator.added(self, term, n, codes, labels)
        if term == &self.minus and self.automaton.given.constrains(self.example, n):
            self.automaton.follow(self.automaton.given, self.example, n)
            total += self.automaton.weight_of(labels, NULL)
        return total
