# Entry points of `glm`: the pass and the steps of its fit, its misfits, and its laws with zeros.


cdef void copy_symmetric(const double[:, ::1] moments, double* out, Py_ssize_t size) noexcept:
    """Write the second moments that `add_moments` has summed as a full matrix."""
    cdef Py_ssize_t j, k
    for j in range(size):
        for k in range(j, size):
            out[j * size + k] = out[k * size + j] = moments[LINEAR + j, k]


def response_sums(Rows rows not None, tuple kernel, coefficients, bint curved):
    """Return sums over a table, under the law of a response, as one vector.

    They are the log-likelihood, the squared scores, the curvatures, the gradient and, if `curved`,
    minus the Hessian.
    """
    return over_segments(
        rows, rows.n_rows, lambda span: segment_sums(rows, kernel, coefficients, curved, span), iadd
    )


cdef object segment_sums(
    Rows rows, tuple kernel, const double[::1] coefficients, bint curved, slice span
):
    cdef Py_ssize_t size = rows.n_params, start = span.start, stop = span.stop, count, i
    cdef laws.Law law = laws.Law(kernel[0], kernel[1], kernel[2], kernel[3])
    cdef const double* outcomes = optional("outcomes", rows.outcomes, rows.n_rows)
    require_length("coefficients", coefficients.shape[0], size)
    if outcomes == NULL or law.kind < laws.POISSON:
        raise ValueError("response_sums needs a table with outcomes, and the law of a response")
    result = np.zeros(3 + size + curved * size * size)
    cdef double[::1] out = result
    cdef Py_ssize_t stride = moment_stride(&rows.table)
    cdef double[:, ::1] moments = np.zeros((LINEAR + stride, stride)) if curved else None
    cdef BlockSpace space
    cdef Block* block = <Block*>aligned(&space)
    cdef Reader reader = Reader(rows, start)
    cdef const Table* table = &reader.table
    cdef const double* counts
    with nogil:
        fill(block.second, 0.0, BLOCK)
        while start < stop:
            count = block_size(start, stop)
            counts = table.counts + start if table.counts else table.ones
            loading.fetch(&reader.table, start)
            residuals(table, start, count, &coefficients[0], 1.0, block.z)
            for i in range(count):
                block.z[i] = clip(block.z[i], 1e50)
            responses.response_terms(&law, outcomes + start, block, count)
            for i in range(count):
                block.first[i] = counts[i] * block.slope[i]
                block.weight[i] = counts[i] * block.bend[i]
            out[0] -= dot(counts, block.loss, count)
            out[1] += dot(block.first, block.first, count)
            out[2] += total(block.weight, count)
            if curved:
                add_moments(table, start, count, size, block, &moments[0, 0])
            else:
                add_products(table, start, count, size, block.first, &out[3])
            start += BLOCK
    reader.close()
    if curved:
        memcpy(&out[3], &moments[0, 0], 8 * size)
        copy_symmetric(moments, &out[3 + size], size)
    return result


def weighted_gram(Rows rows not None, const double[:] weights):
    """Return the sum of x x' over the rows, each times its weight."""
    require_length("weights", weights.shape[0], rows.n_rows)
    cdef Py_ssize_t size = rows.n_params, stride = moment_stride(&rows.table), start = 0, count, i
    cdef double[:, ::1] moments = np.zeros((LINEAR + stride, stride))
    cdef BlockSpace space
    cdef Block* block = <Block*>aligned(&space)
    cdef Reader reader = Reader(rows)
    with nogil:
        fill(block.first, 0.0, BLOCK)
        fill(block.second, 0.0, BLOCK)
        while start < rows.n_rows:
            count = block_size(start, rows.n_rows)
            loading.fetch(&reader.table, start)
            for i in range(count):
                block.weight[i] = weights[start + i]
            add_moments(&reader.table, start, count, size, block, &moments[0, 0])
            start += BLOCK
    reader.close()
    result = np.empty(size * size)
    copy_symmetric(moments, first_of(result), size)
    return result.reshape(size, size)


@cython.final
cdef class Curvature:
    """A factored curvature, with the corrections of Broyden, Fletcher, Goldfarb and Shanno."""

    cdef double[:, ::1] upper  # the factor, then its inverse pivots
    cdef Py_ssize_t size
    cdef readonly bint singular
    cdef list secants  # each step since, with the fall in the gradient and their product

    def __init__(self, const double[:, ::1] matrix):
        cdef Py_ssize_t size = matrix.shape[0], stride = (size + 7) // 8 * 8, j
        require_length("columns of a curvature", matrix.shape[1], max(size, 1))
        self.size, self.secants, self.upper = size, [], np.zeros((size + 1, stride))
        with nogil:
            for j in range(size):
                memcpy(&self.upper[j, 0], &matrix[j, 0], 8 * size)
            factor(&self.upper[0, 0], size, stride, 1e-13, &self.upper[size, 0])
            for j in range(size):
                self.singular |= self.upper[size, j] == 0.0

    def learn(self, const double[::1] step, const double[::1] fall):
        """Take in a step, and the fall in the gradient along it."""
        require_length("entries in a step", step.shape[0], self.size)
        require_length("entries in a gradient", fall.shape[0], self.size)
        cdef double bend = dot(&step[0], &fall[0], self.size)
        if bend > 0.0:
            self.secants.append((step, fall, bend))

    def step(self, const double[::1] gradient):
        """Return Newton's step, by the two loops of Nocedal (1980)."""
        require_length("entries in a gradient", gradient.shape[0], self.size)
        result = np.empty(self.size)
        cdef double* out = first_of(result)
        memcpy(out, &gradient[0], 8 * self.size)
        cdef const double[::1] move, fall
        cdef double bend, share
        cdef Py_ssize_t size = self.size
        shares = []
        for move, fall, bend in reversed(self.secants):
            share = dot(&move[0], out, size) / bend
            add_scaled(out, -share, &fall[0], size)
            shares.append(share)
        solve(&self.upper[0, 0], size, self.upper.shape[1], &self.upper[size, 0], out)
        for move, fall, bend in self.secants:
            share = shares.pop()
            add_scaled(out, share - dot(&fall[0], out, size) / bend, &move[0], size)
        return result


def response_misfits(
    int kind, const double[::1] centres, bint linked, const double[::1] y,
    const double[::1] trials, const double[::1] trust, double spread,
):
    """Return the misfits of a POISSON, GAMMA or BINOMIAL response. `trust` may be None.

    `centres` are the means of one trial or, if `linked`, their logs or log odds.
    """
    cdef Py_ssize_t n_rows = y.shape[0], start = 0, count, i
    require_length("means", centres.shape[0], n_rows)
    require_length("trials", trials.shape[0], n_rows)
    require_length("weights", n_rows if trust is None else trust.shape[0], n_rows)
    result = np.empty(n_rows)
    cdef double[::1] out = result
    cdef double[BLOCK] at
    cdef const double* weights = ONES
    with nogil:
        while start < n_rows:
            count = block_size(start, n_rows)
            memcpy(at, &centres[start], 8 * count)
            if trust is not None:
                weights = &trust[start]
            if kind == laws.POISSON:
                for i in range(count if linked else 0):
                    at[i] = fast_exp(clip(at[i], 200.0))
                for i in range(count):
                    at[i] = misfits.count_misfit(
                        weights[i] * y[start + i], weights[i] * at[i], spread
                    )
            elif kind == laws.GAMMA:
                for i in range(0 if linked else count):
                    at[i] = fast_log(at[i])
                for i in range(count):
                    at[i] = fast_log(y[start + i]) - at[i]
                for i in range(count):
                    at[i] = misfits.amount_misfit(at[i], weights[i]) * (1.0 / spread)
            else:
                for i in range(count if linked else 0):
                    at[i] = 1.0 / (1.0 + fast_exp(-clip(at[i], 36.0)))
                for i in range(count):
                    at[i] = sqrt(weights[i]) * misfits.proportion_misfit(
                        y[start + i], trials[start + i], at[i]
                    )
            memcpy(&out[start], at, 8 * count)
            start += BLOCK
    return result


def tweedie_likelihood(
    const double[::1] y, const double[::1] mean, const double[::1] dispersion, double power,
    double most_events,
):
    """Return three rows: Tweedie's log density, and its derivatives in the power and in the log of
    the dispersion."""
    cdef Py_ssize_t n_rows = y.shape[0], start = 0, count, i
    require_length("means", mean.shape[0], n_rows)
    require_length("dispersions", dispersion.shape[0], n_rows)
    if not 1.049 < power < 2.0:
        raise ValueError(f"Tweedie's power is {power}; the series needs one from 1.05 to under 2")
    result = np.empty((3, n_rows))
    cdef double[:, ::1] out = result
    cache = np.zeros(tweedie.N_SLOTS * sizeof(tweedie.Gammas) // 8)
    cdef tweedie.Gammas* known = <tweedie.Gammas*>first_of(cache)
    cdef double above = power - 1.0, below = 2.0 - power, shape = below / above
    cdef double log_above = log(above), log_below = log(below)
    cdef double level, common, seen, expected, scale
    cdef double[BLOCK] densities, slopes, logs, sizes
    cdef tweedie.Series series
    with nogil:
        while start < n_rows:
            count = block_size(start, n_rows)
            for i in range(count):
                level = fast_log(greater(mean[start + i], 1e-300))
                common = fast_exp(clip(-above * level, 690.0)) / dispersion[start + i]
                seen, expected = common * y[start + i] / above, common * mean[start + i] / below
                densities[i] = -seen - expected
                slopes[i] = seen * (level + 1.0 / above) + expected * (level - 1.0 / below)
            for i in range(count):
                logs[i] = fast_log(greater(y[start + i], 1e-300))
                scale = fast_log(dispersion[start + i])
                sizes[i] = logs[i] - log_above - scale
                series.slope[i] = shape * sizes[i] - scale - log_below
                series.peak[i] = fast_exp(clip(below * logs[i] - scale, 600.0)) / below
                series.peak[i] = lesser(series.peak[i], most_events) * (y[start + i] > 0.0)
            tweedie.sum_series(&series, count, shape, known)
            for i in range(count):
                out[0, start + i], out[1, start + i] = densities[i], slopes[i]
                out[2, start + i] = -densities[i]
                if y[start + i] > 0.0:
                    out[0, start + i] += series.log_sum[i] - logs[i]
                    out[1, start + i] += series.growth[i] / (above * above) + series.events[i] * (
                        1.0 / below - shape / above - sizes[i] / (above * above)
                    )
                    out[2, start + i] -= series.events[i] * (1.0 + shape)
            start += BLOCK
    return result


def inflated_terms(
    Rows rows not None, const double[::1] theta, double dispersion, const double[:, ::1] gammas,
    double level, double padding,
):
    """Return the terms of `_loops/inflation.pxd` for a table whose response is minus the offset.

    `theta` starts with the coefficients of the counts and of the odds. `gammas` goes with a
    dispersion.
    """
    cdef Py_ssize_t size = rows.n_params, n_rows = rows.n_rows, start = 0, count, i, k
    cdef const double* outcomes = optional("outcomes", rows.outcomes, n_rows)
    require_length("coefficients", theta.shape[0], 2 * size + (dispersion != 0.0))
    require_length("outcomes", n_rows if outcomes else 0, n_rows)
    if dispersion:
        require_length("gamma functions", 0 if gammas is None else gammas.shape[0], 3)
        require_length("values of each gamma function", gammas.shape[1], n_rows)
    result = np.empty((inflation.N_TERMS if dispersion else inflation.SCORE_2, n_rows))
    cdef double[:, ::1] out = result
    cdef inflation.Inflated at
    cdef Reader reader = Reader(rows)
    cdef const Table* table = &reader.table
    with nogil:
        while start < n_rows:
            count = block_size(start, n_rows)
            loading.fetch(&reader.table, start)
            memcpy(at.y, outcomes + start, 8 * count)
            memcpy(at.weight, table.counts + start if table.counts else table.ones, 8 * count)
            for k in range(3 if dispersion else 0):
                memcpy(at.gammas[k], &gammas[k, start], 8 * count)
            residuals(table, start, count, &theta[0], 0.0, at.excess)
            residuals(table, start, count, &theta[size], 0.0, at.odds)
            for i in range(count):
                at.eta[i] = clip(-at.excess[i] - table.response[start + i], 100.0)
                at.excess[i] = clip(-at.excess[i] - level, 100.0)
                at.odds[i] = clip(-at.odds[i], 100.0)
            inflation.count_terms(&at, dispersion, count)
            inflation.mix_zeros(&at, dispersion != 0.0, padding, count)
            for k in range(out.shape[0]):
                memcpy(&out[k, start], at.terms[k], 8 * count)
            breathe(start // BLOCK, BLOCK * (20 * size + 300))
            start += BLOCK
    reader.close()
    return result
