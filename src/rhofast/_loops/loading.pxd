# cython: cdivision=True, wraparound=False
"""Fill a table from the caller's arrays, in units that outliers cannot set."""

from cython cimport floating
from libc.math cimport fabs

from rhofast._loops.vector cimport greater, lesser

cdef enum:
    PROBES = 101  # rows behind a column's centre and spread, which need only be rough


cdef inline Py_ssize_t spread_row(
    Py_ssize_t i, Py_ssize_t count, Py_ssize_t n_rows
) noexcept nogil:
    """Return the i-th of `count` increasing rows, one from each of as many equal stretches.

    Golden-ratio offsets within the stretches keep a periodic table from aliasing.
    """
    cdef Py_ssize_t low = i * n_rows // count, high = (i + 1) * n_rows // count
    cdef double turn = (i + 1) * 0.6180339887498949
    return low + <Py_ssize_t>((turn - <Py_ssize_t>turn) * (high - low))


cdef inline double low_median(const double* values, Py_ssize_t count) noexcept nogil:
    """Return the lower median of a few values. Counting ranks has no branch to mispredict."""
    cdef double low = -1.7976931348623157e308, high = 1.7976931348623157e308, value
    cdef Py_ssize_t i, j, below, equal, middle = (count - 1) // 2
    for i in range(count):
        value = values[i]
        if (value < low) | (value > high):
            continue
        below = equal = 0
        for j in range(count):
            below += values[j] < value
            equal += values[j] == value
        if below > middle:
            high = value
        elif below + equal <= middle:
            low = value
        else:
            return value
    return 0.0


cdef inline bint measure(
    const floating[:] values, bint centred, double* centre, double* spread
) noexcept nogil:
    """Find a column's median (or take 0) and the typical distance from it.

    Return whether the column is sparse: mostly at its centre, as a dummy is.
    """
    cdef double[PROBES] probes
    cdef Py_ssize_t n_rows = values.shape[0], count = min(n_rows, <Py_ssize_t>PROBES), i
    for i in range(count):
        probes[i] = values[spread_row(i, count, n_rows)]
    centre[0] = low_median(probes, count) if centred else 0.0
    for i in range(count):
        probes[i] = lesser(fabs(probes[i] - centre[0]), 1e308)
    spread[0] = low_median(probes, count)
    cdef bint sparse = spread[0] == 0.0
    if sparse:
        count = 0
        for i in range(n_rows):
            if values[i] != centre[0]:
                probes[count] = lesser(fabs(values[i] - centre[0]), 1e308)
                count += 1
                if count == PROBES:
                    break
        spread[0] = low_median(probes, count) if count else fabs(centre[0]) or 1.0
    spread[0] = greater(spread[0], 1e-305)
    return sparse
