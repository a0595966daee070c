# The passes that fill a regression's table, and put its rows in their canonical order.


def _join_ranges(first, second):
    """Each has three rows: the columns' least and greatest values, and their part of the means."""
    lows, highs = np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
    return np.array([lows, highs, first[2] + second[2]])


@cython.final
cdef class Loading:
    """The stages of `Rows.load`. Each takes a slice of the rows, so that threads can share it."""

    cdef Rows rows
    cdef const double[:] y
    cdef const double[:, ::1] ranges
    cdef double* keys
    cdef Py_ssize_t n_columns  # that make up a key
    cdef uint64_t mask  # of the bits that hold a row's number

    def __cinit__(self, Rows rows not None, const double[:] y):
        self.rows, self.y = rows, y

    cdef const double* raw_block(
        self, Py_ssize_t j, Py_ssize_t start, double* buffer, bint first_time
    ) noexcept nogil:
        """Return a block of column j of X, or of y after the last."""
        cdef const Source* source = &self.rows.source
        if j == source.width:
            return self.rows.table.response + start
        cdef double* out = buffer
        if not self.rows.streamed:
            out = self.rows.table.data + (source.skip + j) * self.rows.table.stride + start
        if first_time or self.rows.streamed:
            loading.read_column(source, j, start, block_size(start, self.rows.n_rows), out)
        return out

    def read(self, span):
        """Copy some rows in, and return their ranges: see `_join_ranges`."""
        cdef Py_ssize_t width = self.rows.source.width + 1, i, j, count
        cdef Py_ssize_t start = span.start, stop = span.stop
        result = np.zeros((3, width))
        cdef double[:, ::1] ranges = result
        cdef double[BLOCK] buffer, shares
        cdef double* response = <double*>self.rows.table.response
        cdef const double* block
        with nogil:
            fill(shares, 1.0 / self.rows.n_rows, BLOCK)
            fill(&ranges[0, 0], INFINITY, width)
            fill(&ranges[1, 0], -INFINITY, width)
            while start < stop:
                count = block_size(start, stop)
                for i in range(start, start + count):
                    response[i] = self.y[i]
                for j in range(width):
                    block = self.raw_block(j, start, buffer, True)
                    loading.widen_range(block, count, &ranges[0, j], &ranges[1, j])
                    ranges[2, j] += dot(block, shares, count)
                breathe(start // BLOCK, 20 * BLOCK * width)
                start += BLOCK
        return result

    def write_keys(self, span):
        """A row's number rides in its key's low bits, since sorting integers is several times as
        fast as an argsort."""
        cdef Py_ssize_t width = self.ranges.shape[1], i, j, count
        cdef Py_ssize_t start = span.start, stop = span.stop
        cdef double[BLOCK] buffer
        cdef double* keys = self.keys
        cdef uint64_t mask = self.mask
        with nogil:
            while start < stop:
                count = block_size(start, stop)
                for j in range(width):
                    loading.add_to_keys(
                        self.raw_block(j, start, buffer, False), count, j, self.n_columns,
                        self.ranges[0, j], self.ranges[1, j], self.ranges[2, j], keys + start,
                    )
                for i in range(start, start + count):
                    keys[i] = from_bits(to_bits(1.0 + keys[i]) << 12 & ~mask | <uint64_t>i)
                breathe(start // BLOCK, 20 * BLOCK * width)
                start += BLOCK

    cdef object ordered(self, const double[:, ::1] ranges, tuple extras):
        """Return the rows' numbers, sorted by a mixture of their values."""
        cdef Py_ssize_t n_rows = self.rows.n_rows, j
        cdef double low, high
        cdef const double[::1] extra
        memory = np.zeros(n_rows)
        self.ranges, self.keys = ranges, first_of(memory)
        self.n_columns = ranges.shape[1] + len(extras)
        self.mask = (1 << (<object>n_rows).bit_length()) - 1
        for j, extra in enumerate(extras, ranges.shape[1]):
            require(extra.shape[0] == n_rows, "each of extras must be as long as the table")
            low, high = INFINITY, -INFINITY
            loading.widen_range(&extra[0], n_rows, &low, &high)
            loading.add_to_keys(&extra[0], n_rows, j, self.n_columns, low, high, low, self.keys)
        over_segments(self.rows, n_rows, self.write_keys)
        packed = memory.view(np.uint64)
        sort_on_threads(packed, self.rows.workers)
        with nogil:
            for j in range(n_rows):
                self.keys[j] = from_bits(to_bits(self.keys[j]) & self.mask)
        return packed.view(np.int64).astype(np.intp, copy=False)

    def standardise(self, span):
        cdef const Source* source = &self.rows.source
        cdef const Table* table = &self.rows.table
        cdef Py_ssize_t start = span.start, count = span.stop - start, j
        cdef double* response = <double*>table.response
        with nogil:
            loading.standardise(source, source.width, start, count, response + start)
            for j in range(0 if self.rows.streamed else source.width):
                loading.standardise(
                    source, j, start, count, table.data + (source.skip + j) * table.stride + start
                )
                breathe(j, 20 * count)
            if source.skip and not self.rows.streamed:
                memcpy(table.data + start, source.root_weights + start, 8 * count)


def row_keys(
    const floating[:, :] X, const double[:] y, const double[::1] lows, const double[::1] highs,
    const double[::1] means, tuple extras=(),
):
    """Return keys by which the rows of a part of a table sort as its canonical order does.

    The whole table's least, greatest and mean values are of X's columns, y, and then the extras.
    """
    cdef Py_ssize_t n_rows = X.shape[0], width = X.shape[1], j, count, start = 0
    cdef Py_ssize_t n_columns = width + 1 + len(extras)
    require(
        lows.shape[0] == highs.shape[0] == means.shape[0] == n_columns,
        "lows, highs and means must each cover X's columns, y and the extras",
    )
    result = np.zeros(n_rows)
    cdef double* keys = first_of(result)
    cdef double[BLOCK] buffer
    cdef const double[::1] values
    for j, values in enumerate((np.ascontiguousarray(y), *extras), width):
        require(values.shape[0] == n_rows, "y and each of extras must be as long as X")
        loading.add_to_keys(
            first_of(values), n_rows, j, n_columns, lows[j], highs[j],
            means[j] if j == width else lows[j], keys,
        )
    cdef const void* first = &X[0, 0] if width and n_rows else NULL
    cdef Source source = Source(
        <const char*>first, X.strides[0], X.strides[1], width, floating is float, NULL, NULL, NULL,
        0, NULL,
    )
    with nogil:
        while start < n_rows:
            count = block_size(start, n_rows)
            for j in range(width):
                loading.read_column(&source, j, start, count, buffer)
                loading.add_to_keys(
                    buffer, count, j, n_columns, lows[j], highs[j], means[j], keys + start
                )
            start += BLOCK
    return result


@cython.final
cdef class Gathering:
    """The copying of some picked rows to a new table, in slices that threads can share."""

    cdef Rows source, result
    cdef const Py_ssize_t[:] picked

    def __call__(self, span):
        cdef const Table* old = &self.source.table
        cdef const Table* new = &self.result.table
        cdef Py_ssize_t start = span.start, stop = span.stop, i, j
        cdef Py_ssize_t first = new.n_params if self.source.streamed else new.n_implicit
        cdef const double* values
        cdef double* out
        with nogil:
            for i in range(start, stop if self.source.streamed else start):
                loading.load_block(&self.source.source, self.picked[i], 1, new.data + i, new.stride)
            for j in range(first, new.n_params + 1):
                values, out = column(old, j, 0), <double*>column(new, j, 0)
                for i in range(start, stop):
                    out[i] = values[self.picked[i]]
