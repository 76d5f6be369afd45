"""Stochastic steps for a hidden layer, each on a small batch of examples, without the GIL.

As in `epoch`, each weight row has its own step, which shrinks with the gradients that the row has
seen, the penalty is paid in sweeps, and the average is `weights - update_sum / mass`. A network's
gradients change as it learns, so the rows that every step meets also forget the old ones.
"""

import numpy as np

from libc.math cimport pow, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from .evaluator cimport Evaluator, table_address
from .hidden_layer cimport Layer
from .kernels cimport Workspace, ps_kernels, ps_row_state, ps_rows, ps_sgd, select
from .oracle cimport NO_MEMORY, OK, Status
from .passes cimport Batch, raise_for

cdef enum:
    PAIRWISE, LINEAR, OUTPUT, INPUT, N_BLOCKS

# Sweep once the steps have met this many times as many weights as a sweep does, or when the
# quickest row owes this share of itself.
cdef Py_ssize_t WORK_PER_SWEEP = 16
cdef double MOST_OWED = 0.5

# Rows of one width, with one rate.
ctypedef struct Block:
    ps_sgd sgd
    const ps_kernels* kernels
    float* gradient
    Py_ssize_t n_rows
    Py_ssize_t n_shared  # the first rows, which every step meets
    double rate
    bint forgets


cdef class Stepper:
    """Works on the float32 arrays of an `SGDState`: pairwise rows, then the weights of a `Layer`.

    `sgd.accumulators` has the states of the pairwise, output and input rows, and at its end those
    of the linear rows, which grow along a stream. `rates` is a `solvers._steps.NetworkRates`.
    """

    cdef object sgd, arrays
    cdef Block blocks[N_BLOCKS]
    cdef const int64_t[::1] nonnegative
    cdef const int32_t[::1] numbers
    cdef Py_ssize_t size, batch_size, work_done
    cdef double alpha, least_squares, memory, warm_up, recency, mass, squared_norm
    cdef int64_t n_steps, n_averaged, n_owed
    cdef Workspace tables

    def __init__(
        self, sgd, double alpha, const int64_t[::1] nonnegative not None,
        Layer layer not None, Py_ssize_t n_pairwise, rates,
    ):
        cdef Py_ssize_t b, stride = layer.stride, at = 0
        cdef Py_ssize_t n_dense = layer.features.rows.n_dense
        cdef float[:, ::1] state = sgd.accumulators
        shapes = [
            (n_pairwise, stride, n_pairwise, rates.pairwise, False),
            (layer.features.n_weight_rows, stride, 1 + n_dense, rates.linear, False),
            (layer.width, stride, layer.width, rates.output, True),
            (layer.n_input_rows, layer.width, layer.n_columns, rates.input, True),
        ]
        self.size = n_pairwise * stride + layer.size
        n_rows = (self.size + stride - 1) // stride
        if state.shape[0] < sum([shape[0] for shape in shapes]) or state.shape[1] != 2:
            raise ValueError("the step state does not match the weights")
        firsts = [
            0, state.shape[0] - layer.features.n_weight_rows, n_pairwise, n_pairwise + layer.width
        ]
        if rates.batch_size < 1 or np.any(np.asarray(nonnegative) // stride >= n_pairwise):
            raise ValueError("a batch needs examples, and only pairwise weights can have a sign")
        cdef float* weights = <float*> table_address(sgd.weights, n_rows, stride, False, True)
        cdef float* update_sum = NULL
        if sgd.update_sum is not None:
            update_sum = <float*> table_address(sgd.update_sum, n_rows, stride, False, True)
        cdef float[::1] gradient = np.zeros(self.size, np.float32)
        cdef Block* block
        for b in range(N_BLOCKS):
            block = &self.blocks[b]
            block.n_rows, block.sgd.stride, block.n_shared, rate, block.forgets = shapes[b]
            block.rate = rate * sgd.learning_rate
            block.kernels = select(False, block.sgd.stride)
            block.sgd.weights = weights + at
            block.sgd.update_sum = NULL if update_sum == NULL else update_sum + at
            block.sgd.state = <ps_row_state*> &state[<Py_ssize_t> firsts[b], 0]
            block.gradient = &gradient[at]
            at += block.n_rows * block.sgd.stride
        self.numbers = np.arange(max([shape[2] for shape in shapes]), dtype=np.int32)
        self.sgd, self.arrays = sgd, (sgd.weights, sgd.update_sum, state, gradient)
        self.alpha, self.nonnegative = alpha, nonnegative
        self.least_squares = sgd.initial_accumulator
        self.batch_size, self.memory = rates.batch_size, rates.memory
        self.warm_up, self.recency = rates.warm_up, rates.recency
        self.mass = sgd.average_mass
        self.n_steps, self.n_averaged = sgd.n_steps, sgd.n_averaged
        self.tables = Workspace()

    def finish(self):
        """Pay the penalty that is owed, store the counters, and return |weights|^2."""
        with nogil:
            self.set_rates()
            self.decay()
        self.sgd.average_mass = self.mass
        self.sgd.n_steps, self.sgd.n_averaged = self.n_steps, self.n_averaged
        return self.squared_norm

    def run(
        self, Evaluator evaluator not None, Layer layer not None, Batch batch not None,
        const int64_t[::1] examples not None, double threshold,
    ):
        """One step per batch; returns the sum of the weighted losses before each step.

        A part whose residual has a norm under `threshold` times the example's weight is skipped.
        """
        batch.count(examples)
        batch.check_codes(evaluator.n_codes)
        if (
            evaluator.wide or layer.wide or batch.n_parts > layer.features.n_parts
            or not evaluator.stride == layer.stride == self.blocks[LINEAR].sgd.stride
            or evaluator.n_pairwise_rows != self.blocks[PAIRWISE].n_rows
            or layer.features.n_weight_rows != self.blocks[LINEAR].n_rows
            or layer.width != self.blocks[OUTPUT].n_rows
            or layer.n_input_rows != self.blocks[INPUT].n_rows
            or layer.n_columns != self.blocks[INPUT].n_shared
        ):
            raise ValueError("the weights, the features and the oracle do not match")
        cdef double[::1] counts = np.zeros(evaluator.n_pairwise_rows * layer.stride + 1)
        # Batches of even size, since a last small one would take a full step on little evidence.
        cdef Py_ssize_t n = examples.shape[0], k, first, last
        cdef Py_ssize_t n_batches = max((n + self.batch_size // 2) // self.batch_size, n > 0)
        cdef int64_t failed = 0
        cdef double total = 0
        cdef Status status = OK
        with nogil:
            for k in range(n_batches):
                first, last = k * n // n_batches, (k + 1) * n // n_batches
                status = self.step(
                    evaluator, layer, batch, &examples[first], last - first, threshold,
                    &counts[0], &total, &failed,
                )
                if status != OK:
                    break
                self.count_step(last - first)
        raise_for(status, failed)
        return total

    cdef Status step(
        self, Evaluator evaluator, Layer layer, Batch batch, const int64_t* examples,
        Py_ssize_t n_examples, double threshold, double* counts, double* total, int64_t* failed,
    ) noexcept nogil:
        cdef Py_ssize_t k, i, n, n_parts = 0, done = 0, n_active = 0, stride = layer.stride
        for k in range(n_examples):
            n_parts += batch.offsets[examples[k] + 1] - batch.offsets[examples[k]]
        cdef float* unary = <float*> self.tables.reserve(n_parts * (8 * stride + 12))
        if unary == NULL:
            return NO_MEMORY
        cdef float* residual = unary + n_parts * stride
        cdef int64_t* parts = <int64_t*> (residual + n_parts * stride)
        cdef float* norms = <float*> (parts + n_parts)
        cdef const char* weights = <char*> self.blocks[LINEAR].sgd.weights
        for k in range(n_examples):
            for i in range(batch.offsets[examples[k]], batch.offsets[examples[k] + 1]):
                parts[done] = i
                done += 1
        layer.forward(parts, n_parts, weights, <char*> unary)

        cdef double weight = 1
        cdef Status status
        evaluator.oracle.bind(self.blocks[PAIRWISE].sgd.weights)
        done = 0
        for k in range(n_examples):
            failed[0] = examples[k]
            n = batch.offsets[examples[k] + 1] - batch.offsets[examples[k]]
            if batch.sample_weight is not None:
                weight = batch.sample_weight[examples[k]]
            status = evaluator.evaluate(
                examples[k], n, unary + done * stride, &batch.codes[batch.offsets[examples[k]]],
                NULL, weight, residual + done * stride, norms + done,
            )
            if status != OK:
                return status
            total[0] += weight * evaluator.value
            if evaluator.moves:
                evaluator.add_pairwise(examples[k], n, weight, counts)
            # The parts with a residual move to the front.
            for i in range(done, done + n):
                if norms[i] > (threshold * weight) ** 2:
                    if i > n_active:
                        parts[n_active] = parts[i]
                        layer.move(i, n_active)
                        memcpy(residual + n_active * stride, residual + i * stride, 4 * stride)
                    n_active += 1
            done += n

        layer.backward(
            parts, n_active, weights, <char*> residual, <char*> self.blocks[LINEAR].gradient
        )
        n = evaluator.n_pairwise_rows * stride
        for i in range(n):
            self.blocks[PAIRWISE].gradient[i] = <float> counts[i]
        memset(counts, 0, n * sizeof(double))
        self.set_rates()
        self.move_shared_rows()
        self.move_sparse_rows(layer, parts, n_active)
        self.project()
        return OK

    cdef void set_rates(self) noexcept nogil:
        """Rates rise over the first steps, and make up for a memory that is not yet full."""
        cdef double t = 1 + <double> self.n_steps / self.batch_size
        cdef double warm = min(t / self.warm_up, 1), filled = sqrt(1 - pow(self.memory, t))
        cdef Py_ssize_t b
        cdef Block* block
        for b in range(N_BLOCKS):
            block = &self.blocks[b]
            block.sgd.rate = block.rate * warm * (filled if block.forgets else 1)
            block.sgd.damping = 0.5 * self.alpha * self.n_steps
            block.sgd.mass = self.mass

    cdef void move_shared_rows(self) noexcept nogil:
        cdef Py_ssize_t b, row
        cdef Block* block
        cdef float* squares
        for b in range(N_BLOCKS):
            block = &self.blocks[b]
            for row in range(block.n_shared if block.forgets else 0):
                squares = &block.sgd.state[row].squares
                squares[0] -= <float> ((1 - self.memory) * (squares[0] - self.least_squares))
            block.kernels.step(&block.sgd, &self.numbers[0], block.n_shared, block.gradient)
            self.work_done += block.n_shared * block.sgd.stride

    cdef void move_sparse_rows(
        self, Layer layer, const int64_t* parts, Py_ssize_t n
    ) noexcept nogil:
        """Each row that these parts met takes one step. Its slot marks it as waiting for that."""
        cdef const ps_rows* rows = &layer.features.rows
        cdef Py_ssize_t k, turn, n_common = layer.n_columns - 1 - rows.n_dense
        cdef int64_t p
        cdef int32_t feature
        for turn in range(2):
            for k in range(n):
                for p in range(rows.indptr[parts[k]], rows.indptr[parts[k] + 1]):
                    feature = rows.indices[p]
                    self.visit(&self.blocks[LINEAR], feature, turn)
                    self.visit(&self.blocks[INPUT], layer.slots[feature] - n_common, turn)

    cdef inline void visit(self, Block* block, Py_ssize_t sparse, bint moving) noexcept nogil:
        if not 0 <= sparse < block.n_rows - block.n_shared:
            return
        cdef int32_t row = <int32_t> (block.n_shared + sparse)
        if not moving:
            block.sgd.state[row].slot = 1
        elif block.sgd.state[row].slot:
            block.kernels.step(&block.sgd, &row, 1, block.gradient + row * block.sgd.stride)
            self.work_done += block.sgd.stride

    cdef void project(self) noexcept nogil:
        cdef ps_sgd* sgd = &self.blocks[PAIRWISE].sgd
        cdef float* weights = <float*> sgd.weights
        cdef Py_ssize_t k, i
        for k in range(self.nonnegative.shape[0]):
            i = self.nonnegative[k]
            if i >= 0 and weights[i] < 0:
                if sgd.update_sum != NULL:
                    (<float*> sgd.update_sum)[i] -= <float> self.mass * weights[i]
                weights[i] = 0

    cdef void count_step(self, Py_ssize_t n_examples) noexcept nogil:
        self.n_steps += n_examples
        self.n_owed += n_examples
        if self.blocks[LINEAR].sgd.update_sum != NULL:
            self.n_averaged += 1
            self.mass += pow(<double> self.n_averaged, self.recency)
        cdef ps_sgd* linear = &self.blocks[LINEAR].sgd
        cdef double slowest = sqrt(self.least_squares) / linear.rate + linear.damping
        if (
            self.work_done >= WORK_PER_SWEEP * self.size
            or self.alpha * self.n_owed >= MOST_OWED * slowest
        ):
            self.set_rates()
            self.decay()

    cdef void decay(self) noexcept nogil:
        cdef Py_ssize_t b
        self.squared_norm = 0
        for b in range(N_BLOCKS):
            self.squared_norm += self.blocks[b].kernels.decay(
                &self.blocks[b].sgd, self.blocks[b].n_rows, self.alpha * self.n_owed
            )
        self.n_owed = self.work_done = 0
