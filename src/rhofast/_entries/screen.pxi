# Entry points of the screen: gaps in sizes, leverage, and what predicts a scale.

include "loading.pxi"
include "pilot.pxi"


def quantile(const double[::1] values, double share):
    """Return a quantile of some values, interpolated as by NumPy."""
    cdef Py_ssize_t count = values.shape[0], rank = <Py_ssize_t>(share * (count - 1)), i
    require(count > 0 and 0.0 <= share <= 1.0)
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
    require(spreads.shape[0] == width + 1 and width >= 0 and skip >= 0)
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
    require(counts.shape[0] == gaps.N_BINS + 1)
    cdef Py_ssize_t n_rows = 0, slot
    cdef int64_t least = 0
    for slot in range(counts.shape[0]):
        n_rows, least = n_rows + counts[slot], min(least, counts[slot])
    require(least == 0)
    return peel(&counts[0], n_rows, rule)


def least_detached(
    const double[::1] values, tuple rule, double side=0.0, double floor=0.0, Py_ssize_t n_more=0
):
    """Return the last of the cuts in the sizes that `tally_sizes` counts, or infinity.

    There are `n_more` further rows that do not count.
    """
    require(n_more >= 0)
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
    """Return the least of some rising distances that is far off for more reason than that those
    were the worst rows, or infinity.

    With few rows to spare, some choice of suspects always leaves a near-perfect fit. So the k
    furthest must pass an F test, with Bonferroni's correction for the ways to pick k rows.
    `squares` is the sum of the squared misfits of the rows that are not suspects.
    """
    cdef Py_ssize_t count = ordered.shape[0], k
    cdef double square, evidence, ways = lgamma(n_rows + 1.0) - lgamma(count + 1.0)
    require(count <= n_rows)
    ways -= lgamma(n_rows - count + 1.0)
    for k in range(count, 0, -1):
        square = ordered[count - k] * ordered[count - k]
        evidence = log(squares + k * square + 1e-300) - log(squares + 1e-300)
        if 0.5 * (n_rows - k - n_params) * evidence > ways - log(level):
            return ordered[count - k]
        squares += square
        ways -= log((n_rows + 1.0 - k) / k)
    return INFINITY


def _sum_gram(Rows rows not None, span):
    """Return the moments of some rows by their counts, and a spare row."""
    cdef Py_ssize_t stride = moment_stride(&rows.table), count, start = span.start, stop = span.stop
    cdef double* moments
    result = new_vector((LINEAR + stride + 1) * stride, &moments)
    fill(moments, 0.0, (LINEAR + stride + 1) * stride)
    cdef BlockSpace space
    cdef Block* block = <Block*>aligned(&space)
    cdef Reader reader = Reader(rows, start)
    cdef const double* counts = reader.table.counts
    with nogil:
        fill(block.first, 0.0, BLOCK)
        fill(block.second, 0.0, BLOCK)
        while start < stop:
            count = block_size(start, stop)
            loading.fetch(&reader.table, start)
            memcpy(block.weight, counts + start if counts else reader.table.ones, 8 * count)
            add_moments(&reader.table, start, count, rows.n_params, block, moments)
            start += BLOCK
    reader.close()
    return result


def _write_leverages(Rows rows not None, const double[::1] factored, double[::1] out, span):
    """`factored` has the inverse pivots, and the factor in place of the second moments."""
    cdef Py_ssize_t size = rows.n_params, start = span.start, stop = span.stop
    cdef double* strip
    _memory = new_vector(strip_size(&rows.table), &strip)
    cdef Reader reader = Reader(rows, start)
    with nogil:
        while start < stop:
            loading.fetch(&reader.table, start)
            block_leverages(
                &reader.table, start, block_size(start, stop),
                &factored[LINEAR * moment_stride(&rows.table)], &factored[0], aligned(strip),
                &out[start],
            )
            breathe(start // BLOCK, BLOCK * (2 * size * size + 100))
            start += BLOCK
    reader.close()


def leverages(Rows fitted not None, Rows new not None):
    """Return x' G^-1 x for each new row, where G sums x x' over the fitted rows by their counts.

    It is huge along any direction that the fitted rows say nothing of.
    """
    require(fitted.n_params == new.n_params and fitted.n_implicit == new.n_implicit)
    cdef Py_ssize_t size = new.n_params, stride = moment_stride(&new.table), j
    moments = over_segments(fitted, fitted.n_rows, partial(_sum_gram, fitted), iadd)
    cdef double* pivots = first_of(moments)
    cdef double* gram = pivots + LINEAR * stride
    with nogil:
        for j in range(size):
            gram[j * stride + j] += 1e-13 * gram[j * stride + j] + 1e-20
        factor(gram, size, stride, 0.0, pivots)
    result = np.empty(new.n_rows)
    over_segments(new, new.n_rows, partial(_write_leverages, new, moments, result))
    return result


cdef void write_projections(const Table* table, const double* weights, double* out) noexcept nogil:
    """Write x . weights for each row of a stored table."""
    cdef Py_ssize_t i, start = 0
    while start < table.n_rows:
        residuals(table, start, block_size(start, table.n_rows), weights, 0.0, out + start)
        start += BLOCK
    for i in range(table.n_rows):
        out[i] = -out[i]


def lopsided_direction(Rows sample not None):
    """Return weights on the stored columns along which the rows have the longest tail, the rows'
    median along it, and their distances from that.

    A cluster lies that way whatever the correlation of the columns, after Peña and Prieto (2001).
    The search starts from the rows of high leverage, which find a small cluster, and from the
    means, which point to a large one since the medians are near 0. Columns with two values get no
    weight, or a rare level would be taken for the cluster.
    """
    cdef Py_ssize_t size = sample.n_params - sample.n_implicit, count = sample.n_rows
    require(size > 0 and not sample.streamed)
    cdef Rows centred = Rows(size, count, 0)
    cdef Py_ssize_t stride = moment_stride(&centred.table), i, j, n_inside, _
    cdef double low, high, mean, first, second, middle
    cdef double* z
    cdef double* weights
    cdef double* along
    cdef double* pulls
    direction, distances = new_vector(size, &weights), new_vector(count, &along)
    memory = new_vector(count, &pulls)
    with nogil:
        fill(along, 0.0, count)
        fill(<double*>centred.table.response, 0.0, count)
        for j in range(size):
            z, low, high, n_inside = centred.stored(j), INFINITY, -INFINITY, 0
            memcpy(z, sample.stored(j), 8 * count)
            loading.widen_range(z, count, &low, &high)
            for i in range(count):
                n_inside += (z[i] > low) & (z[i] < high)
            mean = total(z, count) / count
            for i in range(count):
                z[i] = z[i] - mean if n_inside else 0.0
            add_scaled(along, mean, z, count)
    moments = _sum_gram(centred, slice(0, count))
    cdef double* pivots = first_of(moments)
    with nogil:
        factor(pivots + LINEAR * stride, size, stride, 1e-9, pivots)
    _write_leverages(centred, moments, memory, slice(0, count))
    with nogil:
        for i in range(count):
            along[i] = greater(along[i], 0.0) * greater(along[i], 0.0)
        add_scaled(pulls, total(pulls, count) / (total(along, count) + 1e-300), along, count)
        for _ in range(5):
            fill(weights, 0.0, size)
            add_products(&centred.table, 0, count, size, pulls, weights)
            solve(pivots + LINEAR * stride, size, stride, pivots, weights)
            write_projections(&centred.table, weights, along)
            first = 1.0 / sqrt(dot(along, along, count) + 1e-300)
            for i in range(count):
                pulls[i] = (first * along[i]) * (first * along[i])
            second = first if dot(pulls, along, count) > 0.0 else -first
            for i in range(count):
                pulls[i] = pulls[i] if second * along[i] > 0.0 else 0.0
        fill(along, 0.0, count)
        for j in range(size):
            weights[j] *= first * sqrt(<double>count)
            add_scaled(along, weights[j], sample.stored(j), count)
        memcpy(pulls, along, 8 * count)
        middle = ranks.select_rank(pulls, count, count // 2)
        for i in range(count):
            along[i] -= middle
    return direction, middle, distances


cdef void write_features(
    const double[:, :] columns, Py_ssize_t j, double* compressed, double* roots
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(columns.shape[1]):
        compressed[i] = columns[j, i]
    for i in range(columns.shape[1]):
        roots[i] = sqrt(fabs(compressed[i]))
    for i in range(columns.shape[1]):
        compressed[i] = fast_log(1.0 + fabs(compressed[i])) * (1.0 if compressed[i] > 0.0 else -1.0)


def scale_features(const double[:, :] columns):
    """Return each column, compressed so that a skewed one is like its log, and then the roots of
    their sizes."""
    cdef Py_ssize_t size = columns.shape[0], j
    result = np.empty((2 * size, columns.shape[1]))
    cdef double[:, ::1] out = result
    with nogil:
        for j in range(size):
            write_features(columns, j, &out[j, 0], &out[size + j, 0])
    return result


cdef struct Side:
    # The errors on one side of a fit.
    double* inside  # 1 for each of them, and 0 for the other rows
    double* sizes  # less their mean
    double count, variance


cdef double weaker_score(
    const Side* sides, const double* feature, Py_ssize_t count, double* squares
) noexcept nogil:
    cdef double[2] z
    cdef double spread
    cdef Py_ssize_t i, k
    for i in range(count):
        squares[i] = feature[i] * feature[i]
    for k in range(2):
        spread = dot(squares, sides[k].inside, count)
        spread -= dot(feature, sides[k].inside, count) ** 2 / sides[k].count
        z[k] = dot(feature, sides[k].sizes, count) / (sqrt(fabs(spread) * sides[k].variance) + 1e-6)
    return lesser(fabs(z[0]), fabs(z[1])) * (z[0] * z[1] > 0.0)


def scale_evidence(
    const double[:, :] features, const double[::1] errors, double most, double far, bint raw=False
):
    """Return each feature's z-score against the errors' sizes, on the side where it is the weaker.

    Sizes count up to `most`, and errors beyond `far` not at all. A zero is on both sides. The two
    scores must agree in sign. `raw` columns stand for their `scale_features`, which are not kept.
    """
    cdef Py_ssize_t count = errors.shape[0], width = features.shape[0], i, j, k
    require(features.shape[1] == count and count > 0 and (raw or features.strides[1] == 8))
    result = np.empty(width * (1 + raw))
    cdef double[::1] out = result
    cdef double[:, ::1] space = np.empty((7, count))
    cdef Side[2] sides
    cdef Side* side
    cdef double size, mean
    with nogil:
        for k in range(2):
            side = &sides[k]
            side.inside, side.sizes = &space[k, 0], &space[2 + k, 0]
            for i in range(count):
                size = errors[i] if k else -errors[i]
                side.inside[i], side.sizes[i] = (size >= 0.0) & (size < far), clip(size, most)
            side.count = total(side.inside, count) + 1e-300
            mean = dot(side.sizes, side.inside, count) / side.count
            for i in range(count):
                side.sizes[i] = (side.sizes[i] - mean) * side.inside[i]
            side.variance = dot(side.sizes, side.sizes, count) / side.count
        for j in range(width):
            if raw:
                write_features(features, j, &space[5, 0], &space[6, 0])
                out[width + j] = weaker_score(sides, &space[6, 0], count, &space[4, 0])
            out[j] = weaker_score(
                sides, &space[5, 0] if raw else &features[j, 0], count, &space[4, 0]
            )
    return result
