# cython: cdivision=True, wraparound=False
"""The pilot fit: a bisquare S-estimate, by random elemental fits and reweighting.

The S-estimate minimises the scale s that solves sum rho(r / s_reach(s)) = (n - p) / 2.
"""

from libc.math cimport INFINITY, exp, fabs, sqrt
from libc.stdint cimport uint64_t

from rhofast._loops.table cimport (
    BLOCK, LINEAR, Block, Table, add_moments, add_products, block_size, breathe, column, factor,
    moment_size, moment_stride, residuals, solve,
)
from rhofast._loops.vector cimport (
    add_scaled, add_scaled_vectors, clip, dot, fill, greater, lesser, to_bits, total,
)

cdef enum:
    STALE = 16  # once the scale has fallen by this factor, the fit may be exact: factor afresh

cdef struct Pilot:
    const Table* table
    Block* block
    double* moments  # moment_size() + 2 * moment_stride() doubles
    double* residuals  # one for each row
    const double* trust  # one for each row: how much it counts in least-absolute steps
    double floor  # a scale this small is an exact fit
    # Lazy steps keep an earlier factorisation, so that each costs n p instead of n p^2.
    bint lazy
    double factored_at  # the reach of the weights that were last factored; infinite if none were
    double* change  # what the new direction, and the last lazy step, add to each fitted value
    double* last_change


cdef inline double s_reach(double scale) noexcept nogil:
    """Return where the bisquare with a breakdown point of one half turns flat."""
    return 1.5476 * scale


cdef inline double bisquare_sum(const Pilot* pilot, double scale, double* slope) noexcept nogil:
    """Return sum rho, and write minus its derivative in log(scale)."""
    cdef double* inside = pilot.block.weight
    cdef double* square = pilot.block.first
    cdef double u, squares = 0.0, cubes = 0.0, inverse = 1.0 / s_reach(scale)
    cdef Py_ssize_t i, count, start = 0
    while start < pilot.table.n_rows:
        count = block_size(start, pilot.table.n_rows)
        for i in range(count):
            u = lesser(fabs(pilot.residuals[start + i]) * inverse, 1.0)
            inside[i] = 1.0 - u * u
            square[i] = inside[i] * inside[i]
        squares += total(square, count)
        cubes += dot(square, inside, count)
        start += BLOCK
    slope[0] = 6.0 * (squares - cubes)
    return pilot.table.n_rows - cubes


cdef inline double m_scale(const Pilot* pilot, double scale, double tolerance) noexcept nogil:
    """Return the scale of the residuals, by safeguarded Newton steps from `scale`.

    Under the floor it returns the floor times a number that grows with the rows off the fit, so
    that of two exact fits the one through more rows wins.
    """
    cdef double target = 0.5 * (pilot.table.n_rows - pilot.table.n_params)
    cdef double low = 0.0, high = INFINITY, reach = 1.0, slope = 0.0, excess, step
    cdef int _
    for _ in range(100):
        scale = lesser(greater(scale, pilot.floor), 1e140)
        excess = bisquare_sum(pilot, scale, &slope) - target
        if excess > 0.0:
            low = scale
        elif scale == pilot.floor:
            return scale * (1.0 + 0.5 * excess / target)
        else:
            high = scale
        step = clip(excess / greater(slope, 1e-9), reach)
        reach = lesser(2.0 * reach, 64.0)
        scale *= exp(step)
        if fabs(step) < tolerance:
            break
        if not low < scale < high:
            scale = sqrt(low) * sqrt(high)
    return greater(scale, pilot.floor * 1.000001)


cdef inline void update_residuals(const Pilot* pilot, const double* coefficients) noexcept nogil:
    cdef Py_ssize_t start = 0
    while start < pilot.table.n_rows:
        residuals(
            pilot.table, start, block_size(start, pilot.table.n_rows), coefficients, 1.0,
            pilot.residuals + start,
        )
        start += BLOCK


cdef inline void weigh(
    const double* residual, const double* trust, Py_ssize_t count, double reach, bint absolute,
    Block* block,
) noexcept nogil:
    """Set up a block's normal equations, with bisquare or least-absolute weights.

    Bisquare weights have a tiny share of the least-absolute ones. That moves only coefficients
    that no row within `reach` determines, such as the dummy of a group that a start has missed.
    """
    cdef double u, inside, inverse = 1.0 / reach
    cdef double core = 0.0 if absolute else 1.0, tail = 1.0 if absolute else 1e-7
    cdef Py_ssize_t i
    for i in range(count):
        u = fabs(residual[i]) * inverse
        inside = 1.0 - lesser(u, 1.0) * lesser(u, 1.0)
        block.weight[i] = core * inside * inside + tail * trust[i] / greater(u, 0.1)
        block.first[i] = block.weight[i] * residual[i]
        block.second[i] = 0.0


cdef inline double take_step(
    const Table* table, double* moments, double* coefficients
) except? -9 nogil:
    """Solve the normal equations, move the coefficients, and return the fall in the squares."""
    cdef Py_ssize_t stride = moment_stride(table), size = table.n_params, j
    cdef double* pivots = moments + moment_size(table)
    cdef double* step = moments + stride
    for j in range(size):
        step[j] = moments[j]
    factor(moments + LINEAR * stride, size, stride, 1e-13, pivots)
    solve(moments + LINEAR * stride, size, stride, pivots, step)
    cdef double fall = dot(step, moments, size)
    if not fall < INFINITY:
        return 0.0
    add_scaled(coefficients, 1.0, step, size)
    return fall


cdef inline double reweight(
    const Pilot* pilot, double* coefficients, double reach, bint absolute
) except? -9 nogil:
    """Take a reweighted least-squares step. Return its size in the fitted values, over reach."""
    cdef const Table* table = pilot.table
    cdef Py_ssize_t count, start = 0
    fill(pilot.moments, 0.0, moment_size(table))
    while start < table.n_rows:
        count = block_size(start, table.n_rows)
        weigh(pilot.residuals + start, pilot.trust + start, count, reach, absolute, pilot.block)
        add_moments(table, start, count, table.n_params, pilot.block, pilot.moments)
        start += BLOCK
    cdef double fall = take_step(table, pilot.moments, coefficients)
    update_residuals(pilot, coefficients)
    return sqrt(greater(fall, 0.0) / table.n_rows) / reach


cdef inline double reweight_lazily(
    const Pilot* pilot, double* coefficients, double reach, bint absolute
) except? -9 nogil:
    """As reweight, but by conjugate gradients, with the last factorisation as preconditioner.

    The weighted squares are minimised over the plane of the new direction and the last step, so
    the objective falls however stale the factorisation is.
    """
    cdef const Table* table = pilot.table
    cdef Block* block = pilot.block
    cdef Py_ssize_t size = table.n_params, stride = moment_stride(table), i, count, start = 0
    cdef double* direction = pilot.moments
    cdef double* pivots = pilot.moments + moment_size(table)
    cdef double* last_step = pivots + stride
    cdef double* new
    cdef double* old
    cdef double new_new = 0.0, new_old = 0.0, old_old = 0.0, new_pull = 0.0, old_pull = 0.0
    fill(direction, 0.0, size)
    while start < table.n_rows:
        count = block_size(start, table.n_rows)
        weigh(pilot.residuals + start, pilot.trust + start, count, reach, absolute, block)
        add_products(table, start, count, size, block.first, direction)
        start += BLOCK
    solve(pilot.moments + LINEAR * stride, size, stride, pivots, direction)
    start = 0
    while start < table.n_rows:
        count = block_size(start, table.n_rows)
        new, old = pilot.change + start, pilot.last_change + start
        weigh(pilot.residuals + start, pilot.trust + start, count, reach, absolute, block)
        residuals(table, start, count, direction, 0.0, new)
        for i in range(count):
            new[i] = -new[i]
            block.second[i], block.z[i] = block.weight[i] * new[i], block.weight[i] * old[i]
        new_new += dot(block.second, new, count)
        new_old += dot(block.second, old, count)
        old_old += dot(block.z, old, count)
        new_pull += dot(block.first, new, count)
        old_pull += dot(block.first, old, count)
        breathe(start // BLOCK, 20 * BLOCK * size)
        start += BLOCK
    cdef double overlap = new_old / new_new, rest = old_old - overlap * new_old
    cdef double keep = (old_pull - overlap * new_pull) / rest if rest > 1e-6 * old_old else 0.0
    cdef double length = new_pull / new_new - overlap * keep
    cdef double fall = length * new_pull + keep * old_pull
    if not fabs(fall) < INFINITY:
        return 0.0
    for i in range(size):
        last_step[i] = length * direction[i] + keep * last_step[i]
        coefficients[i] += last_step[i]
    for i in range(table.n_rows):
        pilot.last_change[i] = length * pilot.change[i] + keep * pilot.last_change[i]
        pilot.residuals[i] -= pilot.last_change[i]
    return sqrt(greater(fall, 0.0) / table.n_rows) / reach


cdef inline double refine(
    Pilot* pilot, double* coefficients, double scale, bint absolute, int n_steps,
    double tolerance,
) except? -9 nogil:
    """Descend towards an S-estimate, or the least-absolute fit, and return its scale."""
    cdef int _
    cdef double moved, reach
    cdef const Table* table = pilot.table
    if pilot.lazy:
        fill(pilot.last_change, 0.0, table.n_rows)
        fill(pilot.moments + moment_size(table) + moment_stride(table), 0.0, table.n_params)
    update_residuals(pilot, coefficients)
    scale = m_scale(pilot, scale, 0.3)
    for _ in range(n_steps):
        reach = s_reach(greater(scale, pilot.floor))
        if pilot.lazy and STALE * reach > pilot.factored_at:
            moved = reweight_lazily(pilot, coefficients, reach, absolute)
        else:
            moved, pilot.factored_at = reweight(pilot, coefficients, reach, absolute), reach
        scale = m_scale(pilot, scale, 0.1)
        if moved < tolerance:
            break
    return scale


cdef inline void swap_fits(
    double* fits, Py_ssize_t size, Py_ssize_t a, Py_ssize_t b
) noexcept nogil:
    cdef double* first = fits + a * (size + 1)
    cdef double* second = fits + b * (size + 1)
    cdef Py_ssize_t j
    for j in range(size + 1):
        first[j], second[j] = second[j], first[j]


cdef inline Py_ssize_t rank_fits(
    double* fits, Py_ssize_t size, Py_ssize_t count, Py_ssize_t n_kept
) noexcept nogil:
    """Bring the fits of least scale to the front, in order, and return their number.

    A fit is `size` coefficients and then its scale.
    """
    cdef Py_ssize_t i, k, best
    for k in range(min(n_kept, count)):
        best = k
        for i in range(k + 1, count):
            best = i if fits[i * (size + 1) + size] < fits[best * (size + 1) + size] else best
        swap_fits(fits, size, k, best)
    return min(n_kept, count)


cdef inline Py_ssize_t keep_distinct(
    double* fits, Py_ssize_t size, Py_ssize_t count
) noexcept nogil:
    """Bring to the front the fits that could still win, a scale or more apart. Return how many."""
    rank_fits(fits, size, count, count)
    cdef Py_ssize_t i, j, k, n_kept = 1
    cdef double least = fits[size], nearest, gap, square
    for i in range(1, count):
        nearest = INFINITY
        for k in range(n_kept):
            square = 0.0
            for j in range(size + 1):
                gap = fits[i * (size + 1) + j] - fits[k * (size + 1) + j]
                square += gap * gap
            nearest = lesser(nearest, sqrt(square))
        if fits[i * (size + 1) + size] < 1.5 * least and nearest > least:
            swap_fits(fits, size, n_kept, i)
            n_kept += 1
    return n_kept


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """Return 32 bits from Knuth's linear congruential generator."""
    state[0] = state[0] * <uint64_t>6364136223846793005 + <uint64_t>1442695040888963407
    return state[0] >> 32


cdef inline int elemental_fit(
    const Table* table, Py_ssize_t* pool, Py_ssize_t pool_size, Py_ssize_t* leads,
    uint64_t* state, double* space, double* coefficients,
) except -1 nogil:
    """Fit through p random rows of the pool, passing over any that depend on those taken.

    Rows are eliminated as they are drawn, so a design of dummies costs no failed attempts.
    """
    cdef Py_ssize_t size = table.n_params, stride = moment_stride(table)
    cdef Py_ssize_t taken = 0, drawn, j, lead
    cdef double* row
    cdef double largest, inverse
    cdef uint64_t key
    for drawn in range(pool_size):
        j = drawn + <Py_ssize_t>((next_random(state) * <uint64_t>(pool_size - drawn)) >> 32)
        breathe(drawn, 2 * size * size)
        pool[drawn], pool[j] = pool[j], pool[drawn]
        row, largest = space + taken * stride, 0.0
        for j in range(size + 1):
            row[j] = column(table, j, pool[drawn])[0]
        for j in range(size):
            largest = greater(largest, fabs(row[j]))
        for j in range(taken):
            add_scaled_vectors(row, -row[leads[j]], space + j * stride, 0, size + 1)
        # The low bits of each magnitude carry its column, so that the search needs no branch.
        key = 0
        for j in range(size):
            key = max(key, (to_bits(fabs(row[j])) >> 16 << 16) | <uint64_t>j)
        lead = <Py_ssize_t>(key & 0xFFFF)
        if fabs(row[lead]) > 1e-9 * largest:
            inverse = 1.0 / row[lead]
            for j in range(size + 1):
                row[j] *= inverse
            row[lead], leads[taken] = 1.0, lead
            taken += 1
            if taken == size:
                break
    fill(coefficients, 0.0, size)
    for j in range(taken - 1, -1, -1):
        row = space + j * stride
        coefficients[leads[j]] = clip(row[size] - dot(row, coefficients, size), 1e130)
