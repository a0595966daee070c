# cython: cdivision=True, wraparound=False
"""Integers that are in the order of doubles. Their comparisons vectorise more readily."""

from libc.stdint cimport int64_t, uint64_t

from rhofast._loops.vector cimport from_bits, to_bits


cdef inline int64_t ordered(double x) noexcept nogil:
    """Return an integer that rises with x."""
    cdef int64_t bits = <int64_t>to_bits(x)
    return bits ^ <int64_t>(<uint64_t>(bits >> 63) >> 1)


cdef inline double unordered(int64_t key) noexcept nogil:
    return from_bits(<uint64_t>(key ^ <int64_t>(<uint64_t>(key >> 63) >> 1)))
