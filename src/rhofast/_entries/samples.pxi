# Entry points for passes over a sample.


def merge_ties(double[::1] x, const double[::1] weights, double[::1] out):
    """Move the distinct values of sorted x to its front, and their weights to `out`, which fits."""
    require(x.shape[0] > 0 and out.shape[0] > 0, "x and out must not be empty")
    if weights is not None:
        require_length("weights", weights.shape[0], x.shape[0])
    with nogil:
        samples.merge_ties(x, weights, out)


cdef Py_ssize_t weight_step(const double[:] weights) except -1:
    """Return 0 for weights that are one number, broadcast, and 1 for contiguous ones."""
    require(
        weights.strides[0] in (0, 8) or weights.shape[0] == 1,
        "weights must be contiguous, or one number that is broadcast",
    )
    return weights.strides[0] != 0


def compress(const double[::1] x, const double[:] weights, foci, Py_ssize_t most):
    """Return nodes and weights over which smooth functions sum as they do over sorted x."""
    cdef Py_ssize_t count = x.shape[0]
    cdef Py_ssize_t[::1] marks = np.array(sorted({0, *foci, count - 1}), np.intp)
    require(count == weights.shape[0], "x and weights must have one length")
    require(marks[0] == 0 and marks[marks.shape[0] - 1] == count - 1, "foci must be indices of x")
    cdef Py_ssize_t step = weight_step(weights), n_nodes
    cdef const double[::1] own = np.asarray(weights) if step else np.full(most + 1, weights[0])
    with nogil:
        n_nodes = samples.compress(x, own, step, marks, most, None)
    result = np.empty((2, n_nodes))
    cdef double[:, ::1] out = result
    with nogil:
        samples.compress(x, own, step, marks, most, out)
    return result


def find_cliffs(
    const double[::1] x, const double[:] weights, Py_ssize_t middle, int side, double level,
    double resolution, double surprise,
):
    """Return the indices at which the bulk may end on one side, from the middle outward."""
    require(x.shape[0] == weights.shape[0], "x and weights must have one length")
    require(0 <= middle < x.shape[0], "middle must be an index of x")
    cdef Py_ssize_t length = x.shape[0] - 1 - middle if side else middle, step = 1 if side else -1
    cdef const double[:] outward = x[middle::step], outward_weights = weights[middle::step]
    cdef (Py_ssize_t, Py_ssize_t, Py_ssize_t) ends
    with nogil:
        ends = samples.find_cliffs(outward, outward_weights, level, resolution, surprise)
    return [middle + step * i for i in sorted({ends[0], ends[1], ends[2], length})]


def top_up(
    const double[::1] log_density, const double[::1] weights, const double[::1] bins,
    const double[::1] log_heights, double count, tuple costs,
):
    """Put outliers in the bins where they pay for themselves.

    `costs` are for a group of neighbouring bins, for a bin and for an outlier, then
    the family's share of a bin above which it takes none. Return the log of the outliers' density
    over the family's weight (None without any), their number, and their cost.
    """
    cdef Py_ssize_t n = bins.shape[0], start, stop, first, i, _
    require(
        n == log_density.shape[0] == weights.shape[0] == log_heights.shape[0],
        "log_density, weights, bins and log_heights must have one length",
    )
    cdef double group_cost, bin_cost, unit_cost, most, latest
    group_cost, bin_cost, unit_cost, most = costs
    memory = np.empty((2, n))
    cdef double[:, ::1] space = memory
    cdef double[::1] ratios = space[0], out = space[1]
    cdef double found = 0.0, cost = 0.0, n_sound = count, amount, gain, price, number, surplus, paid
    with nogil:
        for i in range(n):
            ratios[i] = samples.density_ratio(log_density[i] - log_heights[i], most)
        for _ in range(2):
            found = cost = number = surplus = paid = 0.0
            start, first, latest = 0, 0, -INFINITY
            while start < n:
                stop = start + 1
                while stop < n and bins[stop] == bins[start]:
                    stop += 1
                amount, gain = samples.top_up(ratios, weights, start, stop, n_sound)
                price = bin_cost + unit_cost * amount
                if gain > price:
                    number, surplus, paid = number + amount, surplus + gain - price, paid + price
                    latest = bins[start]
                fill(&out[start], amount if gain > price else 0.0, stop - start)
                if stop == n or bins[stop] > latest + 3.0:
                    if surplus > group_cost:
                        found, cost = found + number, cost + paid + group_cost
                    else:
                        fill(&out[first], 0.0, stop - first)
                    first, number, surplus, paid = stop, 0.0, 0.0, 0.0
                start = stop
            n_sound = greater(count - found, 0.5 * count)
            if not found:
                break
        # Outliers are a minority, however badly the family fits.
        gain, found = lesser(1.0, 0.5 * count / found), lesser(found, 0.5 * count)
        for i in range(n if found else 0):
            amount = gain * out[i] if ratios[i] < INFINITY else 0.0
            out[i] = log(amount / n_sound) + log_heights[i] if amount else -INFINITY
    return memory[1] if found else None, found, cost


def best_partition(const double[::1] cuts, const double[::1] below, double penalty):
    """Return the indices of the cuts whose histogram has the most penalised log-likelihood."""
    cdef Py_ssize_t count = cuts.shape[0], i, j = 0
    require(1 < count == below.shape[0], "cuts and below must have one length, of at least 2")
    cdef double[:, ::1] space = np.zeros((2, count))
    cdef Py_ssize_t[::1] previous = np.zeros(count, np.intp)
    cdef double[::1] best = space[0], values = space[1]
    cdef double mass, top
    with nogil:
        for j in range(1, count):
            for i in range(j):
                mass = below[j] - below[i]
                values[i] = best[i] + mass * (log_of(mass) - log_of(cuts[j] - cuts[i]))
            top = values[0]
            for i in range(j):
                if values[i] > top + 1e-6:
                    previous[j], top = i, values[i]
            best[j] = top - penalty
    chosen = [j]
    while j:
        j = previous[j]
        chosen.append(j)
    return chosen[::-1]
