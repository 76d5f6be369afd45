"""Making many small Python objects quickly."""


cdef extern from "Python.h":
    # Each new list or tuple would count towards a collection of the caller's whole heap.
    int PyGC_Disable()
    int PyGC_Enable()
    void PyObject_GC_UnTrack(void *)
    object new_tuple "PyTuple_Type.tp_new"(type, object, void *)


cdef inline named_tuple(type kind, tuple fields):
    """``kind(*fields)`` for a NamedTuple, without the call of its ``__new__`` in Python.

    The fields must be plain values. Like a plain tuple of those, it is hidden from the collector.
    """
    made = new_tuple(kind, (fields,), NULL)
    PyObject_GC_UnTrack(<void *> made)
    return made
