# The compiled families of `fit`, each in SciPy's standard form and under SciPy's name.
#
# A family is declared by its class here and by nothing else; docs/contributing.md walks through
# one. `terms` is only ever given points of the support, of size at most 1e100.

cdef struct Frame:
    double lower, upper  # the support
    double width  # a rough size of the law, which keeps its shape and its scale uncorrelated

cdef double LOG_ROOT_2PI = 0.9189385332046727


cdef inline double bounded_exp(double x) noexcept nogil:
    return fast_exp(clip(x, 500.0))


cdef inline double log_of(double x) noexcept nogil:
    return fast_log(greater(x, 1e-305))


cdef inline double box_cox_inverse(double c, double z) noexcept nogil:
    """Return log(1 + c z) / c, which is z at c = 0."""
    cdef double y = c * z
    cdef double series = z * (1.0 - y * (0.5 - y * (1.0 / 3.0)))
    return series if fabs(y) < 1e-4 else log_of(1.0 + y) / c


cdef class DensityFamily:
    """A family of laws. `shapes` maps each shape's name to its range."""

    name, limit = "", ""  # the limit is the law that it tends to as a shape runs away
    limit_above = True  # whether that is as the shape grows
    shapes = {}
    starts = ((),)  # shapes to try first
    integers = ()  # the names of shapes that are whole numbers
    discrete = False
    closed = True  # whether the ends of the support belong to it
    reach = 7.0  # a shape is held back where its log, or logit, passes this

    def __reduce__(self):
        from rhofast._dispatch import make

        return make, (type(self).__name__,)

    def guesses(self, centre, held):
        """Return `starts` or, for a discrete family, those for a median and some held shapes."""
        return self.starts

    cdef int frame(self, const double* shape, Frame* out) except -1:
        """Change what differs from the whole line and width 1. Return 0 for invalid shapes."""
        return 1

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        """Write the log densities."""
        raise NotImplementedError

    def support(self, shapes):
        """Return the ends of the standard form, or None if the shapes are invalid."""
        cdef double[MAX_SIZE] shape
        cdef Frame frame = Frame(-INFINITY, INFINITY, 1.0)
        load(shapes, len(self.shapes), shape)
        return (frame.lower, frame.upper) if self.frame(shape, &frame) else None

    def log_density(self, const double[::1] z, shapes):
        """Return the log density of the standard form at points inside its support."""
        cdef double[MAX_SIZE] shape
        load(shapes, len(self.shapes), shape)
        result = np.empty(z.shape[0])
        cdef double[::1] out = result
        self.terms(shape, &z[0], <int>z.shape[0], &out[0])
        return result


cdef int load(values, Py_ssize_t count, double* out) except -1:
    require(
        len(values) == count <= MAX_SIZE,
        "a family must be given a value for each of its parameters, up to MAX_SIZE",
    )
    for i in range(count):
        out[i] = values[i]
    return 0


cdef class Foreign(DensityFamily):
    """A family whose Python subclass gives `support` and `log_density`."""

    cdef int frame(self, const double* shape, Frame* out) except -1:
        ends = self.support([shape[j] for j in range(len(self.shapes))])
        if ends is not None:
            out.lower, out.upper = ends
        return ends is not None

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        points = np.empty(n)
        cdef double[::1] view = points
        memcpy(&view[0], z, 8 * <size_t>n)
        cdef const double[:] values = self.log_density(
            points, [shape[j] for j in range(len(self.shapes))]
        )
        require(values.shape[0] == n, "log_density must return a value for each point")
        cdef int i
        for i in range(n):
            out[i] = values[i] if values[i] < INFINITY else -INFINITY
        return 0


cdef class OnHalfLine(DensityFamily):
    closed = False

    cdef int frame(self, const double* shape, Frame* out) except -1:
        out.lower = 0.0
        return 1


cdef class Normal(DensityFamily):
    name = "norm"

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        for i in range(n):
            out[i] = -0.5 * z[i] * z[i] - LOG_ROOT_2PI


cdef class Laplace(DensityFamily):
    name = "laplace"

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        for i in range(n):
            out[i] = -fabs(z[i]) - log(2.0)


cdef class Logistic(DensityFamily):
    name = "logistic"

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        for i in range(n):
            out[i] = -fabs(z[i]) - 2.0 * fast_log(1.0 + bounded_exp(-fabs(z[i])))


cdef class Cauchy(DensityFamily):
    name = "cauchy"

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        for i in range(n):
            out[i] = -fast_log(1.0 + z[i] * z[i]) - log(M_PI)


cdef class StudentT(DensityFamily):
    name, limit = "t", "norm"
    shapes, starts = {"df": (0, INFINITY)}, ((1.0,), (3.0,), (10.0,))

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double df = shape[0], inverse = 1.0 / df
        cdef double level = lgamma(0.5 * df + 0.5) - lgamma(0.5 * df) - 0.5 * log(df * M_PI)
        for i in range(n):
            out[i] = level - 0.5 * (df + 1.0) * fast_log(1.0 + z[i] * z[i] * inverse)


cdef class Uniform(DensityFamily):
    name = "uniform"

    cdef int frame(self, const double* shape, Frame* out) except -1:
        out.lower, out.upper = 0.0, 1.0
        return 1

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        fill(out, 0.0, n)


cdef class GeneralisedNormal(DensityFamily):
    name, limit = "gennorm", "uniform"
    shapes, starts = {"beta": (0, INFINITY)}, ((0.5,), (1.2,), (2.0,), (5.0,))

    cdef int frame(self, const double* shape, Frame* out) except -1:
        out.width = exp(lgamma(2.0 / shape[0]) - lgamma(1.0 / shape[0]))
        return 1

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double beta = shape[0], level = -log(2.0) - lgamma(1.0 + 1.0 / beta)
        for i in range(n):
            out[i] = level - bounded_exp(beta * log_of(fabs(z[i])))


cdef class Exponential(OnHalfLine):
    name, closed = "expon", True

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        for i in range(n):
            out[i] = -z[i]


cdef class Gamma(DensityFamily):
    name, limit, closed = "gamma", "norm", False
    shapes, starts = {"a": (0, INFINITY)}, ((0.3,), (1.0,), (2.5,), (8.0,), (40.0,))

    cdef int frame(self, const double* shape, Frame* out) except -1:
        out.lower, out.width = 0.0, shape[0]
        return 1

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        # Relative to the mean, so that a large shape cancels no digits.
        cdef double a = shape[0], inverse = 1.0 / a, level = (a - 1.0) * log(a) - a - lgamma(a)
        if a > 1e4:
            level = -LOG_ROOT_2PI - 0.5 * log(a) - inverse / 12.0
        for i in range(n):
            out[i] = level + ((a - 1.0) * log_of(z[i] * inverse) - a * (z[i] * inverse - 1.0))


cdef class Weibull(OnHalfLine):
    name, limit = "weibull_min", "gumbel_l"
    shapes, starts = {"c": (0, INFINITY)}, ((0.5,), (1.0,), (1.8,), (3.5,), (10.0,))

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double c = shape[0], level = log(c)
        for i in range(n):
            out[i] = log_of(z[i])
        for i in range(n):
            out[i] = level + (c - 1.0) * out[i] - bounded_exp(c * out[i])


cdef class LogNormal(OnHalfLine):
    name, limit, limit_above = "lognorm", "norm", False
    shapes, starts = {"s": (0, INFINITY)}, ((0.15,), (0.5,), (1.0,), (2.0,))

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double level = -log(shape[0]) - LOG_ROOT_2PI, half = 0.5 / (shape[0] * shape[0]), y
        for i in range(n):
            y = log_of(z[i])
            out[i] = level - y * (1.0 + half * y)


cdef class Pareto(DensityFamily):
    name, limit = "pareto", "expon"
    shapes, starts = {"b": (0, INFINITY)}, ((0.7,), (2.0,), (6.0,))

    cdef int frame(self, const double* shape, Frame* out) except -1:
        out.lower, out.width = 1.0, 1.0 / shape[0]
        return 1

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double b = shape[0], level = log(b)
        for i in range(n):
            out[i] = level - (b + 1.0) * fast_log(z[i])


cdef class GeneralisedPareto(DensityFamily):
    name = "genpareto"
    shapes, starts = {"c": (-INFINITY, INFINITY)}, ((-1.0,), (-0.3,), (0.0,), (0.4,), (1.2,))

    cdef int frame(self, const double* shape, Frame* out) except -1:
        out.lower, out.upper = 0.0, -1.0 / shape[0] if shape[0] < 0.0 else INFINITY
        return 1

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double c = shape[0]
        for i in range(n):
            out[i] = -(c + 1.0) * box_cox_inverse(c, z[i])


cdef class Gumbel(DensityFamily):
    name = "gumbel_r"

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        for i in range(n):
            out[i] = -z[i] - bounded_exp(-z[i])


cdef class ExtremeValue(DensityFamily):
    name, closed = "genextreme", False
    shapes, starts = {"c": (-INFINITY, INFINITY)}, ((-1.0,), (-0.3,), (0.0,), (0.25,), (0.7,))

    cdef int frame(self, const double* shape, Frame* out) except -1:
        if shape[0] < 0.0:
            out.lower = 1.0 / shape[0]
        elif shape[0] > 0.0:
            out.upper = 1.0 / shape[0]
        return 1

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double c = shape[0]
        for i in range(n):
            out[i] = box_cox_inverse(-c, z[i])
        for i in range(n):
            out[i] = (c - 1.0) * out[i] - bounded_exp(-out[i])


cdef class Beta(Uniform):
    name, limit, closed = "beta", "gamma or norm", False
    shapes = {"a": (0, INFINITY), "b": (0, INFINITY)}
    starts = tuple([(a, b) for a in (0.5, 1.5, 5.0) for b in (0.5, 1.5, 5.0)])

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double a = shape[0], b = shape[1], level = lgamma(a + b) - lgamma(a) - lgamma(b)
        for i in range(n):
            out[i] = level + (a - 1.0) * log_of(z[i]) + (b - 1.0) * log_of(1.0 - z[i])


cdef class Poisson(OnHalfLine):
    name, discrete, closed = "poisson", True, True
    shapes = {"mu": (0, INFINITY)}

    def guesses(self, centre, held):
        return [(max(centre, 0.3),)]

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double mu = shape[0], log_mu = log(mu)
        for i in range(n):
            out[i] = z[i] * log_mu - mu - lgamma(z[i] + 1.0)


cdef class Binomial(DensityFamily):
    name, limit, discrete, integers = "binom", "poisson", True, ("n",)
    shapes = {"n": (0, INFINITY), "p": (0, 1)}

    def guesses(self, centre, held):
        if not isnan(held[0]):
            return [(held[0], (min(max(centre, 0), held[0]) + 0.3) / (held[0] + 0.6))]
        chances = (held[1],) if not isnan(held[1]) else (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98)
        return [(max(round((centre + 0.1) / p), 1), p) for p in chances]

    cdef int frame(self, const double* shape, Frame* out) except -1:
        out.lower, out.upper = 0.0, shape[0]
        return shape[0] > 0.0

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double size = shape[0], odds = log(shape[1]) - log1p(-shape[1])
        cdef double level = lgamma(size + 1.0) + size * log1p(-shape[1])
        for i in range(n):
            out[i] = level + z[i] * odds - lgamma(z[i] + 1.0) - lgamma(size - z[i] + 1.0)


cdef class NegativeBinomial(OnHalfLine):
    name, limit, discrete, closed = "nbinom", "poisson", True, True
    shapes = {"n": (0, INFINITY), "p": (0, 1)}

    def guesses(self, centre, held):
        mean = max(centre, 0) + 0.3
        if not isnan(held[1]):
            return [(mean * held[1] / (1 - held[1]), held[1])]
        sizes = (held[0],) if not isnan(held[0]) else (0.5, 2.0, 8.0, 50.0)
        return [(n, n / (n + mean)) for n in sizes]

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double size = shape[0], miss = log1p(-shape[1])
        cdef double level = size * log(shape[1]) - lgamma(size)
        for i in range(n):
            out[i] = level + z[i] * miss + lgamma(z[i] + size) - lgamma(z[i] + 1.0)
