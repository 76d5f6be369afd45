"""Stochastic steps over many examples in one call without the GIL.

Each weight row has its own step, which shrinks with the gradients that the row has seen. An
example touches only its own rows. The L2 penalty is owed meanwhile and paid in one sweep, as
seldom as its size allows. The average of the iterates is `weights - update_sum / mass`.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from .evaluator cimport Evaluator, table_address
from .kernels cimport Workspace, ps_kernels, ps_row_state, ps_rows, ps_sgd, select
from .oracle cimport NO_MEMORY, OK, Status, set_value, value_at
from .passes cimport Batch, Features, raise_for
from .shrink cimport Shrinker

cdef Py_ssize_t WIDE_ROW = 64  # from here on, one part's gradient is not worth writing out


cdef class Stepper:
    """Works on the arrays of an `SGDState`, and writes its counters back."""

    cdef object sgd
    cdef const ps_kernels* kernels
    cdef ps_sgd state
    cdef const int64_t[::1] nonnegative
    cdef Py_ssize_t n_rows
    cdef bint wide
    cdef double alpha, least_squares, squared_norm
    cdef int64_t n_steps, n_averaged, n_owed, work_done
    cdef Workspace tables
    cdef Workspace gradient
    cdef Shrinker shrinker

    def __init__(
        self, sgd, double alpha, const int64_t[::1] nonnegative not None, Shrinker shrinker=None
    ):
        weights = sgd.weights
        cdef float[:, ::1] rows = sgd.accumulators
        self.sgd, self.shrinker = sgd, shrinker
        self.n_rows, self.state.stride = weights.shape
        self.wide = weights.itemsize == 8
        self.kernels = select(self.wide, self.state.stride)
        self.state.weights = table_address(weights, 1, self.state.stride // 8 * 8, self.wide, True)
        if sgd.update_sum is not None:
            self.state.update_sum = table_address(
                sgd.update_sum, self.n_rows, self.state.stride, self.wide, True
            )
        if rows.shape[0] != self.n_rows or rows.shape[1] != 2 or sgd.accumulators[:, 1].any():
            raise ValueError("the step state does not match the weights")
        self.state.state = <ps_row_state*> &rows[0, 0]
        for index in nonnegative:
            if not 0 <= index < weights.size:
                raise ValueError(f"there is no weight {index}")
        self.nonnegative = nonnegative
        self.alpha = alpha
        self.least_squares = sgd.initial_accumulator
        self.state.rate = sgd.learning_rate
        self.state.mass = sgd.average_mass
        self.n_steps, self.n_averaged = sgd.n_steps, sgd.n_averaged
        self.state.damping = 0.5 * alpha * self.n_steps
        self.tables = Workspace()
        self.gradient = Workspace()

    def finish(self):
        """Pay the penalty that is owed, store the counters, and return the weights' penalty."""
        with nogil:
            self.decay()
        self.sgd.average_mass = self.state.mass
        self.sgd.n_steps, self.sgd.n_averaged = self.n_steps, self.n_averaged
        if self.shrinker is not None:
            return self.shrinker.finish()
        return self.alpha / 2 * self.squared_norm

    def run(
        self, Evaluator evaluator not None, Features features not None, Batch batch not None,
        const int64_t[::1] examples not None, double threshold,
    ):
        """One step per example; returns the sum of the weighted losses before each step.

        A part whose residual has a norm under `threshold` times the example's weight is skipped.
        """
        batch.count(examples)
        batch.check_codes(evaluator.n_codes)
        if (
            evaluator.wide != self.wide or evaluator.stride != self.state.stride
            or evaluator.n_pairwise_rows + features.n_weight_rows > self.n_rows
            or batch.n_parts > features.n_parts
        ):
            raise ValueError("the weights, the features and the oracle do not match")
        cdef Py_ssize_t k, example = 0
        cdef double weight = 1, total = 0, slowest
        cdef Status status = OK
        with nogil:
            for k in range(examples.shape[0]):
                example = examples[k]
                if batch.sample_weight is not None:
                    weight = batch.sample_weight[example]
                status = self.step(evaluator, features, batch, example, weight, threshold)
                if status != OK:
                    break
                total += weight * evaluator.value
                self.n_steps += 1
                self.n_owed += 1
                if self.state.update_sum != NULL:
                    # Later iterates count for more, so the poor first ones are soon forgotten.
                    self.n_averaged += 1
                    self.state.mass += self.n_averaged
                # Sweep when the quickest row owes 40% of itself, or 5% if sweeping is cheap.
                slowest = sqrt(self.least_squares) / self.state.rate + self.state.damping
                if self.alpha * self.n_owed >= slowest * (
                    0.05 if self.work_done >= 32 * self.n_rows else 0.5
                ):
                    self.decay()
        raise_for(status, example)
        return total

    cdef void decay(self) noexcept nogil:
        # No row's step exceeds 2 / (alpha t), the right rate for a strongly convex objective.
        self.state.damping = 0.5 * self.alpha * self.n_steps
        self.squared_norm = self.kernels.decay(&self.state, self.n_rows, self.alpha * self.n_owed)
        self.n_owed = self.work_done = 0

    cdef Status step(
        self, Evaluator evaluator, Features features, Batch batch, Py_ssize_t example,
        double weight, double threshold,
    ) noexcept nogil:
        cdef Py_ssize_t stride = self.state.stride, row_size = stride * (8 if self.wide else 4)
        cdef Py_ssize_t i, row, n_pairwise = evaluator.n_pairwise_rows
        cdef Py_ssize_t start = batch.offsets[example], n = batch.offsets[example + 1] - start
        cdef Py_ssize_t n_entries = features.rows.indptr[start + n] - features.rows.indptr[start]
        cdef Py_ssize_t most = max(
            min(1 + features.rows.n_dense + n_entries, features.n_weight_rows), n_pairwise
        )
        cdef char* unary = self.tables.reserve(n * (2 * row_size + 4) + 8 * (most + 1))
        cdef char* gradient = self.gradient.reserve(most * row_size)
        if unary == NULL or gradient == NULL:
            return NO_MEMORY
        cdef char* residual = unary + n * row_size
        cdef float* norms = <float*> (residual + n * row_size)
        cdef int32_t* touched = <int32_t*> (norms + n)
        cdef const int32_t* codes = &batch.codes[start]

        self.work_done += n_entries + n * (1 + features.rows.n_dense)
        self.kernels.score(
            &features.rows, start, n, codes if evaluator.skips_missing else NULL,
            <char*> self.state.weights + n_pairwise * row_size, evaluator.n_states, stride, unary,
        )
        evaluator.oracle.bind(self.state.weights)
        cdef Status status = evaluator.evaluate(
            example, n, unary, codes, NULL, weight, residual, norms
        )
        if status != OK or not evaluator.moves:
            return status

        cdef Py_ssize_t n_touched = 0
        cdef float least = <float> ((threshold * weight) ** 2)
        cdef float* factors = <float*> (touched + most + 1)
        if n > 1 or stride < WIDE_ROW:
            n_touched = self.kernels.gather(
                &features.rows, start, n, residual, norms, least, stride, <int32_t> n_pairwise,
                self.state.state, touched, gradient,
            )
            self.kernels.step(&self.state, touched, n_touched, gradient)
        elif norms[0] > least:
            n_touched = self.rows_of(&features.rows, start, <int32_t> n_pairwise, touched, factors)
            self.kernels.step_outer(&self.state, touched, factors, n_touched, residual, norms[0])
        if self.shrinker is not None:
            self.shrinker.charge(touched, n_touched, self.n_steps + 1, self.state.mass)
        cdef const double* counts = evaluator.counts(example, n)
        cdef bint wide = self.wide
        n_touched = 0
        for row in range(n_pairwise):
            if evaluator.used_rows == NULL or evaluator.used_rows[row]:
                for i in range(stride):
                    set_value(gradient + n_touched * row_size, i, weight * counts[i], wide)
                touched[n_touched] = <int32_t> row
                n_touched += 1
            counts += stride
        self.kernels.step(&self.state, touched, n_touched, gradient)
        self.project()
        if self.shrinker is not None:
            self.shrinker.charge(NULL, n_pairwise, self.n_steps + 1, self.state.mass)
        return OK

    cdef Py_ssize_t rows_of(
        self, const ps_rows* rows, int64_t part, int32_t first_row, int32_t* touched, float* values
    ) noexcept nogil:
        """The distinct weight rows of one part, the bias first, and its value for each."""
        cdef int32_t row, n = <int32_t> (1 + rows.n_dense)
        cdef int64_t at
        for row in range(n):
            touched[row] = first_row + row
            values[row] = rows.dense[part * rows.n_dense + row - 1] if row else 1
        for at in range(rows.indptr[part], rows.indptr[part + 1]):
            row = first_row + 1 + <int32_t> rows.n_dense + rows.indices[at]
            if not self.state.state[row].slot:
                self.state.state[row].slot, touched[n], values[n] = n, row, 0
                n += 1
            values[self.state.state[row].slot] += 1 if rows.values == NULL else rows.values[at]
        return n

    cdef void project(self) noexcept nogil:
        cdef Py_ssize_t k, i
        cdef double value
        for k in range(self.nonnegative.shape[0]):
            i = self.nonnegative[k]
            value = value_at(self.state.weights, i, self.wide)
            if value < 0:
                set_value(self.state.weights, i, 0, self.wide)
                if self.state.update_sum != NULL:
                    value = value_at(self.state.update_sum, i, self.wide) - self.state.mass * value
                    set_value(self.state.update_sum, i, value, self.wide)
