# cython: cdivision=True, wraparound=False
"""Order statistics, for samples so small that a call to NumPy would cost more than the work."""

from rhofast._loops.vector cimport greater, lesser


cdef inline Py_ssize_t split(
    double* values, Py_ssize_t low, Py_ssize_t high, double pivot, bint inclusive
) noexcept nogil:
    """Move the values under the pivot to the front of a range. Return where the others start.

    Every value is swapped, needed or not, so that there is no branch to mispredict.
    """
    cdef Py_ssize_t i, end = low
    cdef double value
    for i in range(low, high):
        value = values[i]
        values[i] = values[end]
        values[end] = value
        end += not value > pivot if inclusive else value < pivot
    return end


cdef inline double select_rank(double* values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Return the value of a rank, from 0. It is moved there, with the smaller ones before it."""
    cdef Py_ssize_t low = 0, high = count, end
    cdef double a, b, pivot
    while high - low > 1:
        a, b = values[low + (high - low) // 5], values[low + (high - low) // 2]
        pivot = greater(lesser(a, b), lesser(greater(a, b), values[high - 1 - (high - low) // 7]))
        end = split(values, low, high, pivot, False)
        if end == low:  # the pivot is the least, and may be tied
            end = split(values, low, high, pivot, True)
            if rank < end:
                break
        low, high = (low, end) if rank < end else (end, high)
    return values[rank]
