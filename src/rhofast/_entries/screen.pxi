# Entry points of the screen: quantiles, and gaps that part very large sizes from the rest.


def quantile(const double[::1] values, double share):
    """Return a quantile of some values, interpolated as by NumPy."""
    cdef Py_ssize_t count = values.shape[0], rank = <Py_ssize_t>(share * (count - 1)), i
    require(count > 0, "values must not be empty")
    require(0.0 <= share <= 1.0, "share must be from 0 to 1")
    cdef double* copy
    _memory = new_vector(count, &copy)
    cdef double low, high = INFINITY, part = share * (count - 1) - rank
    with nogil:
        memcpy(copy, &values[0], 8 * count)
        low = ranks.select_rank(copy, count, rank)
        for i in range(rank + 1, count):
            high = lesser(high, copy[i])
    return (1.0 - part) * low + part * high if part else low


def rounding_size(const double[:] coefficients, const double[:] centres, const double[:] spreads):
    """Return the size of a residual's terms, in working units. y's centre and spread come last,
    and an intercept's coefficient first."""
    cdef Py_ssize_t width = centres.shape[0] - 1, skip = coefficients.shape[0] - width, j
    require(spreads.shape[0] == width + 1 > 0, "centres and spreads must have one positive length")
    require(skip >= 0, "coefficients must cover every column")
    cdef double result = 16.0 + fabs(centres[width]) / spreads[width]
    for j in range(width):
        result += fabs(coefficients[skip + j]) * (16.0 + fabs(centres[j]) / spreads[j])
    return result


def least_gap(const double[::1] ordered):
    """Return the least gap between rising values, over their range. It is 0 if they have none."""
    cdef Py_ssize_t count = ordered.shape[0], i
    cdef double least = INFINITY
    for i in range(1, count):
        least = lesser(least, 0.5 * ordered[i] - 0.5 * ordered[i - 1])
    return least / (0.5 * ordered[count - 1] - 0.5 * ordered[0]) if 0.0 < least < INFINITY else 0.0


cdef void tally_all(
    const double[::1] values, double side, double floor, int64_t* counts
) noexcept nogil:
    cdef Py_ssize_t start = 0
    while start < values.shape[0]:
        gaps.tally(&values[start], block_size(start, values.shape[0]), side, floor, counts)
        start += BLOCK


def tally_sizes(const double[::1] values, double side=0.0, double floor=0.0):
    """Return the histogram of the sizes on one side of 0, or on both. Small ones count as floor.

    The last bin has the values that do not count: those on the other side or, with no floor, 0.
    """
    result = np.zeros(gaps.N_BINS + 1, np.int64)
    cdef int64_t[::1] counts = result
    with nogil:
        tally_all(values, side, floor, &counts[0])
    return result


cdef gaps.Rule read_rule(tuple rule):
    return gaps.Rule(rule[0], rule[1], rule[2], rule[3], rule[4])


def _tally_columns(Rows rows not None, span):
    result = np.zeros((rows.n_params - rows.n_implicit, gaps.N_BINS + 1), np.int64)
    cdef int64_t[:, ::1] counts = result
    cdef Py_ssize_t j, start = span.start, stop = span.stop
    cdef Reader reader = Reader(rows, start)
    with nogil:
        while start < stop:
            loading.fetch(&reader.table, start)
            for j in range(counts.shape[0]):
                gaps.tally(
                    column(&reader.table, rows.n_implicit + j, start), block_size(start, stop),
                    0.0, 0.0, &counts[j, 0],
                )
            breathe(start // BLOCK, 50 * BLOCK * rows.n_params)
            start += BLOCK
    reader.close()
    return result


def gapped_columns(Rows rows not None, tuple rule):
    """Return the stored columns whose sizes have a gap."""
    cdef gaps.Rule own = read_rule(rule)
    cdef int64_t[:, ::1] counts = over_segments(
        rows, rows.n_rows, partial(_tally_columns, rows), iadd
    )
    cdef Py_ssize_t j
    return [
        j for j in range(counts.shape[0])
        if gaps.next_gap(&counts[j, 0], gaps.N_BINS, 0, rows.n_rows, &own)
    ]


cdef list peel(const int64_t* counts, Py_ssize_t n_rows, tuple rule):
    cdef gaps.Rule own = read_rule(rule)
    cdef Py_ssize_t removed = 0, top = gaps.N_BINS, slot
    result = []
    while slot := gaps.next_gap(counts, top, removed, n_rows, &own):
        while top > slot:
            top -= 1
            removed += counts[top]
        result.append(gaps.lower_edge(top))
    return result


def find_cuts(const int64_t[::1] counts, tuple rule):
    """Peel one detached group after another off a histogram. Return the least size of each."""
    require(counts.shape[0] == gaps.N_BINS + 1, "counts must have the bins of tally_sizes")
    cdef Py_ssize_t n_rows = 0, slot
    cdef int64_t least = 0
    for slot in range(counts.shape[0]):
        n_rows, least = n_rows + counts[slot], min(least, counts[slot])
    require(least == 0, "counts must not be negative")
    return peel(&counts[0], n_rows, rule)


def least_detached(
    const double[::1] values, tuple rule, double side=0.0, double floor=0.0, Py_ssize_t n_more=0
):
    """Return the last of the cuts in the sizes that `tally_sizes` counts, or infinity.

    There are `n_more` further rows that do not count.
    """
    require(n_more >= 0, "n_more must not be negative")
    cdef int64_t[gaps.N_BINS + 1] counts
    with nogil:
        memset(counts, 0, sizeof(counts))
        tally_all(values, side, floor, counts)
    counts[gaps.N_BINS] += n_more
    cuts = peel(counts, values.shape[0] + n_more, rule)
    return cuts.pop() if cuts else INFINITY


def least_beyond_chance(
    const double[::1] ordered, double squares, Py_ssize_t n_rows, Py_ssize_t n_params, double level
):
    """Return the least of some rising distances that is significantly large, or infinity.

    With few rows to spare, some choice of suspects always leaves a near-perfect fit. So the k
    furthest must pass an F test, with Bonferroni's correction for the ways to pick k rows.
    `squares` is the sum of the squared misfits of the rows that are not suspects.
    """
    cdef Py_ssize_t count = ordered.shape[0], k
    cdef double square, evidence, ways = lgamma(n_rows + 1.0) - lgamma(count + 1.0)
    require(count <= n_rows, "ordered must have at most n_rows values")
    ways -= lgamma(n_rows - count + 1.0)
    for k in range(count, 0, -1):
        square = ordered[count - k] * ordered[count - k]
        evidence = log(squares + k * square + 1e-300) - log(squares + 1e-300)
        if 0.5 * (n_rows - k - n_params) * evidence > ways - log(level):
            return ordered[count - k]
        squares += square
        ways -= log((n_rows + 1.0 - k) / k)
    return INFINITY
