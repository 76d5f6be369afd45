"""The n best labellings of chains, exactly.

Viterbi's forward table gives the best prefix that leads to any label of any part. So every
labelling is a detour from an earlier one: keep its suffix, take another label at one part, and go
on to the left by the best prefix. Allowing detours only to the left of a path's own detour lists
each labelling once. After Viterbi, a path costs time in proportion to parts x labels.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from .chain cimport ChainOracle
from .evaluator cimport table_address
from .kernels cimport Workspace
from .oracle cimport NO_MEMORY, OK, Status, value_at
from .passes cimport Batch, raise_for

MAX_PATHS = 100_000
MAX_LABELS = 2**29  # paths x parts: 2 GiB of output


cdef struct Detour:
    double regret  # how far below the best labelling it scores
    Py_ssize_t part
    int32_t parent
    int32_t label


# A binary heap that drops whatever can no longer be among the `wanted` best.
cdef struct Queue:
    Detour* items
    Py_ssize_t size
    Py_ssize_t capacity
    Py_ssize_t wanted
    double cutoff


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef const Detour* a = <const Detour*> left
    cdef const Detour* b = <const Detour*> right
    if a.regret != b.regret:
        return -1 if a.regret < b.regret else 1
    # Ties go to the detour that was offered first, so that a larger n only adds paths.
    if a.parent != b.parent:
        return a.parent - b.parent
    if a.part != b.part:
        return -1 if a.part > b.part else 1
    return a.label - b.label


cdef void push(Queue* queue, Detour detour) noexcept nogil:
    cdef Py_ssize_t i = queue.size
    while i > 0 and compare(&detour, &queue.items[(i - 1) // 2]) < 0:
        queue.items[i] = queue.items[(i - 1) // 2]
        i = (i - 1) // 2
    queue.items[i] = detour
    queue.size += 1
    if queue.size == queue.capacity:
        qsort(queue.items, queue.size, sizeof(Detour), compare)  # a sorted array is a heap
        queue.size = queue.wanted
        queue.cutoff = queue.items[queue.size - 1].regret


cdef Detour pop(Queue* queue) noexcept nogil:
    cdef Detour* items = queue.items
    cdef Detour first = items[0]
    cdef Py_ssize_t i = 0, child = 1
    queue.size -= 1
    queue.wanted -= 1
    while child < queue.size:
        if child + 1 < queue.size and compare(&items[child + 1], &items[child]) < 0:
            child += 1
        if compare(&items[child], &items[queue.size]) >= 0:
            break
        items[i] = items[child]
        i, child = child, 2 * child + 1
    items[i] = items[queue.size]
    return first


cdef inline double prefix_score(
    ChainOracle oracle, Py_ssize_t n, const int32_t* path, Py_ssize_t t, int32_t label
) noexcept nogil:
    """The best prefix that has `label` at part t and then joins `path`, up to a constant."""
    cdef Py_ssize_t stride = oracle.stride
    cdef double score = value_at(oracle.work.data, (t + 1) * stride + label, oracle.wide)
    if t < n - 1:
        score += value_at(oracle.chain.transposed, path[t + 1] * stride + label, oracle.wide)
    return score


cdef void complete(ChainOracle oracle, Py_ssize_t n, int32_t* path, Py_ssize_t part) noexcept nogil:
    """Fill `path` to the left of `part` with the best prefix."""
    cdef Py_ssize_t t
    cdef int32_t label
    cdef double score, best
    for t in range(part - 1, -1, -1):
        best = -INFINITY
        path[t] = 0
        for label in range(oracle.n_states):
            score = prefix_score(oracle, n, path, t, label)
            if score > best:
                best, path[t] = score, label


cdef void offer_detours(
    ChainOracle oracle, Py_ssize_t n, const int32_t* path, int32_t rank, Detour own, Queue* queue
) noexcept nogil:
    cdef Py_ssize_t t
    cdef int32_t label
    cdef double taken, regret
    for t in range(own.part - 1, -1, -1):
        taken = prefix_score(oracle, n, path, t, path[t])
        for label in range(oracle.n_states):
            regret = own.regret + (taken - prefix_score(oracle, n, path, t, label))
            if regret < queue.cutoff and label != path[t]:
                push(queue, Detour(max(regret, own.regret), t, rank, label))


cdef double path_score(
    ChainOracle oracle, Py_ssize_t n, const void* unary, const int32_t* path
) noexcept nogil:
    cdef Py_ssize_t t, stride = oracle.stride, before = oracle.n_states
    cdef double total = value_at(oracle.pairwise, (before + 1) * stride + path[n - 1], oracle.wide)
    for t in range(n):
        total += value_at(unary, t * stride + path[t], oracle.wide)
        total += value_at(oracle.pairwise, before * stride + path[t], oracle.wide)
        before = path[t]
    return total


cdef Status best_paths(
    ChainOracle oracle, Py_ssize_t n, const void* unary, Queue queue,
    int32_t* paths, Py_ssize_t skip, double* scores,
) noexcept nogil:
    """The best path and up to `queue.wanted` more. Path r goes to `paths + r * skip`."""
    scores[0] = 0
    if n == 0:
        return OK
    cdef Status status = oracle.argmax(0, n, unary, paths)
    if status != OK:
        return status
    scores[0] = path_score(oracle, n, unary, paths)
    cdef Detour detour = Detour(0, n, 0, 0)
    cdef int32_t* path = paths
    cdef int32_t rank = 0
    while queue.wanted > 0:
        offer_detours(oracle, n, path, rank, detour, &queue)
        if queue.size == 0:
            break
        detour = pop(&queue)
        rank += 1
        path += skip
        memcpy(path, paths + detour.parent * skip, n * sizeof(int32_t))
        path[detour.part] = detour.label
        complete(oracle, n, path, detour.part)
        scores[rank] = scores[0] - detour.regret
    return OK


def check_size(n, n_parts):
    """Refuse an `n` that is no count of paths, or whose paths would be too large."""
    if isinstance(n, bool) or not isinstance(n, (int, np.integer)) or not 1 <= n <= MAX_PATHS:
        raise ValueError(f"n must be a whole number of paths from 1 to {MAX_PATHS}, got {n!r}")
    if int(n) * int(n_parts) > MAX_LABELS:
        raise ValueError(
            f"{n} paths over {n_parts} items are more than {MAX_LABELS} labels; "
            "ask for fewer paths, or pass fewer sequences at a time"
        )


def nbest(
    ChainOracle oracle not None, Batch batch not None, const int64_t[::1] examples not None,
    unary, pairwise, n,
):
    """The (n, parts) stacked labels and (examples, n) scores of each example's best paths.

    Where an example has fewer than `n` allowed paths, the rest have labels -1 and score -inf.
    """
    cdef Py_ssize_t stride = oracle.stride, row_size = stride * (8 if oracle.wide else 4)
    cdef Py_ssize_t n_parts = batch.count(examples)
    check_size(n, max(n_parts, examples.shape[0]))
    cdef const char* table = <char*> table_address(unary, n_parts, stride, oracle.wide, False)
    oracle.bind(table_address(pairwise, oracle.n_pairwise_rows, stride, oracle.wide, False))
    result = np.full((n, n_parts), -1, np.int32), np.full((examples.shape[0], n), -np.inf)
    cdef int32_t[:, ::1] paths = result[0]
    cdef double[:, ::1] scores = result[1]
    cdef Workspace work = Workspace()
    cdef Queue queue = Queue(NULL, 0, 2 * int(n), int(n) - 1, INFINITY)
    queue.items = <Detour*> work.reserve(queue.capacity * sizeof(Detour))
    cdef Status status = NO_MEMORY if queue.items == NULL else OK
    cdef Py_ssize_t k = 0, length, example = 0, done = 0
    with nogil:
        while status == OK and k < examples.shape[0]:
            example = examples[k]
            length = batch.offsets[example + 1] - batch.offsets[example]
            status = best_paths(
                oracle, length, table + done * row_size, queue, &paths[0, done], n_parts,
                &scores[k, 0],
            )
            done += length
            k += 1
    raise_for(status, example)
    return result
