# cython: cdivision=True, wraparound=False
"""The series of Dunn and Smyth (2005) for Tweedie's density, over the number of gamma amounts.

Its terms form one smooth bump, so a wide bump is summed at a stride, and every row costs the same.
"""

from libc.math cimport exp, lgamma, log, sqrt
from libc.stdint cimport int64_t

from rhofast._loops.table cimport BLOCK
from rhofast._loops.vector cimport clip, fast_exp, fast_log, greater

cdef enum:
    ARM = 8  # terms before the largest, at most a deviation apart
    N_TERMS = 20  # as many after it, and enough more to fill a vector
    N_SLOTS = 2048

cdef struct Gammas:
    # What a term owes to its number of events alone. Rows share these, so they are cached.
    int64_t events  # 0 in an empty slot
    double level, growth

cdef struct Series:
    # For a block of rows, the sum over k from 1 of exp(k slope) / (k! Γ(k shape)).
    double[BLOCK] slope, peak  # the largest term is near k = peak
    double[BLOCK] log_sum
    double[BLOCK] events, growth  # their means, with each term weighted by its share of the sum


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


cdef inline const Gammas* gammas_of(int64_t events, double shape, Gammas* cache) noexcept nogil:
    cdef Gammas* known = cache + events % N_SLOTS
    if known.events != events:
        known.events, known.level = events, lgamma(events + 1.0) + lgamma(events * shape)
        known.growth = events * digamma(events * shape)
    return known


cdef inline void sum_first_terms(
    Series* series, Py_ssize_t count, double shape, Gammas* cache
) noexcept nogil:
    """Sum from k = 1 for every row at once, each term being a multiple of the last."""
    cdef double[BLOCK] terms, factors, totals, counts, growths
    cdef Gammas first = gammas_of(1, shape, cache)[0], last = first, now
    cdef double ratio
    cdef Py_ssize_t i, k
    for i in range(count):
        factors[i] = fast_exp(clip(series.slope[i], 120.0))
        terms[i], totals[i], counts[i], growths[i] = 1.0, 1.0, 1.0, first.growth
    for k in range(2, N_TERMS + 1):
        now = gammas_of(k, shape, cache)[0]
        ratio, last = exp(last.level - now.level), now
        for i in range(count):
            terms[i] = greater(terms[i] * (factors[i] * ratio), 1e-150)  # subnormals are slow
            totals[i] += terms[i]
            counts[i] += terms[i] * now.events
            growths[i] += terms[i] * now.growth
    for i in range(count):
        series.log_sum[i] = series.slope[i] - first.level + fast_log(totals[i])
        series.events[i], series.growth[i] = counts[i] / totals[i], growths[i] / totals[i]


cdef inline void sum_around_peak(
    Series* series, Py_ssize_t i, double shape, Gammas* cache
) noexcept nogil:
    cdef double[N_TERMS] terms, counts, growths
    cdef int64_t stride = max(<int64_t>sqrt(series.peak[i] / (1.0 + shape)), 1)
    cdef int64_t first = max(<int64_t>(series.peak[i] + 0.5) - ARM * stride, 1)
    cdef const Gammas* known
    cdef double largest = -1e300, total = 0.0, count = 0.0, growth = 0.0
    cdef Py_ssize_t k
    for k in range(N_TERMS):
        known = gammas_of(first + k * stride, shape, cache)
        counts[k], growths[k] = known.events, known.growth
        terms[k] = counts[k] * series.slope[i] - known.level
        largest = max(largest, terms[k])
    for k in range(N_TERMS):
        terms[k] = fast_exp(clip(terms[k] - largest, 600.0))
    for k in range(N_TERMS):
        total += terms[k]
        count += terms[k] * counts[k]
        growth += terms[k] * growths[k]
    series.log_sum[i] = largest + fast_log(stride * total)
    series.events[i], series.growth[i] = count / total, growth / total


cdef inline void sum_series(
    Series* series, Py_ssize_t count, double shape, Gammas* cache
) noexcept nogil:
    """Sum a block's series, for a shape under 20. Most rows of most tables have few events."""
    cdef double near = min(<double>ARM, 4.0 * (1.0 + shape))  # a peak that needs no stride
    cdef Py_ssize_t i
    sum_first_terms(series, count, shape, cache)
    for i in range(count):
        if series.peak[i] > near:
            sum_around_peak(series, i, shape, cache)
