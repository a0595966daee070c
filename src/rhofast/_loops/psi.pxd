# cython: cdivision=True, wraparound=False
"""Sums of psi over observations: the data term of the statistic T.

There are two routes to a term. From root densities it is a few multiplications, but roots
underflow to 0/0 in far tails, where the true term is +-1. From the difference of log densities
it costs an exponential and is right everywhere. All pairs take the first route for every
observation whose densities fit in a double after rescaling; single duels take the second, since
computing the roots would cost as much.
"""

from libc.math cimport INFINITY, copysign, fabs, sqrt

from rhofast._loops.vector cimport (
    WIDTH, dot, fast_exp, fill, greater, lesser, over_root, total,
)

cdef enum:
    GROUP = 16  # roots are padded to a multiple of this
    CHUNK = 480  # observations handled at a time
    NEAR_ROWS = 8  # this many chunks stay in the first-level cache


cdef inline double psi(double root, double rival, bint tanh) noexcept nogil:
    """Return psi(rival / root), for roots that are not both zero."""
    if tanh:
        return (rival - root) / (rival + root)
    return (rival - root) / sqrt(rival * rival + root * root)


cdef inline double psi_of_logs(double own, double rival, bint tanh) noexcept nogil:
    """Return psi from log densities, reading 0/0 and inf/inf as 1. NaN gives NaN.

    With `tanh` it is tanh((rival - own) / 4): an observation's vote for the rival.
    """
    cdef double gap = 0.0 if rival == own else rival - own
    return copysign(psi(fast_exp(-0.5 * lesser(100.0, fabs(gap))), 1.0, tanh), gap)


cdef inline double sum_from_logs(
    const double* own, const double* rival, const double* weights, Py_ssize_t count, bint tanh
) noexcept nogil:
    """Sum at most CHUNK terms. `weights` may be NULL."""
    cdef double[CHUNK] terms
    cdef Py_ssize_t i
    if tanh:
        for i in range(count):
            terms[i] = psi_of_logs(own[i], rival[i], True)
    else:
        for i in range(count):
            terms[i] = psi_of_logs(own[i], rival[i], False)
    return total(terms, count) if weights == NULL else dot(terms, weights, count)


cdef inline double duel(
    const double[:, ::1] log_density, Py_ssize_t j, Py_ssize_t k, const double[::1] weights,
    bint tanh, double weight_left, double floor,
) noexcept nogil:
    """Return pair (j, k)'s sum of psi, or an upper bound as soon as one falls under `floor`."""
    cdef double result = 0.0
    cdef Py_ssize_t n_samples = log_density.shape[1], start = 0, count
    while start < n_samples:
        # Each term is at most 1, so the rest of the sum cannot close this gap.
        if result + weight_left < floor:
            return result + weight_left
        count = min(<Py_ssize_t>CHUNK, n_samples - start)
        result += sum_from_logs(
            &log_density[j, start], &log_density[k, start],
            <const double*>NULL if weights is None else &weights[start], count, tanh,
        )
        weight_left -= count if weights is None else total(&weights[start], count)
        start += count
    return result


cdef inline double psi_without_divider(double root, double rival, bint tanh) noexcept nogil:
    if tanh:  # one division is already cheaper than the multiplications
        return psi(root, rival, True)
    return over_root(rival - root, rival * rival + root * root)


cdef inline double sum_from_roots(
    const double* own, const double* rival, const double* weights, Py_ssize_t count,
    bint tanh, bint weighted,
) noexcept nogil:
    """Sum a multiple of GROUP terms: half on the divider, half on the multipliers.

    The two units work at the same time, which beats either alone.
    """
    cdef double[WIDTH] lanes
    cdef double first, second
    cdef Py_ssize_t group, lane, i, j
    for lane in range(WIDTH):
        lanes[lane] = 0.0
    for group in range(count // (2 * WIDTH)):
        for lane in range(WIDTH):
            i = group * 2 * WIDTH + lane
            j = i + WIDTH
            first = psi(own[i], rival[i], tanh)
            second = psi_without_divider(own[j], rival[j], tanh)
            if weighted:
                first, second = first * weights[i], second * weights[j]
            lanes[lane] += first + second
    first = 0.0
    for lane in range(WIDTH // 2):
        first += lanes[lane] + lanes[lane + WIDTH // 2]
    return first


cdef struct Chunk:
    # Row j of `values` holds candidate j: n_roots roots, then n_logs log densities.
    double* values
    Py_ssize_t n_roots, n_logs
    double[CHUNK + GROUP] weights
    bint weighted


cdef inline void load_chunk(
    Chunk* chunk, const double[:, ::1] log_density, const double[::1] weights,
    Py_ssize_t n_candidates, Py_ssize_t start, Py_ssize_t count,
) noexcept nogil:
    """Sort `count` observations from `start` into the two routes, and load every candidate."""
    cdef double[CHUNK] highest, lowest, shift
    cdef Py_ssize_t[CHUNK] narrow, wide
    cdef Py_ssize_t i, j, n_narrow = 0, n_wide = 0
    cdef const double* source
    cdef double* row
    fill(highest, -1e308, count)
    fill(lowest, INFINITY, count)
    for j in range(n_candidates):
        source = &log_density[j, start]
        for i in range(count):
            highest[i] = greater(source[i], highest[i])
            lowest[i] = lesser(source[i] if source[i] > -INFINITY else INFINITY, lowest[i])
    for i in range(count):
        if highest[i] - lowest[i] < 600.0:
            narrow[n_narrow], shift[n_narrow] = i, highest[i]
            n_narrow += 1
        else:
            wide[n_wide] = i
            n_wide += 1
    chunk.n_roots, chunk.n_logs = (n_narrow + GROUP - 1) // GROUP * GROUP, n_wide
    chunk.weighted = weights is not None
    if chunk.weighted:
        fill(chunk.weights, 0.0, chunk.n_roots)
        for i in range(n_narrow):
            chunk.weights[i] = weights[start + narrow[i]]
        for i in range(n_wide):
            chunk.weights[chunk.n_roots + i] = weights[start + wide[i]]
    for j in range(n_candidates):
        source, row = &log_density[j, start], chunk.values + j * (CHUNK + GROUP)
        for i in range(n_wide):
            row[chunk.n_roots + i] = source[wide[i]]
        if n_wide:
            for i in range(n_narrow):
                row[i] = source[narrow[i]]
            source = row
        # A zero density becomes a root 1e-19 times the least real one, so 0/0 needs no test.
        for i in range(n_narrow):
            row[i] = fast_exp(0.5 * greater(-690.0, source[i] - shift[i]))
        fill(row + n_narrow, 1.0, chunk.n_roots - n_narrow)


cdef inline double sum_pair(
    const Chunk* chunk, Py_ssize_t j, Py_ssize_t k, bint tanh
) noexcept nogil:
    cdef const double* own = chunk.values + j * (CHUNK + GROUP)
    cdef const double* rival = chunk.values + k * (CHUNK + GROUP)
    cdef const double* weights = &chunk.weights[0]
    cdef Py_ssize_t split = chunk.n_roots
    cdef double result
    # Literal flags give each case a loop of its own.
    if tanh and chunk.weighted:
        result = sum_from_roots(own, rival, weights, split, True, True)
    elif tanh:
        result = sum_from_roots(own, rival, weights, split, True, False)
    elif chunk.weighted:
        result = sum_from_roots(own, rival, weights, split, False, True)
    else:
        result = sum_from_roots(own, rival, weights, split, False, False)
    if chunk.n_logs:
        weights = weights + split if chunk.weighted else NULL
        result += sum_from_logs(own + split, rival + split, weights, chunk.n_logs, tanh)
    return result


cdef inline void add_pairs(
    const Chunk* chunk, Py_ssize_t first, bint tanh, double[:, ::1] out
) noexcept nogil:
    """Add the sum of pair (j, k) to out[j - first, k], for j from `first` and k < j."""
    cdef Py_ssize_t last = out.shape[1], j, k, near = 0
    while near < last:
        for j in range(max(first, near + 1), last):
            for k in range(near, min(near + NEAR_ROWS, j)):
                out[j - first, k] += sum_pair(chunk, j, k, tanh)
        near += NEAR_ROWS


cdef inline (double, double) affinities(
    const double[:, ::1] roots, Py_ssize_t j, Py_ssize_t k
) noexcept nogil:
    """Return the Hellinger affinity of laws j and k to their average, from root probabilities."""
    cdef double[CHUNK] middle
    cdef Py_ssize_t n_cells = roots.shape[1], i, count, start = 0
    cdef double first = 0.0, second = 0.0
    while start < n_cells:
        count = min(<Py_ssize_t>CHUNK, n_cells - start)
        for i in range(start, start + count):
            middle[i - start] = sqrt(0.5 * (roots[j, i] * roots[j, i] + roots[k, i] * roots[k, i]))
        first += dot(&roots[j, start], middle, count)
        second += dot(&roots[k, start], middle, count)
        start += count
    return first, second
