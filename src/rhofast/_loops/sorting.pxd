# cython: cdivision=True, wraparound=False
"""Sort finite doubles by distributing them into buckets.

Sorting is most of the time of a large fit, and NumPy's sort is quick only where it was built
with SIMD. Values of one sign are spread by their bits, so that each level takes several bits off
their range, and no sample needs more than about a dozen.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from rhofast._loops.vector cimport from_bits, to_bits

cdef enum:
    BUCKETS = 2048
    FEW = 24  # values that are left to insertion


cdef inline int64_t ordered(double x) noexcept nogil:
    """Return an integer that rises with x."""
    cdef int64_t bits = <int64_t>to_bits(x)
    return bits ^ <int64_t>(<uint64_t>(bits >> 63) >> 1)


cdef inline double unordered(int64_t key) noexcept nogil:
    return from_bits(<uint64_t>(key ^ <int64_t>(<uint64_t>(key >> 63) >> 1)))


cdef inline void insert(double* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double value, before, top = x[0]
    for i in range(1, count):
        # Most values move by one place at most, which takes no branch.
        value = x[i]
        x[i] = top if top > value else value
        value, top = value if value < top else top, x[i]
        j = i - 1
        while j and x[j - 1] > value:
            before = x[j - 1]
            x[j] = before
            j -= 1
        x[j] = value


cdef inline void distribute(
    const double* x, Py_ssize_t count, double* out, double* spare, uint32_t* keys
) noexcept nogil:
    """Write x in order to `out`. `spare` may be x; it and `keys` hold `count` entries."""
    cdef int64_t low = ordered(x[0]), high = low, key
    cdef Py_ssize_t i, start, size = min(2 * count, <Py_ssize_t>BUCKETS), largest = 0
    for i in range(count):
        key = ordered(x[i])
        low, high = min(low, key), max(high, key)
    if low == high:
        memcpy(out, x, 8 * count)
        return
    cdef double stretch = (size - 3) / (0.5 * unordered(high) - 0.5 * unordered(low)) * 0.5
    cdef int shift = 0, zero
    if low < 0 <= high:
        stretch = stretch if stretch < 1e300 else 0.0
        zero = 1 + <int>(-unordered(low) * stretch)  # the two signs never share a bucket
        for i in range(count):
            keys[i] = zero + <int>(x[i] * stretch) - <int>(to_bits(x[i]) >> 63)
    else:
        while (high - low) >> shift >= size:
            shift += 1
        for i in range(count):
            keys[i] = <uint32_t>((ordered(x[i]) - low) >> shift)
    cdef uint32_t[BUCKETS] ends
    cdef uint32_t running = 0, here
    for i in range(size):
        ends[i] = 0
    for i in range(count):
        ends[keys[i]] += 1
    for i in range(size):
        here, ends[i] = ends[i], running
        running, largest = running + here, max(largest, <Py_ssize_t>here)
    for i in range(count):
        out[ends[keys[i]]] = x[i]
        ends[keys[i]] += 1
    if largest <= FEW:
        insert(out, count)
        return
    start = 0
    for i in range(size):
        count = ends[i] - start
        if count > FEW:
            memcpy(spare, out + start, 8 * count)
            distribute(spare, count, out + start, spare, keys)
        elif count > 1:
            insert(out + start, count)
        start = ends[i]
