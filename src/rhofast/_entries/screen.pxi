# Entry points of the screen: gaps in sizes, leverage, and what predicts a scale.


def tally_sizes(const double[::1] values, double side=0.0, double floor=0.0):
    """Return the histogram of the sizes on one side of 0, or on both. Small ones count as floor.

    The last bin has the values that do not count: those on the other side or, with no floor, 0.
    """
    result = np.zeros(gaps.N_BINS + 1, np.int64)
    cdef int64_t[::1] counts = result
    cdef Py_ssize_t start = 0
    with nogil:
        while start < values.shape[0]:
            gaps.tally(&values[start], block_size(start, values.shape[0]), side, floor, &counts[0])
            start += BLOCK
    return result


cdef gaps.Rule read_rule(tuple rule):
    return gaps.Rule(rule[0], rule[1], rule[2], rule[3], rule[4])


def gapped_columns(Rows rows not None, tuple rule):
    """Return the stored columns whose sizes have a gap."""
    cdef gaps.Rule own = read_rule(rule)
    cdef int64_t[:, ::1] counts = np.zeros(
        (rows.n_params - rows.n_implicit, gaps.N_BINS + 1), np.int64
    )
    cdef Reader reader = Reader(rows)
    cdef Py_ssize_t j, start = 0
    with nogil:
        while start < rows.n_rows:
            loading.fetch(&reader.table, start)
            for j in range(counts.shape[0]):
                gaps.tally(
                    column(&reader.table, rows.n_implicit + j, start),
                    block_size(start, rows.n_rows), 0.0, 0.0, &counts[j, 0],
                )
            breathe(start // BLOCK, 50 * BLOCK * rows.n_params)
            start += BLOCK
    reader.close()
    return [
        j for j in range(counts.shape[0])
        if gaps.next_gap(&counts[j, 0], gaps.N_BINS, 0, rows.n_rows, &own)
    ]


def find_cuts(const int64_t[::1] counts, tuple rule):
    """Peel one detached group after another off a histogram. Return the least size of each."""
    require(counts.shape[0] == gaps.N_BINS + 1)
    cdef gaps.Rule own = read_rule(rule)
    cdef Py_ssize_t n_rows = 0, removed = 0, top = gaps.N_BINS, slot
    for slot in range(counts.shape[0]):
        require(counts[slot] >= 0)
        n_rows += counts[slot]
    result = []
    while slot := gaps.next_gap(&counts[0], top, removed, n_rows, &own):
        while top > slot:
            top -= 1
            removed += counts[top]
        result.append(gaps.lower_edge(top))
    return result


cdef void whiten_block(
    const double* upper, Py_ssize_t size, Py_ssize_t stride, const double* inverse_pivots,
    double* columns, Py_ssize_t step, Py_ssize_t count,
) noexcept nogil:
    """Replace each column by its residual on the earlier ones, given the output of factor()."""
    cdef Py_ssize_t j, k
    for j in range(size):
        for k in range(j):
            add_scaled(
                columns + j * step, -upper[k * stride + j] * inverse_pivots[k], columns + k * step,
                count,
            )


def leverages(Rows fitted not None, Rows new not None):
    """Return x' G^-1 x for each new row, where G sums x x' over the fitted rows by their counts.

    It is huge along any direction that the fitted rows say nothing of.
    """
    require(fitted.n_params == new.n_params and fitted.n_implicit == new.n_implicit)
    cdef Py_ssize_t size = new.n_params, stride = moment_stride(&new.table), i, j, count, start = 0
    cdef double[:, ::1] moments = np.zeros((LINEAR + stride + 1, stride))
    cdef double[:, ::1] columns = np.empty((size, BLOCK))
    result = np.zeros(new.n_rows)
    cdef double[::1] out = result
    cdef BlockSpace space
    cdef Block* block = <Block*>aligned(&space)
    cdef Reader old = Reader(fitted), reader = Reader(new)
    cdef const double* counts = old.table.counts
    with nogil:
        fill(block.first, 0.0, BLOCK)
        fill(block.second, 0.0, BLOCK)
        while start < old.table.n_rows:
            count = block_size(start, old.table.n_rows)
            loading.fetch(&old.table, start)
            memcpy(block.weight, counts + start if counts else old.table.ones, 8 * count)
            add_moments(&old.table, start, count, size, block, &moments[0, 0])
            start += BLOCK
        for j in range(size):
            moments[LINEAR + j, j] += 1e-13 * moments[LINEAR + j, j] + 1e-20
        factor(&moments[LINEAR, 0], size, stride, 0.0, &moments[0, 0])
        start = 0
        while start < new.n_rows:
            count = block_size(start, new.n_rows)
            loading.fetch(&reader.table, start)
            for j in range(size):
                memcpy(&columns[j, 0], column(&reader.table, j, start), 8 * count)
            whiten_block(
                &moments[LINEAR, 0], size, stride, &moments[0, 0], &columns[0, 0], BLOCK, count
            )
            for j in range(size):
                for i in range(count):
                    out[start + i] += columns[j, i] * columns[j, i] * moments[0, j]
            breathe(start // BLOCK, BLOCK * (2 * size * size + 100))
            start += BLOCK
    old.close()
    reader.close()
    return result


def lopsided_direction(const double[:, :] columns):
    """Return weights on some columns, along which their rows have the longest tail.

    A cluster lies that way whatever the correlation of the columns, after Peña and Prieto (2001).
    The search starts from the rows of high leverage, which find a small cluster, and from the
    means, which point to a large one since the medians are near 0. Columns with two values get no
    weight, or a rare level would be taken for the cluster.
    """
    cdef Py_ssize_t size = columns.shape[0], count = columns.shape[1], i, j, k, n_inside, _
    cdef Py_ssize_t stride = (size + 7) // 8 * 8
    cdef double[:, ::1] z = np.empty((size + 2, count)), gram = np.zeros((size + 2, stride))
    cdef double* along = &z[size, 0]
    cdef double* pulls = &z[size + 1, 0]
    cdef double* pivots = &gram[size, 0]
    cdef double low, high, mean, first, second
    result = np.zeros(size)
    cdef double[::1] weights = result
    with nogil:
        fill(along, 0.0, 2 * count)
        for j in range(size):
            for i in range(count):
                z[j, i] = columns[j, i]
            low, high, n_inside = INFINITY, -INFINITY, 0
            loading.widen_range(&z[j, 0], count, &low, &high)
            for i in range(count):
                n_inside += (z[j, i] > low) & (z[j, i] < high)
            mean = total(&z[j, 0], count) / count
            for i in range(count):
                z[j, i] = z[j, i] - mean if n_inside else 0.0
            add_scaled(along, mean, &z[j, 0], count)
            for k in range(j + 1):
                gram[k, j] = dot(&z[k, 0], &z[j, 0], count)
            breathe(j, size * count)
        factor(&gram[0, 0], size, stride, 1e-9, pivots)
        for k in range((count + BLOCK - 1) // BLOCK):
            i = k * BLOCK
            whiten_block(&gram[0, 0], size, stride, pivots, &z[0, i], count, block_size(i, count))
            breathe(k, BLOCK * size * size)
        for j in range(size):
            for i in range(count):
                pulls[i] += z[j, i] * z[j, i] * pivots[j]
        for i in range(count):
            along[i] = greater(along[i], 0.0) * greater(along[i], 0.0)
        add_scaled(pulls, total(pulls, count) / (total(along, count) + 1e-300), along, count)
        for _ in range(5):
            fill(along, 0.0, count)
            for j in range(size):
                weights[j] = dot(&z[j, 0], pulls, count) * pivots[j]
                add_scaled(along, weights[j], &z[j, 0], count)
            first = 1.0 / sqrt(dot(along, along, count) + 1e-300)
            for i in range(count):
                pulls[i] = (first * along[i]) * (first * along[i])
            second = first if dot(pulls, along, count) > 0.0 else -first
            for i in range(count):
                pulls[i] = pulls[i] if second * along[i] > 0.0 else 0.0
        for j in range(size - 1, -1, -1):  # from the whitened columns back to the given ones
            weights[j] *= first * sqrt(<double>count)
            for k in range(j + 1, size):
                weights[j] -= gram[j, k] * pivots[j] * weights[k]
    return result


def scale_features(const double[:, :] columns):
    """Return each column, compressed so that a skewed one is like its log, and then the roots of
    their sizes."""
    cdef Py_ssize_t size = columns.shape[0], count = columns.shape[1], i, j
    result = np.empty((2 * size, count))
    cdef double[:, ::1] out = result
    with nogil:
        for j in range(size):
            for i in range(count):
                out[j, i] = columns[j, i]
            for i in range(count):
                out[size + j, i] = sqrt(fabs(out[j, i]))
            for i in range(count):
                out[j, i] = fast_log(1.0 + fabs(out[j, i])) * (1.0 if out[j, i] > 0.0 else -1.0)
    return result


def scale_evidence(
    const double[:, ::1] features, const double[::1] errors, double most, double far
):
    """Return each feature's z-score against the errors' sizes, on the side where it is the weaker.

    Sizes count up to `most`, and errors beyond `far` not at all. A zero is on both sides.
    The two scores must agree in sign.
    """
    cdef Py_ssize_t count = errors.shape[0], i, j, side
    require(features.shape[1] == count and count > 0)
    result = np.empty(features.shape[0])
    cdef double[::1] out = result
    cdef double[:, ::1] space = np.empty((3, count))
    cdef double* inside = &space[0, 0]
    cdef double* sizes = &space[1, 0]
    cdef double* values = &space[2, 0]
    cdef double size, n_inside, mean, variance, z
    with nogil:
        for side in range(2):
            for i in range(count):
                size = errors[i] if side else -errors[i]
                inside[i], sizes[i] = (size >= 0.0) & (size < far), clip(size, most)
            n_inside = total(inside, count) + 1e-300
            mean = dot(sizes, inside, count) / n_inside
            for i in range(count):
                sizes[i] = (sizes[i] - mean) * inside[i]
            variance = dot(sizes, sizes, count) / n_inside
            for j in range(features.shape[0]):
                for i in range(count):
                    values[i] = features[j, i] * inside[i]
                z = dot(values, values, count) - total(values, count) ** 2 / n_inside
                z = dot(values, sizes, count) / (sqrt(fabs(z) * variance) + 1e-6)
                out[j] = lesser(fabs(z), fabs(out[j])) * (z * out[j] > 0.0) if side else z
    return result
