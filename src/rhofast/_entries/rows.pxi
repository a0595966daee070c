# A regression's table, and the passes over it.

POWER, STUDENT, LOG_GAMMA, TILTED = laws.POWER, laws.STUDENT, laws.LOG_GAMMA, laws.TILTED
POISSON, BINOMIAL, GAMMA = laws.POISSON, laws.BINOMIAL, laws.GAMMA
TWEEDIE, POWER_IDENTITY = laws.TWEEDIE, laws.POWER_IDENTITY
BINOMIAL_PROBIT, BINOMIAL_CLOGLOG = laws.BINOMIAL_PROBIT, laws.BINOMIAL_CLOGLOG
BINOMIAL_LOG, BINOMIAL_IDENTITY = laws.BINOMIAL_LOG, laws.BINOMIAL_IDENTITY
MIXTURE, PLAIN, DUEL = likelihood.MIXTURE, likelihood.PLAIN, likelihood.DUEL

cdef double FAR = 16.0  # a row with a larger mean square, in squared MADs, is shrunk to this
FAR_ROW, OUTLIER_WIDTH = FAR, likelihood.OUTLIER_WIDTH

# Smaller samples are drawn from the sample of this size. So a fit whose table is spread over
# processes can gather that one, and draw the same rows as a fit in memory.
SAMPLE_ROWS = 32768

cdef Py_ssize_t SHARED_GATHER = 200_000  # a sample with more values is copied on threads
WIDE = newton.WIDE

cdef double[BLOCK] ONES
fill(ONES, 1.0, BLOCK)


def spread_rows(Py_ssize_t count, Py_ssize_t n_rows):
    """Return the places in the canonical order that `Rows.sample` takes."""
    require(0 < count <= n_rows, "count must be from 1 to n_rows")
    result = np.empty(count, np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = loading.spread_row(i, count, n_rows)
    return result


@cython.final
cdef class Rows:
    """A regression's design and response, laid out for the loops.

    `data` has a row for each stored column. A streamed table has no `data`, and reads the caller's
    X a block at a time in every pass. `order` lists the rows in an order that depends on their
    values alone, so that no sample depends on how the caller's table was sorted.
    """

    cdef Table table
    cdef Source source
    cdef object held  # the arrays that `source` points into
    cdef Rows owner  # the table whose columns these are, if it is another
    cdef readonly object data, response, order
    cdef readonly object counts  # how many times each row counts, or None for once
    cdef readonly object precisions  # one over each row's scale, or None for equal scales
    cdef readonly object outcomes  # y, if the passes are to use the law of a response
    cdef readonly Py_ssize_t n_rows, n_params, n_implicit
    cdef readonly bint streamed
    cdef public int workers
    # The mean of x x' over the rows, or None. For a wide table whose rows are alike, `climb` scales
    # it to stand in for the Hessian.
    cdef public object typical

    def __init__(
        self, Py_ssize_t n_stored, Py_ssize_t n_rows, Py_ssize_t n_implicit, bint streamed=False
    ):
        require(n_rows > 0, "n_rows must be positive")
        require(0 <= n_implicit <= 1, "n_implicit must be 0 or 1")
        require(n_stored >= 0 and n_stored + n_implicit, "n_stored must leave the table a column")
        self.n_rows, self.n_params, self.n_implicit = n_rows, n_stored + n_implicit, n_implicit
        self.table = Table(
            NULL, NULL, NULL, NULL, &ONES[0], padded_length(n_rows), n_rows, self.n_params,
            n_implicit, NULL, 0, False,
        )
        if not streamed:
            self.data = padded_columns(n_stored, n_rows, &self.table.data)
        self.new_response()
        self.streamed, self.workers = streamed, 1

    def __reduce__(self):
        from rhofast._dispatch import make

        own = self.response, self.order, self.counts, self.precisions, self.outcomes, self.typical
        if self.owner is not None:  # the columns are stored once, however many tables share them
            return methodcaller("weighted", None), (self.owner,), (None, *own)
        shape = (self.n_params - self.n_implicit, self.n_rows, self.n_implicit)
        return make, ("Rows", *shape), (self.columns(slice(None)), *own)

    def __setstate__(self, state):
        self.new_response()
        columns, self.response[:], self.order, counts, precisions, self.outcomes = state[:6]
        self.typical = state[6]
        self.weigh(counts, precisions)
        if columns is not None:
            self.data[:] = columns

    cdef double* stored(self, Py_ssize_t j) noexcept nogil:
        return self.table.data + j * self.table.stride

    cdef int new_response(self) except -1:
        self.response = padded_columns(1, self.n_rows, <double**>&self.table.response)[0]
        return 0

    cdef int weigh(self, counts, precisions) except -1:
        self.counts = None if counts is None else np.ascontiguousarray(counts, float)
        self.precisions = None if precisions is None else np.ascontiguousarray(precisions, float)
        self.table.counts = optional("counts", self.counts, self.n_rows)
        self.table.precisions = optional("precisions", self.precisions, self.n_rows)
        return 0

    cdef Rows twin(self):
        cdef Rows result = Rows.__new__(Rows)
        result.table, result.source, result.held = self.table, self.source, self.held
        result.data, result.response, result.order = self.data, self.response, self.order
        result.counts, result.outcomes, result.workers = self.counts, self.outcomes, self.workers
        result.n_rows, result.n_params, result.typical = self.n_rows, self.n_params, self.typical
        result.precisions, result.owner = self.precisions, self.owner or self
        result.n_implicit, result.streamed = self.n_implicit, self.streamed
        return result

    def weighted(self, counts, precisions=None):
        """Return the same table, with these counts and precisions."""
        cdef Rows result = self.twin()
        result.weigh(counts, precisions)
        return result

    def with_response(self, response):
        """Return the same columns with another response."""
        cdef Rows result = self.twin()
        result.new_response()
        result.response[:] = response
        return result

    def with_outcomes(self, outcomes):
        cdef Rows result = self.twin()
        result.outcomes = np.ascontiguousarray(outcomes, float)
        return result

    def with_columns(self, const double[:, :] columns):
        """Return the same response with other stored columns."""
        require(columns.shape[1] == self.n_rows, "columns must be as long as the table")
        require(
            columns.shape[0] + self.n_implicit > 0, "columns must not be empty without an intercept"
        )
        cdef Rows result = self.twin()
        result.data = padded_columns(columns.shape[0], self.n_rows, &result.table.data)
        result.data[:], result.streamed, result.held, result.owner = columns, False, None, None
        result.typical = None
        result.n_params = result.table.n_params = columns.shape[0] + self.n_implicit
        return result

    def rebased(self, coefficients, double scale):
        """Return the same columns with a fit's residuals, over a scale, as the response."""
        cdef Rows result = self.twin()
        result.new_response()
        self.residuals(coefficients / scale, 1.0 / scale, 0, result.response)
        return result

    def load(
        self, const floating[:, :] X, const double[:] y, bint centred,
        const double[::1] root_weights=None, tuple extras=(), bint ordered=False,
    ):
        """Fill the table with X and y, standardised and then weighted.

        Return five rows: each one's centre and spread, whether it is sparse, and its least and
        greatest value. `extras` are further vectors that tell the rows apart, for `order`,
        which need not be sought if the rows are `ordered` so already.
        """
        cdef Py_ssize_t width = X.shape[1], n_rows = self.n_rows, i, j, count
        cdef Py_ssize_t skip = self.n_params - self.n_implicit - width
        require(X.shape[0] == y.shape[0] == n_rows, "X and y must be as long as the table")
        require(
            skip == 0 or (skip == 1 and root_weights is not None),
            "X must have the stored columns, less one for an intercept with root_weights",
        )
        result = np.empty((5, width + 1))
        cdef double[:, ::1] units = result
        cdef const void* first = &X[0, 0] if width else NULL
        self.source = Source(
            <const char*>first, X.strides[0], X.strides[1], width, floating is float,
            &units[0, 0], &units[1, 0], optional("root_weights", root_weights, n_rows), skip, NULL,
        )
        if self.streamed:
            self.held = X, root_weights, result, np.full(n_rows // BLOCK + 1, NAN)
            self.source.checksums = first_of(self.held[3])
        cdef Loading task = Loading(self, y)
        ranges = over_segments(self, n_rows, task.read, _join_ranges)
        result[3:] = ranges[:2]
        self.order = np.arange(n_rows) if ordered else task.ordered(ranges, extras)
        count = min((n_rows - 1) | 1, <Py_ssize_t>loading.PROBES)  # odd, for a median
        cdef const Py_ssize_t[::1] picked = self.spread(count)
        cdef double[loading.PROBES] probes
        with nogil:
            for j in range(width + 1):
                for i in range(count):
                    probes[i] = X[picked[i], j] if j < width else y[picked[i]]
                units[2, j] = loading.measure(
                    probes, count, units[3, j], units[4, j], centred, &units[0, j], &units[1, j]
                )
        over_segments(self, n_rows, task.standardise)
        return result

    def spread(self, count):
        """Return the numbers of at most `count` rows that are spread over the canonical order."""
        if count >= self.n_rows:
            return np.arange(self.n_rows) if self.order is None else self.order
        if count <= SAMPLE_ROWS < self.n_rows:
            places = spread_rows(int(count), SAMPLE_ROWS)
            places = spread_rows(SAMPLE_ROWS, self.n_rows).take(places)
        else:
            places = spread_rows(int(count), self.n_rows)
        return places if self.order is None else self.order.take(places)

    def sample(self, count):
        """Return a stored table of at most `count` rows, in canonical order."""
        if count >= self.n_rows and self.order is None and not self.streamed:
            return self
        return self.take(self.spread(count))

    def take(self, const Py_ssize_t[:] picked):
        """Return a stored table of some rows. The order given is its canonical one."""
        cdef Py_ssize_t n_stored = self.n_params - self.n_implicit, count = picked.shape[0], i
        require(self.held is not None or not self.streamed, "a streamed table must be loaded first")
        for i in range(count):
            require(0 <= picked[i] < self.n_rows, "picked must hold row numbers of the table")
        cdef Rows result = Rows(n_stored, count, self.n_implicit)
        cdef Gathering task = Gathering.__new__(Gathering)
        task.source, task.result, task.picked = self, result, picked
        if self.workers > 1 and count * n_stored > SHARED_GATHER:
            list(ordered_map(task, spans(count, count // self.workers + 1), self.workers))
        else:
            task(slice(0, count))
        result.workers, result.typical = self.workers, self.typical
        counts, precisions, result.outcomes = [
            one if one is None else one.take(picked)
            for one in (self.counts, self.precisions, self.outcomes)
        ]
        result.weigh(counts, precisions)
        return result

    def columns(self, span):
        """Return a slice of the rows of the stored design columns: a copy, if streamed."""
        if not self.streamed:
            return self.data[:, span]
        cdef Py_ssize_t first, stop, start, j
        first, stop, _ = span.indices(self.n_rows)
        cdef Reader reader = Reader(self, first)
        result = np.empty((self.n_params - self.n_implicit, stop - first))
        cdef double[:, ::1] out = result
        for start in range(first, stop, BLOCK):
            loading.fetch(&reader.table, start)
            for j in range(out.shape[0]):
                memcpy(
                    &out[j, start - first], reader.table.data + j * reader.table.stride,
                    8 * block_size(start, stop),
                )
        reader.close()
        return result

    def gram(self, double tolerance):
        """Return U, and the pivots over the diagonal, of the design's factored Gram matrix.

        Far rows are shrunk to a common length first, so that none hides the others.
        """
        cdef Py_ssize_t stride = moment_stride(&self.table), i, count, start = 0
        memory = np.zeros((LINEAR + stride + 1, stride))
        cdef double[:, ::1] moments = memory
        cdef BlockSpace space
        cdef Block* block = <Block*>aligned(&space)
        cdef Reader reader = Reader(self)
        with nogil:
            fill(block.first, 0.0, BLOCK)
            fill(block.second, 0.0, BLOCK)
            while start < self.n_rows:
                count = block_size(start, self.n_rows)
                loading.fetch(&reader.table, start)
                squared_norms(&reader.table, start, count, block.weight)
                for i in range(count):
                    block.weight[i] = FAR / greater(block.weight[i], FAR)
                add_moments(&reader.table, start, count, self.n_params, block, &moments[0, 0])
                start += BLOCK
            for i in range(self.n_params):
                moments[0, i] = moments[LINEAR + i, i] + 1e-100
            factor(&moments[LINEAR, 0], self.n_params, stride, tolerance, &moments[1, 0])
            for i in range(self.n_params):
                moments[0, i] = moments[LINEAR + i, i] / moments[0, i]
        reader.close()
        return memory[LINEAR:LINEAR + self.n_params, :self.n_params], memory[0, :self.n_params]

    def remoteness(self):
        """Return each row's mean square over the stored design columns."""
        result = np.empty(self.n_rows)
        cdef double[::1] out = result
        cdef Reader reader = Reader(self)
        cdef Py_ssize_t start = 0
        with nogil:
            while start < self.n_rows:
                loading.fetch(&reader.table, start)
                squared_norms(&reader.table, start, block_size(start, self.n_rows), &out[start])
                start += BLOCK
        reader.close()
        return result

    def residuals(
        self, const double[::1] coefficients, double precision, Py_ssize_t start, double[::1] out
    ):
        """Write precision * y - x . coefficients from row `start` on. `out` may be y itself."""
        require(coefficients.shape[0] >= self.n_params, "coefficients must cover every column")
        require(0 <= start <= self.n_rows - out.shape[0], "out, from start, must lie in the table")
        cdef ResidualPass task = ResidualPass.__new__(ResidualPass)
        task.rows, task.coefficients, task.precision = self, &coefficients[0], precision
        task.first, task.out = start, first_of(out)
        over_segments(self, out.shape[0], task)

    cdef likelihood.Objective objective(self, tuple law, int link, const double[::1] theta):
        require(theta.shape[0] == self.n_params + 2, "theta must have n_params + 2 values")
        cdef likelihood.Objective result
        result.table, result.link = &self.table, link
        result.law = laws.Law(law[0], law[1], law[2], law[3])
        result.theta, result.reference, result.cautious = &theta[0], NULL, False
        result.border_only = False
        result.outcomes = optional("outcomes", self.outcomes, self.n_rows)
        require(
            result.law.kind < laws.POISSON or result.outcomes != NULL,
            "the law of a response must have a table with outcomes",
        )
        return result

    def terms(
        self, tuple law, int link, const double[::1] theta, Py_ssize_t start, double[:, ::1] out
    ):
        """Write the log densities of the rows from `start` to out[0].

        A second row of `out` gets their shares, and two more their scores and curvatures.
        """
        cdef Py_ssize_t count, done = 0
        require(0 <= start <= self.n_rows - out.shape[1], "out, from start, must lie in the table")
        require(link != likelihood.DUEL, "link must be MIXTURE or PLAIN")
        require(out.shape[0] in (1, 2, 4), "out must have 1, 2 or 4 rows")
        cdef likelihood.Objective objective = self.objective(law, link, theta)
        cdef BlockSpace space
        cdef Block* block = <Block*>aligned(&space)
        cdef Reader reader = Reader(self, start)
        objective.table = &reader.table
        with nogil:
            while done < out.shape[1]:
                count = block_size(done, out.shape[1])
                likelihood.link_terms(&objective, start + done, count, block)
                likelihood.log_densities(&objective, block, count, &out[0, done])
                if out.shape[0] > 1:
                    memcpy(&out[1, done], block.share, 8 * count)
                if out.shape[0] == 4:
                    likelihood.differentiate(&objective, start + done, count, block)
                    memcpy(&out[2, done], block.first, 8 * count)
                    memcpy(&out[3, done], block.weight, 8 * count)
                done += count
                breathe(done // BLOCK, BLOCK * (10 * self.n_params + 100))
        reader.close()

    def shape_moments(self, tuple law, const double[::1] theta):
        """Return the total share, the means of z^2 to z^4 under the shares, and the suspicion.

        The suspicion is the sum of (1 - share)^2 over the rows that count.
        """
        cdef Pass sweeper = Pass(self)
        sweeper.objective = self.objective(law, likelihood.MIXTURE, theta)
        sums = over_segments(self, self.n_rows, sweeper.power_sums, _add_tuples)
        cdef double count = sums[0] + 1e-100
        return count, sums[2] / count + 1e-100, sums[3] / count, sums[4] / count, sums[5]

    def totals(self, tuple law, int link, const double[::1] theta):
        """Return the objective, the sums of the shares, squared scores and curvatures, and the
        score test of the first coefficient."""
        require(link == likelihood.PLAIN, "link must be PLAIN")
        cdef Pass sweeper = Pass(self)
        sweeper.objective = self.objective(law, link, theta)
        sums = over_segments(self, self.n_rows, sweeper.score_sums, _add_tuples)
        return sums[0], sums[1], sums[2], sums[3], sums[4] * sums[4] / (sums[5] + 1e-300)

    def sums(self, tuple law, int link, const double[::1] theta, bint cautious, bint border_only):
        """Return the sums that a step of `climb` needs. Those of a table's parts add up."""
        require(link != likelihood.DUEL, "link must be MIXTURE or PLAIN")
        cdef Pass sweeper = Pass(self)
        sweeper.objective = self.objective(law, link, theta)
        sweeper.objective.cautious, sweeper.objective.border_only = cautious, border_only
        result = np.empty(sweeper.size)
        sweeper.run(first_of(result))
        return result

    def climb(
        self, tuple law, int link, double[::1] theta, tuple limits, double tolerance,
        double bar=-INFINITY, const double[::1] reference=None, total=None,
    ):
        """Maximise the objective in place by damped Newton steps. Return it and the last gain.

        Stop at a predicted gain under `tolerance`, or once `bar` is out of reach. While the steps
        make headway, a wide table steers by its `typical` moments, then by one Hessian, and only
        then by a new one at each step. If the rows are elsewhere, `total` takes a function of a
        table, and returns its sum over the parts.
        """
        return newton_climb(self, law, link, theta, limits, tolerance, bar, reference, total)
