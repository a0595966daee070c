# A regression's table, and the passes over it.

POWER, STUDENT, LOG_GAMMA = laws.POWER, laws.STUDENT, laws.LOG_GAMMA
LOG_LINEAR, LOGISTIC = laws.LOG_LINEAR, laws.LOGISTIC
MIXTURE, PLAIN, DUEL = likelihood.MIXTURE, likelihood.PLAIN, likelihood.DUEL

cdef double FAR = 16.0  # a row's mean square, in squared MADs, from which it is shrunk
FAR_ROW = FAR

cdef double[BLOCK] ONES
fill(ONES, 1.0, BLOCK)


def spread_rows(Py_ssize_t count, Py_ssize_t n_rows):
    """Return the rows that `Rows.sample` takes."""
    require(0 < count <= n_rows)
    result = np.empty(count, np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = loading.spread_row(i, count, n_rows)
    return result


cdef class Rows:
    """A regression's design and response, laid out for the loops.

    `data` has a row for each stored column, then one for the response. A streamed table has no
    `data`: it keeps the response alone, and reads the caller's X a block at a time in every pass.
    """

    cdef Table table
    cdef Source source
    cdef object held  # the arrays that `source` points into
    cdef likelihood.Window window
    cdef laws.Quadrature rule
    cdef readonly object data, response
    cdef readonly Py_ssize_t n_rows, n_params, n_implicit
    cdef readonly bint streamed
    cdef public int workers
    cdef public const double[:, ::1] outcomes

    def __cinit__(
        self, Py_ssize_t n_stored, Py_ssize_t n_rows, Py_ssize_t n_implicit, bint streamed=False
    ):
        require(n_rows > 0 and n_stored >= 0 and 0 <= n_implicit <= 1 and n_stored + n_implicit)
        # An odd number of cache lines keeps the columns in different cache sets.
        cdef Py_ssize_t stride = ((n_rows + 7) // 8 | 1) * 8, j
        cdef Py_ssize_t n_kept = 1 if streamed else n_stored + 1
        memory = np.empty(n_kept * stride + 8)
        cdef double[::1] view = memory
        cdef double* start = aligned(&view[0])
        cdef Py_ssize_t skip = start - &view[0]
        for j in range(n_kept):
            fill(start + j * stride + n_rows, 0.0, stride - n_rows)
        data = memory[skip:skip + n_kept * stride].reshape(-1, stride)[:, :n_rows]
        self.data, self.response = None if streamed else data, data[n_kept - 1]
        self.n_rows, self.n_params, self.n_implicit = n_rows, n_stored + n_implicit, n_implicit
        self.table = Table(
            start, &ONES[0], stride, n_rows, self.n_params, n_implicit, NULL, 0, False
        )
        self.source.response = start + (n_kept - 1) * stride
        self.streamed, self.workers, self.outcomes = streamed, 1, None

    def __reduce__(self):
        from rhofast._dispatch import make

        shape = (self.n_params - self.n_implicit, self.n_rows, self.n_implicit)
        return make, ("Rows", *shape), (self.columns(slice(None)), self.response, self.window)

    def __setstate__(self, state):
        self.columns(slice(None))[:], self.response[:], self.window = state
        laws.make_quadrature(&self.rule, self.window.outer)

    cdef double* stored(self, Py_ssize_t j) noexcept nogil:
        return self.table.data + j * self.table.stride

    def load(
        self, const floating[:, :] X, const double[:] y, bint centred,
        const double[::1] root_weights=None,
    ):
        """Fill the table with X and y, standardised and then weighted.

        Return each one's centre, its spread, and whether it is sparse, as three rows.
        """
        cdef Py_ssize_t width = X.shape[1], i, j, count, start = 0
        cdef Py_ssize_t skip = self.n_params - self.n_implicit - width
        require(X.shape[0] == y.shape[0] == self.n_rows)
        require(skip == 0 or (skip == 1 and root_weights is not None))
        result = np.empty((3, width + 1))
        cdef double[:, ::1] units = result
        cdef double* response = <double*>self.source.response
        cdef const void* first = &X[0, 0] if width else NULL
        self.source = Source(
            <const char*>first, X.strides[0], X.strides[1], width,
            floating is float, &units[0, 0], &units[1, 0], optional(root_weights, self.n_rows),
            skip, response, NULL,
        )
        if self.streamed:
            self.held = X, root_weights, result, np.full(self.n_rows // BLOCK + 1, NAN)
            self.source.checksums = first_of(self.held[3])
        with nogil:
            for j in range(width):
                units[2, j] = loading.measure(X[:, j], centred, &units[0, j], &units[1, j])
            units[2, width] = loading.measure(y, centred, &units[0, width], &units[1, width])
            while start < self.n_rows:
                count = block_size(start, self.n_rows)
                if not self.streamed:
                    loading.load_block(
                        &self.source, start, count, self.stored(0) + start, self.table.stride
                    )
                for i in range(start, start + count):
                    response[i] = y[i]
                loading.standardise(&self.source, width, start, count, response + start)
                breathe(start // BLOCK, 20 * BLOCK * (width + 1))
                start += BLOCK
        return result

    def sample(self, Py_ssize_t count):
        """Return a stored table of `count` rows spread over this one, with the same window."""
        require(0 < count <= self.n_rows and (self.held is not None or not self.streamed))
        cdef Py_ssize_t n_stored = self.n_params - self.n_implicit, i, j
        cdef Rows result = Rows(n_stored, count, self.n_implicit)
        result.window, result.rule, result.workers = self.window, self.rule, self.workers
        cdef Py_ssize_t[::1] picked = spread_rows(count, self.n_rows)
        cdef const double* source
        cdef double* out
        with nogil:
            for i in range(count if self.streamed else 0):
                out = result.stored(0) + i
                loading.load_block(&self.source, picked[i], 1, out, result.table.stride)
            for j in range(n_stored if self.streamed else 0, n_stored + 1):
                source = <const double*>self.stored(j) if j < n_stored else self.source.response
                out = result.stored(j)
                for i in range(count):
                    out[i] = source[picked[i]]
        return result

    def columns(self, span):
        """Return a slice of the rows of the stored design columns: a copy, if streamed."""
        if not self.streamed:
            return self.data[:self.n_params - self.n_implicit, span]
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

    def elemental_fits(self, Py_ssize_t[::1] pool, uint64_t seed, double[:, ::1] fits):
        """Fill each row of `fits` with an exact fit through random rows of the pool."""
        cdef Py_ssize_t i
        require(fits.shape[1] == self.n_params + 1 and pool.shape[0] > 0 and not self.streamed)
        for i in range(pool.shape[0]):
            require(0 <= pool[i] < self.n_rows)
        cdef double[::1] space = np.zeros(moment_size(&self.table) + 8)
        cdef Py_ssize_t[::1] leads = np.empty(self.n_params, np.intp)
        with nogil:
            for i in range(fits.shape[0]):
                pilot.elemental_fit(
                    &self.table, &pool[0], pool.shape[0], &leads[0], &seed, aligned(&space[0]),
                    &fits[i, 0],
                )
                fits[i, self.n_params] = 0.0

    def refine(
        self, double[:, ::1] fits, const double[::1] trust, double floor, bint absolute,
        int n_steps, double tolerance,
    ):
        """Improve fits in place. Each is its coefficients and then its scale, or 0 if unknown."""
        require(fits.shape[1] == self.n_params + 1 and self.n_rows > self.n_params)
        cdef Py_ssize_t size = moment_size(&self.table) + moment_stride(&self.table), i
        cdef double[::1] memory = np.empty(size + self.n_rows + 8)
        cdef BlockSpace space
        cdef pilot.Pilot state = pilot.Pilot(
            &self.table, <Block*>aligned(&space), aligned(&memory[0]), aligned(&memory[size]),
            optional(trust, self.n_rows), floor,
        )
        require(state.trust != NULL and not self.streamed)
        cdef double scale = 1.0
        with nogil:
            for i in range(fits.shape[0]):
                scale = pilot.refine(
                    &state, &fits[i, 0], fits[i, self.n_params] or scale, absolute, n_steps,
                    tolerance,
                )
                fits[i, self.n_params] = scale

    def bisquare_steps(
        self, double[::1] coefficients, double reach, int n_steps, Rows sample not None
    ):
        """Step towards the bisquare M-estimate: once on the sample, then on all rows."""
        require(coefficients.shape[0] >= self.n_params == sample.n_params)
        cdef Py_ssize_t size = moment_size(&self.table) + moment_stride(&self.table), step
        cdef double[:, ::1] moments = np.empty((2, size))
        cdef BlockSpace space
        cdef Reader reader
        for step in range(n_steps + 1):
            reader = Reader(self if step else sample)
            with nogil:
                pilot.bisquare_step(
                    &reader.table, &coefficients[0], reach,
                    &moments[1 - step % 2, 0] if step else NULL, <Block*>aligned(&space),
                    &moments[step % 2, 0],
                )
            reader.close()

    def residuals(
        self, const double[::1] coefficients, double precision, Py_ssize_t start, double[::1] out
    ):
        """Write precision * y - x . coefficients from row `start` on. `out` may be y itself."""
        require(coefficients.shape[0] >= self.n_params and 0 <= start <= self.n_rows - out.shape[0])
        cdef double[BLOCK] buffer
        cdef Py_ssize_t i, count, done = 0
        cdef Reader reader = Reader(self, start)
        with nogil:
            while done < out.shape[0]:
                count = block_size(done, out.shape[0])
                loading.fetch(&reader.table, start + done)
                residuals(&reader.table, start + done, count, &coefficients[0], precision, buffer)
                for i in range(count):
                    out[done + i] = clip(buffer[i], 1e100)
                done += count
                breathe(done // BLOCK, BLOCK * (10 * self.n_params + 100))
        reader.close()

    def explained(self, const double[::1] values):
        """Return the sum of squares that the design explains, over the rows that are not 0."""
        require(values.shape[0] == self.n_rows)
        cdef Py_ssize_t size = moment_size(&self.table), stride = moment_stride(&self.table)
        cdef Py_ssize_t i, count, start = 0
        cdef double[::1] moments = np.zeros(size + 2 * stride)
        cdef BlockSpace space
        cdef Block* block = <Block*>aligned(&space)
        cdef Reader reader = Reader(self)
        with nogil:
            fill(block.second, 0.0, BLOCK)
            while start < self.n_rows:
                count = block_size(start, self.n_rows)
                for i in range(count):
                    block.first[i], block.weight[i] = values[start + i], values[start + i] != 0.0
                loading.fetch(&reader.table, start)
                add_moments(&reader.table, start, count, self.n_params, block, &moments[0])
                start += BLOCK
        reader.close()
        return pilot.take_step(&self.table, &moments[0], &moments[size + stride])

    def count_below(self, tuple edges):
        """Return the number of responses under each edge."""
        cdef const double* response = self.source.response
        cdef Py_ssize_t n_edges = len(edges), i, j, count, start = 0
        cdef double[16] bounds
        cdef Py_ssize_t[16] counts
        require(n_edges <= 16)
        for j in range(n_edges):
            bounds[j], counts[j] = edges[j], 0
        with nogil:
            while start < self.n_rows:
                for j in range(n_edges):
                    count = 0
                    for i in range(start, start + block_size(start, self.n_rows)):
                        count += response[i] < bounds[j]
                    counts[j] += count
                start += BLOCK
        return [counts[j] for j in range(n_edges)]

    def set_window(self, double inner, double middle, double outer, double core, tails):
        """Fix the outlier density that every candidate shares."""
        self.window.inner, self.window.middle, self.window.outer = inner, middle, outer
        self.window.core, self.window.tails = core, tails
        laws.make_quadrature(&self.rule, outer)

    cdef likelihood.Objective objective(self, tuple law, int link, const double[::1] theta):
        require(theta.shape[0] == self.n_params + 2)
        cdef likelihood.Objective result
        result.table, result.window, result.link = &self.table, self.window, link
        result.law = laws.Law(law[0], law[1], law[2], law[3], law[4])
        result.law.truncated &= link == likelihood.MIXTURE
        result.theta, result.reference, result.cautious = &theta[0], NULL, False
        if result.law.kind >= laws.LOG_LINEAR:
            require(self.outcomes is not None and not result.law.truncated)
            require(self.outcomes.shape[0] == 3 and self.outcomes.shape[1] == self.n_rows)
            result.outcomes = &self.outcomes[0, 0]
        return result

    def terms(
        self, tuple law, int link, const double[::1] theta, Py_ssize_t start, double[:, ::1] out
    ):
        """Write the log densities of the rows from `start` to out[0].

        A second row of `out` gets their shares, and two more their scores and curvatures.
        """
        cdef Py_ssize_t count, done = 0
        require(0 <= start and start + out.shape[1] <= self.n_rows and link != likelihood.DUEL)
        require(out.shape[0] in (1, 2, 4))
        cdef likelihood.Objective objective = self.objective(law, link, theta)
        cdef BlockSpace space
        cdef Block* block = <Block*>aligned(&space)
        cdef Reader reader = Reader(self, start)
        objective.table = &reader.table
        with nogil:
            likelihood.prepare(&objective, &self.rule, block)
            while done < out.shape[1]:
                count = block_size(done, out.shape[1])
                likelihood.link_terms(&objective, start + done, count, block)
                likelihood.log_densities(&objective, block, count, &out[0, done])
                if out.shape[0] > 1:
                    memcpy(&out[1, done], block.share, 8 * count)
                if out.shape[0] == 4:
                    likelihood.differentiate(block, count, False)
                    memcpy(&out[2, done], block.first, 8 * count)
                    memcpy(&out[3, done], block.weight, 8 * count)
                done += count
                breathe(done // BLOCK, BLOCK * (10 * self.n_params + 100))
        reader.close()

    def shape_moments(self, tuple law, const double[::1] theta):
        """Return the total share, the means of z^2 to z^4 under the shares, and the suspicion.

        The suspicion is the sum of (1 - share)^2 over the window.
        """
        cdef likelihood.Objective objective = self.objective(law, likelihood.MIXTURE, theta)
        cdef double[6] sums
        cdef BlockSpace space
        cdef Block* block = <Block*>aligned(&space)
        cdef Reader reader = Reader(self)
        objective.table = &reader.table
        with nogil:
            likelihood.prepare(&objective, &self.rule, block)
            likelihood.power_sums(&objective, block, sums)
        reader.close()
        cdef double count = sums[0] + 1e-100
        return count, sums[2] / count + 1e-100, sums[3] / count, sums[4] / count, sums[5]

    def climb(
        self, tuple law, int link, double[::1] theta, tuple limits, double tolerance,
        double bar=-INFINITY, const double[::1] reference=None, double[:, ::1] information=None,
    ):
        """Maximise the objective in place by damped Newton steps. Return it and the last gain.

        Stop at a predicted gain under `tolerance`, or once `bar` is out of reach. `information`
        gets the upper triangle of minus the Hessian in the coefficients.
        """
        cdef Pass sweeper = Pass(self)
        cdef likelihood.Objective* objective = &sweeper.objective
        objective[0] = self.objective(law, link, theta)
        objective.reference = optional(reference, self.n_rows)
        require(link != likelihood.DUEL or reference is not None)
        require(
            information is None or information.shape[0] == information.shape[1] == self.n_params
        )
        cdef newton.Limits bounds = newton.Limits(limits[0], limits[1], limits[2], limits[3])
        cdef Py_ssize_t tau = self.n_params, stride = moment_stride(&self.table), j
        cdef double[::1] memory = np.zeros(sweeper.size + 4 * stride + 8)
        cdef double* moments = aligned(&memory[4 * stride])
        cdef double* origin = &memory[0]
        cdef double* step = origin + stride
        cdef double* gradient = step + stride
        cdef double value, best = -INFINITY, gain = 0.0, length = 0.0
        cdef int _
        memcpy(origin, &theta[0], 8 * (tau + 2))
        for _ in range(newton.MAX_PASSES):
            newton.move(origin, step, length, tau, &bounds, &theta[0])
            sweeper.run(moments)
            value = newton.objective_value(objective, &bounds, moments)
            if not value >= best - 1e-13 * fabs(best):
                length = newton.shorten(length, gain, value - best)
                if not length * gain > 0.01 * tolerance:
                    break
                continue
            best = value
            memcpy(origin, &theta[0], 8 * (tau + 2))
            newton.assemble(objective, &bounds, moments, gradient)
            if information is not None:
                for j in range(tau):
                    memcpy(&information[j, j], moments + (LINEAR + j) * stride + j, 8 * (tau - j))
            with nogil:
                gain = newton.newton_step(objective, moments, gradient, step, gradient + stride)
            if gain < 0.0:
                objective.cautious, length = True, 0.0
                continue
            length = lesser(1.0, 4.0 * length) if length else 1.0
            if best + 4.0 * gain + 10.0 < bar:
                break
            if gain < tolerance and newton.is_safe(objective, origin, step):
                newton.move(origin, step, 1.0, tau, &bounds, &theta[0])
                return best + gain, gain
            if gain < 0.03 * tolerance:
                break
            objective.cautious = False
        memcpy(&theta[0], origin, 8 * (tau + 2))
        return best, greater(gain, 0.0)
