# Entry points for extremely randomised regression trees.
#
# A tree is a table with a row for each node: its column, its cut, and its left child, which the
# right one follows. A leaf has its value in place of the cut, and a child of 0.


cdef double best_cut(
    const double[:, ::1] columns, const Py_ssize_t[::1] rows, const double[::1] y,
    const double[::1] weights, const double[::1] draws, Py_ssize_t least, double[:, ::1] work,
    double[::1] node,
) noexcept nogil:
    """Make the node a leaf, or cut each column at its draw and keep the best. Return the gain."""
    cdef Py_ssize_t i, j, below, count = rows.shape[0]
    cdef double total = 0.0, mean = 0.0, best = 0.0, low, high, cut, mass, pull, side, gain
    for i in range(count):
        work[0, i] = weights[rows[i]]
        total, mean = total + work[0, i], mean + work[0, i] * y[rows[i]]
    mean /= total
    node[0], node[1], node[2] = 0.0, mean, 0.0
    if count < 2 * least:
        return 0.0
    for i in range(count):
        work[1, i] = work[0, i] * (y[rows[i]] - mean)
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
    return best


def grow_tree(
    const double[:, ::1] columns, const double[::1] y, const double[::1] weights,
    const double[:, ::1] draws, Py_ssize_t least,
):
    """Return a tree with at least `least` rows in a leaf. The weights must be positive.

    `draws` are uniform on 0 to 1, with a row for each possible node and a value for each column.
    """
    cdef Py_ssize_t count = y.shape[0], n_nodes = 1, k = 0, i, middle
    require(columns.shape[1] == weights.shape[0] == count and 0 < least <= count)
    require(draws.shape[0] >= 2 * (count // least) and draws.shape[1] == columns.shape[0])
    result = np.empty((draws.shape[0], 3))
    cdef double[:, ::1] nodes = result, work = np.empty((3, count))
    cdef Py_ssize_t[:, ::1] ends = np.empty((draws.shape[0], 2), np.intp)
    cdef Py_ssize_t[::1] rows = np.arange(count, dtype=np.intp)
    ends[0, 0], ends[0, 1] = 0, count
    with nogil:
        while k < n_nodes:
            if best_cut(
                columns, rows[ends[k, 0] : ends[k, 1]], y, weights, draws[k], least, work, nodes[k]
            ):
                middle = ends[k, 0]
                for i in range(ends[k, 0], ends[k, 1]):
                    rows[i], rows[middle] = rows[middle], rows[i]
                    middle += columns[<Py_ssize_t>nodes[k, 0], rows[middle]] <= nodes[k, 1]
                ends[n_nodes, 0], ends[n_nodes, 1] = ends[k, 0], middle
                ends[n_nodes + 1, 0], ends[n_nodes + 1, 1] = middle, ends[k, 1]
                nodes[k, 2], n_nodes = n_nodes, n_nodes + 2
            k += 1
    return result[:n_nodes].copy()


def tree_values(const double[:, ::1] nodes, const double[:, ::1] columns):
    """Return the value at each point of a tree that `grow_tree` made on the same columns."""
    require(nodes.shape[0] > 0 and nodes.shape[1] == 3)
    result = np.empty(columns.shape[1])
    cdef double[::1] out = result
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(out.shape[0]):
            k = 0
            while nodes[k, 2] > 0.0:
                k = <Py_ssize_t>nodes[k, 2] + (columns[<Py_ssize_t>nodes[k, 0], i] > nodes[k, 1])
            out[i] = nodes[k, 1]
    return result
