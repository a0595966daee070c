# Sums and medians by the level of a factor. Level j has the rows from bounds[j] to bounds[j + 1].


cdef int require_bounds(const Py_ssize_t[::1] bounds, Py_ssize_t n_rows) except -1:
    cdef Py_ssize_t j, last = bounds.shape[0] - 1
    if last < 1 or bounds[0] != 0 or bounds[last] != n_rows:
        raise ValueError("the bounds of the levels must run from 0 to the number of rows")
    for j in range(last):
        if bounds[j] >= bounds[j + 1]:
            raise ValueError("every level must have a row")
    return 0


def level_sums(
    const double[:, :] columns, const double[::1] weights, const Py_ssize_t[::1] bounds
):
    """Return the weighted sum of each column, a row of `columns`, over each level."""
    cdef Py_ssize_t j, k, start
    require_bounds(bounds, weights.shape[0])
    result = np.empty((columns.shape[0], bounds.shape[0] - 1))
    if columns.shape[0] and (columns.shape[1] != weights.shape[0] or columns.strides[1] != 8):
        raise ValueError("each column must be contiguous, and as long as the weights")
    cdef double[:, ::1] out = result
    with nogil:
        for k in range(out.shape[0]):
            for j in range(out.shape[1]):
                start = bounds[j]
                out[k, j] = dot(&columns[k, start], &weights[start], bounds[j + 1] - start)
    return result


def add_by_level(
    double[:, :] columns, const double[:, :] amounts, const double[::1] loadings,
    const Py_ssize_t[::1] bounds,
):
    """Add to each row of each column its level's amount, times the row's loading."""
    cdef Py_ssize_t j, k, start
    require_bounds(bounds, loadings.shape[0])
    if amounts.shape[0] != columns.shape[0] or amounts.shape[1] != bounds.shape[0] - 1:
        raise ValueError("there must be one amount for each column and level")
    if columns.shape[0] and (columns.shape[1] != loadings.shape[0] or columns.strides[1] != 8):
        raise ValueError("each column must be contiguous, and as long as the loadings")
    with nogil:
        for k in range(amounts.shape[0]):
            for j in range(amounts.shape[1]):
                start = bounds[j]
                add_scaled(
                    &columns[k, start], amounts[k, j], &loadings[start], bounds[j + 1] - start
                )


cdef inline Py_ssize_t move_smaller_first(
    double* values, Py_ssize_t low, Py_ssize_t high, double pivot, bint or_equal
) noexcept nogil:
    """Lomuto's partition, with no branch to mispredict. Return where the larger values start."""
    cdef Py_ssize_t i
    cdef double value
    for i in range(low, high):
        value = values[i]
        values[i] = values[low]
        values[low] = value
        low += (value <= pivot) if or_equal else (value < pivot)
    return low


cdef void put_in_place(double* values, Py_ssize_t count, Py_ssize_t rank) noexcept nogil:
    """Reorder values so that none before `rank` is larger than that one, and none after smaller."""
    cdef Py_ssize_t low = 0, high = count, split
    cdef uint64_t state = 1
    cdef double pivot
    while high - low > 1:
        state = state * <uint64_t>6364136223846793005 + 1
        pivot = values[low + <Py_ssize_t>(((state >> 32) * <uint64_t>(high - low)) >> 32)]
        split = move_smaller_first(values, low, high, pivot, False)
        if split == low:  # the pivot is the least, and may have many ties
            split = move_smaller_first(values, low, high, pivot, True)
            if rank < split or split == low:
                return
        if rank < split:
            high = split
        else:
            low = split


def level_middles(const double[::1] values, const Py_ssize_t[::1] bounds):
    """Return the lower and the upper middle value of each level. An odd count has only one."""
    require_bounds(bounds, values.shape[0])
    result = np.empty((2, bounds.shape[0] - 1))
    cdef double[:, ::1] out = result
    cdef double[::1] copy = np.array(values)
    cdef double* own
    cdef Py_ssize_t i, j, count
    with nogil:
        for j in range(out.shape[1]):
            own, count = &copy[bounds[j]], bounds[j + 1] - bounds[j]
            put_in_place(own, count, count // 2)
            out[1, j] = own[count // 2]
            out[0, j] = own[count // 2] if count % 2 else own[0]
            for i in range(count // 2):
                out[0, j] = greater(out[0, j], own[i])
    return result
