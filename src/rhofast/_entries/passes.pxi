# How a pass reads a regression's table: through a reader for each thread, in fixed segments.

cdef enum:
    SEGMENT_VALUES = 1 << 21  # the most values that are summed as a unit, give or take a block
    SEGMENT = 32768  # rows summed as a unit, in a pass that does not use `segments`
    ROW_WORK = 10  # what a row costs a pass besides its columns, in values


cdef list segments(Rows rows, Py_ssize_t length):
    """Cut so many rows into 1, 2, 4, ... equal runs of blocks, for threads to share evenly.

    The cuts depend on the shape alone, so that the number of threads changes no bit.
    """
    cdef Py_ssize_t work = length * (rows.n_params + ROW_WORK), count = 2
    if 2 * work <= SEGMENT_VALUES:
        return [slice(0, length)]
    while count * SEGMENT_VALUES < work and count * 8 * BLOCK < length:
        count *= 2
    return spans(length, ((length - 1) // (count * BLOCK) + 1) * BLOCK)


cdef object over_segments(Rows rows, Py_ssize_t length, function, join=None):
    """Call a function with each segment's slice, and join the results in order."""
    cdef list parts = segments(rows, length)
    if len(parts) == 1:
        return function(parts[0])
    results = ordered_map(function, parts, rows.workers)
    return reduce(join, results) if join else list(results)


cdef class Reader:
    """One thread's view of a table, from a row on. If it is streamed, there is room for a block."""

    cdef Table table
    cdef object memory

    def __cinit__(self, Rows rows not None, Py_ssize_t start=0):
        self.table = rows.table
        if rows.streamed:
            require(rows.held is not None, "a streamed table must be loaded first")
            require(start % BLOCK == 0, "start must begin a block of a streamed table")
            self.table.source, self.table.stride = &rows.source, BLOCK + 8
            self.memory = np.zeros((rows.n_params + 1) * self.table.stride + 8)
            self.table.data = aligned(first_of(self.memory))

    cdef int close(self) except -1:
        if self.table.stale:
            raise RuntimeError(
                "X is memory-mapped, and has changed since the fit began; fit again, or pass "
                "np.array(X) for a result that keeps its own copy."
            )
        return 0


cdef class Pass:
    """One objective's pass over a table, in segments that threads can share."""

    cdef Rows rows
    cdef likelihood.Objective objective
    cdef Py_ssize_t size

    def __cinit__(self, Rows rows not None):
        self.rows, self.size = rows, moment_size(&rows.table) + likelihood.N_SUMS

    def __call__(self, span):
        result = np.empty(self.size)
        self.sweep(span.start, span.stop, first_of(result))
        return result

    cdef int sweep(self, Py_ssize_t start, Py_ssize_t stop, double* out) except -1:
        cdef BlockSpace space
        cdef Reader reader = Reader(self.rows, start)
        cdef likelihood.Objective objective = self.objective
        objective.table = &reader.table
        with nogil:
            likelihood.sweep(&objective, start, stop, <Block*>aligned(&space), out)
        return reader.close()

    cdef int run(self, double* out) except -1:
        if 2 * self.rows.n_rows * (self.rows.n_params + ROW_WORK) <= SEGMENT_VALUES:
            self.sweep(0, self.rows.n_rows, out)
            return PyErr_CheckSignals()
        sums = over_segments(self.rows, self.rows.n_rows, self, iadd)
        memcpy(out, optional("sums", sums, self.size), 8 * self.size)
        return 0

    def power_sums(self, span):
        return self.small_sums(span.start, span.stop, True)

    def score_sums(self, span):
        return self.small_sums(span.start, span.stop, False)

    cdef tuple small_sums(self, Py_ssize_t start, Py_ssize_t stop, bint powers):
        cdef double[6] sums
        cdef BlockSpace space
        cdef Reader reader = Reader(self.rows, start)
        cdef likelihood.Objective objective = self.objective
        objective.table = &reader.table
        with nogil:
            if powers:
                likelihood.power_sums(&objective, start, stop, <Block*>aligned(&space), sums)
            else:
                likelihood.score_sums(&objective, start, stop, <Block*>aligned(&space), sums)
        reader.close()
        return sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]


def _add_tuples(tuple first, tuple second):
    return tuple([a + b for a, b in zip(first, second)])


@cython.final
cdef class ResidualPass:
    """The residuals of some rows, in segments that threads can share."""

    cdef Rows rows
    cdef const double* coefficients
    cdef double precision
    cdef Py_ssize_t first  # the row that goes to out[0]
    cdef double* out

    def __call__(self, span):
        cdef double[BLOCK] buffer
        cdef Py_ssize_t i, count, done = span.start, stop = span.stop
        cdef Reader reader = Reader(self.rows, self.first + done)
        with nogil:
            while done < stop:
                count = block_size(done, stop)
                loading.fetch(&reader.table, self.first + done)
                residuals(
                    &reader.table, self.first + done, count, self.coefficients, self.precision,
                    buffer,
                )
                for i in range(count):
                    self.out[done + i] = clip(buffer[i], 1e100)
                done += count
                breathe(done // BLOCK, BLOCK * (10 * reader.table.n_params + 100))
        reader.close()
