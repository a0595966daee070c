# cython: cdivision=True, wraparound=False
"""The pilot fit: a bisquare S-estimate, by random elemental fits and reweighting.

The S-estimate minimises the scale s that solves sum rho(r / s_reach(s)) = (n - p) / 2.
"""

from libc.math cimport INFINITY, exp, fabs, sqrt
from libc.stdint cimport uint64_t

from rhofast._loops.table cimport (
    BLOCK, LINEAR, Block, Table, add_moments, block_size, breathe, column, factor, moment_size,
    moment_stride, residuals, solve,
)
from rhofast._loops.vector cimport (
    add_scaled, add_scaled_vectors, clip, dot, fill, greater, lesser, to_bits, total,
)

cdef struct Pilot:
    const Table* table
    Block* block
    double* moments  # moment_size() + moment_stride() doubles
    double* residuals  # one for each row
    const double* trust  # one for each row: how much it counts in least-absolute steps
    double floor  # a scale this small is an exact fit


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

    Bisquare weights keep a trace of the others. It moves only coefficients that no row within
    `reach` speaks for, such as the dummy of a group that a start has missed.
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


cdef inline double refine(
    const Pilot* pilot, double* coefficients, double scale, bint absolute, int n_steps,
    double tolerance,
) except? -9 nogil:
    """Descend towards an S-estimate, or the least-absolute fit, and return its scale."""
    cdef int _
    cdef double moved
    update_residuals(pilot, coefficients)
    scale = m_scale(pilot, scale, 0.3)
    for _ in range(n_steps):
        moved = reweight(pilot, coefficients, s_reach(greater(scale, pilot.floor)), absolute)
        scale = m_scale(pilot, scale, 0.1)
        if moved < tolerance:
            break
    return scale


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
