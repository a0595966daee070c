# cython: cdivision=True, wraparound=False
"""How far a response is from its mean, for the screen of `glm`. A typical misfit is about 1.

`trust` is a row's weight in the screen, and `spread` a typical residual on the link's scale.
"""

from libc.math cimport copysign, fabs, sqrt

from rhofast._loops.vector cimport fast_exp, fast_log, greater, lesser


cdef inline double count_misfit(double y, double mean, double spread) noexcept nogil:
    # A count cannot fall far below a small mean, so a low one is judged by its log as well.
    cdef double shortfall = (mean + 0.5) * fast_log((y + 0.5) / (mean + 0.5))
    cdef double gap = y - mean if y > mean else shortfall
    # Adding 1 to the variance keeps a single event at a tiny mean from looking like an outlier.
    return gap / sqrt(1.0 + mean * (1.0 + spread * spread * mean))


cdef inline double amount_misfit(double log_ratio, double trust) noexcept nogil:
    """Return y over its mean, less 1, or the log of that ratio if y is the smaller."""
    log_ratio = lesser(greater(log_ratio, -700.0), 200.0)
    cdef double excess = (fast_exp(greater(log_ratio, 0.0)) - 1.0) * sqrt(trust)
    return excess if log_ratio > 0.0 else log_ratio * trust


cdef inline double proportion_misfit(double y, double trials, double chance) noexcept nogil:
    cdef double variance = trials * chance * (1.0 - chance), gap = y - trials * chance
    # Near 0 or 1 a proportion cannot differ much from its mean, but its log odds can.
    cdef double odds = fast_log((y + 0.5) * (1.0 - chance) / ((trials - y + 0.5) * chance))
    return copysign(greater(fabs(gap) / sqrt(1.0 + variance), fabs(odds) * sqrt(variance)), gap)
