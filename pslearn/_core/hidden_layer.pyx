"""Scores from a linear term and one hidden layer of rectified units, and their gradient.

Parts go in blocks whose activations stay in the cache. Where there is more than one block, the
gradient computes them again: it needs only those of the parts that have a residual, and an example
can be a whole image.
"""

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.string cimport memcpy

from .evaluator cimport table_address
from .kernels cimport ps_rows, select
from .padding cimport ps_stride

from scipy.linalg import cython_blas

cdef enum:
    BLOCK = 128

ctypedef fused real:
    float
    double

ctypedef void (*Gemm)(
    const char*, const char*, int*, int*, int*, void*, const void*, int*, const void*, int*,
    void*, void*, int*,
) noexcept nogil
ctypedef void (*Axpy)(int*, void*, const void*, int*, void*, int*) noexcept nogil


cdef void* routine(name) except NULL:
    """SciPy's BLAS, found at import so that building needs no SciPy."""
    capsule = cython_blas.__pyx_capi__[name]
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


cdef Gemm sgemm = <Gemm> routine("sgemm")
cdef Gemm dgemm = <Gemm> routine("dgemm")
cdef Axpy saxpy = <Axpy> routine("saxpy")
cdef Axpy daxpy = <Axpy> routine("daxpy")


cdef void multiply(
    bint wide, int m, int n, int k, const char* a, bint turn_a, const char* b, bint turn_b,
    double keep, char* out,
) noexcept nogil:
    """out = keep * out + a @ b, for row-major (m, k) and (k, n), or their transposes if turned."""
    cdef int lda = m if turn_a else k, ldb = k if turn_b else n
    cdef const char* of_a = b"T" if turn_a else b"N"
    cdef const char* of_b = b"T" if turn_b else b"N"
    cdef double one = 1
    cdef float one32 = 1, keep32 = <float> keep
    if m == 0 or k == 0:
        return
    # BLAS reads by columns, so it is asked for the transpose of the product.
    if wide:
        dgemm(of_b, of_a, &n, &m, &k, &one, b, &ldb, a, &lda, &keep, out, &n)
    else:
        sgemm(of_b, of_a, &n, &m, &k, &one32, b, &ldb, a, &lda, &keep32, out, &n)


cdef inline void add_row(bint wide, int n, float factor, const char* row, char* out) noexcept nogil:
    cdef int step = 1
    cdef double factor64 = factor
    if wide:
        daxpy(&n, &factor64, row, &step, out, &step)
    else:
        saxpy(&n, &factor, row, &step, out, &step)


cdef void standardise(
    const ps_rows* rows, int64_t part, const int32_t* slots, const float* centre,
    const float* scale, Py_ssize_t n, real* out,
) noexcept nogil:
    """A 1 for the bias, and then the first `n` inputs as the hidden layer sees them."""
    cdef Py_ssize_t j, d = rows.n_dense
    cdef const float* row = rows.dense + part * d
    cdef int64_t p
    out[0] = 1
    out += 1
    for j in range(d):
        out[j] = (row[j] - centre[j]) * scale[j]
    for j in range(d, n):
        out[j] = -centre[j] * scale[j]
    for p in range(rows.indptr[part], rows.indptr[part + 1]):
        j = d + slots[rows.indices[p]]
        if d <= j < n:
            out[j] += scale[j] if rows.values == NULL else rows.values[p] * scale[j]


cdef void keep_where_positive(real* values, const real* signs, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j
    cdef real value, zero = 0
    for j in range(n):
        value = values[j]
        values[j] = value if signs[j] > zero else zero


cdef inline Py_ssize_t run_length(const int64_t* parts, Py_ssize_t n) noexcept nogil:
    """How many of the first parts are neighbours."""
    cdef Py_ssize_t length = 1
    while length < n and parts[length] == parts[0] + length:
        length += 1
    return length


cdef class Layer:
    """A layer of `width` units over these features. Its workspace serves one thread.

    Its inputs are the dense features and then `n_slots` sparse ones. Sparse feature j has the slot
    `slots[j]`, or none if that is -1. The first inputs, which include every dense one, enter as
    `(x - centre) * scale`, and the others as they are.
    """

    def __init__(
        self, Features features not None, Py_ssize_t n_states, Py_ssize_t width,
        const float[::1] centre not None, const float[::1] scale not None,
        const int32_t[::1] slots not None, Py_ssize_t n_slots, dtype,
    ):
        cdef Py_ssize_t n_dense = features.rows.n_dense, j
        if not n_dense <= centre.shape[0] == scale.shape[0] <= n_dense + n_slots:
            raise ValueError(f"expected a centre and a scale for each of {n_dense} dense features")
        if slots.shape[0] != features.rows.n_sparse or n_slots < 0:
            raise ValueError(f"expected a slot for each of {features.rows.n_sparse} features")
        if n_states < 1 or not 0 < width < 2**31 or width % 8:
            raise ValueError("a layer needs states, and a width that is a multiple of 8")
        self.features, self.centre, self.scale, self.slots = features, centre, scale, slots
        self.n_states, self.stride, self.width = n_states, ps_stride(n_states), width
        self.wide = np.dtype(dtype) == np.float64
        self.itemsize = 8 if self.wide else 4
        self.kernels = select(self.wide, self.stride)
        self.n_input_rows, self.n_columns = 1 + n_dense + n_slots, 1 + centre.shape[0]
        self.output_at = features.n_weight_rows * self.stride
        self.input_at = self.output_at + width * self.stride
        self.size = self.input_at + self.n_input_rows * width
        self.work = Workspace()
        self.hidden = self.work.reserve(BLOCK * ((2 * width + self.n_columns) * self.itemsize + 4))
        if self.hidden == NULL:
            raise MemoryError(f"no memory for {width} hidden units")
        self.slopes = self.hidden + BLOCK * width * self.itemsize
        self.inputs = self.slopes + BLOCK * width * self.itemsize
        self.ones = <float*> (self.inputs + BLOCK * self.n_columns * self.itemsize)
        for j in range(BLOCK):
            self.ones[j] = 1

    def score(self, const int64_t[::1] parts not None, weights):
        """The (parts, stride) scores, with -inf in the padding."""
        self.check(parts)
        out = np.empty((parts.shape[0], self.stride), weights.dtype)
        cdef const char* rows = <char*> self.address(weights, False)
        cdef char* table = <char*> table_address(out, 0, self.stride, self.wide, True)
        with nogil:
            self.forward(&parts[0], parts.shape[0], rows, table)
        return out

    def add_gradient(self, const int64_t[::1] parts not None, weights, residual, gradient):
        """Add the gradient of `sum(residual * self.score(parts, weights))` to `gradient`."""
        cdef Py_ssize_t n = parts.shape[0]
        self.check(parts)
        cdef const char* rows = <char*> self.address(weights, False)
        cdef const char* table = <char*> table_address(residual, n, self.stride, self.wide, False)
        cdef char* total = <char*> self.address(gradient, True)
        self.n_held = 0
        with nogil:
            self.backward(&parts[0], n, rows, table, total)

    cdef void* address(self, weights, bint writable) except NULL:
        cdef Py_ssize_t n_rows = (self.size + self.stride - 1) // self.stride
        return table_address(weights, n_rows, self.stride, self.wide, writable)

    cdef int check(self, const int64_t[::1] parts) except -1:
        cdef Py_ssize_t k
        for k in range(parts.shape[0]):
            if not 0 <= parts[k] < self.features.n_parts:
                raise ValueError(f"there is no part {parts[k]} among {self.features.n_parts}")
        return 0

    cdef void move(self, Py_ssize_t source, Py_ssize_t target) noexcept nogil:
        cdef Py_ssize_t size = self.width * self.itemsize
        if source < self.n_held:
            memcpy(self.hidden + target * size, self.hidden + source * size, size)
            size = self.n_columns * self.itemsize
            memcpy(self.inputs + target * size, self.inputs + source * size, size)

    cdef void activate(
        self, const int64_t* parts, Py_ssize_t n, const char* weights
    ) noexcept nogil:
        """Fill `inputs` and `hidden` for one block."""
        cdef const ps_rows* rows = &self.features.rows
        cdef Py_ssize_t k, c = self.n_columns, row_size = self.width * self.itemsize, row
        cdef const char* inner = weights + self.input_at * self.itemsize
        cdef const float* centre = &self.centre[0]
        cdef const float* scale = &self.scale[0]
        cdef const int32_t* slots = &self.slots[0]
        cdef int64_t p
        for k in range(n):
            if self.wide:
                standardise(
                    rows, parts[k], slots, centre, scale, c - 1, <double*> self.inputs + k * c
                )
            else:
                standardise(
                    rows, parts[k], slots, centre, scale, c - 1, <float*> self.inputs + k * c
                )
        multiply(self.wide, n, self.width, c, self.inputs, 0, inner, 0, 0, self.hidden)
        for k in range(n):
            for p in range(rows.indptr[parts[k]], rows.indptr[parts[k] + 1]):
                row = 1 + rows.n_dense + slots[rows.indices[p]]
                if c <= row < self.n_input_rows:
                    add_row(
                        self.wide, self.width, 1 if rows.values == NULL else rows.values[p],
                        inner + row * row_size, self.hidden + k * row_size,
                    )
        if self.wide:
            keep_where_positive(<double*> self.hidden, <double*> self.hidden, n * self.width)
        else:
            keep_where_positive(<float*> self.hidden, <float*> self.hidden, n * self.width)

    cdef void forward(
        self, const int64_t* parts, Py_ssize_t n, const char* weights, char* out
    ) noexcept nogil:
        cdef Py_ssize_t done = 0, block, m, row_size = self.stride * self.itemsize
        while done < n:
            m = run_length(parts + done, n - done)
            self.kernels.score(
                &self.features.rows, parts[done], m, NULL, weights, self.n_states, self.stride,
                out + done * row_size,
            )
            done += m
        for block in range((n + BLOCK - 1) // BLOCK):
            done = block * BLOCK
            m = min(BLOCK, n - done)
            self.activate(parts + done, m, weights)
            multiply(
                self.wide, m, self.stride, self.width, self.hidden, 0,
                weights + self.output_at * self.itemsize, 0, 1, out + done * row_size,
            )
        self.n_held = n if n <= BLOCK else 0

    cdef void backward(
        self, const int64_t* parts, Py_ssize_t n, const char* weights, const char* residual,
        char* gradient,
    ) noexcept nogil:
        cdef const ps_rows* rows = &self.features.rows
        cdef Py_ssize_t done = 0, block, m, k, row, c = self.n_columns, width = self.width
        cdef Py_ssize_t row_size = self.stride * self.itemsize, unit_size = width * self.itemsize
        cdef Py_ssize_t output_at = self.output_at * self.itemsize
        cdef char* inner = gradient + self.input_at * self.itemsize
        cdef const char* own
        cdef int64_t p
        while done < n:
            m = run_length(parts + done, min(BLOCK, n - done))
            self.kernels.scatter(
                rows, parts[done], m, residual + done * row_size, self.ones, self.stride, 0, 1,
                gradient,
            )
            done += m
        for block in range((n + BLOCK - 1) // BLOCK):
            done = block * BLOCK
            m, own = min(BLOCK, n - done), residual + done * row_size
            if not self.n_held:
                self.activate(parts + done, m, weights)
            multiply(
                self.wide, width, self.stride, m, self.hidden, 1, own, 0, 1, gradient + output_at
            )
            multiply(
                self.wide, m, width, self.stride, own, 0, weights + output_at, 1, 0, self.slopes
            )
            if self.wide:
                keep_where_positive(<double*> self.slopes, <double*> self.hidden, m * width)
            else:
                keep_where_positive(<float*> self.slopes, <float*> self.hidden, m * width)
            multiply(self.wide, c, width, m, self.inputs, 1, self.slopes, 0, 1, inner)
            for k in range(m):
                for p in range(rows.indptr[parts[done + k]], rows.indptr[parts[done + k] + 1]):
                    row = 1 + rows.n_dense + self.slots[rows.indices[p]]
                    if c <= row < self.n_input_rows:
                        add_row(
                            self.wide, width, 1 if rows.values == NULL else rows.values[p],
                            self.slopes + k * unit_size, inner + row * unit_size,
                        )
