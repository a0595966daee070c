# cython: cdivision=True, wraparound=False
"""Sums and products over kernel spectra, and norms of arrays.

A spectrum is stored less 1, in single precision, as a real plane and perhaps an imaginary one.
Taking off the 1 keeps its digits at low frequencies, where it multiplies the most signal.
"""

from libc.math cimport INFINITY, fabs, pow, sqrt

from rhofast._loops.vector cimport dot, fast_exp, fast_log, greater, total

cdef enum:
    FLOAT_LANES = 16
    RUN = 512  # entries summed in single precision before the sum moves to a double


cdef inline double weighted_sum(
    const float* plane, float offset, const float* weights, Py_ssize_t count, bint square
) noexcept nogil:
    """Return the sum of weights times (plane + offset), or times its square."""
    cdef float[FLOAT_LANES] lanes
    cdef float value
    cdef double result = 0.0
    cdef Py_ssize_t i, lane, run, start = 0
    while start + FLOAT_LANES <= count:
        run = min(<Py_ssize_t>RUN, count - start) // FLOAT_LANES
        for lane in range(FLOAT_LANES):
            lanes[lane] = 0.0
        for i in range(run):
            for lane in range(FLOAT_LANES):
                value = plane[start + i * FLOAT_LANES + lane] + offset
                lanes[lane] += weights[start + i * FLOAT_LANES + lane] * (
                    value * value if square else value
                )
        for lane in range(FLOAT_LANES // 2):
            result += lanes[lane] + lanes[lane + FLOAT_LANES // 2]
        start += run * FLOAT_LANES
    for i in range(start, count):
        value = plane[i] + offset
        result += weights[i] * (value * value if square else value)
    return result


cdef inline void multiply(
    const float[:, ::1] spectrum, const float[::1] base, float[::1] out
) noexcept nogil:
    """Write (1 + spectrum) * base. `base` and `out` are real, or interleaved complex."""
    cdef float one = 1.0, real, imaginary
    cdef Py_ssize_t count = spectrum.shape[1], i
    if out.shape[0] == count:
        for i in range(count):
            out[i] = (spectrum[0, i] + one) * base[i]
    elif spectrum.shape[0] == 1:
        for i in range(count):
            real = spectrum[0, i] + one
            out[2 * i], out[2 * i + 1] = real * base[2 * i], real * base[2 * i + 1]
    else:
        for i in range(count):
            real, imaginary = spectrum[0, i] + one, spectrum[1, i]
            out[2 * i] = real * base[2 * i] - imaginary * base[2 * i + 1]
            out[2 * i + 1] = real * base[2 * i + 1] + imaginary * base[2 * i]


cdef inline double largest(const float[::1] values, const float[::1] mask) noexcept nogil:
    cdef float[4 * FLOAT_LANES] lanes
    cdef float size
    cdef double result = 0.0
    cdef Py_ssize_t count = values.shape[0], i, lane, width = 4 * FLOAT_LANES
    for lane in range(width):
        lanes[lane] = 0.0
    for i in range(count // width):
        for lane in range(width):
            size = values[i * width + lane] * mask[i * width + lane]
            size = size if size > -size else -size
            lanes[lane] = size if size > lanes[lane] else lanes[lane]
    for i in range(count - count % width, count):
        result = greater(fabs(values[i] * mask[i]), result)
    for lane in range(width):
        result = greater(lanes[lane], result)
    return result


cdef inline double norm(
    const float[::1] values, const float[::1] mask, double n_kept, double p
) noexcept nogil:
    """Return the p-th root of the mean p-th power over the n_kept entries where mask is 1."""
    cdef double[RUN] sizes
    cdef double result = 0.0, unit = 1.0, inverse
    cdef Py_ssize_t count = values.shape[0], i, run, start = 0
    if p != 1.0 and p != 2.0:
        unit = largest(values, mask)
        if p == INFINITY or unit == 0.0:
            return unit
    inverse = 1.0 / unit
    while start < count:
        run = min(<Py_ssize_t>RUN, count - start)
        for i in range(run):
            sizes[i] = fabs(values[start + i] * mask[start + i])
        if p != 1.0 and p != 2.0:
            for i in range(run):
                sizes[i] = fast_exp(greater(-300.0, p * fast_log(sizes[i] * inverse + 1e-200)))
        result += dot(sizes, sizes, run) if p == 2.0 else total(sizes, run)
        start += run
    return sqrt(result / n_kept) if p == 2.0 else unit * pow(result / n_kept, 1.0 / p)
