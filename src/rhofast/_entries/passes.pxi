# How a pass reads a regression's table: through a reader for each thread, in fixed segments.

cdef enum:
    SEGMENT = 32768  # rows summed as a unit, so that the number of threads changes no bit


cdef class Reader:
    """One thread's view of a table, from a row on. If it is streamed, there is room for a block."""

    cdef Table table
    cdef object memory

    def __cinit__(self, Rows rows not None, Py_ssize_t start=0):
        self.table = rows.table
        if rows.streamed:
            require(rows.held is not None and start % BLOCK == 0)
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
        cdef double[::1] part
        if self.rows.n_rows <= SEGMENT:
            self.sweep(0, self.rows.n_rows, out)
            return PyErr_CheckSignals()
        fill(out, 0.0, self.size)
        for part in ordered_map(self, spans(self.rows.n_rows, SEGMENT), self.rows.workers):
            add_scaled(out, 1.0, &part[0], self.size)
        return 0
