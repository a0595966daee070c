# Entry points for `density`: order statistics without a sort, and binning on a warped grid.

cdef enum:
    BUCKETS = 65536
    WARPED_ROWS = 512  # binned at a time, so that their positions stay in the L1 cache


cdef inline uint32_t bucket_of(double z) noexcept nogil:
    """Return the leading 16 bits of z in single precision, arranged to rise with z."""
    cdef float single = <float>z
    cdef uint32_t bits = 0
    memcpy(&bits, &single, 4)
    return (bits ^ ((<uint32_t>0 - (bits >> 31)) | <uint32_t>0x80000000)) >> 16


def gather_ranks(const double[::1] x, double centre, double factor, const Py_ssize_t[::1] ranks):
    """Return some of x, and the ranks among those of the values that have rising `ranks` in x.

    `centre` and `factor` should roughly standardise x. They affect only how many are returned.
    """
    cdef Py_ssize_t n = x.shape[0], n_ranks = ranks.shape[0], i, k = 0, below = 0, kept = 0
    require(
        n_ranks > 0 and ranks[0] >= 0 and ranks[n_ranks - 1] < n,
        "ranks must be indices of x, and at least one",
    )
    cdef Py_ssize_t[::1] counts = np.zeros(BUCKETS, np.intp), places = np.empty(n_ranks, np.intp)
    cdef unsigned char[::1] wanted = np.zeros(BUCKETS, np.uint8)
    cdef unsigned short[::1] keys = np.empty(n, np.uint16)
    with nogil:
        for i in range(n):
            keys[i] = bucket_of((x[i] - centre) * factor)
        for i in range(n):
            counts[keys[i]] += 1
        for i in range(BUCKETS):
            while k < n_ranks and ranks[k] < below + counts[i]:
                places[k], wanted[i] = kept + ranks[k] - below, 1
                k += 1
            below += counts[i]
            kept += counts[i] * wanted[i]
    cdef double[::1] out = np.empty(kept)
    with nogil:
        k = 0
        for i in range(n):
            if wanted[keys[i]]:
                out[k] = x[i]
                k += 1
    return np.asarray(out), np.asarray(places)


cdef inline double fast_asinh(double z) noexcept nogil:
    cdef double size = lesser(fabs(z), 1e150)
    cdef double value = fast_log(size + sqrt(size * size + 1.0))
    return value if z > 0 else -value


cdef void warp_rows(
    const double* x, Py_ssize_t count, const double[::1] axis, Py_ssize_t cells, double* out
) noexcept nogil:
    """Write the places of some values on an axis, in cells from its start."""
    cdef double centre = axis[0], factor = 1.0 / axis[1], bend = 1.0 / axis[2], start = axis[3]
    cdef double reach = axis[2], per_unit = cells / (axis[4] - start), last = cells - 1e-9
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = fast_asinh((x[i] - centre) * factor) * bend
    for i in range(count):
        out[i] = lesser(greater((reach * fast_asinh(out[i]) - start) * per_unit, 0.0), last)


def bin_warped(
    const double[:, ::1] columns, const double[::1] weights, const double[:, ::1] axes, tuple cells
):
    """Share each row's weight among the nearest nodes of a grid in one or two dimensions.

    Each of `axes` is the centre, scale, reach, start and stop of a `Warp`.
    """
    cdef Py_ssize_t d = columns.shape[0], n = columns.shape[1], block, first, count, i, j
    require(0 < d < 3 and d == len(cells), "columns and cells must both have 1 or 2 dimensions")
    require(axes.shape[0] == d and axes.shape[1] == 5, "axes must have 5 values a dimension")
    require(n > 0, "columns must not be empty")
    require(min(cells) > 0, "cells must be positive")
    cdef const double* weight = optional("weights", weights, n)
    cdef Py_ssize_t down = cells[0], across = cells[d - 1], row, col
    cdef const double[::1] first_axis = axes[0], last_axis = axes[d - 1]
    result = np.zeros([size + 1 for size in cells])
    cdef double[::1] out = result.reshape(-1)
    cdef double[WARPED_ROWS] u, v
    cdef double mass, upper, right
    with nogil:
        for block in range((n + WARPED_ROWS - 1) // WARPED_ROWS):
            first = block * WARPED_ROWS
            count = min(<Py_ssize_t>WARPED_ROWS, n - first)
            warp_rows(&columns[0, first], count, first_axis, down, u)
            if d == 2:
                warp_rows(&columns[1, first], count, last_axis, across, v)
            for i in range(count):
                mass, row = weight[first + i] if weight else 1.0, <Py_ssize_t>u[i]
                upper = mass * (u[i] - row)
                if d == 1:
                    out[row] += mass - upper
                    out[row + 1] += upper
                else:
                    col = <Py_ssize_t>v[i]
                    right, j = v[i] - col, row * (across + 1) + col
                    out[j] += (mass - upper) * (1.0 - right)
                    out[j + 1] += (mass - upper) * right
                    out[j + across + 1] += upper * (1.0 - right)
                    out[j + across + 2] += upper * right
    return result
