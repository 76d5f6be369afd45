"""The L1 penalty under stochastic steps.

Shrinking a weight after each step would never hold it at zero, since one example's gradient is far
above the penalty. So each weight keeps account of the pull that it has had, which may not exceed
`l1` times the steps taken (Tsuruoka, Tsujii and Ananiadou, 2009). A weight is then zero for as long
as its summed gradient stays within that allowance, which is the condition for the optimum.

The account starts again with each epoch, so it never has to be stored.
"""

from cython cimport floating
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t

from .evaluator cimport table_address


cdef inline void charge_row(
    floating* w, floating* lag, floating* paid, Py_ssize_t width, floating slowness,
    floating allowance, floating clock,
) noexcept nogil:
    cdef floating free, pull, step = 1 / slowness
    cdef Py_ssize_t j
    if lag != NULL:
        for j in range(width):
            lag[j] -= clock * w[j]
    for j in range(width):
        free = w[j] * slowness + paid[j]
        pull = min(max(free, -allowance), allowance)
        w[j] = (free - pull) * step
        paid[j] = pull
    if lag != NULL:
        for j in range(width):
            lag[j] += clock * w[j]


cdef double settle(
    const floating* w, floating* lag, Py_ssize_t size, double l2, double l1
) noexcept nogil:
    """The penalty. The average of a weight that is now zero becomes zero too."""
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(size):
        total += fabs(w[i]) * (l1 + 0.5 * l2 * fabs(w[i]))
    if lag != NULL:
        for i in range(size):
            lag[i] = lag[i] if w[i] != 0 else 0
    return total


cdef class Shrinker:
    """Works on the arrays of an `SGDState`, beside whatever takes its steps."""

    def __init__(self, descent, double l2, double l1):
        self.descent, self.rows, self.rate = descent, descent.accumulators, descent.learning_rate
        self.l2, self.l1, self.first_step = l2, l1, descent.n_steps
        self.n_rows, self.width = descent.weights.shape
        self.wide = descent.weights.itemsize == 8
        if self.rows.shape[0] != self.n_rows or self.rows.shape[1] < 1:
            raise ValueError("the step state does not match the weights")
        paid, self.first_allowance = descent.cumulative_l1.applied, descent.cumulative_l1.allowance
        self.arrays = descent.weights, descent.update_sum, paid
        self.weights = table_address(descent.weights, self.n_rows, self.width, self.wide, True)
        self.paid = table_address(paid, self.n_rows, self.width, self.wide, True)
        if descent.update_sum is not None:
            self.lag = table_address(descent.update_sum, self.n_rows, self.width, self.wide, True)

    def pay(self):
        """Charge every row, up to the descent's counters."""
        cdef int64_t n_steps = self.descent.n_steps
        cdef double clock = self.descent.average_mass
        with nogil:
            self.charge(NULL, self.n_rows, n_steps, clock)

    def finish(self):
        """Charge every row, give the average the same zeros, and return the whole penalty."""
        cdef Py_ssize_t size = self.n_rows * self.width
        cdef double penalty
        self.pay()
        self.descent.cumulative_l1.allowance = self.allowance(self.descent.n_steps)
        with nogil:
            if self.wide:
                penalty = settle(<double*> self.weights, <double*> self.lag, size, self.l2, self.l1)
            else:
                penalty = settle(<float*> self.weights, <float*> self.lag, size, self.l2, self.l1)
        return penalty

    cdef double allowance(self, int64_t n_steps) noexcept nogil:
        return self.first_allowance + self.l1 * (n_steps - self.first_step)

    cdef void charge(
        self, const int32_t* rows, Py_ssize_t n, int64_t n_steps, double clock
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
                    <double*> self.lag + at if self.lag != NULL else <double*> NULL,
                    <double*> self.paid + at, self.width, slowness, allowance, clock,
                )
            else:
                charge_row(
                    <float*> self.weights + at,
                    <float*> self.lag + at if self.lag != NULL else <float*> NULL,
                    <float*> self.paid + at, self.width, <float> slowness, <float> allowance,
                    <float> clock,
                )
