# Which features of the columns predict the size of a regression's errors.


cdef void write_features(
    const double[:, :] columns, Py_ssize_t j, double* compressed, double* roots
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(columns.shape[1]):
        compressed[i] = columns[j, i]
    for i in range(columns.shape[1]):
        roots[i] = sqrt(fabs(compressed[i]))
    for i in range(columns.shape[1]):
        compressed[i] = fast_log(1.0 + fabs(compressed[i])) * (1.0 if compressed[i] > 0.0 else -1.0)


def scale_features(const double[:, :] columns):
    """Return each column, compressed so that a skewed one is like its log, and then the roots of
    their sizes."""
    cdef Py_ssize_t size = columns.shape[0], j
    result = np.empty((2 * size, columns.shape[1]))
    cdef double[:, ::1] out = result
    with nogil:
        for j in range(size):
            write_features(columns, j, &out[j, 0], &out[size + j, 0])
    return result


cdef struct Side:
    # The errors on one side of a fit.
    double* inside  # 1 for each of them, and 0 for the other rows
    double* sizes  # less their mean
    double count, variance


cdef double weaker_score(
    const Side* sides, const double* feature, Py_ssize_t count, double* squares
) noexcept nogil:
    cdef double[2] z
    cdef double spread
    cdef Py_ssize_t i, k
    for i in range(count):
        squares[i] = feature[i] * feature[i]
    for k in range(2):
        spread = dot(squares, sides[k].inside, count)
        spread -= dot(feature, sides[k].inside, count) ** 2 / sides[k].count
        z[k] = dot(feature, sides[k].sizes, count) / (sqrt(fabs(spread) * sides[k].variance) + 1e-6)
    return lesser(fabs(z[0]), fabs(z[1])) * (z[0] * z[1] > 0.0)


def scale_evidence(
    const double[:, :] features, const double[::1] errors, double most, double far, bint raw=False
):
    """Return each feature's z-score against the errors' sizes, on the side where it is the weaker.

    Sizes count up to `most`, and errors beyond `far` not at all. A zero is on both sides. The two
    scores must agree in sign. `raw` columns stand for their `scale_features`, which are not kept.
    """
    cdef Py_ssize_t count = errors.shape[0], width = features.shape[0], i, j, k
    require(features.shape[1] == count > 0, "features and errors must have one positive length")
    require(raw or features.strides[1] == 8, "each feature must be contiguous")
    result = np.empty(width * (1 + raw))
    cdef double[::1] out = result
    cdef double[:, ::1] space = np.empty((7, count))
    cdef Side[2] sides
    cdef Side* side
    cdef double size, mean
    with nogil:
        for k in range(2):
            side = &sides[k]
            side.inside, side.sizes = &space[k, 0], &space[2 + k, 0]
            for i in range(count):
                size = errors[i] if k else -errors[i]
                side.inside[i], side.sizes[i] = (size >= 0.0) & (size < far), clip(size, most)
            side.count = total(side.inside, count) + 1e-300
            mean = dot(side.sizes, side.inside, count) / side.count
            for i in range(count):
                side.sizes[i] = (side.sizes[i] - mean) * side.inside[i]
            side.variance = dot(side.sizes, side.sizes, count) / side.count
        for j in range(width):
            if raw:
                write_features(features, j, &space[5, 0], &space[6, 0])
                out[j] = weaker_score(sides, &space[5, 0], count, &space[4, 0])
                out[width + j] = weaker_score(sides, &space[6, 0], count, &space[4, 0])
            else:
                out[j] = weaker_score(sides, &features[j, 0], count, &space[4, 0])
    return result
