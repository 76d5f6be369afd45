"""Non-negative numbers of any size, for sums over paths.

Under a constraint, the only path that ends well may lie thousands of nats behind on the way, so
no common scale would do. Each number has an exponent of its own, in steps so large that most
sums need no aligning (Fukushima, 2012). Unlike logarithms, they cost no `exp` for each term.
"""

from libc.math cimport INFINITY, exp, floor, log


cdef extern from *:
    """
    #define PS_UNIT 0x1p256
    #define PS_ROOT 0x1p128
    #define PS_LOG_UNIT 177.445678223346
    #define PS_LARGEST_LOG 1e12 /* so that sums of exponents stay exact */
    """
    const double PS_UNIT, PS_ROOT, PS_LOG_UNIT, PS_LARGEST_LOG

# mantissa * PS_UNIT ** exponent. Zero has the exponent -inf. A normalised mantissa is within a
# factor PS_ROOT of 1, and each function below takes products of up to three such numbers.
ctypedef struct Number:
    double mantissa
    double exponent


cdef inline Number zero() noexcept nogil:
    return Number(0, -INFINITY)


cdef inline Number from_log(double x) noexcept nogil:
    if -0.5 * PS_LOG_UNIT < x < 0.5 * PS_LOG_UNIT:
        return Number(exp(x), 0)
    if not x > -INFINITY:
        return zero()
    x = min(max(x, -PS_LARGEST_LOG), PS_LARGEST_LOG)
    cdef double exponent = floor(x / PS_LOG_UNIT + 0.5)
    return Number(exp(x - exponent * PS_LOG_UNIT), exponent)


cdef inline double to_log(Number x) noexcept nogil:
    return log(x.mantissa) + x.exponent * PS_LOG_UNIT


cdef inline double shifted(double mantissa, double exponent) noexcept nogil:
    """As a double, for an exponent of at most 1. What is too small to matter becomes 0."""
    if exponent == 0:
        return mantissa
    if exponent < -2:
        return 0
    if exponent > 0:
        return mantissa * PS_UNIT
    return mantissa * (1 / PS_UNIT if exponent == -1 else 1 / PS_UNIT / PS_UNIT)


cdef inline double to_probability(Number x) noexcept nogil:
    return shifted(x.mantissa, x.exponent)


cdef inline Number times(Number a, Number b) noexcept nogil:
    return Number(a.mantissa * b.mantissa, a.exponent + b.exponent)


cdef inline Number plus(Number a, Number b) noexcept nogil:
    if a.exponent == b.exponent:
        return Number(a.mantissa + b.mantissa, a.exponent)
    if a.exponent > b.exponent:
        return Number(a.mantissa + shifted(b.mantissa, b.exponent - a.exponent), a.exponent)
    return Number(b.mantissa + shifted(a.mantissa, a.exponent - b.exponent), b.exponent)


cdef inline Number normalised(Number x) noexcept nogil:
    while x.mantissa > PS_ROOT:
        x = Number(x.mantissa * (1 / PS_UNIT), x.exponent + 1)
    while 0 < x.mantissa < 1 / PS_ROOT:
        x = Number(x.mantissa * PS_UNIT, x.exponent - 1)
    return x
