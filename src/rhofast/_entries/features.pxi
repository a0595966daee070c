# Passes of `select_features`. Each row of an array `columns` is one column of the design.


def tame_columns(const double[:, :] columns, const unsigned char[::1] exempt, double far):
    """Return the columns with 0 for each value past `far`, and each row's sum of squares.

    No square counts for more than that of `far`. The `exempt` columns are left as they are.
    """
    cdef Py_ssize_t width = columns.shape[0], n = columns.shape[1], i, j
    require(exempt.shape[0] == width, "exempt must have a flag for each column")
    require(
        n > 1 and columns.strides[1] == 8, "each column must be contiguous, with 2 values or more"
    )
    tamed, remoteness = np.empty((width, n)), np.zeros(n)
    cdef double[:, ::1] out = tamed
    cdef double[::1] sums = remoteness
    cdef const double* column
    cdef double limit = far * far, value
    with nogil:
        for j in range(width):
            column = &columns[j, 0]
            if exempt[j]:
                memcpy(&out[j, 0], column, 8 * n)
                continue
            for i in range(n):
                value = column[i]
                out[j, i] = value if value * value < limit else 0.0
                sums[i] += lesser(value * value, limit)
    return tamed, remoteness


def column_moments(const double[:, :] columns, const double[::1] weights, const double[::1] y):
    """Return the weighted sums of each column, of its squares, and of its products with y."""
    cdef Py_ssize_t n = columns.shape[1], i, j
    require(weights.shape[0] == y.shape[0] == n, "weights and y must be as long as the columns")
    require(
        n > 1 and columns.strides[1] == 8, "each column must be contiguous, with 2 values or more"
    )
    result = np.empty((3, columns.shape[0]))
    cdef double[:, ::1] out = result
    cdef double[::1] weighted = np.empty(n)
    cdef const double* column
    with nogil:
        for j in range(columns.shape[0]):
            column = &columns[j, 0]
            for i in range(n):
                weighted[i] = weights[i] * column[i]
            out[0, j] = total(&weighted[0], n)
            out[1, j] = dot(&weighted[0], column, n)
            out[2, j] = dot(&weighted[0], &y[0], n)
    return result


def gaussian_shares(
    const double[::1] squares, const double[::1] outliers, double variance, double least,
    Py_ssize_t n_fitted, int n_rounds,
):
    """Fit the variance of Gaussian errors among outliers of a known log density, by EM.

    Return each row's log density, and its chance of being no outlier.
    """
    cdef Py_ssize_t n = squares.shape[0], i
    require(outliers.shape[0] == n > 0, "squares and outliers must have one positive length")
    require(n_rounds > 0, "n_rounds must be positive")
    result = np.empty((2, n))
    cdef double[:, ::1] out = result
    cdef double level = 0.0, rate = 0.0, own, share
    cdef int _
    with nogil:
        for _ in range(n_rounds):
            variance = greater(variance, least)
            level, rate = -0.5 * log(2 * M_PI * variance), 0.5 / variance
            for i in range(n):
                share = 1 / (1 + bounded_exp(outliers[i] - (level - rate * squares[i])))
                out[1, i] = share if share >= 1e-8 else 0.0
            variance = dot(&out[1, 0], &squares[0], n)
            variance /= greater(total(&out[1, 0], n) - n_fitted, 1.0)
        for i in range(n):
            own = level - rate * squares[i]
            out[0, i] = greater(own, outliers[i])
            out[0, i] += fast_log(1 + bounded_exp(-fabs(own - outliers[i])))
    return result


cdef Py_ssize_t place_of_largest(const double[::1] gains) noexcept nogil:
    """Return where the first of the largest of some values is. None may be negative or NaN."""
    cdef double most = largest_size(gains)
    cdef Py_ssize_t j = 0
    while gains[j] < most:
        j += 1
    return j


@cython.final
cdef class SubsetSolver:
    """Least squares on subsets of centred columns, and the best change of one column to each.

    It takes the columns' `products` with y and their `variances`. A column with under its `floor`
    left to it is aliased, and its `ridge` lets it be solved for all the same. Columns that are
    `blocked` are neither added nor dropped.
    """

    cdef const double[::1] products, variances, floors, ridges
    cdef const unsigned char[::1] blocked
    cdef double[::1] pulls, spare, gains
    cdef readonly object slopes, loadings, leftovers  # of the last subset that was solved
    cdef double[::1] own_slopes, diagonal
    cdef double[:, ::1] own_loadings
    cdef Py_ssize_t width
    cdef tuple subset

    def __init__(self, products, variances, floors, ridges, blocked):
        self.products, self.variances, self.floors = products, variances, floors
        self.ridges, self.blocked, self.width = ridges, blocked, len(products)
        require(
            len(variances) == len(floors) == len(ridges) == len(blocked) == self.width > 0,
            "products, variances, floors, ridges and blocked must have one positive length",
        )
        self.pulls = self.leftovers = np.empty(self.width)
        self.spare, self.gains = np.empty((2, self.width))
        self.solve((), np.empty((0, self.width)))

    def solve(self, tuple subset, crossed):
        """Return the variance that a subset explains, given its covariances with every column.

        Set its `slopes`, the `loadings` of every column on it, and each one's `leftovers`: its
        products with the residuals.
        """
        cdef const double[:, ::1] cross = crossed
        cdef Py_ssize_t size = len(subset), i, j, k
        require(
            cross.shape[0] == size and cross.shape[1] == self.width,
            "crossed must have a row for each member of subset, and a value for each column",
        )
        inverted = np.empty((size, size))
        cdef double[:, ::1] inverse = inverted
        cdef double pivot, factor, explained = 0.0
        self.subset, self.slopes, self.diagonal = subset, np.zeros(size), np.empty(size)
        self.own_slopes = self.slopes
        for k in range(size):
            j = subset[k]
            require(0 <= j < self.width, "subset must hold column numbers")
            for i in range(size):
                inverse[i, k] = cross[i, j]
            inverse[k, k] += self.ridges[j]
        for k in range(size):  # Gauss and Jordan's elimination, in place
            pivot, inverse[k, k] = 1 / inverse[k, k], 1.0
            for j in range(size):
                inverse[k, j] *= pivot
            for i in range(size):
                if i != k:
                    factor, inverse[i, k] = inverse[i, k], 0.0
                    add_scaled(&inverse[i, 0], -factor, &inverse[k, 0], size)
        self.own_loadings = self.loadings = inverted.dot(crossed)
        for k in range(size):
            factor, self.diagonal[k] = self.products[<Py_ssize_t>subset[k]], inverse[k, k]
            add_scaled(&self.own_slopes[0], factor, &inverse[k, 0], size)
        self.pulls[:] = self.products
        for j in range(self.width):
            self.spare[j] = INFINITY if self.blocked[j] else self.variances[j]
        for k in range(size):
            j, factor = subset[k], self.own_slopes[k]
            # Take out the misfit that the ridge causes, or useless columns would seem to reduce it.
            explained += factor * (self.products[j] + self.ridges[j] * factor)
            self.spare[j] = INFINITY
            add_scaled(&self.pulls[0], -factor, &cross[k, 0], self.width)
            for j in range(self.width):
                self.spare[j] -= cross[k, j] * self.own_loadings[k, j]
        return explained

    cdef Py_ssize_t best_column(self, const double* loadings, double slope, double unit) noexcept:
        """Write each column's gain once another is dropped, and return the best column."""
        cdef Py_ssize_t j
        cdef double pull, spare, gain
        cdef const double* pulls = &self.pulls[0]
        cdef const double* spares = &self.spare[0]
        cdef const double* floors = &self.floors[0]
        cdef double* gains = &self.gains[0]
        for j in range(self.width):
            pull = pulls[j] + slope * unit * loadings[j]
            spare = spares[j] + unit * loadings[j] * loadings[j]
            gain = pull * pull / spare
            gains[j] = gain if (spare > floors[j]) & (gain > 0) else 0.0
        return place_of_largest(self.gains)

    def addition(self):
        """Return the column that would explain the most, and how much."""
        cdef Py_ssize_t best = self.best_column(&self.pulls[0], 0.0, 0.0)
        return best, self.gains[best]

    def exchanges(self):
        """Return the best removal and swap, where there are any, as (loss, place, added)."""
        cdef Py_ssize_t k, j, worst = -1, out = -1, best = -1
        cdef double slope, unit, loss, least = INFINITY, net = INFINITY, gain = 0.0
        for k in range(len(self.subset)):
            if self.blocked[<Py_ssize_t>self.subset[k]]:
                continue
            slope, unit = self.own_slopes[k], 1 / self.diagonal[k]
            loss, j = slope * slope * unit, self.best_column(&self.own_loadings[k, 0], slope, unit)
            if loss < least:
                least, worst = loss, k
            if loss - self.gains[j] < net:
                net, gain, out, best = loss - self.gains[j], self.gains[j], k, j
        return [(least, worst, ())] * (worst >= 0) + [(net, out, (best,))] * (gain > 0)
