# Sliding cosine windows. `_smoothers/local/windows.py` describes the method.


cdef class Windows:
    """Windows of one shape, taken in strips: runs of `count` windows along the last axis.

    The windows of a strip share their transform over the first two axes, and its inverse. PACK
    strips are worked on at a time, so the work space does not grow with the array.
    """

    cdef const float[:, ::1] first, second, last  # the cosine matrix of each axis
    cdef const float[::1] row_taper, taper, levels, variances
    cdef const Py_ssize_t[::1] rows  # where each row of a strip starts, from its first cell
    cdef Py_ssize_t n_rows, size, stride, count, length
    cdef object space
    cdef Pack* strip
    cdef Pack* guide
    cdef Pack* sums
    cdef Pack* window
    cdef Pack* line
    cdef Pack* weights
    cdef Pack* freedom

    def __init__(self, matrices, rows, row_taper, taper, levels, variances, stride, count):
        self.first, self.second, self.last = matrices
        for matrix in matrices:
            require(
                len(matrix).bit_count() == 1 and len(matrix) == matrix.shape[1] <= LONGEST,
                "matrices must be square, with sides that are powers of 2 up to LONGEST",
            )
        self.rows, self.row_taper, self.taper = rows, row_taper, taper
        self.levels, self.variances, self.stride, self.count = levels, variances, stride, count
        self.n_rows, self.size = self.first.shape[0] * self.second.shape[0], self.last.shape[0]
        self.length = (count - 1) * stride + self.size
        require(
            len(rows) == len(row_taper) == self.n_rows,
            "rows and row_taper must have a value for each row of a window",
        )
        require(len(taper) == self.size, "taper must be as long as a window's last axis")
        require(
            len(levels) == len(variances) == self.n_rows * self.size,
            "levels and variances must have a value for each cell of a window",
        )
        require(stride > 0 and count > 0, "stride and count must be positive")
        require(rows.min() >= 0, "rows must not be negative")
        cdef Py_ssize_t cells = self.n_rows * self.length
        packs = 3 * cells + (self.n_rows + 1) * self.size + 2 * self.length
        cdef float[::1] space = np.empty((packs + 1) * PACK, np.float32)
        self.space, self.strip = space, <Pack*>aligned(&space[0])
        self.guide = self.strip + cells
        self.sums = self.guide + cells
        self.weights = self.sums + cells
        self.freedom = self.weights + self.length
        self.line = self.freedom + self.length
        self.window = self.line + self.size

    def add(
        self, const float[::1] values, const float[::1] pilot, const Py_ssize_t[::1] starts,
        float[:, ::1] totals,
    ):
        """Shrink the strips that begin at `starts`, by a threshold if `pilot` is None.

        The rows of `totals` gain weighted estimates, weights, and weighted mean gains.
        """
        cdef Py_ssize_t batch, i, used, n = values.shape[0]
        cdef Py_ssize_t[PACK] origins
        cdef bint hard = pilot is None
        require(
            totals.shape[0] == 3 and totals.shape[1] == n, "totals must have 3 rows like values"
        )
        require(hard or pilot.shape[0] == n, "pilot must be as long as values")
        require(
            np.min(starts) >= 0 and np.max(starts) + np.max(self.rows) + self.length <= n,
            "starts must keep every strip inside values",
        )
        with nogil:
            for batch in range((starts.shape[0] + PACK - 1) // PACK):
                used = min(<Py_ssize_t>PACK, starts.shape[0] - batch * PACK)
                for i in range(PACK):
                    origins[i] = starts[batch * PACK + min(i, used - 1)]
                self.load(&values[0], origins, self.strip)
                if not hard:
                    self.load(&pilot[0], origins, self.guide)
                memset(self.sums, 0, (self.n_rows + 2) * self.length * sizeof(Pack))
                for i in range(self.count):
                    self.shrink_window(i * self.stride, hard)
                self.unload(origins, used, &totals[0, 0], &totals[1, 0], &totals[2, 0])

    cdef void load(self, const float* values, const Py_ssize_t* origins, Pack* out) noexcept nogil:
        """Gather strips, and transform them over the first two axes."""
        cdef Py_ssize_t row, x, lane, i, n0 = self.first.shape[0], n1 = self.second.shape[0]
        cdef Pack* cells
        for row in range(self.n_rows):
            cells = out + row * self.length
            for x in range(self.length):
                for lane in range(PACK):
                    cells[x].lane[lane] = values[origins[lane] + self.rows[row] + x]
        for i in range(n0 if n1 > 1 else 0):
            cells = out + i * n1 * self.length
            for x in range(self.length):
                cosines.forward(cells + x, cells + x, self.length, &self.second[0, 0], n1)
        for x in range(n1 * self.length if n0 > 1 else 0):
            cosines.forward(out + x, out + x, n1 * self.length, &self.first[0, 0], n0)

    cdef void shrink_window(self, Py_ssize_t start, bint hard) noexcept nogil:
        cdef Py_ssize_t row, x, lane, size = self.size
        cdef const float* matrix = &self.last[0, 0]
        cdef float share = <float>1 / (self.n_rows * size)
        cdef Pack kept, noise, weight, ones
        cdef Pack* line
        for lane in range(PACK):
            kept.lane[lane], noise.lane[lane], ones.lane[lane] = 0, 0, 1
        for row in range(self.n_rows):
            line = self.window + row * size
            cosines.forward(self.strip + row * self.length + start, line, 1, matrix, size)
            if not hard:
                cosines.forward(self.guide + row * self.length + start, self.line, 1, matrix, size)
            cosines.shrink(
                line, line if hard else self.line, &self.levels[row * size],
                &self.variances[row * size], size, hard, &kept, &noise,
            )
        for lane in range(PACK):
            weight.lane[lane] = 1 / (share * share * noise.lane[lane] * noise.lane[lane])
        for row in range(self.n_rows):
            line = self.window + row * size
            cosines.inverse(line, 1, matrix, size)
            for x in range(size):
                cosines.add_product(
                    self.sums + row * self.length + start + x, self.taper[x], &weight, line + x
                )
        for x in range(size):
            cosines.add_product(self.weights + start + x, self.taper[x], &weight, &ones)
            cosines.add_product(self.freedom + start + x, share * self.taper[x], &weight, &kept)

    cdef void unload(
        self, const Py_ssize_t* origins, Py_ssize_t used, float* estimates, float* weights,
        float* freedom,
    ) noexcept nogil:
        """Undo the transform over the first two axes, and add the strips to the totals."""
        cdef Py_ssize_t row, x, lane, i, at, n0 = self.first.shape[0], n1 = self.second.shape[0]
        cdef Py_ssize_t length = self.length
        cdef float taper
        # The strip is no longer needed, so it holds one lane's weights and gains side by side.
        cdef float* own = <float*>self.strip
        for x in range(n1 * length if n0 > 1 else 0):
            cosines.inverse(self.sums + x, n1 * length, &self.first[0, 0], n0)
        for i in range(n0 if n1 > 1 else 0):
            for x in range(length):
                cosines.inverse(self.sums + i * n1 * length + x, length, &self.second[0, 0], n1)
        for lane in range(used):
            for x in range(length):
                own[x], own[length + x] = self.weights[x].lane[lane], self.freedom[x].lane[lane]
            for row in range(self.n_rows):
                at, taper = origins[lane] + self.rows[row], self.row_taper[row]
                for x in range(length):
                    estimates[at + x] += taper * self.sums[row * length + x].lane[lane]
                for x in range(length):
                    weights[at + x] += taper * own[x]
                    freedom[at + x] += taper * own[length + x]
