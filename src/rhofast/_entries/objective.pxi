# What `fit` maximises: a family's log-likelihood at weighted nodes, over an outlier background.
#
# Parameters are the shapes, then loc and scale. Each free one has an unbounded coordinate. An end
# of the support must stay outside its *anchor*, the outermost observation that is no outlier.
# Where the end is *tied* to its anchor, the coordinate is the log of the gap between them. The
# factor gap / (gap + next spacing) bounds the likelihood at a pole.

cdef struct End:
    double anchor  # NaN for none
    double spacing, count
    bint tied

cdef struct Placed:
    double[MAX_SIZE] shape
    Frame frame
    double origin, shift, scale  # loc is origin + shift, kept apart so that no digits are lost


cdef inline double expand(double u, double low, double high) noexcept nogil:
    u = clip(u, 36.0)
    if low == -INFINITY:
        return sinh(u) if high == INFINITY else high - exp(u)
    return low + exp(u) if high == INFINITY else low + (high - low) / (1.0 + exp(-u))


cdef inline double contract(double value, double low, double high) noexcept nogil:
    if low == -INFINITY:
        return asinh(value) if high == INFINITY else log(high - value)
    return clip(log(value - low) - (0.0 if high == INFINITY else log(high - value)), 36.0)


cdef class Objective(Surface):
    """`held` has a value for each parameter, NaN where it is free.

    `cells`, if not None, is called as cells(shapes, (origin, shift, scale), support, out) to
    write the log probabilities of the nodes that are intervals.
    """

    cdef DensityFamily family
    cdef object cells, log_terms
    cdef const double[::1] x, weights, caps
    cdef double[::1] z, out
    cdef public const double[::1] background, reference
    cdef public bint sampling  # use the prior of the intervals in place of the factor
    cdef double stiffness
    cdef bint closed, has_points
    cdef Py_ssize_t n_shapes
    cdef double centre, spread, reach
    cdef double[MAX_SIZE] low, high, held
    cdef bint[MAX_SIZE] whole
    cdef End[2] ends

    def __init__(self, DensityFamily family not None, nodes, caps, held, ends, double stiffness):
        self.family, self.closed, self.stiffness = family, family.closed, stiffness
        self.x, self.weights, self.caps = nodes.x, nodes.weights, caps
        require(
            0 < self.x.shape[0] == self.weights.shape[0] == self.caps.shape[0] < 2**31,
            "the nodes' x and weights, and caps, must have one length, from 1 to 2**31 - 1",
        )
        self.cells, self.has_points = nodes.cells_of(family)
        self.centre, self.spread, self.reach = nodes.centre, nodes.spread, family.reach
        self.log_terms = np.empty(self.x.shape[0])
        self.z, self.out = np.empty(self.x.shape[0]), self.log_terms
        self.background = self.reference = None
        self.n_shapes = len(family.shapes)
        load(held, self.n_shapes + 2, self.held)
        cdef Py_ssize_t j
        for j, (name, (low, high)) in enumerate(family.shapes.items()):
            self.low[j], self.high[j], self.whole[j] = low, high, name in family.integers
        self.size = 0
        for j in range(self.n_shapes + 2):
            self.size += isnan(self.held[j]) != 0
        for j in range(2):
            self.ends[j] = End(ends[j][0], ends[j][1], ends[j][2], ends[j][3])

    cdef double gap(self, double u, int side) noexcept:
        cdef double least = 4e-16 * (fabs(self.ends[side].anchor) + side * self.spread)
        return least + self.spread * exp(clip(u, 700.0))

    cdef double place(self, const double* u, Placed* at) except? 1e308:
        """Turn coordinates into parameters. Return the log prior, or -inf if they are invalid."""
        cdef Py_ssize_t j, side = self.ends[1].tied and not self.ends[0].tied
        cdef double prior = 0.0, loc = self.held[self.n_shapes], sign = 2.0 * side - 1.0, gap
        cdef End* end = &self.ends[side]
        for j in range(self.n_shapes):
            at.shape[j] = self.held[j]
            if isnan(self.held[j]):
                at.shape[j] = expand(u[0], self.low[j], self.high[j])
                at.shape[j] = rint(at.shape[j]) if self.whole[j] else at.shape[j]
                prior -= self.stiffness * greater(fabs(u[0]) - self.reach, 0.0) ** 2
                prior -= 0.5 * self.sampling * greater(fabs(u[0]) - 2.0, 0.0)
                u += 1
        at.frame = Frame(-INFINITY, INFINITY, 1.0)
        if not self.family.frame(at.shape, &at.frame):
            return -INFINITY
        cdef double edge = at.frame.upper if side else at.frame.lower
        at.origin, at.shift, at.scale = loc, 0.0, self.held[self.n_shapes + 1]
        if self.ends[0].tied and self.ends[1].tied:
            at.scale = self.ends[1].anchor - end.anchor + self.gap(u[0], 0) + self.gap(u[1], 1)
            at.scale /= at.frame.upper - at.frame.lower
        elif isnan(at.scale) and end.tied and not isnan(loc):
            at.scale = (end.anchor - loc + sign * self.gap(u[0], side)) / edge
        elif isnan(at.scale):
            at.scale = self.spread * exp(u[isnan(loc) != 0]) / at.frame.width
        if isnan(loc) and end.tied:
            at.origin, at.shift = end.anchor, sign * self.gap(u[0], side) - at.scale * edge
        elif isnan(loc):
            at.origin, at.shift = self.centre, 3.0 * self.spread * sinh(u[0] / 3.0)
        # A far smaller scale would put the bulk where z is clipped.
        if isnan(self.held[self.n_shapes + 1]) and not at.scale > 1e-60 * self.spread:
            return -INFINITY
        if not (1e-307 < at.scale < INFINITY and fabs(at.shift) < INFINITY):
            return -INFINITY
        for side in range(2):
            end, gap = &self.ends[side], self.room(at, side)
            if gap <= 0.0:
                return -INFINITY
            if gap < INFINITY and self.reference is None:
                prior -= (end.count - self.sampling) * log1p(end.spacing / gap)
                prior -= self.sampling * end.tied * log1p(self.spread / gap)
        return prior

    cdef double room(self, const Placed* at, int side) noexcept:
        """Return how far an end of the support is outside its anchor."""
        cdef double inside = (self.ends[side].anchor - at.origin) - at.shift
        return at.scale * at.frame.upper - inside if side else inside - at.scale * at.frame.lower

    cdef int evaluate(self, const Placed* at) except -1:
        """Write each node's log density, or log probability, to `out`."""
        cdef Py_ssize_t n = self.x.shape[0], first = 0, last = n, i
        cdef double origin = at.origin, shift = at.shift, inverse = 1.0 / at.scale
        cdef double log_scale = log(at.scale), lower = at.frame.lower, upper = at.frame.upper
        cdef const double* x = &self.x[0]
        cdef double* z = &self.z[0]
        cdef double* out = &self.out[0]
        if self.has_points:
            for i in range(n):
                z[i] = clip(((x[i] - origin) - shift) * inverse, 1e100)
            while first < last and (z[first] < lower or (z[first] == lower and not self.closed)):
                out[first] = -INFINITY
                first += 1
            while first < last and (
                z[last - 1] > upper or (z[last - 1] == upper and not self.closed)
            ):
                last -= 1
                out[last] = -INFINITY
            if first < last:
                self.family.terms(at.shape, z + first, <int>(last - first), out + first)
            for i in range(first, last):
                out[i] -= log_scale
        if self.cells is not None:
            shapes = [at.shape[i] for i in range(self.n_shapes)]
            self.cells(shapes, (origin, shift, at.scale), (lower, upper), self.log_terms)
        return 0

    cdef double value(self, const double* point) except? 1e308:
        cdef Placed at
        cdef double prior = self.place(point, &at), a, b
        if prior == -INFINITY:
            return prior
        self.evaluate(&at)
        cdef Py_ssize_t n = self.x.shape[0], i
        cdef double* out = &self.out[0]
        cdef const double* other = &self.caps[0]
        for i in range(n):
            out[i] = lesser(other[i], out[i])
        if self.background is not None:
            require(self.background.shape[0] == n, "background must have a value for each node")
            other = &self.background[0]
            for i in range(n):
                a, b = greater(out[i], other[i]), lesser(out[i], other[i])
                out[i] = a + fast_log(1.0 + fast_exp(greater(b - a, -40.0)))
        if self.reference is not None:
            require(self.reference.shape[0] == n, "reference must have a value for each node")
            other = &self.reference[0]
            for i in range(n):
                out[i] = 4.0 * psi.psi_of_logs(other[i], out[i], True)
        a = prior + dot(out, &self.weights[0], n)
        return a if fabs(a) < INFINITY else -INFINITY

    def parameters(self, const double[::1] point):
        """Return the shapes, loc and scale at some coordinates."""
        require(point.shape[0] == self.size, "point must have a value for each free parameter")
        cdef Placed at
        at.origin = at.shift = at.scale = NAN
        self.place(first_of(point), &at)
        return (*[at.shape[j] for j in range(self.n_shapes)], at.origin + at.shift, at.scale)

    def parameter_rows(self, const double[:, ::1] points):
        """Return the `parameters` of each row."""
        require(points.shape[1] == self.size, "points must have a column for each free parameter")
        result = np.empty((points.shape[0], self.n_shapes + 2))
        cdef double[:, ::1] out = result
        cdef Placed at
        cdef Py_ssize_t i, j
        for i in range(points.shape[0]):
            at.origin = at.shift = at.scale = NAN
            self.place(&points[i, 0], &at)
            for j in range(self.n_shapes):
                out[i, j] = at.shape[j]
            out[i, self.n_shapes], out[i, self.n_shapes + 1] = at.origin + at.shift, at.scale
        return result

    cdef int put(self, parameters, Placed* at) except -1:
        require(
            len(parameters) == self.n_shapes + 2, "parameters must be the shapes, loc and scale"
        )
        load(parameters[:self.n_shapes], self.n_shapes, at.shape)
        at.origin, at.shift = parameters[self.n_shapes], 0.0
        at.scale, at.frame = parameters[self.n_shapes + 1], Frame(-INFINITY, INFINITY, 1.0)
        return self.family.frame(at.shape, &at.frame)

    def coordinates(self, parameters, double least=0.0, double most=INFINITY):
        """Return the coordinates of some parameters, with gaps from `least` to `most` spacings."""
        cdef Placed at
        self.put(parameters, &at)
        cdef Py_ssize_t j
        cdef double spacing, gap
        result = [
            contract(at.shape[j], self.low[j], self.high[j])
            for j in range(self.n_shapes) if isnan(self.held[j])
        ]
        if isnan(self.held[self.n_shapes]) and not (self.ends[0].tied or self.ends[1].tied):
            result.append(3.0 * asinh((at.origin - self.centre) / (3.0 * self.spread)))
        for j in range(2):
            if self.ends[j].tied:
                spacing = self.ends[j].spacing or 0.3 * self.spread
                gap = lesser(greater(self.room(&at, j), least * spacing), most * spacing)
                result.append(log(greater(gap / self.spread, 1e-300)))
        if len(result) < self.size:
            result.append(log(at.scale * at.frame.width / self.spread))
        return result

    def log_density(self, parameters):
        """Return the family's own log density, or log probability, at each node."""
        cdef Placed at
        if not self.put(parameters, &at):
            return np.full(self.x.shape[0], -INFINITY)
        self.evaluate(&at)
        return self.log_terms.copy()
