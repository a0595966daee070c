# Entry points for extremely randomised regression trees.
#
# A tree is a table with a row for each node: its column, its cut, and its left child, which the
# right one follows. A leaf has its value in place of the cut, and a child of 0.

cdef enum:
    CUT_BINS = 32  # over the range of a column in a node, among whose edges a cut may be moved
    TREE_WALKERS = 16  # points that go down a tree together, so that their loads overlap


cdef double sharpened_cut(
    const double[::1] column, const Py_ssize_t[::1] rows, const double[:, ::1] work,
    Py_ssize_t least, double total, double cut, double bar,
) noexcept nogil:
    """Return the edge of a bin that gains most, if that is over the bar, or else the given cut.

    `work` has the rows' weights, whose sum is `total`, and their weighted deviations.
    """
    cdef double[CUT_BINS][3] sums
    cdef double low = column[rows[0]], high = low, below = 0.0, mass = 0.0, pull = 0.0, gain, step
    cdef Py_ssize_t i, place, count = rows.shape[0]
    for i in range(count):
        low, high = lesser(low, column[rows[i]]), greater(high, column[rows[i]])
    # An irrational number of steps keeps the edges off evenly spaced values, whose bin would
    # otherwise depend on rounding.
    step = (high - low) / (CUT_BINS - 1.0 / M_PI)
    fill(&sums[0][0], 0.0, 3 * CUT_BINS)
    for i in range(count):
        place = <Py_ssize_t>lesser((column[rows[i]] - low) / step, CUT_BINS - 1.0)
        sums[place][0] += 1.0
        sums[place][1] += work[0, i]
        sums[place][2] += work[1, i]
    for place in range(CUT_BINS - 1):
        below, mass, pull = below + sums[place][0], mass + sums[place][1], pull + sums[place][2]
        if least <= below <= count - least and mass < total:
            gain = pull * pull / (mass * (total - mass))
            if gain > bar * (1.0 + 1e-6):
                bar, cut = gain, low + (place + 1) * step
    return cut


cdef double best_cut(
    const double[:, ::1] columns, const Py_ssize_t[::1] rows, const double[::1] y,
    const double[::1] weights, const double[::1] draws, Py_ssize_t least, double[:, ::1] work,
    double evidence, double[::1] node,
) noexcept nogil:
    """Make the node a leaf, or cut each column at its draw and keep the best. Return the gain.

    A random cut blurs a step, so it moves to a place that gains `evidence` variances more.
    """
    cdef Py_ssize_t i, j, below, count = rows.shape[0]
    cdef double total = 0.0, mean = 0.0, best = 0.0, low, high, cut, mass, pull, side, gain
    cdef double squares = 0.0
    for i in range(count):
        work[0, i] = weights[rows[i]]
        total, mean = total + work[0, i], mean + work[0, i] * y[rows[i]]
    mean /= total
    node[0], node[1], node[2] = 0.0, mean, 0.0
    if count < 2 * least:
        return 0.0
    for i in range(count):
        work[1, i] = work[0, i] * (y[rows[i]] - mean)
        squares += work[1, i] * (y[rows[i]] - mean)
    for j in range(columns.shape[0]):
        low = high = columns[j, rows[0]]
        for i in range(count):
            work[2, i] = columns[j, rows[i]]
            low, high = lesser(low, work[2, i]), greater(high, work[2, i])
        if low == high:
            continue
        cut, mass, pull, below = low + draws[j] * (high - low), 0.0, 0.0, 0
        for i in range(count):
            side = work[2, i] <= cut
            below += work[2, i] <= cut
            mass, pull = mass + side * work[0, i], pull + side * work[1, i]
        if least <= below <= count - least and mass < total:
            gain = pull * pull / (mass * (total - mass))
            # Columns that part the rows alike must not be told apart by rounding.
            if gain > best * (1.0 + 1e-6):
                best, node[0], node[1] = gain, j, cut
    if best and count > evidence:  # no cut can gain more variances than there are rows
        node[1] = sharpened_cut(
            columns[<Py_ssize_t>node[0]], rows, work, least, total, node[1],
            best + evidence * squares / (count * total),
        )
    return best


def grow_tree(
    const double[:, ::1] columns, const double[::1] y, const double[::1] weights,
    const double[:, ::1] draws, Py_ssize_t least, double evidence=INFINITY,
):
    """Return a tree with at least `least` rows in a leaf. The weights must be positive.

    `draws` are uniform on 0 to 1, with a row for each possible node and a value for each column.
    """
    cdef Py_ssize_t count = y.shape[0], n_nodes = 1, k = 0, i, middle
    require(
        columns.shape[1] == weights.shape[0] == count, "columns, y and weights must have one length"
    )
    require(0 < least <= count, "least must be from 1 to the number of points")
    require(
        draws.shape[0] >= 2 * (count // least) and draws.shape[1] == columns.shape[0],
        "draws must have a row for each possible node, and a value for each column",
    )
    result = np.empty((draws.shape[0], 3))
    cdef double[:, ::1] nodes = result, work = np.empty((3, count))
    cdef Py_ssize_t[:, ::1] ends = np.empty((draws.shape[0], 2), np.intp)
    cdef Py_ssize_t[::1] rows = np.arange(count, dtype=np.intp)
    ends[0, 0], ends[0, 1] = 0, count
    with nogil:
        while k < n_nodes:
            if best_cut(
                columns, rows[ends[k, 0] : ends[k, 1]], y, weights, draws[k], least, work, evidence,
                nodes[k],
            ):
                middle = ends[k, 0]
                for i in range(ends[k, 0], ends[k, 1]):
                    rows[i], rows[middle] = rows[middle], rows[i]
                    middle += columns[<Py_ssize_t>nodes[k, 0], rows[middle]] <= nodes[k, 1]
                # Rounding may put a row on the other side of a moved cut than its bin was.
                middle = min(max(middle, ends[k, 0] + least), ends[k, 1] - least)
                ends[n_nodes, 0], ends[n_nodes, 1] = ends[k, 0], middle
                ends[n_nodes + 1, 0], ends[n_nodes + 1, 1] = middle, ends[k, 1]
                nodes[k, 2], n_nodes = n_nodes, n_nodes + 2
            k += 1
    return result[:n_nodes].copy()


def tree_values(const double[:, ::1] nodes, const double[:, ::1] columns):
    """Return the value at each point of a tree that `grow_tree` made on the same columns."""
    require(nodes.shape[0] > 0 and nodes.shape[1] == 3, "nodes must have a row, and 3 columns")
    result = np.empty(columns.shape[1])
    cdef double[::1] out = result
    cdef Py_ssize_t[TREE_WALKERS] places
    cdef Py_ssize_t block, first, count, i, k, child, moving
    cdef bint right
    with nogil:
        for block in range((out.shape[0] + TREE_WALKERS - 1) // TREE_WALKERS):
            first, moving = block * TREE_WALKERS, 1
            count = min(<Py_ssize_t>TREE_WALKERS, out.shape[0] - first)
            for i in range(count):
                places[i] = 0
            while moving:
                moving = 0
                for i in range(count):
                    k = places[i]
                    child = <Py_ssize_t>nodes[k, 2]
                    right = columns[<Py_ssize_t>nodes[k, 0], first + i] > nodes[k, 1]
                    # A leaf stays where it is, with no branch to mispredict.
                    places[i] = k + ((child + right - k) & -<Py_ssize_t>(child > 0))
                    moving |= child
            for i in range(count):
                out[first + i] = nodes[places[i], 1]
    return result
