# The weighted mean of piecewise polynomials over all partitions of a signal.

cdef enum:
    N_STARTS = 32  # places at which the current piece may have begun
    N_POWERS = 6  # degrees 0 to 5

ctypedef double[N_STARTS] Lanes

cdef struct OpenPieces:  # one lane for each start, oldest first
    Lanes length, level, prior, squares  # `prior` is the log weight of the signal before the start
    Lanes[N_POWERS] moments  # of y less `level`, in powers of the distance from the start

cdef struct PieceFits:
    Lanes length
    Lanes chance  # that a piece which ends here has this start
    Lanes[N_POWERS] polynomial  # its fit, averaged over the degrees
    Py_ssize_t dropped  # the lane that is given up afterwards


cdef inline void extend_pieces(OpenPieces* pieces, double value) noexcept nogil:
    cdef Py_ssize_t lane, k
    cdef double term
    for lane in range(N_STARTS):
        term = value - pieces.level[lane]
        pieces.squares[lane] += term * term
        for k in range(N_POWERS):
            pieces.moments[k][lane] += term
            term *= pieces.length[lane]
        pieces.length[lane] += 1.0


cdef inline double fit_open_pieces(
    const OpenPieces* pieces, PieceFits* fits, double sharpness, double price
) noexcept nogil:
    """Fit each piece at each degree. Return the log of their total weight.

    The orthogonal polynomials of an interval are Chebyshev's discrete ones, which obey
    p[k + 1] = (u - middle) p[k] - link[k] p[k - 1]. So do their products with y, and their sums.
    """
    cdef Lanes[N_POWERS + 1] link, weights
    cdef Lanes[N_POWERS] coefficients, products, older
    cdef Lanes middle, norm, left, most
    cdef Py_ssize_t lane, k, j
    cdef double top = -INFINITY, mass, value
    for lane in range(N_STARTS):
        norm[lane], middle[lane] = pieces.length[lane], (pieces.length[lane] - 1.0) / 2
        left[lane], most[lane], link[0][lane] = pieces.squares[lane], -INFINITY, 0.0
    memcpy(products, pieces.moments, sizeof(products))
    fill(&older[0][0], 0.0, N_POWERS * N_STARTS)
    for k in range(N_POWERS):
        mass = (k + 1.0) ** 2 / (16 * (k + 1.0) ** 2 - 4)
        for lane in range(N_STARTS):
            value = products[0][lane] / greater(norm[lane], 1e-300)
            coefficients[k][lane] = value if norm[lane] > 0.0 else 0.0
            left[lane] -= coefficients[k][lane] * products[0][lane]
            value = pieces.prior[lane] - sharpness * left[lane] - price * (k + 1)
            weights[k][lane] = value if norm[lane] > 0.0 else -1e300
            most[lane] = greater(most[lane], weights[k][lane])
            link[k + 1][lane] = mass * (pieces.length[lane] * pieces.length[lane] - (k + 1.0) ** 2)
            norm[lane] *= link[k + 1][lane]
        for j in range(N_POWERS - 1 - k):
            for lane in range(N_STARTS):
                value = products[j + 1][lane] - middle[lane] * products[j][lane]
                value -= link[k][lane] * older[j][lane]
                older[j][lane], products[j][lane] = products[j][lane], value
    for lane in range(N_STARTS):
        top = greater(top, most[lane])
    # From the highest degree down, by Clenshaw's recurrence. A term is in all higher degrees.
    fill(weights[N_POWERS], 0.0, N_STARTS)
    fill(&older[0][0], 0.0, N_POWERS * N_STARTS)
    fill(&products[0][0], 0.0, N_POWERS * N_STARTS)
    for k in range(N_POWERS - 1, -1, -1):
        for lane in range(N_STARTS):
            value = fast_exp(greater(weights[k][lane] - top, -300.0))
            weights[k][lane] = weights[k + 1][lane] + value
            left[lane] = weights[k][lane] * coefficients[k][lane]
        for j in range(N_POWERS - k):
            for lane in range(N_STARTS):
                value = left[lane] - middle[lane] * products[j][lane]
                value -= link[k + 1][lane] * older[j][lane]
                left[lane] = older[j][lane] = products[j][lane]
                products[j][lane] = value
    mass = 1 / total(weights[0], N_STARTS)
    for lane in range(N_STARTS):
        fits.chance[lane] = weights[0][lane] * mass
        products[0][lane] += weights[0][lane] * pieces.level[lane]
    for k in range(N_POWERS):
        for lane in range(N_STARTS):
            fits.polynomial[k][lane] = products[k][lane] * mass
    return top - log(mass)


cdef inline void close_lane(double* lanes, Py_ssize_t lane, double last) noexcept nogil:
    memmove(lanes + lane, lanes + lane + 1, (N_STARTS - 1 - lane) * sizeof(double))
    lanes[N_STARTS - 1] = last


cdef inline Py_ssize_t open_piece(
    OpenPieces* pieces, const double* chance, double prior, double level, double floor
) noexcept nogil:
    """Make room for a new start, and return the lane that it displaces.

    That is the one whose weight moves least in going to its older neighbour, for its age. The
    `floor` keeps some starts of every age, since a change shows only some time after it.
    """
    cdef Lanes costs
    cdef Py_ssize_t lane, least = 1, k
    cdef double gap
    for lane in range(1, N_STARTS):
        gap = 1.0 - pieces.length[lane] / pieces.length[lane - 1]
        costs[lane] = (chance[lane] + floor) * gap * gap
    for lane in range(2, N_STARTS):
        least = lane if costs[lane] < costs[least] else least
    if chance[least] > chance[least - 1]:  # the likelier of the two stands for both
        pieces.prior[least] += log1p(chance[least - 1] / chance[least])
        least -= 1
    else:
        pieces.prior[least - 1] += log1p(chance[least] / chance[least - 1])
    close_lane(pieces.length, least, 0.0)
    close_lane(pieces.level, least, level)
    close_lane(pieces.prior, least, prior)
    close_lane(pieces.squares, least, 0.0)
    for k in range(N_POWERS):
        close_lane(pieces.moments[k], least, 0.0)
    return least


cdef inline void reopen_lane(double* lanes, Py_ssize_t lane) noexcept nogil:
    memmove(lanes + lane + 1, lanes + lane, (N_STARTS - 1 - lane) * sizeof(double))
    lanes[lane] = 0.0


cdef void average_pieces(const PieceFits* fits, double[::1] out) noexcept nogil:
    """Go backward, with each start's sum over the pieces that reach at least the current cell."""
    cdef Lanes[N_POWERS] sums
    cdef Lanes chances, values
    cdef Py_ssize_t cell, lane, k
    cdef double ending = 1.0  # the chance that a piece ends at the cell
    fill(&sums[0][0], 0.0, N_POWERS * N_STARTS)
    fill(chances, 0.0, N_STARTS)
    for cell in range(out.shape[0] - 1, -1, -1):
        for lane in range(N_STARTS):
            chances[lane] += ending * fits[cell].chance[lane]
            values[lane] = 0.0
        for k in range(N_POWERS - 1, -1, -1):
            for lane in range(N_STARTS):
                sums[k][lane] += ending * fits[cell].polynomial[k][lane]
                values[lane] = values[lane] * (fits[cell].length[lane] - 1.0) + sums[k][lane]
        out[cell], ending = total(values, N_STARTS), chances[N_STARTS - 1]
        if cell:  # the newest start is passed, and its lane goes back to the one that it displaced
            reopen_lane(chances, fits[cell - 1].dropped)
            for k in range(N_POWERS):
                reopen_lane(sums[k], fits[cell - 1].dropped)


def piecewise_mean(const double[::1] y, double sharpness, double price, double cut, double floor):
    """Return the mean of the fits, each weighted by the exponential of minus its cost.

    That is `sharpness` times its squared residuals, a `price` for each coefficient, and one for
    each `cut`. Unlikely starts of a piece are merged, as in Fearnhead and Liu (2007).
    """
    cdef Py_ssize_t n = y.shape[0], cell
    require(n > 0, "y must not be empty")
    result, memory = np.empty(n), np.empty(n * sizeof(PieceFits) // 8 + 8)
    cdef double[::1] out = result, space = memory
    cdef PieceFits* fits = <PieceFits*>aligned(&space[0])
    cdef OpenPieces pieces
    cdef double weight
    with nogil:
        fill(<double*>&pieces, 0.0, sizeof(OpenPieces) // 8)
        fill(pieces.prior, -1e200, N_STARTS - 1)  # spare lanes, which are the first to be dropped
        fill(pieces.level, y[0], N_STARTS)
        for cell in range(n):
            extend_pieces(&pieces, y[cell])
            weight = fit_open_pieces(&pieces, &fits[cell], sharpness, price)
            memcpy(fits[cell].length, pieces.length, sizeof(Lanes))
            if cell + 1 < n:
                fits[cell].dropped = open_piece(
                    &pieces, fits[cell].chance, weight - cut, y[cell + 1], floor
                )
        average_pieces(fits, out)
    return result
