# Maximise a function of a few coordinates from its values alone.
#
# Newton's method takes its derivatives from a stencil along a basis that it keeps whitened, so
# that each arm is a fixed share of a standard error. That suits any scaling and any ridge, and
# steps over kinks that are finer than the estimate's own noise.

cdef enum:
    MAX_SIZE = 32

cdef double ARM = 0.25  # of the stencil, in standard errors

cdef struct Stencil:
    Py_ssize_t size
    double* basis  # one direction to a row
    double top  # the best value seen, and where
    double[MAX_SIZE] best, slopes, ups
    double[MAX_SIZE][MAX_SIZE] bends


cdef inline void rotate(double* a, double* b, double cosine, double sine) noexcept nogil:
    a[0], b[0] = cosine * a[0] - sine * b[0], sine * a[0] + cosine * b[0]


cdef inline double largest(const double* values, Py_ssize_t count) noexcept nogil:
    cdef double result = 0.0
    cdef Py_ssize_t i
    for i in range(count):
        result = greater(result, fabs(values[i]))
    return result


cdef void whiten(Stencil* s) noexcept nogil:
    """Turn the basis by Jacobi's rotations, and stretch it, until the curvature is about 1."""
    cdef Py_ssize_t size = s.size, i, j, k, _
    cdef double angle, cosine, sine, stretch
    for _ in range(6):
        for i in range(size):
            for j in range(i):
                if s.bends[i][j] ** 2 <= 1e-8 * fabs(s.bends[i][i] * s.bends[j][j]):
                    continue
                angle = 0.5 * atan(2.0 * s.bends[i][j] / (s.bends[j][j] - s.bends[i][i]))
                cosine, sine = cos(angle), sin(angle)
                rotate(&s.slopes[i], &s.slopes[j], cosine, sine)
                for k in range(size):
                    rotate(&s.bends[i][k], &s.bends[j][k], cosine, sine)
                    rotate(&s.basis[i * size + k], &s.basis[j * size + k], cosine, sine)
                for k in range(size):
                    rotate(&s.bends[k][i], &s.bends[k][j], cosine, sine)
    for i in range(size):
        stretch = 1.0 / sqrt(greater(fabs(s.bends[i][i]), 0.01))
        stretch = lesser(stretch, 3.0 / largest(s.basis + i * size, size))
        s.slopes[i] *= stretch
        for k in range(size):
            s.basis[i * size + k] *= stretch


cdef class Surface:
    """A log-likelihood, or its like, in coordinates for which 1 is a long way."""

    cdef readonly Py_ssize_t size

    cdef double value(self, const double* point) except? 1e308:
        raise NotImplementedError

    def values(self, const double[:, ::1] points):
        """Return the value at each row."""
        require(points.shape[1] == self.size, "points must have a column for each coordinate")
        result = np.empty(points.shape[0])
        cdef double[::1] out = result
        cdef Py_ssize_t i
        for i in range(points.shape[0]):
            out[i] = self.value(first_of(points[i]))
        return result

    def walk(
        self, double[:, ::1] walkers, double[::1] values, const double[::1] mean,
        const double[:, ::1] root, const double[:, ::1] whitener, const double[:, :, ::1] noise,
        double degrees, const double[:, :, ::1] uniforms,
    ):
        """Move an ensemble, and its `values`, by Metropolis's rule. Return it after each round.

        In a round each walker is offered a step along the difference of two others, and then
        mean + noise @ root. `noise` is Student's, `whitener` inverts `root`, and each walker
        takes five `uniforms`.
        """
        cdef Py_ssize_t size = self.size, count = walkers.shape[0], turn, i, j, k, first, second
        require(
            walkers.shape[1] == mean.shape[0] == noise.shape[2] == size > 0,
            "walkers, mean and noise must have the surface's coordinates on their last axis",
        )
        require(
            root.shape[0] == root.shape[1] == whitener.shape[0] == whitener.shape[1] == size,
            "root and whitener must be square, with a row for each coordinate",
        )
        require(
            values.shape[0] == noise.shape[1] == uniforms.shape[1] == count > 2,
            "values, noise and uniforms must cover every walker, of at least 3",
        )
        require(
            uniforms.shape[0] == noise.shape[0] and uniforms.shape[2] == 5,
            "uniforms must have 5 values for each walker at each step of noise",
        )
        history = np.empty((noise.shape[0], count, size))
        cdef double[:, :, ::1] out = history
        cdef double[MAX_SIZE] trial, here
        cdef double length, new, odds
        cdef const double* u
        cdef const double* z
        for turn in range(noise.shape[0]):
            PyErr_CheckSignals()
            for i in range(count):
                u, z = &uniforms[turn, i, 0], &noise[turn, i, 0]
                first = 1 + <Py_ssize_t>(u[0] * (count - 1))
                second = 1 + <Py_ssize_t>(u[1] * (count - 2))
                first, second = (i + first) % count, (i + second + (second >= first)) % count
                length = 1.7 / sqrt(size) * fast_exp(2.0 * u[2] - 1.5)
                for k in range(size):
                    trial[k] = walkers[i, k] + length * (walkers[first, k] - walkers[second, k])
                new = self.value(trial)
                if new - values[i] > log_of(u[3]):
                    values[i] = new
                    memcpy(&walkers[i, 0], trial, 8 * size)
                for k in range(size):
                    trial[k], here[k] = mean[k], 0.0
                    for j in range(size):
                        trial[k] += z[j] * root[j, k]
                        here[k] += (walkers[i, j] - mean[j]) * whitener[j, k]
                odds = (degrees + dot(z, z, size)) / (degrees + dot(here, here, size))
                new = self.value(trial)
                if new - values[i] + (degrees + size) / 2 * log_of(odds) > log_of(u[4]):
                    values[i] = new
                    memcpy(&walkers[i, 0], trial, 8 * size)
            out[turn] = walkers
        return history

    cdef double probe(
        self, Stencil* s, const double* origin, double a, const double* first, double b,
        const double* second,
    ) except? 1e308:
        cdef double[MAX_SIZE] point
        cdef Py_ssize_t k
        for k in range(s.size):
            point[k] = origin[k] + a * first[k] + b * second[k]
        cdef double result = self.value(point)
        if result > s.top:
            s.top = result
            memcpy(s.best, point, 8 * s.size)
        return result

    cdef int measure(self, Stencil* s, const double* point, double centre) except -1:
        """Fill the slopes and bends, shortening any direction that is far too long."""
        cdef Py_ssize_t size = s.size, i, j, k, _
        cdef double up = 0.0, down = 0.0, bend = 0.0, factor
        cdef double* arm
        for i in range(size):
            arm = s.basis + i * size
            for _ in range(12):
                up = self.probe(s, point, ARM, arm, 0.0, arm)
                down = self.probe(s, point, -ARM, arm, 0.0, arm)
                bend = (2.0 * centre - up - down) / (ARM * ARM)
                if fabs(bend) < 12.0:
                    break
                factor = greater(0.03, 1.0 / sqrt(fabs(bend))) if bend < INFINITY else 0.2
                for k in range(size):
                    arm[k] *= factor
            else:
                up, down, bend = centre, centre, 1.0
            s.ups[i], s.slopes[i], s.bends[i][i] = up, (up - down) / (2.0 * ARM), bend
            for j in range(i):
                up = self.probe(s, point, ARM, arm, ARM, s.basis + j * size)
                bend = (s.ups[i] + s.ups[j] - up - centre) / (ARM * ARM)
                s.bends[i][j] = s.bends[j][i] = clip(bend, 12.0) if up > -INFINITY else 0.0
        return 0

    cdef int correct(self, Stencil* s, const double* point, double centre) except -1:
        """Fall back onto a curved ridge from a point that a straight step has carried off it."""
        cdef double[MAX_SIZE] step
        cdef double up, down, bend, length
        cdef Py_ssize_t i
        cdef double* arm
        fill(step, 0.0, s.size)
        for i in range(s.size):
            arm = s.basis + i * s.size
            up = self.probe(s, point, ARM, arm, 0.0, arm)
            down = self.probe(s, point, -ARM, arm, 0.0, arm)
            bend = (2.0 * centre - up - down) / (ARM * ARM)
            if fabs(bend) < INFINITY:
                length = (up - down) / (2.0 * ARM) / greater(bend, 1.0)
                add_scaled(step, length, arm, s.size)
        self.probe(s, point, lesser(1.0, 1.0 / largest(step, s.size)), step, 0.0, step)
        return 0

    def scan(self, double[::1] point, double finest, double tolerance):
        """Move `point` by steps of every size along each axis, which gets past edges and jumps."""
        require(point.shape[0] == self.size, "point must have a value for each coordinate")
        if not self.size:
            return 0.0
        cdef Stencil s
        cdef double[MAX_SIZE] axis
        cdef double length, first = self.value(&point[0]), last
        cdef Py_ssize_t i, _
        s.size, s.top = self.size, first
        memcpy(s.best, &point[0], 8 * s.size)
        fill(axis, 0.0, s.size)
        for _ in range(30):
            last = s.top
            for i in range(s.size):
                axis[i], length = 1.0, 1.0
                while length > finest:
                    self.probe(&s, &point[0], length, axis, 0.0, axis)
                    self.probe(&s, &point[0], -length, axis, 0.0, axis)
                    memcpy(&point[0], s.best, 8 * s.size)
                    length *= 0.4
                axis[i] = 0.0
            if not s.top > last + tolerance:
                break
        return s.top - first

    def climb(self, double[::1] point, double[:, ::1] basis, double tolerance, int n_steps):
        """Move `point` to a local maximum, and return its value. `basis` is refined in place."""
        cdef Py_ssize_t size = self.size, i
        require(
            point.shape[0] == basis.shape[0] == basis.shape[1] == size,
            "point and both axes of basis must have a value for each coordinate",
        )
        cdef Stencil s
        cdef double[MAX_SIZE] step
        cdef double centre = self.value(first_of(point)), gain, length, reached
        cdef int stalls = 0, _
        if not size or centre == -INFINITY:
            return centre
        s.size, s.basis, s.top = size, &basis[0, 0], centre
        memcpy(s.best, &point[0], 8 * size)
        for _ in range(n_steps):
            PyErr_CheckSignals()
            self.measure(&s, &point[0], centre)
            whiten(&s)
            fill(step, 0.0, size)
            for i in range(size):
                add_scaled(step, s.slopes[i], s.basis + i * size, size)
            gain = 0.5 * dot(s.slopes, s.slopes, size)
            length = lesser(1.0, 2.0 / largest(step, size))
            for i in range(6):
                reached = self.probe(&s, &point[0], length, step, 0.0, step)
                if reached > centre + 0.3 * length * gain or gain < tolerance:
                    break
                if size > 2 and i < 3 and reached > -INFINITY:
                    add_scaled(&point[0], length, step, size)
                    self.correct(&s, &point[0], reached)
                    add_scaled(&point[0], -length, step, size)
                    if s.top > centre + 0.3 * length * gain:
                        break
                length *= 0.3
            while reached > centre + 1.25 * length * gain and length * largest(step, size) < 1.5:
                length *= 2.0
                reached = self.probe(&s, &point[0], length, step, 0.0, step)
            stalls = stalls + 1 if s.top < centre + tolerance else 0
            centre = s.top
            memcpy(&point[0], s.best, 8 * size)
            if stalls > 2 or (stalls and gain < tolerance):
                break
        return centre
