cdef extern from "watch.h" nogil:
    enum: PS_ABORT, PS_GO_ON, PS_HURRY

    ctypedef struct ps_watch:
        int (*ask)() except -1 nogil
        Py_ssize_t work
        int verdict

# For one call of a kernel from Python. After PS_ABORT an exception is set, and the caller must
# return -1 from an `except -1` function before it touches any Python object.
cdef ps_watch python_watch() noexcept nogil
