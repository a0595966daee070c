# Rows that are remote in the design: their leverages, and the direction in which they lie.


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
    require(
        fitted.n_params == new.n_params and fitted.n_implicit == new.n_implicit,
        "fitted and new must have the same columns",
    )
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
    require(size > 0 and not sample.streamed, "sample must be stored, and have a column")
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
