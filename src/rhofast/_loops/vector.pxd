# cython: cdivision=True, wraparound=False
"""Scalar functions that the C compiler can vectorise, and sums with a fixed order.

A call to libm's exp or log stops a loop from vectorising, so these are inline and branch-free.
Sums keep one partial sum per lane, which needs no reassociation and so no fast-math.
"""

from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy, memset

cdef extern from *:
    """
    #if defined(__GNUC__) || defined(__clang__)
    typedef double rhofast_register
        __attribute__((vector_size(8 * RHOFAST_WIDTH), aligned(8), may_alias));
    #else
    typedef double rhofast_register;
    #endif
    """
    enum:
        WIDTH "RHOFAST_WIDTH"
    # A register of doubles, with arithmetic lane by lane, or one double if the compiler has no
    # such type. It is for loops with many running sums, which GCC does not vectorise reliably.
    ctypedef double Register "rhofast_register"

cdef enum:
    LANES = 16


cdef inline double lesser(double a, double b) noexcept nogil:
    """Return the smaller value, or b when either is NaN."""
    return a if a < b else b


cdef inline double greater(double a, double b) noexcept nogil:
    """Return the larger value, or b when either is NaN."""
    return a if a > b else b


cdef inline double clip(double x, double bound) noexcept nogil:
    return lesser(bound, greater(-bound, x))


cdef inline uint64_t to_bits(double x) noexcept nogil:
    cdef uint64_t bits = 0
    memcpy(&bits, &x, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double x = 0.0
    memcpy(&x, &bits, 8)
    return x


cdef inline double* aligned(void* memory) noexcept nogil:
    """Return the first cache line boundary in `memory`, which must have 64 bytes to spare."""
    return <double*>((<uintptr_t>memory + 63) & ~<uintptr_t>63)


cdef inline double fast_exp(double x) noexcept nogil:
    """Return exp(x) for |x| < 700, to a relative 1e-14. NaN gives NaN."""
    # Adding 1.5 * 2**52 rounds to an integer, and leaves it, with the exponent bias, in the
    # low bits.
    cdef double shifted = x * 1.4426950408889634 + 6755399441056767.0
    cdef double power = shifted - 6755399441056767.0
    cdef double r = (x - power * 0.693145751953125) - power * 1.4286068203094173e-06
    cdef double s = r * r
    cdef double odd = 1.0 + s * (1.0 / 6.0 + s * (1.0 / 120.0 + s * (
        1.0 / 5040.0 + s * (1.0 / 362880.0 + s * (1.0 / 39916800.0)))))
    cdef double even = 1.0 + s * (0.5 + s * (1.0 / 24.0 + s * (
        1.0 / 720.0 + s * (1.0 / 40320.0 + s * (1.0 / 3628800.0)))))
    return (even + r * odd) * from_bits(to_bits(shifted) << 52)


cdef inline double fast_log(double x) noexcept nogil:
    """Return log(x) for a positive, normal x, to a relative 1e-14."""
    # The offset moves the split between exponents from 1 to sqrt(1/2).
    cdef uint64_t exponent = (to_bits(x) + <uint64_t>0x00095F619980C433) >> 52
    cdef double mantissa = from_bits(to_bits(x) - ((exponent - 1023) << 52))
    cdef double power = from_bits(exponent | <uint64_t>0x4330000000000000) - 4503599627371519.0
    cdef double r = (mantissa - 1.0) / (mantissa + 1.0)
    cdef double s = r * r
    return power * 0.6931471805599453 + r * (2.0 + s * (2.0 / 3.0 + s * (0.4 + s * (
        2.0 / 7.0 + s * (2.0 / 9.0 + s * (2.0 / 11.0 + s * (2.0 / 13.0 + s * (
            2.0 / 15.0 + s * (2.0 / 17.0)))))))))


cdef inline double over_root(double top, double x) noexcept nogil:
    """Return top / sqrt(x) for a positive, normal x, to a relative 2e-13, with no divider.

    Halving the bits gives y with x y^2 in [3/4, 27/32]. A linear correction narrows that to
    0.13%, where a Chebyshev cubic of the inverse root finishes.
    """
    cdef double y = from_bits(<uint64_t>0x5FE4000000000000 - (to_bits(x) >> 1))
    y = y * (2.389245128834866 - x * y * y)
    cdef double e = x * y * y - 2.0179670841168136
    return top * y * (0.7039518603627792 + e * (-0.1744210462854801 + e * (
        0.06482560938976414 + e * -0.026770189575115268)))


cdef inline void fill(double* out, double value, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = value


cdef inline Py_ssize_t register_width() noexcept nogil:
    return sizeof(Register) // sizeof(double)


cdef inline Register zero_register() noexcept nogil:
    cdef Register result
    memset(&result, 0, sizeof(Register))
    return result


cdef inline double sum_lanes(Register sums) noexcept nogil:
    cdef double[WIDTH] lanes
    cdef Py_ssize_t lane, half = register_width() // 2
    memcpy(lanes, &sums, sizeof(Register))
    while half:
        for lane in range(half):
            lanes[lane] += lanes[lane + half]
        half //= 2
    return lanes[0]


cdef inline double reduce(
    const double* a, const double* b, Py_ssize_t count, bint product
) noexcept nogil:
    # The lanes stay in registers only while their address is never taken.
    cdef double[LANES] lanes
    cdef double rest = 0.0
    cdef Py_ssize_t i, lane
    for lane in range(LANES):
        lanes[lane] = 0.0
    for i in range(count // LANES):
        for lane in range(LANES):
            lanes[lane] += a[i * LANES + lane] * (b[i * LANES + lane] if product else 1.0)
    for i in range(count - count % LANES, count):
        rest += a[i] * (b[i] if product else 1.0)
    for lane in range(8):
        lanes[lane] += lanes[lane + 8]
    for lane in range(4):
        lanes[lane] += lanes[lane + 4]
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]) + rest


cdef inline double total(const double* a, Py_ssize_t count) noexcept nogil:
    return reduce(a, a, count, False)


cdef inline double dot(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    return reduce(a, b, count, True)


cdef inline void add_scaled(
    double* out, double factor, const double* a, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] += factor * a[i]


cdef inline void add_scaled_vectors(
    double* out, double factor, const double* a, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """As add_scaled from start to stop, both rounded outward to whole vectors.

    On short rows, the remainder loops cost more than the extra entries.
    """
    cdef double[WIDTH] sums
    cdef Py_ssize_t i, lane
    for i in range(start // WIDTH, (stop + WIDTH - 1) // WIDTH):
        for lane in range(WIDTH):
            sums[lane] = out[i * WIDTH + lane] + factor * a[i * WIDTH + lane]
        for lane in range(WIDTH):
            out[i * WIDTH + lane] = sums[lane]
