# Lay out and score the partitions of a histogram. `_densities/partitions.py` says which.


cdef struct Warp:
    double first, last, origin, unit
    int power
    double start, stop  # the first and the last on the warped scale


cdef Warp read_warp(scale) except *:
    cdef Warp warp
    warp.first, warp.last, warp.origin, warp.unit, warp.power = scale
    require(warp.power in (0, 1, 2, 4), "a scale's power must be 0, 1, 2 or 4")
    warp.start = signed_root(asinh((warp.first - warp.origin) / warp.unit), warp.power)
    warp.stop = signed_root(asinh((warp.last - warp.origin) / warp.unit), warp.power)
    return warp


cdef inline double signed_root(double t, int power) noexcept nogil:
    cdef double size = sqrt(fabs(t)) if power > 1 else fabs(t)
    size = sqrt(size) if power > 2 else size
    return size if t > 0 else -size


cdef inline double quick_sinh(double t) noexcept nogil:
    cdef double size = lesser(fabs(t), 700.0)
    cdef double grown = fast_exp(size)
    # Near zero the difference would lose its digits.
    cdef double value = size + size * size * size / 6 if size < 1e-3 else (grown - 1 / grown) / 2
    return value if t > 0 else -value


cdef class Binner:
    """Rising values `x`, with the `cumulative` weight under each, between two outer edges.

    An edge may fall only on `cuts`, which lie between the values. Without those, it may fall only
    halfway between the points of the lattice `centre` + k `step`, or anywhere if the step is 0.
    """

    cdef const double[::1] x, cumulative, cuts
    cdef double centre, step, low, high
    cdef double[:, ::1] space
    cdef Py_ssize_t[::1] ranks
    cdef Py_ssize_t room

    def __init__(
        self, const double[::1] x, const double[::1] cumulative, const double[::1] cuts,
        double centre, double step, double low, double high,
    ):
        require(
            0 < x.shape[0] == cumulative.shape[0] - 1,
            "x must not be empty, and cumulative must be longer by one",
        )
        require(
            cuts is None or cuts.shape[0] == cumulative.shape[0],
            "cuts must be as long as cumulative",
        )
        self.x, self.cumulative, self.cuts = x, cumulative, cuts
        self.centre, self.step, self.low, self.high = centre, step, low, high

    cdef int reserve(self, Py_ssize_t count) except -1:
        require(count > 0, "edges must not be empty")
        if count > self.room:
            self.space, self.ranks = np.empty((3, 4 * count)), np.empty(4 * count, np.intp)
            self.room = 4 * count
        return 0

    cdef void locate(self, const double* edges, Py_ssize_t count) noexcept:
        """Count the values under each edge. The bisections run together, so their loads overlap."""
        cdef const double* x = &self.x[0]
        cdef Py_ssize_t* ranks = &self.ranks[0]
        cdef Py_ssize_t left = self.x.shape[0], half, k
        for k in range(count):
            ranks[k] = 0
        while left > 1:
            half = left // 2
            for k in range(count):
                ranks[k] += half * (x[ranks[k] + half - 1] < edges[k])
            left -= half
        for k in range(count):
            ranks[k] += x[ranks[k]] < edges[k]

    cdef void weigh(self, const double* edges, Py_ssize_t count, double* out) noexcept:
        cdef Py_ssize_t k
        self.locate(edges, count)
        for k in range(count):
            out[k] = self.cumulative[self.ranks[k] if edges[k] < self.high else self.x.shape[0]]

    cdef void snap(self, double* edges, Py_ssize_t count) noexcept:
        cdef Py_ssize_t k
        cdef double centre = self.centre, step = self.step
        if self.cuts is not None:
            self.locate(edges, count)
            for k in range(count):
                edges[k] = self.cuts[self.ranks[k]]
        elif step:
            for k in range(count):
                edges[k] = centre + (floor((edges[k] - centre) / step + 1e-6) + 0.5) * step

    cdef void lay_out(self, Warp warp, int size, double* edges) noexcept:
        cdef int k
        cdef double t, share = 1.0 / size
        if warp.power == 0:
            for k in range(1, size):
                t = <double>k / size
                edges[k] = warp.first * (1 - t) + warp.last * t
        else:
            for k in range(1, size):
                t = warp.start + k * share * (warp.stop - warp.start)
                t *= fabs(t) if warp.power > 1 else 1.0
                t *= fabs(t) if warp.power > 2 else 1.0
                edges[k] = warp.origin + warp.unit * quick_sinh(t)
        edges[0], edges[size] = warp.first - self.step / 2, warp.last + self.step / 2
        self.snap(edges, size + 1)

    cdef double score(self, const double* edges, Py_ssize_t size) noexcept:
        cdef double* below = &self.space[1, 0]
        cdef double* terms = &self.space[2, 0]
        cdef double mass, width, term
        cdef Py_ssize_t k
        self.weigh(edges, size + 1, below)
        for k in range(size):
            mass, width = below[k + 1] - below[k], edges[k + 1] - edges[k]
            term = mass * (log_of(mass) - log_of(width))
            terms[k] = term if (mass > 0) & (width > 0) else 0.0
        return total(terms, size)

    def below(self, const double[::1] edges):
        """Return the weight under each edge. As in NumPy, the last bin holds its upper edge."""
        self.reserve(edges.shape[0])
        result = np.empty(edges.shape[0])
        cdef double[::1] out = result
        self.weigh(&edges[0], edges.shape[0], &out[0])
        return result

    def snapped(self, edges):
        """Move edges to where they may fall."""
        result = np.array(edges, float)
        cdef double[::1] out = result
        self.reserve(out.shape[0])
        self.snap(&out[0], out.shape[0])
        return result

    def completed(self, const double[::1] edges):
        """Return the histogram's two ends, and the distinct rising edges between them."""
        result = np.empty(edges.shape[0] + 2)
        cdef double[::1] out = result
        cdef Py_ssize_t k, last = 0
        out[0] = self.low
        for k in range(edges.shape[0]):
            if out[last] < edges[k] < self.high:
                last += 1
                out[last] = edges[k]
        out[last + 1] = self.high
        return result[:last + 2]

    def likelihood(self, const double[::1] edges):
        """Return the log-likelihood of the histogram on some edges, but for a constant."""
        self.reserve(edges.shape[0])
        return self.score(&edges[0], edges.shape[0] - 1)

    def warped(self, scale, int size):
        """Return the edges of so many bins that are regular on a `partitions.Scale`."""
        require(size > 0, "size must be positive")
        self.reserve(size + 1)
        result = np.empty(size + 1)
        cdef double[::1] out = result
        self.lay_out(read_warp(scale), size, &out[0])
        return result

    def warped_likelihoods(self, scales, const double[::1] sizes):
        """Return the `likelihood` of `warped` for each scale and each size."""
        result = np.empty((len(scales), sizes.shape[0]))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t row, k
        cdef int size
        cdef Warp warp
        for row in range(out.shape[0]):
            warp = read_warp(scales[row])
            for k in reversed(range(sizes.shape[0])):
                size = <int>sizes[k]
                require(size > 0, "sizes must be positive")
                self.reserve(size + 1)
                self.lay_out(warp, size, &self.space[0, 0])
                out[row, k] = self.score(&self.space[0, 0], size)
        return result

    def masses(self, partitions, const double[::1] cells):
        """Return the probability that each histogram gives to each cell of a finer partition."""
        result = np.empty((len(partitions), cells.shape[0] - 1))
        cdef double[:, ::1] out = result
        cdef const double[::1] edges
        cdef double* below
        cdef double whole = self.cumulative[self.x.shape[0]], share
        cdef Py_ssize_t row, k, own
        for row in range(out.shape[0]):
            edges, own = partitions[row], 0
            require(edges.shape[0] > 1, "each of partitions must have at least 2 edges")
            self.reserve(edges.shape[0])
            below = &self.space[1, 0]
            self.weigh(&edges[0], edges.shape[0], below)
            for k in range(out.shape[1]):
                own += own + 2 < edges.shape[0] and edges[own + 1] <= cells[k]
                share = (cells[k + 1] - cells[k]) / (edges[own + 1] - edges[own])
                out[row, k] = (below[own + 1] - below[own]) / whole * share
        return result


def best_sizes(const double[:, ::1] likelihoods, const double[::1] sizes, double cost):
    """Return the place, in each row, of the size that a smoothed penalised likelihood prefers.

    Scores are smoothed across sizes, since much of each is noise from where its edges fall.
    """
    cdef Py_ssize_t count = sizes.shape[0], row, j, k
    require(
        likelihoods.shape[1] == count > 0,
        "likelihoods must have a column for each of sizes, and at least one",
    )
    cdef double[:, ::1] space = np.empty((3, count))
    cdef double[::1] logs = space[0], kernel = space[1], scores = space[2]
    cdef double[::1] tops = np.full(likelihoods.shape[0], -INFINITY)
    cdef double distance, score
    best = [0] * likelihoods.shape[0]
    for k in range(count):
        logs[k] = log_of(sizes[k])
    for j in range(count):
        for k in range(count):
            distance = (logs[k] - logs[j]) / 0.2
            kernel[k] = bounded_exp(-0.5 * distance * distance)
        for row in range(likelihoods.shape[0]):
            for k in range(count):
                scores[k] = likelihoods[row, k] - cost * sizes[k]
            score = dot(&scores[0], &kernel[0], count) / total(&kernel[0], count)
            score = greater(score, scores[j] - 3 - sqrt(sizes[j]))
            if score > tops[row]:
                tops[row], best[row] = score, j
    return best


def quantile_cuts(const double[::1] x, Py_ssize_t n_even, Py_ssize_t n_ends):
    """Return cuts between rising values: at even ranks, then crowded toward each end."""
    cdef Py_ssize_t size = x.shape[0], k, rank
    require(size > 1, "x must have at least 2 values")
    require(n_even > 0 and n_ends > 1, "n_even must be at least 1, and n_ends at least 2")
    result = np.empty(n_even + 2 * n_ends)
    cdef double[::1] out = result
    cdef double reach = greater(size / 16.0, 1.0)
    for k in range(n_even):
        out[k] = (k + 1) * (size / (n_even + 1.0))
    for k in range(n_ends):
        out[n_even + k] = 2 * pow(reach, k / (n_ends - 1.0))
        out[n_even + n_ends + k] = size - out[n_even + k]
    for k in range(out.shape[0]):
        rank = max(min(<Py_ssize_t>out[k], size - 1), 1)
        out[k] = x[rank - 1] / 2 + x[rank] / 2
    return result
