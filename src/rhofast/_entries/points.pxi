# Entry points for the smoothers of scattered points.


def waves(const float[:, ::1] phases, float[:, :, ::1] out):
    """Write the cosines and the sines of phases, given in turns, to within 1e-3."""
    require(
        out.shape[0] == 2 and out.shape[1] == phases.shape[0],
        "out must have 2 planes, each with the rows of phases",
    )
    require(out.shape[2] == phases.shape[1], "out must have the columns of phases")
    cdef Py_ssize_t i, count = phases.shape[0] * phases.shape[1]
    cdef const float* turns = &phases[0, 0]
    cdef float* cosines = &out[0, 0, 0]
    cdef float* sines = &out[1, 0, 0]
    cdef float t, s, c, q
    with nogil:
        for i in range(count):
            # The half angle needs only short series. Adding 1.5 * 2**23 rounds to an integer.
            t = turns[i] + <float>12582912.0
            t = <float>M_PI * (turns[i] - (t - <float>12582912.0))
            q = t * t
            s = t * (<float>1.0 + q * (<float>-0.16605 + q * <float>0.00761))
            c = <float>1.0 + q * (<float>-0.4967 + q * <float>0.03705)
            cosines[i], sines[i] = c * c - s * s, <float>2.0 * s * c


def binned_gains(
    const double[:, ::1] indices, const double[::1] values, const double[::1] weights, int n_bins
):
    """Return the sum of squares that means in bins of each standardised index explain.

    Each bin that is used costs 2, in units of the values' variance.
    """
    require(
        indices.shape[1] == values.shape[0] == weights.shape[0],
        "indices, values and weights must have one length",
    )
    require(0 < n_bins <= 1024, "n_bins must be from 1 to 1024")
    result = np.zeros(indices.shape[0])
    cdef double[::1] out = result
    cdef double[1024][2] sums
    cdef Py_ssize_t i, k
    cdef int place
    with nogil:
        for k in range(indices.shape[0]):
            fill(&sums[0][0], 0.0, 2 * n_bins)
            for i in range(indices.shape[1]):
                place = <int>((clip(indices[k, i], 2.499) + 2.5) * (0.2 * n_bins))
                sums[place][0] += weights[i] * values[i]
                sums[place][1] += weights[i]
            for place in range(n_bins):
                if sums[place][1] > 0.0:
                    out[k] += sums[place][0] * sums[place][0] / sums[place][1] - 2.0
    return result


@cython.final
cdef class Terms:
    """A sum of spline terms at scattered points. Each index has a row of `warps` and of values."""

    cdef splines.Model model
    cdef const double[:, ::1] warps, indices

    def __cinit__(self, widths, sizes, const double[:, ::1] warps, const double[:, ::1] indices):
        require(
            warps.shape[0] == indices.shape[0] == len(sizes),
            "warps and indices must have a row for each of sizes",
        )
        require(warps.shape[1] == splines.WARP, "warps must have 4 columns")
        lay_out(&self.model, widths, sizes)
        self.warps, self.indices = warps, indices

    cdef inline void load(
        self, Py_ssize_t i, Py_ssize_t derived, splines.Run* run, splines.Row* row
    ) noexcept nogil:
        """Evaluate the basis at point i. The points must come in order, from 0."""
        cdef Py_ssize_t n_points = self.indices.shape[1]
        if i % splines.CELLS == 0:
            splines.load_points(
                &self.model, &self.warps[0, 0], &self.indices[0, i], n_points,
                <int>min(<Py_ssize_t>splines.CELLS, n_points - i), derived, run,
            )
        splines.load_row(&self.model, run, <int>(i % splines.CELLS), row)

    def normal_equations(self, const double[::1] weights, const double[::1] y):
        """Return the weighted Gram matrix of the basis, and its weighted products with y."""
        require(
            weights.shape[0] == y.shape[0] == self.indices.shape[1],
            "weights and y must have a value for each point",
        )
        cdef Py_ssize_t size = self.model.n_coefficients, i
        result = np.zeros((size + 1, size))
        cdef double[:, ::1] out = result
        cdef splines.Run run
        cdef splines.Row row
        with nogil:
            for i in range(y.shape[0]):
                self.load(i, -1, &run, &row)
                splines.add_row(&row, 0, self.model.n_groups, weights[i] * y[i], &out[size, 0])
                splines.add_square(&self.model, &row, weights[i], &out[0, 0])
            mirror(out[:size])
        return result[:size], result[size]

    def project(self, const double[:, ::1] table):
        """Return the products of the basis with the columns of a table that has a row a point."""
        require(table.shape[0] == self.indices.shape[1], "table must have a row for each point")
        result = np.zeros((self.model.n_coefficients, table.shape[1]))
        cdef double[:, ::1] out = result
        cdef splines.Run run
        cdef splines.Row row
        cdef Py_ssize_t i
        with nogil:
            for i in range(table.shape[0]):
                self.load(i, -1, &run, &row)
                splines.exchange(
                    &self.model, &row, <double*>&table[i, 0], &out[0, 0], table.shape[1], False
                )
        return result

    def evaluate(self, const double[::1] coefficients, Py_ssize_t derived=-1):
        """Return the sum at each point. Unless `derived` is -1, that index is differentiated."""
        require(
            coefficients.shape[0] == self.model.n_coefficients,
            "coefficients must have a value for each spline",
        )
        result = np.empty(self.indices.shape[1])
        cdef double[::1] out = result
        cdef splines.Run run
        cdef splines.Row row
        cdef Py_ssize_t i
        with nogil:
            for i in range(out.shape[0]):
                self.load(i, derived, &run, &row)
                out[i] = splines.dot_row(&row, self.model.n_groups, &coefficients[0])
        return result

    def quadratic(self, const double[:, ::1] matrix):
        """Return b' matrix b for the basis b at each point."""
        require(
            matrix.shape[0] == matrix.shape[1] == self.model.n_coefficients,
            "matrix must be square, with a row for each spline",
        )
        result = np.empty(self.indices.shape[1])
        cdef double[::1] out = result
        cdef splines.Run run
        cdef splines.Row row
        cdef Py_ssize_t i
        with nogil:
            for i in range(out.shape[0]):
                self.load(i, -1, &run, &row)
                out[i] = splines.quadratic_row(&self.model, &row, &matrix[0, 0])
        return result

    def expand(self, const double[:, ::1] table):
        """As `evaluate`, for each column of a table of coefficients."""
        require(
            table.shape[0] == self.model.n_coefficients, "table must have a row for each spline"
        )
        result = np.zeros((self.indices.shape[1], table.shape[1]))
        cdef double[:, ::1] out = result
        cdef splines.Run run
        cdef splines.Row row
        cdef Py_ssize_t i
        with nogil:
            for i in range(out.shape[0]):
                self.load(i, -1, &run, &row)
                splines.exchange(
                    &self.model, &row, &out[i, 0], <double*>&table[0, 0], table.shape[1], True
                )
        return result
