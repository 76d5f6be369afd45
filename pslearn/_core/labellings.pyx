"""Cutting planes for each example, held as the labellings that they come from.

An example's loss is the largest, over labellings y, of `s(y) + offset(y) - s(reference)`, and any
y gives a plane below it. The dual gives each kept labelling a share, and its weights are

    w = scale * sum over examples of weight * (features(reference) - sum_y share(y) * features(y))

Ascent visits one example at a time and moves shares between its labellings. That needs only their
scores, and the squared distances between their features.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy, memset

from .evaluator cimport Evaluator, table_address
from .kept cimport Kept, balance, drop, find, grow
from .kernels cimport Workspace, ps_rows
from .oracle cimport NO_MEMORY, OK
from .passes cimport Batch, Features, raise_for

cdef enum:
    MOST_IDLE = 4   # visits for which a labelling without a share is kept

cdef double ENOUGH = 0.1  # of its gap that a visit leaves, since other examples will undo as much

cdef struct Cell:
    int32_t part, state


cdef inline double cell_score(
    const ps_rows* rows, int64_t part, const double* column, Py_ssize_t stride
) noexcept nogil:
    cdef double total = column[0]
    cdef const float* dense = rows.dense + part * rows.n_dense
    cdef int64_t p
    for p in range(rows.n_dense):
        total += dense[p] * column[(1 + p) * stride]
    column += (1 + rows.n_dense) * stride
    if rows.values == NULL:
        for p in range(rows.indptr[part], rows.indptr[part + 1]):
            total += column[rows.indices[p] * stride]
    else:
        for p in range(rows.indptr[part], rows.indptr[part + 1]):
            total += rows.values[p] * column[rows.indices[p] * stride]
    return total


cdef inline void cell_add(
    const ps_rows* rows, int64_t part, double* column, Py_ssize_t stride, double amount
) noexcept nogil:
    cdef const float* dense = rows.dense + part * rows.n_dense
    cdef int64_t p
    column[0] += amount
    for p in range(rows.n_dense):
        column[(1 + p) * stride] += amount * dense[p]
    column += (1 + rows.n_dense) * stride
    for p in range(rows.indptr[part], rows.indptr[part + 1]):
        column[rows.indices[p] * stride] += amount * (1 if rows.values == NULL else rows.values[p])


cdef int check_states(Evaluator evaluator, Batch batch, const int32_t[::1] labels) except -1:
    cdef unsigned int top = 0
    cdef Py_ssize_t i
    for i in range(labels.shape[0]):
        top = max(top, <unsigned int> labels[i])
    if labels.shape[0] != batch.n_parts or top >= <unsigned int> evaluator.n_states:
        raise ValueError(f"every part needs a state below {evaluator.n_states}")
    return 0


cdef class Labellings:
    """The kept labellings of every example, with their shares, and the dual's weights.

    `weights` must start as zeros. An example keeps at most `most` labellings. `probe` is a multiple
    of an example's features that is about as large as the weights, so adding it loses no digits.
    """

    cdef Evaluator evaluator
    cdef Features features
    cdef Batch batch
    cdef Kept* kept
    cdef Py_ssize_t n_examples, stride, n_pairwise, most
    cdef int32_t[::1] reference
    cdef object weights
    cdef double* w
    cdef double scale, probe
    cdef Workspace work
    cdef double[::1] counts
    cdef double[:, ::1] small
    # The example in hand.
    cdef Py_ssize_t example, start, n
    cdef double weight
    cdef double* table
    cdef Cell* cells
    cdef Py_ssize_t n_cells
    cdef int32_t* disputed  # the parts at which its labellings differ
    cdef int32_t* spare
    cdef Py_ssize_t n_disputed

    def __init__(
        self, Evaluator evaluator not None, Features features not None, Batch batch not None,
        const int64_t[::1] examples not None, reference, weights, double scale, double probe,
        Py_ssize_t most,
    ):
        batch.count(examples)
        batch.check_codes(evaluator.n_codes)
        check_states(evaluator, batch, reference)
        if not evaluator.wide or batch.n_parts > features.n_parts or most < 2 or not probe > 0:
            raise ValueError("expected double precision, a row for each part and room for planes")
        self.evaluator, self.features, self.batch = evaluator, features, batch
        self.stride = evaluator.stride
        self.n_pairwise = evaluator.n_pairwise_rows * self.stride
        self.weights = weights
        self.w = <double*> table_address(
            weights, evaluator.n_pairwise_rows + features.n_weight_rows, self.stride, True, True
        )
        self.reference = np.array(reference)
        self.scale, self.probe, self.most = scale, probe, most
        self.work = Workspace()
        self.counts = np.zeros(self.n_pairwise + 1)
        self.small = np.zeros((3, most + 2))  # `follow` needs two more for a moment
        self.kept = <Kept*> calloc(batch.n_examples + 1, sizeof(Kept))
        if self.kept == NULL:
            raise MemoryError("no memory for the examples' planes")
        self.n_examples = batch.n_examples
        cdef Py_ssize_t i
        for i in range(examples.shape[0]):
            if not self.take(examples[i]) or not self.append(&self.reference[self.start]):
                raise_for(NO_MEMORY, examples[i])
            self.kept[self.example].shares[0] = 1

    def __dealloc__(self):
        cdef Py_ssize_t i
        for i in range(self.n_examples):
            free(self.kept[i].distances)
        free(self.kept)

    def ascend(self, const int64_t[::1] examples not None, const int32_t[::1] found=None):
        """Visit the examples in turn, each after it has gained its labelling from `found`."""
        cdef Py_ssize_t i, example = 0
        cdef bint fits = True
        self.check(examples, found)
        with nogil:
            for i in range(examples.shape[0]):
                example = examples[i]
                if found is None and self.kept[example].count < 2:
                    continue
                fits = self.take(example)
                if fits and found is not None:
                    while self.kept[example].count >= self.most:
                        self.evict()
                    fits = self.offer(&found[self.start])
                if not fits:
                    break
                self.visit()
        raise_for(OK if fits else NO_MEMORY, example)

    def refer(self, const int64_t[::1] examples not None, const int32_t[::1] reference not None):
        """Subtract the scores of these labellings from now on."""
        cdef Py_ssize_t i, example = 0
        cdef bint fits = True
        self.check(examples, reference)
        with nogil:
            for i in range(examples.shape[0]):
                example = examples[i]
                fits = self.take(example) and self.follow(&reference[self.start])
                if not fits:
                    break
        raise_for(OK if fits else NO_MEMORY, example)

    def offset(self):
        """The sum of the planes' offsets, under their shares and their examples' weights."""
        cdef Py_ssize_t example, k
        cdef double total = 0, value
        cdef Kept* kept
        with nogil:
            for example in range(self.n_examples):
                kept = self.kept + example
                if kept.count == 0:
                    continue
                self.take(example)  # its workspace is there, since `__init__` took it too
                value = -self.evaluator.added(
                    &self.evaluator.minus, self.n, &self.batch.codes[self.start],
                    &self.reference[self.start],
                )
                for k in range(kept.count):
                    value += kept.shares[k] * kept.offsets[k]
                total += self.weight * value
        return total

    cdef int check(self, const int64_t[::1] examples, const int32_t[::1] labels) except -1:
        cdef Py_ssize_t i
        self.batch.count(examples)
        for i in range(examples.shape[0]):
            if self.kept[examples[i]].count == 0:
                raise ValueError(f"example {examples[i]} has no planes")
        return 0 if labels is None else check_states(self.evaluator, self.batch, labels)

    cdef bint take(self, Py_ssize_t example) noexcept nogil:
        """Turn to this example. Here and below, False means that memory ran out."""
        self.example, self.start = example, self.batch.offsets[example]
        self.n = self.batch.offsets[example + 1] - self.start
        self.weight = 1 if self.batch.sample_weight is None else self.batch.sample_weight[example]
        self.table = <double*> self.work.reserve(self.n * (16 * self.stride + 8) + sizeof(Cell))
        if self.table == NULL:
            return False
        self.cells = <Cell*> (self.table + self.n * self.stride)
        self.disputed = <int32_t*> (self.cells + self.n * self.stride + 1)
        self.spare = self.disputed + self.n
        return True

    cdef bint append(self, const int32_t* labels) noexcept nogil:
        cdef Kept* kept = self.kept + self.example
        cdef Py_ssize_t k = kept.count
        if k == kept.room and not grow(kept, min(k + k // 2 + 1, self.most + 2), self.n):
            return False
        kept.count += 1
        memcpy(kept.labels + k * self.n, labels, 4 * self.n)
        kept.shares[k], kept.idle[k], kept.distances[k * kept.room + k] = 0, 0, 0
        kept.offsets[k] = self.evaluator.added(
            &self.evaluator.plus, self.n, &self.batch.codes[self.start], labels
        )
        return True

    cdef bint offer(self, const int32_t* labels) noexcept nogil:
        cdef Kept* kept = self.kept + self.example
        cdef Py_ssize_t k = find(kept, labels, self.n)
        if k >= 0:
            kept.idle[k] = 0
            return True
        if not self.append(labels):
            return False
        self.measure_last()
        return True

    cdef void measure_last(self) noexcept nogil:
        """Find the distances of the last labelling, from what a step towards it does to scores."""
        cdef Kept* kept = self.kept + self.example
        cdef Py_ssize_t k, last = kept.count - 1, room = kept.room
        cdef double* before = &self.small[0, 0]
        cdef double* after = &self.small[1, 0]
        cdef double* step = &self.small[2, 0]
        cdef double distance
        self.mark_disputed()
        self.score(before)
        memset(step, 0, 8 * kept.count)
        step[last] = self.probe
        self.add(step)
        self.score(after)
        step[last] = -self.probe
        self.add(step)
        for k in range(last):
            distance = after[last] - before[last] - 2 * (after[k] - before[k])
            distance = max(distance / self.probe + kept.distances[k], 0.0)
            kept.distances[last * room + k] = kept.distances[k * room + last] = distance

    cdef void evict(self) noexcept nogil:
        """Drop the labelling with the least share, which goes to the one nearest to it."""
        cdef Kept* kept = self.kept + self.example
        cdef Py_ssize_t k, least = 0
        cdef double* step = &self.small[2, 0]
        for k in range(kept.count):
            if kept.shares[k] < kept.shares[least]:
                least = k
        cdef const double* distances = kept.distances + least * kept.room
        cdef Py_ssize_t heir = least == 0
        for k in range(kept.count):
            step[k] = 0
            if k != least and distances[k] < distances[heir]:
                heir = k
        step[least] = self.scale * self.weight * kept.shares[least]
        step[heir] = -step[least]
        self.mark_disputed()
        self.add(step)
        kept.shares[heir] += kept.shares[least]
        drop(kept, least, self.n)

    cdef void visit(self) noexcept nogil:
        cdef Kept* kept = self.kept + self.example
        if kept.count < 2:
            return
        cdef double* values = &self.small[0, 0]
        cdef double* moved = &self.small[1, 0]
        cdef double scale = self.scale * self.weight
        cdef Py_ssize_t k
        self.mark_disputed()
        self.score(values)
        for k in range(kept.count):
            values[k] += kept.offsets[k]
            moved[k] = 0
        if balance(kept, values, scale, ENOUGH, moved) > 0:
            for k in range(kept.count):
                moved[k] *= -scale
            self.add(moved)
        for k in range(kept.count - 1, -1, -1):
            kept.idle[k] = 0 if kept.shares[k] > 0 else kept.idle[k] + 1
            if kept.idle[k] > MOST_IDLE:
                drop(kept, k, self.n)

    cdef bint follow(self, const int32_t* new) noexcept nogil:
        """Change the reference. A labelling changes with it wherever the two agreed.

        Any labelling gives a valid plane, and these leave the weights nearly where they were.
        """
        cdef Kept* kept = self.kept + self.example
        cdef int32_t* old = &self.reference[self.start]
        cdef Py_ssize_t k, t, j, n = self.n
        if memcmp(old, new, 4 * n) == 0:
            return True
        if not self.withdraw(1):
            return False
        cdef Kept previous = kept[0]
        memset(kept, 0, sizeof(Kept))
        cdef bint fits = self.append(new)
        for k in range(previous.count):
            if fits and previous.shares[k] > 0:
                for t in range(n):
                    j = previous.labels[k * n + t]
                    self.spare[t] = new[t] if j == old[t] else j
                fits = self.offer(self.spare)
                if fits:
                    kept.shares[find(kept, self.spare, n)] += previous.shares[k]
        free(previous.distances)
        memcpy(old, new, 4 * n)
        return fits and self.withdraw(-1)

    cdef bint withdraw(self, double sign) noexcept nogil:
        """Take the example's part out of the weights or, with a sign of -1, put it in."""
        cdef Kept* kept = self.kept + self.example
        cdef double* step = &self.small[2, 0]
        cdef Py_ssize_t k
        if not self.append(&self.reference[self.start]):
            return False
        kept.shares[kept.count - 1] = -1
        for k in range(kept.count):
            step[k] = sign * self.scale * self.weight * kept.shares[k]
        self.mark_disputed()
        self.add(step)
        kept.count -= 1
        return True

    cdef void mark_disputed(self) noexcept nogil:
        """List the parts at which the labellings differ, and the cells that they use there."""
        cdef const Kept* kept = self.kept + self.example
        cdef Py_ssize_t k, t, n = self.n, count = 0
        cdef int32_t* differs = self.disputed
        cdef const int32_t* labels
        memset(differs, 0, 4 * n)
        for k in range(1, kept.count):
            labels = kept.labels + k * n
            for t in range(n):
                differs[t] |= labels[t] ^ kept.labels[t]
        for t in range(n):
            if differs[t]:
                self.disputed[count] = <int32_t> t
                count += 1
        self.n_disputed = count
        cdef Py_ssize_t i, n_cells = 0
        cdef double* row
        cdef int32_t state
        for i in range(count):
            t = self.disputed[i]
            row = self.table + t * self.stride
            for k in range(kept.count):
                row[kept.labels[k * n + t]] = 1
            for k in range(kept.count):
                state = kept.labels[k * n + t]
                self.cells[n_cells] = Cell(<int32_t> t, state)
                n_cells += row[state] != 0
                row[state] = 0
        self.n_cells = n_cells

    cdef void score(self, double* out) noexcept nogil:
        """Each labelling's score less the first one's."""
        cdef const Kept* kept = self.kept + self.example
        cdef Py_ssize_t i, k, t, n = self.n
        cdef double* row = self.table
        out[0] = 0
        self.evaluator.oracle.bind(self.w)
        for k in range(1, kept.count):
            out[k] = self.pairwise_lead(kept.labels + k * n, kept.labels)
        for i in range(self.n_cells):
            t, k = self.cells[i].part, self.cells[i].state
            self.table[t * self.stride + k] = cell_score(
                &self.features.rows, self.start + t, self.w + self.n_pairwise + k, self.stride
            )
        for i in range(self.n_disputed):
            t = self.disputed[i]
            row = self.table + t * self.stride
            for k in range(1, kept.count):
                out[k] += row[kept.labels[k * n + t]] - row[kept.labels[t]]

    cdef double pairwise_lead(self, const int32_t* plus, const int32_t* minus) noexcept nogil:
        cdef double lead = 0
        cdef Py_ssize_t i
        if self.n_pairwise == 0 or self.evaluator.oracle.compare(self.n, plus, minus, &lead):
            return lead
        self.evaluator.oracle.add_difference(self.example, self.n, plus, minus, 1, &self.counts[0])
        for i in range(self.n_pairwise):
            lead += self.counts[i] * self.w[i]
            self.counts[i] = 0
        return lead

    cdef void add(self, const double* factors) noexcept nogil:
        """Add to the weights each labelling's features less the first one's, times its factor."""
        cdef const Kept* kept = self.kept + self.example
        cdef Py_ssize_t i, k, t, n = self.n
        for k in range(1, kept.count):
            if factors[k] != 0:
                self.evaluator.oracle.add_difference(
                    self.example, n, kept.labels + k * n, kept.labels, factors[k], self.w
                )
        for i in range(self.n_cells):
            self.table[self.cells[i].part * self.stride + self.cells[i].state] = 0
        for k in range(1, kept.count):
            if factors[k] != 0:
                for i in range(self.n_disputed):
                    t = self.disputed[i]
                    if kept.labels[k * n + t] != kept.labels[t]:
                        self.table[t * self.stride + kept.labels[k * n + t]] += factors[k]
                        self.table[t * self.stride + kept.labels[t]] -= factors[k]
        for i in range(self.n_cells):
            t, k = self.cells[i].part, self.cells[i].state
            if self.table[t * self.stride + k] != 0:
                cell_add(
                    &self.features.rows, self.start + t, self.w + self.n_pairwise + k, self.stride,
                    self.table[t * self.stride + k],
                )
