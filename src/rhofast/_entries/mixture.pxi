# Normal mixtures. The shapes are the log weights over the last one's, the means, and the log
# deviations.

cdef enum:
    MAX_COMPONENTS = 10

MOST_COMPONENTS = MAX_COMPONENTS


cdef class NormalMixture(DensityFamily):
    name = "normal_mixture"

    cdef readonly int count
    cdef readonly dict shapes

    def __init__(self, int count):
        require(0 < count <= MAX_COMPONENTS, "count must be from 1 to MOST_COMPONENTS")
        self.count, self.shapes = count, dict.fromkeys(range(3 * count - 1), (-INFINITY, INFINITY))

    def __reduce__(self):
        from rhofast._dispatch import make

        return make, ("NormalMixture", self.count)

    cdef void add_component(
        self, const double* shape, int k, const double* z, int n, double* own, double* sums
    ) noexcept nogil:
        cdef double mass = 1.0, t
        for j in range(self.count - 1):
            mass += bounded_exp(shape[j])
        cdef double mean = shape[self.count - 1 + k], log_scale = shape[2 * self.count - 1 + k]
        cdef double level = (shape[k] if k < self.count - 1 else 0.0) - log(mass) - log_scale
        cdef double inverse = bounded_exp(-log_scale)
        for i in range(n):
            t = (z[i] - mean) * inverse
            own[i] = fast_exp(clip(level - LOG_ROOT_2PI - 0.5 * t * t, 600.0))
            sums[i] += own[i]

    cdef int terms(self, const double* shape, const double* z, int n, double* out) except -1:
        cdef double[BLOCK] own
        cdef int start = 0, k
        fill(out, 0.0, n)
        while start < n:
            for k in range(self.count):
                self.add_component(shape, k, z + start, <int>block_size(start, n), own, out + start)
            start += BLOCK
        for start in range(n):
            out[start] = fast_log(out[start])

    def improve(
        self, double[::1] shape, const double[::1] z, const double[::1] weights,
        const double[::1] background, double floor, double tolerance,
    ):
        """Take EM steps in place. Return the fewest nodes that a component rests on.

        No deviation falls under `floor`, nor, for a component on few nodes, far under the others.
        """
        cdef int n = <int>z.shape[0], count = self.count, i, k, _
        require(shape.shape[0] == 3 * count - 1, "shape must have 3 * count - 1 values")
        require(
            n == weights.shape[0] == background.shape[0],
            "z, weights and background must have one length",
        )
        cdef double[:, ::1] own = np.empty((count + 2, n))
        cdef double* sums = &own[count, 0]
        cdef double* work = &own[count + 1, 0]
        cdef double* log_scales = &shape[2 * count - 1]
        cdef double[MAX_COMPONENTS] masses, supports
        cdef double last = -INFINITY, value, mean, mass, typical, fewest = 0.0
        with nogil:
            for _ in range(500):
                memcpy(sums, &background[0], 8 * <size_t>n)
                for k in range(count):
                    self.add_component(&shape[0], k, &z[0], n, &own[k, 0], sums)
                for i in range(n):
                    work[i], sums[i] = fast_log(sums[i]), weights[i] / sums[i]
                value, typical, mass, fewest = dot(work, &weights[0], n), 0.0, 0.0, INFINITY
                for k in range(count):
                    for i in range(n):
                        own[k, i] *= sums[i]
                    masses[k] = total(&own[k, 0], n) + 1e-100
                    supports[k] = masses[k] ** 2 / (dot(&own[k, 0], &own[k, 0], n) + 1e-100)
                    mean = shape[count - 1 + k] = dot(&own[k, 0], &z[0], n) / masses[k]
                    for i in range(n):
                        work[i] = (z[i] - mean) * (z[i] - mean)
                    log_scales[k] = 0.5 * log(dot(&own[k, 0], work, n) / masses[k] + 1e-100)
                    log_scales[k] = greater(log_scales[k], log(floor))
                    typical, mass = typical + masses[k] * log_scales[k], mass + masses[k]
                    fewest = lesser(fewest, supports[k] if masses[k] > 2.0 else 0.0)
                typical /= mass
                for k in range(count):
                    log_scales[k] = greater(
                        log_scales[k], typical - 2.0 * log(greater(supports[k], 1.5) / 1.5)
                    )
                    if k < count - 1:
                        shape[k] = log(masses[k] / masses[count - 1])
                if not value > last + tolerance:
                    break
                last = value
        return fewest
