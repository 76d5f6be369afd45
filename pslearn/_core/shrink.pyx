"""The L1 penalty under stochastic steps.

Shrinking a weight after each step would never hold it at zero, since one example's gradient is far
above the penalty. So each weight sums the shrinkage that it has had, which may not exceed
`l1` times the steps taken (Tsuruoka, Tsujii and Ananiadou, 2009). A weight is then zero for as long
as its summed gradient stays within that allowance, which is the condition for the optimum.

The sum starts again with each epoch, so it never has to be stored.
"""

from cython cimport floating
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t

from .evaluator cimport table_address


cdef inline void charge_row(
    floating* w, floating* update_sum, floating* applied, Py_ssize_t width, floating slowness,
    floating allowance, floating mass,
) noexcept nogil:
    cdef floating free, shrinkage, step = 1 / slowness
    cdef Py_ssize_t j
    if update_sum != NULL:
        for j in range(width):
            update_sum[j] -= mass * w[j]
    for j in range(width):
        free = w[j] * slowness + applied[j]
        shrinkage = min(max(free, -allowance), allowance)
        w[j] = (free - shrinkage) * step
        applied[j] = shrinkage
    if update_sum != NULL:
        for j in range(width):
            update_sum[j] += mass * w[j]


cdef double settle(
    const floating* w, floating* update_sum, Py_ssize_t size, double l2, double l1
) noexcept nogil:
    """The penalty. The average of a weight that is now zero becomes zero too."""
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += fabs(w[i]) * (l1 + 0.5 * l2 * fabs(w[i]))
    if update_sum != NULL:
        for i in range(size):
            update_sum[i] = update_sum[i] if w[i] != 0 else 0
    return total


cdef class Shrinker:
    """Works on the arrays of an `SGDState`, beside whatever takes its steps."""

    def __init__(self, sgd, double l2, double l1):
        self.sgd, self.rows, self.rate = sgd, sgd.accumulators, sgd.learning_rate
        self.l2, self.l1, self.first_step = l2, l1, sgd.n_steps
        self.n_rows, self.width = sgd.weights.shape
        self.wide = sgd.weights.itemsize == 8
        if self.rows.shape[0] != self.n_rows or self.rows.shape[1] < 1:
            raise ValueError("the step state does not match the weights")
        applied, self.first_allowance = sgd.cumulative_l1.applied, sgd.cumulative_l1.allowance
        self.arrays = sgd.weights, sgd.update_sum, applied
        self.weights = table_address(sgd.weights, self.n_rows, self.width, self.wide, True)
        self.applied = table_address(applied, self.n_rows, self.width, self.wide, True)
        if sgd.update_sum is not None:
            self.update_sum = table_address(
                sgd.update_sum, self.n_rows, self.width, self.wide, True
            )

    def pay(self):
        """Charge every row, up to the sgd's counters."""
        cdef int64_t n_steps = self.sgd.n_steps
        cdef double mass = self.sgd.average_mass
        with nogil:
            self.charge(NULL, self.n_rows, n_steps, mass)

    def finish(self):
        """Charge every row, give the average the same zeros, and return the whole penalty."""
        cdef Py_ssize_t size = self.n_rows * self.width
        cdef double penalty
        cdef void* sums = self.update_sum
        self.pay()
        self.sgd.cumulative_l1.allowance = self.allowance(self.sgd.n_steps)
        with nogil:
            if self.wide:
                penalty = settle(<double*> self.weights, <double*> sums, size, self.l2, self.l1)
            else:
                penalty = settle(<float*> self.weights, <float*> sums, size, self.l2, self.l1)
        return penalty

    cdef double allowance(self, int64_t n_steps) noexcept nogil:
        return self.first_allowance + self.l1 * (n_steps - self.first_step)

    cdef void charge(
        self, const int32_t* rows, Py_ssize_t n, int64_t n_steps, double mass
    ) noexcept nogil:
        cdef double slowness, allowance = self.allowance(n_steps)
        cdef Py_ssize_t k, row, at
        for k in range(n):
            row = k if rows == NULL else rows[k]
            at = row * self.width
            slowness = sqrt(self.rows[row, 0]) / self.rate + 0.5 * self.l2 * n_steps
            if self.wide:
                charge_row(
                    <double*> self.weights + at,
                    <double*> self.update_sum + at if self.update_sum != NULL else <double*> NULL,
                    <double*> self.applied + at, self.width, slowness, allowance, mass,
                )
            else:
                charge_row(
                    <float*> self.weights + at,
                    <float*> self.update_sum + at if self.update_sum != NULL else <float*> NULL,
                    <float*> self.applied + at, self.width, <float> slowness, <float> allowance,
                    <float> mass,
                )
