# cython: cdivision=True, wraparound=False
"""The series of Dunn and Smyth (2005) for Tweedie's density, over the number of gamma amounts.

Its terms form one smooth bump, so a wide bump is summed at a stride, and every row costs the same.
"""

from libc.math cimport lgamma, log, sqrt
from libc.stdint cimport int64_t

from rhofast._loops.vector cimport clip, fast_exp, fast_log

cdef enum:
    ARM = 8  # terms before the largest, at most a deviation apart
    N_TERMS = 20  # as many after it, and enough more to fill a vector
    N_SLOTS = 2048

cdef struct Gammas:
    # What a term owes to its number of events alone. Rows share these, so they are cached.
    int64_t events  # 0 in an empty slot
    double level, growth

cdef struct Series:
    double log_sum
    double events, growth  # their means, with each term weighted by its share of the sum


cdef inline double digamma(double x) noexcept nogil:
    """Return it for a positive x, to 1e-13, by recurrence and then the asymptotic series."""
    cdef double result = 0.0, s
    while x < 10.0:
        result -= 1.0 / x
        x += 1.0
    s = 1.0 / (x * x)
    return result + log(x) - 0.5 / x - s * (
        1.0 / 12.0 - s * (1.0 / 120.0 - s * (1.0 / 252.0 - s * (1.0 / 240.0 - s / 132.0)))
    )


cdef inline Series sum_series(
    double slope, double peak, double shape, Gammas* cache
) noexcept nogil:
    """Sum exp(k slope) / (k! Γ(k shape)) over k from 1. The largest term is near k = `peak`."""
    cdef double[N_TERMS] terms, counts, growths
    cdef int64_t stride = max(<int64_t>sqrt(peak / (1.0 + shape)), 1), events
    cdef int64_t middle = max(<int64_t>(peak + 0.5), 1), first = max(middle - ARM * stride, 1)
    cdef Gammas* known
    cdef double largest = -1e300, total = 0.0, count = 0.0, growth = 0.0
    cdef Py_ssize_t k
    for k in range(N_TERMS):
        events = first + k * stride
        known = cache + events % N_SLOTS
        if known.events != events:
            known.events, known.level = events, lgamma(events + 1.0) + lgamma(events * shape)
            known.growth = events * digamma(events * shape)
        terms[k], counts[k], growths[k] = events * slope - known.level, events, known.growth
        largest = max(largest, terms[k])
    for k in range(N_TERMS):
        terms[k] = fast_exp(clip(terms[k] - largest, 600.0))
    for k in range(N_TERMS):
        total += terms[k]
        count += terms[k] * counts[k]
        growth += terms[k] * growths[k]
    return Series(largest + fast_log(stride * total), count / total, growth / total)
