# cython: cdivision=True, wraparound=False
"""Passes over a sorted sample: a quadrature of it, its cliffs, and its outliers."""

from libc.math cimport INFINITY, exp, fabs, log, log1p, sqrt

from rhofast._loops.vector cimport LANES, greater, lesser


cdef inline void merge_ties(
    double[::1] x, const double[::1] weights, double[::1] out
) noexcept nogil:
    """Keep the distinct values in x, and write their total weights. `weights` may be None."""
    cdef Py_ssize_t i, last = 0
    cdef double previous = x[0], total = 0.0
    cdef bint new
    for i in range(x.shape[0]):
        new, previous = x[i] != previous, x[i]
        last = min(last + new, out.shape[0] - 1)
        total = (0.0 if new else total) + (1.0 if weights is None else weights[i])
        x[last], out[last] = previous, total


cdef inline void gauss_pair(
    const double* x, const double* weights, Py_ssize_t count, double* nodes, double* masses
) noexcept nogil:
    """Write the two weighted points that have the first three moments of a run of values."""
    cdef double origin = x[count // 2], width = x[count - 1] - x[0], inverse = 1.0 / width, t
    cdef double[4][LANES] lanes
    cdef double[4] sums
    cdef Py_ssize_t i, k, lane
    for k in range(4):
        sums[k] = 0.0
        for lane in range(LANES):
            lanes[k][lane] = 0.0
    for i in range(count // LANES):
        for lane in range(LANES):
            t = (x[i * LANES + lane] - origin) * inverse
            lanes[0][lane] += weights[i * LANES + lane]
            lanes[1][lane] += weights[i * LANES + lane] * t
            lanes[2][lane] += weights[i * LANES + lane] * t * t
            lanes[3][lane] += weights[i * LANES + lane] * t * t * t
    for lane in range(LANES if count >= LANES else 0):
        for k in range(4):
            sums[k] += lanes[k][lane]
    for i in range(count - count % LANES, count):
        t = (x[i] - origin) * inverse
        sums[0], sums[1] = sums[0] + weights[i], sums[1] + weights[i] * t
        sums[2], sums[3] = sums[2] + weights[i] * t * t, sums[3] + weights[i] * t * t * t
    cdef double mean = sums[1] / sums[0]
    cdef double variance = greater(sums[2] / sums[0] - mean * mean, 1e-14)
    cdef double lean = 0.5 * (sums[3] / sums[0] - mean * (3.0 * variance + mean * mean)) / variance
    cdef double reach = sqrt(lean * lean + variance)
    nodes[0] = greater(origin + width * (mean + lean - reach), x[0])
    nodes[1] = lesser(origin + width * (mean + lean + reach), x[count - 1])
    masses[0] = sums[0] * 0.5 * (1.0 + lean / reach)
    masses[1] = sums[0] - masses[0]


cdef inline Py_ssize_t compress(
    const double[::1] x, const double[::1] weights, Py_ssize_t pace, const Py_ssize_t[::1] foci,
    Py_ssize_t most, double[:, ::1] out,
) noexcept nogil:
    """Replace runs of values by pairs of nodes, and return the number of nodes.

    `foci` rises from 0 to the end of x. Runs shrink to single values at each focus, and wherever
    the values are unevenly spread. A run is also narrow beside its distance from the median, or
    it could join a sound tail to the outliers beyond it. Value i has weights[i * pace]. `out`
    gets the nodes and then their masses. If it is None, only count.
    """
    cdef Py_ssize_t count = x.shape[0], start = 0, n_nodes = 0, size, behind = 0, focus = 0
    cdef double centre = x[count // 2], spread = x[3 * count // 4] - x[count // 4], width, widest
    while start < count:
        while foci[focus] < start:
            behind = foci[focus]
            focus += 1
        size = min(most, min(start - behind, foci[focus] - start) // 3)
        while size > 3:
            width = x[start + size - 1] - x[start]
            widest = greater(greater(x[start] - centre, centre - x[start + size - 1]), 0.0)
            widest = lesser(0.35 * (widest + spread), 1e300)  # about a bin of the outliers
            if 1e-300 < width < widest and fabs((x[start + size // 2] - x[start]) / width - 0.5) < (
                0.12 + 1.3 / size
            ):
                break
            size //= 2
        if out is not None and size > 3:
            gauss_pair(&x[start], &weights[start * pace], size, &out[0, n_nodes], &out[1, n_nodes])
        elif out is not None:
            out[0, n_nodes], out[1, n_nodes] = x[start], weights[start * pace]
        start, n_nodes = start + (size if size > 3 else 1), n_nodes + 1 + (size > 3)
    return n_nodes


cdef inline (Py_ssize_t, Py_ssize_t, Py_ssize_t) find_cliffs(
    const double[:] x, const double[:] weights, double level, double resolution, double surprise
) noexcept nogil:
    """Return three places where the bulk may end, in values that run outward from its middle.

    They are where the density falls under `level` for good, and before the first and the widest
    of the gaps in which the density just behind would have put `surprise` observations.
    """
    cdef Py_ssize_t length = x.shape[0] - 1, i, back
    cdef Py_ssize_t thinning = 0, first_gap = length, widest_gap = length
    cdef double excess = 0.0, most = 0.0, behind = 0.0, widest = surprise, gap, span
    for i in range(length):
        gap = fabs(x[i + 1] - x[i])
        excess += weights[i + 1] - level * gap
        if excess > most:
            most, thinning = excess, i + 1
        back = min(i, 12)
        behind += weights[i] - (weights[i - 12] if i >= 12 else 0.0)
        span = fabs(x[i] - x[i - back]) + resolution
        if (
            (gap - resolution) * behind > surprise * span
            and (back > 5 or resolution)
            and gap * level > 0.3  # without this, any gap beside many near ties would count
        ):
            first_gap = min(first_gap, i)
            if (gap - resolution) * behind > widest * span:
                widest, widest_gap = (gap - resolution) * behind / span, i
    return thinning, first_gap, widest_gap


cdef inline (double, double) top_up(
    const double[::1] ratios, const double[::1] weights, Py_ssize_t start, Py_ssize_t stop,
    double n_sound,
) noexcept nogil:
    """Return the number of outliers in a bin that maximises the likelihood, and its gain.

    The bin has the nodes from start to stop. A ratio is the family's density over that of one
    outlier spread across the bin.
    """
    cdef double amount = 0.0, gain = 0.0, slope = 0.0, bend, term
    cdef Py_ssize_t i, _
    for i in range(start, stop):
        slope += weights[i] / (n_sound * ratios[i])
    if slope <= 1.3:
        return 0.0, 0.0
    # The reciprocal of the slope is concave, so Newton's method rises to the root from zero.
    for _ in range(30):
        slope = bend = 0.0
        for i in range(start, stop):
            term = 1.0 / (n_sound * ratios[i] + amount)
            slope, bend = slope + weights[i] * term, bend + weights[i] * term * term
        amount += slope * (slope - 1.0) / bend
        if slope < 1.0 + 1e-9:
            break
    for i in range(start, stop):
        gain += weights[i] * log1p(amount / (n_sound * ratios[i]))
    return amount, gain - amount


cdef inline double density_ratio(double log_ratio, double most) noexcept nogil:
    """Return the ratio for top_up, or infinity where the family is too dense for outliers."""
    return INFINITY if log_ratio > log(most) else exp(greater(log_ratio, -200.0))
