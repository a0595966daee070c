# Levenberg-Marquardt descents on a mean that Python computes.

cdef enum:
    SIZE_ROWS = 2000  # at most, from which the typical size of the residuals is read


cdef double largest_size(const double[::1] values) noexcept nogil:
    """Return the largest absolute value, which is NaN if any value is."""
    cdef int64_t most = 0, bits  # without their signs, doubles are ordered as their bits are
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        bits = <int64_t>(to_bits(values[i]) << 1 >> 1)
        most = bits if bits > most else most
    return from_bits(<uint64_t>most)


def differences(mean_at, params, const double[::1] mean, const double[::1] high, double relative):
    """Return the Jacobian of `mean_at` by forward differences, with one row for each parameter.

    A step starts at `relative` times its parameter, and is resized until its effect on the mean is
    far over the rounding and far under the mean's range.
    """
    cdef Py_ssize_t n = mean.shape[0], size = len(params), i, j, turn
    moved, result = params.copy(), np.empty((size, n))
    cdef double[::1] trial = moved, effects = np.zeros(size)
    cdef double[:, ::1] out = result
    cdef const double[::1] new
    cdef double value, step, taken, effect, finest, factor
    cdef double margin = 1e-3 * relative, floor = margin * largest_size(mean), first_floor = floor
    require(high.shape[0] == size > 0, "params and high must have one positive length")
    if not n:
        return result
    for i in range(n):
        out[0, i] = mean[i] - mean[0]
    cdef double extent = largest_size(out[0]), ceiling = 1e3 * relative * extent
    for turn in range(2 * size):  # a second time only where a later parameter has raised the floor
        j = turn % size
        if turn >= size and not first_floor < effects[j] <= floor / 3:
            continue
        value = trial[j]
        step, finest = relative * (fabs(value) or 1.0), 4e-15 * fabs(value)
        for _ in range(5):
            trial[j] = value + step if value + step <= high[j] else value - step
            taken, new = trial[j] - value, mean_at(moved)
            require(new.shape[0] == n, "mean_at must return a vector as long as mean")
            for i in range(n):
                out[j, i] = new[i] - mean[i]
            effect = effects[j] = largest_size(out[j])
            if not effect < INFINITY:  # the step has left the function's domain
                step = -step
                continue
            # A parameter with a large offset, such as a time, brings its own rounding to the mean.
            floor = greater(floor, lesser(margin * effect * fabs(value / taken), ceiling / 3))
            if effect == 0:
                step = greater(300 * fabs(step), relative)
            elif effect <= floor:
                step *= lesser(2 * floor / effect, 1e4)
            elif effect > ceiling > 2.5 * floor and fabs(step) > 2 * finest:
                step *= greater(greater(ceiling / 100, 2 * floor) / effect, finest / fabs(step))
            else:
                break
        trial[j], factor = value, 1 / taken
        for i in range(n):
            out[j, i] *= factor
    return result


cdef double weighted_quantile(
    double[::1] values, double[::1] weights, double below
) noexcept nogil:
    """Return the least value with `below` of the weight at or under it. Overwrites both arrays.

    Each round keeps one side of a pivot, with no branch that depends on a value.
    """
    cdef Py_ssize_t count = values.shape[0], kept, i
    cdef double pivot = 0.0, lighter, level, value, side
    while count:
        pivot, lighter, level, kept = values[count // 2], 0.0, 0.0, 0
        for i in range(count):
            lighter += weights[i] * <double>(values[i] < pivot)
            level += weights[i] * <double>(values[i] == pivot)
        if lighter >= below:
            side = -1.0
        elif lighter + level >= below:
            break
        else:
            side, below = 1.0, below - lighter - level
        for i in range(count):
            value = values[i]
            values[kept], weights[kept] = value, weights[i]
            kept += side * value > side * pivot
        count = kept
    return pivot


cdef void orthogonalise(double[:, ::1] columns, double[:, ::1] triangle) noexcept nogil:
    """Factor some columns by modified Gram-Schmidt. The last one is the right-hand side.

    A column that earlier ones explain gets a row of zeros in the triangle.
    """
    cdef Py_ssize_t size = columns.shape[0] - 1, n = columns.shape[1], j, k
    cdef double square, explained, share
    for j in range(size):
        square, explained = dot(&columns[j, 0], &columns[j, 0], n), 0.0
        for k in range(j):
            explained += triangle[k, j] * triangle[k, j]
        triangle[j, :] = 0.0
        if square > 1e-22 * explained + 1e-280:
            triangle[j, j] = sqrt(square)
            for k in range(j + 1, size + 1):
                share = dot(&columns[j, 0], &columns[k, 0], n) / square
                triangle[j, k] = share * triangle[j, j]
                add_scaled(&columns[k, 0], -share, &columns[j, 0], n)


cdef void back_substitute(double[:, ::1] triangle, Py_ssize_t size, double[::1] out) noexcept nogil:
    cdef Py_ssize_t j, k
    for j in reversed(range(size)):
        out[j] = triangle[j, size]
        for k in range(j + 1, size):
            out[j] -= triangle[j, k] * out[k]
        out[j] = out[j] / triangle[j, j] if triangle[j, j] else 0.0


cdef double scaled_into(
    const double[::1] values, const double[::1] factors, double[::1] out
) noexcept nogil:
    """Write values times factors, over the largest of those. Return that, or 0 if not finite."""
    cdef Py_ssize_t i
    for i in range(out.shape[0]):
        out[i] = values[i] * factors[i]
    cdef double size = largest_size(out), inverse = 1 / size
    if not 1e-300 < size < INFINITY:
        out[:] = 0.0
        return 0.0
    for i in range(out.shape[0]):
        out[i] *= inverse
    return size


cdef class Descent:
    """Fits a `Curve` to its rows, each weighted by the square of its `trust`.

    The parameters listed in `linear` are solved for at every trial, which is Golub and Pereyra's
    variable projection.
    """

    cdef object mean_at, jacobian_at, mean
    cdef const double[::1] y, trust, low, high
    cdef const Py_ssize_t[::1] linear, size_rows
    cdef double[::1] factors, errors, spare, step, units
    cdef double[:, ::1] columns, basis, triangle, damped, small
    cdef double least_size, y_size
    cdef Py_ssize_t n, size

    def __init__(self, curve, trust, linear):
        self.mean_at, self.jacobian_at, self.y = curve.mean, curve.jacobian, curve.y
        self.trust, self.low, self.high, self.linear = trust, curve.low, curve.high, linear
        self.n, self.size, self.least_size = len(curve.y), len(curve.low), curve.least_size
        require(len(trust) == self.n > 0, "trust and the curve's y must have one positive length")
        require(
            len(curve.high) == self.size > 0,
            "the curve's low and high must have one positive length",
        )
        require(all([0 <= j < self.size for j in linear]), "linear must hold indices of parameters")
        self.y_size = fabs(self.y[self.n // 2]) or 1.0
        cdef double[:, ::1] by_row = np.empty((3, self.n)), by_param = np.empty((2, self.size))
        self.factors, self.errors, self.spare = by_row[0], by_row[1], by_row[2]
        self.step, self.units, self.size_rows = by_param[0], by_param[1], None
        self.columns = np.empty((self.size + 1, self.n))
        self.basis = np.empty((len(linear), self.n))
        self.triangle, self.small = np.empty((2, self.size, self.size + 1))
        self.damped = np.empty((self.size + 1, 2 * self.size))

    cdef const double[::1] _mean(self, params):
        self.mean = self.mean_at(params)
        require(len(self.mean) == self.n, "the curve's mean must be as long as its y")
        return self.mean

    cdef const double[::1] _evaluate(self, params):
        """Return the mean, after setting the linear parameters by weighted least squares."""
        cdef Py_ssize_t count = self.linear.shape[0], i, j, k
        if not count:
            return self._mean(params)
        cdef double[::1] values = params, mean
        cdef const double[::1] base, moved
        cdef double unit, wanted
        cdef bint clipped = True
        cdef list held = [False] * count
        for j in range(count):
            values[self.linear[j]] = 0.0
        base = self._mean(params)
        for j in range(count):
            values[self.linear[j]] = self.y_size
            moved = self._mean(params)
            values[self.linear[j]], unit = 0.0, 1 / self.y_size
            for i in range(self.n):
                self.basis[j, i] = (moved[i] - base[i]) * unit
        mean = self.mean = np.array(base)
        while clipped:  # one that passes a bound is held there, and the rest are solved again
            for j in range(count):
                self.units[j] = scaled_into(self.basis[j], self.factors, self.columns[j])
                if held[j]:
                    self.columns[j, :] = 0.0
            for i in range(self.n):
                self.spare[i] = self.y[i] - mean[i]
            unit = scaled_into(self.spare, self.factors, self.columns[count])
            orthogonalise(self.columns[: count + 1], self.small)
            back_substitute(self.small, count, self.step)
            clipped = False
            for j in range(count):
                k = self.linear[j]
                wanted = values[k] + (self.step[j] * unit / self.units[j] if self.step[j] else 0.0)
                if not held[j] and (wanted < self.low[k] or wanted > self.high[k]):
                    wanted = lesser(greater(wanted, self.low[k]), self.high[k])
                    held[j] = clipped = True
                add_scaled(&mean[0], wanted - values[k], &self.basis[j, 0], self.n)
                values[k] = wanted
        return mean

    cdef double _loss(self, const double[::1] mean, double scale, bint robust) noexcept:
        """Leave the weighted residuals in `errors`, and return their loss in units of `scale`."""
        cdef Py_ssize_t i
        cdef double inverse = 1 / scale
        cdef double* errors = &self.errors[0]
        cdef double* terms = &self.spare[0]
        cdef const double* y = &self.y[0]
        cdef const double* trust = &self.trust[0]
        if not largest_size(mean) < 1e300:
            return INFINITY
        for i in range(self.n):
            errors[i] = clip(y[i] - mean[i], 1e300) * trust[i]
        for i in range(self.n):
            terms[i] = clip(errors[i] * inverse, 1e100)
        if not robust:
            return dot(terms, terms, self.n)
        for i in range(self.n):
            terms[i] = fast_log(1 + terms[i] * terms[i])
        return total(terms, self.n)

    cdef double _typical_size(self, const double[:, ::1] jacobian):
        """Return a robust size of the residuals, from more rows than the curve can fit exactly.

        Rows where the curve is flat and quiet, however many, must not set the scale for the rest.
        So each row counts by its share of the Jacobian, up to the average share.
        """
        cdef Py_ssize_t count = min(self.n, SIZE_ROWS), i, j
        cdef const Py_ssize_t[::1] rows = self.size_rows
        cdef double[::1] sizes = self.spare[:count], shares = self.columns[self.size, :count]
        cdef double[::1] column = self.columns[0, :count]
        cdef double unit, weighted
        shares[:] = 1e-100
        for j in range(self.size):
            for i in range(count):
                column[i] = jacobian[j, rows[i]]
            unit = largest_size(column)
            if 1e-300 < unit < INFINITY:
                for i in range(count):
                    column[i] = (column[i] / unit) * (column[i] / unit)
                add_scaled(&shares[0], 1 / total(&column[0], count), &column[0], count)
        for i in range(count):
            sizes[i] = fabs(self.errors[rows[i]])
            shares[i] = lesser(shares[i], <double>self.size / count)
        weighted = weighted_quantile(sizes, shares, total(&shares[0], count) / 2)
        for i in range(count):
            sizes[i], shares[i] = fabs(self.errors[rows[i]]), 1.0
        return greater(weighted, weighted_quantile(sizes, shares, (count + self.size) // 2 + 1))

    cdef double _factor(self, const double[:, ::1] jacobian, double scale, bint robust,
                        const double[::1] values, double[::1] lengths) noexcept:
        """Factor the Gauss-Newton system, and return the gain that it predicts.

        `lengths` remembers how much each parameter has mattered, and becomes the step's unit.
        """
        cdef Py_ssize_t size = self.size, i, j, k
        cdef double* target = &self.columns[size, 0]
        cdef double* factors = &self.factors[0]
        cdef const double* errors = &self.errors[0]
        cdef const double* trust = &self.trust[0]
        cdef double inverse = 1 / scale, z, root, pull, length, gain = 0.0
        for i in range(self.n):
            z = clip(errors[i] * inverse, 1e100)
            root = over_root(1.0, 1 + z * z) if robust else 1.0
            factors[i], target[i] = trust[i] * root, z * root
        for j in range(size):
            self.units[j] = scaled_into(jacobian[j], self.factors, self.columns[j])
            length = self.units[j] * sqrt(dot(&self.columns[j, 0], &self.columns[j, 0], self.n))
            lengths[j] = greater(lengths[j] / 2, length)
            if values[j] <= self.low[j] or values[j] >= self.high[j]:
                pull = dot(&self.columns[j, 0], target, self.n)
                if (pull < 0) == (values[j] <= self.low[j]):
                    self.columns[j, :] = 0.0
        orthogonalise(self.columns, self.triangle)
        for j in range(size):
            gain += self.triangle[j, size] * self.triangle[j, size]
            for k in range(j + 1):
                self.triangle[k, j] *= self.units[j] / lengths[j] if lengths[j] else 0.0
        return gain

    cdef double _damped_step(self, double damping) noexcept:
        """Write the step, and return the gain that it predicts, to within a factor of 2."""
        cdef Py_ssize_t size = self.size, j, k
        cdef double gain = 0.0
        self.damped[:, :] = 0.0
        for j in range(size):
            self.damped[j, size + j] = sqrt(damping)
            for k in range(j, size + 1):
                self.damped[k, j] = self.triangle[j, k]
        for j in range(self.linear.shape[0]):
            self.damped[self.linear[j], size + self.linear[j]] = 0.0
        orthogonalise(self.damped, self.small)
        back_substitute(self.small, size, self.step)
        for j in range(size):
            gain += self.small[j, size] * self.small[j, size]
        return gain

    def scan(self, points, double scale):
        """Return the sum of squares over `scale` squared at each point, and set its linear part."""
        require(points.shape[1] == self.size, "points must have a column for each parameter")
        self.factors[:] = self.trust
        return np.array([self._loss(self._evaluate(point), scale, False) for point in points])

    def run(self, start, double width, double patience, Py_ssize_t n_steps):
        """Lower the squares or, given a `width`, Cauchy's loss at that many typical residuals.

        Stop when less than `patience` times the residuals' variance is left to gain. Return the
        parameters, their mean, the size of the residuals and whether the descent came to rest.
        """
        cdef bint robust = width > 0
        cdef double damping = 1e-3, typical = INFINITY, scale, current, gain
        cdef double[::1] lengths = np.zeros(self.size), values
        cdef const double[::1] mean
        cdef const double[:, ::1] jacobian
        cdef Py_ssize_t j
        params, width = np.array(start, float), width or 1.0
        require(params.shape == (self.size,), "start must have a value for each parameter")
        self.factors[:] = self.trust
        mean = self._mean(params) if robust else self._evaluate(params)
        fitted = self.mean
        if self._loss(mean, 1.0, False) == INFINITY:
            return params, fitted, typical, False
        if robust and self.size_rows is None:
            self.size_rows = spread_rows(min(self.n, SIZE_ROWS), self.n)
        for _ in range(n_steps):
            jacobian = np.ascontiguousarray(self.jacobian_at(params, fitted).T)
            require(
                jacobian.shape[0] == self.size and jacobian.shape[1] == self.n,
                "the curve's Jacobian must have a row for each y and a column for each parameter",
            )
            if robust:
                typical = greater(self._typical_size(jacobian), self.least_size)
            else:
                typical = largest_size(self.errors) + 1e-300
                typical *= sqrt(self._loss(mean, typical, False) / self.n)
            typical = greater(typical, 1e-14 * scaled_into(mean, self.trust, self.spare))
            scale = width * typical
            if not scale > 1e-300:
                return params, fitted, typical, True
            current = self._loss(mean, scale, robust)
            if self._factor(jacobian, scale, robust, params, lengths) * width**2 < patience:
                return params, fitted, typical, True
            while True:
                gain = self._damped_step(damping)
                values = trial = params.copy()
                for j in range(self.size):
                    if self.step[j]:
                        values[j] += self.step[j] * scale / lengths[j]
                    values[j] = lesser(greater(values[j], self.low[j]), self.high[j])
                mean = self._evaluate(trial)
                if self._loss(mean, scale, robust) < current:
                    params, fitted, damping = trial, self.mean, greater(damping / 10, 1e-20)
                    break
                if gain * width**2 < patience or damping > 1e12:
                    return params, fitted, typical, True
                damping *= 5
        return params, fitted, typical, False


def noise_cost(
    const double[::1] residuals, const double[::1] sizes, const double[::1] counts, double unit
):
    """Return minus the log-likelihood of residuals whose median `sizes` are given, in some `unit`.

    The law is Student's with 4 degrees of freedom, and has a flat floor for gross errors.
    """
    cdef Py_ssize_t n = residuals.shape[0], i
    require(
        sizes.shape[0] == counts.shape[0] == n > 0,
        "residuals, sizes and counts must have one positive length",
    )
    cdef double[::1] terms = np.empty(n)
    cdef double inverse, z, share, density
    with nogil:
        for i in range(n):
            inverse = 1 / sizes[i]
            z = clip(residuals[i] * inverse, 1e50)
            share = over_root(1.0, 1 + z * z * (1 / 7.3))
            density = share * (share * share) * (share * share) * inverse * unit
            terms[i] = log_of(density + 0.01 * unit / (fabs(residuals[i]) + 10 * unit))
    return -dot(&terms[0], &counts[0], n)


def running_median(const double[::1] values):
    """Return the median of each five neighbours. The ends take that of the nearest five."""
    cdef Py_ssize_t n = values.shape[0], i
    if n < 5:
        return np.array(values)
    result = np.empty(n)
    cdef double[::1] out = result
    cdef double a, b
    for i in range(n - 4):
        # The least and the greatest of four cannot be the median of five.
        a = greater(lesser(values[i], values[i + 1]), lesser(values[i + 2], values[i + 3]))
        b = lesser(greater(values[i], values[i + 1]), greater(values[i + 2], values[i + 3]))
        out[i + 2] = greater(lesser(a, b), lesser(greater(a, b), values[i + 4]))
    out[:2], out[n - 2 :] = out[2], out[n - 3]
    return result


def gradual_runs(const double[::1] values, double size):
    """Return the height of the gradual run that each value is in, or else 0.

    A run is a stretch of neighbours over `size`, on one side of zero. It is gradual if no step
    into it, along it or out of it is over half its height.
    """
    cdef Py_ssize_t n = values.shape[0], start = 0, stop, i
    result = np.zeros(n)
    cdef double[::1] out = result
    cdef double side, height, steepest
    while start < n:
        side, stop, height, steepest = -1.0 if values[start] < 0 else 1.0, start, 0.0, 0.0
        while stop < n and side * values[stop] > size:
            height, stop = greater(height, side * values[stop]), stop + 1
        if stop > start:
            for i in range(max(start, 1), min(stop + 1, n)):
                steepest = greater(steepest, fabs(values[i] - values[i - 1]))
            out[start:stop] = height if 2 * steepest <= height else 0.0
        start = max(stop, start + 1)
    return result
